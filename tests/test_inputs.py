"""Data as users hold it gives the result of a clean array, and bad input names its cause."""

from decimal import Decimal

import numpy as np
import oracle
import pandas as pd
import pytest
from oracle import col
from scipy import sparse

import fastknn


def unaligned(A):
    return np.frombuffer(b"\0" + A.tobytes(), A.dtype, offset=1).reshape(A.shape)


def mixed_frame(A):
    return pd.DataFrame(A, index=np.arange(len(A))[::-1]).astype({0: bool, 1: "int64", 2: "Int32", 3: "float32"})


FORMS = {
    "list": np.ndarray.tolist,
    "list of rows": list,
    "fortran": np.asfortranarray,
    "strided": lambda A: A.repeat(2, axis=1)[:, ::2],
    "reversed": lambda A: A[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "record field": lambda A: np.rec.fromarrays([A, np.zeros(A.shape, "u1")])["f0"],
    "unmasked": np.ma.masked_array,
    "objects": lambda A: A.astype(object),
    "decimals": lambda A: [[Decimal(value) for value in row] for row in A.tolist()],
    "frame": pd.DataFrame,
    "mixed frame": mixed_frame,
    **{
        dtype: lambda A, dtype=dtype: A.astype(dtype)
        for dtype in (">f8", ">f4", ">i2", "f2", "g", "u1", "i4", "i8", "u8")
    },
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("d", [4, 20])
def test_forms_of_data(form, d, algorithm, rng):
    points = rng.integers(0, 100, (130, d)).astype(np.float64)
    points[:, 0] %= 2
    X, Q = points[:100], points[100:]
    found = fastknn.build(FORMS[form](X), algorithm=algorithm).query(FORMS[form](Q), 3)
    oracle.assert_same(found, oracle.nearest(oracle.all_distances(X, Q), 3))


def test_memory_maps_broadcasts_and_booleans(tmp_path, rng):
    X = rng.random((100, 3))
    np.save(tmp_path / "X.npy", X)
    for points in (np.load(tmp_path / "X.npy", mmap_mode="r"), np.broadcast_to(X[0], X.shape), X < 0.5):
        oracle.assert_exact(fastknn.build(points), points, points, 4)


@pytest.mark.parametrize("d", [3, 128, 256, 300])
def test_float64_queries_to_a_float32_tree_are_not_rounded(d, algorithm, rng):
    X = rng.random((200, 2 * d), np.float32)[:, ::2]
    oracle.assert_exact(fastknn.build(X, algorithm=algorithm), X, X[:20].astype(float) + 1e-12, 3)


@pytest.mark.parametrize(("dtype", "stored"), [("?", "f4"), ("u2", "f4"), ("f2", "f4"), ("i4", "f8"), ("f8", "f8")])
def test_stored_type(dtype, stored):
    assert fastknn.build(np.ones((2, 2), dtype)).data.dtype == stored


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "brute"}, {"feature_weights": [1, 0]}, {"metric": "cosine"}], ids=str
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_that_are_not_finite(bad, options, dtype, rng):
    X = rng.random((2000, 2), dtype)
    tree = fastknn.build(X, **options)
    X[1234, 1] = bad
    with pytest.raises(ValueError, match=r"X .* row 1234"):
        fastknn.build(X, **options)
    for Q, row in (X, 1234), (np.asfortranarray(X), 1234), (X[1234], 0):
        with pytest.raises(ValueError, match=f"Q .* row {row}"):
            tree.query(Q)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.empty((30, 0)), ValueError, r"X must have shape.*\(30, 0\)"),
        ([], ValueError, "X must have shape"),
        ([1, 2], ValueError, "X must have shape"),
        (None, ValueError, "X must have shape"),
        ([[1, 2], [3]], ValueError, "X is not a rectangular"),
        ([[1, 2], [3, None]], ValueError, "missing value in row 1"),
        (pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [1.0, 2.0]}), ValueError, "missing value in row 1"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), ValueError, "masked entry in row 1"),
        (list(np.ma.masked_equal([[1, 2], [3, 4]], 4)), ValueError, "masked entry in row 1"),
        (np.array([[0], [2**53 + 1]]), ValueError, "cannot hold exactly in row 1"),
        (np.array([[0], [2**64 - 1]], "u8"), ValueError, "cannot hold exactly in row 1"),
        ([[0.5], [2**53 + 1]], ValueError, "cannot hold exactly in row 1"),
        ([[0], [10**400]], ValueError, "cannot hold exactly in row 1"),
        (pd.DataFrame({"a": [0.5, 1], "b": [0, 2**53 + 1]}), ValueError, "cannot hold exactly in row 1"),
        (np.broadcast_to(np.int8(0), (2**31, 1)), ValueError, "up to 2147483647 rows"),
        (np.broadcast_to(np.int8(0), (2**20, 65_536)), ValueError, "65535 columns"),
        ([[1j]], TypeError, "complex"),
        ([["1"]], TypeError, "text"),
        (pd.DataFrame({"a": [1], "b": ["2"]}), TypeError, "text"),
        (np.array([["2020-01-01"]], "M8[D]"), TypeError, "dates"),
        (sparse.eye(3).tocsr(), TypeError, "sparse"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_points(X, error, message):
    with pytest.raises(error, match=message):
        fastknn.build(X)


def test_the_widest_tree_and_the_largest_exact_integers():
    assert fastknn.build(np.eye(3, 65_535), algorithm="kd_tree", leaf_size=1).query(np.eye(3, 65_535)[2])[1] == 2
    assert fastknn.build(np.array([[2**60], [-(2**63)]])).query([0], 2)[0].tolist() == [2**60, 2**63]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "hamming"}, "metric must be one of"),
        ({"p": 0.5}, "p must be at least 1"),
        ({"p": np.nan}, "p must be at least 1"),
        ({"metric": "manhattan", "p": 2}, "contradicts"),
        ({"metric": "cosine", "p": 2}, "does not take p"),
        ({"metric": "haversine", "boxsize": 1}, "does not take boxsize"),
        ({"metric": "haversine"}, "radians.* row 1"),
        ({"metric": "cosine"}, "zeros in row 0"),
        ({"feature_weights": [1]}, "2 values"),
        ({"feature_weights": [1, -1]}, "column 1"),
        ({"feature_weights": [0, 0]}, "not all 0"),
        ({"feature_weights": [1, 2], "p": np.inf}, "0 or 1"),
        ({"boxsize": -1}, "boxsize must be >= 0"),
        ({"algorithm": "ball_tree"}, "algorithm must be"),
        ({"split": "median"}, "split must be"),
        ({"leaf_size": 0}, "leaf_size must be at least 1"),
        ({"workers": 0}, "workers must be"),
    ],
    ids=str,
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        fastknn.build([[0, 0], [48.9, 2.3]], **options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.query(np.zeros((4, 2))), ValueError, r"Q must have shape \(\.\.\., 1\)"),
        (lambda t: t.query(0.0), ValueError, "Q must have shape"),
        (lambda t: t.query(col(0), 0), ValueError, "k must be at least 1"),
        (lambda t: t.query(col(0), 2.0), TypeError, "k must be an integer"),
        (lambda t: t.query(col(0), True), TypeError, "k must be an integer"),
        (lambda t: t.query(col(0), 10**30), MemoryError, "the result needs"),
        (lambda t: t.query(col(0), workers=-2), ValueError, "workers"),
        (lambda t: t.query(col(0), max_distance=-1), ValueError, "max_distance must be >= 0"),
        (lambda t: t.query(col(0), exclude=[0, 1]), ValueError, "exclude must be 2 booleans"),
        (lambda t: t.query_radius(col(0), -1), ValueError, "r must be >= 0"),
        (lambda t: t.count_radius(col(0, 1), [1, np.nan]), ValueError, "NaN in row 1"),
        (lambda t: t.query_radius(col(0, 1), [1, 2, 3]), ValueError, "one per query"),
        (lambda t: t.query_radius(np.zeros((2, 2, 1)), 1), ValueError, "one point or"),
        (lambda t: t.query_pairs(np.nan), ValueError, "r must be >= 0"),
        (lambda t: t.trace(col(0, 1)), ValueError, "one point"),
        (lambda t: fastknn.query(col(0), col(0)), TypeError, "fastknn.build"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call(fastknn.build(col(0, 1)))


def test_frames_must_keep_their_columns():
    frame = pd.DataFrame({"x": [0.0, 1.0], "y": [5.0, 9.0]})
    tree = fastknn.build(frame)
    for Q in (frame[["y", "x"]], frame.rename(columns={"y": "z"}), frame[["y", "x"]].iloc[0]):
        with pytest.raises(ValueError, match="columns"):
            tree.query(Q)
    for Q in (frame, frame.to_numpy()):
        assert tree.query(Q)[1].tolist() == [[0], [1]]


def test_a_column_may_have_any_name():
    assert fastknn.build(pd.DataFrame({"nnz": [1], "columns": [2], "column_names": [3]})).data.tolist() == [[1, 2, 3]]
