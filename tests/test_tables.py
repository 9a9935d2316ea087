"""Frames, record arrays, labels and units, in the containers that people hold them in."""

import datetime
import enum

import astropy.units as u
import dask.dataframe as dd
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastknn
from fastknn import scipy, sklearn

LINE = [[0], [1], [9]]
FRAMES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dask": lambda columns: dd.from_pandas(pd.DataFrame(columns), 2),
    "records": lambda columns: np.rec.fromarrays(list(columns.values()), names=list(columns)),
}
frames = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
lengths = pytest.mark.parametrize("n", [3, 100, 101, 3000])


@frames
@lengths
def test_a_mix_of_column_types(frame, n, rng):
    columns = {
        "x": rng.random(n),
        "y": rng.integers(0, 2**40, n),
        "z": rng.random(n) < 0.5,
        "w": rng.random(n, np.float32),
    }
    X = np.column_stack(list(columns.values()))
    tree = fastknn.build(frame(columns))
    assert_array_equal(tree.data, X, strict=True)
    oracle.assert_same(tree.query(frame(columns), 2), fastknn.build(X).query(X, 2))


@frames
@lengths
@pytest.mark.parametrize(
    ("last", "error", "message"),
    [
        (np.datetime64("2020-01-01", "ms"), TypeError, "'bad'"),
        (np.timedelta64(5, "ms"), TypeError, "'bad'"),
        ("1.5", TypeError, "'bad'.*text"),
        (2**53 + 1, ValueError, "'bad'.*cannot hold exactly in row 0"),
    ],
)
def test_a_bad_column_is_named(frame, n, last, error, message):
    table = frame({"good": np.full(n, 0.5), "bad": np.full(n, last)})
    for read in (fastknn.build, fastknn.build([[0, 0]]).query):
        with pytest.raises(error, match=message):
            read(table)


@frames
def test_the_first_missing_value_is_named(frame, rng):
    X = rng.random((20_000, 16))
    tree = fastknn.build(X)
    X[[5, 1600], [3, 0]] = np.nan
    for read in (fastknn.build, tree.query):
        with pytest.raises(ValueError, match=r"row 5$"):
            read(X)
        with pytest.raises(ValueError, match="row 5, column 'c3'"):
            read(frame({f"c{j}": X[:, j].copy() for j in range(16)}))


@frames
@pytest.mark.parametrize("named", [dict, pd.Series])
def test_weights_and_boxes_are_matched_by_name(frame, named):
    table = frame({"a": [0.0, 9.0], "b": [9.0, 0.0]})
    assert fastknn.build(table, feature_weights=named({"b": 1, "a": 0})).query([0, 0], 2)[0].tolist() == [0, 9]
    assert fastknn.build(table, boxsize=named({"b": 10, "a": 0})).query([0, 0], 2)[0].tolist() == [1, 9]
    for names in ({"a": 1}, {"a": 1, "c": 1}, {"a": 1, "b": 1, "c": 1}):
        with pytest.raises(ValueError, match="each of the columns"):
            fastknn.build(table, feature_weights=named(names))


@pytest.mark.parametrize("unnamed", [pd.DataFrame, pl.DataFrame, lambda A: np.rec.fromarrays(A.T)])
def test_default_labels_are_not_names(unnamed, rng):
    X = rng.random((5, 2))
    named = pd.DataFrame(X, columns=["x", "y"])
    for points, queries in (named, unnamed(X)), (unnamed(X), named):
        assert fastknn.build(points).query(queries)[1].ravel().tolist() == list(range(5))


def test_default_labels_in_another_order_are_refused():
    frame = pd.DataFrame([[0, 1]])
    with pytest.raises(ValueError, match="columns"):
        fastknn.build(frame).query(frame[[1, 0]])


@pytest.mark.parametrize(
    "column",
    [
        lambda E: pd.Series(list(E)),
        lambda E: pd.Series(E.tolist(), index=range(6, 0, -1)),
        lambda E: pd.DataFrame({"embedding": list(E)}),
        lambda E: pl.Series(E),
        lambda E: pl.Series(E.tolist()),
        lambda E: pl.DataFrame({"embedding": E}),
        lambda E: pa.array(E.tolist()),
        lambda E: pa.chunked_array([pa.FixedSizeListArray.from_arrays(E.ravel(), 3)]),
    ],
)
def test_a_column_of_vectors(column, rng):
    E = rng.random((6, 3))
    oracle.assert_same(fastknn.build(column(E)).query(column(E), 2), fastknn.build(E).query(E, 2))


def test_long_doubles_are_read_as_float64(algorithm, rng):
    X = rng.random((50, 3))
    tree = fastknn.build(X.astype(np.longdouble), algorithm=algorithm)
    for Q in (X, X[0]):
        oracle.assert_same(tree.query(Q.astype(np.longdouble), 2), fastknn.build(X).query(Q, 2))


@pytest.mark.parametrize("nest", [list, tuple, lambda rows: [rows]])
def test_a_mask_inside_a_list_is_seen(nest):
    Q = nest([np.zeros(2), np.ma.array([5.0, 5], mask=[0, 1])])
    for tree in (fastknn.build([[0, 0]]), scipy.KDTree([[0, 0]])):
        with pytest.raises(ValueError, match="masked"):
            tree.query(Q)


@pytest.mark.parametrize("length", [2 * u.arcsec, [2] * u.arcsec, [2 * u.arcsec]], ids=str)
def test_a_length_with_a_unit_is_refused(length):
    X = [[0.0, 0.0]]
    tree = fastknn.build(X, metric="haversine")
    for call in (
        lambda: tree.count_radius(X, length),
        lambda: tree.query_radius(X, length),
        lambda: tree.query(np.zeros((1, 2)), max_distance=length),
        lambda: fastknn.build([[0]], boxsize=length),
        lambda: scipy.KDTree(X).query_ball_point(X, length),
        lambda: scipy.KDTree(X).query(X, distance_upper_bound=length),
        lambda: sklearn.NearestNeighbors().fit(X).radius_neighbors(X, length),
    ):
        with pytest.raises(TypeError, match="unit"):
            call()


def test_points_and_queries_must_share_their_unit():
    X = np.ones((2, 2))
    for tree in (fastknn.build(X * u.km), scipy.KDTree(X * u.km)):
        assert not tree.query(X * u.km)[0].any()
        with pytest.raises(ValueError, match="unit m"):
            tree.query(X * u.m)
    with pytest.raises(ValueError, match="unit deg"):
        fastknn.build(X * u.deg, metric="haversine")


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2


NOON = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)
LARGE = [2**53 + 1, 2**53, None]


@pytest.mark.parametrize(
    ("container", "labels"),
    [
        *[(kind, LARGE) for kind in (list, pl.Series, pa.array, lambda y: pa.chunked_array([y]))],
        *[(lambda y, t=t: pd.Series(y, dtype=t), LARGE) for t in ("Int64", "UInt64", "int64[pyarrow]", "category")],
        (lambda y: pa.chunked_array([pa.array(y).dictionary_encode()]), ["a", "b", None]),
        (list, [2**53 + 1, 2**53, 0.5]),
        (list, [2**64 - 1, 2**64 - 2, -1]),
        (list, [1, "1", 2]),
        (list, ["a", "b", float("nan")]),
        (list, [b"a", "a", "b"]),
        (list, ["a\0", "a", "b"]),
        (list, [True, 2, 3]),
        (list, [Level.LOW, Level.HIGH, Level.LOW]),
        (pl.Series, [NOON, NOON + datetime.timedelta(1), NOON]),
    ],
)
def test_labels_come_back_as_they_went_in(container, labels):
    found = fastknn.classify(fastknn.build(LINE), container(labels), [[0], [1]], 1).tolist()
    assert found == labels[:2]
    assert list(map(type, found)) == list(map(type, labels[:2]))


@pytest.mark.parametrize("kind", [kind for kind in FRAMES if kind != "records"])  # a record is one label
def test_labels_in_columns(kind):
    frame = FRAMES[kind]
    tree, Q = fastknn.build(LINE), [[0], [8]]
    one, two = frame({"label": ["a", "a", "b"]}), frame({"label": ["a", "a", "b"], "id": [2**53 + 1, 1, 2]})
    assert fastknn.classify(tree, one, Q, 1).tolist() == [["a"], ["b"]]
    assert fastknn.classify(tree, two, Q, 1).tolist() == [["a", 2**53 + 1], ["b", 2]]
    assert fastknn.classify_proba(tree, one, Q, 1)[1].tolist() == [[1, 0], [0, 1]]
    assert fastknn.select_k(tree, one).k == 1
