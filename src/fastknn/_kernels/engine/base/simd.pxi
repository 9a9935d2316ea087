# The vector primitives of simd.h, and arithmetic on lanes and bits.

ctypedef Py_ssize_t intp


cdef extern from "simd.h" nogil:
    enum:
        LANES
        REGS
        CODE_LIMIT
        DOT_RUN
        TILE_BLOCKS
        LEAF_VECTORS

    ctypedef struct vf:
        pass
    ctypedef struct vi:
        pass
    ctypedef struct vd:
        pass

    void simd_init()
    void read_cpuid(uint32_t leaf, uint32_t* words)
    void prefetch(const void* address)
    int first_lane(uint64_t mask)
    int lane_count(unsigned mask)
    int32_t float_bits(float value)
    float bits_float(int32_t bits)

    vf vf_load(const float* source)
    vf vf_splat(float a)
    vf vf_abs(vf a)
    vf vf_add(vf a, vf b)
    vf vf_sub(vf a, vf b)
    vf vf_mul(vf a, vf b)
    vf vf_min(vf a, vf b)
    vf vf_max(vf a, vf b)
    vf vf_muladd(vf a, vf b, vf c)
    vi vf_bits(vf a)
    vi vf_truncate(vf a)
    unsigned vf_less(vf a, vf b)
    float vf_total(vf a)
    float vf_least(vf a)
    float vf_most(vf a)

    vi vi_load(const void* source)
    void vi_store(void* target, vi a)
    void vi_pack(void* target, vi a, unsigned mask)
    vi vi_splat(int32_t a)
    vi vi_lanes()
    vi vi_add(vi a, vi b)
    vi vi_sub(vi a, vi b)
    vi vi_min(vi a, vi b)
    vi vi_max(vi a, vi b)
    vi vi_and(vi a, vi b)
    vi vi_or(vi a, vi b)
    vi vi_select(unsigned mask, vi a, vi b)
    vi vi_count_less(vi counts, vi a, vi b)
    vi vi_byte_min(vi a, vi b)
    vi vi_byte_max(vi a, vi b)
    vi vi_dot(vi partial, vi a, vi b)
    vi vi_widen(vi total, vi partial)
    vf vi_as_float(vi a)
    vf vi_to_float(vi a)
    unsigned vi_equal(vi a, vi b)
    unsigned vi_less(vi a, vi b)
    int32_t vi_least(vi a)
    int32_t vi_total(vi a)
    int32_t vi_first(vi a)

    vd vd_load(const double* source)
    void vd_store(double* target, vd a)
    vd vd_sqrt(vd a)
    void vd_pack(double* target, vd a, unsigned mask)
    vd vd_splat(double a)
    vd vd_abs(vd a)
    vd vd_add(vd a, vd b)
    vd vd_muladd(vd a, vd b, vd c)
    vd vd_sub(vd a, vd b)
    vd vd_mul(vd a, vd b)
    vd vd_min(vd a, vd b)
    vd vd_max(vd a, vd b)
    vf vd_narrow(vd a)
    unsigned vd_less(vd a, vd b)
    double vd_least(vd a)
    double vd_most(vd a)


cdef enum:
    OVERREAD = 4 * LANES  # elements that a vector loop may touch past the end of its range
    ALL_LANES = 0xFFFF

simd_init()


cdef inline intp vectors_for(intp count) noexcept nogil:
    return <size_t>(count + LANES - 1) // LANES


cdef inline unsigned first_lanes(intp count) noexcept nogil:
    return (1U << max(0, min(count, <intp>LANES))) - 1


cdef inline intp padded(intp count) noexcept nogil:
    return vectors_for(count) * LANES


cdef inline int32_t least_where(vi values, unsigned mask) noexcept nogil:
    return vi_least(vi_select(mask, values, vi_splat(INT32_MAX)))


cdef inline int64_t double_bits(double value) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline double bits_double(int64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, 8)
    return value
