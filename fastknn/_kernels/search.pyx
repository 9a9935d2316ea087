# The one walk, for every collector. It starts at the query's home leaf and backtracks to the root, entering each
# sibling whose box passes the threshold, nearest first.

cdef enum:
    DESCENTS = 16  # queries that descend together, so that their cache misses overlap


cdef struct Route:
    # Where a search looks: through the tree from `home`, or, for a scan, at the masked lanes of some blocks.
    intp home
    const int32_t* starts
    const int32_t* masks
    intp count


cdef int record_spots(Candidates* trace, intp start, intp stop) except -1 nogil:
    cdef intp spot
    if trace.count + stop - start > trace.room:
        candidates_reserve(trace, 2 * (trace.count + stop - start))
    for spot in range(start, stop):
        trace.spots[trace.count] = spot
        trace.count += 1
    return 0


cdef intp end_of_copies(const Search* search, intp start, intp stop) noexcept nogil:
    """A leaf above the leaf size holds copies of one point in row order, of which only the first k can win."""
    cdef intp missing = search.heap.k
    if search.heap.keeps_ties:
        return stop
    if search.hidden == NULL:
        return min(stop, start + missing)
    while missing and start < stop:
        missing -= not search.hidden[search.space.rows[start]]
        start += 1
    return start


cdef inline int visit_leaf(Search* search, metric* kind, const coord* points, intp start, intp stop) except -1 nogil:
    if stop - start > search.tree.leaf_size:
        stop = end_of_copies(search, start, stop)
    if search.trace != NULL:
        record_spots(search.trace, start, stop)
    search.meter.work += (stop - start) * search.space.points.d
    while True:
        sift(search, kind, points, start, (1ULL << min(stop - start, <intp>(2 * LANES))) - 1, 2)
        if search.candidates.count >= search.limit:
            relieve(search)
        start += 2 * LANES
        if start >= stop:
            return 0


cdef inline vi box_keys(
    const Search* search, metric* kind, const coord* _, intp number, Shape shape
) noexcept nogil:
    search.meter.work += 2 * LANES * search.space.points.d
    return keys_of(search, kind, <const coord*>search.tree.boxes + number * 2 * LANES * search.space.points.d, shape)


cdef int visit_pending(Search* search, metric* kind, const coord* points) except -1 nogil:
    cdef intp i
    for i in range(search.pending):
        if search.tracks_minimum or search.pending_keys[i] <= search.threshold:
            visit_leaf(search, kind, points, search.pending_starts[i], search.pending_stops[i])
    search.pending = 0
    return charge(search.meter, 0)


cdef inline int enter(
    Search* search, metric* kind, const coord* points, intp number, vi keys, unsigned mask
) except -1 nogil:
    """Take the children of a node that are in the mask. Where their order hardly matters, leaves are queued, so that
    no branch and no load waits for another leaf."""
    cdef const Node* node = search.tree.nodes + number
    cdef unsigned lanes
    if search.goal == COUNT and search.hidden == NULL:
        lanes = mask & lanes_within(box_keys(search, kind, points, number, FAR_CORNERS), search.certain)
        search.count += vi_total(vi_select(lanes, vi_sub(vi_load(node.starts + 1), vi_load(node.starts)), vi_splat(0)))
        mask ^= lanes
    if lane_count(mask) <= search.unordered_lanes:
        lanes = mask & vi_less(vi_load(node.children), vi_splat(0))
        vi_pack(search.pending_starts + search.pending, vi_load(node.starts), lanes)
        vi_pack(search.pending_stops + search.pending, vi_load(node.starts + 1), lanes)
        vi_pack(search.pending_keys + search.pending, keys, lanes)
        search.pending += lane_count(lanes)
        mask ^= lanes
        if search.pending >= PENDING_LEAVES:
            visit_pending(search, kind, points)
    if mask:
        explore(search, kind, points, node, &keys, mask)
    return 0


cdef int explore(
    Search* search, metric* kind, const coord* points, const Node* node, const vi* box, unsigned mask
) except -1 nogil:
    """Visit children one by one, while their boxes pass the threshold."""
    cdef vi keys = box[0], inner
    cdef vi keys_with_lanes = vi_or(vi_and(keys, vi_splat(-LANES)), vi_lanes())
    cdef intp lane, child
    while mask:
        if lane_count(mask) <= search.unordered_lanes:
            lane = first_lane(mask)
        else:
            lane = least_where(keys_with_lanes, mask) & (LANES - 1)
        child = node.children[lane]
        if child == NO_NODE:
            visit_leaf(search, kind, points, node.starts[lane], node.starts[lane + 1])
        else:
            inner = box_keys(search, kind, points, child, NEAR_CORNERS)
            enter(search, kind, points, child, inner, search.tree.nodes[child].live & lanes_within(inner, search.threshold))
        mask &= ~(1U << lane) & lanes_within(keys, search.threshold)
    return charge(search.meter, 0)


cdef inline int backtrack(Search* search, metric* kind, const coord* points, intp slot) except -1 nogil:
    cdef const Node* node = search.tree.nodes + (slot >> 4)
    cdef intp lane = slot & (LANES - 1)
    cdef unsigned visited = 0
    cdef vi keys
    if search.unordered_lanes < LANES and node.live >> lane & 1:
        visit_leaf(search, kind, points, node.starts[lane], node.starts[lane + 1])
        visited = 1U << lane
    while slot != NO_NODE:
        node = search.tree.nodes + (slot >> 4)
        keys = box_keys(search, kind, points, slot >> 4, NEAR_CORNERS)
        enter(search, kind, points, slot >> 4, keys, node.live & ~visited & lanes_within(keys, search.threshold))
        slot = node.slot
        visited = 1U << (slot & (LANES - 1))
    return visit_pending(search, kind, points)


cdef int follow_as(Search* search, const Route* route, metric* kind, const coord* points) except -1 nogil:
    cdef intp i
    if route.starts == NULL:
        return backtrack(search, kind, points, route.home)
    for i in range(route.count):
        sift(search, kind, points, route.starts[i], route.masks[i], 1)
        if search.candidates.count >= search.limit:
            relieve(search)
    return 0


cdef inline int follow_in(Search* search, const Route* route, const coord* points) except -1 nogil:
    cdef const Space* space = &search.space
    if space.norm == MANHATTAN:
        return follow_as(search, route, <Manhattan*>NULL, points)
    if space.norm == CHEBYSHEV:
        return follow_as(search, route, <Chebyshev*>NULL, points)
    if space.norm == MINKOWSKI:
        return follow_as(search, route, <Minkowski*>NULL, points)
    if space.by_row or space.periods != NULL or not 2 <= space.points.d <= 3:
        return follow_as(search, route, <Euclidean*>NULL, points)
    if space.points.d == 2:
        return follow_as(search, route, <Plane*>NULL, points)
    return follow_as(search, route, <Volume*>NULL, points)


cdef inline int follow(Search* search, Route route) except -1 nogil:
    if search.space.points.is_double:
        return follow_in(search, &route, <const double*>search.space.points.data)
    return follow_in(search, &route, <const float*>search.space.points.data)


cdef inline void find_homes(
    const Tree* tree, const Matrix* queries, intp start, intp count, int32_t* homes
) noexcept nogil:
    """The slots of the leaves that up to DESCENTS queries fall in."""
    cdef const Cut* binary
    cdef int32_t place, below, all_places = tree.root
    cdef intp i
    for i in range(count):
        homes[i] = tree.root
    while all_places >= 0:
        all_places = -1
        for i in range(count):
            place = homes[i]
            binary = tree.cuts + max(place, 0)
            below = binary.sides[value_at(queries, start + i, binary.axis) >= binary.value]
            homes[i] = place ^ ((place ^ below) & ~(place >> 31))  # a query that has arrived stays, without a branch
            all_places &= homes[i]
    for i in range(count):
        homes[i] = ~homes[i]
