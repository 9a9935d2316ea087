# A sum that does not depend on the order of its terms: a fixed-point integer that spans every double.

cdef enum:
    DIGIT_BITS = 32  # in an int64, which leaves room for the carries of 2^31 terms
    DIGITS = 2048 // DIGIT_BITS + 2


cdef inline int add_exactly(int64_t* digits, double term) noexcept nogil:
    """Add a finite term to three digits, and return the first one's place."""
    cdef uint64_t bits, mantissa
    memcpy(&bits, &term, 8)
    cdef int exponent = bits >> 52 & 0x7FF
    cdef int64_t sign = -1 if term < 0 else 1
    mantissa = (bits & ((1ULL << 52) - 1)) | <uint64_t>(exponent > 0) << 52
    exponent = max(exponent, 1)
    cdef int place = exponent // DIGIT_BITS, shift = exponent % DIGIT_BITS
    digits[place] += sign * <int64_t><uint32_t>(mantissa << shift)
    digits[place + 1] += sign * <int64_t><uint32_t>(mantissa >> (DIGIT_BITS - shift))
    digits[place + 2] += sign * <int64_t>(mantissa >> (DIGIT_BITS - shift) >> DIGIT_BITS)
    return place


cdef inline double take_total(int64_t* digits, int first, int last) noexcept nogil:
    """Round a range of digits to a double, and clear them."""
    cdef double total = 0
    cdef int place
    for place in range(first, last + 1):
        if digits[place]:
            total += ldexp(<double>digits[place], place * DIGIT_BITS - 1075)
            digits[place] = 0
    return total


def sum_columns_exactly(const double[:, ::1] terms):
    """The digits of each column's sum. Those of several calls add up exactly."""
    digits = np.zeros((terms.shape[1], DIGITS), np.int64)
    cdef int64_t[:, ::1] view = digits
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(terms.shape[0]):
            for j in range(terms.shape[1]):
                add_exactly(&view[j, 0], terms[i, j])
    return digits


def totals_of_digits(digits):
    cdef int64_t[:, ::1] view = digits.copy()
    return np.array([take_total(&view[j, 0], 0, DIGITS - 1) for j in range(view.shape[0])])
