# The scan. A group of queries passes over the points one panel at a time, while the panel's codes stay in the cache.
# The lanes that the codes cannot rule out go to the same filter and collectors as a leaf of the tree.

cdef enum:
    PANEL_BLOCKS = 256  # at most
    PANEL_BYTES = 192 * 1024
    GROUP_QUERIES = 512  # at most
    GROUP_HITS = 1 << 23  # the most that a group's searches may hold, should every row be a hit


cdef struct Panel:
    intp first  # in scan order
    intp count
    int32_t starts[PANEL_BLOCKS + LANES]
    int32_t live[PANEL_BLOCKS + LANES]


cdef struct Group:
    Search* searches
    CodedQuery* coded
    int32_t* codes  # scratch for one query
    intp count


cdef inline void test_tiles(
    const Codebook* book, Norm norm, const Panel* panel, const int32_t* quads, const int32_t* limits, int query_count,
    int32_t* masks,
) noexcept nogil:
    cdef Codebook local = book[0]  # so that writing the masks is known not to change it
    cdef intp block = 0, first = panel.first, count = panel.count
    while block < count:
        test_tile(&local, norm, first + block, quads, limits, query_count, masks + block, PANEL_BLOCKS)
        block += TILE_BLOCKS


cdef inline void test_by_norm(
    const Codebook* book, const Panel* panel, const int32_t* quads, const int32_t* limits, int query_count,
    int32_t* masks,
) noexcept nogil:
    if book.norm == EUCLIDEAN:
        test_tiles(book, EUCLIDEAN, panel, quads, limits, query_count, masks)
    elif book.norm == MANHATTAN:
        test_tiles(book, MANHATTAN, panel, quads, limits, query_count, masks)
    else:
        test_tiles(book, CHEBYSHEV, panel, quads, limits, query_count, masks)


cdef void test_panel(
    const Codebook* book, const Panel* panel, const int32_t* quads, const int32_t* limits, int query_count,
    int32_t* masks,
) noexcept nogil:
    if query_count == TILE_QUERIES:
        test_by_norm(book, panel, quads, limits, TILE_QUERIES, masks)
    else:
        test_by_norm(book, panel, quads, limits, 1, masks)


cdef inline int sift_survivors(Search* search, const Panel* panel, const int32_t* masks) except -1 nogil:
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
    follow(&search, count, starts, lanes)
    # A block of codes is about as much work as one point, and a block that survives as much as sixteen, or more.
    return charge(search.meter, (panel.count + 8 * count) * refine_work(search, 1) // 2)


cdef int scan_panel(const Codebook* book, const Panel* panel, Group* group) except -1 nogil:
    cdef int32_t masks[TILE_QUERIES * PANEL_BLOCKS]
    cdef int32_t limits[TILE_QUERIES]
    cdef intp first = 0, q
    cdef int together
    if book == NULL:
        for q in range(group.count):
            sift_survivors(group.searches + q, panel, panel.live)
        return 0
    while first < group.count:
        together = TILE_QUERIES if group.count - first >= TILE_QUERIES else 1
        for q in range(together):
            limits[q] = code_limit(book, group.coded + first + q, group.searches + first + q)
        test_panel(book, panel, group.coded[first].quads, limits, together, masks)
        for q in range(together):
            sift_survivors(group.searches + first + q, panel, masks + q * PANEL_BLOCKS)
        first += together
    return 0


cdef int scan_group(
    const Batch* batch, const Codebook* book, Group* group, intp start, BlockWriter writer
) except -1 nogil:
    cdef const Matrix* points = &group.searches.space.points
    cdef intp blocks = vectors_for(points.n), stride = block_stride(blocks), block = 0, i
    cdef intp widest = max(4, min(PANEL_BYTES // (4 * LANES * points.d) * 4, <intp>PANEL_BLOCKS))
    cdef Search* search
    cdef Panel panel
    for i in range(group.count):
        aim(batch, group.searches + i, start + i)
        search_start(group.searches + i, INFINITY)
        if book != NULL:
            encode_query(book, group.searches[i].query, group.codes, group.coded + i)
    panel.first = 0
    while panel.first < blocks:
        # Panels double, so that each is tested against a threshold that about as many rows have tightened.
        panel.count = min(widest, max(4, panel.first) if batch.goal == NEAREST else widest, blocks - panel.first)
        for i in range(panel.count):
            panel.starts[i], panel.live[i] = block * LANES, first_lanes(points.n - block * LANES)
            block = block + stride if block + stride < blocks else block + stride - blocks
        vi_store(panel.live + panel.count, vi_splat(0))
        scan_panel(book, &panel, group)
        panel.first += panel.count
    for i in range(group.count):
        search = group.searches + i
        drain(&search, 1)
        write_result(batch, group.searches + i, writer)
    return 0


cdef int scan_queries(
    const Batch* batch, const Space* space, const Tree* tree, const Codebook* book, intp start, intp stop,
    BlockWriter writer,
) except -1:
    cdef bint bounded = batch.goal == COUNT or (batch.goal == NEAREST and not batch.keeps_ties)
    cdef intp held = 4 * (batch.k + space.points.d) + (0 if bounded else space.points.n // 2)
    # A large group shares each trip to memory among many queries; a small one keeps its own state in the cache.
    cdef intp room = TILE_QUERIES * max(4, space.points.n * space.points.d >> 16), i
    room = min(room, <intp>GROUP_QUERIES, stop - start, max(1, GROUP_HITS // held))
    cdef intp padded = vectors_for(space.points.d) * LANES
    cdef intp quads = 0 if book == NULL else book.quads
    cdef Meter meter = Meter(0, 0)
    cdef list owners = []
    cdef Group group
    group.searches = <Search*>allocate(
        owners, room * (sizeof(Search) + sizeof(CodedQuery) + quads * sizeof(int32_t)) + padded * sizeof(int32_t)
    )
    group.coded = <CodedQuery*>(group.searches + room)
    group.codes = <int32_t*>(group.coded + room)
    memset(group.searches, 0, room * sizeof(Search))
    try:
        with nogil:
            for i in range(room):
                open_for(batch, group.searches + i, space, tree, &meter)
                group.coded[i].quads = group.codes + padded + i * quads
            while start < stop:
                group.count = min(room, stop - start)
                scan_group(batch, book, &group, start, writer)
                start += room
    finally:
        for i in range(room):
            search_close(group.searches + i)
    return 0
