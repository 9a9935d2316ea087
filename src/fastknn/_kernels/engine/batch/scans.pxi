# Running a batch by scans, a group of queries at a time.
#
# Uses: search/candidates, search/search, batch/sinks, batch/codes, batch/tiles, batch/projection, batch/shortlist,
#       batch/float_tiles, batch/batch, batch/scan, batch/stream

cdef enum:
    GROUP_QUERIES = 512  # at most
    GROUP_CODE_BYTES = 256 * 1024  # they stay in the cache beside a panel
    GROUP_HITS = 1 << 23  # the most that a group's searches may hold, should every row be a hit
    VALUES_PER_GROUP_TILE = 1 << 16  # a group has four queries for each so many stored coordinates


cdef intp scan_group_size(const Batch* batch) noexcept nogil:
    """A large group shares each trip to memory among many queries; a small one keeps its own state in the cache."""
    cdef intp n = batch.segments.index.space.points.n if batch.segment_count else 0, d = batch.metric.d
    cdef bint is_limited = batch.goal.k < ANY_NUMBER and not batch.goal.keeps_ties
    cdef intp kept = 2 * shortlist_room(&batch.goal, d) if is_limited else n // 2
    cdef intp held = 4 * d + kept * batch.goal.collector.keeps_neighbours
    cdef intp tiles = min(n * d // VALUES_PER_GROUP_TILE, GROUP_CODE_BYTES // (TILE_QUERIES * d))
    cdef intp size = max(<intp>BLIND_QUERIES, TILE_QUERIES * tiles)
    return min(size, <intp>GROUP_QUERIES, batch.queries.n, max(<intp>TILE_QUERIES, GROUP_HITS // held))


cdef bint open_group(Group* group, const Batch* batch, intp room, Workspace* workspace) noexcept nogil:
    cdef intp d = batch.metric.d, quads = (d + QUAD - 1) // QUAD, i
    cdef intp listed = shortlist_room(&batch.goal, d)
    cdef intp codes = 2 * padded(d) + MOST_PROJECTED_AXES  # one query's, then as bytes; or its projection's
    cdef intp per_search = 2 * sizeof(CodedQuery) + sizeof(Candidates) + 2 * sizeof(Search*)
    per_search += (quads + 2 * listed + MOST_PROJECTED_AXES // QUAD) * sizeof(int32_t)
    cdef intp size = sizeof(Scores) + sizeof(Blind) + blind_bytes(d) + room * per_search + codes * sizeof(int32_t)
    group.meter, group.searches = &workspace.meter, open_searches(workspace, batch, room)
    reserve(&workspace.scratch, CACHE_LINE + size, group.meter)
    if group.meter.status != OK:
        return False
    group.share, group.shares = batch.share, max(batch.shares, 1)
    group.scores = <Scores*>on_cache_line(workspace.scratch.data)
    group.blind = <Blind*>(group.scores + 1)
    blind_open(group.blind, d, <char*>(group.blind + 1))
    group.coded = <CodedQuery*>(<char*>(group.blind + 1) + blind_bytes(d))
    group.projected = group.coded + room
    group.shortlists = <Candidates*>(group.projected + room)
    group.entered = <Search**>(group.shortlists + room)
    group.members = group.entered + room
    group.codes = <int32_t*>(group.members + room)
    # These come last, so that `dot_rows` has room to read the last query in whole vectors.
    group.projected.quads = group.codes + codes + room * (quads + 2 * listed)
    for i in range(room):
        group.coded[i].quads = group.codes + codes + i * quads
        group.shortlists[i].keys = group.codes + codes + room * quads + 2 * i * listed
        group.shortlists[i].spots, group.shortlists[i].room = group.shortlists[i].keys + listed, listed - OVERREAD
    return True


cdef void scan_batch(const Batch* batch, Sink* sink, Workspace* workspace) noexcept nogil:
    cdef intp room = scan_group_size(batch), start = 0, i
    cdef Group group
    if not open_group(&group, batch, room, workspace):
        return
    while start < batch.queries.n and workspace.meter.status == OK:
        group.count = min(room, batch.queries.n - start)
        for i in range(group.count):
            aim(batch, group.searches + i, start + i)
            search_begin(group.searches + i, INFINITY)
        if batch.stream != NULL:
            scan_stream(batch, &group, &workspace.visits)
        for i in range(batch.segment_count):
            scan_segment(batch.segments + i, &group)
        for i in range(group.count):
            deliver(group.searches + i, sink)
        start += room
