"""Choose k by cross-validation, scoring every k from one search."""

import math
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._index import OWN_ROWS, Table, present_in, table_of
from .._inputs.labels import MISSING, as_labels, as_targets, encode, real_targets, require_known
from .._inputs.options import as_integer, as_workers, one_of
from .._kernels import engine
from .._results import Array, Floats, Indices, Selection
from .._runtime.progress import Progress, progress_bar
from .._tree import KDTree
from .predict import read_rule, require_voters
from .voters import Voters, labels_behind, of_present_rows, prepare, weights_behind

DEFAULT_LARGEST_K = 30
SCORINGS = ("accuracy", "balanced_accuracy", "neg_mean_squared_error")
ERROR_ROUNDING = 2.0**-47  # relative; what rounding each mean and its square can add up to
TARGET_EXPONENT = 400  # of the largest target, once scaled; squares then have room on both sides
NO_VOTER_TOTAL = 2.0**1000  # no sum of such squares comes near it
NEIGHBOURS_PER_BUILT_ROW = 2  # SelectK in benchmarks/suite.py: finding so many more costs as much as indexing a row
DEEPENING = 4


def require_classes(classes: Array) -> None:
    if classes.dtype.kind in "fO" and any(isinstance(label, Real | Decimal) and label % 1 for label in classes):
        raise ValueError("y has fractional values, so it is no set of classes; use scoring='neg_mean_squared_error'")


class _Accuracy:
    question, exponent = "hits", 0

    def __init__(self, voters: engine.OwnedVoters, balanced: bool) -> None:
        assert voters.classes is not None
        require_classes(voters.classes)
        self.voters, self.class_count = voters, 1
        self.sizes, self.strata = np.array([len(voters.values)]), None
        if balanced:  # classes of one size share a line of the totals
            self.sizes, self.strata = np.unique(np.bincount(voters.values), return_inverse=True)
            self.class_count = len(voters.classes)

    def new_totals(self, k_count: int) -> Array:
        return np.zeros((len(self.sizes), k_count), np.int64)

    def scores(self, totals: Array) -> Floats:
        """The mean of the classes' shares, as one fraction of integers, so that equal scores round alike."""
        denominator = math.lcm(*self.sizes.tolist())
        numerators = (denominator // self.sizes.astype(object)) @ totals.astype(object)
        return (numerators / (denominator * self.class_count)).astype(np.float64)


class _SquaredError:
    question, strata = "errors", None

    def __init__(self, voters: engine.OwnedVoters, exponent: int) -> None:
        self.voters, self.exponent = voters, exponent  # `scores` are in units of 2^exponent

    def new_totals(self, k_count: int) -> Array:
        return np.zeros((k_count, engine.SUM_WORDS), np.int64)

    def scores(self, totals: Array) -> Floats:
        """Each error is rounded, so scores that only this tells apart are given the value of the smallest k's."""
        sums = engine.round_sums(totals)
        scores = np.where(sums < NO_VOTER_TOTAL, -sums / self.voters.values.size, -np.inf)
        order = np.argsort(scores)[np.count_nonzero(scores == -np.inf) :]
        ranked = scores[order]
        for equals in np.split(order, np.flatnonzero(np.diff(ranked) > -ranked[:-1] * ERROR_ROUNDING) + 1):
            scores[equals] = scores[equals.min(initial=len(scores) - 1)]
        return scores


def _make_scorer(y: Any, snapshot: engine.Snapshot, rows: Indices | None, scoring: str) -> _Accuracy | _SquaredError:
    """Of the present rows, which `rows` lists unless they are all."""
    values, (sample_weight, class_weight) = labels_behind(y), weights_behind(y)
    if rows is not None:
        values = of_present_rows(values, present_in(snapshot))
        sample_weight = None if sample_weight is None else sample_weight[rows]
    kept = slice(None) if rows is None else rows
    if scoring != "neg_mean_squared_error":
        voters = prepare(as_labels(values, snapshot.n)[kept], "hits", sample_weight, class_weight)
        require_known(voters.values != MISSING, False, rows)
        return _Accuracy(voters, scoring == "balanced_accuracy")
    voters = prepare(as_targets(values, snapshot.n)[kept], "means", sample_weight, class_weight, TARGET_EXPONENT)
    targets = real_targets(voters.values)
    require_known(np.isfinite(targets), True, rows)
    exponent = math.frexp(np.abs(targets).max())[1] - TARGET_EXPONENT
    return _SquaredError(engine.OwnedVoters(np.ldexp(targets, -exponent), weights=voters.weights), 2 * exponent)


def _fold_of_each_row(folds: Any, n: int, strata: Array | None, rows: Indices | None) -> Array:
    """Of the n present rows, which `rows` lists unless they are all."""
    if np.ndim(folds):
        numbers = encode(as_labels(folds, n, "folds"))[1]
        if numbers.min() == MISSING:
            raise ValueError(
                f"folds has a missing value in row {numbers.argmin() if rows is None else rows[numbers.argmin()]}"
            )
        return numbers
    count = as_integer(folds, "folds", 2)
    if count > n:
        raise ValueError(f"folds={count} is more than the tree's {n} rows")
    order = np.random.RandomState(0).permutation(n)  # the one generator whose stream NumPy has frozen
    if strata is not None:
        order = order[np.argsort(strata[order].astype(np.min_scalar_type(strata.max())), kind="stable")]
    numbers = np.empty(n, np.int32)
    numbers[order] = np.arange(n) % count
    return numbers


class _Validation:
    """Adds up the scorer's totals, over searches in which each query is a row that others must predict."""

    def __init__(
        self, scorer: _Accuracy | _SquaredError, ks: list[int], weights: str, ties: str, workers: int | None
    ) -> None:
        self.scorer, self.ks, self.workers = scorer, np.array(ks, np.intp), workers
        self.weights, self.shares = weights, ties == "share"
        self.voters, self.totals = scorer.voters, scorer.new_totals(len(ks))

    def _run(
        self, table: Table, job: engine.Job, rows: Indices | None, folds: Array | None, advance: Progress
    ) -> Array:
        """Returns which queries found too few rows outside their folds."""
        unfinished = np.zeros(job.shape, np.bool_)
        job.poll = engine.OwnedPoll(self.ks, self.weights, self.shares)
        job.poll.ask(self.scorer.question, self.voters, self.totals, unfinished)
        job.poll.leave_out(rows, folds, self.scorer.strata)
        table.run_reporting(job, self.workers, advance)
        return unfinished

    def leave_one_out(self, table: Table, snapshot: engine.Snapshot, advance: Progress) -> None:
        job = table.job(OWN_ROWS, "nearest", self.ks[-1], keeps_ties=self.shares, snapshot=snapshot)
        self._run(table, job, None, None, advance)

    def leave_folds_out(self, like: Table, points: Array, folds: Array, advance: Progress) -> None:
        """Search a little deeper than k, and again deeper where that was not enough; or hide a whole fold."""
        if self.shares:  # the order of the rows then changes nothing, and within a run of copies the folds must ascend
            order = np.argsort(folds.astype(np.min_scalar_type(folds.max())), kind="stable")
            points, folds, self.voters = points.take(order, axis=0), folds[order], _in_order(self.voters, order)
        table, n, k = like.with_points(points, self.workers), len(points), int(self.ks[-1])
        sizes = np.bincount(folds)
        spares = np.minimum(2 + 2 * k * sizes // n, sizes)  # twice what a fold would have among k rows at random

        def search(rows: Indices, depth: int, hidden: Array | None) -> Indices:
            job = table.job(points.take(rows, axis=0), "nearest", depth, exclude=hidden, keeps_ties=self.shares)
            return rows[self._run(table, job, rows, folds, advance)]

        pending = np.arange(n)
        while len(pending):
            is_costly = np.bincount(folds[pending], minlength=len(sizes)) * spares > NEIGHBOURS_PER_BUILT_ROW * n
            for fold in np.flatnonzero(is_costly):
                search(pending[folds[pending] == fold], k, folds == fold)
            pending = pending[~is_costly[folds[pending]]]
            pending = search(pending, k + spares[folds[pending]].max(initial=0), None)
            spares, advance = np.minimum(DEEPENING * spares, sizes), None


def _in_order(voters: engine.OwnedVoters, order: Indices) -> engine.OwnedVoters:
    weights = None if voters.weights is None else voters.weights[order]
    return engine.OwnedVoters(voters.values[order], voters.classes, voters.class_starts, weights, voters.class_weights)


def select_k(
    tree: KDTree,
    y: ArrayLike | Voters,
    ks: Iterable[int] | None = None,
    *,
    folds: int | ArrayLike | None = None,
    scoring: str = "accuracy",
    weights: str = "uniform",
    ties: str = "share",
    workers: int | None = None,
    progress: bool = False,
) -> Selection:
    """Cross-validate each k on the tree's own rows, and pick the best; the smallest, on a tie.

    Parameters
    ----------
    ks : integers
        By default 1 to 30, or as far as the data allow.
    folds : int or n labels
        None is leave-one-out. An int is that many shuffled folds, with a fixed seed and stratified for classes.
        An array gives each row's fold or group.
    scoring : "accuracy", "balanced_accuracy" or "neg_mean_squared_error"
        Pooled over all rows.
    weights, ties
        As in `classify`.

    Examples
    --------
    >>> selection = select_k(KDTree([[0], [1], [2], [7], [8], [9]]), list("aaabbb"), [1, 3, 5])
    >>> selection.k, selection.scores
    (1, array([1., 1., 0.]))
    """
    table, workers = table_of(tree), as_workers(workers)
    one_of(scoring, "scoring", SCORINGS)
    snapshot, points = table.snapshot, np.empty(0)
    if folds is not None or snapshot.present_count < snapshot.n:  # only these need a copy of the points
        snapshot, points = table.snapshot_and_points()
    if not (n := snapshot.present_count):
        raise ValueError("the tree has no rows to score")
    present = np.flatnonzero(present_in(snapshot)) if n < snapshot.n else None
    scorer = _make_scorer(y, snapshot, present, scoring)
    if present is not None:
        folds = as_labels(folds, snapshot.n, "folds")[present] if np.ndim(folds) else folds  # type: ignore[arg-type]
        points = points[present]
    strata = scorer.voters.values if isinstance(scorer, _Accuracy) else None
    fold_numbers = None if folds is None else _fold_of_each_row(folds, n, strata, present)
    voters = n - (1 if fold_numbers is None else int(np.bincount(fold_numbers).max()))
    if ks is None:
        ks = range(1, max(1, min(DEFAULT_LARGEST_K, voters)) + 1)
    if isinstance(ks, range) and ks:
        require_voters(max(ks[0], ks[-1]), voters)  # without counting up to it
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must be a sequence of integers, not {ks!r}")
    asked = [require_voters(as_integer(k, "each k in ks"), voters) for k in ks]
    if not asked:
        raise ValueError("ks is empty")
    ascending = sorted(set(asked))
    read_rule(1, weights, ties)

    validation = _Validation(scorer, ascending, weights, ties, workers)
    with progress_bar(progress, n) as advance:
        if fold_numbers is not None:
            validation.leave_folds_out(table, points, fold_numbers, advance)
        elif present is None:
            validation.leave_one_out(table, snapshot, advance)
        else:
            compact = table.with_points(points, workers)
            validation.leave_one_out(compact, compact.snapshot, advance)
    scores = scorer.scores(validation.totals)
    best = ascending[np.argmax(scores)]
    scores = np.ldexp(scores[np.searchsorted(ascending, asked)], scorer.exponent)
    return Selection(np.array(asked, np.intp), scores, best, scoring)
