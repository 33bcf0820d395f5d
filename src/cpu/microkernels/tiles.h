// The microkernels of matmul, convolution and pooling. A tile is a few output rows (pixels) by any number of
// columns (channels). Its inputs are reached through pointers, one for each row and tap, so a convolution
// needs no copy of its patches.
#ifndef DN_CPU_MICROKERNELS_TILES_H
#define DN_CPU_MICROKERNELS_TILES_H

#include <stdbool.h>
#include <stddef.h>

#include "base/heap.h"
#include "cpu/microkernels/simd.h"

// Weights are packed in panels of [depth][DN_PANEL], padded with zeros to whole panels.
#define DN_PANEL ((size_t)2 * DN_LANES)

// While some panels are in use, this many tiles fetch the next ones from memory.
#define DN_AHEAD_SHARE 8

// A run of `depth` inputs for each row, which meets the panel from depth `start`.
typedef struct dn_tap {
    const float *rows[DN_TILE_ROWS];
    size_t start, depth;
} dn_tap;

// out = clamp(sum * scale + shift + residual, low, high). Inputs may be read up to the end of the last panel;
// the outputs are written exactly.
typedef struct dn_tile {
    size_t rows, columns;
    const dn_tap *taps;
    size_t tap_count;
    const float *panels;
    size_t panel_size;  // from one to the next
    const float *ahead; // if set, weights to fetch meanwhile: one for every DN_AHEAD_SHARE in the panels

    const float *scale, *shift; // by column; with no scale the sums are stored as they are
    bool has_residual;
    const float *residual[DN_TILE_ROWS];
    float low, high;
    float *out[DN_TILE_ROWS];
} dn_tile;

// How many of the rows that are left to take next. Two middling tiles are quicker than a full one and a thin
// one.
static inline size_t dn_next_tile_rows(size_t left) {
    return left <= DN_TILE_ROWS ? left : left < DN_TILE_ROWS * 3 / 2 ? (left + 1) / 2 : DN_TILE_ROWS;
}

// Sets `ahead` for the tile that is `number` among those that use its panels. `next` has as many, or is NULL.
static inline void dn_look_ahead(dn_tile *tile, const float *next, size_t number) {
    size_t share = dn_divide_up(tile->columns, DN_PANEL) * tile->panel_size / DN_AHEAD_SHARE;
    tile->ahead = next && number < DN_AHEAD_SHARE ? next + number * share : NULL;
}

// sum[r][c] = taps' rows[r][k] * panel[start + k][c], over each tap and its depth
void dn_multiply_tile(const dn_tile *tile);

// A bfloat16 panel is [depth][DN_LANES] words. Each has the high half of a column of the first vector, and
// above it that of the second. The tile takes bfloat16 panels, and one or two rows.
void dn_multiply_bfloat16_tile(const dn_tile *tile);
void dn_bfloat16_panels(float *bfloat16, const float *panels, size_t depth);
void dn_widen_panels(float *panels, const float *bfloat16, size_t depth);

// In these each column has an input of its own, rows[r][c]. Every tap has pointers for all DN_TILE_ROWS rows.
void dn_depthwise_tile(const dn_tile *tile); // sum[r][c] = rows[r][c] * panel[start][c], over the taps
void dn_sum_tile(const dn_tile *tile);
void dn_max_tile(const dn_tile *tile);

#endif
