"""Learn how much each column should count in a Euclidean distance.

The columns as they are compete with standardised ones. Two kinds of fitted weights then challenge the winner, on rows
that they were not fitted to: each column's share of explained variance, and neighbourhood components analysis
(Goldberger et al., 2004) with one weight per column. Sums use `einsum`, since those of BLAS depend on its threads.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import require_finite
from .._inputs.labels import MISSING, as_labels, as_targets, encode, real_targets, require_known
from .._inputs.options import as_workers, one_of
from .._inputs.points import as_points
from .._results import Array, Floats, Selection
from .._tree import KDTree
from .predict import classify, regress
from .select import SCORINGS, require_classes, select_k
from .voters import Voters, labels_behind

MOST_ROWS = 20_000
MOST_VALUES = 1 << 23  # of the sample, and of the anchors' gaps to their neighbours
ANCHORS = 2000  # rows whose neighbours are tuned at a time
NEIGHBOURS = 40
ROUNDS = 6  # of searching anew
STEPS = 15  # of gradient descent in each round
STEP_SIZE = 0.12  # in the logarithm of a weight
FIRST_SHARPNESS = 4  # the last neighbour starts out e^4 times less likely to be drawn than the first
MOMENTUM = 0.8
SPARSITY = 0.1  # the price of a column's weight, against the noise in its gradient
MUTED = 0.01  # of the largest weight, on standardised columns
DROPPED = MUTED / 10  # while tuning
TARGET_BINS = 10
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
HASH_SHIFT = np.uint64(29)  # brings the well-mixed high bits down
KS = (1, 3, 5, 9, 15, 25)
FOLDS = 3
CLEAR_LEAD = 3  # in standard errors: no more folds are needed
LEAST_LEAD = 1.5  # with all folds; weights that mute half of the columns need only be ahead
ENOUGH_ROWS = 6000  # from here on, fitting once more to all the rows gains nothing


class _Sample(NamedTuple):
    """Rows in an order that is random, and does not depend on the order that they came in."""

    points: Array  # standardised float32; a constant column is 0
    y: Array  # codes, or (n, t) targets of variance up to 1
    importance: Floats  # of each row's error
    scoring: str
    workers: int | None

    def losses(self, predictions: Array, truth: Array) -> Array:
        return predictions != truth if self.y.ndim == 1 else np.square(predictions - truth).mean(axis=-1)

    def scaled(self, weights: Floats) -> Array:
        kept = np.flatnonzero(weights)
        return self.points[:, kept] * np.sqrt(weights[kept] / weights.max()).astype(np.float32)

    def where(self, rows: Array) -> "_Sample":
        return self._replace(points=self.points[rows], y=self.y[rows], importance=self.importance[rows])

    def validate(self, weights: Floats) -> tuple[KDTree, Selection]:
        tree, ks = KDTree(self.scaled(weights), workers=self.workers), [k for k in KS if k < len(self.y)]
        return tree, select_k(tree, self.y, ks, scoring=self.scoring, workers=self.workers)


def _standardised(values: Array) -> tuple[Array, Floats]:
    """Also each column's standard deviation. No square overflows."""
    peaks = np.abs(values).max(axis=0).astype(np.float64)
    scaled = values / np.where(peaks > 0, peaks, 1)
    spreads = np.where(np.ptp(scaled, axis=0) > 0, scaled.std(axis=0), 0)
    return (scaled - scaled.mean(axis=0)) / np.where(spreads > 0, spreads, np.inf), spreads * peaks


def _shuffled_rows(points: Array, y: Array) -> Array:
    """By a hash of each row's bits."""
    hashes = np.zeros(len(points), np.uint64)
    for column in [*points.T, *y.reshape(len(y), -1).T]:
        hashes = (hashes ^ (column.astype(np.float64) + 0.0).view(np.uint64)) * HASH_FACTOR
        hashes ^= hashes >> HASH_SHIFT
    order = np.argsort(hashes)  # copies are side by side, until the next line
    return order[np.random.RandomState(0).permutation(len(order))]


def _separations(sample: _Sample) -> Floats:
    """The share of each column's variance that y explains, by class or, for targets, by bins of the first."""
    groups = sample.y if sample.y.ndim == 1 else sample.y[:, 0].argsort().argsort() * TARGET_BINS // len(sample.y)
    sizes = np.maximum(np.bincount(groups), 1)
    explained = np.array([(np.bincount(groups, column) ** 2 / sizes).sum() for column in sample.points.T])
    freedom = max(int(np.count_nonzero(np.bincount(groups))) - 1, 1)
    explained[explained < freedom + CLEAR_LEAD * math.sqrt(2 * freedom)] = 0  # noise has a chi-squared distribution
    return _muted(explained) if explained.any() else np.ones(len(explained))


def _gradient(gaps: Array, losses: Array, importance: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Of the loss of copying a neighbour that is drawn by exp(-distance^2), by log weight; and its standard error."""
    squares = np.einsum("akj,j->ak", gaps, weights.astype(np.float32))
    chances = np.exp(squares.min(axis=1, keepdims=True) - squares)
    chances /= chances.sum(axis=1, keepdims=True)
    expected = np.einsum("ak,ak->a", chances, losses)
    pulls = chances * (expected[:, None] - losses) * importance[:, None].astype(np.float32)
    each = np.einsum("akj,ak->aj", gaps, pulls).astype(np.float64) * weights
    return each.sum(axis=0), np.sqrt(np.square(each).sum(axis=0))


def _tuned(sample: _Sample) -> Floats:
    varies = sample.points.any(axis=0)
    weights: Any = np.where(varies.any(), varies, 1.0)
    n, velocity, scale = len(sample.points), np.zeros_like(weights), None
    count = min(NEIGHBOURS, n - 1)
    for turn in range(ROUNDS):
        kept = np.flatnonzero(weights)
        size = max(1, min(n, ANCHORS, MOST_VALUES // (count * len(kept))))
        anchors = np.arange(turn * size, (turn + 1) * size) % n
        tree = KDTree(sample.scaled(weights), workers=sample.workers)
        distances, neighbours = tree.query(tree.data[anchors], count + 1, workers=sample.workers)
        is_own = neighbours == anchors[:, None]
        is_own[~is_own.any(axis=1), -1] = True
        neighbours = neighbours[~is_own].reshape(size, count)
        if scale is None:
            scale = np.mean(distances[:, -1] ** 2 - distances[:, 1] ** 2) or np.mean(distances**2) or 1.0
            weights = weights * FIRST_SHARPNESS / scale
        columns = np.ascontiguousarray(sample.points[:, kept])
        gaps = columns.take(neighbours, axis=0)
        gaps -= columns[anchors, None]
        np.square(gaps, out=gaps)
        losses = sample.losses(sample.y[neighbours], sample.y[anchors, None]).astype(np.float32)
        for _ in range(STEPS):
            gradient, noise = _gradient(gaps, losses, sample.importance[anchors], weights[kept])
            evidence = gradient / np.maximum(noise, np.finfo(float).tiny)
            velocity[kept] += (1 - MOMENTUM) * (np.tanh(evidence + SPARSITY) - velocity[kept])
            weights[kept] *= np.exp(-STEP_SIZE * velocity[kept])
        weights[weights < DROPPED * weights.max()] = 0
    return _muted(weights)


def _muted(weights: Floats) -> Floats:
    return np.where(weights < MUTED * weights.max(), 0, weights)


def _plain(sample: _Sample, alike: Floats, raw: Floats) -> Floats:
    """The columns stay as they are only if that is better by a standard error."""
    is_regression = sample.y.ndim == 2
    loss, raw_loss = ((not is_regression) - sample.validate(weights)[1].scores.max() for weights in (alike, raw))
    error = math.sqrt(loss * (2 * loss if is_regression else 1 - loss) / len(sample.y))
    return raw if raw_loss < loss - error else alike


def _held_out_losses(known: _Sample, unseen: _Sample, weights: Floats) -> Floats:
    tree, selection = known.validate(weights)
    predict = classify if known.y.ndim == 1 else regress
    predictions = predict(tree, known.y, unseen.scaled(weights), selection.k, workers=known.workers)
    return known.losses(predictions, unseen.y) * unseen.importance


def _best(sample: _Sample, plain: Floats) -> Floats:
    fits, n = (_separations, _tuned), len(sample.y)
    gains = np.empty((len(fits), 0))
    for fold in range(FOLDS):
        known, unseen = sample.where(np.arange(n) % FOLDS != fold), sample.where(np.arange(n) % FOLDS == fold)
        fitted = [fit(known) for fit in fits]
        plain_losses, *losses = (_held_out_losses(known, unseen, weights) for weights in (plain, *fitted))
        gains = np.hstack([gains, plain_losses - np.array(losses)])
        best = int(gains.sum(axis=1).argmax())
        lead = gains[best].sum() / (math.sqrt(np.square(gains[best]).sum()) or 1)
        if lead > CLEAR_LEAD or n >= ENOUGH_ROWS:
            break
    mutes_most = 2 * np.count_nonzero(fitted[best]) <= np.count_nonzero(plain)
    if lead <= (0 if mutes_most else LEAST_LEAD):
        return plain
    return fitted[best] if n >= ENOUGH_ROWS else fits[best](sample)


def _read_y(y: Any, n: int, scoring: str) -> Array:
    if scoring == "neg_mean_squared_error":
        targets = real_targets(as_targets(y, n)).reshape(n, -1)
        require_known(np.isfinite(targets), True)
        return targets
    classes, codes = encode(as_labels(y, n))
    require_known(codes != MISSING, False)
    require_classes(classes)
    return codes


def learn_weights(
    X: ArrayLike, y: ArrayLike | Voters, *, scoring: str = "accuracy", workers: int | None = None
) -> Floats:
    """Euclidean `feature_weights` for predicting y: they scale the columns of X, and mute the useless ones.

    The largest is 1. The same rows give the same weights, in any order. `scoring` is as in `select_k`.

    >>> X = np.random.default_rng(0).random((300, 2))
    >>> learn_weights(X, X[:, 0] > 0.5)
    array([1., 0.])
    """
    (points, schema), workers = as_points(X), as_workers(workers)
    require_finite(points, "X", schema.columns)
    (n, d), scoring = points.shape, one_of(scoring, "scoring", SCORINGS)
    if n < 2:
        raise ValueError(f"X needs at least 2 rows to learn from, not {n}")
    values = _read_y(labels_behind(y), n, scoring)
    rows = _shuffled_rows(points, values)[: min(MOST_ROWS, MOST_VALUES // d)]
    (standard, spreads), values = _standardised(points[rows]), values[rows]
    if not spreads.any():
        return np.ones(d)
    if values.ndim == 2:
        values, sizes = _standardised(values)
        values *= sizes / (sizes.max() or 1)
    importance = 1 / np.bincount(values)[values] if scoring == "balanced_accuracy" else np.ones(len(rows))
    sample = _Sample(standard.astype(np.float32), values, importance, scoring, workers)

    alike = (spreads > 0).astype(np.float64)
    raw = np.square(spreads / spreads.max())
    weights = _plain(sample, alike, raw)
    if len(rows) >= FOLDS:
        weights = _best(sample, weights)
    if weights is raw:
        return alike
    scales = np.sqrt(weights) * (spreads[spreads > 0].min() / np.where(spreads > 0, spreads, np.inf))
    return np.square(scales / scales.max())
