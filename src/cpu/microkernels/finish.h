// The last step of every microkernel: from a panel of sums in registers to the tile's outputs.
#ifndef DN_CPU_MICROKERNELS_FINISH_H
#define DN_CPU_MICROKERNELS_FINISH_H

#include "base/error.h"
#include "cpu/microkernels/tiles.h"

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
        ptrdiff_t left = (ptrdiff_t)(tile->columns - column);
        EACH_ROW (r, rows) {
            sums[r].low += vload_first(tile->residual[r] + column, left);
            sums[r].high += vload_first(tile->residual[r] + column + DN_LANES, left - DN_LANES);
        }
    }
    if (tile->low > -INFINITY || tile->high < INFINITY) {
        vfloat low = vsplat(tile->low), high = vsplat(tile->high);
        EACH_ROW (r, rows) {
            sums[r].low = vclamp_above(vclamp_below(sums[r].low, low), high);
            sums[r].high = vclamp_above(vclamp_below(sums[r].high, low), high);
        }
    }
}

DN_INLINE void finish(const dn_tile *tile, size_t rows, size_t column, pair *sums, bool is_full) {
    if (tile->scale) adjust(tile, rows, column, sums);
    if (is_full && column + DN_PANEL <= tile->columns) {
        EACH_ROW (r, rows) store_pair(tile->out[r] + column, sums[r]);
    } else {
        float spilled[DN_TILE_ROWS * DN_PANEL];
        EACH_ROW (r, rows) store_pair(spilled + r * DN_PANEL, sums[r]);
        store_ragged(tile, column, spilled);
    }
}

#endif
