# The state of one search, and the collectors that turn its candidates into a result.
#
# The filter computes a key: the float32 distance between scaled points (squared, for p=2). For a true scaled distance
# D and the filter's F, |F - D| <= error * D + slack. Every threshold below is padded by that much, so it drops no
# point that the refine step would accept, ties included.

cdef enum Goal:
    NEAREST  # the k best
    WITHIN  # all within the bound, in any order
    WITHIN_SORTED
    LATER_WITHIN  # the rows after the query's own that are within the bound, by row
    COUNT

cdef enum:
    OPEN = 0x7F800000  # the key inf: as a threshold it passes everything
    RANGE_BATCH = 1024  # candidates that a radius search gathers before it refines them
    PENDING_LEAVES = 2 * LANES

import os
cdef int U1 = int(os.environ.get("U1", 3))
cdef int G1 = int(os.environ.get("G1", 2))
cdef double MISS = float(os.environ.get("MISS", 12))
cdef double SMALL_SLACK = 1e-15


cdef struct Search:
    Space space
    Tree tree
    Goal goal
    const uint8_t* hidden
    Candidates* trace  # if not NULL, receives every spot looked at
    Meter* meter
    # The query, padded with zeros to whole vectors. In a periodic box, `image` is its copy beyond the nearer face.
    double* query
    double* image
    float* query32
    intp own_row
    double bound
    double slack
    int32_t padding  # with next to no slack, a key's threshold is this many units in the last place above it
    int32_t least_threshold
    int32_t ceiling
    int32_t threshold
    int32_t certain  # keys up to this are within the bound without refining
    intp limit  # the collector takes over at this many candidates
    Candidates candidates
    Heap heap
    intp count
    bint tracks_minimum  # k=1: each leaf lowers the threshold itself
    int unordered_lanes  # up to this many children of a node are taken in any order, not nearest first
    intp pending
    int32_t pending_starts[PENDING_LEAVES + 2 * LANES]
    int32_t pending_stops[PENDING_LEAVES + 2 * LANES]
    int32_t pending_keys[PENDING_LEAVES + 2 * LANES]


cdef int search_open(Search* search, const Space* space, Goal goal, intp k, Meter* meter) except -1 nogil:
    """Prepare a zeroed search. `search_close` must follow, also after an error."""
    cdef intp padded = vectors_for(space.points.d) * LANES
    search.space, search.goal, search.meter = space[0], goal, meter
    search.tracks_minimum = goal == NEAREST and k == 1 and search.hidden == NULL and not space.by_row
    search.heap.k = k if goal == NEAREST else INT32_MAX
    # Where F >= 2 slack / error, the slack is one more relative error. That makes four, or eight when squared.
    search.padding = <int32_t>(9 * space.error * (1 << 24)) + 2
    search.least_threshold = float_bits(<float>(
        3 * SMALL_SLACK / space.error * (3 * SMALL_SLACK / space.error if space.norm == EUCLIDEAN else 1)
    ))
    search.ceiling = float_bits(<float>space.ceiling)
    resize(&search.query, padded * (2 * sizeof(double) + sizeof(float)))
    memset(search.query, 0, padded * (2 * sizeof(double) + sizeof(float)))
    search.image = search.query + padded
    search.query32 = <float*>(search.image + padded)
    return candidates_reserve(&search.candidates, (3 * k + 4 * LANES if goal == NEAREST else RANGE_BATCH) + OVERREAD)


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


cdef inline void search_aim(Search* search, const Matrix* queries, intp number) noexcept nogil:
    cdef const Space* space = &search.space
    cdef double value, rounding = 0
    cdef intp j
    for j in range(queries.d):
        value = search.query[j] = value_at(queries, number, j)
        if space.periods != NULL:
            search.image[j] = value + space.periods[j] if 2 * value < space.periods[j] else value - space.periods[j]
        elif not space.points.is_double:
            search.query32[j] = <float>max(-1e38, min(value, 1e38))  # so that no difference overflows
            rounding += fabs(value - search.query32[j]) * space.scales[j]
    search.slack = space.slack + 1.01 * rounding  # the sum bounds every norm of the rounding


cdef inline void search_start(Search* search, double bound, bint bound_is_close) noexcept nogil:
    """`bound_is_close` says that few more than k points are likely to be within it."""
    cdef intp k = search.heap.k
    search.bound = bound
    search.threshold = OPEN if bound == INFINITY else threshold_for_distance(search, bound)
    search.certain = certain_for_distance(search, bound) if search.goal == COUNT else -1
    if search.goal != NEAREST:
        search.limit, search.unordered_lanes = search.candidates.room - OVERREAD, LANES
    elif bound_is_close:
        search.limit, search.unordered_lanes = 2 * k + 2 * LANES, LANES
    elif search.tracks_minimum:
        search.limit, search.unordered_lanes = 2 * LANES, U1
    else:
        search.limit, search.unordered_lanes = k, 0
    search.candidates.count = search.count = 0
    heap_clear(&search.heap)


cdef inline int64_t refine_work(const Search* search, intp count) noexcept nogil:
    return count * (search.space.points.d + 8) * (32 if search.space.norm == MINKOWSKI else 2)


cdef inline int collect(Search* search, const int32_t* spots, intp count) except -1 nogil:
    """Refine these spots and offer them to the heap."""
    refine(&search.space, search.query, spots, count, search.candidates.distances)
    heap_reserve(&search.heap, count)
    heap_push_all(&search.heap, search.candidates.distances, spots, search.space.rows, count, search.bound)
    return charge(search.meter, refine_work(search, count))


cdef int collect_unordered(Search* search, const int32_t* spots, intp count) except -1 nogil:
    cdef double* distances = search.candidates.distances
    cdef Heap* heap = &search.heap
    cdef intp size = heap.size, i
    refine(&search.space, search.query, spots, count, distances)
    heap_reserve(heap, count)
    for i in range(count):
        heap.items[size] = Neighbour(distances[i], search.space.rows[spots[i]])
        size += distances[i] <= search.bound
    heap.size = size
    return charge(search.meter, refine_work(search, count))


cdef int count_candidates(Search* search) except -1 nogil:
    cdef Candidates* buffer = &search.candidates
    cdef intp doubtful = 0, i
    cdef vi keys
    for i in range(vectors_for(buffer.count)):
        keys = vi_load(buffer.keys + i * LANES)
        doubtful = append_lanes(
            buffer, doubtful, keys, vi_load(buffer.spots + i * LANES),
            ~lanes_within(keys, search.certain) & first_lanes(buffer.count - i * LANES),
        )
    search.count += buffer.count - doubtful
    refine(&search.space, search.query, buffer.spots, doubtful, buffer.distances)
    for i in range(doubtful):
        search.count += buffer.distances[i] <= search.bound
    return charge(search.meter, refine_work(search, doubtful))


cdef inline void tighten(Search* search) noexcept nogil:
    """Lower the threshold to about the k-th key, and drop the candidates beyond it."""
    cdef int32_t key = bound_on_kth(&search.candidates, search.heap.k)
    search.threshold = min(search.threshold, threshold_for_key(search, min(key, <int32_t>OPEN)))
    keep_within(&search.candidates, search.threshold)


cdef int collect_nearest(Search* search) except -1 nogil:
    """Refine the candidates in the order of their keys, as far as they can be among the k best."""
    cdef Candidates* buffer = &search.candidates
    cdef intp count = buffer.count, k = search.heap.k
    cdef int32_t last
    if search.tracks_minimum:
        keep_within(buffer, search.threshold)
        return collect(search, buffer.spots, buffer.count)
    sort_by_key(buffer, 0, count, BLUR)
    if count > k:
        last = threshold_for_key(search, buffer.sorted_keys[k - 1] | BLUR) | BLUR
        count = k
        while count < buffer.count and buffer.sorted_keys[count] <= last:
            count += 1
    return collect(search, buffer.sorted_spots, count)


cdef int collect_later(Search* search) except -1 nogil:
    cdef Candidates* buffer = &search.candidates
    cdef intp count = 0, i
    for i in range(buffer.count):
        buffer.keys[count] = search.space.rows[buffer.spots[i]]
        buffer.spots[count] = buffer.spots[i]
        count += buffer.keys[count] > search.own_row
    sort_by_key(buffer, 0, count, 0)
    return collect_unordered(search, buffer.sorted_spots, count)


cdef inline int drain(Search* search) except -1 nogil:
    """Pass the candidates on to the result."""
    if search.goal == NEAREST or search.goal == WITHIN_SORTED:
        collect_nearest(search)
    elif search.goal == WITHIN:
        collect_unordered(search, search.candidates.spots, search.candidates.count)
    elif search.goal == LATER_WITHIN:
        collect_later(search)
    else:
        count_candidates(search)
    search.candidates.count = 0
    return 0


cdef int relieve(Search* search) except -1 nogil:
    """Make room, once the candidates have reached their limit."""
    cdef Candidates* buffer = &search.candidates
    cdef Heap* heap = &search.heap
    if search.goal == NEAREST:
        tighten(search)
        if buffer.count > 2 * heap.k + 2 * LANES:  # the filter cannot tell these apart, so let the heap do it
            drain(search)
            if heap.size == heap.k:
                search.bound = heap.items[heap.k - 1].distance
                search.threshold = min(search.threshold, threshold_for_distance(search, search.bound))
        search.unordered_lanes = 0
        search.limit = max(buffer.count, heap.k) + (heap.k + 1) // 2
    elif search.goal == WITHIN or search.goal == COUNT:
        drain(search)
    else:  # a sort needs them all
        candidates_reserve(buffer, 2 * buffer.room)
        search.limit = buffer.room - OVERREAD
    return 0


cdef inline int search_finish(Search* search) except -1 nogil:
    drain(search)
    if not search.heap.ascending:
        heap_sort(&search.heap)
    return 0
