#include "cpu/microkernels/tiles.h"

#include "cpu/microkernels/combine.h"
#include "cpu/microkernels/finish.h"

#define ROWS DN_TILE_ROWS

// From memory, since V8 would build a constant afresh at each use.
DN_INLINE vbits high_halves(void) {
    static const volatile uint32_t MASK = 0xffff0000;
    return (vbits){0} + MASK;
}

DN_INLINE pair load_bfloat16(const float *from, vbits high) {
    vbits both = (vbits)vload(from);
    return (pair){(vfloat)(both << 16), (vfloat)(both & high)};
}

void dn_bfloat16_panels(float *bfloat16, const float *panels, size_t depth) {
    for (size_t k = 0; k < depth; k++) {
        pair w = load_pair(panels + k * DN_PANEL);
        vstore(bfloat16 + k * DN_LANES, (vfloat)((vbits)w.low >> 16 | (vbits)w.high));
    }
}

void dn_widen_panels(float *panels, const float *bfloat16, size_t depth) {
    vbits high = high_halves();
    for (size_t k = 0; k < depth; k++)
        store_pair(panels + k * DN_PANEL, load_bfloat16(bfloat16 + k * DN_LANES, high));
}

// Adds one tap to the sums of `rows` by `width` panels, which lie `gap` floats apart. Both counts are
// constants. The pointers move once in several steps, and leaving after any step also stops the compiler from
// merging the steps, which would need more registers than there are.
DN_INLINE void multiply_tap(const dn_tap *tap, size_t rows, size_t width, const float *panel, size_t gap,
                            const float *ahead, pair *sums, bool is_bfloat16) {
    const size_t line = is_bfloat16 ? DN_LANES : DN_PANEL;
    vbits high = is_bfloat16 ? high_halves() : (vbits){0};
    const size_t steps = rows >= 4 ? DN_UNROLLED_STEPS : 1;
    const float *inputs[ROWS], *weights = panel + tap->start * line;
    EACH_ROW (r, rows) inputs[r] = tap->rows[r];
#pragma GCC unroll 1
    for (size_t left = tap->depth; true; left -= steps) {
        if (steps > 1) dn_prefetch(ahead);
        EACH_ROW (k, steps) {
            EACH_ROW (p, width) {
                const float *from = weights + k * line + p * gap;
                pair w = is_bfloat16 ? load_bfloat16(from, high) : load_pair(from), *sum = sums + p * rows;
                EACH_ROW (r, rows) {
                    vfloat x = vsplat(inputs[r][k]);
                    sum[r] = (pair){vmadd(x, w.low, sum[r].low), vmadd(x, w.high, sum[r].high)};
                }
            }
            if (left == k + 1) return;
        }
        weights = dn_advance(weights, steps * line);
        if (steps > 1) ahead = dn_advance(ahead, steps * DN_PANEL / DN_AHEAD_SHARE);
        EACH_ROW (r, rows) inputs[r] = dn_advance(inputs[r], steps);
    }
}

// Panel number `first`, and each `spacing` after it up to `width` in all.
DN_INLINE void multiply_panels(const dn_tile *tile, size_t rows, size_t width, size_t first, size_t spacing,
                               bool is_bfloat16) {
    pair sums[ROWS]; // [panel][row]
    const float *panel = tile->panels + first * tile->panel_size;
    const float *ahead = tile->ahead ? tile->ahead : tile->panels;
    EACH_ROW (i, rows * width) sums[i] = (pair){vsplat(0), vsplat(0)};
    for (const dn_tap *tap = tile->taps, *end = tap + tile->tap_count; tap != end; tap++)
        multiply_tap(tap, rows, width, panel, spacing * tile->panel_size,
                     ahead + (first * tile->panel_size + tap->start * DN_PANEL) / DN_AHEAD_SHARE, sums,
                     is_bfloat16);
    EACH_ROW (p, width) finish(tile, rows, (first + p * spacing) * DN_PANEL, sums + p * rows, true);
}

// A thin tile takes several panels at once, which gives the multipliers enough independent sums. Memory is
// then the limit, so the panels are far apart: each goes on where the last ended, and is fetched ahead.
DN_INLINE void multiply(const dn_tile *tile, size_t rows, bool is_bfloat16) {
    size_t width = rows == 1   ? 4
                   : rows == 2 ? 2
                               : 1,
           rounds = width > 1 ? tile->columns / DN_PANEL / width : 0;
    for (size_t i = 0; i < rounds; i++) multiply_panels(tile, rows, width, i, rounds, is_bfloat16);
    for (size_t i = rounds * width; i * DN_PANEL < tile->columns; i++)
        multiply_panels(tile, rows, 1, i, 0, is_bfloat16);
}

#define MULTIPLY(rows)                                                                                       \
    static __attribute__((noinline)) void multiply_##rows(const dn_tile *tile) {                             \
        multiply(tile, (rows) < ROWS ? (rows) : ROWS, false);                                                \
    }
MULTIPLY(1)
MULTIPLY(2)
MULTIPLY(3)
MULTIPLY(4)
MULTIPLY(5)
MULTIPLY(6)
MULTIPLY(7)
MULTIPLY(8)

void dn_multiply_tile(const dn_tile *tile) {
    size_t rows = tile->rows;
    if (ROWS >= 8 && rows == 8) multiply_8(tile);
    if (ROWS >= 7 && rows == 7) multiply_7(tile);
    if (ROWS >= 6 && rows == 6) multiply_6(tile);
    if (ROWS >= 5 && rows == 5) multiply_5(tile);
    if (ROWS >= 4 && rows == 4) multiply_4(tile);
    if (ROWS >= 3 && rows == 3) multiply_3(tile);
    if (rows == 2) multiply_2(tile);
    if (rows == 1) multiply_1(tile);
}

void dn_multiply_bfloat16_tile(const dn_tile *tile) {
    if (tile->rows == 1)
        multiply(tile, 1, true);
    else
        multiply(tile, 2, true);
}

DN_INLINE void by_column(const dn_tile *tile, combining how) {
    vfloat first = nothing_combined(how);
    for (size_t column = 0; column < tile->columns; column += DN_PANEL) {
        ptrdiff_t left = (ptrdiff_t)(tile->columns - column);
        pair sums[ROWS], w = {first, first};
        EACH_ROW (r, ROWS) sums[r] = (pair){first, first};
        for (const dn_tap *tap = tile->taps, *end = tap + tile->tap_count; tap != end; tap++) {
            if (how == WEIGHTED)
                w = load_pair(tile->panels + column / DN_PANEL * tile->panel_size + tap->start * DN_PANEL);
            EACH_ROW (r, ROWS) {
                const float *x = tap->rows[r] + column;
                sums[r].low = combine(how, sums[r].low, vload_first(x, left), w.low);
                sums[r].high = combine(how, sums[r].high, vload_first(x + DN_LANES, left - DN_LANES), w.high);
            }
        }
        finish(tile, ROWS, column, sums, tile->rows == ROWS);
    }
}

void dn_depthwise_tile(const dn_tile *tile) {
    by_column(tile, WEIGHTED);
}
void dn_sum_tile(const dn_tile *tile) {
    by_column(tile, SUMMED);
}
void dn_max_tile(const dn_tile *tile) {
    by_column(tile, LARGEST);
}
