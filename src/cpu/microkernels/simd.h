// The thin layer under the kernels: a vector of floats with C's operators, and the few operations that each
// instruction set spells its own way. With none of them the compiler lowers the vectors to scalar code.
#ifndef DN_CPU_MICROKERNELS_SIMD_H
#define DN_CPU_MICROKERNELS_SIMD_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

// DN_TILE_ROWS is the most rows of two vectors that the registers hold, beside a row of weights.
#if defined(DN_SCALAR_CODE)
#define DN_LANES 4
#define DN_TILE_ROWS 4
#elif defined(__wasm_simd128__)
#include <wasm_simd128.h>
#define DN_WASM_SIMD
#define DN_LANES 4
#ifdef __wasm_relaxed_simd__
#define DN_TILE_ROWS 6
#else
#define DN_TILE_ROWS 5 // a product needs a register of its own
#endif
#elif defined(__AVX512BW__) && defined(__AVX512VNNI__)
#include <immintrin.h>
#define DN_AVX512
#define DN_LANES 16
#define DN_TILE_ROWS 8
#elif defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define DN_AVX2
#define DN_LANES 8
#define DN_TILE_ROWS 6
#elif defined(__aarch64__)
#include <arm_neon.h>
#define DN_NEON
#define DN_LANES 4
#define DN_TILE_ROWS 8
#else
#define DN_LANES 4
#define DN_TILE_ROWS 4
#endif

#define DN_INLINE static inline __attribute__((always_inline))

// Loops over rows must be unrolled for the sums to stay in registers.
#define EACH_ROW(r, count) _Pragma("GCC unroll 16") for (size_t r = 0; r < (count); r++)

// V8 pays an addition for each pointer that moves, so a WebAssembly loop takes several steps at fixed
// offsets.
#ifdef DN_WASM_SIMD
#define DN_UNROLLED_STEPS 4
#else
#define DN_UNROLLED_STEPS 1
#endif

// Hides the sum from the compiler, which would otherwise turn those offsets back into additions.
DN_INLINE const float *dn_advance(const float *pointer, size_t count) {
    pointer += count;
#ifdef DN_WASM_SIMD
    __asm__ volatile("" : "+r"(pointer));
#endif
    return pointer;
}

// WebAssembly has no such instruction, but a slow series of loads keeps the processor fetching ahead of it.
DN_INLINE void dn_prefetch(const float *at) {
#ifdef DN_WASM_SIMD
    (void)*(const volatile int32_t *)at;
#else
    __builtin_prefetch(at, 0, 2);
#endif
}

typedef float vfloat __attribute__((vector_size(4 * DN_LANES)));
typedef int32_t vint __attribute__((vector_size(4 * DN_LANES))); // also a comparison's mask
typedef uint32_t vbits __attribute__((vector_size(4 * DN_LANES)));

// The scalar WebAssembly also becomes JavaScript. There an unaligned load goes byte by byte, and an integer
// that is moved as a float changes if it looks like a signalling NaN. So integers are cast only at the
// load or store itself, and never held or chosen among as a vfloat.
#if defined(__wasm__) && !defined(DN_WASM_SIMD)
typedef vint vector_anywhere __attribute__((aligned(4), may_alias));
#else
typedef vfloat vector_anywhere __attribute__((aligned(1), may_alias));
#endif

DN_INLINE vfloat vload(const void *from) {
    return (vfloat)(*(const vector_anywhere *)from);
}
DN_INLINE void vstore(void *to, vfloat v) {
    *(vector_anywhere *)to = (vector_anywhere)v;
}

// A load at a tail, whose caller uses only the first `count` lanes (any number: none, or all). The rest lie
// past the data (see DN_ALIGNMENT), where another thread may be writing. That does no harm, so
// ThreadSanitizer is shown only the lanes that count.
DN_INLINE vfloat vload_first(const float *from, ptrdiff_t count) {
#ifdef DN_CHECKS_RACES
    typedef int32_t __attribute__((may_alias)) word;
    vint v = {0};
    for (ptrdiff_t i = 0; i < count && i < DN_LANES; i++) v[i] = ((const word *)from)[i];
    return (vfloat)v;
#else
    return (void)count, vload(from);
#endif
}

DN_INLINE vbits vload_bytes(const void *from) { // at any address
    vbits v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}

DN_INLINE vfloat vsplat(float x) {
#if DN_LANES == 16
    return _mm512_set1_ps(x);
#elif DN_LANES == 8
    return (vfloat){x, x, x, x, x, x, x, x};
#else
    return (vfloat){x, x, x, x};
#endif
}

// For constants inside a loop. V8 builds a vector constant afresh at each use, where a load is one
// instruction.
DN_INLINE vfloat vsplat_stored(const float *x) {
#ifdef DN_WASM_SIMD
    return vsplat(*(const volatile float *)x);
#else
    return vsplat(*x);
#endif
}

#define VCONSTANT(x)                                                                                         \
    __extension__({                                                                                          \
        static const float stored = (x);                                                                     \
        vsplat_stored(&stored);                                                                              \
    })

// Adding this leaves the nearest whole number in the low bits.
#define DN_TO_WHOLE 0x1.8p23F

DN_INLINE vint vlane_numbers(void) {
    static const int32_t NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vint)vload(NUMBERS);
}

// Four words from each place, for as many places as a vector has room.
DN_INLINE vbits vjoin_fours(const void *a, const void *b, const void *c, const void *d) {
#if DN_LANES == 16
    __m512i low = _mm512_castsi256_si512(_mm256_loadu2_m128i(b, a));
    return (vbits)_mm512_inserti64x4(low, _mm256_loadu2_m128i(d, c), 1);
#elif DN_LANES == 8
    return (void)c, (void)d, (vbits)_mm256_loadu2_m128i(b, a);
#else
    return (void)b, (void)c, (void)d, (vbits)vload(a);
#endif
}

DN_INLINE vfloat vselect(vint mask, vfloat yes, vfloat no) {
    return (vfloat)((mask & (vint)yes) | (~mask & (vint)no));
}
DN_INLINE vfloat vabs(vfloat x) {
    return (vfloat)((vint)x & INT32_MAX);
}

// vmadd(a, b, c) is a * b + c, rounded once or twice. vclamp_below and vclamp_above keep a NaN in x, and
// ignore one in the bound.
#if defined(DN_WASM_SIMD)

DN_INLINE vfloat vmadd(vfloat a, vfloat b, vfloat c) {
#ifdef __wasm_relaxed_simd__
    return __builtin_wasm_relaxed_madd_f32x4(a, b, c);
#else
    return a * b + c;
#endif
}
DN_INLINE vfloat vclamp_below(vfloat x, vfloat bound) {
    return (vfloat)wasm_f32x4_pmax((v128_t)x, (v128_t)bound);
}
DN_INLINE vfloat vclamp_above(vfloat x, vfloat bound) {
    return (vfloat)wasm_f32x4_pmin((v128_t)x, (v128_t)bound);
}
DN_INLINE vfloat vsqrt(vfloat x) {
    return (vfloat)wasm_f32x4_sqrt((v128_t)x);
}
DN_INLINE vfloat vround(vfloat x) {
    return (vfloat)wasm_f32x4_nearest((v128_t)x);
}

#elif defined(DN_AVX512)

DN_INLINE vfloat vmadd(vfloat a, vfloat b, vfloat c) {
    return _mm512_fmadd_ps(a, b, c);
}
DN_INLINE vfloat vclamp_below(vfloat x, vfloat bound) {
    return _mm512_max_ps(bound, x);
}
DN_INLINE vfloat vclamp_above(vfloat x, vfloat bound) {
    return _mm512_min_ps(bound, x);
}
DN_INLINE vfloat vsqrt(vfloat x) {
    return _mm512_sqrt_ps(x);
}
DN_INLINE vfloat vround(vfloat x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

#elif defined(DN_AVX2)

DN_INLINE vfloat vmadd(vfloat a, vfloat b, vfloat c) {
    return _mm256_fmadd_ps(a, b, c);
}
DN_INLINE vfloat vclamp_below(vfloat x, vfloat bound) {
    return _mm256_max_ps(bound, x);
}
DN_INLINE vfloat vclamp_above(vfloat x, vfloat bound) {
    return _mm256_min_ps(bound, x);
}
DN_INLINE vfloat vsqrt(vfloat x) {
    return _mm256_sqrt_ps(x);
}
DN_INLINE vfloat vround(vfloat x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

#else

DN_INLINE vfloat vclamp_below(vfloat x, vfloat bound) {
    return vselect(x < bound, bound, x);
}
DN_INLINE vfloat vclamp_above(vfloat x, vfloat bound) {
    return vselect(bound < x, bound, x);
}
#if defined(DN_NEON)
DN_INLINE vfloat vmadd(vfloat a, vfloat b, vfloat c) {
    return vfmaq_f32(c, a, b);
}
DN_INLINE vfloat vsqrt(vfloat x) {
    return vsqrtq_f32(x);
}
DN_INLINE vfloat vround(vfloat x) {
    return vrndnq_f32(x);
}
#else
DN_INLINE vfloat vmadd(vfloat a, vfloat b, vfloat c) {
    return a * b + c;
}
DN_INLINE vfloat vsqrt(vfloat x) {
    return (vfloat){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}
DN_INLINE vfloat vround(vfloat x) {
    return (vfloat){rintf(x[0]), rintf(x[1]), rintf(x[2]), rintf(x[3])};
}
#endif

#endif

DN_INLINE float vadd_lanes(vfloat v) {
    float sum = (v[0] + v[2]) + (v[1] + v[3]);
    for (int i = 4; i < DN_LANES; i += 4) sum += (v[i] + v[i + 2]) + (v[i + 1] + v[i + 3]);
    return sum;
}

DN_INLINE vint vis_nan(vfloat x) {
    return x != x; // NOLINT(misc-redundant-expression)
}
DN_INLINE vfloat vmax(vfloat a, vfloat b) {
    return vselect(vis_nan(b), b, vclamp_below(a, b));
}
DN_INLINE vfloat vmin(vfloat a, vfloat b) {
    return vselect(vis_nan(b), b, vclamp_above(a, b));
}

#endif
