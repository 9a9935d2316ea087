"""The inequalities of space/bounds.pxi, on rows that are built to make each rounding go the worst way."""

import numpy as np
import pytest

import fastknn
from fastknn._index import table_of
from fastknn._kernels import engine

U = 2.0**-24
ROWS = 4000
dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])
powers = pytest.mark.parametrize("p", [1, 2, np.inf, 1.01, 3, 2e6])


def assert_bounds_hold(X, q, **options):
    """Also with the query among the rows: from outside their box it is measured another way, with smaller keys."""
    assert_bounds_hold_for(X, q, options)
    with np.errstate(over="ignore"):
        inside = np.array([q], X.dtype)
    if np.isfinite(inside).all():
        assert_bounds_hold_for(np.vstack([X, inside]), q, options)


def assert_bounds_hold_for(X, q, options):
    table = table_of(fastknn.build(X, **{"algorithm": "kd_tree"} | options))
    working = table.metric.embed(np.array([q]), 1)
    columns = engine.keys_and_thresholds(table.job(np.zeros((1, table.d)), "nearest", 2), working)
    distances, keys, by_distance, by_key, certain = columns[:, np.argsort(columns[0])]
    last_as_near = np.searchsorted(distances, distances, "right") - 1
    largest_as_near = np.maximum.accumulate(keys)[last_as_near]
    least_farther = np.append(np.minimum.accumulate(keys[::-1])[::-1], np.inf)[last_as_near + 1]
    assert (largest_as_near <= by_distance).all()
    assert (largest_as_near <= by_key).all()
    assert (least_farther > certain).all()


def near_one(rng, shape, ulps):
    return 1 + rng.uniform(0, ulps * U, shape)


@dtypes
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("d", [2, 3, 32, 70])
def test_sums_that_round_one_way_at_every_step(d, p, dtype, rng):
    """After a first term of 1, a term of just under u is lost, and one of just over u counts double."""
    terms = U * rng.choice([0.999, 1.001], (ROWS, 1)) * np.ones(d)
    terms[:, 0], terms[:, -1] = 1, rng.uniform(0, 4 * U, ROWS)
    assert_bounds_hold((terms ** (1 / p)).astype(dtype), np.zeros(d), p=p)


@pytest.mark.parametrize("p", [1, 2])
def test_sums_in_lanes_that_round_one_way_at_every_step(p, rng):
    """The same, in the one lane that has the large term."""
    terms = U * rng.choice([0.999, 1.001], (500, 1)) * (np.arange(1600) % 16 == 0)
    terms[:, 0], terms[:, -1] = 1, rng.uniform(0, 4 * U, 500)
    assert_bounds_hold((terms ** (1 / p)).astype(np.float32), np.zeros(1600), p=p, algorithm="brute")


@dtypes
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_directions_closer_than_the_stored_type_can_tell(algorithm, dtype, rng):
    q = np.ones(64)  # its unit vector is exact, so the query adds no slack
    X = rng.uniform(1, 2, (ROWS, 1)) * (1 + rng.normal(0, 3 * np.finfo(dtype).eps, (ROWS, 64)))
    assert_bounds_hold(X.astype(dtype), q, metric="cosine", algorithm=algorithm)


@dtypes
@powers
@pytest.mark.parametrize("weighted", [False, True])
def test_gaps_that_are_rounded(weighted, p, dtype, rng):
    """Just above a power of two, a rounding is at its largest."""
    for _ in range(20):
        weights = near_one(rng, 2, 5000) if weighted and p < np.inf else None
        X = near_one(rng, (300, 2), 200) * [1, 1e-9]
        assert_bounds_hold(
            X.astype(dtype), -rng.uniform(0, 9 * U, 2).astype(dtype) * [1, 0], p=p, feature_weights=weights
        )


@pytest.mark.parametrize("p", [1.01, 1.5, 3, 11.5, 2e6])
@pytest.mark.parametrize("d", [2, 8, 40])
def test_rough_powers(d, p, rng):
    """The errors of equal gaps do not average out."""
    X = rng.uniform(0.3, 1, (10 * ROWS, 1)).repeat(d, axis=1)
    X[:, 0] = 1
    X = rng.uniform(1, 2, (len(X), 1)) * X / (X**p).sum(axis=1, keepdims=True) ** (1 / p)
    assert_bounds_hold(X, np.zeros(d), p=p)


@dtypes
@powers
def test_keys_that_underflow_and_overflow(p, dtype, rng):
    span = 36 if dtype is np.float32 else 300
    extremes = rng.random((ROWS, 3)) * 10 ** rng.uniform(-span, span, (ROWS, 1))
    assert_bounds_hold(np.r_[rng.random((4 * ROWS, 3)), extremes].astype(dtype), np.zeros(3), p=p)


@powers
def test_distances_that_underflow_and_overflow(p, rng):
    weights = None if p == np.inf else [0.3, 1.7, 0.9]
    assert_bounds_hold(rng.integers(0, 300, (ROWS, 3)) * 5e-324, np.zeros(3), p=p, feature_weights=weights)
    assert_bounds_hold(rng.random((ROWS, 3)) * 1.7e308, np.full(3, -5e307), p=p, feature_weights=weights)


@powers
@pytest.mark.parametrize("offset", [1, 1e4, 1e39])
def test_queries_that_float32_cannot_hold(offset, p, rng):
    X = (min(offset, 1e36) * near_one(rng, (ROWS, 3), 300)).astype(np.float32)
    assert_bounds_hold(X, offset * near_one(rng, 3, 300), p=p)


@dtypes
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("height", [1e2, 1e5, 1e7, 1e13])
@pytest.mark.parametrize("weights", [None, [0.3, 1.7, 0.9]], ids=str)
def test_far_queries(weights, height, p, dtype, rng):
    X = (rng.random((ROWS, 3)) * [1, 1, rng.choice([0, 1 / height])]).astype(dtype)
    for q in [0.5, 0.5, height], [-height, 0.3 * height, 0.1]:
        assert_bounds_hold(X, q, p=p, feature_weights=weights)


@pytest.mark.parametrize("p", [1, 2])
def test_far_queries_whose_distances_overflow(p, rng):
    assert_bounds_hold(rng.random((ROWS, 3)) * 1e300, np.full(3, 1.7e308), p=p)


@pytest.mark.parametrize("metric", ["haversine", "earth"])
def test_places_closer_than_their_unit_vectors_can_tell(metric, rng):
    assert_bounds_hold(0.7 + rng.uniform(0, 1e-14, (ROWS, 2)), [0.7, 0.7], metric=metric)
    assert_bounds_hold(rng.uniform(-1.5, 1.5, (ROWS, 2)), [0.7, 0.7], metric=metric)


def test_cosines_whose_squares_underflow(rng):
    assert_bounds_hold(np.c_[np.ones(ROWS), rng.random((ROWS, 2)) * 1e-160], [1.0, 0, 0], metric="cosine")


@powers
def test_gaps_across_a_periodic_wall(p, rng):
    assert_bounds_hold(
        rng.choice([-1, 0, 1], (ROWS, 2)) + rng.normal(0, 1e-14, (ROWS, 2)), [1e-15, -1.0], p=p, boxsize=1
    )
