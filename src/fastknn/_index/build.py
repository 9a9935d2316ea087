"""Drive the construction of an index, on threads."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from .._kernels import engine
from .._results import Array
from .._runtime.threads import SECONDS_PER_THREAD, Team
from . import costs
from .metric import Metric

Piece = tuple[int, int, int]  # start, stop, depth


class Layout(NamedTuple):
    """The build arguments that change the speed, and never an answer."""

    algorithm: str = "auto"
    split: str = "auto"
    leaf_size: int | None = None


class _Builders(Team):
    def grow(self, split: Callable[[engine.CancelFlag, int, int, int, bool], Array], n: int) -> Array:
        """All the splits, in preorder. Large ranges are cut a level at a time until each thread has a few pieces."""
        largest = n // (costs.PIECES_PER_THREAD * self.size)
        grown: dict[tuple[int, int], Array] = {(0, 0): np.empty(0, engine.SPLIT)}
        whole: list[Piece] = []
        pieces: list[Piece] = [(0, n, 0)]

        def grow(once: bool, piece: Piece) -> Array:
            return split(self.cancel, *piece, once).view(engine.SPLIT)

        while pieces:
            halves = []
            for (start, stop, depth), splits in zip(pieces, self.map(partial(grow, True), pieces), strict=True):
                for place in range(len(splits)):  # the cycle rule makes a second one, to set its median point apart
                    grown[splits["start"][place], depth] = splits[place : place + 1]
                if len(splits):
                    halves += [(start, splits["middle"][0], depth + 1), (splits["middle"][-1], stop, depth + 1)]
            pieces = [half for half in halves if half[1] - half[0] > largest]
            whole += [half for half in halves if half[1] - half[0] <= largest]
        whole.sort(key=lambda piece: piece[0] - piece[1])
        for (start, _, depth), splits in zip(whole, self.map(partial(grow, False), whole), strict=True):
            grown[start, depth] = splits
        return np.concatenate([grown[place].view(np.uint8) for place in sorted(grown)])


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
    team = _Builders(seconds, workers) if seconds > SECONDS_PER_THREAD else None
    recipe = recipe_for(metric.d, layout, has_tree)
    return engine.build_index(metric.compiled, recipe, points, chosen, rows, team if team and team.size > 1 else None)
