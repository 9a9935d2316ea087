# One batch, as Python holds it.
#
# Uses: search/search, search/collectors/count, batch/sinks, batch/tiles, batch/batch, batch/run, python/arrays,
#       python/calling, python/index, python/snapshot, python/blocks, python/poll, python/bins

cdef enum:
    LARGEST_SPARE_WORKSPACE = 1 << 22  # bytes
    MOST_LISTED_WORK = 1 << 26  # bounds a result whose size nobody has checked


@cython.final
cdef class SpareWorkspace:
    """Spares a small call its allocations. A call that finds it taken has one of its own."""

    cdef Workspace workspace
    cdef bint is_taken

    cdef inline Workspace* take(self, Workspace* own) noexcept:
        with cython.critical_section(self):
            if not self.is_taken:
                self.is_taken = True
                return &self.workspace
        return <Workspace*>memset(own, 0, sizeof(Workspace))

    cdef inline void give_back(self, Workspace* workspace) noexcept:
        if workspace != &self.workspace or (
            workspace.meter.has_allocated and workspace_bytes(workspace) > LARGEST_SPARE_WORKSPACE
        ):
            workspace_free(workspace)
        if workspace == &self.workspace:
            with cython.critical_section(self):
                self.is_taken = False


cdef SpareWorkspace SPARE = SpareWorkspace()


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Job:
    """`Searchable.job` makes one. Its answers go, in any order, to its blocks if those are open, or to its poll, its
    bins or its arrays.

    Any number of threads may run disjoint ranges of it.
    """

    cdef Batch batch
    cdef Sink sink
    cdef double one_bound
    cdef readonly Snapshot snapshot
    cdef readonly object queries, bounds, hidden  # arrays, or None
    cdef object leading_shape  # of the queries as given, unless they still have it
    cdef readonly object outputs
    cdef Job original  # of a copy, which may point into it
    cdef object on_block
    cdef list idle_writers
    cdef public OwnedPoll poll
    cdef public OwnedBins bins
    cdef OwnedIndex order

    def __len__(self):
        return self.batch.queries.n

    @property
    def k(self):
        """How many neighbours each search must find; 0 if only the bound limits them."""
        return 0 if self.batch.goal.k == ANY_NUMBER else self.batch.goal.k

    @property
    def shape(self):
        if self.leading_shape is not None:
            return self.leading_shape
        return (self.snapshot.n,) if self.queries is None else self.queries.shape[:self.queries.ndim - 1]

    @property
    def kind(self):
        return kind_of(&self.batch)

    cpdef void use(self, Snapshot snapshot) noexcept:
        """Search another snapshot that gives the same answers."""
        cdef Batch* batch = &self.batch
        self.snapshot = snapshot
        batch.metric, batch.segments = &snapshot.metric.metric, snapshot.segments
        batch.segment_count = snapshot.segment_count
        if self.queries is None and snapshot.segment_count:
            batch.queries, batch.numbers = batch.segments.index.space.points, batch.segments.index.space.rows
            batch.are_stored, batch.are_embedded = True, not batch.metric.keeps_lengths

    def use_visible(self, Snapshot snapshot not None):
        """Search a snapshot of just the rows that are not hidden."""
        self.hidden, self.batch.goal.hidden = None, NULL
        self.use(snapshot)

    def drop_distances(self):
        self.batch.goal.wants_rows_only = True

    def follow(self, OwnedIndex order not None):
        """Take the queries in the order of an index of their working coordinates."""
        self.order, self.batch.are_embedded = order, True
        self.batch.queries, self.batch.numbers = order.index.space.points, order.index.space.rows

    cdef inline intp result_count(self) noexcept:
        return self.snapshot.n if self.queries is None else self.batch.queries.n

    cdef cnp.ndarray new_output(self, intp width, int type_number):
        """An array with a row of this width for each query or, if it is 0, one value."""
        cdef cnp.npy_intp[2] shape = [self.result_count(), width]
        cdef bint is_one_point = self.queries is not None and cnp.PyArray_NDIM(<cnp.ndarray>self.queries) == 1
        if self.leading_shape is not None:
            return np.empty(self.leading_shape + (width,) * (width > 0), cnp.PyArray_DescrFromType(type_number))
        return cnp.PyArray_SimpleNew(1 - is_one_point + (width > 0), shape + is_one_point, type_number)

    cdef tuple write_neighbours(self, intp width):
        distances, rows = self.new_output(width, cnp.NPY_DOUBLE), self.new_output(width, cnp.NPY_INTP)
        self.sink = dense_sink(<double*>data_of(distances), <intp*>data_of(rows), width, self.snapshot.n)
        if self.queries is None and self.batch.queries.n < self.snapshot.n:  # a missing row finds nothing
            distances.fill(INFINITY)
            rows.fill(self.snapshot.n)
        self.outputs = distances, rows
        return <tuple>self.outputs

    cpdef cnp.ndarray write_counts(self):
        """The array that running the job will fill, with zeros until then."""
        self.outputs = self.new_output(0, cnp.NPY_INTP)
        memset(data_of(self.outputs), 0, cnp.PyArray_NBYTES(self.outputs))
        self.sink = count_sink(<intp*>data_of(self.outputs))
        return <cnp.ndarray>self.outputs

    cdef int run_within(self, int64_t budget, bint scans, CancelFlag cancel, intp start, intp stop) except -1:
        """Returns whether it finished. Blocks cannot be taken back, so for them there is no budget."""
        cdef Batch batch = self.batch
        cdef Sink sink = self.sink
        cdef BlockWriter writer = None
        cdef Workspace own
        cdef Poll poll
        cdef Sum total
        cdef Bins bins
        cdef bint votes = self.poll is not None and self.on_block is None
        batch.scans = scans
        if self.on_block is not None:
            writer, budget = self.take_writer(), INT64_MAX
            sink = Sink(write_block, <void*>writer, NULL, NULL, 0, 0)
        cdef Workspace* workspace = SPARE.take(&own)
        try:
            totals = None
            if votes:
                totals, poll.hidden = self.poll.begin_range(&poll, &sink, workspace, &total), batch.goal.hidden
            elif self.bins is not None:
                totals, batch.goal.bins, sink = self.bins.begin_range(&bins), &bins, NO_SINK
            workspace.meter = begin_call(cancel)
            if budget < INT64_MAX:
                set_budget(&workspace.meter, budget)
            run_batch(&batch, start, stop, &sink, workspace)
            if not end_call(&workspace.meter):
                return False
        finally:
            SPARE.give_back(workspace)
        if votes:
            self.poll.end_range(&poll, totals)
        elif self.bins is not None:
            self.bins.end_range(&bins)
        if writer is not None:
            self.idle_writers.append(writer)
        return True

    cdef BlockWriter take_writer(self):
        """A block that one range has begun is filled by the next, so that short ranges still make large blocks."""
        cdef BlockWriter writer
        with cython.critical_section(self):
            if self.idle_writers:
                return self.idle_writers.pop()
        writer = BlockWriter.__new__(BlockWriter)
        writer.on_block, writer.queries_left = self.on_block, self.batch.queries.n
        writer.has_distances = not self.batch.goal.wants_rows_only
        return writer

    def open_blocks(self, on_block):
        """See BlockWriter. `close_blocks` hands over the last ones, if the job has finished."""
        self.on_block, self.idle_writers = on_block, []

    def close_blocks(self, bint has_finished):
        writers, self.on_block, self.idle_writers = self.idle_writers, None, None  # a sink may refer to its job
        for writer in writers if has_finished else ():
            (<BlockWriter>writer).flush()

    def run(self, bint scans, CancelFlag cancel, intp start, intp stop):
        self.run_within(INT64_MAX, scans, cancel, start, stop)

    cdef tuple run_into_lists(self, int64_t budget, bint scans):
        """The offsets, rows and distances of a short job, or None if it exceeds its budget."""
        cdef Batch batch = self.batch
        cdef Workspace own
        offsets = new_vector(batch.queries.n + 1, cnp.NPY_INTP)
        (<intp*>data_of(offsets))[0], batch.scans = 0, scans
        cdef Workspace* workspace = SPARE.take(&own)
        cdef Lists* lists = &workspace.lists
        cdef Sink sink = list_sink(lists, <intp*>data_of(offsets) + 1)
        workspace.meter = begin_call(None)
        set_budget(&workspace.meter, min(budget, <int64_t>MOST_LISTED_WORK))
        try:
            run_batch(&batch, 0, batch.queries.n, &sink, workspace)
            if not end_call(&workspace.meter):
                return None
            rows = copy_to_vector(lists.rows.data, lists.count, cnp.NPY_INTP)
            return offsets, rows, copy_to_vector(lists.distances.data, lists.count, cnp.NPY_DOUBLE)
        finally:
            SPARE.give_back(workspace)

    cdef Job copy(self):
        cdef Job job = Job.__new__(Job)
        job.batch, job.snapshot, job.original = self.batch, self.snapshot, self
        job.queries, job.leading_shape = self.queries, self.leading_shape
        job.bounds, job.hidden, job.bins = self.bounds, self.hidden, self.bins
        return job

    def scan_share(self, intp share, intp shares, CancelFlag cancel):
        """The distances and rows of each query's nearest in one share of the rows."""
        cdef Job job = self.copy()
        job.batch.share, job.batch.shares = share, shares
        found = job.write_neighbours(self.sink.width)
        job.run_within(INT64_MAX, True, cancel, 0, len(job))
        return found

    def scan_points(self, cnp.ndarray points not None, intp first_row, bint by_row, CancelFlag cancel):
        """The same among points as an index would store them, which are read once. The job's snapshot is empty."""
        cdef Job job = self.copy()
        if job.batch.metric.needs_double:
            points = points.astype(np.float64, copy=False)
        cdef Matrix stream = matrix_of(points)
        job.batch.stream, job.batch.stream_start, job.batch.stream_by_row = &stream, first_row, by_row
        found = job.write_neighbours(self.sink.width)
        job.run_within(INT64_MAX, True, cancel, 0, len(job))
        return found

    def on_sample(self, Snapshot sample not None, intp k):
        """A job to probe with: the same queries and bounds on other rows, none of them hidden."""
        cdef Job job = self.copy()
        if self.k:
            job.batch.goal.k = min(k + (self.queries is None), sample.n)
        if self.queries is None:
            job.batch.bound_step = 0
        job.use_visible(sample)
        return job

    def walk_work(self, intp samples, double most_each, double most_in_all):
        """The coordinates that walks visit, for queries spread over the job. Those that hit a limit get `most_each`."""
        work = np.full(samples, most_each)
        cdef double* each = <double*>data_of(work)
        cdef intp done = 0, query
        cdef int64_t before
        cdef Batch batch = self.batch
        cdef Workspace own
        cdef Workspace* workspace = SPARE.take(&own)
        cdef Meter* meter = &workspace.meter
        if self.bins is not None:  # a probe must add to no totals
            batch.goal.collector = &COUNT
        meter[0] = begin_call(None)
        try:
            while done < samples and meter.work < most_in_all and meter.status == OK:
                before, query = meter.work, (2 * done + 1) * self.batch.queries.n // (2 * samples)
                set_budget(meter, <int64_t>each[done])
                if run_batch(&batch, query, query + 1, NULL, workspace) == OVER_BUDGET:
                    meter.status = OK
                each[done] = min(each[done], meter.work - before)
                done += 1
            end_call(meter)
        finally:
            SPARE.give_back(workspace)
        return work


cdef inline intp kind_of(const Batch* batch) noexcept nogil:
    """A small number that batches share if one plan is likely to suit them all."""
    cdef int k_bits
    frexp(batch.goal.k, &k_bits)
    cdef intp kind = 2 * k_bits + (batch.bounds[0] < INFINITY)
    return 2 * (2 * kind + (batch.goal.hidden != NULL)) + (batch.queries.n >= TILE_QUERIES)
