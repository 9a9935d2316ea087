# Construction: cut a range of points in two, moving the coordinates themselves, column by column.
# Partitions are stable, so identical points stay together in row order; they end as one leaf of any size.
#
# Uses: space/points

cdef enum Rule:
    MIDPOINT
    VARIANCE
    CYCLE


cdef struct Split:
    double value
    int32_t start
    int32_t middle
    int32_t stop
    uint16_t axis
    uint16_t depth


cdef struct Builder:
    const Space* space
    Rule rule
    intp leaf_size
    intp last_depth  # ranges below it are left to other tasks
    intp median_depth  # from here on every cut is at the median, which bounds the depth
    void* scratch
    uint16_t* marks
    Buffer splits  # in preorder
    intp count
    Meter* meter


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


cdef inline double deviation(const coord* values, intp count, double low, double width) noexcept nogil:
    cdef double mean = 0, squares = 0, term
    cdef intp i
    if not 1e-300 < width < INFINITY:
        return width
    for i in range(count):
        term = (values[i] - low) * (1 / width)
        mean += term
        squares += term * term
    mean /= count
    return width * sqrt(max(squares / count - mean * mean, 0))


cdef inline coord next_above(coord value) noexcept nogil:
    if coord is float:
        return nextafterf(value, INFINITY)
    else:
        return nextafter(value, INFINITY)


cdef double median(Builder* builder, const coord* values, intp count) noexcept nogil:
    """The upper median, by quickselect on a copy in the second half of the scratch."""
    cdef coord* scratch = <coord*>builder.scratch
    cdef coord* rest = scratch + count + OVERREAD
    cdef intp rank = count // 2, below, through
    cdef uint32_t seed = count
    cdef coord pivot
    memcpy(rest, values, count * sizeof(coord))
    while charge(builder.meter, 2 * count):
        pivot = pick_pivot(rest, count, &seed)
        below = mark_below(rest, count, pivot, builder.marks)
        if rank < below:
            partition(rest, count, builder.marks, scratch)
            count = below
            continue
        through = mark_below(rest, count, next_above(pivot), builder.marks)
        if rank < through:
            return pivot
        partition(rest, count, builder.marks, scratch)
        rest += through
        count -= through
        rank -= through
    return 0


cdef void mark_first(const coord* values, intp wanted, intp count, coord value, uint16_t* marks) noexcept nogil:
    """Mark `wanted` values: all below `value`, and the earliest that equal it."""
    cdef intp missing = wanted - mark_below(values, count, value, marks), i = 0
    while missing:
        if values[i] == value:
            marks[i // LANES] |= 1 << i % LANES
            missing -= 1
        i += 1


cdef inline void apply_split(Builder* builder, coord* points, Split split) noexcept nogil:
    """Record a split and move the marked points in front of the others."""
    cdef const Space* space = builder.space
    cdef intp count = split.stop - split.start, j
    if reserve(&builder.splits, (builder.count + 1) * sizeof(Split), builder.meter) == NULL:
        return
    (<Split*>builder.splits.data)[builder.count] = split
    builder.count += 1
    partition(space.rows + split.start, count, builder.marks, <int32_t*>builder.scratch)
    for j in range(space.points.d):
        partition(points + j * space.points.column_step + split.start, count, builder.marks, <coord*>builder.scratch)
        if not charge(builder.meter, 2 * count + 64):
            return


cdef void grow(Builder* builder, coord* points, intp start, intp stop, intp depth) noexcept nogil:
    cdef const Space* space = builder.space
    cdef intp count = stop - start, axis = -1, front, j
    cdef coord low, high, value = 0
    cdef coord* column
    cdef double spread, widest = -1
    if count <= builder.leaf_size or depth > builder.last_depth:
        return
    for j in range(space.points.d):
        column = points + j * space.points.column_step + start
        extent(column, count, &low, &high)
        spread = <double>high - low
        if builder.rule == VARIANCE:
            spread = deviation(column, count, low, spread)
        spread = spread * space.metric.roots[j] if low < high else -1
        if spread > widest:
            widest, axis, value = spread, j, low / 2 + high / 2
            if value <= low or value > high:
                value = high
        if not charge(builder.meter, count * (4 if builder.rule == VARIANCE else 1)):
            return
    if axis < 0:
        return
    if builder.rule == CYCLE:
        axis = depth % space.points.d
    column = points + axis * space.points.column_step + start

    if builder.rule == MIDPOINT and depth < builder.median_depth:
        front = mark_below(column, count, value, builder.marks)
    else:
        front = count // 2
        value = median(builder, column, count)
        if builder.meter.status != OK:
            return
        mark_first(column, front, count, value, builder.marks)
    apply_split(builder, points, Split(value, start, start + front, stop, axis, depth))
    grow(builder, points, start, start + front, depth + 1)
    start += front
    if builder.rule == CYCLE and stop - start > 1 and builder.meter.status == OK:
        # The median point stays at the node: a leaf of its own, behind a cut at -inf that no query falls below.
        mark_first(column + front, 1, stop - start, value, builder.marks)
        apply_split(builder, points, Split(-INFINITY, start, start + 1, stop, axis, depth))
        start += 1
    grow(builder, points, start, stop, depth + 1)


cdef inline intp split_scratch_bytes(const Space* space, intp count) noexcept nogil:
    """Only medians reach the second half of the values, and pages that are never touched cost nothing."""
    return 2 * (count + OVERREAD) * (4 << space.points.is_double) + 2 * vectors_for(count + LANES)


cdef void split_range(Builder* builder, intp start, intp stop, intp depth) noexcept nogil:
    """The caller sets the space, rule, leaf size, last depth, scratch and meter, and frees the splits."""
    cdef const Matrix* points = &builder.space.points
    cdef int bits
    frexp(points.n, &bits)
    builder.median_depth = 2 * bits
    builder.marks = <uint16_t*>(<char*>builder.scratch + 2 * (stop - start + OVERREAD) * (4 << points.is_double))
    if points.is_double:
        grow(builder, <double*>points.data, start, stop, depth)
    else:
        grow(builder, <float*>points.data, start, stop, depth)
