# The owner of Bins.
#
# Uses: search/search, python/arrays


@cython.final
cdef class OwnedBins:
    """All are float64 and contiguous, and `edges` ascend. There are no weights, or both kinds.

    `totals` has a count or a weight for each edge, and one more for what is beyond them all.
    """

    cdef Bins bins
    cdef tuple arrays
    cdef readonly cnp.ndarray totals

    def __cinit__(self, cnp.ndarray edges not None, row_weights=None, query_weights=None):
        self.arrays = edges, row_weights, query_weights
        self.totals = np.zeros(len(edges) + 1, np.int64 if row_weights is None else np.float64)
        self.bins.edges, self.bins.count = <double*>data_of(edges), len(edges)
        self.bins.row_weights, self.bins.query_weights = <double*>data_of(row_weights), <double*>data_of(query_weights)

    cdef cnp.ndarray begin_range(self, Bins* bins):
        """Each thread has totals of its own, which this returns."""
        totals = np.zeros_like(self.totals)
        bins[0], bins.totals = self.bins, data_of(totals)
        return totals

    cdef void end_range(self, const Bins* bins) noexcept:
        cdef intp place
        with cython.critical_section(self):
            for place in range(bins.count + 1):
                if bins.row_weights == NULL:
                    (<int64_t*>data_of(self.totals))[place] += (<int64_t*>bins.totals)[place]
                else:
                    (<double*>data_of(self.totals))[place] += (<double*>bins.totals)[place]
