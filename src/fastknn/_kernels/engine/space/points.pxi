# The stored points. A "spot" is a position among them, and a "row" is the number that the caller knows a point by.
#
# Uses: space/metric, space/lengths, space/bounds

cdef enum:
    TYPICAL_EXPONENT = 20  # a typical distance is scaled to 2^20, which centres its square in float32's range,
    UNSCALED_EXPONENTS = 24  # unless it is within 2^24 of 1 either way, which leaves room enough
    SCALE_SAMPLES = 9
    MOST_LEADING_AXES = 12
    BRANCHLESS_AXES = 6  # with more, the keys of a vector cost more than a branch around them
    COPY_ROWS = 256  # copied at a time, so that they are checked while in the cache
    COPY_VALUES = 4096  # likewise, by row


cdef struct Space:
    Matrix points  # in working coordinates; vector loads reach into their padding, which is zero
    int32_t* rows  # of each spot
    Length* lengths  # likewise, if the points are as they were given; else NULL
    bint by_row
    const Metric* metric
    double* scales  # what the filter multiplies each difference by: roots * unit
    float* scales32
    bint is_unscaled  # whether they are all 1
    Bounds bounds
    intp leading_count  # of axes that make up most of a distance, if a few do
    uint16_t leading_axes[MOST_LEADING_AXES]


cdef inline intp column_step_for(intp n) noexcept nogil:
    return (vectors_for(n) | 1) * LANES  # an odd number of vectors keeps the columns from sharing cache sets


cdef void lay_out(Space* space, bint by_row) noexcept nogil:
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


cdef inline void copy_values(const coord* source, intp step, intp count, coord* target) noexcept nogil:
    cdef intp i
    for i in range(count):
        target[i] = source[i * step]


cdef inline void deal_rows(const coord* source, intp d, intp count, coord* target, intp column_step) noexcept nogil:
    """From packed rows to columns. With a constant d this compiles to shuffles."""
    cdef intp i, j
    for i in range(count):
        for j in range(d):
            target[j * column_step + i] = source[i * d + j]


cdef void copy_columns(const Matrix* source, intp start, const Matrix* part, coord* target) noexcept nogil:
    cdef const coord* values = <coord*>address(source, start, 0)
    cdef bint is_packed = source.column_step == 1 and source.row_step == source.d
    cdef intp j
    if is_packed:
        for j in range(part.n * source.d * sizeof(coord) // CACHE_LINE):
            prefetch(<const char*>(values + part.n * source.d) + j * CACHE_LINE)
    if is_packed and source.d == 2:
        deal_rows(values, 2, part.n, target, part.column_step)
    elif is_packed and source.d == 3:
        deal_rows(values, 3, part.n, target, part.column_step)
    else:
        for j in range(source.d):
            copy_values(values + j * source.column_step, source.row_step, part.n, target + j * part.column_step)


cdef void copy_line(const char* values, intp step, intp count, bint is_double, char* line) noexcept nogil:
    if is_double:
        copy_values(<const double*>values, step, count, <double*>line)
    else:
        copy_values(<const float*>values, step, count, <float*>line)


cdef void gather_columns(const Matrix* source, const int32_t* rows, const Matrix* part, coord* target) noexcept nogil:
    """Sixteen rows at a time, while the next ones are fetched."""
    cdef const coord* values[LANES]
    cdef const coord* ahead
    cdef intp step = source.column_step, first = 0, count, i, j
    while first < part.n:
        count = min(part.n - first, <intp>LANES)
        for i in range(LANES):
            values[i] = <coord*>address(source, rows[first + min(i, count - 1)], 0)
            ahead = <coord*>address(source, rows[min(first + LANES + i, part.n - 1)], 0)
            for j in range(part.d * sizeof(coord) // CACHE_LINE + 2):
                prefetch(ahead + min(j * <intp>(CACHE_LINE // sizeof(coord)), part.d - 1) * step)
        for j in range(part.d):
            prefetch(target + j * part.column_step + first + 2 * LANES)
            prefetch(target + j * part.column_step + first + 2 * LANES + LANES // 2)
            for i in range(count):
                target[j * part.column_step + first + i] = values[i][j * step]
        first += LANES


cdef void copy_chosen(const Matrix* source, const int32_t* spots, const Matrix* part, coord* target) noexcept nogil:
    cdef const coord* values
    cdef intp i, j
    if source.column_step == 1:
        for i in range(part.n):
            values = <coord*>address(source, spots[i], 0)
            for j in range(part.d):
                target[i * part.row_step + j * part.column_step] = values[j]
        return
    for j in range(part.d):
        values = <coord*>address(source, 0, j)
        for i in range(part.n):
            target[i * part.row_step + j * part.column_step] = values[spots[i] * source.row_step]


cdef double measure_spots(const Space* space, intp start, intp stop) noexcept nogil:
    """Fill in their lengths, if those are kept. Returns about their largest magnitude; inf if one cannot be stored."""
    cdef Matrix part = space.points
    cdef double largest = 0, peak
    if space.lengths == NULL:
        part.data, part.n = address(&space.points, start, 0), stop - start
        return matrix_peak(part)
    while start < stop:
        part.data, part.n = address(&space.points, start, 0), min(stop - start, <intp>CHAINS)
        if part.is_double:
            peak = measure_rows(<const double*>part.data, part.n, part.d, space.lengths + start)
        else:
            peak = measure_rows(<const float*>part.data, part.n, part.d, space.lengths + start)
        largest, start = max(largest, peak), start + CHAINS
    return largest


cdef double fill_spots(
    Space* space, const Matrix* source, bint in_order, intp start, intp stop, Meter* meter
) noexcept nogil:
    """Copy in the rows of these spots, from a source of the same type. Returns about their largest magnitude."""
    cdef Matrix part = space.points
    cdef double largest = 0
    cdef const char* values
    cdef intp step = max(CHAINS, COPY_VALUES // part.d // CHAINS * CHAINS) if space.by_row else COPY_ROWS, i
    while start < stop and charge(meter, 4 * min(stop - start, step) * part.d):
        part.data, part.n = address(&space.points, start, 0), min(stop - start, step)
        if space.by_row:
            for i in range(part.n):
                values = address(source, start + i if in_order else space.rows[start + i], 0)
                copy_line(values, source.column_step, part.d, part.is_double, address(&part, i, 0))
        elif in_order and part.is_double:
            copy_columns(source, start, &part, <double*>part.data)
        elif in_order:
            copy_columns(source, start, &part, <float*>part.data)
        elif part.is_double:
            gather_columns(source, space.rows + start, &part, <double*>part.data)
        else:
            gather_columns(source, space.rows + start, &part, <float*>part.data)
        largest = max(largest, measure_spots(space, start, start + part.n))
        start += part.n
    if largest == INFINITY:
        fail(meter, BAD_POINT)
    return largest


cdef inline const coord* row_at(const Space* space, intp spot, coord* scratch) noexcept nogil:
    """What the filters see of a point, side by side, followed by finite values. `scratch` is a padded, finite one."""
    cdef const coord* values = <coord*>address(&space.points, spot, 0)
    cdef Shrink shrink
    cdef intp j
    if space.lengths != NULL:
        shrink = shrink_for(space.lengths[spot], coord is double)
        for j in range(space.points.d):
            scratch[j] = values[j] * <coord>shrink.power * <coord>shrink.inverse
    elif space.by_row:
        return values
    else:
        copy_values(values, space.points.column_step, space.points.d, scratch)
    return scratch


cdef void read_spot(const Space* space, intp spot, double* working) noexcept nogil:
    cdef intp j
    read_row(&space.points, spot, working)
    for j in range(0 if space.lengths == NULL else space.points.d):
        working[j] = unit_coordinate(working[j], space.lengths[spot])


cdef double gap_to_a_neighbour(const Space* space, intp spot) noexcept nogil:
    """To a point that is stored nearby, and so in a tree lies nearby. Past copies, it looks ever farther."""
    cdef const Matrix* points = &space.points
    cdef double widest = 0, difference
    cdef intp ahead = 1, other, j
    while widest == 0 and ahead < points.n:
        other = (spot + ahead) % points.n
        for j in range(points.d):
            difference = value_at(points, spot, j) - value_at(points, other, j)
            widest = max(widest, space.metric.roots[j] * fabs(difference))
        ahead *= 4
    return min(widest, DBL_MAX)


cdef int typical_exponent(const Space* space) noexcept nogil:
    """Of the distances that searches meet: the lower quartile of a sample, which outliers and fill values leave be."""
    cdef double gaps[SCALE_SAMPLES]
    cdef intp count = 0, i, j
    cdef int exponent = 0
    for i in range(SCALE_SAMPLES):
        gaps[count] = gap_to_a_neighbour(space, i * space.points.n // SCALE_SAMPLES)
        if gaps[count] > 0:
            for j in range(count, 0, -1):
                gaps[j - 1], gaps[j] = min(gaps[j - 1], gaps[j]), max(gaps[j - 1], gaps[j])
            count += 1
    if count:
        frexp(gaps[count // 4], &exponent)
    return exponent


cdef void calibrate(Space* space, bint has_boxes) noexcept nogil:
    """Choose the filter's unit, such that every scale is a normal number of the stored type."""
    cdef const double* roots = space.metric.roots
    cdef int span = 1000 if space.points.is_double else 120, lowest = -1000, highest = 1000, exponent
    cdef intp j
    for j in range(1 if space.metric.is_bare else space.points.d):
        frexp(roots[j], &exponent)
        lowest, highest = max(lowest, -span - exponent), min(highest, span - exponent)
    cdef int typical = typical_exponent(space) if space.lengths == NULL else 0  # so no unit vector counts as far
    exponent = max(lowest, min(TYPICAL_EXPONENT - typical if abs(typical) > UNSCALED_EXPONENTS else 0, highest))
    space.bounds = bounds_for(
        space.metric, ldexp(1, exponent if lowest <= highest else 0), ldexp(1, typical), space.points.is_double,
        space.by_row and not has_boxes,
    )
    space.is_unscaled = True
    for j in range(padded(space.points.d)):
        space.scales[j] = roots[j] * space.bounds.unit
        space.scales32[j] = 0 if space.points.is_double else space.scales[j]
        space.is_unscaled &= j >= space.points.d or space.scales[j] == 1
