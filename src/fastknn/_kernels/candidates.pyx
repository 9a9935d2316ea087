# The buffer of spots that passed the filter, with their keys: selection and sorting without branches on the data.
# A key is the bit pattern of a float32 >= 0, which orders like an int32.

cdef enum:
    RANK_VECTORS = 3
    LARGEST_RANK_SORT = RANK_VECTORS * LANES
    BLUR = 63


cdef struct Candidates:
    int32_t* keys
    int32_t* spots
    int32_t* sorted_keys
    int32_t* sorted_spots
    double* distances
    uint16_t* marks
    char* memory  # NULL if it is borrowed
    intp count
    intp room


cdef inline intp candidates_bytes(intp room) noexcept nogil:
    return CACHE_LINE + (vectors_for(room) * LANES + OVERREAD) * (4 * sizeof(int32_t) + sizeof(double) + 1)


cdef inline void candidates_place(Candidates* buffer, char* memory, intp room) noexcept nogil:
    cdef intp stride = vectors_for(room) * LANES + OVERREAD
    buffer.room = room
    buffer.keys = <int32_t*>(memory + (-<size_t>memory & (CACHE_LINE - 1)))
    buffer.spots = buffer.keys + stride
    buffer.sorted_keys = buffer.spots + stride
    buffer.sorted_spots = buffer.sorted_keys + stride
    buffer.distances = <double*>(buffer.sorted_spots + stride)
    buffer.marks = <uint16_t*>(buffer.distances + stride)


cdef int candidates_reserve(Candidates* buffer, intp room) except -1 nogil:
    cdef Candidates old = buffer[0]
    cdef char* memory = NULL
    resize(&memory, candidates_bytes(room))
    candidates_place(buffer, memory, room)
    buffer.memory = memory
    if old.count:
        memcpy(buffer.keys, old.keys, old.count * sizeof(int32_t))
        memcpy(buffer.spots, old.spots, old.count * sizeof(int32_t))
    free(old.memory)
    return 0


cdef inline unsigned lanes_within(vi keys, int32_t threshold) noexcept nogil:
    return vi_less(keys, vi_splat(threshold + 1))


cdef inline intp append_lanes(
    const Candidates* buffer, intp count, vi keys, vi spots, unsigned mask
) noexcept nogil:
    vi_pack(buffer.keys + count, keys, mask)
    vi_pack(buffer.spots + count, spots, mask)
    return count + lane_count(mask)


cdef inline void keep_between(Candidates* buffer, int32_t below, int32_t above) noexcept nogil:
    """Keep the candidates whose keys lie strictly between the two values."""
    cdef intp count = buffer.count, kept = 0, v
    cdef vi keys
    for v in range(vectors_for(count)):
        keys = vi_load(buffer.keys + v * LANES)
        kept = append_lanes(
            buffer, kept, keys, vi_load(buffer.spots + v * LANES),
            vi_less(vi_splat(below), keys) & vi_less(keys, vi_splat(above)) & first_lanes(count - v * LANES),
        )
    buffer.count = kept


cdef inline vi count_below(const int32_t* keys, intp count, vi limits) noexcept nogil:
    """For each lane, how many keys are below its limit."""
    cdef vi even = vi_splat(0), odd = even
    cdef intp i
    for i in range(count >> 1):
        even = vi_count_less(even, vi_splat(keys[2 * i]), limits)
        odd = vi_count_less(odd, vi_splat(keys[2 * i + 1]), limits)
    even = vi_count_less(even, vi_splat(keys[count - 1] if count & 1 else INT32_MAX), limits)
    return vi_add(even, odd)


cdef inline int32_t least_where(vi values, unsigned mask) noexcept nogil:
    return vi_least(vi_select(mask, values, vi_splat(INT32_MAX)))


cdef inline int32_t bound_on_kth(const Candidates* buffer, intp k) noexcept nogil:
    """A value that at least k keys are below, usually by little, or INT32_MAX. Sixteen keys are tried at once."""
    cdef intp count = buffer.count, i
    cdef int32_t sample[LANES]
    cdef vi trials = vi_load(buffer.keys)
    if count > 4 * LANES:
        for i in range(LANES):
            sample[i] = buffer.keys[i * count // LANES]
        trials = vi_load(sample)
    trials = vi_add(trials, vi_splat(1))
    return least_where(trials, vi_less(vi_splat(k - 1), count_below(buffer.keys, count, trials)) & first_lanes(count))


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


cdef int sort_by_key(Candidates* buffer, intp start, intp count, int32_t blur, Meter* meter) except -1 nogil:
    """Quicksort keys and spots into `sorted_keys` and `sorted_spots`, which are its scratch too.

    `blur` is BLUR, and those bits of the keys are then neither sorted nor kept; or 0 if the keys are distinct.
    """
    cdef uint32_t seed = count
    cdef int32_t pivot
    cdef intp front
    cdef bint all_equal
    while count > LARGEST_RANK_SORT:
        charge(meter, count)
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
    return 0
