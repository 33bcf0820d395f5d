// The float types narrower than float32, to and from their bits.
#ifndef DN_BASE_MINIFLOAT_H
#define DN_BASE_MINIFLOAT_H

#include <string.h>

#include "dunlin.h"

typedef struct dn_minifloat_format {
    uint8_t mantissa_bits, bias;
    uint16_t sign;     // the bit
    uint16_t highest;  // bits of the largest finite value
    uint16_t infinity; // bits, or 0
    uint16_t nan;      // bits, or 0. Where it equals `sign`, there is no negative zero.
} dn_minifloat_format;
dn_minifloat_format dn_minifloat_format_of(dn_type type);

float dn_minifloat_decode(dn_type type, uint32_t bits);

// Rounds to nearest, ties to even. Past the range it gives infinity, else NaN, else the largest value,
// whichever the type has. float8e8m0 has no sign or zero, and takes the magnitude.
uint32_t dn_minifloat_encode(dn_type type, double value);

float dn_minifloat_highest(dn_type type);

// The same as decoding a float16, for hot loops.
static inline float dn_half_to_float(uint16_t half) {
    uint32_t magnitude = half & 0x7fffU, bits = (magnitude << 13) + (112U << 23);
    if (magnitude >= 0x7c00) bits += 112U << 23;
    float value;
    memcpy(&value, &bits, sizeof value);
    if (magnitude < 0x0400) value = (float)magnitude * 0x1p-24F;
    return half & 0x8000 ? -value : value;
}

#endif
