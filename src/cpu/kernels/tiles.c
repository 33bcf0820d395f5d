#include "cpu/tiles.h"

#define ROWS DN_TILE_ROWS

typedef struct pair {
    vfloat low, high;
} pair;

DN_INLINE pair load_pair(const float *from) {
    return (pair){vload(from), vload(from + DN_LANES)};
}

DN_INLINE void store_pair(float *to, pair p) {
    vstore(to, p.low);
    vstore(to + DN_LANES, p.high);
}

static __attribute__((noinline)) void store_ragged(const dn_tile *tile, size_t column, const float *sums) {
    for (size_t r = 0; r < tile->rows; r++)
        for (size_t c = 0; c < DN_PANEL && column + c < tile->columns; c++)
            tile->out[r][column + c] = sums[r * DN_PANEL + c];
}

// Each stage takes one vector at a time, as the sums leave only two or three registers free.
DN_INLINE void adjust(const dn_tile *tile, size_t rows, size_t column, pair *sums) {
    vfloat scale = vload(tile->scale + column), shift = vload(tile->shift + column);
    EACH_ROW (r, rows) sums[r].low = vmadd(sums[r].low, scale, shift);
    scale = vload(tile->scale + column + DN_LANES), shift = vload(tile->shift + column + DN_LANES);
    EACH_ROW (r, rows) sums[r].high = vmadd(sums[r].high, scale, shift);
    if (tile->has_residual) {
        EACH_ROW (r, rows) {
            sums[r].low += vload(tile->residual[r] + column);
            sums[r].high += vload(tile->residual[r] + column + DN_LANES);
        }
    }
    if (tile->low > -INFINITY || tile->high < INFINITY) {
        vfloat low = vsplat(tile->low), high = vsplat(tile->high);
        EACH_ROW (r, rows) {
            sums[r].low = vat_most(vat_least(sums[r].low, low), high);
            sums[r].high = vat_most(vat_least(sums[r].high, low), high);
        }
    }
}

DN_INLINE void finish(const dn_tile *tile, size_t rows, size_t column, pair *sums, bool is_full) {
    if (tile->scale) adjust(tile, rows, column, sums);
    if (is_full && column + DN_PANEL <= tile->columns) {
        EACH_ROW (r, rows) store_pair(tile->out[r] + column, sums[r]);
    } else {
        float spilled[ROWS * DN_PANEL];
        EACH_ROW (r, rows) store_pair(spilled + r * DN_PANEL, sums[r]);
        store_ragged(tile, column, spilled);
    }
}

// `rows` by `width` panels at `column`. Both counts are constants.
DN_INLINE void multiply_panels(const dn_tile *tile, size_t rows, size_t width, size_t column,
                               const float *panel) {
    pair sums[ROWS]; // [panel][row]
    size_t panel_size = tile->panel_size;
    EACH_ROW (i, rows * width) sums[i] = (pair){vsplat(0), vsplat(0)};
    for (const dn_tap *tap = tile->taps, *end = tap + tile->tap_count; tap != end; tap++) {
        const float *inputs[ROWS], *weights = panel + tap->start * DN_PANEL;
        EACH_ROW (r, rows) inputs[r] = tap->rows[r];
        size_t k = 0, depth = tap->depth;
#pragma GCC unroll 1
        do {
            EACH_ROW (p, width) {
                pair w = load_pair(weights + p * panel_size), *sum = sums + p * rows;
                EACH_ROW (r, rows) {
                    vfloat x = vsplat(inputs[r][k]);
                    sum[r] = (pair){vmadd(x, w.low, sum[r].low), vmadd(x, w.high, sum[r].high)};
                }
            }
            weights += DN_PANEL;
        } while (++k != depth);
    }
    EACH_ROW (p, width) finish(tile, rows, column + p * DN_PANEL, sums + p * rows, true);
}

// A thin tile takes several panels at once. That gives the multipliers enough independent sums, and memory,
// which is the limit for a matrix by a vector, several streams to fetch.
DN_INLINE void multiply(const dn_tile *tile, size_t rows) {
    const float *panel = tile->panels;
    size_t column = 0, width = rows == 1 ? 4 : rows == 2 ? 2 : 1;
    for (; width > 1 && column + width * DN_PANEL <= tile->columns;
         column += width * DN_PANEL, panel += width * tile->panel_size)
        multiply_panels(tile, rows, width, column, panel);
    for (; column < tile->columns; column += DN_PANEL, panel += tile->panel_size)
        multiply_panels(tile, rows, 1, column, panel);
}

#define MULTIPLY(rows)                                                                                       \
    static __attribute__((noinline)) void multiply_##rows(const dn_tile *tile) {                             \
        multiply(tile, (rows) < ROWS ? (rows) : ROWS);                                                       \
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

typedef enum combining { WEIGHTED, SUMMED, LARGEST } combining;

DN_INLINE vfloat combine(combining how, vfloat sum, vfloat x, vfloat weight) {
    return how == WEIGHTED ? vmadd(x, weight, sum) : how == SUMMED ? sum + x : vmax(sum, x);
}

DN_INLINE void by_column(const dn_tile *tile, combining how) {
    vfloat first = vsplat(how == LARGEST ? -INFINITY : 0);
    for (size_t column = 0; column < tile->columns; column += DN_PANEL) {
        pair sums[ROWS], w = {first, first};
        EACH_ROW (r, ROWS) sums[r] = (pair){first, first};
        for (const dn_tap *tap = tile->taps, *end = tap + tile->tap_count; tap != end; tap++) {
            if (how == WEIGHTED)
                w = load_pair(tile->panels + column / DN_PANEL * tile->panel_size + tap->start * DN_PANEL);
            EACH_ROW (r, ROWS) {
                const float *x = tap->rows[r] + column;
                sums[r].low = combine(how, sums[r].low, vload(x), w.low);
                sums[r].high = combine(how, sums[r].high, vload(x + DN_LANES), w.high);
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
