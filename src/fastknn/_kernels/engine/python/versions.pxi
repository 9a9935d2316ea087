# The present snapshot of a table, and the ways to replace it. Each is one step, which neither a thread nor Ctrl-C
# splits.
#
# Uses: space/embed, space/points, python/arrays, python/snapshot


cdef bint write_to_tail(Snapshot snapshot, const Matrix* points, double* scratch) noexcept:
    """Past the rows that any snapshot counts. False if they do not fit, or need more care."""
    if snapshot.tail is None or points.is_double > snapshot.is_double or snapshot.n + points.n > INT32_MAX:
        return False
    cdef const Space* tail = &snapshot.tail.index.space
    cdef Matrix store, copy = Matrix(<char*>scratch, True, 1, points.d, 0, 1)
    cdef intp i
    store.n = INT32_MAX
    if snapshot.store is not None:
        store = matrix_of(snapshot.store)
    if snapshot.tail_count + points.n > tail.points.n or snapshot.n + points.n > store.n:
        return False
    for i in range(points.n):
        read_row(points, i, scratch)  # a copy, which no other thread can spoil once it is checked
        if not embed(tail.metric, &copy, 0, scratch + points.d):
            return False
        write_row(&tail.points, snapshot.tail_count + i, scratch if tail.lengths != NULL else scratch + points.d)
        if tail.lengths != NULL:
            measure_spots(tail, snapshot.tail_count + i, snapshot.tail_count + i + 1)
        tail.rows[snapshot.tail_count + i] = snapshot.n + i
        if snapshot.store is not None:
            write_row(&store, snapshot.n + i, scratch)
    return True


cdef class Versions:
    """While `is_changing` is set, only `commit` replaces the snapshot."""

    cdef Snapshot current
    cdef public bint is_changing
    cdef cnp.ndarray scratch

    @property
    def snapshot(self):
        with cython.critical_section(self):
            return self.current

    def offer(self, Snapshot old, Snapshot new not None):
        """Replace a snapshot, if it is still the present one, by another of the same rows."""
        with cython.critical_section(self):
            if self.current is old and not self.is_changing:
                self.current = new

    def commit(self, Snapshot new not None, writes=()):
        """Make each write of (rows, values) to its store, and then make it the present one."""
        for rows, values in writes:
            new.store[rows] = values
        with cython.critical_section(self):
            self.current = new

    cdef intp append(self, cnp.ndarray array) except -2:
        """Add a few points without Python. Returns the row of the first, or -1 if that cannot be done."""
        cdef Matrix points = matrix_of(array)
        cdef Snapshot extended = Snapshot.__new__(Snapshot)
        with cython.critical_section(self):
            if self.scratch is None:
                self.scratch = new_vector(2 * points.d + 3, cnp.NPY_DOUBLE)
            if self.is_changing or not write_to_tail(self.current, &points, <double*>data_of(self.scratch)):
                return -1
            extended.extend(self.current, points.n)
            self.current = extended
            return extended.n - points.n
