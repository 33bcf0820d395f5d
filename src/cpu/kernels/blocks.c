// Matmul by weights that are quantised in blocks. For a row or two, a GEMV reads them unexpanded. For more, a
// task decodes its columns into panels, which stay in cache for the float microkernel. Both compute in
// float32.
#include "cpu/kernels/quantized.h"
#include "cpu/microkernels/quants.h"
#include "cpu/microkernels/strips.h"

enum { PANEL_BYTES = 128 * 1024, MAX_DIRECT_ROWS = 2, MAX_DIRECT_COLUMNS = 2048 };
enum { X, QUANTS, SCALES, ZERO_POINTS };

typedef struct block_step {
    dn_quantized_step quantized;
    dn_quant_columns layout; // the part that all columns share
    size_t depth;
    bool is_direct;
    size_t scales_at, zeros_at, epilogue_at; // in scratch, after the panels or the arranged row
} block_step;

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    (void)plan, (void)arena;
    dn_quantized_prepare((dn_quantized_step *)step);
    return true;
}

static bool bind(dn_step *step) {
    block_step *p = (block_step *)step;
    const dn_kernel *kernel = step->kernel;
    size_t size = (size_t)kernel->quantization.block_size, bits = (size_t)kernel->quantization.bits;
    p->depth = (size_t)dn_dim_now(kernel->inputs[X].shape.dims[kernel->space.rank - 1]);
    p->layout = (dn_quant_columns){.blocks = dn_divide_up(p->depth, size), .size = size, .bits = bits};
    size_t padded = p->layout.blocks * size;
    if (padded > DN_MAX_BYTES / (64 * DN_PANEL) || !dn_quantized_measure(&p->quantized, 1)) return false;

    p->is_direct = p->quantized.rows <= MAX_DIRECT_ROWS && dn_can_multiply_quants(size, bits);
    size_t max_columns = p->is_direct
                             ? DN_MIN(PANEL_BYTES / sizeof(float) / p->layout.blocks, MAX_DIRECT_COLUMNS)
                             : PANEL_BYTES / sizeof(float) / padded;
    size_t epilogue_bytes = dn_quantized_cut(&p->quantized, max_columns, (double)padded / 4);
    size_t table = dn_round_up(p->quantized.column_block * p->layout.blocks * sizeof(float), DN_ALIGNMENT);
    p->scales_at = dn_round_up(p->is_direct ? dn_arranged_bytes(padded)
                                            : p->quantized.column_block * padded * sizeof(float),
                               DN_ALIGNMENT);
    p->zeros_at = p->scales_at + table;
    p->epilogue_at = p->zeros_at + table;
    step->scratch_bytes = p->epilogue_at + epilogue_bytes;
    return true;
}

// The region's part of an input with a real for each block, as float32.
static const float *read_reals(const dn_access *input, dn_region region, size_t blocks, float *room) {
    const void *first = dn_access_at(input, (ptrdiff_t)(region.column * blocks));
    if (input->type == DN_FLOAT32) return first;
    dn_load_block(input->type, room, first, (dn_block){1, region.columns * blocks, 0, 1});
    return room;
}

static void read_zero_points(const dn_step *step, dn_region region, dn_quant_columns *w, float *room) {
    w->zero_points = room;
    if (step->kernel->input_count == ZERO_POINTS) {
        for (size_t i = 0; i < w->blocks; i++) room[i] = (float)(1 << (w->bits - 1));
        return;
    }
    const dn_access *input = &step->inputs[ZERO_POINTS];
    w->zero_stride = w->blocks;
    if (input->type != DN_UINT8) {
        w->zero_points = read_reals(input, region, w->blocks, room);
        return;
    }
    size_t length = dn_divide_up(w->blocks * w->bits, 8), mask = (1U << w->bits) - 1;
    const uint8_t *bytes = dn_access_at(input, (ptrdiff_t)(region.column * length));
    for (size_t column = 0; column < region.columns; column++, bytes += length)
        for (size_t bit = 0; bit < w->blocks * w->bits; bit += w->bits)
            *room++ = (float)(int)(bytes[bit / 8] >> bit % 8 & mask);
}

static dn_quant_columns columns_of(const block_step *p, dn_region region, uint8_t *scratch) {
    const dn_step *step = &p->quantized.step;
    dn_quant_columns w = p->layout;
    w.count = region.columns;
    w.quants =
        dn_access_at(&step->inputs[QUANTS], (ptrdiff_t)(region.column * w.blocks * (w.size * w.bits / 8)));
    w.scales = read_reals(&step->inputs[SCALES], region, w.blocks, (float *)(scratch + p->scales_at));
    read_zero_points(step, region, &w, (float *)(scratch + p->zeros_at));
    return w;
}

static void task(const void *context, size_t index, int thread) {
    const block_step *p = context;
    const dn_step *step = &p->quantized.step;
    uint8_t *scratch = dn_scratch(step, thread);
    float *work = (float *)scratch;
    dn_region region = dn_quantized_region(&p->quantized, index);
    dn_quant_columns w = columns_of(p, region, scratch);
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
