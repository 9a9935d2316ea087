"""scikit-learn's two trees. Their searches run on fastknn, and their own nodes are built only if they are needed."""

import threading
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.utils import check_array

from .._inputs.arrays import require_unmasked
from .._results import Array
from .._tree import KDTree as FastTree
from ._convert import checked_schema, is_clean, pieces, tree_options

_BUILDING = threading.Lock()


def _with_nodes(name: str) -> Any:
    """scikit-learn's attribute, once its tree is built."""

    def get(tree: "_SearchesOnFastknn") -> Any:
        return getattr(tree.original(), name)

    return property(get)


class _SearchesOnFastknn:
    """At first, scikit-learn's tree is one leaf, which checks the arguments and costs next to nothing."""

    _tree: FastTree | None = None
    _build_nodes: Callable[[], None] | None = None

    def __init__(
        self, data: Any, leaf_size: int = 40, metric: Any = "minkowski", sample_weight: Any = None, **parameters: Any
    ) -> None:
        require_unmasked(data, "X")
        options = tree_options(metric, parameters, checked_schema(data, metric).columns)
        build: Any = super().__init__
        if options is None or not isinstance(leaf_size, Integral) or leaf_size < 1:
            build(data, leaf_size, metric, sample_weight, **parameters)
            return
        points = check_array(data, dtype=np.float64, order="C")
        build(points, len(points), metric, sample_weight, **parameters)
        self._tree = FastTree(points, **options)
        self._build_nodes = lambda: build(points, leaf_size, metric, sample_weight, **parameters)

    def original(self) -> Any:
        """This tree with its nodes, as scikit-learn's methods see it."""
        with _BUILDING:
            if self._build_nodes is not None:
                self._build_nodes()
                self._build_nodes = None
        return super()

    def __getstate__(self) -> tuple[Any, ...]:
        return *self.original().__getstate__(), self._tree

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._tree = state[-1]
        self.original().__setstate__(state[:-1])

    def _queries(self, X: Any) -> Array | None:
        """None leaves the search, or the error, to scikit-learn."""
        require_unmasked(X, "X")
        if self._tree is None:
            return None
        points = X if is_clean(X, self._tree.d) else check_array(X, dtype=np.float64)
        return points if points.shape[1] == self._tree.d else None

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """The distances to the k nearest rows, and their numbers."""
        Q = self._queries(X)
        if self._tree is None or Q is None or not (isinstance(k, Integral) and 1 <= int(k) <= self._tree.n):
            return self.original().query(X, k, return_distance, dualtree, breadth_first, sort_results)
        found = self._tree.query(Q, k)
        return found if return_distance else found[1]

    def query_radius(
        self, X: Any, r: Any, return_distance: bool = False, count_only: bool = False, sort_results: bool = False
    ) -> Any:
        """For each query, the rows within r, and then if asked their distances; or just how many they are."""
        Q, radii = self._queries(X), np.asarray(r, np.float64)
        is_consistent = not (count_only and return_distance) and (return_distance or not sort_results)
        fits = Q is not None and radii.shape in ((), (1,), (len(Q),)) and (radii >= 0).all()
        if self._tree is None or Q is None or not (is_consistent and fits):
            return self.original().query_radius(X, r, return_distance, count_only, sort_results)
        if count_only:
            return self._tree.count_radius(Q, r)
        found = self._tree.query_radius(Q, r, sort=sort_results)
        indices = pieces(found.indices, found.offsets)
        return (indices, pieces(found.distances, found.offsets)) if return_distance else indices

    get_arrays = _with_nodes("get_arrays")
    get_tree_stats = _with_nodes("get_tree_stats")
    idx_array = _with_nodes("idx_array")
    kernel_density = _with_nodes("kernel_density")
    node_bounds = _with_nodes("node_bounds")
    node_data = _with_nodes("node_data")
    two_point_correlation = _with_nodes("two_point_correlation")


class KDTree(_SearchesOnFastknn, neighbors.KDTree):
    """`sklearn.neighbors.KDTree`, whose `query` and `query_radius` run on fastknn."""


class BallTree(_SearchesOnFastknn, neighbors.BallTree):
    """`sklearn.neighbors.BallTree`, whose `query` and `query_radius` run on fastknn."""
