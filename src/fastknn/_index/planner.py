"""The choice of how to run each job: tree or scan, with or without codes, on how many threads."""

from functools import partial

import numpy as np

from .._kernels import engine
from .._results import Array
from .._runtime.progress import Progress
from .._runtime.threads import SECONDS_PER_THREAD, Team
from . import costs
from .build import Layout, build_flat, build_tree
from .codes import can_code, make_codes
from .metric import Metric

QUICK_WALK = engine.Plan(False, costs.LIGHT_NEIGHBOURS, costs.LIGHT_WORK)
NO_BUDGET = 1 << 62


def _own_rows_job(snapshot: engine.Snapshot, k: int) -> engine.Job:
    return engine.Searchable(snapshot, 0, None).job(engine.OWN_ROWS, "nearest", k)


def _tree_may_pay(points: Array, metric: Metric, workers: int | None) -> bool:
    """Whether a tree of a sample prunes well. The whole tree visits a smaller share of its rows, but not fewer."""
    n, d = points.shape
    if d <= costs.ALWAYS_BUILT_COLUMNS or points.size <= costs.ALWAYS_BUILT_VALUES or metric.periods is not None:
        return True
    if n < 2 * costs.SMALLEST_SAMPLE:
        return False
    step = min(n // costs.SMALLEST_SAMPLE, costs.SAMPLE_SHARE)
    sample = build_tree(points[::step], metric, Layout(leaf_size=costs.SAMPLE_LEAF_SIZE), workers)
    limit = costs.MOST_SAMPLE_VISITED * d * len(sample)
    job = _own_rows_job(engine.Snapshot(metric.compiled, len(sample), ((sample, None),)), 1)
    return job.mean_walk_work(costs.PROBES, limit) < limit


def build_index(
    points: Array, metric: Metric, layout: Layout, workers: int | None, rows: Array | None = None
) -> engine.OwnedIndex:
    """Points are in working coordinates, and `rows` numbers them if their places do not."""
    if layout.algorithm == "kd_tree" or (layout.algorithm == "auto" and _tree_may_pay(points, metric, workers)):
        return build_tree(points, metric, layout, workers, rows)
    return build_flat(points, metric, workers, rows)


class Planner:
    """Threads may share one. What it prepares lazily is published whole, and at worst prepared twice."""

    def __init__(self, n: int, metric: Metric, layout: Layout) -> None:
        self.n, self.d, self.metric, self.layout = n, metric.d, metric, layout
        is_small = self.d <= costs.ALWAYS_WALKED_COLUMNS or n * self.d <= costs.ALWAYS_WALKED_VALUES
        self.always_walks = layout.algorithm == "kd_tree" or (layout.algorithm == "auto" and is_small)
        self.sole_plan = QUICK_WALK if self.always_walks and is_small else None
        self._can_code = can_code(metric)
        self._scans = 0
        self._walk_work: dict[int, float] = {}

    def _scan_seconds(self, job: engine.Job) -> float:
        if not self._can_code:
            return self.n * self.d * costs.UNCODED_SCAN_SECONDS
        return costs.coded_scan_seconds(self.n, self.d, job.k, len(job))

    def _walk_seconds(self, job: engine.Job, scan_seconds: float) -> float:
        """For one query of this job, from sample walks: of stored points, of its own queries, or of both."""
        per_work = costs.seconds_per_walk_work(self.n, self.d)
        if len(job) < costs.LARGE_BATCH:
            k = 1 << (job.k or 16).bit_length() - 1
            if k not in self._walk_work:
                probes = costs.PROBES if self.n > 1000 else 2
                self._walk_work[k] = _own_rows_job(job.snapshot, k).mean_walk_work(probes, 3 * scan_seconds / per_work)
            # A walk that loses costs many scans, so a modest batch is sampled only to confirm one.
            if len(job) < costs.SMALLEST_PROBED_BATCH or self._walk_work[k] * per_work > scan_seconds:
                return self._walk_work[k] * per_work
        probes = max(2, min(len(job) // costs.QUERIES_PER_PROBE, 4 * costs.PROBES))
        return job.mean_walk_work(probes, 1.5 * scan_seconds / per_work) * per_work

    def _choose(self, table: engine.Searchable, job: engine.Job, workers: int | None) -> tuple[bool, float]:
        """Whether to scan, and the seconds that each query is then likely to take."""
        if self.always_walks:
            return False, costs.low_dimensional_walk_seconds(self.n, self.d, job.k)
        [(index, codes)] = job.snapshot.parts
        seconds = self._scan_seconds(job)
        if index.has_tree and (walk_seconds := self._walk_seconds(job, seconds)) < seconds:
            return False, walk_seconds + 1e-7
        self._scans += len(job)
        if codes is None and self._can_code and self._scans >= costs.SCANS_BEFORE_CODES:
            codes = make_codes(index, self.metric, workers)
            self._can_code = codes is not None
            table.snapshot = engine.Snapshot(self.metric.compiled, self.n, ((index, codes),))
            job.use(table.snapshot)
        return True, seconds

    def _gather_visible(self, job: engine.Job, hidden: Array, workers: int | None) -> None:
        [(index, _)] = job.snapshot.parts
        spots = np.flatnonzero(~hidden[index.rows])
        if len(spots):
            visible = build_tree(index.points[spots], self.metric, self.layout, workers, index.rows[spots])
        job.use_visible(engine.Snapshot(self.metric.compiled, self.n, ((visible, None),) if len(spots) else ()))

    def plan(self, table: engine.Searchable, job: engine.Job, workers: int | None) -> tuple[bool, float]:
        """Prepare what a job needs. Returns whether it scans, and its likely duration."""
        scans, seconds = self._choose(table, job, workers)
        if not scans or job.snapshot.parts[0][1] is not None or not self._can_code:
            queries = max(1, min(int(2 * SECONDS_PER_THREAD / seconds), costs.SMALLEST_PROBED_BATCH - 1))
            table.plans[job.kind] = engine.Plan(scans, queries * (job.k or 16), NO_BUDGET)
        hidden_rows = 0 if job.hidden is None or scans else np.count_nonzero(job.hidden)
        if job.hidden is not None and len(job) * hidden_rows > costs.MASKED_ROWS_PER_GATHER * self.n:
            self._gather_visible(job, job.hidden, workers)
        return scans, seconds * len(job)


def run_job(job: engine.Job, scans: bool, team: Team, advance: Progress, longest: int) -> None:
    m = len(job)
    if team.size > 1:
        # Walks share less the shorter their range is.
        shortest = costs.SHORTEST_SCAN_RANGE if scans else job.snapshot.n // 4
        longest = min(longest, max(m // (costs.RANGES_PER_THREAD * team.size), shortest, 1))
    if advance:
        longest = min(longest, m // 100 + 1)
    team.run_ranges(partial(job.run, scans), m, longest, advance)
