// Parameters that an exporter dropped because they did nothing yet: a bias of zeros, and a fresh batch norm
// after a layer with no bias, whose folding changes next to nothing. Their values are known, so they come
// back.
#include "onnx/paths.h"
#include "train/revision.h"

enum { WEIGHT_INPUT = 1, BIAS_INPUT = 2, NORM_INPUTS = 5 };

// 0 unless the node is a layer with an initializer for its weights.
static int64_t output_count(const dn_revision *r, const dn_onnx_node *node) {
    const dn_evidence *weight = dn_evidence_at(r, node, WEIGHT_INPUT);
    bool is_layer = dn_is_among(node, "Conv ConvTranspose Gemm") && node->outputs.count == 1 &&
                    node->outputs.items[0] != DN_NO_SLOT && dn_can_edit(r, node);
    if (!is_layer || !weight || weight->tensor->type != DN_FLOAT32 || weight->tensor->rank < 2) return 0;
    const int64_t *dims = weight->tensor->dims, groups = dn_node_int(node, "group", 1);
    if (dn_is_among(node, "ConvTranspose")) return groups > 0 && groups <= dims[0] ? dims[1] * groups : 0;
    return dims[dn_is_among(node, "Gemm") && !dn_node_int(node, "transB", 0)];
}

static dn_evidence *restored(dn_revision *r, dn_declared *declared, const char *path, int64_t count,
                             float fill) {
    if (declared && declared->restored) return declared->restored;
    dn_evidence *e =
        dn_add_initializer(r, declared ? declared->path : path, dn_revision_tensor(r, 1, &count, NULL, fill));
    if (!e) return NULL;
    e->verdict = DN_IS_RESTORED;
    if (declared) declared->restored = e, declared->is_found = true;
    return e;
}

static void restore_bias(dn_revision *r, dn_onnx_node *layer, int64_t count) {
    dn_declared *bias = dn_argument_named(r, layer, "bias");
    const dn_evidence *e = bias && !bias->is_stored ? restored(r, bias, "", count, 0) : NULL;
    if (e) dn_set_input(r, layer, BIAS_INPUT, e->slot);
}

// The norm takes over the layer's output. Its variance and the default epsilon make 1, so it changes nothing.
static void restore_norm(dn_revision *r, dn_onnx_node *layer, int64_t count) {
    static const float FRESH[NORM_INPUTS] = {0, 1, 0, 0, 1 - 1e-5F};
    dn_onnx_node *norm = dn_new(r->arena, dn_onnx_node, 1);
    dn_node_edit *edit = dn_edit_node(r, layer);
    if (!norm || !edit) return;
    *norm = (dn_onnx_node){.operator_name = "BatchNormalization", .opset = layer->opset};
    edit->follower = norm;
    const char *module = dn_join_path(r->arena, dn_module_path(r->arena, layer), "batch_norm");
    int output = layer->outputs.items[0],
        unnormalised = dn_add_value(r, dn_join_path(r->arena, module, "input"));
    dn_set_input(r, norm, 0, unnormalised);
    for (int i = 1; i < NORM_INPUTS; i++) {
        const char *role = dn_parameter_name(norm, i);
        dn_evidence *e = restored(r, dn_argument_named(r, layer, role), dn_join_path(r->arena, module, role),
                                  count, FRESH[i]);
        if (e) dn_set_input(r, norm, i, e->slot);
    }
    layer->inputs.count = BIAS_INPUT;
    layer->outputs = (dn_slots){0};
    (void)dn_push(r->arena, &layer->outputs, unnormalised);
    dn_revised_slot(r, unnormalised)->producer = layer;
    dn_append_node(r, norm, dn_find_operator(norm->operator_name), output);
}

// TorchScript gives a folded layer's weights and bias made-up names.
static bool has_folded_norm(const dn_revision *r, const dn_onnx_node *layer) {
    const dn_evidence *weight = dn_evidence_at(r, layer, WEIGHT_INPUT),
                      *bias = dn_evidence_at(r, layer, BIAS_INPUT);
    if (!r->signature.count)
        return bias && dn_matches_any("onnx::Conv*", weight->port.name) &&
               dn_matches_any("onnx::Conv*", bias->port.name);
    const dn_declared *scale = dn_argument_named(r, layer, "weight");
    return dn_has_absorbed_norm(r, layer) && scale && !scale->is_stored;
}

// Training moves a norm's shift and mean, so one that folded to a bias of zeros was fresh. A norm whose
// weight starts at zero, as the last of a residual block may, has wiped out the layer's weights.
static void restore_in_layer(dn_revision *r, dn_onnx_node *layer, int64_t count) {
    dn_evidence *weight = dn_evidence_at(r, layer, WEIGHT_INPUT),
                *bias = dn_evidence_at(r, layer, BIAS_INPUT);
    bool has_bias = layer->inputs.count > BIAS_INPUT && layer->inputs.items[BIAS_INPUT] != DN_NO_SLOT;
    if (!has_folded_norm(r, layer)) {
        if (!has_bias) restore_bias(r, layer, count);
    } else if ((!has_bias || (bias && bias->is_zero)) && !weight->is_zero) {
        restore_norm(r, layer, count);
        if (bias) dn_drop_if_unread(r, bias->slot);
    } else {
        weight->verdict = DN_HAS_FOLDED_NORM;
        if (bias) bias->verdict = DN_HAS_FOLDED_NORM;
    }
}

void dn_restore_lost(dn_revision *r) {
    const dn_onnx_graph *graph = dn_revised_graph(r);
    for (int i = 0, end = graph->nodes.count; i < end && !dn_failed(r->arena->error); i++) {
        int64_t count = output_count(r, graph->nodes.items[i]);
        if (count) restore_in_layer(r, graph->nodes.items[i], count);
    }
}
