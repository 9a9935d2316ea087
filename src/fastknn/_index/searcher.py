"""An index, and the choice of how to run each batch on it: tree or scan, with or without codes, on how many threads."""

from functools import partial

import numpy as np

from .._kernels import ISA, engine
from .._results import Array
from .._runtime.threads import SECONDS_PER_THREAD, Progress, run_ranges, threads_for
from .build import build_flat, build_tree
from .metric import Metric

ALWAYS_A_TREE = 6  # columns
ALWAYS_WALKED = 6000  # coordinates; so few that setting up a scan costs more
ALWAYS_WORTH_BUILDING = 8  # columns
CHEAP_TO_BUILD = 1 << 17  # coordinates
SAMPLE_SHARE = 16  # a wide tree is first tried on one row in this many
SMALLEST_SAMPLE = 300
PROBES = 8
SMALLEST_PROBED_BATCH = 32
LARGE_BATCH = 512
SCANS_BEFORE_CODES = 6  # making the codes costs about this many plain scans
WIDEST_CODES = 16_384  # so that sums of products of bytes fit an int32
CODE_SAMPLE = 256
LONGEST_RANGE = 1 << 20
MOST_REMEMBERED = 256

# Rough seconds, used only in ratios and to size threads.
WALK_SECONDS = 1.2e-10  # per coordinate that a walk visits
PLAIN_SCAN_SECONDS = 1e-10  # per coordinate
CODED_SCAN_SECONDS = {"avx512": 3.5e-12, "avx2": 6.5e-12, "neon": 6.5e-12, "baseline": 3e-11}[ISA]
SURVIVOR_SECONDS = 8e-9
CACHED_COORDINATES = 1 << 19  # in a larger index, walks and survivors wait for memory

Plan = str | engine.Codes


def _tree_may_pay(points: Array, metric: Metric, workers: int | None) -> bool:
    """Whether a tree of a sample prunes well. The whole tree visits a smaller share of its rows, but not fewer."""
    n, d = points.shape
    if d <= ALWAYS_WORTH_BUILDING or points.size <= CHEAP_TO_BUILD or metric.periods is not None:
        return True
    if n < 2 * SMALLEST_SAMPLE:
        return False
    sample = build_tree(points[:: min(n // SMALLEST_SAMPLE, SAMPLE_SHARE)], metric, "auto", 16, workers)
    limit = 0.35 * d * sample.shape[0]
    return engine.Job(sample, None, "nearest", 1).mean_walk_work(PROBES, limit) < limit


def _code_cube(points: Array, metric: Metric) -> tuple[Array, float]:
    """The centre and half-width of a cube that holds the bulk of every column, whatever the outliers."""
    sample = np.sort(points[:: max(1, len(points) // CODE_SAMPLE)], axis=0)
    trim = len(sample) // 100
    lowest, low, high, highest = sample[[0, trim, -1 - trim, -1]].astype(np.float64) / 2
    with np.errstate(all="ignore"):
        full = np.max((highest - lowest) * metric.roots)
        half_width = min(full, 1.5 * np.max((high - low) * metric.roots)) or full
        reach = half_width / metric.roots
        return np.clip(lowest + highest, 2 * high - reach, 2 * low + reach), float(half_width)


class Searcher:
    """Threads may share one. What it prepares lazily is published whole, and at worst prepared twice."""

    def __init__(
        self, points: Array, metric: Metric, algorithm: str, split: str, leaf_size: int | None, workers: int | None
    ) -> None:
        self.metric = metric
        self.n, self.d = points.shape
        if algorithm == "kd_tree" or (algorithm == "auto" and _tree_may_pay(points, metric, workers)):
            self.index = build_tree(points, metric, split, leaf_size, workers)
        else:
            self.index = build_flat(points, metric, workers)
        is_plain_choice = self.d <= ALWAYS_A_TREE or points.size <= ALWAYS_WALKED
        self.always_walks = algorithm == "kd_tree" or (algorithm == "auto" and is_plain_choice)
        self.walks_are_cheap = self.always_walks and is_plain_choice
        self.small_plans: dict[tuple[int, int], Plan] = {}  # by (m, k)
        self._codes: engine.Codes | None = None
        self._can_code = metric.periods is None and self.d <= WIDEST_CODES
        self._scans = 0
        self._walk_work: dict[int, float] = {}

    @property
    def nbytes(self) -> int:
        return self.index.nbytes + (0 if self._codes is None else self._codes.nbytes)

    def job(
        self,
        queries: Array | None,
        goal: str,
        k: int = 0,
        bounds: Array | None = None,
        hidden: Array | None = None,
        keeps_ties: bool = False,
    ) -> engine.Job:
        """Queries are in working coordinates; None stands for the stored points, each among the others."""
        job = engine.Job(self.index, queries, goal, min(k, self.n), bounds, hidden, keeps_ties)
        # Shrinking the boxes reads every row once. Without it, each query may have to pass every hidden row.
        if hidden is not None and self.index.has_tree and len(job) * np.count_nonzero(hidden) > 2 * self.n:
            job.shrink_to_visible()
        return job

    def _scan_seconds(self, job: engine.Job) -> float:
        """For one query of this job."""
        if not self._can_code:
            return self.n * self.d * PLAIN_SCAN_SECONDS
        per_coordinate = CODED_SCAN_SECONDS * (1 if len(job) >= 4 else 3)  # four queries share each load
        survivors = 32 + (job.k + 1) * (self.n // (job.k + 1)).bit_length()
        per_survivor = SURVIVOR_SECONDS * (1 + self.d / 60) * (1 if self.n * self.d < CACHED_COORDINATES else 2)
        return self.n * (self.d + 9) * per_coordinate + survivors * per_survivor

    def _walk_seconds(self, job: engine.Job, scan_seconds: float) -> float:
        """For one query of this job, from sample walks: of stored points, of its own queries, or of both."""
        per_work = WALK_SECONDS * (1 if self.n * self.d < CACHED_COORDINATES else 1.5) * (1 if self.d < 64 else 0.65)
        if len(job) < LARGE_BATCH:
            k = 1 << (job.k or 16).bit_length() - 1
            if k not in self._walk_work:
                probe = engine.Job(self.index, None, "nearest", k)
                self._walk_work[k] = probe.mean_walk_work(PROBES if self.n > 1000 else 2, 3 * scan_seconds / per_work)
            # A walk that loses costs many scans, so a modest batch is sampled only to confirm one.
            if len(job) < SMALLEST_PROBED_BATCH or self._walk_work[k] * per_work > scan_seconds:
                return self._walk_work[k] * per_work
        samples = max(2, min(len(job) // 64, 4 * PROBES))
        return job.mean_walk_work(samples, 1.5 * scan_seconds / per_work) * per_work

    def _codes_for(self, job: engine.Job, workers: int | None) -> engine.Codes | None:
        self._scans += len(job)
        if self._codes is None and self._can_code and self._scans >= SCANS_BEFORE_CODES:
            centre, half_width = _code_cube(self.index.points, self.metric)
            if 1e-150 < half_width < 1e150 and np.all(np.abs(centre) < 1e150) and np.max(self.metric.roots) < 1e150:
                codes = engine.Codes(self.index, centre, half_width)
                codes.finish(
                    max(run_ranges(codes.fill, codes.tile_count, threads_for(self.n * self.d * 4e-10, workers)))
                )
                self._codes = codes
            else:
                self._can_code = False
        return self._codes

    def _plan(self, job: engine.Job, workers: int | None) -> tuple[Plan, float]:
        """How to run a job, and the seconds that each of its queries is then likely to take."""
        if self.always_walks:
            seconds = (1e-7 + 1.5e-8 * (job.k or 32)) * 1.4 ** min(self.d - 3, 30)
            return engine.PLAN_WALK, min(seconds, self.n * self.d * 1e-8)
        seconds = self._scan_seconds(job)
        if self.index.has_tree and (walk_seconds := self._walk_seconds(job, seconds)) < seconds:
            return engine.PLAN_WALK, walk_seconds + 1e-7
        return self._codes_for(job, workers) or engine.PLAN_PLAIN_SCAN, seconds

    def run(self, job: engine.Job, workers: int | None, advance: Progress = None, longest: int = LONGEST_RANGE) -> None:
        m = len(job)
        if m == 0:
            return
        plan, seconds = self._plan(job, workers)
        is_settled = plan is not engine.PLAN_PLAIN_SCAN or not self._can_code
        if is_settled and m < SMALLEST_PROBED_BATCH and (m == 1 or m * seconds < 2 * SECONDS_PER_THREAD):
            if len(self.small_plans) > MOST_REMEMBERED:
                self.small_plans.clear()
            self.small_plans[m, job.k] = plan
        threads = min(m, threads_for(m * seconds, workers))
        if threads > 1:
            # Several ranges a thread even out the load, but walks share less the shorter their range is.
            longest = min(longest, max(m // (8 * threads), self.n // 4 if plan is engine.PLAN_WALK else 256, 1))
        if advance:
            longest = min(longest, m // 100 + 1)
        run_ranges(partial(job.run, plan), m, threads, longest, advance)
