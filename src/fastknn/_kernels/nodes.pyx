# The searchable tree. The binary cuts lead a query to its home leaf. For backtracking they are grouped into wide
# nodes of up to sixteen children, whose tight boxes are tested in one vector operation.
# A "slot" names a child: node * LANES + lane. Nodes are numbered children first, so the root is the last.

cdef enum:
    NO_NODE = -1
    COPIES = -2  # in place of a child: a leaf whose points are identical, and so in row order
    FEWEST_COPIES = 8
    SMALLEST_NODE = 4  # fewer children than this join their siblings' parent instead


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
    unsigned live  # the lanes that hold a visible point


cdef struct Tree:
    Cut* cuts  # in preorder
    Node* nodes
    char* boxes  # per node and axis: sixteen lows, then sixteen highs
    double* cells  # per node and axis: two bounds, with no point of another node strictly between them
    uint64_t* visible  # a bit per spot, in a copy that is shrunk to the visible rows; else NULL
    intp cut_count
    intp node_count
    intp leaf_size


cdef struct Child:
    int32_t start
    int32_t node
    Cut* parent  # that is to record this leaf's slot, or NULL


cdef struct Linker:
    Tree* tree
    const Split* splits
    intp next_split
    intp node_room
    intp d
    double* cell  # of the range that is being linked


cdef inline int64_t ordered_bits(int64_t bits) noexcept nogil:
    """Map a double's bits to an integer that orders like it, or back. Integers compare with less delay."""
    return bits ^ (bits >> 63 & INT64_MAX)


cdef inline uint32_t shared_cut(const Tree* tree, const int64_t* coordinates) noexcept nogil:
    """The last cut that sixteen queries all reach. For queries in scan order, that is about half of their way."""
    cdef const Cut* binary = tree.cuts
    cdef uint32_t place = 0
    cdef int above, i
    while True:
        above = 0
        for i in range(LANES):
            above += coordinates[binary.axis * LANES + i] >= binary.value
        if above % LANES or binary.sides[above > 0] == place:
            return place
        place = binary.sides[above > 0]
        binary = tree.cuts + place


cdef inline void find_homes(
    const Tree* tree, const Matrix* queries, intp start, int count, int64_t* coordinates, int32_t* homes
) noexcept nogil:
    """The slots of the leaves that 1 or LANES queries fall in. They descend together, so that their loads overlap."""
    cdef const Cut* cuts = tree.cuts
    cdef const Cut* binary
    cdef uint32_t places[LANES]
    cdef uint32_t place
    cdef intp moved = tree.cut_count
    cdef int _
    cdef bint is_upper
    cdef intp j, i
    for j in range(queries.d):
        for i in range(count):
            coordinates[j * count + i] = ordered_bits(double_bits(value_at(queries, start + i, j) + 0.0))
    place = shared_cut(tree, coordinates) if count > 1 and moved else 0
    for i in range(count):
        places[i], homes[i] = place, 0
    while moved:
        moved = 0
        for i in range(count):
            place = places[i]
            for _ in range(2):
                binary = cuts + place
                place = binary.sides[(coordinates + i)[<intp>binary.axis * count] >= binary.value]
            moved |= cuts + place != binary
            places[i] = place
    for i in range(count if tree.cut_count else 0):
        binary = cuts + places[i]
        is_upper = coordinates[binary.axis * count + i] >= binary.value
        homes[i] = binary.slot + (is_upper & (binary.sides[0] == places[i]))


cdef int seal(Linker* linker, Child* children, intp count, int32_t stop) except -1 nogil:
    """Make a node of these children, and put it in their place."""
    cdef Tree* tree = linker.tree
    cdef intp number = tree.node_count, lane
    cdef Node* node
    if number == INT32_MAX // LANES:
        with gil:
            raise ValueError("leaf_size is too small for this many rows")
    if number == linker.node_room:
        resize(&tree.nodes, (2 * number + 1) * sizeof(Node))
        resize(&tree.cells, (2 * number + 1) * 2 * linker.d * sizeof(double))
        linker.node_room = 2 * number + 1
    memcpy(tree.cells + number * 2 * linker.d, linker.cell, 2 * linker.d * sizeof(double))
    tree.node_count += 1
    node = tree.nodes + number
    node.slot, node.live, node.starts[LANES] = NO_NODE, first_lanes(count), stop
    for lane in range(LANES):
        node.starts[lane], node.children[lane] = stop, NO_NODE
    for lane in range(count):
        node.starts[lane], node.children[lane] = children[lane].start, children[lane].node
        if children[lane].node != NO_NODE:
            tree.nodes[children[lane].node].slot = number * LANES + lane
        elif children[lane].parent != NULL:
            children[lane].parent.slot = min(children[lane].parent.slot, <int32_t>(number * LANES + lane))
    children[0].node = number
    return 1


cdef int link(Linker* linker, int32_t start, int32_t stop, Cut* parent, int side, Child* children) except -1 nogil:
    """Link the cuts of a range. Returns how many of `children` still wait for a node."""
    cdef const Split* split = linker.splits + linker.next_split
    cdef Cut* binary = linker.tree.cuts + linker.next_split
    cdef Child upper[LANES]
    cdef int lower_count, upper_count
    if linker.next_split == linker.tree.cut_count or split.start != start or split.stop != stop:
        children[0] = Child(start, NO_NODE, parent)
        return 1
    if parent != NULL:
        parent.sides[side] = linker.next_split
    binary.sides[0] = binary.sides[1] = linker.next_split
    binary.slot = INT32_MAX
    linker.next_split += 1
    binary.value, binary.axis, binary.depth = ordered_bits(double_bits(split.value + 0.0)), split.axis, split.depth
    cdef double* bounds = linker.cell + 2 * split.axis
    cdef double low = bounds[0], high = bounds[1], value = max(low, split.value)
    bounds[1] = value
    lower_count = link(linker, start, split.middle, binary, 0, children)
    bounds[0], bounds[1] = value, high
    upper_count = link(linker, split.middle, stop, binary, 1, upper)
    if lower_count + upper_count > LANES:
        bounds[0], bounds[1] = low, value
        if lower_count >= SMALLEST_NODE:
            lower_count = seal(linker, children, lower_count, split.middle)
        bounds[0], bounds[1] = value, high
        if upper_count >= SMALLEST_NODE:
            upper_count = seal(linker, upper, upper_count, stop)
    bounds[0] = low
    memcpy(children + lower_count, upper, upper_count * sizeof(Child))
    return lower_count + upper_count


cdef int link_tree(Tree* tree, const Split* splits, intp n, intp d, double* cell) except -1 nogil:
    """Fill `tree.cuts`, and leave in `tree.nodes` and `tree.cells` blocks for the caller to free."""
    cdef Linker linker = Linker(tree, splits, 0, 0, d, cell)
    cdef Child children[LANES]
    cdef intp j
    for j in range(d):
        cell[2 * j], cell[2 * j + 1] = -INFINITY, INFINITY
    return seal(&linker, children, link(&linker, 0, n, NULL, 0, children), n)


cdef inline intp box_bytes(const Space* space) noexcept nogil:
    return 2 * LANES * space.points.d * (4 << space.points.is_double)


cdef inline bint is_visible(const Tree* tree, intp spot) noexcept nogil:
    return tree.visible[spot >> 6] >> (spot & 63) & 1


cdef inline uint64_t visible_from(const Tree* tree, intp start) noexcept nogil:
    cdef const uint64_t* words = tree.visible + (start >> 6)
    return words[0] >> (start & 63) | words[1] << 1 << (63 - (start & 63))


cdef inline void fit_leaf(const Space* space, Node* node, intp lane, coord* box) noexcept nogil:
    cdef intp start = node.starts[lane], count = node.starts[lane + 1] - start, j
    cdef bint is_point = count >= FEWEST_COPIES
    for j in range(space.points.d):
        extent(<coord*>address(&space.points, start, j), count, box, box + LANES)
        is_point &= box[0] == box[LANES]
        box += 2 * LANES
    node.children[lane] = COPIES if is_point else NO_NODE


cdef inline void shrink_leaf(const Space* space, const Tree* tree, Node* node, intp lane, coord* box) noexcept nogil:
    cdef intp start = node.starts[lane], stop = node.starts[lane + 1], count = 0, spot, j
    cdef coord low, high, value
    cdef coord[2] factors = [NAN, 1]  # a NaN fails both comparisons, which hides a point without a branch
    for spot in range(start, stop):
        count += is_visible(tree, spot)
    if count == 0:
        node.live &= ~(1U << lane)
    elif 10 * count < 9 * (stop - start):  # the box of a fuller leaf would shrink too little to pay
        for j in range(space.points.d):
            low, high = INFINITY, -INFINITY
            for spot in range(start, stop):
                value = (<coord*>address(&space.points, spot, j))[0] * factors[is_visible(tree, spot)]
                low, high = value if value < low else low, value if value > high else high
            box[2 * j * LANES], box[(2 * j + 1) * LANES] = low, high


cdef void fit_leaves(const Space* space, const Tree* tree, Node* node, coord* boxes) noexcept nogil:
    """Fit the boxes of a node's leaves anew or, if the tree hides rows, shrink them to the others."""
    cdef intp lane
    if tree.visible == NULL:
        memset(boxes, 0, box_bytes(space))
    for lane in range(lane_count(node.live)):
        if node.children[lane] < 0:
            if tree.visible == NULL:
                fit_leaf(space, node, lane, boxes + lane)
            else:
                shrink_leaf(space, tree, node, lane, boxes + lane)


cdef void fit_branches(Tree* tree, intp d, coord* boxes) noexcept nogil:
    """Give each node the box of its live children."""
    cdef coord* inner
    cdef coord* outer
    cdef coord low, high
    cdef Node* node
    cdef intp number, lane, j
    for number in range(tree.node_count - 1):
        node = tree.nodes + number
        if not node.live:
            tree.nodes[node.slot // LANES].live &= ~(1U << node.slot % LANES)
            continue
        for j in range(d):
            inner = boxes + (number * d + j) * 2 * LANES
            outer = boxes + (node.slot // LANES * d + j) * 2 * LANES + node.slot % LANES
            low, high = INFINITY, -INFINITY
            for lane in range(LANES):
                if node.live >> lane & 1:
                    low, high = min(low, inner[lane]), max(high, inner[LANES + lane])
            outer[0], outer[LANES] = low, high


cdef int fit_all_leaves(const Space* space, Tree* tree, intp start, intp stop) except -1 nogil:
    cdef Meter meter = Meter(0, 0)
    cdef intp number
    for number in range(start, stop):
        if space.points.is_double:
            fit_leaves(space, tree, tree.nodes + number, <double*>(tree.boxes + number * box_bytes(space)))
        else:
            fit_leaves(space, tree, tree.nodes + number, <float*>(tree.boxes + number * box_bytes(space)))
        charge(&meter, LANES * tree.leaf_size * (space.points.d + 4))
    return 0


cdef void fit_all_branches(const Space* space, Tree* tree) noexcept nogil:
    if space.points.is_double:
        fit_branches(tree, space.points.d, <double*>tree.boxes)
    else:
        fit_branches(tree, space.points.d, <float*>tree.boxes)
