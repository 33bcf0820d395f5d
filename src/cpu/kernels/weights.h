// How a matmul or convolution sees its weights.
#ifndef DN_CPU_KERNELS_WEIGHTS_H
#define DN_CPU_KERNELS_WEIGHTS_H

#include "plan/plan.h"

#define DN_DEPTH_AXES 4

typedef struct dn_span {
    ptrdiff_t size, stride;
} dn_span;

// Where the elements of [groups][depth...][columns] lie. They are packed as
// [groups][panels][depth][DN_PANEL].
typedef struct dn_weight_layout {
    ptrdiff_t offset;
    dn_span groups, columns, depth[DN_DEPTH_AXES];
} dn_weight_layout;

dn_weight_layout dn_weight_layout_of(const dn_kernel *kernel); // at the present sizes

bool dn_is_depthwise(const dn_kernel *kernel);
bool dn_is_wide_product(const dn_kernel *kernel); // of int32, int64 or float64
bool dn_has_batched_weights(const dn_kernel *kernel);

// Whether a step reads a constant input only through a packed form of it.
bool dn_packs_input(const dn_plan *plan, const dn_kernel *kernel, int input);

#endif
