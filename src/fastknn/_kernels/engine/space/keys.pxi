# The float32 keys of sixteen points, or of sixteen boxes, at a time.
# They are made from differences, in the stored precision, so their error is relative however far out the data lies.
#
# Uses: space/metric, space/lengths, space/bounds, space/points, space/query

# Whatever takes a `form` is compiled once for each of these. Only the type matters: it is passed as a null pointer.
ctypedef struct Plane:  # p=2 in two dimensions, unrolled, with every scale 1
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


cdef enum:
    ROWS_AT_ONCE = 4

cdef enum Shape:
    COLUMNS  # sixteen points, one axis a step
    ROW  # one point, sixteen axes a step
    NEAR_CORNERS  # the nearest points of sixteen boxes, one axis a step
    FAR_CORNERS


cdef inline bint is_unrolled(form* _) noexcept nogil:
    return form is Plane or form is Volume


cdef inline intp axes_of(const Space* space, form* _) noexcept nogil:
    return 2 if form is Plane else 3 if form is Volume else space.points.d


cdef inline bint has_cheap_keys(const Space* space, form* _) noexcept nogil:
    """Whether the keys of a vector cost less than a branch around them."""
    return form is not Minkowski and space.points.d <= BRANCHLESS_AXES and not space.by_row


cdef inline reals per_axis(reals zero, const void* values, intp step, Shape shape) noexcept nogil:
    return v_load(zero, values, step * LANES) if shape == ROW else v_splat(zero, values, step)


cdef inline vd periodic_gaps(
    const double* values, const double* query, const double* period, Shape shape
) noexcept nogil:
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


cdef inline reals scaled_gaps(
    const Space* space, const Query* query, form* kind, reals zero, const void* values, intp step, Shape shape,
    bint may_bend,
) noexcept nogil:
    """The differences from the query, of either sign."""
    cdef intp first = step * (LANES if shape == ROW else space.points.column_step if shape == COLUMNS else 2 * LANES)
    cdef intp axis = step * LANES if shape == ROW else step
    cdef reals origin = per_axis(zero, <void*>query.origin32 if reals is vf else <void*>query.origin, step, shape)
    cdef reals gaps = v_load(zero, values, first)
    if shape == NEAR_CORNERS:
        gaps = v_min(v_max(gaps, origin), v_load(zero, values, first + LANES))
    gaps = v_sub(gaps, origin)
    if shape == FAR_CORNERS:
        gaps = v_max(v_abs(gaps), v_abs(v_sub(v_load(zero, values, first + LANES), origin)))
    if is_unrolled(kind):
        return gaps
    if reals is vd:
        if may_bend and query.wraps:
            gaps = periodic_gaps(<double*>values + first, query.point + axis, space.metric.periods + axis, shape)
    return v_mul(gaps, per_axis(zero, <void*>space.scales32 if reals is vf else <void*>space.scales, step, shape))


cdef inline reals combine(form* _, reals a, reals b) noexcept nogil:
    return v_max(a, b) if form is Chebyshev or form is Minkowski else v_add(a, b)


cdef inline reals accumulate(
    const Space* space, const Query* query, form* kind, reals total, const void* values, intp step, Shape shape,
    bint may_bend,
) noexcept nogil:
    cdef reals gaps = scaled_gaps(space, query, kind, total, values, step, shape, may_bend)
    if form is Euclidean and may_bend and query.is_pulled:
        return v_muladd(v_abs(gaps), v_add(v_abs(gaps), per_axis(total, query.pulls, step, shape)), total)
    if form is Euclidean or is_unrolled(kind):
        return v_muladd(gaps, gaps, total)
    else:
        return combine(kind, total, v_abs(gaps))


cdef inline vf with_powers(
    const Space* space, const Query* query, form* kind, reals zero, const void* values, Shape shape, vf largest
) noexcept nogil:
    """largest * (sum of (gap / largest)^p)^(1/p). The root undoes what the power does to a logarithm's error."""
    cdef float p = min(space.metric.p, LARGEST_ROUGH_POWER)
    cdef vf top = rough_log2(largest), powers = vf_splat(0), logs
    cdef intp step
    for step in range(vectors_for(space.points.d) if shape == ROW else space.points.d):
        logs = rough_log2(vf_abs(v_narrow(scaled_gaps(space, query, kind, zero, values, step, shape, True))))
        logs = vf_max(vf_min(vf_mul(vf_sub(logs, top), vf_splat(p)), vf_splat(0)), vf_splat(-100))
        powers = vf_add(powers, rough_exp2(logs))
    if shape == ROW:
        powers = vf_splat(vf_total(powers))
    return vf_mul(largest, rough_exp2(vf_mul(vf_sub(rough_log2(powers), vf_splat(127)), vf_splat(1 / p))))


cdef void bent_keys(
    const Space* space, const Query* query, form* kind, const reals* zero, const void** vectors, int count,
    Shape shape, bint is_partial, vi* keys,
) noexcept nogil:
    """For a query that wraps or is pulled. It is out of line, so that the loops for the others unroll."""
    cdef reals total
    cdef intp step, axis
    cdef int v
    for v in range(count):
        total = zero[0]
        for step in range(space.leading_count if is_partial else space.points.d):
            axis = space.leading_axes[step] if is_partial else step
            total = accumulate(space, query, kind, total, vectors[v], axis, shape, True)
        keys[v] = vf_bits(v_narrow(total))


cdef inline void keys_in(
    const Space* space, const Query* query, form* kind, reals zero, const void** vectors, int count, Shape shape,
    bint is_partial, vi* keys,
) noexcept nogil:
    """Of a few vectors, which share each load of the query. Partial keys are of the leading axes alone."""
    cdef reals totals[LEAF_VECTORS]
    cdef vi bent[LEAF_VECTORS]
    cdef const void* copies[LEAF_VECTORS]
    cdef intp step, axis
    cdef int v
    if not is_unrolled(kind) and (query.wraps | query.is_pulled):
        for v in range(count):  # what a call can reach must live in memory
            copies[v] = vectors[v]
        bent_keys(space, query, kind, &zero, &copies[0], count, shape, is_partial, bent)
        for v in range(count):
            keys[v] = bent[v]
    else:
        for v in range(count):
            totals[v] = zero
        for step in range(space.leading_count if is_partial else axes_of(space, kind)):
            axis = space.leading_axes[step] if is_partial else step
            for v in range(count):
                totals[v] = accumulate(space, query, kind, totals[v], vectors[v], axis, shape, False)
        for v in range(count):
            keys[v] = vf_bits(v_narrow(totals[v]))
    if form is Minkowski and not is_partial:
        for v in range(count):
            keys[v] = vf_bits(with_powers(space, query, kind, zero, vectors[v], shape, vi_as_float(keys[v])))


cdef inline reals add_unit_gaps(
    const Space* space, const Query* query, reals total, const void* row, const void* factors, intp step
) noexcept nogil:
    """The scales are 1, and 0 in the padding, where the next row's values could overflow."""
    cdef reals scales = per_axis(total, <void*>space.scales32 if reals is vf else <void*>space.scales, step, ROW)
    cdef reals origin = per_axis(total, <void*>query.origin32 if reals is vf else <void*>query.origin, step, ROW)
    cdef reals values = v_mul(per_axis(total, row, step, ROW), v_mul(scales, v_splat(total, factors, 0)))
    cdef reals gaps = v_sub(v_mul(values, v_splat(total, factors, 1)), origin)
    return v_muladd(gaps, gaps, total)


cdef inline reals add_row_step(
    const Space* space, const Query* query, form* kind, reals total, const void** rows, const void** factors, int place,
    intp step,
) noexcept nogil:
    if factors != NULL:
        return add_unit_gaps(space, query, total, rows[place], factors[place], step)
    return accumulate(space, query, kind, total, rows[place], step, ROW, True)


cdef inline void row_keys_in(
    const Space* space, const Query* query, form* kind, reals zero, const void** rows, const void** factors,
    intp stride, int32_t* keys,
) noexcept nogil:
    """The rows share each load of the query, and hide one another's latency. As many more addresses follow
    them, from which memory is fetched meanwhile, `stride` vectors a step. `factors` are their Shrinks, or NULL."""
    cdef reals first = zero, second = zero, third = zero, fourth = zero
    cdef vf totals[ROWS_AT_ONCE]
    cdef float norm
    cdef intp step, line, i
    for step in range(vectors_for(space.points.d)):
        for i in range(ROWS_AT_ONCE):
            for line in range(sizeof(reals) // CACHE_LINE):
                prefetch(<const char*>rows[ROWS_AT_ONCE + i] + step * stride * sizeof(reals) + line * CACHE_LINE)
        first = add_row_step(space, query, kind, first, rows, factors, 0, step)
        second = add_row_step(space, query, kind, second, rows, factors, 1, step)
        third = add_row_step(space, query, kind, third, rows, factors, 2, step)
        fourth = add_row_step(space, query, kind, fourth, rows, factors, 3, step)
    totals[0], totals[1], totals[2], totals[3] = v_narrow(first), v_narrow(second), v_narrow(third), v_narrow(fourth)
    for i in range(ROWS_AT_ONCE):
        norm = vf_most(totals[i]) if form is Chebyshev or form is Minkowski else vf_total(totals[i])
        keys[i] = float_bits(norm)
        if form is Minkowski:
            keys[i] = vi_first(vf_bits(with_powers(space, query, kind, zero, rows[i], ROW, vf_splat(norm))))


cdef inline void row_keys_as(
    const Space* space, const Query* query, form* kind, const coord** rows, const void** factors, intp stride,
    int32_t* keys,
) noexcept nogil:
    if coord is float:
        row_keys_in(space, query, kind, vf_splat(0), <const void**>rows, factors, stride, keys)
    else:
        row_keys_in(space, query, kind, vd_splat(0), <const void**>rows, factors, stride, keys)


cdef inline void row_keys(
    const Space* space, const Query* query, form* kind, const coord** rows, const int32_t* spots, intp stride,
    int32_t* keys,
) noexcept nogil:
    cdef coord pairs[ROWS_AT_ONCE][2]
    cdef const void* factors[ROWS_AT_ONCE]
    cdef Shrink shrink
    cdef int i
    if form is Euclidean and space.lengths != NULL:
        for i in range(ROWS_AT_ONCE):
            shrink = shrink_for(space.lengths[spots[i]], coord is double)
            pairs[i][0], pairs[i][1], factors[i] = shrink.power, shrink.inverse, pairs[i]
        row_keys_as(space, query, kind, rows, factors, stride, keys)
    else:
        row_keys_as(space, query, kind, rows, NULL, stride, keys)


cdef inline void keys_of(
    const Space* space, const Query* query, form* kind, const coord** vectors, int count, Shape shape, bint is_partial,
    vi* keys,
) noexcept nogil:
    if coord is float:
        keys_in(space, query, kind, vf_splat(0), <const void**>vectors, count, shape, is_partial, keys)
    else:
        keys_in(space, query, kind, vd_splat(0), <const void**>vectors, count, shape, is_partial, keys)


cdef inline intp unrolled_axes(const Space* space) noexcept nogil:
    """2 or 3 if Plane or Volume can read this space, and otherwise 0."""
    cdef bint fits = space.metric.norm == EUCLIDEAN and space.is_unscaled and not space.by_row
    return space.points.d if fits and 2 <= space.points.d <= 3 else 0


cdef inline unsigned lanes_within(vi keys, int32_t threshold) noexcept nogil:
    return vi_less(keys, vi_splat(threshold + 1))
