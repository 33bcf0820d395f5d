// Dot products of bytes, where the instruction set has them. The first operand is signed. The second is right
// on every processor only if it has seven bits.
#ifndef DN_CPU_MICROKERNELS_BYTE_DOTS_H
#define DN_CPU_MICROKERNELS_BYTE_DOTS_H

#include <stdbool.h>

#include "cpu/microkernels/simd.h"

typedef int16_t vshorts __attribute__((vector_size(4 * DN_LANES)));
typedef uint16_t vushorts __attribute__((vector_size(4 * DN_LANES)));

// vdot_bytes adds the products of each word's four bytes to `sum`. Without it, it fails dn_best_dot's trial.
#if defined(__wasm_relaxed_simd__)
#define DN_HAS_BYTE_DOT true
typedef signed char vchars __attribute__((vector_size(16)));
DN_INLINE vbits vdot_bytes(vbits a, vbits b, vbits sum) {
    return (vbits)__builtin_wasm_relaxed_dot_i8x16_i7x16_add_s_i32x4((vchars)a, (vchars)b, (vint)sum);
}
#elif defined(DN_AVX512)
#define DN_HAS_BYTE_DOT true
DN_INLINE vbits vdot_bytes(vbits a, vbits b, vbits sum) {
    return (vbits)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)b, (__m512i)a);
}
#elif defined(DN_NEON) && defined(__ARM_FEATURE_DOTPROD)
#define DN_HAS_BYTE_DOT true
DN_INLINE vbits vdot_bytes(vbits a, vbits b, vbits sum) {
    return (vbits)vdotq_s32((int32x4_t)sum, (int8x16_t)a, (int8x16_t)b);
}
#else
#define DN_HAS_BYTE_DOT false
DN_INLINE vbits vdot_bytes(vbits a, vbits b, vbits sum) {
    (void)a, (void)b;
    return sum;
}
#endif

// vdot_pairs gives the sum of the products of each two bytes in 16 bits. It is for processors on which
// vdot_bytes is missing, or is made of this and two more instructions.
#if defined(__wasm_relaxed_simd__)
#define DN_HAS_PAIR_DOT true
DN_INLINE vshorts vdot_pairs(vbits a, vbits b) {
    return (vshorts)__builtin_wasm_relaxed_dot_i8x16_i7x16_s_i16x8((vchars)a, (vchars)b);
}
#elif defined(DN_AVX2)
#define DN_HAS_PAIR_DOT true
DN_INLINE vshorts vdot_pairs(vbits a, vbits b) {
    return (vshorts)_mm256_maddubs_epi16((__m256i)b, (__m256i)a);
}
#else
#define DN_HAS_PAIR_DOT false
DN_INLINE vshorts vdot_pairs(vbits a, vbits b) {
    return (void)b, (vshorts)a;
}
#endif

// The sum of the products of each word's two signed halves.
DN_INLINE vbits vdot_halves(vbits a, vbits b) {
#if defined(DN_WASM_SIMD)
    return (vbits)wasm_i32x4_dot_i16x8((v128_t)a, (v128_t)b);
#elif defined(DN_AVX512)
    return (vbits)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(DN_AVX2)
    return (vbits)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#else
    return (vbits)(((vint)(a << 16) >> 16) * ((vint)(b << 16) >> 16) + ((vint)a >> 16) * ((vint)b >> 16));
#endif
}

#endif
