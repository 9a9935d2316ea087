# The tight box, and the first row, of each child of each node.
#
# Uses: space/lengths, space/bounds, space/points, space/leading, space/keys, tree/nodes

cdef inline intp box_bytes(const Space* space) noexcept nogil:
    return 2 * LANES * space.points.d * (4 << space.points.is_double)


cdef int compare_rows(const void* a, const void* b) noexcept nogil:
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]


cdef void order_copies(int32_t* rows, intp count) noexcept nogil:
    """They are out of order only if they were gathered from several indexes."""
    cdef intp i
    for i in range(1, count):
        if rows[i] < rows[i - 1]:
            qsort(rows, count, sizeof(int32_t), compare_rows)
            return


cdef void fit_unit_vectors(
    const Space* space, intp start, intp stop, intp first_axis, intp width, coord* lows, coord* highs
) noexcept nogil:
    """As `row_extents`, but around the unit vectors that the refine step makes."""
    cdef double pad = unit_vector_error(space.metric, coord is double), value
    cdef const coord* values
    cdef intp spot, j
    for j in range(width):
        lows[j], highs[j] = INFINITY, -INFINITY
    for spot in range(start, stop):
        values = <coord*>address(&space.points, spot, first_axis)
        for j in range(width):
            value = unit_coordinate(values[j], space.lengths[spot])
            lows[j], highs[j] = min(lows[j], <coord>(value - pad)), max(highs[j], <coord>(value + pad))


cdef inline void fit_leaf(const Space* space, Node* node, intp lane, coord* box) noexcept nogil:
    cdef intp start = node.starts[lane], stop = node.starts[lane + 1], d = space.points.d, first = 0, width, j
    cdef bint is_point = stop - start >= FEWEST_COPIES
    cdef coord lows[AXES_AT_ONCE]
    cdef coord highs[AXES_AT_ONCE]
    while first < d:
        width = min(d - first, <intp>AXES_AT_ONCE)
        if space.by_row:
            row_extents(&space.points, NULL, start, stop, 1, first, width, lows, highs)
        for j in range(width):
            if not space.by_row:
                extent(<coord*>address(&space.points, start, first + j), stop - start, lows + j, highs + j)
            is_point &= lows[j] == highs[j]
        if space.lengths != NULL:
            fit_unit_vectors(space, start, stop, first, width, lows, highs)
        for j in range(width):
            box[0], box[LANES] = lows[j], highs[j]
            box += 2 * LANES
        first += width
    node.children[lane] = COPIES if is_point else NO_NODE
    if is_point:
        order_copies(space.rows + start, stop - start)


cdef inline int32_t least_of(const int32_t* values, intp count) noexcept nogil:
    cdef vi least = vi_splat(INT32_MAX)
    cdef intp v
    for v in range(vectors_for(count)):
        least = vi_select(first_lanes(count - v * LANES), vi_min(least, vi_load(values + v * LANES)), least)
    return vi_least(least)


cdef void fit_leaves(const Index* index, intp start, intp stop, Meter* meter) noexcept nogil:
    """Fit the boxes of the leaves in a range of nodes."""
    cdef const Space* space = &index.space
    cdef Node* node
    cdef char* boxes
    cdef intp number, lane
    for number in range(start, stop):
        node, boxes = index.tree.nodes + number, index.tree.boxes + number * box_bytes(space)
        memset(boxes, 0, box_bytes(space))
        for lane in range(lane_count(node.live)):
            if node.children[lane] >= 0:
                continue
            if space.points.is_double:
                fit_leaf(space, node, lane, <double*>boxes + lane)
            else:
                fit_leaf(space, node, lane, <float*>boxes + lane)
            index.tree.first_rows[number * LANES + lane] = least_of(
                space.rows + node.starts[lane], node.starts[lane + 1] - node.starts[lane]
            )
        if not charge(meter, LANES * index.tree.leaf_size * (space.points.d + 4)):
            return


cdef void fit_branches(Index* index, coord* boxes) noexcept nogil:
    """Give each node the box of its children: in its parent or, for the root, in the index."""
    cdef intp d = index.space.points.d, number, j
    cdef coord* inner
    cdef coord* outer
    cdef coord low, high, unused
    cdef const Node* node
    for j in range(d):
        index.lows[j], index.highs[j] = -INFINITY, INFINITY
    for number in range(index.tree.node_count):
        node = index.tree.nodes + number
        if node.slot != NO_NODE:
            index.tree.first_rows[node.slot] = least_of(index.tree.first_rows + number * LANES, lane_count(node.live))
        for j in range(d):
            inner = boxes + (number * d + j) * 2 * LANES
            extent(inner, lane_count(node.live), &low, &unused)
            extent(inner + LANES, lane_count(node.live), &unused, &high)
            if node.slot == NO_NODE:
                index.lows[j], index.highs[j] = low, high
            else:
                outer = boxes + (node_of(node.slot) * d + j) * 2 * LANES + lane_of(node.slot)
                outer[0], outer[LANES] = low, high


cdef void finish_index(Index* index) noexcept nogil:
    """The last step of a build, once the points are in and the leaves are fitted."""
    if index.space.points.is_double:
        fit_branches(index, <double*>index.tree.boxes)
    else:
        fit_branches(index, <float*>index.tree.boxes)
    calibrate(&index.space, index.tree.nodes != NULL)
    find_leading_axes(&index.space)
    index.unrolled_axes = unrolled_axes(&index.space)


cdef inline double gap_to_box(
    const double* lows, const double* highs, const double* point, const double* scales, intp d
) noexcept nogil:
    """The largest scaled gap on any axis; 0 inside. Non-negative doubles order like their bits, which vectorise."""
    cdef int64_t largest = 0
    cdef intp j
    for j in range(d):
        largest = max(
            largest, double_bits((lows[j] - point[j]) * scales[j]), double_bits((point[j] - highs[j]) * scales[j])
        )
    return bits_double(largest)
