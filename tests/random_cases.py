"""Random data, options and calls, each checked bit for bit against the oracle.

Run it for a long campaign: python tests/random_cases.py FIRST_SEED COUNT
"""

import sys

import numpy as np
import oracle
from numpy.testing import assert_array_equal

import fastknn

METRICS = [
    {},
    {"p": 1},
    {"p": np.inf},
    {"p": 3},
    {"p": 1.5},
    {"p": 11.5},
    {"p": 2000},
    {"metric": "cosine"},
    {"metric": "haversine"},
    {"metric": "earth"},
]


def near_ties(rng, shape):
    """Points on a sphere, to within a few roundings of float32 or float64."""
    points = rng.normal(size=shape)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points *= 1 + rng.integers(-3, 4, (shape[0], 1)) * rng.choice([1e-16, 1e-7, 1e-3])
    points[-3:] = 0
    return points


SHAPES = {
    "uniform": lambda rng, shape: rng.random(shape),
    "grid": lambda rng, shape: rng.integers(0, rng.choice([2, 4, 256]), shape) * rng.choice([1, 0.1]),
    "copies": lambda rng, shape: rng.random((5, shape[1]))[rng.integers(0, rng.integers(1, 6), shape[0])],
    "clusters": lambda rng, shape: (
        rng.normal(size=shape) + rng.integers(0, 3, (shape[0], 1)) * 10.0 ** rng.integers(12)
    ),
    "offset": lambda rng, shape: rng.random(shape) + 10.0 ** rng.integers(0, 13, shape[1]),
    "wide column": lambda rng, shape: rng.random(shape) * 10.0 ** rng.integers(-6, 7, shape[1]),
    "outliers": lambda rng, shape: rng.standard_cauchy(shape) ** rng.choice([1, 3]),
    "exponential": lambda rng, shape: 2.0 ** -rng.integers(0, 140, shape),
    "saturating": lambda rng, shape: rng.choice([-1.0, 1.0, 0.999], shape),
    "sorted": lambda rng, shape: np.sort(rng.random(shape), axis=0),
    "near ties": near_ties,
}


def fill_value(rng, points, n):
    value = rng.choice([-9999, 9.96921e36, -3.4e38, 1e300])
    points[rng.random(len(points)) < rng.choice([0.03, 0.3]), rng.integers(points.shape[1])] = value


def heavy_tail(rng, points, n):
    points[:, 0] = (rng.random(len(points)) < 0.08) * rng.lognormal(8, 1, len(points))


def zero_rows(rng, points, n):
    points[rng.random(len(points)) < 0.3] = 0


def other_units(rng, points, n):
    points[n:] = points[n:] * 10.0 ** rng.integers(6) + 10.0 ** rng.integers(18)


def off_a_plane(rng, points, n):
    points[:n, -1], points[n:, -1] = 0, 10.0 ** rng.integers(10)


def between_planes(rng, points, n):
    points[:n, -1], points[n:, -1] = rng.choice([-1, 1], n) * 10.0 ** rng.integers(10), 0


def near_copies(rng, points, n):
    points[n:] = points[rng.integers(n, size=len(points) - n)] * rng.normal(1, 1e-6, points[n:].shape)


# Each spoils, in place, an array of n points and then some queries.
FLAWS = [fill_value, heavy_tail, zero_rows, other_units, off_a_plane, between_planes, near_copies]


@np.errstate(all="ignore")
def draw(rng, metric, dtype, shape=None):
    """Points, queries and build options."""
    options = dict(metric)
    on_sphere = "metric" in options
    d = 2 if metric.get("metric") in oracle.RADII else int(rng.choice([1, 2, 2, 3, 3, 3, 4, 7, 8, 16, 17, 33, 70]))
    n, m = int(rng.choice([1, 2, 17, 33, 100, 400, 1500])), int(rng.choice([1, 3, 9, 70]))
    if n * m * d > (20_000 if options.get("p", 2) not in (1, 2, np.inf) else 400_000):
        m = min(m, 7)
    points = SHAPES[shape or rng.choice(list(SHAPES))](rng, (n + m, d)).astype(np.float64)
    for flaw in rng.choice(FLAWS, rng.choice([0, 0, 1, 1, 2, 3])):
        flaw(rng, points, n)
    largest = np.finfo(dtype).max
    if rng.random() < 0.25:
        points = (
            points
            / max(np.abs(points).max(), 1)
            * rng.choice([largest, 1e-3 * largest, 1e20, 1e-20, 1e-6 / largest, 1e-9 / largest])
        )
    X, Q = np.clip(points[:n], -largest, largest).astype(dtype), np.clip(points[n:], -largest, largest)
    if rng.random() < 0.5:
        Q = Q.astype(dtype)
    elif rng.random() < 0.2:
        Q = np.nan_to_num(Q * rng.choice([-1, 1e3, 1e60]) + rng.choice([0, 1e5]))
    Q[0] = X[rng.integers(n)] if rng.random() < 0.5 else Q[0]
    for A in (X, Q):
        if metric.get("metric") == "cosine":
            A[~A.any(axis=1)] = 1
        if metric.get("metric") == "haversine":
            A[:] = np.clip(A, [-np.pi / 2, -2 * np.pi], [np.pi / 2, 2 * np.pi])
        if metric.get("metric") == "earth":
            A[:, 0] = np.clip(A[:, 0], -90, 90)
    if not on_sphere and rng.random() < 0.3:
        weights = rng.choice([1.0] if options.get("p") == np.inf else [1, 2, 0.3, 10.0 ** rng.integers(-40, 40)], d)
        options["feature_weights"] = weights * ((rng.random(d) < 0.7) | (np.arange(d) == rng.integers(d)))
    if not on_sphere and rng.random() < 0.25:
        options["boxsize"] = np.minimum(rng.choice([0, 0.5, 1, 1, 3], d) * (float(np.abs(X).max()) or 1), 1e307)
    options["algorithm"] = str(rng.choice(["auto", "kd_tree", "brute"]))
    options["split"] = str(rng.choice(["auto", "auto", "midpoint", "variance", "cycle"]))
    options["leaf_size"] = [None, None, 1, 5, 200][rng.integers(5)]
    return X, Q, options


def check_searches(rng, X, Q, options):
    tree, table = fastknn.build(X, **options), oracle.all_distances(X, Q, **options)
    (m, n), k = table.shape, int(rng.choice([1, 1, 2, 5, 10, 17, 40, 130]))
    oracle.assert_same(tree.query(Q, k), oracle.nearest(table, k))

    # Radii that are reported distances, or just below them, sit exactly on the boundary.
    radii = np.sort(table)[np.arange(m), rng.integers(0, min(n, rng.choice([3, 60, n])), m)]
    radii = np.where(rng.random(m) < 0.3, np.nextafter(radii, 0), radii)
    exclude = rng.random(n) < rng.choice([0.1, 0.5, 0.99]) if rng.random() < 0.5 else None
    allowed = True if exclude is None else ~exclude
    bounds = radii if rng.random() < 0.6 else np.inf
    oracle.assert_same(
        tree.query(Q, k, max_distance=bounds, exclude=exclude), oracle.nearest(table, k, bounds, allowed)
    )

    hits = [oracle.within(table[i], radii[i], allowed) for i in range(m)]
    ordered, unordered = (tree.query_radius(Q, radii, sort=sort, exclude=exclude) for sort in (True, False))
    assert_array_equal(tree.count_radius(Q, radii, exclude=exclude), list(map(len, hits)))
    assert_array_equal(tree.count_pairs(radii[:9], Q), [(table <= edge).sum() for edge in radii[:9]])
    for i, rows in enumerate(hits):
        assert ordered[i].tolist() == rows.tolist()
        assert sorted(unordered[i]) == sorted(rows)
        for found in (ordered, unordered):
            assert found.distances_of(i).tolist() == table[i, found[i]].tolist()

    if np.isfinite(table).all():
        y, k = rng.integers(0, 3, n), min(k, n)
        expected = [oracle.class_votes(row, y, k)[0] for row in table[:3]]
        assert_array_equal(fastknn.classify(tree, y, Q, k)[:3], expected)

    if n * X.size <= 50_000:
        table = oracle.all_distances(X, X, **options)
        radius = table[rng.integers(n), rng.integers(n)]
        bound = rng.choice([radius, np.inf])
        oracle.assert_same(
            tree.query_self(k, max_distance=bound), oracle.nearest(table, k, bound, ~np.eye(n, dtype=bool))
        )
        check_pairs(rng, tree, table, radius)


@np.errstate(over="ignore")
def check_pairs(rng, tree, table, radius):
    """`table` is NaN for a missing row."""
    pairs = np.argwhere(np.triu(table <= radius, 1))
    assert_array_equal(tree.query_pairs(radius), pairs)
    oracle.assert_same(tree.query_pairs(radius, return_distance=True), (pairs, table[tuple(pairs.T)]))
    radii = np.r_[radius, 0, np.fmin(rng.choice(table.ravel(), rng.choice([1, 20])), radius * rng.choice([1, 9]))]
    distances = table[np.triu_indices(len(table), 1)]
    assert_array_equal(tree.count_pairs(radii), [(distances <= edge).sum() for edge in radii])


def check_seed(seed):
    rng = np.random.default_rng(seed)
    check_searches(rng, *draw(rng, METRICS[rng.integers(len(METRICS))], [np.float32, np.float64][rng.integers(2)]))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failed = 0
    for seed in range(first, first + count):
        try:
            check_seed(seed)
        except Exception as error:
            failed += 1
            print(f"seed {seed}: {type(error).__name__} {' '.join(str(error).split())[:200]}", flush=True)
    print(f"{count - failed} passed, {failed} failed")
    sys.exit(failed > 0)
