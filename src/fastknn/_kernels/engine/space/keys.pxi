# The float32 keys of sixteen points, or of sixteen boxes, at a time.
# Differences are taken in the stored precision and only then scaled and narrowed, so their error is relative,
# however far the data lies from the origin.
#
# Uses: space/metric, space/points, space/query

# Whatever takes a `form` is compiled once for each of these. Only the type matters: it is passed as a null pointer.
ctypedef struct Plane:  # p=2 in two dimensions, unrolled
    char tag
ctypedef struct Volume:  # the same in three
    char tag
ctypedef struct Euclidean:
    char tag
ctypedef struct Manhattan:
    char tag
ctypedef struct Chebyshev:
    char tag
ctypedef struct Minkowski:
    char tag

ctypedef fused form:
    Plane
    Volume
    Euclidean
    Manhattan
    Chebyshev
    Minkowski


cdef enum Shape:
    COLUMNS  # sixteen points, one axis a step
    ROW  # one point, sixteen axes a step
    NEAR_CORNERS  # the nearest points of sixteen boxes, one axis a step
    FAR_CORNERS


cdef inline vf signed_gaps(const coord* values, const coord* query, const coord* scale, Shape shape) noexcept nogil:
    """Scaled differences from the query, of either sign."""
    cdef vf point32, query32
    cdef vd point64, query64
    if coord is float:
        point32 = vf_load(values)
        query32 = vf_load(query) if shape == ROW else vf_splat(query[0])
        if shape == NEAR_CORNERS:
            point32 = vf_min(vf_max(point32, query32), vf_load(values + LANES))
        return vf_mul(vf_sub(point32, query32), vf_load(scale) if shape == ROW else vf_splat(scale[0]))
    else:
        point64 = vd_load(values)
        query64 = vd_load(query) if shape == ROW else vd_splat(query[0])
        if shape == NEAR_CORNERS:
            point64 = vd_min(vd_max(point64, query64), vd_load(values + LANES))
        return vd_narrow(vd_mul(vd_sub(point64, query64), vd_load(scale) if shape == ROW else vd_splat(scale[0])))


cdef inline vf open_gaps(const coord* values, const coord* query, const coord* scale, Shape shape) noexcept nogil:
    if shape == FAR_CORNERS:
        return vf_max(
            vf_abs(signed_gaps(values, query, scale, shape)), vf_abs(signed_gaps(values + LANES, query, scale, shape))
        )
    return signed_gaps(values, query, scale, shape)


cdef inline vd periodic_gaps(const double* values, const double* query, const double* period, Shape shape) noexcept nogil:
    """The steps of `separation`, on a range of differences. Rounding keeps their order, so this adds no error."""
    cdef vd at = vd_load(query) if shape == ROW else vd_splat(query[0])
    cdef vd side = vd_load(period) if shape == ROW else vd_splat(period[0])
    cdef vd low = vd_load(values), high = vd_load(values + LANES) if shape >= NEAR_CORNERS else low
    cdef vd far = vd_max(vd_sub(high, at), vd_sub(at, low)), near = far, gap
    if shape >= NEAR_CORNERS:
        near = vd_max(vd_max(vd_sub(low, at), vd_sub(at, high)), vd_splat(0))
    cdef vd finite_near = vd_min(near, vd_splat(DBL_MAX)), finite_far = vd_min(far, vd_splat(DBL_MAX))
    if shape == FAR_CORNERS:
        gap = vd_min(far, vd_max(vd_sub(side, finite_near), vd_sub(finite_far, side)))
    else:
        gap = vd_max(vd_sub(side, finite_far), vd_sub(finite_near, side))
        if shape == NEAR_CORNERS:
            gap = vd_max(gap, vd_splat(0))
        gap = vd_min(vd_min(near, gap), vd_sub(side, vd_sub(finite_far, side)))
    return gap


cdef inline vf scaled_gaps(
    const Space* space, const Query* query, form* kind, const coord* values, intp step, Shape shape
) noexcept nogil:
    cdef intp axis = step * LANES if shape == ROW else step
    cdef const coord* point
    cdef const coord* scale
    if shape == ROW:
        values += axis
    else:
        values += step * (space.points.column_step if shape == COLUMNS else 2 * LANES)
    if coord is float:
        point, scale = query.origin32, space.scales32
    else:
        point, scale = query.origin, space.scales
    if coord is double:
        if not is_unrolled(kind) and query.wraps:
            return vd_narrow(vd_mul(
                periodic_gaps(values, point + axis, space.metric.periods + axis, shape),
                vd_load(scale + axis) if shape == ROW else vd_splat(scale[axis]),
            ))
    return open_gaps(values, point + axis, scale + axis, shape)


cdef inline vf correction(vf fraction, float a, float b, float c) noexcept nogil:
    """f (1 - f) (a + b f + c f^2): how far log2 or exp2 lies from its chord across one octave."""
    cdef vf quadratic = vf_muladd(vf_muladd(vf_splat(c), fraction, vf_splat(b)), fraction, vf_splat(a))
    return vf_mul(vf_mul(fraction, vf_sub(vf_splat(1), fraction)), quadratic)


cdef inline vf rough_log2(vf x) noexcept nogil:
    """127 + log2(x), within 1.4e-4. A float's bits are its logarithm, straightened between the powers of two."""
    cdef vf step = vf_splat(1.0 / (1 << 23))
    cdef vf fraction = vf_mul(vi_to_float(vi_and(vf_bits(x), vi_splat(0x7FFFFF))), step)
    return vf_muladd(vi_to_float(vf_bits(x)), step, correction(fraction, 0.43872456, -0.23905361, 0.08212694))


cdef inline vf rough_exp2(vf x) noexcept nogil:
    """2^x for |x| <= 100, within a factor of 1 + 3e-5."""
    cdef vf biased = vf_add(x, vf_splat(127))
    cdef vf sag = correction(vf_sub(biased, vi_to_float(vf_truncate(biased))), 0.30699609, 0.06544625, 0.01370197)
    return vi_as_float(vf_truncate(vf_mul(vf_sub(biased, sag), vf_splat(1 << 23))))


cdef inline vf accumulate(
    const Space* space, const Query* query, form* kind, const coord* values, intp step, Shape shape, vf total
) noexcept nogil:
    cdef vf gap = scaled_gaps(space, query, kind, values, step, shape), pull
    if form is Manhattan:
        return vf_add(total, vf_abs(gap))
    elif form is Chebyshev or form is Minkowski:
        return vf_max(total, vf_abs(gap))
    else:
        if form is Euclidean and query.is_pulled:
            pull = vf_load(query.pulls + step * LANES) if shape == ROW else vf_splat(query.pulls[step])
            return vf_muladd(vf_abs(gap), vf_add(vf_abs(gap), pull), total)
        return vf_muladd(gap, gap, total)


cdef inline bint is_unrolled(form* _) noexcept nogil:
    return form is Plane or form is Volume


cdef inline intp axes_of(const Space* space, form* _) noexcept nogil:
    return 2 if form is Plane else 3 if form is Volume else space.points.d


cdef inline vi keys_of(
    const Space* space, const Query* query, form* kind, const coord* values, Shape shape
) noexcept nogil:
    """The key of each lane; for a ROW, its one key in every lane."""
    cdef intp steps = vectors_for(space.points.d) if shape == ROW else axes_of(space, kind), step
    cdef vf total = vf_splat(0), other = total, top, powers
    cdef float p
    if shape == ROW:  # two chains, since one row has no other work to hide their latency
        for step in range(steps >> 1):
            total = accumulate(space, query, kind, values, 2 * step, shape, total)
            other = accumulate(space, query, kind, values, 2 * step + 1, shape, other)
        if steps & 1:
            total = accumulate(space, query, kind, values, steps - 1, shape, total)
        if form is Chebyshev or form is Minkowski:
            total = vf_splat(vf_most(vf_max(total, other)))
        else:
            total = vf_splat(vf_total(vf_add(total, other)))
    else:
        for step in range(steps):
            total = accumulate(space, query, kind, values, step, shape, total)
    if form is Minkowski:
        # largest * (sum of (gap / largest)^p)^(1/p). The root undoes what the power does to a logarithm's error.
        p, top, powers = min(space.metric.p, 1e6), rough_log2(total), vf_splat(0)
        for step in range(steps):
            other = vf_sub(rough_log2(vf_abs(scaled_gaps(space, query, kind, values, step, shape))), top)
            other = vf_max(vf_min(vf_mul(other, vf_splat(p)), vf_splat(0)), vf_splat(-100))
            powers = vf_add(powers, rough_exp2(other))
        if shape == ROW:
            powers = vf_splat(vf_total(powers))
        total = vf_mul(total, rough_exp2(vf_mul(vf_sub(rough_log2(powers), vf_splat(127)), vf_splat(1 / p))))
    return vf_bits(total)


cdef inline intp unrolled_axes(const Space* space) noexcept nogil:
    """2 or 3 if Plane or Volume can read this space, and otherwise 0."""
    cdef bint fits = space.metric.norm == EUCLIDEAN and not space.by_row
    return space.points.d if fits and 2 <= space.points.d <= 3 else 0


cdef inline unsigned lanes_within(vi keys, int32_t threshold) noexcept nogil:
    return vi_less(keys, vi_splat(threshold + 1))
