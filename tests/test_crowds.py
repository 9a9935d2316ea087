"""Queries that share a walk, in packets or in a vicinity; and threads that share a build or an order."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_cases import FLAWS, SHAPES, check_pairs
from scipy import spatial

import fastknn
from fastknn import scipy
from fastknn._index import OWN_ROWS, table_of
from fastknn._kernels import engine

METRICS = [{}, {"p": 1}, {"p": np.inf}, {"feature_weights": [3, 0.1, 1]}, {"metric": "cosine"}, {"metric": "earth"}]


def shared_share(tree, Q, collector, k=0, bound=np.inf, exclude=None):
    job = table_of(tree).job(Q, collector, k, bound, exclude)
    return engine.fallbacks_taken(job, False)[2] / len(job)


def usable(points, options):
    if options.get("metric") == "earth":
        return np.c_[np.clip(points[:, 0], -90, 90), points[:, 1]].astype(points.dtype)
    return points + (options.get("metric") == "cosine") * ~points.any(axis=1, keepdims=True)


def check_crowd(rng, X, Q, options, changes):
    """With a bound, a mask, missing queries and, after `changes`, several parts and removed rows."""
    n, present = len(X), np.ones(len(X), bool)
    tree = fastknn.build(X[: n - 70 * changes], **options, missing="skip")
    if changes:
        for point in X[n - 70 :]:
            tree.add(point)
        present = rng.random(n) < 0.9
        tree.remove(~present)
    table = np.where(present, oracle.all_distances(X, Q, **options), np.nan)
    Q, table[5] = Q.copy(), np.nan
    Q[5] = np.nan
    edges, exclude = np.sort(table)[:, 6], rng.random(n) < 0.3
    radius = np.nanquantile(edges, 0.5, method="lower")
    for k in (1, 2, int(rng.choice([7, 38]))):
        oracle.assert_same(tree.query(Q, k), oracle.nearest(table, k))
    for bound in (radius, np.nan_to_num(edges, posinf=np.inf)):
        found = tree.query(Q, 9, max_distance=bound, exclude=exclude)
        oracle.assert_same(found, oracle.nearest(table, 9, bound, ~exclude))
    found = tree.query_radius(Q, radius, exclude=exclude)
    assert_array_equal(found.indices, np.concatenate([oracle.within(row, radius, ~exclude) for row in table]))
    assert_array_equal(tree.count_radius(Q, radius), (table <= radius).sum(axis=1))
    table = np.where(present & present[:, None], oracle.all_distances(X, X, **options), np.nan)
    oracle.assert_same(tree.query_self(3), oracle.nearest(table, 3, allowed=~np.eye(n, dtype=bool)))
    check_pairs(rng, tree, table, np.nanquantile(np.sort(table)[:, 6], 0.5, method="lower"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("options", [*METRICS, {"boxsize": [1, 0, 0.7]}], ids=str)
def test_against_the_oracle(options, shape):
    rng = np.random.default_rng(list(f"{options}{shape}".encode()))
    d = rng.integers(1, 4) if options.keys() <= {"p"} else 3
    points = SHAPES[shape](rng, (700, d)).astype(float)
    for flaw in rng.choice(FLAWS, rng.choice([0, 0, 1])):
        flaw(rng, points, 450)
    points = points.clip(-1e38, 1e38)
    X, Q = (usable(part.astype(rng.choice(["f4", "f8"])), options) for part in (points[:450], points[450:]))
    check_crowd(rng, X, Q, options | {"leaf_size": int(rng.choice([16, 64]))}, changes=rng.random() < 0.4)


@pytest.mark.parametrize("options", METRICS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dense_queries_share_their_walks(dtype, options, rng):
    X, Q = (usable(rng.random((n, 3)).astype(dtype) + 1, options) for n in (3000, 3000))
    tree = fastknn.build(np.r_[X, X], **options)
    tree.remove(rng.random(6000) < 0.1)
    radius = float(np.median(tree.query(Q, 9)[0][:, -1]))
    assert shared_share(tree, Q, "nearest", 1) > 0.8
    assert shared_share(tree, Q, "nearest", 9, radius, rng.random(6000) < 0.1) > 0.8
    assert shared_share(tree, Q, "within", 0, radius) > 0.8
    assert shared_share(tree, OWN_ROWS, "by_row", 0, radius) > 0.8


def test_sparse_queries_walk_alone_unless_they_lie_together(rng):
    tree, Q = fastknn.build(rng.random((200_000, 3))), rng.random((1000, 3))
    assert shared_share(tree, Q, "nearest", 1) == 0
    assert shared_share(tree, Q / 8, "nearest", 1) > 0.8


@pytest.mark.parametrize("offset", [0, -0.5, -1e-9])
def test_pairs_across_periodic_walls(offset, rng):
    X = rng.integers(0, 64, (1200, 2)) / 64 + offset
    tree = fastknn.build(X, boxsize=1, leaf_size=16)
    assert shared_share(tree, OWN_ROWS, "by_row", 0, 3 / 64) > 0.8
    check_pairs(rng, tree, oracle.all_distances(X, X, boxsize=1), 3 / 64)


@pytest.mark.parametrize("side", [5e-324, 5e-309, 1e-300, 1e300, 1.7e308])
def test_periodic_sides_of_any_size(side, rng):
    X = np.c_[np.arange(100.0), rng.integers(-1, 2, 100) * (side / 2)]
    for radius in (0, 2):
        check_pairs(rng, fastknn.build(X, boxsize=[0, side]), oracle.all_distances(X, X, boxsize=[0, side]), radius)


def test_count_pairs_takes_its_radii_in_any_form():
    tree = fastknn.build([[0], [0], [1], [4]])
    assert_array_equal(tree.count_pairs([np.inf, 0, 3, 0]), np.array([6, 1, 4, 1]), strict=True)
    assert_array_equal(tree.count_pairs(1, [[[0.5]], [[9]]]), np.int64(3), strict=True)
    assert tree.count_pairs([]).shape == (0,)
    assert fastknn.build(np.empty((0, 1))).count_pairs([1]).tolist() == [0]
    for bad in (-1, [1, np.nan], [[1]]):
        with pytest.raises(ValueError, match="r must"):
            tree.count_pairs(bad)


def test_copies_are_counted_whole():
    n = 100_000
    tree = fastknn.build(np.arange(n)[:, None] % 2)
    assert tree.count_pairs([0, 1]).tolist() == [n * (n // 2 - 1) // 2, n * (n - 1) // 2]
    assert_array_equal(tree.count_radius(tree.data, 0), n // 2)


@pytest.mark.parametrize("shape", ["uniform", "copies"])
@pytest.mark.parametrize("d", [2, 20])
def test_weighted_counts_of_a_tree_with_itself(d, shape, rng):
    X, radii = SHAPES[shape](rng, (1500, d)), np.array([0, 0.01, 0.3, 1]) * d**0.5
    weights = 10.0 ** rng.integers(-12, 12, 1500)
    for sides in (weights, (weights, weights[::-1])):
        ours, theirs = scipy.KDTree(X), spatial.KDTree(X)
        assert_allclose(*(tree.count_neighbors(tree, radii, weights=sides) for tree in (ours, theirs)), rtol=1e-10)


@pytest.mark.parametrize("shape", ["uniform", "outliers", "exponential", "copies"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_threads_build_the_tree_that_one_builds(dtype, shape, rng):
    X = SHAPES[shape](rng, (500_000, 3)).astype(dtype)
    one, many = (table_of(fastknn.build(X, workers=workers)).snapshot.parts[0].index for workers in (1, 5))
    assert engine.cuts_of(one) == engine.cuts_of(many)
    oracle.assert_same((one.rows, one.points), (many.rows, many.points))


@pytest.mark.parametrize("options", [{}, {"metric": "earth"}, {"missing": "skip"}], ids=str)
def test_threads_that_share_an_order_give_the_same_answers(options, rng):
    X, Q, y, bounds = rng.random((20_000, 2)), rng.random((80_000, 2)), rng.integers(0, 5, 20_000), rng.random(80_000)
    tree = fastknn.build(X, **options)
    radius = float(np.median(tree.query(Q[:99])[0]))
    if "missing" in options:
        Q[77] = np.nan

    def answers(workers):
        yield from tree.query(Q, 2, max_distance=bounds * 4 * radius, workers=workers)
        yield fastknn.classify(tree, y, Q, default=-1, workers=workers)
        yield tree.query_radius(Q, radius, workers=workers).indices
        yield tree.count_pairs([radius], Q, workers=workers)

    oracle.assert_same(answers(4), answers(1))
