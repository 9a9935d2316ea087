# The filter: of some spots, add to the candidates those whose keys pass the threshold.
# A "block" is sixteen spots from a start, of which a mask selects some.
#
# Uses: space/bounds, space/points, space/keys, tree/nodes, search/candidates, search/search


cdef inline void make_room_if_full(Search* search) noexcept nogil:
    if search.candidates.count >= search.candidates.limit:
        search.goal.collector.make_room(search)
        spend(search, 0)


cdef inline intp list_spots(const Search* search, intp start, unsigned mask, int32_t* spots) noexcept nogil:
    if search.goal.hidden != NULL:
        mask = visible_lanes(search.goal.hidden, search.index, start, mask)
    vi_pack(spots, vi_add(vi_splat(start), vi_lanes()), mask)
    return lane_count(mask)


cdef void filter_rows(Search* search, form* kind, const coord* points, const int32_t* spots, intp count) noexcept nogil:
    """Up to LEAF_SPOTS points that are stored by row."""
    cdef const Space* space = &search.index.space
    cdef Candidates* buffer = &search.candidates
    cdef intp kept = buffer.count, done = 0, d = space.points.d, i
    cdef bint is_one_range = count >= LANES and spots[count - 1] - spots[0] == count - 1
    cdef const coord* rows[2 * ROWS_AT_ONCE]
    cdef int32_t taken[2 * ROWS_AT_ONCE]
    cdef int32_t keys[ROWS_AT_ONCE]
    while done < count:
        for i in range(2 * ROWS_AT_ONCE):
            taken[i] = spots[min(done + i, count - 1)]
            rows[i] = points + taken[i] * d
        for i in range(ROWS_AT_ONCE if is_one_range else 0):  # memory delivers one stream best
            rows[ROWS_AT_ONCE + i] = rows[0] + 2 * ROWS_AT_ONCE * d + i * LANES
        row_keys(space, &search.query, kind, &rows[0], taken, ROWS_AT_ONCE if is_one_range else 1, keys)
        for i in range(ROWS_AT_ONCE):
            buffer.keys[kept], buffer.spots[kept] = keys[i], taken[i]
            kept += (keys[i] <= search.thresholds.passing) & (done + i < count)
            buffer.largest_key = max(buffer.largest_key, <uint32_t>keys[i])
        done += ROWS_AT_ONCE
    buffer.count = kept
    make_room_if_full(search)


cdef inline void keep_least(
    Search* search, form* _kind, const vi* keys, const int32_t* starts, const int32_t* masks, int vectors,
    bint are_adjacent,
) noexcept nogil:
    """For k=1: lower the threshold to the least key, and keep the spots that pass, all under that key."""
    cdef Candidates* buffer = &search.candidates
    cdef Thresholds* thresholds = &search.thresholds
    cdef vi lane_minima = vi_splat(OPEN)
    cdef uint64_t passing = 0
    cdef int place, v, _
    for v in range(vectors):
        lane_minima = vi_select(masks[v], vi_min(lane_minima, keys[v]), lane_minima)
    if form is Euclidean and search.query.is_pulled and not lanes_within(lane_minima, thresholds.passing):
        return  # a far query's threshold takes a root, which costs more than this branch
    cdef int32_t least = vi_least(lane_minima), threshold = min(thresholds.passing, threshold_past(search, least))
    for v in range(vectors):
        passing |= <uint64_t>(lanes_within(keys[v], threshold) & masks[v]) << v * LANES
    cdef intp count = buffer.count * (thresholds.least <= threshold)  # a clear improvement outdates all before it
    thresholds.passing, thresholds.least = threshold, min(thresholds.least, least)
    while True:  # two at a time without a branch, since most leaves give none, one, or a point and its copy
        for _ in range(2):
            place = first_lane(passing | 1ULL << (vectors * LANES - 1))
            buffer.keys[count] = least
            buffer.spots[count] = starts[0] + place if are_adjacent else starts[node_of(place)] + lane_of(place)
            count += passing != 0
            passing &= passing - 1
        if not passing:
            break
    buffer.count = count


cdef inline void block_keys(
    const Search* search, form* kind, const coord* points, const int32_t* starts, int count, bint are_adjacent,
    bint is_partial, vi* keys,
) noexcept nogil:
    cdef const coord* vectors[LEAF_VECTORS]
    cdef int v
    for v in range(count):
        vectors[v] = points + starts[0] + v * LANES if are_adjacent else points + starts[v]
    keys_of(&search.index.space, &search.query, kind, &vectors[0], count, COLUMNS, is_partial, keys)


cdef inline void filter_columns(
    Search* search, form* kind, const coord* points, const int32_t* starts, const int32_t* masks, int blocks,
    bint are_adjacent,
) noexcept nogil:
    """A constant number of blocks that are stored by column, without a branch."""
    cdef Candidates arrays = search.candidates  # a copy, which no vector store can seem to change
    cdef intp count = arrays.count
    cdef vi keys[LEAF_VECTORS]
    cdef int32_t lanes[LEAF_VECTORS]
    cdef int v
    block_keys(search, kind, points, starts, blocks, are_adjacent, False, keys)
    if search.thresholds.follows_least:
        keep_least(search, kind, keys, starts, masks, blocks, are_adjacent)
    else:
        for v in range(blocks):
            lanes[v] = masks[v] & lanes_within(keys[v], search.thresholds.passing)
        for v in range(blocks if not is_unrolled(kind) and search.goal.hidden != NULL else 0):
            lanes[v] = visible_lanes(search.goal.hidden, search.index, starts[v], lanes[v])
        for v in range(blocks):
            count = append_lanes(&arrays, count, keys[v], vi_add(vi_splat(starts[v]), vi_lanes()), lanes[v])
        search.candidates.count = count
    make_room_if_full(search)


cdef inline void pad_blocks(int32_t* starts, int32_t* masks, intp count) noexcept nogil:
    cdef int v
    for v in range(LEAF_VECTORS - 1):
        starts[count + v], masks[count + v] = starts[0], 0


cdef inline intp keep_by_leading_axes(
    const Search* search, form* kind, const coord* points, int32_t* starts, int32_t* masks, intp count
) noexcept nogil:
    cdef vi keys[LEAF_VECTORS]
    cdef intp done = 0, kept = 0
    cdef int v
    pad_blocks(starts, masks, count)
    while done < count:
        block_keys(search, kind, points, starts + done, LEAF_VECTORS, False, True, keys)
        for v in range(LEAF_VECTORS):
            starts[kept] = starts[done + v]
            masks[kept] = masks[done + v] & lanes_within(keys[v], search.thresholds.passing)
            kept += masks[kept] != 0
        done += LEAF_VECTORS
    return kept


cdef void filter_blocks_as(
    Search* search, int32_t* starts, int32_t* masks, intp count, form* kind, const coord* points
) noexcept nogil:
    """The lists are used up, and have room for LEAF_VECTORS more."""
    cdef const Space* space = &search.index.space
    cdef int32_t spots[LEAF_SPOTS + LANES]
    cdef intp listed = 0, done = 0, i
    if space.by_row:
        for i in range(count):
            listed += list_spots(search, starts[i], masks[i], spots + listed)
            if listed > LEAF_SPOTS - LANES or i == count - 1:
                filter_rows(search, kind, points, spots, listed)
                listed = 0
        return
    if space.leading_count and search.thresholds.passing != OPEN:
        count = keep_by_leading_axes(search, kind, points, starts, masks, count)
    pad_blocks(starts, masks, count)
    while done < count:
        if form is not Minkowski and (has_cheap_keys(space, kind) or 2 * (count - done) > LEAF_VECTORS):
            filter_columns(search, kind, points, starts + done, masks + done, LEAF_VECTORS, False)
            done += LEAF_VECTORS
        else:
            filter_columns(search, kind, points, starts + done, masks + done, 1, True)
            done += 1
