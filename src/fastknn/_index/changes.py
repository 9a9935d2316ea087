"""Adding, removing and replacing rows. A change makes a whole new snapshot, and then commits it in one step."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from weakref import WeakSet

import numpy as np

from .._inputs.options import as_rows
from .._inputs.points import as_new_points
from .._kernels import engine
from .._results import Array
from . import costs
from .build import Layout
from .parts import Merger, Part, Rows, changed, pieces_of
from .planner import sole_plan
from .reading import Reader

VALUES_PER_COPY = 1 << 22  # Ctrl-C waits for one NumPy call


class _Locator:
    """Where each row was last put. An entry counts only if that spot has that row, so stale ones do no harm."""

    def __init__(self) -> None:
        self._spots = np.zeros(0, np.int32)
        self._known: WeakSet[engine.OwnedIndex] = WeakSet()

    def without(self, parts: tuple[Part, ...], n: int, rows: Array) -> list[Part]:
        if len(self._spots) < n:
            self._spots = np.pad(self._spots, (0, n + n // 2 - len(self._spots)))
        for part in parts:
            if part.index not in self._known:
                spots = part.spots()
                self._spots[part.index.rows.take(spots)] = spots
                self._known.add(part.index)
        spots = self._spots[rows]
        places = [
            spots[(part.index.rows.take(spots, mode="clip") == rows) & (spots < len(part.index))] for part in parts
        ]
        return [part.without(found) if len(found) else part for part, found in zip(parts, places, strict=True)]


class Changeable(Reader):
    layout: Layout
    lock: threading.RLock

    @cached_property
    def _locator(self) -> _Locator:
        return _Locator()

    def merger(self, snapshot: engine.Snapshot, workers: int | None = None) -> Merger:
        return Merger(self.metric, self.layout, snapshot.is_double, workers)

    @contextmanager
    def changing(self) -> Iterator[engine.Snapshot]:
        with self.lock:
            try:
                self.is_changing = True
                yield self.snapshot
            finally:
                self.is_changing = False

    def gather_points(self, snapshot: engine.Snapshot) -> Array:
        """From the indexes, which hold them as they were given wherever no store is kept."""
        pieces = pieces_of(snapshot)
        points = np.empty((snapshot.n, self.d), np.float64 if snapshot.is_double else np.float32)
        if snapshot.present_count < snapshot.n:
            points.fill(np.nan)
        for piece in pieces:
            if isinstance(piece, Rows):
                points[piece.numbers] = piece.points
                continue
            spots, step = piece.spots(), VALUES_PER_COPY // self.d
            for start in range(0, len(spots), step):
                some = slice(start, start + step) if piece.removed is None else spots[start : start + step]
                points[piece.index.rows[some]] = piece.index.points[some]
        return points

    def _store_for(self, old: engine.Snapshot, n: int, is_double: bool) -> Array | None:
        if old.store is None or (n <= len(old.store) and is_double == old.is_double):
            return old.store
        store = np.empty((n + n // 4, self.d), np.float64 if is_double else np.float32)
        store[: old.n] = old.store[: old.n]
        return store

    def _read_points(self, X: Any) -> tuple[Array, bool]:
        """A checked (m, d) copy with NaN in missing rows, and whether it was one point."""
        points, schema = as_new_points(X, self.schema, self.d, self.metric.skips_missing)
        if schema.columns is None or schema.columns != self.schema.columns:
            self.metric.require_schema(schema, "X")
        table = points.reshape(-1, self.d).copy()
        self.metric.require_points(table, "X", schema.columns if len(schema.columns or ()) == self.d else None)
        if self.metric.skips_missing:
            table[self.metric.find_missing(table)] = np.nan
        return table, points.ndim == 1

    def _apply(self, old: engine.Snapshot, n: int, gone: Array | None, rows: Array, points: Array) -> None:
        """Remove the rows that are `gone`, and put points in `rows`."""
        is_double = old.is_double or (points.itemsize == 8 and len(points) > 0)
        merger, pieces = self.merger(old)._replace(is_double=is_double), pieces_of(old)
        if gone is not None:
            tails = [piece.where(~np.isin(piece.numbers, gone)) for piece in pieces if isinstance(piece, Rows)]
            pieces = [*self._locator.without(old.parts, old.n, gone), *tails]
        fresh = Rows(points, rows).where(~np.isnan(points[:, 0]))
        settled = merger.settle([*pieces, fresh._replace(points=self.metric.to_stored(fresh.points, None))])
        store = self._store_for(old, n, is_double)
        new = engine.Snapshot(old.metric, n, settled, is_double, store)
        self._review_plans(new)
        written = (rows, points) if gone is None or len(rows) else (gone, np.nan)
        self.commit(new, [] if store is None else [written])

    def _review_plans(self, new: engine.Snapshot) -> None:
        """New parts need codes, and the planner must learn how much searching the parts get."""
        self.sole_plan = sole_plan(new.n, self.metric.d, self.layout) if new.is_whole() and new.tail is None else None
        for kind, plan in list(self.plans.items()):
            if plan.scans:
                self.plans.pop(kind, None)

    def _renew_tail(self) -> None:
        with self.changing() as old:
            parts = self.merger(old).settle(pieces_of(old)) if old.tail_count else old.parts
            tail = engine.new_tail(old.metric, costs.TAIL_ROWS, self.metric.d >= costs.NARROWEST_GATHERED)
            store = self._store_for(old, old.n + costs.TAIL_ROWS, old.is_double)
            new = changed(old, parts=parts, store=store, tail=tail, tail_count=0)
            self._review_plans(new)
            self.commit(new)

    def add_slowly(self, X: Any) -> Any:
        points, is_one = self._read_points(X)
        is_few = len(points) <= costs.TAIL_ROWS // 2 and not np.isnan(points).any()
        if is_few and (points.itemsize == 4 or self.snapshot.is_double):
            if (rows := self.add_quickly(points[0] if is_one else points)) is None:
                self._renew_tail()
                rows = self.add_quickly(points[0] if is_one else points)
            if rows is not None:
                return rows
        with self.changing() as old:
            if old.n + len(points) > engine.MAX_ROWS:
                raise ValueError(f"a tree holds up to {engine.MAX_ROWS} rows")
            rows = np.arange(old.n, old.n + len(points))
            self._apply(old, old.n + len(points), None, rows, points)
        return old.n if is_one else rows

    def remove(self, rows: Any) -> None:
        with self.changing() as old:
            gone = as_rows(rows, old.n, may_be_a_set=True)
            gone = gone if (gone[1:] > gone[:-1]).all() else np.unique(gone)
            self._apply(old, old.n, gone, gone[:0], np.empty((0, self.d), np.float32))

    def replace(self, rows: Any, X: Any) -> None:
        points, _ = self._read_points(X)
        with self.changing() as old:
            rows = as_rows(rows, old.n)
            if len(rows) != len(points):
                raise ValueError(f"X must have one point for each of the {len(rows)} rows, not {len(points)}")
            ascending = np.sort(rows, kind="stable")
            if (repeats := ascending[1:][ascending[1:] == ascending[:-1]]).size:
                raise ValueError(f"rows has {repeats[0]} more than once")
            self._apply(old, old.n, rows, rows, points)
