// Matmul by 4-bit weights, where the model lets the activations be rounded to 8 bits. The setup rounds them,
// in units of 32 that each have a scale. A row or two then meet the weights where they lie. For more, a task
// widens its columns to bytes, which stay in cache while the rows go by.
#include "cpu/microkernels/nibbles.h"

#include "cpu/kernels/quant_columns.h"
#include "cpu/kernels/quantized.h"

enum { PANEL_BYTES = 128 * 1024, MAX_DIRECT_ROWS = 2, MAX_DIRECT_COLUMNS = 2048, ROWS = DN_NIBBLE_ROWS };

typedef struct nibble_step {
    dn_quantized_step quantized;
    dn_quant_columns layout;
    dn_dot dot;
    size_t depth, units;
    bool is_direct;
    size_t tables_at, epilogue_at; // in scratch, after the panels
} nibble_step;

bool dn_suits_nibbles(const dn_kernel *kernel) {
    const dn_quantization *q = &kernel->quantization;
    return q->may_round_activations && q->bits == 4 && q->block_size >= DN_UNIT_DEPTH;
}

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    (void)plan, (void)arena;
    dn_quantized_prepare((dn_quantized_step *)step);
    ((nibble_step *)step)->dot = dn_best_dot();
    return true;
}

static bool bind(dn_step *step) {
    nibble_step *p = (nibble_step *)step;
    dn_quantized_step *q = &p->quantized;
    p->depth = (size_t)dn_dim_now(step->kernel->inputs[0].shape.dims[step->kernel->space.rank - 1]);
    p->layout = dn_quant_layout(step->kernel, p->depth);
    p->units = dn_unit_count(&p->layout);
    if (!dn_quantized_measure(q, 1) || p->units > DN_MAX_BYTES / 8 / sizeof(dn_nibble_unit) ||
        p->units > DN_MAX_BYTES / 2 / sizeof(dn_rounded_unit) / (q->rows + ROWS))
        return false;

    p->is_direct = q->rows <= MAX_DIRECT_ROWS;
    size_t panel_bytes = p->units * sizeof(dn_nibble_unit);
    size_t max_columns = p->is_direct
                             ? DN_MIN(PANEL_BYTES / sizeof(float) / p->layout.blocks, MAX_DIRECT_COLUMNS)
                             : PANEL_BYTES / panel_bytes * DN_PANEL;
    size_t epilogue_bytes = dn_quantized_cut(q, max_columns, (double)p->units * 2);
    p->tables_at = p->is_direct ? 0 : q->column_block / DN_PANEL * panel_bytes;
    p->epilogue_at = p->tables_at + dn_quant_table_bytes(&p->layout, q->column_block);
    step->scratch_bytes = p->epilogue_at + epilogue_bytes;

    size_t tiles = dn_divide_up(q->rows, ROWS);
    step->setup_count = dn_task_count(step, tiles, (double)q->rows * (double)p->depth);
    step->shared_bytes = tiles * ROWS * p->units * sizeof(dn_rounded_unit);
    return true;
}

// The shared memory is [tiles][units][ROWS].
static dn_rounded_unit *rounded_row(const nibble_step *p, size_t row) {
    return (dn_rounded_unit *)p->quantized.step.run->shared + (row - row % ROWS) * p->units + row % ROWS;
}

// A tile's spare rows repeat the last.
static void setup(const void *context, size_t index, int thread) {
    (void)thread;
    const nibble_step *p = context;
    const dn_quantized_step *q = &p->quantized;
    size_t tiles = dn_divide_up(q->rows, ROWS), count = q->step.setup_count;
    size_t end = p->is_direct ? q->rows : dn_first_piece(tiles, index + 1, count) * ROWS;
    for (size_t row = dn_first_piece(tiles, index, count) * ROWS; row < end; row++)
        dn_round_row(dn_quantized_row(q, DN_MIN(row, q->rows - 1)), p->depth, rounded_row(p, row), p->units,
                     ROWS);
}

static void task(const void *context, size_t index, int thread) {
    const nibble_step *p = context;
    const dn_step *step = &p->quantized.step;
    uint8_t *scratch = dn_scratch(step, thread);
    dn_nibble_unit *panels = (dn_nibble_unit *)scratch;
    dn_region region = dn_quantized_region(&p->quantized, index);
    dn_quant_columns w =
        dn_read_quant_columns(step, p->layout, region.column, region.columns, scratch + p->tables_at);
    if (!p->is_direct && step->run->scratch_holds[thread] != region.column + 1) dn_widen_nibbles(&w, panels);
    step->run->scratch_holds[thread] = region.column + 1;

    assert(region.row % ROWS == 0);
    dn_tile tile = {0};
    dn_finisher finisher =
        dn_finisher_begin(step, &p->quantized.epilogue, region, scratch + p->epilogue_at, &tile);
    for (size_t row = region.row, end = row + region.rows; row < end; row += tile.rows) {
        tile.rows = p->is_direct ? 1 : DN_MIN(end - row, ROWS);
        for (size_t r = 0; r < ROWS; r++)
            dn_finisher_aim(&finisher, &tile, r, row + DN_MIN(r, tile.rows - 1));
        if (p->is_direct)
            dn_multiply_nibbles(p->dot, rounded_row(p, row), &w, &tile);
        else
            dn_multiply_nibble_tile(p->dot, rounded_row(p, row), panels, p->units, &tile);
    }
    dn_finisher_end(&finisher);
}

const dn_method dn_nibble_method = {sizeof(nibble_step), prepare, bind, task, setup};
