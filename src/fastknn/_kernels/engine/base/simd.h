/* Vector primitives. Every vector has 16 lanes on every instruction set, so layouts and algorithms are written once.
 *
 * Each section defines the operations on one native register (f_: float, i_: int32, d_: double). The end of the file
 * lifts them to 16 lanes (vf, vi, vd). A mask is an unsigned with one bit per lane.
 */
#ifndef FASTKNN_SIMD_H
#define FASTKNN_SIMD_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Contraction into fused multiply-adds would make distances depend on the instruction set.
 * GCC has no such pragma, and gets a flag. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#endif

/* Vectors stay in registers only if the functions that pass them are really inlined. */
#if defined(_MSC_VER)
#define FORCE_INLINE __forceinline
#define NEVER_INLINE __declspec(noinline)
#define UNROLLED
#elif defined(__SANITIZE_ADDRESS__) /* inlining the checks too would take many minutes to compile */
#define FORCE_INLINE inline
#define NEVER_INLINE
#define UNROLLED
#else
#define FORCE_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#define PRIMITIVE static FORCE_INLINE

#if defined(_MSC_VER)
#include <intrin.h>
PRIMITIVE int first_lane(uint64_t mask) { unsigned long lane; _BitScanForward64(&lane, mask); return (int)lane; }
#define prefetch(address) ((void)0)
#else
#define first_lane __builtin_ctzll
#define prefetch __builtin_prefetch
#endif

/* What x86's CPUID instruction leaves in EAX, EBX, ECX and EDX; zeros on other processors. */
PRIMITIVE void read_cpuid(uint32_t leaf, uint32_t *words) {
#if defined(__x86_64__)
    __asm__("cpuid" : "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3]) : "a"(leaf), "c"(0));
#elif defined(_M_X64)
    __cpuidex((int *)words, (int)leaf, 0);
#else
    memset(words, 0, 4 * sizeof *words);
#endif
}

PRIMITIVE int32_t float_bits(float value) { int32_t bits; memcpy(&bits, &value, 4); return bits; }
PRIMITIVE float bits_float(int32_t bits) { float value; memcpy(&value, &bits, 4); return value; }

/* i_dot(sum, a, b) multiplies bytes a in [0, 2 CODE_LIMIT] by signed bytes |b| <= CODE_LIMIT and adds each four to a
 * lane. It may keep a narrower sum, which i_widen must add to the total after at most DOT_RUN calls.
 * TILE_BLOCKS is how many vectors of codes fit in the registers beside four queries' sums.
 * LEAF_VECTORS is how many vectors of points are filtered without a branch, and so the default size of a leaf.
 * i_pack and d_pack move the selected lanes to the front, and may write a whole register. */

#if defined(FASTKNN_AVX512)
#include <immintrin.h>
enum { WIDTH = 16, D_WIDTH = 8, CODE_LIMIT = 127, DOT_RUN = 1 << 20, TILE_BLOCKS = 4, LEAF_VECTORS = 4 };
typedef __m512 f_reg;
typedef __m512i i_reg;
typedef __m512d d_reg;
#define X86(name) _mm512_##name
#define X86_BITS(name) _mm512_##name##_si512
#define f_bits _mm512_castps_si512
#define i_as_float _mm512_castsi512_ps
#define f_abs _mm512_abs_ps
#define d_abs _mm512_abs_pd
#define f_total _mm512_reduce_add_ps
#define i_least _mm512_reduce_min_epi32
#define i_total _mm512_reduce_add_epi32
#define i_first(a) _mm_cvtsi128_si32(_mm512_castsi512_si128(a))
#if defined(__GNUC__) && !defined(__clang__)
/* GCC 12 to 14 merge a comparison with the widening of its mask, and may then spill the narrow mask and reload it wide
 * (GCC PR 117159). They cannot merge one in assembly, whose mask can still stay in its register. */
#define COMPARISON(name, type, mask_type, instruction) PRIMITIVE mask_type name(type a, type b) { \
    mask_type mask; __asm__(instruction " %2, %1, %0" : "=k"(mask) : "v"(a), "vm"(b)); return mask; }
COMPARISON(i_less, i_reg, __mmask16, "vpcmpltd")
COMPARISON(i_equal, i_reg, __mmask16, "vpcmpeqd")
COMPARISON(f_less, f_reg, __mmask16, "vcmplt_oqps")
COMPARISON(d_less, d_reg, __mmask8, "vcmplt_oqpd")
/* With the intrinsic, GCC copies each sum to another register and back. */
PRIMITIVE i_reg i_dot(i_reg sum, i_reg a, i_reg b) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#else
#define i_dot _mm512_dpbusd_epi32
#define i_less _mm512_cmplt_epi32_mask
#define i_equal _mm512_cmpeq_epi32_mask
#define f_less(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ)
#define d_less(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)
#endif
#define f_least _mm512_reduce_min_ps
#define f_most _mm512_reduce_max_ps
#define d_least _mm512_reduce_min_pd
#define d_most _mm512_reduce_max_pd
#define i_widen _mm512_add_epi32
#define i_select(mask, a, b) _mm512_mask_blend_epi32((__mmask16)(mask), b, a)
#define i_count_less(n, a, b) _mm512_mask_add_epi32(n, _mm512_cmplt_epi32_mask(a, b), n, _mm512_set1_epi32(1))
#define d_narrow(d) _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps((d)[0])), _mm512_cvtpd_ps((d)[1]), 1)
/* Compressing straight to memory is microcoded on Zen 4. */
#define i_pack(to, a, mask) i_store(to, _mm512_mask_compress_epi32(a, (__mmask16)(mask), a))
#define d_pack(to, a, mask) _mm512_storeu_pd(to, _mm512_mask_compress_pd(a, (__mmask8)(mask), a))
PRIMITIVE void simd_init(void) {}

#elif defined(FASTKNN_AVX2)
#include <immintrin.h>
enum { WIDTH = 8, D_WIDTH = 4, CODE_LIMIT = 45, DOT_RUN = 4, TILE_BLOCKS = 1, LEAF_VECTORS = 2 };
typedef __m256 f_reg;
typedef __m256i i_reg;
typedef __m256d d_reg;
#define X86(name) _mm256_##name
#define X86_BITS(name) _mm256_##name##_si256
#define f_bits _mm256_castps_si256
#define i_as_float _mm256_castsi256_ps
#define f_abs(a) _mm256_andnot_ps(_mm256_set1_ps(-0.0f), a)
#define d_abs(a) _mm256_andnot_pd(_mm256_set1_pd(-0.0), a)
#define FOLD_FLOATS(name, op) PRIMITIVE float name(f_reg a) { \
    __m128 h = op(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1)); \
    h = op(h, _mm_movehl_ps(h, h)); \
    return _mm_cvtss_f32(op(h, _mm_movehdup_ps(h))); }
#define FOLD_DOUBLES(name, op) PRIMITIVE double name(d_reg a) { \
    __m128d h = op(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1)); \
    return _mm_cvtsd_f64(op(h, _mm_unpackhi_pd(h, h))); }
FOLD_FLOATS(f_total, _mm_add_ps)
FOLD_FLOATS(f_least, _mm_min_ps)
FOLD_FLOATS(f_most, _mm_max_ps)
FOLD_DOUBLES(d_least, _mm_min_pd)
FOLD_DOUBLES(d_most, _mm_max_pd)
#define FOLD_INTS(name, op) PRIMITIVE int32_t name(i_reg a) { \
    __m128i h = op(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1)); \
    h = op(h, _mm_shuffle_epi32(h, 0x4E)); \
    return _mm_cvtsi128_si32(op(h, _mm_shuffle_epi32(h, 0xB1))); }
FOLD_INTS(i_least, _mm_min_epi32)
FOLD_INTS(i_total, _mm_add_epi32)
#define i_first(a) _mm_cvtsi128_si32(_mm256_castsi256_si128(a))
#define i_less(a, b) _mm256_movemask_ps(i_as_float(_mm256_cmpgt_epi32(b, a)))
#define i_equal(a, b) _mm256_movemask_ps(i_as_float(_mm256_cmpeq_epi32(a, b)))
#define f_less(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ))
#define d_less(a, b) _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ))
#if defined(__GNUC__) && !defined(__clang__)
/* With the intrinsics, GCC makes all the products first, and then spills and copies the sums. */
PRIMITIVE i_reg i_dot(i_reg sum, i_reg a, i_reg b) {
    i_reg products;
    __asm__("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
    return sum;
}
#else
#define i_dot(sum, a, b) _mm256_add_epi16(sum, _mm256_maddubs_epi16(a, b))
#endif
#define i_widen(total, sum) _mm256_add_epi32(total, _mm256_madd_epi16(sum, _mm256_set1_epi16(1)))
#define i_select(mask, a, b) f_bits(_mm256_blendv_ps(i_as_float(b), i_as_float(a), i_as_float( \
    _mm256_sllv_epi32(_mm256_set1_epi32((int)(mask)), _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24)))))
#define i_count_less(n, a, b) _mm256_sub_epi32(n, _mm256_cmpgt_epi32(b, a))
#define d_narrow(d) _mm256_set_m128(_mm256_cvtpd_ps((d)[1]), _mm256_cvtpd_ps((d)[0]))
typedef int32_t shuffle_t[8];
#define SHUFFLE_TABLES 1
#define i_pack(to, a, mask) i_store(to, _mm256_permutevar8x32_epi32(a, i_load(i_shuffles[mask])))
#define d_pack(to, a, mask) i_store(to, _mm256_permutevar8x32_epi32(_mm256_castpd_si256(a), i_load(d_shuffles[mask])))

#elif defined(FASTKNN_NEON)
#include <arm_neon.h>
enum { WIDTH = 4, D_WIDTH = 2, CODE_LIMIT = 63, DOT_RUN = 1 << 20, TILE_BLOCKS = 1, LEAF_VECTORS = 2 };
typedef float32x4_t f_reg;
typedef int32x4_t i_reg;
typedef float64x2_t d_reg;
#define f_load vld1q_f32
#define f_splat vdupq_n_f32
#define f_add vaddq_f32
#define f_sub vsubq_f32
#define f_mul vmulq_f32
#define f_min vminq_f32
#define f_max vmaxq_f32
#define f_abs vabsq_f32
#define f_muladd(a, b, c) vfmaq_f32(c, a, b)
#define f_bits vreinterpretq_s32_f32
#define f_truncate vcvtq_s32_f32
#define f_total vaddvq_f32
#define f_least vminvq_f32
#define f_most vmaxvq_f32
#define i_load(from) vld1q_s32((const int32_t *)(from))
#define i_store(to, a) vst1q_s32((int32_t *)(to), a)
#define i_splat vdupq_n_s32
#define i_add vaddq_s32
#define i_sub vsubq_s32
#define i_min vminq_s32
#define i_max vmaxq_s32
#define i_and vandq_s32
#define i_or vorrq_s32
#define i_as_float vreinterpretq_f32_s32
#define i_to_float vcvtq_f32_s32
#define i_least vminvq_s32
#define i_total vaddvq_s32
#define i_first(a) vgetq_lane_s32(a, 0)
#define i_byte_min(a, b) vreinterpretq_s32_u8(vminq_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(b)))
#define i_byte_max(a, b) vreinterpretq_s32_u8(vmaxq_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(b)))
#define i_dot(sum, a, b) vdotq_s32(sum, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b))
#define i_widen vaddq_s32
#define d_load vld1q_f64
#define d_splat vdupq_n_f64
#define d_add vaddq_f64
#define d_sub vsubq_f64
#define d_abs vabsq_f64
#define d_muladd(a, b, c) vfmaq_f64(c, a, b)
#define d_sqrt vsqrtq_f64
#define d_store vst1q_f64
#define d_mul vmulq_f64
#define d_min vminq_f64
#define d_max vmaxq_f64
#define d_least vminvq_f64
#define d_most vmaxvq_f64
#define d_narrow(d) vcvt_high_f32_f64(vcvt_f32_f64((d)[0]), (d)[1])
static const uint32_t lane_bits[4] = {1, 2, 4, 8};
static const uint64_t d_lane_bits[2] = {1, 2};
#define i_less(a, b) vaddvq_u32(vandq_u32(vcltq_s32(a, b), vld1q_u32(lane_bits)))
#define i_equal(a, b) vaddvq_u32(vandq_u32(vceqq_s32(a, b), vld1q_u32(lane_bits)))
#define f_less(a, b) vaddvq_u32(vandq_u32(vcltq_f32(a, b), vld1q_u32(lane_bits)))
#define d_less(a, b) vaddvq_u64(vandq_u64(vcltq_f64(a, b), vld1q_u64(d_lane_bits)))
#define i_select(mask, a, b) vbslq_s32(vtstq_u32(vdupq_n_u32(mask), vld1q_u32(lane_bits)), a, b)
#define i_count_less(n, a, b) vsubq_s32(n, vreinterpretq_s32_u32(vcltq_s32(a, b)))
typedef uint8_t shuffle_t[16];
#define SHUFFLE_TABLES 4
#define i_pack(to, a, mask) vst1q_u8((uint8_t *)(to), vqtbl1q_u8(vreinterpretq_u8_s32(a), vld1q_u8(i_shuffles[mask])))
#define d_pack(to, a, mask) vst1q_u8((uint8_t *)(to), vqtbl1q_u8(vreinterpretq_u8_f64(a), vld1q_u8(d_shuffles[mask])))

#else /* Portable C: a register is one number, and the compiler vectorises the lifted loops as it can. */
enum { WIDTH = 1, D_WIDTH = 1, CODE_LIMIT = 45, DOT_RUN = 4, TILE_BLOCKS = 1, LEAF_VECTORS = 2 };
typedef float f_reg;
typedef int32_t i_reg;
typedef double d_reg;
#if defined(__GNUC__) && !defined(__clang__)
#undef UNROLLED
#define UNROLLED _Pragma("GCC unroll 8") /* unrolled in full, the loops would be gone before GCC's vectoriser runs */
#endif
#define SAME(a) (a)
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define f_load(from) (*(from))
#define f_splat SAME
#define f_add(a, b) ((a) + (b))
#define f_sub(a, b) ((a) - (b))
#define f_mul(a, b) ((a) * (b))
#define f_min LESSER
#define f_max GREATER
#define f_abs fabsf
#define f_muladd(a, b, c) ((a) * (b) + (c))
#define f_bits float_bits
#define f_truncate(a) ((int32_t)(a))
#define f_total SAME
#define f_least SAME
#define f_most SAME
#define f_less(a, b) ((a) < (b))
PRIMITIVE i_reg i_load(const void *from) { i_reg a; memcpy(&a, from, 4); return a; }
PRIMITIVE void i_store(void *to, i_reg a) { memcpy(to, &a, 4); }
#define i_splat SAME
#define i_add(a, b) ((int32_t)((uint32_t)(a) + (uint32_t)(b)))
#define i_sub(a, b) ((int32_t)((uint32_t)(a) - (uint32_t)(b)))
#define i_min LESSER
#define i_max GREATER
#define i_and(a, b) ((a) & (b))
#define i_or(a, b) ((a) | (b))
#define i_as_float bits_float
#define i_to_float(a) ((float)(a))
#define i_least SAME
#define i_total SAME
#define i_first SAME
#define i_less f_less
#define i_equal(a, b) ((a) == (b))
#define i_count_less(n, a, b) ((n) + ((a) < (b)))
#define i_pack(to, a, mask) i_store(to, a)
#define d_load f_load
#define d_splat SAME
#define d_add f_add
#define d_sub f_sub
#define d_abs fabs
#define d_muladd f_muladd
#define d_sqrt sqrt
#define d_store(to, a) (*(to) = (a))
#define d_mul f_mul
#define d_min LESSER
#define d_max GREATER
#define d_least SAME
#define d_most SAME
#define d_less f_less
#define d_narrow(d) ((float)(d)[0])
#define d_pack(to, a, mask) (*(to) = (a))
#define PORTABLE
static const uint32_t lane_bits[16] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
#define PLACED(bits, width) (-(uint32_t)(bits) & lane_bits[n]) /* a shift by the lane would not vectorise */
PRIMITIVE void simd_init(void) {}
#endif

#ifdef X86
#define f_load X86(loadu_ps)
#define f_splat X86(set1_ps)
#define f_add X86(add_ps)
#define f_sub X86(sub_ps)
#define f_mul X86(mul_ps)
#define f_min X86(min_ps)
#define f_max X86(max_ps)
#define f_muladd X86(fmadd_ps)
#define f_truncate X86(cvttps_epi32)
#define i_load(from) X86_BITS(loadu)((const void *)(from))
#define i_store(to, a) X86_BITS(storeu)((void *)(to), a)
#define i_splat X86(set1_epi32)
#define i_add X86(add_epi32)
#define i_sub X86(sub_epi32)
#define i_min X86(min_epi32)
#define i_max X86(max_epi32)
#define i_and X86_BITS(and)
#define i_or X86_BITS(or)
#define i_to_float X86(cvtepi32_ps)
#define i_byte_min X86(min_epu8)
#define i_byte_max X86(max_epu8)
#define d_load X86(loadu_pd)
#define d_splat X86(set1_pd)
#define d_add X86(add_pd)
#define d_sub X86(sub_pd)
#define d_muladd X86(fmadd_pd)
#define d_sqrt X86(sqrt_pd)
#define d_store X86(storeu_pd)
#define d_mul X86(mul_pd)
#define d_min X86(min_pd)
#define d_max X86(max_pd)
#define lane_count _mm_popcnt_u32
#elif defined(PORTABLE) || defined(_MSC_VER)
PRIMITIVE int lane_count(unsigned mask) {
    mask -= mask >> 1 & 0x5555;
    mask = (mask & 0x3333) + (mask >> 2 & 0x3333);
    return (int)((((mask + (mask >> 4)) & 0x0F0F) * 0x0101) >> 8 & 31);
}
#else
#define lane_count __builtin_popcount
#endif

#ifdef SHUFFLE_TABLES /* its value is the number of shuffle entries that move one int32 */
static shuffle_t i_shuffles[1 << WIDTH], d_shuffles[1 << D_WIDTH];
static void fill_shuffles(shuffle_t *table, int lanes, int entries) {
    for (int mask = 0; mask < 1 << lanes; mask++)
        for (int from = 0, to = 0; from < lanes * entries; from++)
            if (mask >> from / entries & 1) table[mask][to++] = from;
}
static void simd_init(void) {
    fill_shuffles(i_shuffles, WIDTH, SHUFFLE_TABLES);
    fill_shuffles(d_shuffles, D_WIDTH, 2 * SHUFFLE_TABLES);
}
#endif

/* Sixteen lanes. */

enum { LANES = 16, REGS = LANES / WIDTH, D_REGS = LANES / D_WIDTH };
typedef struct { f_reg r[REGS]; } vf;
typedef struct { i_reg r[REGS]; } vi;
typedef struct { d_reg r[D_REGS]; } vd;

#define EACH(v) UNROLLED for (int n = 0; n < (int)(sizeof(v).r / sizeof(v).r[0]); n++)
#define PART(mask, width) ((mask) >> n * (width) & ((1u << (width)) - 1))
#ifndef PLACED
#define PLACED(bits, width) ((unsigned)(bits) << n * (width))
#endif
#define PACKED(mask, width) ((width) == 1 ? PART(mask, 1) : (unsigned)lane_count(PART(mask, width)))
#define LIFT(type, name, parameters, value) PRIMITIVE type name parameters { type v; EACH(v) v.r[n] = value; return v; }
#define LIFT1(to, from, op) LIFT(to, v##op, (from a), op(a.r[n]))
#define LIFT2(type, op) LIFT(type, v##op, (type a, type b), op(a.r[n], b.r[n]))
#define LIFT3(type, op) LIFT(type, v##op, (type a, type b, type c), op(a.r[n], b.r[n], c.r[n]))
#define COMPARE(type, op, width) PRIMITIVE unsigned v##op(type a, type b) { \
    unsigned mask = 0; EACH(a) mask |= PLACED(op(a.r[n], b.r[n]), width); return mask; }
#define HALVE(a, regs, half, op) if ((regs) > (half)) { \
    UNROLLED for (int n = 0; n < (half); n++) a.r[n] = op(a.r[n], a.r[(n + (half)) % (regs)]); }
#define FOLD(result, type, regs, last, op) PRIMITIVE result v##last(type a) { \
    HALVE(a, regs, 8, op) HALVE(a, regs, 4, op) HALVE(a, regs, 2, op) HALVE(a, regs, 1, op) return last(a.r[0]); }

LIFT(vf, vf_load, (const float *from), f_load(from + n * WIDTH))
LIFT(vi, vi_load, (const void *from), i_load((const int32_t *)from + n * WIDTH))
LIFT(vd, vd_load, (const double *from), d_load(from + n * D_WIDTH))
LIFT(vf, vf_splat, (float a), f_splat(a))
LIFT(vi, vi_splat, (int32_t a), i_splat(a))
LIFT(vd, vd_splat, (double a), d_splat(a))
LIFT(vf, vd_narrow, (vd a), d_narrow(a.r + n * (WIDTH / D_WIDTH)))
LIFT1(vf, vf, f_abs) LIFT1(vi, vf, f_bits) LIFT1(vi, vf, f_truncate) LIFT1(vf, vi, i_as_float) LIFT1(vf, vi, i_to_float)
LIFT2(vf, f_add) LIFT2(vf, f_sub) LIFT2(vf, f_mul) LIFT2(vf, f_min) LIFT2(vf, f_max) LIFT3(vf, f_muladd)
LIFT2(vi, i_add) LIFT2(vi, i_sub) LIFT2(vi, i_min) LIFT2(vi, i_max) LIFT2(vi, i_and) LIFT2(vi, i_or)
LIFT3(vi, i_count_less) LIFT1(vd, vd, d_abs) LIFT2(vd, d_add) LIFT3(vd, d_muladd)
LIFT1(vd, vd, d_sqrt) LIFT2(vd, d_sub) LIFT2(vd, d_mul) LIFT2(vd, d_min) LIFT2(vd, d_max)
COMPARE(vf, f_less, WIDTH) COMPARE(vi, i_less, WIDTH) COMPARE(vi, i_equal, WIDTH) COMPARE(vd, d_less, D_WIDTH)
FOLD(float, vf, REGS, f_total, f_add) FOLD(float, vf, REGS, f_least, f_min) FOLD(float, vf, REGS, f_most, f_max)
FOLD(double, vd, D_REGS, d_least, d_min) FOLD(double, vd, D_REGS, d_most, d_max)
FOLD(int32_t, vi, REGS, i_least, i_min) FOLD(int32_t, vi, REGS, i_total, i_add)

PRIMITIVE int32_t vi_first(vi a) { return i_first(a.r[0]); }
PRIMITIVE void vi_store(void *to, vi a) { EACH(a) i_store((int32_t *)to + n * WIDTH, a.r[n]); }
PRIMITIVE void vd_store(double *to, vd a) { EACH(a) d_store(to + n * D_WIDTH, a.r[n]); }
PRIMITIVE void vi_pack(void *to, vi a, unsigned mask) {
    int32_t *end = to;
    if (WIDTH == 1 && !mask) return;
    EACH(a) { i_pack(end, a.r[n], PART(mask, WIDTH)); end += PACKED(mask, WIDTH); }
}
PRIMITIVE void vd_pack(double *end, vd a, unsigned mask) {
    EACH(a) { d_pack(end, a.r[n], PART(mask, D_WIDTH)); end += PACKED(mask, D_WIDTH); }
}
PRIMITIVE vi vi_lanes(void) {
    static const int32_t numbers[LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vi_load(numbers);
}

#ifdef PORTABLE /* Loops over bytes and pairs of bytes, which compilers vectorise. */
#define BYTEWISE(name, op) PRIMITIVE vi name(vi a, vi b) { \
    uint8_t *x = (uint8_t *)a.r, *y = (uint8_t *)b.r; for (int n = 0; n < 64; n++) x[n] = op(x[n], y[n]); return a; }
BYTEWISE(vi_byte_min, LESSER) BYTEWISE(vi_byte_max, GREATER)
PRIMITIVE vi vi_dot(vi sum, vi a, vi b) {
    int16_t s[32], x[32], y[32];
    memcpy(s, &sum, 64), memcpy(x, &a, 64), memcpy(y, &b, 64);
    for (int n = 0; n < 32; n++) s[n] += (x[n] & 255) * (int8_t)y[n] + (x[n] >> 8) * (y[n] >> 8);
    memcpy(&sum, s, 64);
    return sum;
}
LIFT(vi, vi_widen, (vi total, vi sum), total.r[n] + (int16_t)sum.r[n] + (sum.r[n] >> 16))
LIFT(vi, vi_select, (unsigned mask, vi a, vi b), b.r[n] ^ ((a.r[n] ^ b.r[n]) & -((mask & lane_bits[n]) != 0)))
#else
LIFT(vi, vi_select, (unsigned mask, vi a, vi b), i_select(PART(mask, WIDTH), a.r[n], b.r[n]))
LIFT2(vi, i_byte_min) LIFT2(vi, i_byte_max) LIFT3(vi, i_dot) LIFT2(vi, i_widen)
#endif

#endif
