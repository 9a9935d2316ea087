# Queries run in the order of their home leaves, so that each finds its nodes and points in the cache.
#
# Uses: space/bounds, tree/nodes, tree/homes, search/search, batch/sinks, batch/batch


cdef struct Visit:
    int32_t query
    int32_t home


cdef inline unsigned lanes_in_reach(const Index* index, const double* coordinates, vd bounds) noexcept nogil:
    """Of sixteen queries, those that are not too far outside the box on some axis. A missing one may be either."""
    cdef vd gaps = vd_splat(0), at, outside
    cdef intp j
    for j in range(index.space.points.d):
        at = vd_load(coordinates + j * LANES)
        outside = vd_max(vd_sub(vd_splat(index.lows[j]), at), vd_sub(at, vd_splat(index.highs[j])))
        gaps = vd_max(gaps, vd_mul(outside, vd_splat(index.space.metric.roots[j])))
    return vd_less(bounds, gaps) ^ ALL_LANES


cdef inline unsigned finite_lanes(const double* coordinates, intp d) noexcept nogil:
    cdef unsigned finite = ALL_LANES
    cdef intp j
    for j in range(d):
        finite &= vd_less(vd_abs(vd_load(coordinates + j * LANES)), vd_splat(INFINITY))
    return finite


cdef intp list_queries(
    const Batch* batch, int32_t* listed, double* coordinates, Sink* sink, Meter* meter
) noexcept nogil:
    """List those that need a walk. One that is missing, or whose bound does not reach the points, is answered here."""
    cdef intp count = batch.queries.n, kept = 0, first, place, v, i
    cdef double reaches[LANES]
    cdef bint can_miss = batch.bound_step or batch.bounds[0] < INFINITY or batch.metric.skips_missing
    cdef unsigned lanes, near, finite, misses
    for v in range(vectors_for(count)):
        first, lanes, near = v * LANES, first_lanes(count - v * LANES), ALL_LANES
        if can_miss and not batch.are_stored:
            vi_store(listed + kept, vi_min(vi_add(vi_splat(first), vi_lanes()), vi_splat(count - 1)))
            read_columns(&batch.queries, listed + kept, coordinates)
            for i in range(LANES if batch.bound_step or v == 0 else 0):
                place = number_of(batch, listed[kept + i]) * batch.bound_step
                reaches[i] = widest_gap_within(batch.metric, batch.bounds[place])
            near = 0 if batch.metric.periods == NULL else ALL_LANES
            for place in range(batch.segment_count):
                near |= lanes_in_reach(&batch.segments[place].index, coordinates, vd_load(reaches))
            finite = finite_lanes(coordinates, batch.queries.d)
            near = near & finite if batch.metric.skips_missing else near | ~finite  # the walk refuses those
        vi_pack(listed + kept, vi_add(vi_splat(first), vi_lanes()), lanes & near)
        kept += lane_count(lanes & near)
        misses = lanes & ~near
        while misses and charge(meter, 16):
            sink.take(sink, number_of(batch, first + first_lane(misses)), NO_ANSWER, meter)
            misses &= misses - 1
    return kept


cdef inline intp ordering_bytes(const Batch* batch, intp count) noexcept nogil:
    """The homes, the coordinates of one descent, and the buckets."""
    cdef intp buckets = min(2 * count, batch.segments.index.tree.node_count * LANES) + 1
    return (padded(count) + buckets) * sizeof(int32_t) + LANES * batch.queries.d * sizeof(int64_t)


cdef bint sort_by_home(
    const Batch* batch, const int32_t* listed, intp count, int32_t* homes, Visit* visits
) noexcept nogil:
    """A counting sort, on as many leading bits of the slot as the number of queries justifies.

    False if they were in spatial order already, which is then kept so that results are written in sequence.
    The list is valid up to a whole vector, and `homes` has room for `ordering_bytes`.
    """
    cdef const Tree* tree = &batch.segments.index.tree
    cdef int64_t* coordinates = <int64_t*>(homes + padded(count))
    cdef int32_t* places = <int32_t*>(coordinates + LANES * batch.queries.d)
    cdef int32_t total = 0
    cdef intp shift = 0, buckets = tree.node_count * LANES, close = 0, i
    for i in range(vectors_for(count)):
        find_homes(tree, &batch.queries, listed + i * LANES, coordinates, homes + i * LANES)
    for i in range(1, count):
        close += node_of(homes[i]) == node_of(homes[i - 1])
    if 4 * close > count or count < LANES:
        for i in range(count):
            visits[i] = Visit(listed[i], homes[i])
        return False
    while buckets >> shift > 2 * count:
        shift += 1
    buckets = (buckets >> shift) + 1
    memset(places, 0, buckets * sizeof(int32_t))
    for i in range(count):
        places[homes[i] >> shift] += 1
    for i in range(buckets):
        places[i], total = total, total + places[i]
    for i in range(count):
        visits[places[homes[i] >> shift]] = Visit(listed[i], homes[i])
        places[homes[i] >> shift] += 1
    return True


cdef void list_stored(const Batch* batch, const int32_t* listed, intp count, Visit* visits) noexcept nogil:
    """The stored points are in order, and need one descent a leaf."""
    cdef const Tree* tree = &batch.segments.index.tree
    cdef int32_t home = 0
    cdef intp leaf_stop = 0, i
    for i in range(count):
        if batch.first + listed[i] >= leaf_stop:
            home = slot_of_spot(tree, batch.first + listed[i])
            leaf_stop = tree.nodes[node_of(home)].starts[lane_of(home) + 1]
        visits[i] = Visit(listed[i], home)
