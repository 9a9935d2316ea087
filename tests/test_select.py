import itertools
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import col

import fastknn

N = 150
KS = [8, 1, 2, 5]


def refitted_scores(X, y, folds, scoring, rule):
    predict = fastknn.regress if scoring.startswith("neg") else fastknn.classify
    predictions = np.empty((len(KS), *y.shape), y.dtype)
    for fold in np.unique(folds):
        inside = folds == fold
        tree = fastknn.build(X[~inside])
        predictions[:, inside] = [predict(tree, y[~inside], X[inside], k, **rule) for k in KS]
    if scoring == "balanced_accuracy":
        return np.mean([(predictions[:, y == label] == label).mean(axis=1) for label in np.unique(y)], axis=0)
    return (predictions == y).mean(axis=1) if scoring == "accuracy" else -((predictions - y) ** 2).mean(axis=(1, 2))


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "neg_mean_squared_error"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("ties", ["share", "first"])
@pytest.mark.parametrize("layout", ["leave-one-out", "large", "spatial", "mixed"])
def test_scores_equal_refitting(layout, ties, weights, scoring, rng):
    X = rng.integers(0, 9, (N, 2))
    y = rng.normal(size=(N, 2)) if scoring.startswith("neg") else rng.choice(3, N, p=[0.6, 0.3, 0.1])
    folds = {
        "leave-one-out": np.arange(N),
        "large": np.arange(N) % 3,
        "spatial": X[:, 0] // 2 * 10 + X[:, 1] // 2,
        "mixed": np.maximum(np.arange(N) // 2, 30).astype(str),
    }[layout]
    rule = {"weights": weights, "ties": ties}
    selection = fastknn.select_k(
        fastknn.build(X), y, KS, folds=None if layout == "leave-one-out" else folds, scoring=scoring, **rule
    )
    expected = refitted_scores(X, y, folds, scoring, rule)
    assert_array_equal(selection.ks, KS)
    assert_allclose(selection.scores, expected, rtol=1e-13)
    assert selection.k == min(np.array(KS)[selection.scores == selection.scores.max()])


@pytest.mark.parametrize("scoring", ["balanced_accuracy", "neg_mean_squared_error"])
@pytest.mark.parametrize("folds", [None, 5])
def test_scores_do_not_depend_on_layout_or_threads(folds, scoring, rng):
    X, y = rng.random((6000, 2)), rng.integers(0, 3, 6000)
    one, other = (
        fastknn.select_k(fastknn.build(X, algorithm=algorithm), y, folds=folds, scoring=scoring, workers=workers)
        for algorithm, workers in [("kd_tree", 1), ("brute", 3)]
    )
    assert_array_equal(one.ks, np.arange(1, 31))
    assert_array_equal(one.scores, other.scores)


def test_shuffled_folds_are_stratified():
    """Each class has two rows, so only a stratified split always leaves a row's twin outside its fold."""
    assert (
        fastknn.select_k(fastknn.build(col(*range(40)).repeat(2, axis=0)), np.arange(80) // 2, [1], folds=2).scores == 1
    )


def test_default_ks_stop_where_the_data_do():
    assert fastknn.select_k(fastknn.build(col(0, 1, 2, 3)), list("aabb")).ks.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0.5, 1, 1, 1], {}, "fractional"),
        ([Decimal("0.5"), 1, 1, 1], {}, "fractional"),
        ([np.nan, 1, 1, 1], {}, "missing label in row 0"),
        ([0, 0, 1, 1], {"ks": [4]}, "3 rows that can vote"),
        ([0, 0, 1, 1], {"ks": [3], "folds": 2}, "2 rows that can vote"),
        ([0, 0, 1, 1], {"ks": []}, "empty"),
        ([0, 0, 1, 1], {"folds": 1}, "folds must be at least 2"),
        ([0, 0, 1, 1], {"folds": 5}, "more than"),
        ([0, 0, 1, 1], {"folds": [1, 2]}, "each of the tree's 4 rows"),
        ([0, 0, 1, 1], {"folds": [1, 1, 1, 1]}, "0 rows that can vote"),
        ([0, 0, 1, 1], {"scoring": "f1"}, "scoring"),
    ],
)
def test_bad_arguments(y, options, message):
    with pytest.raises(ValueError, match=message):
        fastknn.select_k(fastknn.build(col(0, 1, 2, 3)), y, **options)


@pytest.mark.filterwarnings("ignore:overflow")
def test_the_best_k_does_not_depend_on_the_size_of_the_targets(rng):
    X, y, scoring = rng.random((200, 1)), rng.normal(size=200), "neg_mean_squared_error"
    plain = fastknn.select_k(fastknn.build(X), y, scoring=scoring)
    for scale in (2.0**-600, 2.0**600):
        assert fastknn.select_k(fastknn.build(X), y * scale, scoring=scoring).k == plain.k > 1
    with_giants = fastknn.select_k(fastknn.build(np.r_[X, X + 9]), np.r_[y, np.full(200, 2.0**90)], scoring=scoring)
    assert_allclose(with_giants.scores, plain.scores / 2, rtol=1e-14)


def test_equal_scores_compare_equal():
    X, y = np.random.default_rng(6).random((30, 1)), np.arange(30) % 3
    balanced, plain = (fastknn.select_k(fastknn.build(X), y, scoring=s) for s in ("balanced_accuracy", "accuracy"))
    assert balanced.k == 1
    assert_array_equal(balanced.scores, plain.scores)


def test_a_constant_target_scores_alike_for_every_k(rng):
    tree = fastknn.build(rng.random((40, 1)))
    selection = fastknn.select_k(tree, np.full(40, 0.1), scoring="neg_mean_squared_error", weights="distance")
    assert (selection.k, selection.scores.any()) == (1, False)


@pytest.mark.parametrize("ks", [range(1, 10**15), range(10**15, 0, -1), itertools.count(1)], ids=str)
def test_too_many_ks_are_refused_without_being_listed(ks):
    with pytest.raises(ValueError, match="more than the 2 rows"):
        fastknn.select_k(fastknn.build(col(0, 1, 9)), [0, 0, 1], ks)
