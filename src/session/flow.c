// Walks a model's graphs, running the Loops, and the Ifs that could not be lowered in place. The stack is
// explicit so that a run can stop between any two steps. Lowering has checked each node's form.
#include <string.h>

#include "session/session.h"

static dn_frame *top(dn_session *s) {
    return &s->frames[s->depth - 1];
}
static dn_tensor **emitted_of(const dn_frame *frame) {
    return (dn_tensor **)frame->emitted.data;
}
static int carried_count(const dn_onnx_graph *body) {
    return body->inputs.count - 2;
}

static dn_tensor *input_of(const dn_session *s, const dn_onnx_node *node, int index) {
    bool given = index < node->inputs.count && node->inputs.items[index] != DN_NO_SLOT;
    return given ? s->environment[node->inputs.items[index]] : NULL;
}

static dn_tensor *output_of(const dn_session *s, const dn_onnx_graph *graph, int index) {
    return s->environment[graph->output_slots.items[index]];
}

static void set_result(dn_session *s, const dn_onnx_node *node, int index, dn_tensor *tensor) {
    if (node->outputs.items[index] == DN_NO_SLOT)
        dn_tensor_release(tensor);
    else
        dn_set_slot(s, node->outputs.items[index], tensor);
}

static int64_t read_single(const dn_onnx_node *node, const dn_tensor *tensor, const char *what,
                           dn_error *error) {
    if (tensor->count == 1 && dn_type_is_known(tensor->type) && !dn_is_float(tensor->type))
        return dn_read_element(tensor->type, tensor->data, 0).integer;
    return dn_fail(error, DN_INVALID_MODEL, "node \"%s\" (%s): %s must be one integer or bool, and is %s %s",
                   node->name, node->operator_name, what, dn_type_name(tensor->type),
                   dn_dims_text(tensor->rank, tensor->dims).text);
}

static void pop(dn_session *s) {
    dn_frame *frame = top(s);
    for (size_t i = 0; i < frame->emitted.size / sizeof(dn_tensor *); i++)
        dn_tensor_release(emitted_of(frame)[i]);
    dn_free(frame->emitted.data);
    if (--s->depth) top(s)->at.phase = DN_AFTER_SUBGRAPH;
}

// The carried values are in the body's input slots. Each scan output becomes a sequence, for lowering to
// stack.
static void end_loop(dn_session *s, dn_error *error) {
    const dn_frame *frame = top(s);
    const dn_onnx_graph *body = frame->at.graph;
    int carried = carried_count(body), scans = frame->owner->outputs.count - carried;
    for (int i = 0; i < carried; i++)
        set_result(s, frame->owner, i, dn_tensor_retain(s->environment[body->input_slots.items[2 + i]]));
    for (int i = 0; i < scans; i++) {
        dn_tensor *steps = dn_tensor_new(s->heap, DN_SEQUENCE, 1, &frame->step, error);
        for (int64_t k = 0; steps && k < frame->step; k++)
            dn_sequence_items(steps)[k] = dn_tensor_retain(emitted_of(frame)[k * scans + i]);
        set_result(s, frame->owner, carried + i, steps);
    }
    pop(s);
}

// With no condition among the node's inputs, the body's is ignored.
static void begin_step(dn_session *s, const dn_tensor *condition, dn_error *error) {
    dn_frame *frame = top(s);
    const dn_onnx_graph *body = frame->at.graph;
    bool goes_on =
        !input_of(s, frame->owner, 1) || read_single(frame->owner, condition, "the condition", error);
    if (!goes_on || frame->step >= frame->step_limit) {
        end_loop(s, error);
        return;
    }
    const dn_port *ports = body->inputs.items;
    dn_set_slot(s, body->input_slots.items[0],
                dn_new_single(s->heap, DN_INT64, ports[0].rank == 1, frame->step, error));
    dn_set_slot(s, body->input_slots.items[1],
                dn_new_single(s->heap, DN_BOOL, ports[1].rank == 1, true, error));
    frame->at = (dn_position){body};
}

static void end_step(dn_session *s, dn_error *error) {
    dn_frame *frame = top(s);
    const dn_onnx_graph *body = frame->at.graph;
    int carried = carried_count(body);
    for (int i = 0; i < carried; i++) {
        dn_set_slot(s, body->input_slots.items[2 + i], dn_tensor_retain(output_of(s, body, 1 + i)));
        dn_set_slot(s, body->output_slots.items[1 + i], NULL); // so that the next step may update it in place
    }
    for (int i = 1 + carried; i < body->outputs.count; i++) {
        dn_tensor *emitted = output_of(s, body, i);
        if (!dn_is_element_type(emitted->type))
            dn_fail(error, DN_INVALID_MODEL, "node \"%s\" (Loop): a scan output is not a tensor",
                    frame->owner->name);
        if (dn_failed(error) ||
            !dn_bytes_append(s->heap, &frame->emitted, (void *)&emitted, sizeof(dn_tensor *), error))
            return;
        dn_tensor_retain(emitted);
    }
    frame->step++;
    begin_step(s, output_of(s, body, 0), error);
}

static bool is_loop(const dn_onnx_node *node) {
    return !strcmp(node->operator_name, "Loop");
}

static void enter_subgraph(dn_session *s, dn_error *error) {
    const dn_onnx_node *node = top(s)->at.graph->nodes.items[top(s)->at.node];
    const dn_tensor *first = input_of(s, node, 0);
    int64_t value = first ? read_single(node, first, "the first input", error) : INT64_MAX;
    const char *name = is_loop(node) ? "body" : value ? "then_branch" : "else_branch";
    const dn_onnx_graph *graph = dn_find_attribute(&node->attributes, name)->graph;
    s->frames[s->depth++] = (dn_frame){{graph}, node, .step_limit = value};
    if (!is_loop(node)) return;
    for (int i = 2; i < graph->inputs.count; i++)
        dn_set_slot(s, graph->input_slots.items[i], dn_tensor_retain(input_of(s, node, i)));
    begin_step(s, input_of(s, node, 1), error);
}

static void end_graph(dn_session *s, dn_error *error) {
    const dn_frame *frame = top(s);
    if (frame->owner && is_loop(frame->owner)) {
        end_step(s, error);
        if (s->may_pause && !dn_failed(error)) error->status = DN_PAUSED;
        return;
    }
    for (int i = 0; frame->owner && i < frame->owner->outputs.count; i++)
        set_result(s, frame->owner, i, dn_tensor_retain(output_of(s, frame->at.graph, i)));
    pop(s);
}

// Whether the host has the counts and conditions that the next move will read.
static bool can_decide(dn_session *s, dn_error *error) {
    const dn_frame *frame = top(s);
    const dn_position *at = &frame->at;
    dn_tensor *needed[2] = {NULL};
    if (at->node < at->graph->nodes.count) {
        for (int i = 0; i < DN_COUNT(needed) && at->phase == DN_AT_SUBGRAPH; i++)
            needed[i] = input_of(s, at->graph->nodes.items[at->node], i);
    } else if (!frame->owner) {
        return dn_hand_out_outputs(s, error);
    } else if (is_loop(frame->owner) && input_of(s, frame->owner, 1)) {
        needed[0] = output_of(s, at->graph, 0);
    }
    for (int i = 0; i < DN_COUNT(needed); i++)
        if (needed[i]) dn_tensor_require_on_host(needed[i], error);
    return !dn_failed(error);
}

bool dn_run_model(dn_session *s, dn_error *error) {
    if (!s->depth) s->frames[s->depth++] = (dn_frame){{s->model->onnx.graph}};
    while (s->depth && can_decide(s, error)) {
        dn_position *at = &top(s)->at;
        if (s->step.order.node)
            dn_take_host_step(s, error);
        else if (at->node == at->graph->nodes.count)
            end_graph(s, error);
        else if (at->phase == DN_AT_SUBGRAPH)
            enter_subgraph(s, error);
        else if (s->depth > 1 && s->backend->is_backlogged && s->backend->is_backlogged(s->backend))
            dn_fail(error, DN_PENDING, "the GPU has enough to do");
        else
            dn_run_segment(s, at, error);
    }
    return !dn_failed(error);
}

void dn_drop_frames(dn_session *s) {
    while (s->depth) pop(s);
}
