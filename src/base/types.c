#include "base/types.h"

#include <float.h>

#include "base/error.h"
#include "base/minifloat.h"

enum { UNSIGNED, SIGNED, FLOAT };

static const struct {
    const char *name;
    uint8_t bits, family;
} TYPES[DN_NOTHING + 1] = {
    [DN_FLOAT32] = {"float32", 32, FLOAT},
    [DN_FLOAT64] = {"float64", 64, FLOAT},
    [DN_FLOAT16] = {"float16", 16, FLOAT},
    [DN_BFLOAT16] = {"bfloat16", 16, FLOAT},
    [DN_FLOAT8E4M3FN] = {"float8e4m3fn", 8, FLOAT},
    [DN_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", 8, FLOAT},
    [DN_FLOAT8E5M2] = {"float8e5m2", 8, FLOAT},
    [DN_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", 8, FLOAT},
    [DN_FLOAT8E8M0] = {"float8e8m0", 8, FLOAT},
    [DN_FLOAT6E2M3] = {"float6e2m3", 6, FLOAT},
    [DN_FLOAT6E3M2] = {"float6e3m2", 6, FLOAT},
    [DN_FLOAT4E2M1] = {"float4e2m1", 4, FLOAT},
    [DN_INT64] = {"int64", 64, SIGNED},
    [DN_INT32] = {"int32", 32, SIGNED},
    [DN_INT16] = {"int16", 16, SIGNED},
    [DN_INT8] = {"int8", 8, SIGNED},
    [DN_INT4] = {"int4", 4, SIGNED},
    [DN_INT2] = {"int2", 2, SIGNED},
    [DN_UINT64] = {"uint64", 64, UNSIGNED},
    [DN_UINT32] = {"uint32", 32, UNSIGNED},
    [DN_UINT16] = {"uint16", 16, UNSIGNED},
    [DN_UINT8] = {"uint8", 8, UNSIGNED},
    [DN_UINT4] = {"uint4", 4, UNSIGNED},
    [DN_UINT2] = {"uint2", 2, UNSIGNED},
    [DN_BOOL] = {"bool", 8, UNSIGNED},
    [DN_STRING] = {"string", 32, SIGNED}, // see strings.h
    [DN_SEQUENCE] = {"sequence", 8 * sizeof(void *), UNSIGNED},
    [DN_MAPPING] = {"map", 8 * sizeof(void *), UNSIGNED},
    [DN_NOTHING] = {"nothing", 0, UNSIGNED},
};

bool dn_type_is_known(int64_t type) {
    return type >= 0 && type < DN_OTHER_VALUE && type != DN_STRING && TYPES[type].name;
}
const char *dn_type_name(dn_type type) {
    return (unsigned)type <= DN_NOTHING && TYPES[type].name ? TYPES[type].name : "undefined";
}
size_t dn_type_size(dn_type type) {
    return (TYPES[type].bits + 7U) / 8;
}
int dn_type_bits(dn_type type) {
    return TYPES[type].bits;
}
bool dn_is_float(dn_type type) {
    return TYPES[type].family == FLOAT;
}
bool dn_is_signed(dn_type type) {
    return TYPES[type].family != UNSIGNED;
}

dn_type dn_compute_type(dn_type type) {
    if (TYPES[type].bits == 64) return type;
    if (dn_is_float(type)) return DN_FLOAT32;
    return type == DN_UINT32 ? DN_INT64 : DN_INT32;
}

dn_number dn_type_highest(dn_type type) {
    if (type == DN_FLOAT64) return (dn_number){.real = DBL_MAX};
    if (type == DN_FLOAT32) return (dn_number){.real = FLT_MAX};
    if (dn_is_float(type)) return (dn_number){.real = dn_minifloat_highest(type)};
    int bits = type == DN_BOOL ? 1 : DN_MAX(TYPES[type].bits - dn_is_signed(type), 1);
    return (dn_number){.integer = (int64_t)(UINT64_MAX >> (64 - bits))};
}

dn_number dn_type_lowest(dn_type type) {
    if (dn_is_float(type)) return (dn_number){.real = -dn_type_highest(type).real};
    return (dn_number){.integer = dn_is_signed(type) ? -dn_type_highest(type).integer - 1 : 0};
}

int64_t dn_wrap_integer(dn_type type, int64_t value) {
    if (type == DN_BOOL) return value != 0;
    int unused = (64 - TYPES[type].bits) % 64;
    uint64_t raised = (uint64_t)value << unused;
    return dn_is_signed(type) ? (int64_t)raised >> unused : (int64_t)(raised >> unused);
}

dn_number dn_read_element(dn_type type, const void *elements, size_t index) {
    if (type == DN_FLOAT32) return (dn_number){.real = ((const float *)elements)[index]};
    if (type == DN_FLOAT64) return (dn_number){.real = ((const double *)elements)[index]};
    int64_t bits;
    switch (dn_type_size(type)) {
    case 1: bits = ((const uint8_t *)elements)[index]; break;
    case 2: bits = ((const uint16_t *)elements)[index]; break;
    case 4: bits = ((const uint32_t *)elements)[index]; break;
    default: bits = ((const int64_t *)elements)[index];
    }
    if (dn_is_float(type)) bits &= (1 << TYPES[type].bits) - 1;
    if (dn_is_float(type)) return (dn_number){.real = dn_minifloat_decode(type, (uint32_t)bits)};
    return (dn_number){.integer = dn_wrap_integer(type, bits)};
}

void dn_write_element(dn_type type, void *elements, size_t index, dn_number number) {
    if (type == DN_FLOAT32) {
        ((float *)elements)[index] = (float)number.real;
    } else if (type == DN_FLOAT64) {
        ((double *)elements)[index] = number.real;
    } else {
        int64_t bits = dn_is_float(type) ? dn_minifloat_encode(type, number.real)
                                         : dn_wrap_integer(type, number.integer);
        switch (dn_type_size(type)) {
        case 1: ((uint8_t *)elements)[index] = (uint8_t)bits; break;
        case 2: ((uint16_t *)elements)[index] = (uint16_t)bits; break;
        case 4: ((uint32_t *)elements)[index] = (uint32_t)bits; break;
        default: ((int64_t *)elements)[index] = bits;
        }
    }
}
