// The microkernels of products of 8-bit integers. A word holds four neighbours along the depth.
#ifndef DN_CPU_MICROKERNELS_DOTS_H
#define DN_CPU_MICROKERNELS_DOTS_H

#include "base/heap.h"
#include "cpu/microkernels/tiles.h"

// How this processor multiplies bytes exactly. Relaxed SIMD has a dot product of bytes, but promises it only
// for 7 bits: some processors take the eighth as unsigned, some as signed, and some saturate.
typedef enum dn_dot { DN_DOT_WIDENED, DN_DOT_UNSIGNED, DN_DOT_SIGNED } dn_dot;
dn_dot dn_best_dot(void);

// Widened weights take registers from the sums.
static inline size_t dn_dot_rows(dn_dot dot) {
    return dot == DN_DOT_WIDENED ? 4 : DN_TILE_ROWS;
}

// It starts at a multiple of DN_LANES.
typedef struct dn_word_span {
    size_t first, count;
} dn_word_span;

// sum[r][c] = rows[r] . weights[c] + column_terms[c] + row_terms[r] * row_factors[c], wrapping as int32
typedef struct dn_dot_tile {
    dn_tile tile; // for the rows, columns and results. With no scale the sums are stored as integers.
    dn_dot dot;
    size_t words;           // in a row
    uint32_t *rows;         // as dn_stage_row leaves them
    const uint32_t *panels; // signed bytes, as [panel][words][DN_PANEL], `tile.panel_size` words apart
    dn_word_span *spans;    // those that are multiplied
    size_t span_count;
    const uint32_t *column_terms, *row_factors;
    uint32_t row_terms[DN_TILE_ROWS];
} dn_dot_tile;

static inline size_t dn_staged_bytes(size_t words) {
    return dn_round_up(words, DN_LANES) * 2 * DN_TILE_ROWS * sizeof(uint32_t);
}

// Readies row r from `count` bytes, each of which is unsigned once XORed with `flip`, and gives their sum.
// The tile then sees each as less by dn_dot_offset.
uint32_t dn_stage_row(const dn_dot_tile *t, size_t r, const uint8_t *bytes, size_t count, uint8_t flip,
                      uint32_t zero_point);

static inline uint32_t dn_dot_offset(dn_dot dot, uint32_t zero_point) {
    return dot == DN_DOT_WIDENED ? zero_point : dot == DN_DOT_SIGNED ? 128 : 0;
}

// Once all rows are staged, sets spans that leave out where the tile sees only zeros, such as padding.
void dn_skip_zeros(dn_dot_tile *t);

void dn_multiply_dot_tile(const dn_dot_tile *t);

#endif
