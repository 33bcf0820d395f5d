// Map and row kernels: choosing the blocks, and sharing them out.
#include "cpu/kernels/formula.h"

enum {
    BLOCK = 768,       // elements; a dozen strips of them fit in the first-level cache
    WHOLE_ROW = 4096,  // a row up to this long is one block, so that nothing in it is computed twice
    ACROSS_ROWS = 128, // columns, where the rows are what is reduced or transposed
    SHORT_ROW = 8,
};

typedef struct map_step {
    dn_step step;
    dn_formula formula;
    size_t block_count;
} map_step;

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    (void)plan, (void)arena;
    dn_formula_prepare(&((map_step *)step)->formula, step->kernel, -1);
    return true;
}

// The view whose order to follow: the output's, unless that has one element a row.
static const dn_view *leading_view(const dn_kernel *kernel) {
    const dn_view *best = &kernel->output;
    for (int i = 0, best_count = -1; i <= kernel->operands.count; i++) {
        const dn_view *view = i ? &kernel->operands.items[i - 1] : &kernel->output;
        int count = 0;
        for (int axis = 0; axis < view->shape.rank; axis++) count += !dn_dim_is(view->strides[axis], 0);
        if (count > best_count) best = view;
        best_count = DN_MAX(best_count, count);
    }
    return best;
}

// If an operand is dense along another axis than the output is, makes that the blocks' other axis.
static bool align_with_transposed(dn_walk *walk) {
    for (const dn_access *a = walk->accesses; a < walk->accesses + walk->access_count; a++) {
        for (int axis = 0; axis < walk->rank - 1 && a->strides[walk->rank - 1] > 1; axis++) {
            if (a->strides[axis] != 1) continue;
            dn_walk_swap_axes(walk, axis, walk->rank - 2);
            return true;
        }
    }
    return false;
}

// A row of a few channels would be too short a loop, so a much longer reduced axis takes its place.
static void lengthen_rows(dn_walk *walk) {
    for (int axis = walk->kept, last = walk->rank - 1; axis < last; axis++)
        if (walk->sizes[last] < SHORT_ROW && walk->sizes[axis] >= 4 * SHORT_ROW)
            dn_walk_swap_axes(walk, axis, last);
}

static bool bind(dn_step *step) {
    map_step *map = (map_step *)step;
    const dn_kernel *kernel = step->kernel;
    dn_formula *f = &map->formula;
    dn_walk *walk = &step->walk;

    dn_order by_stride = dn_view_order(leading_view(kernel));
    dn_walk_order order = {.first_reduced = kernel->space.rank - __builtin_popcount(kernel->reduced)};
    bool innermost_is_reduced = false;
    for (int i = 0, kept = 0, reduced = order.first_reduced; i < kernel->space.rank; i++) {
        int axis = by_stride.axes[i];
        order.order.axes[dn_has_axis(kernel->reduced, axis) ? reduced++ : kept++] = (uint8_t)axis;
        if (!dn_dim_is(kernel->space.dims[axis], 1))
            innermost_is_reduced = dn_has_axis(kernel->reduced, axis);
    }
    if (!dn_walk_bind(walk, &kernel->space, order)) return false;

    size_t max_columns = BLOCK;
    if (innermost_is_reduced) {
        lengthen_rows(walk);
        f->row_axis = walk->kept - 1;
        f->column_axis = walk->rank - 1;
        if (walk->sizes[f->column_axis] <= WHOLE_ROW) max_columns = WHOLE_ROW;
    } else {
        f->row_axis = kernel->reduced ? walk->rank - 1 : walk->kept - 2;
        f->column_axis = walk->kept - 1;
        if (kernel->reduced || align_with_transposed(walk)) max_columns = ACROSS_ROWS;
    }
    step->scratch_bytes =
        dn_formula_bind(f, step, max_columns, max_columns == ACROSS_ROWS ? WHOLE_ROW / 2 : BLOCK);

    map->block_count = 1;
    for (int axis = 0; axis < walk->kept; axis++)
        map->block_count *= dn_divide_up(walk->sizes[axis], dn_block_length(f, axis));
    double cycles = (double)dn_shape_count_now(&kernel->space) * (1 + kernel->instructions.count) / 2;
    step->task_count = dn_task_count(step, map->block_count, cycles);
    return true;
}

static void task(const void *context, size_t index, int thread) {
    const map_step *map = context;
    const dn_step *step = &map->step;
    size_t first = dn_first_piece(map->block_count, index, step->task_count);
    size_t end = dn_first_piece(map->block_count, index + 1, step->task_count);
    dn_cursor cursor;
    dn_cursor_begin(&cursor, step, &map->formula, dn_scratch(step, thread));
    size_t rest = first;
    for (int axis = step->walk.kept - 1; rest; axis--) {
        size_t stride = dn_block_length(&map->formula, axis),
               blocks = dn_divide_up(step->walk.sizes[axis], stride);
        cursor.at[axis] = rest % blocks * stride;
        rest /= blocks;
    }
    dn_cursor_advance(&cursor, 0, 0);
    for (size_t block = first; block < end; block++) {
        dn_cursor_run(&cursor);
        dn_cursor_advance(&cursor, 0, step->walk.kept);
    }
}

const dn_method dn_map_method = {sizeof(map_step), prepare, bind, task};
