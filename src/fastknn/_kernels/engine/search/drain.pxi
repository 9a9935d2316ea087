# From candidates to a result: choose, refine, accept.
#
# Uses: space/refine, search/search

cdef enum:
    SLICE_VALUES = 1 << 18  # coordinates refined between two charges to the meter


cdef inline intp next_slice(const Search* search) noexcept nogil:
    cdef intp count = search.candidates.count, d = search.index.space.points.d
    return count if count * d <= SLICE_VALUES else SLICE_VALUES // d


cdef inline void refine_chosen(Search** searches, intp count) noexcept nogil:
    cdef Search* search
    cdef intp left = count, size, i
    while left and searches[0].meter.status == OK:
        left = 0
        for i in range(count):
            search = searches[i]
            size = next_slice(search)
            refine(&search.index.space, search.query.point, search.candidates.chosen, size, search.candidates.distances)
        for i in range(count):
            search = searches[i]
            size = next_slice(search)
            search.goal.collector.accept(search, size)
            search.candidates.chosen += size
            search.candidates.count -= size
            spend(search, refine_work(&search.index.space, size))
            left += search.candidates.count


cdef void drain(Search** searches, intp count) noexcept nogil:
    """Every step is a chain of dependent instructions, so it is done for all searches in turn, whose chains overlap."""
    cdef intp i
    for i in range(count):
        searches[i].candidates.chosen = searches[i].candidates.spots
        if searches[i].goal.collector.choose != NULL:
            searches[i].goal.collector.choose(searches[i])
    refine_chosen(searches, count)


cdef void drain_one(Search* search) noexcept nogil:
    drain(&search, 1)
