# From a point as it was given to its working coordinates. They come from the C library, one point at a time, so that
# they do not depend on the batch that it is in.
#
# Uses: space/metric, space/lengths


cdef inline double east_of_greenwich(double degrees) noexcept nogil:
    """The same meridian within (-180, 180]. Nothing is rounded, so all its spellings are one place."""
    if fabs(degrees) > 180:
        degrees = remainder(degrees, 360)
    return 180 if degrees == -180 else degrees


cdef inline bint to_sphere(const Sphere* sphere, double latitude, double longitude, double* vector) noexcept nogil:
    if not (fabs(latitude) <= sphere.largest_latitude and fabs(longitude) <= min(sphere.largest_longitude, DBL_MAX)):
        return False
    if sphere.in_degrees:
        latitude, longitude = latitude * (M_PI / 180), east_of_greenwich(longitude) * (M_PI / 180)
    vector[0], vector[1], vector[2] = cos(latitude) * cos(longitude), cos(latitude) * sin(longitude), sin(latitude)
    return True


cdef inline bint to_unit_length(double* vector, intp d) noexcept nogil:
    """Dividing by the largest magnitude first avoids overflow, and gives exact multiples of a row one image."""
    cdef double largest = largest_of(vector, d), total = 0
    cdef intp j
    if largest == 0:
        return False
    for j in range(d):
        vector[j] /= largest
    for j in range(d):
        total += vector[j] * vector[j]
    total = sqrt(total)
    for j in range(d):
        vector[j] /= total
    return True


cdef inline double within_one_side(double value, double period) noexcept nogil:
    """Moving a small negative value up by a side would round it, so it stays. A larger one moves exactly."""
    cdef bint stays = value >= 0 or 2 * period < INFINITY  # differences of two sides must not overflow
    if period == INFINITY or (fabs(value) < period and stays):
        return value
    value = fmod(value, period)
    return fmod(value + period, period) if value < 0 else value


cdef inline bint keeps_coordinates(const Metric* metric) noexcept nogil:
    return metric.report == NORM and metric.columns == NULL and metric.periods == NULL


cdef bint embed(const Metric* metric, const Matrix* points, intp row, double* working) noexcept nogil:
    """False if the point is not finite, or has no place in this metric."""
    cdef Matrix point = Matrix(address(points, row, 0), points.is_double, 1, points.d, 0, points.column_step)
    cdef intp j
    if metric.report == ANGLE:
        return to_sphere(&metric.sphere, value_at(&point, 0, 0), value_at(&point, 0, 1), working)
    if matrix_peak(point) == INFINITY:
        return False
    if metric.columns == NULL:
        read_row(&point, 0, working)
    else:
        for j in range(metric.d):
            working[j] = value_at(&point, 0, metric.columns[j])
    if metric.periods != NULL:
        for j in range(metric.d):
            working[j] = within_one_side(working[j], metric.periods[j])
    return metric.report != COSINE or to_unit_length(working, metric.d)


cdef void embed_all(const Metric* metric, const Matrix* points, double* working, Meter* meter) noexcept nogil:
    """A missing point becomes all NaN."""
    cdef Matrix point = points[0]
    cdef intp row, column
    point.n = 1
    for row in range(points.n):
        if not embed(metric, points, row, working + row * metric.d):
            for column in range(metric.d):
                working[row * metric.d + column] = NAN
            point.data = address(points, row, 0)
            if not metric.skips_missing or (metric.report == ANGLE and matrix_peak(point) < INFINITY):
                fail(meter, BAD_POINT)
        if not charge(meter, 16 * points.d + 256):
            return
