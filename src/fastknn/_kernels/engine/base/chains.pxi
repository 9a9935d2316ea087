# Sums that must run in column order. Each is one chain of dependent additions, so several rows take a lane each.
# Their terms are written column by column, which compiles to vectors and shuffles.

cdef enum:
    CHAINS = 8
    TERMS_AT_ONCE = 16  # of each chain


cdef inline void add_terms(const double* terms, intp width, bint takes_largest, double* totals) noexcept nogil:
    cdef intp j
    cdef int i
    for j in range(width):
        for i in range(CHAINS):
            totals[i] = max(totals[i], terms[j * CHAINS + i]) if takes_largest else totals[i] + terms[j * CHAINS + i]
