"""scikit-learn's neighbour estimators on fastknn. docs/sklearn.md lists the differences."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    MultiOutputMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.model_selection import check_cv
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ._index import OWN_ROWS, SPHERES, table_of
from ._inputs.arrays import as_reals, require_unmasked
from ._inputs.labels import encode, label_array, require_known
from ._inputs.options import as_bounds, as_integer, one_of
from ._inputs.points import Schema, in_column_order, require_same_unit, schema_of
from ._kernels import engine
from ._kernels.vote import Rule
from ._learn.predict import Prediction, means
from ._learn.select import select_k
from ._results import Array, Block, Neighborhoods
from ._runtime.limits import thread_count
from ._tree import KDTree

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
]

Weights = str | Callable[[Array], Array] | None

_METRICS = {
    **dict.fromkeys(["minkowski", "p"], "minkowski"),
    **dict.fromkeys(["euclidean", "l2", "seuclidean"], "euclidean"),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], "manhattan"),
    **dict.fromkeys(["chebyshev", "infinity"], "chebyshev"),
    "cosine": "cosine",
    "haversine": "haversine",
}
_METRIC_PARAMETERS = {"minkowski": {"p", "w"}, "p": {"p", "w"}, "seuclidean": {"V"}}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def _pieces(values: Array, offsets: Array) -> Array:
    bounds = offsets.tolist()
    return np.fromiter(map(values.__getitem__, map(slice, bounds, bounds[1:])), object, len(bounds) - 1)


def _usable(weights: Array) -> Array:
    """Each query's weights, scaled by a power of two so that their sum cannot overflow."""
    weights = np.array(weights, np.float64, order="C")
    largest = weights.max(axis=1, keepdims=True)
    if not ((weights >= 0).all() and (largest > 0).all() and (largest < np.inf).all()):
        raise ValueError(
            "weights must give finite values >= 0, and not only zero weights to some sample's neighbors; "
            "for 1 / distance, use weights='distance', which allows for exact matches"
        )
    return np.ldexp(weights, -np.frexp(largest)[1])


class _Neighbors(MultiOutputMixin, BaseEstimator):
    """The index and the k-nearest searches that all the estimators share."""

    _unit: str | None = None  # of the training points

    def _set_search(
        self, algorithm: str, leaf_size: int, metric: Any, p: float | None, metric_params: Any, n_jobs: int | None
    ) -> None:
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params

    @property
    def _workers(self) -> int | None:
        if self.n_jobs is None or as_integer(self.n_jobs, "n_jobs", -np.inf) >= -1:
            return self.n_jobs
        return max(1, thread_count(-1) + 1 + self.n_jobs)

    @property
    def _default_k(self) -> Any:
        return self.n_neighbors

    def _metric_options(self, columns: list[str] | None) -> dict[str, Any]:
        """The tree's arguments for this metric. Also sets the `effective_metric` attributes."""
        if callable(self.metric) or self.metric not in _METRICS:
            kind = "a callable metric" if callable(self.metric) else f"metric={self.metric!r}"
            raise ValueError(f"fastknn does not support {kind}; it has {', '.join(_METRICS)}")
        parameters = dict(self.metric_params or {})
        if unknown := set(parameters) - _METRIC_PARAMETERS.get(self.metric, set()):
            raise ValueError(f"fastknn does not support metric_params {sorted(unknown)} with metric={self.metric!r}")
        options: dict[str, Any] = {"metric": _METRICS[self.metric]}
        self.effective_metric_, self.effective_metric_params_ = self.metric, parameters
        if options["metric"] == "minkowski":
            p, w = parameters.pop("p", self.p), parameters.pop("w", None)
            options |= {"p": p, "feature_weights": in_column_order(w, columns, "w")}
            if w is None and p in _NAMED_POWERS:
                self.effective_metric_ = _NAMED_POWERS[p]
            else:
                parameters |= {"p": p, "w": w}
        elif self.metric == "seuclidean":
            if "V" not in parameters:
                raise ValueError("metric='seuclidean' needs the variances, as metric_params={'V': ...}")
            options["feature_weights"] = 1 / np.asarray(in_column_order(parameters["V"], columns, "V"), np.float64)
        return options

    def _validate(self, X: Any, *y: Any, **checks: Any) -> Any:
        if sparse.issparse(X):
            raise TypeError("fastknn does not support sparse input; pass a dense array, such as X.toarray()")
        for values, name in zip((X, *y), "Xy", strict=False):
            require_unmasked(values, name)
        checked = validate_data(self, X, *y, **checks)
        return (as_reals(checked[0], "X", rounds=True), checked[1]) if y else as_reals(checked, "X", rounds=True)

    def _check_schema(self, X: Any) -> Schema:
        schema = schema_of(X, "X")
        if self.metric == "haversine":
            SPHERES["haversine"].require_schema(schema, "X")
        return schema

    def _build(self, points: Array, schema: Schema) -> None:
        # Both are checked but not followed: they cannot change an answer, and fastknn's own choice is faster.
        one_of(self.algorithm, "algorithm", ("auto", "ball_tree", "kd_tree", "brute"))
        as_integer(self.leaf_size, "leaf_size")
        if getattr(self, "n_neighbors", None) is not None:
            as_integer(self.n_neighbors, "n_neighbors")
        self._tree = KDTree(points, **self._metric_options(schema.columns), workers=self._workers)
        self.n_samples_fit_, self._unit = self._tree.n, schema.unit

    def _check_queries(self, X: Any) -> Any:
        """scikit-learn's validation costs more than a search, so an array that it would pass as it is skips it."""
        if "_tree" not in self.__dict__:
            check_is_fitted(self, "_tree")
        is_clean = (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.dtype in (np.float64, np.float32)
            and X.flags.aligned
            and X.size > 0
            and X.shape[1] == self.n_features_in_
            and "feature_names_in_" not in self.__dict__
            and engine.peak(X) < np.inf
        )
        if is_clean or X is None:
            return X
        if "feature_names_in_" not in self.__dict__:
            require_same_unit(self._check_schema(X).unit, self._unit)
        return self._validate(X, reset=False)

    def _check_k(self, n_neighbors: Any, X: Array | None) -> int:
        k = self._default_k if n_neighbors is None else n_neighbors
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if int(k) <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        if int(k) > self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {self.n_samples_fit_ if X is None else len(X)}"
            )
        return int(k)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances to the nearest training rows, and their numbers. X=None asks for each training row's others."""
        X = self._check_queries(X)
        k, workers = self._check_k(n_neighbors, X), self._workers
        found = self._tree.query_self(k, workers=workers) if X is None else self._tree.query(X, k, workers=workers)
        return found if return_distance else found[1]

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """`kneighbors` as a CSR matrix of ones or, with mode="distance", of distances."""
        distances, indices = self.kneighbors(X, n_neighbors)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        return self._graph(Neighborhoods(offsets, indices.ravel(), distances.ravel()), mode)

    def _graph(self, found: Neighborhoods, mode: str) -> Any:
        is_distance = one_of(mode, "mode", ("connectivity", "distance")) == "distance"
        values = found.distances if is_distance else np.ones(len(found.indices))
        kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
        return kind((values, found.indices, found.offsets), shape=(len(found), self.n_samples_fit_))


class NearestNeighbors(_Neighbors):
    """Neighbour searches, with the arguments of `sklearn.neighbors.NearestNeighbors`."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.radius = n_neighbors, radius
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index X."""
        if self.radius is not None:
            as_bounds(self.radius, (), "radius")
        self._build(self._validate(X), self._check_schema(X))
        return self

    def _within(self, X: Any, radius: Any, sort: bool) -> Neighborhoods:
        X = self._check_queries(X)
        found = self._tree.query_radius(
            table_of(self._tree).points() if X is None else X,
            self.radius if radius is None else radius,
            sort=sort,
            workers=self._workers,
        )
        if X is not None:
            return found
        others = found.indices != np.repeat(np.arange(len(found)), np.diff(found.offsets))
        return Neighborhoods(found.offsets - np.arange(len(found) + 1), found.indices[others], found.distances[others])

    def radius_neighbors(
        self, X: Any = None, radius: float | None = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """For each query, an array of the distances and one of the training rows within the radius."""
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        found = self._within(X, radius, sort_results)
        indices = _pieces(found.indices, found.offsets)
        return (_pieces(found.distances, found.offsets), indices) if return_distance else indices

    def radius_neighbors_graph(
        self, X: Any = None, radius: float | None = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of ones or, with mode="distance", of distances."""
        return self._graph(self._within(X, radius, sort_results), mode)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Neighbors):
    """Rows to a sparse graph of neighbours, with the arguments of `sklearn.neighbors.KNeighborsTransformer`."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors = mode, n_neighbors
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index X."""
        one_of(self.mode, "mode", ("connectivity", "distance"))
        self._build(self._validate(X), self._check_schema(X))
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> Any:
        """The graph of X's neighbours. A distance graph has one more, since a training row finds itself."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class _Predictor(_Neighbors):
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def _fit(self, X: Any, y: Any) -> Array:
        if self.weights is not None and not callable(self.weights):
            one_of(self.weights, "weights", ("uniform", "distance"))
        points, y = self._validate(X, y, multi_output=True)
        if sparse.issparse(y):
            raise TypeError("fastknn does not support a sparse y; pass a dense array, such as y.toarray()")
        self._build(points, self._check_schema(X))
        return y

    def _decide(self, X: Any, decide: Callable[[Rule, Block], Array], item_shape: tuple[int, ...], dtype: Any) -> Any:
        """X has been through `_check_queries`."""
        k = self._check_k(None, X)
        if not callable(self.weights):
            Q = OWN_ROWS if X is None else X
            prediction = Prediction(self._tree, Q, k, self.weights or "uniform", "first", self._workers)
            return prediction.run(lambda block: decide(prediction.rule, block), item_shape, dtype, False)
        distances, indices = (
            self._tree.query_self(k, workers=self._workers)
            if X is None
            else self._tree.query(X, k, workers=self._workers)
        )
        weights = _usable(np.broadcast_to(self.weights(distances), indices.shape))
        numbers = np.arange(len(indices) + 1)
        return decide(Rule([k], "given", False), Block(numbers[:-1], numbers * k, indices.ravel(), weights.ravel()))


class KNeighborsRegressor(RegressorMixin, _Predictor):
    """Regression by the nearest rows, with the arguments of `sklearn.neighbors.KNeighborsRegressor`."""

    def fit(self, X: Any, y: Any) -> Self:
        """Index X, and keep a copy of its targets."""
        self._y = np.array(self._fit(X, y), np.float64)
        return self

    def predict(self, X: Any) -> Array:
        """The mean of the neighbours' targets. X=None predicts each training row from the others."""
        X = self._check_queries(X)
        return self._decide(
            X, lambda rule, block: means(rule, block, self._y[block.rows]), self._y.shape[1:], np.float64
        )


class KNeighborsClassifier(ClassifierMixin, _Predictor):
    """Classification by the nearest rows, with the arguments of `sklearn.neighbors.KNeighborsClassifier`.

    >>> KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"]).predict([[2]])
    array(['low'], dtype='<U4')
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Index X, and encode its labels."""
        checked = self._fit(X, y)
        self.outputs_2d_ = checked.ndim == 2 and checked.shape[1] > 1
        check_classification_targets(checked if self.outputs_2d_ else column_or_1d(checked, warn=True))
        labels = label_array(y)  # scikit-learn's conversion can merge two labels
        self._classes, self._codes = zip(*map(encode, labels.reshape(len(labels), -1).T), strict=True)
        for codes in self._codes:
            require_known(codes)
        self.classes_ = list(self._classes) if self.outputs_2d_ else self._classes[0]
        return self

    def _votes(self, rule: Rule, block: Block, probabilities: bool) -> Array:
        """The columns of all outputs, side by side."""
        votes = [
            rule.vote(block.offsets, block.distances, codes.take(block.rows), len(classes), probabilities)
            for classes, codes in zip(self._classes, self._codes, strict=True)
        ]
        return np.hstack(votes) if self.outputs_2d_ else votes[0]

    def predict(self, X: Any) -> Array:
        """The majority label. X=None predicts each training row from the others."""
        X = self._check_queries(X)
        codes = self._decide(X, lambda rule, block: self._votes(rule, block, False), (len(self._classes),), np.int32)
        labels = [classes[codes[:, output]] for output, classes in enumerate(self._classes)]
        return np.column_stack(labels) if self.outputs_2d_ else labels[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes; a list of such arrays for several outputs."""
        X = self._check_queries(X)
        sizes = [len(classes) for classes in self._classes]
        shares = self._decide(X, lambda rule, block: self._votes(rule, block, True), (sum(sizes),), np.float64)
        return np.hsplit(shares, np.cumsum(sizes)[:-1]) if self.outputs_2d_ else shares

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifierCV(KNeighborsClassifier):
    """A `KNeighborsClassifier` that picks its k by cross-validation, from one search.

    Parameters
    ----------
    ks : integers
        The candidates; by default 1 to 30.
    cv : None, int, a splitter or an iterable of splits
        None is leave-one-out. Anything else means what it does in scikit-learn, and must test each row once,
        against all the rows outside its fold.
    scoring : "accuracy" or "balanced_accuracy"

    Attributes
    ----------
    n_neighbors_ : the best k
    ks_, scores_ : the candidates and their scores, pooled over all rows
    """

    def __init__(
        self,
        ks: Iterable[int] | None = None,
        cv: Any = None,
        *,
        scoring: str = "accuracy",
        weights: str | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.ks, self.cv, self.scoring, self.weights = ks, cv, scoring, weights
        self._set_search(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    @property
    def _default_k(self) -> int:
        return self.n_neighbors_

    def _folds(self, X: Any, groups: Any) -> Array | None:
        if self.cv is None:
            return groups
        codes = self._codes[0]
        folds = np.full(len(codes), -1)
        for fold, (train, test) in enumerate(check_cv(self.cv, codes, classifier=True).split(X, codes, groups)):
            if (folds[test] >= 0).any() or len(train) + len(test) != len(codes):
                break
            folds[test] = fold
        else:
            if folds.min() >= 0:
                return folds
        raise ValueError(
            "cv must test each row once, against all the rows outside its fold; use GridSearchCV for others"
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Index X and choose k. `groups` goes to the splitter; with cv=None, each group is left out in turn."""
        super().fit(X, y)
        if self.outputs_2d_:
            raise ValueError("KNeighborsClassifierCV needs a 1d y: it supports one output")
        if self.n_samples_fit_ == 1:
            raise ValueError("cannot cross-validate with n_samples=1")
        selection = select_k(
            self._tree,
            self._codes[0],
            self.ks,
            folds=self._folds(X, groups),
            scoring=one_of(self.scoring, "scoring", ("accuracy", "balanced_accuracy")),
            weights=one_of(self.weights or "uniform", "weights", ("uniform", "distance")),
            ties="first",
            workers=self._workers,
        )
        self.n_neighbors_, self.ks_, self.scores_ = selection.k, selection.ks, selection.scores
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags
