// Matmul by weights that are quantised in blocks. For a row or two, a GEMV reads them unexpanded. For more, a
// task decodes its columns into panels, which stay in cache for the float microkernel. Both compute in
// float32.
#include "cpu/kernels/quant_columns.h"
#include "cpu/kernels/quantized.h"

enum { PANEL_BYTES = 128 * 1024, MAX_DIRECT_ROWS = 2, MAX_DIRECT_COLUMNS = 2048 };

typedef struct block_step {
    dn_quantized_step quantized;
    dn_quant_columns layout; // the part that all columns share
    size_t depth;
    bool is_direct;
    size_t tables_at, epilogue_at; // in scratch, after the panels or the arranged row
} block_step;

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    (void)plan, (void)arena;
    dn_quantized_prepare((dn_quantized_step *)step);
    return true;
}

static bool bind(dn_step *step) {
    block_step *p = (block_step *)step;
    const dn_kernel *kernel = step->kernel;
    p->depth = (size_t)dn_dim_now(kernel->inputs[0].shape.dims[kernel->space.rank - 1]);
    p->layout = dn_quant_layout(kernel, p->depth);
    size_t padded = p->layout.blocks * p->layout.size;
    if (padded > DN_MAX_BYTES / (64 * DN_PANEL) || !dn_quantized_measure(&p->quantized, 1)) return false;

    p->is_direct =
        p->quantized.rows <= MAX_DIRECT_ROWS && dn_can_multiply_quants(p->layout.size, p->layout.bits);
    size_t max_columns = p->is_direct
                             ? DN_MIN(PANEL_BYTES / sizeof(float) / p->layout.blocks, MAX_DIRECT_COLUMNS)
                             : PANEL_BYTES / sizeof(float) / padded;
    size_t epilogue_bytes = dn_quantized_cut(&p->quantized, max_columns, (double)padded / 4);
    p->tables_at = dn_round_up(p->is_direct ? dn_arranged_bytes(padded)
                                            : p->quantized.column_block * padded * sizeof(float),
                               DN_ALIGNMENT);
    p->epilogue_at = p->tables_at + dn_quant_table_bytes(&p->layout, p->quantized.column_block);
    step->scratch_bytes = p->epilogue_at + epilogue_bytes;
    return true;
}

static void task(const void *context, size_t index, int thread) {
    const block_step *p = context;
    const dn_step *step = &p->quantized.step;
    uint8_t *scratch = dn_scratch(step, thread);
    float *work = (float *)scratch;
    dn_region region = dn_quantized_region(&p->quantized, index);
    dn_quant_columns w =
        dn_read_quant_columns(step, p->layout, region.column, region.columns, scratch + p->tables_at);
    if (!p->is_direct && step->run->scratch_holds[thread] != region.column + 1) dn_decode_panels(&w, work);
    step->run->scratch_holds[thread] = region.column + 1;

    dn_tap tap = {.depth = p->depth};
    dn_tile tile = {.taps = &tap, .tap_count = 1, .panels = work, .panel_size = w.blocks * w.size * DN_PANEL};
    dn_finisher finisher =
        dn_finisher_begin(step, &p->quantized.epilogue, region, scratch + p->epilogue_at, &tile);
    for (size_t row = region.row, end = row + region.rows; row < end; row += tile.rows) {
        tile.rows = p->is_direct ? 1 : dn_next_tile_rows(end - row);
        for (size_t r = 0; r < tile.rows; r++) {
            dn_finisher_aim(&finisher, &tile, r, row + r);
            tap.rows[r] = dn_quantized_row(&p->quantized, row + r);
        }
        if (p->is_direct) {
            dn_arrange_row(&w, tap.rows[0], p->depth, work);
            dn_multiply_quants(&w, work, &tile);
        } else {
            dn_multiply_tile(&tile);
        }
    }
    dn_finisher_end(&finisher);
}

const dn_method dn_block_method = {sizeof(block_step), prepare, bind, task};
