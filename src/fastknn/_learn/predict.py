"""Classification and regression. The engine votes on each query as it finds its neighbours."""

import math
from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._index import Table, present_in, table_of
from .._inputs import containers
from .._inputs.labels import as_label_columns, as_labels, as_targets, dtype_holding, refuse_row
from .._inputs.options import as_integer, as_workers, one_of
from .._kernels import engine
from .._results import Array, Explanation, Floats, Indices, Neighborhoods
from .._runtime.limits import require_memory
from .._tree import KDTree
from .ballots import Ballots, ballots_of
from .voters import Voters, of_present_rows, prepare

INF = math.inf
NO_DEFAULT = engine.NO_DEFAULT
ALWAYS_READ_ROWS = 1024
ROWS_PER_READ_VOTER = 8  # with fewer, reading all of y costs less than picking out the voters' labels
VOTERS_IN_RANGE = 64  # as assumed where k is None
BYTES_PER_VOTER = 80  # at the peak of `explain`


def require_voters(k: int, voters: int) -> int:
    if k > voters:
        raise ValueError(f"k={k} is more than the {voters} rows that can vote")
    return k


def read_rule(k: Any, weights: Any, ties: Any, max_distance: Any = INF) -> int:
    """k as the engine takes it, with 0 for every row within the bound."""
    one_of(ties, "ties", ("share", "first"))
    one_of(weights, "weights", ("uniform", "distance"))
    if k is None and type(max_distance) is float and max_distance == INF:
        raise ValueError("k=None needs a max_distance, within which every row then votes")
    return 0 if k is None else min(as_integer(k, "k"), engine.MAX_ROWS - 1)


class NoVoter(ValueError):
    """Its argument is the query."""

    def __str__(self) -> str:
        return f"query {self.args[0]} is missing, or has no voter with any weight; see `default` in fastknn.classify"


def _finish(poll: engine.OwnedPoll, question: str, default: Any, rows: Indices | None = None) -> Any:
    """Raise for a bad voter, and settle the queries that have none. `rows` gives the row of each place in y."""
    if poll.first_bad_row is not None:
        refuse_row(poll.first_bad_row if rows is None else rows[poll.first_bad_row], question == "means")
    if default is NO_DEFAULT:
        first = poll.first_undecided if poll.undecided is None else next(iter(np.flatnonzero(poll.undecided)), None)
        if first is not None:
            raise NoVoter(first)
        return engine.answer_of(poll)
    assert poll.undecided is not None
    classes, decided = poll.voters.classes, ~poll.undecided
    winners = poll.results[decided] if classes is None else classes[poll.results[decided]]
    labels = np.empty(poll.results.shape, dtype_holding(winners.dtype, default))
    labels.fill(default)
    labels[decided] = winners
    return labels[()]


def _count(
    poll: engine.OwnedPoll,
    question: str,
    ballots: Ballots,
    voters: engine.OwnedVoters,
    by_place: bool,
    shape: tuple[int, ...],
    default: Any,
) -> Any:
    item_shape = voters.values.shape[1:]
    if question == "shares":
        assert voters.classes is not None
        item_shape = voters.classes.shape
    results = np.empty(shape + item_shape, voters.values.dtype if question == "winners" else np.float64)
    poll.ask(question, voters, results, np.zeros(shape, np.bool_))
    poll.count_lists(
        *ballots[:4], np.arange(len(ballots.rows), dtype=np.int32) if by_place else ballots.rows.astype(np.int32)
    )
    return _finish(poll, question, default, ballots.rows if by_place else None)


def count_ballots(
    question: str, rule: tuple[int, str, str], ballots: Ballots, voters: engine.OwnedVoters, by_place: bool
) -> Any:
    """The voters are all the table's rows or, `by_place`, just those of the ballots."""
    k, weights, ties = rule
    poll = engine.OwnedPoll(k, weights, ties == "share")
    return _count(poll, question, ballots, voters, by_place, (len(ballots.offsets) - 1,), NO_DEFAULT)


def _has_few_voters(job: engine.Job) -> bool:
    voters = len(job) * (job.k or VOTERS_IN_RANGE)
    return (
        job.queries is not None and voters > 0 and job.snapshot.n > max(ALWAYS_READ_ROWS, ROWS_PER_READ_VOTER * voters)
    )


class _Predictor(engine.Predictor):
    read_rule = staticmethod(read_rule)

    def require_room(self, values: int) -> None:
        require_memory(8 * values, "the result")

    def _as_array(self, y: Any, n: int) -> Array:
        return {"winners": as_label_columns, "shares": as_labels, "means": as_targets}[self.name](y, n)

    def read_voters(self, y: Any, job: engine.Job) -> engine.OwnedVoters | None:
        """None if only the labels of the rows that are found should be read."""
        snapshot = job.snapshot
        if isinstance(y, Voters):
            self._as_array(np.broadcast_to(0, y.y.shape), snapshot.n)
            return y.for_snapshot(self.name, snapshot)
        if self.name != "shares":
            dtype = getattr(y, "dtype", None)
            is_numeric = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and not isinstance(y, np.ndarray)
            if is_numeric and engine.is_votable(values := np.asarray(y), snapshot.n):
                return engine.OwnedVoters(values)
            if _has_few_voters(job) and containers.can_take_rows(y) and length_hint(y) == snapshot.n:
                return None
        return prepare(self._as_array(of_present_rows(y, present_in(snapshot)), snapshot.n), self.name)

    def count_few(self, table: Table, job: engine.Job, y: Any, default: Any, workers: Any, progress: bool) -> Any:
        ballots = ballots_of(table.collect(job, as_workers(workers), progress), job)
        if len(ballots.rows):
            values = self._as_array(containers.take_rows(y, ballots.rows), len(ballots.rows))
        else:
            values = self._as_array(of_present_rows(y, present_in(job.snapshot)), job.snapshot.n)
        return _count(job.poll, self.name, ballots, prepare(values, self.name), True, job.shape, default)

    def amend(self, poll: engine.OwnedPoll, default: Any) -> Any:
        return _finish(poll, self.name, default)


WINNERS, SHARES, MEANS, _VOTES = map(_Predictor, ("winners", "shares", "means", "votes"))


def classify(
    tree: KDTree,
    y: ArrayLike | Voters,
    Q: ArrayLike | None = None,
    k: int | None = 5,
    *,
    weights: str = "uniform",
    ties: str = "share",
    max_distance: ArrayLike = INF,
    exclude: ArrayLike | None = None,
    default: Any = NO_DEFAULT,
    workers: int | None = None,
    progress: bool = False,
) -> Any:
    """The majority label among each query's k nearest rows, as it stands in y, in shape `Q.shape[:-1] + y.shape[1:]`.

    Parameters
    ----------
    y : (n,) or (n, t) labels of any kind, or Voters
    Q : queries, or None to predict each of the tree's rows from the others
    k : int, or None for every row within `max_distance`
    weights : "uniform" or "distance"
        With "distance" a vote counts 1 / distance; voters at distance 0, if there are any, alone count.
    ties : "share" or "first"
        With "share", all rows tied at the k-th distance share the remaining votes, and equal votes go to the class
        with the nearest member, so the order of the rows never matters. With "first", the rows that `query` returns
        vote, and equal votes go to the smallest label, as in scikit-learn.
    max_distance, exclude
        As in `query`. If they leave fewer than k rows, those vote.
    default : a label
        For a query that has no voter with any weight. Without it, such a query is an error.

    Examples
    --------
    >>> classify(KDTree([[0], [1], [9]]), ["low", "low", "high"], [[2], [8]], k=1)
    array(['low', 'high'], dtype='<U4')
    """
    return WINNERS.predict(tree, y, Q, k, weights, ties, max_distance, exclude, default, workers, progress)


def classify_proba(
    tree: KDTree,
    y: ArrayLike | Voters,
    Q: ArrayLike | None = None,
    k: int | None = 5,
    *,
    weights: str = "uniform",
    ties: str = "share",
    max_distance: ArrayLike = INF,
    exclude: ArrayLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> tuple[Array, Floats]:
    """y's distinct labels, sorted, and each one's share of each query's votes. The arguments are `classify`'s.

    >>> classify_proba(KDTree([[1]] * 5), list("aabbb"), [0], k=1)
    (array(['a', 'b'], dtype='<U1'), array([0.4, 0.6]))
    """
    return SHARES.predict(tree, y, Q, k, weights, ties, max_distance, exclude, NO_DEFAULT, workers, progress)


def regress(
    tree: KDTree,
    y: ArrayLike | Voters,
    Q: ArrayLike | None = None,
    k: int | None = 5,
    *,
    weights: str = "uniform",
    ties: str = "share",
    max_distance: ArrayLike = INF,
    exclude: ArrayLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Any:
    """The mean of y, of shape (n,) or (n, t), over each query's k nearest rows. The arguments are `classify`'s.

    >>> regress(KDTree([[0], [1], [9]]), [10, 20, 90], [[0.4]], k=2)
    array([15.])
    """
    return MEANS.predict(tree, y, Q, k, weights, ties, max_distance, exclude, NO_DEFAULT, workers, progress)


def explain(
    tree: KDTree,
    y: ArrayLike | Voters,
    Q: ArrayLike | None = None,
    k: int | None = 5,
    *,
    weights: str = "uniform",
    ties: str = "share",
    max_distance: ArrayLike = INF,
    exclude: ArrayLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Explanation:
    """Each query's voters by (distance, row), with their shares of its vote. The arguments are `classify`'s.

    >>> why = explain(KDTree([[0], [2], [2]]), list("abb"), [[0]], k=2)
    >>> why[0], why.votes_of(0)
    (array([0, 1, 2]), array([0.5 , 0.25, 0.25]))
    """
    table = table_of(tree)
    job = _VOTES.make_job(table, Q, k, weights, ties, max_distance, exclude)
    n = job.snapshot.n
    if isinstance(y, Voters) and (y.sample_weight is not None or y.class_weight is not None):
        as_label_columns(y.y, n)
        voters = y.for_snapshot("votes", job.snapshot)
    else:
        as_label_columns(np.broadcast_to(0, length_hint(y)), n)
        voters = engine.OwnedVoters(np.broadcast_to(0, n))
    require_memory(BYTES_PER_VOTER * len(job) * job.k, "the result")
    found = table.collect(job, as_workers(workers), progress)
    ballots, votes = ballots_of(found), np.full(len(found.indices), -1.0)
    job.poll.ask("votes", voters, votes)
    job.poll.count_lists(*ballots[:4], ballots.rows.astype(np.int32))
    if job.poll.first_bad_row is not None:
        refuse_row(job.poll.first_bad_row, False)
    return _in_order(found, votes)


def _in_order(found: Neighborhoods, votes: Floats) -> Explanation:
    """Without the rows that did not vote, and with those that tie at the end in row order."""
    is_voter = ~(votes < 0)
    offsets = np.append(0, np.cumsum(is_voter))[found.offsets]
    rows, distances, votes = found.indices[is_voter], found.distances[is_voter], votes[is_voter]
    starts_tier = np.diff(distances, prepend=np.nan) != 0
    starts_tier[offsets[:-1][offsets[:-1] < len(rows)]] = True
    order = np.argsort(np.cumsum(starts_tier) << 31 | rows, kind="stable")
    return Explanation(offsets, rows[order], distances, votes[order])
