# The collectors, which turn the candidates of a search into its result.

cdef enum:
    LONG_RUN = 6  # equal keys; the heap orders fewer by insertion
    SLICE_VALUES = 1 << 18  # coordinates refined between checks for Ctrl-C


cdef inline int64_t refine_work(const Search* search, intp count) noexcept nogil:
    return count * (search.space.points.d + 8) * (32 if search.space.norm == MINKOWSKI else 2)


cdef inline void tighten(Search* search) noexcept nogil:
    """Lower the threshold to about the k-th key, and drop the candidates beyond it."""
    cdef int32_t key = bound_on_kth(&search.candidates, search.heap.k)
    search.threshold = min(search.threshold, threshold_for_key(search, min(key, <int32_t>OPEN)))
    keep_between(&search.candidates, -1, search.threshold + 1)


cdef int order_ties_by_row(Search* search) except -1 nogil:
    """Sort each long run of equal keys by row. Equal keys are mostly equal distances, which the heap wants that way."""
    cdef Candidates* buffer = &search.candidates
    cdef intp start = 0, stop, i
    memcpy(buffer.keys, buffer.sorted_keys, buffer.count * sizeof(int32_t))
    memcpy(buffer.spots, buffer.sorted_spots, buffer.count * sizeof(int32_t))
    while start < buffer.count:
        stop = start + 1
        while stop < buffer.count and buffer.keys[stop] ^ buffer.keys[start] <= BLUR:
            stop += 1
        for i in range(start, stop):
            buffer.keys[i], buffer.sorted_spots[i] = search.space.rows[buffer.spots[i]], buffer.spots[i]
        if stop - start > LONG_RUN:
            sort_by_key(buffer, start, stop - start, 0, search.meter)
        charge(search.meter, 16 * (stop - start))
        start = stop
    return 0


cdef inline int choose_nearest(Search* search) except -1 nogil:
    """The candidates in the order of their keys, as far as they can be among the k best."""
    cdef Candidates* buffer = &search.candidates
    cdef intp count = buffer.count, k = search.heap.k
    cdef int32_t last
    sort_by_key(buffer, 0, count, BLUR, search.meter)
    search.chosen = buffer.sorted_spots
    if count > k:
        last = threshold_for_key(search, buffer.sorted_keys[k - 1] | BLUR) | BLUR
        while k < count and buffer.sorted_keys[k] <= last:
            k += 1
        buffer.count = k
    count = buffer.count
    if count > LONG_RUN and buffer.sorted_keys[count - 1] ^ buffer.sorted_keys[count - LONG_RUN] <= BLUR:
        order_ties_by_row(search)
    return 0


cdef int choose_by_row(Search* search) except -1 nogil:
    cdef Candidates* buffer = &search.candidates
    cdef intp i
    for i in range(buffer.count):
        buffer.keys[i] = search.space.rows[buffer.spots[i]]
    keep_between(buffer, search.own_row, INT32_MAX)
    sort_by_key(buffer, 0, buffer.count, 0, search.meter)
    search.chosen = buffer.sorted_spots
    return 0


cdef inline int choose(Search* search) except -1 nogil:
    """Decide which candidates to refine, and in what order."""
    cdef Candidates* buffer = &search.candidates
    search.chosen = buffer.spots
    if search.tracks_minimum:
        return 0
    if search.goal == NEAREST or search.goal == WITHIN_SORTED:
        choose_nearest(search)
    elif search.goal == WITHIN_BY_ROW:
        choose_by_row(search)
    elif search.goal == COUNT:
        search.count += buffer.count
        keep_between(buffer, search.certain, INT32_MAX)
        search.count -= buffer.count
    return 0


cdef inline intp slice_of(const Search* search) noexcept nogil:
    cdef intp count = search.candidates.count
    return count if count * search.space.points.d <= SLICE_VALUES else SLICE_VALUES // search.space.points.d


cdef inline int accept(Search* search) except -1 nogil:
    """Add the refined candidates that are within the bound to the result."""
    cdef const double* distances = search.candidates.distances
    cdef Heap* heap = &search.heap
    cdef intp count = slice_of(search), size = heap.size, i
    heap_reserve(heap, count)
    if search.goal == NEAREST or search.goal == WITHIN_SORTED:
        heap_push_all(heap, distances, search.chosen, search.space.rows, count, search.bound)
    elif search.goal == COUNT:
        for i in range(count):
            search.count += distances[i] <= search.bound
    else:
        for i in range(count):
            heap.items[size].distance, heap.items[size].row = distances[i], search.space.rows[search.chosen[i]]
            size += distances[i] <= search.bound
        heap.size = size
    search.candidates.count -= count
    search.chosen += count
    return charge(search.meter, refine_work(search, count))


cdef int accept_rest(Search* search) except -1 nogil:
    while search.candidates.count:
        refine(&search.space, search.query, search.chosen, slice_of(search), search.candidates.distances)
        accept(search)
    return 0


cdef int drain(Search** searches, intp count) except -1 nogil:
    """Pass each search's candidates on to its result.

    Every step is a chain of dependent instructions, so it is done for all searches in turn, whose chains overlap.
    """
    cdef Search* search
    cdef intp i
    for i in range(count):
        choose(searches[i])
    for i in range(count):
        search = searches[i]
        refine(&search.space, search.query, search.chosen, slice_of(search), search.candidates.distances)
    for i in range(count):
        search = searches[i]
        accept(search)
        if search.candidates.count:
            accept_rest(search)
    return 0


cdef int relieve(Search* search) except -1 nogil:
    """Make room, once the candidates have reached their limit."""
    cdef Candidates* buffer = &search.candidates
    cdef Heap* heap = &search.heap
    if search.goal == NEAREST:
        tighten(search)
        if buffer.count > 2 * heap.k + 2 * LANES:  # the filter cannot tell these apart, so let the heap do it
            drain(&search, 1)
            if heap.size == heap.k:
                search.bound = heap.items[heap.k - 1].distance
                search.threshold = min(search.threshold, threshold_for_distance(search, search.bound))
        search.unordered_lanes = 0
        search.limit = max(buffer.count, heap.k) + (heap.k + 1) // 2
    elif search.goal == WITHIN or search.goal == COUNT:
        drain(&search, 1)
    else:  # a sort needs them all
        candidates_reserve(buffer, 2 * buffer.room)
        search.limit = buffer.room - OVERREAD
    return 0
