"""Radius searches, whose size is not known in advance: gather their blocks, within the memory that there is."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._kernels import engine, ragged
from .._results import Array, Block, Indices, Neighborhoods
from .._runtime.limits import require_memory
from .._runtime.progress import progress_bar
from .._runtime.threads import Team
from . import costs

if TYPE_CHECKING:
    from .table import Table

BYTES_PER_HIT = 28  # at peak: 12 in a block and 16 in the result
HEADROOM = 4  # a result that seems to need over a quarter of the memory is counted before it is stored
QUERIES_PER_CHECK = 1024


class _Large(Exception):
    pass


class _SmallResult(list[Block]):
    def __init__(self, query_count: int) -> None:
        self.query_count, self.queries, self.hits = query_count, 0, 0
        self.lock = threading.Lock()

    def add(self, block: Block) -> None:
        with self.lock:
            self.queries += len(block.queries)
            self.hits += len(block.rows)
            try:
                require_memory(HEADROOM * BYTES_PER_HIT * self.hits * self.query_count // self.queries, "the result")
            except MemoryError:
                raise _Large from None
            self.append(block)


def _require_room(table: Table, counter: engine.Job, workers: int | None) -> None:
    """Count the hits, and stop as soon as they are too many to store."""
    counts, is_pairs = counter.write_counts().reshape(-1), counter.queries is None
    total, lock = 0, threading.Lock()

    def check(start: int, stop: int) -> None:
        nonlocal total
        with lock:
            # A stored point counts itself, and each pair is seen from both ends.
            total += int(
                (counts[counter.snapshot.parts[0][0].rows[start:stop]] - 1).sum() // 2
                if is_pairs
                else counts[start:stop].sum()
            )
        try:
            require_memory(total * BYTES_PER_HIT, f"a result of {total:,} or more hits")
        except MemoryError as error:
            raise MemoryError(f"{error}; use a smaller radius, fewer queries a call, or count_radius") from None

    table.run_reporting(counter, workers, check, QUERIES_PER_CHECK)


def _gather(
    table: Table, queries: Any, r: Any, exclude: Any, collector: str, workers: int | None, progress: bool
) -> list[Block]:
    def run(job: engine.Job, sink: Callable[[Block], None]) -> None:
        with progress_bar(progress, len(job)) as advance:
            table.stream(job, sink, workers, advance)

    job = table.job(queries, collector, 0, r, exclude)
    blocks = _SmallResult(len(job))
    try:
        run(job, blocks.add)
        return blocks
    except _Large:
        blocks.clear()
    _require_room(table, table.job(queries, "count", 0, r, exclude), workers)
    run(table.job(queries, collector, 0, r, exclude), blocks.append)
    return blocks


def _offsets_of(blocks: list[Block], query_count: int) -> Indices:
    offsets = np.zeros(query_count + 1, np.intp)
    for block in blocks:
        offsets[1:][block.queries] = block.offsets[1:] - block.offsets[:-1]
    return offsets.cumsum(out=offsets)


def in_query_order(blocks: list[Block], query_count: int, workers: int | None) -> Neighborhoods:
    offsets = _offsets_of(blocks, query_count)
    rows, distances = np.empty(offsets[-1], np.intp), np.empty(offsets[-1])
    team = Team(len(rows) * costs.HIT_SECONDS, workers)
    team.map(lambda block: ragged.scatter(block, offsets, rows, distances), blocks)
    return Neighborhoods(offsets, rows, distances)


def find_within(
    table: Table, queries: Array, r: Any, exclude: Any, collector: str, workers: int | None, progress: bool = False
) -> Neighborhoods:
    """`collector` is "within", "by_distance" or "by_row"."""
    return in_query_order(_gather(table, queries, r, exclude, collector, workers, progress), len(queries), workers)


def find_pairs(table: Table, r: Any, workers: int | None, progress: bool) -> Indices:
    blocks = _gather(table, engine.OWN_ROWS, r, None, "by_row", workers, progress)
    offsets = _offsets_of(blocks, max((block.queries.max() + 1 for block in blocks), default=0))
    pairs = np.empty((offsets[-1], 2), np.intp)
    Team(len(pairs) * costs.HIT_SECONDS, workers).map(lambda block: ragged.scatter_pairs(block, offsets, pairs), blocks)
    return pairs
