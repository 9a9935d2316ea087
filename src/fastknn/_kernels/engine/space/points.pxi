# The stored points. A "spot" is a position among them, and a "row" is the number that the caller knows a point by.
#
# Uses: space/metric, space/bounds

cdef enum:
    TYPICAL_EXPONENT = 20  # a typical distance is scaled to 2^20, which centres its square in float32's range
    SCALE_SAMPLES = 9
    COPY_ROWS = 512  # copied at a time, so that they are checked while in the cache


cdef struct Space:
    Matrix points  # in working coordinates; vector loads reach into their padding, which is zero
    int32_t* rows  # of each spot
    bint by_row
    const Metric* metric
    double* scales  # what the filter multiplies each difference by: roots * unit
    float* scales32
    Bounds bounds


cdef inline intp column_step_for(intp n) noexcept nogil:
    return (vectors_for(n) | 1) * LANES  # an odd number of vectors keeps the columns from sharing cache sets


cdef void lay_out(Space* space, bint by_row) noexcept nogil:
    """Store by row from now on, or by column. The points must be filled in afterwards."""
    cdef Matrix* points = &space.points
    cdef intp size = 4 << points.is_double, j
    space.by_row = by_row
    if by_row:
        points.row_step, points.column_step = points.d, 1
    else:
        points.row_step, points.column_step = 1, column_step_for(points.n)
        for j in range(points.d - 1):
            memset(address(points, points.n, j), 0, (points.column_step - points.n) * size)
    memset(address(points, points.n - 1, points.d - 1) + size, 0, OVERREAD * size)


cdef inline void copy_values(const coord* source, intp step, intp count, char* target, bint to_double) noexcept nogil:
    cdef intp i
    if to_double:
        for i in range(count):
            (<double*>target)[i] = source[i * step]
    else:
        for i in range(count):
            (<float*>target)[i] = source[i * step]


cdef void copy_line(
    const Matrix* source, const char* values, intp step, intp count, const Matrix* target, char* line
) noexcept nogil:
    if source.is_double:
        copy_values(<const double*>values, step, count, line, target.is_double)
    else:
        copy_values(<const float*>values, step, count, line, target.is_double)


cdef double fill_spots(Space* space, const Matrix* source, intp start, intp stop, Meter* meter) noexcept nogil:
    """Copy in the rows of these spots, which by column must be in order. Returns about their largest magnitude."""
    cdef Matrix part = space.points
    cdef double largest = 0
    cdef const char* values
    cdef intp i, j
    while start < stop and charge(meter, 4 * min(stop - start, <intp>COPY_ROWS) * part.d):
        part.data, part.n = address(&space.points, start, 0), min(stop - start, <intp>COPY_ROWS)
        if space.by_row:
            for i in range(part.n):
                values = address(source, space.rows[start + i], 0)
                copy_line(source, values, source.column_step, part.d, &part, address(&part, i, 0))
        else:
            for j in range(part.d):
                copy_line(source, address(source, start, j), source.row_step, part.n, &part, address(&part, 0, j))
        largest = max(largest, matrix_peak(part))
        start += part.n
    if largest == INFINITY:
        fail(meter, BAD_POINT)
    return largest


cdef int typical_exponent(const Space* space) noexcept nogil:
    """The binary exponent of a typical distance between points: a median, so that outliers do not move it."""
    cdef int exponents[SCALE_SAMPLES]
    cdef intp n = space.points.n, count = 0, first, second, i, j
    cdef const double* roots = space.metric.roots
    cdef double widest
    for i in range(SCALE_SAMPLES):
        first = i * n // SCALE_SAMPLES
        second, widest = (first + n // 2) % n, 0
        for j in range(space.points.d):
            widest = max(
                widest, roots[j] * fabs(value_at(&space.points, first, j) - value_at(&space.points, second, j))
            )
        if widest > 0:
            frexp(min(widest, 1e308), &exponents[count])
            for j in range(count, 0, -1):
                if exponents[j] < exponents[j - 1]:
                    exponents[j], exponents[j - 1] = exponents[j - 1], exponents[j]
            count += 1
    return exponents[count // 2] if count else 0


cdef void calibrate(Space* space) noexcept nogil:
    """Choose the filter's unit, such that every scale is a normal number of the stored type."""
    cdef const double* roots = space.metric.roots
    cdef int span = 1000 if space.points.is_double else 120, lowest = -1000, highest = 1000, exponent
    cdef intp j
    for j in range(1 if space.metric.is_bare else space.points.d):
        frexp(roots[j], &exponent)
        lowest, highest = max(lowest, -span - exponent), min(highest, span - exponent)
    exponent = max(lowest, min(TYPICAL_EXPONENT - typical_exponent(space), highest))
    space.bounds = bounds_for(space.metric, ldexp(1, exponent if lowest <= highest else 0))
    for j in range(padded(space.points.d)):
        space.scales[j] = roots[j] * space.bounds.unit
        space.scales32[j] = 0 if space.points.is_double else space.scales[j]
