// Loops over a strip: up to a few thousand elements, dense and in a compute type. They may read, and write,
// up to a whole vector past the count.
#ifndef DN_CPU_MICROKERNELS_STRIPS_H
#define DN_CPU_MICROKERNELS_STRIPS_H

#include "base/types.h"
#include "graph/scalar_ops.h"

// An operation on operands of one type. They may be the result's memory only if the types are the same.
typedef struct dn_operation {
    dn_scalar_op op;
    dn_type operand_type, result_type;
} dn_operation;

void dn_apply(dn_operation operation, void *out, const void *a, const void *b, const void *c, size_t count);

// out[i] combines row i of a strip of [rows, columns].
void dn_reduce_rows(dn_scalar_op op, dn_type type, void *out, const void *strip, size_t rows, size_t columns);

// To and from the widest form of each type. Narrowing wraps integers to `type`.
void dn_widen_strip(dn_type type, dn_number *out, const void *strip, size_t count);
void dn_narrow_strip(dn_type type, void *strip, const dn_number *numbers, size_t count);

// It goes in order, so with `a` one place behind `out` it gives a running total.
void dn_apply_numbers(dn_scalar_op op, dn_type type, dn_number *out, const dn_number *a, const dn_number *b,
                      size_t count);

// ---- vectors.c: the common cases. They return false for the rest.

bool dn_apply_vectors(dn_operation operation, void *out, const void *a, const void *b, const void *c,
                      size_t count);
bool dn_reduce_vectors(dn_scalar_op op, dn_type type, void *out, const void *strip, size_t rows,
                       size_t columns);

// The idioms of kernels/idioms.h, on strips. All but a dequantisation's scale may be NULL.
void dn_quantize_strip(dn_type type, void *out, const void *x, const void *scale, const void *zero_point,
                       size_t count);
void dn_dequantize_strip(void *out, const void *x, const void *scale, const void *zero_point, size_t count);

// ---- blocks.c: moving a strip of [rows, columns] from and to memory of any type. Stores are exact.

typedef struct dn_block {
    size_t rows, columns;
    ptrdiff_t row_stride, column_stride; // in memory
} dn_block;

void dn_load_block(dn_type stored, void *strip, const void *memory, dn_block block);
void dn_store_block(dn_type stored, void *memory, const void *strip, dn_block block);

// Words, from one block to another of the same size that it does not overlap.
void dn_copy_block(void *to, dn_block at, const void *from, dn_block source);

#endif
