# The owners of Voters and of a Poll.
#
# Uses: search/search, batch/sinks, batch/batch, votes/sums, votes/voters, votes/poll, votes/tallies, votes/means,
#       votes/questions, votes/ballots, python/arrays, python/calling

WEIGHTINGS = {"uniform": UNIFORM, "distance": INVERSE_DISTANCE, "given": GIVEN}

cdef enum Question:
    WINNERS
    SHARES
    MEANS
    VOTES
    HITS
    ERRORS

QUESTIONS = {"winners": WINNERS, "shares": SHARES, "means": MEANS, "votes": VOTES, "hits": HITS, "errors": ERRORS}

ctypedef void (*Take)(Sink*, intp, Answer, Meter*) noexcept nogil
cdef Take[6] TAKERS = [write_winners, write_shares, write_means, write_votes, count_hits, add_errors]


cpdef bint is_votable(values, intp n):
    """Whether these are n rows of numbers that can be read where they are."""
    if type(values) is not cnp.ndarray:
        return False
    cdef cnp.ndarray array = <cnp.ndarray>values
    cdef int number = cnp.PyArray_TYPE(array)
    return (
        (number <= cnp.NPY_DOUBLE) and cnp.PyArray_ISBEHAVED_RO(array) and 1 <= cnp.PyArray_NDIM(array) <= 2
        and cnp.PyArray_DIM(array, 0) == n and cnp.PyArray_DIM(array, cnp.PyArray_NDIM(array) - 1) > 0
    )


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class OwnedVoters:
    """`values` are votable. With `classes` they are int32 codes, and `class_starts` is intp. Weights are float64."""

    cdef Voters voters
    cdef readonly cnp.ndarray values, classes, class_starts, weights, class_weights

    def __init__(self, values, classes=None, class_starts=None, weights=None, class_weights=None):
        self.classes, self.class_starts = classes, class_starts
        self.weights, self.class_weights = weights, class_weights
        self.voters.class_starts, self.voters.weights = <intp*>data_of(class_starts), <double*>data_of(weights)
        self.voters.class_weights = <double*>data_of(class_weights)
        self.read(values)

    cdef inline void read(self, cnp.ndarray values) noexcept:
        cdef Voters* voters = &self.voters
        cdef int last = cnp.PyArray_NDIM(values) - 1
        self.values, voters.values, voters.size = values, cnp.PyArray_BYTES(values), cnp.PyArray_ITEMSIZE(values)
        voters.row_step, voters.column_step = cnp.PyArray_STRIDE(values, 0), cnp.PyArray_STRIDE(values, last)
        voters.columns = cnp.PyArray_DIM(values, 1) if last else 1
        voters.kind = REAL if cnp.PyArray_ISFLOAT(values) else SIGNED if cnp.PyArray_ISSIGNED(values) else UNSIGNED
        if self.classes is not None:
            voters.kind = CODES


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class OwnedPoll:
    """`ks` is one k, with 0 for every row, or an ascending intp array. `ask` comes before any counting."""

    cdef Poll poll
    cdef intp one_k
    cdef Question question
    cdef readonly OwnedVoters voters
    cdef readonly cnp.ndarray results, undecided
    cdef object ks, arrays

    def __init__(self, ks, str weighting, bint shares):
        self.set_rule(0 if isinstance(ks, cnp.ndarray) else ks, WEIGHTINGS[weighting], shares)
        if isinstance(ks, cnp.ndarray):
            self.ks, self.poll.rule.ks, self.poll.rule.k_count = ks, <intp*>data_of(ks), len(ks)

    cdef inline void set_rule(self, intp k, Weighting weighting, bint shares) noexcept:
        self.one_k, self.poll.rule = k or <intp>INT64_MAX, Rule(&self.one_k, 1, weighting, shares)
        self.poll.first_undecided = self.poll.first_bad_row = INT64_MAX

    @property
    def shares(self):
        return self.poll.rule.shares

    @property
    def first_undecided(self):
        """The first query that had no voter with weight or, if it was to be scored, too few; or None."""
        return None if self.poll.first_undecided == INT64_MAX else self.poll.first_undecided

    @property
    def first_bad_row(self):
        """The first voter whose label or target is missing, or None."""
        return None if self.poll.first_bad_row == INT64_MAX else self.poll.first_bad_row

    cdef inline intp width_for(self, Question question, OwnedVoters voters) noexcept:
        """How many values a query gets; 0 for a scalar."""
        if question == SHARES:
            return voters.voters.class_starts[voters.voters.columns]
        return voters.voters.columns if cnp.PyArray_NDIM(voters.values) > 1 else 0

    def ask(self, str question, OwnedVoters voters not None, cnp.ndarray results not None, cnp.ndarray undecided=None):
        """`results` is C-ordered. For "hits" and "errors" it has the totals, and starts at zero."""
        self.open(QUESTIONS[question], voters, results, undecided)

    cdef void open(self, Question question, OwnedVoters voters, cnp.ndarray results, cnp.ndarray undecided) noexcept:
        self.question, self.voters, self.results, self.undecided = question, voters, results, undecided
        self.poll.voters, self.poll.results = voters.voters, <char*>data_of(results)
        self.poll.undecided = <uint8_t*>data_of(undecided)
        self.poll.summarise = summarise_targets if question in (MEANS, ERRORS) else summarise_classes

    def leave_out(self, own_rows, folds, strata):
        """See Poll. `folds` is int32, and the other arrays are intp; each may be None."""
        self.arrays, self.poll.leaves_out = (own_rows, folds, strata), True
        self.poll.own_rows, self.poll.folds = <intp*>data_of(own_rows), <int32_t*>data_of(folds)
        self.poll.strata = <intp*>data_of(strata)

    cdef inline object begin_range(self, Poll* poll, Sink* sink, Workspace* workspace, Sum* total):
        """Each thread has a copy of the poll, and totals of its own, which this returns."""
        totals = np.zeros_like(self.results) if self.question >= HITS else None
        poll[0], sink[0] = self.poll, Sink(TAKERS[<int>self.question], poll, NULL, NULL, 0, 0)
        poll.totals = <int64_t*>data_of(totals)
        poll_open(poll, workspace, total)
        return totals

    cdef inline void end_range(self, const Poll* poll, totals) noexcept:
        cdef intp i
        with cython.critical_section(self):
            self.poll.first_undecided = min(self.poll.first_undecided, poll.first_undecided)
            self.poll.first_bad_row = min(self.poll.first_bad_row, poll.first_bad_row)
            for i in range(0 if totals is None else cnp.PyArray_SIZE(self.results)):
                (<int64_t*>self.poll.results)[i] += poll.totals[i]

    def count_lists(self, offsets, distances, starts, stops, rows):
        """Vote on answers that were found elsewhere. Entry i stands for `rows[starts[i]:stops[i]]`.

        All are contiguous: `distances` float64, `rows` int32, and the others intp.
        """
        cdef Ballots ballots = Ballots(
            len(offsets) - 1, <intp*>data_of(offsets), <double*>data_of(distances), <intp*>data_of(starts),
            <intp*>data_of(stops), <int32_t*>data_of(rows),
        )
        cdef Workspace workspace
        cdef Poll poll
        cdef Sink sink
        cdef Sum total
        memset(&workspace, 0, sizeof(Workspace))
        self.begin_range(&poll, &sink, &workspace, &total)
        workspace.meter = begin_call(None)
        count_ballots(&ballots, &sink, &workspace)
        try:
            end_call(&workspace.meter)
        finally:
            workspace_free(&workspace)
        self.end_range(&poll, None)


SUM_WORDS = sizeof(Sum) // sizeof(int64_t)


def round_sums(cnp.ndarray totals not None):
    """The values of the rows of a result of "errors"."""
    cdef Sum total
    cdef intp place
    values = []
    for place in range(len(totals)):
        total = (<Sum*>data_of(totals))[place]
        total.first, total.last = 0, DIGITS - 1
        values.append(take_sum(&total, 0))
    return np.array(values)
