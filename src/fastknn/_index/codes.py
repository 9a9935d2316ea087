"""Choose the patches of an index's byte codes, and drive their making."""

from itertools import pairwise
from typing import TypeVar

import numpy as np

from .._kernels import engine
from .._runtime.threads import Team
from . import costs
from .metric import Metric

WIDEST_CODES = 16_384  # so that sums of products of bytes fit an int32

Patch = tuple[int, int, bool]  # start, stop, whether it is a run of copies
Codes = TypeVar("Codes", bound="engine.OwnedCodes")


def can_code(metric: Metric) -> bool:
    return metric.periods is None and metric.d <= WIDEST_CODES


def _resolved_ranges(index: engine.OwnedIndex, metric: Metric, smallest: int) -> list[int]:
    """The starts of subtrees whose codes can tell neighbours apart. Points stored side by side stand for those."""
    step = max(2, smallest // costs.PAIRS_IN_SMALLEST_PATCH)
    pairs = index.points[1::step], index.points[:-1:step]
    later, earlier = (metric.embed(points, 1) if metric.keeps_lengths else points for points in pairs)
    with np.errstate(all="ignore"):
        gaps = (np.abs(later / 2 - earlier / 2) * metric.roots).mean(axis=1)
    gaps[gaps == 0] = np.inf  # runs of copies are set apart anyway

    def best(cut: int | None, start: int, stop: int) -> tuple[float, list[int]]:
        if cut is None or stop - start < smallest or (halves := engine.halves_of(index, cut)) is None:
            return stop - start + smallest, [start]
        with np.errstate(all="ignore"):
            coarseness = engine.half_cube_width(index, start, stop) / gaps[start // step : stop // step]
            blindness = float(np.fmin(np.square(coarseness / costs.BLIND_CUBE_GAPS), 1).mean())
        cost = (stop - start) * (1 + costs.BLIND_ROW_COST * blindness) + smallest
        if blindness < costs.HARMLESS_BLINDNESS:
            return cost, [start]
        middle, lower_cut, upper_cut = halves
        (lower_cost, lower), (upper_cost, upper) = best(lower_cut, start, middle), best(upper_cut, middle, stop)
        is_better = lower_cost + upper_cost < costs.PATCH_SAVING * cost
        return (lower_cost + upper_cost, lower + upper) if is_better else (cost, [start])

    return best(0, 0, len(index))[1]


def choose_patches(index: engine.OwnedIndex, metric: Metric, smallest: int = costs.SMALLEST_PATCH) -> list[Patch]:
    """A flat index has no order, and so one patch."""
    if not index.has_tree:
        return [(0, len(index), False)]
    runs = set(engine.leaves_of(index, smallest // 2))
    edges = sorted({*_resolved_ranges(index, metric, smallest), len(index)}.union(*runs))
    return [(*ends, ends in runs) for ends in pairwise(edges)]


def filled(codes: Codes, workers: int | None) -> Codes:
    Team(codes.source.points.size * costs.CODE_SECONDS, workers).run_ranges(codes.fill, codes.tile_count)
    return codes


def make_codes(index: engine.OwnedIndex, metric: Metric, workers: int | None) -> engine.OwnedCodes:
    return filled(engine.OwnedCodes(index, choose_patches(index, metric)), workers)
