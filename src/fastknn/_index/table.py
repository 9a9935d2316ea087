"""A table of numbered rows with an index on it: everything that a tree is, behind checked arguments."""

import math
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._inputs.arrays import as_reals, require_finite
from .._inputs.points import NO_SCHEMA, Schema
from .._kernels import engine
from .._results import Array, Block, Neighborhoods
from .._runtime.progress import Progress, progress_bar
from . import costs
from .build import Layout, build_index
from .builders import Builders
from .changes import Changeable
from .metric import Metric
from .parts import Part, changed, part_of, pieces_of, rows_of
from .planner import Planner, sole_plan, with_tree
from .radius import find_within, in_query_order
from .running import run_job

Sink = Callable[[Block], None]


def _read_only(array: Array) -> Array:
    """Nor can it be made writeable again."""
    return np.asarray(array.data.toreadonly()) if array.size else np.broadcast_to(array, array.shape)


def present_in(snapshot: engine.Snapshot) -> Array:
    is_full = snapshot.present_count == snapshot.n
    present = np.full(snapshot.n, is_full)
    for piece in [] if is_full else pieces_of(snapshot):
        present[rows_of(piece)] = True
    return _read_only(present)


class Table(Changeable):
    gather_within = find_within
    _settled_to_walk = False
    _data: tuple[Array | None, Array] = None, np.empty(0)  # a store, and the view of it that was last handed out

    def __init__(
        self,
        points: Array,
        metric: Metric,
        layout: Layout,
        schema: Schema = NO_SCHEMA,
        workers: int | None = None,
        was_stored: bool = False,
    ) -> None:
        """Stored points have NaN in their missing rows, whatever the metric says of new ones."""
        self.metric, self.layout, self.schema, self.lock = metric, layout, schema, threading.RLock()
        n, store = len(points), None
        if not metric.stores_as_given:
            store = np.array(points, np.result_type(points.dtype, np.float32), order="C")
        points, rows = points if store is None else store, None
        if (metric.skips_missing or was_stored) and (is_missing := metric.find_missing(points)).any():
            rows = np.flatnonzero(~is_missing).astype(np.int32)
            if store is not None:
                store[is_missing] = np.nan
        try:
            parts = self._index_of(points, rows, workers) if (n if rows is None else len(rows)) else ()
        except engine.BadPoint:
            self._refuse(as_reals(points, "X"), "X", schema.columns)
        snapshot = engine.Snapshot(metric.compiled, n, parts, points.itemsize == 8, store)
        super().__init__(snapshot, points.shape[1], sole_plan(n, metric.d, layout), {})

    def _index_of(self, points: Array, rows: Array | None, workers: int | None) -> tuple[Part]:
        if self.metric.stores_as_given:
            index = build_index(points, self.metric, self.layout, workers, rows)
        else:
            working = self.metric.embed(points if rows is None else points[rows], workers)
            index = build_index(working, self.metric, self.layout, workers, None, rows)
        return (part_of(index),)

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self.metric, self.layout, self.plans)

    @property
    def n(self) -> int:
        return self.snapshot.n

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64 if self.snapshot.is_double else np.float32)

    @property
    def arguments(self) -> dict[str, Any]:
        return self.metric.arguments | self.layout._asdict()

    @property
    def nbytes(self) -> int:
        snapshot = self.snapshot
        held = [snapshot.store, snapshot.tail, *(array for part in snapshot.parts for array in part[:-1])]
        return sum(array.nbytes for array in held if array is not None)

    def points(self) -> Array:
        """The points in input order, which no later change will alter."""
        with self.lock:
            snapshot = self.snapshot
            return self.gather_points(snapshot) if snapshot.store is None else snapshot.store[: snapshot.n].copy()

    def snapshot_and_points(self) -> tuple[engine.Snapshot, Array]:
        """Both of one moment."""
        with self.lock:
            snapshot = self.snapshot
            return snapshot, self.points()[: snapshot.n]  # rows may be appended without the lock

    def data(self) -> Array:
        """The same, read-only and kept up to date from now on."""
        with self.changing() as snapshot:
            if (store := snapshot.store) is None:
                self.commit(changed(snapshot, store=(store := self.gather_points(snapshot))))
            if self._data[0] is not store or len(self._data[1]) != snapshot.n:
                self._data = store, _read_only(store[: snapshot.n])
            return self._data[1]

    def with_points(self, points: Array, workers: int | None = None) -> "Table":
        """A table of other points, with the same arguments."""
        return Table(points, self.metric, self.layout, self.schema, workers)

    def whole(self, snapshot: engine.Snapshot) -> engine.Snapshot:
        """The same rows in one index."""
        if snapshot.is_whole():
            return snapshot
        merged = changed(snapshot, parts=self.merger(snapshot).merge(pieces_of(snapshot)), tail=None, tail_count=0)
        self.offer(snapshot, merged)
        return merged

    def tree(self) -> engine.Snapshot:
        """The same rows in one tree, even where "auto" has seen no use for one."""
        if self.layout.algorithm == "brute":
            raise ValueError("algorithm='brute' has no tree to describe")
        whole = self.whole(self.snapshot)
        self.offer(whole, tree := with_tree(whole, self.metric, self.layout, None))
        return tree

    def settle(self) -> tuple[engine.Snapshot, bool]:
        """For compiled callers, which cannot ask again: what to search, and whether to scan it."""
        snapshot = self.snapshot
        if self.sole_plan is not None or self._planner.always_walks or not snapshot.parts:
            return snapshot, False
        if snapshot.parts[0].codes is not None and not snapshot.parts[0].index.has_tree:
            return snapshot, True
        if snapshot.parts[0].index.has_tree and self._settled_to_walk:
            return snapshot, False
        job = self.job(engine.OWN_ROWS, "nearest", costs.TYPICAL_K)
        scans = len(job) > 0 and self._planner.plan(job, None, self.offer)[0]
        self._settled_to_walk = not scans
        return job.snapshot, scans

    def run_planned(self, job: engine.Job, workers: int | None, progress: bool) -> None:
        with progress_bar(progress, len(job)) as advance:
            self.run_reporting(job, workers, advance)

    def run_reporting(
        self, job: engine.Job, workers: int | None, advance: Progress, longest: int | None = None
    ) -> None:
        """Tell `advance` of each range of queries that is done. With `longest`, they keep their order too."""
        if not len(job):
            return
        scans, seconds = self._planner.plan(job, workers, self.offer)
        with Builders(seconds, workers) as team:
            if seconds > costs.CHECKED_AHEAD_SECONDS and job.queries is not None and not self.metric.skips_missing:
                queries = job.queries.reshape(-1, self.d)
                if max(team.run_ranges(lambda _, start, stop: engine.peak(queries[start:stop]), len(job))) == math.inf:
                    require_finite(queries, "Q")
            run_job(job, scans, team, advance, longest or costs.LONGEST_RANGE, None if longest else self.metric)

    def stream(self, job: engine.Job, sink: Sink, workers: int | None, progress: bool = False) -> None:
        """Hand the answers to `sink` in blocks, on any thread."""
        job.open_blocks(lambda *arrays: sink(Block(*arrays)))
        has_finished = False
        try:
            self.run(job, workers, progress)
            has_finished = True
        finally:
            job.close_blocks(has_finished)

    def collect(self, job: engine.Job, workers: int | None, progress: bool = False) -> Neighborhoods:
        """A job's answers, as lists."""
        blocks: list[Block] = []
        self.stream(job, blocks.append, workers, progress)
        return in_query_order(blocks, math.prod(job.shape), workers)
