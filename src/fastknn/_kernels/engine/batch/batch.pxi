# A batch of queries, the memory that running one needs, and the first and last step of each of its searches.
#
# Uses: space/metric, space/query, tree/nodes, search/search, batch/sinks, batch/codes

cdef enum:
    QUERY_WORK = 1024  # what any search costs
    MOST_SEGMENTS = 8
    SINK_BUFFERS = 12


cdef struct Segment:
    Index index
    const Codebook* codes  # or NULL


cdef struct Batch:
    Goal goal
    const Metric* metric
    const Segment* segments  # the largest first
    intp segment_count
    bint scans  # or else walks
    intp share  # of the rows, which a scan takes out of `shares`
    intp shares  # or 0 for all
    const Matrix* stream  # if not NULL, working coordinates that are scanned in place of the segments
    intp stream_start  # their first row
    bint stream_by_row
    Matrix queries
    intp first  # the place of the first of them in the whole job
    const int32_t* numbers  # of the results, from `first` on; or NULL if they count up
    bint are_stored  # whether the queries are the first segment's points, and their numbers its rows
    bint are_embedded  # whether they are in working coordinates already
    const double* bounds  # by number
    intp bound_step  # 0 if one serves all


cdef struct Workspace:
    # It starts zeroed, serves one thread, and keeps its memory from batch to batch.
    Meter meter
    Buffer searches
    intp search_count
    Buffer embedded
    Buffer listed
    Buffer ordered
    Buffer splits
    Buffer visits
    Buffer scratch
    Lists lists
    Buffer for_sink[SINK_BUFFERS]


cdef inline Search* open_searches(Workspace* workspace, const Batch* batch, intp count) noexcept nogil:
    """NULL on failure."""
    cdef Search* searches = <Search*>reserve(&workspace.searches, count * sizeof(Search), &workspace.meter)
    cdef intp i
    if searches == NULL:
        return NULL
    if count > workspace.search_count:
        memset(searches + workspace.search_count, 0, (count - workspace.search_count) * sizeof(Search))
        workspace.search_count = count
    for i in range(count):
        if not search_open(searches + i, &batch.goal, batch.metric.d, &workspace.meter):
            return NULL
    return searches


cdef void workspace_free(Workspace* workspace) noexcept nogil:
    cdef intp i
    for i in range(workspace.search_count):
        search_free(<Search*>workspace.searches.data + i)
    for i in range(SINK_BUFFERS):
        free(workspace.for_sink[i].data)
    free(workspace.searches.data)
    free(workspace.embedded.data)
    free(workspace.listed.data)
    free(workspace.ordered.data)
    free(workspace.splits.data)
    free(workspace.visits.data)
    free(workspace.scratch.data)
    free(workspace.lists.distances.data)
    free(workspace.lists.rows.data)
    memset(workspace, 0, sizeof(Workspace))


cdef inline intp workspace_bytes(const Workspace* workspace) noexcept nogil:
    cdef intp total = workspace.embedded.size + workspace.visits.size + workspace.scratch.size, i
    total += workspace.listed.size + workspace.ordered.size + workspace.splits.size
    total += workspace.lists.distances.size + workspace.lists.rows.size
    for i in range(workspace.search_count):
        total += search_bytes(<Search*>workspace.searches.data + i)
    for i in range(SINK_BUFFERS):
        total += workspace.for_sink[i].size
    return total


cdef inline intp number_of(const Batch* batch, intp query) noexcept nogil:
    return batch.first + query if batch.numbers == NULL else batch.numbers[batch.first + query]


cdef inline void name_query(const Batch* batch, Search* search, intp query) noexcept nogil:
    search.query.number = number_of(batch, query)
    search.query.own_row = search.query.number if batch.are_stored else -1
    search.query.first_spot = batch.first + query + 1 if batch.are_stored and batch.goal.bins != NULL else 0
    search.query.max_distance = batch.bounds[search.query.number * batch.bound_step]


cdef inline void aim(const Batch* batch, Search* search, intp query) noexcept nogil:
    cdef bint is_finite
    name_query(batch, search, query)
    if batch.queries.d == 3:  # a constant unrolls the loop
        is_finite = query_read(&search.query, &batch.queries, query, 3)
    else:
        is_finite = query_read(&search.query, &batch.queries, query, batch.queries.d)
    if not is_finite:
        search.query.max_distance = -1
        if not batch.metric.skips_missing:
            fail(search.meter, BAD_POINT)


cdef inline void deliver(Search* search, Sink* sink) noexcept nogil:
    """Without a sink, only the work of the search counts."""
    cdef Answer answer
    if sink != NULL and charge(search.meter, QUERY_WORK):
        answer = search.goal.collector.finish(search)
        if search.meter.status == OK:
            sink.take(sink, search.query.number, answer, search.meter)
