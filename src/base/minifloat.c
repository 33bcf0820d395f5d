#include "base/minifloat.h"

#include <math.h>

#include "base/error.h"

enum { ABSENT = 0 };

typedef dn_minifloat_format format;

dn_minifloat_format dn_minifloat_format_of(dn_type type) {
    switch (type) {
    case DN_FLOAT16: return (format){10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00};
    case DN_BFLOAT16: return (format){7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0};
    case DN_FLOAT8E4M3FN: return (format){3, 7, 0x80, 0x7e, ABSENT, 0x7f};
    case DN_FLOAT8E4M3FNUZ: return (format){3, 8, 0x80, 0x7f, ABSENT, 0x80};
    case DN_FLOAT8E5M2: return (format){2, 15, 0x80, 0x7b, 0x7c, 0x7e};
    case DN_FLOAT8E5M2FNUZ: return (format){2, 16, 0x80, 0x7f, ABSENT, 0x80};
    case DN_FLOAT8E8M0: return (format){0, 127, ABSENT, 0xfe, ABSENT, 0xff};
    case DN_FLOAT6E2M3: return (format){3, 1, 0x20, 0x1f, ABSENT, ABSENT};
    case DN_FLOAT6E3M2: return (format){2, 3, 0x20, 0x1f, ABSENT, ABSENT};
    default: return (format){1, 1, 0x8, 0x7, ABSENT, ABSENT};
    }
}

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

float dn_minifloat_decode(dn_type type, uint32_t bits) {
    format f = dn_minifloat_format_of(type);
    if (f.nan && bits == f.nan) return NAN;
    uint32_t magnitude = bits & ~(uint32_t)f.sign, one = 1U << f.mantissa_bits;
    int exponent = (int)(magnitude >> f.mantissa_bits);
    double value;
    if (magnitude > f.highest)
        value = magnitude == f.infinity ? INFINITY : NAN;
    else if (exponent == 0 && f.sign)
        value = magnitude * power_of_two(1 - f.bias - f.mantissa_bits);
    else
        value = (one + magnitude % one) * power_of_two(exponent - f.bias - f.mantissa_bits);
    return (float)(bits & f.sign ? -value : value);
}

uint32_t dn_minifloat_encode(dn_type type, double value) {
    format f = dn_minifloat_format_of(type);
    if (isnan(value)) return f.nan ? f.nan : f.sign;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 63 ? f.sign : 0;

    // Count units in the last place. A count that rounds up to the next power carries into the exponent.
    int min_exponent = f.sign ? 1 : 0;
    int exponent = DN_MAX((int)(bits >> 52 & 0x7ff) - 1023 + f.bias, min_exponent);
    double magnitude = INFINITY;
    if (exponent < 256) {
        double units = nearbyint(fabs(value) * power_of_two(f.bias + f.mantissa_bits - exponent));
        magnitude = DN_MAX(units + (exponent - 1) * (1 << f.mantissa_bits), 0);
    }
    if (magnitude > f.highest) return sign | (f.infinity ? f.infinity : f.nan ? f.nan : f.highest);
    if (magnitude == 0 && f.nan == f.sign) return 0;
    return sign | (uint32_t)magnitude;
}

float dn_minifloat_highest(dn_type type) {
    return dn_minifloat_decode(type, dn_minifloat_format_of(type).highest);
}
