# The searchable tree. The binary cuts lead a query to its home leaf. For backtracking they are grouped into wide
# nodes of up to sixteen children, whose tight boxes are tested in one vector operation.
# A "slot" names a child: node * LANES + lane. Nodes are numbered children first, so the root is the last.

cdef enum:
    NO_NODE = -1
    SMALLEST_NODE = 4  # fewer children than this join their siblings' parent instead


cdef struct Cut:
    double value
    int32_t sides[2]  # a cut's number, or ~slot for a leaf
    uint16_t axis
    uint16_t depth


cdef struct Node:
    int32_t starts[LANES + 1]  # child i holds the spots from starts[i] to starts[i + 1]
    int32_t children[LANES]  # NO_NODE for a leaf
    int32_t slot  # in the parent; NO_NODE for the root
    unsigned live  # the lanes that hold a visible point


cdef struct Tree:
    Cut* cuts  # in preorder
    Node* nodes
    char* boxes  # per node and axis: sixteen lows, then sixteen highs
    intp cut_count
    intp node_count
    intp leaf_size
    int32_t root  # as in Cut.sides


cdef struct Child:
    int32_t start
    int32_t node
    int32_t* side  # where a leaf's slot is to be recorded


cdef struct Linker:
    Tree* tree
    const Split* splits
    intp next_split
    intp node_room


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
        linker.node_room = 2 * number + 1
    tree.node_count += 1
    node = tree.nodes + number
    node.slot, node.live, node.starts[LANES] = NO_NODE, first_lanes(count), stop
    for lane in range(LANES):
        node.starts[lane], node.children[lane] = stop, NO_NODE
    for lane in range(count):
        node.starts[lane], node.children[lane] = children[lane].start, children[lane].node
        if children[lane].node == NO_NODE:
            children[lane].side[0] = ~(number * LANES + lane)
        else:
            tree.nodes[children[lane].node].slot = number * LANES + lane
    children[0].node = number
    return 1


cdef int link(Linker* linker, int32_t start, int32_t stop, int32_t* side, Child* children) except -1 nogil:
    """Link the cuts of a range. Returns how many of `children` still wait for a node."""
    cdef const Split* split = linker.splits + linker.next_split
    cdef Cut* binary = linker.tree.cuts + linker.next_split
    cdef Child upper[LANES]
    cdef int lower_count, upper_count
    if linker.next_split == linker.tree.cut_count or split.start != start or split.stop != stop:
        children[0] = Child(start, NO_NODE, side)
        return 1
    side[0] = linker.next_split
    linker.next_split += 1
    binary.value, binary.axis, binary.depth = split.value, split.axis, split.depth
    lower_count = link(linker, start, split.middle, &binary.sides[0], children)
    upper_count = link(linker, split.middle, stop, &binary.sides[1], upper)
    if lower_count + upper_count > LANES:
        if lower_count >= SMALLEST_NODE:
            lower_count = seal(linker, children, lower_count, split.middle)
        if upper_count >= SMALLEST_NODE:
            upper_count = seal(linker, upper, upper_count, stop)
    memcpy(children + lower_count, upper, upper_count * sizeof(Child))
    return lower_count + upper_count


cdef int link_tree(Tree* tree, const Split* splits, intp n) except -1 nogil:
    """Fill `tree.cuts`, and leave in `tree.nodes` a block for the caller to free."""
    cdef Linker linker = Linker(tree, splits, 0, 0)
    cdef Child children[LANES]
    return seal(&linker, children, link(&linker, 0, n, &tree.root, children), n)


cdef inline intp box_bytes(const Space* space) noexcept nogil:
    return 2 * LANES * space.points.d * (4 << space.points.is_double)


cdef inline void fit_rows(
    const Space* space, intp start, intp stop, const uint8_t* hidden, coord* box
) noexcept nogil:
    cdef const coord* point
    cdef bint found = False
    cdef coord value
    cdef intp spot, j
    for spot in range(start, stop):
        if hidden == NULL or not hidden[space.rows[spot]]:
            point = <coord*>space.points.data + spot * space.points.row_step
            for j in range(space.points.d):
                value = point[j * space.points.column_step]
                box[2 * j * LANES] = min(box[2 * j * LANES], value) if found else value
                box[(2 * j + 1) * LANES] = max(box[(2 * j + 1) * LANES], value) if found else value
            found = True


cdef void fit_leaves(const Space* space, Node* node, const uint8_t* hidden, coord* boxes) noexcept nogil:
    """Fit the boxes of a node's leaves: anew if `hidden` is NULL, else shrunk to the rows it leaves visible."""
    cdef intp start, stop, hidden_count, lane, spot, j
    if hidden == NULL:
        memset(boxes, 0, box_bytes(space))
    for lane in range(LANES):
        start, stop = node.starts[lane], node.starts[lane + 1]
        if node.children[lane] != NO_NODE or start == stop:
            continue
        if hidden == NULL:
            for j in range(space.points.d):
                extent(
                    <coord*>address(&space.points, start, j), stop - start,
                    boxes + 2 * j * LANES + lane, boxes + (2 * j + 1) * LANES + lane,
                )
            continue
        hidden_count = 0
        for spot in range(start, stop):
            hidden_count += hidden[space.rows[spot]] != 0
        if hidden_count == stop - start:
            node.live &= ~(1U << lane)
        elif 4 * hidden_count > 3 * (stop - start):  # the box of a fuller leaf would shrink too little to pay
            fit_rows(space, start, stop, hidden, boxes + lane)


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


cdef int fit_all_leaves(const Space* space, Tree* tree, const uint8_t* hidden, intp start, intp stop) except -1 nogil:
    cdef Meter meter = Meter(0, 0)
    cdef intp number
    for number in range(start, stop):
        if space.points.is_double:
            fit_leaves(space, tree.nodes + number, hidden, <double*>(tree.boxes + number * box_bytes(space)))
        else:
            fit_leaves(space, tree.nodes + number, hidden, <float*>(tree.boxes + number * box_bytes(space)))
        charge(&meter, LANES * tree.leaf_size * (space.points.d + 4))
    return 0


cdef void fit_all_branches(const Space* space, Tree* tree) noexcept nogil:
    if space.points.is_double:
        fit_branches(tree, space.points.d, <double*>tree.boxes)
    else:
        fit_branches(tree, space.points.d, <float*>tree.boxes)
