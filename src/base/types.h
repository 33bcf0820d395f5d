// What the engine knows about each element type.
#ifndef DN_BASE_TYPES_H
#define DN_BASE_TYPES_H

#include "dunlin.h"

// What a port has if it is a sparse tensor, a nested sequence or anything else that is not supported.
#define DN_OTHER_VALUE ((dn_type)124)

// The items of a DN_MAPPING.
enum { DN_MAPPING_KEYS, DN_MAPPING_VALUES };

// True for bool and the supported numbers alone.
bool dn_type_is_known(int64_t type);
static inline bool dn_is_element_type(int64_t type) {
    return type == DN_STRING || dn_type_is_known(type);
}
static inline bool dn_has_items(dn_type type) {
    return type == DN_SEQUENCE || type == DN_MAPPING;
}

size_t dn_type_size(dn_type type); // in memory
int dn_type_bits(dn_type type);    // in a file, where the types narrower than a byte are packed
bool dn_is_float(dn_type type);
bool dn_is_signed(dn_type type);
static inline bool dn_is_integer(dn_type type) {
    return !dn_is_float(type) && type != DN_BOOL;
}
static inline bool dn_is_half(dn_type type) {
    return type == DN_FLOAT16 || type == DN_BFLOAT16;
}

// The heavy kernels take these alone. A narrower float computes as float32 too, but is not stored as one.
static inline bool dn_is_float32_or_half(dn_type type) {
    return type == DN_FLOAT32 || dn_is_half(type);
}

// The type in which arithmetic on `type` is done: float32, float64, int32, int64 or uint64.
dn_type dn_compute_type(dn_type type);

// One element of any type: `real` for the floats, else `integer` (the bits, for uint64).
typedef union dn_number {
    double real;
    int64_t integer;
} dn_number;

// The ends of a type's finite range.
dn_number dn_type_lowest(dn_type type);
dn_number dn_type_highest(dn_type type);

// What is left of `value` in an integer type. Bool keeps whether it is zero.
int64_t dn_wrap_integer(dn_type type, int64_t value);

dn_number dn_read_element(dn_type type, const void *elements, size_t index);
void dn_write_element(dn_type type, void *elements, size_t index, dn_number number);

#endif
