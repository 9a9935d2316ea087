"""Radius searches, whose size is not known in advance: gather their blocks, within the memory that there is."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._kernels import engine, ragged
from .._results import Array, Block, Floats, Indices, Neighborhoods
from .._runtime.limits import require_memory
from .._runtime.threads import Team
from . import costs

if TYPE_CHECKING:
    from .table import Table

BYTES_PER_HIT = 28  # at peak: 12 in a block and 16 in the result
BYTES_PER_PAIR = 20  # likewise, 4 and 16
BYTES_PER_PAIR_DISTANCE = 16
QUERIES_PER_CHECK = 1024


def _require_room(hits: int, hit_bytes: int) -> None:
    try:
        require_memory(hits * hit_bytes, f"a result of {hits:,} or more hits")
    except MemoryError as error:
        raise MemoryError(f"{error}; use a smaller radius, fewer queries a call, or count_radius") from None


def _require_room_for_all(table: Table, counter: engine.Job, hit_bytes: int, workers: int | None) -> None:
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
        _require_room(total, hit_bytes)

    table.run_reporting(counter, workers, check, QUERIES_PER_CHECK)


class _Blocks(list[Block]):
    """If those so far suggest that the whole result will not fit, `count_all` decides, while the search waits."""

    def __init__(self, query_count: int, hit_bytes: int, count_all: Callable[[], None]) -> None:
        self.query_count, self.hit_bytes, self.count_all = query_count, hit_bytes, count_all
        self.queries, self.hits, self.is_counted, self.lock = 0, 0, False, threading.Lock()

    def add(self, block: Block) -> None:
        with self.lock:
            self.queries += len(block.queries)
            self.hits += len(block.rows)
            if not self.is_counted and not self._seems_to_fit():
                self.is_counted = True
                self.count_all()
            self.append(block)

    def _seems_to_fit(self) -> bool:
        try:
            _require_room(self.hits * self.query_count // self.queries, self.hit_bytes)
        except MemoryError:
            return False
        return True


def _gather(table: Table, job: engine.Job, r: Any, hit_bytes: int, workers: int | None, progress: bool) -> list[Block]:
    def count_all() -> None:
        counter = table.job(queries, "count", 0, r, hidden, snapshot=snapshot)
        _require_room_for_all(table, counter, hit_bytes, workers)

    queries, hidden, snapshot = engine.OWN_ROWS if job.queries is None else job.queries, job.hidden, job.snapshot
    blocks = _Blocks(len(job), hit_bytes, count_all)
    table.stream(job, blocks.add, workers, progress)
    return blocks


def _offsets_of(blocks: list[Block], query_count: int, team: Team) -> Indices:
    offsets = np.zeros(query_count + 1, np.intp)
    team.map(lambda block: ragged.note_sizes(block, offsets[1:]), blocks)
    return offsets.cumsum(out=offsets)


def _team_for(blocks: list[Block], workers: int | None) -> Team:
    return Team(sum(len(block.rows) for block in blocks) * costs.HIT_SECONDS, workers)


def _scatter(blocks: list[Block], team: Team, offsets: Indices, rows: Indices, distances: Floats | None) -> None:
    """It empties the list. Each block is freed by the thread that has copied it."""
    blocks.sort(key=lambda block: len(block.rows))
    team.map(lambda _: ragged.scatter(blocks.pop(), offsets, rows, distances), range(len(blocks)))


def in_query_order(blocks: list[Block], query_count: int, workers: int | None) -> Neighborhoods:
    with _team_for(blocks, workers) as team:
        offsets = _offsets_of(blocks, query_count, team)
        rows, distances = np.empty(offsets[-1], np.intp), np.empty(offsets[-1])
        _scatter(blocks, team, offsets, rows, distances)
    return Neighborhoods(offsets, rows, distances)


def find_within(
    table: Table, queries: Array, r: Any, exclude: Any, collector: str, workers: int | None, progress: bool = False
) -> Neighborhoods:
    """`collector` is "within", "by_distance" or "by_row"."""
    job = table.job(queries, collector, 0, r, exclude)
    return in_query_order(_gather(table, job, r, BYTES_PER_HIT, workers, progress), len(queries), workers)


def find_pairs(table: Table, r: Any, with_distances: bool, workers: int | None, progress: bool) -> tuple[Indices, Any]:
    job = table.job(engine.OWN_ROWS, "by_row", 0, r)
    if not with_distances:
        job.drop_distances()
    blocks = _gather(table, job, r, BYTES_PER_PAIR + with_distances * BYTES_PER_PAIR_DISTANCE, workers, progress)
    with _team_for(blocks, workers) as team:
        offsets = _offsets_of(blocks, job.snapshot.n, team)
        pairs, distances = np.empty((offsets[-1], 2), np.intp), np.empty(offsets[-1]) if with_distances else None
        _scatter(blocks, team, offsets, pairs, distances)
    return pairs, distances


def count_by_radius(
    table: Table, edges: Floats, Q: Any, workers: int | None, progress: bool, weights: tuple[Floats, ...] = ()
) -> Array:
    """The pairs up to each of some ascending radii, and beyond the one before.

    Q may be OWN_ROWS, for each pair of rows once. `weights` are the rows' and the queries'.
    """
    job = table.job(Q, "histogram", 0, edges[-1] if len(edges) else 0.0, snapshot=table.whole(table.snapshot))
    job.bins = engine.OwnedBins(edges, *weights)
    if len(edges):
        table.run(job, workers, progress)
    return job.bins.totals[:-1]
