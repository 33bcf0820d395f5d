#include "ops/host_step.h"

#include <string.h>

void *dn_step_result(dn_host_step *step, int index, dn_type type, int rank, const int64_t *dims) {
    dn_graph *g = step->op->g;
    dn_tensor *result = step->out[index] =
        dn_failed(g->error) ? NULL : dn_tensor_new(g->arena.heap, type, rank, dims, g->error);
    return result ? memset(result->data, 0, dn_tensor_bytes(result)) : NULL;
}

// An empty value keeps the place of an input that is left out.
static void lower_supplied(dn_op *op) {
    dn_value *arguments = dn_op_new(op, dn_value, op->input_count);
    for (int i = 0; arguments && i < op->input_count; i++)
        arguments[i] = op->in[i] ? op->in[i] : dn_iota(op->g, dn_fixed(0));
    dn_host_work work = {NULL, op->output_count, op->node->prepared};
    const dn_value *results = dn_compute_on_host(op, work, op->input_count, arguments);
    for (int i = 0; results && i < op->output_count; i++) op->out[i] = results[i];
}

const dn_operator dn_supplied_operator = {
    "", 1, 0, DN_ANY, lower_supplied, .flags = DN_SKIPS_INPUTS | DN_STEPS_ON_HOST};
