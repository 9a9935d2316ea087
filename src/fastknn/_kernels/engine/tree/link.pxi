# From the list of splits to the cuts and the wide nodes.
#
# Uses: tree/nodes, tree/split

cdef enum:
    SMALLEST_NODE = 4  # fewer children than this join their siblings' parent instead


cdef struct Child:
    int32_t start
    int32_t node
    Cut* parent  # that is to record this leaf's slot, or NULL


cdef struct Linker:
    Tree* tree
    const Split* splits
    intp next_split
    intp d
    double* cell  # of the range that is being linked
    Buffer nodes
    Buffer cells
    Meter* meter


cdef int seal(Linker* linker, Child* children, intp count, int32_t stop) noexcept nogil:
    """Make a node of these children, and put it in their place. Returns how many that leaves: one."""
    cdef Tree* tree = linker.tree
    cdef intp number = tree.node_count, lane
    cdef Node* node
    if number == INT32_MAX // LANES:
        fail(linker.meter, TOO_MANY_LEAVES)
    tree.nodes = <Node*>reserve(&linker.nodes, (number + 1) * sizeof(Node), linker.meter)
    tree.cells = <double*>reserve(&linker.cells, (number + 1) * 2 * linker.d * sizeof(double), linker.meter)
    if linker.meter.status != OK:
        return 1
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


cdef int link(Linker* linker, int32_t start, int32_t stop, Cut* parent, int side, Child* children) noexcept nogil:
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


cdef void link_tree(Linker* linker, intp n) noexcept nogil:
    """Fill `tree.cuts`. The nodes and cells are left in the linker's buffers, for the caller to free."""
    cdef Child children[LANES]
    cdef intp j
    for j in range(linker.d):
        linker.cell[2 * j], linker.cell[2 * j + 1] = -INFINITY, INFINITY
    seal(linker, children, link(linker, 0, n, NULL, 0, children), n)
