// What the methods for quantised products share: rows, columns, and cutting them into tasks.
#ifndef DN_CPU_CODED_H
#define DN_CPU_CODED_H

#include "cpu/epilogue.h"

typedef struct dn_coded_step {
    dn_step step;
    dn_epilogue epilogue;
    dn_view row_starts;           // a matmul's first input, over the kernel's space
    size_t groups, rows, columns; // the columns are of one group
    size_t row_block, column_block, row_blocks, column_blocks;
} dn_coded_step;

void dn_coded_prepare(dn_coded_step *c);

// Binds the walk, and sets the sizes. False if they are too large.
bool dn_coded_measure(dn_coded_step *c, size_t groups);

// Cuts the work, of about `cycles` for each result, into tasks of up to `most_columns`. Gives the scratch
// that the epilogue needs.
size_t dn_coded_cut(dn_coded_step *c, size_t most_columns, double cycles);

// A task's part of the output. Its columns count through all the groups.
dn_region dn_coded_region(const dn_coded_step *c, size_t task);

static inline const void *dn_coded_row(const dn_coded_step *c, size_t row) {
    return dn_access_at(c->step.inputs, dn_row_offset(&c->step.walk, c->step.inputs, row));
}

#endif
