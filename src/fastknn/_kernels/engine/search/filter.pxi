# The filter: of some spots, add to the candidates those whose keys pass the threshold.
#
# Uses: space/bounds, space/points, space/keys, tree/nodes, search/candidates, search/search

cdef unsigned visible_lanes(const Search* search, intp start, unsigned mask) noexcept nogil:
    cdef unsigned rest = mask
    cdef int lane
    while rest:
        lane = first_lane(rest)
        mask ^= (search.goal.hidden[search.index.space.rows[start + lane]] != 0) << lane
        rest &= rest - 1
    return mask


cdef inline void make_room_if_full(Search* search) noexcept nogil:
    if search.candidates.count >= search.candidates.limit:
        search.goal.collector.make_room(search)
        spend(search, 0)


cdef inline intp list_spots(const Search* search, intp start, unsigned mask, int32_t* spots) noexcept nogil:
    if search.goal.hidden != NULL:
        mask = visible_lanes(search, start, mask)
    vi_pack(spots, vi_add(vi_splat(start), vi_lanes()), mask)
    return lane_count(mask)


cdef void filter_rows(Search* search, form* kind, const coord* points, const int32_t* spots, intp count) noexcept nogil:
    """Up to LEAF_SPOTS points that are stored by row."""
    cdef const Space* space = &search.index.space
    cdef Candidates* buffer = &search.candidates
    cdef intp kept = buffer.count, done = 0, d = space.points.d, i
    cdef bint is_one_range = count >= LANES and spots[count - 1] - spots[0] == count - 1
    cdef const coord* rows[2 * ROWS_AT_ONCE]
    cdef int32_t keys[ROWS_AT_ONCE]
    while done < count:
        for i in range(2 * ROWS_AT_ONCE):
            rows[i] = points + spots[min(done + i, count - 1)] * d
        for i in range(ROWS_AT_ONCE if is_one_range else 0):  # memory delivers one stream best
            rows[ROWS_AT_ONCE + i] = rows[0] + 2 * ROWS_AT_ONCE * d + i * LANES
        row_keys(space, &search.query, kind, &rows[0], ROWS_AT_ONCE if is_one_range else 1, keys)
        for i in range(ROWS_AT_ONCE):
            buffer.keys[kept], buffer.spots[kept] = keys[i], spots[min(done + i, count - 1)]
            kept += (keys[i] <= search.thresholds.passing) & (done + i < count)
            buffer.largest_key = max(buffer.largest_key, <uint32_t>keys[i])
        done += ROWS_AT_ONCE
    buffer.count = kept
    make_room_if_full(search)


cdef inline void keep_least(Search* search, const vi* keys, int vectors, intp start, uint64_t mask) noexcept nogil:
    """For k=1: lower the threshold to the least key, and keep the spots that pass, all under that key."""
    cdef Candidates* buffer = &search.candidates
    cdef Thresholds* thresholds = &search.thresholds
    cdef vi lane_minima = vi_splat(OPEN)
    cdef uint64_t passing = 0
    cdef int v, _
    for v in range(vectors):
        lane_minima = vi_select(mask >> v * LANES & ALL_LANES, vi_min(lane_minima, keys[v]), lane_minima)
    cdef int32_t least = vi_least(lane_minima), threshold = min(thresholds.passing, threshold_past(search, least))
    for v in range(vectors):
        passing |= <uint64_t>lanes_within(keys[v], threshold) << v * LANES
    passing &= mask
    cdef intp count = buffer.count * (thresholds.least <= threshold)  # a clear improvement outdates all before it
    thresholds.passing, thresholds.least = threshold, min(thresholds.least, least)
    while True:  # two at a time without a branch, since most leaves give none, one, or a point and its copy
        for _ in range(2):
            buffer.keys[count], buffer.spots[count] = least, start + first_lane(passing | 1ULL << 63)
            count += passing != 0
            passing &= passing - 1
        if not passing:
            break
    buffer.count = count


cdef uint64_t pass_leading_axes(const Search* search, form* kind, const coord* points, uint64_t mask) noexcept nogil:
    cdef uint64_t passing = 0
    cdef vi keys
    cdef int v
    for v in range(LEAF_VECTORS):
        if mask >> v * LANES:
            keys = leading_keys(&search.index.space, &search.query, kind, points + v * LANES)
            passing |= <uint64_t>lanes_within(keys, search.thresholds.passing) << v * LANES
    return passing


cdef inline void filter_spots(
    Search* search, form* kind, const coord* points, intp start, uint64_t mask, int vectors
) noexcept nogil:
    """The spots are those from `start` that are in the mask, which spans a few vectors."""
    cdef const Space* space = &search.index.space
    cdef Candidates arrays = search.candidates  # a copy, which no vector store can seem to change
    cdef intp count = 0
    cdef int32_t passing = search.thresholds.passing
    cdef int32_t spots[LEAF_SPOTS + LANES]
    cdef vi keys[LEAF_VECTORS]
    cdef unsigned lanes
    cdef int v
    mask &= present_from(search.index, start)
    if not is_unrolled(kind) and space.by_row:
        for v in range(vectors):
            count += list_spots(search, start + v * LANES, mask >> v * LANES & ALL_LANES, spots + count)
        filter_rows(search, kind, points, spots, count)
        return
    if not is_unrolled(kind) and vectors > 1 and space.leading_count and passing != OPEN:
        mask &= pass_leading_axes(search, kind, points + start, mask)
        if not mask:
            return
    for v in range(vectors):
        keys[v] = vi_splat(OPEN)
        if is_unrolled(kind) or space.points.d <= BRANCHLESS_AXES or mask >> v * LANES & ALL_LANES:
            keys[v] = keys_of(space, &search.query, kind, points + start + v * LANES, COLUMNS)
    if search.thresholds.follows_least:
        keep_least(search, keys, vectors, start, mask)
    else:
        count = arrays.count
        for v in range(vectors):
            lanes = mask >> v * LANES & lanes_within(keys[v], passing)
            if not is_unrolled(kind) and search.goal.hidden != NULL:
                lanes = visible_lanes(search, start + v * LANES, lanes)
            count = append_lanes(&arrays, count, keys[v], vi_add(vi_splat(start + v * LANES), vi_lanes()), lanes)
        search.candidates.count = count
    make_room_if_full(search)


cdef void filter_blocks_as(
    Search* search, const int32_t* starts, const int32_t* masks, intp count, form* kind, const coord* points
) noexcept nogil:
    cdef int32_t spots[LEAF_SPOTS + LANES]
    cdef intp listed = 0, i
    for i in range(count):
        if not search.index.space.by_row:
            filter_spots(search, kind, points, starts[i], masks[i], 1)
            continue
        listed += list_spots(search, starts[i], masks[i], spots + listed)
        if listed > LEAF_SPOTS - LANES or i == count - 1:
            filter_rows(search, kind, points, spots, listed)
            listed = 0
