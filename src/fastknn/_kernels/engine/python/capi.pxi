# The functions behind fastknn.h. Only `open` and `close` touch Python.
#
# Uses: search/search, search/collectors/nearest, search/collectors/by_distance, search/collectors/count, batch/sinks,
#       batch/batch, batch/run, python/tree

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.stdlib cimport calloc


cdef extern from "fastknn.h":
    ctypedef struct fastknn_searcher
    ctypedef struct fastknn_table:
        int version
        fastknn_searcher* (*open)(object) except NULL
        void (*close)(fastknn_searcher*) noexcept nogil
        intp (*nearest)(fastknn_searcher*, const double*, intp, double, double*, intp*) noexcept nogil
        intp (*within)(fastknn_searcher*, const double*, double, const double**, const intp**) noexcept nogil
        intp (*count)(fastknn_searcher*, const double*, double) noexcept nogil
    enum:
        FASTKNN_TABLE_VERSION
        FASTKNN_BAD_ARGUMENT
        FASTKNN_NO_MEMORY
    const char* FASTKNN_CAPSULE


cdef struct Searcher:
    const fastknn_table* table  # first, where the header's functions look for it
    PyObject* snapshot  # NULL in one that is borrowed
    Batch batch
    intp n
    bint nearest_scans
    Workspace workspace


cdef fastknn_table C_TABLE


cdef fastknn_searcher* c_open(object tree) except NULL:
    cdef Searchable table = table_of(tree)
    cdef Snapshot snapshot
    cdef bint scans
    snapshot, scans = table.settle()
    cdef Searcher* searcher = <Searcher*>calloc(1, sizeof(Searcher))
    if searcher == NULL:
        raise MemoryError
    Py_INCREF(snapshot)
    searcher.table, searcher.snapshot = &C_TABLE, <PyObject*>snapshot
    searcher.n, searcher.nearest_scans = snapshot.n, scans
    searcher.batch.metric, searcher.batch.queries = &snapshot.metric.metric, Matrix(NULL, True, 1, table.d, 0, 1)
    searcher.batch.segments, searcher.batch.segment_count = snapshot.segments, snapshot.segment_count
    return <fastknn_searcher*>searcher


cdef fastknn_searcher* c_borrow(const fastknn_searcher* lender) noexcept nogil:
    """Another searcher of the same tree, which needs no GIL, and must be closed before its lender."""
    cdef Searcher* searcher = <Searcher*>realloc(NULL, sizeof(Searcher))
    if searcher != NULL:
        searcher[0] = (<const Searcher*>lender)[0]
        searcher.snapshot = NULL
        memset(&searcher.workspace, 0, sizeof(Workspace))
    return <fastknn_searcher*>searcher


cdef void release_snapshot(PyObject* snapshot) noexcept with gil:
    Py_DECREF(<object>snapshot)


cdef void c_close(fastknn_searcher* handle) noexcept nogil:
    cdef Searcher* searcher = <Searcher*>handle
    if searcher.snapshot != NULL:
        release_snapshot(searcher.snapshot)
    workspace_free(&searcher.workspace)
    free(searcher)


cdef intp c_give_back(fastknn_searcher* borrowed) noexcept nogil:
    c_close(borrowed)
    return 0


cdef inline intp search_one(
    Searcher* searcher, const Collector* collector, const double* q, intp k, double bound, Sink* sink
) noexcept nogil:
    """0, or an error code."""
    cdef Batch* batch = &searcher.batch
    if q == NULL or k < 1 or not bound >= 0:
        return FASTKNN_BAD_ARGUMENT
    batch.goal.collector, batch.goal.k, batch.queries.data, batch.bounds = collector, k, <char*>q, &bound
    batch.scans = searcher.nearest_scans and batch.segment_count and (
        k < ANY_NUMBER or batch.segments.index.tree.nodes == NULL
    )
    searcher.workspace.meter = new_meter()
    cdef Status status = run_batch(batch, 0, 1, sink, &searcher.workspace)
    return 0 if status == OK else FASTKNN_NO_MEMORY if status == NO_MEMORY else FASTKNN_BAD_ARGUMENT


cdef intp c_nearest(
    fastknn_searcher* handle, const double* q, intp k, double max_distance, double* distances, intp* rows
) noexcept nogil:
    cdef Searcher* searcher = <Searcher*>handle
    cdef Sink sink = dense_sink(distances, rows, k, searcher.n)
    if distances == NULL or rows == NULL:
        return FASTKNN_BAD_ARGUMENT
    cdef intp error = search_one(searcher, &NEAREST, q, min(k, max(searcher.n, 1)), max_distance, &sink)
    while not error and k and rows[k - 1] == searcher.n:
        k -= 1
    return error or k


cdef intp c_within(
    fastknn_searcher* handle, const double* q, double r, const double** distances, const intp** rows
) noexcept nogil:
    cdef Lists* lists = &(<Searcher*>handle).workspace.lists
    cdef intp stop
    cdef Sink sink = list_sink(lists, &stop)
    if distances == NULL or rows == NULL:
        return FASTKNN_BAD_ARGUMENT
    cdef intp error = search_one(<Searcher*>handle, &BY_DISTANCE, q, ANY_NUMBER, r, &sink)
    distances[0], rows[0] = <double*>lists.distances.data, <intp*>lists.rows.data
    return error or lists.count


cdef intp c_count(fastknn_searcher* handle, const double* q, double r) noexcept nogil:
    cdef intp count = 0
    cdef Sink sink = count_sink(&count)
    return search_one(<Searcher*>handle, &COUNT, q, ANY_NUMBER, r, &sink) or count


C_TABLE = fastknn_table(FASTKNN_TABLE_VERSION, c_open, c_close, c_nearest, c_within, c_count)
c_table = PyCapsule_New(&C_TABLE, FASTKNN_CAPSULE, NULL)


@cython.final
cdef class OwnedSearcher:
    """For callers without a C compiler. `words` are its address, then those of borrow, give back, nearest, within and
    count."""

    cdef fastknn_searcher* searcher
    cdef readonly tuple words
    cdef readonly intp n

    def __cinit__(self, tree):
        self.searcher = c_open(tree)
        self.n = (<Searcher*>self.searcher).n
        self.words = (
            <size_t>self.searcher, <size_t>c_borrow, <size_t>c_give_back,
            <size_t>c_nearest, <size_t>c_within, <size_t>c_count,
        )

    def __dealloc__(self):
        if self.searcher != NULL:
            c_close(self.searcher)
