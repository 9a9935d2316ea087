# Looking inside an index and a search, for plots and tests.
#
# Uses: space/bounds, space/refine, space/query, tree/nodes, search/search, search/dispatch, batch/batch, python/arrays,
#       python/index, python/job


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


def leaf_starts(OwnedIndex source not None):
    """The first spot of each leaf, in no order."""
    cdef const Tree* tree = &source.index.tree
    cdef intp number, lane, count = 0
    starts = new_vector(tree.cut_count + 1, cnp.NPY_INTP)
    for number in range(tree.node_count):
        for lane in range(lane_count(tree.nodes[number].live)):
            if tree.nodes[number].children[lane] < 0:
                (<intp*>data_of(starts))[count] = tree.nodes[number].starts[lane]
                count += 1
    return starts[:count]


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
    cdef int32_t spot, first_only = 1, key
    cdef double slack, distance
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
        filter_blocks(search, &spot, &first_only, 1)
        refine(&index.space, search.query.point, &spot, 1, search.candidates.distances)
        slack, distance, key = search.thresholds.slack, search.candidates.distances[0], search.candidates.keys[0]
        table.append((
            distance, key, threshold_for_distance(bounds, slack, distance), threshold_for_key(bounds, slack, key),
            certain_for_distance(bounds, slack, distance),
        ))
    workspace_free(&workspace)
    return np.array(table).T
