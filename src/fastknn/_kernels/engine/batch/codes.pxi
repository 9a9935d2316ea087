# Byte codes: a second, cheaper filter for the scan. bounds.pxi says why they drop no neighbour.
# A patch is a range of spots with a cube of its own, so that its codes suit the part of the data that it covers.
# Outliers and distant queries are clipped, so they only make the test pass more rows.
#
# Uses: space/metric, space/bounds

cdef enum:
    QUAD = 4  # axes in one lane of codes
    LARGEST_EUCLIDEAN_CODE = 8  # a larger p is closer to Chebyshev's

cdef float CUBE_RIM = 0.25  # steps; a point this far out still rounds to the last code, and is not clipped
cdef double LARGEST_CUBE = 1e150  # or its inverse, so that no step towards a code overflows


cdef struct Patch:
    intp start
    intp stop
    double* lows  # the box of its points
    double* highs
    bint is_run  # of copies
    bint has_codes
    Norm norm
    intp quads
    double* centre
    double* gains  # root of the weight / step
    double step
    double residual  # the largest of any stored point
    uint8_t* tiles  # per tile and quad: TILE_BLOCKS vectors, with a point in each lane
    uint16_t* clipped  # per block: the lanes whose points lie outside the cube
    int32_t* biases  # per point: minus half of the part of its coded distance that no query changes


cdef struct Codebook:
    Patch* patches
    intp count


cdef struct Rounding:
    double residual
    double overshoot  # how far clipping moved the point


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


cdef inline vf in_steps(const Patch* patch, const double* point, intp axis) noexcept nogil:
    """Sixteen coordinates, from the centre."""
    return vd_narrow(vd_mul(vd_sub(vd_load(point + axis), vd_load(patch.centre + axis)), vd_load(patch.gains + axis)))


cdef inline vf add_to_norm(Norm norm, vf total, vf gaps) noexcept nogil:
    return vf_muladd(gaps, gaps, total) if norm == EUCLIDEAN else vf_add(total, vf_abs(gaps))


cdef inline Rounding encode_point(const Patch* patch, const double* point, int32_t* codes) noexcept nogil:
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
    return Rounding(code_residual(patch.norm, residual, QUAD * patch.quads), SECOND_ORDER * overshoot)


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


cdef void patch_open(Patch* patch, const Metric* metric, double half_width) noexcept nogil:
    """The caller has set the centre. `half_width` is half the side of the cube, in weighted units."""
    cdef intp j
    patch.norm = MANHATTAN if metric.p < 2 else EUCLIDEAN if metric.p <= LARGEST_EUCLIDEAN_CODE else CHEBYSHEV
    patch.quads, patch.step = (metric.d + QUAD - 1) // QUAD, half_width / CODE_LIMIT
    patch.has_codes = not patch.is_run and 1 / LARGEST_CUBE < half_width < LARGEST_CUBE
    for j in range(metric.d):
        patch.has_codes &= fabs(patch.centre[j]) < LARGEST_CUBE and metric.roots[j] < LARGEST_CUBE
        patch.gains[j] = metric.roots[j] / patch.step
        patch.lows[j], patch.highs[j] = INFINITY, -INFINITY


cdef double encode_tiles(
    const Patch* patch, const Matrix* points, intp start, intp stop, double* lows, double* highs, double* scratch,
    Meter* meter,
) noexcept nogil:
    """Encode a range of a patch's tiles, widen a box to hold them, and return their largest residual.

    `scratch` is zero, and holds two padded points.
    """
    cdef intp size = padded(points.d), blocks = vectors_for(patch.stop - patch.start), stride = block_stride(blocks)
    cdef int32_t* codes = <int32_t*>(scratch + size)
    cdef int32_t* quads = codes + size
    cdef int32_t* target
    cdef Rounding rounding
    cdef double residual = 0
    cdef intp block, place, first, lane, quad
    for block in range(start * TILE_BLOCKS, stop * TILE_BLOCKS):
        first, place = patch.start + block * stride % blocks * LANES, block % TILE_BLOCKS
        patch.clipped[block] = 0
        for lane in range(LANES):
            read_row(points, min(first + lane, patch.stop - 1), scratch)
            widen_extents(scratch, 1, size, lows, highs)
            if patch.has_codes:
                rounding = encode_point(patch, scratch, codes)
                residual = max(residual, rounding.residual)
                patch.clipped[block] |= (rounding.overshoot > 0) << lane
                patch.biases[block * LANES + lane] = -(own_part(patch, codes) // 2)
                to_bytes(codes, size, 0, <uint8_t*>quads)
                target = <int32_t*>patch.tiles + ((block - place) * patch.quads + place) * LANES + lane
                for quad in range(patch.quads):
                    target[quad * TILE_BLOCKS * LANES] = quads[quad]
        if not charge(meter, 4 * LANES * points.d):
            break
    return residual
