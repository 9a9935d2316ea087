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

Piece = tuple[int, int, int]  # start, stop, depth


class Layout(NamedTuple):
    """The build arguments that change the speed, and never an answer."""

    algorithm: str = "auto"
    split: str = "auto"
    leaf_size: int | None = None


def _new_index(points: Array, metric: Metric, by_row: bool, team: Team) -> tuple[engine.OwnedIndex, Array]:
    """An empty index, and the points in its type."""
    if metric.weights is not None and max(metric.weights.max(), 1 / metric.weights.min()) > LARGEST_FLOAT32_WEIGHT:
        points = points.astype(np.float64, copy=False)
    index = engine.OwnedIndex(len(points), metric.compiled, points.itemsize == 8, by_row)
    team.run_ranges(partial(index.number, None), len(points))
    return index, points


def _fill(index: engine.OwnedIndex, points: Array, team: Team) -> bool:
    """False if they need float64. The index's own copy is checked, as another thread may write to the caller's."""
    return max(team.run_ranges(partial(index.fill, points), len(points))) <= LARGEST_FLOAT32 or points.itemsize == 8


def _grow(index: engine.OwnedIndex, source: Array | None, rule: str, leaf_size: int, team: Team) -> Array:
    """All the splits, in preorder. Large ranges are cut a level at a time until each thread has a few pieces."""
    n = len(index)
    if team.size == 1:
        return index.grow(source, rule, leaf_size, team.cancel, 0, n, 0, False)
    largest = n // (costs.PIECES_PER_THREAD * team.size)
    grown: dict[tuple[int, int], Array] = {(0, 0): np.empty(0, engine.SPLIT)}
    whole: list[Piece] = []
    pieces: list[Piece] = [(0, n, 0)]

    def grow(once: bool, piece: Piece) -> Array:
        return index.grow(source, rule, leaf_size, team.cancel, *piece, once).view(engine.SPLIT)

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
    team = Team(points.size * costs.COPY_SECONDS, workers)
    index, points = _new_index(points, metric, metric.d >= costs.NARROWEST_BY_ROW, team)
    if not _fill(index, points, team):
        return build_flat(points.astype(np.float64), metric, workers, rows)
    if rows is not None:
        team.run_ranges(partial(index.number, rows), len(points))
    index.finish()
    return index


def build_tree(
    points: Array, metric: Metric, layout: Layout, workers: int | None, rows: Array | None = None
) -> engine.OwnedIndex:
    leaf_size = min(layout.leaf_size or engine.LEAF_SIZE, len(points))
    team = Team(points.size * costs.TREE_SECONDS, workers)
    index, points = _new_index(points, metric, metric.d > costs.WIDEST_BY_COLUMN, team)
    gathers = metric.d >= min(costs.NARROWEST_GATHERED, costs.WIDEST_BY_COLUMN + 1)
    fits = gathers or _fill(index, points, team)
    node_count = index.link(_grow(index, points if gathers else None, layout.split, leaf_size, team), leaf_size)
    if not (_fill(index, points, team) if gathers else fits):
        return build_tree(points.astype(np.float64), metric, layout, workers, rows)
    if rows is not None:
        team.run_ranges(partial(index.number, rows), len(points))
    team.run_ranges(index.fit, node_count)
    index.finish()
    return index
