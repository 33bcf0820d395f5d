// The attributes that convolutions and pools share: kernel_shape, strides, dilations, pads, auto_pad,
// ceil_mode, output_padding and output_shape.
#ifndef DN_OPS_FAMILIES_WINDOW_H
#define DN_OPS_FAMILIES_WINDOW_H

#include "ops/op.h"

// A window, and where it goes over one input.
typedef struct dn_sliding {
    dn_window window;
    dn_shape output; // spatial axes only, as is `padded`
    dn_shape padded; // the input with its padding at both ends
    int64_t taps;
    bool may_overhang; // the last window may reach past the padding
} dn_sliding;

// A `check` for any operator with a window.
int dn_check_window(dn_op *op);

// The attribute kernel_shape.
dn_shape dn_read_kernel(dn_op *op);

// `input` and `kernel` have the spatial axes only. False on failure.
bool dn_read_window(dn_op *op, dn_shape input, dn_shape kernel, dn_sliding *sliding);
bool dn_read_transposed_window(dn_op *op, dn_shape input, dn_shape kernel, dn_sliding *sliding);

#endif
