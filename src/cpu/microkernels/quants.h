// The microkernels for weights that are quantised in blocks. They read the quants where the file put them.
#ifndef DN_CPU_MICROKERNELS_QUANTS_H
#define DN_CPU_MICROKERNELS_QUANTS_H

#include "cpu/microkernels/tiles.h"

// Some columns, each of which is `blocks` of `size` quants.
typedef struct dn_quant_columns {
    size_t count, blocks, size, bits;
    const uint8_t *quants;
    const float *scales;      // [count][blocks]
    const float *zero_points; // likewise, but the columns are `zero_stride` apart
    size_t zero_stride;
} dn_quant_columns;

// Writes them as panels for dn_multiply_tile, of blocks * size rows.
void dn_decode_panels(const dn_quant_columns *w, float *panels);

// The same for their transpose: panels of w->count rows, which take `width` elements of each column from
// `start`. Both are whole panels.
void dn_decode_transposed_panels(const dn_quant_columns *w, size_t start, size_t width, float *panels);

// Makes the first row of a tile from sums that are in memory, padded to whole panels.
void dn_finish_row(const float *sums, const dn_tile *tile);

// A row by the quants themselves, which needs blocks of whole vectors. The row is first arranged to meet the
// quants in the order in which they come out of a vector.
static inline bool dn_can_multiply_quants(size_t size, size_t bits) {
    return bits >= 4 && size * bits % 128 == 0;
}
static inline size_t dn_arranged_bytes(size_t padded_depth) {
    return padded_depth * 5 / 4 * sizeof(float);
}
void dn_arrange_row(const dn_quant_columns *w, const float *row, size_t depth, float *arranged);

// Makes the first row of a tile.
void dn_multiply_quants(const dn_quant_columns *w, const float *arranged, const dn_tile *tile);

#endif
