# The owner of the stored points and of their tree.

cdef enum:
    TYPICAL_EXPONENT = 20  # a typical distance is scaled to 2^20, which centres its square in float32's range
    SCALE_SAMPLES = 9
    COPY_ROWS = 512

cdef double UNBOUNDED = INFINITY

NORMS = {1: MANHATTAN, 2: EUCLIDEAN, math.inf: CHEBYSHEV}


cdef inline void copy_values(const coord* source, intp step, intp count, char* target, bint to_double) noexcept nogil:
    cdef intp i
    if to_double:
        for i in range(count):
            (<double*>target)[i] = source[i * step]
    else:
        for i in range(count):
            (<float*>target)[i] = source[i * step]


cdef void copy_line(
    const Matrix* source, const char* values, intp step, intp count, const Matrix* target, char* line
) noexcept nogil:
    if source.is_double:
        copy_values(<const double*>values, step, count, line, target.is_double)
    else:
        copy_values(<const float*>values, step, count, line, target.is_double)


cdef int typical_exponent(const Space* space) noexcept nogil:
    """The binary exponent of a typical distance between points: a median, so that outliers do not move it."""
    cdef int exponents[SCALE_SAMPLES]
    cdef intp n = space.points.n, count = 0, first, second, i, j
    cdef double widest
    for i in range(SCALE_SAMPLES):
        first = i * n // SCALE_SAMPLES
        second, widest = (first + n // 2) % n, 0
        for j in range(space.points.d):
            widest = max(
                widest, space.roots[j] * fabs(value_at(&space.points, first, j) - value_at(&space.points, second, j))
            )
        if widest > 0:
            frexp(min(widest, 1e308), &exponents[count])
            for j in range(count, 0, -1):
                if exponents[j] < exponents[j - 1]:
                    exponents[j], exponents[j - 1] = exponents[j - 1], exponents[j]
            count += 1
    return exponents[count // 2] if count else 0


cdef void calibrate(Space* space) noexcept nogil:
    """Choose the filter's scale, and bound its error."""
    cdef intp d = space.points.d, j
    cdef int span = 1000 if space.points.is_double else 120, lowest = -1000, highest = 1000, exponent
    for j in range(d):  # every scale must be a normal number of the stored type
        frexp(space.roots[j], &exponent)
        lowest, highest = max(lowest, -span - exponent), min(highest, span - exponent)
    exponent = max(lowest, min(TYPICAL_EXPONENT - typical_exponent(space), highest))
    space.unit = ldexp(1, exponent if lowest <= highest else 0)
    space.error = (d + 8) / <double>(1 << 23) + (1e-3 if space.norm == MINKOWSKI else 0)
    # Underflow in the filter and in the refine step, and unit vectors whose length is rounded.
    space.slack = 1e-18 * sqrt(d) + space.unit * d * (
        1e-15 if space.report == ANGLE else 1e-150 if space.report == COSINE else 1e-307
    )
    for j in range(d):
        space.scales[j] = space.roots[j] * space.unit
        space.scales32[j] = <float>min(space.scales[j], 1e38)
    # Keys overflow near 3e38, and distances that overflow all tie.
    space.ceiling = min(1e37, pow(min(1e307 * space.unit, 1e37), 2 if space.norm == EUCLIDEAN else 1))


@cython.final
cdef class Index:
    """Points stored for searching. Call `fill`; for a tree, `grow`, `link` and `fit`; and then `finish`."""

    cdef Space space
    cdef Tree tree
    cdef list owners
    cdef readonly intp longest_leaf

    def __cinit__(self, intp n, intp d, bint is_double, bint by_row, metric):
        cdef Space* space = &self.space
        cdef intp padded = vectors_for(d) * LANES, j
        # An odd number of vectors between columns keeps them from sharing cache sets.
        cdef intp column_step = (vectors_for(n) | 1) * LANES
        cdef intp point_bytes = (d * column_step + OVERREAD) * (4 << is_double)
        cdef const double* weights = <double*>data_of(metric.weights)
        self.owners = [metric]
        space.points = Matrix(NULL, is_double, n, d, 1, column_step)
        # One allocation, since NumPy asks for huge pages from 4 MiB up.
        space.points.data = <char*>allocate(self.owners, point_bytes + (n + OVERREAD) * sizeof(int32_t))
        space.rows = <int32_t*>(space.points.data + point_bytes)
        self.lay_out(by_row)

        space.p = metric.p
        space.norm = NORMS.get(metric.p, MINKOWSKI)
        space.report = ANGLE if metric.sphere else COSINE if metric.on_sphere else NORM
        space.radius = metric.sphere.radius if metric.sphere else 1
        if metric.periods is not None:
            self.owners.append(np.pad(metric.periods, (0, padded - d), constant_values=np.inf))
            space.periods = <double*>data_of(self.owners[len(self.owners) - 1])
        space.is_plain = weights == NULL and space.periods == NULL
        space.weights = <double*>allocate(self.owners, 4 * padded * sizeof(double))
        memset(space.weights, 0, 4 * padded * sizeof(double))
        space.roots = space.weights + padded
        space.scales = space.roots + padded
        space.scales32 = <float*>(space.scales + padded)
        for j in range(d):
            space.weights[j] = 1 if weights == NULL else weights[j]
            space.roots[j] = 1 if weights == NULL else pow(weights[j], 1 / space.p)

    cpdef void lay_out(self, bint by_row) noexcept:
        """Store by row from now on, or by column. The points must be filled in afterwards."""
        cdef Matrix* points = &self.space.points
        cdef intp size = 4 << points.is_double, j
        self.space.by_row = by_row
        # Vector loads reach into the padding, which must be finite.
        if by_row:
            points.row_step, points.column_step = points.d, 1
        else:
            for j in range(points.d - 1):
                memset(address(points, points.n, j), 0, (points.column_step - points.n) * size)
        memset(address(points, points.n - 1, points.d - 1) + size, 0, OVERREAD * size)

    def fill(self, cnp.ndarray points, intp start, intp stop):
        """Copy in a range of spots. Returns about their largest magnitude: inf if one is not finite."""
        cdef Matrix source = matrix_of(points)
        cdef Matrix part = self.space.points
        cdef Meter meter = Meter(0, 0)
        cdef double peak = 0
        cdef intp i, j
        with nogil:
            while start < stop:
                part.data, part.n = address(&self.space.points, start, 0), min(stop - start, <intp>COPY_ROWS)
                if self.tree.nodes == NULL:
                    for i in range(start, start + part.n):
                        self.space.rows[i] = i
                if self.space.by_row:
                    for i in range(part.n):
                        copy_line(
                            &source, address(&source, self.space.rows[start + i], 0), source.column_step, part.d,
                            &part, address(&part, i, 0),
                        )
                else:
                    for j in range(part.d):
                        copy_line(
                            &source, address(&source, start, j), source.row_step, part.n, &part, address(&part, 0, j)
                        )
                peak = max(peak, matrix_peak(part))
                charge(&meter, 4 * part.n * part.d)
                start += part.n
        return peak

    def grow(self, str rule, intp leaf_size, intp start, intp stop, intp depth, bint once):
        return grow_range(&self.space, RULES[rule], leaf_size, start, stop, depth, once)

    def link(self, cnp.ndarray splits, intp leaf_size):
        """Make the nodes from all the splits, in preorder. Returns their number."""
        cdef Tree* tree = &self.tree
        cdef const Split* first = <Split*>data_of(splits)
        cdef intp d = self.space.points.d, number, lane
        cdef double* cell = <double*>allocate(self.owners, 2 * d * sizeof(double))
        cdef Tree grown
        tree.leaf_size = leaf_size
        tree.cut_count = cnp.PyArray_NBYTES(splits) // sizeof(Split)
        tree.cuts = <Cut*>allocate(self.owners, tree.cut_count * sizeof(Cut))
        grown = tree[0]
        try:
            with nogil:
                link_tree(&grown, first, self.space.points.n, d, cell)
            tree.node_count = grown.node_count
            tree.nodes = <Node*>duplicate(self.owners, grown.nodes, tree.node_count * sizeof(Node))
            tree.cells = <double*>duplicate(self.owners, grown.cells, tree.node_count * 2 * d * sizeof(double))
        finally:
            free(grown.nodes)
            free(grown.cells)
        cdef const Node* nodes = tree.nodes
        tree.boxes = <char*>allocate(self.owners, tree.node_count * box_bytes(&self.space))
        for number in range(tree.node_count):
            for lane in range(LANES):
                self.longest_leaf = max(
                    self.longest_leaf,
                    (nodes[number].starts[lane + 1] - nodes[number].starts[lane])
                    * (nodes[number].children[lane] < 0),
                )
        return tree.node_count

    def fit(self, intp start, intp stop):
        """Fit the boxes of the leaves in a range of nodes."""
        with nogil:
            fit_all_leaves(&self.space, &self.tree, start, stop)

    def finish(self):
        fit_all_branches(&self.space, &self.tree)
        calibrate(&self.space)

    @property
    def has_tree(self):
        return self.tree.nodes != NULL

    @property
    def nbytes(self):
        return sum([array.nbytes for array in self.owners[1:]])

    @property
    def shape(self):
        return self.space.points.n, self.space.points.d

    cdef cnp.ndarray view(self, void* data, int ndim, intp* shape, intp* strides, int type_number):
        cdef cnp.ndarray array = cnp.PyArray_New(
            np.ndarray, ndim, <cnp.npy_intp*>shape, type_number, <cnp.npy_intp*>strides, data, 0, 0, None
        )
        cnp.set_array_base(array, self)
        return array

    @property
    def points(self):
        """A read-only view of the points, by spot."""
        cdef Matrix* points = &self.space.points
        cdef intp[2] shape = [points.n, points.d]
        cdef intp[2] strides = [points.row_step << 2 + points.is_double, points.column_step << 2 + points.is_double]
        return self.view(points.data, 2, shape, strides, cnp.NPY_DOUBLE if points.is_double else cnp.NPY_FLOAT)

    @property
    def rows(self):
        """A read-only view of each spot's row."""
        return self.view(self.space.rows, 1, &self.space.points.n, NULL, cnp.NPY_INT32)

    def cuts(self):
        """Each cut's depth, axis, value, and whether its lower and its upper side are cut again; in preorder."""
        cdef const Cut* cuts = self.tree.cuts
        return [
            (
                cuts[i].depth, cuts[i].axis, bits_double(ordered_bits(cuts[i].value)),
                cuts[i].sides[0] != i, cuts[i].sides[1] != i,
            )
            for i in range(self.tree.cut_count)
        ]

    def leaf_starts(self):
        """The first spot of each leaf, ascending."""
        cdef const Node* nodes = self.tree.nodes
        return sorted([
            nodes[number].starts[lane] for number in range(self.tree.node_count) for lane in range(LANES)
            if nodes[number].live >> lane & 1 and nodes[number].children[lane] < 0
        ])
