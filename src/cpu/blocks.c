// Matmul by weights that are quantised in blocks. A row or two meets the codes directly. For more, a task
// decodes its columns into panels, which stay in cache for the float microkernel. Both compute in float32.
#include "cpu/coded.h"
#include "cpu/codes.h"
#include "cpu/strips.h"

enum { PANEL_BYTES = 128 * 1024, MOST_DIRECT_ROWS = 2, MOST_DIRECT_COLUMNS = 2048 };
enum { X, CODES, SCALES, ZERO_POINTS };

typedef struct block_step {
    dn_coded_step coded;
    dn_code_columns form; // the part that all columns share
    size_t depth;
    bool is_direct;
    size_t scales_at, zeros_at, epilogue_at; // in scratch, after the panels or the arranged row
} block_step;

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    (void)plan, (void)arena;
    dn_coded_prepare((dn_coded_step *)step);
    return true;
}

static bool bind(dn_step *step) {
    block_step *p = (block_step *)step;
    const dn_kernel *kernel = step->kernel;
    size_t size = (size_t)kernel->quantization.block_size, bits = (size_t)kernel->quantization.bits;
    p->depth = (size_t)dn_dim_now(kernel->inputs[X].shape.dims[kernel->space.rank - 1]);
    p->form = (dn_code_columns){.blocks = dn_divide_up(p->depth, size), .size = size, .bits = bits};
    size_t padded = p->form.blocks * size;
    if (padded > DN_MAX_BYTES / (64 * DN_PANEL) || !dn_coded_measure(&p->coded, 1)) return false;

    p->is_direct = p->coded.rows <= MOST_DIRECT_ROWS && dn_can_multiply_codes(size, bits);
    size_t most_columns = p->is_direct
                              ? DN_LEAST(PANEL_BYTES / sizeof(float) / p->form.blocks, MOST_DIRECT_COLUMNS)
                              : PANEL_BYTES / sizeof(float) / padded;
    size_t epilogue_bytes = dn_coded_cut(&p->coded, most_columns, (double)padded / 4);
    size_t table = dn_round_up(p->coded.column_block * p->form.blocks * sizeof(float), DN_ALIGNMENT);
    p->scales_at =
        dn_round_up(p->is_direct ? dn_arranged_bytes(padded) : p->coded.column_block * padded * sizeof(float),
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

static void read_zero_points(const dn_step *step, dn_region region, dn_code_columns *w, float *room) {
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

static dn_code_columns columns_of(const block_step *p, dn_region region, uint8_t *scratch) {
    const dn_step *step = &p->coded.step;
    dn_code_columns w = p->form;
    w.count = region.columns;
    w.codes =
        dn_access_at(&step->inputs[CODES], (ptrdiff_t)(region.column * w.blocks * (w.size * w.bits / 8)));
    w.scales = read_reals(&step->inputs[SCALES], region, w.blocks, (float *)(scratch + p->scales_at));
    read_zero_points(step, region, &w, (float *)(scratch + p->zeros_at));
    return w;
}

static void task(const void *context, size_t index, int thread) {
    const block_step *p = context;
    const dn_step *step = &p->coded.step;
    uint8_t *scratch = dn_scratch(step, thread);
    float *work = (float *)scratch;
    dn_region region = dn_coded_region(&p->coded, index);
    dn_code_columns w = columns_of(p, region, scratch);
    if (!p->is_direct && step->run->scratch_holds[thread] != region.column + 1) dn_decode_panels(&w, work);
    step->run->scratch_holds[thread] = region.column + 1;

    dn_tap tap = {.depth = p->depth};
    dn_tile tile = {.taps = &tap, .tap_count = 1, .panels = work, .panel_size = w.blocks * w.size * DN_PANEL};
    dn_finisher finisher =
        dn_finisher_begin(step, &p->coded.epilogue, region, scratch + p->epilogue_at, &tile);
    for (size_t row = region.row, end = row + region.rows; row < end; row += tile.rows) {
        tile.rows = p->is_direct ? 1 : dn_next_tile_rows(end - row);
        for (size_t r = 0; r < tile.rows; r++) {
            dn_finisher_aim(&finisher, &tile, r, row + r);
            tap.rows[r] = dn_coded_row(&p->coded, row + r);
        }
        if (p->is_direct) {
            dn_arrange_row(&w, tap.rows[0], p->depth, work);
            dn_multiply_codes(&w, work, &tile);
        } else {
            dn_multiply_tile(&tile);
        }
    }
    dn_finisher_end(&finisher);
}

const dn_method dn_block_method = {sizeof(block_step), prepare, bind, task};
