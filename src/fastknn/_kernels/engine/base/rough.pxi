# Logarithms and powers that are good to four digits, and cost a few operations.


cdef inline vf correction(vf fraction, float a, float b, float c) noexcept nogil:
    """f (1 - f) (a + b f + c f^2): how far log2 or exp2 lies from its chord across one octave."""
    cdef vf quadratic = vf_muladd(vf_muladd(vf_splat(c), fraction, vf_splat(b)), fraction, vf_splat(a))
    return vf_mul(vf_mul(fraction, vf_sub(vf_splat(1), fraction)), quadratic)


cdef inline vf rough_log2(vf x) noexcept nogil:
    """127 + log2(x), within 1.4e-4. A float's bits are its logarithm, straightened between the powers of two."""
    cdef vf step = vf_splat(1.0 / (1 << 23))
    cdef vf fraction = vf_mul(vi_to_float(vi_and(vf_bits(x), vi_splat(0x7FFFFF))), step)
    return vf_muladd(vi_to_float(vf_bits(x)), step, correction(fraction, 0.43872456, -0.23905361, 0.08212694))


cdef inline vf rough_exp2(vf x) noexcept nogil:
    """2^x for |x| <= 100, within a factor of 1 + 3e-5."""
    cdef vf biased = vf_add(x, vf_splat(127))
    cdef vf sag = correction(vf_sub(biased, vi_to_float(vf_truncate(biased))), 0.30699609, 0.06544625, 0.01370197)
    return vi_as_float(vf_truncate(vf_mul(vf_sub(biased, sag), vf_splat(1 << 23))))
