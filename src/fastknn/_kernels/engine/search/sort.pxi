# Sorting the candidates by key: a vector quicksort, which ends in ranking short runs.
#
# Uses: search/candidates

cdef enum:
    RANK_VECTORS = 3
    LARGEST_RANK_SORT = RANK_VECTORS * LANES
    BLUR = 63  # the low bits of a key that a place among LARGEST_RANK_SORT replaces
    LONG_RUN = 6  # equal keys; the heap orders fewer by insertion


cdef inline void rank_vectors(Candidates* buffer, intp start, intp count, int32_t blur, int vectors) noexcept nogil:
    cdef const int32_t* spots = buffer.spots + start
    cdef int32_t* sorted_keys = buffer.sorted_keys + start
    cdef int32_t* sorted_spots = buffer.sorted_spots + start
    cdef int32_t keys[LARGEST_RANK_SORT]
    cdef int32_t ranks[LARGEST_RANK_SORT]
    cdef vi distinct[RANK_VECTORS]
    cdef vi below[2][RANK_VECTORS]
    cdef vi key
    cdef intp step, i
    cdef int v
    for v in range(vectors):
        key = vi_and(vi_load(buffer.keys + start + v * LANES), vi_splat(~blur))
        key = vi_or(key, vi_and(vi_add(vi_lanes(), vi_splat(v * LANES)), vi_splat(blur)))
        distinct[v] = vi_select(first_lanes(count - v * LANES), key, vi_splat(INT32_MAX))
        below[0][v] = below[1][v] = vi_splat(0)
        vi_store(keys + v * LANES, distinct[v])
    # Steps of eight make the loops' lengths easy to predict. The padding ranks just past the end.
    for step in range((count + 7) >> 3):
        for i in range(8):
            for v in range(vectors):
                below[i & 1][v] = vi_count_less(below[i & 1][v], vi_splat(keys[8 * step + i]), distinct[v])
    for v in range(vectors):
        vi_store(ranks + v * LANES, vi_add(below[0][v], below[1][v]))
    for step in range((count + 7) >> 3):
        for i in range(8):
            v = ranks[8 * step + i]
            sorted_keys[v], sorted_spots[v] = keys[8 * step + i], spots[8 * step + i]


cdef inline void rank_sort(Candidates* buffer, intp start, intp count, int32_t blur) noexcept nogil:
    """Place each key by counting the smaller ones. Its position replaces the bits in `blur`, to make it distinct."""
    if count <= LANES:
        rank_vectors(buffer, start, count, blur, 1)
    elif count <= 2 * LANES:
        rank_vectors(buffer, start, count, blur, 2)
    else:
        rank_vectors(buffer, start, count, blur, 3)


cdef void sort_by_key(Candidates* buffer, intp start, intp count, int32_t blur, Meter* meter) noexcept nogil:
    """Quicksort keys and spots into `sorted_keys` and `sorted_spots`, which are its scratch too.

    `blur` is BLUR, and those bits of the keys are then neither sorted nor kept; or 0 if the keys are distinct.
    """
    cdef uint32_t seed = count
    cdef int32_t pivot
    cdef intp front
    cdef bint all_equal
    while count > LARGEST_RANK_SORT:
        if not charge(meter, count):
            return
        pivot = pick_pivot(buffer.keys + start, count, &seed)
        front = mark_below(buffer.keys + start, count, pivot, buffer.marks)
        all_equal = front == 0
        if all_equal:
            front = mark_below(buffer.keys + start, count, pivot + 1, buffer.marks)
        partition(buffer.keys + start, count, buffer.marks, buffer.sorted_keys + start)
        partition(buffer.spots + start, count, buffer.marks, buffer.sorted_keys + start)
        if all_equal:
            memcpy(buffer.sorted_keys + start, buffer.keys + start, front * sizeof(int32_t))
            memcpy(buffer.sorted_spots + start, buffer.spots + start, front * sizeof(int32_t))
        else:
            sort_by_key(buffer, start, front, blur, meter)
        start += front
        count -= front
    rank_sort(buffer, start, count, blur)


cdef void order_ties_by_row(Candidates* buffer, const int32_t* rows, Meter* meter) noexcept nogil:
    """Sort each long run of equal keys by row. Equal keys are mostly equal distances, which the heap wants that way."""
    cdef intp start = 0, stop = 0, i
    memcpy(buffer.keys, buffer.sorted_keys, buffer.count * sizeof(int32_t))
    memcpy(buffer.spots, buffer.sorted_spots, buffer.count * sizeof(int32_t))
    while stop < buffer.count and charge(meter, 16 * (stop - start)):
        start, stop = stop, stop + 1
        while stop < buffer.count and buffer.keys[stop] ^ buffer.keys[start] <= BLUR:
            stop += 1
        for i in range(start, stop):
            buffer.keys[i], buffer.sorted_spots[i] = rows[buffer.spots[i]], buffer.spots[i]
        if stop - start > LONG_RUN:
            sort_by_key(buffer, start, stop - start, 0, meter)
