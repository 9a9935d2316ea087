# The tight box of each child of each node.
#
# Uses: space/points, space/keys, tree/nodes, tree/split

cdef enum:
    FEWEST_COPIES = 8  # a shorter leaf is filtered like any other


cdef inline intp box_bytes(const Space* space) noexcept nogil:
    return 2 * LANES * space.points.d * (4 << space.points.is_double)


cdef inline void fit_leaf(const Space* space, Node* node, intp lane, coord* box) noexcept nogil:
    cdef intp start = node.starts[lane], count = node.starts[lane + 1] - start, j
    cdef bint is_point = count >= FEWEST_COPIES
    for j in range(space.points.d):
        extent(<coord*>address(&space.points, start, j), count, box, box + LANES)
        is_point &= box[0] == box[LANES]
        box += 2 * LANES
    node.children[lane] = COPIES if is_point else NO_NODE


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
            if node.children[lane] < 0 and space.points.is_double:
                fit_leaf(space, node, lane, <double*>boxes + lane)
            elif node.children[lane] < 0:
                fit_leaf(space, node, lane, <float*>boxes + lane)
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
    calibrate(&index.space)
    index.unrolled_axes = unrolled_axes(&index.space)
