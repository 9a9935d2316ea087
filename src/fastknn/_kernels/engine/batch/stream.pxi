# Searching points that have no index. They pass through a small one, a chunk at a time, and the searches resume on
# each.
#
# Uses: space/metric, space/bounds, space/points, tree/nodes, tree/boxes, batch/cubes, batch/codes, batch/float_tiles,
#       batch/batch, batch/scan

cdef enum:
    CHUNK_BYTES = 192 * 1024  # it stays in the cache between being copied and being filtered
    ROW_CHUNK_BYTES = 768 * 1024  # rows are seldom copied
    LONGER_IF_READ_ONCE = 16  # each chunk ends by refining its best rows, which later ones may beat


cdef inline bint can_borrow(const Matrix* points, intp stop) noexcept nogil:
    """Whether the filter can read rows before `stop` where they are: what it over-reads must be later rows."""
    return points.column_step == 1 and points.row_step == points.d and (points.n - stop) * points.d >= LANES


cdef inline bint keys_show_faults(const Batch* batch) noexcept nogil:
    """A sum carries NaN and inf into the key of any row that has them, and of the row that over-reads them."""
    cdef bint is_summed = batch.metric.norm == EUCLIDEAN or batch.metric.norm == MANHATTAN
    is_summed &= not batch.metric.keeps_lengths
    return is_summed and batch.metric.periods == NULL and batch.goal.hidden == NULL and not batch.metric.skips_missing


cdef inline void require_storable(double largest, bint is_double, Meter* meter) noexcept nogil:
    if not largest <= (DBL_MAX if is_double else LARGEST_FLOAT32_POINT):
        fail(meter, BAD_POINT)


cdef void scan_borrowed(const Batch* batch, const Segment* chunk, Group* group) noexcept nogil:
    """The rows are read once: unless a key gives cause, they are not checked by themselves."""
    cdef const Matrix* points = &chunk.index.space.points
    if batch.metric.keeps_lengths:
        require_storable(measure_spots(&chunk.index.space, 0, points.n), points.is_double, group.meter)
    group.searches.candidates.largest_key = 0
    scan_segment(chunk, group)
    if group.searches.candidates.largest_key >= OPEN or not keys_show_faults(batch):
        require_storable(
            matrix_peak(Matrix(points.data, points.is_double, 1, points.n * points.d + LANES, 0, 1)),
            points.is_double, group.meter,
        )


cdef void scan_stream(const Batch* batch, Group* group, Buffer* memory) noexcept nogil:
    cdef Matrix source = batch.stream[0]
    cdef intp d = source.d, chunk_bytes = ROW_CHUNK_BYTES if batch.stream_by_row else CHUNK_BYTES, start = 0, i
    cdef intp room = min(max(<intp>LANES, chunk_bytes // (d * (4 << source.is_double))), source.n)
    cdef intp cube_bytes = (patch_values(d) + cube_scratch(d)) * sizeof(double)
    cdef Patch patch
    cdef Codebook book = Codebook(&patch, 1, NULL)
    cdef Segment chunk
    cdef Space* space = &chunk.index.space
    cdef bint is_read_once = batch.stream_by_row and can_borrow(&source, 0) and keys_show_faults(batch)
    cdef intp longest = room * (LONGER_IF_READ_ONCE if is_read_once else 1)
    cdef intp size = cube_bytes + index_bytes(room, batch.metric, source.is_double)
    size += longest * sizeof(int32_t)  # the rows come last
    if reserve(memory, CACHE_LINE + size, group.meter) == NULL:
        return
    cdef double* cube = <double*>memset(on_cache_line(memory.data), 0, cube_bytes)
    place_index(&chunk.index, <char*>cube + cube_bytes, batch.metric, room, source.is_double, batch.stream_by_row)
    cdef char* own_points = space.points.data
    if not space.by_row:  # a short chunk leaves the columns' ends as they were
        memset(own_points, 0, <char*>space.rows - own_points)
    chunk.codes, patch.start, patch.is_run, patch.has_codes = &book, 0, False, False
    forget_queries(group.blind)
    while start < batch.stream.n and group.meter.status == OK:
        # The first rows set the scale. They, and the last few, are always copied.
        source.data = address(batch.stream, start, 0)
        source.n = min(longest if start else LANES, batch.stream.n - start)
        if source.n > LANES and start + source.n > batch.stream.n - LANES:
            source.n -= LANES
        space.points.n = patch.stop = source.n
        for i in range(source.n):
            space.rows[i] = batch.stream_start + start + i
        if start and space.by_row and can_borrow(batch.stream, start + source.n):
            space.points.data = source.data
            scan_borrowed(batch, &chunk, group)
        else:
            space.points.data = own_points
            if space.by_row:
                lay_out(space, True)
            require_storable(fill_spots(space, &source, True, 0, source.n, group.meter), source.is_double, group.meter)
            if start == 0:
                finish_index(&chunk.index)
                patch_open(&patch, space, cube, cube + patch_values(d))
            if group.meter.status == OK:
                scan_segment(&chunk, group)
        start += source.n
