# All that a search reads. It never changes, so a call that holds one is safe from whatever replaces it.
#
# Uses: python/metric

cdef enum:
    MOST_SEGMENTS = 8


@cython.final
cdef class Snapshot:
    """A table of n rows. Each of `parts` is an index of some of them, and its codes or None; the largest first."""

    cdef Segment segments[MOST_SEGMENTS]
    cdef intp segment_count
    cdef readonly OwnedMetric metric
    cdef readonly tuple parts
    cdef readonly intp n

    def __cinit__(self, OwnedMetric metric not None, intp n, tuple parts not None):
        cdef OwnedIndex source
        cdef OwnedCodes codes
        cdef Segment* segment
        if len(parts) > MOST_SEGMENTS:
            raise ValueError(f"a snapshot holds up to {MOST_SEGMENTS} indexes")
        self.metric, self.n, self.parts = metric, n, parts
        for source, codes in parts:
            segment = self.segments + self.segment_count
            segment.index, segment.codes = source.index, NULL
            if codes is not None:  # they have measured the box, which a flat index has not
                segment.codes, segment.index.lows, segment.index.highs = &codes.book, codes.lows, codes.highs
            self.segment_count += 1
