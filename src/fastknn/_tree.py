"""The tree that users hold."""

import copyreg
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _storage
from ._index import Table, make_table
from ._index.table import nearest_job
from ._inputs.options import as_bounds, as_hidden, as_workers
from ._inputs.points import as_points
from ._kernels import engine
from ._results import Array, Floats, Indices, Neighborhoods, Trace

SPLITS = np.dtype([("depth", np.intp), ("axis", np.intp), ("value", np.float64)])
INF = math.inf

PerColumn = ArrayLike | Mapping[Any, float]


class KDTree(engine.Queryable):
    """An immutable index of the rows of `X`, for exact neighbour searches. Threads may share it.

    Parameters
    ----------
    X : (n, d) real numbers
        The tree keeps its own copy.
    metric : "minkowski", "euclidean", "manhattan", "chebyshev", "cosine", "haversine" or "earth"
        The last two take [latitude, longitude]: "haversine" in radians, for radians; "earth" in degrees, for metres.
    p : real >= 1, or inf
        The power of the Minkowski distance; 2 by default.
    feature_weights : d values >= 0
        The distance becomes (sum of w_j |x_j - y_j|^p)^(1/p).
    boxsize : a scalar or d values
        The sides of a periodic box; 0 or inf leaves an axis open.
        If X has column names, a Series or a dict of weights or sides is matched to them.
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
        feature_weights: PerColumn | None = None,
        boxsize: PerColumn | None = None,
        algorithm: str = "auto",
        split: str = "auto",
        leaf_size: int | None = None,
        workers: int | None = None,
    ) -> None:
        table = make_table(
            *as_points(X),
            metric=metric,
            p=p,
            feature_weights=feature_weights,
            boxsize=boxsize,
            algorithm=algorithm,
            split=split,
            leaf_size=leaf_size,
            workers=workers,
        )
        self._adopt(table)

    def _adopt(self, table: Table) -> None:
        self._table, searcher = table, table.searcher
        self._direct_index = searcher.index if table.metric.keeps_coordinates else None
        self._direct_plans = None if searcher.walks_are_cheap else searcher.small_plans

    @property
    def n(self) -> int:
        """The number of rows."""
        return self._table.n

    @property
    def d(self) -> int:
        """The number of columns."""
        return self._table.d

    @property
    def data(self) -> Array:
        """The points in input order, read-only. Made on first access, and kept."""
        return self._table.points(keep=True)

    def __len__(self) -> int:
        return self.n

    def __sizeof__(self) -> int:
        return self._table.nbytes

    def __repr__(self) -> str:
        chosen = [f", {name}={value!r}" for name, value in self._table.arguments.items() if value not in (None, "auto")]
        return f"KDTree(n={self.n}, d={self.d}, dtype={self._table.dtype}{''.join(chosen)})"

    def query_self(
        self, k: int = 1, *, max_distance: ArrayLike = INF, workers: int | None = None, progress: bool = False
    ) -> tuple[Floats, Indices]:
        """Each row's k nearest among the other rows, as (n, k) arrays. Copies of a row count as other rows.

        >>> KDTree([[0], [0], [5]]).query_self()[1].ravel()
        array([1, 0, 0])
        """
        return self._table.nearest(None, (self.n,), k, max_distance, None, as_workers(workers), progress)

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
        workers = as_workers(workers)
        queries, shape = self._table.queries(Q, workers)
        if len(shape) > 1:
            raise ValueError(f"Q must be one point or have shape (m, {self.d}), not {(*shape, self.d)}")
        radii, hidden = as_bounds(r, (len(queries),), "r"), as_hidden(exclude, self.n)
        return self._table.within(queries, radii, hidden, "within_sorted" if sort else "within", workers, progress)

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
        queries, shape = self._table.queries(Q, workers)
        job = self._table.searcher.job(
            queries, "count", 0, as_bounds(r, shape or (1,), "r"), as_hidden(exclude, self.n)
        )
        counts = np.empty(shape, np.intp)
        job.write_to(counts)
        self._table.run(job, workers, progress)
        return counts[()]

    def query_pairs(self, r: float, *, workers: int | None = None, progress: bool = False) -> Indices:
        """Every pair of rows at distance <= r, as sorted (i, j) with i < j.

        >>> KDTree([[0], [5], [1]]).query_pairs(1)
        array([[0, 2]])
        """
        if np.ndim(r):
            raise ValueError(f"r must be a scalar, not of shape {np.shape(r)}")
        return self._table.pairs(as_bounds(r, (), "r"), as_workers(workers), progress)

    def splits(self) -> Array:
        """The tree's cuts in preorder, as a structured array of `depth`, `axis` and `value`.

        Trees on a sphere, and cosine trees, cut unit vectors.
        """
        splits = np.array([cut[:3] for cut in self._table.tree_searcher.index.cuts() if cut[2] > -INF], SPLITS)
        if self._table.metric.kept is not None:
            splits["axis"] = self._table.metric.kept[splits["axis"]]
        return splits

    def trace(self, q: ArrayLike, k: int = 1) -> Trace:
        """Search the tree for one point, and record the rows whose distance it looked at."""
        searcher = self._table.tree_searcher
        queries, shape = self._table.queries(q, 1)
        if len(queries) != 1:
            raise ValueError(f"q must be one point, not of shape {(*shape, self.d)}")
        job, (distances, indices) = nearest_job(searcher, queries, (), k, None, None)
        return Trace(searcher.index.rows[job.trace()].astype(np.intp), distances, indices)

    def save(self, path: _storage.FilePath) -> None:
        """Write one .npz archive at exactly this path, atomically. `fastknn.load` reads it."""
        _storage.write(path, _storage.Stored.of(self._table))

    def __reduce__(self) -> tuple[Any, ...]:
        stored = _storage.Stored.of(self._table)
        state = {"header": stored.header(), "points": stored.points}
        if added := {name: value for name, value in vars(self).items() if name != "_table"}:
            state["attributes"] = added
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._adopt(_storage.from_header(state["header"], state["points"]).build())
        vars(self).update(state.get("attributes", {}))

    def _query(
        self, Q: ArrayLike, k: int, max_distance: ArrayLike, exclude: Any, workers: int | None, progress: bool
    ) -> tuple[Floats, Indices]:
        """The general case of `query`."""
        workers = as_workers(workers)
        queries, shape = self._table.queries(Q, workers)
        return self._table.nearest(queries, shape, k, max_distance, as_hidden(exclude, self.n), workers, progress)


def build(
    X: ArrayLike,
    *,
    metric: str = "minkowski",
    p: float | None = None,
    feature_weights: PerColumn | None = None,
    boxsize: PerColumn | None = None,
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


def table_of(tree: object) -> Table:
    if not isinstance(tree, KDTree):
        raise TypeError(f"tree must come from fastknn.build, not be {type(tree).__name__}")
    return tree._table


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
    table_of(tree)
    return tree.query(Q, k, max_distance=max_distance, exclude=exclude, workers=workers, progress=progress)


def load(path: _storage.FilePath) -> KDTree:
    """Read a tree that `KDTree.save` wrote. Raises ValueError for a damaged, foreign or newer file."""
    tree = KDTree.__new__(KDTree)
    with open(path, "rb") as file:
        try:
            tree._adopt(_storage.read(file).build())
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy each have several ways to report damage
            raise ValueError(f"cannot load {path}: {error}") from error
    return tree
