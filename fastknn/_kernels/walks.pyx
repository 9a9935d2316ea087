# Many walks. Queries run in the order of their home leaves, so that each finds its nodes and points in the cache.

cdef enum:
    SMALLEST_SORTED_BATCH = 64
    PREFETCH_AHEAD = 8

cdef int64_t OCTAVE = 1LL << 52
cdef int64_t G2 = int(os.environ.get("G2", 2))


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


cdef struct Forecast:
    # The k-th distance of the next query, from those before it. Logarithms are taken as the bits of a double.
    int64_t level
    int64_t latest  # enters `level` one query late, so that a walk need not wait for the one before it
    int64_t margin  # moves until one guess in GUESSES_PER_MISS is too small


cdef inline int64_t logarithm(double value) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline double exponential(int64_t bits) noexcept nogil:
    cdef double value
    bits = min(bits, logarithm(INFINITY))
    memcpy(&value, &bits, 8)
    return value


cdef inline int walk_once(Search* search, intp home, double bound, bint bound_is_close) except -1 nogil:
    search_start(search, bound, bound_is_close)
    return follow(search, Route(home, NULL, NULL, 0))


cdef int walk_with_guess(Search* search, intp home, double bound, Forecast* forecast) except -1 nogil:
    """Search within a guessed bound first: with a threshold that stands still, a walk is several times cheaper.

    If k points are within the guess, they are the k nearest. Otherwise the search starts over.
    """
    cdef int64_t step = OCTAVE // 64, guess = forecast.level + forecast.margin
    cdef Heap* heap = &search.heap
    cdef double reach
    cdef int attempt
    for attempt in range(3):
        reach = min(bound, exponential(guess)) if attempt < 2 and forecast.latest else bound
        walk_once(search, home, reach, attempt < 2 and forecast.latest)
        if reach == bound or heap.size + search.candidates.count >= heap.k:
            search_finish(search)
            if reach == bound or heap.size == heap.k:
                break
        guess += forecast.margin + step
    forecast.margin = max(0, min(forecast.margin + (step if attempt else -<int64_t>(step / MISS)), 2 * OCTAVE))
    forecast.level += (forecast.latest - forecast.level) // G2
    if heap.size == heap.k and heap.items[heap.k - 1].distance > 0:
        forecast.latest = logarithm(heap.items[heap.k - 1].distance)
        forecast.level = forecast.level or forecast.latest
    return 0


cdef int walk_range(
    const Batch* batch, Search* search, intp start, intp count, Visit* visits, BlockWriter writer
) except -1 nogil:
    cdef Forecast forecast = Forecast(0, 0, OCTAVE // 4)
    cdef bint guesses = visits != NULL and batch.goal == NEAREST and batch.k >= G1
    cdef int32_t home
    cdef intp query, i
    if visits != NULL:
        sort_by_home(&search.tree, batch, start, count, visits)
    for i in range(count):
        if visits == NULL:
            query = start + i
            find_homes(&search.tree, &batch.queries, query, 1, &home)
        else:
            query, home = start + visits[i].query, visits[i].home
            prefetch_query(batch, start + visits[min(i + PREFETCH_AHEAD, count - 1)].query)
        if guesses:
            walk_with_guess(search, home, aim(batch, search, query), &forecast)
        else:
            walk_once(search, home, aim(batch, search, query), False)
            search_finish(search)
        write_result(batch, search, writer)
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
