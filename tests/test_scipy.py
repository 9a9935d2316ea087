import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial

from fastknn.scipy import KDTree

NEED_SCIPY_INTERNALS = [
    *(f"test_kdtree_{name}" for name in ("comparisons", "tree_access", "duplicated_inputs", "weights", "attributes")),
    *(f"test_kdtree_box_{side}_bounds" for side in ("upper", "lower")),
    "test_query_pairs_eps",
    "test_ckdtree_parallel",
    "test_multithreaded_tree_access",
]


def test_scipys_own_suite(run_python):
    """SciPy's tests, run from where it installed them, with our class in the place of its KDTree."""
    printed = run_python(f"""
        import scipy.spatial, fastknn.scipy
        scipy.spatial.KDTree = fastknn.scipy.KDTree

        class Select:
            def pytest_collection_modifyitems(self, items):
                assert items[0].module.KDTree is fastknn.scipy.KDTree
                items[:] = [
                    item for item in items
                    if "cKDTree" not in item.nodeid and item.originalname not in {NEED_SCIPY_INTERNALS}
                ]

        arguments = ["-q", "--noconftest", "-p", "no:cacheprovider", "--pyargs", "scipy.spatial.tests.test_kdtree"]
        raise SystemExit(pytest.main(arguments, [Select()]))
    """)
    assert int(printed.split(" passed")[0].split()[-1]) >= 104


@pytest.mark.parametrize("k", [1, 3, [1], [4, 2], 60])
@pytest.mark.parametrize("shape", [(), (4,), (2, 3)])
@pytest.mark.parametrize("options", [{}, {"p": 1, "distance_upper_bound": 0.3}, {"distance_upper_bound": 0}], ids=str)
def test_query_equals_scipy(k, shape, options, rng):
    X, x = rng.random((50, 2)), rng.random((*shape, 2))
    for found, expected in zip(KDTree(X).query(x, k, **options), spatial.KDTree(X).query(x, k, **options), strict=True):
        assert (type(found), np.shape(found)) == (type(expected), np.shape(expected))
        assert_allclose(found, expected)


def test_the_upper_bound_is_exclusive_and_eps_is_answered_exactly():
    tree = KDTree([[0], [1]])
    assert tree.query([0], 2, eps=9, distance_upper_bound=1)[1].tolist() == [0, 2]
    assert tree.query_ball_point([0], 1, eps=9, return_sorted=True) == [0, 1]


@pytest.mark.parametrize("cumulative", [True, False])
@pytest.mark.parametrize("sides", [(False, False), (True, False), (False, True), (True, True)])
def test_count_neighbors_equals_scipy(sides, cumulative, rng):
    A, B, r = rng.random((40, 2)), rng.random((60, 2)), [0, 0.1, 0.1, 0.4]
    weights = tuple(rng.random(len(X)) if weighted else None for X, weighted in zip((A, B), sides, strict=True))
    found, expected = (
        kind(A, boxsize=1).count_neighbors(kind(B, boxsize=1), r, 1, weights, cumulative)
        for kind in (KDTree, spatial.KDTree)
    )
    assert_allclose(found, expected)


class Labelled(KDTree):
    def __init__(self, data, label):
        super().__init__(data, leafsize=7, boxsize=2)
        self.label = label


def test_subclasses_attributes_and_pickling(rng):
    X = rng.random((200, 2), np.float32)
    tree = pickle.loads(pickle.dumps(Labelled(X, "a")))
    assert (tree.label, tree.n, tree.m, tree.leafsize, tree.boxsize.tolist()) == ("a", 200, 2, 7, [2, 2])
    assert_array_equal(tree.data, X.astype(float), strict=True)
    assert_array_equal([tree.mins, tree.maxes], [X.min(axis=0), X.max(axis=0)])
    assert sorted(tree.indices) == list(range(200))
    assert tree.size > 1


def test_empty_trees():
    empty, other = KDTree(np.empty((0, 2))), KDTree([[0, 0]])
    assert empty.query([0, 0]) == (np.inf, 0)
    assert (empty.query_pairs(1), empty.query_ball_tree(other, 1), other.query_ball_tree(empty, 1)) == (set(), [], [[]])
    assert other.count_neighbors(empty, 1, weights=([1], None)) == 0


def test_loose_arguments_that_scipy_takes():
    X = (np.arange(5) * 10**9 + 1_700_000_000_000_000_001)[:, None]
    assert KDTree(X).query(X[3, 0], k=[1.0], p=np.array(1.0))[1] == [3]
    assert KDTree(X).query(X[:1], k=2.0)[1].tolist() == [[0, 1]]


def test_input_is_converted_as_scipy_converts_it():
    text = [("48.1", "11.5"), ("48.3", "10.9")]
    assert KDTree(text).query((48.2, 11)) == spatial.KDTree(text).query((48.2, 11))
    assert KDTree([[2**53 + 1], [0]]).query(["1"]) == (1, 1)


@pytest.mark.parametrize("name", ["n", "m", "data", "leafsize", "boxsize", "mins", "maxes", "size", "indices"])
def test_attributes_are_read_only(name):
    with pytest.raises(AttributeError):
        setattr(KDTree([[0]]), name, 1)
