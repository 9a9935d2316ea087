# `KDTree.query` itself. It is compiled because a Python frame would be a third of the cost of a one-point call.

cdef enum:
    LARGEST_DIRECT_BATCH = 2048  # in neighbours; past it, threads may pay

cdef object NO_BOUND = math.inf


cdef object walk_directly(Index index, cnp.ndarray queries, object k):
    """Walk a few clean queries with the least overhead. None if the arguments need more care."""
    cdef int ndim = cnp.PyArray_NDIM(queries), type_number = cnp.PyArray_TYPE(queries), overflow
    cdef Batch batch
    memset(&batch, 0, sizeof(batch))
    batch.width = PyLong_AsLongAndOverflow(k, &overflow)
    if not (
        1 <= ndim <= 2 and 1 <= batch.width <= LARGEST_DIRECT_BATCH
        and type_number in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE) and cnp.PyArray_ISBEHAVED_RO(queries)
    ):
        return None
    batch.queries, batch.bounds, batch.goal = matrix_of(queries), &UNBOUNDED, NEAREST
    batch.k = min(batch.width, index.space.points.n)
    if (
        batch.queries.d != index.space.points.d
        or batch.queries.n * batch.width > LARGEST_DIRECT_BATCH
        or matrix_peak(batch.queries) == INFINITY
    ):
        return None
    cdef cnp.npy_intp[2] shape = [batch.queries.n, batch.width]
    distances = cnp.PyArray_SimpleNew(ndim, shape + 2 - ndim, cnp.NPY_DOUBLE)
    indices = cnp.PyArray_SimpleNew(ndim, shape + 2 - ndim, cnp.NPY_INTP)
    batch.distances, batch.indices = <double*>data_of(distances), <intp*>data_of(indices)
    walk_queries(&batch, &index.space, &index.tree, 0, batch.queries.n, None, NULL)
    return distances, indices


cdef class Queryable:
    """A base class whose `query` walks `_direct_index`, if that is set, and leaves all else to `_query`."""

    cdef public Index _direct_index

    def query(self, Q, k=1, *, max_distance=math.inf, exclude=None, workers=None, progress=False):
        """The distances to each query's k nearest rows, and their numbers, ordered by (distance, row).

        Q of shape (..., d) gives two arrays of shape (..., k). Only rows within `max_distance` count, and none for
        which the n booleans of `exclude` are True. A neighbour that is missing is (inf, n).

        >>> KDTree([[0], [1], [5]]).query([[0.75]], k=3, max_distance=1)
        (array([[0.25, 0.75,  inf]]), array([[1, 0, 3]]))
        """
        if (
            self._direct_index is not None and type(Q) is cnp.ndarray and type(k) is int
            and max_distance is NO_BOUND and exclude is None and progress is False
            and (workers is None or (type(workers) is int and (workers > 0 or workers == -1)))
        ):
            found = walk_directly(self._direct_index, <cnp.ndarray>Q, k)
            if found is not None:
                return found
        return self._query(Q, k, max_distance, exclude, workers, progress)
