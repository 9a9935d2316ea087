"""Seeded data in the shapes that matter to a neighbour search."""

import numpy as np


def _clustered(rng, n, d):
    cluster = rng.integers(0, 50, n)
    return rng.random((50, d))[cluster] + rng.normal(size=(n, d)) * 10 ** rng.uniform(-3, -1, (50, 1))[cluster]


def _surface(rng, n, d):
    """A smooth sheet in scan order, like a depth image."""
    u, v = np.array(np.divmod(np.arange(n), int(n**0.5))) / n**0.5
    return np.c_[u, v, np.sin(5 * u) * np.cos(3 * v) / 4][:, np.arange(d) % 3] + rng.normal(0, 1e-3, (n, d))


def _like_images(rng, n, d):
    """Pixels with a floor at zero, whose variance falls off quickly from one direction to the next."""
    patterns = rng.normal(size=(60, d)) / np.arange(1, 61)[:, None]
    return np.maximum(rng.normal(size=(n, 60)) @ patterns + rng.normal(0, 0.1, (n, d)), 0)


def _with_outliers(rng, n, d):
    return rng.random((n, d)) * np.where(rng.random((n, 1)) < 0.001, 1e6, 1)


SHAPES = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "clustered": _clustered,
    "low-rank": lambda rng, n, d: rng.random((n, 4)) @ rng.normal(size=(4, d)) + rng.normal(0, 0.003, (n, d)),
    "surface": _surface,
    "image-like": _like_images,
    "gridded": lambda rng, n, d: rng.integers(0, max(2, round(n ** (1 / d))), (n, d)).astype(float),
    "sorted": lambda rng, n, d: rng.random((n, d)) + np.linspace(0, 3, n)[:, None] * (np.arange(d) == 0),
    "duplicates": lambda rng, n, d: rng.random((max(2, n // 50), d))[rng.integers(0, max(2, n // 50), n)],
    "far away": lambda rng, n, d: rng.random((n, d)) * 1e3 + 1e7,
    "outliers": _with_outliers,
    "wide column": lambda rng, n, d: rng.random((n, d)) * np.where(np.arange(d), 1, 1000),
}


def _fill_values(rng, X, Q):
    for A, share in (X, 0.3), (Q, 0.02):
        A[rng.random(len(A)) < share, -1] = 9.96921e36


def _sentinels(rng, X, Q):
    columns = rng.integers(X.shape[1], size=3)
    for A in (X, Q):
        A[:, columns] = np.where(rng.random((len(A), 3)) < 0.03, -9999, A[:, columns])


def _heavy_tail(rng, X, Q):
    for A in (X, Q):
        A[:, 0] = (rng.random(len(A)) < 0.08) * rng.lognormal(8, 1, len(A))


def _skewed(rng, X, Q):
    for A in (X, Q):
        A *= rng.lognormal(0, 1.5, A.shape)


def _zero_rows(rng, X, Q):
    for A in (X, Q):
        A[rng.random(len(A)) < 0.2] = 0


def _coarse(rng, X, Q):
    step = np.median(np.abs(X - X[0])) / 4 or 1
    for A in (X, Q):
        A[:] = np.round(A / step)


def _other_units(rng, X, Q):
    Q[:] = Q * 1e3 + 1e4


def _off_a_plane(rng, X, Q):
    X[:, -1], Q[:, -1] = 0, 100


def _between_planes(rng, X, Q):
    X[:, -1], Q[:, -1] = rng.choice([-1e3, 1e3], len(X)), 1


def _near_copies(rng, X, Q):
    Q[:] = X[rng.integers(len(X), size=len(Q))] * rng.normal(1, 1e-5, Q.shape)


# What real tables suffer from. Each spoils points and queries in place.
FLAWS = {
    "fill values": _fill_values,
    "sentinels": _sentinels,
    "heavy tail": _heavy_tail,
    "skewed": _skewed,
    "zero rows": _zero_rows,
    "coarse": _coarse,
    "other units": _other_units,
    "off a plane": _off_a_plane,
    "between planes": _between_planes,
    "near copies": _near_copies,
}


def points_and_queries(shape, n, m, d, dtype="f8", flaws=()):
    """Both keep the order in which the shape makes them."""
    rng = np.random.default_rng(0)
    points = SHAPES[shape](rng, n + m, d)
    is_query = np.zeros(n + m, bool)
    is_query[rng.choice(n + m, m, replace=False)] = True
    X, Q = points[~is_query], points[is_query]
    for flaw in flaws:
        FLAWS[flaw](rng, X, Q)
    return X.clip(-1e38, 1e38).astype(dtype), Q.clip(-1e38, 1e38).astype(dtype)


def labels_for(X, classes=10):
    return (X[:, 0].argsort().argsort() * classes // len(X) + np.random.default_rng(0).integers(0, 2, len(X))) % classes
