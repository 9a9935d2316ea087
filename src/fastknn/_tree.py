"""The tree that users hold."""

import copyreg
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _inspect, _storage
from ._index import (
    OWN_ROWS,
    NeedsIndex,
    Stream,
    Table,
    count_by_radius,
    find_pairs,
    present_in,
    read_arguments,
    table_of,
)
from ._inputs.options import as_bounds, as_workers
from ._inputs.points import NO_SCHEMA, as_numbers, as_points_to_copy
from ._kernels import engine
from ._results import Array, Floats, Indices, Trace

INF = math.inf

PerColumn = ArrayLike | Mapping[Any, float]


class KDTree(engine.Queryable):
    """An index of the rows of `X`, for exact neighbour searches. Threads may share it.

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
    missing : "raise" or "skip"
        With "skip", a row with NaN, inf or a masked entry keeps its number and is never found.
        A query of that sort finds nothing.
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
        missing: str = "raise",
        workers: int | None = None,
    ) -> None:
        points, schema = as_points_to_copy(X, missing)
        distance, layout = read_arguments(
            points, schema, metric, p, feature_weights, boxsize, algorithm, split, leaf_size, missing
        )
        super().__init__(Table(points, distance, layout, schema, as_workers(workers)))

    @property
    def n(self) -> int:
        """The number of rows, missing ones too."""
        return table_of(self).n

    @property
    def d(self) -> int:
        """The number of columns."""
        return table_of(self).d

    @property
    def data(self) -> Array:
        """The points in input order, read-only. NaN in missing rows. Made on first access, and kept."""
        return table_of(self).data()

    @property
    def present(self) -> Array:
        """For each row, whether it is not missing."""
        return present_in(table_of(self).snapshot)

    def remove(self, rows: ArrayLike) -> None:
        """Make rows missing: one number, several, or n booleans. The others keep their numbers.

        >>> tree = KDTree([[0], [1], [5]])
        >>> tree.remove(0)
        >>> tree.query([0])
        (array([1.]), array([1]))
        """
        table_of(self).remove(rows)

    def replace(self, rows: ArrayLike, X: ArrayLike) -> None:
        """Move rows to new points, or fill missing ones."""
        table_of(self).replace(rows, X)

    def __len__(self) -> int:
        return self.n

    def __sizeof__(self) -> int:
        return table_of(self).nbytes

    def __repr__(self) -> str:
        chosen = [
            f", {name}={value!r}"
            for name, value in table_of(self).arguments.items()
            if value not in (None, "auto", "raise")
        ]
        return f"KDTree(n={self.n}, d={self.d}, dtype={table_of(self).dtype}{''.join(chosen)})"

    def query_self(
        self, k: int = 1, *, max_distance: ArrayLike = INF, workers: int | None = None, progress: bool = False
    ) -> tuple[Floats, Indices]:
        """Each row's k nearest among the other rows, as (n, k) arrays. Copies of a row count as other rows.

        >>> KDTree([[0], [0], [5]]).query_self()[1].ravel()
        array([1, 0, 0])
        """
        return table_of(self).nearest(OWN_ROWS, k, max_distance, None, workers, progress)

    def query_pairs(
        self, r: float, *, return_distance: bool = False, workers: int | None = None, progress: bool = False
    ) -> Any:
        """Every pair of rows at distance <= r, as sorted (i, j) with i < j; and then, if asked, their distances.

        >>> KDTree([[0], [5], [1]]).query_pairs(1)
        array([[0, 2]])
        """
        if np.ndim(r):
            raise ValueError(f"r must be a scalar, not of shape {np.shape(r)}")
        found = find_pairs(table_of(self), r, bool(return_distance), as_workers(workers), progress)
        return found if return_distance else found[0]

    def count_pairs(
        self, r: ArrayLike, Q: ArrayLike | None = None, *, workers: int | None = None, progress: bool = False
    ) -> Any:
        """For each radius in r, how many pairs of rows i < j are within it; with Q, how many (query, row) pairs.

        >>> KDTree([[0], [5], [1]]).count_pairs([5, 1, 4])
        array([3, 1, 2])
        """
        if np.ndim(r) > 1:
            raise ValueError(f"r must be a scalar or 1-d, not of shape {np.shape(r)}")
        edges, places = np.unique(as_bounds(r, np.shape(r), "r"), return_inverse=True)
        counts = count_by_radius(table_of(self), edges, OWN_ROWS if Q is None else Q, workers, progress)
        return counts.cumsum()[places].reshape(np.shape(r))[()]

    def splits(self) -> Array:
        """The tree's cuts in preorder, as a structured array of `depth`, `axis` and `value`.

        Trees on a sphere, and cosine trees, cut unit vectors.
        """
        return _inspect.splits(table_of(self))

    def trace(self, q: ArrayLike, k: int = 1) -> Trace:
        """Search the tree for one point, and record the rows whose distance it looked at."""
        return _inspect.trace(table_of(self), q, k)

    def save(self, path: _storage.FilePath) -> None:
        """Write one .npz archive at exactly this path, atomically. `fastknn.load` reads it."""
        _storage.write(path, _storage.Stored.of(table_of(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        stored = _storage.Stored.of(table_of(self))
        state = {"header": stored.header(), "points": stored.points}
        if added := vars(self):
            state["attributes"] = added
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__init__(_storage.from_header(state["header"], state["points"]).build())
        vars(self).update(state.get("attributes", {}))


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
    missing: str = "raise",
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
        missing=missing,
        workers=workers,
    )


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
    return table_of(tree).nearest(Q, k, max_distance, exclude, workers, progress)


def nearest(
    X: ArrayLike,
    Q: ArrayLike,
    k: int = 1,
    *,
    max_distance: ArrayLike = INF,
    exclude: ArrayLike | None = None,
    workers: int | None = None,
    progress: bool = False,
    **options: Any,
) -> tuple[Floats, Indices]:
    """What `build(X, **options).query(Q, k, ...)` gives. For a few queries it reads X once, and keeps no copy.

    >>> nearest([[0], [1], [5]], [4], k=2)
    (array([1., 3.]), array([2, 1]))
    """
    # Whatever goes wrong here goes wrong again below, in the order and the words of `build` and `query`.
    with suppress(NeedsIndex, TypeError, ValueError):
        points, schema = as_numbers(X)
        stream = Stream(points, *read_arguments(points, schema, **options), schema)
        X = points if schema == NO_SCHEMA else X
        return stream.nearest(Q, k, max_distance, exclude, workers, progress)
    tree = build(X, workers=workers, **options)
    return tree.query(Q, k, max_distance=max_distance, exclude=exclude, workers=workers, progress=progress)


def load(path: _storage.FilePath) -> KDTree:
    """Read a tree that `KDTree.save` wrote. Raises ValueError for a damaged, foreign or newer file."""
    tree = KDTree.__new__(KDTree)
    with open(path, "rb") as file:
        try:
            engine.Queryable.__init__(tree, _storage.read(file).build())
        except MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy each have several ways to report damage
            raise ValueError(f"cannot load {path}: {error}") from error
    return tree
