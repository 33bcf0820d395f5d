#include "cpu/kernels/quant_columns.h"

#include "cpu/microkernels/strips.h"

enum { X, QUANTS, SCALES, ZERO_POINTS };

// The columns' part of an input with a real for each block.
static const float *read_reals(const dn_access *input, size_t first, const dn_quant_columns *w, float *room) {
    const void *start = dn_access_at(input, (ptrdiff_t)(first * w->blocks));
    if (input->type == DN_FLOAT32) return start;
    dn_load_block(input->type, room, start, (dn_block){1, w->count * w->blocks, 0, 1});
    return room;
}

static void read_zero_points(const dn_step *step, size_t first, dn_quant_columns *w, float *room) {
    w->zero_points = room;
    if (step->kernel->input_count == ZERO_POINTS) {
        for (size_t i = 0; i < w->blocks; i++) room[i] = (float)(1 << (w->bits - 1));
        return;
    }
    const dn_access *input = &step->inputs[ZERO_POINTS];
    w->zero_stride = w->blocks;
    if (input->type != DN_UINT8) {
        w->zero_points = read_reals(input, first, w, room);
        return;
    }
    size_t length = dn_divide_up(w->blocks * w->bits, 8), mask = (1U << w->bits) - 1;
    const uint8_t *bytes = dn_access_at(input, (ptrdiff_t)(first * length));
    for (size_t column = 0; column < w->count; column++, bytes += length)
        for (size_t bit = 0; bit < w->blocks * w->bits; bit += w->bits)
            *room++ = (float)(int)(bytes[bit / 8] >> bit % 8 & mask);
}

dn_quant_columns dn_read_quant_columns(const dn_step *step, dn_quant_columns layout, size_t first,
                                       size_t count, void *scratch) {
    dn_quant_columns w = layout;
    w.count = count;
    w.quants = dn_access_at(&step->inputs[QUANTS], (ptrdiff_t)(first * w.blocks * (w.size * w.bits / 8)));
    w.scales = read_reals(&step->inputs[SCALES], first, &w, scratch);
    read_zero_points(step, first, &w, (float *)scratch + count * w.blocks);
    return w;
}
