# Running a batch by a scan. A group of queries passes over the points one panel at a time, while the panel's codes stay
# in the cache. The lanes that the codes cannot rule out go to the same filter and collectors as a leaf of the tree.
#
# Uses: space/refine, search/search, search/drain, search/dispatch, batch/sinks, batch/codes, batch/tiles, batch/batch

cdef enum:
    PANEL_BYTES = 192 * 1024
    GROUP_QUERIES = 512  # at most
    GROUP_HITS = 1 << 23  # the most that a group's searches may hold, should every row be a hit
    VALUES_PER_GROUP_TILE = 1 << 16  # a group has four queries for each so many stored coordinates


cdef struct Group:
    Search* searches
    CodedQuery* coded
    int32_t* codes  # scratch for one query
    intp count


cdef inline void filter_survivors(Search* search, const Panel* panel, const int32_t* masks) noexcept nogil:
    cdef int32_t starts[PANEL_BLOCKS + LANES]
    cdef int32_t lanes[PANEL_BLOCKS + LANES]
    cdef intp count = 0, v
    cdef unsigned any_lane
    cdef vi passed
    for v in range(vectors_for(panel.count)):
        passed = vi_and(vi_load(masks + v * LANES), vi_load(panel.live + v * LANES))
        any_lane = vi_less(vi_splat(0), passed)
        vi_pack(lanes + count, passed, any_lane)
        vi_pack(starts + count, vi_load(panel.starts + v * LANES), any_lane)
        count += lane_count(any_lane)
    filter_blocks(search, starts, lanes, count)
    # A block of codes is about as much work as one point, and a block that survives as much as sixteen, or more.
    spend(search, (panel.count + 8 * count) * refine_work(&search.index.space, 1) // 2)


cdef void scan_panel(const Codebook* book, const Panel* panel, Group* group) noexcept nogil:
    cdef int32_t masks[TILE_QUERIES * PANEL_BLOCKS]
    cdef int32_t limits[TILE_QUERIES]
    cdef intp first = 0, q
    cdef int together
    if book == NULL:
        for q in range(group.count):
            if group.searches.meter.status == OK:
                filter_survivors(group.searches + q, panel, panel.live)
        return
    while first < group.count and group.searches.meter.status == OK:
        together = TILE_QUERIES if group.count - first >= TILE_QUERIES else 1
        for q in range(together):
            limits[q] = code_limit(book, group.coded + first + q, group.searches + first + q)
        test_panel(book, panel, group.coded[first].quads, limits, together, masks)
        for q in range(together):
            filter_survivors(group.searches + first + q, panel, masks + q * PANEL_BLOCKS)
        first += together


cdef void scan_segment(const Segment* segment, Group* group) noexcept nogil:
    cdef const Matrix* points = &segment.index.space.points
    cdef const Codebook* book = segment.codes
    cdef intp blocks = vectors_for(points.n), stride = block_stride(blocks), block = 0, i
    cdef intp widest = max(4, min(PANEL_BYTES // (4 * LANES * points.d) * 4, <intp>PANEL_BLOCKS))
    cdef bint threshold_falls = group.searches.goal.k < ANY_NUMBER
    cdef Panel panel
    for i in range(group.count):
        search_enter(group.searches + i, &segment.index)
        if book != NULL and group.searches.meter.status == OK:
            encode_query(book, group.searches[i].query.point, group.codes, group.coded + i)
    panel.first = 0
    while panel.first < blocks and group.searches.meter.status == OK:
        # Panels double, so that each is tested against a threshold that about as many rows have tightened.
        panel.count = min(widest, max(4, panel.first) if threshold_falls else widest, blocks - panel.first)
        for i in range(panel.count):
            panel.starts[i], panel.live[i] = block * LANES, first_lanes(points.n - block * LANES)
            block = block + stride if block + stride < blocks else block + stride - blocks
        vi_store(panel.live + panel.count, vi_splat(0))
        scan_panel(book, &panel, group)
        panel.first += panel.count
    for i in range(group.count):
        if group.searches.meter.status == OK:
            drain_one(group.searches + i)


cdef intp scan_group_size(const Batch* batch) noexcept nogil:
    """A large group shares each trip to memory among many queries; a small one keeps its own state in the cache."""
    cdef intp n = batch.segments.index.space.points.n if batch.segment_count else 0, d = batch.metric.d
    cdef bint is_limited = batch.goal.k < ANY_NUMBER and not batch.goal.keeps_ties
    cdef intp held = 4 * d + (4 * batch.goal.k if is_limited else n // 2) * batch.goal.collector.keeps_neighbours
    cdef intp size = TILE_QUERIES * max(4, n * d // VALUES_PER_GROUP_TILE)
    return min(size, <intp>GROUP_QUERIES, batch.queries.n, max(<intp>TILE_QUERIES, GROUP_HITS // held))


cdef void scan_batch(const Batch* batch, Sink* sink, Workspace* workspace) noexcept nogil:
    cdef intp room = scan_group_size(batch), size = padded(batch.metric.d), start = 0, i
    cdef intp quads = (batch.metric.d + QUAD - 1) // QUAD
    cdef Group group
    group.searches = open_searches(workspace, batch, room)
    group.coded = <CodedQuery*>reserve(
        &workspace.scratch, room * sizeof(CodedQuery) + (size + room * quads) * sizeof(int32_t), &workspace.meter
    )
    while start < batch.queries.n and workspace.meter.status == OK:
        group.count, group.codes = min(room, batch.queries.n - start), <int32_t*>(group.coded + room)
        for i in range(group.count):
            group.coded[i].quads = group.codes + size + i * quads
            aim(batch, group.searches + i, start + i)
            search_begin(group.searches + i, INFINITY)
        for i in range(batch.segment_count):
            scan_segment(batch.segments + i, &group)
        for i in range(group.count):
            deliver(group.searches + i, sink)
        start += room
