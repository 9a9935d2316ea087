# Views of NumPy arrays, scratch memory, and the meter that lets long kernels be interrupted.

ctypedef Py_ssize_t intp

ctypedef fused coord:
    float
    double

cdef enum:
    CACHE_LINE = 64
    OVERREAD = 4 * LANES  # elements that a vector loop may touch past the end of its range
    ALL_LANES = 0xFFFF
    CHECKPOINT_WORK = 20_000_000  # coordinates visited between checkpoints: a few tens of milliseconds


cdef struct Matrix:
    char* data
    bint is_double
    intp n
    intp d
    intp row_step  # in elements
    intp column_step


cdef Matrix matrix_of(cnp.ndarray array) noexcept:
    """View an aligned float32 or float64 array of shape (n, d), or (d,) as one row."""
    cdef int last = cnp.PyArray_NDIM(array) - 1
    cdef bint is_double = cnp.PyArray_ITEMSIZE(array) == sizeof(double)
    return Matrix(
        data=cnp.PyArray_BYTES(array),
        is_double=is_double,
        n=cnp.PyArray_DIM(array, 0) if last else 1,
        d=cnp.PyArray_DIM(array, last),
        row_step=cnp.PyArray_STRIDE(array, 0) >> (2 + is_double),
        column_step=cnp.PyArray_STRIDE(array, last) >> (2 + is_double),
    )


cdef inline char* address(const Matrix* matrix, intp row, intp column) noexcept nogil:
    return matrix.data + (row * matrix.row_step + column * matrix.column_step) * (4 << matrix.is_double)


cdef inline double value_at(const Matrix* matrix, intp row, intp column) noexcept nogil:
    cdef intp offset = row * matrix.row_step + column * matrix.column_step
    return (<double*>matrix.data)[offset] if matrix.is_double else (<float*>matrix.data)[offset]


cdef inline void read_row(const Matrix* matrix, intp row, double* values) noexcept nogil:
    cdef intp j
    for j in range(matrix.d):
        values[j] = value_at(matrix, row, j)


cdef inline int64_t double_bits(double value) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline double bits_double(int64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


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


def peak(cnp.ndarray points):
    """The largest magnitude, rounded down by up to a millionth; inf if a value is not finite."""
    cdef Matrix matrix = matrix_of(points)
    cdef double largest
    with nogil:
        largest = matrix_peak(matrix)
    return largest


cdef inline intp vectors_for(intp count) noexcept nogil:
    return <size_t>(count + LANES - 1) // LANES


cdef inline unsigned first_lanes(intp count) noexcept nogil:
    return (1U << max(0, min(count, <intp>LANES))) - 1


cdef inline void* data_of(object array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(<cnp.ndarray>array)


cdef cnp.ndarray new_vector(intp length, int type_number):
    return cnp.PyArray_EMPTY(1, <cnp.npy_intp*>&length, type_number, 0)


cdef cnp.ndarray copy_to_vector(const void* values, intp length, int type_number):
    cdef cnp.ndarray vector = new_vector(length, type_number)
    if length:
        memcpy(data_of(vector), values, cnp.PyArray_NBYTES(vector))
    return vector


cdef void* allocate(list owners, intp size) except NULL:
    """Memory that starts on a cache line and lives as long as `owners`."""
    cdef cnp.ndarray array = new_vector(size + CACHE_LINE, cnp.NPY_UINT8)
    owners.append(array)
    return cnp.PyArray_BYTES(array) + (-<size_t>data_of(array) & (CACHE_LINE - 1))


cdef void* duplicate(list owners, const void* source, intp size) except NULL:
    return memcpy(allocate(owners, size), source, size)


cdef int resize(void* pointer, intp size) except -1 nogil:
    """Reallocate the block that `pointer` points to. On failure the old block stays, for its owner to free."""
    cdef void* block
    memcpy(&block, pointer, sizeof(block))
    block = realloc(block, max(size, 1))
    if block == NULL:
        with gil:
            raise MemoryError(f"could not allocate {size} bytes")
    memcpy(pointer, &block, sizeof(block))
    return 0


cdef struct Meter:
    int64_t work  # coordinates visited, roughly
    int64_t checked


cdef int pause(Meter* meter) except -1 with gil:
    meter.checked = meter.work
    checkpoint()
    return 0


cdef inline int charge(Meter* meter, int64_t work) except -1 nogil:
    """Count work, and now and then let Ctrl-C or another thread's failure end the call."""
    meter.work += work
    if meter.work - meter.checked > CHECKPOINT_WORK:
        pause(meter)
    return 0
