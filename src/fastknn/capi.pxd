# Search a fastknn tree from Cython: `from fastknn cimport capi`. fastknn.h describes each function.

cdef extern from "fastknn.h":
    ctypedef struct Searcher "fastknn_searcher"

    enum:
        BAD_ARGUMENT "FASTKNN_BAD_ARGUMENT"
        NO_MEMORY "FASTKNN_NO_MEMORY"

    Searcher* open "fastknn_open"(object tree) except NULL
    void close "fastknn_close"(Searcher* searcher) noexcept nogil
    Py_ssize_t nearest "fastknn_nearest"(
        Searcher* searcher, const double* q, Py_ssize_t k, double max_distance, double* distances, Py_ssize_t* rows
    ) noexcept nogil
    Py_ssize_t within "fastknn_within"(
        Searcher* searcher, const double* q, double r, const double** distances, const Py_ssize_t** rows
    ) noexcept nogil
    Py_ssize_t count "fastknn_count"(Searcher* searcher, const double* q, double r) noexcept nogil
