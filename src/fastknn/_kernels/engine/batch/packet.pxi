# One walk for sixteen nearby queries, with a query in each lane: a filter for the k nearest in up to three dimensions.
#
# It works in the frame of the queries. Each lane keeps its least keys in order, and each key carries
# its point's place in `spots`. Those that pass in the end go to the same refine step and heap as any candidates.
#
# Uses: space/metric, space/bounds, space/points, space/keys, space/frame, tree/nodes, tree/boxes, search/search

cdef enum:
    MOST_RANKS = 40
    SPARE_RANKS = 2  # one for a tie, and one to show that there are no more
    RANKS_AT_ONCE = 4  # they stay in registers
    NEARBY_BATCH = 64  # each step of a batch waits for the one before, so a batch is more than a leaf
    # What the steps cost, in cycles, as `perf` shows them.
    NODE_EFFORT = 100
    BLOCK_EFFORT = 25
    POINT_EFFORT = 3


cdef struct Packet:
    vf queries[FRAME_AXES]
    vi limits  # from `max_distance`
    vi passing
    vi ranks[MOST_RANKS]
    vi waiting[NEARBY_BATCH + LEAF_SPOTS]  # keys that are not yet ranked
    float nearby[FRAME_AXES][NEARBY_BATCH + LEAF_SPOTS + LANES]  # points in reach of the queries' box
    int32_t reach  # the largest of `passing`
    float floor  # see `packet_threshold`
    Frame frame
    const Goal* goal
    intp depth  # of the ranks
    intp effort  # that is left; when it runs out the queries are better off alone
    const Bounds* bounds
    intp home  # the node of the first leaf that it met
    intp nearby_count
    intp ranked_count
    int32_t spots[PACKET_PLACES + LANES]  # of the ranked points, and then of the nearby ones


cdef inline void set_passing(Packet* packet, vi passing) noexcept nogil:
    packet.passing, packet.reach = passing, float_bits(vf_most(vi_as_float(passing)))


cdef inline vi pass_through(vi* ranks, vi keys) noexcept nogil:
    """Each of a few ranks keeps the lesser keys, and hands the others on."""
    cdef vi greater
    cdef int rank
    for rank in range(RANKS_AT_ONCE):
        greater = vi_max(ranks[rank], keys)
        ranks[rank], keys = vi_min(ranks[rank], keys), greater
    return keys


cdef inline void copy_ranks(const vi* source, vi* target) noexcept nogil:
    cdef int rank
    for rank in range(RANKS_AT_ONCE):
        target[rank] = source[rank]


cdef inline void rank_waiting(vi* ranks, vi* waiting, intp count) noexcept nogil:
    cdef vi kept[RANKS_AT_ONCE]
    cdef intp i
    copy_ranks(ranks, kept)
    for i in range(count):
        waiting[i] = pass_through(kept, waiting[i])
    copy_ranks(kept, ranks)


cdef inline intp pass_nearby(Packet* packet, Norm norm, bint is_shallow) noexcept nogil:
    """Let the keys wait that pass in any lane. If the ranks all fit in registers, ranking costs less than that test."""
    cdef vf x = packet.queries[0], y = packet.queries[1], z = packet.queries[2], total
    cdef vi above = vi_add(packet.passing, vi_splat(1)), place = vi_splat(packet.ranked_count), keys
    cdef vi ranks[RANKS_AT_ONCE]
    cdef intp count = packet.nearby_count, kept = 0, i
    copy_ranks(packet.ranks, ranks)
    for i in range(count):
        total = add_gap(norm, vf_splat(0), vf_sub(x, vf_splat(packet.nearby[0][i])))
        total = add_gap(norm, total, vf_sub(y, vf_splat(packet.nearby[1][i])))
        total = add_gap(norm, total, vf_sub(z, vf_splat(packet.nearby[2][i])))
        keys, place = vi_or(vi_and(vf_bits(total), vi_splat(-PACKET_PLACES)), place), vi_add(place, vi_splat(1))
        if is_shallow:
            pass_through(ranks, keys)
        else:
            packet.waiting[kept] = keys
            kept += vi_less(vf_bits(total), above) != 0
    copy_ranks(ranks, packet.ranks)
    return kept


cdef void rank_nearby(Packet* packet) noexcept nogil:
    cdef intp count, group
    cdef Norm norm = packet.frame.norm
    if norm != EUCLIDEAN:
        count = pass_nearby(packet, MANHATTAN if norm == MANHATTAN else CHEBYSHEV, False)
    elif packet.depth > RANKS_AT_ONCE:
        count = pass_nearby(packet, EUCLIDEAN, False)
    else:
        count = pass_nearby(packet, EUCLIDEAN, True)
    for group in range(packet.depth // RANKS_AT_ONCE if count else 0):
        rank_waiting(packet.ranks + group * RANKS_AT_ONCE, packet.waiting, count)
    set_passing(packet, vi_min(packet.limits, packet_threshold(packet.ranks[packet.goal.k - 1], packet.floor)))
    packet.effort -= packet.nearby_count * POINT_EFFORT + count * packet.depth // 2
    packet.ranked_count += packet.nearby_count
    packet.nearby_count = 0
    if packet.ranked_count > PACKET_PLACES - NEARBY_BATCH - LEAF_SPOTS:
        packet.effort = 0


cdef inline void packet_filter(
    Packet* packet, Norm norm, const Index* index, const coord* points, intp start, intp count
) noexcept nogil:
    """Up to LEAF_SPOTS spots."""
    cdef uint64_t present = ~0ULL >> (64 - count) & present_from(index, start)
    cdef int32_t* spots = packet.spots + packet.ranked_count
    cdef vf local[FRAME_AXES]
    cdef vf total
    cdef unsigned lanes
    cdef intp near = packet.nearby_count, first
    cdef int v
    cdef int j
    for v in range(LEAF_VECTORS):
        first, total = start + v * LANES, vf_splat(0)
        for j in range(FRAME_AXES):
            local[j] = from_centre(&packet.frame, points + first, index.space.points.column_step, j)
            total = add_gap(norm, total, gap_to_frame(&packet.frame, local[j], j))
        lanes = present >> v * LANES & lanes_within(vf_bits(total), packet.reach)
        if packet.goal.hidden != NULL:
            lanes = visible_lanes(packet.goal.hidden, index, first, lanes)
        for j in range(FRAME_AXES):
            vi_pack(packet.nearby[j] + near, vf_bits(local[j]), lanes)
        vi_pack(spots + near, vi_add(vi_splat(first), vi_lanes()), lanes)
        near += lane_count(lanes)
    packet.effort -= LEAF_VECTORS * BLOCK_EFFORT
    packet.nearby_count = near
    if near >= NEARBY_BATCH or packet.ranked_count < packet.goal.k <= packet.ranked_count + near:
        rank_nearby(packet)


cdef inline void packet_leaf(
    Packet* packet, Norm norm, const Index* index, const coord* points, intp start, intp stop
) noexcept nogil:
    while start < stop and packet.effort > 0:
        packet_filter(packet, norm, index, points, start, min(stop - start, <intp>LEAF_SPOTS))
        start += LEAF_SPOTS


cdef inline unsigned boxes_in_reach(
    const Packet* packet, Norm norm, const float* lows, const float* highs, unsigned mask
) noexcept nogil:
    """Of any one query."""
    cdef unsigned passing = 0
    cdef vf total, query
    cdef int lane, j
    while mask:
        lane, total = first_lane(mask), vf_splat(0)
        for j in range(FRAME_AXES):
            query = packet.queries[j]
            query = vf_sub(
                query, vf_min(vf_max(query, vf_splat(lows[j * LANES + lane])), vf_splat(highs[j * LANES + lane]))
            )
            total = add_gap(norm, total, query)
        passing |= <unsigned>(vi_less(packet.passing, vf_bits(total)) != ALL_LANES) << lane
        mask &= mask - 1
    return passing


cdef inline void packet_node_in(
    Packet* packet, Norm norm, const Index* index, const coord* points, intp number, unsigned mask
) noexcept nogil:
    cdef const Frame* frame = &packet.frame
    cdef const Node* node = index.tree.nodes + number
    cdef const coord* boxes = <const coord*>(index.tree.boxes + number * box_bytes(&index.space))
    cdef float lows[FRAME_AXES * LANES]
    cdef float highs[FRAME_AXES * LANES]
    cdef vf zero = vf_splat(0), to_box = zero, to_centre = zero, low, high
    cdef intp lane, start, stop
    cdef int j
    for j in range(FRAME_AXES):
        low, high = from_centre(frame, boxes, 2 * LANES, j), from_centre(frame, boxes + LANES, 2 * LANES, j)
        vi_store(lows + j * LANES, vf_bits(low))
        vi_store(highs + j * LANES, vf_bits(high))
        to_box = add_gap(norm, to_box, gap_between(low, high, vf_splat(frame.lows[j]), vf_splat(frame.highs[j])))
        to_centre = add_gap(norm, to_centre, gap_between(low, high, zero, zero))
    cdef vi order = vi_or(vi_and(vf_bits(to_centre), vi_splat(-LANES)), vi_lanes())
    cdef intp tested_at = 0
    packet.effort -= NODE_EFFORT
    while packet.effort > 0:
        mask &= lanes_within(vf_bits(to_box), packet.reach)
        if not tested_at and packet.ranked_count:
            mask, tested_at = boxes_in_reach(packet, norm, lows, highs, mask), packet.ranked_count
        if not mask:
            return
        lane = lane_of(least_where(order, mask))
        mask ^= 1U << lane
        if node.children[lane] >= 0:
            packet_node(packet, index, points, node.children[lane], index.tree.nodes[node.children[lane]].live)
            continue
        start, stop = node.starts[lane], node.starts[lane + 1]
        packet.home = number if packet.home == NO_NODE else packet.home
        if node.children[lane] == COPIES:  # a lane that needs them all is filled, and so left to a walk of its own
            stop = after_visible(
                packet.goal.hidden, index, start, stop, packet.depth if packet.goal.keeps_ties else packet.goal.k
            )
        packet_leaf(packet, norm, index, points, start, stop)


cdef void packet_node(
    Packet* packet, const Index* index, const coord* points, intp number, unsigned mask
) noexcept nogil:
    if packet.frame.norm == EUCLIDEAN:  # a constant takes the branches out of the loops
        packet_node_in(packet, EUCLIDEAN, index, points, number, mask)
    else:
        packet_node_in(packet, MANHATTAN if packet.frame.norm == MANHATTAN else CHEBYSHEV, index, points, number, mask)


cdef inline double clearance_in(const Frame* frame, const Tree* tree, intp number) noexcept nogil:
    """From the queries to the walls of a node's cell; negative if some are outside it."""
    cdef const double* cell = tree.cells + number * 2 * frame.d
    cdef double least = INFINITY
    cdef intp j
    for j in range(frame.d):
        least = min(least, frame.lows[j] - (cell[2 * j] - frame.centre[j]) * frame.scales[j])
        least = min(least, (cell[2 * j + 1] - frame.centre[j]) * frame.scales[j] - frame.highs[j])
    return least


cdef inline void packet_backtrack(Packet* packet, const Index* index, const coord* points, intp number) noexcept nogil:
    cdef const Node* nodes = index.tree.nodes
    cdef unsigned visited = 0
    if nodes == NULL:
        packet_leaf(packet, packet.frame.norm, index, points, 0, index.space.points.n)
        return
    while nodes[number].slot != NO_NODE and clearance_in(&packet.frame, &index.tree, number) < 0:
        number = node_of(nodes[number].slot)
    while True:
        packet_node(packet, index, points, number, nodes[number].live & ~visited)
        if nodes[number].slot == NO_NODE:
            return
        if is_beyond(packet.bounds.squares, clearance_in(&packet.frame, &index.tree, number), packet.reach):
            return
        number, visited = node_of(nodes[number].slot), 1U << lane_of(nodes[number].slot)


cdef intp packet_walk(Packet* packet, const Index* index, intp last_home) noexcept nogil:
    """It keeps its ranks from one index to the next. Returns its home, from which the next packet can start."""
    packet.home = NO_NODE
    if index.space.points.is_double:
        packet_backtrack(packet, index, <const double*>index.space.points.data, last_home)
    else:
        packet_backtrack(packet, index, <const float*>index.space.points.data, last_home)
    if packet.nearby_count:
        rank_nearby(packet)
    return last_home if packet.home == NO_NODE else packet.home


cdef void packet_open(Packet* packet, const Goal* goal, const Space* space) noexcept nogil:
    """`space` gives the unit for all the indexes."""
    packet.goal, packet.bounds = goal, &space.bounds
    packet.depth = (goal.k + SPARE_RANKS + RANKS_AT_ONCE - 1) // RANKS_AT_ONCE * RANKS_AT_ONCE
    frame_open(&packet.frame, space)


cdef inline bint packet_aim(Packet* packet, const double* columns, vf limits) noexcept nogil:
    """`limits` are the keys of the queries' bounds. False if the queries have no frame."""
    cdef double lows[FRAME_AXES]
    cdef double highs[FRAME_AXES]
    cdef intp j
    for j in range(packet.frame.d):
        extent(columns + j * LANES, LANES, lows + j, highs + j)
    if not frame_aim(&packet.frame, lows, highs):
        return False
    for j in range(FRAME_AXES):
        packet.queries[j] = from_centre(&packet.frame, columns, LANES, j)
    packet.floor, packet.ranked_count, packet.nearby_count = packet_floor(packet.bounds, packet.frame.spread), 0, 0
    packet.limits = packet_threshold(vf_bits(limits), packet.floor)
    set_passing(packet, packet.limits)
    for j in range(packet.depth):
        packet.ranks[j] = vi_splat(INT32_MAX)
    return True


cdef inline unsigned packet_count(const Packet* packet, int32_t* counts) noexcept nogil:
    """How many ranks pass in each lane. Returns the lanes that have all their candidates among those."""
    cdef vi above = vi_add(packet.passing, vi_splat(1)), passed = vi_splat(0)
    cdef intp rank
    for rank in range(packet.depth):
        passed = vi_count_less(passed, vi_and(packet.ranks[rank], vi_splat(-PACKET_PLACES)), above)
    vi_store(counts, passed)
    return vi_less(passed, vi_splat(packet.depth)) & vi_less(packet.passing, vi_splat(packet.bounds.ceiling_key))
