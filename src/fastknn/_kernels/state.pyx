# The state of one search, and its thresholds.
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
    # The query, padded with zeros to whole vectors.
    double* query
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
    resize(&search.query, padded * (2 * sizeof(double) + sizeof(float)))
    memset(search.query, 0, padded * (2 * sizeof(double) + sizeof(float)))
    search.coordinates = <int64_t*>(search.query + padded)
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
    cdef double rounding = 0
    cdef intp j
    if not (queries.is_double or space.points.is_double):
        for j in range(d):
            search.query[j] = search.query32[j] = (<float*>address(queries, number, 0))[j * queries.column_step]
            if fabs(search.query[j]) > 1e38:  # its differences could overflow
                rounding = INFINITY
    else:
        for j in range(d):
            search.query[j] = value_at(queries, number, j)
        if not space.points.is_double:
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
