# Looking inside an index and a search: for the planner, for plots and for tests.
#
# Uses: space/bounds, space/refine, space/query, tree/nodes, search/search, search/dispatch, batch/sinks, batch/batch,
#       batch/run, python/arrays, python/index, python/job


def cuts_of(OwnedIndex source not None):
    """Each cut's depth, axis, value, and whether its lower and its upper side are cut again; in preorder."""
    cdef const Cut* cuts = source.index.tree.cuts
    return [
        (
            cuts[i].depth, cuts[i].axis, bits_double(ordered_bits(cuts[i].value)),
            cuts[i].sides[0] != i, cuts[i].sides[1] != i,
        )
        for i in range(source.index.tree.cut_count)
    ]


def leaves_of(OwnedIndex source not None, intp fewest_copies=0):
    """The (start, stop) of each leaf or, with `fewest_copies`, of each run of so many identical points; ascending."""
    cdef const Node* node
    cdef intp number, lane
    leaves = []
    for number in range(source.index.tree.node_count):
        node = source.index.tree.nodes + number
        for lane in range(lane_count(node.live)):
            if node.children[lane] == COPIES or (node.children[lane] < 0 and not fewest_copies):
                if node.starts[lane + 1] - node.starts[lane] >= fewest_copies:
                    leaves.append((node.starts[lane], node.starts[lane + 1]))
    return sorted(leaves)


def halves_of(OwnedIndex source not None, intp number):
    """The first spot of a cut's upper side, and the cuts of its two sides, with None for a leaf. The root is 0."""
    cdef const Tree* tree = &source.index.tree
    if not 0 <= number < tree.cut_count:
        return None
    cdef intp lower = tree.cuts[number].sides[0], upper = tree.cuts[number].sides[1], leftmost = upper
    while upper != number and tree.cuts[leftmost].sides[0] != leftmost:
        leftmost = tree.cuts[leftmost].sides[0]
    cdef intp slot = tree.cuts[leftmost].slot + (lower == upper)
    middle = tree.nodes[node_of(slot)].starts[lane_of(slot)]
    return middle, None if lower == number else lower, None if upper == number else upper


def spots_walked(Job job not None):
    """Walk the first query of a new job. Returns the spots that it looked at."""
    cdef Candidates trace
    memset(&trace, 0, sizeof(trace))
    job.write_neighbours(job.k)
    job.batch.goal.trace = &trace
    try:
        job.run(False, None, 0, 1)
        return copy_to_vector(trace.spots, trace.count, cnp.NPY_INT32)
    finally:
        job.batch.goal.trace = NULL
        free(trace.memory.data)


def keys_and_thresholds(Job job not None, cnp.ndarray working):
    """What the filter makes of a query in working coordinates, and each spot of a job's first index.

    The columns are the distance, the key, and the results of the three functions of bounds.pxi for these.
    """
    cdef const Index* index = &job.batch.segments.index
    cdef const Bounds* bounds = &index.space.bounds
    cdef Workspace workspace
    cdef int32_t spot, key
    cdef int32_t starts[LANES]
    cdef int32_t masks[LANES]
    cdef const Margin* margin
    cdef double distance
    memset(&workspace, 0, sizeof(workspace))
    workspace.meter, table = new_meter(), []
    cdef Search* search = open_searches(&workspace, &job.batch, 1)
    if search == NULL:
        raise MemoryError
    cdef Matrix point = matrix_of(working)
    query_read(&search.query, &point, 0, point.d)
    search.query.max_distance = INFINITY
    for spot in range(index.space.points.n):
        search_begin(search, INFINITY)
        search_enter(search, index)
        starts[0], masks[0] = spot, 1
        filter_blocks(search, starts, masks, 1)
        refine(&index.space, search.query.point, &spot, 1, search.candidates.distances)
        margin, distance, key = &search.thresholds.margin, search.candidates.distances[0], search.candidates.keys[0]
        table.append((
            distance, key, threshold_for_distance(bounds, margin, distance), threshold_for_key(bounds, margin, key),
            certain_for_distance(bounds, margin, distance),
        ))
    workspace_free(&workspace)
    return np.array(table).T


def fallbacks_taken(Job job not None, bint scans):
    """Run a new job on this thread. Returns the exact boxes, float tiles, shared walks and projections that it took."""
    cdef Batch batch = job.batch
    cdef Workspace workspace
    memset(&workspace, 0, sizeof(workspace))
    workspace.meter, batch.scans = new_meter(), scans
    run_batch(&batch, 0, batch.queries.n, &NO_SINK, &workspace)
    cdef Meter meter = workspace.meter
    workspace_free(&workspace)
    return meter.exact_boxes, meter.float_tiles, meter.shared, meter.projected
