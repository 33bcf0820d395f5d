// What operators on quantised tensors share.
#ifndef DN_OPS_FAMILIES_QUANTIZATION_H
#define DN_OPS_FAMILIES_QUANTIZATION_H

#include "ops/op.h"

// Reals held as (quants - zero_point) * scale. The zero point may be NULL.
typedef struct dn_quantity {
    dn_value quants, scale, zero_point;
} dn_quantity;

// The integer nearest to a number of steps, plus the zero point, saturated.
dn_value dn_quantized(dn_value steps, dn_value zero_point, dn_type type);

// As uint8, over the range of x and zero.
dn_quantity dn_quantize_dynamically(dn_value x);

// Whether x is a DequantizeLinear of bytes into float32 that a product could take as they are. Its parameters
// must be scalars, or vectors along `axis` unless that is negative.
bool dn_find_quantity(dn_value x, int axis, dn_quantity *q);

// The real matrix product, summed exactly. The scales broadcast against it. A vector of zero points is by a's
// rows, or by b's columns.
dn_value dn_scaled_product(dn_op *op, dn_quantity a, dn_quantity b);

// The node's convolution of x [N, C, spatial...] by w [M, C / group, kernel...], each less its zero point.
// x's is a scalar, and w's a scalar or [M]. They and `bias` [M] may be NULL.
dn_value dn_convolve_integers(dn_op *op, dn_value x, dn_value x_zero, dn_value w, dn_value w_zero,
                              dn_value bias);

#endif
