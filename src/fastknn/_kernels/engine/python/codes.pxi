# The owner of a Codebook.
#
# Uses: space/points, batch/cubes, batch/codes, python/arrays, python/calling, python/index

LARGEST_EUCLIDEAN_P = LARGEST_EUCLIDEAN_CODE


def half_cube_width(OwnedIndex source not None, intp start, intp stop):
    """Of the cube that a patch of these spots would have."""
    cdef intp d = source.index.space.points.d
    scratch = new_vector(d + cube_scratch(d), cnp.NPY_DOUBLE)
    return fit_cube(&source.index.space, start, stop, <double*>data_of(scratch), <double*>data_of(scratch) + d)


cdef class OwnedCodes:
    """The codes of an index, in patches of (start, stop, whether it is a run of copies). Call `fill` on every tile."""

    cdef Codebook book
    cdef double* lows  # the box of them all
    cdef double* highs
    cdef readonly OwnedIndex source
    cdef readonly list patches
    cdef list owners
    cdef readonly intp tile_count

    def __init__(self, OwnedIndex source not None, list patches):
        cdef const Space* space = &source.index.space
        cdef intp d = space.points.d, size = padded(d)
        cdef intp tile_bytes = TILE_BLOCKS * LANES * QUAD * ((d + QUAD - 1) // QUAD)
        cdef intp count = len(patches), first_tile = 0, j
        self.source, self.patches, self.owners = source, patches, []
        self.tile_count = sum([tiles_for(stop - start) for start, stop, _ in patches])
        self.book = Codebook(<Patch*>allocate(self.owners, count * sizeof(Patch)), count, NULL)
        cdef intp blocks = self.tile_count * TILE_BLOCKS
        cdef uint8_t* tiles = <uint8_t*>allocate(self.owners, self.tile_count * tile_bytes)
        cdef int32_t* biases = <int32_t*>allocate(self.owners, blocks * (LANES * sizeof(int32_t) + sizeof(uint16_t)))
        self.owners.append(np.zeros(2 * size + count * patch_values(d) + cube_scratch(d)))
        self.lows = <double*>data_of(self.owners[3])
        self.highs = self.lows + size
        for j in range(d):
            self.lows[j], self.highs[j] = INFINITY, -INFINITY
        cdef double* scratch = self.lows + 2 * size + count * patch_values(d)
        cdef Patch* patch
        for j in range(count):
            patch = self.book.patches + j
            patch.start, patch.stop, patch.is_run = patches[j]
            patch.tiles, patch.biases = tiles + first_tile * tile_bytes, biases + first_tile * TILE_BLOCKS * LANES
            patch.clipped = <uint16_t*>(biases + blocks * LANES) + first_tile * TILE_BLOCKS
            patch_open(patch, space, self.highs + size + j * patch_values(d), scratch)
            patch.has_codes, patch.residual = patch.has_cube, 0
            first_tile += tiles_of(patch)

    def fill(self, CancelFlag cancel, intp start, intp stop):
        """Encode a range of the tiles of all the patches."""
        cdef intp place, tiles
        for place in range(self.book.count):
            tiles = tiles_of(self.book.patches + place)
            if start < tiles and stop > 0:
                self.fill_patch(self.book.patches + place, max(start, 0), min(stop, tiles), cancel)
            start, stop = start - tiles, stop - tiles

    cdef int fill_patch(self, Patch* patch, intp start, intp stop, CancelFlag cancel) except -1:
        cdef const Space* space = &self.source.index.space
        cdef intp d = space.points.d, j
        scratch = np.zeros(encoding_scratch(d))
        cdef Matrix box = Matrix(<char*>data_of(scratch), space.points.is_double, 2, d, padded(d), 1)
        cdef double residual
        cdef Meter meter = begin_call(cancel)
        if box.is_double:
            residual = encode_tiles(patch, space, start, stop, <double*>box.data, &meter)
        else:
            residual = encode_tiles(patch, space, start, stop, <float*>box.data, &meter)
        end_call(&meter)
        with cython.critical_section(self):
            patch.residual = max(patch.residual, residual)
            for j in range(d):
                patch.lows[j] = min(patch.lows[j], value_at(&box, 0, j))
                patch.highs[j] = max(patch.highs[j], value_at(&box, 1, j))
                self.lows[j], self.highs[j] = min(self.lows[j], patch.lows[j]), max(self.highs[j], patch.highs[j])
        return 0

    def sample(self, intp count):
        """The centred codes of up to so many rows from all over the largest patch that has codes, as float32."""
        cdef const Patch* patch = self.book.patches
        cdef const Patch* other
        cdef intp blocks = 0, place
        for place in range(self.book.count):
            other = self.book.patches + place
            if other.has_codes and vectors_for(other.stop - other.start) > blocks:
                patch, blocks = other, vectors_for(other.stop - other.start)
        codes = np.empty((min(count, blocks * LANES), QUAD * patch.quads), np.uint8)
        for place in range(len(codes)):
            read_codes(patch, place % blocks, place // blocks, <uint8_t*>data_of(codes) + place * QUAD * patch.quads)
        return np.subtract(codes[:, :self.source.index.space.points.d], CODE_LIMIT, dtype=np.float32)

    def __len__(self):
        return self.book.count

    @property
    def nbytes(self):
        return sum([array.nbytes for array in self.owners])
