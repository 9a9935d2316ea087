# Working coordinates for the metrics that are not a plain norm. They come from the C library, one point at a time,
# so that a point's coordinates do not depend on the batch it is in.

from libc.math cimport INFINITY, M_PI, cos, fabs, fmod, remainder, sin, sqrt

cdef extern from "simd.h":
    pass  # for its pragma against fused multiply-adds

ctypedef fused coord:
    float
    double


cdef inline double east_of_greenwich(double degrees) noexcept nogil:
    """The same meridian within (-180, 180]. Nothing is rounded, so all its spellings are one place."""
    if fabs(degrees) > 180:
        degrees = remainder(degrees, 360)
    return 180 if degrees == -180 else degrees


def to_sphere(const coord[:, :] points, double[:, ::1] vectors, bint in_degrees, Py_ssize_t start, Py_ssize_t stop):
    """Unit vectors of [latitude, longitude] rows."""
    cdef double latitude, longitude
    cdef Py_ssize_t i
    with nogil:
        for i in range(start, stop):
            latitude, longitude = points[i, 0], points[i, 1]
            if in_degrees:
                latitude, longitude = latitude * (M_PI / 180), east_of_greenwich(longitude) * (M_PI / 180)
            vectors[i, 0], vectors[i, 1], vectors[i, 2] = (
                cos(latitude) * cos(longitude), cos(latitude) * sin(longitude), sin(latitude)
            )


def to_unit_length(const coord[:, :] points, double[:, ::1] vectors, Py_ssize_t start, Py_ssize_t stop):
    """Unit vectors of the rows. Returns the first zero row, or None."""
    cdef double largest, total
    cdef Py_ssize_t zero_row = -1, i, j
    with nogil:
        for i in range(start, stop):
            largest = total = 0
            for j in range(points.shape[1]):
                largest = max(largest, fabs(points[i, j]))
            if largest == 0:
                zero_row = i
                break
            # Dividing first avoids overflow, and gives exact multiples of a row the same vector.
            for j in range(points.shape[1]):
                vectors[i, j] = points[i, j] / largest
            for j in range(points.shape[1]):
                total += vectors[i, j] * vectors[i, j]
            total = sqrt(total)
            for j in range(points.shape[1]):
                vectors[i, j] /= total
    return None if zero_row < 0 else zero_row


cdef inline double within_one_side(double value, double period) noexcept nogil:
    """Moving a small negative value up by a side would round it, so it stays. A larger one moves exactly."""
    cdef bint stays = value >= 0 or 2 * period < INFINITY  # differences of two sides must not overflow
    if period == INFINITY or (fabs(value) < period and stays):
        return value
    value = fmod(value, period)
    return fmod(value + period, period) if value < 0 else value


def wrap(
    const coord[:, :] points, double[:, ::1] wrapped, const double[::1] periods, Py_ssize_t start, Py_ssize_t stop
):
    """Move each coordinate into (-period, period); an axis whose period is inf is open."""
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(start, stop):
            for j in range(points.shape[1]):
                wrapped[i, j] = within_one_side(points[i, j], periods[j])
