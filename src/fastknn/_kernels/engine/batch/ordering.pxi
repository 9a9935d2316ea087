# Queries run in the order of their home leaves, so that each finds its nodes and points in the cache.
#
# Uses: space/query, tree/nodes, tree/homes, search/search, batch/sinks, batch/batch


cdef struct Visit:
    int32_t query
    int32_t home


cdef inline bint misses_all(const Batch* batch, const Query* query) noexcept nogil:
    cdef const Index* index
    cdef intp place
    for place in range(batch.segment_count):
        index = &batch.segments[place].index
        if not is_out_of_reach(index, gap_to_index(index, query.point), query.max_distance):
            return False
    return True


cdef intp list_queries(
    const Batch* batch, Search* search, intp start, intp count, int32_t* listed, Sink* sink
) noexcept nogil:
    """List those that need a walk. One whose bound does not reach the points is answered here."""
    cdef intp kept = 0, query
    if batch.bound_step == 0 and batch.bounds[0] == INFINITY:
        for query in range(count):
            listed[query] = start + query
        return count
    for query in range(start, start + count):
        aim(batch, search, query)
        if not misses_all(batch, &search.query):
            listed[kept] = query
            kept += 1
        elif charge(search.meter, 64):
            sink.take(sink, search.query.number, Answer(NULL, 0), search.meter)
    return kept


cdef inline intp ordering_bytes(const Batch* batch, intp count) noexcept nogil:
    """The list, the homes, the coordinates of one descent, and the buckets."""
    cdef intp buckets = min(2 * count, batch.segments.index.tree.node_count * LANES) + 1
    return (2 * padded(count) + buckets) * sizeof(int32_t) + LANES * batch.queries.d * sizeof(int64_t)


cdef bint sort_by_home(const Batch* batch, int32_t* listed, intp count, Visit* visits) noexcept nogil:
    """A counting sort, on as many leading bits of the slot as the number of queries justifies.

    False if they were in spatial order already, which is then kept so that results are written in sequence.
    """
    cdef const Tree* tree = &batch.segments.index.tree
    cdef int32_t* homes = listed + padded(count)
    cdef int64_t* coordinates = <int64_t*>(homes + padded(count))
    cdef int32_t* places = <int32_t*>(coordinates + LANES * batch.queries.d)
    cdef int32_t total = 0
    cdef intp shift = 0, buckets = tree.node_count * LANES, close = 0, i
    for i in range(count, padded(count)):
        listed[i] = listed[count - 1]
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


cdef void list_stored(const Batch* batch, intp start, intp count, Visit* visits, Query* scratch) noexcept nogil:
    """The stored points are in order, and need one descent a leaf."""
    cdef const Tree* tree = &batch.segments.index.tree
    cdef int32_t home = 0, query
    cdef intp leaf_stop = 0
    for query in range(start, start + count):
        if batch.first + query >= leaf_stop:
            read_row(&batch.queries, query, scratch.point)
            home = home_of(&batch.segments.index, scratch)
            leaf_stop = tree.nodes[node_of(home)].starts[lane_of(home) + 1]
        visits[query - start] = Visit(query, home)
