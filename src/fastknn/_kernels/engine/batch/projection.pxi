# A first test for wide codes, where a few directions hold most of each distance. A point's codes are projected on
# those, with the length of the rest as one more axis, and that short point gets codes of its own. Only the rows that
# pass on those are scored on all columns. bounds.pxi says why no neighbour is lost.
#
# Uses: space/bounds, tree/nodes, batch/codes, batch/tiles

cdef enum:
    MOST_PROJECTED_AXES = 128
    SCORED_AT_ONCE = 4  # rows of codes that share each load of a query or a direction
    VECTOR_BYTES = QUAD * LANES
    ROWS_PER_SCORED_ROW = 6  # a tile scores so many in the time that one row takes by itself


cdef inline intp code_row_bytes(const Patch* patch) noexcept nogil:
    return QUAD * padded(patch.quads)


cdef inline void dot_rows(const uint8_t** rows, const uint8_t* signed_row, intp size, int32_t* dots) noexcept nogil:
    cdef vi totals[SCORED_AT_ONCE]
    cdef vi sums[SCORED_AT_ONCE]
    cdef intp done = 0, stop
    cdef int r
    for r in range(SCORED_AT_ONCE):
        totals[r] = vi_splat(0)
    while done < size:
        stop = min(done + <intp>DOT_RUN * VECTOR_BYTES, size)
        for r in range(SCORED_AT_ONCE):
            sums[r] = vi_splat(0)
        while done < stop:
            for r in range(SCORED_AT_ONCE):
                sums[r] = vi_dot(sums[r], vi_load(rows[r] + done), vi_load(signed_row + done))
            done += VECTOR_BYTES
        for r in range(SCORED_AT_ONCE):
            totals[r] = vi_widen(totals[r], sums[r])
    for r in range(SCORED_AT_ONCE):
        dots[r] = vi_total(totals[r])


cdef inline int32_t squared_length_of(const Patch* patch, const uint8_t* codes) noexcept nogil:
    cdef int32_t total = 0
    cdef int16_t centred
    cdef intp j
    for j in range(QUAD * patch.quads):
        centred = codes[j] - CODE_LIMIT
        total += centred * centred
    return total


cdef void project(
    const Patch* patch, const Directions* directions, const uint8_t* codes, intp count, double* points
) noexcept nogil:
    """Up to LANES rows of codes, to points that are MOST_PROJECTED_AXES apart."""
    cdef const uint8_t* rows[LANES]
    cdef int32_t dots[MOST_PROJECTED_AXES][LANES]
    cdef intp size = code_row_bytes(patch), i, j
    cdef double rest
    for i in range(LANES):
        rows[i] = codes + min(i, count - 1) * size
    for j in range(directions.count):
        for i in range((count + SCORED_AT_ONCE - 1) // SCORED_AT_ONCE):
            dot_rows(rows + i * SCORED_AT_ONCE, directions.rows + j * size, size, dots[j] + i * SCORED_AT_ONCE)
    for i in range(count):
        rest = squared_length_of(patch, rows[i])
        for j in range(directions.count):
            points[j] = (dots[j][i] - directions.offsets[j]) * directions.scale
            rest -= points[j] * points[j]
        points[directions.count] = sqrt(max(rest, 0))
        points += MOST_PROJECTED_AXES


cdef void project_tiles(
    const Patch* patch, const Projection* projection, intp start, intp stop, float* points, Meter* meter
) noexcept nogil:
    """Fill in the rows of a range of a patch's tiles, and write their projections to `points`, by spot."""
    cdef intp size = code_row_bytes(patch), width = projection.directions.count + 1, block, first, lane, j
    cdef intp blocks = vectors_for(patch.stop - patch.start), stride = block_stride(blocks)
    cdef double projected[LANES][MOST_PROJECTED_AXES]
    cdef uint8_t* codes
    for block in range(start * TILE_BLOCKS, min(stop * TILE_BLOCKS, blocks)):
        first, codes = first_spot_of(patch, block, stride), projection.rows + block * LANES * size
        for lane in range(LANES):
            vi_store(codes + (lane + 1) * size - VECTOR_BYTES, vi_splat(0))
            read_codes(patch, block, lane, codes + lane * size)
        project(patch, projection.directions, codes, LANES, projected[0])
        for lane in range(min(patch.stop - first, <intp>LANES)):
            for j in range(width):
                points[(first + lane) * width + j] = projected[lane][j]
        if not charge(meter, 2 * LANES * size):
            return


cdef void project_query(
    const Patch* patch, const Projection* projection, int32_t* codes, CodedQuery* query
) noexcept nogil:
    """From the codes that `encode_query` has left, which are used up. They have room for `code_row_bytes` more."""
    cdef uint8_t* row = <uint8_t*>(codes + padded(QUAD * patch.quads))
    cdef double point[MOST_PROJECTED_AXES]
    to_bytes(codes, QUAD * patch.quads, 0, row)
    project(patch, projection.directions, row, 1, point)
    encode_query(projection.patch, point, codes, query)


cdef void score_rows(
    const Patch* patch, const Projection* projection, const Panel* panel, const CodedQuery* query, int32_t limit,
    int32_t* masks, vi* of_blocks,
) noexcept nogil:
    """What `test_queries` would write for the rows in the masks. The others are left out."""
    cdef int32_t places[PANEL_BLOCKS * LANES + LANES]
    cdef const uint8_t* rows[SCORED_AT_ONCE]
    cdef int32_t dots[SCORED_AT_ONCE]
    cdef intp size = code_row_bytes(patch), count = 0, done = 0, place, i
    cdef const uint8_t* first_row = projection.rows + panel.first * LANES * size
    cdef int32_t score
    for i in range(panel.count):
        vi_pack(places + count, vi_add(vi_splat(i * LANES), vi_lanes()), masks[i])
        count, masks[i] = count + lane_count(masks[i]), 0
    vi_store(places + count, vi_splat(places[count - 1] if count else 0))
    while done < count:
        for i in range(SCORED_AT_ONCE):
            rows[i] = first_row + places[done + i] * size
            prefetch(first_row + places[done + 2 * SCORED_AT_ONCE + i] * size)
        dot_rows(rows, <const uint8_t*>query.quads, size, dots)
        for i in range(SCORED_AT_ONCE):
            place = places[done + i]
            score = (<int32_t*>of_blocks)[place] = dots[i] + patch.biases[panel.first * LANES + place]
            masks[node_of(place)] |= (score > limit) << lane_of(place)
        done += SCORED_AT_ONCE


cdef bint test_by_projection(
    const Patch* patch, const Projection* projection, const Panel* panel, const CodedQuery* queries,
    const CodedQuery* projected, const double* steps, int count, Scores* scores,
) noexcept nogil:
    """As `test_queries`, but False if so many rows pass the projection that testing them all is cheaper."""
    cdef double short_steps[TILE_QUERIES]
    cdef intp passed = 0, block, q
    for q in range(count):
        short_steps[q] = sqrt(code_reach(patch, queries + q, steps[q])) + projection_error(QUAD * patch.quads)
        short_steps[q] /= projection.patch.step
    test_queries(projection.patch, panel, projected, short_steps, count, scores)
    for q in range(count):
        for block in range(panel.count):
            scores.masks[q][block] &= panel.live[block]
            passed += lane_count(scores.masks[q][block])
    if count > 1 and passed * ROWS_PER_SCORED_ROW > count * panel.count * LANES:
        return False
    for q in range(count):
        score_rows(
            patch, projection, panel, queries + q, code_limit(patch, queries + q, steps[q]), scores.masks[q],
            scores.of_blocks[q],
        )
        pass_clipped(patch, panel, queries + q, steps[q], scores.masks[q])
    return True
