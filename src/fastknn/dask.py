"""Searches on Dask: one tree sent to the workers, or a shard per chunk. Every shard answers, and the answers merge."""

import math
import operator
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from ._inputs import as_array, as_integer, column_names, require_columns
from ._kernels import ragged
from ._labels import as_labels, as_targets, encode
from ._predict import make_rule, means, winners
from ._ranges import in_query_order
from ._results import Array, Block
from ._tree import KDTree

__all__ = ["DaskTree", "build", "classify", "query", "regress"]

_NEIGHBOURS_PER_CHUNK = 1 << 20  # when queries arrive as one array


class _Found(NamedTuple):
    """The neighbours of a chunk of queries, with global rows, and each one's label or target if there are any."""

    block: Block
    values: Array | None


def _in_chunk(name: str, first_row: int, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return function(*arguments, **options)
    except ValueError as error:
        raise ValueError(f"{error} (counting from the chunk that starts at row {first_row} of {name})") from None


def _search(
    shard: KDTree, y: Array | None, Q: Array, first_row: int, first_query: int, k: int, keeps_ties: bool
) -> _Found:
    queries, _ = _in_chunk("Q", first_query, shard._queries, Q, 1)
    blocks: list[Block] = []
    shard._stream_nearest(queries, k, keeps_ties, blocks.append, 1)
    found = in_query_order(blocks, len(queries), 1)
    block = Block(np.arange(len(queries)), found.offsets, found.indices + first_row, found.distances)
    return _Found(block, None if y is None else y[found.indices])


def _merge(earlier: _Found, later: _Found, k: int, keeps_ties: bool) -> _Found:
    a, b = earlier.block, later.block
    offsets, sources = ragged.merge(a.offsets, a.distances, b.offsets, b.distances, k, keeps_ties)

    def pick(first: Any, second: Any) -> Array:
        return (np.ma if np.ma.isMaskedArray(first) else np).concatenate([first, second])[sources]

    block = Block(a.queries, offsets, pick(a.rows, b.rows), pick(a.distances, b.distances))
    return _Found(block, None if earlier.values is None else pick(earlier.values, later.values))


def _dense(field: str, k: int, filler: float, found: _Found) -> Array:
    values = getattr(found.block, field).reshape(len(found.block.queries), -1)
    return np.pad(values, [(0, 0), (0, k - values.shape[1])], constant_values=filler)


def _vote(k: int, weights: str, ties: str, found: _Found) -> Array:
    assert found.values is not None
    return winners(make_rule([k], k, weights, ties), found.block, *encode(found.values))


def _mean(k: int, weights: str, ties: str, found: _Found) -> Array:
    assert found.values is not None
    return means(make_rule([k], k, weights, ties), found.block, found.values)


def _constant(value: Any) -> Delayed:
    """One node of the graph, which each worker that needs it fetches once."""
    return dask.delayed(value, name=f"fastknn-{uuid.uuid4().hex}", traverse=False)


def _with_known_chunks(values: Any) -> da.Array:
    array = values if isinstance(values, da.Array) else values.to_dask_array(lengths=True)
    return array.copy().compute_chunk_sizes() if math.isnan(sum(array.shape)) else array


def _row_chunks(array: da.Array) -> list[tuple[int, int, Delayed]]:
    """The start, stop and contents of each chunk of whole rows that is not empty."""
    array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    stops = np.cumsum(array.chunks[0]).tolist()
    chunks = zip([0, *stops], stops, array.to_delayed().ravel(), strict=False)
    return [(start, stop, chunk) for start, stop, chunk in chunks if stop > start]


class DaskTree:
    """The result of `fastknn.dask.build`, with `n` rows of `d` columns."""

    def __init__(self, shards: list[tuple[int, int, Delayed]], d: int, columns: list[str] | None) -> None:
        self._shards, self._columns = shards, columns
        self.n, self.d = shards[-1][1], d

    def __len__(self) -> int:
        return self.n

    def __repr__(self) -> str:
        return f"DaskTree(n={self.n}, d={self.d}, shards={len(self._shards)})"

    def persist(self) -> "DaskTree":
        """A tree whose shards stay built on the workers, for several computations."""
        starts, stops, trees = zip(*self._shards, strict=True)
        return DaskTree(
            list(zip(starts, stops, dask.persist(*trees, optimize_graph=False), strict=True)), self.d, self._columns
        )

    def query(self, Q: Any, k: int = 1) -> tuple[da.Array, da.Array]:
        """Lazy distances and global row numbers, equal to those of one `fastknn.KDTree`."""
        k = as_integer(k, "k")
        found, shape = self._find(Q, k, False, None)
        return (
            _assemble(found, partial(_dense, "distances", k, np.inf), shape, (k,), np.float64),
            _assemble(found, partial(_dense, "rows", k, self.n), shape, (k,), np.intp),
        )

    def _query_chunks(self, Q: Any, k: int) -> tuple[list[tuple[int, int, Delayed]], tuple[int, ...]]:
        if self._columns is not None:
            require_columns(Q, self._columns)
        queries = _with_known_chunks(Q) if dask.is_dask_collection(Q) else as_array(Q, "Q")
        if queries.ndim == 0 or queries.shape[-1] != self.d:
            raise ValueError(f"Q must have shape (..., {self.d}), like the tree's columns, not {queries.shape}")
        rows = queries.reshape(-1, self.d)
        if not isinstance(rows, da.Array):
            rows = da.from_array(rows, (max(1, _NEIGHBOURS_PER_CHUNK // max(k, 16)), -1), name=False)
        return _row_chunks(rows), queries.shape[:-1]

    def _split_like_shards(self, y: Any) -> list[Any]:
        if y is None:
            return [None] * len(self._shards)
        if isinstance(y, da.Array):
            sizes = tuple(stop - start for start, stop, _ in self._shards)
            return [chunk for _, _, chunk in _row_chunks(y.rechunk({0: sizes}))]
        return [_constant(y[start:stop].copy()) for start, stop, _ in self._shards]

    def _find(self, Q: Any, k: int, keeps_ties: bool, y: Any) -> tuple[list[tuple[int, Delayed]], tuple[int, ...]]:
        """The length and the merged neighbours of each chunk of queries, and the shape of the queries."""
        chunks, shape = self._query_chunks(Q, k)
        shards = list(zip(self._shards, self._split_like_shards(y), strict=True))
        merged = []
        for first, last, chunk in chunks:
            level = [
                dask.delayed(_search)(tree, part, chunk, start, first, k, keeps_ties)
                for (start, _, tree), part in shards
            ]
            while len(level) > 1:  # neighbours in the list merge, so the earlier rows are always on one side
                pairs = zip(level[::2], level[1::2], strict=False)
                level = [dask.delayed(_merge)(a, b, k, keeps_ties) for a, b in pairs] + level[len(level) // 2 * 2 :]
            merged.append((last - first, level[0]))
        return merged, shape


def _assemble(
    found: list[tuple[int, Delayed]],
    finish: Callable[[_Found], Array],
    shape: tuple[int, ...],
    item_shape: tuple[int, ...],
    dtype: Any,
) -> da.Array:
    parts = [da.from_delayed(dask.delayed(operator.call)(finish, part), (m, *item_shape), dtype) for m, part in found]
    return da.concatenate(parts).reshape(shape + item_shape) if parts else da.empty(shape + item_shape, dtype=dtype)


def build(X: Any, **options: Any) -> DaskTree:
    """Index X, with the options of `fastknn.build`.

    A NumPy array becomes one tree, built now. A Dask array becomes a tree per chunk of rows, built on the workers.
    """
    if not dask.is_dask_collection(X):
        tree = KDTree(X, **options)
        return DaskTree([(0, tree.n, _constant(tree))], tree.d, tree._columns)
    points = _with_known_chunks(X)
    if points.ndim != 2 or not points.size:
        raise ValueError(f"X must have shape (n, d) with at least one row and one column, not {points.shape}")
    KDTree(np.ones((1, points.shape[1]), points.dtype), **options)  # so that a bad option fails now
    make = partial(KDTree, **dict[str, Any](options, workers=1))
    shards = [
        (start, stop, dask.delayed(_in_chunk)("X", start, make, chunk)) for start, stop, chunk in _row_chunks(points)
    ]
    return DaskTree(shards, points.shape[1], column_names(X))


def query(tree: DaskTree, Q: Any, k: int = 1) -> tuple[da.Array, da.Array]:
    """The same as `tree.query(Q, k)`."""
    return tree.query(Q, k)


def _checked(tree: DaskTree, y: Any, check: Callable[[Any, int], Array]) -> Any:
    if not isinstance(tree, DaskTree):
        raise TypeError(f"tree must come from fastknn.dask.build, not be {type(tree).__name__}")
    n = tree.n
    if not dask.is_dask_collection(y):
        return check(y, n)
    values = _with_known_chunks(y)
    check(np.broadcast_to(0, values.shape), n)
    return values


def classify(tree: DaskTree, y: Any, Q: Any, k: int = 5, *, weights: str = "uniform", ties: str = "share") -> da.Array:
    """`fastknn.classify`, lazily. The vote is taken after the shards' neighbours are merged."""
    rule, labels = make_rule([k := as_integer(k, "k")], tree.n, weights, ties), _checked(tree, y, as_labels)
    found, shape = tree._find(Q, k, rule.shares, labels)
    return _assemble(found, partial(_vote, k, weights, ties), shape, (), labels.dtype)


def regress(tree: DaskTree, y: Any, Q: Any, k: int = 5, *, weights: str = "uniform", ties: str = "share") -> da.Array:
    """`fastknn.regress`, lazily."""
    rule, targets = make_rule([k := as_integer(k, "k")], tree.n, weights, ties), _checked(tree, y, as_targets)
    found, shape = tree._find(Q, k, rule.shares, targets)
    return _assemble(found, partial(_mean, k, weights, ties), shape, targets.shape[1:], np.float64)
