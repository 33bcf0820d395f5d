// How a matmul or convolution sees its weights.
#include "cpu/kernels/weights.h"

static dn_span span_of(const dn_view *view, int axis) {
    return (dn_span){(ptrdiff_t)dn_dim_now(view->shape.dims[axis]),
                     (ptrdiff_t)dn_dim_now(view->strides[axis])};
}

bool dn_is_depthwise(const dn_kernel *kernel) {
    const dn_dim *sizes = kernel->inputs[1].shape.dims;
    return kernel->kind == DN_KERNEL_CONV && dn_dim_is(sizes[1], 1) && dn_dim_is(sizes[2], 1) &&
           !dn_dim_is(sizes[0], 1);
}

bool dn_is_wide_product(const dn_kernel *kernel) {
    return kernel->quantization.format == DN_QUANT_NONE && kernel->accumulator_type != DN_FLOAT32;
}

bool dn_has_batched_weights(const dn_kernel *kernel) {
    for (int axis = 0; kernel->kind == DN_KERNEL_MATMUL && axis < kernel->space.rank - 2; axis++)
        if (!dn_dim_is(kernel->inputs[1].strides[axis], 0)) return true;
    return false;
}

bool dn_packs_input(const dn_plan *plan, const dn_kernel *kernel, int input) {
    if (input != 1 || dn_is_wide_product(kernel) || kernel->quantization.format == DN_QUANT_BLOCKS ||
        (kernel->kind != DN_KERNEL_MATMUL && kernel->kind != DN_KERNEL_CONV))
        return false;
    const dn_view *weights = &kernel->inputs[1];
    for (int axis = kernel->kind == DN_KERNEL_MATMUL ? weights->shape.rank - 2 : 0;
         axis < weights->shape.rank; axis++)
        if (!dn_is_fixed(weights->shape.dims[axis]) || !dn_is_fixed(weights->strides[axis])) return false;
    return dn_may_pack(plan, dn_buffer_of(plan, weights)) && dn_is_fixed(weights->offset) &&
           dn_dim_is(weights->advance, 0) && !dn_has_batched_weights(kernel);
}

dn_weight_layout dn_weight_layout_of(const dn_kernel *kernel) {
    const dn_view *w = &kernel->inputs[1];
    int rank = w->shape.rank;
    dn_weight_layout layout = {(ptrdiff_t)dn_dim_now(w->offset), {1}, {1}, {{1}, {1}, {1}, {1}}};
    dn_span *depth_end = layout.depth + DN_DEPTH_AXES;
    if (kernel->kind == DN_KERNEL_MATMUL) {
        layout.columns = span_of(w, rank - 1);
        depth_end[-1] = span_of(w, rank - 2);
        return layout;
    }
    // Depth runs over the taps, then the channels.
    if (dn_is_depthwise(kernel)) {
        layout.columns = span_of(w, 0);
    } else {
        layout.groups = span_of(w, 0);
        layout.columns = span_of(w, 1);
        *--depth_end = span_of(w, 2);
    }
    for (int axis = rank - 1; axis >= 3; axis--) *--depth_end = span_of(w, axis);
    return layout;
}
