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
#             p=1: (3 + d - 1) u        p=2: (3.5 + d / 2) u      p=inf: 3u
#         Other p take three rough logarithms, each off by 1.4e-4 and by 2e-5 of rounding, which is a factor of 1.1e-4
#         each; two rough powers, at 3e-5 each; and 1.1e-5 for capping p. That is 4.1e-4 more than for p=1.
#         A flat index by row sums in sixteen lanes, and then across them, so there d stands for d / 16 + 4.
#         Products of errors, and the float64 steps on both sides, add under 1% to all this for d < 2^16.
# slack   A square below 2^-126 may vanish, and d of them make (2^-126 d)^(1/2). As unit <= 2^1000, that also covers
#         what underflows in R, except for the squares that a cosine reports. A query that is rounded to float32 moves F
#         by at most the sum of its scaled roundings. Where points are kept with their lengths, every filter reads unit
#         vectors that have two roundings of the stored type, and differ from the refine step's by four of float64.
# ceiling Near the top of either type's range, keys overflow and distances tie at inf, so no claim is made there.
#
# A box's key is that of its nearest point, by the same steps. Rounding keeps order, so the claim bounds all inside it.
#
# Far queries. Let q lie outside the box of all points, by o_j on each axis and by O in all, and let t_j be a point's
# gap from the nearest place in that box. Then R - O = sum t_j for p=1, and R^2 - O^2 = sum t_j (t_j + 2 o_j) for p=2.
# Keys are made of these sums, so the claim holds for R less that offset, and they tell points apart however far q is.
# The sum in the brackets adds u / 2 to the error, and the float64 roundings of R and O, relative to O, add slack.
# O has a ceiling too.
#
# Frames measure points and queries from a centre c, with three roundings each, before they subtract. That adds u to the
# error, which stays under 8u in three dimensions, and 7u times the sum of the scaled |q - c| to the slack s. Wrapping
# to the nearest image is done in float64, within two sides; here and in R it adds a few roundings of those.
#
# In a packet, a point's place takes the last ten bits of its key K, which is a factor of 1 + 2^-13. So a point as near
# as that one has F <= (1 + 24u) (F_K + 2 s). For p=2, (a + b)^2 <= (1 + 2^-12) a^2 + (1 + 2^12) b^2 makes that linear
# in K too.
#
# Byte codes. A point is weighted, centred, divided by one step for all axes, clipped to a cube and rounded: x -> c(x).
# Clipping moves no two points apart, and rounding moves a clipped point by its residual e. So in the codes' norm N,
#
#     |c(x) - c(q)| <= |x - q|_N / step + e_x + e_q,    and    |v|_N <= |v|_p * d^max(0, 1/N - 1/p).
#
# If x was not clipped, and clipping moved q by v, then v also counts towards their distance: in full for N=1, and as
# the other side of a right triangle for N=2. With p = N, the reverse holds too:
#
#     |x - q|_N / step <= |c(x) - c(q)| + e_x + e_q + v.
#
# Projections. If no vector is stretched by a matrix A, then c -> (A c, (|c|^2 - |A c|^2)^(1/2)) moves no two points
# apart: its last part is |B c| for B^2 = I - A^T A, and |A v|^2 + |B v|^2 = |v|^2. It is applied to codes, with integer
# directions over a bound on their stretch, so A c is rounded just twice. The root of a difference of 128 squares is off
# by under 3 u |c|, and storing it all as float32 adds u |c|. The projected points then get byte codes like any others.
#
# Float tiles compute |x|^2 - 2 x.q in float32, in the codes' units but with nothing clipped. Each of its d products has
# factors that are rounded three times at most, and up to d roundings more, and three steps combine the parts. So it is
# off by at most (d + 12) u (|x|^2 + 2 |x| |q|), which grows only as fast as the differences between the points do.
#
# Uses: space/metric

cdef enum:
    OPEN = 0x7F800000  # the key inf: as a threshold it passes everything
    CLOSED = -1  # passes nothing
    PACKET_PLACES = 1 << 10

cdef double ROUNDING = 1.0 / (1 << 24)  # u
cdef double FLOAT64_ROUNDING = 1.0 / (1LL << 53)
cdef double SECOND_ORDER = 1.01
cdef double ROUGH_POWER_ERROR = 4.1e-4
cdef double LARGEST_ROUGH_POWER = 1e6
cdef double SMALLEST_GAP = 1.1e-19  # 2^-63
cdef double LARGEST_KEY = 1e37
cdef double LARGEST_DISTANCE = 1e307
cdef double LARGEST_FLOAT32_POINT = 1e37
cdef double LARGEST_FLOAT32_QUERY = 1e38  # so that no difference overflows
cdef double LARGEST_FLOAT32_WEIGHT = 1e30  # or its inverse, so that no scale does
cdef double SMALLEST_CHORD = 1e-161  # its square is the smallest double
cdef double FAR_GAPS = 32  # typical ones; from here on, the pad for p=2 would reach to the next point
cdef double LARGEST_OFFSET = 1e18  # its square is a float32
cdef double WRAPPED_BOX_ERROR = 4 * ROUNDING  # of its middle and of its width, which can cancel
cdef double TILE_UNDERFLOW = 1e-20
cdef double CODE_ROUNDING = 1e-4  # of a coordinate below 256, on its way through float32


cdef struct Bounds:
    const Metric* metric
    bint squares  # whether keys are of F^2
    double unit  # a power of two that brings the distances into float32's range
    double error
    double slack  # before a query adds its own
    double ceiling
    double far_gap  # a query that is farther outside the box of all points gets an offset
    # With no slack but that for underflow, a threshold comes from a key by integer steps. From `least_key` on, twice
    # that slack is under u F / 2, and each of `key_padding` steps adds at least u to the key.
    double underflow
    int32_t least_key
    int32_t key_padding
    int32_t ceiling_key


cdef struct Margin:
    # One query's part in its thresholds.
    double slack
    double offset


cdef inline double relative_error(Norm norm, intp d) noexcept nogil:
    cdef double roundings = 3 + (0 if norm == CHEBYSHEV else (d + 1) / 2.0 if norm == EUCLIDEAN else d - 1)
    return SECOND_ORDER * (roundings * ROUNDING + (ROUGH_POWER_ERROR if norm == MINKOWSKI else 0))


cdef inline double refine_error(intp d) noexcept nogil:
    """Relative, of any norm in float64, with room for the last bits of the C library's functions."""
    return (d + 32) * FLOAT64_ROUNDING


cdef inline double to_key_scale(const Bounds* bounds, double norm) noexcept nogil:
    return norm * norm if bounds.squares else norm


cdef inline double unit_vector_error(const Metric* metric, bint is_double) noexcept nogil:
    cdef double rounding = FLOAT64_ROUNDING if is_double else ROUNDING
    return SECOND_ORDER * (2 * rounding + 4 * FLOAT64_ROUNDING) if metric.keeps_lengths else 0


cdef Bounds bounds_for(
    const Metric* metric, double unit, double typical_gap, bint is_double, bint sums_in_lanes
) noexcept nogil:
    cdef Bounds bounds
    bounds.metric, bounds.unit, bounds.squares = metric, unit, metric.norm == EUCLIDEAN
    bounds.error = relative_error(metric.norm, vectors_for(metric.d) + 4 if sums_in_lanes else metric.d)
    bounds.underflow = sqrt(metric.d) * (SMALLEST_GAP + (unit * SMALLEST_CHORD if metric.report == COSINE else 0))
    bounds.slack = bounds.underflow + unit_vector_error(metric, is_double)
    bounds.far_gap = FAR_GAPS * typical_gap * unit if bounds.squares else 0 if metric.norm == MANHATTAN else INFINITY
    bounds.ceiling = min(LARGEST_KEY, to_key_scale(&bounds, min(LARGEST_DISTANCE * unit, LARGEST_KEY)))
    bounds.ceiling_key = float_bits(<float>bounds.ceiling)
    bounds.least_key = float_bits(<float>min(to_key_scale(&bounds, 4 * bounds.underflow / ROUNDING), bounds.ceiling))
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


cdef inline double slack_for_offset(const Bounds* bounds, double offset) noexcept nogil:
    cdef double doubt = 2 * refine_error(bounds.metric.d) * offset  # in R - O
    return sqrt(2 * (doubt + bounds.slack) * offset) if bounds.squares else doubt


cdef inline double norm_less_offset(const Bounds* bounds, const Margin* margin, double distance) noexcept nogil:
    cdef double norm = norm_of_distance(bounds.metric, distance) * bounds.unit, excess = max(norm - margin.offset, 0)
    return sqrt(excess * (norm + margin.offset)) if margin.offset and bounds.squares else excess


cdef inline double norm_of_key(const Bounds* bounds, int32_t key) noexcept nogil:
    return sqrt(<double>bits_float(key)) if bounds.squares else bits_float(key)


cdef inline int32_t threshold_for_norm(const Bounds* bounds, double slack, double norm) noexcept nogil:
    """No point with R <= norm has a larger key."""
    cdef double key = to_key_scale(bounds, norm * (1 + bounds.error) + slack)
    return float_bits(<float>key) if key < bounds.ceiling else OPEN  # a key is a float, so it rounds no higher


cdef inline int32_t threshold_for_distance(const Bounds* bounds, const Margin* margin, double distance) noexcept nogil:
    return threshold_for_norm(bounds, margin.slack, norm_less_offset(bounds, margin, distance))


cdef inline int32_t threshold_for_key(const Bounds* bounds, const Margin* margin, int32_t key) noexcept nogil:
    """No point as near as the one with this key has a larger key. That one has R <= (F + slack) / (1 - error)."""
    cdef double slack = margin.slack, norm
    if slack > bounds.underflow:
        norm = (norm_of_key(bounds, key) + slack) * (1 + SECOND_ORDER * bounds.error)
        return threshold_for_norm(bounds, slack, norm)
    key = max(key, bounds.least_key) + bounds.key_padding
    return key if key < bounds.ceiling_key else OPEN


cdef inline bint is_beyond(bint squares, double scaled_gap, int32_t threshold) noexcept nogil:
    """Whether a point is unwanted if it is this far on one axis. A threshold is at least the R of all wanted points."""
    return (scaled_gap * fabs(scaled_gap) if squares else scaled_gap) > bits_float(threshold)


cdef inline double widest_gap_within(const Metric* metric, double distance) noexcept nogil:
    """No pair within the distance is farther apart on any axis, with its weight. This one is in float64."""
    cdef double slack = 2 * SMALLEST_CHORD + unit_vector_error(metric, False)
    return norm_of_distance(metric, distance) * (1 + 2 * refine_error(metric.d)) + slack


cdef inline int32_t certain_for_distance(const Bounds* bounds, const Margin* margin, double distance) noexcept nogil:
    """Every point with a key up to this is within the distance."""
    cdef double norm = norm_less_offset(bounds, margin, distance) * (1 - bounds.error) - margin.slack
    if distance == INFINITY:
        return OPEN
    if not norm > 0:
        return CLOSED
    return float_bits(<float>min(to_key_scale(bounds, norm), bounds.ceiling)) - 1  # the cast may have rounded up


cdef inline float key_of_distance(const Bounds* bounds, double distance) noexcept nogil:
    cdef double key = to_key_scale(bounds, norm_of_distance(bounds.metric, distance) * bounds.unit)
    return key if key < bounds.ceiling else INFINITY


cdef inline double frame_slack(const Bounds* bounds, double spread, double reach, double periods) noexcept nogil:
    """For R up to about `reach`, which turns the added error into slack. All three are scaled."""
    return bounds.slack + SECOND_ORDER * (ROUNDING * (7 * spread + reach) + 16 * FLOAT64_ROUNDING * periods)


cdef inline float packet_floor(const Bounds* bounds, double spread) noexcept nogil:
    cdef double slack = 2 * SECOND_ORDER * frame_slack(bounds, spread, 0, 0)
    return min(slack * slack * (1 + (1 << 12)) if bounds.squares else slack, LARGEST_KEY)


cdef inline vi packet_threshold(vi keys, float floor) noexcept nogil:
    """No point as near as the one with this key has a larger key."""
    cdef vf finite = vi_as_float(vi_min(keys, vi_splat(OPEN)))
    return vf_bits(vf_muladd(finite, vf_splat(1 + 1.0 / (1 << 11)), vf_splat(floor)))


cdef inline double code_residual(Norm norm, double measured, intp d) noexcept nogil:
    """A bound on e, from its norm as measured in float32."""
    cdef double norm_of_ones = sqrt(d) if norm == EUCLIDEAN else d if norm == MANHATTAN else 1
    return measured * (1 + d * ROUNDING) + CODE_ROUNDING * norm_of_ones


cdef inline double overshoot_error(double overshoot, intp d) noexcept nogil:
    """Of v, as measured in float32. The roundings of coordinates near the cube are part of e."""
    return SECOND_ORDER * (d + 12) * ROUNDING * overshoot


cdef inline double steps_within(const Bounds* bounds, Norm code_norm, double step, double norm) noexcept nogil:
    """The most steps between the points of a pair with R <= norm. Neither division can lose what a step could hold."""
    cdef double inverse_power = 1 if code_norm == MANHATTAN else 0.5 if code_norm == EUCLIDEAN else 0
    cdef double steps = norm / bounds.unit / step
    if code_norm != bounds.metric.norm:
        steps *= pow(bounds.metric.d, max(0, inverse_power - 1 / bounds.metric.p))
    return steps


cdef inline double projection_error(intp d) noexcept nogil:
    """In steps, of the distance between two projected rows of codes."""
    return 2 * 4 * ROUNDING * CODE_LIMIT * sqrt(d)


cdef inline float tile_error(intp d) noexcept nogil:
    return SECOND_ORDER * (d + 12) * ROUNDING


cdef inline float tile_limit(double squared_reach, double squared_query, intp d) noexcept nogil:
    """No point within reach has a larger |x|^2 - 2 x.q."""
    cdef double limit = squared_reach - squared_query + 4 * refine_error(d) * (squared_reach + squared_query)
    limit += 2 * ROUNDING * fabs(limit) + TILE_UNDERFLOW
    return limit if limit < LARGEST_KEY and squared_query < LARGEST_OFFSET * LARGEST_OFFSET else INFINITY
