# For queries that a patch's codes are blind to, such as those far outside its cube: a matrix product in float32, with a
# query in each lane. Like the codes it only rules rows out; bounds.pxi has its error.
#
# Uses: space/metric, space/bounds, tree/nodes, search/search, batch/codes, batch/tiles

cdef enum:
    BLIND_QUERIES = 4 * LANES  # that share each pass over a panel
    TILE_ROWS = 2 * LEAF_VECTORS  # their sums stay in registers


cdef struct Blind:
    Search* searches[BLIND_QUERIES]
    intp count
    int32_t masks[BLIND_QUERIES * PANEL_BLOCKS]
    float limits[BLIND_QUERIES]
    float lengths[BLIND_QUERIES]
    float* columns  # per vector of queries and axis
    float* rows  # TILE_ROWS padded points
    double* point  # one padded point


cdef inline intp blind_bytes(intp d) noexcept nogil:
    return padded(d) * ((BLIND_QUERIES + TILE_ROWS) * sizeof(float) + sizeof(double))


cdef inline void blind_open(Blind* blind, intp d, char* memory) noexcept nogil:
    blind.count, blind.point = 0, <double*>memory
    blind.rows = <float*>(blind.point + padded(d))
    blind.columns = blind.rows + TILE_ROWS * padded(d)
    vd_store(blind.point + padded(d) - LANES, vd_splat(0))


cdef void place_query(const Patch* patch, Blind* blind, intp place) noexcept nogil:
    """Lanes past the last query repeat it."""
    cdef const Search* search = blind.searches[min(place, blind.count - 1)]
    cdef const Bounds* bounds = &search.index.space.bounds
    cdef intp d = search.index.space.points.d, j
    cdef float* column = blind.columns + (place - lane_of(place)) * d + lane_of(place)
    cdef double squared = 0, value
    for j in range(d):
        value = (search.query.point[j] - patch.centre[j]) * patch.gains[j]
        column[j * LANES] = max(-LARGEST_OFFSET, min(value, LARGEST_OFFSET))
        squared += value * value
    cdef double norm = hypot(norm_of_key(bounds, max(search.thresholds.passing, 0)), search.thresholds.margin.offset)
    cdef double reach = steps_within(bounds, EUCLIDEAN, patch.step, norm)
    blind.limits[place], blind.lengths[place] = tile_limit(reach * reach, squared, d), min(sqrt(squared), LARGEST_OFFSET)


cdef inline float place_row(const Patch* patch, const Matrix* points, intp spot, Blind* blind, float* row) noexcept nogil:
    """Returns its squared length."""
    cdef vf total = vf_splat(0), values
    cdef intp v
    read_row(points, min(spot, patch.stop - 1), blind.point)
    for v in range(vectors_for(points.d)):
        values = in_steps(patch, blind.point, v * LANES)
        vi_store(row + v * LANES, vf_bits(values))
        total = vf_muladd(values, values, total)
    return vf_total(total)


cdef inline void test_rows(Blind* blind, intp d, const float* squares, intp first, intp block, intp lane) noexcept nogil:
    """Test the placed rows against the vector of queries from `first`, and set their bits from `lane` in a block."""
    cdef const float* columns = blind.columns + first * d
    cdef intp size = padded(d), j
    cdef float error = tile_error(d)
    cdef vf dots[TILE_ROWS]
    cdef vf column, score
    cdef unsigned passing
    cdef int r
    for r in range(TILE_ROWS):
        dots[r] = vf_splat(0)
    for j in range(d):
        column = vf_load(columns + j * LANES)
        for r in range(TILE_ROWS):
            dots[r] = vf_muladd(column, vf_splat(blind.rows[r * size + j]), dots[r])
    for r in range(TILE_ROWS):
        score = vf_muladd(vf_load(blind.lengths + first), vf_splat(error * sqrtf(squares[r])), dots[r])
        score = vf_muladd(score, vf_splat(-2), vf_splat(squares[r] * (1 - error)))
        passing = vf_less(vf_load(blind.limits + first), score) ^ ALL_LANES  # so NaN passes
        while passing:
            blind.masks[(first + first_lane(passing)) * PANEL_BLOCKS + block] |= 1 << (lane + r)
            passing &= passing - 1


cdef void test_float_tiles(const Patch* patch, const Panel* panel, Blind* blind) noexcept nogil:
    """Replace the masks of the blind queries."""
    cdef const Matrix* points = &blind.searches[0].index.space.points
    cdef float squares[TILE_ROWS]
    cdef intp block, part, spot, r, v
    for r in range(padded(blind.count)):
        place_query(patch, blind, r)
        memset(blind.masks + r * PANEL_BLOCKS, 0, panel.count * sizeof(int32_t))
    for block in range(panel.count):
        for part in range(LANES // TILE_ROWS):
            spot = panel.starts[block] + part * TILE_ROWS
            for r in range(TILE_ROWS):
                squares[r] = place_row(patch, points, spot + r, blind, blind.rows + r * padded(points.d))
            for v in range(vectors_for(blind.count)):
                test_rows(blind, points.d, squares, v * LANES, block, part * TILE_ROWS)
