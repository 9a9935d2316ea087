"""Drive the construction of an index, on threads."""

import math
from functools import partial

import numpy as np

from .._kernels import engine
from .._results import Array
from .._runtime.threads import run_ranges, run_tasks, threads_for
from .metric import Metric

WIDEST_BY_COLUMN = 32  # wider trees are stored by row, where one point costs few cache lines
NARROWEST_BY_ROW = 8
LARGEST_FLOAT32 = 1e37  # past it, differences could overflow in the filter
PIECES_PER_THREAD = 3

Piece = tuple[int, int, int]  # start, stop, depth


class NotFinite(Exception):
    """The index's own copy is what is checked, since another thread may be writing to the caller's array."""


def _fill(index: engine.Index, points: Array, threads: int) -> float:
    """Returns about the largest magnitude."""
    peak = max(run_ranges(partial(index.fill, points), len(points), threads))
    if peak == math.inf:
        raise NotFinite
    return peak


def _store(points: Array, metric: Metric, by_row: bool, threads: int) -> engine.Index:
    weights = metric.weights
    is_double = points.itemsize == 8 or (weights is not None and not 1e-30 < weights.min() <= weights.max() < 1e30)
    index = engine.Index(len(points), points.shape[1], is_double, by_row, metric)
    if _fill(index, points, threads) > LARGEST_FLOAT32 and not is_double:
        return _store(points.astype(np.float64), metric, by_row, threads)
    return index


def _grow(index: engine.Index, rule: str, leaf_size: int, threads: int) -> Array:
    """All the splits, in preorder. Large ranges are cut a level at a time until each thread has a few pieces."""
    n = index.shape[0]
    if threads == 1:
        return index.grow(rule, leaf_size, 0, n, 0, False)
    largest = n // (PIECES_PER_THREAD * threads)
    grown: dict[tuple[int, int], Array] = {(0, 0): np.empty(0, engine.SPLIT)}
    whole: list[Piece] = []
    pieces: list[Piece] = [(0, n, 0)]

    def grow(once: bool, piece: Piece) -> Array:
        return index.grow(rule, leaf_size, *piece, once).view(engine.SPLIT)

    while pieces:
        halves = []
        for (start, stop, depth), splits in zip(pieces, run_tasks(partial(grow, True), pieces, threads), strict=True):
            for place in range(len(splits)):  # the cycle rule makes a second one, to set its median point apart
                grown[splits["start"][place], depth] = splits[place : place + 1]
            if len(splits):
                halves += [(start, splits["middle"][0], depth + 1), (splits["middle"][-1], stop, depth + 1)]
        pieces = [half for half in halves if half[1] - half[0] > largest]
        whole += [half for half in halves if half[1] - half[0] <= largest]
    whole.sort(key=lambda piece: piece[0] - piece[1])
    for (start, _, depth), splits in zip(whole, run_tasks(partial(grow, False), whole, threads), strict=True):
        grown[start, depth] = splits
    return np.concatenate([grown[place].view(np.uint8) for place in sorted(grown)])


def build_flat(points: Array, metric: Metric, workers: int | None) -> engine.Index:
    """An index for scanning only."""
    index = _store(points, metric, points.shape[1] >= NARROWEST_BY_ROW, threads_for(points.nbytes * 2e-10, workers))
    index.finish()
    return index


def build_tree(points: Array, metric: Metric, rule: str, leaf_size: int | None, workers: int | None) -> engine.Index:
    leaf_size = min(leaf_size or engine.LEAF_SIZE, len(points))
    threads = threads_for(points.size * 1e-9, workers)
    index = _store(points, metric, False, threads)
    node_count = index.link(_grow(index, rule, leaf_size, threads), leaf_size)
    run_ranges(index.fit, node_count, threads)
    if points.shape[1] > WIDEST_BY_COLUMN:
        index.lay_out(True)
        _fill(index, points, threads)
    index.finish()
    return index
