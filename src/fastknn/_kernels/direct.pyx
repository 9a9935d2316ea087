# `KDTree.query` itself. It is compiled because a Python frame would be a third of the cost of a one-point call.

cdef enum:
    LARGEST_DIRECT_BATCH = 2048  # in neighbours; past it, threads may pay

cdef object NO_BOUND = math.inf
cdef double LARGEST_SAFE_INTEGER = 1LL << 53


cdef object answer_directly(Index index, dict plans, object Q, object k):
    """Answer a few plain queries with the least overhead. None if the arguments need more care."""
    cdef double largest = INFINITY
    if type(Q) is not cnp.ndarray or cnp.PyArray_TYPE(<cnp.ndarray>Q) not in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        Q, largest = few_as_floats(Q), LARGEST_SAFE_INTEGER
        if Q is None:
            return None
    cdef cnp.ndarray queries = <cnp.ndarray>Q
    cdef int ndim = cnp.PyArray_NDIM(queries), overflow
    cdef Batch batch
    memset(&batch, 0, sizeof(batch))
    batch.width = PyLong_AsLongAndOverflow(k, &overflow)
    if not (1 <= ndim <= 2 and 1 <= batch.width <= LARGEST_DIRECT_BATCH and cnp.PyArray_ISBEHAVED_RO(queries)):
        return None
    batch.queries, batch.bounds, batch.goal = matrix_of(queries), &UNBOUNDED, NEAREST
    batch.k = min(batch.width, index.space.points.n)
    cdef intp m = batch.queries.n
    if batch.queries.d != index.space.points.d or m * batch.width > LARGEST_DIRECT_BATCH:
        return None
    plan = WALK if plans is None else plans.get((m, batch.k))
    if plan is None or matrix_peak(batch.queries) >= largest:
        return None

    cdef cnp.npy_intp[2] shape = [m, batch.width]
    distances = cnp.PyArray_SimpleNew(ndim, shape + 2 - ndim, cnp.NPY_DOUBLE)
    indices = cnp.PyArray_SimpleNew(ndim, shape + 2 - ndim, cnp.NPY_INTP)
    batch.distances, batch.indices = <double*>data_of(distances), <intp*>data_of(indices)
    if plan is WALK:
        walk_queries(&batch, &index.space, &index.tree, 0, m, None, NULL)
    else:
        scan_queries(&batch, &index.space, &index.tree, codebook_of(plan), 0, m, None)
    return distances, indices


cdef object few_as_floats(object Q):
    """A short list of numbers, or a small integer array, as float64. None for anything else."""
    if type(Q) in (list, tuple) and len(Q) <= LARGEST_DIRECT_BATCH:
        for value in Q:
            if type(value) is not float and (type(value) is not int or abs(value) >> 53):
                return None
        return np.array(Q, np.float64)
    if type(Q) is cnp.ndarray and cnp.PyArray_ISINTEGER(Q) and cnp.PyArray_SIZE(Q) <= LARGEST_DIRECT_BATCH:
        return cnp.PyArray_Cast(Q, cnp.NPY_DOUBLE)
    return None


cdef class Queryable:
    """A base class whose `query` answers small calls from `_direct_index`, if that is set, and leaves the rest to
    `_query`. `_direct_plans` maps (m, k) to how such a call is to run; if it is None, every call walks."""

    cdef public Index _direct_index
    cdef public dict _direct_plans

    def query(self, Q, k=1, *, max_distance=math.inf, exclude=None, workers=None, progress=False):
        """The distances to each query's k nearest rows, and their numbers, ordered by (distance, row).

        Q of shape (..., d) gives two arrays of shape (..., k). Only rows within `max_distance` count, and none for
        which the n booleans of `exclude` are True. A neighbour that is missing is (inf, n).

        >>> KDTree([[0], [1], [5]]).query([[0.75]], k=3, max_distance=1)
        (array([[0.25, 0.75,  inf]]), array([[1, 0, 3]]))
        """
        if (
            self._direct_index is not None and type(k) is int
            and max_distance is NO_BOUND and exclude is None and progress is False
            and (workers is None or (type(workers) is int and (workers > 0 or workers == -1)))
        ):
            found = answer_directly(self._direct_index, self._direct_plans, Q, k)
            if found is not None:
                return found
        return self._query(Q, k, max_distance, exclude, workers, progress)
