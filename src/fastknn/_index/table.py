"""A table of numbered rows with an index on it: everything that a tree is, behind checked arguments."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .._inputs.arrays import require_finite
from .._inputs.containers import in_memory
from .._inputs.options import as_bounds, as_hidden, as_integer, as_workers, one_of
from .._inputs.points import NO_SCHEMA, Schema, as_queries, require_same_schema
from .._kernels import engine
from .._results import Array, Block, Floats
from .._runtime.limits import require_memory
from .._runtime.progress import Progress, progress_bar
from .._runtime.threads import Team
from . import costs
from .build import Layout, Source
from .metric import Metric
from .planner import Planner, build_index, run_job

VALUES_PER_COPY = 1 << 22  # Ctrl-C waits for one NumPy call

Sink = Callable[[Block], None]


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array.view()  # a view cannot be made writeable again


class Table(engine.Searchable):
    """Its base class has `nearest`, `count`, `job` and `run`, which take OWN_ROWS or queries as users give them."""

    def __init__(
        self, points: Array, metric: Metric, layout: Layout, schema: Schema = NO_SCHEMA, workers: int | None = None
    ) -> None:
        self.n, self.dtype, self.metric, self.layout, self.schema = len(points), points.dtype, metric, layout, schema
        self._originals: Array | None = None
        if not metric.keeps_coordinates:
            self._originals = points = _read_only(points.copy())
        try:
            index = build_index(Source(metric.embed(points, workers)), metric, layout, workers)
        except engine.BadPoint:
            self._refuse(points, "X", schema.columns)
        self._planner = Planner(index, self.n, metric, layout)
        super().__init__(self._planner.snapshot, points.shape[1], self._planner.sole_plan, self._planner.plans)

    @property
    def index(self) -> engine.OwnedIndex:
        """A flat one may give way to a tree at any time."""
        return self.snapshot.parts[0][0]

    @property
    def arguments(self) -> dict[str, Any]:
        return self.metric.arguments | self.layout._asdict()

    @property
    def nbytes(self) -> int:
        held = [*self.snapshot.parts[0], self._originals]
        return sum(part.nbytes for part in held if part is not None)

    def has_run(self, copies: int) -> bool:
        """Whether its tree has a leaf of so many identical points."""
        return bool(engine.leaves_of(self.index, copies))

    def points(self, keep: bool = False) -> Array:
        """The points in input order, read-only."""
        if self._originals is not None:
            return self._originals
        points = np.empty((self.n, self.d), self.dtype)
        index, step = self.index, VALUES_PER_COPY // self.d
        for start in range(0, self.n, step):
            points[index.rows[start : start + step]] = index.points[start : start + step]
        points = _read_only(points)
        if keep:
            self._originals = points
        return points

    def with_points(self, points: Array, workers: int | None = None) -> "Table":
        """A table of other points, with the same arguments."""
        return Table(points, self.metric, self.layout, self.schema, workers)

    def tree(self) -> engine.OwnedIndex:
        """The index, with a tree even where "auto" has seen no use for one."""
        if self.layout.algorithm == "brute":
            raise ValueError("algorithm='brute' has no tree to describe")
        self._planner.add_tree(None)
        self.snapshot = self._planner.snapshot
        return self.index

    def require_schema(self, Q: Any) -> Schema:
        """Q's schema, which must agree with the table's."""
        schema = require_same_schema(Q, self.schema)
        if schema.columns is None or schema.columns != self.schema.columns:
            self.metric.require_schema(schema, "Q")
        return schema

    def read_queries(self, Q: Any) -> tuple[Array, tuple[int, ...]]:
        """Checked (m, d) queries, and the shape that the m had."""
        Q = in_memory(Q)
        columns = self.require_schema(Q).columns
        queries, shape = as_queries(Q, self.d)
        self.metric.require_points(queries, "Q", columns if len(columns or ()) == self.d else None)
        return queries, shape

    def read_k(self, k: Any) -> int:
        return as_integer(k, "k")

    def read_bounds(self, values: Any, shape: tuple[int, ...], name: str) -> Floats:
        return as_bounds(values, shape or (1,), name)

    read_hidden = staticmethod(as_hidden)
    read_workers = staticmethod(as_workers)

    def require_room(self, neighbours: int) -> None:
        require_memory(16 * neighbours, "the result")

    def refuse_queries(self, queries: Array) -> NoReturn:
        self._refuse(queries.reshape(-1, self.d), "Q", None)

    def _refuse(self, points: Array, name: str, columns: list[str] | None) -> NoReturn:
        try:
            self.metric.require_points(points, name, columns)
        except ValueError as error:
            raise error from None
        raise ValueError(f"{name} changed while it was being read")

    def run_planned(self, job: engine.Job, workers: int | None, progress: bool) -> None:
        with progress_bar(progress, len(job)) as advance:
            self.run_reporting(job, workers, advance)

    def run_reporting(
        self, job: engine.Job, workers: int | None, advance: Progress, longest: int = costs.LONGEST_RANGE
    ) -> None:
        """Tell `advance` of each range of queries that is done; none is longer than `longest`."""
        if len(job):
            scans, seconds = self._planner.plan(job, workers)
            self.snapshot = self._planner.snapshot
            if seconds > costs.CHECKED_AHEAD_SECONDS and job.queries is not None:
                require_finite(job.queries, "Q")
            run_job(job, scans, Team(seconds, workers), advance, longest)

    def stream(self, job: engine.Job, sink: Sink, workers: int | None, advance: Progress = None) -> None:
        """Hand the answers to `sink` in small blocks, on any thread. The job's queries are from `read_queries`."""
        job.on_block = lambda *arrays: sink(Block(*arrays))
        try:
            if advance:
                self.run_reporting(job, workers, advance)
            else:
                self.run(job, workers, False)
        finally:
            job.on_block = None  # a sink may refer to its job

    def stream_nearest(
        self, queries: Any, k: int, keeps_ties: bool, sink: Sink, workers: int | None, advance: Progress = None
    ) -> None:
        """The k nearest and, if asked, all that tie with the k-th."""
        self.stream(self.job(queries, "nearest", min(k, self.n), keeps_ties=keeps_ties), sink, workers, advance)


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
    stored = points if was_stored else None
    distance = Metric(metric, p, feature_weights, boxsize, points.shape[1], schema.columns, stored)
    if not was_stored:
        distance.require_schema(schema, "X")
    return Table(points, distance, layout, schema, as_workers(workers))
