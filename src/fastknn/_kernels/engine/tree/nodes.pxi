# An index: stored points, and the tree on them if there is one. docs/architecture.md has a picture.
#
# The binary cuts lead a query to its home leaf. For backtracking they are grouped into wide nodes of up to sixteen
# children, whose tight boxes are tested in one vector operation.
# A "slot" names a child: node * LANES + lane. Nodes are numbered children first, so the root is the last.
#
# Uses: space/points, space/keys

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
    unsigned live  # the lanes that hold a child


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
    intp unrolled_axes  # chooses the filter


cdef inline intp node_of(intp slot) noexcept nogil:
    return <size_t>slot // LANES


cdef inline intp lane_of(intp slot) noexcept nogil:
    return <size_t>slot % LANES


cdef inline int64_t ordered_bits(int64_t bits) noexcept nogil:
    """Map a double's bits to an integer that orders like it, or back. Integers compare with less delay."""
    return bits ^ (bits >> 63 & INT64_MAX)
