# Construction: cut a range of points in two, moving the coordinates themselves, column by column.
# Partitions are stable, so identical points stay together in row order; they end as one leaf of any size.
# With many columns it is cheaper to move only the rows, and to gather from the source the column that is to be cut.
#
# Uses: space/points, tree/nodes

cdef enum:
    LEAST_AXIS_SAMPLE = 16  # rows

cdef enum SplitRule:
    AUTO  # as MIDPOINT; but runs of copies get leaves of their own, and a sample of gathered rows chooses the axis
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
    Matrix source  # the points by row, if they are gathered; else its `data` is NULL
    SplitRule rule
    intp leaf_size
    intp last_depth  # ranges below it are left to other tasks
    intp median_depth  # from here on every cut is at the median, which bounds the depth
    void* scratch
    void* gathered
    uint16_t* marks
    Buffer splits  # in preorder
    intp count
    Meter* meter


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


cdef inline coord* column_of(Builder* builder, coord* points, intp axis, intp start, intp count) noexcept nogil:
    if builder.source.data == NULL:
        return points + axis * builder.space.points.column_step + start
    cdef const coord* values = <coord*>address(&builder.source, 0, axis)
    cdef const int32_t* rows = builder.space.rows + start
    cdef coord* column = <coord*>builder.gathered
    cdef intp step = builder.source.row_step, i
    for i in range(count):
        column[i] = values[rows[i] * step]
    if peak_of(column, count, 1) == INFINITY:
        fail(builder.meter, BAD_POINT)
    charge(builder.meter, 16 * count)
    return column


cdef intp widest_in_sample(const Builder* builder, coord* _, intp start, intp count) noexcept nogil:
    """The axis on which some of the rows differ most; -1 if they are all alike."""
    cdef intp step = max(1, count // max(<intp>LEAST_AXIS_SAMPLE, <intp>sqrt(count))), axis = -1, first = 0, width, j
    cdef coord lows[AXES_AT_ONCE]
    cdef coord highs[AXES_AT_ONCE]
    cdef double widest = 0, spread
    while first < builder.source.d:
        width = min(builder.source.d - first, <intp>AXES_AT_ONCE)
        row_extents(&builder.source, builder.space.rows, start, start + count, step, first, width, lows, highs)
        for j in range(width):
            spread = (<double>highs[j] - lows[j]) * builder.space.metric.roots[first + j]
            if spread > widest:
                widest, axis = spread, first + j
        first += width
    return axis


cdef inline bint mixes_a_run(Builder* builder, coord* points, intp start, intp count) noexcept nogil:
    """Whether the middle point of a leaf has many copies in it, beside other points."""
    if count <= FEWEST_COPIES:
        return False
    count = min(count, <intp>LEAF_SPOTS)
    cdef uint64_t whole = ~0ULL >> (64 - count), alike = whole
    cdef const coord* column
    cdef intp copies, j, v
    for j in range(builder.space.points.d):
        column, copies = column_of(builder, points, j, start, count), 0
        for v in range(vectors_for(count)):
            alike &= ~(<uint64_t>lanes_unequal(column + v * LANES, column[count // 2]) << v * LANES)
            copies += lane_count(alike >> v * LANES & ALL_LANES)
        if copies < FEWEST_COPIES:
            return False
    return alike != whole


cdef inline void move_marked(Builder* builder, coord* points, intp start, intp count) noexcept nogil:
    """In front of the others."""
    cdef const Space* space = builder.space
    cdef intp j
    partition(space.rows + start, count, builder.marks, <int32_t*>builder.scratch)
    for j in range(space.points.d if builder.source.data == NULL else 0):
        partition(points + j * space.points.column_step + start, count, builder.marks, <coord*>builder.scratch)
        if not charge(builder.meter, 2 * count + 64):
            return


cdef inline void apply_split(Builder* builder, coord* points, Split split) noexcept nogil:
    if reserve(&builder.splits, (builder.count + 1) * sizeof(Split), builder.meter) != NULL:
        (<Split*>builder.splits.data)[builder.count] = split
        builder.count += 1
        move_marked(builder, points, split.start, split.stop - split.start)


cdef inline coord* choose_axis(Builder* builder, coord* points, Split* split) noexcept nogil:
    """Set the axis and its midpoint, and return that column. NULL if the points are identical, or on failure."""
    cdef intp count = split.stop - split.start, first = 0, last = builder.space.points.d - 1, j
    cdef coord low, high, middle
    cdef coord* column = NULL
    cdef double spread, widest = -1
    if builder.rule == AUTO and builder.source.data != NULL:
        j = widest_in_sample(builder, points, split.start, count)
        if j >= 0:
            first = last = j
    for j in range(first, last + 1):
        column = column_of(builder, points, j, split.start, count)
        extent(column, count, &low, &high)
        spread = <double>high - low
        if builder.rule == VARIANCE:
            spread = deviation(column, count, low, spread)
        spread = spread * builder.space.metric.roots[j] if low < high else -1
        if spread > widest:
            widest, middle = spread, low / 2 + high / 2
            split.axis, split.value = j, middle if low < middle <= high else high
        if not charge(builder.meter, count * (4 if builder.rule == VARIANCE else 1)):
            return NULL
    if widest < 0:
        return NULL
    if builder.rule == CYCLE:
        split.axis = split.depth % builder.space.points.d
    if split.axis != last:
        column = column_of(builder, points, split.axis, split.start, count)
    return column if builder.meter.status == OK else NULL


cdef void grow(Builder* builder, coord* points, intp start, intp stop, intp depth) noexcept nogil:
    cdef intp count = stop - start, front
    cdef Split split = Split(0, start, 0, stop, 0, depth)
    if depth > builder.last_depth or builder.meter.status != OK:
        return
    if count <= builder.leaf_size and not (builder.rule == AUTO and mixes_a_run(builder, points, start, count)):
        return
    cdef coord* column = choose_axis(builder, points, &split)
    if column == NULL:
        return
    if builder.rule <= MIDPOINT and depth < builder.median_depth:
        front = mark_below(column, count, <coord>split.value, builder.marks)
    else:
        front = count // 2
        split.value = median(column, count, <coord*>builder.scratch, builder.marks, builder.meter)
        if builder.meter.status != OK:
            return
        mark_first(column, front, count, <coord>split.value, builder.marks)
    split.middle = start + front
    apply_split(builder, points, split)
    grow(builder, points, start, split.middle, depth + 1)
    start = split.middle
    if builder.rule == CYCLE and stop - start > 1 and builder.meter.status == OK:
        # The median point stays at the node: a leaf of its own, behind a cut at -inf that no query falls below.
        column = column_of(builder, points, split.axis, start, stop - start)
        mark_first(column, 1, stop - start, <coord>split.value, builder.marks)
        apply_split(builder, points, Split(-INFINITY, start, start + 1, stop, split.axis, depth))
        start += 1
    grow(builder, points, start, stop, depth + 1)


cdef inline intp column_bytes(bint is_double, intp count) noexcept nogil:
    return (count + OVERREAD) * (4 << is_double)


cdef inline intp mark_bytes(intp count) noexcept nogil:
    return vectors_for(count + LANES) * sizeof(uint16_t)


cdef inline intp split_scratch_bytes(bint is_double, intp count) noexcept nogil:
    """A column to partition, one for medians, one to gather, and marks. Pages that are never touched cost nothing."""
    return 3 * column_bytes(is_double, count) + mark_bytes(count)


cdef inline intp median_depth_for(intp n) noexcept nogil:
    cdef int bits
    frexp(n, &bits)
    return 2 * bits


cdef void split_range(Builder* builder, intp start, intp stop, intp depth) noexcept nogil:
    """The caller sets the space, source, rule, leaf size, last depth, scratch and meter, and frees the splits."""
    cdef const Matrix* points = &builder.space.points
    builder.median_depth = median_depth_for(points.n)
    cdef intp size = column_bytes(points.is_double, stop - start)
    builder.gathered, builder.marks = <char*>builder.scratch + 2 * size, <uint16_t*>(<char*>builder.scratch + 3 * size)
    if points.is_double:
        grow(builder, <double*>points.data, start, stop, depth)
    else:
        grow(builder, <float*>points.data, start, stop, depth)
