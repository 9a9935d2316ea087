"""Searches on Dask: one tree sent to the workers, or a shard per chunk. Every shard answers, and the answers merge."""

import math
import operator
import threading
import uuid
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from ._index import Table, make_table, present_in
from ._inputs.arrays import as_reals, masks_as_nan
from ._inputs.containers import column_keys
from ._inputs.labels import as_label_columns, as_targets, label_array
from ._inputs.options import as_integer
from ._inputs.points import as_points, require_table_shape, require_width
from ._kernels import ragged
from ._learn.ballots import Ballots, ballots_of
from ._learn.predict import NoVoter, count_ballots, read_rule, require_voters
from ._learn.voters import Voters, labels_behind, prepare
from ._results import Array
from ._storage import Stored

__all__ = ["DaskTree", "build", "classify", "query", "regress"]

_NEIGHBOURS_PER_CHUNK = 1 << 20  # when queries arrive as one array

_Chunks = list[tuple[int, int, Delayed]]  # the start, stop and contents of each range of rows


class _Shard:
    """A table that travels as its points, and is built again by the first task that needs it.

    A tree would build while it is unpickled, which the scheduler and the workers do on their event loops.
    """

    def __init__(self, source: Table | Stored) -> None:
        self._source, self._lock = source, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shard, (Stored.of(self._source) if isinstance(self._source, Table) else self._source,)

    def __sizeof__(self) -> int:
        return self._source.nbytes if isinstance(self._source, Table) else self._source.points.nbytes

    def table(self) -> Table:
        with self._lock:
            if isinstance(self._source, Stored):
                self._source = self._source.build(workers=1)
            return self._source


def _as_shard(part: Any, options: dict[str, Any]) -> _Shard:
    if isinstance(part, _Shard):
        part.table()
        return part
    return _Shard(make_table(*as_points(part, options["missing"]), **options, workers=1))


class _Found(NamedTuple):
    """The neighbours of a chunk of queries, with global rows, and each one's label or target if those are needed."""

    ballots: Ballots
    values: Array | None
    first_query: int


def _in_chunk(name: str, first_row: int, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except ValueError as error:
        raise ValueError(f"{error} (counting from the chunk that starts at row {first_row} of {name})") from None


def _search(
    shard: _Shard, y: Array | None, Q: Any, first_row: int, first_query: int, k: int, keeps_ties: bool
) -> _Found:
    table = shard.table()
    queries, _ = _in_chunk("Q", first_query, table.read_queries, Q)
    job = table.job(queries, "nearest", min(k, table.n + 1), keeps_ties=keeps_ties)
    ballots = ballots_of(table.collect(job, 1), job)
    return _Found(ballots._replace(rows=ballots.rows + first_row), None if y is None else y[ballots.rows], first_query)


def _merge(earlier: _Found, later: _Found, k: int, keeps_ties: bool) -> _Found:
    a, b = earlier.ballots, later.ballots
    offsets, entries = ragged.merge(a.offsets, a.distances, b.offsets, b.distances, k, keeps_ties)
    ballots, places = a.followed_by(b).keep(offsets, entries)
    if earlier.values is None or later.values is None:
        return earlier._replace(ballots=ballots)
    is_masked = np.ma.isMaskedArray(earlier.values) or np.ma.isMaskedArray(later.values)
    values = (np.ma if is_masked else np).concatenate([earlier.values, later.values])[places]
    return earlier._replace(ballots=ballots, values=values)


def _dense(field: str, k: int, filler: float, found: _Found) -> Array:
    values, counts = getattr(found.ballots, field), np.diff(found.ballots.offsets)
    dense = np.full((len(counts), k), filler, values.dtype)
    dense[np.arange(k) < counts[:, None]] = values
    return dense


def _vote(question: str, rule: tuple[int, str, str], found: _Found, voters: Voters | None, *present: Array) -> Array:
    """`present` has a mask for each shard, if the voters need them."""
    ballots = found.ballots
    sizes = np.diff(np.append(0, np.cumsum(ballots.stops - ballots.starts))[ballots.offsets])
    require_voters(rule[0], int(sizes[sizes > 0].min(initial=rule[0])))  # missing rows may leave fewer than n
    if voters is None:
        assert found.values is not None
        ready = prepare(found.values, question)
    else:
        ready = voters.for_rows(question, np.concatenate(present) if present else None, object() if present else True)
    try:
        return count_ballots(question, rule, ballots, ready, by_place=voters is None)
    except NoVoter as error:
        raise NoVoter(found.first_query + error.args[0]) from None


def _present_rows(shard: _Shard) -> Array:
    return present_in(shard.table().snapshot)


def _constant(value: Any) -> Delayed:
    """One node of the graph, which each worker that needs it fetches once."""
    return dask.delayed(value, name=f"fastknn-{uuid.uuid4().hex}", traverse=False)


def _with_known_chunks(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if math.isnan(sum(array.shape)) else array


def _numbered(lengths: tuple[int, ...], parts: Any) -> _Chunks:
    stops = list(accumulate(lengths))
    return [(start, stop, part) for start, stop, part in zip([0, *stops], stops, parts, strict=False) if stop > start]


def _row_chunks(array: da.Array) -> _Chunks:
    array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    return _numbered(array.chunks[0], array.to_delayed().ravel())


def _partitions(frame: Any) -> _Chunks:
    """They stay frames, so that they are read as one tree reads them."""
    parts = frame.to_delayed()
    return _numbered(dask.compute(*map(dask.delayed(len), parts)), parts)


def _frame_as_array(frame: Any, convert: Callable[[Any], Array]) -> da.Array:
    """Dask's own conversion would round integers beside floats or gaps."""
    parts = list(map(dask.delayed(convert), frame.to_delayed()))
    (forms,) = dask.compute([(part.shape, part.dtype) for part in parts])
    dtypes = {dtype for shape, dtype in forms if shape[0]}
    dtype = dtypes.pop() if len(dtypes) == 1 else np.dtype(object)
    arrays = [da.from_delayed(part.astype(dtype), shape, dtype) for part, (shape, _) in zip(parts, forms, strict=True)]
    return da.concatenate(arrays)


class _Forest(NamedTuple):
    parts: _Chunks  # each a shard, or the rows for one
    sample: _Shard  # of one row, with the schema and the arguments of them all

    def shards(self) -> _Chunks:
        """Under new keys each time: Dask fuses each graph in its own way, and one key must mean one task."""
        build_part = partial(_as_shard, options=self.sample.table().arguments)
        return [
            (start, stop, dask.delayed(_in_chunk)("X", start, build_part, part)) for start, stop, part in self.parts
        ]

    def find(self, Q: Any, k: int, keeps_ties: bool, y: Any) -> tuple[list[tuple[int, Delayed]], tuple[int, ...]]:
        """The length and the merged neighbours of each chunk of queries, and the shape of the queries."""
        chunks, shape = self._query_chunks(Q, k)
        shards = list(zip(self.shards(), self._split_like_shards(y), strict=True))
        merged = []
        for first, last, chunk in chunks:
            level = [
                dask.delayed(_search)(shard, part, chunk, start, first, k, keeps_ties)
                for (start, _, shard), part in shards
            ]
            while len(level) > 1:  # neighbours in the list merge, so the earlier rows are always on one side
                pairs = zip(level[::2], level[1::2], strict=False)
                level = [dask.delayed(_merge)(a, b, k, keeps_ties) for a, b in pairs] + level[len(level) // 2 * 2 :]
            merged.append((last - first, level[0]))
        return merged, shape

    def _in_memory(self, Q: Any) -> Array:
        return as_reals(masks_as_nan(Q) if self.sample.table().metric.skips_missing else Q, "Q")

    def _query_chunks(self, Q: Any, k: int) -> tuple[_Chunks, tuple[int, ...]]:
        d = self.sample.table().d
        self.sample.table().require_schema(Q)
        if dask.is_dask_collection(Q) and column_keys(Q) is not None:
            chunks = _partitions(Q)
            return chunks, (chunks[-1][1] if chunks else 0,)
        queries = _with_known_chunks(Q) if isinstance(Q, da.Array) else self._in_memory(Q)
        require_width(queries.shape, d)
        rows = queries.reshape(-1, d)
        if not isinstance(rows, da.Array):
            rows = da.from_array(rows, (max(1, _NEIGHBOURS_PER_CHUNK // max(k, 16)), -1), name=False)
        return _row_chunks(rows), queries.shape[:-1]

    def _split_like_shards(self, y: Any) -> list[Any]:
        if y is None:
            return [None] * len(self.parts)
        if isinstance(y, da.Array):
            sizes = tuple(stop - start for start, stop, _ in self.parts)
            return [chunk for _, _, chunk in _row_chunks(y.rechunk({0: sizes}))]
        return [_constant(y[start:stop].copy()) for start, stop, _ in self.parts]


class DaskTree:
    """The result of `fastknn.dask.build`, with `n` rows of `d` columns."""

    def __init__(self, forest: _Forest) -> None:
        self._forest = forest
        self.n, self.d = forest.parts[-1][1], forest.sample.table().d

    def __len__(self) -> int:
        return self.n

    def __repr__(self) -> str:
        return f"DaskTree(n={self.n}, d={self.d}, shards={len(self._forest.parts)})"

    def persist(self) -> "DaskTree":
        """A tree whose shards stay built on the workers, for several computations."""
        starts, stops, shards = zip(*self._forest.shards(), strict=True)
        kept = dask.persist(*shards)
        return DaskTree(self._forest._replace(parts=list(zip(starts, stops, kept, strict=True))))

    def query(self, Q: Any, k: int = 1) -> tuple[da.Array, da.Array]:
        """Lazy distances and global row numbers, equal to those of one `fastknn.KDTree`."""
        k = as_integer(k, "k")
        found, shape = self._forest.find(Q, k, False, None)
        return (
            _assemble(found, partial(_dense, "distances", k, np.inf), shape, (k,), np.float64),
            _assemble(found, partial(_dense, "rows", k, self.n), shape, (k,), np.intp),
        )

    def classify(self, y: Any, Q: Any, k: int = 5, *, weights: str = "uniform", ties: str = "share") -> da.Array:
        """`fastknn.classify`, lazily. The vote is taken after the shards' neighbours are merged."""
        labels = _one_per_row(labels_behind(y), self.n, label_array, as_label_columns)
        return self._predict("winners", y, labels, labels.dtype, Q, (as_integer(k, "k"), weights, ties))

    def regress(self, y: Any, Q: Any, k: int = 5, *, weights: str = "uniform", ties: str = "share") -> da.Array:
        """`fastknn.regress`, lazily."""
        read = as_label_columns if self._forest.sample.table().metric.skips_missing else as_targets  # converts none yet
        targets = _one_per_row(labels_behind(y), self.n, partial(as_reals, name="y", rounds=True), read)
        return self._predict("means", y, targets, np.float64, Q, (as_integer(k, "k"), weights, ties))

    def _predict(self, question: str, y: Any, values: Any, dtype: Any, Q: Any, rule: tuple[int, str, str]) -> da.Array:
        k = require_voters(read_rule(*rule), self.n)
        inputs: list[Any] = [_constant(y) if isinstance(y, Voters) else None]
        if isinstance(y, Voters) and y.depends_on_rows(question) and self._forest.sample.table().metric.skips_missing:
            inputs += [dask.delayed(_present_rows)(shard) for _, _, shard in self._forest.shards()]
        found, shape = self._forest.find(Q, k, rule[2] == "share", None if isinstance(y, Voters) else values)
        return _assemble(found, partial(_vote, question, rule), shape, values.shape[1:], dtype, *inputs)


def _one_per_row(y: Any, n: int, convert: Callable[[Any], Array], check: Callable[[Any, int], Array]) -> Any:
    if not dask.is_dask_collection(y):
        return check(y, n)
    values = _with_known_chunks(y) if isinstance(y, da.Array) else _frame_as_array(y, convert)
    check(np.broadcast_to(0, values.shape), n)
    return values


def _assemble(
    found: list[tuple[int, Delayed]],
    finish: Callable[..., Array],
    shape: tuple[int, ...],
    item_shape: tuple[int, ...],
    dtype: Any,
    *inputs: Any,
) -> da.Array:
    parts = [
        da.from_delayed(dask.delayed(operator.call)(finish, part, *inputs), (m, *item_shape), dtype)
        for m, part in found
    ]
    return da.concatenate(parts).reshape(shape + item_shape) if parts else da.empty(shape + item_shape, dtype=dtype)


def build(X: Any, **options: Any) -> DaskTree:
    """Index X, with the options of `fastknn.build`.

    An array in memory becomes one tree, built now. A Dask collection becomes a tree per chunk of rows, built on the
    workers.
    """
    if not dask.is_dask_collection(X):
        table = make_table(*as_points(X, options.get("missing")), **options)
        sample = table.with_points(np.ones((1, table.d)))
        return DaskTree(_Forest([(0, table.n, _constant(_Shard(table)))], _Shard(sample)))
    if isinstance(X, da.Array):
        points = _with_known_chunks(X)
        require_table_shape(points.shape)
        chunks, first_row = _row_chunks(points), np.ones((1, points.shape[1]), points.dtype)
    else:
        chunks = _partitions(X)
        first_row = chunks[0][2].head(1).compute() if chunks else X
    row, schema = as_points(first_row, "skip")
    sample = make_table(np.ones((1, row.shape[1]), row.dtype), schema, **options)  # so that a bad option fails now
    empty = _constant(_Shard(sample.with_points(row[:0])))
    return DaskTree(_Forest(chunks or [(0, 0, empty)], _Shard(sample)))


def _checked(tree: object) -> DaskTree:
    if not isinstance(tree, DaskTree):
        raise TypeError(f"tree must come from fastknn.dask.build, not be {type(tree).__name__}")
    return tree


def query(tree: DaskTree, Q: Any, k: int = 1) -> tuple[da.Array, da.Array]:
    """The same as `tree.query(Q, k)`."""
    return _checked(tree).query(Q, k)


def classify(tree: DaskTree, y: Any, Q: Any, k: int = 5, *, weights: str = "uniform", ties: str = "share") -> da.Array:
    """The same as `tree.classify(y, Q, k, ...)`."""
    return _checked(tree).classify(y, Q, k, weights=weights, ties=ties)


def regress(tree: DaskTree, y: Any, Q: Any, k: int = 5, *, weights: str = "uniform", ties: str = "share") -> da.Array:
    """The same as `tree.regress(y, Q, k, ...)`."""
    return _checked(tree).regress(y, Q, k, weights=weights, ties=ties)
