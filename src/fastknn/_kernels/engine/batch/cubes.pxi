# The cube that a patch's codes cover: the bulk of every column, from a sample, whatever the outliers.
#
# Uses: space/points

cdef enum:
    CUBE_SAMPLE = 256  # rows
    KEPT_EXTREMES = 3  # at each end of each column
    ROWS_PER_TRIM = 100

cdef double TRIMMED_WIDENING = 1.5  # a bell curve that has lost 1% at each end gets its tails back
cdef double LEAST_WIDENING = 1.03  # among many columns, most rows would else pass the sample's ends in one


cdef inline void keep_least_ranks(vd values, double* ranks, intp step) noexcept nogil:
    """Each rank keeps the lesser values, and hands the others on."""
    cdef vd kept
    cdef int rank
    for rank in range(KEPT_EXTREMES):
        kept = vd_load(ranks + rank * step)
        vd_store(ranks + rank * step, vd_min(kept, values))
        values = vd_max(kept, values)


cdef inline intp cube_scratch(intp d) noexcept nogil:
    return (2 * KEPT_EXTREMES + 2) * padded(d)


cdef double fit_cube(const Space* space, intp start, intp stop, double* centre, double* scratch) noexcept nogil:
    """Set the centre, and return half the side in weighted units."""
    cdef intp d = space.points.d, samples = min(
        stop - start, <intp>CUBE_SAMPLE, (stop - start) // 8 + ROWS_PER_TRIM
    ), i, j
    cdef const double* roots = space.metric.roots
    cdef intp size = padded(d)
    # Per rank: the least halves of the coordinates, whose sums cannot overflow, and then the least of their negatives.
    cdef double* least = scratch + 2 * size
    cdef vd values
    for j in range(cube_scratch(d)):
        scratch[j] = INFINITY
    for i in range(samples + 1):  # a row is read a turn ahead, as a vector load must wait for the stores that it spans
        read_spot(space, start + min(i, samples - 1) * (stop - start) // samples, scratch + i % 2 * size)
        for j in range(vectors_for(d) if i else 0):
            values = vd_load(scratch + (i - 1) % 2 * size + j * LANES)
            keep_least_ranks(vd_mul(values, vd_splat(0.5)), least + j * LANES, 2 * size)
            keep_least_ranks(vd_mul(values, vd_splat(-0.5)), least + size + j * LANES, 2 * size)
    cdef const double* trimmed = least + 2 * size * (samples // ROWS_PER_TRIM)
    cdef double full = 0, bulk = 0, reach, middle
    for j in range(d):
        full = max(full, -(least[j] + least[size + j]) * roots[j])
        bulk = max(bulk, -(trimmed[j] + trimmed[size + j]) * roots[j])
    full = max(full + (full - bulk), LEAST_WIDENING * full)  # the tails go on about as they began
    cdef double half_width = min(full, TRIMMED_WIDENING * bulk) if bulk else full
    for j in range(d):
        reach = half_width / roots[j]
        middle = least[j] - least[size + j]
        if least[j] == trimmed[j] and least[size + j] < trimmed[size + j]:  # a floor, as counts and pixels have
            middle = 2 * least[j] + reach / LEAST_WIDENING
        centre[j] = min(max(middle, -2 * trimmed[size + j] - reach), 2 * trimmed[j] + reach)
    return half_width
