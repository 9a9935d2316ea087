"""Neighbours that are found first and voted on later, with each run of copies listed once."""

from typing import NamedTuple

import numpy as np

from .._index import rows_of_runs
from .._kernels import engine
from .._results import Array, Floats, Indices, Neighborhoods


class Ballots(NamedTuple):
    """Query i has the entries from `offsets[i]` to `offsets[i + 1]`. Entry j stands for `rows[starts[j]:stops[j]]`."""

    offsets: Indices
    distances: Floats
    starts: Indices
    stops: Indices
    rows: Indices

    def followed_by(self, other: "Ballots") -> "Ballots":
        """The entries of both, for `keep` to choose from."""
        shift = len(self.rows)
        return Ballots(
            self.offsets,
            np.concatenate([self.distances, other.distances]),
            np.concatenate([self.starts, other.starts + shift]),
            np.concatenate([self.stops, other.stops + shift]),
            np.concatenate([self.rows, other.rows]),
        )

    def keep(self, offsets: Indices, entries: Indices) -> tuple["Ballots", Indices]:
        """Some entries, and the places in `rows` of the rows that are left."""
        starts, stops = self.starts[entries], self.stops[entries]
        is_run = stops - starts > 1
        run_starts, firsts, run_of_entry = np.unique(starts[is_run], return_index=True, return_inverse=True)
        runs = list(map(np.arange, run_starts, stops[is_run][firsts]))
        kept = _laid_out(offsets, self.distances[entries], starts, is_run, runs, run_of_entry)
        return kept._replace(rows=self.rows[kept.rows]), kept.rows


def _laid_out(
    offsets: Indices, distances: Floats, rows: Indices, is_run: Array, runs: list[Array], run_of_entry: Indices
) -> Ballots:
    """The single rows in the order of their entries, and then the runs."""
    singles = rows[~is_run] if runs else rows
    starts = np.cumsum(~is_run) - 1 if runs else np.arange(len(rows))
    stops = starts + 1
    edges = np.cumsum([len(singles), *map(len, runs)])
    starts[is_run], stops[is_run] = edges[run_of_entry], edges[run_of_entry + 1]
    return Ballots(offsets, distances, starts, stops, np.concatenate([singles, *runs]))


def ballots_of(found: Neighborhoods, job: engine.Job | None = None) -> Ballots:
    """From the lists of a job, in which a run is the complement of its first row."""
    is_run = found.indices < 0
    first_rows, run_of_entry = np.unique(~found.indices[is_run], return_inverse=True)
    runs = rows_of_runs(job, first_rows) if job is not None and len(first_rows) else []
    return _laid_out(found.offsets, found.distances, found.indices, is_run, runs, run_of_entry)
