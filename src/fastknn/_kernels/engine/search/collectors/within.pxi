# Every row within the bound, in the order met. The threshold stands still, so the walk needs no order.
#
# Uses: space/bounds, search/candidates, search/heap, search/search, search/drain

cdef enum:
    RANGE_BATCH = 1024  # candidates that are gathered before they are refined


cdef void within_start(Search* search) noexcept nogil:
    search.candidates.limit, search.walk.starts_at_home, search.walk.unordered_lanes = RANGE_BATCH, False, LANES
    candidates_reserve(&search.candidates, RANGE_BATCH, search.meter)


cdef void check_keys(Search* search) noexcept nogil:
    """Go on in float64 if hardly any candidate's key shows it to be within the bound."""
    cdef const Thresholds* thresholds = &search.thresholds
    cdef int32_t certain = certain_for_distance(&search.index.space.bounds, &thresholds.margin, search.result.bound)
    if mark_below(search.candidates.keys, search.candidates.count, certain + 1, search.candidates.marks) < LANES:
        walk_exactly(search)


cdef void within_make_room(Search* search) noexcept nogil:
    check_keys(search)
    drain_one(search)


cdef void within_accept(Search* search, intp count) noexcept nogil:
    cdef const double* distances = search.candidates.distances
    cdef const int32_t* spots = search.candidates.chosen
    cdef const int32_t* rows = search.index.space.rows
    cdef Heap* found = &search.result.heap  # only as a list
    cdef double bound = search.result.bound
    cdef intp size = found.size, i
    if heap_reserve(found, count, search.meter):
        for i in range(count):
            found.items[size].distance, found.items[size].row = distances[i], rows[spots[i]]
            size += distances[i] <= bound
        found.size = size


cdef Answer within_finish(Search* search) noexcept nogil:
    return Answer(search.result.heap.items, search.result.heap.size, NULL)


cdef Collector WITHIN = Collector(
    start=within_start,
    take_whole=NULL,
    take_copies=NULL,
    make_room=within_make_room,
    choose=NULL,
    accept=within_accept,
    finish=within_finish,
    keeps_neighbours=True,
)
