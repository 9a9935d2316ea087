# A sink for answers of any length, which hands them to Python a block at a time.
#
# Uses: search/search, batch/sinks, python/arrays

cdef enum:
    BLOCK_HITS = 1 << 16
    BLOCK_QUERIES = 1 << 14
    KEPT_BLOCK_GROWTH = 16


@cython.final
cdef class BlockWriter:
    """Calls `on_block` with the numbers of some queries, and the offsets, rows and distances of their answers.

    A run of copies stands there as ~row, of its first row.
    """

    cdef object on_block
    cdef bint has_distances  # or that array is empty
    cdef tuple arrays
    cdef intp* numbers
    cdef intp* offsets
    cdef int32_t* rows
    cdef double* distances
    cdef intp query_count, query_room, hit_count, hit_room, queries_left

    cdef int flush(self) except -1:
        if self.query_count:
            numbers, offsets, rows, distances = self.arrays
            self.on_block(
                numbers[:self.query_count], offsets[:self.query_count + 1],
                rows[:self.hit_count], distances[:self.hit_count],
            )
        self.queries_left -= self.query_count
        self.query_count = self.hit_count = 0
        return 0


cdef int renew_block(void* context, intp hits) except -1 with gil:
    # Blocks grow to what the remaining queries seem to need, since large arrays get huge pages.
    cdef BlockWriter writer = <BlockWriter>context
    cdef bint grows = writer.query_count > 0
    cdef double hits_per_query = (writer.hit_count + hits) / (writer.query_count + 1.0) if grows else 2 * hits + 8
    cdef intp growth = KEPT_BLOCK_GROWTH if grows else 1
    writer.flush()
    writer.query_room = min(writer.queries_left, BLOCK_QUERIES * growth)
    writer.hit_room = max(hits, <intp>min(writer.query_room * hits_per_query, BLOCK_HITS * growth))
    writer.arrays = (
        new_vector(writer.query_room, cnp.NPY_INTP), new_vector(writer.query_room + 1, cnp.NPY_INTP),
        new_vector(writer.hit_room, cnp.NPY_INT32),
        new_vector(writer.hit_room * writer.has_distances, cnp.NPY_DOUBLE),
    )
    writer.numbers, writer.offsets = <intp*>data_of(writer.arrays[0]), <intp*>data_of(writer.arrays[1])
    writer.rows, writer.distances = <int32_t*>data_of(writer.arrays[2]), <double*>data_of(writer.arrays[3])
    writer.offsets[0] = 0
    return 0


ctypedef int (*Renewal)(void*, intp) noexcept nogil  # leaves its exception set, for `end_call` to raise


cdef inline void add_to_block(BlockWriter writer, intp number, Answer answer, Meter* meter) noexcept nogil:
    cdef intp i
    if writer.query_count == writer.query_room or writer.hit_count + answer.count > writer.hit_room:
        if (<Renewal>renew_block)(<void*>writer, answer.count):
            fail(meter, CANCELLED)
            return
    cdef int32_t* rows = writer.rows + writer.hit_count
    for i in range(answer.count):
        rows[i] = answer.neighbours[i].row
    for i in range(answer.count if writer.has_distances else 0):
        writer.distances[writer.hit_count + i] = answer.neighbours[i].distance
    for i in range(answer.count if answer.runs != NULL else 0):
        rows[i] = rows[i] if rows[i] >= 0 else ~answer.runs[~rows[i]].rows[0]
    writer.hit_count += answer.count
    writer.numbers[writer.query_count] = number
    writer.query_count += 1
    writer.offsets[writer.query_count] = writer.hit_count


cdef void write_block(Sink* sink, intp number, Answer answer, Meter* meter) noexcept nogil:
    add_to_block(<BlockWriter>sink.context, number, answer, meter)
