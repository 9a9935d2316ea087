# Byte codes: a second, cheaper filter for the scan.
#
# A point is weighted, centred, divided by one step for all axes, clipped to a cube and rounded: x -> c(x).
# Why it drops no neighbour, in any norm: clipping moves no two points apart, and rounding moves a clipped point by its
# residual e. So |c(x) - c(q)| <= |x - q| / step + e_x + e_q, and a row whose codes are farther than that cannot be
# within reach. Outliers and distant queries are clipped, so they only make the test pass more rows.
# Any other p borrows the codes of a norm N, by |v|_N <= |v|_p * d^max(0, 1/N - 1/p).

cdef enum:
    TILE_QUERIES = 4
    QUAD = 4  # axes in one lane of codes


cdef struct Codebook:
    Norm norm
    intp quads
    double* centre
    double* gains  # root of the weight / step
    double reach_per_distance  # from a scaled distance to a distance between codes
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


cdef inline double encode(const Codebook* book, const double* point, int32_t* codes) noexcept nogil:
    """Write codes from 0 to 2 * CODE_LIMIT, and return a bound on the residual."""
    cdef vf total = vf_splat(0), exact, residual
    cdef vi rounded
    cdef intp v
    for v in range(vectors_for(QUAD * book.quads)):
        exact = offsets(point + v * LANES, book.centre + v * LANES, book.gains + v * LANES, ROW)
        exact = vf_add(vf_min(vf_max(exact, vf_splat(-CODE_LIMIT)), vf_splat(CODE_LIMIT)), vf_splat(CODE_LIMIT))
        rounded = vf_truncate(vf_add(exact, vf_splat(0.5)))
        vi_store(codes + v * LANES, rounded)
        residual = vf_abs(vf_sub(exact, vi_to_float(rounded)))
        total = vf_muladd(residual, residual, total) if book.norm == EUCLIDEAN else vf_add(total, residual)
    # Each scaled coordinate is off by less than 1e-4 before it is rounded.
    if book.norm == EUCLIDEAN:
        return 1.001 * sqrt(vf_total(total)) + 1e-4 * sqrt(QUAD * book.quads)
    return 1.001 * vf_total(total) + 1e-4 * QUAD * book.quads if book.norm == MANHATTAN else 0.501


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
    query.residual = encode(book, point, codes)
    query.own_part, query.total = own_part(book, codes), 0
    to_bytes(codes, QUAD * book.quads, CODE_LIMIT if book.norm == EUCLIDEAN else 0, <uint8_t*>query.quads)
    if book.norm == EUCLIDEAN:  # stored codes keep their offset, which adds this to each dot product
        for j in range(QUAD * book.quads):
            query.total += CODE_LIMIT * (codes[j] - CODE_LIMIT)


cdef inline int32_t code_limit(const Codebook* book, const CodedQuery* query, const Search* search) noexcept nogil:
    """What `test_tile` compares with: a score to exceed or, for Chebyshev, the widest gap in each byte."""
    cdef double reach = distance_of_key(search, search.threshold) * book.reach_per_distance
    reach += query.residual + book.residual
    if book.norm == CHEBYSHEV:
        return <int32_t>(<uint32_t>min(reach, 255.0) * 0x01010101U)
    if book.norm == EUCLIDEAN:
        reach *= reach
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
    const Codebook* book, Norm norm, intp block, const int32_t* quads, const int32_t* limits, int query_count,
    int32_t* masks, intp mask_step,
) noexcept nogil:
    """Score TILE_BLOCKS blocks against a few queries, in registers, and write which lanes pass."""
    cdef const uint8_t* tile = book.tiles + block * book.quads * QUAD * LANES
    cdef bint narrow = DOT_RUN < 1024 and norm != CHEBYSHEV
    cdef vi scores[TILE_QUERIES][TILE_BLOCKS]
    cdef vi totals[TILE_QUERIES][TILE_BLOCKS]
    cdef vi query
    cdef intp quad = 0, stop
    cdef int q, b
    for q in range(query_count):
        for b in range(TILE_BLOCKS):
            totals[q][b] = vi_splat(0) if norm == CHEBYSHEV else vi_load(book.biases + (block + b) * LANES)
    while True:
        stop = min(quad + DOT_RUN, book.quads) if narrow else book.quads
        for q in range(query_count):
            for b in range(TILE_BLOCKS):
                scores[q][b] = vi_splat(0) if narrow else totals[q][b]
        while True:
            for q in range(query_count):
                query = vi_splat(quads[q * book.quads + quad])
                for b in range(TILE_BLOCKS):
                    scores[q][b] = add_quad(norm, scores[q][b], vi_load(tile + b * QUAD * LANES), query)
            tile += TILE_BLOCKS * QUAD * LANES
            quad += 1
            if quad == stop:
                break
        for q in range(query_count):
            for b in range(TILE_BLOCKS):
                totals[q][b] = vi_widen(totals[q][b], scores[q][b]) if narrow else scores[q][b]
        if not narrow or quad == book.quads:
            break
    for q in range(query_count):
        for b in range(TILE_BLOCKS):
            masks[q * mask_step + b] = passing_lanes(norm, totals[q][b], vi_splat(limits[q]))


@cython.final
cdef class Codes:
    """The codes of an index's points, in the order of the scan. Call `fill` on every tile, then `finish`."""

    cdef Codebook book
    cdef Index index
    cdef list owners
    cdef readonly intp tile_count

    def __cinit__(self, Index index, const double[::1] centre, double half_width):
        """`half_width` is half the side of the cube, in weighted units."""
        cdef const Space* space = &index.space
        cdef Codebook* book = &self.book
        cdef intp d = space.points.d, padded = vectors_for(d) * LANES, j
        cdef double step = half_width / CODE_LIMIT, inverse_p
        self.index, self.owners = index, []
        book.norm = MANHATTAN if space.p < 2 else EUCLIDEAN if space.p <= 8 else CHEBYSHEV
        inverse_p = 1 if book.norm == MANHATTAN else 0.5 if book.norm == EUCLIDEAN else 0
        book.reach_per_distance = 1.0001 * pow(d, max(0, inverse_p - 1 / space.p)) / (space.unit * step)
        book.quads = (d + QUAD - 1) // QUAD
        book.centre = <double*>allocate(self.owners, 2 * padded * sizeof(double))
        book.gains = book.centre + padded
        memset(book.centre, 0, 2 * padded * sizeof(double))
        for j in range(d):
            book.centre[j], book.gains[j] = centre[j], space.roots[j] / step
        self.tile_count = (vectors_for(space.points.n) + TILE_BLOCKS - 1) // TILE_BLOCKS
        book.tiles = <uint8_t*>allocate(self.owners, self.tile_count * TILE_BLOCKS * LANES * QUAD * book.quads)
        book.biases = <int32_t*>allocate(self.owners, self.tile_count * TILE_BLOCKS * LANES * sizeof(int32_t))

    def fill(self, intp start, intp stop):
        """Encode a range of tiles, and return their largest residual."""
        cdef const Matrix* points = &self.index.space.points
        cdef const Codebook* book = &self.book
        cdef intp padded = vectors_for(points.d) * LANES, blocks = vectors_for(points.n)
        cdef intp stride = block_stride(blocks), block, place, first, lane, quad
        cdef list owners = []
        cdef double* point = <double*>allocate(owners, padded * sizeof(double))
        cdef int32_t* codes = <int32_t*>allocate(owners, padded * sizeof(int32_t))
        cdef int32_t* quads = <int32_t*>allocate(owners, padded)
        cdef int32_t* target
        cdef double residual = 0
        cdef Meter meter = Meter(0, 0)
        memset(point, 0, padded * sizeof(double))
        with nogil:
            for block in range(start * TILE_BLOCKS, stop * TILE_BLOCKS):
                first = block * stride % blocks * LANES
                place = block % TILE_BLOCKS
                target = <int32_t*>book.tiles + ((block - place) * book.quads + place) * LANES
                for lane in range(LANES):
                    read_row(points, min(first + lane, points.n - 1), point)
                    residual = max(residual, encode(book, point, codes))
                    book.biases[block * LANES + lane] = -(own_part(book, codes) // 2)
                    to_bytes(codes, padded, 0, <uint8_t*>quads)
                    for quad in range(book.quads):
                        target[quad * TILE_BLOCKS * LANES + lane] = quads[quad]
                charge(&meter, 4 * LANES * points.d)
        return residual

    def finish(self, double residual):
        self.book.residual = residual

    @property
    def nbytes(self):
        return sum([array.nbytes for array in self.owners])
