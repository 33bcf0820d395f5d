// Turns the product of a mixture of experts into a kernel.
#include "graph/experts.h"
#include "plan/planner.h"

static dn_view dense_weights(dn_planner *p, dn_value node) {
    dn_value source = dn_stored_source(node);
    if (source)
        return dn_source_view(p, source, source->kind == DN_INPUT ? DN_BUFFER_INPUT : DN_BUFFER_CONSTANT);
    dn_view copy = dn_temporary(p, node->type, &node->shape, dn_row_major());
    dn_plan_copy(p, node, dn_note_of(p, node)->view, &copy);
    return copy;
}

static void add_row_operand(dn_planner *p, dn_kernel *kernel, dn_value node) {
    dn_view view = dn_in_memory(p, node);
    view.strides[view.shape.rank] = dn_fixed(0);
    view.shape = kernel->space;
    dn_add_operand(p, kernel, &view, false);
}

void dn_plan_expert_matmul(dn_planner *p, dn_value node) {
    const dn_value *in = node->inputs;
    dn_kernel *kernel = dn_new_kernel(p, DN_KERNEL_EXPERTS, node);
    if (!kernel) return;
    kernel->expert_count = node->experts.count;
    kernel->inputs[kernel->input_count++] = dn_contiguous(p, in[DN_EXPERT_ROWS], DN_FLOAT32, dn_row_major());
    for (int i = DN_EXPERT_WEIGHTS; i < node->input_count; i++)
        kernel->inputs[kernel->input_count++] = dense_weights(p, in[i]);
    add_row_operand(p, kernel, in[DN_EXPERT_CHOICES]);
    if (in[DN_EXPERT_ORDER] != in[DN_EXPERT_CHOICES]) add_row_operand(p, kernel, in[DN_EXPERT_ORDER]);
    dn_add_instruction(p, kernel, (dn_instruction){DN_DO_ANCHOR, .type = DN_FLOAT32});
    kernel->output = dn_temporary(p, node->type, &node->shape, dn_row_major());
    dn_set_view(p, node, &kernel->output);
    dn_add_kernel(p, kernel);
}
