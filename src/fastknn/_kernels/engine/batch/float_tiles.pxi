# For queries that a patch's codes are blind to, such as those far outside its cube: a matrix product in float32, with a
# query in each lane. Like the codes it only rules rows out; bounds.pxi has its error.
#
# Uses: space/metric, space/bounds, space/points, tree/nodes, search/search, batch/codes, batch/tiles

cdef enum:
    BLIND_QUERIES = 8 * LANES  # that share each pass over a panel
    TILE_ROWS = 2 * LEAF_VECTORS  # their sums stay in registers


cdef struct Blind:
    Search* searches[BLIND_QUERIES]
    intp count
    const Search* placed[BLIND_QUERIES]  # whose columns are in place, from an earlier panel of the patch
    double squared_lengths[BLIND_QUERIES]
    int32_t masks[BLIND_QUERIES * PANEL_BLOCKS]
    float limits[BLIND_QUERIES]
    float lengths[BLIND_QUERIES]
    float* columns  # per vector of queries and axis
    float* rows  # TILE_ROWS padded points
    double* points  # the same, as stored
    float squares[TILE_ROWS]  # of their lengths
    float pads[TILE_ROWS]
    const char* next_rows  # are fetched meanwhile,
    intp next_step  # so many bytes for each axis


cdef inline intp blind_bytes(intp d) noexcept nogil:
    return padded(d) * ((BLIND_QUERIES + TILE_ROWS) * sizeof(float) + TILE_ROWS * sizeof(double))


cdef inline void blind_open(Blind* blind, intp d, char* memory) noexcept nogil:
    blind.count, blind.points = 0, <double*>memory
    blind.rows = <float*>(blind.points + TILE_ROWS * padded(d))
    blind.columns = blind.rows + TILE_ROWS * padded(d)


cdef inline void forget_queries(Blind* blind) noexcept nogil:
    memset(blind.placed, 0, sizeof(blind.placed))


cdef void place_query(const Patch* patch, Blind* blind, intp place) noexcept nogil:
    """Lanes past the last query repeat it."""
    cdef const Search* search = blind.searches[min(place, blind.count - 1)]
    cdef const Bounds* bounds = &search.index.space.bounds
    cdef intp d = search.index.space.points.d, j
    cdef float* column = blind.columns + (place - lane_of(place)) * d + lane_of(place)
    cdef double squared = 0, value
    if blind.placed[place] != search:
        for j in range(d):
            value = (search.query.point[j] - patch.centre[j]) * patch.gains[j]
            column[j * LANES] = max(-LARGEST_OFFSET, min(value, LARGEST_OFFSET))
            squared += value * value
        blind.placed[place], blind.squared_lengths[place] = search, squared
    squared = blind.squared_lengths[place]
    cdef double norm = hypot(norm_of_key(bounds, max(search.thresholds.passing, 0)), search.thresholds.margin.offset)
    cdef double reach = steps_within(bounds, EUCLIDEAN, patch.step, norm)
    blind.limits[place] = tile_limit(reach * reach, squared, d)
    blind.lengths[place] = min(sqrt(squared), LARGEST_OFFSET)


cdef inline void place_rows(
    const Patch* patch, const Space* space, intp spot, Blind* blind, coord* scratch
) noexcept nogil:
    cdef const Matrix* points = &space.points
    cdef intp size = padded(points.d), r, v
    cdef const coord* rows[TILE_ROWS]
    cdef vf total, values
    for r in range(TILE_ROWS):
        rows[r] = row_at(space, min(spot + r, patch.stop - 1), scratch + r * size)
    for r in range(TILE_ROWS):
        total = vf_splat(0)
        for v in range(vectors_for(size)):
            values = in_steps(patch, rows[r], v * LANES)
            vi_store(blind.rows + r * size + v * LANES, vf_bits(values))
            total = vf_muladd(values, values, total)
        blind.squares[r] = vf_total(total)
    for r in range(TILE_ROWS):
        blind.pads[r] = tile_error(points.d) * sqrtf(blind.squares[r])
        blind.squares[r] *= 1 - tile_error(points.d)


cdef inline void test_rows(Blind* blind, intp d, intp first, intp block, intp lane) noexcept nogil:
    """Test the placed rows against the vector of queries from `first`, and set their bits from `lane` in a block."""
    cdef const float* columns = blind.columns + first * d
    cdef const char* ahead = blind.next_rows
    cdef intp size = padded(d), step = blind.next_step, j
    cdef vf dots[TILE_ROWS]
    cdef vf column, score
    cdef unsigned passing
    cdef int r
    for r in range(TILE_ROWS):
        dots[r] = vf_splat(0)
    for j in range(d):
        column = vf_load(columns + j * LANES)
        prefetch(ahead + j * step)
        for r in range(TILE_ROWS):
            dots[r] = vf_muladd(column, vf_splat(blind.rows[r * size + j]), dots[r])
    for r in range(TILE_ROWS):
        score = vf_muladd(vf_load(blind.lengths + first), vf_splat(blind.pads[r]), dots[r])
        score = vf_muladd(score, vf_splat(-2), vf_splat(blind.squares[r]))
        passing = vf_less(vf_load(blind.limits + first), score) ^ ALL_LANES  # so NaN passes
        while passing:
            blind.masks[(first + first_lane(passing)) * PANEL_BLOCKS + block] |= 1 << (lane + r)
            passing &= passing - 1


cdef void test_float_tiles(const Patch* patch, const Panel* panel, Blind* blind) noexcept nogil:
    """Replace the masks of the blind queries."""
    cdef const Space* space = &blind.searches[0].index.space
    cdef intp block, part, spot, r, v
    memset(blind.points, 0, TILE_ROWS * padded(space.points.d) * sizeof(double))
    for r in range(padded(blind.count)):
        place_query(patch, blind, r)
        memset(blind.masks + r * PANEL_BLOCKS, 0, panel.count * sizeof(int32_t))
    blind.next_step = TILE_ROWS * (4 << space.points.is_double) * space.by_row
    for block in range(panel.count):
        for part in range(LANES // TILE_ROWS):
            spot = panel.starts[block] + part * TILE_ROWS
            if space.points.is_double:
                place_rows(patch, space, spot, blind, blind.points)
            else:
                place_rows(patch, space, spot, blind, <float*>blind.points)
            spot = spot + TILE_ROWS if part + 1 < LANES // TILE_ROWS else panel.starts[min(block + 1, panel.count - 1)]
            blind.next_rows = address(&space.points, min(spot, patch.stop - 1), 0)
            for v in range(vectors_for(blind.count)):
                test_rows(blind, space.points.d, v * LANES, block, part * TILE_ROWS)
