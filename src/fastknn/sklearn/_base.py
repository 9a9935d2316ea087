"""Mixins that go before one of scikit-learn's estimators. What they cannot do on fastknn, they pass on to it."""

import inspect
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config, neighbors
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._index import table_of
from .._inputs.arrays import require_unmasked
from .._inputs.points import require_same_unit
from .._results import Array, Neighborhoods
from .._runtime.limits import thread_count
from .._tree import KDTree
from ._convert import METRICS, as_dense_points, checked_schema, is_clean, is_too_sparse, pieces, tree_options

NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
FITTED = BaseEstimator, neighbors.KDTree, neighbors.BallTree  # which scikit-learn takes in place of X
NOT_FOR_FASTKNN: Any = object()  # in place of queries


def _defaults_of(kind: type) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}


class OnFastknn(BaseEstimator):
    """`_tree` is a fastknn tree if the estimator runs on one. To scikit-learn's code it then looks like brute force."""

    _unit: str | None = None  # of the training points
    _dtype: Any = np.float64  # likewise

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.1 stored no attribute that it had no use for."""
        lacking = {"n_neighbors": None, "radius": None} | _defaults_of(type(self)) if "_tree" in state else {}
        lacking = {name: value for name, value in lacking.items() if not hasattr(type(self), name)}
        super().__setstate__(lacking | ({"_fit_method": "brute"} if lacking else {}) | state)

    @property
    def _fit_X(self) -> Any:
        """fastknn keeps the only copy, until this is asked for."""
        if "_fit_X" in vars(self):
            return vars(self)["_fit_X"]
        return self._tree.data.astype(self._dtype, copy=False)

    @_fit_X.setter
    def _fit_X(self, points: Any) -> None:
        self.__dict__["_fit_X"] = points

    @property
    def _workers(self) -> int | None:
        return self.n_jobs if self.n_jobs is None or self.n_jobs >= -1 else max(1, thread_count(-1) + 1 + self.n_jobs)

    def _metric_parameters(self) -> dict[str, Any]:
        takes_p = isinstance(self.metric, str) and METRICS.get(self.metric) == "minkowski"
        return ({"p": self.p} if takes_p else {}) | (self.metric_params or {})

    def _fit(self, X: Any, y: Any = None) -> Self:
        require_unmasked(X, "X")
        require_unmasked(y, "y")
        self.__dict__.pop("_fit_X", None)
        if not self._fit_on_fastknn(X, y):
            super()._fit(X, y)
        return self

    def _fit_on_fastknn(self, X: Any, y: Any) -> bool:
        if isinstance(X, FITTED) or is_too_sparse(X) or sparse.issparse(y):
            return False
        if self.metric == "haversine" and (sparse.issparse(X) or np.shape(X)[-1:] != (2,)):  # it has the errors
            return False
        schema, parameters = checked_schema(X, self.metric), self._metric_parameters()
        if (options := tree_options(self.metric, parameters, schema.columns)) is None:
            return False
        if self.__sklearn_tags__().target_tags.required:
            checked, checked_y = validate_data(self, X, y, accept_sparse="csr", multi_output=True)
            if checked_y.dtype.kind == "m":
                return False
            self._fit_y(y, checked_y)
        else:
            checked = validate_data(self, X, accept_sparse="csr")
        if checked.dtype.kind in "mM":
            return False
        points = as_dense_points(checked)
        if self.metric == "cosine" and not points.any(axis=1).all():
            return False
        with suppress(ValueError):  # for its warning: fastknn follows no `algorithm`, so none is wrong for a metric
            self._check_algorithm_metric()
        self._tree, self._fit_method = KDTree(points, **options, workers=self._workers), "brute"
        self._unit, self._dtype = schema.unit, np.float32 if checked.dtype == np.float32 else np.float64
        self.n_samples_fit_ = len(points)
        self.effective_metric_, self.effective_metric_params_ = self.metric, parameters
        if self.metric == "minkowski" and parameters.setdefault("w", None) is None and parameters["p"] in NAMED_POWERS:
            self.effective_metric_, self.effective_metric_params_ = NAMED_POWERS[parameters["p"]], {}
        return True

    def _queries(self, X: Any) -> Any:
        """Checked points; None for the training rows; or NOT_FOR_FASTKNN."""
        if "_tree" not in vars(self):
            check_is_fitted(self, "_tree")
        if not isinstance(self._tree, KDTree) or is_too_sparse(X):
            require_unmasked(X, "X")
            return NOT_FOR_FASTKNN
        if X is None:
            return None
        has_names = "feature_names_in_" in vars(self)
        if has_names or not is_clean(X, self._tree.d):
            require_unmasked(X, "X")
            if not has_names:
                require_same_unit(checked_schema(X, self.metric).unit, self._unit)
            X = as_dense_points(validate_data(self, X, accept_sparse="csr", reset=False))
        return NOT_FOR_FASTKNN if self.metric == "cosine" and not X.any(axis=1).all() else X

    def _graph(self, found: Neighborhoods, mode: str) -> Any:
        values = found.distances if mode == "distance" else np.ones(len(found.indices))
        kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
        return kind((values, found.indices, found.offsets), shape=(len(found), self.n_samples_fit_))


class NearestOnFastknn(OnFastknn):
    def _checked_k(self, n_neighbors: Any, Q: Array | None) -> int:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if int(k) <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        if int(k) > self.n_samples_fit_ - (Q is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if Q is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {self.n_samples_fit_ if Q is None else len(Q)}"
            )
        return int(k)

    def _nearest(self, Q: Array | None, n_neighbors: Any) -> tuple[Array, Array]:
        k, workers = self._checked_k(n_neighbors, Q), self._workers
        return self._tree.query_self(k, workers=workers) if Q is None else self._tree.query(Q, k, workers=workers)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances to the nearest training rows, and their numbers. X=None asks for each training row's others."""
        if (Q := self._queries(X)) is NOT_FOR_FASTKNN:
            return super().kneighbors(X, n_neighbors, return_distance)
        found = self._nearest(Q, n_neighbors)
        return found if return_distance else found[1]


class WithinOnFastknn(OnFastknn):
    def _within(self, X: Any, radius: Any, sort: bool) -> Neighborhoods | None:
        radius = self.radius if radius is None else radius
        if (Q := self._queries(X)) is NOT_FOR_FASTKNN or (isinstance(radius, Real) and radius < 0):
            return None
        points = table_of(self._tree).points() if Q is None else Q
        found = self._tree.query_radius(points, radius, sort=sort, workers=self._workers)
        if Q is not None:
            return found
        others = found.indices != np.repeat(np.arange(len(found)), np.diff(found.offsets))
        return Neighborhoods(found.offsets - np.arange(len(found) + 1), found.indices[others], found.distances[others])

    def radius_neighbors(
        self, X: Any = None, radius: float | None = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """For each query, an array of the distances and one of the training rows within the radius."""
        if (sort_results and not return_distance) or (found := self._within(X, radius, sort_results)) is None:
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        indices = pieces(found.indices, found.offsets)
        return (pieces(found.distances, found.offsets), indices) if return_distance else indices

    def radius_neighbors_graph(
        self, X: Any = None, radius: float | None = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of ones or, with mode="distance", of distances."""
        if mode not in ("connectivity", "distance") or (found := self._within(X, radius, sort_results)) is None:
            return super().radius_neighbors_graph(X, radius, mode, sort_results)
        return self._graph(found, mode)
