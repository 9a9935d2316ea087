"""The one brute-force oracle: the definitions in docs/exactness.md, written plainly, with no search in them."""

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np
from numpy.testing import assert_array_equal

RADII = {"haversine": 1, "earth": 6_371_008.8}
POWERS = {"manhattan": 1, "chebyshev": math.inf}
# NumPy's own versions of these may differ from the C library's in the last bit.
power, sin, cos, atan2 = (np.vectorize(f, otypes=[float]) for f in (math.pow, math.sin, math.cos, math.atan2))


def col(*values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


def column_sum(terms):
    return np.cumsum(terms, axis=-1)[..., -1]


def norms(gaps, p, weights):
    if p == math.inf:
        return gaps.max(axis=-1)
    if p == 1:
        return column_sum(weights * gaps)
    scaled = power(weights, 1 / p) * gaps
    largest = scaled.max(axis=-1, keepdims=True)
    if p == 2:
        exponent = np.frexp(largest)[1]
        rescaled = np.ldexp(np.sqrt(column_sum(np.ldexp(scaled, -exponent) ** 2)), exponent[..., 0])
        plain = column_sum(weights * gaps * gaps)
        return np.where((plain > 1e-280) & (plain < np.inf), np.sqrt(plain), rescaled)
    ratios = scaled / largest
    terms = np.cumprod([ratios] * int(p), axis=0)[-1] if p <= 16 and p == int(p) else power(ratios, p)
    largest = largest[..., 0]
    return np.where((largest == 0) | (largest == np.inf), largest, largest * power(column_sum(terms), 1 / p))


def unit_vectors(points, metric):
    if metric == "earth":
        meridians = np.array([math.remainder(degrees, 360) for degrees in points[:, 1]])
        points = np.c_[points[:, 0], np.where(meridians == -180, 180, meridians)] * (math.pi / 180)
    if metric in RADII:
        latitude, longitude = points.T
        return np.c_[cos(latitude) * cos(longitude), cos(latitude) * sin(longitude), sin(latitude)]
    points = points / np.abs(points).max(axis=1, keepdims=True)
    return points / np.sqrt(column_sum(points**2))[:, None]


def wrapped(points, periods):
    stays = (np.abs(points) < periods) & ((points >= 0) | (2 * periods < np.inf))
    return np.where(stays | (periods == np.inf), points, points % periods % periods)


@np.errstate(all="ignore")
def all_distances(X, Q, metric="minkowski", p=None, feature_weights=None, boxsize=None, **_layout):
    """The (m, n) reported distances."""
    X, Q = np.asarray(X, np.float64), np.asarray(Q, np.float64)
    if metric in ("cosine", *RADII):
        u, v = unit_vectors(X, metric), unit_vectors(Q, metric)[:, None]
        if metric == "cosine":
            return column_sum((u - v) ** 2) / 2
        return RADII[metric] * (2 * atan2(norms(np.abs(u - v), 2, np.ones(3)), np.sqrt(column_sum((u + v) ** 2))))
    periods = np.full(X.shape[1], boxsize if boxsize is not None else 0, float)
    periods[periods == 0] = np.inf
    gaps = np.abs(wrapped(X, periods) - wrapped(Q, periods)[:, None])
    gaps = np.fmin(gaps, np.fmin(np.abs(gaps - periods), periods - (gaps - periods)))
    weights = np.ones(X.shape[1]) if feature_weights is None else np.asarray(feature_weights, float)
    return norms(gaps[..., weights > 0], p or POWERS.get(metric, 2), weights[weights > 0])


def within(distances, radius=np.inf, allowed=True):
    """One query's rows within a radius, by (distance, row)."""
    rows = np.flatnonzero((distances <= radius) & allowed)
    return rows[np.argsort(distances[rows], kind="stable")]


def nearest(table, k, max_distance=np.inf, allowed=True):
    m, n = table.shape
    distances, indices = np.full((m, k), np.inf), np.full((m, k), n)
    for i, (bound, mask) in enumerate(
        zip(np.broadcast_to(max_distance, m), np.broadcast_to(allowed, (m, n)), strict=True)
    ):
        rows = within(table[i], bound, mask)[:k]
        distances[i, : len(rows)], indices[i, : len(rows)] = table[i, rows], rows
    return distances, indices


def voters(distances, k, weights="uniform", ties="share", row_weights=None, bound=np.inf, allowed=True):
    """One query's (row, vote) pairs, nearest first, in exact arithmetic. k may be None."""
    order = within(distances, bound, allowed)
    if not (k := min(k or len(order), len(order))):
        return []
    edge = distances[order[k - 1]]
    rows = order[distances[order] <= edge] if ties == "share" else order[:k]
    nearer = int((distances[rows] < edge).sum())
    votes = [Fraction(1) if distances[row] < edge else Fraction(k - nearer, len(rows) - nearer) for row in rows]
    if weights == "distance":
        at_zero = distances[rows[0]] == 0
        votes = [
            v * int(distances[r] == 0) if at_zero else v / Fraction(distances[r])
            for r, v in zip(rows, votes, strict=True)
        ]
    return [
        (row, vote * (1 if row_weights is None else row_weights[row])) for row, vote in zip(rows, votes, strict=True)
    ]


def class_votes(distances, y, k, weights="uniform", ties="share", **options):
    """The winner, and each class's share; None and {} if no voter has weight."""
    totals, first = defaultdict(Fraction), {}
    for row, vote in voters(distances, k, weights, ties, **options):
        totals[y[row]] += vote
        first.setdefault(y[row], distances[row] if ties == "share" else 0)
    if not any(totals.values()):
        return None, {}
    winner = min(totals, key=lambda label: (-totals[label], first[label], label))
    return winner, {label: float(total / sum(totals.values())) for label, total in totals.items()}


def mean(distances, y, k, weights="uniform", ties="share", **options):
    pairs = voters(distances, k, weights, ties, **options)
    total = sum(vote for _, vote in pairs)
    return float(sum(Fraction(float(y[row])) * vote for row, vote in pairs) / total) if total else math.nan


def assert_same(found, expected):
    for actual, wanted in zip(found, expected, strict=True):
        assert_array_equal(actual, wanted, strict=True)


def assert_exact(tree, X, Q, k, **options):
    assert_same(tree.query(Q, k), nearest(all_distances(X, Q, **options), k))
