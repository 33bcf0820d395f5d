// Matmul by the transpose of weights that are quantised in blocks, which takes a gradient back through them.
// The depth may be as long as a vocabulary, so a task decodes one band of it at a time, and keeps its sums in
// scratch until the last.
#include "cpu/kernels/quant_columns.h"
#include "cpu/kernels/quantized.h"

enum { BAND = 256, MAX_COLUMNS = 96 }; // their panels and the sums stay in the second-level cache

typedef struct transposed_step {
    dn_quantized_step quantized;
    dn_quant_columns layout;
    size_t depth;
    size_t sums_at, tables_at, epilogue_at; // in scratch, after the panels
} transposed_step;

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    (void)plan, (void)arena;
    dn_quantized_prepare((dn_quantized_step *)step);
    return true;
}

static bool bind(dn_step *step) {
    transposed_step *p = (transposed_step *)step;
    dn_quantized_step *q = &p->quantized;
    if (!dn_quantized_measure(q, 1) || q->columns > DN_MAX_BYTES / BAND) return false;
    p->depth = (size_t)dn_dim_now(step->kernel->inputs[0].shape.dims[step->kernel->space.rank - 1]);
    p->layout = dn_quant_layout(step->kernel, q->columns);
    size_t epilogue_bytes = dn_quantized_cut(q, MAX_COLUMNS, (double)p->depth / 4);
    size_t line = q->column_block * sizeof(float);
    p->sums_at = BAND * line;
    p->tables_at = p->sums_at + dn_round_up(q->row_block * line, DN_ALIGNMENT);
    p->epilogue_at = p->tables_at + dn_quant_table_bytes(&p->layout, BAND);
    step->scratch_bytes = p->epilogue_at + epilogue_bytes;
    return true;
}

static float *sums_of(const transposed_step *p, uint8_t *scratch, size_t row) {
    return (float *)(scratch + p->sums_at) + row * p->quantized.column_block;
}

// The microkernel adds a residual only after a scale and a shift, so it is given ones and zeros.
static void add_band(const transposed_step *p, dn_region region, size_t start, dn_tile tile,
                     uint8_t *scratch) {
    dn_tap tap = {.depth = DN_MIN(BAND, p->depth - start)};
    dn_quant_columns w =
        dn_read_quant_columns(&p->quantized.step, p->layout, start, tap.depth, scratch + p->tables_at);
    dn_decode_transposed_panels(&w, region.column, tile.columns, (float *)scratch);
    tile.taps = &tap;
    tile.panel_size = tap.depth * DN_PANEL;
    tile.has_residual = start > 0;
    for (size_t row = 0; row < region.rows; row += tile.rows) {
        tile.rows = dn_next_tile_rows(region.rows - row);
        for (size_t r = 0; r < tile.rows; r++) {
            tile.residual[r] = tile.out[r] = sums_of(p, scratch, row + r);
            tap.rows[r] = (const float *)dn_quantized_row(&p->quantized, region.row + row + r) + start;
        }
        dn_multiply_tile(&tile);
    }
}

static void finish_sums(const transposed_step *p, dn_region region, uint8_t *scratch) {
    dn_tile tile = {.rows = 1};
    dn_finisher finisher = dn_finisher_begin(&p->quantized.step, &p->quantized.epilogue, region,
                                             scratch + p->epilogue_at, &tile);
    for (size_t row = 0; row < region.rows; row++) {
        dn_finisher_aim(&finisher, &tile, 0, region.row + row);
        dn_finish_row(sums_of(p, scratch, row), &tile);
    }
    dn_finisher_end(&finisher);
}

static void task(const void *context, size_t index, int thread) {
    const transposed_step *p = context;
    uint8_t *scratch = dn_scratch(&p->quantized.step, thread);
    dn_region region = dn_quantized_region(&p->quantized, index);
    float ones[MAX_COLUMNS], zeros[MAX_COLUMNS] = {0};
    for (size_t i = 0; i < MAX_COLUMNS; i++) ones[i] = 1;
    dn_tile tile = {.columns = dn_round_up(region.columns, DN_PANEL),
                    .tap_count = 1,
                    .panels = (float *)scratch,
                    .scale = ones,
                    .shift = zeros,
                    .low = -INFINITY,
                    .high = INFINITY};
    for (size_t start = 0; start < p->depth; start += BAND) add_band(p, region, start, tile, scratch);
    finish_sums(p, region, scratch);
}

const dn_method dn_transposed_block_method = {sizeof(transposed_step), prepare, bind, task};
