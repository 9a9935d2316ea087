# The owner of a Metric.
#
# Uses: space/metric, space/lengths, space/embed, python/arrays, python/calling

REPORTS = {"norm": NORM, "cosine": COSINE, "angle": ANGLE}
NORMS = {1: MANHATTAN, 2: EUCLIDEAN, INFINITY: CHEBYSHEV}


@cython.final
cdef class OwnedMetric:
    """`columns` is intp, and `weights` and `periods` are float64. Each has d entries, or is None."""

    cdef Metric metric
    cdef list owners

    def __cinit__(
        self, intp d, double p, str report, columns=None, weights=None, periods=None, sphere=None,
        bint skips_missing=False
    ):
        cdef Metric* metric = &self.metric
        cdef const double* given = <double*>data_of(weights)
        cdef intp size = padded(d), j
        self.owners = [columns]
        metric.d, metric.p, metric.norm, metric.report = d, p, NORMS.get(p, MINKOWSKI), REPORTS[report]
        metric.columns, metric.is_bare = <intp*>data_of(columns), weights is None and periods is None
        metric.skips_missing = skips_missing
        metric.keeps_lengths = metric.report == COSINE and d >= NARROWEST_WITH_LENGTHS
        metric.weights = <double*>memset(allocate(self.owners, 3 * size * sizeof(double)), 0, 3 * size * sizeof(double))
        metric.roots = metric.weights + size
        for j in range(d):
            metric.weights[j] = 1 if given == NULL else given[j]
            metric.roots[j] = 1 if given == NULL else pow(given[j], 1 / p)
            metric.needs_double |= not 1 / LARGEST_FLOAT32_WEIGHT < metric.weights[j] < LARGEST_FLOAT32_WEIGHT
        if periods is not None:
            metric.periods, given = metric.roots + size, <double*>data_of(periods)
            for j in range(size):
                metric.periods[j] = given[j] if j < d else INFINITY
        if sphere is not None:
            metric.sphere = Sphere(
                sphere.unit == "degrees", sphere.radius, sphere.largest_latitude, sphere.largest_longitude
            )

    @property
    def keeps_coordinates(self):
        return keeps_coordinates(&self.metric)

    @property
    def keeps_lengths(self):
        return self.metric.keeps_lengths

    def embed(self, cnp.ndarray points, cnp.ndarray working, CancelFlag cancel, intp start, intp stop):
        """Write the working coordinates of a range of points into a C-ordered float64 array."""
        cdef Matrix part = matrix_of(points)
        cdef double* target = <double*>data_of(working) + start * self.metric.d
        part.data, part.n = address(&part, start, 0), stop - start
        cdef Meter meter = begin_call(cancel)
        embed_all(&self.metric, &part, target, &meter)
        end_call(&meter)
