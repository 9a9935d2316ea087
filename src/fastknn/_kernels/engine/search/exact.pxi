# Choosing among a node's children in float64, for a search whose keys cannot tell points apart. Its walk is then that
# of an ordinary kd-tree, and also passes over children that could only tie, with later rows than those that it has.
#
# Uses: space/metric, space/bounds, space/points, space/refine, space/keys, tree/nodes, tree/boxes, search/heap,
#       search/search, search/drain

cdef inline void gaps_to_boxes(
    const Space* space, const double* point, const coord* boxes, double* gaps
) noexcept nogil:
    """For each axis and lane, the least separation of the point from anything in that box."""
    cdef const double* periods = space.metric.periods
    cdef intp j, lane
    for j in range(space.points.d):
        if coord is double:
            if periods != NULL:
                vd_store(gaps + j * LANES, periodic_gaps(boxes + 2 * j * LANES, point + j, periods + j, NEAR_CORNERS))
                continue
        for lane in range(LANES):
            gaps[j * LANES + lane] = max(
                0, boxes[2 * j * LANES + lane] - point[j], point[j] - boxes[(2 * j + 1) * LANES + lane]
            )


cdef inline double least_distance(const Space* gaps, const Metric* metric, intp lane, double norm) noexcept nogil:
    """A plain sum keeps the order of its terms, so a box's norm bounds its points'. Other ways only come close."""
    cdef double largest = 0
    cdef bint is_summed = metric.report == COSINE or SMALLEST_SAFE_SUM < norm * norm / 2 < DBL_MAX / 4
    cdef intp j
    if metric.report == ANGLE:
        return 2 * metric.sphere.radius * asin(max(0, min(norm, 2) / 2 * (1 - refine_error(3)) - SMALLEST_CHORD))
    if metric.norm != MINKOWSKI and (metric.norm != EUCLIDEAN or is_summed):
        return norm
    if metric.norm == MINKOWSKI or metric.is_bare:
        for j in range(metric.d):
            largest = max(largest, metric.roots[j] * value_at(&gaps.points, lane, j))
    return max(largest, min(norm, DBL_MAX) * (1 - 2 * refine_error(metric.d)) - DBL_MIN)


cdef void distances_to_boxes(
    Search* search, intp number, const int32_t* lanes, intp count, double* least
) noexcept nogil:
    """The gaps are refined as if they were points, and the query were zero."""
    cdef const Space* space = &search.index.space
    cdef const char* boxes = search.index.tree.boxes + number * box_bytes(space)
    cdef intp d = space.points.d, i
    cdef double* zeros = <double*>search.walk.box_gaps.data + d * LANES
    cdef Metric unwrapped = space.metric[0]
    cdef Space gaps
    unwrapped.periods, unwrapped.report = NULL, COSINE if space.metric.report == COSINE else NORM
    gaps.metric, gaps.points = &unwrapped, Matrix(<char*>search.walk.box_gaps.data, True, LANES, d, 1, LANES)
    gaps.by_row = False
    memset(zeros, 0, d * sizeof(double))
    if space.points.is_double:
        gaps_to_boxes(space, search.query.point, <const double*>boxes, <double*>gaps.points.data)
    else:
        gaps_to_boxes(space, search.query.point, <const float*>boxes, <double*>gaps.points.data)
    refine(&gaps, zeros, lanes, count, least)
    for i in range(count):
        least[i] = least_distance(&gaps, space.metric, lanes[i], least[i])


cdef unsigned choose_exactly(Search* search, const Node* node, unsigned mask, intp* best_lane) noexcept nogil:
    """Which of some children can still hold something wanted, and the one to take first."""
    cdef const Heap* heap = &search.result.heap
    cdef intp number = node - search.index.tree.nodes, count = lane_count(mask), i
    cdef int32_t lanes[2 * LANES]
    cdef double least[LANES]
    if search.goal.k < ANY_NUMBER and search.candidates.count:
        drain_one(search)
        lower_to_bound(search)
    reserve(&search.walk.box_gaps, search.index.space.points.d * (LANES + 1) * sizeof(double), search.meter)
    if not charge(search.meter, refine_work(&search.index.space, count)):
        return 0
    search.meter.exact_boxes += count
    vi_pack(lanes, vi_lanes(), mask)
    distances_to_boxes(search, number, lanes, count, least)
    cdef Neighbour worst = Neighbour(search.result.bound, INT32_MAX), best, child
    if heap.size == heap.k and not heap.keeps_ties:
        worst = heap.items[heap.k - 1]
    best = worst
    for i in range(count):
        child = Neighbour(least[i], search.index.tree.first_rows[number * LANES + lanes[i]])
        if not precedes(child, worst):
            mask ^= 1U << lanes[i]
        elif precedes(child, best):
            best, best_lane[0] = child, lanes[i]
    return mask
