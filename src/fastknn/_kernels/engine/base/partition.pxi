# A stable, branch-free partition of parallel columns. The builder and the candidate sort both use it.
# "Marks" are one bit per element, sixteen to a word: set means "goes first".

ctypedef fused element:
    float
    double
    int32_t


cdef inline unsigned lanes_below(const element* values, element limit) noexcept nogil:
    if element is float:
        return vf_less(vf_load(values), vf_splat(limit))
    elif element is double:
        return vd_less(vd_load(values), vd_splat(limit))
    else:
        return vi_less(vi_load(values), vi_splat(limit))


cdef inline unsigned lanes_unequal(const coord* values, coord value) noexcept nogil:
    if coord is float:
        return lanes_below(values, value) | vf_less(vf_splat(value), vf_load(values))
    else:
        return lanes_below(values, value) | vd_less(vd_splat(value), vd_load(values))


cdef inline intp mark_below(const element* values, intp count, element limit, uint16_t* marks) noexcept nogil:
    """Mark the values below the limit and count them. Writes count // LANES + 1 words."""
    cdef intp whole = <size_t>count // LANES, marked = 0, v
    cdef unsigned mask
    for v in range(whole):
        mask = lanes_below(values + v * LANES, limit)
        marks[v] = mask
        marked += lane_count(mask)
    mask = lanes_below(values + whole * LANES, limit) & first_lanes(count - whole * LANES)
    marks[whole] = mask
    return marked + lane_count(mask)


cdef inline void deal(const element* source, unsigned mask, element* marked, element* unmarked) noexcept nogil:
    cdef vd wide
    cdef vi narrow
    if element is double:
        wide = vd_load(source)
        vd_pack(marked, wide, mask)
        vd_pack(unmarked, wide, mask ^ ALL_LANES)
    else:
        narrow = vi_load(source)
        vi_pack(marked, narrow, mask)
        vi_pack(unmarked, narrow, mask ^ ALL_LANES)


cdef inline void partition(element* values, intp count, const uint16_t* marks, element* scratch) noexcept nogil:
    """Move the marked values to the front. `scratch` holds count + OVERREAD; nothing past `count` is written."""
    cdef intp whole = <size_t>count // LANES, v
    cdef element* front = values
    cdef element* back = scratch + lane_count(marks[whole])
    cdef element tail[LANES]
    cdef unsigned mask
    # The marked values of the last, partial vector lead the scratch: packed in place, they would spill past the end.
    deal(values + whole * LANES, marks[whole], scratch, &tail[0])
    for v in range(whole):
        mask = marks[v]
        deal(values + v * LANES, mask, front, back)
        front += lane_count(mask)
        back += LANES - lane_count(mask)
    memcpy(back, tail, sizeof(tail))
    memcpy(front, scratch, (values + count - front) * sizeof(element))


cdef inline intp random_below(intp count, uint32_t* seed) noexcept nogil:
    seed[0] = seed[0] * 1664525U + 1013904223U  # the generator of Numerical Recipes
    return <uint64_t>seed[0] * count >> 32


cdef inline element pick_pivot(const element* values, intp count, uint32_t* seed) noexcept nogil:
    """The median of three values at pseudo-random places, so that no input order is a bad case."""
    cdef element sample[3]
    cdef int i
    for i in range(3):
        sample[i] = values[random_below(count, seed)]
    return max(min(sample[0], sample[1]), min(max(sample[0], sample[1]), sample[2]))
