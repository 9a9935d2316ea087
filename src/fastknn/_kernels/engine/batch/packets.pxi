# Running a small box of queries in packets, each a slab of the box.
#
# Uses: space/bounds, space/points, space/refine, space/frame, search/sort, search/heap, search/search, batch/sinks,
#       batch/batch, batch/packet

cdef enum:
    # A packet is given up at about twice what its queries would cost alone, in cycles.
    LONE_EFFORT = 700
    LONE_EFFORT_PER_NEIGHBOUR = 120
    LONGEST_PAUSE = 64  # packets


cdef struct Stragglers:
    # The queries that must walk alone.
    int32_t* queries
    intp count


cdef struct Packer:
    Packet packet
    const Batch* batch
    Search* search
    Sink* sink
    Stragglers* left
    intp pause  # after packets fail in a row, so many are not tried
    intp next_pause
    double columns[FRAME_AXES * LANES]
    intp homes[MOST_SEGMENTS]
    intp stops[MOST_SEGMENTS]  # of the places of each segment's points
    Space copies  # of the candidates, if they are from several segments
    double copied_points[LANES * MOST_RANKS * FRAME_AXES]
    int32_t copied_rows[LANES * MOST_RANKS]
    # The candidates of all lanes.
    int32_t spots[LANES * MOST_RANKS]
    int32_t owners[LANES * MOST_RANKS]
    double distances[LANES * (MOST_RANKS + 1)]


cdef inline vf keys_of_bounds(const Packer* packer, const int32_t* queries) noexcept nogil:
    cdef const Batch* batch = packer.batch
    cdef float keys[LANES]
    cdef intp i
    if batch.bound_step == 0:
        return vf_splat(key_of_distance(packer.packet.bounds, batch.bounds[0]))
    for i in range(LANES):
        keys[i] = key_of_distance(packer.packet.bounds, batch.bounds[number_of(batch, queries[i])])
    return vf_load(keys)


cdef const Space* find_spots(Packer* packer, intp count) noexcept nogil:
    """Turn the candidates' places into spots, and return the space that has them."""
    cdef const Space* space = &packer.batch.segments.index.space
    cdef intp segment, spot, i, j
    if packer.batch.segment_count == 1:
        for i in range(count):
            packer.spots[i] = packer.packet.spots[packer.spots[i]]
        return space
    for i in range(count):
        segment, spot = 0, packer.packet.spots[packer.spots[i]]
        for j in range(MOST_SEGMENTS):
            segment += packer.stops[j] <= packer.spots[i]
        space = &packer.batch.segments[segment].index.space
        for j in range(space.points.d):
            packer.copied_points[i * FRAME_AXES + j] = value_at(&space.points, spot, j)
        packer.copied_rows[i], packer.spots[i] = space.rows[spot], i
    return &packer.copies


cdef void answer_lanes(Packer* packer, const int32_t* queries, unsigned mask, const int32_t* counts) noexcept nogil:
    cdef const int32_t* ranks = <const int32_t*>packer.packet.ranks
    cdef Search* search = packer.search
    cdef double points[LANES * FRAME_AXES]
    cdef unsigned rest = mask
    cdef intp total = 0, lane, i
    for i in range(FRAME_AXES):
        for lane in range(LANES):
            points[lane * FRAME_AXES + i] = packer.columns[i * LANES + lane]
    while rest:
        lane, rest = first_lane(rest), rest & (rest - 1)
        i = 0
        while i < counts[lane]:
            packer.spots[total] = ranks[i * LANES + lane] & (PACKET_PLACES - 1)
            packer.owners[total] = lane * FRAME_AXES
            total, i = total + 1, i + 1
    cdef const Space* space = find_spots(packer, total)
    refine_pairs(space, Queries(&points[0], &packer.owners[0]), packer.spots, total, packer.distances)
    total = 0
    while mask:
        lane, mask = first_lane(mask), mask & (mask - 1)
        name_query(packer.batch, search, queries[lane])
        search_begin(search, INFINITY)
        heap_push_all(
            &search.result.heap, packer.distances + total, packer.spots + total, space.rows, counts[lane],
            search.result.bound,
        )
        deliver(search, packer.sink)
        total += counts[lane]


cdef unsigned try_packet(Packer* packer, const int32_t* queries, unsigned lanes) noexcept nogil:
    """Returns the lanes that are answered."""
    cdef const Batch* batch = packer.batch
    cdef Packet* packet = &packer.packet
    cdef int32_t counts[LANES]
    cdef intp i
    read_columns(&batch.queries, queries, packer.columns)
    if not packet_aim(packet, packer.columns, keys_of_bounds(packer, queries)):
        return 0
    for i in range(LANES):
        prefetch_answer(packer.sink, number_of(batch, queries[i]))
    packet.effort = lane_count(lanes) * (LONE_EFFORT + LONE_EFFORT_PER_NEIGHBOUR * batch.goal.k)
    for i in range(batch.segment_count):
        packer.homes[i] = packet_walk(packet, &batch.segments[i].index, packer.homes[i])
        packer.stops[i] = packet.ranked_count
    if packet.effort <= 0:
        return 0
    lanes &= packet_count(packet, counts)
    answer_lanes(packer, queries, lanes, counts)
    packer.search.meter.shared += lane_count(lanes)
    return lanes


cdef inline void run_packet(Packer* packer, const int32_t* queries, intp count) noexcept nogil:
    cdef unsigned lanes = first_lanes(count), answered = 0
    cdef int32_t filled[LANES]  # spare lanes repeat the first query
    vi_store(filled, vi_select(lanes, vi_load(queries), vi_splat(queries[0])))
    if packer.pause:
        packer.pause -= 1
    else:
        answered = try_packet(packer, filled, lanes)
        if 2 * lane_count(answered) >= count:
            packer.next_pause //= 4
        else:
            packer.pause = packer.next_pause // 2
            packer.next_pause = min(2 * packer.next_pause + 1, <intp>(2 * LONGEST_PAUSE))
    vi_pack(packer.left.queries + packer.left.count, vi_load(filled), lanes ^ answered)
    packer.left.count += lane_count(lanes ^ answered)


cdef inline void key_by_widest_axis(
    const Matrix* queries, const coord* values, intp count, int32_t* keys
) noexcept nogil:
    cdef const coord* widest = values
    cdef coord low, high, start = values[0] / 2, width = 0
    cdef intp j
    for j in range(queries.d):
        extent(values + j * queries.column_step, count, &low, &high)
        if high / 2 - low / 2 > width:
            widest, start, width = values + j * queries.column_step, low / 2, high / 2 - low / 2
    for j in range(padded(count)):
        keys[j] = float_bits(<float>fabs(widest[j] / 2 - start))


cdef void pack_box(Packer* packer, intp start, intp count) noexcept nogil:
    """The queries are stored by column. The search's candidates have room for them."""
    cdef const Matrix* queries = &packer.batch.queries
    cdef Candidates* order = &packer.search.candidates
    cdef intp slabs = vectors_for(count), first, i
    for i in range(slabs):
        vi_store(order.spots + i * LANES, vi_add(vi_splat(start + i * LANES), vi_lanes()))
    order.chosen = order.spots
    if slabs > 1 and not packer.pause:
        if queries.is_double:
            key_by_widest_axis(queries, <const double*>address(queries, start, 0), count, order.keys)
        else:
            key_by_widest_axis(queries, <const float*>address(queries, start, 0), count, order.keys)
        sort_by_key(order, 0, count, BLUR, packer.search.meter)
        order.chosen = order.sorted_spots
    for i in range(slabs if packer.search.meter.status == OK else 0):
        first = i * count // slabs
        run_packet(packer, order.chosen + first, (i + 1) * count // slabs - first)


cdef void packer_open(Packer* packer, const Batch* batch, Search* search, Sink* sink, Stragglers* left) noexcept nogil:
    cdef intp i
    packer.batch, packer.search, packer.sink, packer.left = batch, search, sink, left
    packer.pause = packer.next_pause = 0
    packer.copies.metric, packer.copies.rows, packer.copies.by_row = batch.metric, packer.copied_rows, False
    packer.copies.points = Matrix(<char*>packer.copied_points, True, LANES * MOST_RANKS, batch.metric.d, FRAME_AXES, 1)
    for i in range(MOST_SEGMENTS):
        packer.stops[i] = PACKET_PLACES
    for i in range(batch.segment_count):
        packer.homes[i] = batch.segments[i].index.tree.node_count - 1
    packet_open(&packer.packet, &batch.goal, &batch.segments.index.space)
    heap_reserve(&search.result.heap, 2 * MOST_RANKS, search.meter)
