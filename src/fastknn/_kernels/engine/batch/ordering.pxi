# Queries run in the order of their home leaves, so that each finds its nodes and points in the cache.
#
# Uses: tree/nodes, tree/homes, batch/batch


cdef struct Visit:
    int32_t query  # relative to the start of the range
    int32_t home


cdef bint sort_by_home(
    const Tree* tree, const Matrix* queries, intp start, intp count, Visit* visits, Workspace* workspace
) noexcept nogil:
    """A counting sort, on as many leading bits of the slot as the number of queries justifies.

    False if they were in spatial order already, which is then kept so that results are written in sequence.
    """
    cdef int64_t* coordinates
    cdef int32_t* homes
    cdef int32_t* places
    cdef int32_t total = 0
    cdef intp shift = 0, buckets = tree.node_count * LANES, close = 0, first, i
    while buckets >> shift > 2 * count:
        shift += 1
    buckets = (buckets >> shift) + 1
    cdef intp size = LANES * queries.d * sizeof(int64_t) + (count + buckets) * sizeof(int32_t)
    coordinates = <int64_t*>reserve(&workspace.scratch, size, &workspace.meter)
    if coordinates == NULL:
        return False
    homes = <int32_t*>(coordinates + LANES * queries.d)
    for i in range(vectors_for(count)):
        first = min(i * LANES, count - LANES)
        find_homes(tree, queries, start + first, LANES, coordinates, homes + first)
    for i in range(1, count):
        close += node_of(homes[i]) == node_of(homes[i - 1])
    cdef bint sorts = 4 * close <= count
    if not sorts:
        for i in range(count):
            visits[i] = Visit(i, homes[i])
    else:
        places = homes + count
        memset(places, 0, buckets * sizeof(int32_t))
        for i in range(count):
            places[homes[i] >> shift] += 1
        for i in range(buckets):
            places[i], total = total, total + places[i]
        for i in range(count):
            visits[places[homes[i] >> shift]] = Visit(i, homes[i])
            places[homes[i] >> shift] += 1
    return sorts


cdef void list_stored(
    const Tree* tree, const Matrix* queries, intp start, intp count, Visit* visits, int64_t* coordinates
) noexcept nogil:
    """The stored points are in order, and need one descent a leaf."""
    cdef int32_t home = 0
    cdef intp leaf_stop = 0, i
    for i in range(count):
        if start + i >= leaf_stop:
            find_homes(tree, queries, start + i, 1, coordinates, &home)
            leaf_stop = tree.nodes[node_of(home)].starts[lane_of(home) + 1]
        visits[i] = Visit(i, home)
