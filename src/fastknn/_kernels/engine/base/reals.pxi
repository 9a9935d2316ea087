# Arithmetic on sixteen floats or sixteen doubles, for code that is written once for both.

ctypedef fused reals:
    vf
    vd


cdef inline reals v_load(reals _, const void* values, intp first) noexcept nogil:
    """The first argument only gives the type."""
    if reals is vf:
        return vf_load(<const float*>values + first)
    else:
        return vd_load(<const double*>values + first)


cdef inline reals v_splat(reals _, const void* values, intp place) noexcept nogil:
    if reals is vf:
        return vf_splat((<const float*>values)[place])
    else:
        return vd_splat((<const double*>values)[place])


cdef inline vf v_narrow(reals a) noexcept nogil:
    if reals is vf:
        return a
    else:
        return vd_narrow(a)


cdef inline reals v_abs(reals a) noexcept nogil:
    if reals is vf:
        return vf_abs(a)
    else:
        return vd_abs(a)


cdef inline reals v_add(reals a, reals b) noexcept nogil:
    if reals is vf:
        return vf_add(a, b)
    else:
        return vd_add(a, b)


cdef inline reals v_sub(reals a, reals b) noexcept nogil:
    if reals is vf:
        return vf_sub(a, b)
    else:
        return vd_sub(a, b)


cdef inline reals v_mul(reals a, reals b) noexcept nogil:
    if reals is vf:
        return vf_mul(a, b)
    else:
        return vd_mul(a, b)


cdef inline reals v_min(reals a, reals b) noexcept nogil:
    if reals is vf:
        return vf_min(a, b)
    else:
        return vd_min(a, b)


cdef inline reals v_max(reals a, reals b) noexcept nogil:
    if reals is vf:
        return vf_max(a, b)
    else:
        return vd_max(a, b)


cdef inline reals v_muladd(reals a, reals b, reals c) noexcept nogil:
    if reals is vf:
        return vf_muladd(a, b, c)
    else:
        return vd_muladd(a, b, c)
