"""Every search, metric and dtype against the oracle. These run once per instruction set."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from random_cases import METRICS, SHAPES, check_searches, draw

import fastknn

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])
seeds = st.integers(0, 2**32)


@dtypes
@pytest.mark.parametrize("metric", METRICS, ids=str)
@settings(max_examples=30)
@given(seed=seeds)
def test_random_cases(metric, dtype, seed):
    rng = np.random.default_rng(seed)
    check_searches(rng, *draw(rng, metric, dtype))


@dtypes
@pytest.mark.parametrize("p", [1, 2, 2.5, np.inf])
@settings(max_examples=30)
@given(data=st.data(), d=st.integers(1, 9), seed=seeds)
def test_any_finite_values(p, dtype, data, d, seed):
    def points(dtype, most):
        values = st.floats(allow_nan=False, allow_infinity=False, width=np.finfo(dtype).bits)
        return data.draw(arrays(dtype, st.tuples(st.integers(1, most), st.just(d)), elements=values))

    X, Q = points(dtype, 80), points(data.draw(st.sampled_from([np.float32, np.float64])), 8)
    for algorithm in ("kd_tree", "brute"):
        check_searches(np.random.default_rng(seed), X, Q, {"p": p, "algorithm": algorithm, "leaf_size": 3})


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=8)
@given(seed=seeds, p=st.sampled_from([1, 2, 2, 1.5, 4, 12, np.inf]), d=st.sampled_from([5, 16, 50]))
def test_byte_codes_drop_no_neighbour(shape, seed, p, d):
    rng = np.random.default_rng(seed)
    points = SHAPES[shape](rng, (720, d)).astype(rng.choice([np.float32, np.float64]))
    check_searches(rng, points[:707], points[707:], {"p": p, "algorithm": "brute"})


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [2, 3, 6])
def test_large_batches_on_deep_trees(shape, d, rng):
    """Sorted batches guess their bounds, and threads split them; one query at a time does neither."""
    points = SHAPES[shape](rng, (23_000, d)).astype(np.float32 if d == 3 else np.float64)
    X, Q = points[:20_000], points[20_000:]
    tree, table = fastknn.build(X, algorithm="kd_tree", workers=3), oracle.all_distances(X, Q[::150])
    for k in (1, 7, 200):
        found = tree.query(Q, k, workers=3)
        oracle.assert_same([part[::150] for part in found], oracle.nearest(table, k))
        oracle.assert_same(
            [part[::29] for part in found], map(np.array, zip(*(tree.query(q, k) for q in Q[::29]), strict=True))
        )


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_saturated_codes_in_many_columns(p, rng):
    X = rng.choice([0, 255], (40, 16_384)).astype(np.uint8)
    X[:2] = [[0], [255]]
    oracle.assert_exact(fastknn.build(X, p=p, algorithm="brute"), X, X[:8], 3, p=p)
