# The least and the greatest of some values.

cdef enum:
    AXES_AT_ONCE = 256


cdef inline void extent(const coord* values, intp count, coord* lowest, coord* highest) noexcept nogil:
    cdef vf low32, high32, next32
    cdef vd low64, high64, next64
    cdef coord low = values[0], high = values[0]
    cdef intp i
    if count < LANES:
        for i in range(1, count):
            low, high = min(low, values[i]), max(high, values[i])
    elif coord is float:
        low32 = high32 = vf_load(values + count - LANES)
        for i in range(vectors_for(count) - 1):
            next32 = vf_load(values + i * LANES)
            low32, high32 = vf_min(low32, next32), vf_max(high32, next32)
        low, high = vf_least(low32), vf_most(high32)
    else:
        low64 = high64 = vd_load(values + count - LANES)
        for i in range(vectors_for(count) - 1):
            next64 = vd_load(values + i * LANES)
            low64, high64 = vd_min(low64, next64), vd_max(high64, next64)
        low, high = vd_least(low64), vd_most(high64)
    lowest[0], highest[0] = low, high


cdef void box_of_columns(const Matrix* points, const coord* values, intp start, intp stop, double* box) noexcept nogil:
    """The lows and then the highs of a range of points that are stored by column."""
    cdef coord low, high
    cdef intp j
    for j in range(points.d):
        low, high = INFINITY, -INFINITY
        if start < stop:
            extent(values + j * points.column_step + start, stop - start, &low, &high)
        box[j], box[points.d + j] = low, high


cdef inline void widen_extents(const coord* values, intp step, intp width, coord* lows, coord* highs) noexcept nogil:
    cdef intp j
    for j in range(width):
        lows[j], highs[j] = min(lows[j], values[j * step]), max(highs[j], values[j * step])


cdef void row_extents(
    const Matrix* points, const int32_t* rows, intp start, intp stop, intp step, intp first_axis, intp width,
    coord* lows, coord* highs,
) noexcept nogil:
    """On each of `width` axes, over a range of the rows that `rows` lists or, if it is NULL, of all rows."""
    cdef const coord* values
    cdef intp j
    for j in range(width):
        lows[j], highs[j] = INFINITY, -INFINITY
    while start < stop:
        values = <coord*>address(points, start if rows == NULL else rows[start], first_axis)
        if points.column_step == 1:  # a constant lets the loop vectorise
            widen_extents(values, 1, width, lows, highs)
        else:
            widen_extents(values, points.column_step, width, lows, highs)
        start += step
