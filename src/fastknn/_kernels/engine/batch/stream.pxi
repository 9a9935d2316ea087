# Searching points that have no index. They pass through a small one, a chunk at a time, and the searches resume on
# each.
#
# Uses: space/points, tree/nodes, tree/boxes, batch/batch, batch/scan

cdef enum:
    CHUNK_BYTES = 96 * 1024


cdef inline bint can_borrow(const Matrix* points, intp stop) noexcept nogil:
    """Whether the filter can read rows before `stop` where they are: what it over-reads must be later rows."""
    return points.column_step == 1 and points.row_step == points.d and (points.n - stop) * points.d >= LANES


cdef void scan_stream(const Batch* batch, Group* group, Buffer* memory) noexcept nogil:
    cdef Matrix source = batch.stream[0], checked
    cdef intp d = source.d, size = 4 << source.is_double, room = max(
        <intp>LANES, CHUNK_BYTES // (d * size)
    ), start = 0, i
    cdef Segment chunk
    cdef Space* space = &chunk.index.space
    cdef char* own_points = NULL
    cdef double largest
    if reserve(memory, CACHE_LINE + index_bytes(room, d, source.is_double), group.meter) == NULL:
        return
    chunk.codes = NULL
    while start < batch.stream.n and group.meter.status == OK:
        source.data, source.n = address(batch.stream, start, 0), min(room, batch.stream.n - start)
        if start == 0 or source.n < room:
            place_index(
                &chunk.index, on_cache_line(memory.data), batch.metric, source.n, source.is_double, batch.stream_by_row
            )
            own_points = space.points.data
        for i in range(source.n):
            space.rows[i] = batch.stream_start + start + i
        if space.by_row and can_borrow(batch.stream, start + source.n):
            space.points.data, checked = source.data, source
            checked.n, checked.d = 1, source.n * d + LANES
            largest = matrix_peak(checked)
        else:
            space.points.data = own_points
            largest = fill_spots(space, &source, True, 0, source.n, group.meter)
        if not largest <= (DBL_MAX if source.is_double else LARGEST_FLOAT32_POINT):
            fail(group.meter, BAD_POINT)
            return
        if start == 0 or source.n < room:
            finish_index(&chunk.index)
        scan_segment(&chunk, group)
        start += source.n
