# Rearranging ragged lists of neighbours.

from libc.stdint cimport int32_t

import numpy as np

ctypedef Py_ssize_t intp


def scatter(block, const intp[::1] places, intp[::1] all_rows, double[::1] all_distances):
    """Copy each list of a block to the place that its query has in the whole result."""
    cdef const intp[::1] queries = block.queries, offsets = block.offsets
    cdef const int32_t[::1] rows = block.rows
    cdef const double[::1] distances = block.distances
    cdef intp shift, query, i
    with nogil:
        for query in range(queries.shape[0]):
            shift = places[queries[query]] - offsets[query]
            for i in range(offsets[query], offsets[query + 1]):
                all_rows[i + shift], all_distances[i + shift] = rows[i], distances[i]


def scatter_pairs(block, const intp[::1] places, intp[:, ::1] pairs):
    """Like `scatter`, to rows of (query, neighbour)."""
    cdef const intp[::1] queries = block.queries, offsets = block.offsets
    cdef const int32_t[::1] rows = block.rows
    cdef intp shift, query, i
    with nogil:
        for query in range(queries.shape[0]):
            shift = places[queries[query]] - offsets[query]
            for i in range(offsets[query], offsets[query + 1]):
                pairs[i + shift, 0], pairs[i + shift, 1] = queries[query], rows[i]


def merge(
    const intp[::1] first_offsets, const double[::1] first, const intp[::1] second_offsets, const double[::1] second,
    intp k, bint keeps_ties,
):
    """Merge two sorted lists per query into its k nearest, and those tied with the k-th; `first` wins equal distances.

    Returns the new offsets, and where each entry stands in the two arrays laid end to end.
    """
    offsets = np.zeros(first_offsets.shape[0], np.intp)
    sources = np.empty(first.shape[0] + second.shape[0], np.intp)
    cdef intp[::1] offset_view = offsets, source_view = sources
    cdef intp count = 0, query, a, b
    cdef double distance, last = 0
    cdef bint takes_first
    with nogil:
        for query in range(first_offsets.shape[0] - 1):
            a, b = first_offsets[query], second_offsets[query]
            while a < first_offsets[query + 1] or b < second_offsets[query + 1]:
                takes_first = b == second_offsets[query + 1] or (a < first_offsets[query + 1] and first[a] <= second[b])
                distance = first[a] if takes_first else second[b]
                if count - offset_view[query] >= k and not (keeps_ties and distance == last):
                    break
                source_view[count] = a if takes_first else first.shape[0] + b
                a, b, count, last = a + takes_first, b + (not takes_first), count + 1, distance
            offset_view[query + 1] = count
    return offsets, sources[:count]
