# A batch of queries, and where each finished search is written: dense arrays, counts, or ragged blocks for a sink.

cdef enum:
    BLOCK_HITS = 1 << 16
    BLOCK_QUERIES = 1 << 14


cdef struct Batch:
    Matrix queries
    const int32_t* own_rows  # not NULL when the queries are the stored points: each one's row
    const double* bounds
    intp bound_step
    const uint8_t* hidden
    Goal goal
    intp k
    bint keeps_ties
    intp width  # of the dense arrays
    double* distances
    intp* indices
    intp* counts


@cython.final
cdef class BlockWriter:
    """Gathers ragged results, and calls `sink` with each full Block."""

    cdef object sink
    cdef bint is_kept
    cdef tuple arrays
    cdef intp* queries
    cdef intp* offsets
    cdef int32_t* rows
    cdef double* distances
    cdef intp query_count, query_room, hit_count, hit_room, queries_left

    cdef int flush(self) except -1:
        if self.query_count:
            queries, offsets, rows, distances = self.arrays
            self.sink(Block(
                queries[:self.query_count], offsets[:self.query_count + 1],
                rows[:self.hit_count], distances[:self.hit_count],
            ))
        self.queries_left -= self.query_count
        self.query_count = self.hit_count = 0
        return 0

    cdef int renew(self, intp hits) except -1 with gil:
        # Blocks that are to be kept grow to what the remaining queries seem to need, since large arrays get huge
        # pages. Those that are voted on stay in the cache.
        cdef bint grows = self.is_kept and self.query_count > 0
        cdef double hits_per_query = (self.hit_count + hits) / (self.query_count + 1.0) if grows else 2 * hits + 8
        self.flush()
        self.query_room = min(self.queries_left, BLOCK_QUERIES * (16 if grows else 1))
        self.hit_room = max(hits, <intp>min(self.query_room * hits_per_query, BLOCK_HITS * (16 if grows else 1)))
        self.arrays = (
            new_vector(self.query_room, cnp.NPY_INTP), new_vector(self.query_room + 1, cnp.NPY_INTP),
            new_vector(self.hit_room, cnp.NPY_INT32), new_vector(self.hit_room, cnp.NPY_DOUBLE),
        )
        self.queries, self.offsets = <intp*>data_of(self.arrays[0]), <intp*>data_of(self.arrays[1])
        self.rows, self.distances = <int32_t*>data_of(self.arrays[2]), <double*>data_of(self.arrays[3])
        self.offsets[0] = 0
        return 0

    cdef inline int add(self, intp query, const Neighbour* found, intp count, intp skipped_row) except -1 nogil:
        if self.query_count == self.query_room or self.hit_count + count > self.hit_room:
            self.renew(count)
        write_neighbours(found, count, skipped_row, self.distances + self.hit_count, self.rows + self.hit_count)
        self.hit_count += count
        self.queries[self.query_count] = query
        self.query_count += 1
        self.offsets[self.query_count] = self.hit_count
        return 0


ctypedef fused row_number:
    int32_t
    intp


cdef inline void write_neighbours(
    const Neighbour* found, intp count, intp skipped_row, double* distances, row_number* rows
) noexcept nogil:
    cdef intp i
    if skipped_row >= 0 and found.row != skipped_row:
        for i in range(count):
            found += found[i].row == skipped_row
            distances[i], rows[i] = found[i].distance, found[i].row
        return
    found += skipped_row >= 0
    for i in range(count):
        distances[i], rows[i] = found[i].distance, found[i].row


cdef inline intp result_number(const Batch* batch, intp query) noexcept nogil:
    return query if batch.own_rows == NULL else batch.own_rows[query]


cdef inline int open_for(
    const Batch* batch, Search* search, const Space* space, const Tree* tree, Meter* meter
) except -1 nogil:
    search.tree, search.hidden, search.heap.keeps_ties = tree[0], batch.hidden, batch.keeps_ties
    return search_open(search, space, batch.goal, batch.k, meter)


cdef inline void aim(const Batch* batch, Search* search, intp query) noexcept nogil:
    search.number = result_number(batch, query)
    search.own_row = -1 if batch.own_rows == NULL else search.number
    search.max_distance = batch.bounds[search.number * batch.bound_step]
    if batch.queries.d == 3:  # a constant unrolls the loops
        search_aim(search, &batch.queries, query, 3)
    else:
        search_aim(search, &batch.queries, query, batch.queries.d)


cdef inline int write_result(const Batch* batch, Search* search, BlockWriter writer) except -1 nogil:
    cdef intp number = search.number, first = number * batch.width, count, i
    # A stored point searches for one neighbour more. It finds itself or, among many copies, one copy too many.
    cdef intp skipped_row = search.own_row if batch.goal == NEAREST else -1
    if not search.heap.ascending:
        heap_sort(&search.heap, search.meter)
    count = search.heap.size + search.heap.ties - (skipped_row >= 0)
    if batch.distances != NULL:
        write_neighbours(search.heap.items, count, skipped_row, batch.distances + first, batch.indices + first)
        for i in range(first + count, first + batch.width):
            batch.distances[i], batch.indices[i] = INFINITY, search.space.points.n
    elif batch.counts != NULL:
        batch.counts[number] = search.count
    else:
        writer.add(number, search.heap.items, count, skipped_row)
    return charge(search.meter, batch.width + 1024)
