# For searches with one fixed bound, in up to three dimensions: one walk gathers every point in reach of a small box of
# queries, in float32 and from its middle. Each query then takes its candidates from those.
#
# For pairs, the points are sorted by row first. A query then reads only the later ones, and finds them in order.
#
# Uses: space/metric, space/bounds, space/points, space/refine, space/keys, space/frame, tree/nodes, tree/boxes,
#       search/candidates, search/sort, search/search, search/drain, search/walk

cdef enum:
    VICINITY_PER_QUERY = 64  # points; with more, beside a short bound, the queries are better off alone


cdef struct Vicinity:
    Frame frame
    const Index* index
    const uint8_t* hidden
    Margin margin
    int32_t passing
    intp first_spot  # no earlier one is wanted
    intp most
    intp count
    intp room
    float* columns  # per axis, `room` apart; then the spots, and their rows
    Buffer* memory
    Meter* meter


cdef inline int32_t* spots_in(const Vicinity* vicinity) noexcept nogil:
    return <int32_t*>(vicinity.columns + FRAME_AXES * vicinity.room)


cdef bint vicinity_enlarge(Vicinity* vicinity, intp count) noexcept nogil:
    """The memory has a second half, for sorting."""
    cdef intp room = padded(max(2 * count, <intp>(4 * OVERREAD))) + LANES, j
    cdef float* columns = <float*>reserve(vicinity.memory, 2 * (FRAME_AXES + 2) * room * sizeof(float), vicinity.meter)
    if columns == NULL:
        return False
    for j in range(FRAME_AXES, 0, -1):
        memmove(columns + j * room, columns + j * vicinity.room, vicinity.count * sizeof(float))
    vicinity.columns, vicinity.room = columns, room
    return True


cdef void vicinity_open(
    Vicinity* vicinity, const Index* index, const uint8_t* hidden, Buffer* memory, Meter* meter
) noexcept nogil:
    vicinity.index, vicinity.hidden, vicinity.memory, vicinity.meter = index, hidden, memory, meter
    vicinity.count = vicinity.room = 0
    frame_open(&vicinity.frame, &index.space)
    vicinity_enlarge(vicinity, 0)


cdef inline vf to_nearest_image(const Vicinity* vicinity, const coord* values, intp step, intp axis) noexcept nogil:
    cdef const Frame* frame = &vicinity.frame
    cdef const double* periods = vicinity.index.space.metric.periods
    if coord is double:
        if periods != NULL and axis < frame.d and periods[axis] < INFINITY:
            return wrapped_from_centre(frame, vd_load(values + axis * step), periods[axis], axis)
    return from_centre(frame, values, step, axis)


cdef inline unsigned children_in_reach(const Vicinity* vicinity, const coord* boxes) noexcept nogil:
    cdef const Frame* frame = &vicinity.frame
    cdef const double* periods = vicinity.index.space.metric.periods
    cdef vf total = vf_splat(0), low, high
    cdef intp j
    for j in range(frame.d):
        low, high = from_centre(frame, boxes, 2 * LANES, j), from_centre(frame, boxes + LANES, 2 * LANES, j)
        if coord is double:
            if periods != NULL and periods[j] < INFINITY:
                low, high = wrapped_box(frame, boxes + 2 * j * LANES, periods[j], j), vf_splat(INFINITY)
        total = add_gap(frame.norm, total, gap_between(low, high, vf_splat(frame.lows[j]), vf_splat(frame.highs[j])))
    return lanes_within(vf_bits(total), vicinity.passing)


cdef inline void gather_leaf(Vicinity* vicinity, const coord* points, intp start, intp stop) noexcept nogil:
    cdef const Frame* frame = &vicinity.frame
    cdef intp count = vicinity.count
    cdef vf local[FRAME_AXES]
    cdef vf total
    cdef unsigned lanes
    cdef int j
    if count + stop - start + OVERREAD > vicinity.room and not vicinity_enlarge(vicinity, count + stop - start):
        return
    while start < stop:
        total = vf_splat(0)
        for j in range(FRAME_AXES):
            local[j] = to_nearest_image(vicinity, points + start, vicinity.index.space.points.column_step, j)
            total = add_gap(frame.norm, total, gap_to_frame(frame, local[j], j))
        lanes = first_lanes(stop - start) & present_from(vicinity.index, start)
        lanes &= lanes_within(vf_bits(total), vicinity.passing)
        if vicinity.hidden != NULL:
            lanes = visible_lanes(vicinity.hidden, vicinity.index, start, lanes)
        for j in range(FRAME_AXES):
            vi_pack(vicinity.columns + j * vicinity.room + count, vf_bits(local[j]), lanes)
        vi_pack(spots_in(vicinity) + count, vi_add(vi_splat(start), vi_lanes()), lanes)
        count += lane_count(lanes)
        start += LANES
    vicinity.count = count


cdef void gather_node(Vicinity* vicinity, const coord* points, intp number) noexcept nogil:
    cdef const Index* index = vicinity.index
    cdef const Node* node = index.tree.nodes + number
    cdef const coord* boxes = <const coord*>(index.tree.boxes + number * box_bytes(&index.space))
    cdef unsigned mask = node.live & vi_less(vi_splat(vicinity.first_spot), vi_load(node.starts + 1))
    cdef intp lane
    mask &= children_in_reach(vicinity, boxes)
    while mask and vicinity.count <= vicinity.most and charge(vicinity.meter, UNROLLED_LEAF_WORK):
        lane, mask = first_lane(mask), mask & (mask - 1)
        if node.children[lane] >= 0:
            gather_node(vicinity, points, node.children[lane])
        elif node.starts[lane + 1] - node.starts[lane] > vicinity.most:
            vicinity.most = -1
        else:
            gather_leaf(vicinity, points, node.starts[lane], node.starts[lane + 1])


cdef bint vicinity_gather(Vicinity* vicinity, const Goal* goal, double bound, intp query_count) noexcept nogil:
    """Its frame has been aimed. False if the queries must walk alone."""
    cdef const Frame* frame = &vicinity.frame
    cdef const Space* space = &vicinity.index.space
    cdef double reach = norm_of_distance(space.metric, bound) * space.bounds.unit, widest = 0, periods = 0, side
    cdef intp j
    for j in range(frame.d):
        widest = max(widest, -frame.lows[j], frame.highs[j])
        side = INFINITY if space.metric.periods == NULL else space.metric.periods[j]
        if side < INFINITY:
            periods += side * frame.scales[j]
            # Wanted points must be nearest to the centre in the same image, and the side must have an inverse.
            if not (4 * (reach + max(-frame.lows[j], frame.highs[j])) < side * frame.scales[j] and side > DBL_MIN):
                return False
    vicinity.margin = Margin(frame_slack(&space.bounds, frame.spread, reach, periods), 0)
    vicinity.passing = threshold_for_distance(&space.bounds, &vicinity.margin, bound)
    if vicinity.passing == OPEN or (goal.collector.take_whole != NULL and reach > 2 * widest):
        return False
    vicinity.count, vicinity.most = 0, VICINITY_PER_QUERY * (query_count + LANES)
    if reach > widest and goal.collector.take_whole == NULL:  # each query will want much of it
        vicinity.most = INT32_MAX
    if space.points.is_double:
        gather_node(vicinity, <const double*>space.points.data, vicinity.index.tree.node_count - 1)
    else:
        gather_node(vicinity, <const float*>space.points.data, vicinity.index.tree.node_count - 1)
    return vicinity.count <= vicinity.most and vicinity.meter.status == OK


cdef void vicinity_sort(Vicinity* vicinity, Candidates* order) noexcept nogil:
    """By row. `order` has room for them all."""
    cdef intp count = vicinity.count, room = vicinity.room, i, j
    cdef int32_t* columns = <int32_t*>vicinity.columns
    cdef int32_t* unsorted = columns + (FRAME_AXES + 2) * room
    for j in range(FRAME_AXES + 1):
        memcpy(unsorted + j * room, columns + j * room, count * sizeof(int32_t))
    for i in range(count):
        order.keys[i], order.spots[i] = vicinity.index.space.rows[spots_in(vicinity)[i]], i
    sort_by_key(order, 0, count, 0, vicinity.meter)
    if vicinity.meter.status == OK:
        memcpy(spots_in(vicinity) + room, order.sorted_keys, count * sizeof(int32_t))
        for i in range(count):
            for j in range(FRAME_AXES + 1):
                columns[j * room + i] = unsorted[j * room + order.sorted_spots[i]]


cdef inline intp after_row(const Vicinity* vicinity, intp row) noexcept nogil:
    """In a sorted vicinity."""
    cdef const int32_t* rows = spots_in(vicinity) + vicinity.room
    cdef intp first = 0, count = vicinity.count + 1, half
    while count > 1:
        half = count >> 1
        first += half * (rows[first + half - 1] <= row)
        count -= half
    return first


cdef inline unsigned take_candidates(
    const Vicinity* vicinity, Norm norm, const float* point, intp start, int32_t certain, Candidates* buffer
) noexcept nogil:
    """Returns 0 if no key is above `certain`."""
    cdef Candidates arrays = buffer[0]  # a copy, which no vector store can seem to change
    cdef const float* columns = vicinity.columns
    cdef intp stop = vicinity.count, room = vicinity.room, count = 0
    cdef vf x = vf_splat(point[0]), y = vf_splat(point[1]), z = vf_splat(point[2]), total
    cdef int32_t passing = vicinity.passing
    cdef unsigned lanes, doubtful = 0
    while start < stop:
        total = add_gap(norm, vf_splat(0), vf_sub(vf_load(columns + start), x))
        total = add_gap(norm, total, vf_sub(vf_load(columns + room + start), y))
        total = add_gap(norm, total, vf_sub(vf_load(columns + 2 * room + start), z))
        lanes = lanes_within(vf_bits(total), passing) & first_lanes(stop - start)
        doubtful |= lanes & ~lanes_within(vf_bits(total), certain)
        count = append_lanes(&arrays, count, vf_bits(total), vi_load(columns + FRAME_AXES * room + start), lanes)
        start += LANES
    buffer.count = count
    return doubtful


cdef void search_vicinity(const Vicinity* vicinity, Search* search, bint is_sorted, int32_t certain) noexcept nogil:
    """The search has begun, and its candidates have room for the whole vicinity."""
    cdef const Frame* frame = &vicinity.frame
    cdef Candidates* buffer = &search.candidates
    cdef float point[FRAME_AXES]
    cdef intp start = after_row(vicinity, search.query.own_row) if is_sorted else 0, j
    cdef unsigned doubtful
    for j in range(FRAME_AXES):
        point[j] = (search.query.point[j] - frame.centre[j]) * frame.scales[j] if j < frame.d else 0
    search.index, search.walk.is_exact = vicinity.index, False
    search.thresholds = Thresholds(vicinity.margin, vicinity.passing, certain, False, OPEN)
    if frame.norm == EUCLIDEAN:
        doubtful = take_candidates(vicinity, EUCLIDEAN, point, start, certain, buffer)
    else:
        doubtful = take_candidates(vicinity, frame.norm, point, start, certain, buffer)
    charge(search.meter, vicinity.count)
    if not is_sorted:
        drain_one(search)
        return
    buffer.chosen = buffer.spots
    if doubtful or not search.goal.wants_rows_only:
        refine(&vicinity.index.space, search.query.point, buffer.spots, buffer.count, buffer.distances)
    else:
        memset(buffer.distances, 0, buffer.count * sizeof(double))
    search.goal.collector.accept(search, buffer.count)
    buffer.count = 0
