# How many rows, or how much weight, lie up to each of some radii and beyond the one before. All searches of a range of
# queries add to the same totals. A stored point counts only the spots after its own, so that each pair is met once.
#
# Uses: space/bounds, tree/nodes, search/candidates, search/search, search/runs, search/collectors/within,
#       search/collectors/count


cdef inline intp bin_of(const Bins* bins, double distance) noexcept nogil:
    """One past the last, if it is beyond them all."""
    cdef intp first = 0, count = bins.count + 1, half
    while count > 1:
        half = count >> 1
        first += half * (bins.edges[first + half - 1] < distance)
        count -= half
    return first


cdef inline void add_to_bin(const Search* search, intp place, intp rows, double weight) noexcept nogil:
    cdef const Bins* bins = search.goal.bins
    if bins.row_weights == NULL:
        (<int64_t*>bins.totals)[place] += rows
    else:
        (<double*>bins.totals)[place] += weight * bins.query_weights[search.query.number]


cdef void weigh_index(Bins* bins, const Index* index, Buffer* memory, Meter* meter) noexcept nogil:
    """Sums that never subtract, so that no small weight is lost to large ones elsewhere."""
    cdef intp n = index.space.points.n, number, lane, spot
    cdef const Node* node
    cdef double total
    if reserve(memory, (n + index.tree.node_count) * sizeof(double), meter) == NULL:
        return
    bins.to_end_of_leaf = <double*>memory.data
    bins.node_weights = bins.to_end_of_leaf + n
    for number in range(index.tree.node_count):
        node, bins.node_weights[number] = index.tree.nodes + number, 0
        for lane in range(LANES):
            total = 0 if node.children[lane] < 0 else bins.node_weights[node.children[lane]]
            for spot in range(node.starts[lane + 1] - 1 if node.children[lane] < 0 else -1, node.starts[lane] - 1, -1):
                total += bins.row_weights[index.space.rows[spot]]
                bins.to_end_of_leaf[spot] = total
            bins.node_weights[number] += total


cdef inline void add_leaf(const Search* search, intp place, intp start, intp stop) noexcept nogil:
    cdef const Bins* bins = search.goal.bins
    start = max(start, search.query.first_spot)
    if start < stop:
        add_to_bin(search, place, stop - start, 0 if bins.row_weights == NULL else bins.to_end_of_leaf[start])


cdef inline intp bin_of_box(const Search* search, int32_t near, int32_t far) noexcept nogil:
    """The one that has all its points, or -1."""
    cdef const Bins* bins = search.goal.bins
    cdef const Bounds* bounds = &search.index.space.bounds
    cdef intp first = 0, count = bins.count, half
    while count > 1:
        half = count >> 1
        first += half * (certain_for_distance(bounds, &search.thresholds.margin, bins.edges[first + half - 1]) < far)
        count -= half
    if first and near <= threshold_for_distance(bounds, &search.thresholds.margin, bins.edges[first - 1]):
        return -1
    return first


cdef unsigned histogram_take_whole(
    Search* search, const Node* node, const int32_t* near, const int32_t* far, unsigned lanes
) noexcept nogil:
    cdef const Bins* bins = search.goal.bins
    cdef unsigned taken = 0
    cdef intp lane, place, child, start, stop
    while lanes:
        lane, lanes = first_lane(lanes), lanes & (lanes - 1)
        place, child = bin_of_box(search, near[lane], far[lane]), node.children[lane]
        start, stop = node.starts[lane], node.starts[lane + 1]
        if place < 0 or (child >= 0 and start < search.query.first_spot):
            continue
        taken |= 1U << lane
        if child < 0:
            add_leaf(search, place, start, stop)
        else:
            add_to_bin(search, place, stop - start, 0 if bins.row_weights == NULL else bins.node_weights[child])
    return taken


cdef bint histogram_take_copies(Search* search, intp start, intp stop) noexcept nogil:
    add_leaf(search, bin_of(search.goal.bins, distance_to_spot(search, start)), start, stop)
    return True


cdef void histogram_choose(Search* search) noexcept nogil:
    cdef Candidates* buffer = &search.candidates
    if search.query.first_spot:
        memcpy(buffer.keys, buffer.spots, buffer.count * sizeof(int32_t))
        keep_between(buffer, search.query.first_spot - 1, INT32_MAX)


cdef void histogram_accept(Search* search, intp count) noexcept nogil:
    cdef Bins bins = search.goal.bins[0]
    cdef const double* distances = search.candidates.distances
    cdef const int32_t* spots = search.candidates.chosen
    cdef intp i
    if bins.row_weights == NULL:
        for i in range(count):
            (<int64_t*>bins.totals)[bin_of(&bins, distances[i])] += 1
        return
    for i in range(count):
        add_to_bin(search, bin_of(&bins, distances[i]), 1, bins.row_weights[search.index.space.rows[spots[i]]])


cdef Collector HISTOGRAM = Collector(
    start=count_start,
    take_whole=histogram_take_whole,
    take_copies=histogram_take_copies,
    make_room=within_make_room,
    choose=histogram_choose,
    accept=histogram_accept,
    finish=count_finish,
    keeps_neighbours=False,
)
