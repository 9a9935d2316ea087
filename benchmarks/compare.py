"""Print fastknn's lead over the fastest installed peer, and optionally draw it.

python -m benchmarks.compare --chart docs/images/speedups.png   # the table in docs/performance.md
python -m benchmarks.compare --sweep 100 --seed 1               # random cases, worst first
"""

import argparse
import itertools
import math
import os
import platform
import random
import statistics
import time
import warnings
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

LONGEST_PEER_SECONDS = 3


class Case(NamedTuple):
    shape: str
    n: int
    d: int
    m: int
    k: int
    dtype: str = "f8"
    p: float = 2
    form: str = "array"
    flaws: tuple[str, ...] = ()

    def __str__(self):
        extras = f", p={self.p}" * (self.p != 2) + f", {self.form}" * (self.form != "array")
        data = ", ".join([self.shape, *self.flaws])
        return f"{data} {self.n:,} x {self.d} {self.dtype}, m={self.m:,}, k={self.k}{extras}"


HEADLINE = [
    Case("uniform", 1_000_000, 3, 500_000, 1, "f4"),
    Case("uniform", 1_000_000, 3, 300_000, 10, "f4"),
    Case("surface", 250_000, 3, 250_000, 1, "f4"),
    Case("clustered", 200_000, 2, 100_000, 5),
    Case("uniform", 200_000, 3, 2_000, 1000),
    Case("uniform", 200_000, 3, 100_000, 10, p=1),
    Case("uniform", 200_000, 3, 50_000, 10, p=3),
    Case("duplicates", 200_000, 3, 100_000, 10),
    Case("uniform", 100_000, 3, 1, 1),
    Case("uniform", 100, 3, 10, 5),
    Case("uniform", 200_000, 8, 20_000, 10, "f4"),
    Case("normal", 100_000, 32, 3_000, 10),
    Case("low-rank", 100_000, 64, 5_000, 10, "f4"),
    Case("uniform", 50_000, 128, 5_000, 10, "f4"),
    Case("clustered", 20_000, 768, 2_000, 10, "f4"),
    Case("image-like", 20_000, 784, 5_000, 10, "f4"),
    Case("normal", 20_000, 768, 1, 10, "f4"),
]


def random_case(rng):
    from .data import FLAWS, SHAPES

    while True:
        case = Case(
            shape=rng.choice(list(SHAPES)),
            n=10 ** rng.choice([2, 3, 3, 4, 4, 5, 5, 5, 6, 6, 7]),
            d=rng.choice([1, 2, 3, 3, 4, 6, 8, 12, 16, 24, 50, 128, 1000]),
            m=rng.choice([1, 10, 300, 300, 10_000, 10_000, 1_000_000]),
            k=rng.choice([1, 1, 5, 10, 10, 30, 100, 1000, 5000]),
            dtype=rng.choice(["f4", "f8"]),
            p=rng.choice([2] * 7 + [1, 3, math.inf]),
            form=rng.choice(["array"] * 7 + ["fortran", "frame", "integers"]),
            flaws=tuple(rng.sample(list(FLAWS), rng.choice([0, 0, 1, 1, 1, 2]))),
        )
        work = case.m * (min(case.n * case.d / 300, 2 ** min(case.d, 40) * 8) + 10 * case.k)
        if case.k < case.n and (case.n + case.m) * case.d <= 4e7 and work < 1e8:
            return case


def inputs_of(case):
    """The points and some batches. One small batch, repeated, would be memorised by the branch predictor."""
    import numpy as np
    import pandas

    from .data import points_and_queries

    count = max(1, min(100, 20_000 // case.m))
    X, Q = points_and_queries(case.shape, case.n, case.m * count, case.d, case.dtype, case.flaws)
    convert = {
        "array": np.ascontiguousarray,
        "fortran": np.asfortranarray,
        "frame": pandas.DataFrame,
        "integers": lambda A: (A.clip(-1e12, 1e12) * 1000).astype(np.int64),
    }[case.form]
    return convert(X), [convert(Q[first::count]) for first in range(count)]


def best_seconds(call, budget):
    """The best of the runs that fit in the budget: at least three, unless they are slow."""
    times = []
    while sum(times) < (budget if len(times) >= 3 else 10 * budget) and len(times) < 300:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(library, case, X, batches, threads, budget):
    """The seconds to query a built index, and to build one and query it. None if that would take too long."""
    from .libraries import LIBRARIES

    build = partial(LIBRARIES[library], X, case.p, threads)
    search = build()
    sample = batches[0][: max(30, case.m // 200)]
    estimate = best_seconds(partial(search, sample, case.k), 0.001) * case.m / len(sample)
    if library != "fastknn" and estimate > LONGEST_PEER_SECONDS:
        return None
    batches = batches[: max(1, int(budget / estimate))]
    for _ in range(8 if case.m < 8 else 0):  # an index may prepare more once it is in use
        search(batches[0], case.k)
    query = best_seconds(lambda: [search(Q, case.k) for Q in batches], budget) / len(batches)
    turns = itertools.cycle(batches)
    return query, best_seconds(lambda: build()(next(turns), case.k), budget)


def race(case, threads, budget):
    """For the query and for the whole job: fastknn's seconds, the fastest peer, and its seconds."""
    from .libraries import LIBRARIES, SCANS, can_run

    X, batches = inputs_of(case)
    scans_may_win = case.p != 3 and (case.d > 6 or case.n <= 1000 or case.m <= 10 or case.k * 100 > case.n)
    times = {
        library: seconds
        for library in LIBRARIES
        if can_run(library, case.d, case.p)
        and (scans_may_win or library not in SCANS)
        and (seconds := measure(library, case, X, batches, threads, budget))
    }
    ours = times.pop("fastknn")
    fastest = [min(times, key=lambda library: times[library][stage]) for stage in (0, 1)] if times else []
    return [(ours[stage], peer, times[peer][stage]) for stage, peer in enumerate(fastest)]


def ratio(result):
    return result[2] / result[0]


def row(case, results):
    cells = [f"{ours * 1e3:.3g} ms | {theirs / ours:.1f}x {peer}" for ours, peer, theirs in results]
    return f"| {case} | {' | '.join(cells)} |"


def draw(table, path):
    import matplotlib.pyplot as plt
    import numpy as np

    _, ax = plt.subplots(figsize=(9, 0.38 * len(table) + 1), layout="constrained")
    for stage, label in enumerate(["query", "build and query"]):
        ratios = [ratio(results[stage]) for results in table.values()]
        ax.bar_label(ax.barh(np.arange(len(table)) + 0.4 * stage, ratios, 0.4, label=label), fmt="%.1f", fontsize=7)
    ax.set_yticks(np.arange(len(table)) + 0.2, map(str, table), fontsize=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xlabel="fastest peer's time / fastknn's time", ylim=(len(table), -0.6))
    ax.legend()
    plt.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, default=1, help="for every library")
    parser.add_argument("--sweep", type=int, metavar="COUNT", help="race this many random cases instead")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chart", metavar="PATH")
    options = parser.parse_args()
    # Thread pools read these when they load, which is why NumPy and the peers are imported inside functions.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(
        options.threads
    )
    os.environ.pop("OPENBLAS_CORETYPE", None)  # it can pin NumPy to slow kernels
    warnings.simplefilter("ignore")
    import fastknn

    from .libraries import LIBRARIES, can_run

    if can_run("sklearnex", 1, 2):
        __import__("daal4py").daalinit(options.threads)
    packages = {"sklearn": "scikit-learn", "sklearnex": "scikit-learn-intelex", "faiss": "faiss-cpu"}
    peers = [packages.get(name, name) for name in LIBRARIES if name != "fastknn" and can_run(name, 1, 2)]
    if not peers:
        parser.error("no peer is installed; install fastknn's `peers` extra")
    fastknn.show_config()
    print(platform.machine(), *(f"{name} {version(name)}" for name in peers), sep=", ")

    rng = random.Random(options.seed)
    table = {}
    print("\n| case | query | lead | build and query | lead |\n|---|--:|---|--:|---|")
    for case in [random_case(rng) for _ in range(options.sweep)] if options.sweep else HEADLINE:
        if results := race(case, options.threads, 0.02 if options.sweep else 0.3):
            table[case] = results
            print(row(case, results), flush=True)
    if options.sweep:
        print("\nWorst first:")
        for case in sorted(table, key=lambda case: min(map(ratio, table[case])))[:20]:
            print(row(case, table[case]))
    means = [statistics.geometric_mean(map(ratio, column)) for column in zip(*table.values(), strict=True)]
    print(f"\nGeometric mean of {len(table)} cases: {means[0]:.1f}x for the query, {means[1]:.1f}x with the build")
    if options.chart:
        draw(table, options.chart)


if __name__ == "__main__":
    main()
