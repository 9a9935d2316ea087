"""Drive the making of an index's byte codes."""

import numpy as np

from .._kernels import engine
from .._results import Array
from .._runtime.threads import Team
from . import costs
from .metric import Metric

WIDEST_CODES = 16_384  # so that sums of products of bytes fit an int32
CUBE_SAMPLE = 256
LARGEST_SCALE = 1e150  # so that no step towards a code overflows


def _cube(points: Array, metric: Metric) -> tuple[Array, float]:
    """The centre and half-width of a cube that holds the bulk of every column, whatever the outliers."""
    sample = np.sort(points[:: max(1, len(points) // CUBE_SAMPLE)], axis=0)
    trim = len(sample) // 100
    lowest, low, high, highest = sample[[0, trim, -1 - trim, -1]].astype(np.float64) / 2
    with np.errstate(all="ignore"):
        full = np.max((highest - lowest) * metric.roots)
        half_width = min(full, 1.5 * np.max((high - low) * metric.roots)) or full
        reach = half_width / metric.roots
        return np.clip(lowest + highest, 2 * high - reach, 2 * low + reach), float(half_width)


def can_code(metric: Metric) -> bool:
    return metric.periods is None and metric.d <= WIDEST_CODES


def make_codes(index: engine.OwnedIndex, metric: Metric, workers: int | None) -> engine.OwnedCodes | None:
    centre, half_width = _cube(index.points, metric)
    if (
        not 1 / LARGEST_SCALE < half_width < LARGEST_SCALE
        or max(*np.abs(centre), np.max(metric.roots)) >= LARGEST_SCALE
    ):
        return None
    codes = engine.OwnedCodes(index, centre, half_width)
    team = Team(len(index) * metric.d * costs.CODE_SECONDS, workers)
    codes.finish(max(team.run_ranges(codes.fill, codes.tile_count)))
    return codes
