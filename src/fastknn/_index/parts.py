"""The indexes that together hold a table's rows, and merging them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels import engine
from .._results import Array
from . import costs
from .build import Layout, build_index
from .metric import Metric

REMOVED_PADDING = 16  # bytes that the engine may read past the last spot's


class Part(NamedTuple):
    index: engine.OwnedIndex  # type: ignore[assignment]
    codes: engine.OwnedCodes | None
    removed: Array | None  # a bit for each spot
    nodes: Array | None  # in place of the index's own, once rows are removed
    size: int  # of the rows that are left

    def spots(self) -> Array:
        """Of the rows that are left, as int32."""
        if self.removed is None:
            return np.arange(self.size, dtype=np.int32)
        is_left = np.unpackbits(~self.removed, count=len(self.index), bitorder="little").view(np.bool_)
        return np.flatnonzero(is_left).astype(np.int32)

    def without(self, spots: Array) -> "Part":
        """The spots are distinct, and may have been removed already."""
        size = len(self.index) // 8 + REMOVED_PADDING
        removed = np.zeros(size, np.uint8) if self.removed is None else self.removed.copy()
        places, bits = spots >> 3, (1 << (spots & 7)).astype(np.uint8)
        is_new = removed[places] & bits == 0
        np.add.at(removed, places, bits * is_new)
        left = self.size - int(np.count_nonzero(is_new))
        return self._replace(removed=removed, nodes=self.index.nodes_without(removed), size=left)


class Rows(NamedTuple):
    """That have no index yet."""

    points: Array  # as an index would store them
    numbers: Array

    @property
    def size(self) -> int:
        return len(self.points)

    def where(self, is_kept: Array) -> "Rows":
        return self if is_kept.all() else Rows(self.points[is_kept], self.numbers[is_kept])


def part_of(index: engine.OwnedIndex) -> Part:
    return Part(index, None, None, None, len(index))


def pieces_of(snapshot: engine.Snapshot) -> list[Part | Rows]:
    """Its parts, and then its tail."""
    if snapshot.tail is None or not snapshot.tail_count:
        return list(snapshot.parts)
    return [
        *snapshot.parts,
        Rows(*(array[: snapshot.tail_count] for array in (snapshot.tail.points, snapshot.tail.rows))),
    ]


def rows_of(piece: Part | Rows) -> Array:
    if isinstance(piece, Rows):
        return piece.numbers
    return piece.index.rows if piece.removed is None else piece.index.rows.take(piece.spots())


def rows_of_runs(job: engine.Job, first_rows: Array) -> list[Array]:
    """The visible rows of the runs of copies that start with these rows."""
    runs = {}
    for part in job.snapshot.parts:
        for start, stop in engine.leaves_of(part.index, 1):
            runs[part.index.rows[start]] = part, start, stop
    found = []
    for part, start, stop in map(runs.__getitem__, first_rows):
        rows, spots = part.index.rows[start:stop], np.arange(start, stop)
        if part.removed is not None:
            rows = rows[part.removed[spots >> 3] >> (spots & 7) & 1 == 0]
        found.append(rows if job.hidden is None else rows[~job.hidden[rows]])
    return found


def changed(snapshot: engine.Snapshot, **fields: Any) -> engine.Snapshot:
    kept = {name: getattr(snapshot, name) for name in ("n", "parts", "is_double", "store", "tail", "tail_count")}
    return engine.Snapshot(snapshot.metric, **kept | fields)


class Merger(NamedTuple):
    metric: Metric
    layout: Layout
    is_double: bool  # the table, as given
    workers: int | None = None

    def merge(self, pieces: Sequence[Part | Rows], hidden: Array | None = None) -> tuple[Part, ...]:
        """One part of all their rows that are not hidden, or none if there are no such rows."""
        chosen = [piece.spots() if isinstance(piece, Part) else np.arange(piece.size) for piece in pieces]
        numbers = [piece.index.rows if isinstance(piece, Part) else piece.numbers for piece in pieces]
        if hidden is not None:
            chosen = [spots[~hidden.take(rows.take(spots))] for spots, rows in zip(chosen, numbers, strict=True)]
        if not sum(map(len, chosen)):
            return ()
        first, layout = pieces[0], self.layout
        if isinstance(first, Part) and first.index.has_tree and first.size * self.metric.d > costs.ALWAYS_BUILT_VALUES:
            layout = layout._replace(algorithm="kd_tree" if hidden is None else layout.algorithm)  # it has paid
        if len(pieces) == 1 and isinstance(first, Part):
            return (part_of(build_index(first.index.points, self.metric, layout, self.workers, chosen[0], numbers[0])),)
        rows = np.concatenate([rows.take(spots) for spots, rows in zip(chosen, numbers, strict=True)], dtype=np.int32)
        return (part_of(build_index(self._gather(pieces, chosen), self.metric, layout, self.workers, None, rows)),)

    def _gather(self, pieces: Sequence[Part | Rows], chosen: list[Array]) -> Array:
        keeps_type = self.metric.keeps_values or self.metric.keeps_lengths
        dtype = np.float32 if keeps_type and not self.is_double else np.float64
        shape = sum(map(len, chosen)), self.metric.d
        points, start = np.empty(shape, dtype, "F" if self.metric.d < costs.NARROWEST_GATHERED else "C"), 0
        for piece, spots in zip(pieces, chosen, strict=True):
            target, source = points[start : start + len(spots)], piece.index if isinstance(piece, Part) else piece
            if isinstance(source, engine.OwnedIndex) and source.points.dtype == dtype:
                source.copy_out(spots, target)
            else:
                target[...] = source.points if len(spots) == len(source.points) else source.points[spots]
            start += len(spots)
        return points

    def settle(self, pieces: Sequence[Part | Rows]) -> tuple[Part, ...]:
        """Parts of quickly falling sizes, none of them mostly removed. A row is then rebuilt O(log n) times."""
        kept: list[Part | Rows] = []
        merged: list[Part | Rows] = []
        for piece in pieces:
            is_sound = isinstance(piece, Part) and piece.size >= costs.LEAST_SHARE_LEFT * len(piece.index)
            (kept if is_sound else merged).append(piece)
        kept.sort(key=lambda part: -part.size)
        while kept and (
            len(kept) >= engine.MOST_PARTS or kept[-1].size < costs.PART_RATIO * sum(p.size for p in merged)
        ):
            merged.append(kept.pop())
        merged.sort(key=lambda piece: -piece.size)
        return (*[part for part in kept if isinstance(part, Part)], *self.merge(merged))
