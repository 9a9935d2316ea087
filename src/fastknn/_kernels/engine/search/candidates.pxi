# The spots that passed the filter, with their keys, and selection among them without branches on the data.

cdef enum:
    MOST_FROM_MINIMA = 8  # for a larger k, the k-th of sixteen minima lies far past the k-th key


cdef struct Candidates:
    int32_t* keys
    int32_t* spots
    intp count
    intp limit  # at this many, the collector must make room
    uint32_t largest_key  # of any row that was filtered; not below OPEN if one was not finite
    const int32_t* chosen  # the spots to refine
    int32_t* sorted_keys
    int32_t* sorted_spots
    double* distances
    uint16_t* marks
    intp room  # the largest limit that the arrays allow
    Buffer memory


cdef bint candidates_enlarge(Candidates* buffer, intp room, Meter* meter) noexcept nogil:
    cdef Candidates old = buffer[0]
    cdef Buffer memory = Buffer(NULL, 0)
    cdef intp stride = padded(room) + 2 * OVERREAD  # a leaf may pass the limit, and a vector loop the leaf
    if enlarge(&memory, CACHE_LINE + stride * (4 * sizeof(int32_t) + sizeof(double) + 1), meter) == NULL:
        return False
    buffer.memory, buffer.room = memory, room
    buffer.keys = <int32_t*>on_cache_line(memory.data)
    buffer.spots = buffer.keys + stride
    buffer.sorted_keys = buffer.spots + stride
    buffer.sorted_spots = buffer.sorted_keys + stride
    buffer.distances = <double*>(buffer.sorted_spots + stride)
    buffer.marks = <uint16_t*>(buffer.distances + stride)
    if old.count:
        memcpy(buffer.keys, old.keys, old.count * sizeof(int32_t))
        memcpy(buffer.spots, old.spots, old.count * sizeof(int32_t))
    free(old.memory.data)
    return True


cdef inline bint candidates_reserve(Candidates* buffer, intp room, Meter* meter) noexcept nogil:
    return room <= buffer.room or candidates_enlarge(buffer, room, meter)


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


cdef inline int32_t bound_on_kth(const Candidates* buffer, intp k) noexcept nogil:
    """A value that at least k keys are below, usually by little, or INT32_MAX. Sixteen keys are tried at once."""
    cdef intp count = buffer.count, i
    cdef int32_t sample[LANES]
    cdef vi trials = vi_load(buffer.keys)
    if count > LANES and k <= MOST_FROM_MINIMA:  # each lane's least stands for a different key
        for i in range(1, vectors_for(count)):
            trials = vi_min(trials, vi_select(first_lanes(count - i * LANES), vi_load(buffer.keys + i * LANES), trials))
        vi_store(sample, trials)
        trials = vi_add(trials, vi_splat(1))
        return least_where(trials, vi_less(vi_splat(k - 1), count_below(sample, LANES, trials)))
    if count > 4 * LANES:
        for i in range(LANES):
            sample[i] = buffer.keys[i * count // LANES]
        trials = vi_load(sample)
    trials = vi_add(trials, vi_splat(1))
    return least_where(trials, vi_less(vi_splat(k - 1), count_below(buffer.keys, count, trials)) & first_lanes(count))
