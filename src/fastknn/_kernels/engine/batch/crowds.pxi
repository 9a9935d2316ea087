# Queries that lie close together share their walks. The build's own partition cuts them into small boxes, and each box
# runs in packets if it wants the k nearest, or in its vicinity if it has a fixed bound.
#
# Uses: space/bounds, space/points, space/frame, tree/nodes, tree/homes, tree/split, search/candidates, search/search,
#       search/collectors/by_row, batch/sinks, batch/batch, batch/packet, batch/packets, batch/vicinity

cdef enum:
    BOX_QUERIES = 64  # at most
    SMALLEST_CROWD = 8
    DENSITY_SAMPLE = 256
    QUERIES_PER_SAMPLED = 10
    LEAST_QUERIES_PER_LEAF = 4  # Crowds in benchmarks/suite.py: where sharing breaks even
    LEAST_SAMPLED_PER_LEAF = 6  # more is asked of a sample, whose pairs are few


cdef struct Crowd:
    Packer packer
    Vicinity vicinity
    const Batch* batch
    Search* search
    Sink* sink
    Stragglers left


cdef bint can_share_walks(const Batch* batch) noexcept nogil:
    cdef bint fits = batch.goal.trace == NULL and can_frame(&batch.segments.index.space)
    cdef intp i
    if batch.goal.k == ANY_NUMBER:
        return fits and batch.segment_count == 1 and batch.bound_step == 0 and not batch.goal.takes_runs
    for i in range(1, batch.segment_count):
        fits &= not batch.segments[i].index.space.by_row
    return fits and batch.metric.periods == NULL and batch.goal.k <= MOST_RANKS - SPARE_RANKS


cdef inline bint crowd_the_leaves(const Batch* batch, intp count) noexcept nogil:
    return count >= max(<intp>SMALLEST_CROWD, LEAST_QUERIES_PER_LEAF * (batch.segments.index.tree.cut_count + 1))


cdef bint are_dense(const Batch* batch, const int32_t* listed, intp count) noexcept nogil:
    """Whether a query shares its home with several others. If they may be few, the pairs in a sample tell."""
    cdef const Index* index = &batch.segments.index
    cdef intp size = min(<intp>DENSITY_SAMPLE, padded(count // QUERIES_PER_SAMPLED)), pairs = 0, i, j
    cdef int32_t sample[DENSITY_SAMPLE]
    cdef int32_t homes[DENSITY_SAMPLE]
    cdef int64_t coordinates[FRAME_AXES * LANES]
    cdef uint32_t seed = 0
    if crowd_the_leaves(batch, count):
        return True
    for i in range(size):
        sample[i] = listed[random_below(count, &seed)]
    for i in range(vectors_for(size)):
        find_homes(&index.tree, &batch.queries, sample + i * LANES, coordinates, homes + i * LANES)
    for i in range(size):
        for j in range(i):
            pairs += (homes[i] == homes[j]) & (sample[i] != sample[j])
    return pairs > 2 and 2 * pairs * count > LEAST_SAMPLED_PER_LEAF * size * size


cdef bint search_box(Crowd* crowd, intp start, intp count) noexcept nogil:
    """In its vicinity. False if that was not done."""
    cdef const Batch* batch = crowd.batch
    cdef Vicinity* vicinity = &crowd.vicinity
    cdef Search* search = crowd.search
    cdef bint is_sorted = batch.goal.collector == &BY_ROW
    cdef double box[2 * FRAME_AXES]
    cdef intp query
    if batch.queries.is_double:
        box_of_columns(&batch.queries, <const double*>batch.queries.data, start, start + count, box)
    else:
        box_of_columns(&batch.queries, <const float*>batch.queries.data, start, start + count, box)
    name_query(batch, search, start)
    vicinity.first_spot = search.query.first_spot
    if not frame_aim(&vicinity.frame, box, box + batch.queries.d):
        return False
    if not vicinity_gather(vicinity, &batch.goal, batch.bounds[0], count):
        return False
    if candidates_reserve(&search.candidates, vicinity.count + 1, search.meter) and is_sorted:
        vicinity_sort(vicinity, &search.candidates)
    cdef int32_t certain = certain_for_distance(&vicinity.index.space.bounds, &vicinity.margin, batch.bounds[0])
    for query in range(start, start + count):
        if search.meter.status == OK:
            aim(batch, search, query)
            search_begin(search, INFINITY)
            search_vicinity(vicinity, search, is_sorted, certain)
            deliver(search, crowd.sink)
    search.meter.shared += count
    return True


cdef void run_leaf(Crowd* crowd, intp start, intp stop) noexcept nogil:
    cdef intp count, query
    while start < stop and crowd.search.meter.status == OK:
        count = min(stop - start, <intp>BOX_QUERIES)
        if crowd.batch.goal.k < ANY_NUMBER:
            pack_box(&crowd.packer, start, count)
        elif not search_box(crowd, start, count):
            for query in range(start, start + count):
                crowd.left.queries[crowd.left.count] = query
                crowd.left.count += 1
        start += count


cdef const Split* run_splits(Crowd* crowd, const Split* split, const Split* end, intp start, intp stop) noexcept nogil:
    """Returns the first split that lies after this range."""
    if split == end or split.start != start or split.stop != stop:
        run_leaf(crowd, start, stop)
        return split
    return run_splits(crowd, run_splits(crowd, split + 1, end, start, split.middle), end, split.middle, stop)


cdef void run_own_leaves(Crowd* crowd) noexcept nogil:
    cdef const Tree* tree = &crowd.batch.segments.index.tree
    cdef intp first = crowd.batch.first, start = 0, stop, slot
    while start < crowd.batch.queries.n:
        slot = slot_of_spot(tree, first + start)
        stop = min(tree.nodes[node_of(slot)].starts[lane_of(slot) + 1] - first, crowd.batch.queries.n)
        run_leaf(crowd, start, stop)
        start = stop


cdef intp cut_queries(Batch* batch, const int32_t* listed, intp count, Workspace* workspace) noexcept nogil:
    """Point the batch to a partitioned copy of the listed queries. Returns the number of splits."""
    cdef Index copy
    cdef Builder builder
    cdef intp size = index_bytes(count, batch.metric, batch.queries.is_double), i
    cdef intp scratch = split_scratch_bytes(batch.queries.is_double, count)
    if reserve(&workspace.ordered, 2 * CACHE_LINE + size + scratch, &workspace.meter) == NULL:
        return 0
    cdef char* memory = on_cache_line(workspace.ordered.data)
    place_index(&copy, memory, batch.metric, count, batch.queries.is_double, False)
    memcpy(copy.space.rows, listed, count * sizeof(int32_t))
    fill_spots(&copy.space, &batch.queries, count == batch.queries.n, 0, count, &workspace.meter)
    memset(&builder, 0, sizeof(builder))
    builder.space, builder.rule, builder.leaf_size, builder.last_depth = &copy.space, MIDPOINT, BOX_QUERIES, INT32_MAX
    builder.scratch, builder.splits, builder.meter = on_cache_line(memory + size), workspace.splits, &workspace.meter
    split_range(&builder, 0, count, 0)
    workspace.splits = builder.splits
    for i in range(count if workspace.meter.status == OK else 0):
        copy.space.rows[i] = number_of(batch, copy.space.rows[i])
    batch.queries, batch.first, batch.numbers = copy.space.points, 0, copy.space.rows
    return builder.count


cdef intp walk_crowd(Batch* batch, int32_t* listed, intp count, Sink* sink, Workspace* workspace) noexcept nogil:
    """Answer most of the listed queries. Returns how many are left in the list, which refers to the changed batch."""
    cdef intp splits = 0 if batch.are_stored else cut_queries(batch, listed, count, workspace)
    cdef Search* search = open_searches(workspace, batch, 1)
    if reserve(&workspace.scratch, CACHE_LINE + sizeof(Crowd), &workspace.meter) == NULL or search == NULL:
        return 0
    cdef Crowd* crowd = <Crowd*>on_cache_line(workspace.scratch.data)
    crowd.batch, crowd.search, crowd.sink, crowd.left = batch, search, sink, Stragglers(listed, 0)
    search.candidates.count = 0
    candidates_reserve(&search.candidates, BOX_QUERIES, search.meter)
    if batch.goal.k < ANY_NUMBER:
        packer_open(&crowd.packer, batch, search, sink, &crowd.left)
    else:
        vicinity_open(&crowd.vicinity, &batch.segments.index, batch.goal.hidden, &workspace.visits, search.meter)
    if workspace.meter.status != OK:
        return 0
    if batch.are_stored:
        run_own_leaves(crowd)
    else:
        run_splits(crowd, <Split*>workspace.splits.data, <Split*>workspace.splits.data + splits, 0, count)
    return crowd.left.count
