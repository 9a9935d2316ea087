# An index: stored points, and the tree on them if there is one. docs/architecture.md has a picture.
#
# The binary cuts lead a query to its home leaf. For backtracking they are grouped into wide nodes of up to sixteen
# children, whose tight boxes are tested in one vector operation.
# A "slot" names a child: node * LANES + lane. Nodes are numbered children first, so the root is the last.
#
# Uses: space/metric, space/lengths, space/points, space/keys

cdef enum:
    NO_NODE = -1
    COPIES = -2  # in place of a child: a leaf whose points are identical, and so in row order
    FEWEST_COPIES = 8  # a shorter run is filtered like any other points
    LEAF_SPOTS = LEAF_VECTORS * LANES  # filtered without a branch


cdef struct Cut:
    int64_t value  # see `ordered_bits`
    uint32_t sides[2]  # the next cut; this one again where that side is a leaf
    int32_t slot  # of its first leaf, if it has one; two leaves are neighbours
    uint16_t axis
    uint16_t depth


cdef struct Node:
    int32_t starts[LANES + 1]  # child i holds the spots from starts[i] to starts[i + 1]
    int32_t children[LANES]  # negative for a leaf
    int32_t slot  # in the parent; NO_NODE for the root
    unsigned live  # the lanes that hold a child, unless all its rows are removed


cdef struct Tree:
    Cut* cuts  # in preorder
    Node* nodes  # NULL in a flat index
    char* boxes  # per node and axis: sixteen lows, then sixteen highs
    int32_t* first_rows  # per slot: the lowest row in that child
    double* cells  # per node and axis: two bounds, with no point of another node strictly between them
    intp cut_count
    intp node_count
    intp leaf_size


cdef struct Index:
    Space space
    Tree tree
    double* lows  # the box of all points; without a tree, all of space
    double* highs
    const uint8_t* removed  # a bit for each spot, padded by 16 bytes; or NULL
    intp unrolled_axes  # chooses the filter


cdef inline intp length_bytes(const Metric* metric, intp n) noexcept nogil:
    return padded(n) * sizeof(Length) * metric.keeps_lengths


cdef inline intp index_bytes(intp n, const Metric* metric, bint is_double) noexcept nogil:
    """The scales, the box, any lengths, the points and their rows."""
    cdef intp head = padded(metric.d) * (3 * sizeof(double) + sizeof(float)) + length_bytes(metric, n)
    return head + (metric.d * column_step_for(n) + OVERREAD) * (4 << is_double) + (n + OVERREAD) * sizeof(int32_t)


cdef void place_index(
    Index* index, char* memory, const Metric* metric, intp n, bint is_double, bint by_row
) noexcept nogil:
    """A flat index in memory that starts on a cache line. Its points and rows are still to be filled in."""
    cdef Space* space = &index.space
    cdef intp size = padded(metric.d)
    memset(&index.tree, 0, sizeof(Tree))
    index.removed = NULL
    space.metric, space.scales = metric, <double*>memory
    index.lows, index.highs = space.scales + size, space.scales + 2 * size
    space.scales32 = <float*>(space.scales + 3 * size)
    space.lengths = <Length*>(space.scales32 + size) if metric.keeps_lengths else NULL
    space.points = Matrix(<char*>(space.scales32 + size) + length_bytes(metric, n), is_double, n, metric.d, 0, 0)
    space.rows = <int32_t*>(memory + index_bytes(n, metric, is_double)) - (n + OVERREAD)
    lay_out(space, by_row)


cdef inline uint64_t present_from(const Index* index, intp start) noexcept nogil:
    """A bit for each of 64 spots that has not been removed."""
    cdef uint64_t words[2]
    if index.removed == NULL:
        return ~0ULL
    memcpy(words, index.removed + (start >> 3), sizeof(words))
    return ~(words[0] >> (start & 7) | words[1] << 1 << (63 - (start & 7)))


cdef unsigned visible_lanes(const uint8_t* hidden, const Index* index, intp start, unsigned mask) noexcept nogil:
    cdef unsigned rest = mask
    cdef int lane
    while rest:
        lane = first_lane(rest)
        mask ^= (hidden[index.space.rows[start + lane]] != 0) << lane
        rest &= rest - 1
    return mask


cdef inline bint is_visible(const uint8_t* hidden, const Index* index, intp spot) noexcept nogil:
    return present_from(index, spot) & (hidden == NULL or not hidden[index.space.rows[spot]])


cdef intp after_visible(const uint8_t* hidden, const Index* index, intp start, intp stop, intp count) noexcept nogil:
    """The spot after so many that are neither hidden nor removed, or `stop`."""
    if hidden == NULL and index.removed == NULL:
        return min(stop, start + count)
    while count and start < stop:
        count -= is_visible(hidden, index, start)
        start += 1
    return start


cdef inline intp node_of(intp slot) noexcept nogil:
    return <size_t>slot // LANES


cdef inline intp lane_of(intp slot) noexcept nogil:
    return <size_t>slot % LANES


cdef inline int64_t ordered_bits(int64_t bits) noexcept nogil:
    """Map a double's bits to an integer that orders like it, or back. Integers compare with less delay."""
    return bits ^ (bits >> 63 & INT64_MAX)


cdef inline bint is_removed(const Index* index, intp start, intp stop) noexcept nogil:
    """Whether all these spots are."""
    while stop - start > 64 and not present_from(index, start):
        start += 64
    return not present_from(index, start) << max(64 - (stop - start), 0)


cdef void close_removed_children(Index* index) noexcept nogil:
    """So that no walk crosses a region from which everything was removed. It writes to the nodes."""
    cdef Node* node
    cdef intp number, lane
    for number in range(index.tree.node_count):
        node = index.tree.nodes + number
        for lane in range(lane_count(node.live)):
            if node.children[lane] >= 0:
                node.live ^= (index.tree.nodes[node.children[lane]].live == 0) << lane
            else:
                node.live ^= is_removed(index, node.starts[lane], node.starts[lane + 1]) << lane
