"""Drive the construction of an index, on threads."""

from functools import lru_cache
from typing import NamedTuple

from .._kernels import engine
from .._results import Array
from .._runtime.threads import SECONDS_PER_THREAD
from . import costs
from .builders import Builders
from .metric import Metric


class Layout(NamedTuple):
    """The build arguments that change the speed, and never an answer."""

    algorithm: str = "auto"
    split: str = "auto"
    leaf_size: int | None = None


@lru_cache
def recipe_for(d: int, layout: Layout, has_tree: bool) -> engine.Recipe:
    if not has_tree:
        return engine.Recipe(None, 0, False, d >= costs.NARROWEST_BY_ROW)
    gathers = d >= costs.NARROWEST_GATHERED
    leaf_size = layout.leaf_size or engine.LEAF_SIZE * (costs.WIDE_LEAF_FACTOR if gathers else 1)
    return engine.Recipe(layout.split, min(leaf_size, 2**31), gathers, gathers and d > costs.WIDEST_BY_COLUMN)


def build_index(
    points: Array,
    metric: Metric,
    layout: Layout,
    workers: int | None,
    chosen: Array | None = None,
    rows: Array | None = None,
) -> engine.OwnedIndex:
    """`engine.build_index` describes the points. Where a tree may not pay, "auto" leaves it to the jobs to come."""
    values = len(points if chosen is None else chosen) * metric.d
    has_tree = layout.algorithm == "kd_tree"
    if layout.algorithm == "auto":
        has_tree = metric.d <= costs.ALWAYS_BUILT_COLUMNS or values <= costs.ALWAYS_BUILT_VALUES
        has_tree = has_tree or metric.periods is not None
    seconds = values * costs.COPY_SECONDS
    recipe = recipe_for(metric.d, layout, has_tree)
    if seconds <= SECONDS_PER_THREAD:
        return engine.build_index(metric.compiled, recipe, points, chosen, rows)
    with Builders(seconds, workers) as team:
        return engine.build_index(metric.compiled, recipe, points, chosen, rows, team if team.size > 1 else None)
