# Most rows that pass a scan's falling threshold are beaten later on. So they wait in a shortlist, under the distance of
# their codes, and the k-th of those lowers the threshold. Only what is left at the end is read in floats.
#
# Uses: space/metric, space/bounds, space/refine, tree/nodes, search/candidates, search/search, search/dispatch,
#       batch/codes, batch/tiles

cdef enum:
    SHORTLIST_PER_NEIGHBOUR = 12  # the pads of the codes admit several rows for each that is wanted
    SPARE_SHORTLIST = 256


cdef inline intp shortlist_room(const Goal* goal) noexcept nogil:
    return padded(SHORTLIST_PER_NEIGHBOUR * goal.k + SPARE_SHORTLIST) + OVERREAD if goal.k < ANY_NUMBER else 0


cdef inline bint can_shortlist(const Patch* patch, const Search* search) noexcept nogil:
    cdef bint bounds_above = patch.norm == search.index.space.metric.norm and patch.norm != CHEBYSHEV
    return bounds_above and search.goal.k < ANY_NUMBER and search.thresholds.margin.offset == 0


cdef inline void drop_out_of_reach(
    const Patch* patch, const CodedQuery* query, const Search* search, Candidates* shortlist, int32_t below
) noexcept nogil:
    cdef double reach = code_reach(patch, query, steps_to_threshold(patch, search))
    keep_between(shortlist, below, <int32_t>min(reach + 2, <double>INT32_MAX))


cdef void filter_shortlisted(Search* search, const Candidates* shortlist, int32_t above) noexcept nogil:
    """Those whose coded distances are below a value."""
    cdef int32_t spots[2 * LANES]
    cdef int32_t masks[2 * LANES]
    cdef unsigned lanes
    cdef intp v
    for v in range(vectors_for(shortlist.count)):
        vi_store(masks, vi_splat(1))
        lanes = vi_less(vi_load(shortlist.keys + v * LANES), vi_splat(above)) & first_lanes(shortlist.count - v * LANES)
        vi_pack(spots, vi_load(shortlist.spots + v * LANES), lanes)
        if charge(search.meter, refine_work(&search.index.space, lane_count(lanes))):
            filter_blocks(search, spots, masks, lane_count(lanes))


cdef void empty_shortlist(
    const Patch* patch, const CodedQuery* query, Search* search, Candidates* shortlist
) noexcept nogil:
    """The best k go first, since their keys give a threshold that spares many of the others."""
    cdef int32_t kth
    if shortlist.count > search.goal.k + LANES // 2:
        kth = bound_on_kth(shortlist, search.goal.k)
        filter_shortlisted(search, shortlist, kth)
        if search.candidates.count:
            search.goal.collector.make_room(search)
        drop_out_of_reach(patch, query, search, shortlist, kth - 1)
    filter_shortlisted(search, shortlist, INT32_MAX)
    shortlist.count, shortlist.limit = 0, search.goal.k


cdef void tighten_by_codes(
    const Patch* patch, const CodedQuery* query, Search* search, Candidates* shortlist
) noexcept nogil:
    cdef const Bounds* bounds = &search.index.space.bounds
    cdef int32_t kth = bound_on_kth(shortlist, search.goal.k)
    cdef double steps = sqrt(kth) if patch.norm == EUCLIDEAN else kth
    if kth < INT32_MAX:
        steps += patch.residual + query.rounding.residual + query.rounding.overshoot
        steps += overshoot_error(query.rounding.overshoot, QUAD * patch.quads)
        search.thresholds.passing = min(
            search.thresholds.passing,
            threshold_for_norm(bounds, search.thresholds.margin.slack, steps * patch.step * bounds.unit),
        )
        drop_out_of_reach(patch, query, search, shortlist, -1)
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
