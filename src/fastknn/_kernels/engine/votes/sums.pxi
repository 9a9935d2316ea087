# A sum that does not depend on the order or the grouping of its terms: a fixed-point integer that spans every double.

cdef enum:
    DIGIT_BITS = 32  # in an int64, which leaves room for the carries of 2^31 terms
    DIGITS = 2048 // DIGIT_BITS + 2
    LOWEST_EXPONENT = -1075  # of the first digit's last bit


cdef struct Sum:
    int64_t digits[DIGITS]  # zero outside the range below
    int first
    int last


cdef inline void sum_open(Sum* total) noexcept nogil:
    memset(total.digits, 0, sizeof(total.digits))
    total.first, total.last = DIGITS, 0


cdef inline void add_digit(Sum* total, int place, int64_t digit) noexcept nogil:
    total.digits[place] += digit
    total.first, total.last = min(total.first, place), max(total.last, place)


cdef inline void add_term(Sum* total, double term) noexcept nogil:
    """A term that is not finite adds nonsense, and does no other harm."""
    cdef uint64_t bits = double_bits(term)
    cdef int exponent = bits >> 52 & 0x7FF
    cdef int64_t sign = -1 if term < 0 else 1
    cdef uint64_t mantissa = (bits & ((1ULL << 52) - 1)) | <uint64_t>(exponent > 0) << 52
    cdef int place = max(exponent, 1) // DIGIT_BITS, shift = max(exponent, 1) % DIGIT_BITS
    if term:
        add_digit(total, place, sign * <int64_t><uint32_t>(mantissa << shift))
        total.digits[place + 1] += sign * <int64_t><uint32_t>(mantissa >> (DIGIT_BITS - shift))
        add_digit(total, place + 2, sign * <int64_t>(mantissa >> (DIGIT_BITS - shift) >> DIGIT_BITS))


cdef double take_sum(Sum* total, int exponent) noexcept nogil:
    """Round it, times 2^exponent, to a double; and clear it."""
    cdef double rounded = 0
    cdef int place
    for place in range(total.first, total.last + 1):
        if total.digits[place]:
            rounded += ldexp(<double>total.digits[place], place * DIGIT_BITS + LOWEST_EXPONENT + exponent)
            total.digits[place] = 0
    total.first, total.last = DIGITS, 0
    return rounded
