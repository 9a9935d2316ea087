"""Weighted votes, bounds and masks, runs of copies, and explanations."""

import pickle
import tracemalloc
from fractions import Fraction

import dask.array as da
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import col

import fastknn
import fastknn.dask
from fastknn import Voters

N = 400
RULES = [{"weights": weights, "ties": ties} for weights in ("uniform", "distance") for ties in ("share", "first")]


def table_with_runs(rng, n=N):
    """Half of the rows are copies of three points, and the others tie in small groups."""
    X = rng.integers(0, 12, (n, 2)).astype(float)
    X[rng.random(n) < 0.5] = 0
    X[~X.any(axis=1)] += rng.integers(0, 3, ((~X.any(axis=1)).sum(), 1))
    return X


def random_weights(rng, n=N):
    return rng.random(n) * 10.0 ** rng.integers(-4, 4, n) * (rng.random(n) < 0.8)


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("k", [1, 6, 45, None])
@pytest.mark.parametrize("queries", ["new", None])
def test_against_exact_fractions(queries, k, rule, algorithm, rng):
    X, y, targets, sample_weight = table_with_runs(rng), rng.integers(0, 4, N), rng.normal(size=N), random_weights(rng)
    Q = rng.integers(-4, 24, (20, 2)) / 2 if queries else None
    tree, gone, exclude = fastknn.build(X, algorithm=algorithm), rng.random(N) < 0.1, rng.random(N) < 0.1
    tree.remove(gone)
    rule = rule | {"k": k, "max_distance": 1.5, "exclude": exclude}
    voters = Voters(y, sample_weight, {0: 0.3, 2: 7})
    exact = [
        Fraction(weight) * Fraction({0: 0.3, 2: 7}.get(label, 1))
        for weight, label in zip(sample_weight, y, strict=True)
    ]

    labels = fastknn.classify(tree, voters, Q, **rule, default=-1)
    classes, shares = fastknn.classify_proba(tree, voters, Q, **rule)
    means = fastknn.regress(tree, Voters(targets, np.array(exact, float)), Q, **rule)
    why = fastknn.explain(tree, voters, Q, **rule)
    for i, distances in enumerate(oracle.all_distances(X, X[:20] if Q is None else Q)):
        allowed = ~gone & ~exclude if queries else ~gone & ~exclude & (np.arange(N) != i) & ~gone[i]
        asked = k, rule["weights"], rule["ties"]
        options = {"row_weights": exact, "bound": 1.5, "allowed": allowed}
        winner, expected = oracle.class_votes(distances, y, *asked, **options)
        assert labels[i] == (-1 if winner is None else winner)
        assert_allclose(shares[i], [expected.get(label, 0 if expected else np.nan) for label in classes], rtol=1e-13)
        assert_allclose(means[i], oracle.mean(distances, targets, *asked, **options), atol=1e-14)
        pairs = oracle.voters(distances, *asked, **options)
        assert why[i].tolist() == [row for row, _ in pairs]
        assert_array_equal(why.distances_of(i), distances[why[i]])
        total = sum(vote for _, vote in pairs)
        assert_allclose(why.votes_of(i), [float(vote / total) if total else np.nan for _, vote in pairs], rtol=1e-13)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_weighted_votes_keep_their_bits_in_any_order_and_layout(weights, rng):
    n = 3000
    X, Q = table_with_runs(rng, n), rng.integers(-2, 12, (200, 2)) / 2
    y, targets, sample_weight = rng.integers(0, 4, n), rng.normal(size=(n, 2)), random_weights(rng, n)

    def voters_in(order):
        return Voters(y[order], sample_weight[order], "balanced"), Voters(targets[order], sample_weight[order])

    def predictions(order, **options):
        tree, (labels, numbers) = fastknn.build(X[order], **options), voters_in(order)
        yield fastknn.classify(tree, labels, Q, 9, weights=weights, default=-1)
        yield fastknn.regress(tree, numbers, Q, 9, weights=weights)
        yield fastknn.classify_proba(tree, labels, Q, 9, weights=weights)[1]
        yield fastknn.classify_proba(tree, labels, None, 9, weights=weights)[1][np.argsort(order)]
        yield fastknn.regress(tree, numbers, None, 9, weights=weights)[np.argsort(order)]
        yield fastknn.select_k(tree, labels, weights=weights, folds=(np.arange(n) % 50)[order]).scores
        yield fastknn.select_k(tree, numbers, weights=weights, scoring="neg_mean_squared_error").scores

    expected = list(predictions(np.arange(n)))
    for options in ({}, {"algorithm": "brute"}, {"split": "cycle", "leaf_size": 3}):
        oracle.assert_same(predictions(rng.permutation(n), **options), expected)
    decided = expected[0] >= 0
    for rows in (n, 700, 97):
        order = rng.permutation(n)
        shards, (labels, numbers) = fastknn.dask.build(da.from_array(X[order], (rows, 2))), voters_in(order)
        assert_array_equal(shards.classify(labels, Q[decided], 9, weights=weights), expected[0][decided], strict=True)
        assert_array_equal(shards.regress(numbers, Q, 9, weights=weights), expected[1], strict=True)


@pytest.mark.parametrize("scoring", ["accuracy", "neg_mean_squared_error"])
@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("layout", ["few", "many", "by place", "each row"])
def test_folds_through_runs_equal_hiding_each_fold(layout, rule, scoring, rng):
    X, y, ks = table_with_runs(rng), rng.integers(0, 3, N), [1, 4, 9]
    folds = {"few": np.arange(N) % 3, "many": np.arange(N) % 40, "by place": X[:, 0], "each row": np.arange(N)}[layout]
    tree, voters = fastknn.build(X), Voters(y, rng.random(N))
    predict, found = fastknn.classify if scoring == "accuracy" else fastknn.regress, np.empty((len(ks), N))
    for fold in np.unique(folds):
        found[:, folds == fold] = [
            predict(tree, voters, X[folds == fold], k, exclude=folds == fold, **rule) for k in ks
        ]
    expected = (found == y).mean(axis=1) if scoring == "accuracy" else -((found - y) ** 2).mean(axis=1)
    assert_allclose(fastknn.select_k(tree, voters, ks, folds=folds, scoring=scoring, **rule).scores, expected, 1e-13)


def test_a_row_is_no_voter_for_itself_in_a_run():
    tree, y = fastknn.build(np.zeros((100, 1))), np.full(100, 0.1)
    y[7] = 1e9
    assert fastknn.regress(tree, y)[7] == 0.1
    y[7] = np.nan
    for predict in (fastknn.classify, fastknn.regress):
        with pytest.raises(ValueError, match="row 7"):
            predict(tree, y, [0])
        assert predict(tree, y, [0], exclude=np.isnan(y)) == 0.1


def test_balanced_weights_count_the_present_rows():
    X, voters = col(0, 1, 2, 3, 4, 5), Voters(list("aabbbc"), class_weight="balanced")
    tree = fastknn.build(X)
    assert_allclose(fastknn.classify_proba(tree, voters, [0], 3)[1], [0.75, 0.25, 0])
    tree.remove([3, 4, 5])
    oracle.assert_same(fastknn.classify_proba(tree, voters, [0], 3), (np.array(["a", "b"]), np.array([0.5, 0.5])))
    shards = fastknn.dask.build(da.from_array(tree.data, 2), missing="skip")
    assert shards.classify(voters, [[2]], 3).compute() == fastknn.classify(tree, voters, [2], 3) == "b"


@pytest.mark.parametrize("size", [5e-324, 1e-300, 1, 1e308])
def test_weights_of_any_size(size):
    tree, weights = fastknn.build(col(0, 1, 1, 9)), [size, size, size, 1]
    assert_allclose(
        fastknn.classify_proba(tree, Voters(list("abbb"), weights, {"a": 1e300, "b": 1e300}), [0], 3)[1], [1 / 3, 2 / 3]
    )
    for target in (1e-100, 3e100):
        assert_allclose(fastknn.regress(tree, Voters(np.array([1, 2, 3, 0]) * target, weights), [0], 3), 2 * target)


@pytest.mark.parametrize(
    ("y", "default", "dtype"),
    [
        (["a", "b"], "unknown", "U7"),
        (np.array([1, 2], "u1"), 0, "u1"),
        (np.array([1, 2], "u1"), -1, "i8"),
        (np.array([1, 2], "f4"), np.nan, "f4"),
        ([1, 2], None, object),
        ([1, 2], "none", object),
        ([2**60 + 1, 2], np.nan, object),
        ([True, False], -1, object),
    ],
)
def test_a_default_changes_no_label(y, default, dtype):
    found = fastknn.classify(fastknn.build(col(0, 1)), y, col(0, 9), 1, max_distance=1, default=default)
    assert_array_equal(found.astype(str), np.array([y[0], default], dtype).astype(str))
    assert found.dtype == dtype


@pytest.mark.parametrize(
    ("options", "y"), [({"max_distance": 1}, [1, 2]), ({}, Voters([1, 2], [1, 0])), ({}, Voters([1, 2], None, {2: 0}))]
)
def test_a_query_without_a_voter(options, y):
    tree, Q = fastknn.build(col(0, 1)), col(0, 9, 9)
    with pytest.raises(ValueError, match="query 1 "):
        fastknn.classify(tree, y, Q, 1, **options)
    assert_array_equal(fastknn.regress(tree, y, Q, 1, **options), [1, np.nan, np.nan])
    assert np.isnan(fastknn.classify_proba(tree, y, Q, 1, **options)[1][1:]).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Voters([1, 2], [1]), "2 values"),
        (lambda: Voters([1, 2], [1, -1]), "sample_weight must be finite and >= 0, but is not in row 1"),
        (lambda: Voters([1, 2], [1, np.nan]), "sample_weight"),
        (lambda: Voters([1, 2], class_weight="even"), "class_weight"),
        (lambda: Voters([1, 2], class_weight={1: np.inf}), "class_weight"),
        (lambda: Voters([1, 2], class_weight={"1": 2}), "not a label"),
        (lambda: Voters(1), "shape"),
        (lambda: fastknn.classify(fastknn.build(col(0)), Voters([1, 2]), [0], 1), "y must"),
        (lambda: fastknn.explain(fastknn.build(col(0)), [1, 2], [0], 1), "y must"),
        (lambda: fastknn.classify(fastknn.build(col(0)), [1], [0], None), "max_distance"),
        (lambda: fastknn.classify(fastknn.build(col(0)), [1], [0], None, max_distance=-1), "max_distance"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_voters_keep_a_copy_and_can_be_pickled():
    y, weights = np.array([1, 2]), np.array([1.0, 2.0])
    voters = Voters(y, weights)
    y[:], weights[:] = 0, 1
    assert fastknn.classify(fastknn.build(col(0, 1)), pickle.loads(pickle.dumps(voters)), [0], 2) == 2


def test_several_outputs_equal_one_at_a_time(rng):
    tree, y = fastknn.build(table_with_runs(rng)), rng.integers(0, 3, (N, 2)) + np.array([0, 1])
    for form in (np.asarray, lambda y: y.astype(str), lambda y: Voters(y, class_weight="balanced")):
        assert_array_equal(fastknn.classify(tree, form(y)).T, [fastknn.classify(tree, form(column)) for column in y.T])


class Unread:
    def __hash__(self):
        raise AssertionError("a label was read that did not vote")


@pytest.mark.parametrize("form", [list, pd.Series, lambda y: np.array(y, object)])
def test_one_query_reads_only_its_voters_labels(form):
    X = np.r_[np.zeros(50), np.arange(1, 5000)][:, None]
    y = form(["a"] * 20 + ["b"] * 30 + ["c"] + [Unread()] * 4998)
    assert fastknn.classify(fastknn.build(X), y, [[0], [1]], 1).tolist() == ["b", "c"]


@pytest.mark.parametrize("form", [list, pd.Series, pd.Categorical, pd.DataFrame, pl.Series, pl.DataFrame, pa.array])
def test_few_queries_get_the_labels_that_many_get(form, rng):
    X, y = table_with_runs(rng, 5000), rng.choice(["a", "bb", "c"], 5000).tolist()
    tree = fastknn.build(X)
    tree.remove(rng.random(5000) < 0.2)
    assert_array_equal(fastknn.classify(tree, form(y), X[:20]), fastknn.classify(tree, form(y), X)[:20])


def peak_memory(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_shards_list_a_run_once(rng):
    X, y, Q = rng.integers(0, 2, (40_000, 3)), rng.integers(0, 5, 40_000), rng.integers(0, 2, (8000, 3))
    lazy = fastknn.dask.build(da.from_array(X, (10_000, 3))).classify(y, Q)
    assert peak_memory(lambda: assert_array_equal(lazy.compute(), fastknn.classify(fastknn.build(X), y, Q))) < 15e6


def test_many_targets_are_read_in_place(rng):
    tree, y = fastknn.build(rng.random((2000, 2))), rng.random((2000, 300))
    assert peak_memory(lambda: fastknn.regress(tree, y, tree.data[:200], 50)) < 2 * 200 * 300 * 8
    assert peak_memory(lambda: fastknn.select_k(tree, y, scoring="neg_mean_squared_error")) < 3 * y.nbytes


def test_a_tree_without_rows():
    tree, options = fastknn.build(np.empty((0, 1))), {"k": 1, "max_distance": 1}
    assert fastknn.classify(tree, [], [[0]], **options, default="new").tolist() == ["new"]
    assert np.isnan(fastknn.regress(tree, Voters([]), [0], **options))
    assert fastknn.explain(tree, [], [0], **options)[0].size == 0


def test_errors_name_the_row_as_the_caller_numbers_it():
    tree = fastknn.build(col(0, 1, 2, 3, 4))
    tree.remove(0)
    with pytest.raises(ValueError, match="missing label in row 1"):
        fastknn.explain(tree, Voters([0, None, 1, 1, 1], class_weight={0: 2}), [1], 3)
    with pytest.raises(ValueError, match="folds has a missing value in row 4"):
        fastknn.select_k(tree, [0, 1, 1, 0, 0], folds=[0, 0, 1, 1, None])


def test_shards_with_missing_rows_behave_as_one_tree():
    shards, y = fastknn.dask.build(da.from_array(col(0, 1, *[np.nan] * 6), 3), missing="skip"), [0, 1, *"??????"]
    assert shards.regress(y, [[0]], 2).compute() == shards.regress(Voters(y), [[0]], 2).compute() == 0.5
    with pytest.raises(ValueError, match="the 2 rows that can vote"):
        shards.classify(y, [[0]], 5).compute()
    with pytest.raises(ValueError, match="query 3 is missing"):
        shards.classify(y, da.from_array(col(0, 0, 0, np.nan), 2), 1).compute()
