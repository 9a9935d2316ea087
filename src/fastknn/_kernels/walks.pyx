# Many walks. Queries run in the order of their home leaves, so that each finds its nodes and points in the cache.

cdef enum:
    SMALLEST_SORTED_BATCH = 64
    STRETCH = 512  # queries
    GROUP = 8  # queries that walk in step
    LARGEST_GROUPED_K = 128
    STACK_CANDIDATES = 256
    GUESSES = 2
    HITS_PER_MISS = 8

cdef int64_t OCTAVE = 1LL << 52  # doubles a float64 when added to its bits
cdef int64_t MARGIN_STEP = OCTAVE // 128


cdef struct Visit:
    int32_t query  # relative to the start of the range
    int32_t home


cdef int sort_by_home(const Tree* tree, const Batch* batch, intp start, intp count, Visit* visits) except -1 nogil:
    """A counting sort, on as many leading bits of the slot as the number of queries justifies.

    Returns 0 if they were in spatial order already, which is then kept so that results are written in sequence.
    """
    cdef int64_t* coordinates = NULL
    cdef int32_t* homes
    cdef int32_t* places
    cdef int32_t total = 0
    cdef intp shift = 0, buckets = tree.node_count * LANES, close = 0, first, i
    while buckets >> shift > 2 * count:
        shift += 1
    buckets = (buckets >> shift) + 1
    resize(&coordinates, LANES * batch.queries.d * sizeof(int64_t) + (count + buckets) * sizeof(int32_t))
    homes = <int32_t*>(coordinates + LANES * batch.queries.d)
    for i in range(vectors_for(count)):
        first = min(i * LANES, count - LANES)
        find_homes(tree, &batch.queries, start + first, LANES, coordinates, homes + first)
    for i in range(1, count):
        close += homes[i] >> 4 == homes[i - 1] >> 4
    cdef bint sorts = 4 * close <= count
    if not sorts:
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
    free(coordinates)
    return sorts


cdef void list_stored(
    const Tree* tree, const Batch* batch, intp start, intp count, Visit* visits, int64_t* coordinates
) noexcept nogil:
    """The stored points are in order, and need one descent a leaf."""
    cdef int32_t home = 0
    cdef intp leaf_stop = 0, i
    for i in range(count):
        if start + i >= leaf_stop:
            find_homes(tree, &batch.queries, start + i, 1, coordinates, &home)
            leaf_stop = tree.nodes[home >> 4].starts[(home & (LANES - 1)) + 1]
        visits[i] = Visit(i, home)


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
    # The k-th distance of the next queries, from those before them. Logarithms are taken as the bits of a double.
    int64_t level  # 0 until there is one
    int64_t margin  # moves until HITS_PER_MISS guesses hold for each that is too small


cdef inline void learn(Forecast* forecast, const Heap* heap) noexcept nogil:
    cdef int64_t latest = double_bits(heap.items[heap.k - 1].distance) if heap.size == heap.k else 0
    if latest:
        forecast.level += (latest - forecast.level) >> 2 if forecast.level else latest


cdef int walk_group(Search** group, intp count, Forecast* forecast) except -1 nogil:
    """Run aimed searches. With a forecast, each first tries a guessed bound, since a walk whose threshold stands still
    is much cheaper. If k points are within the guess they are the k nearest; otherwise that search starts over."""
    cdef Search* unfinished[GROUP]
    cdef Search* search
    cdef intp left = count, attempt = 1 if forecast != NULL and forecast.level else GUESSES + 1, kept, i
    cdef double guess
    for i in range(count):
        unfinished[i] = group[i]
    while left:
        guess = INFINITY
        if attempt <= GUESSES:
            guess = bits_double(min(forecast.level + attempt * forecast.margin, double_bits(INFINITY)))
        for i in range(left):
            search_start(unfinished[i], guess)
        follow(unfinished, left, NULL, NULL)
        drain(unfinished, left)
        kept = 0
        for i in range(left):
            search = unfinished[kept] = unfinished[i]
            kept += (search.heap.size < search.heap.k) & (guess < search.max_distance)
        if attempt == 1:
            forecast.margin += kept * MARGIN_STEP - (count - kept) * MARGIN_STEP // HITS_PER_MISS
            forecast.margin = max(MARGIN_STEP, min(forecast.margin, 2 * OCTAVE))
        left, attempt = kept, attempt + 1
    for i in range(count if forecast != NULL else 0):
        learn(forecast, &group[i].heap)
    return 0


cdef inline int walk_alone(const Batch* batch, Search* search, intp query) except -1 nogil:
    cdef int32_t home
    find_homes(&search.tree, &batch.queries, query, 1, search.coordinates, &home)
    aim(batch, search, query)
    search.home = home
    search_start(search, INFINITY)
    follow(&search, 1, NULL, NULL)
    return drain(&search, 1)


cdef int walk_visits(
    const Batch* batch, Search* searches, intp group_size, intp start, intp count, const Visit* visits, bint jumps,
    Forecast* forecast, BlockWriter writer,
) except -1 nogil:
    cdef Search* group[GROUP]
    cdef intp done = 0, size, i
    while done < count:
        size = min(group_size, count - done)
        for i in range(size):
            if jumps:
                prefetch_query(batch, start + visits[min(done + i + GROUP, count - 1)].query)
            group[i] = searches + i
            aim(batch, group[i], start + visits[done + i].query)
            group[i].home = visits[done + i].home
        walk_group(group, size, forecast if batch.goal == NEAREST and batch.k > 1 else NULL)
        for i in range(size):
            write_result(batch, group[i], writer)
        done += size
    return 0


cdef int walk_sorted(
    const Batch* batch, Search* searches, intp group_size, intp start, intp stop, Visit* visits, BlockWriter writer
) except -1 nogil:
    """Take short stretches while the queries prove to be in spatial order; once they do not, sort all the rest."""
    cdef Forecast forecast = Forecast(0, OCTAVE // 4)
    cdef intp disordered = 0, count
    cdef bint jumps = True
    while start < stop:
        count = stop - start if disordered > 1 or stop - start < 2 * STRETCH else STRETCH
        if batch.own_rows != NULL:
            list_stored(&searches.tree, batch, start, count, visits, searches.coordinates)
        else:
            jumps = sort_by_home(&searches.tree, batch, start, count, visits)
            disordered = disordered + 1 if jumps else 0
        walk_visits(batch, searches, group_size, start, count, visits, jumps, &forecast, writer)
        start += count
    return 0


cdef int walk_few(const Batch* batch, Search* search, intp start, intp stop, BlockWriter writer) except -1 nogil:
    cdef intp query
    for query in range(start, stop):
        walk_alone(batch, search, query)
        write_result(batch, search, writer)
    return 0


cdef int walk_queries(
    const Batch* batch, const Space* space, const Tree* tree, intp start, intp stop, BlockWriter writer,
    Candidates* trace,
) except -1:
    cdef bint is_sorted = stop - start >= SMALLEST_SORTED_BATCH
    cdef intp group_size = GROUP if is_sorted and batch.k <= LARGEST_GROUPED_K else 1, i
    cdef Meter meter = Meter(0, 0)
    cdef Search searches[GROUP]
    cdef Visit* visits = NULL
    cdef char stack[32 * (STACK_CANDIDATES + OVERREAD)]  # spares a short call its largest allocation
    memset(searches, 0, group_size * sizeof(Search))
    searches[0].trace = trace
    candidates_place(&searches[0].candidates, stack, STACK_CANDIDATES)
    try:
        for i in range(group_size):
            open_for(batch, searches + i, space, tree, &meter)
        if is_sorted:
            resize(&visits, (stop - start) * sizeof(Visit))
            with nogil:
                walk_sorted(batch, searches, group_size, start, stop, visits, writer)
        elif (stop - start) * batch.k * space.points.d > 64 or batch.goal != NEAREST:
            with nogil:
                walk_few(batch, searches, start, stop, writer)
        else:  # shorter than giving up the GIL and taking it back
            walk_few(batch, searches, start, stop, writer)
    finally:
        free(visits)
        for i in range(group_size):
            search_close(searches + i)
    return 0
