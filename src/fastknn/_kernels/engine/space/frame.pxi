# Float32 coordinates in up to three dimensions, measured from the middle of a few nearby queries. Whatever the type and
# the offset of the points, these queries can then share each of them. bounds.pxi has the error.
#
# Uses: space/metric, space/bounds, space/points

cdef enum:
    FRAME_AXES = 3  # missing ones are zero

cdef double ROUNDS_TO_WHOLE = 1.5 * (1LL << 52)  # adding it does


cdef struct Frame:
    Norm norm
    intp d
    double centre[FRAME_AXES]
    double scales[FRAME_AXES]
    float centre32[FRAME_AXES]
    float scales32[FRAME_AXES]
    float lows[FRAME_AXES]  # the box of the queries
    float highs[FRAME_AXES]
    double spread  # the sum of their largest magnitudes


cdef bint can_frame(const Space* space) noexcept nogil:
    cdef bint fits = space.points.d <= FRAME_AXES and space.metric.norm != MINKOWSKI and not space.by_row
    cdef intp j
    for j in range(space.points.d if fits else 0):
        fits &= 1 / LARGEST_FLOAT32_WEIGHT < space.scales[j] < LARGEST_FLOAT32_WEIGHT
    return fits


cdef void frame_open(Frame* frame, const Space* space) noexcept nogil:
    cdef intp j
    memset(frame, 0, sizeof(Frame))
    frame.norm, frame.d = space.metric.norm, space.points.d
    for j in range(frame.d):
        frame.scales[j], frame.scales32[j] = space.scales[j], space.scales[j]


cdef inline bint frame_aim(Frame* frame, const double* lows, const double* highs) noexcept nogil:
    """At queries with this box. False if they are too far out, or apart, for float32."""
    cdef double low, high
    cdef intp j
    frame.spread = 0
    for j in range(frame.d):
        if not max(-lows[j], highs[j]) < LARGEST_FLOAT32_POINT:
            return False
        frame.centre32[j] = (lows[j] + highs[j]) / 2
        frame.centre[j] = frame.centre32[j]
        low, high = (lows[j] - frame.centre[j]) * frame.scales[j], (highs[j] - frame.centre[j]) * frame.scales[j]
        frame.spread += max(-low, high)
        if not frame.spread < LARGEST_OFFSET:
            return False
        frame.lows[j], frame.highs[j] = low, high
    return True


cdef inline vf centred(reals values, const void* centre, const void* scales, intp axis) noexcept nogil:
    return v_narrow(v_mul(v_sub(values, v_splat(values, centre, axis)), v_splat(values, scales, axis)))


cdef inline vf from_centre(const Frame* frame, const coord* values, intp step, intp axis) noexcept nogil:
    """Sixteen values of an axis, whose columns are `step` apart."""
    if axis >= frame.d:
        return vf_splat(0)
    if coord is float:
        return centred(vf_load(values + axis * step), frame.centre32, frame.scales32, axis)
    else:
        return centred(vd_load(values + axis * step), frame.centre, frame.scales, axis)


cdef inline vf wrapped_from_centre(const Frame* frame, vd values, double period, intp axis) noexcept nogil:
    """Of the images that are nearest to it."""
    cdef vd gaps = vd_sub(values, vd_splat(frame.centre[axis]))
    cdef vd sides = vd_sub(vd_muladd(gaps, vd_splat(1 / period), vd_splat(ROUNDS_TO_WHOLE)), vd_splat(ROUNDS_TO_WHOLE))
    return vd_narrow(vd_mul(vd_muladd(sides, vd_splat(-period), gaps), vd_splat(frame.scales[axis])))


cdef inline vf add_gap(Norm norm, vf total, vf gap) noexcept nogil:
    if norm == EUCLIDEAN:
        return vf_muladd(gap, gap, total)
    return vf_add(total, vf_abs(gap)) if norm == MANHATTAN else vf_max(total, vf_abs(gap))


cdef inline vf gap_between(vf low, vf high, vf other_low, vf other_high) noexcept nogil:
    return vf_max(vf_max(vf_sub(low, other_high), vf_sub(other_low, high)), vf_splat(0))


cdef inline vf gap_to_frame(const Frame* frame, vf values, intp axis) noexcept nogil:
    return vf_sub(values, vf_min(vf_max(values, vf_splat(frame.lows[axis])), vf_splat(frame.highs[axis])))


cdef inline vf wrapped_box(const Frame* frame, const double* ends, double period, intp axis) noexcept nogil:
    """The lows of sixteen boxes, each moved to the high side of the queries and no farther from them than it was."""
    cdef vd half = vd_mul(vd_sub(vd_load(ends + LANES), vd_load(ends)), vd_splat(0.5))
    cdef vf middle = vf_abs(wrapped_from_centre(frame, vd_add(vd_load(ends), half), period, axis))
    cdef vf width = vd_narrow(vd_mul(half, vd_splat(frame.scales[axis] * (1 + WRAPPED_BOX_ERROR))))
    cdef float lopsided = max(-frame.lows[axis] - frame.highs[axis], 0)
    return vf_sub(vf_muladd(middle, vf_splat(1 - WRAPPED_BOX_ERROR), vf_splat(-lopsided)), width)
