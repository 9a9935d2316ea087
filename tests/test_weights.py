import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

import fastknn


def accuracy(X, y, weights=None):
    """On the last third of the rows."""
    cut = 2 * len(X) // 3
    tree = fastknn.build(X[:cut], feature_weights=weights)
    return np.mean(fastknn.classify(tree, y[:cut], X[cut:], fastknn.select_k(tree, y[:cut]).k) == y[cut:])


def test_columns_that_matter_only_together(rng):
    X = rng.random((2000, 10)) * 10.0 ** rng.integers(-3, 4, 10)
    squares = np.floor(4 * X / X.max(axis=0))
    assert np.flatnonzero(fastknn.learn_weights(X, (squares[:, 1] + squares[:, 6]) % 2)).tolist() == [1, 6]


def test_regression(rng):
    X = rng.random((1000, 6))
    weights = fastknn.learn_weights(X, 3 * X[:, 0] + X[:, 1], scoring="neg_mean_squared_error")
    assert weights[0] > weights[1] > weights[2:].max()


def test_digits_with_and_without_noise(rng):
    X, y = load_digits(return_X_y=True)
    order = rng.permutation(len(X))
    X, y = X[order], y[order]
    noisy = np.c_[X, rng.normal(0, 8, (len(X), 3 * X.shape[1]))]
    clean, learned = (accuracy(A, y, fastknn.learn_weights(A[:1198], y[:1198])) for A in (X, noisy))
    assert clean > accuracy(X, y) - 0.007
    assert learned > 0.96 > 0.9 > accuracy(noisy, y)


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "neg_mean_squared_error"])
def test_the_same_rows_give_the_same_weights(scoring, rng):
    X = rng.integers(0, 9, (500, 4))
    y, order = (X[:, 0] + X[:, 1] // 4) % 3, rng.permutation(500)
    expected = fastknn.learn_weights(X, y, scoring=scoring, workers=1)
    found = fastknn.learn_weights(pd.DataFrame(X[order]), fastknn.Voters(y[order]), scoring=scoring, workers=2)
    assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_of_any_size(scale, rng):
    X = rng.random((300, 3))
    assert_allclose(fastknn.learn_weights(X * scale, X[:, 2] > 0.5), [0, 0, 1])


@pytest.mark.parametrize(
    ("X", "y"), [([[0, 5], [1, 5]], "ab"), ([[1, 1]] * 3, "aba"), ([[0, 1], [1, 0], [1, 0]], "aaa")]
)
def test_little_to_learn_from_still_gives_usable_weights(X, y):
    assert fastknn.learn_weights(X, list(y)).max() == 1


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0]], [1], "at least 2 rows"),
        ([[0], [np.nan]], [1, 2], "row 1"),
        ([[0], [1]], [1, None], "missing label in row 1"),
        ([[0], [1]], [1, 0.5], "fractional"),
        ([[0], [1]], [1], "2 rows"),
    ],
)
def test_bad_input(X, y, message):
    with pytest.raises(ValueError, match=message):
        fastknn.learn_weights(X, y)
