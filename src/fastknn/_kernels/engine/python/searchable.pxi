# From the arguments of a call to its answer. Every search takes this path.
#
# It is compiled because one Python frame is a third of the cost of a one-point call. Arguments that are ready to use,
# and jobs that are too short for threads, need no Python; all else goes to methods that a subclass supplies.
#
# Uses: search/search, search/collectors/nearest, search/collectors/within, search/collectors/by_distance,
#       search/collectors/by_row, search/collectors/count, search/collectors/histogram, batch/batch, batch/walks,
#       python/arrays, python/calling, python/snapshot, python/job, python/versions

from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.object cimport PyObject_GenericSetAttr


cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void*)

cdef enum:
    LONGEST_QUICK_LIST = 2048
    SIGNIFICAND_BITS = 53
    MOST_AXES = 0xFFFF  # a cut names one in 16 bits
    ALWAYS_FITS = 1 << 22  # neighbours
    NEIGHBOURS_IN_RANGE = 16  # as assumed before a radius search has run

MAX_ROWS = INT32_MAX
MAX_COLUMNS = MOST_AXES
cdef object EVERY_ROW = object()
OWN_ROWS = EVERY_ROW  # in place of queries: each stored point, among the others


cdef const Collector* collector_named(str name) except NULL:
    if name == "nearest":
        return &NEAREST
    if name == "within":
        return &WITHIN
    if name == "by_distance":
        return &BY_DISTANCE
    if name == "by_row":
        return &BY_ROW
    if name == "count":
        return &COUNT
    if name == "histogram":
        return &HISTOGRAM
    raise KeyError(name)


cdef inline bint is_ready(object points, intp d) noexcept:
    if type(points) is not cnp.ndarray:
        return False
    cdef int ndim = cnp.PyArray_NDIM(<cnp.ndarray>points)
    return (
        cnp.PyArray_TYPE(<cnp.ndarray>points) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE)
        and cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>points)
        and 1 <= ndim <= 2 and cnp.PyArray_DIM(<cnp.ndarray>points, ndim - 1) == d
    )


def is_table(points):
    """Whether these can be indexed as they are."""
    if type(points) is not cnp.ndarray or cnp.PyArray_NDIM(<cnp.ndarray>points) != 2:
        return False
    cdef intp n = cnp.PyArray_DIM(<cnp.ndarray>points, 0), d = cnp.PyArray_DIM(<cnp.ndarray>points, 1)
    return n <= INT32_MAX and 0 < d <= MOST_AXES and is_ready(points, d)


cdef inline bint is_mask(object values, intp n) noexcept:
    return (
        type(values) is cnp.ndarray and cnp.PyArray_ISBOOL(<cnp.ndarray>values)
        and cnp.PyArray_NDIM(<cnp.ndarray>values) == 1 and cnp.PyArray_DIM(<cnp.ndarray>values, 0) == n
        and cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>values)
    )


cdef object few_as_floats(object Q):
    """A short list of numbers, or a small integer array, as float64. None for anything else, or if it would round."""
    cdef cnp.ndarray floats
    cdef intp i
    if type(Q) in (list, tuple) and len(Q) <= LONGEST_QUICK_LIST:
        floats = new_vector(len(Q), cnp.NPY_DOUBLE)
        for i in range(cnp.PyArray_DIM(floats, 0)):
            value = Q[i]
            if not isinstance(value, float) and (type(value) is not int or abs(value) >> SIGNIFICAND_BITS):
                return None
            (<double*>data_of(floats))[i] = value
        return floats
    if type(Q) is cnp.ndarray and cnp.PyArray_ISINTEGER(Q) and cnp.PyArray_SIZE(Q) <= LONGEST_QUICK_LIST:
        floats = cnp.PyArray_Cast(Q, cnp.NPY_DOUBLE)
        if 1 <= cnp.PyArray_NDIM(floats) <= 2 and matrix_peak(matrix_of(floats)) < 1LL << SIGNIFICAND_BITS:
            return floats
    return None


cdef inline intp small_integer(object value) except? -1:
    """Its value, if it is a Python or NumPy integer that fits an int32; else 0."""
    cdef int overflow
    if type(value) is not int and not isinstance(value, cnp.integer):
        return 0
    cdef long number = PyLong_AsLongAndOverflow(value, &overflow)
    return number if not overflow and INT32_MIN <= number <= INT32_MAX else 0


@cython.final
cdef class Plan:
    """How to run a short job at once, on the calling thread. Past its budget of work, or its uses, it is planned
    anew."""

    cdef readonly bint scans
    cdef readonly intp most_neighbours
    cdef readonly int64_t budget
    cdef int64_t uses  # threads may miscount them, which only moves the next planning

    def __cinit__(self, bint scans, intp most_neighbours, int64_t budget, int64_t uses=INT64_MAX):
        self.scans, self.most_neighbours, self.budget, self.uses = scans, most_neighbours, budget, uses

    cdef inline bint admits(self, const Batch* batch) noexcept:
        cdef intp k = NEIGHBOURS_IN_RANGE if batch.goal.k == ANY_NUMBER else batch.goal.k
        if self.uses != INT64_MAX:
            self.uses -= 1
        return self.uses >= 0 and batch.queries.n * k <= self.most_neighbours


cdef class Searchable(Versions):
    """A table of d columns. `plans` maps a `Job.kind` to its Plan; `sole_plan`, unless None, serves every kind.

    A subclass supplies `read_queries`, `read_k`, `read_bounds`, `read_hidden`, `read_workers`, `require_room`,
    `refuse_queries`, `run_planned`, `gather_within`, `result_type`, `settle`, `whole` and `add_slowly`.
    It overrides nothing, so compiled callers write `Searchable.run(table, ...)`, which does not look for an override.
    """

    cdef readonly intp d
    cdef readonly dict plans
    cdef public Plan sole_plan

    def __init__(self, Snapshot snapshot not None, intp d, Plan sole_plan, dict plans not None):
        self.current, self.d, self.plans, self.sole_plan = snapshot, d, plans, sole_plan

    cdef Job make_job(self, Q, const Collector* collector, intp k, bounds, exclude, Snapshot snapshot, str bounds_name):
        """k is 0 unless the collector is NEAREST. With no snapshot, it searches the current one."""
        if type(Q) is cnp.ndarray:  # these arrive while the job is allocated
            prefetch(cnp.PyArray_DIMS(<cnp.ndarray>Q))
            prefetch(data_of(Q))
        cdef Job job = Job.__new__(Job)
        cdef Batch* batch = &job.batch
        if Q is not EVERY_ROW:
            job.queries = Q if is_ready(Q, self.d) else few_as_floats(Q)
            if not is_ready(job.queries, self.d):
                job.queries, job.leading_shape = self.read_queries(Q)
            batch.queries = matrix_of(job.queries)
        if snapshot is None:
            with cython.critical_section(self):
                snapshot = self.current
        job.use(self.whole(snapshot) if Q is EVERY_ROW and not snapshot.is_whole() else snapshot)
        cdef intp n = job.snapshot.n
        batch.goal.collector, batch.goal.k = collector, min(k + (Q is EVERY_ROW), max(n, 1)) if k else <intp>ANY_NUMBER
        job.one_bound = bounds if isinstance(bounds, float) or small_integer(bounds) else -1
        batch.bounds = &job.one_bound
        if not job.one_bound >= 0:
            job.bounds = self.read_bounds(bounds, job.shape, bounds_name)
            if len(job.bounds):
                batch.bounds, batch.bound_step = <double*>data_of(job.bounds), len(job.bounds) > 1
        if exclude is not None:
            job.hidden = exclude if is_mask(exclude, n) else self.read_hidden(exclude, n)
            batch.goal.hidden = <uint8_t*>data_of(job.hidden)
        return job

    def job(self, Q, str collector, intp k=0, bounds=INFINITY, exclude=None, bint keeps_ties=False, snapshot=None):
        cdef Job job = self.make_job(Q, collector_named(collector), k, bounds, exclude, snapshot, "r")
        job.batch.goal.keeps_ties = job.batch.goal.takes_runs = keeps_ties
        return job

    cdef inline object checked_workers(self, workers):
        if workers is None or small_integer(workers) > 0 or small_integer(workers) == -1:
            return workers
        return self.read_workers(workers)

    cdef inline Plan plan_for(self, Job job):
        cdef Plan plan = self.sole_plan if self.sole_plan is not None else self.plans.get(kind_of(&job.batch))
        return plan if plan is not None and plan.admits(&job.batch) else None

    cpdef run(self, Job job, workers, progress):
        workers = self.checked_workers(workers)
        cdef Plan plan = None if progress else self.plan_for(job)
        try:
            if plan is None or not job.run_within(plan.budget, plan.scans, None, 0, job.batch.queries.n):
                self.run_planned(job, workers, progress)
            return
        except BadPoint:
            pass
        self.refuse_queries(job.queries)

    cpdef tuple nearest(self, Q, k, max_distance, exclude, workers, progress):
        cdef intp width = small_integer(k)
        if width < 1:
            k = self.read_k(k)
            width = min(k, INT32_MAX)
        cdef Job job = self.make_job(Q, &NEAREST, width, max_distance, exclude, None, "max_distance")
        cdef intp count = job.result_count()
        if max(count, 1) * width > ALWAYS_FITS:
            self.require_room(count * int(k))
            width = k
        found = job.write_neighbours(width)
        Searchable.run(self, job, workers, progress)
        return found

    cpdef within(self, Q, r, exclude, str collector, workers, progress):
        """A `result_type`, with the offsets, rows and distances of the lists that the collector makes."""
        cdef Job job = self.make_job(Q, collector_named(collector), 0, r, exclude, None, "r")
        workers = self.checked_workers(workers)
        if job.leading_shape is not None and len(job.leading_shape) > 1:
            raise ValueError(f"Q must be one point or have shape (m, {self.d}), not {(*job.shape, self.d)}")
        cdef Plan plan = None if progress or job.batch.queries.n >= SMALLEST_SORTED_BATCH else self.plan_for(job)
        try:
            lists = None if plan is None else job.run_into_lists(plan.budget, plan.scans)
            if lists is None:
                return self.gather_within(job.queries.reshape(-1, self.d), r, job.hidden, collector, workers, progress)
            found = self.result_type.__new__(self.result_type)  # its __init__ would cost as much as the search
            PyObject_GenericSetAttr(found, "offsets", lists[0])
            PyObject_GenericSetAttr(found, "indices", lists[1])
            PyObject_GenericSetAttr(found, "distances", lists[2])
            PyObject_GC_UnTrack(<void*>found)  # arrays make no cycle, and a list of results would slow the collector
            return found
        except BadPoint:
            pass
        self.refuse_queries(job.queries)

    cpdef count(self, Q, r, exclude, workers, progress):
        cdef Job job = self.make_job(Q, &COUNT, 0, r, exclude, None, "r")
        counts = job.write_counts()
        Searchable.run(self, job, workers, progress)
        return counts[()]

    cpdef add_quickly(self, X):
        """The rows that a few points got, or None."""
        points = X if is_ready(X, self.d) else few_as_floats(X)
        cdef intp first = self.append(points) if is_ready(points, self.d) else -1, i
        if first < 0:
            return None
        if cnp.PyArray_NDIM(<cnp.ndarray>points) == 1:
            return first
        rows = new_vector(cnp.PyArray_DIM(<cnp.ndarray>points, 0), cnp.NPY_INTP)
        for i in range(cnp.PyArray_DIM(rows, 0)):
            (<intp*>data_of(rows))[i] = first + i
        return rows
