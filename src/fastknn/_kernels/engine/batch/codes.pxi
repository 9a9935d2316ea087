# Byte codes: a second, cheaper filter for the scan. bounds.pxi says why they drop no neighbour.
# Outliers and distant queries are clipped, so they only make the test pass more rows.
#
# Uses: space/metric, space/bounds, space/points, space/keys

cdef enum:
    QUAD = 4  # axes in one lane of codes
    LARGEST_EUCLIDEAN_CODE = 8  # a larger p is closer to Chebyshev's


cdef struct Codebook:
    Norm norm
    intp quads
    double* centre
    double* gains  # root of the weight / step
    double steps_per_norm
    double residual  # the largest of any stored point
    uint8_t* tiles  # per tile and quad: TILE_BLOCKS vectors, with a point in each lane
    int32_t* biases  # per point: minus half of the part of its coded distance that no query changes


cdef struct CodedQuery:
    int32_t* quads
    double residual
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


cdef inline double encode_point(const Codebook* book, const double* point, int32_t* codes) noexcept nogil:
    """Write codes from 0 to 2 * CODE_LIMIT, and return a bound on the residual."""
    cdef vf total = vf_splat(0), exact, residual
    cdef vi rounded
    cdef intp v
    for v in range(vectors_for(QUAD * book.quads)):
        exact = signed_gaps(point + v * LANES, book.centre + v * LANES, book.gains + v * LANES, ROW)
        exact = vf_add(vf_min(vf_max(exact, vf_splat(-CODE_LIMIT)), vf_splat(CODE_LIMIT)), vf_splat(CODE_LIMIT))
        rounded = vf_truncate(vf_add(exact, vf_splat(0.5)))
        vi_store(codes + v * LANES, rounded)
        residual = vf_abs(vf_sub(exact, vi_to_float(rounded)))
        total = vf_muladd(residual, residual, total) if book.norm == EUCLIDEAN else vf_add(total, residual)
    cdef double measured = vf_total(total)
    if book.norm != MANHATTAN:
        measured = sqrt(measured) if book.norm == EUCLIDEAN else 0.5
    return code_residual(book.norm, measured, QUAD * book.quads)


cdef inline int32_t own_part(const Codebook* book, const int32_t* codes) noexcept nogil:
    """A point's share in |a - b|^2 = a.a + b.b - 2 a.b, or in |a - b|_1 = sum a + sum b - 2 sum min(a, b)."""
    cdef int32_t total = 0
    cdef intp j
    for j in range(QUAD * book.quads):
        total += (codes[j] - CODE_LIMIT) * (codes[j] - CODE_LIMIT) if book.norm == EUCLIDEAN else codes[j]
    return total


cdef inline void to_bytes(const int32_t* codes, intp count, int32_t offset, uint8_t* target) noexcept nogil:
    cdef intp j
    for j in range(count):
        target[j] = <uint8_t>(codes[j] - offset)


cdef void encode_query(const Codebook* book, const double* point, int32_t* codes, CodedQuery* query) noexcept nogil:
    cdef intp j
    query.residual = encode_point(book, point, codes)
    query.own_part, query.total = own_part(book, codes), 0
    to_bytes(codes, QUAD * book.quads, CODE_LIMIT if book.norm == EUCLIDEAN else 0, <uint8_t*>query.quads)
    if book.norm == EUCLIDEAN:  # stored codes keep their offset, which adds this to each dot product
        for j in range(QUAD * book.quads):
            query.total += CODE_LIMIT * (codes[j] - CODE_LIMIT)


cdef inline intp tiles_for(intp n) noexcept nogil:
    return (vectors_for(n) + TILE_BLOCKS - 1) // TILE_BLOCKS


cdef void codebook_open(Codebook* book, const Space* space, const double* centre, double half_width) noexcept nogil:
    """The caller allocates the arrays. `half_width` is half the side of the cube, in weighted units."""
    cdef const Metric* metric = space.metric
    cdef double step = half_width / CODE_LIMIT
    cdef intp j
    book.norm = MANHATTAN if metric.p < 2 else EUCLIDEAN if metric.p <= LARGEST_EUCLIDEAN_CODE else CHEBYSHEV
    book.steps_per_norm = steps_per_norm(&space.bounds, book.norm, step)
    for j in range(padded(metric.d)):
        book.centre[j], book.gains[j] = centre[j] if j < metric.d else 0, metric.roots[j] / step


cdef double encode_tiles(
    const Codebook* book, const Matrix* points, intp start, intp stop, double* scratch, Meter* meter
) noexcept nogil:
    """Encode a range of tiles, and return their largest residual. `scratch` is zero, and holds two padded points."""
    cdef intp size = padded(points.d), blocks = vectors_for(points.n), stride = block_stride(blocks)
    cdef int32_t* codes = <int32_t*>(scratch + size)
    cdef int32_t* quads = codes + size
    cdef int32_t* target
    cdef double residual = 0
    cdef intp block, place, first, lane, quad
    for block in range(start * TILE_BLOCKS, stop * TILE_BLOCKS):
        first, place = block * stride % blocks * LANES, block % TILE_BLOCKS
        target = <int32_t*>book.tiles + ((block - place) * book.quads + place) * LANES
        for lane in range(LANES):
            read_row(points, min(first + lane, points.n - 1), scratch)
            residual = max(residual, encode_point(book, scratch, codes))
            book.biases[block * LANES + lane] = -(own_part(book, codes) // 2)
            to_bytes(codes, size, 0, <uint8_t*>quads)
            for quad in range(book.quads):
                target[quad * TILE_BLOCKS * LANES + lane] = quads[quad]
        if not charge(meter, 4 * LANES * points.d):
            break
    return residual
