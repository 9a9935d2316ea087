# The owner of an Index, and the steps of building one.
#
# Uses: space/embed, space/points, tree/nodes, tree/split, tree/link, tree/boxes, python/arrays, python/calling,
#       python/metric

cdef enum:
    WIDENED_VALUES = 1 << 16

LEAF_SIZE = LEAF_SPOTS
CODE_STEPS = 2 * CODE_LIMIT
RULES = {"auto": AUTO, "midpoint": MIDPOINT, "variance": VARIANCE, "cycle": CYCLE}
SPLIT = np.dtype([("value", "f8"), ("start", "i4"), ("middle", "i4"), ("stop", "i4"), ("axis", "u2"), ("depth", "u2")])


cdef double fill_in_call(
    Space* space, Matrix source, bint in_order, CancelFlag cancel, intp start, intp stop
) except -1:
    cdef Meter meter = begin_call(cancel)
    cdef double largest = fill_spots(space, &source, in_order, start, stop, &meter)
    end_call(&meter)
    return largest


@cython.final
cdef class OwnedIndex:
    """`build_index` takes it through the steps of a build. Threads may share those that take a range."""

    cdef Index index
    cdef OwnedMetric metric
    cdef list owners
    cdef object __weakref__

    def __cinit__(self, intp n, OwnedMetric metric not None, bint is_double, bint by_row):
        self.metric, self.owners = metric, []
        # One allocation, since NumPy asks for huge pages from 4 MiB up.
        cdef char* memory = <char*>allocate(self.owners, index_bytes(n, &metric.metric, is_double))
        place_index(&self.index, memory, &metric.metric, n, is_double, by_row)

    cpdef number(self, cnp.ndarray numbers, CancelFlag cancel, intp start, intp stop):
        """Start with each spot as its row. Called again, replace each row by its entry in the int32 `numbers`."""
        cdef int32_t* rows = self.index.space.rows
        cdef const int32_t* entries = <int32_t*>data_of(numbers)
        cdef intp spot
        cdef Meter meter = begin_call(cancel)
        charge(&meter, stop - start)
        for spot in range(start, stop):
            rows[spot] = spot if entries == NULL else entries[rows[spot]]
        end_call(&meter)

    cpdef double fill(self, cnp.ndarray points, bint in_order, CancelFlag cancel, intp start, intp stop) except -1:
        """Copy in a range of spots, and return about their largest magnitude. `in_order` if rows are still spots."""
        if in_order and is_narrow_type(points):
            return self.fill_widening(points, cancel, start, stop)
        return fill_in_call(&self.index.space, self.source_of(points), in_order, cancel, start, stop)

    cdef double fill_widening(self, cnp.ndarray points, CancelFlag cancel, intp start, intp stop) except -1:
        """In order, from a narrower type, through a piece that stays in the cache."""
        cdef Space rest = self.index.space
        cdef intp count = min(WIDENED_VALUES // rest.points.d + 1, stop - start)
        cdef double largest = 0
        piece = np.empty((count, rest.points.d), np.float32)
        while start < stop:
            count = min(count, stop - start)
            piece[:count], rest.points.data = points[start:start + count], address(&self.index.space.points, start, 0)
            if rest.lengths != NULL:
                rest.lengths = self.index.space.lengths + start
            largest = max(largest, fill_in_call(&rest, matrix_of(piece), True, cancel, 0, count))
            start += count
        return largest

    def write_unit_vectors(self, cnp.ndarray points, cnp.ndarray target, CancelFlag cancel, intp start, intp stop):
        """Of the points that a range of spots will hold, to the same places in a like array."""
        cdef Matrix source = self.source_of(points), units = self.source_of(target)
        cdef const int32_t* rows = self.index.space.rows
        scratch = new_vector(source.d, cnp.NPY_DOUBLE)
        cdef double* working = <double*>data_of(scratch)
        cdef Meter meter = begin_call(cancel)
        while start < stop and charge(&meter, 16 * source.d):
            if not embed(self.index.space.metric, &source, rows[start], working):
                fail(&meter, BAD_POINT)
            write_row(&units, rows[start], working)
            start += 1
        end_call(&meter)

    cdef Matrix source_of(self, cnp.ndarray points) except *:
        cdef Matrix source = matrix_of(points), stored = self.index.space.points
        is_alike = source.is_double == stored.is_double and not is_narrow_type(points)
        if not is_alike or source.n < stored.n or source.d != stored.d:
            raise ValueError("the points do not fit the index")
        return source

    cpdef grow(self, source, str rule, intp leaf_size, CancelFlag cancel, intp start, intp stop, intp depth, bint once):
        """Partition a range, wholly or by one level, and return the bytes of its splits. `source` is for gathering."""
        cdef Builder builder
        cdef list owners = []
        memset(&builder, 0, sizeof(builder))
        builder.space, builder.rule, builder.leaf_size = &self.index.space, RULES[rule], leaf_size
        if source is not None:
            builder.source = self.source_of(source)
        builder.last_depth = depth if once else INT32_MAX
        builder.scratch = allocate(owners, split_scratch_bytes(builder.space.points.is_double, stop - start))
        cdef Meter meter = begin_call(cancel)
        builder.meter = &meter
        try:
            split_range(&builder, start, stop, depth)
            end_call(&meter)
            return copy_to_vector(builder.splits.data, builder.count * sizeof(Split), cnp.NPY_UINT8)
        finally:
            free(builder.splits.data)

    cdef intp link(self, cnp.ndarray splits, intp leaf_size) except -1:
        """Make the nodes from all the splits, in preorder. Returns their number."""
        cdef Tree tree = Tree(NULL, NULL, NULL, NULL, NULL, cnp.PyArray_NBYTES(splits) // sizeof(Split), 0, leaf_size)
        cdef intp d = self.index.space.points.d
        cdef Linker linker
        memset(&linker, 0, sizeof(linker))
        linker.tree, linker.splits, linker.d = &tree, <Split*>data_of(splits), d
        linker.cell = <double*>allocate(self.owners, 2 * d * sizeof(double) + tree.cut_count * sizeof(Cut))
        tree.cuts = <Cut*>(linker.cell + 2 * d)
        cdef Meter meter = begin_call(None)
        linker.meter = &meter
        try:
            charge(&meter, 64 * tree.cut_count)
            link_tree(&linker, self.index.space.points.n)
            end_call(&meter)
            tree.nodes = <Node*>duplicate(self.owners, tree.nodes, tree.node_count * sizeof(Node))
            tree.cells = <double*>duplicate(self.owners, tree.cells, tree.node_count * 2 * d * sizeof(double))
        finally:
            free(linker.nodes.data)
            free(linker.cells.data)
        cdef intp all_box_bytes = tree.node_count * box_bytes(&self.index.space)
        tree.boxes = <char*>allocate(self.owners, all_box_bytes + tree.node_count * LANES * sizeof(int32_t))
        tree.first_rows = <int32_t*>(tree.boxes + all_box_bytes)
        self.index.tree = tree
        return tree.node_count

    cpdef fit(self, CancelFlag cancel, intp start, intp stop):
        """Fit the boxes of the leaves in a range of nodes."""
        cdef Meter meter = begin_call(cancel)
        fit_leaves(&self.index, start, stop, &meter)
        end_call(&meter)

    def copy_out(self, cnp.ndarray spots not None, cnp.ndarray target not None):
        """Write the points at some int32 spots, which ascend, to an array of their type."""
        cdef Matrix source = self.index.space.points, part = matrix_of(target)
        cdef const int32_t* chosen = <int32_t*>data_of(spots)
        if part.is_double != source.is_double or part.n != len(spots) or part.d != source.d:
            raise ValueError("the target does not fit the points")
        with nogil:
            if part.is_double:
                copy_chosen(&source, chosen, &part, <double*>part.data)
            else:
                copy_chosen(&source, chosen, &part, <float*>part.data)

    def nodes_without(self, cnp.ndarray removed not None):
        """The bytes of a copy of the nodes, for a part with this `Index.removed`; None if it has no tree."""
        cdef Index index = self.index
        if index.tree.nodes == NULL:
            return None
        nodes = copy_to_vector(index.tree.nodes, index.tree.node_count * sizeof(Node), cnp.NPY_UINT8)
        index.tree.nodes, index.removed = <Node*>data_of(nodes), <uint8_t*>data_of(removed)
        close_removed_children(&index)
        return nodes

    def __len__(self):
        return self.index.space.points.n

    @property
    def has_tree(self):
        return self.index.tree.nodes != NULL

    @property
    def nbytes(self):
        return sum([array.nbytes for array in self.owners])

    @property
    def points(self):
        """A read-only view of the points, by spot."""
        cdef Matrix* points = &self.index.space.points
        cdef intp size = 4 << points.is_double
        cdef intp[2] shape = [points.n, points.d]
        cdef intp[2] strides = [points.row_step * size, points.column_step * size]
        return view_of(self, points.data, 2, shape, strides, cnp.NPY_DOUBLE if points.is_double else cnp.NPY_FLOAT)

    @property
    def rows(self):
        """A read-only view of each spot's row."""
        return view_of(self, self.index.space.rows, 1, &self.index.space.points.n, NULL, cnp.NPY_INT32)
