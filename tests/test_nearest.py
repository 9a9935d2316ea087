"""`nearest` gives the bits and the errors of `build` and `query`; so does a scan that threads split by rows."""

import tracemalloc

import numpy as np
import oracle
import pandas as pd
import pytest
from random_cases import METRICS, draw

import fastknn
from fastknn._runtime import threads


@pytest.fixture
def eager_threads(monkeypatch):
    monkeypatch.setattr(threads, "SECONDS_PER_THREAD", 1e-12)


@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_random_cases(metric, rng, eager_threads):
    for dtype in [np.float32, np.float64] * 8:
        X, Q, options = draw(rng, metric, dtype)
        table, k, hidden = oracle.all_distances(X, Q, **options), int(rng.choice([1, 4, 50])), rng.random(len(X)) < 0.3
        oracle.assert_same(fastknn.nearest(X, Q, k, workers=1, **options), oracle.nearest(table, k))
        bounds = np.sort(table)[:, len(X) // 3]
        found = fastknn.nearest(X, Q, k, max_distance=bounds, exclude=hidden, workers=3, **options)
        oracle.assert_same(found, oracle.nearest(table, k, bounds, ~hidden))


@pytest.mark.parametrize("d", [2, 3, 9, 100])
@pytest.mark.parametrize("form", ["f4", "f8", "u1", ">f4", np.asfortranarray, pd.DataFrame, lambda X: X[::-1]])
def test_many_chunks(form, d, rng):
    X = rng.integers(0, 30, (700_000 // d, d)).astype(np.float64)
    X, Q = X.astype(form) if isinstance(form, str) else form(X), 30 * rng.random((1 + d % 7, 2, d))
    oracle.assert_same(fastknn.nearest(X, Q, 7, workers=2), fastknn.build(X).query(Q, 7))


@pytest.mark.parametrize("d", [3, 20])
@pytest.mark.parametrize("options", [{}, {"p": np.inf}, {"metric": "cosine"}], ids=str)
@pytest.mark.parametrize("row", [0, 33_333, 49_999])
def test_errors_are_those_of_build_and_query(row, options, d, rng):
    X = rng.random((50_000, d), np.float32)
    with pytest.raises(ValueError, match=r"Q must be finite.* row 0"):
        fastknn.nearest(X, np.full(d, np.nan), **options)
    with pytest.raises(TypeError, match="k must be"):
        fastknn.nearest(X, X[0], 1.5, **options)
    X[row, -1] = np.nan
    with pytest.raises(ValueError, match=f"X must be finite.* row {row}$"):
        fastknn.nearest(X, X[1], max_distance=0, **options)


@pytest.mark.parametrize(("dtype", "options"), [("f4", {}), ("u1", {}), ("f4", {"metric": "cosine"})])
def test_no_copy_is_made(dtype, options):
    X = np.ones((100_000, 200), dtype)
    tracemalloc.start()
    fastknn.nearest(X, X[:2], 5, workers=2, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6


@pytest.mark.parametrize("m", [1, 9])
def test_threads_split_a_scan_by_rows(m, rng, eager_threads):
    X, Q = rng.integers(0, 3, (5000, 12)), rng.integers(0, 3, (m, 12))
    tree, expected = fastknn.build(X, algorithm="brute"), oracle.nearest(oracle.all_distances(X, Q), 20)
    for workers in (2, 3, 7, 200):
        oracle.assert_same(tree.query(Q, 20, workers=workers), expected)
