# One batch of searches, as Python sets it up. Any number of threads may run disjoint ranges of it.

GOALS = {
    "nearest": NEAREST, "within": WITHIN, "within_sorted": WITHIN_SORTED, "within_by_row": WITHIN_BY_ROW,
    "count": COUNT,
}

# A plan is one of these, or the Codes to scan with.
cdef object WALK = "walk"
PLAN_WALK, PLAN_PLAIN_SCAN = WALK, "plain scan"


cdef inline const Codebook* codebook_of(object plan) noexcept:
    return &(<Codes>plan).book if type(plan) is Codes else NULL


@cython.final
cdef class Job:
    """Searches for each query or, if `queries` is None, for each stored point among the others.

    `bounds` holds one float64 or one per query, and `hidden` one bool per row.
    Results go to the arrays given to `write_to`, or else to `sink`, in ragged blocks of any order.
    """

    cdef Batch batch
    cdef Tree tree
    cdef Index index
    cdef list owners
    cdef public object sink
    cdef readonly intp k

    def __cinit__(self, Index index, queries, str goal, intp k=0, bounds=None, hidden=None, bint keeps_ties=False):
        cdef Batch* batch = &self.batch
        self.index, self.tree, self.owners = index, index.tree, [queries, bounds, hidden]
        batch.goal, batch.keeps_ties, batch.hidden = GOALS[goal], keeps_ties, <uint8_t*>data_of(hidden)
        if queries is None:
            batch.queries, batch.own_rows = index.space.points, index.space.rows
        else:
            batch.queries = matrix_of(queries)
        self.k = batch.k = min(k + (queries is None and k > 0), index.space.points.n)
        batch.bounds = &UNBOUNDED if bounds is None else <double*>data_of(bounds)
        batch.bound_step = bounds is not None and bounds.size > 1

    def __len__(self):
        return self.batch.queries.n

    def write_to(self, cnp.ndarray indices, cnp.ndarray distances=None):
        """Write neighbours to two C-ordered (m, width) arrays, or counts to the first alone."""
        self.owners += [indices, distances]
        if distances is None:
            self.batch.counts = <intp*>data_of(indices)
        else:
            self.batch.indices, self.batch.distances = <intp*>data_of(indices), <double*>data_of(distances)
            self.batch.width = cnp.PyArray_DIM(indices, cnp.PyArray_NDIM(indices) - 1)

    def shrink_to_visible(self):
        """Search a copy of the nodes whose boxes leave out the hidden rows."""
        cdef const Space* space = &self.index.space
        cdef intp count = self.tree.node_count, words = space.points.n // 64 + 2, spot
        self.tree.nodes = <Node*>duplicate(self.owners, self.tree.nodes, count * sizeof(Node))
        self.tree.boxes = <char*>duplicate(self.owners, self.tree.boxes, count * box_bytes(space))
        self.tree.visible = <uint64_t*>memset(allocate(self.owners, 8 * words), 0, 8 * words)
        with nogil:
            for spot in range(space.points.n):
                self.tree.visible[spot >> 6] |= <uint64_t>(not self.batch.hidden[space.rows[spot]]) << (spot & 63)
            fit_all_leaves(space, &self.tree, 0, count)
            fit_all_branches(space, &self.tree)

    def run(self, plan, intp start, intp stop):
        cdef BlockWriter writer = BlockWriter.__new__(BlockWriter)
        writer.sink, writer.queries_left, writer.is_kept = self.sink, stop - start, self.batch.goal != NEAREST
        if plan is WALK:
            walk_queries(&self.batch, &self.index.space, &self.tree, start, stop, writer, NULL)
        else:
            scan_queries(&self.batch, &self.index.space, &self.tree, codebook_of(plan), start, stop, writer)
        writer.flush()

    def trace(self):
        """Walk the first query, and return the spots that it looked at."""
        cdef Candidates trace
        memset(&trace, 0, sizeof(trace))
        try:
            walk_queries(&self.batch, &self.index.space, &self.tree, 0, 1, None, &trace)
            return copy_to_vector(trace.spots, trace.count, cnp.NPY_INT32)
        finally:
            free(trace.memory)

    def mean_walk_work(self, intp samples, double limit):
        """The coordinates that a walk visits, on a sample of the queries. Stops once the mean must exceed `limit`."""
        cdef Meter meter = Meter(0, 0)
        cdef Search search
        cdef intp done = 0
        memset(&search, 0, sizeof(search))
        try:
            with nogil:
                open_for(&self.batch, &search, &self.index.space, &self.tree, &meter)
                while done < samples and meter.work <= limit * samples:
                    walk_alone(&self.batch, &search, (2 * done + 1) * self.batch.queries.n // (2 * samples))
                    done += 1
        finally:
            search_close(&search)
        return meter.work / <double>done
