import copy
import json
import os
import pickle
import signal
import stat
from pathlib import Path

import joblib
import numpy as np
import oracle
import pandas as pd
import pytest
from damaged_files import count_refusals
from numpy.testing import assert_allclose, assert_array_equal
from released import RELEASED

import fastknn

DATA = Path(__file__).parent / "data"


def through_file(tree, path):
    tree.save(path)
    return fastknn.load(path)


def through_joblib(tree, path):
    joblib.dump(tree, path)
    return joblib.load(path, mmap_mode="r")


@pytest.mark.parametrize(
    "store", [through_file, through_joblib, lambda t, _: pickle.loads(pickle.dumps(t)), lambda t, _: copy.deepcopy(t)]
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": np.inf, "feature_weights": [0, 1]},
        {"boxsize": [0.5, np.inf], "split": "cycle", "leaf_size": np.int8(3)},
        {"metric": "haversine", "algorithm": "brute"},
        {"metric": "earth"},
    ],
    ids=str,
)
def test_round_trip(store, options, tmp_path, rng):
    frame = pd.DataFrame(rng.random((100, 2), np.float32), columns=["é", "y"])
    tree = fastknn.build(frame, **options)
    loaded = store(tree, tmp_path / "tree.any")
    assert repr(loaded) == repr(tree)
    assert_array_equal(loaded.data, frame.to_numpy(), strict=True)
    oracle.assert_same(loaded.query(frame, 5), tree.query(frame, 5))
    with pytest.raises(ValueError, match="columns"):
        loaded.query(frame[["y", "é"]])


def test_save_writes_exactly_one_file_and_does_not_keep_the_data(tmp_path):
    tree = fastknn.build(np.zeros((1000, 2)))
    size = tree.__sizeof__()
    tree.save(str(tmp_path / "tree"))
    assert os.listdir(tmp_path) == ["tree"]
    assert tree.__sizeof__() == size


@pytest.mark.parametrize(
    "load", [lambda: fastknn.load(DATA / "version1.npz"), lambda: pickle.loads((DATA / "version1.pickle").read_bytes())]
)
def test_format_version_1_opens(load):
    tree = load()
    assert_array_equal(tree.data, np.array([[0, 0], [1, 2], [9, 1]], np.float32), strict=True)
    assert [part.tolist() for part in tree.query(pd.DataFrame({"x": [0], "y": [0]}), 3)] == [[[0, 5, 8]], [[0, 2, 1]]]
    assert "split='cycle', leaf_size=1" in repr(tree)
    with pytest.raises(ValueError, match="columns"):
        tree.query(pd.DataFrame({"y": [0], "x": [0]}))


@pytest.mark.parametrize(
    "load", [lambda: fastknn.load(DATA / "version2.npz"), lambda: pickle.loads((DATA / "version2.pickle").read_bytes())]
)
def test_format_version_2_opens(load):
    tree = load()
    assert_array_equal(tree.data, np.array([[np.nan] * 2, [1, 2], [np.nan] * 2, [4, 6]], np.float32), strict=True)
    assert [part.tolist() for part in tree.query([[1, 2], [0, np.nan]], 2)] == [
        [[0, 5], [np.inf] * 2],
        [[1, 3], [4, 4]],
    ]


@pytest.mark.parametrize("name", RELEASED)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_what_version_0_1_stored_answers_as_it_did(name):
    stored = pickle.loads((DATA / "release-0.1" / f"{name}.pickle").read_bytes())
    expected = json.loads((DATA / "release-0.1" / "answers.json").read_text())[name]
    for copied in (stored, pickle.loads(pickle.dumps(stored))):
        assert_allclose(RELEASED[name].ask(copied), expected, rtol=1e-15)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    for path in (tmp_path / "pipe", tmp_path / "link", tmp_path):
        with pytest.raises(OSError, match="regular file"):
            fastknn.build([[1]]).save(path)
    assert (tmp_path / "pipe").is_fifo()
    assert sorted(os.listdir(tmp_path)) == ["link", "pipe"]


def test_a_read_only_file_is_kept(tmp_path):
    path = tmp_path / "tree"
    path.write_text("precious")
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        fastknn.build([[1]]).save(path)
    assert path.read_text() == "precious"


@pytest.mark.skipif(not hasattr(os, "chown"), reason="needs file owners")
def test_a_replaced_file_keeps_its_owner_and_mode(tmp_path):
    path, owner = tmp_path / "tree", (os.geteuid() or 1234, os.getegid() or 1234)
    path.touch(0o600)
    os.chown(path, *owner)
    os.utime(path, (0, 0))
    fastknn.build([[1]]).save(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owner, 0o600)
    assert status.st_mtime > 0
    assert fastknn.load(path).n == 1


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "tree"
    fastknn.build([[1]]).save(path)

    def full_disk(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        fastknn.build([[2]]).save(path)
    assert os.listdir(tmp_path) == ["tree"]
    assert fastknn.load(path).data == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_save_leaves_the_old_file(run_python):
    printed = run_python("""
        import os, resource, signal
        fastknn.build([[1]]).save("tree")
        if os.fork() == 0:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
            fastknn.build(np.zeros((10_000, 1))).save("tree")
        print(os.WTERMSIG(os.wait()[1]), fastknn.load("tree").n)
    """)
    assert printed == f"{signal.SIGXFSZ:d} 1"


def test_damaged_files(tmp_path):
    assert count_refusals(tmp_path, 500) > 400


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header.update(version=3), "format version 3"),
        (lambda header, arrays: header.update(format="other"), "does not hold a fastknn tree"),
        (lambda header, arrays: header.update(columns=["x"]), "does not fit"),
        (lambda header, arrays: header["arguments"].update(p="2"), "p must be"),
        (lambda header, arrays: arrays.pop("points"), "points"),
        (lambda header, arrays: arrays.update(points=np.full((3, 2), np.nan)), "finite"),
        (lambda header, arrays: arrays.update(points=np.array([[print]])), "cannot load"),
    ],
)
def test_foreign_and_newer_files(change, message, tmp_path):
    with np.load(DATA / "version1.npz") as archive:
        header, arrays = json.loads(archive["header"].tobytes()), {"points": archive["points"]}
    change(header, arrays)
    np.savez(tmp_path / "tree.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    with pytest.raises(ValueError, match=message):
        fastknn.load(tmp_path / "tree.npz")


def test_a_missing_file_is_not_called_damaged(tmp_path):
    with pytest.raises(FileNotFoundError):
        fastknn.load(tmp_path / "absent")


class Named(fastknn.KDTree):
    def __init__(self, X, names):
        super().__init__(X)
        self.names = names


def test_a_subclass_keeps_its_attributes():
    tree = Named([[0], [1]], ["a", "b"])
    tree.splits()
    assert tree.__reduce__()[2]["attributes"] == {"names": ["a", "b"]}
    loaded = pickle.loads(pickle.dumps(tree))
    assert loaded.names[loaded.query([1])[1][0]] == "b"
