# The descent along the cuts to the leaf that a query falls in: its home.
#
# Uses: space/query, tree/nodes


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
    const Tree* tree, const Matrix* queries, const int32_t* listed, int count, int64_t* coordinates, int32_t* homes
) noexcept nogil:
    """The slots of the leaves that 1 or LANES listed queries fall in. They descend together, so loads overlap."""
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
            coordinates[j * count + i] = ordered_bits(double_bits(value_at(queries, listed[i], j) + 0.0))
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


cdef inline int32_t home_of(const Index* index, const Query* query) noexcept nogil:
    cdef Matrix point = Matrix(<char*>query.point, True, 1, index.space.points.d, 0, 1)
    cdef int32_t home, first = 0
    find_homes(&index.tree, &point, &first, 1, query.coordinates, &home)
    return home
