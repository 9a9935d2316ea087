"""A table of numbered rows with an index on it: everything that a tree is, behind checked arguments."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._inputs.arrays import require_finite
from .._inputs.containers import in_memory
from .._inputs.options import as_bounds, as_integer, as_workers, one_of
from .._inputs.points import NO_SCHEMA, Schema, as_queries, require_same_schema
from .._kernels import engine
from .._results import Array, Block, Floats, Indices, Neighborhoods
from .._runtime.limits import require_memory
from .._runtime.threads import Progress, progress_bar
from .build import NotFinite
from .metric import Metric
from .radius import find_pairs, find_within
from .searcher import Searcher

VALUES_PER_COPY = 1 << 22  # Ctrl-C waits for one NumPy call

Sink = Callable[[Block], None]


class Layout(NamedTuple):
    """The build arguments that change the speed, and never an answer."""

    algorithm: str = "auto"
    split: str = "auto"
    leaf_size: int | None = None


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array.view()  # a view cannot be made writeable again


class Table:
    """Searches take queries from `queries`, or None for the table's own rows, each among the others."""

    def __init__(
        self, points: Array, metric: Metric, layout: Layout, schema: Schema = NO_SCHEMA, workers: int | None = None
    ) -> None:
        self.n, self.d = points.shape
        self.dtype, self.metric, self.layout, self.schema = points.dtype, metric, layout, schema
        self._originals: Array | None = None
        working = points
        if not metric.keeps_coordinates:
            self._originals = points = _read_only(points.copy())
            require_finite(points, "X", schema.columns)
            working = metric.embed(points, "X", workers)
        try:
            self.searcher = Searcher(working, metric, *layout, workers)
        except NotFinite:
            require_finite(points, "X", schema.columns)
            raise ValueError("X changed while it was being read") from None

    @property
    def arguments(self) -> dict[str, Any]:
        return self.metric.arguments | self.layout._asdict()

    @property
    def nbytes(self) -> int:
        searchers = {self.searcher, vars(self).get("tree_searcher", self.searcher)}
        return sum(searcher.nbytes for searcher in searchers) + (
            0 if self._originals is None else self._originals.nbytes
        )

    def points(self, keep: bool = False) -> Array:
        """The points in input order, read-only."""
        if self._originals is not None:
            return self._originals
        points = np.empty((self.n, self.d), self.dtype)
        index, step = self.searcher.index, VALUES_PER_COPY // self.d
        for start in range(0, self.n, step):
            points[index.rows[start : start + step]] = index.points[start : start + step]
        points = _read_only(points)
        if keep:
            self._originals = points
        return points

    def with_points(self, points: Array, workers: int | None = None) -> "Table":
        """A table of other points, with the same arguments."""
        return Table(points, self.metric, self.layout, self.schema, workers)

    @cached_property
    def tree_searcher(self) -> Searcher:
        """A searcher that has a tree, even where "auto" saw no use for one."""
        if self.layout.algorithm == "brute":
            raise ValueError("algorithm='brute' has no tree to describe")
        if self.searcher.index.has_tree:
            return self.searcher
        return Table(self.points(), self.metric, self.layout._replace(algorithm="kd_tree")).searcher

    def require_schema(self, Q: Any) -> Schema:
        """Q's schema, which must agree with the table's."""
        schema = require_same_schema(Q, self.schema)
        if schema.columns is None or schema.columns != self.schema.columns:
            self.metric.require_schema(schema, "Q")
        return schema

    def queries(self, Q: Any, workers: int | None) -> tuple[Array, tuple[int, ...]]:
        """Checked (m, d) queries in working coordinates, and the shape that the m had."""
        Q = in_memory(Q)
        queries, shape = as_queries(Q, self.d, self.require_schema(Q).columns)
        return self.metric.embed(queries, "Q", workers), shape

    def run(self, job: engine.Job, workers: int | None, progress: bool) -> None:
        with progress_bar(progress, len(job)) as advance:
            self.searcher.run(job, workers, advance)

    def nearest(
        self,
        queries: Array | None,
        shape: tuple[int, ...],
        k: int,
        max_distance: Any,
        hidden: Array | None,
        workers: int | None,
        progress: bool,
    ) -> tuple[Floats, Indices]:
        bounds = None if max_distance is math.inf else as_bounds(max_distance, shape, "max_distance")
        job, found = nearest_job(self.searcher, queries, shape, k, bounds, hidden)
        self.run(job, workers, progress)
        return found

    def within(
        self, queries: Array, radii: Floats, hidden: Array | None, goal: str, workers: int | None, progress: bool
    ) -> Neighborhoods:
        return find_within(self.searcher, queries, radii, hidden, goal, workers, progress)

    def pairs(self, radius: Floats, workers: int | None, progress: bool) -> Indices:
        return find_pairs(self.searcher, radius, workers, progress)

    def stream_nearest(
        self, queries: Array | None, k: int, keeps_ties: bool, sink: Sink, workers: int | None, advance: Progress = None
    ) -> None:
        """Hand the k nearest, and if asked all that tie with the k-th, to `sink` in small blocks, on any thread."""
        job = self.searcher.job(queries, "nearest", k, keeps_ties=keeps_ties)
        job.sink = sink
        self.searcher.run(job, workers, advance)

    def stream_within(self, queries: Array, radii: Floats, hidden: Array | None, sink: Sink) -> None:
        """Hand the rows within each radius to `sink`, in blocks, on this thread."""
        job = self.searcher.job(queries, "within", 0, radii, hidden)
        job.sink = sink
        self.searcher.run(job, 1)


def make_table(
    points: Array,
    schema: Schema,
    *,
    metric: Any = "minkowski",
    p: Any = None,
    feature_weights: Any = None,
    boxsize: Any = None,
    algorithm: Any = "auto",
    split: Any = "auto",
    leaf_size: Any = None,
    workers: Any = None,
    was_stored: bool = False,
) -> Table:
    """Check the arguments of `build`. What was stored has been accepted once, so no likely mistake refuses it."""
    layout = Layout(
        one_of(algorithm, "algorithm", ("auto", "kd_tree", "brute")),
        one_of(split, "split", engine.RULES),
        None if leaf_size is None else as_integer(leaf_size, "leaf_size"),
    )
    distance = Metric(metric, p, feature_weights, boxsize, points.shape[1], schema.columns)
    if not was_stored:
        distance.require_schema(schema, "X")
    elif distance.sphere:
        distance.sphere = distance.sphere.admitting(points)
    return Table(points, distance, layout, schema, as_workers(workers))


def nearest_job(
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
