# All that a search reads. It never changes, so a call that holds one is safe from whatever replaces it.
#
# Uses: tree/nodes, batch/batch, python/arrays, python/metric, python/index, python/build

MOST_PARTS = MOST_SEGMENTS - 1


def new_tail(OwnedMetric metric not None, intp room, bint by_row):
    """A flat index that rows are appended to in place. Each snapshot sees as many of them as it counts."""
    return build_index(metric, Recipe(None, 0, False, by_row), np.ones((room, metric.metric.d)))


@cython.final
@cython.no_gc
cdef class Snapshot:
    """A table of n rows, of which those in no part and not in the tail are missing.

    A part is an index; its codes, its `Index.removed` and its own nodes, each of which may be None; and how many rows
    it has left. The largest comes first. `store`, if kept, is the points as they were given, with room for more.
    """

    cdef Segment segments[MOST_SEGMENTS]
    cdef intp segment_count
    cdef readonly OwnedMetric metric
    cdef readonly intp n, tail_count, present_count
    cdef object token
    cdef readonly bint is_double
    cdef readonly tuple parts
    cdef readonly OwnedIndex tail
    cdef readonly cnp.ndarray store

    def __init__(
        self, OwnedMetric metric not None, intp n, tuple parts not None, bint is_double=True, cnp.ndarray store=None,
        OwnedIndex tail=None, intp tail_count=0,
    ):
        cdef OwnedIndex source
        cdef OwnedCodes codes
        cdef Segment* segment
        cdef intp place
        if len(parts) >= MOST_SEGMENTS:
            raise ValueError(f"a snapshot holds up to {MOST_PARTS} parts")
        self.metric, self.n, self.parts = metric, n, parts
        self.is_double, self.store, self.tail = is_double, store, tail
        for place in range(len(parts)):
            source, codes, removed, nodes, size = parts[place]
            self.present_count += size
            segment = self.segments + place
            segment.index, segment.codes = source.index, NULL
            segment.index.removed = <uint8_t*>data_of(removed)
            if nodes is not None:
                segment.index.tree.nodes = <Node*>data_of(nodes)
            if codes is not None:  # they have measured the box, which a flat index has not
                segment.codes, segment.index.lows, segment.index.highs = &codes.book, codes.lows, codes.highs
        self.present_count += tail_count
        self.show_tail(tail_count)

    cdef void show_tail(self, intp count) noexcept:
        self.tail_count, self.segment_count = count, len(self.parts) + (count > 0)
        if count:
            self.segments[self.segment_count - 1] = Segment(self.tail.index, NULL)
            self.segments[self.segment_count - 1].index.space.points.n = count

    cdef void extend(self, Snapshot earlier, intp count) noexcept:
        """Become that snapshot, with so many more rows in its tail."""
        self.metric, self.parts, self.store, self.tail = earlier.metric, earlier.parts, earlier.store, earlier.tail
        self.n, self.is_double = earlier.n + count, earlier.is_double
        self.present_count = earlier.present_count + count
        memcpy(self.segments, earlier.segments, len(self.parts) * sizeof(Segment))
        self.show_tail(earlier.tail_count + count)

    cpdef bint is_whole(self) noexcept:
        """Whether one index at most holds every row that is present, and no other."""
        return self.tail_count == 0 and self.segment_count <= 1 and self.segments.index.removed == NULL

    cpdef presence(self):
        """An object that only snapshots with the same missing rows have."""
        if self.present_count == self.n:
            return True
        with cython.critical_section(self):
            if self.token is None:
                self.token = object()
            return self.token
