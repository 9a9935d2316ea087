"""Choose k by cross-validation, scoring every k from one search."""

import math
import threading
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._index import OWN_ROWS, State, table_of
from .._inputs.labels import MISSING, as_labels, as_targets, encode, finite_targets, require_known
from .._inputs.options import as_integer, as_workers, one_of
from .._kernels import vote
from .._results import Array, Block, Floats, Selection
from .._runtime.progress import Progress, progress_bar
from .._tree import KDTree
from .predict import make_rule, of_present_rows, require_voters

DEFAULT_LARGEST_K = 30
SCORINGS = ("accuracy", "balanced_accuracy", "neg_mean_squared_error")
ERROR_ROUNDING = 2.0**-47  # relative; what rounding each mean and its square can add up to


class _Scorer:
    """Totals are integers, so they do not depend on the order in which blocks arrive."""

    strata: Array | None = None
    exponent = 0  # `scores` are in units of 2^exponent

    def __init__(self) -> None:
        self.totals: Any = 0
        self._lock = threading.Lock()

    def add(self, rule: vote.Rule, block: Block) -> None:
        totals = self._totals_of(rule, block)
        with self._lock:
            self.totals += totals

    def _totals_of(self, rule: vote.Rule, block: Block) -> Array:
        raise NotImplementedError

    def scores(self) -> Floats:
        raise NotImplementedError


class _Accuracy(_Scorer):
    def __init__(self, y: ArrayLike, n: int, balanced: bool) -> None:
        super().__init__()
        classes, self.codes = encode(as_labels(y, n))
        require_known(self.codes)
        if classes.dtype.kind in "fO" and any(isinstance(c, Real | Decimal) and c % 1 for c in classes):
            raise ValueError(
                "y has fractional values, so it is no set of classes; use scoring='neg_mean_squared_error'"
            )
        self.class_count, self.strata = len(classes), self.codes
        self.sizes = np.bincount(self.codes) if balanced else np.array([n])

    def _totals_of(self, rule: vote.Rule, block: Block) -> Array:
        truth = self.codes[block.queries]
        right = (
            rule.vote(block.offsets, block.distances, self.codes.take(block.rows), self.class_count) == truth[:, None]
        )
        if len(self.sizes) == 1:
            return right.sum(axis=0, keepdims=True)
        cells = truth[:, None].astype(np.intp) * right.shape[1] + np.arange(right.shape[1])
        return np.bincount(cells[right], minlength=self.class_count * right.shape[1]).reshape(self.class_count, -1)

    def scores(self) -> Floats:
        """The mean of the classes' shares, as one fraction of integers, so that equal scores round alike."""
        sizes, size_of_class = np.unique(self.sizes, return_inverse=True)
        totals = np.zeros((len(sizes), self.totals.shape[1]), np.int64)
        np.add.at(totals, size_of_class, self.totals)
        denominator = math.lcm(*sizes.tolist())
        numerators = (denominator // sizes.astype(object)) @ totals.astype(object)
        return (numerators / (denominator * len(self.sizes))).astype(np.float64)


class _SquaredError(_Scorer):
    def __init__(self, y: ArrayLike, n: int) -> None:
        super().__init__()
        targets = finite_targets(as_targets(y, n))
        exponent = math.frexp(np.abs(targets).max())[1] - 400  # squares then have room on both sides
        self.targets, self.exponent = np.ldexp(targets, -exponent), 2 * exponent

    def _totals_of(self, rule: vote.Rule, block: Block) -> Array:
        errors = rule.mean(block.offsets, block.distances, self.targets[block.rows]) - self.targets[block.queries, None]
        return vote.sum_columns_exactly(np.square(errors).sum(axis=2))

    def scores(self) -> Floats:
        """Each error is rounded, so scores that only this tells apart are given the value of the smallest k's."""
        scores = -vote.totals_of_digits(self.totals) / self.targets.size
        order = np.argsort(scores)
        ranked = scores[order]
        for equals in np.split(order, np.flatnonzero(np.diff(ranked) > -ranked[:-1] * ERROR_ROUNDING) + 1):
            scores[equals] = scores[equals.min()]
        return scores


def _fold_of_each_row(folds: Any, n: int, strata: Array | None) -> Array:
    if np.ndim(folds):
        numbers = encode(as_labels(folds, n, "folds"))[1]
        if numbers.min() == MISSING:
            raise ValueError(f"folds has a missing value in row {numbers.argmin()}")
        return numbers
    count = as_integer(folds, "folds", 2)
    if count > n:
        raise ValueError(f"folds={count} is more than the tree's {n} rows")
    order = np.random.RandomState(0).permutation(n)  # the one generator whose stream NumPy has frozen
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    numbers = np.empty(n, np.int32)
    numbers[order] = np.arange(n) % count
    return numbers


def _search_outside_folds(
    state: State,
    points: Array,
    folds: Array,
    k: int,
    keeps_ties: bool,
    sink: Callable[[Block], None],
    workers: int | None,
    advance: Progress,
) -> None:
    """Hand over at least the k nearest rows of other folds, for every row."""
    sizes = np.bincount(folds)

    def search(source: State, rows: Array, depth: int, convert: Callable[[Block], Block]) -> None:
        def receive(block: Block) -> None:
            sink(convert(block._replace(queries=rows[block.queries])))

        source.stream_nearest(points[rows], depth, keeps_ties, receive, workers, advance)

    def renumber(others: Array, block: Block) -> Block:
        return block._replace(rows=others[block.rows])

    def drop_own_fold(block: Block) -> Block:
        keep = folds[block.rows] != np.repeat(folds[block.queries], np.diff(block.offsets))
        return Block(block.queries, np.append(0, keep.cumsum())[block.offsets], block.rows[keep], block.distances[keep])

    # Searching deeper costs a fold its size squared; a tree of the other rows costs about n.
    is_large = sizes.astype(np.float64) ** 2 > state.n
    for fold in np.flatnonzero(is_large):
        others = np.flatnonzero(folds != fold)
        rest = state.table.with_points(points[others], workers).state()
        search(rest, np.flatnonzero(folds == fold), k, partial(renumber, others))
    size_class = np.where(is_large, 0, np.frexp(sizes)[1])
    for bits in np.unique(size_class[~is_large]):
        search(
            state, np.flatnonzero(size_class[folds] == bits), k + int(sizes[size_class == bits].max()), drop_own_fold
        )


def select_k(
    tree: KDTree,
    y: ArrayLike,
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
    is_regression = one_of(scoring, "scoring", SCORINGS) == "neg_mean_squared_error"
    state, points = table.state(), np.empty(0)
    if folds is not None or state.present_count < state.n:  # only these need a copy of the points
        state, points = table.state_and_points()
    if state.present_count < state.n:
        present = np.flatnonzero(state.present())
        y = (as_targets if is_regression else as_labels)(of_present_rows(y, state), state.n)[present]
        if is_regression:
            finite_targets(y, present)
        else:
            require_known(encode(y)[1], present)
        folds = as_labels(folds, state.n, "folds")[present] if np.ndim(folds) else folds  # type: ignore[arg-type]
        points = points[present]
        state = table.with_points(points, workers).state()
    if not state.n:
        raise ValueError("the tree has no rows to score")
    scorer: _Scorer
    if is_regression:
        scorer = _SquaredError(y, state.n)
    else:
        scorer = _Accuracy(y, state.n, balanced=scoring == "balanced_accuracy")
    fold_numbers = None if folds is None else _fold_of_each_row(folds, state.n, scorer.strata)
    voters = state.n - (1 if fold_numbers is None else int(np.bincount(fold_numbers).max()))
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
    rule = make_rule(ascending, voters, weights, ties)

    sink = partial(scorer.add, rule)
    with progress_bar(progress, state.n) as advance:
        if fold_numbers is None:
            state.stream_nearest(OWN_ROWS, ascending[-1], rule.shares, sink, workers, advance)
        else:
            _search_outside_folds(state, points, fold_numbers, ascending[-1], rule.shares, sink, workers, advance)
    scores = scorer.scores()
    best = ascending[np.argmax(scores)]
    scores = np.ldexp(scores[np.searchsorted(ascending, asked)], scorer.exponent)
    return Selection(np.array(asked, np.intp), scores, best, scoring)
