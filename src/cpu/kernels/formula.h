// Runs a kernel's instructions over a block of elements at a time. Each instruction is one loop over a strip
// that stays in the first-level cache, so the cost of interpreting is shared by hundreds of elements.
#ifndef DN_CPU_KERNELS_FORMULA_H
#define DN_CPU_KERNELS_FORMULA_H

#include "cpu/kernels/idioms.h"
#include "cpu/step.h"

typedef struct dn_formula {
    uint64_t needs[DN_MAX_INSTRUCTIONS];  // the instructions behind each, back to those with a result a row
    dn_idiom idioms[DN_MAX_INSTRUCTIONS]; // that end with each, and stand in for it
    int anchor;                           // the instruction whose result the caller supplies, or -1
    int result;                           // the one that is stored

    // A block is up to `rows` by `columns` along these two axes of the walk. In a row kernel one is reduced.
    int row_axis, column_axis;
    size_t rows, columns;
    size_t strip_bytes;
} dn_formula;

void dn_formula_prepare(dn_formula *formula, const dn_kernel *kernel, int anchor);

// Sets the block's size to about `elements`, and returns the scratch that a thread needs.
size_t dn_formula_bind(dn_formula *formula, const dn_step *step, size_t max_columns, size_t elements);

static inline size_t dn_block_length(const dn_formula *formula, int axis) {
    return axis == formula->column_axis ? formula->columns : axis == formula->row_axis ? formula->rows : 1;
}

// One thread's place in the walk.
typedef struct dn_cursor {
    const dn_step *step;
    const dn_formula *formula;
    uint8_t *strips;
    const void *results[DN_MAX_INSTRUCTIONS];
    uint64_t ready; // results that stand for the present block

    size_t at[DN_WALK_AXES]; // the block's first element
    size_t rows, columns;    // its size, which is smaller at an edge
    const void *anchor;      // the anchor's block
    ptrdiff_t anchor_stride;
} dn_cursor;

void dn_cursor_begin(dn_cursor *cursor, const dn_step *step, const dn_formula *formula, uint8_t *scratch);

// Computes and stores a block. In a row kernel that is every element of the block's rows.
void dn_cursor_run(dn_cursor *cursor);

// Moves to the next block along the axes from `first` to `end`. After the last it wraps around, and is
// false. With no axes it only finds the size of the block at `at`.
bool dn_cursor_advance(dn_cursor *cursor, int first, int end);

#endif
