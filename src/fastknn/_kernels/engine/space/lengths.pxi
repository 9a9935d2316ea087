# A wide index for cosines keeps its points as they were given, and beside each the numbers that make its unit vector,
# with the bits that `to_unit_length` gives.

cdef enum:
    FLOAT32_BITS = 24  # of its significand
    NARROWEST_WITH_LENGTHS = 33  # columns; from here on trees are stored by row too


cdef struct Length:
    double largest
    double inverse_high  # of that, cut so short that its product with a float32 is exact
    double inverse_low  # the remainder
    double rest  # the length, once it is divided by `largest`


cdef struct Shrink:
    # Two factors that take a point to about its unit vector, where one could leave the stored type's range.
    double power  # of two
    double inverse


cdef inline Length new_length(double largest) noexcept nogil:
    cdef double high = bits_double(double_bits(1 / largest) & -(1LL << FLOAT32_BITS))
    return Length(largest, high, (1 - largest * high) / largest, 0)


cdef inline double over_largest(coord value, Length length) noexcept nogil:
    """Two products give the very bits of the slower division, for float32. The first is exact and the second is off by
    2^-80 of the quotient, which is at least 2^-78 from where doubles round the other way."""
    if coord is float:
        return value * length.inverse_high + value * length.inverse_low
    else:
        return value / length.largest


cdef inline double unit_coordinate(coord value, Length length) noexcept nogil:
    return over_largest(value, length) / length.rest


cdef inline double largest_of(const coord* values, intp d) noexcept nogil:
    """Of their magnitudes; inf or NaN if there is one. Those order like their bits, which vectorise."""
    cdef int32_t bits32 = 0
    cdef int64_t bits = 0
    cdef intp j
    for j in range(d):
        if coord is float:
            bits32 = max(bits32, float_bits(values[j]) & INT32_MAX)
        else:
            bits = max(bits, double_bits(values[j]) & INT64_MAX)
    return bits_float(bits32) if coord is float else bits_double(bits)


cdef inline void add_length_terms(
    const coord** rows, const Length* lengths, intp first, intp width, double* totals
) noexcept nogil:
    cdef double terms[TERMS_AT_ONCE * CHAINS]
    cdef double value
    cdef intp j
    cdef int i
    for j in range(width):
        for i in range(CHAINS):
            value = over_largest(rows[i][first + j], lengths[i])
            terms[j * CHAINS + i] = value * value
    add_terms(terms, width, False, totals)


cdef double measure_rows(const coord* points, intp count, intp d, Length* lengths) noexcept nogil:
    """Up to CHAINS rows that lie side by side. Returns their largest magnitude; inf if one has no direction."""
    cdef const coord* rows[CHAINS]
    cdef Length found[CHAINS]
    cdef double totals[CHAINS]
    cdef double peak = 0
    cdef intp i
    for i in range(CHAINS):
        rows[i] = points + min(i, count - 1) * d
        found[i], totals[i] = new_length(largest_of(rows[i], d)), 0
        peak = max(peak, found[i].largest if 0 < found[i].largest < INFINITY else INFINITY)
    for i in range(d // TERMS_AT_ONCE):
        add_length_terms(&rows[0], found, i * TERMS_AT_ONCE, TERMS_AT_ONCE, totals)
    for i in range(d - d % TERMS_AT_ONCE, d):
        add_length_terms(&rows[0], found, i, 1, totals)
    for i in range(count):
        lengths[i], lengths[i].rest = found[i], sqrt(totals[i])
    return peak


cdef inline Shrink shrink_for(Length length, bint is_double) noexcept nogil:
    cdef double limit = 1e300 if is_double else 1e36  # within the type's normal numbers, and so is its inverse
    cdef double scale = max(1 / limit, min(length.largest, limit))
    cdef double power = 1 / bits_double(double_bits(scale) & double_bits(INFINITY))
    return Shrink(power, 1 / (length.largest * power * length.rest))
