// Which values lead to the loss, and whether a gradient can come back from there.
#include "onnx/schedule.h"
#include "train/trainer.h"

// Operators that give positions, sizes or truths. They steer the computation, and pass no gradient.
static const char STEERING[] =
    "ArgMax ArgMin Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual "
    "NonMaxSuppression NonZero Shape Size EyeLike RandomNormalLike RandomUniformLike";

// Operators that carry values, but no gradient: training through one would quietly do nothing.
static const char BLOCKING[] =
    "Bernoulli Binarizer BitCast Ceil Compress DynamicQuantizeLSTM Floor Hardmax Loop Multinomial "
    "QLinearConv QLinearMatMul QuantizeLinear Round Sign TreeEnsemble Unique";

static bool steers(const dn_onnx_node *node) {
    const dn_attribute *to = dn_is_among(node, "Cast") ? dn_find_attribute(&node->attributes, "to") : NULL;
    if (to && to->ints.count && dn_type_is_known(to->ints.items[0]))
        return !dn_is_float((dn_type)to->ints.items[0]);
    return dn_is_among(node, STEERING);
}

// ---- From the loss to the weights

static dn_usage usage_of_results(const dn_onnx_node *node, const dn_usage *usage) {
    dn_usage all = {0};
    for (const int *slot = node->outputs.items; slot < dn_list_end(&node->outputs); slot++) {
        if (*slot == DN_NO_SLOT) continue;
        all.reaches_loss |= usage[*slot].reaches_loss;
        all.reaches_output |= usage[*slot].reaches_output;
        all.uses |= usage[*slot].uses;
    }
    return all;
}

bool dn_has_output_in_loss(const dn_onnx_node *node, const dn_usage *usage) {
    return usage_of_results(node, usage).reaches_loss;
}

static void trace_node_back(const dn_trainer *t, const dn_onnx_node *node, dn_usage *usage) {
    dn_usage after = usage_of_results(node, usage);
    bool passes_role = dn_is_among(node, "Cast Identity Reshape Squeeze Unsqueeze"),
         is_steering = steers(node);
    for (int i = 0; i < dn_read_count(node); i++) {
        if (dn_read_slot(node, i) == DN_NO_SLOT) continue;
        dn_usage *input = &usage[dn_read_slot(node, i)];
        input->read_count++;
        input->reaches_loss |= after.reaches_loss && !is_steering;
        input->reaches_output |= after.reaches_output && !is_steering;
        input->uses |= (passes_role ? after.uses : 0) | dn_use_of(&t->model->onnx, node, i);
    }
}

dn_usage *dn_trace_back(dn_trainer *t, const dn_onnx_node **obstacle) {
    const dn_onnx_graph *graph = dn_trained_graph(t);
    dn_usage *usage = dn_new(&t->arena, dn_usage, t->model->onnx.slots.count);
    if (!usage) return NULL;
    for (int i = 0; i < graph->outputs.count; i++) usage[graph->output_slots.items[i]].reaches_output = true;
    for (int i = 0; i < t->setup.terms.count; i++)
        usage[graph->output_slots.items[t->setup.terms.items[i].output]].reaches_loss = true;
    *obstacle = NULL;
    for (int n = graph->nodes.count - 1; n >= 0; n--) {
        const dn_onnx_node *node = graph->nodes.items[n];
        if (!*obstacle && steers(node) && dn_has_output_in_loss(node, usage)) *obstacle = node;
        trace_node_back(t, node, usage);
    }
    return usage;
}

// ---- Subgraphs. The outputs of a body line up with its node's, and its inputs with the node's last.

// How many of a Scan's first outputs are inputs of the next step.
static int state_count(const dn_onnx_node *node, const dn_onnx_graph *body) {
    const dn_attribute *scanned = dn_find_attribute(&node->attributes, "num_scan_inputs");
    if (!scanned || !scanned->ints.count || scanned->ints.items[0] < 0) return 0;
    return (int)DN_MAX(DN_MIN(body->inputs.count - scanned->ints.items[0], body->outputs.count), 0);
}

// Copies a flag that is set, and tells whether that changed anything.
static bool spread(bool from, bool *to) {
    bool changes = from && !*to;
    *to |= from;
    return changes;
}

static void trace_body_back(const dn_onnx_node *owner, const dn_onnx_graph *body, dn_usage *usage) {
    const int *inputs = body->input_slots.items, *outputs = body->output_slots.items;
    for (int i = 0; i < DN_MIN(body->outputs.count, owner->outputs.count); i++)
        if (owner->outputs.items[i] != DN_NO_SLOT)
            usage[outputs[i]].reaches_loss |= usage[owner->outputs.items[i]].reaches_loss;
    for (bool changed = true; changed;) {
        for (int n = body->nodes.count - 1; n >= 0; n--) {
            const dn_onnx_node *node = body->nodes.items[n];
            if (!dn_has_output_in_loss(node, usage) || steers(node)) continue;
            for (int i = 0; i < dn_read_count(node); i++)
                if (dn_read_slot(node, i) != DN_NO_SLOT) usage[dn_read_slot(node, i)].reaches_loss = true;
        }
        changed = false;
        for (int i = 0; i < state_count(owner, body); i++)
            changed |= spread(usage[inputs[i]].reaches_loss, &usage[outputs[i]].reaches_loss);
    }
}

static bool trace_forward(dn_trainer *t, const dn_onnx_graph *graph, dn_usage *usage, bool is_optional);

static bool trace_body(dn_trainer *t, const dn_onnx_node *owner, const dn_onnx_graph *body, dn_usage *usage,
                       bool is_optional) {
    const int *inputs = body->input_slots.items, *outputs = body->output_slots.items;
    trace_body_back(owner, body, usage);
    for (int i = body->inputs.count - 1, k = owner->inputs.count - 1; i >= 0 && k >= 0; i--, k--)
        if (owner->inputs.items[k] != DN_NO_SLOT)
            t->has_gradient[inputs[i]] |= t->has_gradient[owner->inputs.items[k]];
    for (bool changed = true; changed;) {
        if (!trace_forward(t, body, usage, is_optional || dn_is_among(owner, "If"))) return false;
        changed = false;
        for (int i = 0; i < state_count(owner, body); i++)
            changed |= spread(t->has_gradient[outputs[i]], &t->has_gradient[inputs[i]]);
    }
    return true;
}

bool dn_refuse_obstacle(const dn_onnx_node *node, dn_error *error) {
    return dn_fail(
        error, DN_UNSUPPORTED,
        "node \"%s\" (%s) has no gradient, and lies between the loss and weights that are to train; "
        "train only those after it",
        node->name, node->operator_name);
}

// ---- From the weights to the loss

// In an optional graph, a branch, an obstacle is only noted, since the branch may never be taken.
static bool trace_forward(dn_trainer *t, const dn_onnx_graph *graph, dn_usage *usage, bool is_optional) {
    for (int n = 0; n < graph->nodes.count; n++) {
        const dn_onnx_node *node = graph->nodes.items[n];
        bool varies = false;
        for (int i = 0; i < dn_read_count(node); i++)
            varies |= dn_read_slot(node, i) != DN_NO_SLOT && t->has_gradient[dn_read_slot(node, i)];
        for (int i = 0; i < node->outputs.count && varies && !steers(node); i++) {
            int slot = node->outputs.items[i];
            if (slot == DN_NO_SLOT || !usage[slot].reaches_loss) continue;
            t->has_gradient[slot] = true;
            if (!dn_is_among(node, BLOCKING)) continue;
            if (!is_optional) return dn_refuse_obstacle(node, t->arena.error);
            if (!dn_push(&t->arena, &t->blocked, slot)) return false;
        }
        for (int i = 0; i < node->attributes.count && varies && !dn_is_among(node, BLOCKING); i++) {
            const dn_onnx_graph *body = node->attributes.items[i].graph;
            if (body && !trace_body(t, node, body, usage, is_optional)) return false;
        }
    }
    return true;
}

// A gradient passes DynamicQuantizeLinear because a trainer keeps its quants as reals. That shows if they are
// an output, or are read by anything that does not take them to other numbers at once.
static bool check_uses_of_quants(dn_trainer *t, const dn_onnx_graph *graph) {
    static const char MOVING[] = "Gather Identity Reshape Squeeze Transpose Unsqueeze",
                      CONVERTING[] = "Cast ConvInteger DequantizeLinear MatMulInteger MatMulIntegerToFloat "
                                     "QAttention Shape";
    const dn_onnx_node **quantizers = dn_new(&t->arena, const dn_onnx_node *, t->model->onnx.slots.count);
    if (!quantizers) return false;
    for (int n = 0; n < graph->nodes.count; n++) {
        const dn_onnx_node *node = graph->nodes.items[n];
        for (int i = 0; i < dn_read_count(node); i++) {
            int slot = dn_read_slot(node, i);
            if (slot == DN_NO_SLOT) continue;
            bool quantizes = t->has_gradient[slot] && dn_is_among(node, "DynamicQuantizeLinear");
            const dn_onnx_node *quantizer = quantizes ? node : quantizers[slot];
            if (!quantizer || dn_is_among(node, CONVERTING)) continue;
            if (!quantizes && (i > 0 || !dn_is_among(node, MOVING)))
                return dn_refuse_obstacle(quantizer, t->arena.error);
            if (node->outputs.count && node->outputs.items[0] != DN_NO_SLOT)
                quantizers[node->outputs.items[0]] = quantizer;
        }
    }
    for (const int *slot = graph->output_slots.items; slot < dn_list_end(&graph->output_slots); slot++)
        if (quantizers[*slot]) return dn_refuse_obstacle(quantizers[*slot], t->arena.error);
    return true;
}

bool dn_trace_forward(dn_trainer *t, dn_usage *usage) {
    const dn_onnx_graph *graph = dn_trained_graph(t);
    return trace_forward(t, graph, usage, false) && check_uses_of_quants(t, graph);
}
