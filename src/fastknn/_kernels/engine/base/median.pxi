# Finding a median, and marking the values before it.


cdef inline coord next_above(coord value) noexcept nogil:
    if coord is float:
        return nextafterf(value, INFINITY)
    else:
        return nextafter(value, INFINITY)


cdef double median(const coord* values, intp count, coord* scratch, uint16_t* marks, Meter* meter) noexcept nogil:
    """The upper median, by quickselect on a copy in the second half of the scratch."""
    cdef coord* rest = scratch + count + OVERREAD
    cdef intp rank = count // 2, below, through
    cdef uint32_t seed = count
    cdef coord pivot
    memcpy(rest, values, count * sizeof(coord))
    while charge(meter, 2 * count):
        pivot = pick_pivot(rest, count, &seed)
        below = mark_below(rest, count, pivot, marks)
        if rank < below:
            partition(rest, count, marks, scratch)
            count = below
            continue
        through = mark_below(rest, count, next_above(pivot), marks)
        if rank < through:
            return pivot
        partition(rest, count, marks, scratch)
        rest += through
        count -= through
        rank -= through
    return 0


cdef void mark_first(const coord* values, intp wanted, intp count, coord value, uint16_t* marks) noexcept nogil:
    """Mark `wanted` values: all below `value`, and the earliest that equal it."""
    cdef intp missing = wanted - mark_below(values, count, value, marks), i = 0
    while missing > 0 and i < count:
        if values[i] == value:
            marks[i // LANES] |= 1 << i % LANES
            missing -= 1
        i += 1
