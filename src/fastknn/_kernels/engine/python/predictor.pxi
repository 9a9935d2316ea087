# From the arguments of a prediction to its answer. It is compiled for the reason that `searchable` gives.
#
# Uses: search/search, search/collectors/nearest, search/collectors/by_distance, votes/poll, python/snapshot,
#       python/poll, python/job, python/searchable, python/tree

cdef object UNSET = object()
NO_DEFAULT = UNSET


cdef class Prepared:
    """The compiled part of fastknn.Voters. `ready` maps a question to OwnedVoters, and the `presence` of the snapshots
    that they serve; or to None in its place, and then they serve all."""

    cdef readonly dict ready

    def __cinit__(self):
        self.ready = {}

    cdef inline OwnedVoters ready_for(self, str question, Snapshot snapshot):
        cdef tuple entry = self.ready.get(question)
        if entry is None or cnp.PyArray_DIM((<OwnedVoters>entry[0]).values, 0) != snapshot.n:
            return None
        return entry[0] if entry[1] is None or entry[1] is snapshot.presence() else None


cdef class Predictor:
    """Asks one question. A subclass supplies `read_rule`, `read_voters`, `count_few`, `require_room` and `amend`."""

    cdef Question question
    cdef readonly str name

    def __init__(self, str name):
        self.question, self.name = QUESTIONS[name], name

    cpdef Job make_job(self, Searchable table, Q, k, weights, ties, max_distance, exclude):
        """A job with its poll. Q=None is each of the table's rows, and k=None every row within the bound."""
        cdef intp count = small_integer(k)
        cdef bint is_named = type(weights) is str and type(ties) is str
        if not (count > 0 and is_named and weights in ("uniform", "distance") and ties in ("share", "first")):
            count = self.read_rule(k, weights, ties, max_distance)
        cdef const Collector* collector = &NEAREST if count else &BY_DISTANCE
        cdef Job job = table.make_job(
            EVERY_ROW if Q is None else Q, collector, count, max_distance, exclude, None, "max_distance"
        )
        cdef intp voters = max(job.snapshot.present_count - (Q is None), 0)
        if count > voters and exclude is None and job.bounds is None and job.one_bound == INFINITY:
            raise ValueError(f"k={k} is more than the {voters} rows that can vote")
        job.poll = OwnedPoll.__new__(OwnedPoll)
        job.poll.set_rule(count, UNIFORM if weights == "uniform" else INVERSE_DISTANCE, ties == "share")
        job.poll.poll.leaves_out = Q is None
        job.batch.goal.keeps_ties = job.poll.poll.rule.shares
        job.batch.goal.takes_runs = job.poll.poll.rule.shares and self.question != VOTES
        return job

    cdef inline OwnedVoters voters_for(self, y, Job job):
        cdef OwnedVoters voters = None
        if self.question != SHARES and is_votable(y, job.snapshot.n):
            voters = OwnedVoters.__new__(OwnedVoters)
            voters.read(<cnp.ndarray>y)
        elif isinstance(y, Prepared):
            voters = (<Prepared>y).ready_for(self.name, job.snapshot)
        elif type(y) is OwnedVoters:
            voters = <OwnedVoters>y
        return self.read_voters(y, job) if voters is None else voters

    cdef prepare(self, Job job, OwnedVoters voters, bint has_default):
        cdef intp width = job.poll.width_for(self.question, voters), count = job.result_count()
        cdef bint skips_rows = job.batch.queries.n < count
        cdef cnp.ndarray results, undecided = None
        if count * max(width, 1) > ALWAYS_FITS:
            self.require_room(count * max(width, 1))
        if self.question == SHARES and width == 0:
            results = np.empty((*job.shape, 0))
        elif self.question == WINNERS:
            results = job.new_output(width, cnp.PyArray_TYPE(voters.values))
        else:
            results = job.new_output(width, cnp.NPY_DOUBLE)
        if skips_rows:  # a missing row finds nothing
            results.fill(0 if self.question == WINNERS else NAN)
        if self.question == WINNERS and (has_default or skips_rows):
            undecided = np.ones(job.shape, np.bool_)
        job.poll.open(self.question, voters, results, undecided)

    def predict(self, tree, y, Q, k, weights, ties, max_distance, exclude, default, workers, progress):
        """The labels, the classes with their shares, or the means."""
        cdef Searchable table = table_of(tree)
        cdef Job job = self.make_job(table, Q, k, weights, ties, max_distance, exclude)
        cdef OwnedVoters voters = self.voters_for(y, job)
        cdef OwnedPoll poll = job.poll
        if voters is None:
            return self.count_few(table, job, y, default, workers, progress)
        self.prepare(job, voters, default is not UNSET)
        Searchable.run(table, job, workers, progress)
        if poll.undecided is not None or min(poll.poll.first_undecided, poll.poll.first_bad_row) < INT64_MAX:
            return self.amend(poll, default)
        return answer_of(poll)


cpdef answer_of(OwnedPoll poll):
    cdef cnp.ndarray classes = poll.voters.classes, results = poll.results
    if poll.question == SHARES:
        return classes, results
    if poll.question == WINNERS and classes is not None:
        return classes[results]
    return results if cnp.PyArray_NDIM(results) else results[()]
