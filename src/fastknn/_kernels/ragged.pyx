# Rearranging ragged lists of neighbours. Every array is contiguous. A block is described in _results.py.

cimport numpy as cnp
from libc.stdint cimport int32_t
from libc.string cimport memcpy

import numpy as np

cnp.import_array()

ctypedef Py_ssize_t intp

cdef enum:
    FETCHED_AHEAD = 8  # lists


cdef extern from "simd.h" nogil:
    void prefetch(const void* address)


cdef inline void* data_of(array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(<cnp.ndarray>array)


def note_sizes(block, cnp.ndarray sizes not None):
    """Write the length of each list, at its query's place."""
    cdef const intp* queries = <intp*>data_of(block.queries)
    cdef const intp* offsets = <intp*>data_of(block.offsets)
    cdef intp* target = <intp*>data_of(sizes)
    cdef intp count = len(block.queries), i
    with nogil:
        for i in range(count):
            target[queries[i]] = offsets[i + 1] - offsets[i]


def scatter(block, cnp.ndarray places not None, cnp.ndarray all_rows not None, all_distances):
    """Copy each list to the place that its query has in the whole result.

    If `all_rows` has two columns, the query goes in the first. `all_distances` may be None.
    """
    cdef const intp* queries = <intp*>data_of(block.queries)
    cdef const intp* offsets = <intp*>data_of(block.offsets)
    cdef const int32_t* rows = <int32_t*>data_of(block.rows)
    cdef const double* distances = <double*>data_of(block.distances)
    cdef const intp* starts = <intp*>data_of(places)
    cdef intp* rows_out = <intp*>data_of(all_rows)
    cdef double* distances_out = <double*>data_of(all_distances)
    cdef intp count = len(block.queries), width = cnp.PyArray_NDIM(all_rows), query, place, size, i, j
    with nogil:
        for i in range(count):
            prefetch(starts + queries[min(i + 2 * FETCHED_AHEAD, count - 1)])
            prefetch(rows_out + width * starts[queries[min(i + FETCHED_AHEAD, count - 1)]])
            query, size = queries[i], offsets[i + 1] - offsets[i]
            place = starts[query]
            if width == 2:
                for j in range(size):
                    rows_out[2 * (place + j)], rows_out[2 * (place + j) + 1] = query, rows[offsets[i] + j]
            else:
                for j in range(size):
                    rows_out[place + j] = rows[offsets[i] + j]
            if distances_out != NULL:
                memcpy(distances_out + place, distances + offsets[i], size * sizeof(double))


def merge(first_offsets, first_distances, second_offsets, second_distances, intp k, bint keeps_ties):
    """Merge two sorted lists per query into its k nearest, and those tied with the k-th; the first wins ties.

    Returns the new offsets, and where each entry stands in the two arrays laid end to end.
    """
    cdef intp queries = len(first_offsets) - 1, first_count = len(first_distances), count = 0, query, a, b
    offsets, sources = np.zeros(queries + 1, np.intp), np.empty(first_count + len(second_distances), np.intp)
    cdef const intp* first_ends = <intp*>data_of(first_offsets)
    cdef const intp* second_ends = <intp*>data_of(second_offsets)
    cdef const double* first = <double*>data_of(first_distances)
    cdef const double* second = <double*>data_of(second_distances)
    cdef intp* ends = <intp*>data_of(offsets)
    cdef intp* taken = <intp*>data_of(sources)
    cdef double distance, last = 0
    cdef bint takes_first
    with nogil:
        for query in range(queries):
            a, b = first_ends[query], second_ends[query]
            while a < first_ends[query + 1] or b < second_ends[query + 1]:
                takes_first = b == second_ends[query + 1] or (a < first_ends[query + 1] and first[a] <= second[b])
                distance = first[a] if takes_first else second[b]
                if count - ends[query] >= k and not (keeps_ties and distance == last):
                    break
                taken[count] = a if takes_first else first_count + b
                a, b, count, last = a + takes_first, b + (not takes_first), count + 1, distance
            ends[query + 1] = count
    return offsets, sources[:count]
