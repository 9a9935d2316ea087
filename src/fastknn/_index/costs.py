"""Every constant behind a choice of tree or scan, of layout, or of how many threads. None can change an answer.

Times are seconds on one core of a Zen 5, and matter only in ratios and to size a team of threads. The source of each is
a class of benchmarks/suite.py, or "grid" for `python -m benchmarks.auto_choice`.
"""

from .._kernels import ISA, engine

# What to build.
ALWAYS_WALKED_COLUMNS = 6  # grid: no scan wins up to here
QUICKLY_WALKED_VALUES = 6000  # grid: planning a short job costs more than any walks of so few
ALWAYS_BUILT_COLUMNS = 8  # grid: a tree wins for most data
ALWAYS_BUILT_VALUES = 1 << 17  # grid: it builds in less time than a trial takes
WIDEST_BY_COLUMN = 32  # WideShapes: wider trees are stored by row, where one point costs few cache lines
NARROWEST_BY_ROW = 8  # WideShapes: a scan reads single survivors, which fill half a vector from here on
NARROWEST_GATHERED = 13  # Libraries.time_build: from here on, moving every column costs more than gathering one
WIDE_LEAF_FACTOR = 2  # Flaws: for those, a box costs as much as 32 points
PIECES_PER_THREAD = 3  # Threads: evens out a build
HELPED_ROWS = 2_000_000  # Threads: rows times helpers from which cutting together repays moving the fragments

# Trying a tree on a sample.
TRIAL_SHARE = 0.5  # Flaws: scans must cost this share of a tree; on flawed data they cost more than is estimated
TRIAL_SECONDS = 1e-3  # Flaws: and this much more, of which a trial itself takes a fifth
SAMPLE_SHARE = 16  # grid: a wide tree is first tried on one row in this many,
SMALLEST_SAMPLE = 1000  # and on no fewer rows,
SAMPLE_LEAF_SIZE = 16  # in small leaves, so that it is about as deep as the whole
MOST_SAMPLE_VISITED = 0.35  # grid: a sample tree that visits a larger share of its rows never led to a winning one
NEAR_COPY_PROBES = 128  # Flaws, near copies: about eight have their row in the sample
NEAR_COPY_ROWS = 200  # the work, in rows, of a walk that goes straight to its answer
LEAST_NEAR_COPY_SHARE = 0.3  # of the queries

# Patches of codes. The source is Flaws.
SMALLEST_PATCH = 128  # rows; also what a patch costs a query, in rows of codes
SMALLEST_SAMPLE_PATCH = 32
PAIRS_IN_SMALLEST_PATCH = 4
BLIND_CUBE_GAPS = engine.CODE_STEPS / 2  # codes pass most rows once a step is half the mean gap between neighbours
BLIND_ROW_COST = 4  # a row of a float tile, in rows of codes
HARMLESS_BLINDNESS = 0.05  # no cut is tried below it
PATCH_SAVING = 0.8  # a cut must bring the cost down to this share, which sampling noise does not

# A projection in front of the codes. The source is Images.
NARROWEST_PROJECTED = 256
COLUMNS_PER_PROJECTED_AXIS = 8
PROJECTION_TRIAL_ROWS = 192  # a third of them are not fitted to
PROJECTION_TRIAL_AXES = 31
PROJECTION_TRIAL_SECONDS = 1e-6  # per column
PROJECTION_TRIAL_SHARE = 0.03  # of what the scans have cost, or are about to
PROJECTION_FITTED_ROWS = 512
MOST_PASSING_PROJECTION = 0.22  # of the trial's pairs; where a search breaks even
SCANS_BEFORE_PROJECTION = 1000  # which is about what making it costs, in scans of a batch

# Building, per stored coordinate.
COPY_SECONDS = 1e-9  # Libraries.time_build at d=128
EMBED_SECONDS = 2e-9  # Metrics, cosine
SPHERE_SECONDS = 2e-8  # Earth
CODE_SECONDS = 4e-10  # WideShapes, brute
SCANS_BEFORE_CODES = 6  # which is about what making them costs

# Searching.
WALK_SECONDS = 1.2e-10  # grid: per coordinate that a walk visits
WIDE_WALK_COLUMNS, WIDE_WALK_FACTOR = 64, 0.45  # grid: long rows stream faster
UNCODED_SCAN_SECONDS = 1e-10  # WideShapes: per coordinate
CODED_SCAN_SECONDS = {"avx512": 2.4e-12, "avx2": 6.5e-12, "neon": 6.5e-12, "baseline": 3e-11}[ISA]  # neon is untimed
CODED_ROW_OVERHEAD = 9  # grid: in columns
LONE_SCAN_FACTOR = 3  # Libraries.time_200_single_queries: four queries would share each load
SURVIVOR_SECONDS = 7e-9  # grid: per row that passes the codes
FINALIST_SECONDS = 1.5e-10  # grid: per coordinate of the rows that are left at the end
FINALIST_OVERHEAD = 60  # grid: in columns
CACHED_VALUES = 1 << 19  # grid: in a larger index, these two wait for memory
UNCACHED_WALK_FACTOR, UNCACHED_SURVIVOR_FACTOR = 1.5, 2
HIT_SECONDS = 3e-9  # Ranges: moving one hit to its place in the result
MASK_SECONDS = 2e-9  # Flaws, masks: finding the visible spots, per row
NEIGHBOUR_SECONDS = 1.5e-8  # Libraries: what each neighbour costs a walk
QUERY_SECONDS = 1e-7  # Libraries: what any walk costs

# Probing a job with sample walks. Grid: each keeps the probes under 5% of the work.
PROBES = 8
MOST_PROBES = 32
QUERIES_PER_PROBE = 64
REMEMBERED_QUERIES = 3  # the weight of earlier jobs of a kind
MOST_UNPLANNED_QUERIES = 31
MOST_PLAN_USES = 255
TYPICAL_K = 5  # for a plan that must be made before any job is known

# Running a batch.
LONGEST_RANGE = 1 << 20  # queries that one thread sorts; bounds its memory
RANGES_PER_THREAD = 8  # Threads: evens out the load
FEWEST_SHARING_AN_ORDER = 3  # threads; two lose less by each sorting half of the queries than by ordering them all
ORDERED_LEAVES_PER_RANGE = 3
SHORTEST_ORDERED_RANGE = 2048
SHORTEST_SCAN_RANGE = 256  # Threads: half a full group
LIGHT_NEIGHBOURS = 2048  # Libraries at d=3: about the half millisecond from which a second thread pays
LIGHT_WORK = 8_000_000  # what so many neighbours cost on clean data, with room to spare
CHECKED_AHEAD_SECONDS = 0.05  # a longer job has its queries checked first, so that a bad one fails it at once

# Trees that change. The source is Changes.
TAIL_ROWS = 256  # filtering half of them costs about as much as walking one more tree
PART_RATIO = 8  # of each part's size to the next one's: fewer parts to search, against more rebuilding
LEAST_SHARE_LEFT = 0.7  # of a part's rows, before it is rebuilt without the removed ones
PART_COST = 0.25  # what each further part adds to a search: 0.2 to 0.3 on uniform rows in 3 columns, 0.1 in a crowd
SCANNED_PART_SHARE = 0.2  # of that, for a scan, which reads each row once however they are divided
LONGEST_STALL = 0.4  # the share of a job that rebuilding the largest part may add to it
MERGE_FACTOR = 2  # against a build, for gathering the rows too
MERGE_SECONDS = 4e-5  # of Python, for any merge

# Searching an array once. The source is Once.
STREAM_SECONDS = 1e-10  # per coordinate; each query adds a third of it
MOST_STREAMED_QUERIES = 32  # past this many, codes or a tree pay
STREAMED_VALUES = 1 << 19  # in one task, if they must be converted first


def low_dimensional_walk_seconds(n: int, d: int, k: int) -> float:
    """Libraries: 1.4 times as long for each column past the third."""
    return min((QUERY_SECONDS + NEIGHBOUR_SECONDS * (k or 32)) * 1.4 ** min(d - 3, 30), n * d * 1e-8)


def build_seconds(n: int, d: int) -> float:
    """Libraries.time_build: a copy, and then each level moves the columns or gathers one."""
    return n * (d * COPY_SECONDS + n.bit_length() * min(d, NARROWEST_GATHERED) * 2e-10)


def merge_seconds(n: int, d: int) -> float:
    return MERGE_FACTOR * build_seconds(n, d) + MERGE_SECONDS


def seconds_per_walk_work(n: int, d: int) -> float:
    waiting = 1 if n * d < CACHED_VALUES else UNCACHED_WALK_FACTOR
    return WALK_SECONDS * waiting * (1 if d < WIDE_WALK_COLUMNS else WIDE_WALK_FACTOR)


def coded_scan_seconds(n: int, d: int, k: int, queries: int) -> float:
    """For one query. Each doubling of the rows scanned replaces about half of the k best."""
    per_coordinate = CODED_SCAN_SECONDS * (1 if queries >= 4 else LONE_SCAN_FACTOR)
    survivors = 32 + (k + 1) * (n // (k + 1)).bit_length()
    waiting = 1 if n * d < CACHED_VALUES else UNCACHED_SURVIVOR_FACTOR
    finalists = min(n, 3 * k + 8)
    scan = n * (d + CODED_ROW_OVERHEAD) * per_coordinate
    return scan + survivors * SURVIVOR_SECONDS + finalists * (d + FINALIST_OVERHEAD) * FINALIST_SECONDS * waiting
