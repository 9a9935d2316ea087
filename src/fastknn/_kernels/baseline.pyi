from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._results import Neighborhoods

_Array = NDArray[Any]
_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]

CODE_STEPS: int
LARGEST_EUCLIDEAN_P: int
LEAF_SIZE: int
MAX_COLUMNS: int
MAX_ROWS: int
MOST_PARTS: int
NO_DEFAULT: Any
OWN_ROWS: object
PROJECTED_AXES: int
PROJECTED_AXES_STEP: int
RULES: dict[str, int]
SPLIT: np.dtype[np.void]
SUM_WORDS: int

c_table: object

class BadPoint(ValueError): ...
class Cancelled(Exception): ...

class CancelFlag:
    def set(self) -> None: ...

class OwnedMetric:
    keeps_coordinates: bool
    keeps_lengths: bool
    def __init__(
        self,
        d: int,
        p: float,
        report: str,
        columns: _Indices | None = None,
        weights: _Floats | None = None,
        periods: _Floats | None = None,
        sphere: Any = None,
        skips_missing: bool = False,
    ) -> None: ...
    def embed(self, points: _Array, working: _Floats, cancel: CancelFlag, start: int, stop: int) -> None: ...

class OwnedIndex:
    has_tree: bool
    nbytes: int
    points: _Array
    rows: _Array
    def __len__(self) -> int: ...
    def write_unit_vectors(
        self, points: _Array, target: _Array, cancel: CancelFlag | None, start: int, stop: int
    ) -> None: ...
    def nodes_without(self, removed: _Array) -> _Array | None: ...
    def copy_out(self, spots: _Array, target: _Array) -> None: ...

class Recipe:
    rule: str | None
    leaf_size: int
    gathers: bool
    by_row: bool
    def __init__(self, rule: str | None, leaf_size: int, gathers: bool, by_row: bool) -> None: ...

class OwnedSearcher:
    words: tuple[int, ...]
    n: int
    def __init__(self, tree: Queryable) -> None: ...

class OwnedCodes:
    source: OwnedIndex
    patches: list[tuple[int, int, bool]]
    tile_count: int
    nbytes: int
    def __init__(self, source: OwnedIndex, patches: list[tuple[int, int, bool]]) -> None: ...
    def __len__(self) -> int: ...
    def fill(self, cancel: CancelFlag, start: int, stop: int) -> None: ...
    def sample(self, count: int) -> _Array: ...

class ProjectedCodes(OwnedCodes):
    points: _Array
    def __init__(self, codes: OwnedCodes, directions: _Array, stretch: float) -> None: ...
    def finish(self, projected: OwnedCodes) -> None: ...

class Snapshot:
    metric: OwnedMetric
    n: int
    parts: tuple[Any, ...]
    is_double: bool
    store: _Array | None
    tail: OwnedIndex | None
    tail_count: int
    present_count: int
    def __init__(
        self,
        metric: OwnedMetric,
        n: int,
        parts: tuple[Any, ...],
        is_double: bool = True,
        store: _Array | None = None,
        tail: OwnedIndex | None = None,
        tail_count: int = 0,
    ) -> None: ...
    def is_whole(self) -> bool: ...
    def presence(self) -> object: ...

class OwnedVoters:
    values: _Array
    classes: _Array | None
    class_starts: _Indices | None
    weights: _Floats | None
    class_weights: _Floats | None
    def __init__(
        self,
        values: _Array,
        classes: _Array | None = None,
        class_starts: _Indices | None = None,
        weights: _Floats | None = None,
        class_weights: _Floats | None = None,
    ) -> None: ...

class OwnedPoll:
    voters: OwnedVoters
    results: _Array
    undecided: _Array | None
    shares: bool
    first_undecided: int | None
    first_bad_row: int | None
    def __init__(self, ks: int | _Indices, weighting: str, shares: bool) -> None: ...
    def ask(self, question: str, voters: OwnedVoters, results: _Array, undecided: _Array | None = None) -> None: ...
    def leave_out(self, own_rows: _Indices | None, folds: _Array | None, strata: _Indices | None) -> None: ...
    def count_lists(
        self, offsets: _Indices, distances: _Floats, starts: _Indices, stops: _Indices, rows: _Array
    ) -> None: ...

class OwnedBins:
    totals: _Array
    def __init__(
        self, edges: _Floats, row_weights: _Floats | None = None, query_weights: _Floats | None = None
    ) -> None: ...

class Job:
    snapshot: Snapshot
    queries: _Array | None
    bounds: _Floats | None
    hidden: _Array | None
    k: int
    kind: int
    shape: tuple[int, ...]
    outputs: Any
    poll: OwnedPoll
    bins: OwnedBins
    def __len__(self) -> int: ...
    def use(self, snapshot: Snapshot) -> None: ...
    def use_visible(self, snapshot: Snapshot) -> None: ...
    def open_blocks(self, on_block: Callable[[_Indices, _Indices, _Array, _Floats], Any]) -> None: ...
    def close_blocks(self, has_finished: bool) -> None: ...
    def drop_distances(self) -> None: ...
    def follow(self, order: OwnedIndex) -> None: ...
    def write_counts(self) -> _Indices: ...
    def run(self, scans: bool, cancel: CancelFlag, start: int, stop: int) -> None: ...
    def scan_share(self, share: int, shares: int, cancel: CancelFlag) -> tuple[_Floats, _Indices]: ...
    def scan_points(
        self, points: _Array, first_row: int, by_row: bool, cancel: CancelFlag
    ) -> tuple[_Floats, _Indices]: ...
    def on_sample(self, sample: Snapshot, k: int) -> Job: ...
    def walk_work(self, samples: int, most_each: float, most_in_all: float) -> _Floats: ...

class Plan:
    scans: bool
    most_neighbours: int
    budget: int
    def __init__(self, scans: bool, most_neighbours: int, budget: int, uses: int = ...) -> None: ...

class Versions:
    is_changing: bool
    snapshot: Snapshot
    def offer(self, old: Snapshot, new: Snapshot) -> None: ...
    def commit(self, new: Snapshot, writes: Any = ()) -> None: ...

class Searchable(Versions):
    d: int
    plans: dict[int, Plan]
    sole_plan: Plan | None
    def __init__(self, snapshot: Snapshot, d: int, sole_plan: Plan | None, plans: dict[int, Plan]) -> None: ...
    def job(
        self,
        Q: Any,
        collector: str,
        k: int = 0,
        bounds: Any = ...,
        exclude: Any = None,
        keeps_ties: bool = False,
        snapshot: Snapshot | None = None,
    ) -> Job: ...
    def run(self, job: Job, workers: Any, progress: bool) -> None: ...
    def nearest(
        self, Q: Any, k: Any, max_distance: Any, exclude: Any, workers: Any, progress: bool
    ) -> tuple[_Floats, _Indices]: ...
    def within(self, Q: Any, r: Any, exclude: Any, collector: str, workers: Any, progress: bool) -> Neighborhoods: ...
    def add_quickly(self, X: Any) -> int | _Indices | None: ...
    def count(self, Q: Any, r: Any, exclude: Any, workers: Any, progress: bool) -> _Indices: ...

class Queryable:
    def __init__(self, table: Searchable) -> None: ...
    def query(
        self,
        Q: ArrayLike,
        k: int = 1,
        *,
        max_distance: ArrayLike = ...,
        exclude: ArrayLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> tuple[_Floats, _Indices]: ...
    def query_radius(
        self,
        Q: ArrayLike,
        r: ArrayLike,
        *,
        sort: bool = True,
        exclude: ArrayLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Neighborhoods: ...
    def add(self, X: ArrayLike) -> Any: ...
    def count_radius(
        self,
        Q: ArrayLike,
        r: ArrayLike,
        *,
        exclude: ArrayLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> _Indices: ...

class Prepared:
    ready: dict[str, tuple[OwnedVoters, object]]

class Predictor:
    name: str
    def __init__(self, name: str) -> None: ...
    def make_job(
        self, table: Searchable, Q: Any, k: Any, weights: Any, ties: Any, max_distance: Any, exclude: Any
    ) -> Job: ...
    def predict(
        self,
        tree: Queryable,
        y: Any,
        Q: Any,
        k: Any,
        weights: Any,
        ties: Any,
        max_distance: Any,
        exclude: Any,
        default: Any,
        workers: Any,
        progress: bool,
    ) -> Any: ...

def answer_of(poll: OwnedPoll) -> Any: ...
def is_votable(values: Any, n: int) -> bool: ...
def round_sums(totals: _Array) -> _Floats: ...
def boxes_of(built: OwnedIndex, cancel: CancelFlag, fragments: _Indices) -> _Floats: ...
def midpoint_cut(built: OwnedIndex, box: _Floats, depth: int) -> tuple[int, float] | None: ...
def scratch_for_stretches(built: OwnedIndex, count: int) -> _Array: ...
def cut_fragments(
    built: OwnedIndex, cuts: list[Any], cancel: CancelFlag, fragments: _Indices, scratch: _Array
) -> _Indices: ...
def copy_fragments(built: OwnedIndex, column: int, scratch: _Array, back: bool, moves: _Indices) -> None: ...
def cpuid(leaf: int) -> list[int]: ...
def peak(points: _Array) -> float: ...
def table_of(tree: object) -> Searchable: ...
def cuts_of(source: OwnedIndex) -> list[tuple[int, int, float, bool, bool]]: ...
def leaves_of(source: OwnedIndex, fewest_copies: int = 0) -> list[tuple[int, int]]: ...
def halves_of(source: OwnedIndex, number: int) -> tuple[int, int | None, int | None] | None: ...
def half_cube_width(source: OwnedIndex, start: int, stop: int) -> float: ...
def fallbacks_taken(job: Job, scans: bool) -> tuple[int, int, int, int]: ...
def spots_walked(job: Job) -> _Array: ...
def keys_and_thresholds(job: Job, working: _Array) -> _Floats: ...
def is_table(points: Any) -> bool: ...
def build_index(
    metric: OwnedMetric,
    recipe: Recipe,
    points: _Array,
    chosen: _Array | None = None,
    rows: _Array | None = None,
    team: Any = None,
) -> OwnedIndex: ...
def new_tail(metric: OwnedMetric, room: int, by_row: bool) -> OwnedIndex: ...
