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


class Source(NamedTuple):
    """Points in working coordinates. The other two are int32."""

    points: Array
    chosen: Array | None = None  # the places of those to be indexed, if not all are
    rows: Array | None = None  # by place, if the places are not the rows

    @property
    def n(self) -> int:
        return len(self.points if self.chosen is None else self.chosen)

    def in_float64(self) -> "Source":
        return self._replace(points=self.points.astype(np.float64, copy=False))


def _renumber(index: engine.OwnedIndex, numbers: Array | None, team: Team) -> None:
    if numbers is not None:
        team.run_ranges(partial(index.number, numbers), len(index))


def _new_index(source: Source, metric: Metric, by_row: bool, team: Team) -> tuple[engine.OwnedIndex, Source]:
    """An empty index, and the source in its type."""
    if metric.weights is not None and max(metric.weights.max(), 1 / metric.weights.min()) > LARGEST_FLOAT32_WEIGHT:
        source = source.in_float64()
    index = engine.OwnedIndex(source.n, metric.compiled, source.points.itemsize == 8, by_row)
    team.run_ranges(partial(index.number, None), len(index))
    _renumber(index, source.chosen, team)
    return index, source


def _fill(index: engine.OwnedIndex, source: Source, team: Team) -> bool:
    """False if they need float64. The index's own copy is checked, as another thread may write to the caller's."""
    in_order = source.chosen is None and not index.has_tree
    largest = max(team.run_ranges(partial(index.fill, source.points, in_order), len(index)))
    return largest <= LARGEST_FLOAT32 or source.points.itemsize == 8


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


def build_flat(source: Source, metric: Metric, workers: int | None) -> engine.OwnedIndex:
    """An index for scanning only."""
    team = Team(source.n * metric.d * costs.COPY_SECONDS, workers)
    index, source = _new_index(source, metric, metric.d >= costs.NARROWEST_BY_ROW, team)
    if not _fill(index, source, team):
        return build_flat(source.in_float64(), metric, workers)
    _renumber(index, source.rows, team)
    index.finish()
    return index


def build_tree(source: Source, metric: Metric, layout: Layout, workers: int | None) -> engine.OwnedIndex:
    gathers = metric.d >= costs.NARROWEST_GATHERED
    leaf_size = min(layout.leaf_size or engine.LEAF_SIZE * (costs.WIDE_LEAF_FACTOR if gathers else 1), source.n)
    team = Team(source.n * metric.d * costs.TREE_SECONDS, workers)
    index, source = _new_index(source, metric, gathers and metric.d > costs.WIDEST_BY_COLUMN, team)
    fits = gathers or _fill(index, source, team)
    node_count = index.link(_grow(index, source.points if gathers else None, layout.split, leaf_size, team), leaf_size)
    if not (_fill(index, source, team) if gathers else fits):
        return build_tree(source.in_float64(), metric, layout, workers)
    _renumber(index, source.rows, team)
    team.run_ranges(index.fit, node_count)
    index.finish()
    return index
