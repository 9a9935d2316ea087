# Every row within the bound, by (distance, row): the nearest, with no limit on k. One sort needs all the candidates.
#
# Uses: search/candidates, search/search, search/runs, search/collectors/nearest, search/collectors/within

cdef void keep_all(Search* search) noexcept nogil:
    check_keys(search)
    if candidates_reserve(&search.candidates, 2 * search.candidates.limit, search.meter):
        search.candidates.limit *= 2


cdef Collector BY_DISTANCE = Collector(
    start=within_start,
    take_whole=NULL,
    take_copies=take_run,
    make_room=keep_all,
    choose=nearest_choose,
    accept=nearest_accept,
    finish=nearest_finish,
    keeps_neighbours=True,
)
