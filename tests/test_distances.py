"""Inputs that other libraries get wrong, and the definitions against independent references."""

from fractions import Fraction

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import col
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

import fastknn


@pytest.mark.parametrize(
    "options",
    [{"p": p, "w": w} for p in (1, 2, 3, 2.5) for w in (None, [1, 0, 2.5, 9])] + [{"p": np.inf, "w": [1, 0, 1, 1]}],
    ids=str,
)
def test_minkowski_equals_scipy(options, algorithm, rng):
    X, Q = rng.random((200, 4)) + 1e9, rng.random((20, 4)) + 1e9
    distances, _ = fastknn.build(X, p=options["p"], feature_weights=options["w"], algorithm=algorithm).query(Q, 200)
    assert_allclose(distances, np.sort(cdist(Q, X, "minkowski", **options)), rtol=1e-14)


def test_cosine_and_haversine_equal_their_references(algorithm, rng):
    X, Q = rng.uniform(-1.5, 1.5, (2, 100, 2)) * [1, 4]
    for metric, table in ("cosine", cdist(Q, X, "cosine")), ("haversine", haversine_distances(Q, X)):
        assert_allclose(
            fastknn.build(X, metric=metric, algorithm=algorithm).query(Q, 100)[0], np.sort(table), atol=1e-12
        )


@pytest.mark.parametrize(("p", "row", "to_second"), [(1, 0, 6), (2, 0, 4.24), (3, 1, 3.78), (4, 1, 3.57)])
def test_textbook_example_3_1(p, row, to_second, algorithm):
    distances, indices = fastknn.build([[5, 1], [4, 4]], p=p, algorithm=algorithm).query([1, 1], 2)
    assert indices[0] == row
    assert distances[indices == 0] == 4
    assert distances[indices == 1].round(2) == to_second


def test_one_column_far_from_the_origin(algorithm, rng):
    points = rng.random((300, 16))
    points[:, 3] += 1.7e9
    oracle.assert_exact(fastknn.build(points[:200], algorithm=algorithm), points[:200], points[200:], 5)


@pytest.mark.parametrize("m", [3, 1000])
def test_a_point_is_at_zero_from_itself(m, algorithm, rng):
    X = (1000 + rng.random((1000, 64))).astype(np.float32)
    distances, indices = fastknn.build(X, algorithm=algorithm).query(X[:m])
    assert_array_equal(distances, 0)
    assert_array_equal(indices[:, 0], np.arange(m))


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize(
    ("X", "rows"),
    [
        (col(3e-200, 2e-200, 1e-200), [2, 1]),
        (col(3e200, 1e200, 2e200), [1, 2]),
        (col(3e20, 1e20, 2e20, dtype=np.float32), [1, 2]),
        (col(3e38, -1e38, 2e38, dtype=np.float32), [1, 2]),
        (col(1.5e-323, 5e-324, 1e-323), [1, 2]),
    ],
)
def test_extreme_magnitudes(X, rows, p, algorithm):
    distances, indices = fastknn.build(X, p=p, algorithm=algorithm).query([0], 2)
    assert indices.tolist() == rows
    assert distances.tolist() == np.abs(X[rows, 0]).tolist()


@pytest.mark.parametrize("p", [200, 2000, 1e30])
def test_large_powers(p, algorithm):
    found = fastknn.build([[3000, 0], [2000, 0], [1000, 0]], p=p, algorithm=algorithm).query([0, 0])
    assert (found[0][0], found[1][0]) == (1000, 2)


def test_chebyshev_takes_the_largest_axis(algorithm):
    found = fastknn.build([[1, 1], [7, 7]], p=np.inf, algorithm=algorithm).query([5, 5])
    assert (found[0][0], found[1][0]) == (2, 1)


def test_ties_go_by_row(algorithm):
    assert fastknn.build(np.tile(col(1, -1), (50, 1)), algorithm=algorithm).query([0], 4)[1].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("workers", [1, 2])
def test_binary_columns_on_threads(workers, algorithm, rng):
    X = rng.integers(0, 2, (2000, 16))
    found = fastknn.build(X, algorithm=algorithm, workers=workers).query(X[:600], 10, workers=workers)
    oracle.assert_same(found, oracle.nearest(oracle.all_distances(X, X[:600]), 10))


def test_self_query_finds_the_twin(algorithm, rng):
    distances, indices = fastknn.build(np.tile(rng.random((50, 3)), (2, 1)), algorithm=algorithm).query_self()
    assert_array_equal(distances, 0)
    assert_array_equal(indices[:, 0], (np.arange(100) + 50) % 100)


def test_great_circles_from_a_centimetre_to_the_antipode():
    centimetre = 0.01 / 6_371_000
    tree = fastknn.build([[0.7, 2.0]], metric="haversine")
    near, opposite, almost = tree.query([[0.7 + centimetre, 2], [-0.7, 2 - np.pi], [centimetre - 0.7, 2 - np.pi]])[0][
        :, 0
    ]
    assert near == pytest.approx(centimetre, rel=1e-6)
    assert opposite == pytest.approx(np.pi, abs=1e-15)
    assert np.pi - almost == pytest.approx(centimetre, rel=1e-5)


def test_a_float32_pole_and_full_turn():
    tree = fastknn.build(np.array([[np.pi / 2, 0], [0, 2 * np.pi]], np.float32), metric="haversine")
    assert_allclose(tree.query([[np.pi / 2, 1], [0, -2 * np.pi]])[0], 0, atol=2e-7)


def test_earth_takes_degrees_and_gives_metres(algorithm, rng):
    X, Q = rng.uniform(-90, 90, (2, 100, 2)) * [1, 2]
    distances, _ = fastknn.build(X, metric="earth", algorithm=algorithm).query(Q, 100)
    assert_allclose(distances, 6_371_008.8 * np.sort(haversine_distances(np.radians(Q), np.radians(X))), rtol=1e-9)


def test_every_spelling_of_a_meridian_is_one_place():
    tree = fastknn.build([[10, 180], [10, -180], [10, 540], [20, 350]], metric="earth")
    assert tree.count_radius([[10, -540], [20, -10]], 0).tolist() == [3, 1]


@pytest.mark.parametrize(
    ("metric", "places", "message"),
    [
        ("haversine", [[1.30, 103.80], [1.35, 103.99]], "longitude.*earth.* row 0"),
        ("haversine", [[0, 0], [0, -6.3]], "longitude.* row 1"),
        ("earth", [[0, 0], [103.8, 1.3]], "latitude.* row 1"),
        *[
            (metric, pd.DataFrame({name: [0.1], "lat": [0.2]}), "a longitude")
            for metric in ("haversine", "earth")
            for name in ("lon", "Longitude", "pickup_lng", "decimalLongitude", "LONG")
        ],
    ],
)
def test_places_that_are_mixed_up(metric, places, message):
    with pytest.raises(ValueError, match=message):
        fastknn.build(places, metric=metric)
    with pytest.raises(ValueError, match=message):
        fastknn.build([[0, 0]], metric=metric).query(places)


def test_a_name_that_only_contains_lon_is_no_longitude():
    assert fastknn.build(pd.DataFrame({"london_lat": [51.5], "london_lon": [0]}), metric="earth").n == 1


def test_cosine_of_multiples_is_zero():
    assert_array_equal(
        fastknn.build([[1, 3], [7, 21], [2.0**900, 3 * 2.0**900]], metric="cosine").query([5, 15], 3)[0], 0
    )


def test_points_outside_a_box_are_wrapped(algorithm):
    tree = fastknn.build(col(np.mod(-1e-20, 1), -1e-20, 2.25, -0.125), boxsize=1, algorithm=algorithm)
    assert tree.query([3], 4)[0].tolist() == [0, 1e-20, 0.125, 0.25]
    assert tree.data[2, 0] == 2.25


def test_wrapping_rounds_nothing(algorithm, rng):
    assert fastknn.build([[-0.3], [-0.2]], boxsize=10, algorithm=algorithm).query_pairs(0.1).tolist() == [[0, 1]]
    for low in (-9, -2, 5):
        X, Q = low + 4 * rng.random((2, 300, 3))
        oracle.assert_same(fastknn.build(X, boxsize=10, algorithm=algorithm).query(Q, 9), fastknn.build(X).query(Q, 9))


def test_each_point_once_when_the_radius_passes_half_the_box(algorithm, rng):
    tree = fastknn.build(rng.random((300, 2)), boxsize=[1, 0], algorithm=algorithm)
    assert sorted(tree.query_radius([0.9, 0.5], 5)[0]) == list(range(300))


@pytest.mark.parametrize(
    "options", [{}, {"p": 1}, {"p": 3}, {"boxsize": 1}, {"metric": "cosine"}, {"metric": "haversine"}], ids=str
)
def test_a_returned_distance_is_a_radius_that_finds_its_row(options, algorithm, rng):
    X, Q = rng.random((2, 1000, 2))
    tree = fastknn.build(X, algorithm=algorithm, **options)
    distances, indices = tree.query(Q, 3)
    assert_array_equal(tree.query(Q, 3, max_distance=distances[:, -1])[1], indices)
    assert_array_equal(tree.query_radius(Q, distances[:, -1]).indices, indices.ravel())
    assert_array_equal(tree.count_radius(Q, np.nextafter(distances[:, -1], 0)), 2)
    assert_array_equal(tree.query(X, max_distance=0)[1][:, 0], np.arange(1000))


def test_integer_sums_tie_exactly_under_weights(algorithm):
    distances, _ = fastknn.build([[3, 0], [1, 2]], feature_weights=[3, 6], algorithm=algorithm).query([0, 0], 2)
    assert Fraction(distances[0]) == Fraction(distances[1]) == Fraction(np.sqrt(27))
