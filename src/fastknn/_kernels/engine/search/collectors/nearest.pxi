# The k nearest. The threshold falls with the k-th key, so that only about k candidates are ever refined.
#
# Uses: space/bounds, search/candidates, search/sort, search/heap, search/search, search/drain, search/runs

cdef enum:
    SPARE_CANDIDATES = 2 * LANES
    UNORDERED_FOR_ONE = 3  # at k=1 the home leaf's threshold is nearly final, so a few siblings need no order


cdef inline intp most_near_ties(intp k) noexcept nogil:
    return 2 * k + SPARE_CANDIDATES


cdef void nearest_start(Search* search) noexcept nogil:
    cdef intp k = search.goal.k
    search.thresholds.follows_least = k == 1 and search.goal.hidden == NULL and not search.index.space.by_row
    search.walk.starts_at_home = not search.result.bound_is_guessed
    if not search.walk.starts_at_home:
        search.candidates.limit, search.walk.unordered_lanes = most_near_ties(k), LANES
    elif search.thresholds.follows_least:
        search.candidates.limit, search.walk.unordered_lanes = SPARE_CANDIDATES, UNORDERED_FOR_ONE
    else:
        search.candidates.limit, search.walk.unordered_lanes = k, 0
    candidates_reserve(&search.candidates, most_near_ties(k) + k, search.meter)


cdef void nearest_make_room(Search* search) noexcept nogil:
    """Lower the threshold to about the k-th key, and drop the candidates beyond it."""
    cdef Candidates* buffer = &search.candidates
    cdef intp k = search.goal.k
    cdef int32_t key = min(bound_on_kth(buffer, k), <int32_t>OPEN)
    search.thresholds.passing = min(search.thresholds.passing, threshold_past(search, key))
    keep_between(buffer, -1, search.thresholds.passing + 1)
    if buffer.count > (k + SPARE_CANDIDATES // 2 if search.thresholds.follows_least else most_near_ties(k)):
        walk_exactly(search)  # the keys cannot tell these apart, so float64 must
        drain_one(search)
        lower_to_bound(search)
    search.walk.unordered_lanes = 0
    buffer.limit = max(buffer.count, k) + (k + 1) // 2


cdef void nearest_choose(Search* search) noexcept nogil:
    """The candidates in the order of their keys, as far as they can be among the k best."""
    cdef Candidates* buffer = &search.candidates
    cdef intp count = buffer.count, k = search.goal.k
    cdef int32_t last
    if search.thresholds.follows_least or (search.walk.is_exact and k <= LONGEST_INSERTION):  # no order would help
        return
    sort_by_key(buffer, 0, count, BLUR, search.meter)
    if search.meter.status != OK:
        return
    buffer.chosen = buffer.sorted_spots
    if count > k:
        last = threshold_past(search, buffer.sorted_keys[k - 1] | BLUR) | BLUR
        while k < count and buffer.sorted_keys[k] <= last:
            k += 1
        count = buffer.count = k
    if count > LONG_RUN and buffer.sorted_keys[count - 1] ^ buffer.sorted_keys[count - LONG_RUN] <= BLUR:
        order_ties_by_row(buffer, search.index.space.rows, search.meter)


cdef void nearest_accept(Search* search, intp count) noexcept nogil:
    cdef const Candidates* buffer = &search.candidates
    cdef Heap* heap = &search.result.heap
    if heap_reserve(heap, count, search.meter):
        heap_push_all(heap, buffer.distances, buffer.chosen, search.index.space.rows, count, search.result.bound)
        if heap.size == heap.k:
            search.result.bound = min(search.result.bound, heap.items[heap.k - 1].distance)


cdef Answer nearest_finish(Search* search) noexcept nogil:
    """A stored point searches for one neighbour more. It finds itself or, among many copies, one copy too many."""
    cdef Heap* heap = &search.result.heap
    cdef intp count = heap.size + heap.ties, place = 0
    cdef const Run* runs = NULL
    if not heap.ascending:
        heap_sort(heap, search.meter)
    if search.result.run_count:
        runs = <Run*>search.result.runs.data
        while heap.items[count - 1].distance > search.result.bound:
            count -= 1
    if search.query.own_row < 0:
        return Answer(heap.items, count, runs)
    while place < count and heap.items[place].row != search.query.own_row:
        place += 1
    if place == count:
        return Answer(heap.items, count if heap.keeps_ties else min(count, heap.k - 1), runs)
    if place:
        memmove(heap.items + 1, heap.items, place * sizeof(Neighbour))
    return Answer(heap.items + 1, count - 1, runs)


cdef Collector NEAREST = Collector(
    start=nearest_start,
    take_whole=NULL,
    take_copies=take_run,
    make_room=nearest_make_room,
    choose=nearest_choose,
    accept=nearest_accept,
    finish=nearest_finish,
    keeps_neighbours=True,
)
