# The cube that a patch's codes cover: the bulk of every column, from a sample, whatever the outliers.
#
# Uses: space/points

cdef enum:
    CUBE_SAMPLE = 256  # rows
    KEPT_EXTREMES = 3  # at each end of each column
    ROWS_PER_TRIM = 100

cdef double TRIMMED_WIDENING = 1.5  # a bell curve that has lost 1% at each end gets its tails back


cdef inline void keep_extremes(double* values, intp d, double* extremes) noexcept nogil:
    """Each rank of `extremes` keeps the lesser values, and hands the others on."""
    cdef double lesser
    cdef intp rank, j
    for rank in range(KEPT_EXTREMES):
        for j in range(d):
            lesser = min(extremes[rank * d + j], values[j])
            values[j] = max(extremes[rank * d + j], values[j])
            extremes[rank * d + j] = lesser


cdef inline intp cube_scratch(intp d) noexcept nogil:
    return (2 * KEPT_EXTREMES + 2) * d


cdef double fit_cube(const Space* space, intp start, intp stop, double* centre, double* scratch) noexcept nogil:
    """Set the centre, and return half the side in weighted units."""
    cdef intp d = space.points.d, samples = min(stop - start, <intp>CUBE_SAMPLE), i, j
    cdef const double* roots = space.metric.roots
    cdef double* halves = scratch  # of the coordinates, whose sums cannot overflow; then of their negatives
    cdef double* least = scratch + 2 * d
    for j in range(2 * d * KEPT_EXTREMES):
        least[j] = INFINITY
    for i in range(samples):
        read_row(&space.points, start + i * (stop - start) // samples, halves)
        for j in range(d):
            halves[j], halves[d + j] = halves[j] / 2, halves[j] / -2
        keep_extremes(halves, 2 * d, least)
    cdef const double* trimmed = least + 2 * d * (samples // ROWS_PER_TRIM)
    cdef double full = 0, bulk = 0, reach
    for j in range(d):
        full = max(full, -(least[j] + least[d + j]) * roots[j])
        bulk = max(bulk, -(trimmed[j] + trimmed[d + j]) * roots[j])
    cdef double half_width = min(full, TRIMMED_WIDENING * bulk) if bulk else full
    for j in range(d):
        reach = half_width / roots[j]
        centre[j] = min(max(least[j] - least[d + j], -2 * trimmed[d + j] - reach), 2 * trimmed[j] + reach)
    return half_width
