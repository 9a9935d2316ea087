"""The choice of how to run each job: tree or scan, with or without codes, on how many threads."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._kernels import engine
from .._results import Array
from .._runtime.progress import Progress
from .._runtime.threads import SECONDS_PER_THREAD, Team
from . import costs
from .build import Layout, build_index
from .codes import can_code, make_codes
from .metric import Metric
from .trial import tree_pays

QUICK_WALK = engine.Plan(False, costs.LIGHT_NEIGHBOURS, costs.LIGHT_WORK)
NO_BUDGET = 1 << 62

Part = tuple[engine.OwnedIndex, engine.OwnedCodes | None]


def sole_plan(n: int, d: int, layout: Layout) -> engine.Plan | None:
    is_small = d <= costs.ALWAYS_WALKED_COLUMNS or n * d <= costs.QUICKLY_WALKED_VALUES
    return QUICK_WALK if is_small and layout.algorithm != "brute" else None


@dataclass
class _Experience:
    """Of one kind of job. One query says little about the next, so small jobs are judged by a running mean."""

    walk_seconds: float
    uses: int = 0  # of its plan before it is reviewed; they double while the plan stands


class Planner:
    """An index, and what its jobs have led to: a tree, codes, and plans for short jobs.

    Threads may share one. What it prepares is published whole, and at worst prepared twice.
    """

    def __init__(
        self, snapshot: engine.Snapshot, metric: Metric, layout: Layout, plans: dict[int, engine.Plan]
    ) -> None:
        self.snapshot, self.n, self.metric, self.layout, self.plans = snapshot, snapshot.n, metric, layout, plans
        is_narrow = layout.algorithm == "auto" and metric.d <= costs.ALWAYS_WALKED_COLUMNS
        self.always_walks = is_narrow or layout.algorithm == "kd_tree"
        self._experience: dict[int, _Experience] = {}
        self._scans = self._scans_at_trial = 0

    def _publish(self, part: Part) -> None:
        self.snapshot = engine.Snapshot(self.metric.compiled, self.n, (part,))

    def add_tree(self, workers: int | None) -> None:
        [(index, _)] = self.snapshot.parts
        if not index.has_tree:
            layout = self.layout._replace(algorithm="kd_tree")
            self._publish((build_index(index.points, self.metric, layout, workers, None, index.rows), None))
            self.plans.clear()

    def _scan_seconds(self, job: engine.Job) -> float:
        n, d = len(self.snapshot.parts[0][0]), self.metric.d
        if not can_code(self.metric):
            return n * d * costs.UNCODED_SCAN_SECONDS
        return costs.coded_scan_seconds(n, d, job.k, len(job))

    def _consider_tree(self, job: engine.Job, workers: int | None) -> None:
        """Once scans have cost, or are about to cost, as much as a tree; and again each time that they have doubled."""
        [(index, _)] = self.snapshot.parts
        scans = self._scans + len(job)
        if index.has_tree or self.layout.algorithm == "brute" or scans < 2 * self._scans_at_trial:
            return
        tree_seconds = costs.build_seconds(len(index), self.metric.d)
        if scans * self._scan_seconds(job) > costs.TRIAL_SHARE * tree_seconds + costs.TRIAL_SECONDS:
            self._scans_at_trial = scans
            if tree_pays(job, index, self.metric, workers):
                self.add_tree(workers)

    def _walk_seconds(self, job: engine.Job, most: float) -> float:
        """For one query of this job, from walks of a few. One that loses can cost many scans, so it is cut short."""
        per_work = costs.seconds_per_walk_work(len(self.snapshot.parts[0][0]), self.metric.d)
        probes = min(len(job), max(2, len(job) // costs.QUERIES_PER_PROBE), costs.MOST_PROBES)
        job.use(self.snapshot)
        work = job.walk_work(probes, min(probes, 4) * most / per_work, probes * most / per_work)
        return min(work.mean() * per_work + job.k * costs.NEIGHBOUR_SECONDS, most)

    def _choose(self, job: engine.Job, workers: int | None) -> tuple[bool, float]:
        """Whether to scan, and the seconds that each query is then likely to take."""
        if self.always_walks:
            return False, costs.low_dimensional_walk_seconds(self.n, self.metric.d, job.k)
        self._consider_tree(job, workers)
        [(index, codes)] = self.snapshot.parts
        scan_seconds = self._scan_seconds(job)
        walk_seconds = self._walk_seconds(job, 2 * scan_seconds) if index.has_tree else 2 * scan_seconds
        past = self._experience.setdefault(job.kind, _Experience(walk_seconds))
        weight = len(job) / (len(job) + costs.REMEMBERED_QUERIES)
        past.walk_seconds += weight * (walk_seconds - past.walk_seconds)
        if past.walk_seconds < scan_seconds:
            return False, past.walk_seconds + costs.QUERY_SECONDS
        self._scans += len(job) * (past.uses + 1)
        if codes is None and can_code(self.metric) and self._scans >= costs.SCANS_BEFORE_CODES:
            self._publish((index, make_codes(index, self.metric, workers)))
        return True, scan_seconds

    def _remember(self, job: engine.Job, scans: bool, seconds: float) -> None:
        """Let the next short jobs of this kind run without planning."""
        queries = max(1, min(int(2 * SECONDS_PER_THREAD / seconds), costs.MOST_UNPLANNED_QUERIES))
        past = self._experience.setdefault(job.kind, _Experience(seconds))
        old = self.plans.get(job.kind)
        stands = old is not None and old.scans == scans and len(job) <= queries
        past.uses = min(2 * past.uses + 1, costs.MOST_PLAN_USES) if stands else 0
        budget = NO_BUDGET
        if not scans and not self.always_walks:
            budget = int(4 * queries * self._scan_seconds(job) / costs.WALK_SECONDS)
        self.plans[job.kind] = engine.Plan(scans, queries * (job.k or 16), budget, past.uses)

    def _mask_wastes(self, job: engine.Job, hidden: Array, scans: bool, seconds: float) -> bool:
        """Whether passing over the hidden rows would cost more than indexing the others."""
        hidden_share = int(np.count_nonzero(hidden)) / self.n
        gather_seconds = self.n * costs.MASK_SECONDS + (1 - hidden_share) * costs.build_seconds(self.n, self.metric.d)
        if scans:
            return hidden_share * seconds * len(job) > gather_seconds
        tolerated = seconds + gather_seconds / len(job)
        return hidden_share > 0 and self._walk_seconds(job, 2 * tolerated) > tolerated

    def _plan_visible(self, job: engine.Job, hidden: Array, workers: int | None) -> tuple[bool, float]:
        [(index, _)] = self.snapshot.parts
        spots = np.flatnonzero(~hidden.take(index.rows)).astype(np.int32)
        if not len(spots):
            job.use_visible(engine.Snapshot(self.metric.compiled, self.n, ()))
            return False, 0
        visible = build_index(index.points, self.metric, self.layout, workers, spots, index.rows)
        planner = Planner(
            engine.Snapshot(self.metric.compiled, self.n, ((visible, None),)), self.metric, self.layout, {}
        )
        job.use_visible(planner.snapshot)
        return planner.plan(job, workers)

    def plan(self, job: engine.Job, workers: int | None) -> tuple[bool, float]:
        """Prepare what a job needs, and point it there. Returns whether it scans, and its likely duration."""
        hidden = job.hidden
        if (
            hidden is not None
            and not self.always_walks
            and self._mask_wastes(job, hidden, True, self._scan_seconds(job))
        ):
            return self._plan_visible(job, hidden, workers)
        scans, seconds = self._choose(job, workers)
        if hidden is not None and not scans and self._mask_wastes(job, hidden, False, seconds):
            return self._plan_visible(job, hidden, workers)
        self._remember(job, scans, seconds)
        job.use(self.snapshot)
        return scans, seconds * len(job)


def merge_nearest(parts: list[tuple[Array, Array]], distances: Array, rows: Array) -> None:
    """From the distances and rows of the nearest in each of some parts of the table."""
    if len(parts) == 1:
        distances[...], rows[...] = parts[0]
        return
    all_distances, all_rows = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    order = np.lexsort((all_rows, all_distances))[..., : rows.shape[-1]]
    distances[...], rows[...] = np.take_along_axis(all_distances, order, -1), np.take_along_axis(all_rows, order, -1)


def run_job(job: engine.Job, scans: bool, team: Team, advance: Progress, longest: int) -> None:
    m = len(job)
    if team.size > 1 and scans and job.k and job.outputs and m < costs.SHORTEST_SCAN_RANGE and not advance:
        shares = team.map(lambda share: job.scan_share(share, team.size, team.cancel), range(team.size))
        return merge_nearest(shares, *job.outputs)
    if team.size > 1:
        # Walks share less the shorter their range is.
        shortest = costs.SHORTEST_SCAN_RANGE if scans else job.snapshot.n // 4
        longest = min(longest, max(m // (costs.RANGES_PER_THREAD * team.size), shortest, 1))
    if advance:
        longest = min(longest, m // 100 + 1)
    team.run_ranges(partial(job.run, scans), m, longest, advance)
