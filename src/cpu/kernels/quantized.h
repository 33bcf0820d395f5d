// What the methods for quantised products share: rows, columns, and cutting them into tasks.
#ifndef DN_CPU_KERNELS_QUANTIZED_H
#define DN_CPU_KERNELS_QUANTIZED_H

#include "cpu/kernels/epilogue.h"

typedef struct dn_quantized_step {
    dn_step step;
    dn_epilogue epilogue;
    dn_view row_starts;           // a matmul's first input, over the kernel's space
    size_t groups, rows, columns; // the columns are of one group
    size_t row_block, column_block, row_blocks, column_blocks;
} dn_quantized_step;

void dn_quantized_prepare(dn_quantized_step *c);

// Binds the walk, and sets the sizes. False if they are too large.
bool dn_quantized_measure(dn_quantized_step *c, size_t groups);

// Cuts the work, of about `cycles` for each result, into tasks of up to `max_columns`. Gives the scratch
// that the epilogue needs.
size_t dn_quantized_cut(dn_quantized_step *c, size_t max_columns, double cycles);

// A task's part of the output. Its columns count through all the groups.
dn_region dn_quantized_region(const dn_quantized_step *c, size_t task);

static inline const void *dn_quantized_row(const dn_quantized_step *c, size_t row) {
    return dn_access_at(c->step.inputs, dn_row_offset(&c->step.walk, c->step.inputs, row));
}

#endif
