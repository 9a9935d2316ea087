# The owner of a Codebook.
#
# Uses: space/points, batch/codes, python/arrays, python/calling, python/index


@cython.final
cdef class OwnedCodes:
    """The codes of an index's points, in the order of the scan. Call `fill` on every tile, then `finish`."""

    cdef Codebook book
    cdef OwnedIndex source
    cdef list owners
    cdef readonly intp tile_count

    def __cinit__(self, OwnedIndex source not None, cnp.ndarray centre, double half_width):
        cdef const Space* space = &source.index.space
        cdef Codebook* book = &self.book
        cdef intp size = padded(space.points.d)
        self.source, self.owners, self.tile_count = source, [], tiles_for(space.points.n)
        book.quads = (space.points.d + QUAD - 1) // QUAD
        book.centre = <double*>allocate(self.owners, 2 * size * sizeof(double))
        book.gains = book.centre + size
        book.tiles = <uint8_t*>allocate(self.owners, self.tile_count * TILE_BLOCKS * LANES * QUAD * book.quads)
        book.biases = <int32_t*>allocate(self.owners, self.tile_count * TILE_BLOCKS * LANES * sizeof(int32_t))
        codebook_open(book, space, <double*>data_of(centre), half_width)

    def fill(self, CancelFlag cancel, intp start, intp stop):
        """Encode a range of tiles, and return their largest residual."""
        cdef const Matrix* points = &self.source.index.space.points
        scratch = np.zeros(2 * padded(points.d))
        cdef double* zeros = <double*>data_of(scratch)
        cdef Meter meter = begin_call(cancel)
        cdef double residual = encode_tiles(&self.book, points, start, stop, zeros, &meter)
        end_call(&meter)
        return residual

    def finish(self, double residual):
        self.book.residual = residual

    @property
    def nbytes(self):
        return sum([array.nbytes for array in self.owners])
