// Vectors of float16, each in the low bits of a word. They convert as base/minifloat.h does.
#ifndef DN_CPU_MICROKERNELS_HALVES_H
#define DN_CPU_MICROKERNELS_HALVES_H

#include "cpu/microkernels/simd.h"

// A float32's exponent has 112 more of bias, and its mantissa 13 more bits.
enum { HALF_BIAS = 112 << 23, HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, MIN_NORMAL_HALF = 0x400 };

DN_INLINE vfloat vfrom_half(vint half) {
    vint magnitude = half & 0x7fff,
         bits = (magnitude << 13) + HALF_BIAS + ((magnitude >= HALF_INFINITY) & HALF_BIAS);
    vfloat subnormal = __builtin_convertvector(magnitude, vfloat) * VCONSTANT(0x1p-24F);
    return (vfloat)((vbits)vselect(magnitude < MIN_NORMAL_HALF, subnormal, (vfloat)bits) |
                    (vbits)(half ^ magnitude) << 16);
}

// Adding 2^13 times x's leading power of two pushes out just the bits that a half lacks.
DN_INLINE vfloat vround_to_half(vfloat x) {
    vfloat magnitude = vabs(x), infinity = VCONSTANT(INFINITY), power = (vfloat)((vint)x & (vint)infinity);
    vfloat pusher =
        vclamp_above(vclamp_below(power, VCONSTANT(0x1p-14F)), VCONSTANT(0x1p16F)) * VCONSTANT(0x1p13F);
    vfloat rounded = magnitude + pusher - pusher;
    return (vfloat)((vint)vselect(rounded > VCONSTANT(65504), infinity, rounded) |
                    ((vint)x ^ (vint)magnitude));
}

DN_INLINE vint vto_half(vfloat x) {
    vfloat magnitude = vclamp_above(vround_to_half(vabs(x)), VCONSTANT(65536));
    vint subnormal = (vint)(magnitude + VCONSTANT(0.5F)) & 0x3ff,
         normal = ((vint)magnitude - HALF_BIAS) >> 13;
    vint small = normal < MIN_NORMAL_HALF, nan = vis_nan(x);
    vint bits = (small & subnormal) | (~small & normal) | (vint)((vbits)x >> 31 << 15);
    return (nan & HALF_NAN) | (~nan & bits);
}

#endif
