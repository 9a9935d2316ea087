# The owner of a Codebook with projections.
#
# Uses: batch/codes, batch/projection, python/arrays, python/calling, python/codes

PROJECTED_AXES = MOST_PROJECTED_AXES
PROJECTED_AXES_STEP = LANES


@cython.final
cdef class ProjectedCodes(OwnedCodes):
    """Some Euclidean codes, with a projection in front. Call `fill` on every tile, and then `finish`.

    `directions` has rows of integers within the codes' limit: one less than a multiple of PROJECTED_AXES_STEP, up to
    PROJECTED_AXES. They stretch no vector more than `stretch` times.
    """

    cdef Directions directions
    cdef Projection* projections
    cdef readonly cnp.ndarray points  # the projected ones, by spot, until it is finished

    def __init__(self, OwnedCodes codes not None, cnp.ndarray directions not None, double stretch):
        cdef intp size = code_row_bytes(codes.book.patches), count = len(directions), place
        self.source, self.patches, self.owners = codes.source, codes.patches, list(codes.owners)
        self.book, self.lows, self.highs, self.tile_count = codes.book, codes.lows, codes.highs, codes.tile_count
        rows, offsets = np.zeros((count, size), np.int8), CODE_LIMIT * directions.sum(axis=1, dtype=np.float64)
        rows[:, :directions.shape[1]] = directions
        self.owners.append(offsets)
        self.directions = Directions(
            <uint8_t*>duplicate(self.owners, data_of(rows), count * size), <double*>data_of(offsets), count, 1 / stretch
        )
        self.points = np.zeros((len(self.source), count + 1), np.float32)
        self.projections = <Projection*>allocate(self.owners, self.book.count * sizeof(Projection))
        cdef uint8_t* by_row = <uint8_t*>allocate(self.owners, self.tile_count * TILE_BLOCKS * LANES * size)
        for place in range(self.book.count):
            self.projections[place] = Projection(&self.directions, NULL, by_row)
            by_row += tiles_of(self.book.patches + place) * TILE_BLOCKS * LANES * size

    cdef int fill_patch(self, Patch* patch, intp start, intp stop, CancelFlag cancel) except -1:
        cdef const Projection* projection = self.projections + (patch - self.book.patches)
        cdef float* points = <float*>data_of(self.points)
        cdef Meter meter = begin_call(cancel)
        if patch.has_codes:
            project_tiles(patch, projection, start, stop, points, &meter)
        end_call(&meter)
        return 0

    def finish(self, OwnedCodes projected not None):
        """With the codes of `points`, in the same patches."""
        cdef intp place
        for place in range(self.book.count):
            self.projections[place].patch = projected.book.patches + place
            if not (self.book.patches[place].has_codes and projected.book.patches[place].has_codes):
                self.projections[place].patch = NULL
        self.owners += projected.owners
        self.points, self.book.projections = None, self.projections
