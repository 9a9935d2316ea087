"""The tree that users hold."""

import copyreg
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _storage
from ._inputs import (
    as_bounds,
    as_hidden,
    as_integer,
    as_points,
    as_queries,
    as_workers,
    column_names,
    one_of,
    require_finite,
)
from ._kernels import engine
from ._metric import Metric
from ._ranges import find_pairs, find_within
from ._resources import require_memory
from ._results import Array, Block, Floats, Indices, Neighborhoods, Trace
from ._searcher import Searcher
from ._threads import Progress, progress_bar

SPLITS = np.dtype([("depth", np.intp), ("axis", np.intp), ("value", np.float64)])
INF = math.inf
REBUILT = {"_shape", "_columns", "_dtype", "_metric", "_arguments", "_originals", "_searcher", "_tree_searcher"}
VALUES_PER_COPY = 1 << 22  # Ctrl-C waits for one NumPy call


class KDTree(engine.Queryable):
    """An immutable index of the rows of `X`, for exact neighbour searches. Threads may share it.

    Parameters
    ----------
    X : (n, d) real numbers
        The tree keeps its own copy.
    metric : "minkowski", "euclidean", "manhattan", "chebyshev", "cosine" or "haversine"
        Haversine takes [latitude, longitude] in radians, and gives radians.
    p : real >= 1, or inf
        The power of the Minkowski distance; 2 by default.
    feature_weights : d values >= 0
        The distance becomes (sum of w_j |x_j - y_j|^p)^(1/p).
    boxsize : a scalar or d values
        The sides of a periodic box; 0 or inf leaves an axis open.
    algorithm : "auto", "kd_tree" or "brute"
    split : "auto", "midpoint", "variance" or "cycle"
    leaf_size : int
        These three change the speed, never an answer.
    workers : int
        Threads. None uses the available cores, up to OMP_NUM_THREADS; -1 uses them all.

    Examples
    --------
    >>> tree = KDTree([[0, 0], [3, 4], [6, 8]])
    >>> tree.query([0, 0], k=2)
    (array([0., 5.]), array([0, 1]))
    """

    __module__ = "fastknn"  # pickles name the public class, so that private modules can move

    def __init__(
        self,
        X: ArrayLike,
        *,
        metric: str = "minkowski",
        p: float | None = None,
        feature_weights: ArrayLike | None = None,
        boxsize: ArrayLike | None = None,
        algorithm: str = "auto",
        split: str = "auto",
        leaf_size: int | None = None,
        workers: int | None = None,
    ) -> None:
        algorithm = one_of(algorithm, "algorithm", ("auto", "kd_tree", "brute"))
        split = one_of(split, "split", engine.RULES)
        leaf_size = None if leaf_size is None else as_integer(leaf_size, "leaf_size")
        workers = as_workers(workers)
        working = points = as_points(X)
        self._shape: tuple[int, int] = points.shape
        self._columns = column_names(X)
        self._dtype = points.dtype
        self._metric = Metric(metric, p, feature_weights, boxsize, points.shape[1])
        self._arguments = {**self._metric.arguments, "algorithm": algorithm, "split": split, "leaf_size": leaf_size}
        self._originals: Array | None = None
        if not self._metric.keeps_coordinates:
            self._originals = points = _read_only(points.copy())
            require_finite(points, "X")
            working = self._metric.embed(points, "X", workers)
        self._searcher = Searcher(working, self._metric, algorithm, split, leaf_size, workers)
        if self._metric.keeps_coordinates:
            self._direct_index = self._searcher.index
            self._direct_plans = None if self._searcher.walks_are_cheap else self._searcher.small_plans

    @property
    def n(self) -> int:
        """The number of rows."""
        return self._shape[0]

    @property
    def d(self) -> int:
        """The number of columns."""
        return self._shape[1]

    @property
    def data(self) -> Array:
        """The points in input order, read-only. Made on first access, and kept."""
        if self._originals is None:
            self._originals = _read_only(self._points())
        return self._originals

    def __len__(self) -> int:
        return self.n

    def __sizeof__(self) -> int:
        return self._searcher.index.nbytes + (0 if self._originals is None else self._originals.nbytes)

    def __repr__(self) -> str:
        chosen = [f", {name}={value!r}" for name, value in self._arguments.items() if value not in (None, "auto")]
        return f"KDTree(n={self.n}, d={self.d}, dtype={self._dtype}{''.join(chosen)})"

    def query_self(
        self, k: int = 1, *, max_distance: ArrayLike = INF, workers: int | None = None, progress: bool = False
    ) -> tuple[Floats, Indices]:
        """Each row's k nearest among the other rows, as (n, k) arrays. Copies of a row count as other rows.

        >>> KDTree([[0], [0], [5]]).query_self()[1].ravel()
        array([1, 0, 0])
        """
        return self._nearest(None, (self.n,), k, max_distance, None, as_workers(workers), progress)

    def query_radius(
        self,
        Q: ArrayLike,
        r: ArrayLike,
        *,
        sort: bool = True,
        exclude: ArrayLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Neighborhoods:
        """The rows at distance <= r of each query; r is a scalar or one per query.

        They are ordered by (distance, row), unless `sort=False`, which is faster.

        >>> found = KDTree([[0], [1], [5]]).query_radius([[1], [9]], 1)
        >>> found[0], found.distances_of(0), found[1].size
        (array([1, 0]), array([0., 1.]), 0)
        """
        return self._within(Q, r, "within_sorted" if sort else "within", exclude, as_workers(workers), progress)

    def count_radius(
        self,
        Q: ArrayLike,
        r: ArrayLike,
        *,
        exclude: ArrayLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Indices:
        """How many rows are at distance <= r of each query, in shape `Q.shape[:-1]`.

        >>> KDTree([[0], [1], [5]]).count_radius([[1], [9]], 1)
        array([2, 0])
        """
        workers = as_workers(workers)
        queries, shape = self._queries(Q, workers)
        job = self._searcher.job(queries, "count", 0, as_bounds(r, shape or (1,), "r"), as_hidden(exclude, self.n))
        counts = np.empty(shape, np.intp)
        job.write_to(counts)
        self._run(job, workers, progress)
        return counts[()]

    def query_pairs(self, r: float, *, workers: int | None = None, progress: bool = False) -> Indices:
        """Every pair of rows at distance <= r, as sorted (i, j) with i < j.

        >>> KDTree([[0], [5], [1]]).query_pairs(1)
        array([[0, 2]])
        """
        if np.ndim(r):
            raise ValueError(f"r must be a scalar, not of shape {np.shape(r)}")
        return find_pairs(self._searcher, as_bounds(r, (), "r"), as_workers(workers), progress)

    def splits(self) -> Array:
        """The tree's cuts in preorder, as a structured array of `depth`, `axis` and `value`.

        Cosine and haversine trees cut unit vectors.
        """
        splits = np.array([cut[:3] for cut in self._tree_searcher.index.cuts() if cut[2] > -INF], SPLITS)
        if self._metric.kept is not None:
            splits["axis"] = self._metric.kept[splits["axis"]]
        return splits

    def trace(self, q: ArrayLike, k: int = 1) -> Trace:
        """Search the tree for one point, and record the rows whose distance it looked at."""
        searcher = self._tree_searcher
        queries, shape = self._queries(q, 1)
        if len(queries) != 1:
            raise ValueError(f"q must be one point, not of shape {(*shape, self.d)}")
        job, (distances, indices) = _nearest_job(searcher, queries, (), k, None, None)
        return Trace(searcher.index.rows[job.trace()].astype(np.intp), distances, indices)

    def save(self, path: _storage.FilePath) -> None:
        """Write one .npz archive at exactly this path, atomically. `fastknn.load` reads it."""
        _storage.write(path, self._stored())

    def __reduce__(self) -> tuple[Any, ...]:
        stored = self._stored()
        state = {"header": stored.header(), "points": stored.points}
        if added := {name: value for name, value in vars(self).items() if name not in REBUILT}:
            state["attributes"] = added
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore(_storage.from_header(state["header"], state["points"]))
        vars(self).update(state.get("attributes", {}))

    def _stored(self) -> _storage.Stored:
        return _storage.Stored(self._points(), self._columns, self._arguments)

    def _restore(self, stored: _storage.Stored) -> None:
        KDTree.__init__(self, stored.points, **stored.arguments)
        self._columns = stored.columns

    def _points(self) -> Array:
        """The points in input order, without keeping them."""
        if self._originals is not None:
            return self._originals
        points = np.empty(self._shape, self._dtype)
        index, step = self._searcher.index, VALUES_PER_COPY // self.d
        for start in range(0, self.n, step):
            points[index.rows[start : start + step]] = index.points[start : start + step]
        return points

    @cached_property
    def _tree_searcher(self) -> Searcher:
        """A searcher that has a tree, even where "auto" saw no use for one."""
        if self._arguments["algorithm"] == "brute":
            raise ValueError("algorithm='brute' has no tree to describe")
        if self._searcher.index.has_tree:
            return self._searcher
        return KDTree(self._points(), **dict[str, Any](self._arguments, algorithm="kd_tree"))._searcher

    def _queries(self, Q: Any, workers: int | None) -> tuple[Array, tuple[int, ...]]:
        """Checked (m, d) queries in working coordinates, and the shape that the m had."""
        queries, shape = as_queries(Q, self._shape[1], self._columns)
        return self._metric.embed(queries, "Q", workers), shape

    def _query(
        self, Q: ArrayLike, k: int, max_distance: ArrayLike, exclude: Any, workers: int | None, progress: bool
    ) -> tuple[Floats, Indices]:
        """The general case of `query`."""
        workers = as_workers(workers)
        queries, shape = self._queries(Q, workers)
        return self._nearest(queries, shape, k, max_distance, as_hidden(exclude, self.n), workers, progress)

    def _run(self, job: engine.Job, workers: int | None, progress: bool) -> None:
        with progress_bar(progress, len(job)) as advance:
            self._searcher.run(job, workers, advance)

    def _nearest(
        self,
        queries: Array | None,
        shape: tuple[int, ...],
        k: int,
        max_distance: ArrayLike,
        hidden: Array | None,
        workers: int | None,
        progress: bool,
    ) -> tuple[Floats, Indices]:
        bounds = None if max_distance is INF else as_bounds(max_distance, shape, "max_distance")
        job, found = _nearest_job(self._searcher, queries, shape, k, bounds, hidden)
        self._run(job, workers, progress)
        return found

    def _within(
        self, Q: ArrayLike, r: ArrayLike, goal: str, exclude: Any, workers: int | None, progress: bool
    ) -> Neighborhoods:
        queries, shape = self._queries(Q, workers)
        if len(shape) > 1:
            raise ValueError(f"Q must be one point or have shape (m, {self.d}), not {(*shape, self.d)}")
        radii = as_bounds(r, (len(queries),), "r")
        return find_within(self._searcher, queries, radii, as_hidden(exclude, self.n), goal, workers, progress)

    def _stream_nearest(
        self,
        queries: Array | None,
        k: int,
        keeps_ties: bool,
        sink: Callable[[Block], None],
        workers: int | None,
        advance: Progress = None,
    ) -> None:
        """Hand the k nearest, and if asked all that tie with the k-th, to `sink` in small blocks, on any thread."""
        job = self._searcher.job(queries, "nearest", k, keeps_ties=keeps_ties)
        job.sink = sink
        self._searcher.run(job, workers, advance)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array.view()  # a view cannot be made writeable again


def _nearest_job(
    searcher: Searcher,
    queries: Array | None,
    shape: tuple[int, ...],
    k: int,
    bounds: Floats | None,
    hidden: Array | None,
) -> tuple[engine.Job, tuple[Floats, Indices]]:
    k = as_integer(k, "k")
    require_memory(16 * k * math.prod(shape), "the result")
    distances, indices = np.empty((*shape, k)), np.empty((*shape, k), np.intp)
    job = searcher.job(queries, "nearest", k, bounds, hidden)
    job.write_to(indices, distances)
    return job, (distances, indices)


def build(
    X: ArrayLike,
    *,
    metric: str = "minkowski",
    p: float | None = None,
    feature_weights: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
    algorithm: str = "auto",
    split: str = "auto",
    leaf_size: int | None = None,
    workers: int | None = None,
) -> KDTree:
    """Index the rows of X. The same as `KDTree(X, ...)`, which describes the arguments."""
    return KDTree(
        X,
        metric=metric,
        p=p,
        feature_weights=feature_weights,
        boxsize=boxsize,
        algorithm=algorithm,
        split=split,
        leaf_size=leaf_size,
        workers=workers,
    )


def require_tree(tree: object) -> None:
    if not isinstance(tree, KDTree):
        raise TypeError(f"tree must come from fastknn.build, not be {type(tree).__name__}")


def query(
    tree: KDTree,
    Q: ArrayLike,
    k: int = 1,
    *,
    max_distance: ArrayLike = INF,
    exclude: ArrayLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> tuple[Floats, Indices]:
    """The distances to each query's k nearest rows, and their numbers. The same as `tree.query(Q, k, ...)`."""
    require_tree(tree)
    return tree.query(Q, k, max_distance=max_distance, exclude=exclude, workers=workers, progress=progress)


def load(path: _storage.FilePath) -> KDTree:
    """Read a tree that `KDTree.save` wrote. Raises ValueError for a damaged, foreign or newer file."""
    tree = KDTree.__new__(KDTree)
    with open(path, "rb") as file:
        try:
            tree._restore(_storage.read(file))
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy each have several ways to report damage
            raise ValueError(f"cannot load {path}: {error}") from error
    return tree
