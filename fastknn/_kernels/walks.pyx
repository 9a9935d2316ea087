# Many walks. Queries run in the order of their home leaves, so that each finds its nodes and points in the cache.

cdef enum:
    SMALLEST_SORTED_BATCH = 64
    PREFETCH_AHEAD = 8


cdef struct Visit:
    int32_t query  # relative to the start of the range
    int32_t home


cdef int sort_by_home(const Tree* tree, const Batch* batch, intp start, intp count, Visit* visits) except -1 nogil:
    """A counting sort, on as many leading bits of the slot as the number of queries justifies."""
    cdef int32_t* homes = NULL
    cdef int32_t* places
    cdef int32_t total = 0
    cdef intp shift = 0, buckets = tree.node_count * LANES, close = 0, first = 0, i
    while buckets >> shift > 2 * count:
        shift += 1
    buckets = (buckets >> shift) + 1
    resize(&homes, (count + buckets) * sizeof(int32_t))
    while first < count:
        find_homes(tree, &batch.queries, start + first, min(count - first, <intp>DESCENTS), homes + first)
        first += DESCENTS
    for i in range(1, count):
        close += homes[i] >> 4 == homes[i - 1] >> 4
    if 4 * close > 3 * count:  # in spatial order already, which also keeps the results sequential
        for i in range(count):
            visits[i] = Visit(i, homes[i])
    else:
        places = homes + count
        memset(places, 0, buckets * sizeof(int32_t))
        for i in range(count):
            places[homes[i] >> shift] += 1
        for i in range(buckets):
            places[i], total = total, total + places[i]
        for i in range(count):
            visits[places[homes[i] >> shift]] = Visit(i, homes[i])
            places[homes[i] >> shift] += 1
    free(homes)
    return 0


cdef inline void prefetch_query(const Batch* batch, intp query) noexcept nogil:
    cdef intp first = result_number(batch, query) * batch.width, last = first + batch.width - 1
    prefetch(address(&batch.queries, query, 0))
    prefetch(address(&batch.queries, query, batch.queries.d - 1))
    if batch.distances != NULL:
        prefetch(batch.distances + first)
        prefetch(batch.indices + first)
        prefetch(batch.distances + last)
        prefetch(batch.indices + last)


cdef inline void walk_start(const Batch* batch, Search* search, intp query, int32_t* home) noexcept nogil:
    find_homes(&search.tree, &batch.queries, query, 1, home)
    start_query(batch, search, query)


cdef int walk_range(
    const Batch* batch, Search* search, intp start, intp count, Visit* visits, BlockWriter writer
) except -1 nogil:
    cdef int32_t home
    cdef intp i
    if visits != NULL:
        sort_by_home(&search.tree, batch, start, count, visits)
    for i in range(count):
        if visits == NULL:
            walk_start(batch, search, start + i, &home)
        else:
            prefetch_query(batch, start + visits[min(i + PREFETCH_AHEAD, count - 1)].query)
            start_query(batch, search, start + visits[i].query)
            home = visits[i].home
        follow(search, Route(home, NULL, NULL, 0))
        finish_query(batch, search, writer)
    return 0


cdef int walk_queries(
    const Batch* batch, const Space* space, const Tree* tree, intp start, intp stop, BlockWriter writer,
    Candidates* trace,
) except -1:
    cdef Meter meter = Meter(0, 0)
    cdef Visit* visits = NULL
    cdef Search search
    memset(&search, 0, sizeof(search))
    search.trace = trace
    try:
        open_for(batch, &search, space, tree, &meter)
        if stop - start >= SMALLEST_SORTED_BATCH:
            resize(&visits, (stop - start) * sizeof(Visit))
        if (stop - start) * batch.k * space.points.d > 64 or batch.goal != NEAREST:
            with nogil:
                walk_range(batch, &search, start, stop - start, visits, writer)
        else:  # shorter than giving up the GIL and taking it back
            walk_range(batch, &search, start, stop - start, visits, writer)
    finally:
        free(visits)
        search_close(&search)
    return 0
