// Many float32 models were trained or stored as bfloat16, so the low half of each weight is zero. Their
// panels leave those halves out. No result changes by a bit, and a matrix by a vector, which waits on memory,
// takes little more than half the time.
#ifndef DN_CPU_KERNELS_BFLOAT16_H
#define DN_CPU_KERNELS_BFLOAT16_H

#include "cpu/kernels/packing.h"

// A matmul's constant as bfloat16 panels (see cpu/microkernels/tiles.h), which the tensor keeps. NULL if it
// is not suited.
const float *dn_bfloat16_weights(dn_tensor *tensor, const dn_weight_layout *layout, dn_error *error);

#endif
