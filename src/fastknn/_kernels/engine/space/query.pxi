# One query, in the forms that the filter and the refine step read.
#
# Uses: space/bounds

cdef struct Query:
    double* point  # in working coordinates, padded with zeros to whole vectors
    float* point32  # the same, for an index of float32
    bint is_float32  # whether that is exact
    bint wraps  # whether a wanted point of the present index could be nearest across a periodic wall
    int64_t* coordinates  # scratch for the descent
    intp number  # of its result
    intp own_row  # if it is a stored point, else -1
    double max_distance
    Buffer memory


cdef inline bint query_reserve(Query* query, intp d, Meter* meter) noexcept nogil:
    cdef intp size = padded(d)
    query.point = <double*>reserve(&query.memory, size * (sizeof(double) + sizeof(int64_t) + sizeof(float)), meter)
    if query.point == NULL:
        return False
    query.coordinates = <int64_t*>(query.point + size)
    query.point32 = <float*>(query.coordinates + size)
    vd_store(query.point + size - LANES, vd_splat(0))
    vi_store(query.point32 + size - LANES, vi_splat(0))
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
    """Fill in `point32`, and return the slack that this adds."""
    cdef intp j
    if not query.is_float32:
        return round_to_float32(query.point, scales, d, query.point32)
    for j in range(d):
        query.point32[j] = <float>query.point[j]
    return 0
