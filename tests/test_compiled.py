"""The C interface, as Cython, C and C++ use it; and Numba on top of it."""

import gc
import importlib
import re
import shutil
import subprocess
import sys
import sysconfig
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import oracle
import pytest
from random_cases import METRICS, draw

import fastknn
import fastknn.numba

CALLER = """
cdef class Caller:
    cdef capi.Searcher* searcher

    def __cinit__(self, tree):
        self.searcher = capi.open(tree)

    def __dealloc__(self):
        capi.close(self.searcher)

    def nearest(self, const double[::1] q, int k, double bound, double[::1] out, Py_ssize_t[::1] rows, int times=1):
        cdef Py_ssize_t found = 0
        with nogil:
            for _ in range(times):
                found = capi.nearest(self.searcher, &q[0], k, bound, &out[0], &rows[0])
        return found

    def within(self, const double[::1] q, double r):
        cdef const double* distances
        cdef const Py_ssize_t* rows
        cdef Py_ssize_t found = capi.within(self.searcher, &q[0], r, &distances, &rows)
        return found, [distances[i] for i in range(found)], [rows[i] for i in range(found)]

    def count(self, const double[::1] q, double r):
        return capi.count(self.searcher, &q[0], r)
"""
SETUP = """
import fastknn, setuptools
from Cython.Build import cythonize
options = {"include_dirs": [fastknn.get_include()], "extra_compile_args": ["-O0"]}
module = setuptools.Extension("caller", ["caller.pyx"], **options)
setuptools.setup(ext_modules=cythonize([module]), script_args=["build_ext", "--inplace"])
"""


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    """The manual's example, and a thin class around each function."""
    folder, page = tmp_path_factory.mktemp("caller"), Path(__file__).parents[1] / "docs/compiled.md"
    (folder / "caller.pyx").write_text(re.search(r"```cython\n(.*?)```", page.read_text(), re.DOTALL)[1] + CALLER)
    subprocess.run([sys.executable, "-c", SETUP], cwd=folder, check=True, capture_output=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("caller")


def room_for(k):
    return np.empty(k), np.empty(k, np.intp)


def test_the_manuals_example(caller, rng):
    points, place = rng.normal([5, 5], 1, (4000, 2)), np.array([3.5, 6.0])
    caller.climb(fastknn.build(points), points, place, 1.5)
    assert np.abs(place - 5).max() < 0.2


@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_cython_gets_the_bits_of_python(metric, caller, rng):
    for dtype in [np.float32, np.float64] * 4:
        X, Q, options = draw(rng, metric, dtype)
        searcher, table = caller.Caller(fastknn.build(X, **options)), oracle.all_distances(X, Q, **options)
        for q, distances in zip(Q[:5].astype(np.float64), table, strict=False):
            radius, found = np.sort(distances)[len(X) // 4], room_for(9)
            rows = oracle.within(distances, radius).tolist()
            assert searcher.nearest(q, 9, radius, *found) == min(9, len(rows))
            oracle.assert_same([part[None] for part in found], oracle.nearest(distances[None], 9, radius))
            assert searcher.within(q, radius) == (len(rows), distances[rows].tolist(), rows)
            assert searcher.count(q, radius) == len(rows)


def test_bad_arguments_give_a_code(caller):
    searcher, good = caller.Caller(fastknn.build([[0, 0]], metric="earth")), np.zeros(2)
    for q, k, r in (np.array([0, np.nan]), 1, 1), (np.array([91.0, 0]), 1, 1), (good, 1, -1), (good, 1, np.nan):
        assert searcher.nearest(q, k, r, *room_for(1)) == searcher.within(q, r)[0] == searcher.count(q, r) == -1
    assert searcher.nearest(good, 0, 1, *room_for(1)) == -1
    assert searcher.count(good, 1) == 1
    with pytest.raises(TypeError, match=r"fastknn\.build"):
        caller.Caller(good)


@pytest.mark.parametrize("d", [3, 50])
def test_threads_with_a_searcher_each(d, caller, rng):
    X, Q = rng.random((4000, d)), rng.random((8, d))
    tree = fastknn.build(X)

    def search(q):
        found = room_for(4)
        caller.Caller(tree).nearest(q, 4, np.inf, *found, 200)
        return found

    with ThreadPoolExecutor(4) as pool:
        oracle.assert_same(map(np.array, zip(*pool.map(search, Q), strict=True)), tree.query(Q, 4))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_million_calls_leak_nothing(caller, rng):
    def resident_pages():
        return int(Path("/proc/self/statm").read_text().split()[1])

    searcher, q, found = caller.Caller(fastknn.build(rng.random((40, 2)))), np.zeros(2), room_for(1)
    gc.collect()
    before = resident_pages()
    assert searcher.nearest(q, 1, np.inf, *found, 1_000_000) == 1
    assert resident_pages() - before < 250


@pytest.mark.parametrize(("compiler", "language", "standard"), [("gcc", "c", "c99"), ("g++", "c++", "c++11")])
def test_the_header_compiles(compiler, language, standard):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    code = '#include "fastknn.h"\nlong n(PyObject *t, double *q) { return fastknn_count(fastknn_open(t), q, 1); }'
    includes = [f"-I{fastknn.get_include()}", "-isystem", sysconfig.get_path("include")]
    command = [
        compiler,
        f"-std={standard}",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fsyntax-only",
        *includes,
        "-x",
        language,
        "-",
    ]
    assert subprocess.run(command, input=code, text=True).returncode == 0


@numba.njit
def search_in_numba(tree, q, k, r):
    hits = tree.query_radius(q, r)
    return tree.query(q, k, max_distance=r), hits.indices, hits.distances, tree.count_radius(q, r), tree.n, tree.d


@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_numba_gets_the_bits_of_python(metric, rng):
    X, Q, options = draw(rng, metric, np.float32)
    tree = fastknn.build(X, **options)
    for q in Q[:5].astype(np.float64):
        r = tree.query(q, min(6, tree.n))[0][-1]
        nearest, rows, distances, *numbers = search_in_numba(tree, q, 9, r)
        hits = tree.query_radius(q, r)
        oracle.assert_same(
            [*nearest, rows, distances], [*tree.query(q, 9, max_distance=r), hits.indices, hits.distances]
        )
        assert numbers == [len(rows), *X.shape]


def test_numba_in_parallel_and_with_other_points(rng):
    @numba.njit(parallel=True)
    def search_all(tree, Q):
        rows = np.empty(len(Q), np.intp)
        for i in numba.prange(len(Q)):
            rows[i] = tree.query(Q[i])[1][0] + tree.count_radius((9, 9, 9), 1)
        return rows, tree

    tree, Q = fastknn.build(rng.random((500, 3))), np.asfortranarray(rng.random((3000, 3), np.float32))
    rows, same_tree = search_all(tree, Q)
    assert rows.tolist() == tree.query(Q)[1].ravel().tolist()
    assert same_tree is tree
    alive = weakref.ref(tree)
    del tree, same_tree
    assert alive() is None


@pytest.mark.parametrize(
    ("q", "k", "r"), [([0.0], 1, 1.0), ([0, np.nan], 1, 1.0), ([0.0, 0], 0, 1.0), ([0.0, 0], 1, -1.0)]
)
def test_bad_input_in_numba(q, k, r):
    with pytest.raises(ValueError, match="must be"):
        search_in_numba(fastknn.build([[0, 0]]), np.array(q), k, r)
