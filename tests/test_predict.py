import enum
import itertools

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import col
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import fastknn

weights = pytest.mark.parametrize("weights", ["uniform", "distance"])
ties = pytest.mark.parametrize("ties", ["share", "first"])


@weights
@ties
@pytest.mark.parametrize("k", [1, 4, 25])
def test_votes_on_tied_data(k, weights, ties, algorithm, rng):
    X, Q = rng.integers(0, 6, (120, 2)), rng.integers(0, 12, (70, 2)) / 2
    y, targets = rng.integers(0, 4, 120), rng.normal(size=120)
    tree, table, rule = (
        fastknn.build(X, algorithm=algorithm),
        oracle.all_distances(X, Q),
        {"weights": weights, "ties": ties},
    )
    winners, shares = zip(*(oracle.class_votes(row, y, k, **rule) for row in table), strict=True)
    assert_array_equal(fastknn.classify(tree, y, Q, k, **rule), winners)
    classes, probabilities = fastknn.classify_proba(tree, y, Q, k, **rule)
    assert_allclose(probabilities, [[share.get(label, 0) for label in classes] for share in shares], rtol=1e-13)
    assert_allclose(
        fastknn.regress(tree, targets, Q, k, **rule),
        [oracle.mean(row, targets, k, **rule) for row in table],
        atol=1e-14,
    )


@weights
@ties
def test_equals_scikit_learn_without_ties(weights, ties, rng):
    X, Q, targets = rng.random((500, 4)), rng.random((300, 4)), rng.random((500, 3))
    y, tree, rule = (
        rng.integers(0, 2 if ties == "share" else 5, 500),
        fastknn.build(X),
        {"weights": weights, "ties": ties},
    )
    theirs = KNeighborsClassifier(7, weights=weights).fit(X, y)
    assert_array_equal(fastknn.classify(tree, y, Q, 7, **rule), theirs.predict(Q))
    assert_allclose(fastknn.classify_proba(tree, y, Q, 7, **rule)[1], theirs.predict_proba(Q))
    assert_allclose(
        fastknn.regress(tree, targets, Q, 7, **rule), KNeighborsRegressor(7, weights=weights).fit(X, targets).predict(Q)
    )


@weights
@pytest.mark.parametrize("values", [2, 9])
def test_row_order_changes_no_bit(values, weights, rng):
    X, Q = rng.integers(0, values, (3000, 2)), rng.integers(0, 2 * values, (500, 2)) / 2
    y, targets = rng.integers(0, 5, 3000), rng.normal(size=3000) * 10.0 ** rng.integers(-9, 9, 3000)

    def predictions(order):
        tree = fastknn.build(X[order])
        yield fastknn.classify(tree, y[order], Q, 60, weights=weights)
        yield fastknn.classify_proba(tree, y[order], Q, 60, weights=weights)[1]
        yield fastknn.regress(tree, targets[order], Q, 60, weights=weights)

    oracle.assert_same(predictions(np.argsort(y)), predictions(rng.permutation(3000)))


def test_repeated_queries_get_their_own_answers(rng):
    X, y, Q = rng.integers(0, 2, (2000, 2)), rng.integers(0, 9, 2000), rng.integers(0, 2, (50, 2))
    tree = fastknn.build(X)
    assert_array_equal(
        fastknn.classify(tree, y, Q), [oracle.class_votes(row, y, 5)[0] for row in oracle.all_distances(X, Q)]
    )


def test_renaming_a_class_does_not_change_the_winner():
    tree = fastknn.build(col(0, 10))
    assert fastknn.classify(tree, ["a", "b"], [0.1], 2) == "a"
    assert fastknn.classify(tree, ["z", "b"], [0.1], 2) == "z"
    assert fastknn.classify(tree, ["z", "b"], [0.1], 2, ties="first") == "b"


def test_tied_rows_share_the_vote():
    tree = fastknn.build(col(1, 1, 1, 1, 1))
    for y in set(itertools.permutations("aabbb")):
        assert fastknn.classify(tree, y, [0], 1) == "b"
        assert fastknn.classify_proba(tree, y, [0], 1)[1].tolist() == [0.4, 0.6]


def test_distance_weights_at_zero_and_near_it():
    assert fastknn.regress(fastknn.build(col(0, 1)), [5, 9], [0], 2, weights="distance") == 5
    assert fastknn.regress(fastknn.build(col(5e-324, 1.5e-323)), [5, 9], [0], 2, weights="distance") == pytest.approx(6)


def test_k_equal_to_n_gives_the_most_common_class(rng):
    assert_array_equal(
        fastknn.classify(fastknn.build(rng.random((9, 2))), list("aabbbbccc"), rng.random((5, 2)), 9), "b"
    )


Colour = enum.Enum("Colour", "RED GREEN BLUE")


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-128, 0, 127], "i1"),
        np.array([0, 2**64 - 1], "u8"),
        np.array([-(2**62), 7]),
        np.array([-0.5, 1.5, np.inf]),
        np.array(["", "a", "é"]),
        np.array([b"a", b"bc"]),
        np.array(["a", "bc"], np.dtypes.StringDType()),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([2, 10, "a"], object),
        np.fromiter([(1, 2), (3, 4)], object),
        np.array([Colour.BLUE, Colour.RED]),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_of_any_kind(classes, rng):
    X, y = col(*range(300)), classes[rng.integers(0, len(classes), 300)]
    tree = fastknn.build(X)
    for rows in (slice(None), slice(3)):
        assert_array_equal(fastknn.classify(tree, y, X[rows], 1), y[rows], strict=True)
    assert fastknn.classify(tree, y, X[7], 1) == y[7]
    assert_array_equal(fastknn.classify_proba(tree, y, X, 1)[0], classes, strict=True)


def test_labels_go_by_position():
    y = pd.Series(["a", "b"], index=[1, 0], dtype="category")
    assert fastknn.classify(fastknn.build(col(0, 1)), y, [0], 1) == "a"


@pytest.mark.parametrize(
    "y",
    [
        [1, 2, np.nan],
        [1, 2, None],
        ["a", "b", np.nan],
        pd.array([1, 2, None]),
        pd.Series(["a", "b", None]),
        np.ma.masked_equal([1, 2, 3], 3),
    ],
    ids=["nan", "none", "text", "NA", "series", "masked"],
)
def test_a_missing_label_matters_only_where_it_votes(y):
    tree = fastknn.build(col(0, 1, 2))
    predictions = [fastknn.classify, lambda *arguments: fastknn.classify_proba(*arguments)[0][0]]
    for predict in predictions + [fastknn.regress] * bool(y[0] == 1):
        assert predict(tree, y, [0], 1) == y[0]
        with pytest.raises(ValueError, match=r"missing.* row 2"):
            predict(tree, y, [2], 1)


@pytest.mark.parametrize("predict", [fastknn.classify, fastknn.classify_proba, fastknn.regress])
@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1], {"k": 1}, "y must"),
        ([1, 2], {"k": 3}, "2 rows that can vote"),
        ([1, 2], {"k": 1, "ties": "x"}, "ties"),
        ([1, 2], {"k": 1, "weights": "given"}, "weights"),
    ],
)
def test_bad_arguments(predict, y, options, message):
    with pytest.raises(ValueError, match=message):
        predict(fastknn.build(col(0, 1)), y, [0], **options)


@weights
@pytest.mark.parametrize("target", [1e308, -1e250, 1e-150, 5e-324])
@pytest.mark.parametrize("spacing", [1e-200, 1, 1e200])
def test_the_mean_of_a_constant_at_any_magnitude(spacing, target, weights):
    tree = fastknn.build(col(0, 1, 1, 1, 2, 2) * spacing)
    found = fastknn.regress(tree, [target] * 6, col(0, 0.3, 1) * spacing, 5, weights=weights)
    assert_allclose(found, target, rtol=1e-15, atol=1e-323)


def test_tied_targets_that_cancel():
    assert fastknn.regress(fastknn.build(col(1, 1, 1, 1)), [1e300, 3, -1e300, 1], [0], 1) == 1


@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda y: np.array(y, object)])
def test_large_integer_targets_and_radii_are_rounded(form):
    tree = fastknn.build(col(0, 1))
    assert fastknn.regress(tree, form([2**60 + 1, 0]), [0], 1) == 2**60
    assert tree.count_radius(col(0, 1), form([2**63 - 1, 0])).tolist() == [2, 1]


def test_a_missing_label_beside_bytes():
    with pytest.raises(ValueError, match="missing label in row 1"):
        fastknn.classify(fastknn.build(col(0, 1)), [b"a", np.nan], [1], 1)


@weights
@ties
@pytest.mark.parametrize("target", [np.finfo(float).max, -np.finfo(float).max, 0.1, 5e-324])
def test_the_mean_of_equal_targets_is_that_target(target, weights, ties, rng):
    tree, Q = fastknn.build(rng.integers(0, 9, (40, 1))), 9 * rng.random((200, 1))
    assert_array_equal(fastknn.regress(tree, np.full(40, target), Q, 7, weights=weights, ties=ties), target)
