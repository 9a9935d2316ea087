# The filter: of some spots, add to the candidates those whose keys pass the threshold.
#
# Uses: space/bounds, space/points, space/keys, search/candidates, search/search

cdef enum:
    PREFETCHED_LINES = 32  # of the next row


cdef unsigned visible_lanes(const Search* search, intp start, unsigned mask) noexcept nogil:
    cdef unsigned rest = mask
    cdef int lane
    while rest:
        lane = first_lane(rest)
        mask ^= (search.goal.hidden[search.index.space.rows[start + lane]] != 0) << lane
        rest &= rest - 1
    return mask


cdef inline void filter_by_row(
    Search* search, form* kind, const coord* points, intp start, unsigned mask
) noexcept nogil:
    cdef const Space* space = &search.index.space
    cdef Candidates* buffer = &search.candidates
    cdef intp count = buffer.count, spot
    cdef int32_t key
    if search.goal.hidden != NULL:
        mask = visible_lanes(search, start, mask)
    while mask:
        spot = start + first_lane(mask)
        key = vi_first(keys_of(space, &search.query, kind, points + spot * space.points.row_step, ROW))
        buffer.keys[count], buffer.spots[count] = key, spot
        count += key <= search.thresholds.passing
        mask &= mask - 1
    buffer.count = count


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
    cdef Candidates* buffer = &search.candidates
    cdef intp count = buffer.count
    cdef Candidates arrays = buffer[0]  # a copy, which no vector store can seem to change
    cdef int32_t passing = search.thresholds.passing
    cdef vi keys[LEAF_VECTORS]
    cdef unsigned lanes
    cdef int v
    if not is_unrolled(kind) and space.by_row:
        for v in range(vectors):
            filter_by_row(search, kind, points, start + v * LANES, mask >> v * LANES & ALL_LANES)
    else:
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
            for v in range(vectors):
                lanes = mask >> v * LANES & lanes_within(keys[v], passing)
                if not is_unrolled(kind) and search.goal.hidden != NULL:
                    lanes = visible_lanes(search, start + v * LANES, lanes)
                count = append_lanes(&arrays, count, keys[v], vi_add(vi_splat(start + v * LANES), vi_lanes()), lanes)
            buffer.count = count
    if buffer.count >= buffer.limit:
        search.goal.collector.make_room(search)
        spend(search, 0)


cdef void filter_blocks_as(
    Search* search, const int32_t* starts, const int32_t* masks, intp count, form* kind, const coord* points
) noexcept nogil:
    cdef const Matrix* stored = &search.index.space.points
    cdef intp i, j
    for i in range(count):
        if search.index.space.by_row and i + 1 < count:
            for j in range(min(stored.d * <intp>sizeof(coord) // CACHE_LINE + 1, <intp>PREFETCHED_LINES)):
                prefetch(address(stored, starts[i + 1] + first_lane(masks[i + 1]), 0) + j * CACHE_LINE)
        filter_spots(search, kind, points, starts[i], masks[i], 1)
