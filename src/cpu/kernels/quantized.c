#include "cpu/kernels/quantized.h"

enum {
    REGION_ELEMENTS = 32 * 1024, // stay in the second-level cache until the epilogue has been over them
    ROW_UNIT = 12,               // a whole number of tiles, for any microkernel
    MIN_COLUMNS = 64,            // to pay for readying a row
};

void dn_quantized_prepare(dn_quantized_step *c) {
    const dn_kernel *kernel = c->step.kernel;
    int column_axis = kernel->kind == DN_KERNEL_MATMUL ? kernel->space.rank - 1 : 1;
    if (kernel->kind == DN_KERNEL_MATMUL) {
        c->row_starts = kernel->inputs[0];
        c->row_starts.strides[column_axis] = dn_fixed(0);
        c->step.inputs[0].view = &c->row_starts;
        c->step.walk.access_count++;
    }
    dn_epilogue_prepare(&c->epilogue, &c->step, column_axis);
}

bool dn_quantized_measure(dn_quantized_step *c, size_t groups) {
    const dn_kernel *kernel = c->step.kernel;
    dn_walk *walk = &c->step.walk;
    int rank = kernel->space.rank;
    dn_order order = kernel->kind == DN_KERNEL_MATMUL ? dn_row_major() : dn_channels_last(rank);
    if (dn_shape_count_now(&kernel->space) > DN_MAX_BYTES ||
        !dn_walk_bind(walk, &kernel->space, (dn_walk_order){order, rank, true}))
        return false;
    c->groups = groups;
    c->columns = walk->sizes[walk->kept - 1] / groups;
    c->rows = (size_t)dn_shape_count_now(&kernel->space) / groups / c->columns;
    return true;
}

size_t dn_quantized_cut(dn_quantized_step *c, size_t max_columns, double cycles) {
    size_t wanted = dn_task_count(&c->step, SIZE_MAX, cycles * (double)(c->groups * c->rows * c->columns));
    wanted = dn_divide_up(wanted, 2 * c->groups);
    // Threads share out whichever side is longer first.
    size_t across = c->rows > c->columns ? 1 : DN_MIN(wanted, (size_t)c->step.run->thread_count * 2);
    max_columns =
        DN_MIN(max_columns, DN_MAX(dn_round_up(dn_divide_up(c->columns, across), DN_PANEL), MIN_COLUMNS));
    c->column_block = dn_even_block(c->columns, max_columns, DN_PANEL);
    c->column_blocks = dn_divide_up(c->columns, c->column_block);
    size_t max_rows =
        DN_MIN(REGION_ELEMENTS / c->column_block, c->rows * c->column_blocks / wanted + ROW_UNIT);
    c->row_block = dn_even_block(c->rows, max_rows, ROW_UNIT);
    c->row_blocks = dn_divide_up(c->rows, c->row_block);
    c->step.task_count = c->groups * c->row_blocks * c->column_blocks;
    return dn_epilogue_bind(&c->epilogue, &c->step, c->row_block, c->column_block);
}

dn_region dn_quantized_region(const dn_quantized_step *c, size_t task) {
    size_t row = task % c->row_blocks * c->row_block, block = task / c->row_blocks;
    size_t column = block % c->column_blocks * c->column_block;
    return (dn_region){row, DN_MIN(c->row_block, c->rows - row),
                       block / c->column_blocks * c->columns + column,
                       DN_MIN(c->column_block, c->columns - column)};
}
