"""The choice of how to run each job: tree or scan, with or without codes, on how many threads."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from .._kernels import engine
from .._runtime.threads import SECONDS_PER_THREAD
from . import costs
from .build import Layout
from .codes import can_code, make_codes
from .metric import Metric
from .parts import Merger, changed, pieces_of
from .projection import can_project, with_projection
from .trial import tree_pays

QUICK_WALK = engine.Plan(False, costs.LIGHT_NEIGHBOURS, costs.LIGHT_WORK)
NO_BUDGET = 1 << 62

Offer = Callable[[engine.Snapshot, engine.Snapshot], None]


def sole_plan(n: int, d: int, layout: Layout) -> engine.Plan | None:
    is_small = d <= costs.ALWAYS_WALKED_COLUMNS or n * d <= costs.QUICKLY_WALKED_VALUES
    return QUICK_WALK if is_small and layout.algorithm != "brute" else None


@dataclass
class _Experience:
    """Of one kind of job. One query says little about the next, so small jobs are judged by a running mean."""

    walk_seconds: float
    scans: bool | None = None
    uses: int = 0  # of its plan before it is reviewed; they double while the plan stands


def with_tree(snapshot: engine.Snapshot, metric: Metric, layout: Layout, workers: int | None) -> engine.Snapshot:
    """Its largest part gets a tree, if it has none."""
    if not snapshot.parts or snapshot.parts[0].index.has_tree:
        return snapshot
    merger = Merger(metric, layout._replace(algorithm="kd_tree"), snapshot.is_double, workers)
    return changed(snapshot, parts=merger.merge(snapshot.parts[:1]) + snapshot.parts[1:])


class Planner:
    """What a table's jobs have shown. It may point a job to a better snapshot of the same rows: with fewer parts, a
    tree, or codes. Threads may share one, and at worst prepare something twice."""

    def __init__(self, metric: Metric, layout: Layout, plans: dict[int, engine.Plan]) -> None:
        self.metric, self.layout, self.plans = metric, layout, plans
        is_narrow = layout.algorithm == "auto" and metric.d <= costs.ALWAYS_WALKED_COLUMNS
        self.always_walks = is_narrow or layout.algorithm == "kd_tree"
        self._experience: dict[int, _Experience] = {}
        self._scans = self._scans_at_trial = 0
        self._searched = np.zeros(engine.MOST_PARTS + 1)  # seconds, since the parts from each place on were merged
        self._scanned: WeakKeyDictionary[engine.OwnedIndex, float] = WeakKeyDictionary()  # seconds, before a trial

    def _scan_seconds(self, job: engine.Job) -> float:
        n, d = sum(len(part.index) for part in job.snapshot.parts), self.metric.d
        if not can_code(self.metric):
            return n * d * costs.UNCODED_SCAN_SECONDS
        return costs.coded_scan_seconds(n, d, job.k, len(job))

    def _queries_since_plan(self, job: engine.Job) -> int:
        past = self._experience.get(job.kind)
        return len(job) * (1 + (past.uses if past else 0))

    def _consider_merging(self, job: engine.Job, seconds: float, workers: int | None) -> None:
        """Once searching several parts, or past removed rows, has cost as much as merging them would. The largest part
        wastes little, and rebuilding it would stall a batch, so a batch does that only if it is long enough."""
        pieces = pieces_of(job.snapshot)
        self._searched += seconds * self._queries_since_plan(job)
        if len(job) > costs.MOST_UNPLANNED_QUERIES:
            self._searched[0] = seconds * len(job)
        for place in range(len(pieces)):
            size = sum(piece.size for piece in pieces[place:])
            waste = costs.PART_COST * (len(pieces) - place - 1) if place else costs.LONGEST_STALL
            if waste * self._searched[place] > costs.merge_seconds(size, self.metric.d):
                merged = Merger(self.metric, self.layout, job.snapshot.is_double, workers).merge(pieces[place:])
                job.use(changed(job.snapshot, parts=job.snapshot.parts[:place] + merged, tail=None, tail_count=0))
                self._searched[place:] = 0
                return

    def _consider_tree(self, job: engine.Job, workers: int | None) -> None:
        """Once scans have cost, or are about to cost, as much as a tree; and again each time that they have doubled."""
        index, scans = job.snapshot.parts[0].index, self._scans + len(job)
        if index.has_tree or self.layout.algorithm == "brute" or scans < 2 * self._scans_at_trial:
            return
        rows = max(len(index), costs.SMALLEST_SAMPLE * costs.SAMPLE_SHARE)  # the trial of a smaller one costs as much
        tree_seconds = costs.build_seconds(rows, self.metric.d)
        if scans * self._scan_seconds(job) > costs.TRIAL_SHARE * tree_seconds + costs.TRIAL_SECONDS:
            self._scans_at_trial = scans
            if tree_pays(job, index, self.metric, workers):
                job.use(with_tree(job.snapshot, self.metric, self.layout, workers))
                self.plans.clear()

    def _walk_seconds(self, job: engine.Job, most: float) -> float:
        """For one query of this job, from walks of a few. One that loses can cost many scans, so it is cut short."""
        per_work = costs.seconds_per_walk_work(job.snapshot.n, self.metric.d)
        probes = min(len(job), max(2, len(job) // costs.QUERIES_PER_PROBE), costs.MOST_PROBES)
        work = job.walk_work(probes, min(probes, 4) * most / per_work, probes * most / per_work)
        return min(work.mean() * per_work + job.k * costs.NEIGHBOUR_SECONDS, most)

    def _choose(self, job: engine.Job, workers: int | None) -> tuple[bool, float]:
        """Whether to scan, and the seconds that each query is then likely to take."""
        if self.always_walks:
            return False, costs.low_dimensional_walk_seconds(job.snapshot.n, self.metric.d, job.k)
        self._consider_tree(job, workers)
        scan_seconds, has_tree = self._scan_seconds(job), job.snapshot.parts[0].index.has_tree
        walk_seconds = self._walk_seconds(job, 2 * scan_seconds) if has_tree else 2 * scan_seconds
        past = self._experience.setdefault(job.kind, _Experience(walk_seconds))
        weight = len(job) / (len(job) + costs.REMEMBERED_QUERIES)
        past.walk_seconds += weight * (walk_seconds - past.walk_seconds)
        if has_tree and past.walk_seconds < scan_seconds:
            return False, past.walk_seconds + costs.QUERY_SECONDS
        self._scans += self._queries_since_plan(job)
        return True, scan_seconds

    def _add_codes(self, job: engine.Job, workers: int | None) -> None:
        parts = job.snapshot.parts
        if can_code(self.metric) and self._scans >= costs.SCANS_BEFORE_CODES and any(p.codes is None for p in parts):
            coded = [p if p.codes else p._replace(codes=make_codes(p.index, self.metric, workers)) for p in parts]
            job.use(changed(job.snapshot, parts=tuple(coded)))

    def _consider_projection(self, job: engine.Job, seconds: float, workers: int | None) -> None:
        """Once for each largest part, when neither trying nor making one would add much to what its scans cost."""
        (first, *others), d = job.snapshot.parts, self.metric.d
        if first.codes is None or not can_project(self.metric):
            return
        scanned = self._scanned.get(first.index, 0) + seconds * self._queries_since_plan(job)
        making = costs.SCANS_BEFORE_PROJECTION * len(first.index) * d * costs.CODED_SCAN_SECONDS
        is_due = scanned > max(making, d * costs.PROJECTION_TRIAL_SECONDS / costs.PROJECTION_TRIAL_SHARE)
        self._scanned[first.index] = -math.inf if is_due else scanned
        if is_due:
            job.use(changed(job.snapshot, parts=(first._replace(codes=with_projection(first.codes, workers)), *others)))

    def _remember(self, job: engine.Job, scans: bool, seconds: float) -> None:
        """Let the next short jobs of this kind run without planning."""
        queries = max(1, min(int(2 * SECONDS_PER_THREAD / seconds), costs.MOST_UNPLANNED_QUERIES))
        past = self._experience.setdefault(job.kind, _Experience(seconds))
        stands = past.scans == scans and len(job) <= queries
        past.scans, past.uses = scans, min(2 * past.uses + 1, costs.MOST_PLAN_USES) if stands else 0
        budget = NO_BUDGET if scans else costs.LIGHT_WORK
        if not scans and not self.always_walks:
            budget = int(4 * queries * self._scan_seconds(job) / costs.WALK_SECONDS)
        self.plans[job.kind] = engine.Plan(scans, queries * (job.k or 16), budget, past.uses)

    def _mask_wastes(self, job: engine.Job, scans: bool, seconds: float) -> bool:
        """Whether passing over the hidden rows would cost more than indexing the others."""
        if job.hidden is None:
            return False
        n = job.snapshot.n
        hidden_share = int(np.count_nonzero(job.hidden)) / n
        gather_seconds = n * costs.MASK_SECONDS + (1 - hidden_share) * costs.build_seconds(n, self.metric.d)
        if scans:
            return hidden_share * seconds * len(job) > gather_seconds
        tolerated = seconds + gather_seconds / len(job)
        return hidden_share > 0 and self._walk_seconds(job, 2 * tolerated) > tolerated

    def _plan_visible(self, job: engine.Job, workers: int | None) -> tuple[bool, float]:
        whole = job.snapshot
        parts = Merger(self.metric, self.layout, whole.is_double, workers).merge(pieces_of(whole), job.hidden)
        job.use_visible(engine.Snapshot(whole.metric, whole.n, parts, whole.is_double))
        return Planner(self.metric, self.layout, {}).plan(job, workers, lambda *_: None)

    def plan(self, job: engine.Job, workers: int | None, offer: Offer) -> tuple[bool, float]:
        """Prepare what a job needs, and offer it for later ones. Returns whether it scans, and its likely duration."""
        original = job.snapshot
        if not original.parts:
            self._remember(job, False, costs.QUERY_SECONDS)
            return False, original.tail_count * self.metric.d * costs.UNCODED_SCAN_SECONDS * len(job)
        if not self.always_walks and self._mask_wastes(job, True, self._scan_seconds(job)):
            return self._plan_visible(job, workers)
        scans, seconds = self._choose(job, workers)
        if not original.is_whole():
            self._consider_merging(job, seconds * (costs.SCANNED_PART_SHARE if scans else 1), workers)
        if scans:
            self._add_codes(job, workers)
            self._consider_projection(job, seconds, workers)
        offer(original, job.snapshot)
        if not scans and self._mask_wastes(job, False, seconds):
            return self._plan_visible(job, workers)
        self._remember(job, scans, seconds)
        return scans, seconds * len(job)
