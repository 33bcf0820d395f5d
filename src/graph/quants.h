// Products of quantised values. Each is a matmul or convolution with a `quantization` where the graph has
// `keeps_quants` and a kernel suits, and otherwise a formula over plain primitives.
#ifndef DN_GRAPH_QUANTS_H
#define DN_GRAPH_QUANTS_H

#include "graph/formulas.h"

// x - zero_point, in x's compute type. Here and below, a zero point may be NULL.
dn_value dn_centred(dn_value x, dn_value zero_point);

// dn_matmul and dn_conv of centred operands, which for integers is exact. Zero points broadcast to their
// operands, and padding stands for the zero point. A convolution's are a scalar, and one for each filter.
dn_value dn_integer_matmul(dn_value a, dn_value a_zero, dn_value b, dn_value b_zero);
dn_value dn_integer_conv(dn_value x, dn_value x_zero, dn_value weights, dn_value weight_zero,
                         const dn_window *window, dn_shape output);

// The first `count` quants of 2, 4 or 8 bits in each row of bytes, low bits first, as int32.
dn_value dn_unpack_quants(dn_value bytes, int bits, dn_dim count);

// A matrix whose columns are cut into blocks. An element is (code - zero point) * scale.
typedef struct dn_blocks {
    dn_value quants;      // uint8 [columns, blocks * size * bits / 8]
    dn_value scales;      // [columns, blocks]
    dn_value zero_points; // packed as the quants are, or reals as the scales; NULL for the middle value
    int bits, size;
    bool may_round_activations; // as the model says; a gradient or an exact graph overrules it
} dn_blocks;

// Whether a block is whole units of so many bits, as kernels read it.
static inline bool dn_blocks_fill(int size, int bits, int unit) {
    return (int64_t)size * bits % unit == 0;
}

// The weight or input that x only reshapes, which a kernel can read where it lies; or NULL.
dn_value dn_stored_source(dn_value x);

// a [..., M, K] by the first K rows of b.
dn_value dn_block_matmul(dn_value a, const dn_blocks *b);

#endif
