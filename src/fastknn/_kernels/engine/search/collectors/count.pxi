# How many rows are within the bound. Only those too close to it for their keys to tell are refined.
#
# Uses: space/bounds, tree/nodes, search/candidates, search/search, search/runs, search/collectors/within

cdef void count_start(Search* search) noexcept nogil:
    within_start(search)
    search.thresholds.certain = certain_for_distance(
        &search.index.space.bounds, &search.thresholds.margin, search.result.bound
    )


cdef intp removed_between(const Index* index, intp start, intp stop) noexcept nogil:
    cdef intp count = 0
    while start < stop:
        count += lane_count(~present_from(index, start) & first_lanes(stop - start))
        start += LANES
    return count


cdef unsigned count_take_whole(
    Search* search, const Node* node, const int32_t* _near, const int32_t* _far, unsigned lanes
) noexcept nogil:
    if search.goal.hidden != NULL:
        return 0
    cdef vi sizes = vi_sub(vi_load(node.starts + 1), vi_load(node.starts))
    search.result.count += vi_total(vi_select(lanes, sizes, vi_splat(0)))
    cdef unsigned rest = lanes if search.index.removed != NULL else 0
    while rest:
        search.result.count -= removed_between(
            search.index, node.starts[first_lane(rest)], node.starts[first_lane(rest) + 1]
        )
        rest &= rest - 1
    return lanes


cdef bint count_take_copies(Search* search, intp start, intp stop) noexcept nogil:
    if search.goal.hidden == NULL and distance_to_spot(search, start) <= search.result.bound:
        search.result.count += stop - start
        search.result.count -= 0 if search.index.removed == NULL else removed_between(search.index, start, stop)
    return search.goal.hidden == NULL


cdef void count_choose(Search* search) noexcept nogil:
    search.result.count += search.candidates.count
    keep_between(&search.candidates, search.thresholds.certain, INT32_MAX)
    search.result.count -= search.candidates.count


cdef void count_accept(Search* search, intp count) noexcept nogil:
    cdef intp i
    for i in range(count):
        search.result.count += search.candidates.distances[i] <= search.result.bound


cdef Answer count_finish(Search* search) noexcept nogil:
    return Answer(NULL, search.result.count, NULL)


cdef Collector COUNT = Collector(
    start=count_start,
    take_whole=count_take_whole,
    take_copies=count_take_copies,
    make_room=within_make_room,
    choose=count_choose,
    accept=count_accept,
    finish=count_finish,
    keeps_neighbours=False,
)
