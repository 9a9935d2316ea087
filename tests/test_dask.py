import os
import pickle
from collections import Counter

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import oracle
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from distributed.utils_test import captured_logger
from numpy.testing import assert_array_equal

import fastknn
import fastknn.dask
from fastknn._storage import Stored

CHUNKS = (70, 0, 3, 1, 126, 0)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def tied(rng):
    return rng.integers(0, 5, (200, 2)), rng.integers(0, 10, (40, 2)) / 2


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("k", [1, 9, 250])
def test_query_equals_one_tree(k, sharded, tied, client):
    X, Q = tied
    tree = fastknn.dask.build(da.from_array(X, (CHUNKS, 1)) if sharded else X, p=1)
    lazy = tree.query(da.from_array(Q, ((25, 0, 15), 1)), k)
    assert all(isinstance(part, da.Array) for part in lazy)
    oracle.assert_same(dask.compute(*lazy), oracle.nearest(oracle.all_distances(X, Q, p=1), k))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("ties", ["share", "first"])
def test_votes_equal_one_tree(weights, ties, tied, client, rng):
    X, Q = tied
    y, targets, rule = rng.choice(["a", "bb", "c"], 200), rng.random((200, 2)), {"weights": weights, "ties": ties}
    one, shards = fastknn.build(X), fastknn.dask.build(da.from_array(X, (CHUNKS, 2))).persist()
    found = dask.compute(
        fastknn.dask.classify(shards, y, Q, 6, **rule),
        fastknn.dask.regress(shards, da.from_array(targets, 33), Q, 6, **rule),
    )
    oracle.assert_same(found, (fastknn.classify(one, y, Q, 6, **rule), fastknn.regress(one, targets, Q, 6, **rule)))


@pytest.mark.parametrize("shape", [(), (0,), (4, 10)])
def test_shapes_and_unknown_chunks(shape, tied, client, rng):
    X, Q = da.from_array(tied[0], 50), rng.random((*shape, 2))
    X = X[X[:, 0] > 0]
    oracle.assert_same(dask.compute(*fastknn.dask.build(X).query(Q, 2)), fastknn.build(X.compute()).query(Q, 2))


def test_one_tree_is_one_node_of_the_graph(tied):
    distances, _ = fastknn.dask.build(tied[0]).query(da.from_array(tied[1], (5, 2)))
    assert Counter(b"Stored" in pickle.dumps(task) for task in dict(distances.dask).values())[True] == 1


def test_errors_name_the_chunk(client):
    X = np.r_[np.zeros((12, 1)), [[np.nan]]]
    with pytest.raises(ValueError, match=r"row 2 .* starts at row 10 of X"):
        fastknn.dask.build(da.from_array(X, 10)).query([0])[0].compute()
    with pytest.raises(ValueError, match="p must be"):
        fastknn.dask.build(da.from_array(X, 10), p=0)


def test_a_worker_dies_mid_job(tied, client, tmp_path):
    X, Q = tied
    marker = tmp_path / "died"

    def die_once(chunk, block_id=None):
        if block_id == (2, 0) and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    queries = da.from_array(Q, (10, 2)).map_blocks(die_once, meta=Q[:0])
    indices = fastknn.dask.build(da.from_array(X, (CHUNKS, 2))).query(queries, 5)[1].compute()
    assert marker.exists()
    assert_array_equal(indices, fastknn.build(X).query(Q, 5)[1])


def test_frames_are_read_as_one_tree_reads_them(client):
    frame = pd.DataFrame({"x": [0.5, 0.5, 0.5], "id": [2**60, 2**60 + 1, 2**60 + 2]})
    lazy, clean = dd.from_pandas(frame, 2), frame.assign(id=[0, 1, 2])
    for X, Q in (lazy, clean), (clean, lazy):
        with pytest.raises(ValueError, match="cannot hold exactly"):
            fastknn.dask.build(X).query(Q)[0].compute()
    tree = fastknn.dask.build(dd.from_pandas(clean, 2))
    with pytest.raises(ValueError, match="columns"):
        tree.query(dd.from_pandas(clean[["id", "x"]], 2))
    y = dd.from_pandas(pd.Series([2**53 + 1, 2**53, None], dtype="Int64"), 1)
    assert fastknn.dask.classify(tree, y, clean[:2], 1).compute().tolist() == [2**53 + 1, 2**53]


def test_earth_and_named_weights(client, rng):
    frame = pd.DataFrame(rng.uniform(-90, 90, (50, 2)), columns=["lat", "lon"])
    for options in {"metric": "earth"}, {"feature_weights": {"lon": 1, "lat": 0}}:
        found = fastknn.dask.build(dd.from_pandas(frame, 3), **options).query(frame, 3)
        oracle.assert_same(dask.compute(*found), fastknn.build(frame, **options).query(frame, 3))


def test_a_tree_works_before_and_after_persist(tied, client):
    X, Q = tied
    tree = fastknn.dask.build(da.from_array(X, (CHUNKS, 2)))
    with captured_logger("distributed.scheduler") as log:
        before = tree.query(Q, 3)[1].persist()
        kept = tree.persist()
        for found in (before, kept.query(Q, 3)[1], tree.query(Q, 3)[1]):
            assert_array_equal(found.compute(), fastknn.build(X).query(Q, 3)[1])
    assert "run_spec" not in log.getvalue()


def test_unpickling_the_graph_builds_nothing(tied, monkeypatch):
    graph = pickle.dumps(dict(fastknn.dask.build(tied[0]).query(tied[1])[0].dask))
    monkeypatch.setattr(Stored, "build", None)
    assert pickle.loads(graph)
