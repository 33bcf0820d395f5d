// What the engine knows about each element type.
#ifndef DN_BASE_TYPES_H
#define DN_BASE_TYPES_H

#include "dunlin.h"

// Values that are not tensors. They exist only inside a graph.
#define DN_SEQUENCE ((dn_type)30) // of shape [count]; the elements are tensors
#define DN_NOTHING ((dn_type)31)  // an optional with no value

// False for strings, complex numbers and unknown numbers, which are all unsupported.
bool dn_type_is_known(int64_t type);
size_t dn_type_size(dn_type type); // in memory
int dn_type_bits(dn_type type);    // in a file, where 4-bit and 2-bit types are packed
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
