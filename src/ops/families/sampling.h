// Reading an array between its elements.
#ifndef DN_OPS_FAMILIES_SAMPLING_H
#define DN_OPS_FAMILIES_SAMPLING_H

#include "ops/operands.h"

// Each is also how many elements it reaches on either side.
typedef enum dn_interpolation { DN_NEAREST, DN_LINEAR, DN_CUBIC } dn_interpolation;

// What lies outside the array. The mirrors stand at the outer edges of its end elements, or at their centres.
typedef enum dn_outside { DN_ZEROS, DN_BORDER, DN_MIRROR_AT_EDGE, DN_MIRROR_AT_CENTRE } dn_outside;

// The elements that a position draws on, along one axis.
typedef struct dn_taps {
    dn_dim size; // of the axis
    int count;
    struct {
        dn_value index;  // int32
        dn_value weight; // NULL for 1
        dn_value inside; // NULL for true
    } at[4];
} dn_taps;

// The `mode` attribute of the operators that interpolate.
dn_interpolation dn_attr_interpolation(dn_op *op, const char *fallback);

// Keys' cubic has the parameter `a`.
dn_value dn_tap_weight(dn_interpolation kind, dn_value distance, double a);

dn_value dn_is_inside(dn_value index, dn_dim size);
dn_taps dn_taps_around(dn_value position, dn_dim size, dn_interpolation kind, dn_outside outside);

// Combines every weighted choice of one tap from each of `count` axes, which are merged in data's `axis`.
// The taps broadcast against data as dn_gather's indices do.
dn_value dn_sample(dn_scalar_op combine, dn_value data, int axis, int count, const dn_taps *taps);

// An interpolated x, back in its own type. Integers round and saturate.
dn_value dn_round_to(dn_value x, dn_type type);

#endif
