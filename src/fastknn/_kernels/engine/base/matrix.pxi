# Strided views of float32 or float64 values.

ctypedef fused coord:
    float
    double


cdef struct Matrix:
    char* data
    bint is_double
    intp n
    intp d
    intp row_step  # in elements
    intp column_step


cdef inline char* address(const Matrix* matrix, intp row, intp column) noexcept nogil:
    return matrix.data + (row * matrix.row_step + column * matrix.column_step) * (4 << matrix.is_double)


cdef inline double value_at(const Matrix* matrix, intp row, intp column) noexcept nogil:
    cdef intp offset = row * matrix.row_step + column * matrix.column_step
    return (<double*>matrix.data)[offset] if matrix.is_double else (<float*>matrix.data)[offset]


cdef inline void widen_values(const coord* source, intp step, intp count, double* values) noexcept nogil:
    cdef intp j
    for j in range(count):
        values[j] = source[j * step]


cdef void read_row(const Matrix* matrix, intp row, double* values) noexcept nogil:
    if matrix.is_double:
        widen_values(<double*>address(matrix, row, 0), matrix.column_step, matrix.d, values)
    else:
        widen_values(<float*>address(matrix, row, 0), matrix.column_step, matrix.d, values)


cdef inline void write_row(const Matrix* points, intp row, const double* values) noexcept nogil:
    cdef intp j
    for j in range(points.d):
        if points.is_double:
            (<double*>address(points, row, j))[0] = values[j]
        else:
            (<float*>address(points, row, j))[0] = <float>values[j]


cdef inline void read_columns(const Matrix* matrix, const int32_t* rows, double* columns) noexcept nogil:
    """Sixteen rows, as a vector for each column."""
    cdef intp i, j
    for j in range(matrix.d):
        for i in range(LANES):
            columns[j * LANES + i] = value_at(matrix, rows[i], j)


cdef inline double peak_of(const coord* values, intp count, intp step) noexcept nogil:
    # Magnitudes order like their leading bits, with inf and NaN on top, and an integer maximum vectorises.
    cdef int32_t top = 0, bits
    cdef intp i
    for i in range(count):
        bits = float_bits(values[i * step]) if coord is float else <int32_t>(double_bits(values[i * step]) >> 32)
        top = max(top, bits & INT32_MAX)
    cdef double peak = bits_float(top) if coord is float else bits_double(<int64_t>top << 32)
    return peak if peak < INFINITY else INFINITY


cdef double matrix_peak(Matrix matrix) noexcept nogil:
    """About the largest magnitude; inf if any value is not finite."""
    cdef double peak = 0
    cdef intp i
    if matrix.row_step == 1 and matrix.n > 1:
        matrix = Matrix(matrix.data, matrix.is_double, matrix.d, matrix.n, matrix.column_step, 1)
    if matrix.row_step == matrix.d * matrix.column_step:
        matrix.n, matrix.d = 1, matrix.n * matrix.d
    for i in range(matrix.n):
        if matrix.is_double:
            peak = max(peak, peak_of(<double*>address(&matrix, i, 0), matrix.d, matrix.column_step))
        else:
            peak = max(peak, peak_of(<float*>address(&matrix, i, 0), matrix.d, matrix.column_step))
    return peak
