# One query, in the forms that the filter and the refine step read.
#
# Uses: space/bounds, space/points

cdef struct Query:
    double* point  # in working coordinates, padded with zeros to whole vectors
    const double* origin  # from which the filter measures: `point` or, for a far query, `anchor`
    float* origin32  # the same, for an index of float32
    double* anchor  # the nearest place in the box of the present index
    void* pulls  # twice the scaled gaps between the two, in the stored type; see bounds.pxi
    bint is_pulled  # whether they count
    bint is_float32  # whether that is exact
    bint wraps  # whether a wanted point of the present index could be nearest across a periodic wall
    int64_t* coordinates  # scratch for the descent
    intp number  # of its result
    intp own_row  # if it is a stored point, else -1
    intp first_spot  # earlier ones are not wanted, and may be passed over
    double max_distance
    Buffer memory


cdef inline bint query_reserve(Query* query, intp d, Meter* meter) noexcept nogil:
    cdef intp size = padded(d)
    if reserve(&query.memory, CACHE_LINE + 5 * size * sizeof(double), meter) == NULL:
        return False
    query.point = <double*>on_cache_line(query.memory.data)
    query.anchor = query.point + size
    query.coordinates = <int64_t*>(query.anchor + size)
    query.origin32 = <float*>(query.coordinates + size)
    query.pulls = query.origin32 + 2 * size
    vd_store(query.point + size - LANES, vd_splat(0))
    vi_store(query.origin32 + size - LANES, vi_splat(0))
    return True


cdef inline bint query_read(Query* query, const Matrix* points, intp row, intp d) noexcept nogil:
    """False unless the point is finite. The copy is what is checked, since its owner could still change it."""
    cdef int64_t largest_bits = 0
    cdef intp j
    for j in range(d):
        query.point[j] = value_at(points, row, j)
        largest_bits = max(largest_bits, double_bits(fabs(query.point[j])))
    query.is_float32 = not points.is_double and largest_bits <= double_bits(LARGEST_FLOAT32_QUERY)
    return largest_bits < double_bits(INFINITY)


cdef inline double query_narrow(Query* query, const double* scales, intp d) noexcept nogil:
    """Fill in `origin32`, and return the slack that this adds."""
    cdef intp j
    if not query.is_float32:
        return round_to_float32(query.origin, scales, d, query.origin32)
    for j in range(d):
        query.origin32[j] = <float>query.origin[j]
    return 0


cdef void query_anchor(
    Query* query, const Space* space, const double* lows, const double* highs, Margin* margin
) noexcept nogil:
    """Have the filter measure from the nearest place in the box, for p=1 or 2."""
    cdef double offset = 0, gap
    cdef bint is_pulled = False
    cdef intp j
    cdef intp last = padded(space.points.d) - LANES  # the vector with the padding
    vd_store(query.anchor + last, vd_splat(0))
    vd_store(<double*>(<char*>query.pulls + last * (4 << space.points.is_double)), vd_splat(0))
    for j in range(space.points.d):
        query.anchor[j] = max(lows[j], min(query.point[j], highs[j]))
        gap = min(fabs(query.point[j] - query.anchor[j]) * space.scales[j], LARGEST_OFFSET)
        if space.points.is_double:
            (<double*>query.pulls)[j] = 2 * gap
        else:
            (<float*>query.pulls)[j] = 2 * gap
        is_pulled |= gap > 0 and lows[j] < highs[j]
        offset += to_key_scale(&space.bounds, gap)
    offset = sqrt(offset) if space.bounds.squares else offset
    if offset < min(LARGEST_OFFSET, LARGEST_DISTANCE * space.bounds.unit):
        query.origin, query.is_pulled = query.anchor, is_pulled and space.bounds.squares
        margin.offset, margin.slack = offset, margin.slack + slack_for_offset(&space.bounds, offset)
