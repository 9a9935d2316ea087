# The scan of one index. A group of queries passes over the points one panel at a time, while the panel's codes stay
# in the cache. The lanes that the codes cannot rule out go to the same filter and collectors as a leaf of the tree.
#
# Uses: space/metric, space/bounds, space/points, space/refine, tree/nodes, tree/homes, tree/boxes, search/candidates,
#       search/search, search/drain, search/walk, search/dispatch, batch/codes, batch/tiles, batch/projection,
#       batch/shortlist, batch/float_tiles, batch/batch

cdef enum:
    PANEL_BYTES = 192 * 1024
    PROJECTED_PANEL_BYTES = 384 * 1024  # of which each query reads little
    SPARE_PROJECTIONS = 3  # a panel gives them up once so many more have failed than paid
    FEWEST_BLIND = 3  # queries; a float tile costs about as much as the keys of two
    FEWEST_UNCODED_BLIND = 4  # or of three, where every row is read in order
    SETTLED_BLOCKS = 16  # before so many, rows pass because the threshold is still loose

cdef double BLIND_SHARE = 1.0 / 8


cdef struct Group:
    Search* searches
    intp count
    Search** entered  # the present index
    intp entered_count
    Search** members  # of those, the ones that scan the present patch
    intp member_count
    CodedQuery* coded  # for each member
    CodedQuery* projected  # likewise
    Candidates* shortlists  # likewise
    const Projection* projection  # of the present patch, or NULL
    Scores* scores
    int32_t* codes  # scratch for one query
    Blind* blind
    intp share
    intp shares
    Meter* meter


cdef struct Survivors:
    # The blocks of a panel in which any lane has passed.
    intp count
    int32_t places[PANEL_BLOCKS + LANES]
    int32_t lanes[PANEL_BLOCKS + LANES]


cdef inline void list_survivors(const Panel* panel, const int32_t* masks, Survivors* survivors) noexcept nogil:
    cdef intp count = 0, v
    cdef unsigned any_lane
    cdef vi passed
    for v in range(vectors_for(panel.count)):
        passed = vi_and(vi_load(masks + v * LANES), vi_load(panel.live + v * LANES))
        any_lane = vi_less(vi_splat(0), passed)
        vi_pack(survivors.lanes + count, passed, any_lane)
        vi_pack(survivors.places + count, vi_add(vi_splat(v * LANES), vi_lanes()), any_lane)
        count += lane_count(any_lane)
    survivors.count = count


cdef void filter_survivors(Search* search, const Panel* panel, Survivors* survivors) noexcept nogil:
    cdef int32_t starts[PANEL_BLOCKS + LANES]
    cdef intp i
    for i in range(survivors.count):
        starts[i] = panel.starts[survivors.places[i]]
    if charge(search.meter, 4 * survivors.count * refine_work(&search.index.space, 1)):
        filter_blocks(search, starts, survivors.lanes, survivors.count)


cdef inline void filter_masked(Search* search, const Panel* panel, const int32_t* masks) noexcept nogil:
    cdef Survivors survivors
    list_survivors(panel, masks, &survivors)
    filter_survivors(search, panel, &survivors)


cdef inline void shortlist_survivors(
    const Patch* patch, const Panel* panel, Group* group, intp member, const vi* scores, Survivors* survivors
) noexcept nogil:
    """Leaves only the clipped ones, whose codes set no upper bound."""
    cdef Search* search = group.members[member]
    cdef Candidates* shortlist = group.shortlists + member
    cdef intp kept = 0, place, i
    cdef unsigned lanes, clipped
    for i in range(survivors.count):
        place, lanes = survivors.places[i], survivors.lanes[i]
        clipped = lanes & patch.clipped[panel.first + place]
        add_to_shortlist(
            patch, group.coded + member, search, shortlist, panel.starts[place], lanes ^ clipped, scores[place]
        )
        survivors.places[kept], survivors.lanes[kept] = place, clipped
        kept += clipped != 0
    survivors.count = kept
    if shortlist.count >= shortlist.limit:
        tighten_by_codes(patch, group.coded + member, search, shortlist)


cdef inline bint is_blind(
    const Patch* patch, const Panel* panel, const Search* search, const Survivors* survivors
) noexcept nogil:
    """Whether so many rows pass, beyond the share that the threshold must admit, that a float tile is cheaper."""
    cdef intp passed = 0, i
    if patch.norm != EUCLIDEAN or 4 * survivors.count < 3 * panel.count or panel.done < SETTLED_BLOCKS:
        return False
    for i in range(survivors.count):
        passed += lane_count(survivors.lanes[i])
    cdef double admitted = shortlist_room(&search.goal, QUAD * patch.quads) / <double>(LANES * panel.done)
    return passed > (BLIND_SHARE + admitted) * LANES * panel.count


cdef void scan_for_the_blind(const Patch* patch, const Panel* panel, Group* group) noexcept nogil:
    cdef Blind* blind = group.blind
    cdef intp i
    if blind.count >= FEWEST_BLIND:
        test_float_tiles(patch, panel, blind)
        group.meter.float_tiles += 1
    for i in range(blind.count):
        filter_masked(blind.searches[i], panel, blind.masks + i * PANEL_BLOCKS)
    blind.count = 0


cdef inline void take_scores(const Patch* patch, const Panel* panel, Group* group, intp member, intp q) noexcept nogil:
    cdef Search* search = group.members[member]
    cdef Blind* blind = group.blind
    cdef Survivors survivors
    list_survivors(panel, group.scores.masks[q], &survivors)
    if is_blind(patch, panel, search, &survivors):
        memcpy(blind.masks + blind.count * PANEL_BLOCKS, group.scores.masks[q], panel.count * sizeof(int32_t))
        blind.searches[blind.count] = search
        blind.count += 1
        if blind.count == BLIND_QUERIES:
            scan_for_the_blind(patch, panel, group)
        return
    if can_shortlist(patch, search):
        shortlist_survivors(patch, panel, group, member, group.scores.of_blocks[q], &survivors)
    if survivors.count:
        filter_survivors(search, panel, &survivors)


cdef void scan_panel(const Patch* patch, const Panel* panel, Group* group) noexcept nogil:
    cdef double steps[TILE_QUERIES]
    cdef intp first = 0, credit = 0 if group.projection == NULL else SPARE_PROJECTIONS, q
    cdef int together
    # A block of codes is about as much work as one point.
    while first < group.member_count and charge(group.meter, panel.count * QUAD * patch.quads * TILE_QUERIES):
        together = TILE_QUERIES if group.member_count - first >= TILE_QUERIES else 1
        for q in range(together):
            steps[q] = steps_to_threshold(patch, group.members[first + q])
        if credit > 0 and test_by_projection(
            patch, group.projection, panel, group.coded + first, group.projected + first, steps, together, group.scores
        ):
            group.meter.projected += 1
            credit += 1
        else:
            credit -= 1
            test_queries(patch, panel, group.coded + first, steps, together, group.scores)
        for q in range(together):
            take_scores(patch, panel, group, first + q, q)
        first += together
    scan_for_the_blind(patch, panel, group)


cdef void scan_patch(const Patch* patch, Group* group, bint thresholds_fall) noexcept nogil:
    cdef intp d = group.members[0].index.space.points.d, stop = patch.stop, block, i
    if patch.is_run and offer_copies(group.members[0], patch.start, stop):  # what holds for one holds for all
        for i in range(1, group.member_count):
            offer_copies(group.members[i], patch.start, stop)
        return
    if patch.is_run:
        stop = end_of_copies(group.members[0], patch.start, stop)
    cdef intp blocks = vectors_for(stop - patch.start), stride = block_stride(blocks) if patch.has_codes else 1
    cdef intp panel_bytes = PANEL_BYTES if group.projection == NULL else PROJECTED_PANEL_BYTES
    cdef intp widest = max(4, min(panel_bytes // (4 * LANES * d) * 4, <intp>PANEL_BLOCKS))
    cdef bint takes_tiles = patch.has_cube and patch.norm == EUCLIDEAN and d >= LANES
    takes_tiles &= FEWEST_UNCODED_BLIND <= group.member_count <= BLIND_QUERIES
    if patch.has_codes:
        forget_queries(group.blind)
    cdef Panel panel
    for i in range(group.member_count if patch.has_codes else 0):
        encode_query(patch, group.members[i].query.origin, group.codes, group.coded + i)
        if group.projection != NULL:
            group.projected[i].quads = group.projected.quads + i * group.projection.patch.quads
            project_query(patch, group.projection, group.codes, group.projected + i)
        group.shortlists[i].count, group.shortlists[i].limit = 0, group.members[i].goal.k
    # A share is whole tiles.
    cdef intp tiles = tiles_for(stop - patch.start), first = tiles * group.share // group.shares * TILE_BLOCKS
    cdef intp last = min(tiles * (group.share + 1) // group.shares * TILE_BLOCKS, blocks)
    panel.first, block = first, first * stride % blocks
    while panel.first < last and group.meter.status == OK:
        panel.done = panel.first - first
        # Panels double, so that each is tested against a threshold that about as many rows have tightened.
        panel.count = min(widest, max(4, panel.done) if thresholds_fall else widest, last - panel.first)
        for i in range(panel.count):
            panel.starts[i] = patch.start + block * LANES
            panel.live[i] = first_lanes(stop - panel.starts[i]) & present_from(group.members[0].index, panel.starts[i])
            block = block + stride if block + stride < blocks else block + stride - blocks
        vi_store(panel.live + panel.count, vi_splat(0))
        if patch.has_codes:
            scan_panel(patch, &panel, group)
        elif takes_tiles:
            memcpy(group.blind.searches, group.members, group.member_count * sizeof(Search*))
            group.blind.count = group.member_count
            scan_for_the_blind(patch, &panel, group)
        else:
            for i in range(group.member_count):
                filter_masked(group.members[i], &panel, panel.live)
        panel.first += panel.count
    for i in range(group.member_count if patch.has_codes else 0):
        if group.shortlists[i].count and group.meter.status == OK:
            empty_shortlist(patch, group.coded + i, group.members[i], group.shortlists + i)
            drain_one(group.members[i])  # while those rows are in the cache
            lower_to_bound(group.members[i])


cdef inline bint reaches(const Search* search, const Patch* patch) noexcept nogil:
    cdef const Space* space = &search.index.space
    cdef double gap = gap_to_box(patch.lows, patch.highs, search.query.origin, space.scales, space.points.d)
    return not is_beyond(space.bounds.squares, gap, search.thresholds.passing)


cdef void scan_patches(const Codebook* book, Group* group, bint at_home) noexcept nogil:
    """Each search takes its home patch first, for a threshold by which it can then pass over others."""
    cdef const Patch* patch
    cdef Search* search
    cdef intp place, i
    for place in range(book.count):
        patch, group.member_count, group.projection = book.patches + place, 0, NULL
        if book.projections != NULL and book.projections[place].patch != NULL:
            group.projection = book.projections + place
        for i in range(group.entered_count):
            search = group.entered[i]
            if (patch.start <= search.walk.home < patch.stop) == at_home and (at_home or reaches(search, patch)):
                group.members[group.member_count] = search
                group.member_count += 1
        if group.member_count and group.meter.status == OK:
            scan_patch(patch, group, group.searches.goal.k < ANY_NUMBER)


cdef void scan_segment(const Segment* segment, Group* group) noexcept nogil:
    cdef const Index* index = &segment.index
    cdef Patch whole
    cdef Codebook book = Codebook(&whole, 1, NULL)
    cdef Search* search
    cdef intp slot, i
    if segment.codes == NULL:
        memset(&whole, 0, sizeof(Patch))
        whole.stop = index.space.points.n
    else:
        book = segment.codes[0]
    group.entered_count = 0
    for i in range(group.count):
        search = group.entered[group.entered_count] = group.searches + i
        group.entered_count += search_enter(search, index)
        search.walk.home = 0  # in a scan, a spot
        if book.count > 1:
            slot = home_of(index, &search.query)
            search.walk.home = index.tree.nodes[node_of(slot)].starts[lane_of(slot)]
    scan_patches(&book, group, True)
    if book.count > 1:
        scan_patches(&book, group, False)
    for i in range(group.entered_count):
        if group.meter.status == OK:
            drain_one(group.entered[i])
