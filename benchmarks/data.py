"""Seeded data in the shapes that matter to a neighbour search."""

import numpy as np


def _clustered(rng, n, d):
    cluster = rng.integers(0, 50, n)
    return rng.random((50, d))[cluster] + rng.normal(size=(n, d)) * 10 ** rng.uniform(-3, -1, (50, 1))[cluster]


def _surface(rng, n, d):
    """A smooth sheet in scan order, like a depth image."""
    u, v = np.array(np.divmod(np.arange(n), int(n**0.5))) / n**0.5
    return np.c_[u, v, np.sin(5 * u) * np.cos(3 * v) / 4][:, np.arange(d) % 3] + rng.normal(0, 1e-3, (n, d))


def _with_outliers(rng, n, d):
    return rng.random((n, d)) * np.where(rng.random((n, 1)) < 0.001, 1e6, 1)


SHAPES = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "clustered": _clustered,
    "low-rank": lambda rng, n, d: rng.random((n, 4)) @ rng.normal(size=(4, d)) + rng.normal(0, 0.003, (n, d)),
    "surface": _surface,
    "gridded": lambda rng, n, d: rng.integers(0, max(2, round(n ** (1 / d))), (n, d)).astype(float),
    "sorted": lambda rng, n, d: rng.random((n, d)) + np.linspace(0, 3, n)[:, None] * (np.arange(d) == 0),
    "duplicates": lambda rng, n, d: rng.random((max(2, n // 50), d))[rng.integers(0, max(2, n // 50), n)],
    "far away": lambda rng, n, d: rng.random((n, d)) * 1e3 + 1e7,
    "outliers": _with_outliers,
    "wide column": lambda rng, n, d: rng.random((n, d)) * np.where(np.arange(d), 1, 1000),
}


def points_and_queries(shape, n, m, d, dtype="f8"):
    """Both keep the order in which the shape makes them."""
    rng = np.random.default_rng(0)
    points = SHAPES[shape](rng, n + m, d).astype(dtype)
    is_query = np.zeros(n + m, bool)
    is_query[rng.choice(n + m, m, replace=False)] = True
    return points[~is_query], points[is_query]


def labels_for(X, classes=10):
    return (X[:, 0].argsort().argsort() * classes // len(X) + np.random.default_rng(0).integers(0, 2, len(X))) % classes
