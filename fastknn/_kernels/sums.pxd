# A sum that does not depend on the order of its terms: they are cut into integer limbs, which add exactly.

from libc.math cimport frexp, ldexp
from libc.stdint cimport int64_t


cdef enum:
    LIMBS = 4
    LIMB = 1 << 30  # 2^31 terms of this size still fit an int64


cdef inline double limb_scale(double largest) noexcept nogil:
    """A power of two that brings `largest` below 1."""
    cdef int exponent
    frexp(largest, &exponent)
    return ldexp(1, -max(exponent, -1000))


cdef inline void add_exactly(int64_t* limbs, double scaled_term) noexcept nogil:
    cdef int64_t part
    cdef int i
    for i in range(LIMBS):
        scaled_term *= LIMB
        part = <int64_t>scaled_term
        limbs[i] += part
        scaled_term -= part


cdef inline double exact_total(const int64_t* limbs) noexcept nogil:
    cdef double total = 0
    cdef int i
    for i in range(LIMBS - 1, -1, -1):
        total = (total + limbs[i]) / LIMB
    return total
