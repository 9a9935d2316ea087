"""`scipy.spatial.KDTree` on fastknn. docs/scipy.md lists the differences."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from . import _tree
from ._index import OWN_ROWS, count_by_radius, table_of
from ._inputs.arrays import require_unmasked
from ._inputs.options import as_integer, as_workers, one_of, require_no_unit
from ._inputs.points import as_queries, in_column_order, require_same_unit, schema_of
from ._results import Array, Neighborhoods

__all__ = ["KDTree", "cKDTree"]

_KEPT_TREES = 4
_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)


def _numbers(values: Any, name: str) -> Array:
    """SciPy takes whatever NumPy can cast to float64, text and dates too. A mask would be dropped without a word."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    require_unmasked(values, name)
    if np.iscomplexobj(values := np.asarray(values)):
        raise TypeError(f"{name} must hold real numbers, not complex data")
    return np.asarray(values, np.float64)


def _lengths(values: Any, name: str) -> Any:
    if type(values) is float:
        return values
    require_no_unit(values, name)
    return _numbers(values, name)[()]


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _whole(k: Any) -> Any:
    return int(k) if isinstance(k, float | np.floating) and k == int(k) else k


def _lists(found: Neighborhoods) -> list[list[int]]:
    bounds = found.offsets.tolist()
    return list(map(found.indices.tolist().__getitem__, map(slice, bounds, bounds[1:])))


class KDTree:
    """A kd-tree with the interface of `scipy.spatial.KDTree`. Every answer is exact, whatever `eps` is.

    `leafsize`, `compact_nodes`, `copy_data` and `balanced_tree` are accepted and have no effect.

    >>> KDTree([[0, 0], [3, 4]]).query([3, 3])
    (1.0, np.int64(1))
    """

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        points, schema = _numbers(data, "data"), schema_of(data, "data")
        if points.ndim != 2:
            raise ValueError(
                f"data must be of shape (n, m), where there are n points of dimension m, not {points.shape}"
            )
        sides = None if boxsize is None else _lengths(in_column_order(boxsize, schema.columns, "boxsize"), "boxsize")
        if sides is not None:
            sides = np.full(points.shape[1], sides, np.float64)
        leafsize = as_integer(int(leafsize), "leafsize")
        # The core needs a row, so an empty tree holds one that every search excludes.
        self._euclidean = _tree.KDTree(points if len(points) else np.zeros((1, points.shape[1])), boxsize=sides)
        self._exclude = None if len(points) else np.ones(1, np.bool_)
        self._leafsize, self._unit = leafsize, schema.unit
        self._others: dict[float, _tree.KDTree] = {}
        self._made: dict[str, Array] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_others": {}, "_made": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.1 stored the public attributes as they are."""
        kept = {name: value for name, value in state.items() if not isinstance(vars(KDTree).get(name), property)}
        vars(self).update({"_leafsize": state.get("leafsize"), "_unit": None, "_made": {}} | kept)

    def _made_once(self, name: str, make: Callable[[Array], Array]) -> Array:
        if name not in self._made:
            self._made[name] = make(table_of(self._euclidean).points()).astype(np.float64, copy=False)
        return _read_only(self._made[name])

    @property
    def n(self) -> int:
        """The number of points."""
        return self._euclidean.n if self._exclude is None else 0

    @property
    def m(self) -> int:
        """The number of columns."""
        return self._euclidean.d

    @property
    def leafsize(self) -> int:
        """As given."""
        return self._leafsize

    @property
    def boxsize(self) -> Array | None:
        """The sides of the periodic box."""
        sides = table_of(self._euclidean).arguments["boxsize"]
        return None if sides is None else _read_only(np.array(sides))

    @property
    def data(self) -> Array:
        """The points, as a read-only float64 array."""
        return self._made_once("data", lambda points: points[: self.n])

    @property
    def mins(self) -> Array:
        """The least value of each column."""
        return self._made_once("mins", lambda points: points.min(axis=0))

    @property
    def maxes(self) -> Array:
        """The greatest value of each column."""
        return self._made_once("maxes", lambda points: points.max(axis=0))

    @property
    def size(self) -> int:
        """The number of nodes."""
        return 2 * len(self._euclidean.splits()) + 1

    @property
    def indices(self) -> Array:
        """The row numbers, in the order in which the tree stores them."""
        return _read_only(table_of(self._euclidean).snapshot.parts[0].index.rows[: self.n].astype(np.intp))

    @property
    def tree(self) -> NoReturn:
        """SciPy's nodes have no counterpart."""
        raise AttributeError("fastknn.scipy.KDTree has no `tree` of nodes; fastknn.KDTree.splits() lists the cuts")

    def _points(self, x: Any) -> Array:
        """A scalar is a point too."""
        if type(x) is not np.ndarray:
            require_same_unit(schema_of(x, "x").unit, self._unit)
        points = _numbers(x, "x")
        return points if points.ndim else points.reshape(1)

    def _tree_for(self, p: float) -> _tree.KDTree:
        if p == 2:
            return self._euclidean
        tree = self._others.get(p := float(p))
        if tree is None:
            tree = _tree.KDTree(table_of(self._euclidean).points(), p=p, boxsize=self.boxsize)
            self._others = dict([*self._others.items(), (p, tree)][-_KEPT_TREES:])
        return tree

    def _partner(self, other: Any) -> KDTree:
        if other.m != self.m:
            raise ValueError(f"the trees have different dimensionality: {self.m} and {other.m}")
        require_same_unit(self._unit, getattr(other, "_unit", None))
        if isinstance(other, KDTree) and np.array_equal(other.boxsize, self.boxsize):  # type: ignore[arg-type]
            return other
        return KDTree(other.data, boxsize=self.boxsize)

    def _within(self, x: Array, r: ArrayLike, p: float, by_row: bool, workers: int | None = 1) -> Neighborhoods:
        table, collector = table_of(self._tree_for(p)), "by_row" if by_row else "within"
        return table.within(x, _lengths(r, "r"), self._exclude, collector, workers, False)

    def query(
        self,
        x: ArrayLike,
        k: Any = 1,
        eps: float = 0,
        p: float = 2,
        distance_upper_bound: float = math.inf,
        workers: int | None = 1,
    ) -> tuple[Any, Any]:
        """The k nearest, or those of the ranks that k lists. k=1 drops the last axis; missing ones are (inf, n)."""
        if k is None:
            raise ValueError("k must be an integer or a sequence of integers")
        x, k, ranks = self._points(x), _whole(k), None
        if type(k) is not int and np.ndim(k):
            ranks = [as_integer(_whole(rank), "each rank in k") - 1 for rank in k]
        distance_upper_bound = _lengths(distance_upper_bound, "distance_upper_bound")
        bound = math.inf if distance_upper_bound == math.inf else math.nextafter(max(distance_upper_bound, 0), 0)
        distances, indices = self._tree_for(p).query(
            x, k if ranks is None else max(ranks) + 1, max_distance=bound, exclude=self._exclude, workers=workers
        )
        if distance_upper_bound <= 0 or not self.n:
            distances[...], indices[...] = np.inf, self.n
        if ranks is not None:
            return distances[..., ranks], indices[..., ranks]
        if k > 1:
            return distances, indices
        return (distances.item(), indices[0]) if indices.ndim == 1 else (distances[..., 0], indices[..., 0])

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0,
        workers: int | None = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """The rows within r: a list for one point, else an object array of lists; or just how many they are."""
        x, r = self._points(x), r if type(r) is float else _lengths(r, "r")
        if return_length:
            return self._tree_for(p).count_radius(x, r, exclude=self._exclude, workers=workers)
        if x.ndim == 1 and type(r) is float:
            table, collector = table_of(self._tree_for(p)), "by_row" if return_sorted else "within"
            return table.within(x, r, self._exclude, collector, workers, False).indices.tolist()
        queries, shape = as_queries(x, self.m)
        radii = np.broadcast_to(r, shape).reshape(-1) if np.ndim(r) else r
        by_row = bool(shape) if return_sorted is None else return_sorted
        lists = _lists(self._within(queries, radii, p, by_row, as_workers(workers)))
        return np.fromiter(lists, object, len(lists)).reshape(shape) if shape else lists[0]

    def query_ball_tree(self, other: Any, r: float, p: float = 2.0, eps: float = 0) -> list[list[int]]:
        """For each of this tree's points, the sorted rows of `other` within r."""
        partner: KDTree = self._partner(other)
        return _lists(partner._within(self.data, r, p, by_row=True))

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0, output_type: str = "set") -> Any:
        """The pairs (i, j) with i < j that are within r: a set, or with output_type="ndarray" an array."""
        one_of(output_type, "output_type", ("set", "ndarray"))
        pairs = self._tree_for(p).query_pairs(_lengths(r, "r"), workers=1)
        return pairs if output_type == "ndarray" else set(zip(*pairs.T.tolist(), strict=True))

    def count_neighbors(
        self, other: Any, r: ArrayLike, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """The number, or total weight, of pairs between the trees within each r, or between consecutive ones."""
        partner: KDTree = self._partner(other)
        radii = np.asarray(_lengths(r, "r"), np.float64)
        if radii.ndim > 1:
            raise ValueError("r must be either a single value or a one-dimensional array of values")
        if not cumulative and (np.diff(radii.ravel()) < 0).any():
            raise ValueError("r must be non-decreasing for non-cumulative counting")
        if weights is not None and not isinstance(weights, tuple):
            if other is not self:
                raise ValueError("two different trees need their weights as a tuple")
            weights = weights, weights
        edges, places = np.unique(radii.ravel(), return_inverse=True)
        bins = self._count_by_radius(partner, edges, p, weights)
        is_new_edge = np.diff(places, prepend=-1) > 0
        results = bins.cumsum()[places] if cumulative else np.where(is_new_edge, bins[places], 0)
        return results if radii.ndim else results.item()

    def _count_by_radius(self, other: KDTree, edges: Array, p: float, weights: Any) -> Array:
        """The number, or the weight, of the pairs up to each edge and beyond the one before."""
        sides: tuple[Array, ...] = ()
        if weights is not None and any(side is not None for side in weights):
            sides = tuple(
                np.ones(tree.n) if side is None else np.array(_numbers(side, "weights"), np.float64, order="C")
                for tree, side in zip((self, other), weights, strict=True)
            )
            if sides[0].shape != (self.n,) or sides[1].shape != (other.n,):
                raise ValueError("weights must hold one value for each point of their tree")
        bins, is_real = np.zeros(len(edges), np.float64 if sides else np.intp), edges >= 0
        if self.n and other.n and is_real.any():
            table = table_of(other._tree_for(p))
            if other is self and (not sides or np.array_equal(sides[0], sides[1])):
                bins[is_real] = 2 * count_by_radius(table, edges[is_real], OWN_ROWS, 1, False, sides)
                bins[is_real.argmax()] += np.square(sides[0]).sum() if sides else self.n
            else:
                bins[is_real] = count_by_radius(table, edges[is_real], self.data, 1, False, sides[::-1])
        return bins

    def sparse_distance_matrix(
        self, other: Any, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances up to `max_distance` between the trees' points, as a sparse matrix, a dict or records."""
        one_of(output_type, "output_type", ("dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray"))
        partner: KDTree = self._partner(other)
        found = partner._within(self.data, max_distance, p, by_row=False)
        rows = np.repeat(np.arange(self.n), np.diff(found.offsets))
        if output_type == "ndarray":
            return np.rec.fromarrays([rows, found.indices, found.distances], _ENTRY).view(_ENTRY, np.ndarray)
        if output_type == "dict":
            return dict(
                zip(zip(rows.tolist(), found.indices.tolist(), strict=True), found.distances.tolist(), strict=True)
            )
        kind = sparse.coo_array if output_type.endswith("array") else sparse.coo_matrix
        matrix = kind((found.distances, (rows, found.indices)), shape=(self.n, other.n))
        return matrix.todok() if output_type.startswith("dok") else matrix


cKDTree = KDTree
