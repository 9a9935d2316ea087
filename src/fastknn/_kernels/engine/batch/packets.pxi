# Running dense queries in packets. The build's own partition cuts them into small boxes, and each box into slabs.
#
# Uses: space/metric, space/bounds, space/points, space/refine, tree/nodes, tree/homes, tree/split, search/candidates,
#       search/sort, search/heap, search/search, batch/sinks, batch/batch, batch/packet

cdef enum:
    PACKET_BOX = 64  # queries
    FEWEST_PACKED = 8
    DENSITY_SAMPLE = 256
    LEAST_QUERIES_PER_LEAF = 4
    # A packet is given up at about twice what its queries would cost alone, in cycles.
    LONE_EFFORT = 700
    LONE_EFFORT_PER_NEIGHBOUR = 120
    LONGEST_PAUSE = 64  # packets


cdef struct Packer:
    Packet packet
    const Batch* batch
    Search* search
    Sink* sink
    int32_t* left  # the queries that must walk alone
    intp left_count
    intp pause  # after packets fail in a row, so many are not tried
    intp next_pause
    double columns[PACKET_AXES * LANES]
    intp homes[MOST_SEGMENTS]
    intp stops[MOST_SEGMENTS]  # of the places of each segment's points
    Space copies  # of the candidates, if they are from several segments
    double copied_points[LANES * MOST_RANKS * PACKET_AXES]
    int32_t copied_rows[LANES * MOST_RANKS]
    # The candidates of all lanes.
    int32_t spots[LANES * MOST_RANKS]
    int32_t owners[LANES * MOST_RANKS]
    double distances[LANES * (MOST_RANKS + 1)]


cdef bint can_pack(const Batch* batch) noexcept nogil:
    cdef const Metric* metric = batch.metric
    cdef const double* scales = batch.segments.index.space.scales
    cdef bint fits = metric.d <= PACKET_AXES and metric.periods == NULL and metric.norm != MINKOWSKI
    cdef intp i
    for i in range(metric.d if fits else 0):
        fits &= 1 / LARGEST_FLOAT32_WEIGHT < scales[i] < LARGEST_FLOAT32_WEIGHT
    for i in range(batch.segment_count):
        fits &= not batch.segments[i].index.space.by_row
    return fits and batch.goal.k <= MOST_RANKS - SPARE_RANKS and batch.goal.trace == NULL


cdef inline bint crowd_the_leaves(const Batch* batch, intp count) noexcept nogil:
    return count >= max(<intp>FEWEST_PACKED, LEAST_QUERIES_PER_LEAF * (batch.segments.index.tree.cut_count + 1))


cdef bint are_dense(const Batch* batch, const int32_t* listed, intp count) noexcept nogil:
    """Whether a query shares its home with several others. If they may be few, the pairs in a sample tell."""
    cdef const Index* index = &batch.segments.index
    cdef intp size = min(<intp>DENSITY_SAMPLE, count // (8 * LANES) * LANES), pairs = 0, i, j
    cdef int32_t sample[DENSITY_SAMPLE]
    cdef int32_t homes[DENSITY_SAMPLE]
    cdef int64_t coordinates[PACKET_AXES * LANES]
    cdef uint32_t seed = 0
    if crowd_the_leaves(batch, count):
        return True
    for i in range(size):
        sample[i] = listed[random_below(count, &seed)]
    for i in range(vectors_for(size)):
        find_homes(&index.tree, &batch.queries, sample + i * LANES, coordinates, homes + i * LANES)
    for i in range(size):
        for j in range(i):
            pairs += (homes[i] == homes[j]) & (sample[i] != sample[j])
    return pairs > 2 and 2 * pairs * count > 2 * LEAST_QUERIES_PER_LEAF * size * size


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
            packer.copied_points[i * PACKET_AXES + j] = value_at(&space.points, spot, j)
        packer.copied_rows[i], packer.spots[i] = space.rows[spot], i
    return &packer.copies


cdef void answer_lanes(Packer* packer, const int32_t* queries, unsigned mask, const int32_t* counts) noexcept nogil:
    cdef const int32_t* ranks = <const int32_t*>packer.packet.ranks
    cdef Search* search = packer.search
    cdef double points[LANES * PACKET_AXES]
    cdef unsigned rest = mask
    cdef intp total = 0, lane, i
    for i in range(PACKET_AXES):
        for lane in range(LANES):
            points[lane * PACKET_AXES + i] = packer.columns[i * LANES + lane]
    while rest:
        lane, rest = first_lane(rest), rest & (rest - 1)
        i = 0
        while i < counts[lane]:
            packer.spots[total] = ranks[i * LANES + lane] & (PACKET_PLACES - 1)
            packer.owners[total] = lane * PACKET_AXES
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
    packer.search.meter.packed += lane_count(lanes)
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
    vi_pack(packer.left + packer.left_count, vi_load(filled), lanes ^ answered)
    packer.left_count += lane_count(lanes ^ answered)


cdef inline void key_by_widest_axis(const Matrix* queries, const coord* values, intp count, int32_t* keys) noexcept nogil:
    cdef const coord* widest = values
    cdef coord low, high, start = values[0] / 2, width = 0
    cdef intp j
    for j in range(queries.d):
        extent(values + j * queries.column_step, count, &low, &high)
        if high / 2 - low / 2 > width:
            widest, start, width = values + j * queries.column_step, low / 2, high / 2 - low / 2
    for j in range(padded(count)):
        keys[j] = float_bits(<float>fabs(widest[j] / 2 - start))


cdef void run_box(Packer* packer, intp start, intp stop) noexcept nogil:
    """Queries that are stored by column, and lie close together."""
    cdef const Matrix* queries = &packer.batch.queries
    cdef Candidates* order = &packer.search.candidates
    cdef intp count, slabs, first, i
    while start < stop and packer.search.meter.status == OK:
        count = min(stop - start, <intp>PACKET_BOX)
        slabs = vectors_for(count)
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
        start += count


cdef const Split* run_splits(Packer* packer, const Split* split, const Split* end, intp start, intp stop) noexcept nogil:
    """Returns the first split that lies after this range."""
    if split == end or split.start != start or split.stop != stop:
        run_box(packer, start, stop)
        return split
    return run_splits(packer, run_splits(packer, split + 1, end, start, split.middle), end, split.middle, stop)


cdef void run_own_leaves(Packer* packer) noexcept nogil:
    cdef const Tree* tree = &packer.batch.segments.index.tree
    cdef intp first = packer.batch.first, start = 0, stop, slot
    while start < packer.batch.queries.n:
        slot = slot_of_spot(tree, first + start)
        stop = min(tree.nodes[node_of(slot)].starts[lane_of(slot) + 1] - first, packer.batch.queries.n)
        run_box(packer, start, stop)
        start = stop


cdef intp cut_queries(Batch* batch, const int32_t* listed, intp count, Workspace* workspace) noexcept nogil:
    """Point the batch to a partitioned copy of the listed queries. Returns the number of splits."""
    cdef Index copy
    cdef Builder builder
    cdef intp size = index_bytes(count, batch.metric.d, batch.queries.is_double), i
    cdef intp scratch = split_scratch_bytes(batch.queries.is_double, count)
    if reserve(&workspace.ordered, 2 * CACHE_LINE + size + scratch, &workspace.meter) == NULL:
        return 0
    cdef char* memory = on_cache_line(workspace.ordered.data)
    place_index(&copy, memory, batch.metric, count, batch.queries.is_double, False)
    memcpy(copy.space.rows, listed, count * sizeof(int32_t))
    fill_spots(&copy.space, &batch.queries, count == batch.queries.n, 0, count, &workspace.meter)
    memset(&builder, 0, sizeof(builder))
    builder.space, builder.rule, builder.leaf_size, builder.last_depth = &copy.space, MIDPOINT, PACKET_BOX, INT32_MAX
    builder.scratch, builder.splits, builder.meter = on_cache_line(memory + size), workspace.splits, &workspace.meter
    split_range(&builder, 0, count, 0)
    workspace.splits = builder.splits
    for i in range(count if workspace.meter.status == OK else 0):
        copy.space.rows[i] = number_of(batch, copy.space.rows[i])
    batch.queries, batch.first, batch.numbers = copy.space.points, 0, copy.space.rows
    return builder.count


cdef intp walk_packets(Batch* batch, int32_t* listed, intp count, Sink* sink, Workspace* workspace) noexcept nogil:
    """Answer most of the listed queries. Returns how many are left in the list, which refers to the changed batch."""
    cdef intp splits = 0 if batch.are_stored else cut_queries(batch, listed, count, workspace), i
    cdef Search* search = open_searches(workspace, batch, 1)
    if reserve(&workspace.scratch, CACHE_LINE + sizeof(Packer), &workspace.meter) == NULL or search == NULL:
        return 0
    candidates_reserve(&search.candidates, PACKET_BOX, &workspace.meter)
    heap_reserve(&search.result.heap, 2 * MOST_RANKS, &workspace.meter)
    if workspace.meter.status != OK:
        return 0
    cdef Packer* packer = <Packer*>on_cache_line(workspace.scratch.data)
    packer.batch, packer.search, packer.sink, packer.left = batch, search, sink, listed
    packer.left_count = packer.pause = packer.next_pause = 0
    packer.copies.metric, packer.copies.rows = batch.metric, packer.copied_rows
    packer.copies.points = Matrix(<char*>packer.copied_points, True, LANES * MOST_RANKS, batch.metric.d, PACKET_AXES, 1)
    for i in range(MOST_SEGMENTS):
        packer.stops[i] = PACKET_PLACES
    for i in range(batch.segment_count):
        packer.homes[i] = batch.segments[i].index.tree.node_count - 1
    packet_open(&packer.packet, &batch.goal, &batch.segments.index.space)
    if batch.are_stored:
        run_own_leaves(packer)
    else:
        run_splits(packer, <Split*>workspace.splits.data, <Split*>workspace.splits.data + splits, 0, count)
    return packer.left_count
