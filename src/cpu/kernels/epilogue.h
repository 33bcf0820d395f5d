// What follows a matmul, convolution or pool in its kernel. The microkernel does as much as it can in
// registers: arithmetic with one value a column, adding one whole operand, and a clamp. Anything more is run
// as a formula over each task's results while they are still in cache.
#ifndef DN_CPU_KERNELS_EPILOGUE_H
#define DN_CPU_KERNELS_EPILOGUE_H

#include "cpu/kernels/formula.h"
#include "cpu/microkernels/tiles.h"

typedef struct dn_epilogue {
    // Each of these instructions has the running result as one argument and `other` as the second.
    int term_count;
    struct dn_term {
        dn_scalar_op op;
        int other;
    } terms[8];
    const dn_access *residual;
    float low, high;

    bool is_integer; // the sums are, and leave the microkernel so
    bool is_direct;  // the microkernel does it all, and writes the output
    dn_formula rest;
} dn_epilogue;

// The output rows and columns of one task.
typedef struct dn_region {
    size_t row, rows, column, columns;
} dn_region;

// `column_axis` is of the kernel's space.
void dn_epilogue_prepare(dn_epilogue *epilogue, const dn_step *step, int column_axis);

// After the walk is bound. Returns the scratch for a region of up to this size.
size_t dn_epilogue_bind(dn_epilogue *epilogue, const dn_step *step, size_t rows, size_t columns);

// The work on one region: begin, aim each row of each tile, end.
typedef struct dn_finisher {
    const dn_step *step;
    const dn_epilogue *epilogue;
    dn_region region;
    float *staged; // [rows][columns], unless direct
    uint8_t *strips;
} dn_finisher;

dn_finisher dn_finisher_begin(const dn_step *step, const dn_epilogue *epilogue, dn_region region,
                              uint8_t *scratch, dn_tile *tile);
void dn_finisher_end(const dn_finisher *finisher);

// For a method whose microkernel does none of it: the formula runs from the anchor, over results that are
// staged as [rows][columns]. Binding returns the scratch for its strips.
int dn_anchor_of(const dn_kernel *kernel);
size_t dn_bind_staged(dn_formula *formula, const dn_step *step, size_t columns);
void dn_finish_staged(const dn_step *step, const dn_formula *formula, dn_region region, const void *staged,
                      uint8_t *strips);

static inline float *dn_row_address(const dn_finisher *f, const dn_access *access, size_t row) {
    return (float *)access->memory + access->start + dn_row_offset(&f->step->walk, access, row) +
           f->region.column;
}

// Points row r of a tile at an output row.
static inline void dn_finisher_aim(const dn_finisher *f, dn_tile *tile, size_t r, size_t row) {
    tile->out[r] = f->staged ? f->staged + (row - f->region.row) * f->region.columns
                             : dn_row_address(f, f->step->output, row);
    if (tile->has_residual) tile->residual[r] = dn_row_address(f, f->epilogue->residual, row);
}

#endif
