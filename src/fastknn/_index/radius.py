"""Radius searches, whose size is not known in advance: gather their blocks, within the memory that there is."""

import threading
from collections.abc import Callable

import numpy as np

from .._kernels import engine, ragged
from .._results import Array, Block, Floats, Indices, Neighborhoods
from .._runtime.limits import require_memory
from .._runtime.threads import progress_bar, run_tasks, threads_for
from .searcher import Searcher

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


def _require_room(searcher: Searcher, counter: engine.Job, is_pairs: bool, workers: int | None) -> None:
    """Count the hits, and stop as soon as they are too many to store."""
    counts = np.zeros(len(counter), np.intp)
    counter.write_to(counts)
    total, lock = 0, threading.Lock()

    def check(start: int, stop: int) -> None:
        nonlocal total
        with lock:
            # A stored point counts itself, and each pair is seen from both ends.
            total += int(
                (counts[searcher.index.rows[start:stop]] - 1).sum() // 2 if is_pairs else counts[start:stop].sum()
            )
        try:
            require_memory(total * BYTES_PER_HIT, f"a result of {total:,} or more hits")
        except MemoryError as error:
            raise MemoryError(f"{error}; use a smaller radius, fewer queries a call, or count_radius") from None

    searcher.run(counter, workers, check, QUERIES_PER_CHECK)


def _gather(
    searcher: Searcher,
    job: engine.Job,
    counter: Callable[[], engine.Job],
    is_pairs: bool,
    workers: int | None,
    progress: bool,
) -> list[Block]:
    blocks = _SmallResult(len(job))
    job.sink = blocks.add
    while True:
        try:
            with progress_bar(progress, len(job)) as advance:
                searcher.run(job, workers, advance)
            return blocks
        except _Large:
            blocks.clear()
        _require_room(searcher, counter(), is_pairs, workers)
        job.sink = blocks.append


def _offsets_of(blocks: list[Block], query_count: int) -> Indices:
    offsets = np.zeros(query_count + 1, np.intp)
    for block in blocks:
        offsets[1:][block.queries] = block.offsets[1:] - block.offsets[:-1]
    return offsets.cumsum(out=offsets)


def in_query_order(blocks: list[Block], query_count: int, workers: int | None) -> Neighborhoods:
    offsets = _offsets_of(blocks, query_count)
    rows, distances = np.empty(offsets[-1], np.intp), np.empty(offsets[-1])
    threads = threads_for(len(rows) * 3e-9, workers)
    run_tasks(lambda block: ragged.scatter(block, offsets, rows, distances), blocks, threads)
    return Neighborhoods(offsets, rows, distances)


def find_within(
    searcher: Searcher,
    queries: Array,
    radii: Floats,
    hidden: Array | None,
    goal: str,
    workers: int | None,
    progress: bool,
) -> Neighborhoods:
    job = searcher.job(queries, goal, 0, radii, hidden)
    blocks = _gather(searcher, job, lambda: searcher.job(queries, "count", 0, radii, hidden), False, workers, progress)
    return in_query_order(blocks, len(queries), workers)


def find_pairs(searcher: Searcher, radius: Floats, workers: int | None, progress: bool) -> Indices:
    job = searcher.job(None, "within_by_row", 0, radius)
    blocks = _gather(searcher, job, lambda: searcher.job(None, "count", 0, radius), True, workers, progress)
    offsets = _offsets_of(blocks, searcher.n)
    pairs = np.empty((offsets[-1], 2), np.intp)
    run_tasks(
        lambda block: ragged.scatter_pairs(block, offsets, pairs), blocks, threads_for(len(pairs) * 3e-9, workers)
    )
    return pairs
