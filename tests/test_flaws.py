"""Flawed data gets the oracle's answer, by the path that is meant for it, and at the cost of clean data."""

import numpy as np
import oracle
import pytest
import random_cases

import fastknn
from fastknn._index import radius, table_of
from fastknn._kernels import engine

N, M, K = 6000, 40, 5


def flawed(flaw, d, rng, n=N, m=M):
    points = rng.random((n + m, d))
    flaw(rng, points, n)
    return points[:n], points[n:]


def fallbacks(tree, Q, scans):
    return engine.fallbacks_taken(table_of(tree).job(Q, "nearest", K), scans)


def rows_looked_at(tree, Q):
    return np.mean([len(tree.trace(q, K).rows) for q in Q])


@pytest.mark.parametrize("flaw", random_cases.FLAWS, ids=lambda flaw: flaw.__name__)
@pytest.mark.parametrize("d", [3, 14, 40])
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_each_flaw_in_a_table_large_enough_for_every_path(flaw, d, p, rng):
    X, Q = flawed(flaw, d, rng, 3500, 70)
    random_cases.check_searches(rng, X, Q, {"p": p})


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("Q", [[[0.5, 0.5, 1e4]], [[4e5, 5e6, 0.5]]], ids=["off a plane", "other units"])
def test_far_queries_keep_their_keys(Q, p, rng):
    X = rng.random((N, 3)) * [1, 1, 1e-9]
    tree = fastknn.build(X, p=p)
    oracle.assert_exact(tree, X, Q, K, p=p)
    assert rows_looked_at(tree, Q) < N / 10
    assert fallbacks(tree, np.array(Q), False)[0] == 0


@pytest.mark.parametrize("options", [{}, {"p": 1}, {"p": 3}, {"p": np.inf}, {"boxsize": [1, 1, 1e40]}], ids=str)
@pytest.mark.parametrize("height", [1e6, 1e36])
def test_keys_that_fail_give_way_to_float64(height, options, rng):
    """At the greater height every row ties, so the first rows win."""
    X, Q = rng.random((4 * N, 3)), rng.random((8, 3))
    X[:, 2] = rng.choice([-height, height], len(X))
    tree = fastknn.build(X, **options)
    oracle.assert_exact(tree, X, Q, K, **options)
    assert fallbacks(tree, Q, False)[0] > 0
    assert rows_looked_at(tree, Q) < len(X) / 10
    edges = tree.query(Q, 3000)[0][:, -1]
    assert tree.count_radius(Q, edges).tolist() == (edges >= oracle.all_distances(X, Q, **options).T).sum(0).tolist()


def test_fill_values_do_not_set_the_scale(rng):
    X, Q = rng.random((2, N, 3), np.float32)
    X[::3, 2] = 9.96921e36
    assert fallbacks(fastknn.build(X), Q, False)[0] == 0


@pytest.mark.parametrize("p", [2, 3])
def test_blind_codes_give_way_to_float_tiles(p, rng):
    X, Q = rng.random((4 * N, 20)), rng.random((M, 20))
    X[:, 0] = np.arange(len(X)) % 2 * 1e4
    tree = fastknn.build(X, p=p, algorithm="brute")
    oracle.assert_exact(tree, X, Q[:8], K, p=p)
    assert fallbacks(tree, Q, True)[1] > 0


@pytest.mark.parametrize("flaw", [random_cases.heavy_tail, random_cases.zero_rows], ids=lambda flaw: flaw.__name__)
def test_codes_adapt_to_their_part_of_the_data(flaw, rng):
    X, Q = flawed(flaw, 48, rng, N, 2000)
    tree = fastknn.build(X)
    oracle.assert_same([part[:M] for part in tree.query(Q, K)], oracle.nearest(oracle.all_distances(X, Q[:M]), K))
    assert len(table_of(tree).snapshot.parts[0][1]) > 1


def test_codes_of_extreme_scales(rng):
    X = rng.random((1000, 8)) * np.where(np.arange(1000) % 20, 1e-300, 1e12)[:, None]
    for p in (1, 2, np.inf):
        oracle.assert_exact(fastknn.build(X, p=p, algorithm="brute"), X, X[:16], 3, p=p)


def test_copies_cost_as_much_as_one_point(rng):
    X = rng.random((300, 3))[rng.integers(300, size=N)]
    assert rows_looked_at(fastknn.build(X), X[:M]) < 3 * K


def test_a_tree_is_built_for_the_job_that_it_pays_for(rng):
    X, Q = rng.random((2, 20_000, 24))
    jobs = {
        "ordinary": lambda tree: tree.query(Q[:2000]),
        "near copies": lambda tree: tree.query(X[rng.integers(len(X), size=5000)] + 1e-5),
        "tight bound": lambda tree: tree.query(Q[:2000], max_distance=1e-3),
        "close pairs": lambda tree: tree.query_pairs(1e-6),
        "single calls": lambda tree: [tree.query_radius(q, 1e-3) for q in Q[:3000]],
    }
    for name, job in jobs.items():
        tree = fastknn.build(X)
        job(tree)
        assert table_of(tree).snapshot.parts[0].index.has_tree == (name != "ordinary"), name
        oracle.assert_exact(tree, X, Q[:3], K)


def test_unscaled_columns(rng):
    X, Q = rng.random((2, N, 20)) * rng.permutation(np.geomspace(1, 1e6, 20))
    for p in (1, 2, 3, np.inf):
        oracle.assert_exact(fastknn.build(X, p=p, algorithm="kd_tree"), X, Q[:9], K, p=p)


def test_bounded_queries_that_miss(rng):
    X, Q = rng.random((500, 3)), rng.uniform(-1, 2, (2000, 3))
    bounds, table = rng.uniform(0, 0.4, len(Q)), oracle.all_distances(X, Q)
    tree = fastknn.build(X)
    oracle.assert_same(tree.query(Q, 2, max_distance=bounds), oracle.nearest(table, 2, bounds))
    assert list(map(len, tree.query_radius(Q, bounds))) == (bounds >= table.T).sum(axis=0).tolist()
    Q[7] = [50, np.nan, 0]
    with pytest.raises(ValueError, match="row 7"):
        tree.query(Q, max_distance=0.1)


@pytest.mark.parametrize(
    ("d", "m", "share", "gathers"), [(3, 10, 0.5, False), (3, 3000, 0.995, True), (60, 300, 0.9, True)]
)
def test_a_mask_is_gathered_only_if_that_pays(d, m, share, gathers, rng):
    X, Q, hidden = rng.random((3 * N, d)), rng.random((m, d)), rng.random(3 * N) < share
    table = table_of(fastknn.build(X))
    job = table.job(Q, "nearest", K, exclude=hidden)
    table.stream(job, lambda block: None, 1)
    assert (job.hidden is None) == gathers
    found = table.nearest(Q, K, np.inf, hidden, 1, False)
    oracle.assert_same([part[:9] for part in found], oracle.nearest(oracle.all_distances(X, Q[:9]), K, allowed=~hidden))


def test_a_masked_search_that_is_counted_meanwhile_leaves_the_tree_whole(rng, monkeypatch):
    monkeypatch.setattr(radius._Blocks, "_seems_to_fit", lambda _: False)
    X = rng.random((4000, 8))
    tree = fastknn.build(X)
    for r in np.linspace(0.1, 0.6, 6):
        tree.query_radius(X, r, exclude=np.arange(len(X)) % 3 == 0)
    assert tree.query(X)[1].ravel().tolist() == list(range(len(X)))
