# A metric: a map to working coordinates, a weighted norm of their differences, and a report made from that norm.

cdef enum Norm:
    EUCLIDEAN
    MANHATTAN
    CHEBYSHEV
    MINKOWSKI

cdef enum Report:
    NORM
    COSINE  # from the chord between two unit vectors
    ANGLE  # likewise


cdef struct Sphere:
    bint in_degrees
    double radius
    double largest_latitude
    double largest_longitude


cdef struct Metric:
    Norm norm
    Report report
    double p
    intp d  # working columns; each array below has that many entries, and is padded to whole vectors
    const intp* columns  # the input column of each, if some are dropped; else NULL
    double* weights
    double* roots  # weights ** (1 / p)
    double* periods  # inf on an open axis; NULL if all are open
    bint is_bare  # neither weighted nor periodic
    bint keeps_lengths  # for COSINE: its indexes are by row, and hold the points as given; see lengths.pxi
    bint needs_double  # points, for its weights
    bint skips_missing  # a point that is not finite, or has no direction, is then no error
    Sphere sphere  # for ANGLE


cdef inline double separation(const Metric* metric, double difference, intp axis) noexcept nogil:
    """Coordinates lie within one side of the origin, so the nearest image is none, one or two sides away."""
    difference = fabs(difference)
    if metric.periods == NULL:
        return difference
    cdef double beyond = min(difference, DBL_MAX) - metric.periods[axis]
    return min(difference, fabs(beyond), metric.periods[axis] - beyond)


cdef inline double norm_of_distance(const Metric* metric, double distance) noexcept nogil:
    """The norm of the difference between two points at this reported distance."""
    if metric.report == COSINE:
        return sqrt(2 * distance)
    if metric.report == ANGLE:
        distance /= metric.sphere.radius
        return 2 * sin(distance / 2) if distance < M_PI else INFINITY
    return distance
