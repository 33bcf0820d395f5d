// Which weights train, and whether the gradient can reach them.
#include <math.h>
#include <string.h>

#include "onnx/paths.h"
#include "onnx/schedule.h"
#include "onnx/write.h"
#include "train/trainer.h"

// Operators that give positions, sizes or truths. They steer the computation, and pass no gradient.
static const char STEERING[] =
    "ArgMax ArgMin Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual "
    "NonMaxSuppression NonZero Shape Size EyeLike RandomNormalLike RandomUniformLike";

// Operators that carry values, but no gradient: training through one would quietly do nothing.
static const char BLOCKING[] =
    "Bernoulli Binarizer BitCast Ceil Compress DynamicQuantizeLSTM Floor Hardmax Loop Multinomial "
    "QLinearConv QLinearMatMul QuantizeLinear Round Sign TreeEnsemble Unique";

// Operators whose operands are weights even if they have one element.
static const char LAYERS[] =
    "BatchNormalization Conv ConvTranspose Gemm GroupNormalization InstanceNormalization "
    "LayerNormalization MatMul PRelu RMSNormalization";

// Inputs that are statistics or settings, from number `first` to `last`, or without that to the end.
static const struct {
    const char *operators;
    int first, last;
} SETTINGS[] = {
    {"OneHot Range", 0},
    {"Clip DequantizeLinear Div Dropout MRotaryEmbedding Pad Pow Resize RoiAlign RotaryEmbedding Sub "
     "Upsample",
     1},
    {"Attention BatchNormalization", 3},
    {"GroupQueryAttention", 7, 10},
};

static bool steers(const dn_onnx_node *node) {
    const dn_attribute *to = dn_is_among(node, "Cast") ? dn_find_attribute(&node->attributes, "to") : NULL;
    if (to && to->ints.count && dn_type_is_known(to->ints.items[0]))
        return !dn_is_float((dn_type)to->ints.items[0]);
    return dn_is_among(node, STEERING);
}

static bool is_setting(const dn_onnx_node *node, int input) {
    for (int i = 0; i < DN_COUNT(SETTINGS); i++)
        if (input >= SETTINGS[i].first && (!SETTINGS[i].last || input <= SETTINGS[i].last) &&
            dn_is_among(node, SETTINGS[i].operators))
            return true;
    return false;
}

// A bias is often an Add of its own.
static bool is_layer(const dn_onnx_model *model, const dn_onnx_node *node) {
    for (int i = 0; i < node->inputs.count && dn_is_among(node, "Add"); i++) {
        int slot = node->inputs.items[i];
        const dn_onnx_node *producer = slot == DN_NO_SLOT ? NULL : model->slots.items[slot].producer;
        if (producer && dn_is_among(producer, "Conv MatMul")) return true;
    }
    return dn_is_among(node, LAYERS);
}

typedef struct note {
    bool reaches_loss, is_setting, is_in_layer;
    int use_count;
} note;

// Returns the steering node nearest the loss, or NULL.
static const dn_onnx_node *trace_back(const dn_trainer *t, note *notes) {
    const dn_onnx_graph *graph = dn_trained_graph(t);
    const dn_onnx_node *obstacle = NULL;
    notes[graph->output_slots.items[t->output]].reaches_loss = true;
    for (int n = graph->nodes.count - 1; n >= 0; n--) {
        const dn_onnx_node *node = graph->nodes.items[n];
        note after = {0};
        for (int i = 0; i < node->outputs.count; i++)
            if (node->outputs.items[i] != DN_NO_SLOT && !after.reaches_loss)
                after = notes[node->outputs.items[i]];
        if (after.reaches_loss && steers(node) && !obstacle) obstacle = node;
        bool passes_role = dn_is_among(node, "Cast Identity Reshape Squeeze Unsqueeze");
        for (int i = 0; i < dn_read_count(node); i++) {
            if (dn_read_slot(node, i) == DN_NO_SLOT) continue;
            note *input = &notes[dn_read_slot(node, i)];
            input->use_count++;
            input->reaches_loss |= after.reaches_loss && !steers(node);
            input->is_setting |= passes_role ? after.is_setting : is_setting(node, i);
            input->is_setting |= dn_is_quantization_parameter(&t->model->onnx, node, i);
            input->is_in_layer |= passes_role ? after.is_in_layer : is_layer(&t->model->onnx, node);
        }
    }
    return obstacle;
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

static bool has_output_in_loss(const dn_onnx_node *node, const note *notes) {
    for (int i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i] != DN_NO_SLOT && notes[node->outputs.items[i]].reaches_loss) return true;
    return false;
}

static void trace_body_back(const dn_onnx_node *owner, const dn_onnx_graph *body, note *notes) {
    const int *inputs = body->input_slots.items, *outputs = body->output_slots.items;
    for (int i = 0; i < DN_MIN(body->outputs.count, owner->outputs.count); i++)
        if (owner->outputs.items[i] != DN_NO_SLOT)
            notes[outputs[i]].reaches_loss |= notes[owner->outputs.items[i]].reaches_loss;
    for (bool changed = true; changed;) {
        for (int n = body->nodes.count - 1; n >= 0; n--) {
            const dn_onnx_node *node = body->nodes.items[n];
            if (!has_output_in_loss(node, notes) || steers(node)) continue;
            for (int i = 0; i < dn_read_count(node); i++)
                if (dn_read_slot(node, i) != DN_NO_SLOT) notes[dn_read_slot(node, i)].reaches_loss = true;
        }
        changed = false;
        for (int i = 0; i < state_count(owner, body); i++)
            changed |= spread(notes[inputs[i]].reaches_loss, &notes[outputs[i]].reaches_loss);
    }
}

static bool trace_forward(dn_trainer *t, const dn_onnx_graph *graph, note *notes, bool is_optional);

static bool trace_body(dn_trainer *t, const dn_onnx_node *owner, const dn_onnx_graph *body, note *notes,
                       bool is_optional) {
    const int *inputs = body->input_slots.items, *outputs = body->output_slots.items;
    trace_body_back(owner, body, notes);
    for (int i = body->inputs.count - 1, k = owner->inputs.count - 1; i >= 0 && k >= 0; i--, k--)
        if (owner->inputs.items[k] != DN_NO_SLOT)
            t->has_gradient[inputs[i]] |= t->has_gradient[owner->inputs.items[k]];
    for (bool changed = true; changed;) {
        if (!trace_forward(t, body, notes, is_optional || dn_is_among(owner, "If"))) return false;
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
static bool trace_forward(dn_trainer *t, const dn_onnx_graph *graph, note *notes, bool is_optional) {
    for (int n = 0; n < graph->nodes.count; n++) {
        const dn_onnx_node *node = graph->nodes.items[n];
        bool varies = false;
        for (int i = 0; i < dn_read_count(node); i++)
            varies |= dn_read_slot(node, i) != DN_NO_SLOT && t->has_gradient[dn_read_slot(node, i)];
        for (int i = 0; i < node->outputs.count && varies && !steers(node); i++) {
            int slot = node->outputs.items[i];
            if (slot == DN_NO_SLOT || !notes[slot].reaches_loss) continue;
            t->has_gradient[slot] = true;
            if (!dn_is_among(node, BLOCKING)) continue;
            if (!is_optional) return dn_refuse_obstacle(node, t->arena.error);
            if (!dn_push(&t->arena, &t->blocked, slot)) return false;
        }
        for (int i = 0; i < node->attributes.count && varies && !dn_is_among(node, BLOCKING); i++) {
            const dn_onnx_graph *body = node->attributes.items[i].graph;
            if (body && !trace_body(t, node, body, notes, is_optional)) return false;
        }
    }
    return true;
}

// Weight decay would turn its infinities into NaN.
static bool is_mask(dn_tensor *w, dn_error *error) {
    if (w->type != DN_FLOAT32 || !dn_tensor_pin(w, error)) return false;
    bool found = false;
    for (size_t i = 0; i < w->count; i++) found |= isinf(((const float *)w->data)[i]) != 0;
    dn_tensor_unpin(w);
    return found;
}

static bool is_weight(dn_tensor *w, const note *n, dn_error *error) {
    return !n->is_setting && (w->count > 1 || n->is_in_layer) && !is_mask(w, error);
}

void dn_add_weight(dn_trainer *t, const char *name, int rank, const int64_t *dims, int slot) {
    static const char *const UNNAMED[DN_MAX_RANK] = {"", "", "", "", "", "", "", "", "", ""};
    (void)dn_push(&t->arena, &t->weights, (dn_weight){{name, DN_FLOAT32, rank, dims, UNNAMED}, slot});
}

// A pattern picks among the weights. A whole name may also pick a setting.
static bool add_weights(dn_trainer *t, const note *notes, const char *pattern) {
    const dn_onnx_model *model = &t->model->onnx;
    bool found = false;
    for (int i = 0; i < model->slots.count; i++) {
        const dn_slot *slot = &model->slots.items[i];
        dn_tensor *w = slot->initializer;
        if (!w || !w->count || !dn_is_float(w->type) || slot->graph != model->graph ||
            !notes[i].reaches_loss || !dn_pattern_matches(pattern, slot->name) ||
            (strcmp(pattern, slot->name) != 0 && !is_weight(w, &notes[i], t->arena.error)) ||
            !dn_onnx_can_replace(model, w))
            continue;
        if (w->type != DN_FLOAT32)
            return dn_fail(t->arena.error, DN_UNSUPPORTED,
                           "weight \"%s\" is %s, and only float32 weights train", slot->name,
                           dn_type_name(w->type));
        if (!t->has_gradient[i]) dn_add_weight(t, slot->name, w->rank, w->dims, i);
        found = t->has_gradient[i] = true;
    }
    return found;
}

// Plain weights that something else reads cannot be merged into.
static bool add_adapters(dn_trainer *t, const note *notes, const dn_modules *modules, const char *pattern) {
    bool found = false;
    for (const dn_module *module = modules->items; module < modules->items + modules->count; module++) {
        const dn_layer *layer = &module->layer;
        bool is_shared = layer->is_plain && notes[layer->weights].use_count != 1;
        if (layer->end->graph == dn_trained_graph(t) && has_output_in_loss(layer->end, notes) && !is_shared)
            found |= dn_adapt_if_named(t, module, pattern);
    }
    return found;
}

bool dn_choose_weights(dn_trainer *t, const dn_trainer_options *given) {
    dn_error *error = t->arena.error;
    note *notes = dn_new(&t->arena, note, t->model->onnx.slots.count);
    t->has_gradient = dn_new(&t->arena, bool, t->model->onnx.slots.count);
    if (dn_failed(error)) return false;
    const dn_onnx_node *obstacle = trace_back(t, notes);

    if (!given->trainable && !given->lora_rank) add_weights(t, notes, "*");
    for (const char *const *name = given->trainable; name && *name; name++)
        if (!add_weights(t, notes, *name))
            dn_fail(error, DN_INVALID_ARGUMENT, "\"%s\" matches no weight that the loss depends on", *name);
    dn_modules modules = given->lora_rank ? dn_list_modules(&t->arena, &t->model->onnx) : (dn_modules){0};
    const char *const every[] = {"*", NULL};
    for (const char *const *name = given->lora_targets ? given->lora_targets : every;
         given->lora_rank && *name; name++)
        if (!add_adapters(t, notes, &modules, *name))
            dn_fail(error, DN_INVALID_ARGUMENT,
                    "\"%s\" matches no weight of a MatMul, Gemm or Conv that LoRA can adapt", *name);
    if (!t->weights.count) dn_fail(error, DN_INVALID_ARGUMENT, "there are no weights to train");
    if (!t->weights.count && obstacle)
        dn_error_append(error, "; node \"%s\" (%s) passes no gradient", obstacle->name,
                        obstacle->operator_name);
    return !dn_failed(error) && trace_forward(t, dn_trained_graph(t), notes, false);
}
