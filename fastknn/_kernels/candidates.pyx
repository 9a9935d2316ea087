# The buffer of spots that passed the filter, with their keys: selection and sorting without branches on the data.
# A key is the bit pattern of a float32 >= 0, which orders like an int32.

cdef enum:
    LARGEST_RANK_SORT = 3 * LANES


cdef struct Candidates:
    int32_t* keys
    int32_t* spots
    int32_t* sorted_keys
    int32_t* sorted_spots
    double* distances
    uint16_t* marks
    char* memory
    intp count
    intp room


cdef int candidates_reserve(Candidates* buffer, intp room) except -1 nogil:
    cdef intp stride = (vectors_for(room) * LANES) + OVERREAD
    cdef Candidates old = buffer[0]
    cdef char* memory = NULL
    resize(&memory, CACHE_LINE + stride * (4 * sizeof(int32_t) + sizeof(double) + 1))
    buffer.memory = memory
    buffer.room = room
    buffer.keys = <int32_t*>(memory + (-<size_t>memory & (CACHE_LINE - 1)))
    buffer.spots = buffer.keys + stride
    buffer.sorted_keys = buffer.spots + stride
    buffer.sorted_spots = buffer.sorted_keys + stride
    buffer.distances = <double*>(buffer.sorted_spots + stride)
    buffer.marks = <uint16_t*>(buffer.distances + stride)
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


cdef inline void keep_within(Candidates* buffer, int32_t threshold) noexcept nogil:
    cdef intp count = buffer.count, kept = 0, v
    cdef vi keys
    for v in range(vectors_for(count)):
        keys = vi_load(buffer.keys + v * LANES)
        kept = append_lanes(
            buffer, kept, keys, vi_load(buffer.spots + v * LANES),
            lanes_within(keys, threshold) & first_lanes(count - v * LANES),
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


cdef inline void rank_sort(Candidates* buffer, intp start, intp count) noexcept nogil:
    cdef const int32_t* keys = buffer.keys + start
    cdef const int32_t* spots = buffer.spots + start
    cdef int32_t* sorted_keys = buffer.sorted_keys + start
    cdef int32_t* sorted_spots = buffer.sorted_spots + start
    cdef int32_t ranks[LARGEST_RANK_SORT]
    cdef uint8_t taken[LARGEST_RANK_SORT]
    cdef intp place, i
    memset(taken, 0, sizeof(taken))
    for i in range(vectors_for(count)):
        vi_store(ranks + i * LANES, count_below(keys, count, vi_load(keys + i * LANES)))
    for i in range(count):
        place = ranks[i] + taken[ranks[i]]  # equal keys have one rank, and queue up behind it
        taken[ranks[i]] += 1
        sorted_keys[place] = keys[i]
        sorted_spots[place] = spots[i]


cdef void sort_by_key(Candidates* buffer, intp start, intp count) noexcept nogil:
    """A stable quicksort of keys and spots into `sorted_keys` and `sorted_spots`, which are its scratch too."""
    cdef uint32_t seed = count
    cdef int32_t pivot
    cdef intp front
    cdef bint all_equal
    while count > LARGEST_RANK_SORT:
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
            sort_by_key(buffer, start, front)
        start += front
        count -= front
    rank_sort(buffer, start, count)
