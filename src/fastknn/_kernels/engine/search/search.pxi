# One search. It can go through several indexes in turn: only its query, its bound and its heap carry over, and those
# are in float64 and in rows.
#
#     search_open                     once for a batch
#       search_begin                  for each query
#         search_enter                for each index; then a walk or a scan, and `drain`
#       collector.finish
#
# Uses: space/bounds, space/points, space/query, tree/nodes, tree/boxes, search/candidates, search/heap

cdef struct Search

cdef struct Run:
    # Copies of one point, in row order. Some may be hidden or removed.
    const int32_t* rows
    intp count
    const Index* index  # that has them; NULL if all are visible


cdef struct Answer:
    const Neighbour* neighbours
    intp count
    const Run* runs  # or NULL; a neighbour with the row ~i stands for run i


cdef Answer NO_ANSWER = Answer(NULL, 0, NULL)


cdef struct Collector:
    # What a search is for. Each file in collectors/ fills in one of these.
    void (*start)(Search*) noexcept nogil  # on entering an index: set the candidates' limit, and how to walk
    # Some children of a node, with the keys of their nearest and farthest corners; see `thresholds.certain`.
    unsigned (*take_whole)(Search*, const Node*, const int32_t* near, const int32_t* far, unsigned lanes) noexcept nogil
    bint (*take_copies)(Search*, intp start, intp stop) noexcept nogil  # a leaf of them; False to have it filtered
    void (*make_room)(Search*) noexcept nogil  # the candidates have reached their limit
    void (*choose)(Search*) noexcept nogil  # which of them to refine, and in what order
    void (*accept)(Search*, intp count) noexcept nogil  # the first `count` of those, with their distances
    Answer (*finish)(Search*) noexcept nogil
    bint keeps_neighbours  # or its memory does not grow with them


cdef struct Bins:
    # See collectors/histogram.pxi.
    const double* edges
    intp count
    void* totals  # count + 1: int64, or double if there are weights
    const double* row_weights  # or NULL
    const double* query_weights  # by number
    double* to_end_of_leaf  # by spot, the sum of the weights from there on
    double* node_weights


cdef struct Goal:
    const Collector* collector
    intp k  # ANY_NUMBER if only the bound limits it
    bint keeps_ties  # with the k-th
    bint takes_runs  # see runs.pxi; only with `keeps_ties`
    bint wants_rows_only  # a distance may then be reported as 0
    Bins* bins  # or NULL
    const uint8_t* hidden  # by row, or NULL
    Candidates* trace  # if not NULL, receives every spot looked at


cdef struct Thresholds:
    Margin margin
    int32_t passing  # the largest key that may be wanted
    int32_t certain  # children whose farthest corners have keys up to this are offered to `take_whole`
    bint follows_least  # whether each leaf lowers `passing` itself, to the least key so far
    int32_t least


cdef struct Result:
    double bound  # nothing farther is wanted
    bint bound_is_guessed
    Heap heap
    intp count
    Buffer runs
    intp run_count


cdef enum:
    ANY_NUMBER = 0x7FFFFFFF
    PENDING_LEAVES = 2 * LANES


cdef struct Walk:
    intp home  # a slot
    bint is_exact  # whether float64 decides on boxes, since the keys could not tell points apart
    Buffer box_gaps  # scratch for that
    bint starts_at_home  # to get a first threshold
    int unordered_lanes  # up to this many children of a node are taken in any order, not nearest first
    intp pending  # leaves that wait to be filtered
    int32_t pending_starts[PENDING_LEAVES + 2 * LANES]
    int32_t pending_stops[PENDING_LEAVES + 2 * LANES]
    int32_t pending_keys[PENDING_LEAVES + 2 * LANES]


cdef struct Search:
    const Index* index
    Meter* meter
    Goal goal
    Query query
    Thresholds thresholds
    Candidates candidates
    Result result
    Walk walk


cdef inline bint search_open(Search* search, const Goal* goal, intp d, Meter* meter) noexcept nogil:
    """The search is zeroed, or has been used before."""
    search.goal, search.meter = goal[0], meter
    search.result.heap.k, search.result.heap.keeps_ties = goal.k, goal.keeps_ties
    return query_reserve(&search.query, d, meter)


cdef inline intp search_bytes(const Search* search) noexcept nogil:
    cdef intp scratch = search.query.memory.size + search.walk.box_gaps.size + search.result.runs.size
    return scratch + search.candidates.memory.size + search.result.heap.memory.size


cdef void search_free(Search* search) noexcept nogil:
    free(search.query.memory.data)
    free(search.candidates.memory.data)
    free(search.result.heap.memory.data)
    free(search.result.runs.data)
    free(search.walk.box_gaps.data)


cdef inline void search_begin(Search* search, double guess) noexcept nogil:
    """`guess` is inf, or a bound to try that few more than k points are likely to be within."""
    search.result.bound, search.result.bound_is_guessed = min(guess, search.query.max_distance), guess < INFINITY
    search.result.count = search.result.run_count = 0
    heap_clear(&search.result.heap)


cdef inline bint skips_no_row(const Search* search) noexcept nogil:
    return search.goal.hidden == NULL and search.index.removed == NULL


cdef inline void lower_to_bound(Search* search) noexcept nogil:
    cdef Thresholds* thresholds = &search.thresholds
    if search.result.bound < INFINITY:
        thresholds.passing = min(
            thresholds.passing,
            threshold_for_distance(&search.index.space.bounds, &thresholds.margin, search.result.bound),
        )


cdef inline int32_t threshold_past(const Search* search, int32_t key) noexcept nogil:
    return threshold_for_key(&search.index.space.bounds, &search.thresholds.margin, key)


cdef bint reaches_across(const Search* search) noexcept nogil:
    """Most searches in a periodic box stay clear of its walls, and can then be filtered as if it were open."""
    cdef const Index* index = search.index
    cdef const double* point = search.query.point
    cdef double clearance = INFINITY, farthest
    cdef intp j
    for j in range(index.space.points.d):
        farthest = min(max(index.highs[j] - point[j], point[j] - index.lows[j]), DBL_MAX)
        clearance = min(clearance, (index.space.metric.periods[j] - farthest) * index.space.scales[j])
    return not is_beyond(index.space.bounds.squares, clearance, search.thresholds.passing)


cdef inline double gap_to_index(const Index* index, const double* point) noexcept nogil:
    if index.space.metric.periods != NULL:
        return 0
    if index.space.points.d == 3:  # a constant unrolls the loop
        return gap_to_box(index.lows, index.highs, point, index.space.scales, 3)
    return gap_to_box(index.lows, index.highs, point, index.space.scales, index.space.points.d)


cdef inline bint is_out_of_reach(const Index* index, double gap, double bound) noexcept nogil:
    cdef const Bounds* bounds = &index.space.bounds
    cdef Margin margin = Margin(bounds.slack, 0)
    if bound < 0:  # the query is missing
        return True
    return bound < INFINITY and gap > 0 and is_beyond(
        bounds.squares, gap, threshold_for_distance(bounds, &margin, bound)
    )


cdef inline bint search_enter(Search* search, const Index* index) noexcept nogil:
    """False if nothing in the index can be wanted. The caller must check the meter before it filters anything."""
    cdef const Space* space = &index.space
    cdef Query* query = &search.query
    cdef Margin margin = Margin(space.bounds.slack, 0)
    cdef double gap = gap_to_index(index, query.point)
    if is_out_of_reach(index, gap, search.result.bound):
        return False
    search.index, query.origin, query.is_pulled = index, query.point, False
    if gap > space.bounds.far_gap:
        query_anchor(query, space, index.lows, index.highs, &margin)
    if not space.points.is_double and space.points.d == 3:
        margin.slack += query_narrow(query, space.scales, 3)
    elif not space.points.is_double:
        margin.slack += query_narrow(query, space.scales, space.points.d)
    search.thresholds = Thresholds(margin=margin, passing=OPEN, certain=CLOSED, follows_least=False, least=OPEN)
    lower_to_bound(search)
    query.wraps = space.metric.periods != NULL and reaches_across(search)
    search.candidates.count = search.walk.pending = search.walk.is_exact = 0
    search.goal.collector.start(search)
    return True


cdef inline void walk_exactly(Search* search) noexcept nogil:
    search.walk.is_exact, search.walk.unordered_lanes = True, 0


cdef inline void spend(Search* search, int64_t work) noexcept nogil:
    """Charge the meter. If that ends the search, nothing passes any more, and so the walk unwinds by itself."""
    if not charge(search.meter, work):
        search.thresholds.passing, search.candidates.count = CLOSED, 0
