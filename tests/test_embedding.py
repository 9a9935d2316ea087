"""Threads, fork, Ctrl-C, progress bars and the limits of the host process."""

import os
import shutil
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import oracle
import pytest
from numpy.testing import assert_array_equal

import fastknn
from fastknn._index import Table
from fastknn._runtime import limits, threads

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")
unsanitized = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="AddressSanitizer needs the address space")


@pytest.mark.parametrize("d", [3, 12, 40])
def test_many_threads_share_a_new_tree(d, rng):
    X, Q = rng.random((3000, d)), rng.random((64, d))
    tree, expected = fastknn.build(X), oracle.nearest(oracle.all_distances(X, Q), 5)
    with ThreadPoolExecutor(8) as pool:
        for m, found in enumerate(pool.map(lambda m: tree.query(Q[:m], 5), range(65))):
            oracle.assert_same(found, [part[:m] for part in expected])


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free-threaded CPython")
def test_importing_leaves_the_gil_off(run_python):
    assert run_python("import sys; print(sys._is_gil_enabled())") == "False"


@linux
def test_a_forked_child_can_use_threads(run_python):
    printed = run_python("""
        import os
        X = np.random.default_rng(0).random((100_000, 3))
        tree = fastknn.build(X, workers=2)
        before = tree.query(X, 2, workers=2)[1]
        if os.fork() == 0:
            os._exit(int((tree.query(X, 2, workers=2)[1] != before).any()))
        print(os.wait()[1])
    """)
    assert printed == "0"


@linux
@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_ends_calls_that_would_run_for_minutes(workers, run_python):
    printed = run_python(f"""
        import signal, threading
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        X = np.random.default_rng(0).random((300_000, 40), np.float32)
        scan, walk = (fastknn.build(X, p=2.5, algorithm=algorithm) for algorithm in ("brute", "kd_tree"))
        for call in (
            lambda: scan.query(X, 5, workers={workers}),
            lambda: walk.query(X, 5, workers={workers}),
            lambda: walk.count_radius(X, 1.0, workers={workers}),
            lambda: fastknn.select_k(walk, X[:, 0] > 0.5, folds=3, workers={workers}),
            lambda: [fastknn.build(X, algorithm="kd_tree", split="variance", workers={workers}) for _ in range(9999)],
        ):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            with pytest.raises(KeyboardInterrupt):
                call()
            assert threading.active_count() == 1
        print(scan.query(X[7])[1], walk.query(X[7])[1])
    """)
    assert printed == "[7] [7]"


def test_one_slow_query_lets_other_threads_run(rng):
    """With the switch interval out of reach, the other thread runs only if the GIL is given up."""
    X = rng.normal(size=(20_000, 6))
    tree, centre = fastknn.build(X / np.linalg.norm(X, axis=1, keepdims=True)), np.zeros(6)
    may_go, went = threading.Event(), []
    other = threading.Thread(target=lambda: went.append(may_go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        may_go.set()
        has_run = any(tree.query(centre) and went for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert has_run


def test_an_error_on_a_helper_thread_reaches_the_caller():
    helper_failed = threading.Event()

    def task(_):
        if threading.current_thread() is threading.main_thread():
            helper_failed.wait()
        else:
            helper_failed.set()
            raise KeyError("from a helper")

    with pytest.raises(KeyError, match="from a helper"):
        threads.Team(1, 2).map(task, range(10))


def test_a_failed_thread_start_reaches_the_caller(monkeypatch, rng):
    X = rng.random((50_000, 3))
    tree, start, started = fastknn.build(X), threading.Thread.start, []

    def start_only_one(thread):
        if started:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_only_one)
    with pytest.raises(RuntimeError, match="can't start"):
        tree.query(X, 5, workers=4)
    assert not started[0].is_alive()
    assert tree.query(X[:9], workers=4)[1].ravel().tolist() == list(range(9)), "a small job starts none"


@linux
def test_one_allowed_core_means_one_thread(run_python):
    printed = run_python("""
        import os, threading
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        threading.Thread.start = None
        X = np.random.default_rng(0).random((300_000, 3))
        print(fastknn.build(X, workers=-1).query(X, workers=-1)[0].max())
    """)
    assert printed == "0.0"


@linux
@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000", "a/b/memory.max": "4096"}, 3, 4096),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        (
            "4:cpu,cpuacct:/host/path\n3:memory:/",
            {
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "8192",
            },
            1,
            8192,
        ),
        (
            "3:memory:/",
            {"memory/memory.limit_in_bytes": str(2**62), "memory/memory.stat": "rss 1\nhierarchical_memory_limit 512"},
            64,
            512,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64, None),
    ],
)
def test_container_limits(membership, files, cores, memory, tmp_path, monkeypatch):
    for name, content in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_core_quota", limits._core_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    assert [limits.thread_count(workers) for workers in (-1, None, 100)] == [cores, min(cores, 2), 100]
    assert limits.memory_limit.__wrapped__() == (memory or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


def test_unreadable_limits_are_no_limits(monkeypatch):
    def deny(path):
        raise PermissionError(path)

    monkeypatch.setattr(Path, "read_bytes", deny)
    assert limits._core_quota.__wrapped__() == np.inf
    assert limits.memory_limit.__wrapped__() > 2**28


@pytest.mark.parametrize("victim", ["Q", "X"])
def test_another_thread_spoils_the_input(victim, run_python):
    """Any result or an error will do, but no crash."""
    printed = run_python(f"""
        import contextlib, threading
        rng = np.random.default_rng(0)
        X, y = rng.random((5000, 20)), rng.integers(0, 3, 5000)
        tree = fastknn.build(X)
        for turn in range(24):
            {victim} = rng.random((5000, 20))
            spoiler = threading.Timer(turn * 2e-4, {victim}.fill, [[np.nan, np.inf][turn % 2]])
            spoiler.start()
            with contextlib.suppress(ValueError):
                if "{victim}" == "X":
                    fastknn.build(X, algorithm="kd_tree").query_self(3)
                else:
                    [fastknn.classify, fastknn.regress, fastknn.classify_proba][turn % 3](tree, y, Q, 10)
            spoiler.join()
        print("survived")
    """)
    assert printed == "survived"


@linux
@pytest.mark.parametrize("search", ["query_radius(X[0], 100)", "query(X[0], len(X))"])
def test_one_huge_query_keeps_checking_for_signals(search, run_python):
    """A timer that fires all along is handled once for each check."""
    printed = run_python(f"""
        import signal
        X, checks = np.random.default_rng(0).random((200_000, 60), np.float32), []
        tree = fastknn.build(X, p=2.5, algorithm="kd_tree")
        signal.signal(signal.SIGALRM, lambda *_: checks.append(1))
        signal.setitimer(signal.ITIMER_REAL, 2e-4, 2e-4)
        tree.{search}
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(checks))
    """)
    assert int(printed) >= 10


def test_the_size_counts_what_a_scan_adds(rng):
    X = rng.random((4000, 64), np.float32)
    tree = fastknn.build(X, algorithm="brute")
    before = sys.getsizeof(tree)
    tree.query(X[:100])
    assert sys.getsizeof(tree) >= before + X.size


def test_init_again_forgets_the_old_points():
    tree = fastknn.build([[0.0, 0.0], [1.0, 1.0]], algorithm="kd_tree")
    assert (tree.query(np.ones(2))[1], len(tree.data), len(tree.splits())) == (1, 2, 0)
    tree.__init__([[1, 1], [1, 0], [0, 1]], metric="cosine")
    assert (tree.query(np.array([5.0, 0.0]))[1], len(tree.data)) == (1, 3)


@linux
@unsanitized
@pytest.mark.parametrize("cap", ["resource.RLIM_INFINITY", "3 << 30"])
def test_results_too_large_for_memory(cap, run_python):
    printed = run_python(
        f"""
        import resource
        resource.setrlimit(resource.RLIMIT_AS, ({cap}, resource.RLIM_INFINITY))
        X = np.random.default_rng(0).random((1_000_000, 2))
        tree = fastknn.build(X, workers=2)
        for call in (lambda: tree.query_radius(X, 0.9, workers=2), lambda: tree.query_pairs(0.9, workers=2)):
            with pytest.raises(MemoryError, match="count_radius"):
                call()
        for call in (lambda: tree.query(X, 1_000_000), lambda: fastknn.classify_proba(tree, np.arange(len(X)), X)):
            with pytest.raises(MemoryError):
                call()
        peak_kilobytes = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        print(tree.count_radius(X[0], 2), peak_kilobytes < 1_000_000)
        """,
        OPENBLAS_NUM_THREADS="1",
    )
    assert printed == "1000000 True"


@pytest.mark.skipif(not os.environ.get("FASTKNN_HUGE_TESTS"), reason="needs 20 GiB; set FASTKNN_HUGE_TESTS=1")
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_rows_times_columns_past_2_to_the_31(algorithm):
    n, d = 2**27 + 1000, 16
    values = np.random.default_rng(0).random(n + d, np.float32)
    X = np.lib.stride_tricks.sliding_window_view(values, d)[:n]
    rows = np.r_[0, n // 2, n - 6 : n]
    distances, indices = fastknn.build(X, algorithm=algorithm).query(X[rows])
    assert_array_equal(distances, 0)
    assert_array_equal(indices[:, 0], rows)


@pytest.mark.skipif(not os.environ.get("FASTKNN_HUGE_TESTS"), reason="needs 20 GiB; set FASTKNN_HUGE_TESTS=1")
@pytest.mark.parametrize("scans", [False, True])
def test_rows_times_k_past_2_to_the_31(scans, monkeypatch):
    """The result is 34 GB of address space, so only its last rows are searched for and touched."""
    m, k = 2**21 + 128, 1024
    monkeypatch.setattr(Table, "require_room", lambda *_: None)
    monkeypatch.setattr(Table, "run_planned", lambda _, job, *options: job.run(scans, None, m - 128, m))
    distances, indices = fastknn.build(np.arange(k, dtype=float)[:, None]).query(np.zeros((m, 1)), k)
    assert_array_equal(indices[-128:], np.tile(np.arange(k), (128, 1)))
    assert_array_equal(distances[-128:], indices[-128:])


@pytest.mark.parametrize(
    "call",
    [
        lambda tree, X, **bar: tree.query(X, **bar),
        lambda tree, X, **bar: tree.query_self(**bar),
        lambda tree, X, **bar: tree.query_radius(X, 0.01, **bar),
        lambda tree, X, **bar: tree.count_radius(X, 0.01, **bar),
        lambda tree, X, **bar: tree.query_pairs(0.01, **bar),
        lambda tree, X, **bar: fastknn.classify(tree, X[:, 0] > 0.5, X, **bar),
        lambda tree, X, **bar: fastknn.classify_proba(tree, X[:, 0] > 0.5, X, **bar),
        lambda tree, X, **bar: fastknn.regress(tree, X[:, 0], X, **bar),
        lambda tree, X, **bar: fastknn.select_k(tree, X[:, 0] > 0.5, folds=3, **bar),
    ],
)
def test_progress_bars(call, capsys, rng):
    X = rng.random((700, 2))
    tree, running = fastknn.build(X), threading.active_count()
    call(tree, X)
    assert not capsys.readouterr().err
    call(tree, X, progress=True)
    assert "700/700" in capsys.readouterr().err
    assert threading.active_count() == running


def test_import_needs_numpy_alone(run_python):
    assert (
        run_python("import sys; print({'scipy', 'sklearn', 'dask', 'matplotlib', 'tqdm', 'numba'} & set(sys.modules))")
        == "set()"
    )


def test_adapters_load_on_first_use(run_python):
    assert run_python("print(fastknn.scipy.KDTree([[0]]).n, hasattr(fastknn, 'other'))") == "1 False"


def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    shutil.copytree(Path(fastknn.__file__).parent, tmp_path / "fastknn", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    done = subprocess.run([sys.executable, "-c", "import fastknn"], cwd=tmp_path, capture_output=True, text=True)
    assert "pip install" in done.stderr


@pytest.mark.parametrize("isa", [isa for isa in fastknn._kernels.AVAILABLE if isa != fastknn._kernels.ISA])
def test_the_other_instruction_sets(isa, run_python):
    files = [
        str(Path(__file__).with_name(f"test_{name}.py"))
        for name in ("properties", "distances", "tree", "bounds", "flaws", "nearest")
    ]
    files.append(str(Path(__file__).with_name("test_compiled.py::test_cython_gets_the_bits_of_python")))
    run_python(
        f"""
        assert fastknn._kernels.ISA == {isa!r}
        raise SystemExit(pytest.main(["-x", "-p", "no:cacheprovider", *{files}]))
        """,
        FASTKNN_ISA=isa,
    )
