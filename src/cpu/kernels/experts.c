// The product of a mixture of experts. A task takes some columns of one expert through a group of rows: all
// that chose it if they are sorted, and otherwise one. Blocks are multiplied as in blocks.c, and reals by dot
// products, since their columns lie along the depth.
#include <string.h>

#include "cpu/kernels/quant_columns.h"
#include "cpu/microkernels/heads.h"
#include "cpu/microkernels/strips.h"

enum { PANEL_BYTES = 128 * 1024, MAX_DIRECT_ROWS = 2, MAX_COLUMNS = 512 };

typedef struct expert_step {
    dn_step step;
    dn_quant_columns layout;
    size_t rows, choices, columns, depth, padded_depth;
    size_t column_block, column_blocks;
    size_t row_at, tables_at; // in scratch, after the weights
} expert_step;

// One task's work: places in the order of the rows, and columns of their expert.
typedef struct group {
    const expert_step *p;
    size_t first, end, expert, column, columns;
    uint8_t *scratch;
} group;

static bool is_in_blocks(const expert_step *p) {
    return p->step.kernel->quantization.format == DN_QUANT_BLOCKS;
}

static void cut_into_tasks(expert_step *p) {
    const dn_kernel *kernel = p->step.kernel;
    bool is_sorted = dn_has_sorted_rows(kernel);
    size_t groups = is_sorted ? (size_t)kernel->expert_count : p->rows;
    size_t most = is_sorted ? PANEL_BYTES / sizeof(float) / p->padded_depth : MAX_COLUMNS;
    size_t shares = dn_divide_up(4 * (size_t)p->step.run->thread_count, DN_MIN(groups, p->rows));
    p->column_block = dn_even_block(p->columns, DN_MIN(most, dn_divide_up(p->columns, shares)), DN_PANEL);
    p->column_blocks = dn_divide_up(p->columns, p->column_block);
    p->step.task_count = groups * p->column_blocks;
}

static bool has_gemv(const expert_step *p) {
    return dn_can_multiply_quants(p->layout.size, p->layout.bits);
}

static bool bind(dn_step *step) {
    expert_step *p = (expert_step *)step;
    const dn_kernel *kernel = step->kernel;
    p->choices = (size_t)dn_dim_now(kernel->space.dims[1]);
    p->rows = (size_t)dn_dim_now(kernel->space.dims[0]) * p->choices;
    p->columns = (size_t)dn_dim_now(kernel->space.dims[2]);
    p->depth = (size_t)dn_dim_now(kernel->inputs[0].shape.dims[2]);
    if (is_in_blocks(p)) p->layout = dn_quant_layout(kernel, p->depth);
    p->padded_depth = is_in_blocks(p) ? p->layout.blocks * p->layout.size : dn_round_up(p->depth, DN_LANES);
    if (p->padded_depth > DN_MAX_BYTES / (16 * MAX_COLUMNS)) return false;
    cut_into_tasks(p);
    bool expands = dn_has_sorted_rows(kernel) || !has_gemv(p);
    p->row_at = expands ? dn_round_up(p->column_block * p->padded_depth * sizeof(float), DN_ALIGNMENT) : 0;
    p->tables_at = p->row_at + dn_round_up(dn_arranged_bytes(p->padded_depth), DN_ALIGNMENT);
    step->scratch_bytes = p->tables_at + (is_in_blocks(p) ? dn_quant_table_bytes(&p->layout, p->column_block)
                                                          : p->column_block * sizeof(float));
    return true;
}

// ---- Finding rows

static void *row_of(const expert_step *p, const dn_access *access, size_t row) {
    const dn_dim *strides = access->view->strides;
    return dn_access_at(access, (ptrdiff_t)(row / p->choices) * (ptrdiff_t)dn_dim_now(strides[0]) +
                                    (ptrdiff_t)(row % p->choices) * (ptrdiff_t)dn_dim_now(strides[1]));
}

static size_t number_at(const expert_step *p, int operand, size_t row) {
    return (size_t)*(const int32_t *)row_of(p, &p->step.accesses[operand], row);
}

static size_t row_in_order(const expert_step *p, size_t place) {
    return dn_has_sorted_rows(p->step.kernel) ? number_at(p, DN_ORDER_OPERAND, place) : place;
}

static size_t first_place_of(const expert_step *p, size_t expert) {
    size_t low = 0, high = p->rows;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (number_at(p, DN_CHOICE_OPERAND, row_in_order(p, middle)) < expert)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const float *input_at(const group *g, size_t place) {
    return row_of(g->p, g->p->step.inputs, row_in_order(g->p, place));
}

static float *output_at(const group *g, size_t place) {
    return (float *)row_of(g->p, g->p->step.output, row_in_order(g->p, place)) + g->column;
}

// ---- Multiplying

static void multiply_by_blocks(const group *g) {
    const expert_step *p = g->p;
    float *panels = (float *)g->scratch, *arranged = (float *)(g->scratch + p->row_at);
    dn_quant_columns w = dn_read_quant_columns(&p->step, p->layout, g->expert * p->columns + g->column,
                                               g->columns, g->scratch + p->tables_at);
    bool is_direct = g->end - g->first <= MAX_DIRECT_ROWS && has_gemv(p);
    if (!is_direct) dn_decode_panels(&w, panels);
    dn_tap tap = {.depth = p->depth};
    dn_tile tile = {.columns = g->columns, &tap, 1, panels, p->padded_depth * DN_PANEL};
    for (size_t place = g->first; place < g->end; place += tile.rows) {
        tile.rows = is_direct ? 1 : dn_next_tile_rows(g->end - place);
        for (size_t r = 0; r < tile.rows; r++) {
            tap.rows[r] = input_at(g, place + r);
            tile.out[r] = output_at(g, place + r);
        }
        if (is_direct) {
            dn_arrange_row(&w, tap.rows[0], p->depth, arranged);
            dn_multiply_quants(&w, arranged, &tile);
        } else {
            dn_multiply_tile(&tile);
        }
    }
}

// Gives vectors of the depth as float32 in whole SIMD vectors, which may take a copy in `room`.
static const float *padded(const expert_step *p, dn_type type, const void *first, size_t count, float *room) {
    if (type == DN_FLOAT32 && p->depth == p->padded_depth) return first;
    for (size_t i = 0; i < count; i++) {
        float *to = room + i * p->padded_depth;
        vstore(to + p->padded_depth - DN_LANES, vsplat(0));
        dn_load_block(type, to, (const uint8_t *)first + i * p->depth * dn_type_size(type),
                      (dn_block){1, p->depth, 0, 1});
    }
    return room;
}

static void multiply_by_reals(const group *g) {
    const expert_step *p = g->p;
    const dn_access *weights = &p->step.inputs[1];
    const void *first = dn_access_at(weights, (ptrdiff_t)((g->expert * p->columns + g->column) * p->depth));
    dn_vectors columns = {padded(p, weights->type, first, g->columns, (float *)g->scratch),
                          (ptrdiff_t)p->padded_depth, g->columns, p->padded_depth};
    float *row = (float *)(g->scratch + p->row_at), *sums = (float *)(g->scratch + p->tables_at);
    for (size_t place = g->first; place < g->end; place++) {
        dn_score_keys(sums, padded(p, DN_FLOAT32, input_at(g, place), 1, row), columns);
        memcpy(output_at(g, place), sums, g->columns * sizeof(float));
    }
}

static void task(const void *context, size_t index, int thread) {
    const expert_step *p = context;
    size_t number = index / p->column_blocks, column = index % p->column_blocks * p->column_block;
    group g = {p,
               number,
               number + 1,
               number,
               column,
               DN_MIN(p->column_block, p->columns - column),
               dn_scratch(&p->step, thread)};
    if (dn_has_sorted_rows(p->step.kernel)) {
        g.first = first_place_of(p, g.expert);
        g.end = first_place_of(p, g.expert + 1);
    } else {
        g.expert = number_at(p, DN_CHOICE_OPERAND, number);
    }
    assert(g.expert < (size_t)p->step.kernel->expert_count);
    if (g.first < g.end) (is_in_blocks(p) ? multiply_by_blocks : multiply_by_reals)(&g);
}

const dn_method dn_expert_method = {sizeof(expert_step), NULL, bind, task};
