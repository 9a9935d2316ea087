# NumPy arrays as the engine reads them, and as the owners of its lasting memory.

cimport numpy as cnp

import numpy as np

cnp.import_array()


cdef inline Matrix matrix_of(cnp.ndarray array) noexcept:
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


cdef inline bint is_narrow_type(cnp.ndarray array) noexcept:
    return cnp.PyArray_ITEMSIZE(array) < <intp>sizeof(float)


def peak(cnp.ndarray points):
    """The largest magnitude, rounded down by up to a millionth; inf if a value is not finite."""
    cdef Matrix matrix = matrix_of(points)
    cdef double largest
    with nogil:
        largest = matrix_peak(matrix)
    return largest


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
    return on_cache_line(data_of(array))


cdef void* duplicate(list owners, const void* source, intp size) except NULL:
    return memcpy(allocate(owners, size), source, size)


cdef cnp.ndarray view_of(object owner, void* data, int ndim, intp* shape, intp* strides, int type_number):
    """Read-only."""
    cdef cnp.ndarray array = cnp.PyArray_New(
        np.ndarray, ndim, <cnp.npy_intp*>shape, type_number, <cnp.npy_intp*>strides, data, 0, 0, None
    )
    cnp.set_array_base(array, owner)
    return array
