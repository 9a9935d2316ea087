"""Searching an array once, without keeping an index of it."""

from typing import NoReturn

import numpy as np

from .._inputs.arrays import as_reals
from .._inputs.points import Schema
from .._kernels import engine
from .._results import Array
from .._runtime.progress import progress_bar
from .._runtime.threads import Team
from . import costs
from .build import Layout
from .metric import Metric
from .reading import Reader
from .running import merge_nearest


class NeedsIndex(Exception):
    """The queries are many, or an index must find what is wrong with the input, or widen it."""


class Stream(Reader):
    """Points of any numeric type. Threads take ranges of them, and convert those as they go."""

    def __init__(self, points: Array, metric: Metric, layout: Layout, schema: Schema) -> None:
        self.points, self.metric, self.layout, self.schema = points, metric, layout, schema
        super().__init__(engine.Snapshot(metric.compiled, len(points), ()), points.shape[1], None, {})

    def refuse_queries(self, queries: Array) -> NoReturn:
        raise NeedsIndex

    def run_planned(self, job: engine.Job, workers: int | None, progress: bool) -> None:
        if not 0 < len(job) <= costs.MOST_STREAMED_QUERIES or not len(self.points):
            raise NeedsIndex
        team = Team(self.points.size * costs.STREAM_SECONDS * (1 + len(job) / 3), workers)
        is_ready = self.metric.stores_as_given and self.points.dtype in (np.float32, np.float64)
        longest = len(self.points) if is_ready else max(costs.STREAMED_VALUES // self.d, 4 * job.k)
        by_row = self.metric.d >= costs.NARROWEST_BY_ROW

        def scan(cancel: engine.CancelFlag, start: int, stop: int) -> tuple[Array, Array]:
            stored = self.metric.to_stored(as_reals(self.points[start:stop], "X"), 1)
            return job.scan_points(stored, start, by_row, cancel)

        with progress_bar(progress, len(self.points)) as advance:
            parts = team.run_ranges(scan, len(self.points), longest, advance)
        merge_nearest(parts, *job.outputs)
