"""Make the pictures and the tables of docs/tutorial.md: python examples/tutorial.py [FOLDER]"""

import sys
import timeit
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fastknn
from fastknn import plot

FOLDER = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
rng = np.random.default_rng(0)


def panels(*titles):
    _, axes = plt.subplots(1, len(titles), figsize=(4 * len(titles), 4.2), layout="constrained")
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title)
    return axes


def save(name):
    plt.savefig(FOLDER / f"{name}.png", dpi=80, bbox_inches="tight")
    plt.close()


def rows_examined(tree, Q, k=1):
    return np.mean([len(tree.trace(q, k).rows) for q in Q])


def textbook():
    tree = fastknn.build([(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)], split="cycle", leaf_size=1)
    left, right = panels("the partition", "the nearest point to (2, 4.5)")
    plot.partition(tree, left)
    plot.search(tree, [2, 4.5], 1, right)
    save("textbook")


def metrics():
    X = rng.random((300, 2))
    choices = {"p=1": {"p": 1}, "weights [1, 6]": {"feature_weights": [1, 6]}, "periodic box": {"boxsize": 1}}
    for ax, options in zip(panels(*choices), choices.values(), strict=True):
        plot.search(fastknn.build(X, leaf_size=8, **options), [0.93 if "boxsize" in options else 0.55, 0.5], 15, ax)
    save("metrics")


def classifier():
    generator = np.random.default_rng(0)
    y = generator.integers(0, 3, 600)
    turn = generator.uniform(0.5, 5, 600)
    X = turn[:, None] * np.c_[np.cos(turn + 2.1 * y), np.sin(turn + 2.1 * y)] + generator.normal(0, 0.5, (600, 2))
    tree = fastknn.build(X)
    selection = fastknn.select_k(tree, y, range(1, 61))
    left, middle, right = panels("k=1", "leave-one-out", f"k={selection.k}")
    plot.decision_regions(tree, y, 1, left)
    plot.k_curve(selection, middle)
    plot.decision_regions(tree, y, selection.k, right)
    save("classifier")


def clinic():
    generator = np.random.default_rng(1)
    signs = generator.normal([37.2, 78, 125, 50], [0.7, 12, 15, 18], (400, 4))  # temperature, pulse, pressure, age
    risk = (signs[:, 0] - 37.5) / 0.7 + (signs[:, 1] - 78) / 30 + generator.normal(0, 0.2, 400)
    outcome = np.where(risk > 0, "flu", "well")
    patient = [37.4, 90, 140, 71]
    choices = {"plain distance": None, "learned weights": fastknn.learn_weights(signs, outcome)}
    for ax, weights in zip(panels(*choices), choices.values(), strict=True):
        why = fastknn.explain(fastknn.build(signs, feature_weights=weights), outcome, patient, 5, weights="distance")
        for label in ("well", "flu"):
            ax.scatter(*signs[outcome == label, :2].T, s=8, label=label)
        ax.scatter(*signs[why[0], :2].T, s=500 * why.votes, facecolors="none", edgecolors="black", label="voters")
        ax.scatter(*patient[:2], s=90, marker="*", color="C3", label="patient")
        ax.set(xlabel="temperature", ylabel="pulse")
    ax.legend(loc="lower right", fontsize="small")
    save("clinic")


def growth():
    print("| n | cuts above a leaf | rows examined |\n|--:|--:|--:|")
    for n in (10**3, 10**4, 10**5, 10**6):
        tree = fastknn.build(rng.random((n, 2)), split="variance", leaf_size=8)
        print(f"| {n:,} | {tree.splits()['depth'].max() + 1} | {rows_examined(tree, rng.random((1000, 2))):.0f} |")
    print("\n| d | rows examined, of 100,000 |\n|--:|--:|")
    for d in (2, 4, 8, 12, 16, 24, 32):
        tree = fastknn.build(rng.random((100_000, d)), algorithm="kd_tree", leaf_size=32)
        print(f"| {d} | {rows_examined(tree, rng.random((100, d))):,.0f} |")


def split_rules():
    print("\n| data | split | build | rows examined |\n|---|---|--:|--:|")
    cluster = rng.integers(0, 50, 201_000)
    spreads = 10 ** rng.uniform(-3, -1, (50, 3))
    clustered = rng.random((50, 3))[cluster] + rng.normal(size=(201_000, 3)) * spreads[cluster]
    for name, points in {"uniform": rng.random((201_000, 3)), "clustered": clustered}.items():
        for split in ("midpoint", "variance", "cycle"):
            build = partial(fastknn.build, points[1000:], split=split, leaf_size=32, workers=1)
            seconds = min(timeit.repeat(build, number=1, repeat=5))
            print(f"| {name} | {split} | {1000 * seconds:.1f} ms | {rows_examined(build(), points[:1000], 10):.0f} |")


for step in (textbook, metrics, classifier, clinic, growth, split_rules):
    step()
