# Every pad that a filter's threshold gets, and why it is enough. tests/test_bounds.py attacks the inequalities.
#
# R is a pair's norm as the refine step reports it, times `unit`. F is the same norm from the float32 filter, and a key
# is the bit pattern of F (of F^2, for p=2), which orders like an int32. With u = 2^-24, the claim is
#
#     |F - R| <= error * R + slack.
#
# error   A scaled gap is rounded three times at most: its difference, its scale, and their product. That is 3u, which
#         every norm passes on. The first of d terms is then rounded by d - 1 additions, and for p=2 by its own square;
#         all terms are >= 0, so no error is amplified, and the root halves these. A maximum rounds nothing:
#             p=1: (3 + d - 1) u        p=2: (3 + d / 2) u        p=inf: 3u
#         Other p take three rough logarithms, each off by 1.4e-4 and by 2e-5 of rounding, which is a factor of 1.1e-4
#         each; two rough powers, at 3e-5 each; and 1.1e-5 for capping p. That is 4.1e-4 more than for p=1.
#         Products of errors, and the float64 steps on both sides, add under 1% to all this for d < 2^16.
# slack   A square below 2^-126 may vanish, and d of them make (2^-126 d)^(1/2). R has absolute errors of its own: see
#         `absolute_error`. A query that is rounded to float32 moves F by at most the sum of its scaled roundings.
# ceiling Near the top of either type's range, keys overflow and distances tie at inf, so no claim is made there.
#
# A box's key is that of its nearest point, by the same steps. Rounding keeps order, so the claim bounds all inside it.
#
# Byte codes. A point is weighted, centred, divided by one step for all axes, clipped to a cube and rounded: x -> c(x).
# Clipping moves no two points apart, and rounding moves a clipped point by its residual e. So in the codes' norm N,
#
#     |c(x) - c(q)| <= |x - q|_N / step + e_x + e_q,    and    |v|_N <= |v|_p * d^max(0, 1/N - 1/p).
#
# Uses: space/metric

cdef enum:
    OPEN = 0x7F800000  # the key inf: as a threshold it passes everything
    CLOSED = -1  # passes nothing

cdef double ROUNDING = 1.0 / (1 << 24)  # u
cdef double SECOND_ORDER = 1.01
cdef double ROUGH_POWER_ERROR = 4.1e-4
cdef double SMALLEST_GAP = 1.1e-19  # 2^-63
cdef double LARGEST_KEY = 1e37
cdef double LARGEST_DISTANCE = 1e307
cdef double LARGEST_FLOAT32_QUERY = 1e38  # stored values are below 1e37, so no difference overflows
cdef double SMALL_SLACK = 1e-15
cdef double CODE_ROUNDING = 1e-4  # of a coordinate below 256, on its way through float32


cdef struct Bounds:
    const Metric* metric
    bint squares  # whether keys are of F^2
    double unit  # a power of two that brings the distances into float32's range
    double error
    double slack  # before a query adds its own
    double ceiling
    # With up to SMALL_SLACK, a threshold comes from a key by integer steps. From `least_key` on, twice that slack is
    # under u F / 2, and each of `key_padding` steps adds at least u to the key.
    int32_t least_key
    int32_t key_padding
    int32_t ceiling_key


cdef inline double relative_error(Norm norm, intp d) noexcept nogil:
    cdef double roundings = 3 + (0 if norm == CHEBYSHEV else d / 2.0 if norm == EUCLIDEAN else d - 1)
    return SECOND_ORDER * (roundings * ROUNDING + (ROUGH_POWER_ERROR if norm == MINKOWSKI else 0))


cdef inline double absolute_error(Report report) noexcept nogil:
    """Of the norm behind a reported distance, for each column."""
    if report == ANGLE:
        return 1e-15  # unit vectors whose lengths are rounded
    if report == COSINE:
        return 1e-161  # squares that underflow
    return 1e-322  # terms that underflow


cdef inline double to_key_scale(const Bounds* bounds, double norm) noexcept nogil:
    return norm * norm if bounds.squares else norm


cdef Bounds bounds_for(const Metric* metric, double unit) noexcept nogil:
    cdef Bounds bounds
    bounds.metric, bounds.unit, bounds.squares = metric, unit, metric.norm == EUCLIDEAN
    bounds.error = relative_error(metric.norm, metric.d)
    bounds.slack = SMALLEST_GAP * sqrt(metric.d) + unit * metric.d * absolute_error(metric.report)
    bounds.ceiling = min(LARGEST_KEY, to_key_scale(&bounds, min(LARGEST_DISTANCE * unit, LARGEST_KEY)))
    bounds.ceiling_key = float_bits(<float>bounds.ceiling)
    bounds.least_key = float_bits(<float>to_key_scale(&bounds, 4 * SMALL_SLACK / ROUNDING))
    cdef double growth = to_key_scale(&bounds, (1 + bounds.error) / (1 - bounds.error) + ROUNDING)
    bounds.key_padding = <int32_t>((growth - 1) / ROUNDING) + 1
    return bounds


cdef double round_to_float32(const double* point, const double* scales, intp d, float* point32) noexcept nogil:
    """Returns the slack that this adds."""
    cdef double rounding = 0
    cdef intp j
    for j in range(d):
        point32[j] = <float>max(-LARGEST_FLOAT32_QUERY, min(point[j], LARGEST_FLOAT32_QUERY))
        rounding += fabs(point[j] - point32[j]) * scales[j]
    return SECOND_ORDER * rounding


cdef inline double norm_of_key(const Bounds* bounds, int32_t key) noexcept nogil:
    return sqrt(<double>bits_float(key)) if bounds.squares else bits_float(key)


cdef inline int32_t threshold_for_norm(const Bounds* bounds, double slack, double norm) noexcept nogil:
    """No point with R <= norm has a larger key."""
    cdef double key = to_key_scale(bounds, norm * (1 + bounds.error) + slack)
    return float_bits(<float>key) if key < bounds.ceiling else OPEN  # a key is a float, so it rounds no higher


cdef inline int32_t threshold_for_distance(const Bounds* bounds, double slack, double distance) noexcept nogil:
    return threshold_for_norm(bounds, slack, norm_of_distance(bounds.metric, distance) * bounds.unit)


cdef inline int32_t threshold_for_key(const Bounds* bounds, double slack, int32_t key) noexcept nogil:
    """No point as near as the one with this key has a larger key. That one has R <= (F + slack) / (1 - error)."""
    if slack > SMALL_SLACK:
        return threshold_for_norm(bounds, slack, (norm_of_key(bounds, key) + slack) / (1 - bounds.error))
    key = max(key, bounds.least_key) + bounds.key_padding
    return key if key < bounds.ceiling_key else OPEN


cdef inline bint is_beyond(bint squares, double scaled_gap, int32_t threshold) noexcept nogil:
    """Whether a point is unwanted if it is this far on one axis. A threshold is at least the R of all wanted points."""
    return (scaled_gap * fabs(scaled_gap) if squares else scaled_gap) > bits_float(threshold)


cdef inline int32_t certain_for_distance(const Bounds* bounds, double slack, double distance) noexcept nogil:
    """Every point with a key up to this is within the distance."""
    cdef double norm = norm_of_distance(bounds.metric, distance) * bounds.unit * (1 - bounds.error) - slack
    if distance == INFINITY:
        return OPEN
    if not norm > 0:
        return CLOSED
    return float_bits(<float>min(to_key_scale(bounds, norm), bounds.ceiling)) - 1  # the cast may have rounded up


cdef inline double code_residual(Norm norm, double measured, intp d) noexcept nogil:
    """A bound on e, from its norm as measured in float32."""
    cdef double norm_of_ones = sqrt(d) if norm == EUCLIDEAN else d if norm == MANHATTAN else 1
    return measured * (1 + d * ROUNDING) + CODE_ROUNDING * norm_of_ones


cdef inline double steps_per_norm(const Bounds* bounds, Norm code_norm, double step) noexcept nogil:
    """Turns a threshold's norm, which is at least the R of all that it must pass, into steps between codes."""
    cdef double inverse_power = 1 if code_norm == MANHATTAN else 0.5 if code_norm == EUCLIDEAN else 0
    return pow(bounds.metric.d, max(0, inverse_power - 1 / bounds.metric.p)) / (bounds.unit * step)
