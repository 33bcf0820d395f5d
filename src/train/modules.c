// The names that PyTorch, and so PEFT, has for a model's layers.
#include <string.h>

#include "base/text.h"
#include "onnx/paths.h"
#include "train/layers.h"

// onnxruntime-genai's builder has names of its own. A row with a sign is for the models that have that in a
// name.
static const struct {
    const char *builder, *pytorch, *sign;
} RENAMED[] = {
    {".attn.", ".self_attn."},
    {".linear_attn.qkv_proj", ".linear_attn.in_proj_qkv"},
    {".linear_attn.z_proj", ".linear_attn.in_proj_z"},
    {".linear_attn.a_proj", ".linear_attn.in_proj_a"},
    {".linear_attn.b_proj", ".linear_attn.in_proj_b"},
    {".o_proj", ".out_proj", ".operator_layernorm"},
    {".mlp.gate_proj", ".feed_forward.w1", ".operator_layernorm"},
    {".mlp.down_proj", ".feed_forward.w2", ".operator_layernorm"},
    {".mlp.up_proj", ".feed_forward.w3", ".operator_layernorm"},
};

static bool has_sign(const dn_onnx_model *model, const char *sign) {
    for (int i = 0; sign && i < model->slots.count; i++)
        if (strstr(model->slots.items[i].name, sign)) return true;
    return !sign;
}

// Quantisers add to a weight's name, as in "fc.weight_quantized".
static const char *exported_path(dn_arena *arena, const char *weights, const dn_onnx_node *product) {
    const char *leaf = strstr(weights, ".weight"), *path = dn_module_path(arena, product);
    return leaf ? dn_replace_text(arena, weights, leaf, "") : *path ? path : weights;
}

static const char *path_of(dn_arena *arena, const dn_onnx_model *model, const dn_layer *layer) {
    const char *name = model->slots.items[layer->weights].name, *suffix = strstr(name, ".MatMul.weight");
    if (!suffix) return exported_path(arena, name, layer->product);
    const char *path = dn_replace_text(arena, name, suffix, "");
    for (int i = 0; i < DN_COUNT(RENAMED); i++)
        if (strstr(path, RENAMED[i].builder) && has_sign(model, RENAMED[i].sign))
            path = dn_replace_text(arena, path, RENAMED[i].builder, RENAMED[i].pytorch);
    return path;
}

// ---- Fused projections. These give the width of the keys, which is also the values', or 0.

static int64_t keys_in_attention(const dn_onnx_node *attention, int64_t outputs) {
    int64_t heads = dn_node_int(attention, "num_heads", dn_node_int(attention, "q_num_heads", 0));
    int64_t groups = dn_node_int(attention, "kv_num_heads", heads);
    if (groups < 1 || heads < groups || heads > outputs) return 0;
    return outputs % (heads + 2 * groups) ? 0 : outputs / (heads + 2 * groups) * groups;
}

static int64_t keys_in_split(const dn_onnx_model *model, const dn_onnx_node *split, int64_t outputs) {
    if (split->inputs.count < 2 || split->inputs.items[1] == DN_NO_SLOT) return 0;
    const dn_slot *slot = &model->slots.items[split->inputs.items[1]];
    const dn_attribute *value =
        slot->producer ? dn_find_attribute(&slot->producer->attributes, "value") : NULL;
    const dn_tensor *sizes = value ? value->tensor : slot->initializer;
    if (!sizes || sizes->type != DN_INT64 || sizes->count != 3 || !sizes->data) return 0;
    const int64_t *widths = sizes->data;
    bool fits = widths[1] > 0 && widths[1] == widths[2] && widths[1] <= (outputs - 1) / 2;
    return fits && widths[0] == outputs - 2 * widths[1] ? widths[1] : 0;
}

// Queries that carry a gate are wider than their heads, and then a Split comes first.
static int64_t key_width(const dn_onnx_model *model, const dn_layer *layer) {
    const dn_onnx_graph *graph = layer->end->graph;
    for (int i = layer->end->position; i < graph->nodes.count; i++) {
        const dn_onnx_node *node = graph->nodes.items[i];
        if (dn_is_among(node, "Split")) return keys_in_split(model, node, layer->dims[0]);
        if (strstr(node->operator_name, "Attention")) return keys_in_attention(node, layer->dims[0]);
    }
    return 0;
}

// ---- The list

// TorchScript calls a module's second use "fc_1". A module with two matrices, as MultiheadAttention has,
// leaves the second only the file's name.
static const char *settled_path(const dn_onnx_model *model, const dn_modules *earlier, const dn_layer *layer,
                                const char *path) {
    for (const dn_module *m = earlier->items; m < dn_list_end(earlier); m++) {
        size_t length = strlen(m->path);
        if (strncmp(path, m->path, length) != 0) continue;
        if (m->layer.weights == layer->weights && path[length] == '_') return m->path;
        bool is_another = m->layer.weights != layer->weights && m->layer.end->graph == layer->end->graph;
        if (is_another && !path[length]) return model->slots.items[layer->weights].name;
    }
    return path;
}

static void add_modules(dn_arena *arena, const dn_onnx_model *model, dn_modules *modules, dn_module whole) {
    static const char *const PARTS[] = {".q_proj", ".k_proj", ".v_proj"};
    int64_t keys = strstr(whole.path, ".qkv_proj") ? key_width(model, &whole.layer) : 0, first = 0;
    whole.part_count = keys ? DN_COUNT(PARTS) : 0;
    (void)dn_push(arena, modules, whole);
    for (int i = 0; i < whole.part_count; i++) {
        dn_module part = {whole.layer, dn_replace_text(arena, whole.path, ".qkv_proj", PARTS[i]), first,
                          i ? keys : whole.outputs - 2 * keys};
        (void)dn_push(arena, modules, part);
        first += part.outputs;
    }
}

dn_modules dn_list_modules(dn_arena *arena, const dn_onnx_model *model) {
    dn_modules modules = {0};
    dn_layer layer;
    for (int i = 0; i < model->nodes.count && !dn_failed(arena->error); i++) {
        if (!dn_find_layer(model, model->nodes.items[i], &layer)) continue;
        const char *path = settled_path(model, &modules, &layer, path_of(arena, model, &layer));
        add_modules(arena, model, &modules, (dn_module){layer, path, 0, layer.dims[0]});
    }
    return modules;
}
