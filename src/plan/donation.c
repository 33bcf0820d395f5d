// An update or a scatter starts by copying its base. Where the base is an input and the result an output, the
// two can be one buffer, and the copy is left out. That is how a KV cache grows in place.
//
// The plan is right either way. Whether a run may have the input's memory is for its session to say.
#include "plan/planner.h"

static bool reads_input(const dn_plan *plan, const dn_kernel *kernel, int index) {
    for (int i = 0; i < dn_read_view_count(kernel); i++) {
        const dn_buffer *buffer = dn_buffer_of(plan, dn_read_view(kernel, i));
        if (buffer->kind == DN_BUFFER_INPUT && buffer->index == index) return true;
    }
    return false;
}

// Whether it starts at its buffer's first element, with the buffer's own strides.
static bool is_corner(const dn_plan *plan, const dn_view *view) {
    dn_view whole = dn_view_dense(view->buffer, &dn_buffer_of(plan, view)->shape, dn_row_major());
    bool matches =
        dn_dim_is(view->offset, 0) && dn_dim_is(view->advance, 0) && view->shape.rank == whole.shape.rank;
    for (int axis = 0; matches && axis < view->shape.rank; axis++)
        matches =
            dn_dim_is(view->shape.dims[axis], 1) || dn_dim_same(view->strides[axis], whole.strides[axis]);
    return matches;
}

// Whether a view lies after a corner of the same buffer, along the axis on which the corner is short.
static bool lies_past(const dn_plan *plan, const dn_view *view, const dn_view *corner) {
    dn_view whole = dn_view_dense(corner->buffer, &dn_buffer_of(plan, corner)->shape, dn_row_major());
    for (int axis = 0; axis < whole.shape.rank; axis++)
        if (!dn_dim_same(corner->shape.dims[axis], whole.shape.dims[axis]))
            return dn_dim_now(view->offset) >=
                   dn_dim_now(dn_dim_mul(corner->shape.dims[axis], whole.strides[axis]));
    return false;
}

static enum dn_donation judge(const dn_plan *plan, int copy_number, int input) {
    const dn_kernel *copy = plan->kernels.items[copy_number];
    bool is_read_later = false, appends = true;
    for (int k = 0; k < plan->kernels.count; k++) {
        const dn_kernel *kernel = plan->kernels.items[k];
        if (k == copy_number || kernel->kind == DN_KERNEL_REPEAT) continue;
        bool reads = reads_input(plan, kernel, input), writes = kernel->output.buffer == copy->output.buffer;
        if (reads && writes) return DN_NOT_DONATED; // no kernel may read the buffer that it writes
        is_read_later |= reads && k > copy_number;
        appends &= !writes || lies_past(plan, &kernel->output, &copy->output);
    }
    return appends ? DN_APPENDS : is_read_later ? DN_NOT_DONATED : DN_OVERWRITES;
}

static void consider(dn_plan *plan, int copy_number) {
    dn_kernel *copy = plan->kernels.items[copy_number];
    dn_buffer *output = &plan->buffers.items[copy->output.buffer];
    const dn_view *from = copy->operands.count ? copy->operands.items : &copy->output;
    const dn_buffer *input = dn_buffer_of(plan, from);
    bool copies_input_as_it_lies = input->kind == DN_BUFFER_INPUT && output->kind == DN_BUFFER_OUTPUT &&
                                   input->type == output->type && is_corner(plan, from) &&
                                   is_corner(plan, &copy->output);
    enum dn_donation donation =
        copies_input_as_it_lies ? judge(plan, copy_number, input->index) : DN_NOT_DONATED;
    copy->copies_base = donation != DN_NOT_DONATED;
    if (!copy->copies_base) return;
    output->donation = donation;
    output->donor = input->index;
}

void dn_find_donors(dn_plan *plan) {
    for (int k = 0; k < plan->kernels.count; k++)
        if (plan->kernels.items[k]->copies_base) consider(plan, k);
}
