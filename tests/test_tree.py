"""Shapes, attributes, degenerate data, split rules and tracing."""

import tracemalloc

import numpy as np
import oracle
import pytest
from numpy.testing import assert_array_equal
from oracle import col

import fastknn

TEXTBOOK = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]
splits = pytest.mark.parametrize("split", ["midpoint", "variance", "cycle"])


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 3), (2, 0)])
def test_result_shapes(shape, algorithm, rng):
    tree, Q = fastknn.build(rng.random((30, 3)), algorithm=algorithm), rng.random((*shape, 3))
    distances, indices = fastknn.query(tree, Q, 2)
    assert (distances.shape, distances.dtype) == ((*shape, 2), np.float64)
    assert (indices.shape, indices.dtype) == ((*shape, 2), np.intp)
    assert tree.query(Q, max_distance=np.ones(shape))[0].shape == (*shape, 1)
    assert tree.count_radius(Q, 1).shape == shape
    assert fastknn.classify(tree, np.arange(30), Q).shape == shape
    assert fastknn.classify_proba(tree, np.arange(30) % 4, Q)[1].shape == (*shape, 4)
    assert fastknn.regress(tree, np.ones((30, 2)), Q).shape == (*shape, 2)


def test_missing_neighbours_are_inf_and_n(algorithm):
    tree = fastknn.build(col(0, 1), algorithm=algorithm)
    assert [part.tolist() for part in tree.query([0], 3)] == [[0, 1, np.inf], [0, 1, 2]]
    assert tree.query([0], 2, exclude=[True, True])[1].tolist() == [2, 2]
    assert tree.query_self(2)[1].tolist() == [[1, 2], [0, 2]]


def test_radius_result(algorithm):
    tree = fastknn.build(col(0, 1, 5), algorithm=algorithm)
    found = tree.query_radius(col(1, 9, 5), [1, 1, 0])
    assert (len(found), found.offsets.tolist()) == (3, [0, 2, 2, 3])
    assert [rows.tolist() for rows in found] == [[1, 0], [], [2]]
    assert found.distances_of(-3).tolist() == [0, 1]
    assert len(tree.query_radius([0], 1)) == 1
    assert len(tree.query_radius(np.empty((0, 1)), 1)) == 0
    assert tree.query_pairs(0.5).shape == (0, 2)


def test_results_of_many_blocks_and_threads(algorithm, rng, monkeypatch):
    X = rng.random((3000, 2))
    tree, close = fastknn.build(X, algorithm=algorithm), oracle.all_distances(X, X) <= 0.2
    for verdict in (lambda _: True, lambda _: False):  # the second has the result counted meanwhile
        monkeypatch.setattr(fastknn._index.radius._Blocks, "_seems_to_fit", verdict)
        assert_array_equal(tree.query_pairs(0.2, workers=3), np.argwhere(np.triu(close, 1)))
        found = tree.query_radius(X, 0.2, sort=False, workers=3)
        assert_array_equal(np.concatenate([np.sort(rows) for rows in found]), close.nonzero()[1])


@pytest.mark.parametrize("options", [{}, {"algorithm": "brute"}, {"boxsize": 0.5}, {"metric": "cosine"}], ids=str)
@pytest.mark.parametrize("d", [3, 40])
def test_the_tree_owns_its_points(d, options, rng):
    X = rng.random((500, d), np.float32)
    before, tree = X.copy(), fastknn.build(X, **options)
    X[:] = 1
    oracle.assert_exact(tree, before, before[:9], 3, **options)
    assert_array_equal(tree.data, before, strict=True)
    assert tree.data is tree.data
    assert not tree.data.flags.writeable
    assert (tree.n, tree.d, len(tree)) == (500, d, 500)
    assert repr(tree).startswith(f"KDTree(n=500, d={d}")


@pytest.mark.parametrize("values", [[7], [7, 8]])
def test_a_million_copies(values):
    X = np.tile(col(*values), (1_000_000 // len(values), 3))
    tree = fastknn.build(X)
    assert_array_equal(tree.query(np.zeros((1000, 3)), 3)[1], np.tile(np.arange(3) * len(values), (1000, 1)))
    assert len(tree.trace([0, 0, 0], 3).rows) == 3
    assert tree.query_self(1)[1][-1, 0] == len(values) - 1


@splits
@pytest.mark.parametrize(
    "X",
    [
        col(*range(50_000)),
        col(*range(50_000))[::-1],
        np.indices((200, 200)).reshape(2, -1).T,
        2.0 ** -col(*range(1070)).repeat(20, axis=0),
        np.eye(300).repeat(3, axis=0),
    ],
    ids=["sorted", "reversed", "grid", "exponential", "one-hot"],
)
def test_depth_is_bounded(X, split):
    tree = fastknn.build(X, split=split, algorithm="kd_tree", leaf_size=8)
    assert tree.splits()["depth"].max() <= 3 * len(X).bit_length()
    oracle.assert_exact(tree, X, X[:: len(X) // 10] * 1.001, 5)


@splits
def test_threads_build_the_same_tree(split, rng):
    X = rng.normal(size=(300_000, 3)) ** 3
    one, many = (fastknn.build(X, split=split, workers=workers) for workers in (1, 3))
    assert_array_equal(one.splits(), many.splits())
    oracle.assert_exact(many, X, X[:5] + 0.01, 4)


def test_textbook_example_3_2():
    tree = fastknn.build(TEXTBOOK, split="cycle", leaf_size=1)
    assert tree.splits().tolist() == [(0, 0, 7), (1, 1, 4), (1, 1, 6)]
    trace = tree.trace([2, 4.5])
    assert (trace.distances.tolist(), trace.indices.tolist()) == ([1.5], [0])
    assert trace.rows[0] == 3, "the search starts in the cell of (4, 7), and backtracks"
    assert 0 in trace.rows
    assert not {2, 4} & set(trace.rows)


def test_split_rules_choose_their_axis_and_value():
    X = np.c_[[0, 5, 5, 5, 5, 5, 5, 11], [0, 0, 1, 1, 8, 9, 9, 9]]
    assert fastknn.build(X, split="midpoint", leaf_size=7).splits().tolist() == [(0, 0, 5.5)]
    assert fastknn.build(X, split="variance", leaf_size=7).splits().tolist() == [(0, 1, 8)]
    assert fastknn.build(X, feature_weights=[1, 4], leaf_size=7).splits().tolist() == [(0, 1, 4.5)]


def test_no_cut_is_wasted_on_a_column_without_weight(rng):
    tree = fastknn.build(rng.random((5000, 8)), feature_weights=[0, 0, 1, 0, 0, 0, 2, 0])
    assert set(tree.splits()["axis"]) == {2, 6}


@pytest.mark.parametrize("d", [2, 100])
def test_trace_is_a_real_search(d, rng):
    X, q = rng.random((3000, d)), rng.random(d)
    tree = fastknn.build(X)
    trace = tree.trace(q, 4)
    oracle.assert_same((trace.distances, trace.indices), tree.query(q, 4))
    assert set(trace.indices) <= set(trace.rows)
    assert len(set(trace.rows)) == len(trace.rows) <= (400 if d == 2 else 3000)


def test_brute_force_has_no_tree_to_describe():
    tree = fastknn.build(TEXTBOOK, algorithm="brute")
    for describe in (tree.splits, lambda: tree.trace([0, 0])):
        with pytest.raises(ValueError, match="brute"):
            describe()


@pytest.mark.parametrize("hide", [lambda X, rng: X[:, 0] < 0.4, lambda X, rng: rng.random(len(X)) < 0.99])
def test_excluding_most_rows(hide, algorithm, rng):
    X, Q = rng.random((20_000, 3)), rng.random((100, 3)) * [0.4, 1, 1]
    hidden = hide(X, rng)
    expected = oracle.nearest(oracle.all_distances(X, Q), 5, allowed=~hidden)
    oracle.assert_same(fastknn.build(X, algorithm=algorithm).query(Q, 5, exclude=hidden), expected)


@pytest.mark.parametrize(("d", "dtype"), [(3, "f4"), (12, "f4"), (16, "f8"), (128, "f4")])
def test_the_index_is_under_1_7_times_the_data(d, dtype, rng):
    X = rng.random((2_000_000 // d, d), dtype)
    tracemalloc.start()
    tree = fastknn.build(X)
    tree.query(X[:600], 5)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert X.nbytes < held < 1.7 * X.nbytes


def test_show_config(capsys):
    fastknn.show_config()
    printed = capsys.readouterr().out
    assert fastknn.__version__ in printed
    assert fastknn._kernels.ISA in printed
