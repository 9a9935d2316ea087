# The state of one search, and the collectors that turn its candidates into a result.
#
# The filter computes a key: the float32 distance between scaled points (squared, for p=2). For a true scaled distance
# D and the filter's F, |F - D| <= error * D + slack. Every threshold below is padded by that much, so it drops no
# point that the refine step would accept, ties included.

cdef enum Goal:
    NEAREST  # the k best
    WITHIN  # all within the bound, in any order
    WITHIN_SORTED
    WITHIN_BY_ROW  # for a stored point, only the rows after its own
    COUNT

cdef enum:
    OPEN = 0x7F800000  # the key inf: as a threshold it passes everything
    RANGE_BATCH = 1024  # candidates that a radius search gathers before it refines them
    LONG_RUN = 6
    PENDING_LEAVES = 2 * LANES

cdef double SMALL_SLACK = 1e-15


cdef struct Search:
    Space space
    Tree tree
    Goal goal
    const uint8_t* hidden
    bint checks_rows  # whether the filter must look each survivor up in `hidden`, for want of `tree.visible`
    Candidates* trace  # if not NULL, receives every spot looked at
    Meter* meter
    # The query, padded with zeros to whole vectors. In a periodic box, `image` is its copy beyond the nearer face.
    double* query
    double* image
    float* query32
    int64_t* coordinates  # scratch for `find_homes`
    intp number  # of its result
    intp own_row  # if it is a stored point, else -1
    intp home  # the slot of the leaf that it falls in
    double max_distance  # as asked for
    double bound  # as it stands
    double slack
    int32_t padding  # with next to no slack, a key's threshold is this many units in the last place above it
    int32_t least_threshold
    int32_t ceiling
    int32_t threshold
    int32_t certain  # keys up to this are within the bound without refining
    intp limit  # the collector takes over at this many candidates
    Candidates candidates
    const int32_t* chosen  # the spots to refine
    Heap heap
    intp count
    bint tracks_minimum  # k=1: each leaf lowers the threshold itself
    int32_t least_key  # so far, if it does
    int unordered_lanes  # up to this many children of a node are taken in any order, not nearest first
    intp pending
    int32_t pending_starts[PENDING_LEAVES + 2 * LANES]
    int32_t pending_stops[PENDING_LEAVES + 2 * LANES]
    int32_t pending_keys[PENDING_LEAVES + 2 * LANES]


cdef int search_open(Search* search, const Space* space, Goal goal, intp k, Meter* meter) except -1 nogil:
    """Prepare a zeroed search. `search_close` must follow, also after an error."""
    cdef intp padded = vectors_for(space.points.d) * LANES
    cdef intp room = (3 * k + 4 * LANES if goal == NEAREST else RANGE_BATCH) + OVERREAD
    search.space, search.goal, search.meter = space[0], goal, meter
    search.checks_rows = search.hidden != NULL and search.tree.visible == NULL
    search.tracks_minimum = goal == NEAREST and k == 1 and not search.checks_rows and not space.by_row
    search.heap.k = k if goal == NEAREST else INT32_MAX
    # Where F >= 2 slack / error, the slack is one more relative error. That makes four, or eight when squared.
    search.padding = <int32_t>(9 * space.error * (1 << 24)) + 2
    search.least_threshold = float_bits(<float>(
        3 * SMALL_SLACK / space.error * (3 * SMALL_SLACK / space.error if space.norm == EUCLIDEAN else 1)
    ))
    search.ceiling = float_bits(<float>space.ceiling)
    resize(&search.query, padded * (3 * sizeof(double) + sizeof(float)))
    memset(search.query, 0, padded * (3 * sizeof(double) + sizeof(float)))
    search.image = search.query + padded
    search.coordinates = <int64_t*>(search.image + padded)
    search.query32 = <float*>(search.coordinates + padded)
    if search.candidates.room < room:
        candidates_reserve(&search.candidates, room)
    return 0


cdef void search_close(Search* search) noexcept nogil:
    free(search.query)
    free(search.candidates.memory)
    free(search.heap.items)


cdef inline int32_t threshold_at(const Search* search, double scaled_distance) noexcept nogil:
    cdef double key = scaled_distance * (1 + search.space.error) + search.slack
    if search.space.norm == EUCLIDEAN:
        key *= key
    return float_bits(<float>key) + 1 if key < search.space.ceiling else OPEN


cdef inline double distance_of_key(const Search* search, int32_t key) noexcept nogil:
    return sqrt(<double>bits_float(key)) if search.space.norm == EUCLIDEAN else bits_float(key)


cdef inline int32_t threshold_for_key(const Search* search, int32_t key) noexcept nogil:
    """The threshold that passes every point that is as near as the one with this key."""
    if search.slack > SMALL_SLACK:
        return threshold_at(search, (distance_of_key(search, key) + search.slack) * (1 + 2 * search.space.error))
    key = max(key + search.padding, search.least_threshold)
    return key if key < search.ceiling else OPEN


cdef inline int32_t threshold_for_distance(const Search* search, double distance) noexcept nogil:
    return threshold_at(search, norm_of_distance(&search.space, distance) * search.space.unit)


cdef inline int32_t certain_for_distance(const Search* search, double distance) noexcept nogil:
    cdef double key = norm_of_distance(&search.space, distance) * search.space.unit
    if distance == INFINITY:
        return OPEN
    key = key * (1 - 2 * search.space.error) - search.slack
    if not key > 0:
        return -1
    return float_bits(<float>min(key * key if search.space.norm == EUCLIDEAN else key, search.space.ceiling)) - 1


cdef inline void search_aim(Search* search, const Matrix* queries, intp number, intp d) noexcept nogil:
    cdef const Space* space = &search.space
    cdef double value, rounding = 0
    cdef intp j
    if not (queries.is_double or space.points.is_double):
        for j in range(d):
            search.query[j] = search.query32[j] = (<float*>address(queries, number, 0))[j * queries.column_step]
            if fabs(search.query[j]) > 1e38:  # its differences could overflow
                rounding = INFINITY
    else:
        for j in range(d):
            search.query[j] = value_at(queries, number, j)
        if space.periods != NULL:
            for j in range(d):
                value = search.query[j]
                search.image[j] = value + space.periods[j] if 2 * value < space.periods[j] else value - space.periods[j]
        elif not space.points.is_double:
            for j in range(d):
                search.query32[j] = <float>max(-1e38, min(search.query[j], 1e38))
                rounding += fabs(search.query[j] - search.query32[j]) * space.scales[j]
    search.slack = space.slack + 1.01 * rounding  # the sum bounds every norm of the rounding


cdef inline void search_start(Search* search, double guess) noexcept nogil:
    """`guess` is inf, or a bound to try that few more than k points are likely to be within."""
    cdef double bound = min(guess, search.max_distance)
    cdef intp k = search.heap.k
    search.bound = bound
    search.threshold = OPEN if bound == INFINITY else threshold_for_distance(search, bound)
    search.certain = certain_for_distance(search, bound) if search.goal == COUNT else -1
    if search.goal != NEAREST:
        search.limit, search.unordered_lanes = search.candidates.room - OVERREAD, LANES
    elif guess < INFINITY:
        search.limit, search.unordered_lanes = 2 * k + 2 * LANES, LANES
    elif search.tracks_minimum:
        search.limit, search.unordered_lanes, search.least_key = 2 * LANES, 3, OPEN
    else:
        search.limit, search.unordered_lanes = k, 0
    search.candidates.count = search.count = 0
    heap_clear(&search.heap)


cdef inline int64_t refine_work(const Search* search, intp count) noexcept nogil:
    return count * (search.space.points.d + 8) * (32 if search.space.norm == MINKOWSKI else 2)


cdef inline void tighten(Search* search) noexcept nogil:
    """Lower the threshold to about the k-th key, and drop the candidates beyond it."""
    cdef int32_t key = bound_on_kth(&search.candidates, search.heap.k)
    search.threshold = min(search.threshold, threshold_for_key(search, min(key, <int32_t>OPEN)))
    keep_between(&search.candidates, -1, search.threshold + 1)


cdef void order_ties_by_row(Search* search) noexcept nogil:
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
            sort_by_key(buffer, start, stop - start, 0)
        start = stop


cdef inline void choose_nearest(Search* search) noexcept nogil:
    """The candidates in the order of their keys, as far as they can be among the k best."""
    cdef Candidates* buffer = &search.candidates
    cdef intp count = buffer.count, k = search.heap.k
    cdef int32_t last
    sort_by_key(buffer, 0, count, BLUR)
    search.chosen = buffer.sorted_spots
    if count > k:
        last = threshold_for_key(search, buffer.sorted_keys[k - 1] | BLUR) | BLUR
        while k < count and buffer.sorted_keys[k] <= last:
            k += 1
        buffer.count = k
    count = buffer.count
    if count > LONG_RUN and buffer.sorted_keys[count - 1] ^ buffer.sorted_keys[count - LONG_RUN] <= BLUR:
        order_ties_by_row(search)


cdef void choose_by_row(Search* search) noexcept nogil:
    cdef Candidates* buffer = &search.candidates
    cdef intp i
    for i in range(buffer.count):
        buffer.keys[i] = search.space.rows[buffer.spots[i]]
    keep_between(buffer, search.own_row, INT32_MAX)
    sort_by_key(buffer, 0, buffer.count, 0)
    search.chosen = buffer.sorted_spots


cdef inline void choose(Search* search) noexcept nogil:
    """Decide which candidates to refine, and in what order."""
    cdef Candidates* buffer = &search.candidates
    search.chosen = buffer.spots
    if search.tracks_minimum:
        return
    if search.goal == NEAREST or search.goal == WITHIN_SORTED:
        choose_nearest(search)
    elif search.goal == WITHIN_BY_ROW:
        choose_by_row(search)
    elif search.goal == COUNT:
        search.count += buffer.count
        keep_between(buffer, search.certain, INT32_MAX)
        search.count -= buffer.count


cdef inline int accept(Search* search) except -1 nogil:
    """Add the refined candidates that are within the bound to the result."""
    cdef const double* distances = search.candidates.distances
    cdef Heap* heap = &search.heap
    cdef intp count = search.candidates.count, size = heap.size, i
    search.candidates.count = 0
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
    return charge(search.meter, refine_work(search, count))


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
        refine(&search.space, search.query, search.chosen, search.candidates.count, search.candidates.distances)
    for i in range(count):
        accept(searches[i])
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
