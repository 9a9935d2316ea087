# The float32 filter: keys of sixteen points, or of sixteen boxes, at a time.
# Differences are taken in the stored precision and only then scaled and narrowed, so their error is relative,
# however far the data lies from the origin.

ctypedef struct Plane:  # p=2 in two dimensions, with nothing wrapped, looked up or traced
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

ctypedef fused metric:  # only its type matters: it is passed as a null pointer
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


cdef inline vf offsets(
    const coord* values, const coord* query, const coord* scale, Shape shape
) noexcept nogil:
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


cdef inline vf reach(const coord* values, const coord* query, const coord* scale, Shape shape) noexcept nogil:
    if shape == FAR_CORNERS:
        return vf_max(
            vf_abs(offsets(values, query, scale, shape)), vf_abs(offsets(values + LANES, query, scale, shape))
        )
    return offsets(values, query, scale, shape)


cdef inline vf periodic_gaps(
    const double* values, const double* query, const double* period, const double* scale, Shape shape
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
    return vd_narrow(vd_mul(gap, vd_load(scale) if shape == ROW else vd_splat(scale[0])))


cdef inline vf gaps(const Search* search, metric* kind, const coord* values, intp step, Shape shape) noexcept nogil:
    cdef intp axis = step * LANES if shape == ROW else step
    cdef const coord* query
    cdef const coord* scale
    if shape == ROW:
        values += axis
    else:
        values += step * (search.space.points.column_step if shape == COLUMNS else 2 * LANES)
    if coord is float:
        query, scale = search.query32, search.space.scales32
    else:
        query, scale = search.query, search.space.scales
    if coord is double:
        if not is_plain(kind) and search.space.periods != NULL:
            return periodic_gaps(values, query + axis, search.space.periods + axis, scale + axis, shape)
    return reach(values, query + axis, scale + axis, shape)


cdef inline vf bowed(vf fraction, float a, float b, float c) noexcept nogil:
    """f (1 - f) (a + b f + c f^2)"""
    cdef vf quadratic = vf_muladd(vf_muladd(vf_splat(c), fraction, vf_splat(b)), fraction, vf_splat(a))
    return vf_mul(vf_mul(fraction, vf_sub(vf_splat(1), fraction)), quadratic)


cdef inline vf rough_log2(vf x) noexcept nogil:
    """127 + log2(x), within 1.4e-4. A float's bits are its logarithm, straightened between the powers of two."""
    cdef vf step = vf_splat(1.0 / (1 << 23))
    cdef vf fraction = vf_mul(vi_to_float(vi_and(vf_bits(x), vi_splat(0x7FFFFF))), step)
    return vf_muladd(vi_to_float(vf_bits(x)), step, bowed(fraction, 0.43872456, -0.23905361, 0.08212694))


cdef inline vf rough_exp2(vf x) noexcept nogil:
    """2^x for |x| <= 100, within a factor of 1 + 3e-5."""
    cdef vf biased = vf_add(x, vf_splat(127))
    cdef vf bow = bowed(vf_sub(biased, vi_to_float(vf_truncate(biased))), 0.30699609, 0.06544625, 0.01370197)
    return vi_as_float(vf_truncate(vf_mul(vf_sub(biased, bow), vf_splat(1 << 23))))


cdef inline vf accumulate(metric* _, vf total, vf gap) noexcept nogil:
    if metric is Manhattan:
        return vf_add(total, vf_abs(gap))
    elif metric is Chebyshev or metric is Minkowski:
        return vf_max(total, vf_abs(gap))
    else:
        return vf_muladd(gap, gap, total)


cdef inline bint is_plain(metric* _) noexcept nogil:
    return metric is Plane or metric is Volume


cdef inline intp axes_of(const Search* search, metric* _) noexcept nogil:
    return 2 if metric is Plane else 3 if metric is Volume else search.space.points.d


cdef inline vi keys_of(const Search* search, metric* kind, const coord* values, Shape shape) noexcept nogil:
    """The key of each lane; for a ROW, its one key in every lane."""
    cdef intp steps = vectors_for(search.space.points.d) if shape == ROW else axes_of(search, kind), step
    cdef vf total = vf_splat(0), other = total, top, powers
    cdef float p
    if shape == ROW:  # two chains, since one row has no other work to hide their latency
        for step in range(steps >> 1):
            total = accumulate(kind, total, gaps(search, kind, values, 2 * step, shape))
            other = accumulate(kind, other, gaps(search, kind, values, 2 * step + 1, shape))
        if steps & 1:
            total = accumulate(kind, total, gaps(search, kind, values, steps - 1, shape))
        if metric is Chebyshev or metric is Minkowski:
            total = vf_splat(vf_most(vf_max(total, other)))
        else:
            total = vf_splat(vf_total(vf_add(total, other)))
    else:
        for step in range(steps):
            total = accumulate(kind, total, gaps(search, kind, values, step, shape))
    if metric is Minkowski:
        # largest * (sum of (gap / largest)^p)^(1/p). The root undoes what the power does to a logarithm's error.
        p, top, powers = min(search.space.p, 1e6), rough_log2(total), vf_splat(0)
        for step in range(steps):
            other = vf_sub(rough_log2(vf_abs(gaps(search, kind, values, step, shape))), top)
            other = vf_max(vf_min(vf_mul(other, vf_splat(p)), vf_splat(0)), vf_splat(-100))
            powers = vf_add(powers, rough_exp2(other))
        if shape == ROW:
            powers = vf_splat(vf_total(powers))
        total = vf_mul(total, rough_exp2(vf_mul(vf_sub(rough_log2(powers), vf_splat(127)), vf_splat(1 / p))))
    return vf_bits(total)


cdef unsigned visible_lanes(const Search* search, intp start, unsigned mask) noexcept nogil:
    cdef unsigned rest = mask
    cdef int lane
    while rest:
        lane = first_lane(rest)
        mask ^= (search.hidden[search.space.rows[start + lane]] != 0) << lane
        rest &= rest - 1
    return mask


cdef inline void sift_rows(Search* search, metric* kind, const coord* points, intp start, unsigned mask) noexcept nogil:
    cdef Candidates* buffer = &search.candidates
    cdef intp count = buffer.count, spot
    cdef int32_t key
    if search.checks_rows:
        mask = visible_lanes(search, start, mask)
    while mask:
        spot = start + first_lane(mask)
        key = vi_first(keys_of(search, kind, points + spot * search.space.points.row_step, ROW))
        buffer.keys[count], buffer.spots[count] = key, spot
        count += key <= search.threshold
        mask &= mask - 1
    buffer.count = count


cdef inline void keep_least(Search* search, const vi* keys, int vectors, intp start, uint64_t mask) noexcept nogil:
    """For k=1: lower the threshold to the least key, and keep the spots that pass, all under that key."""
    cdef Candidates* buffer = &search.candidates
    cdef vi lane_minima = vi_splat(OPEN)
    cdef uint64_t passing = 0
    cdef int v, _
    for v in range(vectors):
        lane_minima = vi_select(mask >> v * LANES & ALL_LANES, vi_min(lane_minima, keys[v]), lane_minima)
    cdef int32_t least = vi_least(lane_minima), threshold = min(search.threshold, threshold_for_key(search, least))
    for v in range(vectors):
        passing |= <uint64_t>lanes_within(keys[v], threshold) << v * LANES
    passing &= mask
    cdef intp count = buffer.count * (search.least_key <= threshold)  # a clear improvement outdates all before it
    search.threshold, search.least_key = threshold, min(search.least_key, least)
    while True:  # two at a time without a branch, since most leaves give none, one, or a point and its copy
        for _ in range(2):
            buffer.keys[count], buffer.spots[count] = least, start + first_lane(passing | 1ULL << 63)
            count += passing != 0
            passing &= passing - 1
        if not passing:
            break
    buffer.count = count


cdef inline void sift(
    Search* search, metric* kind, const coord* points, intp start, uint64_t mask, int vectors
) noexcept nogil:
    """Add to the candidates those spots from `start` that are in the mask, of a few vectors, and pass."""
    cdef Candidates* buffer = &search.candidates
    cdef intp count = buffer.count
    cdef vi keys[LEAF_VECTORS]
    cdef unsigned lanes
    cdef int v
    if search.tree.visible != NULL:
        mask &= visible_from(&search.tree, start)
    if not is_plain(kind) and search.space.by_row:
        for v in range(vectors):
            sift_rows(search, kind, points, start + v * LANES, mask >> v * LANES & ALL_LANES)
        return
    for v in range(vectors):
        keys[v] = keys_of(search, kind, points + start + v * LANES, COLUMNS)
    if search.tracks_minimum:
        keep_least(search, keys, vectors, start, mask)
        return
    for v in range(vectors):
        lanes = mask >> v * LANES & lanes_within(keys[v], search.threshold)
        if not is_plain(kind) and search.checks_rows:
            lanes = visible_lanes(search, start + v * LANES, lanes)
        count = append_lanes(buffer, count, keys[v], vi_add(vi_splat(start + v * LANES), vi_lanes()), lanes)
    buffer.count = count
