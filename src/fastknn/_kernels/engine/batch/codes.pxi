# Byte codes: a second, cheaper filter for the scan. bounds.pxi says why they drop no neighbour.
# A patch is a range of spots with a cube of its own, so that its codes suit the part of the data that it covers.
# Outliers and distant queries are clipped, so they only make the test pass more rows.
#
# Uses: space/metric, space/bounds, space/points, batch/cubes

cdef enum:
    QUAD = 4  # axes in one lane of codes
    LARGEST_EUCLIDEAN_CODE = 8  # a larger p is closer to Chebyshev's

cdef float CUBE_RIM = 0.25  # steps; a point this far out still rounds to the last code, and is not clipped
# These and their inverses keep every step towards a code in range.
cdef double LARGEST_GAIN = 1e150
cdef double LARGEST_FLOAT32_GAIN = 1e37


cdef struct Patch:
    intp start
    intp stop
    double* lows  # the box of its points
    double* highs
    bint is_run  # of copies
    bint has_cube  # a centre and gains that can be computed with
    bint has_codes
    Norm norm
    intp quads
    double* centre
    double* gains  # root of the weight / step
    float* centre32  # the same two, for an index of float32
    float* gains32
    double step
    double residual  # the largest of any stored point
    uint8_t* tiles  # per tile and quad: TILE_BLOCKS vectors, with a point in each lane
    uint16_t* clipped  # per block: the lanes whose points lie outside the cube
    int32_t* biases  # per point: minus half of the part of its coded distance that no query changes


cdef struct Directions:
    const uint8_t* rows  # signed, and padded with zeros like rows of codes
    const double* offsets  # what the offset of the codes adds to each dot product
    intp count
    double scale  # brings their spectral norm down to at most 1


cdef struct Projection:
    # Of one patch; see projection.pxi.
    const Directions* directions
    const Patch* patch  # the codes of the projected points, in the same order; or NULL
    uint8_t* rows  # the patch's own codes once more, by row, in that order


cdef struct Codebook:
    Patch* patches
    intp count
    const Projection* projections  # one for each patch, or NULL


cdef struct Rounding:
    double residual
    double overshoot  # how far clipping moved the point, to within `overshoot_error`


cdef struct CodedQuery:
    int32_t* quads
    Rounding rounding
    int64_t own_part
    int64_t total


cdef intp block_stride(intp blocks) noexcept nogil:
    """Blocks are scanned this far apart, modulo their number, so that sorted rows arrive as if shuffled."""
    cdef intp stride = <intp>(0.618 * blocks), a = 0, b
    while a != 1:
        stride += 1
        a, b = stride, blocks
        while b:
            a, b = b, a % b
    return stride


cdef inline intp first_spot_of(const Patch* patch, intp block, intp stride) noexcept nogil:
    return patch.start + block * stride % vectors_for(patch.stop - patch.start) * LANES


cdef inline int32_t* first_quad_of(const Patch* patch, intp block, intp lane) noexcept nogil:
    """A point's other quads follow, TILE_BLOCKS vectors apart."""
    cdef intp place = block % TILE_BLOCKS
    return <int32_t*>patch.tiles + ((block - place) * patch.quads + place) * LANES + lane


cdef inline void read_codes(const Patch* patch, intp block, intp lane, uint8_t* codes) noexcept nogil:
    cdef const int32_t* source = first_quad_of(patch, block, lane)
    cdef intp quad
    for quad in range(patch.quads):
        (<int32_t*>codes)[quad] = source[quad * TILE_BLOCKS * LANES]


cdef inline vf scaled_from(
    reals zero, const void* point, const void* centre, const void* gains, intp axis
) noexcept nogil:
    return v_narrow(v_mul(v_sub(v_load(zero, point, axis), v_load(zero, centre, axis)), v_load(zero, gains, axis)))


cdef inline vf in_steps(const Patch* patch, const coord* point, intp axis) noexcept nogil:
    """Sixteen coordinates, from the centre."""
    if coord is float:
        return scaled_from(vf_splat(0), point, patch.centre32, patch.gains32, axis)
    else:
        return scaled_from(vd_splat(0), point, patch.centre, patch.gains, axis)


cdef inline vf add_to_norm(Norm norm, vf total, vf gaps) noexcept nogil:
    return vf_muladd(gaps, gaps, total) if norm == EUCLIDEAN else vf_add(total, vf_abs(gaps))


cdef inline Rounding encode_point(const Patch* patch, const coord* point, int32_t* codes) noexcept nogil:
    """Write codes from 0 to 2 * CODE_LIMIT."""
    cdef vf residuals = vf_splat(0), overshoots = residuals, exact, clipped
    cdef vi rounded
    cdef intp v
    for v in range(vectors_for(QUAD * patch.quads)):
        exact = in_steps(patch, point, v * LANES)
        clipped = vf_min(vf_max(exact, vf_splat(-CODE_LIMIT - CUBE_RIM)), vf_splat(CODE_LIMIT + CUBE_RIM))
        overshoots = add_to_norm(patch.norm, overshoots, vf_sub(exact, clipped))
        clipped = vf_add(clipped, vf_splat(CODE_LIMIT))
        rounded = vf_truncate(vf_add(clipped, vf_splat(0.5)))
        vi_store(codes + v * LANES, rounded)
        residuals = add_to_norm(patch.norm, residuals, vf_sub(clipped, vi_to_float(rounded)))
    cdef double residual = 0.5 if patch.norm == CHEBYSHEV else vf_total(residuals), overshoot = vf_total(overshoots)
    if patch.norm == EUCLIDEAN:
        residual, overshoot = sqrt(residual), sqrt(overshoot)
    return Rounding(code_residual(patch.norm, residual, QUAD * patch.quads), overshoot)


cdef inline int32_t own_part(const Patch* patch, const int32_t* codes) noexcept nogil:
    """A point's share in |a - b|^2 = a.a + b.b - 2 a.b, or in |a - b|_1 = sum a + sum b - 2 sum min(a, b)."""
    cdef int32_t total = 0
    cdef intp j
    for j in range(QUAD * patch.quads):
        total += (codes[j] - CODE_LIMIT) * (codes[j] - CODE_LIMIT) if patch.norm == EUCLIDEAN else codes[j]
    return total


cdef inline void to_bytes(const int32_t* codes, intp count, int32_t offset, uint8_t* target) noexcept nogil:
    cdef intp j
    for j in range(count):
        target[j] = <uint8_t>(codes[j] - offset)


cdef void encode_query(const Patch* patch, const double* point, int32_t* codes, CodedQuery* query) noexcept nogil:
    cdef intp j
    query.rounding = encode_point(patch, point, codes)
    query.own_part, query.total = own_part(patch, codes), 0
    to_bytes(codes, QUAD * patch.quads, CODE_LIMIT if patch.norm == EUCLIDEAN else 0, <uint8_t*>query.quads)
    if patch.norm == EUCLIDEAN:  # stored codes keep their offset, which adds this to each dot product
        for j in range(QUAD * patch.quads):
            query.total += CODE_LIMIT * (codes[j] - CODE_LIMIT)


cdef inline intp tiles_for(intp n) noexcept nogil:
    return (vectors_for(n) + TILE_BLOCKS - 1) // TILE_BLOCKS


cdef inline intp tiles_of(const Patch* patch) noexcept nogil:
    return tiles_for(patch.stop - patch.start)


cdef inline intp patch_values(intp d) noexcept nogil:
    return 5 * padded(d)


cdef void patch_open(Patch* patch, const Space* space, double* values, double* scratch) noexcept nogil:
    """Fit the cube of a patch whose range is set. It keeps `patch_values` zeros, and needs `cube_scratch` for now."""
    cdef intp size = padded(space.points.d)
    patch.centre, patch.gains, patch.lows, patch.highs = values, values + size, values + 2 * size, values + 3 * size
    patch.centre32, patch.gains32 = <float*>(values + 4 * size), <float*>(values + 4 * size) + size
    cdef double half_width = fit_cube(space, patch.start, patch.stop, patch.centre, scratch)
    cdef const Metric* metric = space.metric
    cdef double largest = LARGEST_GAIN if space.points.is_double else LARGEST_FLOAT32_GAIN
    cdef intp j
    patch.norm = MANHATTAN if metric.p < 2 else EUCLIDEAN if metric.p <= LARGEST_EUCLIDEAN_CODE else CHEBYSHEV
    patch.quads, patch.step = (metric.d + QUAD - 1) // QUAD, half_width / CODE_LIMIT
    patch.has_cube = not patch.is_run and 1 / LARGEST_GAIN < half_width < LARGEST_GAIN
    for j in range(metric.d):
        patch.gains[j] = metric.roots[j] / patch.step
        patch.has_cube &= fabs(patch.centre[j]) < largest and 1 / largest < patch.gains[j] < largest
        if patch.has_cube and not space.points.is_double:
            patch.centre32[j], patch.gains32[j] = patch.centre[j], patch.gains[j]
            patch.centre[j] = patch.centre32[j]
        patch.lows[j], patch.highs[j] = INFINITY, -INFINITY


cdef inline intp encoding_scratch(intp d) noexcept nogil:
    """In doubles: a box, a block of points, one point's codes, and the block's as bytes."""
    return (2 + LANES + 1 + LANES // sizeof(double)) * padded(d)


cdef double encode_tiles(
    const Patch* patch, const Space* space, intp start, intp stop, coord* scratch, Meter* meter
) noexcept nogil:
    """Encode a range of a patch's tiles, and return their largest residual.

    `scratch` is zero. It is left with their box at its start: the padded lows, and then the highs.
    """
    cdef intp d = space.points.d, size = padded(d), block, first, lane, quad
    cdef intp stride = block_stride(vectors_for(patch.stop - patch.start))
    cdef int32_t* codes = <int32_t*>(scratch + (2 + LANES) * size)
    cdef int32_t* quads = codes + size
    cdef int32_t* target
    cdef const coord* rows[LANES]
    cdef Rounding rounding
    cdef double residual = 0
    for lane in range(size):
        scratch[lane], scratch[size + lane] = INFINITY, -INFINITY
    for block in range(start * TILE_BLOCKS, stop * TILE_BLOCKS):
        first = first_spot_of(patch, block, stride)
        patch.clipped[block] = 0
        for lane in range(LANES):
            rows[lane] = row_at(space, min(first + lane, patch.stop - 1), scratch + (2 + lane) * size)
        for lane in range(LANES):
            widen_extents(rows[lane], 1, size, scratch, scratch + size)
            if patch.has_codes:
                rounding = encode_point(patch, rows[lane], codes)
                residual = max(residual, rounding.residual)
                patch.clipped[block] |= (rounding.overshoot > 0) << lane
                patch.biases[block * LANES + lane] = -(own_part(patch, codes) // 2)
                to_bytes(codes, size, 0, <uint8_t*>quads + lane * size)
        for quad in range(patch.quads if patch.has_codes else 0):
            target = first_quad_of(patch, block, 0) + quad * TILE_BLOCKS * LANES
            for lane in range(LANES):
                target[lane] = quads[lane * (size // QUAD) + quad]
        if not charge(meter, 4 * LANES * d):
            break
    return residual
