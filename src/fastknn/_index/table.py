"""A table of numbered rows with an index on it: everything that a tree is, behind checked arguments."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._inputs.arrays import require_finite
from .._inputs.points import NO_SCHEMA, Schema
from .._kernels import engine
from .._results import Array, Block
from .._runtime.progress import Progress, progress_bar
from .._runtime.threads import Team
from . import costs
from .build import Layout, build_index
from .metric import Metric
from .planner import Planner, run_job, sole_plan
from .radius import find_within
from .reading import Reader

VALUES_PER_COPY = 1 << 22  # Ctrl-C waits for one NumPy call

Sink = Callable[[Block], None]


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array.view()  # a view cannot be made writeable again


class Table(Reader):
    _originals: Array | None = None
    gather_within = find_within

    def __init__(
        self, points: Array, metric: Metric, layout: Layout, schema: Schema = NO_SCHEMA, workers: int | None = None
    ) -> None:
        self.n, self.dtype, self.metric, self.layout, self.schema = len(points), points.dtype, metric, layout, schema
        if not metric.keeps_coordinates:
            self._originals = points = _read_only(points.copy())
        try:
            index = build_index(metric.embed(points, workers), metric, layout, workers)
        except engine.BadPoint:
            self._refuse(points, "X", schema.columns)
        snapshot = engine.Snapshot(metric.compiled, self.n, ((index, None),))
        super().__init__(snapshot, points.shape[1], sole_plan(self.n, metric.d, layout), {})

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self.snapshot, self.metric, self.layout, self.plans)

    @cached_property
    def _settled_scans(self) -> bool:
        return self._planner.plan(self.job(engine.OWN_ROWS, "nearest", costs.TYPICAL_K), None)[0]

    def settle(self) -> tuple[engine.Snapshot, bool]:
        """For compiled callers, which cannot ask again: what to search, and whether to scan it."""
        if self.sole_plan is not None:
            return self.snapshot, False
        scans = self._settled_scans
        self.snapshot = self._planner.snapshot
        return self.snapshot, scans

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
