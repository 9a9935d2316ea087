# A long run of copies as one neighbour, for a goal that wants all their rows and has no need to list them.
#
# Uses: space/refine, tree/nodes, search/heap, search/search

cdef enum:
    SHORTEST_RUN = 32
    LOOK_UP_WORK = 8  # of asking whether one row is hidden


cdef double distance_to_spot(Search* search, int32_t spot) noexcept nogil:
    cdef double distances[LANES]
    refine(&search.index.space, search.query.point, &spot, 1, distances)
    spend(search, refine_work(&search.index.space, 1))
    return distances[0]


cdef bint take_run(Search* search, intp start, intp stop) noexcept nogil:
    """False if these copies must be filtered like any other points."""
    cdef const Index* index = search.index
    cdef Result* result = &search.result
    cdef bint is_limited = search.goal.k < ANY_NUMBER
    if not search.goal.takes_runs or stop - start < SHORTEST_RUN:
        return False
    cdef intp after_k = after_visible(search.goal.hidden, index, start, stop, search.goal.k) if is_limited else start
    if after_k == stop:
        return False
    cdef double distance = distance_to_spot(search, start)
    if distance <= result.bound:
        reserve(&result.runs, (result.run_count + 1) * sizeof(Run), search.meter)
        if heap_reserve(&result.heap, 1, search.meter) and search.meter.status == OK:
            (<Run*>result.runs.data)[result.run_count] = Run(index.space.rows + start, stop - start, index)
            heap_push(&result.heap, Neighbour(distance, ~result.run_count))
            result.run_count += 1
        if is_limited:  # it alone has k rows
            result.bound = distance
            lower_to_bound(search)
    spend(search, (after_k - start) * LOOK_UP_WORK)  # so the planner sees what a mask wastes
    return True
