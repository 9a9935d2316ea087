# Every row within the bound, ascending in each index. A stored point gets only the rows after its own, as pairs need.
#
# Uses: search/candidates, search/sort, search/search, search/collectors/within, search/collectors/by_distance

cdef void by_row_choose(Search* search) noexcept nogil:
    cdef Candidates* buffer = &search.candidates
    cdef const int32_t* rows = search.index.space.rows
    cdef intp i
    for i in range(buffer.count):
        buffer.keys[i] = rows[buffer.spots[i]]
    keep_between(buffer, search.query.own_row, INT32_MAX)
    sort_by_key(buffer, 0, buffer.count, 0, search.meter)
    buffer.chosen = buffer.sorted_spots


cdef Collector BY_ROW = Collector(
    start=within_start,
    take_whole=NULL,
    take_copies=NULL,
    make_room=keep_all,
    choose=by_row_choose,
    accept=within_accept,
    finish=within_finish,
    keeps_neighbours=True,
)
