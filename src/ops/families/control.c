// Operators that hold subgraphs. If and Scan are lowered in place where they can be; a Loop, whose values may
// change shape at each step, is run by the session.
#include "ops/lowering.h"

static const dn_onnx_graph *subgraph(dn_op *op, const char *name, int inputs, int outputs) {
    const dn_attribute *attribute = dn_attr(op, name);
    const dn_onnx_graph *graph = attribute ? attribute->graph : NULL;
    if (!graph) {
        dn_expect(op, false, "attribute %s is missing", name);
        return NULL;
    }
    bool fits = dn_expect(op, graph->inputs.count == inputs && graph->outputs.count == outputs,
                          "%s has %d inputs and %d outputs, and must have %d and %d", name,
                          graph->inputs.count, graph->outputs.count, inputs, outputs);
    return fits ? graph : NULL;
}

// If the session has run the node's subgraph, takes its results as the outputs.
static bool take_results(dn_op *op) {
    dn_lowering *l = op->lowering;
    if (!l->at_start || l->inline_depth || l->segment->start.phase != DN_AFTER_SUBGRAPH) return false;
    for (int i = 0; i < op->output_count; i++)
        if (dn_wants_output(op, i)) op->out[i] = dn_feed_value(l, op->node->outputs.items[i]);
    return true;
}

// A subgraph that is lowered many times over cannot pause.
static void inline_whole(dn_op *op, const dn_onnx_graph *graph, const dn_value *arguments,
                         dn_value *results) {
    if (dn_op_failed(op)) return;
    dn_inline_graph(op, graph, arguments, results);
    dn_lowering *l = op->lowering;
    if (l->at_start) l->pause = DN_NO_PAUSE;
    if (l->pause) l->pause = DN_PAUSE_FOR_VALUE; // as a segment's first node it may have all it needs
    for (int i = 0; i < graph->outputs.count; i++)
        dn_support(op, results[i]->kind != DN_ITEMS, "its body gives a sequence");
}

static void lower_if(dn_op *op) {
    const dn_onnx_graph *then_branch = subgraph(op, "then_branch", 0, op->output_count);
    const dn_onnx_graph *else_branch = subgraph(op, "else_branch", 0, op->output_count);
    if (!then_branch || !else_branch || take_results(op)) return;
    bool condition = dn_read_int(op, op->in[0], 0);
    if (dn_op_failed(op)) return;
    dn_inline_graph(op, condition ? then_branch : else_branch, NULL, op->out);

    dn_lowering *l = op->lowering;
    if (l->pause) l->pause = l->at_start ? DN_PAUSE_FOR_SUBGRAPH : DN_PAUSE_FOR_VALUE;
}

// With no steps, only the body's declaration says what the steps would have looked like.
static dn_value stack_steps(dn_op *op, dn_value steps, const dn_port *declared) {
    if (steps->input_count) return dn_stack(steps->input_count, steps->inputs, 0);
    dn_shape shape = DN_SHAPE(dn_fixed(0));
    for (int i = 0; i < declared->rank; i++) dn_shape_append(&shape, dn_fixed(DN_MAX(declared->dims[i], 0)));
    return dn_expand(dn_integer(op->g, dn_is_element_type(declared->type) ? declared->type : DN_FLOAT32, 0),
                     shape);
}

static void lower_loop(dn_op *op) {
    int carried = DN_MAX(op->input_count - 2, 0);
    const dn_onnx_graph *body = subgraph(op, "body", 2 + carried, 1 + op->output_count);
    if (!body || !dn_expect(op, op->output_count >= carried, "it has fewer outputs than carried values"))
        return;
    for (int i = 0; i < carried; i++) dn_expect(op, op->in[2 + i], "input %d is missing", 2 + i);
    if (!take_results(op)) dn_pause(op->lowering, DN_PAUSE_FOR_SUBGRAPH);
    for (int i = carried; i < op->output_count && !dn_op_failed(op); i++)
        if (op->out[i]) op->out[i] = stack_steps(op, op->out[i], &body->outputs.items[1 + i]);
}

// ---- Scan

typedef struct scan {
    dn_op *op;
    const dn_onnx_graph *body;
    int states, sequences, emissions;
    dn_value *arguments, *results;
} scan;

static void scan_step(void *context, dn_value *states, const dn_value *items, dn_value *emitted) {
    const scan *s = context;
    for (int i = 0; i < s->states + s->sequences; i++)
        s->arguments[i] = i < s->states ? states[i] : items[i - s->states];
    inline_whole(s->op, s->body, s->arguments, s->results);
    for (int i = 0; i < s->states + s->emissions; i++)
        *(i < s->states ? &states[i] : &emitted[i - s->states]) =
            dn_op_failed(s->op) ? &s->op->g->poison : s->results[i];
}

static int64_t setting(const dn_op *op, const char *name, int index) {
    dn_ints list = dn_attr_ints(op, name);
    return index < list.count ? list.at[index] : 0;
}

static void scan_once(scan *s, const dn_value *in, dn_value *out) {
    dn_op *op = s->op;
    dn_value *sequences = dn_op_new(op, dn_value, s->sequences);
    if (!sequences) return;
    for (int i = 0; i < s->states; i++) out[i] = in[i];
    for (int i = 0; i < s->sequences; i++) {
        dn_value x = in[s->states + i];
        x = dn_move_axis(x, dn_axis(op, setting(op, "scan_input_axes", i), dn_rank(x)), 0);
        sequences[i] =
            setting(op, "scan_input_directions", i) || setting(op, "directions", i) ? dn_reverse(x, 0) : x;
    }
    dn_value *emitted = out + s->states;
    dn_repeat(op->g, &(dn_loop){dn_size(sequences[0], 0), s->states, s->sequences, s->emissions, out,
                                sequences, emitted, scan_step, s});
    for (int i = 0; i < s->emissions; i++) {
        dn_value y = setting(op, "scan_output_directions", i) ? dn_reverse(emitted[i], 0) : emitted[i];
        emitted[i] = dn_move_axis(y, 0, dn_axis(op, setting(op, "scan_output_axes", i), dn_rank(y)));
    }
}

// In opset 8 every value has a batch axis in front, and the first input holds each row's length.
static void scan_batch(scan *s) {
    dn_op *op = s->op;
    dn_ints lengths = dn_read_ints(op, op->in[0]);
    const dn_value *all = op->in + 1;
    int64_t batch = dn_dim_pin(dn_size(all[s->states], 0));
    if (!dn_support(op, batch >= 1 && batch <= 4096, "a batch of %lld is not supported", (long long)batch))
        return;
    dn_value *in = dn_op_new(op, dn_value, op->input_count), *out = dn_op_new(op, dn_value, op->output_count);
    dn_value *rows = dn_op_new(op, dn_value, batch * op->output_count); // [output][batch]
    dn_dim steps = dn_size(all[s->states], 1);
    for (int row = 0; row < batch && !dn_op_failed(op); row++) {
        dn_dim length = row < lengths.count ? dn_fixed(lengths.at[row]) : steps;
        for (int i = 0; i < s->states + s->sequences; i++) {
            in[i] = dn_pick(all[i], 0, dn_fixed(row));
            if (i >= s->states) in[i] = dn_narrow(in[i], 0, dn_fixed(0), length);
        }
        scan_once(s, in, out);
        for (int i = 0; i < op->output_count && !dn_op_failed(op); i++)
            rows[i * batch + row] =
                i < s->states ? out[i]
                              : dn_pad(out[i], 0, dn_fixed(0), dn_dim_sub(steps, length), dn_like(out[i], 0));
    }
    for (int i = 0; i < op->output_count && !dn_op_failed(op); i++)
        op->out[i] = dn_stack((int)batch, rows + i * batch, 0);
}

static void lower_scan(dn_op *op) {
    int first = op->opset < 9, inputs = op->input_count - first;
    int64_t sequences = dn_attr_int(op, "num_scan_inputs", 0);
    if (!dn_expect(op, sequences >= 1 && sequences <= inputs && inputs - sequences <= op->output_count,
                   "num_scan_inputs does not fit its inputs and outputs"))
        return;
    for (int i = first; i < op->input_count; i++) dn_expect(op, op->in[i], "input %d is missing", i);
    int states = inputs - (int)sequences;
    scan s = {op,
              subgraph(op, "body", inputs, op->output_count),
              states,
              (int)sequences,
              op->output_count - states,
              dn_op_new(op, dn_value, inputs),
              dn_op_new(op, dn_value, op->output_count)};
    if (dn_op_failed(op)) return;
    if (first)
        scan_batch(&s);
    else
        scan_once(&s, op->in, op->out);
}

static void lower_sequence_map(dn_op *op) {
    const dn_onnx_graph *body = subgraph(op, "body", op->input_count, op->output_count);
    int count = op->in[0]->input_count;
    for (int i = 0; i < op->input_count; i++)
        dn_expect(op,
                  op->in[i]->type == DN_SEQUENCE ? op->in[i]->input_count == count
                                                 : i > 0 && op->in[i]->kind != DN_ITEMS,
                  "input %d is not a sequence of the same length as the first", i);
    dn_value *arguments = dn_op_new(op, dn_value, op->input_count),
             *results = dn_op_new(op, dn_value, op->output_count);
    dn_value *items = dn_op_new(op, dn_value, (int64_t)count * op->output_count); // [output][item]
    for (int k = 0; k < count && !dn_op_failed(op); k++) {
        for (int i = 0; i < op->input_count; i++)
            arguments[i] = op->in[i]->kind == DN_ITEMS ? op->in[i]->inputs[k] : op->in[i];
        inline_whole(op, body, arguments, results);
        for (int i = 0; i < op->output_count; i++) items[(ptrdiff_t)i * count + k] = results[i];
    }
    for (int i = 0; i < op->output_count && !dn_op_failed(op); i++)
        op->out[i] = dn_items(op->g, DN_SEQUENCE, count, items + (ptrdiff_t)i * count);
}

DN_FAMILY(control) = {
    {"If", 1, 1, 1, lower_if},
    {"Loop", 1, 0, DN_ANY, lower_loop, .flags = DN_TAKES_ITEMS | DN_TAKES_HELD | DN_SKIPS_INPUTS},
    {"Scan", 8, 0, DN_ANY, lower_scan, .flags = DN_SKIPS_INPUTS},
    {"SequenceMap", 17, 1, DN_ANY, lower_sequence_map, .flags = DN_TAKES_ITEMS},
    {0},
};
