// The microkernels for 4-bit weights by activations that are rounded to 8 bits. The weights fit the 7-bit
// operand of a dot product, so no processor saturates, and the sums of a unit are exact.
#ifndef DN_CPU_MICROKERNELS_NIBBLES_H
#define DN_CPU_MICROKERNELS_NIBBLES_H

#include "cpu/microkernels/dots.h"
#include "cpu/microkernels/quants.h"

#define DN_UNIT_DEPTH 32
#define DN_NIBBLE_ROWS 4

// So many neighbouring activations, with a scale of their own. A byte of weights has an even element in its
// low bits and an odd one in its high bits, so the even activations come first, and then the odd ones.
typedef struct dn_rounded_unit {
    uint32_t words[DN_UNIT_DEPTH / 4];
    float scale;
    float negated_sum; // of the rounded activations, for the weights' zero point
} dn_rounded_unit;

// Fills `units`, which lie `stride` apart, and pads the last with zeros.
void dn_round_row(const float *row, size_t depth, dn_rounded_unit *units, size_t count, size_t stride);

// A unit of a panel has the weights a byte each, in the order of the activations.
typedef struct dn_nibble_unit {
    uint32_t words[DN_UNIT_DEPTH / 4][DN_PANEL];
    float scales[DN_PANEL], zero_points[DN_PANEL];
} dn_nibble_unit;

static inline size_t dn_unit_count(const dn_quant_columns *w) {
    return w->blocks * w->size / DN_UNIT_DEPTH;
}

// As [panels][units].
void dn_widen_nibbles(const dn_quant_columns *w, dn_nibble_unit *panels);

// A tile of up to DN_NIBBLE_ROWS rows, which are [units][DN_NIBBLE_ROWS].
void dn_multiply_nibble_tile(dn_dot dot, const dn_rounded_unit *rows, const dn_nibble_unit *panels,
                             size_t units, const dn_tile *tile);

// The first row of a tile, from the weights where they lie. The row's units are DN_NIBBLE_ROWS apart.
void dn_multiply_nibbles(dn_dot dot, const dn_rounded_unit *row, const dn_quant_columns *w,
                         const dn_tile *tile);

#endif
