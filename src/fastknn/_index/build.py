"""Drive the construction of an index, on threads."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._kernels import engine
from .._results import Array
from .._runtime.threads import Team
from . import costs
from .metric import Metric

LARGEST_FLOAT32 = 1e37  # past it, differences could overflow in the filter
LARGEST_FLOAT32_WEIGHT = 1e30  # past it or its inverse, so could the scales
PIECES_PER_THREAD = 3

Piece = tuple[int, int, int]  # start, stop, depth


class Layout(NamedTuple):
    """The build arguments that change the speed, and never an answer."""

    algorithm: str = "auto"
    split: str = "auto"
    leaf_size: int | None = None


def _store(points: Array, metric: Metric, by_row: bool, team: Team) -> engine.OwnedIndex:
    """The index's own copy is what is checked, since another thread may be writing to the caller's array."""
    weights = metric.weights
    is_double = points.itemsize == 8 or (
        weights is not None and max(weights.max(), 1 / weights.min()) > LARGEST_FLOAT32_WEIGHT
    )
    index = engine.OwnedIndex(len(points), metric.compiled, is_double, by_row)
    if max(team.run_ranges(partial(index.fill, points), len(points))) > LARGEST_FLOAT32 and not is_double:
        return _store(points.astype(np.float64), metric, by_row, team)
    return index


def _grow(index: engine.OwnedIndex, rule: str, leaf_size: int, team: Team) -> Array:
    """All the splits, in preorder. Large ranges are cut a level at a time until each thread has a few pieces."""
    n = len(index)
    if team.size == 1:
        return index.grow(rule, leaf_size, team.cancel, 0, n, 0, False)
    largest = n // (PIECES_PER_THREAD * team.size)
    grown: dict[tuple[int, int], Array] = {(0, 0): np.empty(0, engine.SPLIT)}
    whole: list[Piece] = []
    pieces: list[Piece] = [(0, n, 0)]

    def grow(once: bool, piece: Piece) -> Array:
        return index.grow(rule, leaf_size, team.cancel, *piece, once).view(engine.SPLIT)

    while pieces:
        halves = []
        for (start, stop, depth), splits in zip(pieces, team.map(partial(grow, True), pieces), strict=True):
            for place in range(len(splits)):  # the cycle rule makes a second one, to set its median point apart
                grown[splits["start"][place], depth] = splits[place : place + 1]
            if len(splits):
                halves += [(start, splits["middle"][0], depth + 1), (splits["middle"][-1], stop, depth + 1)]
        pieces = [half for half in halves if half[1] - half[0] > largest]
        whole += [half for half in halves if half[1] - half[0] <= largest]
    whole.sort(key=lambda piece: piece[0] - piece[1])
    for (start, _, depth), splits in zip(whole, team.map(partial(grow, False), whole), strict=True):
        grown[start, depth] = splits
    return np.concatenate([grown[place].view(np.uint8) for place in sorted(grown)])


def build_flat(points: Array, metric: Metric, workers: int | None, rows: Array | None = None) -> engine.OwnedIndex:
    """An index for scanning only."""
    index = _store(points, metric, metric.d >= costs.NARROWEST_BY_ROW, Team(points.size * costs.COPY_SECONDS, workers))
    index.finish(rows)
    return index


def build_tree(
    points: Array, metric: Metric, layout: Layout, workers: int | None, rows: Array | None = None
) -> engine.OwnedIndex:
    leaf_size = min(layout.leaf_size or engine.LEAF_SIZE, len(points))
    team = Team(points.size * costs.TREE_SECONDS, workers)
    index = _store(points, metric, False, team)
    team.run_ranges(index.fit, index.link(_grow(index, layout.split, leaf_size, team), leaf_size))
    if metric.d > costs.WIDEST_BY_COLUMN:
        index.store_by_row()
        team.run_ranges(partial(index.fill, points), len(points))
    index.finish(rows)
    return index
