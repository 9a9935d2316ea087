# Testing tiles of codes against a few queries at a time, in registers.
#
# Uses: space/metric, space/bounds, search/search, batch/codes

cdef enum:
    TILE_QUERIES = 4
    PANEL_BLOCKS = 128  # at most

cdef double LEAST_OVERSHOOT_GAIN = 4  # in reach, as residuals


cdef struct Panel:
    intp first  # in scan order
    intp count
    intp done  # blocks that these searches have scanned before it
    int32_t starts[PANEL_BLOCKS + LANES]
    int32_t live[PANEL_BLOCKS + LANES]


cdef struct Scores:
    # Of a panel, for each of a few queries.
    vi of_blocks[TILE_QUERIES][PANEL_BLOCKS + 1]  # the odd length keeps the queries in different cache sets
    int32_t masks[TILE_QUERIES][PANEL_BLOCKS]  # the lanes that pass


cdef inline double steps_to_threshold(const Patch* patch, const Search* search) noexcept nogil:
    cdef const Bounds* bounds = &search.index.space.bounds
    return steps_within(bounds, patch.norm, patch.step, norm_of_key(bounds, max(search.thresholds.passing, 0)))


cdef inline bint counts_overshoot(const Patch* patch, const CodedQuery* query, double steps) noexcept nogil:
    """That holds only for points in the cube, so it must gain enough to pay for passing all the others."""
    cdef double overshoot = query.rounding.overshoot
    cdef double gain = overshoot * overshoot / (2 * steps) if patch.norm == EUCLIDEAN else overshoot
    return patch.norm != CHEBYSHEV and overshoot < INFINITY and gain > LEAST_OVERSHOOT_GAIN * patch.residual


cdef inline double code_reach(const Patch* patch, const CodedQuery* query, double steps) noexcept nogil:
    """No wanted point's codes are farther from the query's; squared, for p=2."""
    cdef double overshoot = query.rounding.overshoot
    if counts_overshoot(patch, query, steps):
        overshoot -= overshoot_error(overshoot, QUAD * patch.quads)
        steps = max(steps - overshoot, 0)
        steps = sqrt(steps * (steps + 2 * overshoot)) if patch.norm == EUCLIDEAN else steps
    steps += query.rounding.residual + patch.residual
    return steps * steps if patch.norm == EUCLIDEAN else steps


cdef inline int32_t code_limit(const Patch* patch, const CodedQuery* query, double steps) noexcept nogil:
    """What `test_tile` compares with: a score to exceed or, for Chebyshev, the widest gap in each byte."""
    cdef double reach = code_reach(patch, query, steps)
    if patch.norm == CHEBYSHEV:
        return <int32_t>(<uint32_t>min(reach, 255.0) * 0x01010101U)
    return <int32_t>max(floor((query.own_part - reach) / 2) + query.total - 1, <double>INT32_MIN)


cdef inline vi add_quad(Norm norm, vi score, vi codes, vi query) noexcept nogil:
    if norm == EUCLIDEAN:
        return vi_dot(score, codes, query)
    if norm == MANHATTAN:
        return vi_dot(score, vi_byte_min(codes, query), vi_splat(0x01010101))
    return vi_byte_max(score, vi_sub(vi_byte_max(codes, query), vi_byte_min(codes, query)))


cdef inline unsigned passing_lanes(Norm norm, vi score, vi limit) noexcept nogil:
    return vi_equal(vi_byte_max(score, limit), limit) if norm == CHEBYSHEV else vi_less(limit, score)


cdef inline void test_tile(
    const Patch* patch, Norm norm, intp block, const int32_t* quads, const int32_t* limits, int query_count,
    Scores* results, intp place,
) noexcept nogil:
    """Score TILE_BLOCKS blocks against a few queries, in registers, and write which lanes pass."""
    cdef const uint8_t* tile = patch.tiles + block * patch.quads * QUAD * LANES
    cdef bint narrow = DOT_RUN < 1024 and norm != CHEBYSHEV
    cdef vi scores[TILE_QUERIES][TILE_BLOCKS]
    cdef vi totals[TILE_QUERIES][TILE_BLOCKS]
    cdef vi query
    cdef intp quad = 0, stop
    cdef int q, b
    for q in range(query_count):
        for b in range(TILE_BLOCKS):
            totals[q][b] = vi_splat(0) if norm == CHEBYSHEV else vi_load(patch.biases + (block + b) * LANES)
    while True:
        stop = min(quad + DOT_RUN, patch.quads) if narrow else patch.quads
        for q in range(query_count):
            for b in range(TILE_BLOCKS):
                scores[q][b] = vi_splat(0) if narrow else totals[q][b]
        while True:
            for q in range(query_count):
                query = vi_splat(quads[q * patch.quads + quad])
                for b in range(TILE_BLOCKS):
                    scores[q][b] = add_quad(norm, scores[q][b], vi_load(tile + b * QUAD * LANES), query)
            tile += TILE_BLOCKS * QUAD * LANES
            quad += 1
            if quad == stop:
                break
        for q in range(query_count):
            for b in range(TILE_BLOCKS):
                totals[q][b] = vi_widen(totals[q][b], scores[q][b]) if narrow else scores[q][b]
        if not narrow or quad == patch.quads:
            break
    for q in range(query_count):
        for b in range(TILE_BLOCKS):
            results.of_blocks[q][place + b] = totals[q][b]
            results.masks[q][place + b] = passing_lanes(norm, totals[q][b], vi_splat(limits[q]))


cdef inline void test_tiles(
    const Patch* patch, Norm norm, const Panel* panel, const int32_t* quads, const int32_t* limits, int query_count,
    Scores* results,
) noexcept nogil:
    cdef Patch local = patch[0]  # so that writing the masks is known not to change it
    cdef intp block = 0, first = panel.first, count = panel.count
    while block < count:
        test_tile(&local, norm, first + block, quads, limits, query_count, results, block)
        block += TILE_BLOCKS


cdef inline void test_by_norm(
    const Patch* patch, const Panel* panel, const int32_t* quads, const int32_t* limits, int query_count,
    Scores* results,
) noexcept nogil:
    if patch.norm == EUCLIDEAN:
        test_tiles(patch, EUCLIDEAN, panel, quads, limits, query_count, results)
    elif patch.norm == MANHATTAN:
        test_tiles(patch, MANHATTAN, panel, quads, limits, query_count, results)
    else:
        test_tiles(patch, CHEBYSHEV, panel, quads, limits, query_count, results)


cdef inline void pass_clipped(
    const Patch* patch, const Panel* panel, const CodedQuery* query, double steps, int32_t* masks
) noexcept nogil:
    cdef intp block
    for block in range(panel.count if counts_overshoot(patch, query, steps) else 0):
        masks[block] |= patch.clipped[panel.first + block]


cdef void test_queries(
    const Patch* patch, const Panel* panel, const CodedQuery* queries, const double* steps, int count, Scores* results
) noexcept nogil:
    """One query or TILE_QUERIES, whose quads lie side by side. Every row within so many steps passes."""
    cdef int32_t limits[TILE_QUERIES]
    cdef int q
    for q in range(count):
        limits[q] = code_limit(patch, queries + q, steps[q])
    if count == TILE_QUERIES:
        test_by_norm(patch, panel, queries.quads, limits, TILE_QUERIES, results)
    else:
        test_by_norm(patch, panel, queries.quads, limits, 1, results)
    for q in range(count):
        pass_clipped(patch, panel, queries + q, steps[q], results.masks[q])
