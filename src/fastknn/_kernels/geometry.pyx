# Working coordinates for the metrics that are not a plain norm. They come from the C library, one point at a time,
# so that a point's coordinates do not depend on the batch it is in.

from libc.math cimport INFINITY, cos, fabs, fmod, sin, sqrt

ctypedef fused coord:
    float
    double


def to_sphere(const coord[:, :] points, double[:, ::1] vectors, Py_ssize_t start, Py_ssize_t stop):
    """Unit vectors of [latitude, longitude] rows."""
    cdef double latitude, longitude
    cdef Py_ssize_t i
    with nogil:
        for i in range(start, stop):
            latitude, longitude = points[i, 0], points[i, 1]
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


def wrap(
    const coord[:, :] points, double[:, ::1] wrapped, const double[::1] periods, Py_ssize_t start, Py_ssize_t stop
):
    """Move each coordinate into [0, period); an axis whose period is inf is open."""
    cdef double value
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(start, stop):
            for j in range(points.shape[1]):
                value = points[i, j]
                if periods[j] < INFINITY and not 0 <= value < periods[j]:
                    value = fmod(value, periods[j])
                    if value < 0:
                        value += periods[j]
                    if value == periods[j]:
                        value = 0
                wrapped[i, j] = value
