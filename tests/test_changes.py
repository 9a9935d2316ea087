"""Missing rows, and trees that change: each gives the bits of the oracle on the same table."""

import copy
import itertools
import pickle
import sys
import tempfile
import threading
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_array_equal

import fastknn
from fastknn._index import costs, parts, table_of

OPTIONS = [
    {},
    {"p": 1, "algorithm": "brute"},
    {"p": np.inf, "split": "cycle", "leaf_size": 3, "algorithm": "kd_tree"},
    {"boxsize": 3},
    {"metric": "cosine"},
    {"metric": "earth"},
]


def assert_is_table(tree, table, options, rng):
    present, (n, d) = ~np.isnan(table[:, 0]), table.shape
    assert tree.n == n
    assert_array_equal(tree.present, present)
    Q = rng.integers(1, 5, (rng.choice([1, 5, 70]), d)) / rng.choice([1, 3])
    distances = oracle.all_distances(np.nan_to_num(table, nan=1), Q, **options) if n else np.empty((len(Q), 0))
    k, hidden = int(rng.choice([1, 3, 20])), rng.random(n) < 0.4
    oracle.assert_same(tree.query(Q, k), oracle.nearest(distances, k, allowed=present))
    oracle.assert_same(tree.query(Q, k, exclude=hidden), oracle.nearest(distances, k, allowed=present & ~hidden))
    r = np.median(distances) if n else 1.0
    hits = [oracle.within(row, r, present).tolist() for row in distances]
    assert [rows.tolist() for rows in tree.query_radius(Q, r)] == hits
    assert tree.count_radius(Q, r).tolist() == list(map(len, hits))
    return r


class History(RuleBasedStateMachine):
    @initialize(seed=st.integers(0, 2**32), options=st.sampled_from(OPTIONS), skips=st.booleans())
    def start(self, seed, options, skips):
        self.rng, self.skips = np.random.default_rng(seed), skips
        self.d = 2 if options.get("metric") == "earth" else self.rng.choice([2, 3, 9, 40])
        self.options = options | {"missing": "skip" if skips else "raise"}
        if not options and self.rng.random() < 0.3:
            self.options["feature_weights"] = np.arange(self.d)
        self.table = self.points(self.rng.choice([0, 5, 900]), np.float32)
        self.tree = fastknn.build(self.table, **self.options)

    def points(self, count, dtype=None):
        points = self.rng.integers(1, 5, (count, self.d)) + self.rng.choice([0, 1]) * self.rng.random((count, self.d))
        points[self.rng.random(count) < 0.1 * self.skips * self.rng.choice([0, 1])] = np.nan
        return points.astype(dtype or self.rng.choice([np.float32] * 5 + [np.float64]))

    @rule(count=st.sampled_from([0, 1, 7, 100, 300]))
    def add(self, count):
        points = self.points(count)
        assert self.tree.add(points).tolist() == list(range(len(self.table), len(self.table) + count))
        self.table = np.r_[self.table, points] if count else self.table

    @rule(count=st.sampled_from([1, 280]))
    def add_one_by_one(self, count):
        points = self.points(count)
        assert list(map(self.tree.add, points)) == list(range(len(self.table), len(self.table) + count))
        self.table = np.r_[self.table, points]

    @rule(share=st.sampled_from([0.01, 0.3, 0.9, 1]), as_mask=st.booleans())
    def remove(self, share, as_mask):
        gone = self.rng.random(len(self.table)) < share
        self.tree.remove(gone if as_mask else np.flatnonzero(gone).repeat(2)[::-1])
        self.table[gone] = np.nan

    @rule(share=st.sampled_from([0.01, 0.2]))
    def replace(self, share):
        rows = self.rng.permutation(np.flatnonzero(self.rng.random(len(self.table)) < share))
        points = self.points(len(rows))
        self.tree.replace(rows, points)
        self.table = self.table.astype(np.result_type(self.table, points) if len(rows) else self.table.dtype)
        self.table[rows] = points

    @rule()
    def look_at_the_data(self):
        assert_array_equal(self.tree.data, self.table, strict=True)

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.tree.save(Path(folder, "tree"))
            self.tree = fastknn.load(Path(folder, "tree"))

    @rule()
    def search_itself(self):
        fresh = fastknn.build(self.table, **self.options | {"missing": "skip"})
        oracle.assert_same(self.tree.query_self(2), fresh.query_self(2))
        assert_array_equal(self.tree.query_pairs(0.01), fresh.query_pairs(0.01))

    @invariant()
    def answers_as_the_oracle(self):
        assert_is_table(self.tree, self.table, self.options, self.rng)


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=40, stateful_step_count=10)


@pytest.mark.parametrize("m", [3, 200])
def test_missing_rows_and_queries(m, algorithm):
    X = np.ma.masked_equal([[1, 0], [np.nan, 1], [0, 0], [2, 7], [1, 1], [np.inf, 1]], 7)
    tree, Q = fastknn.build(X, metric="cosine", missing="skip", algorithm=algorithm), np.ma.vstack([X] * m)
    assert tree.present.tolist() == [True, False, False, False, True, False]
    assert np.isnan(tree.data[~tree.present]).all()
    assert tree.query(Q)[1].ravel().tolist() == [0, 6, 6, 6, 4, 6] * m
    assert tree.count_radius(Q.filled(np.nan), 2).tolist() == [2, 0, 0, 0, 2, 0] * m
    assert tree.query_self()[1].ravel().tolist() == [4, 6, 6, 6, 0, 6]
    assert tree.query_pairs(1).tolist() == [[0, 4]]
    assert fastknn.nearest(X, X, metric="cosine", missing="skip")[1].ravel().tolist() == [0, 6, 6, 6, 4, 6]
    with pytest.raises(ValueError, match="latitude"):
        fastknn.build([[np.nan, 0], [0, 0]], metric="earth", missing="skip").query(np.array([91.0, 0]))


def test_a_tree_with_no_rows(algorithm):
    tree = fastknn.build(np.empty((0, 2)), algorithm=algorithm)
    assert [part.tolist() for part in tree.query([0, 0])] == [[np.inf], [0]]
    assert (tree.query_self(3)[0].shape, tree.query_pairs(1).shape, tree.data.shape) == ((0, 3), (0, 2), (0, 2))
    assert (pickle.loads(pickle.dumps(tree)).n, tree.add([1, 2]), tree.query([0, 0])[1]) == (0, 0, 0)


def test_predictions_never_read_a_missing_row(rng):
    X, y = rng.random((60, 2)), rng.integers(0, 3, 60).astype(object)
    X[::4], y[::4] = np.nan, [None, "junk", 0.5] * 5
    tree, present, Q = fastknn.build(X, missing="skip"), ~np.isnan(X[:, 0]), rng.random((40, 2))
    fresh, labels = fastknn.build(X[present]), y[present]
    for predict in (fastknn.classify, fastknn.classify_proba, fastknn.regress):
        oracle.assert_same(predict(tree, y, Q), predict(fresh, labels, Q))
    assert_array_equal(fastknn.select_k(tree, y, folds=3).scores, fastknn.select_k(fresh, labels, folds=3).scores)
    assert np.isnan(fastknn.regress(tree, y, X)).tolist() == (~present).tolist()
    with pytest.raises(ValueError, match="query 0 is missing"):
        fastknn.classify(tree, y, X)
    with pytest.raises(ValueError, match="45 rows"):
        fastknn.classify(tree, y, Q, 46)
    tree.add([0.5, 0.5])
    assert fastknn.plot.decision_regions(tree, [*y, 1]).collections
    assert fastknn.plot.search(tree, [0.5, 0.5], 2).collections


def test_dask_takes_missing(rng):
    X, y = rng.random((2, 40, 2))
    X[:12, 0] = np.nan
    shards, one = fastknn.dask.build(da.from_array(X, 10), missing="skip"), fastknn.build(X, missing="skip")
    found = dask.compute(*shards.query(X, 30), fastknn.dask.regress(shards, y, X), scheduler="sync")
    oracle.assert_same(found, [*one.query(X, 30), fastknn.regress(one, y, X)])


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda tree: tree.add([[1, 1], [np.nan, 1]]), ValueError),
        (lambda tree: tree.add(np.array([1, np.inf])), ValueError),
        (lambda tree: tree.add([1, 2, 3]), ValueError),
        (lambda tree: tree.add(pd.DataFrame({"y": [1], "x": [1]})), ValueError),
        (lambda tree: tree.remove([0, 4]), IndexError),
        (lambda tree: tree.remove(-1), IndexError),
        (lambda tree: tree.remove(2**70), IndexError),
        (lambda tree: tree.remove([0.5]), TypeError),
        (lambda tree: tree.remove([True]), ValueError),
        (lambda tree: tree.replace([1, 1], np.ones((2, 2))), ValueError),
        (lambda tree: tree.replace([1, 2], [1, 1]), ValueError),
    ],
)
def test_a_bad_change_leaves_the_tree_as_it_was(change, error, rng):
    table = rng.random((4, 2))
    tree = fastknn.build(pd.DataFrame(table[:3], columns=["x", "y"]))
    tree.add(table[3])
    with pytest.raises(error):
        change(tree)
    assert_is_table(tree, table, {}, rng)


@pytest.mark.parametrize("failure", [MemoryError, KeyboardInterrupt])
def test_a_change_that_is_stopped_leaves_the_tree_as_it_was(failure, rng, monkeypatch):
    def fail(*_):
        raise failure

    table = rng.random((500, 2), np.float32)
    tree = fastknn.build(table)
    assert tree.data.dtype == np.float32
    with monkeypatch.context() as patch:
        patch.setattr(parts, "build_index", fail)
        for change in (
            lambda: tree.add(np.ones((300, 2))),
            lambda: tree.replace(3, [1, 1]),
            lambda: tree.remove(range(400)),
        ):
            with pytest.raises(failure):
                change()
    assert_array_equal(tree.data, table, strict=True)
    assert_is_table(tree, table, {}, rng)


def test_a_copy_changes_on_its_own():
    tree = fastknn.build([[0], [1]])
    tree.add([2])
    twin = copy.copy(tree)
    twin.remove(0)
    assert (tree.add([3]), twin.add([4]), tree.data[:, 0].tolist()) == (3, 3, [0, 1, 2, 3])
    assert twin.present.tolist() == [False, True, True, True]


def test_searches_on_other_threads_see_whole_states():
    """In every state the first 300 rows lie at one place, and the others, added in pairs, far from it."""
    tree, is_done, faults = fastknn.build(np.zeros((300, 2))), threading.Event(), []

    def search():
        while not is_done.is_set():
            distances = tree.query(np.zeros((3, 2)), 300)[0]
            if np.ptp(distances) or tree.count_radius([0, 0], np.inf) % 2:
                faults.append(distances)

    def add():
        while not is_done.is_set() and tree.n < 20_000:
            tree.add(np.full((2, 2), 1e6))

    threads = [threading.Thread(target=work) for work in (search, search, add)]
    for thread in threads:
        thread.start()
    for step in range(60):
        tree.replace(np.arange(300), np.full((300, 2), float(step)))
    is_done.set()
    for thread in threads:
        thread.join()
    assert not faults
    assert tree.present.all()


@pytest.mark.parametrize(
    "call",
    [
        lambda tree, y, Q: fastknn.classify(tree, y, Q, 3),
        lambda tree, y, Q: fastknn.classify_proba(tree, y, Q, 3)[1],
        lambda tree, y, Q: fastknn.regress(tree, y, Q, 3),
        lambda tree, y, Q: fastknn.select_k(tree, y, [1, 3]).scores,
        lambda tree, y, Q: fastknn.select_k(tree, y, [1, 3], folds=3).scores,
        lambda tree, y, Q: fastknn.select_k(tree, y, [1, 3], folds=25).scores,
    ],
)
def test_a_prediction_answers_for_the_state_that_it_began_with(call, rng):
    X, labels = rng.random((50, 2)), np.arange(50) % 2
    tree = fastknn.build(X)

    class ChangesTheTreeWhenRead:
        def __array__(self, dtype=None, copy=None):
            tree.remove(range(25))
            tree.add([0.5, 0.5])
            return labels

    assert_array_equal(call(tree, ChangesTheTreeWhenRead(), X), call(fastknn.build(X), labels, X))
    assert not tree.present[:25].any()


def test_rows_and_points_in_plain_containers():
    tree = fastknn.build([[0, 0], [1, 1], [2, 2], [3, 3]])
    assert tree.add([]).tolist() == []
    tree.replace([], [])
    tree.remove({1, 2})
    with pytest.raises(TypeError, match="mix"):
        tree.remove([True, 3])
    assert tree.present.tolist() == [True, False, False, True]


def test_a_missing_row_is_never_read_through_weights():
    X = np.ones((50, 3), np.float32)
    X[1:, 2] = np.nan
    np.full((50, 2), 1e300)  # leaves freed memory that would overflow a float32
    with np.errstate(all="raise"):
        assert fastknn.nearest(X, [0.0, 0, 0], 2, feature_weights=[1, 0, 1], missing="skip")[1].tolist() == [0, 50]


def test_a_sliding_window_holds_steady(rng):
    tree, sizes = fastknn.build(rng.random((2000, 2))), []
    for rows in itertools.islice(itertools.cycle(np.arange(2000).reshape(40, -1)), 1000):
        tree.replace(rows, rng.random((50, 2)))
        sizes.append(sys.getsizeof(tree))
    assert max(sizes[500:]) < 1.1 * max(sizes[:500]) < 4 * 2000 * 16


def test_searching_merges_the_parts(rng):
    tree = fastknn.build(rng.random((costs.TAIL_ROWS * 100, 3)))
    tree.add(rng.random((1000, 3)))
    tree.add([0, 0, 0])
    tree.remove(range(3000))
    assert not table_of(tree).snapshot.is_whole()
    tree.query(rng.random((50_000, 3)))
    assert table_of(tree).snapshot.is_whole()


@pytest.mark.parametrize("leaf_size", [1, 64, 200])
def test_walks_do_not_cross_a_removed_region(leaf_size, rng):
    X, Q = rng.random((20_000, 3)), rng.random((40, 3)) * [0.05, 1, 1]
    tree, is_left = fastknn.build(X, leaf_size=leaf_size), X[:, 0] > 0.25
    tree.remove(~is_left)
    assert not table_of(tree).snapshot.is_whole()
    fresh = fastknn.build(X[is_left], leaf_size=leaf_size)
    work, fresh_work = (table_of(t).job(Q, "nearest", 3).walk_work(len(Q), 1e9, np.inf).sum() for t in (tree, fresh))
    assert work < 3 * fresh_work
    oracle.assert_same(tree.query(Q, 3), oracle.nearest(oracle.all_distances(X, Q), 3, allowed=is_left))
