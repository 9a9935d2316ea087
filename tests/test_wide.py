"""Wide rows: projections in front of the codes, cosines of points that are kept as given, and narrow types."""

import sys
import tracemalloc

import numpy as np
import oracle
import pytest
import random_cases
from numpy.testing import assert_array_equal

import fastknn
from fastknn._index import costs, projection, table_of
from fastknn._kernels import engine

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def low_rank(rng, n, d, rank=5, noise=0.01):
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + rng.normal(0, noise, (n, d))


def is_projected(tree):
    return isinstance(table_of(tree).snapshot.parts[0].codes, engine.ProjectedCodes)


def projections_taken(tree, Q):
    return engine.fallbacks_taken(table_of(tree).job(Q, "nearest", 3), True)[3]


@pytest.fixture
def always_projects(monkeypatch):
    eager = {"NARROWEST_PROJECTED": 128, "SCANS_BEFORE_CODES": 0, "SCANS_BEFORE_PROJECTION": 0}
    for name, value in (eager | {"PROJECTION_TRIAL_SECONDS": 0, "MOST_PASSING_PROJECTION": 1}).items():
        monkeypatch.setattr(costs, name, value)


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"p": 3}, {"feature_weights": np.arange(1, 132)}], ids=len
)
@dtypes
def test_a_projection_changes_no_answer(options, dtype, always_projects, rng):
    X, Q = np.split(low_rank(rng, 1509, 131).astype(dtype), [1500])
    X[::50] *= 5  # clipped
    Q[-1] *= 30
    options = options | {"algorithm": "brute"}
    random_cases.check_searches(rng, X, Q, options)
    tree = fastknn.build(X, **options)
    oracle.assert_exact(tree, X, Q[0:1], 3, **options)
    assert projections_taken(tree, Q) > 0
    tree.remove(range(0, 1500, 7))
    tree.add(Q[:2])
    allowed = np.r_[np.arange(1500) % 7 > 0, True, True]
    oracle.assert_same(
        tree.query(Q, 5), oracle.nearest(oracle.all_distances(np.r_[X, Q[:2]], Q, **options), 5, allowed=allowed)
    )


@pytest.mark.parametrize("shape", random_cases.SHAPES)
def test_a_projection_of_any_shape(shape, always_projects, rng):
    X, Q = np.split(random_cases.SHAPES[shape](rng, (706, 140)).astype(np.float64), [700])
    random_cases.check_searches(rng, X, Q, {"algorithm": "brute"})


@pytest.mark.parametrize("flaw", random_cases.FLAWS, ids=lambda flaw: flaw.__name__)
def test_a_projection_of_each_patch(flaw, always_projects, rng, monkeypatch):
    monkeypatch.setattr("fastknn._index.planner.Planner._walk_seconds", lambda *_: 1.0)
    points = low_rank(rng, 1006, 128)
    flaw(rng, points, 1000)
    random_cases.check_searches(rng, points[:1000], points[1000:], {})


@pytest.mark.parametrize("kind", ["the data's own", "all alike", "random"])
def test_any_directions_keep_every_row_within_a_radius(kind, always_projects, rng, monkeypatch):
    """On a line that the directions contain, the projection is as long as the distance, so no pad is spare."""
    line = rng.choice([-1, 1], 128)
    directions = {
        "the data's own": np.linalg.qr(np.c_[line, rng.normal(size=(128, 14))])[0].T,
        "all alike": np.tile(line, (15, 1)),
        "random": rng.normal(size=(15, 128)),
    }[kind]
    monkeypatch.setattr(projection, "_leading_directions", lambda *_: directions)
    X, Q = np.split(rng.random((2040, 1)) * line, [2000])
    tree, table = fastknn.build(X, algorithm="brute"), oracle.all_distances(X, Q)
    radii = np.sort(table)[np.arange(len(Q)), rng.integers(1500, size=len(Q))]
    assert [tree.count_radius(q, r) for q, r in zip(Q, radii, strict=True)] == (radii >= table.T).sum(axis=0).tolist()
    assert is_projected(tree)


def test_the_stretch_of_directions_is_bounded_and_close(rng):
    near_orthogonal = np.rint(500 * np.linalg.qr(rng.normal(size=(400, 47)))[0].T)
    for directions, looseness in (near_orthogonal, 1.02), (rng.integers(-45, 46, (15, 20)), 2), (np.ones((3, 9)), 2):
        assert 1 <= projection.stretch_of(directions) / np.linalg.norm(directions, 2) < looseness


def test_only_a_long_job_on_suitable_rows_gets_a_projection(rng, monkeypatch):
    monkeypatch.setattr(costs, "CODED_SCAN_SECONDS", 1e-11)
    suitable = low_rank(rng, 6000, 256, 20).astype(np.float32)
    for X, m, projects in (suitable, 10, False), (suitable, 2000, True), (rng.random((6000, 256)), 2000, False):
        tree = fastknn.build(X, algorithm="brute")
        tree.query(X[:m], 5)
        assert is_projected(tree) == projects


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree"])
@pytest.mark.parametrize("d", [40, 257])
def test_a_cosine_tree_is_not_much_larger_than_its_points(d, algorithm, always_projects, rng):
    X = low_rank(rng, 8000, d, 30).astype(np.float32)
    tree = fastknn.build(X, metric="cosine", algorithm=algorithm)
    tree.query(X[:300], 10)
    assert sys.getsizeof(tree) < 1.7 * X.nbytes
    assert_array_equal(tree.data, X, strict=True)


@dtypes
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_cosines_of_rows_of_every_length(algorithm, dtype, rng):
    span = np.finfo(dtype)
    lengths = 2.0 ** rng.integers(span.minexp - span.nmant + 3, span.maxexp - 10, (600, 1))
    X = (rng.uniform(0.5, 1, (600, 37)) * rng.choice([-1, 1], (600, 37)) * lengths).astype(dtype)
    options = {"metric": "cosine", "algorithm": algorithm}
    random_cases.check_searches(rng, X, X[:9], options)
    for m in 1, 9:
        oracle.assert_same(fastknn.nearest(X, X[:m], 5, **options), fastknn.build(X, **options).query(X[:m], 5))


@dtypes
def test_multiples_of_a_row_tie_and_keep_their_values(dtype, rng):
    X = (rng.integers(1, 9, (4, 50))[rng.integers(4, size=900)] * rng.integers(1, 4, (900, 1))).astype(dtype)
    tree = fastknn.build(X[:0], metric="cosine", algorithm="kd_tree")
    for part in np.split(X, 3):
        tree.add(part)
    oracle.assert_exact(tree, X, X[:9], 300, metric="cosine")
    assert (tree.query_self(100)[0] == 0).all()
    assert_array_equal(tree.data, X, strict=True)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 777, 1999])
def test_a_wide_row_without_a_direction_is_named(row, value, rng):
    X = rng.random((2000, 100), np.float32)
    X[row] = value
    for algorithm in "brute", "kd_tree":
        with pytest.raises(ValueError, match=f"row {row}"):
            fastknn.build(X, metric="cosine", algorithm=algorithm)
    with pytest.raises(ValueError, match=f"row {row}"):
        fastknn.nearest(X, np.ones(100), metric="cosine")


@pytest.mark.parametrize("dtype", ["u1", "i1", "f2", "?", ">i2", "u2"])
@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "kd_tree"}, {"metric": "cosine"}, {"boxsize": 9}, {"missing": "skip"}], ids=str
)
@pytest.mark.parametrize("d", [3, 70])
def test_narrow_types_answer_as_float32(d, options, dtype, rng):
    X = np.asfortranarray(np.c_[np.ones(3000), rng.integers(0, 100, (3000, d - 1))].astype(dtype))[::-1]
    tree, widened = fastknn.build(X, **options), X.astype(np.float32)
    oracle.assert_same(tree.query(X[:9], 4), fastknn.build(widened, **options).query(widened[:9], 4))
    assert_array_equal(tree.data, widened, strict=True)


def test_a_bad_float16_is_named():
    X = np.ones((3000, 70), np.float16)
    X[2500, 3] = np.inf
    with pytest.raises(ValueError, match="row 2500"):
        fastknn.build(X)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_a_narrow_type_is_widened_only_into_the_index(dtype, rng):
    X = rng.integers(0, 256, (10_000, 200)).astype(dtype)
    tracemalloc.start()
    fastknn.build(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * 4 * X.size
