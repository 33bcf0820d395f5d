// Turns the attention primitives into kernels.
#include "graph/linear_attention.h"
#include "plan/planner.h"

// Returns the instruction that gives the result.
static uint8_t add_modifier(dn_planner *p, dn_kernel *kernel, dn_value node, const dn_modifier *modifier) {
    uint8_t results[1 + DN_MAX_MODIFIER_STEPS];
    results[0] = dn_add_instruction(p, kernel, (dn_instruction){DN_DO_ANCHOR, .type = DN_FLOAT32});
    for (int i = 0; i < modifier->step_count; i++) {
        const dn_modifier_step *step = &modifier->steps[i];
        dn_instruction apply = {DN_DO_APPLY, step->op, step->type,
                                .argument_count = (uint8_t)step->argument_count};
        uint8_t *arguments[] = {&apply.a, &apply.b, &apply.c};
        for (int k = 0; k < DN_MIN(step->argument_count, 3); k++) {
            dn_value input = step->arguments[k] < 0 ? node->inputs[~step->arguments[k]] : NULL;
            *arguments[k] =
                input ? dn_add_instruction(p, kernel,
                                           dn_load(p, kernel, input->type, dn_note_of(p, input)->view, false))
                      : results[step->arguments[k]];
        }
        results[i + 1] = dn_add_instruction(p, kernel, apply);
    }
    return results[modifier->step_count];
}

static int add_row_operand(dn_planner *p, dn_kernel *kernel, dn_value node, int input) {
    if (!input) return -1;
    dn_view view = dn_in_memory(p, node->inputs[input]);
    return dn_add_operand(p, kernel, &view, false);
}

void dn_plan_attention(dn_planner *p, dn_value node) {
    const dn_attention_settings *settings = node->attention;
    const dn_value *in = node->inputs;
    dn_kernel *kernel = dn_new_kernel(p, DN_KERNEL_ATTENTION, node);
    if (!kernel) return;
    for (int i = 0; i < settings->sources.count; i++) dn_add_source(p, kernel, settings->sources.items[i]);
    int last = node->shape.rank - 1;
    kernel->space = dn_shape_with(node->shape, last, in[DN_KEYS]->shape.dims[last - 1]);

    dn_type cached = dn_element_type(p, kernel->kind, in[DN_KEYS]);
    if (cached != dn_element_type(p, kernel->kind, in[DN_VALUES])) cached = DN_FLOAT32;
    dn_type queries =
        p->target->stores_halves ? dn_element_type(p, kernel->kind, in[DN_QUERIES]) : DN_FLOAT32;
    for (int i = DN_QUERIES; i <= DN_VALUES; i++)
        kernel->inputs[kernel->input_count++] =
            dn_contiguous(p, in[i], i == DN_QUERIES ? queries : cached, dn_row_major());

    struct dn_attention_layout *layout = &kernel->attention;
    layout->score = add_modifier(p, kernel, node, &settings->scores);
    layout->weight = settings->weights.step_count ? add_modifier(p, kernel, node, &settings->weights) : -1;
    layout->first_key = add_row_operand(p, kernel, node, settings->first_key);
    layout->end_key = add_row_operand(p, kernel, node, settings->end_key);
    layout->sinks = add_row_operand(p, kernel, node, settings->sinks);
    layout->undefined_rows = settings->undefined_rows;
    kernel->output = dn_place(p, node, dn_row_major());
    dn_add_kernel(p, kernel);
}

void dn_plan_linear_attention(dn_planner *p, dn_value node) {
    dn_kernel *kernel = dn_new_kernel(p, DN_KERNEL_LINEAR_ATTENTION, node);
    if (!kernel) return;
    kernel->space = node->inputs[DN_LINEAR_VALUES]->shape;
    for (int i = 0; i < node->input_count; i++)
        kernel->inputs[kernel->input_count++] = dn_in_memory(p, node->inputs[i]);
    kernel->output = dn_place(p, node, dn_row_major());
    dn_add_kernel(p, kernel);
}
