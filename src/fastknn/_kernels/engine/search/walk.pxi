# The one walk, for every collector. It starts at the query's home leaf and backtracks to the root, entering each
# sibling whose box passes the threshold, nearest first.
#
# Uses: space/bounds, space/points, space/query, space/keys, tree/nodes, search/candidates, search/search, search/exact,
#       search/filter

cdef enum:
    UNROLLED_LEAF_WORK = 200  # the unrolled filters count no work of their own, so it is charged in bulk
    LISTED_BLOCKS = 3 * LANES  # are filtered at a time

cdef int32_t[LANES] BLOCK_STARTS = list(range(0, LANES * LANES, LANES))


cdef struct Blocks:
    intp count
    intp spots
    int32_t starts[LISTED_BLOCKS + 2 * LANES]
    int32_t masks[LISTED_BLOCKS + 2 * LANES]


cdef void record_spots(Search* search, const Blocks* blocks) noexcept nogil:
    cdef Candidates* trace = search.goal.trace
    cdef intp room = trace.count + blocks.spots, i
    cdef vi spots
    if room <= trace.room or candidates_enlarge(trace, 2 * room, search.meter):
        for i in range(blocks.count):
            spots = vi_add(vi_splat(blocks.starts[i]), vi_lanes())
            trace.count = append_lanes(trace, trace.count, spots, spots, blocks.masks[i])


cdef inline bint offer_copies(Search* search, intp start, intp stop) noexcept nogil:
    return search.goal.collector.take_copies != NULL and search.goal.collector.take_copies(search, start, stop)


cdef intp end_of_copies(const Search* search, intp start, intp stop) noexcept nogil:
    """Of the copies of one point, only the first k can win."""
    if search.goal.keeps_ties:
        return stop
    return after_visible(search.goal.hidden, search.index, start, stop, search.goal.k)


cdef inline void list_blocks(Blocks* blocks, intp start, intp count) noexcept nogil:
    """From 1 to LANES * LANES spots."""
    vi_store(blocks.starts + blocks.count, vi_add(vi_splat(start), vi_load(BLOCK_STARTS)))
    vi_store(blocks.masks + blocks.count, vi_splat(ALL_LANES))
    blocks.count += vectors_for(count)
    blocks.spots += count
    blocks.masks[blocks.count - 1] = ALL_LANES >> lane_of(-count)


cdef inline void visit_blocks(Search* search, form* kind, const coord* points, Blocks* blocks) noexcept nogil:
    cdef intp i
    for i in range(blocks.count if search.index.removed != NULL else 0):
        blocks.masks[i] &= present_from(search.index, blocks.starts[i])
    if search.goal.trace != NULL:
        record_spots(search, blocks)
    if form is Plane or form is Volume:
        filter_blocks_as(search, blocks.starts, blocks.masks, blocks.count, <Euclidean*>NULL, points)
    else:
        filter_blocks_as(search, blocks.starts, blocks.masks, blocks.count, kind, points)
    spend(search, blocks.spots * (2 * search.index.space.leading_count or axes_of(&search.index.space, kind)))
    blocks.count = blocks.spots = 0


cdef void visit_spots(Search* search, form* kind, const coord* points, intp start, intp stop) noexcept nogil:
    cdef Blocks blocks
    blocks.count = blocks.spots = 0
    while start < stop and search.thresholds.passing != CLOSED:
        list_blocks(&blocks, start, min(stop - start, <intp>LANES * LANES))
        start += blocks.spots
        visit_blocks(search, kind, points, &blocks)


cdef inline void filter_leaf(Search* search, form* kind, const coord* points, intp start, intp stop) noexcept nogil:
    cdef int32_t starts[LEAF_VECTORS]
    cdef int32_t masks[LEAF_VECTORS]
    cdef uint64_t mask = ~0ULL >> (64 - (stop - start)) & present_from(search.index, start)
    cdef int v
    for v in range(LEAF_VECTORS):
        starts[v], masks[v] = start + v * LANES, mask >> v * LANES & ALL_LANES
    filter_columns(search, kind, points, starts, masks, LEAF_VECTORS, True)


cdef void visit_narrow_leaf(Search* search, form* kind, const coord* points, intp start, intp stop) noexcept nogil:
    filter_leaf(search, kind, points, start, stop)
    spend(search, (stop - start) * search.index.space.points.d)


cdef inline bint is_narrow(const Search* search, form* kind) noexcept nogil:
    return is_unrolled(kind) or (has_cheap_keys(&search.index.space, kind) and search.goal.trace == NULL)


cdef inline void visit_leaf(Search* search, form* kind, const coord* points, intp start, intp stop) noexcept nogil:
    if stop - start > LEAF_SPOTS or not is_narrow(search, kind):
        visit_spots(search, kind, points, start, stop)
    elif form is Plane or form is Volume:  # inlining pays only where a leaf is cheap
        filter_leaf(search, kind, points, start, stop)
    elif form is not Minkowski:
        visit_narrow_leaf(search, kind, points, start, stop)


cdef void visit_copies(Search* search, form* kind, const coord* points, intp start, intp stop) noexcept nogil:
    if offer_copies(search, start, stop):
        return
    stop = end_of_copies(search, start, stop)
    if search.candidates.limit == search.goal.k <= stop - start:  # the threshold will fall without ranking them
        search.candidates.limit += 1
    visit_leaf(search, kind, points, start, stop)
    cdef const Candidates* buffer = &search.candidates
    if buffer.count and stop - start >= search.goal.k and skips_no_row(search):
        if start <= buffer.spots[buffer.count - 1] < stop:  # they have passed, and so are k points with one key
            search.thresholds.passing = min(
                search.thresholds.passing, threshold_past(search, buffer.keys[buffer.count - 1])
            )


cdef inline void visit_child(
    Search* search, form* kind, const coord* points, const Node* node, intp lane
) noexcept nogil:
    cdef intp start = node.starts[lane], stop = node.starts[lane + 1]
    if node.children[lane] == COPIES:
        visit_copies(search, kind, points, start, stop)
    else:
        visit_leaf(search, kind, points, start, stop)


cdef void visit_pending(Search* search, form* kind, const coord* points) noexcept nogil:
    """Wide leaves make one list of blocks, so that no vector is spent on filling up a short one."""
    cdef Walk* walk = &search.walk
    cdef Blocks blocks
    cdef intp count, i
    blocks.count = blocks.spots = 0
    for i in range(walk.pending):
        count = walk.pending_stops[i] - walk.pending_starts[i]
        if walk.pending_keys[i] > search.thresholds.passing:
            continue
        if is_narrow(search, kind) or search.thresholds.follows_least or count > LANES * LANES:
            visit_leaf(search, kind, points, walk.pending_starts[i], walk.pending_stops[i])
            continue
        list_blocks(&blocks, walk.pending_starts[i], count)
        if blocks.count >= LISTED_BLOCKS:
            visit_blocks(search, kind, points, &blocks)
    if blocks.count:
        visit_blocks(search, kind, points, &blocks)
    spend(search, walk.pending * UNROLLED_LEAF_WORK if is_unrolled(kind) else 0)
    walk.pending = 0


cdef inline vi box_keys(const Search* search, form* kind, const coord* _, intp number, Shape shape) noexcept nogil:
    cdef const Space* space = &search.index.space
    cdef intp size = 2 * LANES * axes_of(space, kind)
    cdef const coord* boxes = <const coord*>search.index.tree.boxes + number * size
    cdef vi keys
    if not is_unrolled(kind):
        search.meter.work += size
    keys_of(space, &search.query, kind, &boxes, 1, shape, False, &keys)
    return keys


cdef inline unsigned offer_whole(
    Search* search, form* kind, const coord* points, intp number, vi keys, unsigned mask
) noexcept nogil:
    cdef int32_t near[LANES]
    cdef int32_t far[LANES]
    vi_store(near, keys)
    vi_store(far, box_keys(search, kind, points, number, FAR_CORNERS))
    mask &= lanes_within(vi_load(far), search.thresholds.certain)
    return search.goal.collector.take_whole(search, search.index.tree.nodes + number, near, far, mask)


cdef inline void visit_node(
    Search* search, form* kind, const coord* points, intp number, vi keys, unsigned mask
) noexcept nogil:
    """Take the children of a node that are in the mask. Where their order hardly matters, leaves are queued, so that
    no branch and no load waits for another leaf."""
    cdef const Node* node = search.index.tree.nodes + number
    cdef Walk* walk = &search.walk
    cdef unsigned lanes
    if search.thresholds.certain != CLOSED:
        mask ^= offer_whole(search, kind, points, number, keys, mask)
    if lane_count(mask) <= walk.unordered_lanes:
        lanes = mask & vi_equal(vi_load(node.children), vi_splat(NO_NODE))
        vi_pack(walk.pending_starts + walk.pending, vi_load(node.starts), lanes)
        vi_pack(walk.pending_stops + walk.pending, vi_load(node.starts + 1), lanes)
        vi_pack(walk.pending_keys + walk.pending, keys, lanes)
        walk.pending += lane_count(lanes)
        mask ^= lanes
        if walk.pending >= PENDING_LEAVES:
            visit_pending(search, kind, points)
    if mask:
        visit_children(search, kind, points, node, &keys, mask)


cdef void visit_children(
    Search* search, form* kind, const coord* points, const Node* node, const vi* child_keys, unsigned mask
) noexcept nogil:
    """One by one, while their boxes pass the threshold."""
    cdef vi keys = child_keys[0], inner
    cdef vi keys_with_lanes = vi_or(vi_and(keys, vi_splat(-LANES)), vi_lanes())
    cdef unsigned inside
    cdef intp lane, child, chosen = 0
    while mask:
        if lane_count(mask) <= search.walk.unordered_lanes:
            lane = first_lane(mask)
        elif search.walk.is_exact:
            mask = choose_exactly(search, node, mask, &chosen)
            if not mask:
                break
            lane = chosen
        else:
            lane = lane_of(least_where(keys_with_lanes, mask))
        child = node.children[lane]
        if child < 0:
            visit_child(search, kind, points, node, lane)
        else:
            inner = box_keys(search, kind, points, child, NEAR_CORNERS)
            inside = search.index.tree.nodes[child].live & lanes_within(inner, search.thresholds.passing)
            visit_node(search, kind, points, child, inner, inside)
        mask &= ~(1U << lane) & lanes_within(keys, search.thresholds.passing)
    spend(search, 4 * UNROLLED_LEAF_WORK if is_unrolled(kind) else 0)


cdef bint stays_inside_when_pulled(const Search* search, const double* cell) noexcept nogil:
    cdef const Space* space = &search.index.space
    cdef const Query* query = &search.query
    cdef double least = INFINITY, gap, pull
    cdef intp j
    for j in range(space.points.d):
        gap = min(query.origin[j] - cell[2 * j], cell[2 * j + 1] - query.origin[j]) * space.scales[j]
        pull = 2 * fabs(query.point[j] - query.origin[j]) * space.scales[j]
        least = min(least, gap * (fabs(gap) + pull))
    return is_beyond(False, least, search.thresholds.passing)


cdef inline bint stays_inside(const Search* search, form* kind, intp number) noexcept nogil:
    """Whether every point outside a node is beyond the threshold, because each wall of the node's cell is."""
    cdef const Space* space = &search.index.space
    cdef const double* cell = search.index.tree.cells + number * 2 * axes_of(space, kind)
    cdef const double* point = search.query.origin
    cdef double clearance = min(point[0] - cell[0], cell[1] - point[0]) * space.scales[0]
    cdef intp j
    if not is_unrolled(kind) and search.query.wraps:
        return False
    if form is Euclidean and search.query.is_pulled:
        return stays_inside_when_pulled(search, cell)
    for j in range(1, axes_of(space, kind)):
        clearance = min(clearance, min(point[j] - cell[2 * j], cell[2 * j + 1] - point[j]) * space.scales[j])
    return is_beyond(is_unrolled(kind) or form is Euclidean, clearance, search.thresholds.passing)


cdef inline void backtrack(Search* search, form* kind, const coord* points) noexcept nogil:
    cdef intp slot = search.walk.home
    cdef unsigned visited = search.walk.starts_at_home << lane_of(slot), mask
    cdef const Node* node
    cdef vi keys
    while slot != NO_NODE:
        node = search.index.tree.nodes + node_of(slot)
        keys = box_keys(search, kind, points, node_of(slot), NEAR_CORNERS)
        if search.query.first_spot:
            visited |= first_lanes(lane_of(slot))
        mask = node.live & ~visited & lanes_within(keys, search.thresholds.passing)
        if mask or slot == search.walk.home:
            visit_node(search, kind, points, node_of(slot), keys, mask)
        if stays_inside(search, kind, node_of(slot)):
            break
        slot = node.slot
        visited = 1U << lane_of(slot)


cdef inline void visit_home(Search* search, form* kind, const coord* points) noexcept nogil:
    cdef const Node* node = search.index.tree.nodes + node_of(search.walk.home)
    cdef intp lane = lane_of(search.walk.home), v
    search.walk.starts_at_home |= node.children[lane] == COPIES  # they may be all that it needs
    if search.walk.starts_at_home:
        for v in range(LEAF_VECTORS):
            prefetch(search.index.space.rows + node.starts[lane] + v * LANES)
        visit_child(search, kind, points, node, lane)


cdef inline void prefetch_node(const Search* search, form* kind, const coord* _) noexcept nogil:
    cdef const Tree* tree = &search.index.tree
    cdef intp number = node_of(search.walk.home), line
    cdef intp size = 2 * LANES * axes_of(&search.index.space, kind) * sizeof(coord)
    for line in range(size // CACHE_LINE):
        prefetch(tree.boxes + number * size + line * CACHE_LINE)
    prefetch(tree.cells + number * 2 * axes_of(&search.index.space, kind))


cdef void walk_tree_as(Search** searches, intp count, form* kind, const coord* points) noexcept nogil:
    """A stage at a time, for the reason that `drain` gives."""
    cdef intp i
    if searches[0].index.tree.nodes == NULL:
        for i in range(count):
            visit_spots(searches[i], kind, points, 0, searches[i].index.space.points.n)
        return
    if count == 1 and is_unrolled(kind):  # no other search hides its waits for memory
        prefetch_node(searches[0], kind, points)
    for i in range(count):
        visit_home(searches[i], kind, points)
    for i in range(count):
        backtrack(searches[i], kind, points)
    for i in range(count):
        visit_pending(searches[i], kind, points)
