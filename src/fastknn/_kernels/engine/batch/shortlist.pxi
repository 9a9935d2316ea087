# Most rows that pass a scan's falling threshold are beaten later on. So they wait in a shortlist, under the distance of
# their codes, and the k-th of those lowers the threshold. Only what is left at the end is read in floats.
#
# Uses: space/metric, space/bounds, space/refine, tree/nodes, search/candidates, search/sort, search/search,
#       search/drain, search/dispatch, batch/codes, batch/tiles

cdef enum:
    SHORTLIST_PER_NEIGHBOUR = 12  # the pads of the codes admit several rows for each that is wanted
    SPARE_SHORTLIST = 256
    DOUBLING_COLUMNS = 384  # distances bunch in more columns, so that the pads admit more rows
    MOST_ADDED_ROOM = 1 << 14


cdef inline intp shortlist_room(const Goal* goal, intp d) noexcept nogil:
    cdef intp room = SHORTLIST_PER_NEIGHBOUR * goal.k + SPARE_SHORTLIST
    room += min(room * d // DOUBLING_COLUMNS, <intp>MOST_ADDED_ROOM)
    return padded(room) + OVERREAD if goal.k < ANY_NUMBER else 0


cdef inline bint can_shortlist(const Patch* patch, const Search* search) noexcept nogil:
    cdef bint bounds_above = patch.norm == search.index.space.metric.norm and patch.norm != CHEBYSHEV
    return bounds_above and search.goal.k < ANY_NUMBER and search.thresholds.margin.offset == 0


cdef inline void drop_out_of_reach(
    const Patch* patch, const CodedQuery* query, const Search* search, Candidates* shortlist
) noexcept nogil:
    cdef double reach = code_reach(patch, query, steps_to_threshold(patch, search))
    keep_between(shortlist, -1, <int32_t>min(reach + 2, <double>INT32_MAX))


cdef void filter_shortlisted(Search* search, const Candidates* shortlist) noexcept nogil:
    cdef int32_t spots[LEAF_SPOTS + LANES]
    cdef int32_t masks[LEAF_SPOTS + LANES]
    cdef intp done = 0, count, i
    while done < shortlist.count:
        count = min(shortlist.count - done, <intp>LEAF_SPOTS)
        for i in range(count):
            spots[i], masks[i] = shortlist.spots[done + i], 1
        if charge(search.meter, refine_work(&search.index.space, count)):
            filter_blocks(search, spots, masks, count)
        done += count


cdef void refine_best(Search* search, Candidates* shortlist) noexcept nogil:
    """As many as the heap lacks. Few of them will lose, so a filter would only read them twice."""
    cdef Candidates* buffer = &search.candidates
    cdef intp count = shortlist.count, best = min(count, search.goal.k - search.result.heap.size), i
    cdef intp waiting = buffer.count  # clipped rows, which have been filtered
    if best == 0 or not candidates_reserve(buffer, waiting + count, search.meter):
        return
    memcpy(buffer.keys + waiting, shortlist.keys, count * sizeof(int32_t))
    memcpy(buffer.spots + waiting, shortlist.spots, count * sizeof(int32_t))
    sort_by_key(buffer, waiting, count, BLUR, search.meter)
    if search.meter.status != OK:
        return
    shortlist.count = count - best
    for i in range(shortlist.count):
        shortlist.keys[i] = buffer.sorted_keys[waiting + best + i] & ~BLUR
        shortlist.spots[i] = buffer.sorted_spots[waiting + best + i]
    buffer.chosen, buffer.count = buffer.sorted_spots + waiting, best
    refine_chosen(&search, 1)
    lower_to_bound(search)
    buffer.count = waiting
    keep_between(buffer, -1, search.thresholds.passing + 1)


cdef void empty_shortlist(
    const Patch* patch, const CodedQuery* query, Search* search, Candidates* shortlist
) noexcept nogil:
    """The best go first, since their distances give a threshold that spares many of the others."""
    refine_best(search, shortlist)
    drop_out_of_reach(patch, query, search, shortlist)
    filter_shortlisted(search, shortlist)
    shortlist.count, shortlist.limit = 0, search.goal.k


cdef void tighten_by_codes(
    const Patch* patch, const CodedQuery* query, Search* search, Candidates* shortlist
) noexcept nogil:
    cdef const Bounds* bounds = &search.index.space.bounds
    cdef int32_t kth = bound_on_kth(shortlist, search.goal.k)
    cdef double steps = sqrt(kth) if patch.norm == EUCLIDEAN else kth, norm
    if kth < INT32_MAX:
        steps += patch.residual + query.rounding.residual + query.rounding.overshoot
        steps += overshoot_error(query.rounding.overshoot, QUAD * patch.quads)
        norm = steps * patch.step * bounds.unit + bounds.slack
        search.thresholds.passing = min(
            search.thresholds.passing, threshold_for_norm(bounds, search.thresholds.margin.slack, norm)
        )
        drop_out_of_reach(patch, query, search, shortlist)
    if 4 * shortlist.count > 3 * shortlist.room:
        empty_shortlist(patch, query, search, shortlist)
    shortlist.limit = min(
        max(shortlist.count, search.goal.k) + max(search.goal.k, shortlist.count) // 2 + 1, shortlist.room
    )


cdef inline void add_to_shortlist(
    const Patch* patch, const CodedQuery* query, Search* search, Candidates* shortlist, intp start, unsigned lanes,
    vi scores,
) noexcept nogil:
    """A bias has dropped its last bit, so a coded distance is what the score gives, or one more."""
    cdef vi keys = vi_sub(vi_splat(<int32_t>(query.own_part + 2 * query.total + 1)), vi_add(scores, scores))
    if search.goal.hidden != NULL:
        lanes = visible_lanes(search.goal.hidden, search.index, start, lanes)
    shortlist.count = append_lanes(shortlist, shortlist.count, keys, vi_add(vi_splat(start), vi_lanes()), lanes)
    if shortlist.count >= shortlist.room:
        tighten_by_codes(patch, query, search, shortlist)
