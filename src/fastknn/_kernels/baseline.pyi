from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._index.metric import Metric
from .._results import Array, Block, Floats, Indices

LEAF_SIZE: int
PLAN_PLAIN_SCAN: str
PLAN_WALK: str
RULES: dict[str, int]
SPLIT: np.dtype[np.void]

def peak(points: Array) -> float: ...

class Index:
    longest_leaf: int
    has_tree: bool
    nbytes: int
    shape: tuple[int, int]
    points: Array
    rows: Array
    def __init__(self, n: int, d: int, is_double: bool, by_row: bool, metric: Metric) -> None: ...
    def lay_out(self, by_row: bool) -> None: ...
    def fill(self, points: Array, start: int, stop: int) -> float: ...
    def grow(self, rule: str, leaf_size: int, start: int, stop: int, depth: int, once: bool) -> Array: ...
    def link(self, splits: Array, leaf_size: int) -> int: ...
    def fit(self, start: int, stop: int) -> None: ...
    def finish(self) -> None: ...
    def cuts(self) -> list[tuple[int, int, float, bool, bool]]: ...
    def leaf_starts(self) -> list[int]: ...

class Codes:
    tile_count: int
    nbytes: int
    def __init__(self, index: Index, centre: Floats, half_width: float) -> None: ...
    def fill(self, start: int, stop: int) -> float: ...
    def finish(self, residual: float) -> None: ...

class Job:
    k: int
    sink: Callable[[Block], Any]
    def __init__(
        self,
        index: Index,
        queries: Array | None,
        goal: str,
        k: int = 0,
        bounds: Floats | None = None,
        hidden: Array | None = None,
        keeps_ties: bool = False,
    ) -> None: ...
    def __len__(self) -> int: ...
    def write_to(self, indices: Indices, distances: Floats | None = None) -> None: ...
    def shrink_to_visible(self) -> None: ...
    def run(self, plan: str | Codes, start: int, stop: int) -> None: ...
    def trace(self) -> Array: ...
    def mean_walk_work(self, samples: int, limit: float) -> float: ...

class Queryable:
    _direct_index: Index | None
    _direct_plans: dict[tuple[int, int], str | Codes] | None
    def query(
        self,
        Q: ArrayLike,
        k: int = 1,
        *,
        max_distance: ArrayLike = ...,
        exclude: ArrayLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> tuple[Floats, Indices]: ...
