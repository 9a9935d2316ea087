"""Time algorithm="auto" against the two forced choices: python -m benchmarks.auto_choice"""

import itertools
from functools import partial

import fastknn

from .compare import best_seconds
from .data import points_and_queries

QUERIES = 2000
ALGORITHMS = ("auto", "kd_tree", "brute")


def seconds(X, Q, k, algorithm):
    """For the query on a tree in use, and for building and querying."""
    build = partial(fastknn.build, X, algorithm=algorithm, workers=1)
    search = partial(build().query, k=k, workers=1)
    if algorithm == "kd_tree" and (estimate := best_seconds(partial(search, Q[:40]), 1e-3) * len(Q) / 40) > 1:
        return estimate, estimate
    search(Q)
    return best_seconds(partial(search, Q), 0.03), best_seconds(lambda: build().query(Q, k, workers=1), 0.06)


def main():
    print(
        "| data | n | d | k | tree / scan | auto / best, query | auto / best, with the build |\n|---" + "|--:" * 6 + "|"
    )
    for shape, n, d in itertools.product(
        ["normal", "clustered", "low-rank"], [300, 10_000, 200_000], [4, 6, 8, 12, 16, 32, 128]
    ):
        X, Q = points_and_queries(shape, n, QUERIES, d, "f4")
        for k in (1, 10, 100):
            auto, tree, scan = (seconds(X, Q, k, algorithm) for algorithm in ALGORITHMS)
            losses = [f"{auto[stage] / min(tree[stage], scan[stage]):.2f}" for stage in (0, 1)]
            print(f"| {shape} | {n} | {d} | {k} | {tree[0] / scan[0]:.2f} | {' | '.join(losses)} |", flush=True)


if __name__ == "__main__":
    main()
