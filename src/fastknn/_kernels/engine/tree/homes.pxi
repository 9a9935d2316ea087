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
    const Tree* tree, const Matrix* queries, const int32_t* listed, int64_t* coordinates, int32_t* homes
) noexcept nogil:
    """The slots of the leaves that sixteen listed queries fall in. They descend together, so loads overlap."""
    cdef const Cut* cuts = tree.cuts
    cdef const Cut* binary
    cdef uint32_t places[LANES]
    cdef uint32_t place
    cdef intp moved = tree.cut_count
    cdef int _
    cdef bint is_upper
    cdef intp j, i
    for j in range(queries.d):
        for i in range(LANES):
            coordinates[j * LANES + i] = ordered_bits(double_bits(value_at(queries, listed[i], j) + 0.0))
    place = shared_cut(tree, coordinates) if moved else 0
    for i in range(LANES):
        places[i], homes[i] = place, 0
    while moved:
        moved = 0
        for i in range(LANES):
            place = places[i]
            for _ in range(2):
                binary = cuts + place
                place = binary.sides[(coordinates + i)[<intp>binary.axis * LANES] >= binary.value]
            moved |= cuts + place != binary
            places[i] = place
    for i in range(LANES if tree.cut_count else 0):
        binary = cuts + places[i]
        is_upper = coordinates[binary.axis * LANES + i] >= binary.value
        homes[i] = binary.slot + (is_upper & (binary.sides[0] == places[i]))


cdef inline int32_t home_of(const Index* index, const Query* query) noexcept nogil:
    """One descent is a chain of loads, so each step fetches both sides while it compares."""
    cdef const Cut* cuts = index.tree.cuts
    cdef uint32_t place, following = 0, lower, is_upper
    cdef intp j
    if index.tree.cut_count == 0:
        return 0
    for j in range(index.space.points.d):
        query.coordinates[j] = ordered_bits(double_bits(query.point[j] + 0.0))
    while True:
        place, lower = following, cuts[following].sides[0]
        prefetch(cuts + cuts[place].sides[1])
        is_upper = query.coordinates[cuts[place].axis] >= cuts[place].value
        following = lower ^ ((lower ^ cuts[place].sides[1]) & -is_upper)
        if following == place:
            return cuts[place].slot + (is_upper & (lower == place))


cdef inline int32_t slot_of_spot(const Tree* tree, int32_t spot) noexcept nogil:
    """The leaf that holds a stored point."""
    cdef intp number = tree.node_count - 1, lane
    while True:
        lane = lane_count(vi_less(vi_load(tree.nodes[number].starts + 1), vi_splat(spot + 1)))
        if tree.nodes[number].children[lane] < 0:
            return number * LANES + lane
        number = tree.nodes[number].children[lane]


cdef inline int32_t home_for(const Index* index, const Query* query) noexcept nogil:
    """A search that wants only the spots after its own must start at that very leaf, which a tie at a cut can hide."""
    if query.first_spot and index.tree.nodes != NULL:
        return slot_of_spot(&index.tree, query.first_spot - 1)
    return home_of(index, query)
