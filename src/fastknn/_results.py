"""The objects that searches return."""

import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Block(NamedTuple):
    """The neighbours of some queries: those of `queries[i]` stand from `offsets[i]` to `offsets[i + 1]`."""

    queries: Indices
    offsets: Indices
    rows: Array
    distances: Floats


@dataclass(frozen=True, eq=False)
class Neighborhoods:
    """The result of `query_radius`: query i's hits stand from `offsets[i]` to `offsets[i + 1]` in the flat arrays."""

    offsets: Indices
    indices: Indices
    distances: Floats

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: int) -> Indices:
        """The rows that one query found."""
        return self.indices[self._span(query)]

    def distances_of(self, query: int) -> Floats:
        """The distances to the rows that one query found."""
        return self.distances[self._span(query)]

    def _span(self, query: int) -> slice:
        query = range(len(self))[operator.index(query)]
        return slice(self.offsets[query], self.offsets[query + 1])


@dataclass(frozen=True, eq=False)
class Explanation(Neighborhoods):
    """The result of `explain`: each query's voters, and in `votes` the share that each of them has."""

    votes: Floats

    def votes_of(self, query: int) -> Floats:
        """The shares of one query's voters. They sum to 1."""
        return self.votes[self._span(query)]


@dataclass(frozen=True, eq=False)
class Trace:
    """The result of `trace`: the rows that one search looked at, in order, and its answer."""

    rows: Indices
    distances: Floats
    indices: Indices


@dataclass(frozen=True, eq=False)
class Selection:
    """The result of `select_k`: a score for each of `ks`, higher being better, and the best `k`."""

    ks: Indices
    scores: Floats
    k: int
    scoring: str
