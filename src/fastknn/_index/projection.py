"""Find the few directions that hold most of each distance, if there are any, and put them in front of the codes."""

import math
from functools import cache

import numpy as np

from .._kernels import engine
from .._results import Array
from . import costs
from .build import Layout, build_index
from .codes import filled
from .metric import Metric

STRETCH_PAD = 1 + 1e-9  # for the roundings in `stretch_of`


def can_project(metric: Metric) -> bool:
    return metric.d >= costs.NARROWEST_PROJECTED and 2 <= metric.p <= engine.LARGEST_EUCLIDEAN_P


@cache
def _rotation(count: int) -> Array:
    return np.linalg.qr(np.random.default_rng(0).standard_normal((count, count), np.float32))[0]


def _leading_directions(sample: Array, count: int) -> Array:
    """Orthonormal, from one step of subspace iteration. They are mixed, so that one cube of codes suits them all."""
    spanning = sample.T @ (sample @ sample[:count].T)
    return _rotation(count) @ np.linalg.qr(spanning)[0].T


def _squared_distances(points: Array) -> Array:
    products = points @ points.T
    return products.diagonal() + products.diagonal()[:, None] - 2 * products


def _share_passing(sample: Array) -> float:
    """Of pairs that were not fitted to, those that a projection cannot tell from a row's nearest in the sample."""
    fitted, unseen = sample[costs.PROJECTION_TRIAL_ROWS // 3 :], sample[: costs.PROJECTION_TRIAL_ROWS // 3]
    leading = unseen @ _leading_directions(fitted, costs.PROJECTION_TRIAL_AXES).T
    rests = np.sqrt(np.maximum(np.square(unseen).sum(axis=1) - np.square(leading).sum(axis=1), 0))
    distances, bounds = _squared_distances(unseen), _squared_distances(np.column_stack([leading, rests]))
    np.fill_diagonal(distances, np.inf)
    return float(np.mean(bounds < distances.min(axis=1, keepdims=True)))


def stretch_of(directions: Array) -> float:
    """A bound on the spectral norm of rows of small integers. Answers rest on it, so it takes nothing from BLAS.

    Their Gram matrix is exact. It is m I + E, and no eigenvalue of E^2 exceeds its largest sum of magnitudes in a row.
    """
    gram = np.einsum("ij,kj->ik", directions, directions, dtype=np.float64)
    mean = round(gram.trace() / len(gram))
    excess = gram - mean * np.eye(len(gram))
    largest_square = np.abs(np.einsum("ij,jk->ik", excess, excess)).sum(axis=1).max()
    return math.sqrt(mean + math.sqrt(largest_square)) * STRETCH_PAD


def projected(codes: engine.OwnedCodes, directions: Array, workers: int | None) -> engine.OwnedCodes:
    """Any directions give the same answers."""
    rounded = np.rint(directions * (engine.CODE_STEPS // 2 / np.abs(directions).max()))
    result = filled(engine.ProjectedCodes(codes, rounded, stretch_of(rounded)), workers)
    plain = Metric("euclidean", None, len(directions) + 1)
    short = build_index(result.points, plain, Layout("brute"), workers)
    result.finish(filled(engine.OwnedCodes(short, codes.patches), workers))
    return result


def with_projection(codes: engine.OwnedCodes, workers: int | None) -> engine.OwnedCodes:
    """The same codes, if a sample shows that none would pay."""
    sample = codes.sample(costs.PROJECTION_TRIAL_ROWS)
    if len(sample) < costs.PROJECTION_TRIAL_ROWS or _share_passing(sample) > costs.MOST_PASSING_PROJECTION:
        return codes
    axes = min(sample.shape[1] // costs.COLUMNS_PER_PROJECTED_AXIS, engine.PROJECTED_AXES)
    count = axes - axes % engine.PROJECTED_AXES_STEP - 1  # the last axis is the length of the rest
    return projected(codes, _leading_directions(codes.sample(costs.PROJECTION_FITTED_ROWS), count), workers)
