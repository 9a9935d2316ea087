"""Classification and regression. Votes are taken block by block, so the neighbours of all queries never coexist."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._index import OWN_ROWS, State, table_of
from .._inputs.labels import as_label_columns, as_labels, as_targets, encode, finite_targets, require_known
from .._inputs.options import as_integer, as_workers, one_of
from .._kernels.vote import Rule
from .._results import Array, Block, Floats
from .._runtime.limits import require_memory
from .._runtime.progress import progress_bar
from .._tree import KDTree

MANY_COPIES = 256
REPEAT_SAMPLE = 1024


def require_voters(k: int, voters: int) -> int:
    if k > voters:
        raise ValueError(f"k={k} is more than the {voters} rows that can vote")
    return k


def make_rule(ks: Sequence[int], voters: int, weights: str, ties: str) -> Rule:
    """`ks` ascend; `voters` is how many rows can vote."""
    require_voters(ks[-1], voters)
    shares = one_of(ties, "ties", ("share", "first")) == "share"
    return Rule(ks, one_of(weights, "weights", ("uniform", "distance")), shares)


def winners(rule: Rule, block: Block, encoded: Iterable[tuple[Array, Array]]) -> Array:
    """The labels of each query in a block, from the classes and the hits' codes in each column of y."""
    columns = []
    for classes, codes in encoded:
        require_known(codes, block.rows)
        columns.append(classes[rule.vote(block.offsets, block.distances, codes, len(classes))])
    return np.hstack(columns)


def means(rule: Rule, block: Block, targets: Array) -> Floats:
    """The mean of each query in a block, from the target of each of its hits."""
    found = rule.mean(block.offsets, block.distances, finite_targets(targets, block.rows))
    return found.reshape(len(block.queries), *targets.shape[1:])


def of_present_rows(y: Any, state: State) -> Any:
    """y, masked where a row is missing, so that nothing there is read."""
    if state.present_count == state.n:
        return y
    values = as_label_columns(y, state.n)
    return np.ma.masked_array(values, np.broadcast_to(~state.present(), values.T.shape).T)


def among_voted(decide: Callable[[Block], Array], block: Block, default: float | None) -> Array:
    """A missing query has no voters, and gets the default if there is one."""
    has_voters = block.offsets[1:] > block.offsets[:-1]
    if has_voters.all():
        return decide(block)
    if default is None:
        raise ValueError(f"query {block.queries[~has_voters].min()} is missing, so no row votes on it")
    found = decide(block._replace(queries=block.queries[has_voters], offsets=np.unique(block.offsets)))
    results = np.full((len(has_voters), *found.shape[1:]), default)
    results[has_voters] = found
    return results


def _distinct_rows(queries: Array) -> tuple[Array, Array]:
    """A row number for each distinct row, and each row's place among those."""
    keys = np.ascontiguousarray(queries).view(f"V{queries.itemsize * queries.shape[1]}")[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


class Prediction:
    """What all predictions share: the checked arguments, and the search that feeds a decision per block."""

    def __init__(self, tree: KDTree, Q: Any, k: int, weights: str, ties: str, workers: int | None) -> None:
        """Q may be OWN_ROWS, to predict each of the tree's rows from the others."""
        self.table, self.k, self.workers = table_of(tree), as_integer(k, "k"), as_workers(workers)
        self.state = self.table.state()
        self.rule = make_rule([self.k], self.state.present_count - (Q is OWN_ROWS), weights, ties)
        self.queries: Array | None
        self.shape: tuple[int, ...]
        self.queries, self.shape = (None, (self.state.n,)) if Q is OWN_ROWS else self.table.read_queries(Q)
        self.count = math.prod(self.shape)

    def run(
        self,
        decide: Callable[[Block], Array],
        item_shape: tuple[int, ...],
        dtype: DTypeLike,
        progress: bool,
        default: float | None = np.nan,
    ) -> Any:
        queries, count = self.queries, self.count
        require_memory(count * math.prod(item_shape) * np.dtype(dtype).itemsize, "the result")
        places: Array | slice = slice(None)
        # Every copy of a tied row votes, so on discrete data a query is costly, and likely to be repeated.
        if queries is not None and self.rule.shares and count > 1 and self.table.has_run(MANY_COPIES):
            sample = queries[:: count // REPEAT_SAMPLE + 1]
            if len(_distinct_rows(sample)[0]) < 0.9 * len(sample) and not self.table.metric.skips_missing:
                distinct, places = _distinct_rows(queries)
                queries, count = queries[distinct], len(distinct)
        results = np.empty((count, *item_shape), dtype)

        def sink(block: Block) -> None:
            results[block.queries] = among_voted(decide, block, default)

        with progress_bar(progress, count) as advance:
            self.state.stream_nearest(
                OWN_ROWS if queries is None else queries, self.k, self.rule.shares, sink, self.workers, advance
            )
        return results[places].reshape(self.shape + item_shape)[()]


def classify(
    tree: KDTree,
    y: ArrayLike,
    Q: ArrayLike,
    k: int = 5,
    *,
    weights: str = "uniform",
    ties: str = "share",
    workers: int | None = None,
    progress: bool = False,
) -> Any:
    """The majority label among each query's k nearest rows, as it stands in y, in shape `Q.shape[:-1] + y.shape[1:]`.

    Parameters
    ----------
    y : (n,) or (n, t) labels of any kind
    weights : "uniform" or "distance"
        With "distance" a vote counts 1 / distance; voters at distance 0, if there are any, alone count.
    ties : "share" or "first"
        With "share", all rows tied at the k-th distance share the remaining votes, and equal votes go to the class
        with the nearest member, so the order of the rows never matters. With "first", the rows that `query` returns
        vote, and equal votes go to the smallest label, as in scikit-learn.

    Examples
    --------
    >>> classify(KDTree([[0], [1], [9]]), ["low", "low", "high"], [[2], [8]], k=1)
    array(['low', 'high'], dtype='<U4')
    """
    prediction = Prediction(tree, Q, k, weights, ties, workers)
    labels = as_label_columns(of_present_rows(y, prediction.state), prediction.state.n)
    columns = labels.reshape(len(labels), -1).T
    encoded = list(map(encode, columns)) if 4 * prediction.count * prediction.k > len(labels) else None

    def decide(block: Block) -> Array:
        if encoded:
            found = winners(prediction.rule, block, [(classes, codes.take(block.rows)) for classes, codes in encoded])
        else:
            found = winners(prediction.rule, block, map(encode, columns[:, block.rows]))
        return found.reshape(len(found), *labels.shape[1:])

    return prediction.run(decide, labels.shape[1:], labels.dtype, progress, None)


def classify_proba(
    tree: KDTree,
    y: ArrayLike,
    Q: ArrayLike,
    k: int = 5,
    *,
    weights: str = "uniform",
    ties: str = "share",
    workers: int | None = None,
    progress: bool = False,
) -> tuple[Array, Floats]:
    """y's distinct labels, sorted, and each one's share of each query's votes. The arguments are `classify`'s.

    >>> classify_proba(KDTree([[1]] * 5), list("aabbb"), [0], k=1)
    (array(['a', 'b'], dtype='<U1'), array([0.4, 0.6]))
    """
    prediction = Prediction(tree, Q, k, weights, ties, workers)
    classes, codes = encode(as_labels(of_present_rows(y, prediction.state), prediction.state.n))

    def decide(block: Block) -> Array:
        voters = codes.take(block.rows)
        require_known(voters, block.rows)
        return prediction.rule.vote(block.offsets, block.distances, voters, len(classes), True)

    return classes, prediction.run(decide, (len(classes),), np.float64, progress)


def regress(
    tree: KDTree,
    y: ArrayLike,
    Q: ArrayLike,
    k: int = 5,
    *,
    weights: str = "uniform",
    ties: str = "share",
    workers: int | None = None,
    progress: bool = False,
) -> Any:
    """The mean of y, of shape (n,) or (n, t), over each query's k nearest rows. The arguments are `classify`'s.

    >>> regress(KDTree([[0], [1], [9]]), [10, 20, 90], [[0.4]], k=2)
    array([15.])
    """
    prediction = Prediction(tree, Q, k, weights, ties, workers)
    targets = as_targets(of_present_rows(y, prediction.state), prediction.state.n)
    return prediction.run(
        lambda block: means(prediction.rule, block, targets[block.rows]), targets.shape[1:], np.float64, progress
    )
