"""Sharing a planned job among threads."""

from functools import partial

import numpy as np

from .._kernels import engine
from .._results import Array
from .._runtime.progress import Progress
from . import costs
from .builders import Builders
from .metric import Metric


def merge_nearest(parts: list[tuple[Array, Array]], distances: Array, rows: Array) -> None:
    """From the distances and rows of the nearest in each of some parts of the table."""
    if len(parts) == 1:
        distances[...], rows[...] = parts[0]
        return
    all_distances, all_rows = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    order = np.lexsort((all_rows, all_distances))[..., : rows.shape[-1]]
    distances[...], rows[...] = np.take_along_axis(all_distances, order, -1), np.take_along_axis(all_rows, order, -1)


def order_queries(job: engine.Job, metric: Metric, team: Builders, longest: int) -> None:
    """So that each range of them is a region, as dense as the whole batch. Not if a query is missing."""
    assert job.queries is not None
    recipe = engine.Recipe("midpoint", longest // costs.ORDERED_LEAVES_PER_RANGE, False, False)
    working = metric.embed(job.queries, team)
    if not metric.skips_missing or max(team.run_ranges(lambda _, a, b: engine.peak(working[a:b]), len(job))) < np.inf:
        job.follow(engine.build_index(metric.compiled, recipe, working, team=team))


def run_job(
    job: engine.Job, scans: bool, team: Builders, advance: Progress, longest: int, metric: Metric | None
) -> None:
    """With a metric, the queries may be put in another order, and the ranges that `advance` is told of follow that."""
    m = len(job)
    if team.size > 1 and scans and job.k and job.outputs and m < costs.SHORTEST_SCAN_RANGE and not advance:
        shares = team.map(lambda share: job.scan_share(share, team.size, team.cancel), range(team.size))
        return merge_nearest(shares, *job.outputs)
    if team.size > 1:
        short = m // (costs.RANGES_PER_THREAD * team.size)
        if scans:
            longest = min(longest, max(short, costs.SHORTEST_SCAN_RANGE))
        elif job.queries is None:
            longest = min(longest, max(short, 1))
        elif metric and _pays_to_order(metric, team, short):
            order_queries(job, metric, team, longest := min(longest, short))
        else:  # walks share less the shorter their range is
            longest = min(longest, max(short, job.snapshot.n, 1))
    if advance:
        longest = min(longest, m // 100 + 1)
    team.run_ranges(partial(job.run, scans), m, longest, advance)


def _pays_to_order(metric: Metric, team: Builders, range_length: int) -> bool:
    is_narrow = metric.d < costs.NARROWEST_GATHERED
    return is_narrow and team.size >= costs.FEWEST_SHARING_AN_ORDER and range_length >= costs.SHORTEST_ORDERED_RANGE
