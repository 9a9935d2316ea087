# The one walk, for every collector. It starts at the query's home leaf and backtracks to the root, entering each
# sibling whose box passes the threshold, nearest first.

cdef enum:
    PLAIN_LEAF_WORK = 200  # the plain filters count no work of their own, so it is charged in bulk


cdef int record_spots(Candidates* trace, intp start, intp stop) except -1 nogil:
    cdef intp spot
    if trace.count + stop - start > trace.room:
        candidates_reserve(trace, 2 * (trace.count + stop - start))
    for spot in range(start, stop):
        trace.spots[trace.count] = spot
        trace.count += 1
    return 0


cdef intp end_of_copies(const Search* search, intp start, intp stop) noexcept nogil:
    """Of the copies of one point, only the first k can win."""
    cdef intp missing = search.heap.k
    if search.heap.keeps_ties:
        return stop
    if search.hidden == NULL:
        return min(stop, start + missing)
    while missing and start < stop:
        missing -= not search.hidden[search.space.rows[start]]
        start += 1
    return start


cdef int visit_any_leaf(Search* search, metric* kind, const coord* points, intp start, intp stop) except -1 nogil:
    cdef intp count
    while start < stop:
        count = min(stop - start, <intp>(LEAF_VECTORS * LANES))
        visit_spots(search, kind, points, start, count)
        start += count
    return 0


cdef inline int visit_spots(Search* search, metric* kind, const coord* points, intp start, intp count) except -1 nogil:
    if not is_plain(kind):
        search.meter.work += count * search.space.points.d
        if search.trace != NULL:
            record_spots(search.trace, start, start + count)
    sift(search, kind, points, start, ~0ULL >> (64 - count), LEAF_VECTORS)
    if search.candidates.count >= search.limit:
        relieve(search)
    return 0


cdef inline int visit_leaf(Search* search, metric* kind, const coord* points, intp start, intp stop) except -1 nogil:
    if not is_plain(kind) or stop - start > LEAF_VECTORS * LANES:  # inlining pays only where a leaf is cheap
        return visit_any_leaf(search, kind, points, start, stop)
    return visit_spots(search, kind, points, start, stop - start)


cdef inline int visit_child(
    Search* search, metric* kind, const coord* points, const Node* node, intp lane
) except -1 nogil:
    cdef intp start = node.starts[lane], stop = node.starts[lane + 1]
    if node.children[lane] == COPIES:
        stop = end_of_copies(search, start, stop)
    return visit_leaf(search, kind, points, start, stop)


cdef inline vi box_keys(
    const Search* search, metric* kind, const coord* _, intp number, Shape shape
) noexcept nogil:
    cdef intp size = 2 * LANES * axes_of(search, kind)
    if not is_plain(kind):
        search.meter.work += size
    return keys_of(search, kind, <const coord*>search.tree.boxes + number * size, shape)


cdef int visit_pending(Search* search, metric* kind, const coord* points) except -1 nogil:
    cdef intp i
    for i in range(search.pending):
        if search.pending_keys[i] <= search.threshold:
            visit_leaf(search, kind, points, search.pending_starts[i], search.pending_stops[i])
    cdef intp work = search.pending * PLAIN_LEAF_WORK if is_plain(kind) else 0
    search.pending = 0
    return charge(search.meter, work)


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
        lanes = mask & vi_equal(vi_load(node.children), vi_splat(NO_NODE))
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
    cdef unsigned inside
    cdef intp lane, child
    while mask:
        if lane_count(mask) <= search.unordered_lanes:
            lane = first_lane(mask)
        else:
            lane = least_where(keys_with_lanes, mask) & (LANES - 1)
        child = node.children[lane]
        if child < 0:
            visit_child(search, kind, points, node, lane)
        else:
            inner = box_keys(search, kind, points, child, NEAR_CORNERS)
            inside = search.tree.nodes[child].live & lanes_within(inner, search.threshold)
            enter(search, kind, points, child, inner, inside)
        mask &= ~(1U << lane) & lanes_within(keys, search.threshold)
    return charge(search.meter, 4 * PLAIN_LEAF_WORK if is_plain(kind) else 0)


cdef inline bint stays_inside(const Search* search, metric* kind, intp number) noexcept nogil:
    """Whether every point outside a node is beyond the threshold, because each wall of the node's cell is."""
    cdef const double* cell = search.tree.cells + number * 2 * axes_of(search, kind)
    cdef double clearance = INFINITY
    cdef intp j
    if not is_plain(kind) and search.space.periods != NULL:
        return False
    for j in range(axes_of(search, kind)):
        clearance = min(
            clearance, min(search.query[j] - cell[2 * j], cell[2 * j + 1] - search.query[j]) * search.space.scales[j]
        )
    if is_plain(kind) or metric is Euclidean:
        clearance *= fabs(clearance)
    return clearance > bits_float(search.threshold)


cdef inline int backtrack(Search* search, metric* kind, const coord* points) except -1 nogil:
    cdef intp slot = search.home
    cdef unsigned visited = (search.unordered_lanes < LANES) << (slot & (LANES - 1)), mask
    cdef const Node* node
    cdef vi keys
    while slot != NO_NODE:
        node = search.tree.nodes + (slot >> 4)
        keys = box_keys(search, kind, points, slot >> 4, NEAR_CORNERS)
        mask = node.live & ~visited & lanes_within(keys, search.threshold)
        if mask or slot == search.home:
            enter(search, kind, points, slot >> 4, keys, mask)
        if stays_inside(search, kind, slot >> 4):
            break
        slot = node.slot
        visited = 1U << (slot & (LANES - 1))
    return 0


cdef inline int visit_home(Search* search, metric* kind, const coord* points) except -1 nogil:
    """Get a first threshold, unless the search has a close one already."""
    cdef const Node* node = search.tree.nodes + (search.home >> 4)
    cdef intp lane = search.home & (LANES - 1)
    if search.unordered_lanes < LANES and node.live >> lane & 1:
        prefetch(search.space.rows + node.starts[lane])
        prefetch(search.space.rows + node.starts[lane + 1] - 1)
        visit_child(search, kind, points, node, lane)
    return 0


cdef int follow_as(
    Search** searches, intp count, const int32_t* starts, const int32_t* masks, metric* kind, const coord* points
) except -1 nogil:
    cdef Search* search = searches[0]
    cdef intp i
    if starts != NULL:
        for i in range(count):
            sift(search, kind, points, starts[i], masks[i], 1)
            if search.candidates.count >= search.limit:
                relieve(search)
        return 0
    for i in range(count):  # a stage at a time, for the reason that `drain` gives
        visit_home(searches[i], kind, points)
    for i in range(count):
        backtrack(searches[i], kind, points)
    for i in range(count):
        visit_pending(searches[i], kind, points)
    return 0


cdef inline int follow_in(
    Search** searches, intp count, const int32_t* starts, const int32_t* masks, const coord* points
) except -1 nogil:
    cdef const Search* search = searches[0]
    cdef const Space* space = &search.space
    if space.norm == MANHATTAN:
        return follow_as(searches, count, starts, masks, <Manhattan*>NULL, points)
    if space.norm == CHEBYSHEV:
        return follow_as(searches, count, starts, masks, <Chebyshev*>NULL, points)
    if space.norm == MINKOWSKI:
        return follow_as(searches, count, starts, masks, <Minkowski*>NULL, points)
    if space.periods != NULL or search.checks_rows or search.trace != NULL or not 2 <= space.points.d <= 3:
        return follow_as(searches, count, starts, masks, <Euclidean*>NULL, points)
    if space.points.d == 2:
        return follow_as(searches, count, starts, masks, <Plane*>NULL, points)
    return follow_as(searches, count, starts, masks, <Volume*>NULL, points)


cdef int follow(Search** searches, intp count, const int32_t* starts, const int32_t* masks) except -1 nogil:
    """Gather candidates with the filter that suits the space.

    If `starts` is NULL, `count` searches walk the tree. Otherwise one search sifts the masked lanes of `count` blocks.
    """
    cdef const Matrix* points = &searches[0].space.points
    if points.is_double:
        return follow_in(searches, count, starts, masks, <const double*>points.data)
    return follow_in(searches, count, starts, masks, <const float*>points.data)
