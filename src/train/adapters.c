// LoRA. The adapter is a side path, so the layer's own weights stay constant and get no gradient.
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "onnx/write.h"
#include "ops/operands.h"
#include "train/trainer.h"

enum { LAYER_INPUTS = 3 };

static bool is_a(const dn_onnx_node *node, const char *name) {
    return !*node->domain && !strcmp(node->operator_name, name);
}

static int64_t setting(const dn_onnx_node *node, const char *name, int64_t fallback) {
    const dn_attribute *a = dn_find_attribute(&node->attributes, name);
    return a && a->ints.count ? a->ints.items[0] : fallback;
}

static const dn_slot *weights_of(const dn_onnx_model *model, const dn_onnx_node *node) {
    return &model->slots.items[node->inputs.items[1]];
}

bool dn_can_adapt(const dn_onnx_model *model, const dn_onnx_node *node) {
    if (node->inputs.count < 2 || node->inputs.count > LAYER_INPUTS || node->inputs.items[1] == DN_NO_SLOT)
        return false;
    const dn_tensor *w = weights_of(model, node)->initializer;
    if (!w || !w->count || (w->type != DN_FLOAT32 && !dn_is_half(w->type)) || !dn_onnx_can_replace(model, w))
        return false;
    if (is_a(node, "Conv")) return w->rank > 2 && setting(node, "group", 1) == 1;
    return w->rank == 2 && (is_a(node, "MatMul") || is_a(node, "Gemm"));
}

static void add_factor(dn_trainer *t, const char *layer, char letter, int rank, const int64_t *dims) {
    size_t size = strlen(layer) + sizeof ".lora_A";
    char *name = dn_new(&t->arena, char, (int64_t)size);
    if (name) dn_format(name, size, "%s.lora_%s", layer, (char[]){letter, 0});
    dn_add_weight(t, name, rank, dn_arena_copy(&t->arena, dims, rank, sizeof *dims), DN_NO_SLOT);
}

bool dn_add_adapter(dn_trainer *t, const dn_onnx_node *node) {
    const dn_slot *slot = weights_of(&t->model->onnx, node);
    const dn_tensor *w = slot->initializer;
    dn_adapter adapter = {*node, t->model->catalog.nodes[node->index].row, t->weights.count,
                          !is_a(node, "Conv") && !setting(node, "transB", 0),
                          t->options.lora_alpha / t->options.lora_rank};
    int64_t dims[DN_MAX_RANK];
    memcpy(dims, w->dims, sizeof dims);
    dims[0] = t->options.lora_rank;
    dims[1] = w->dims[!adapter.transposed];
    add_factor(t, slot->name, 'A', w->rank, dims);
    add_factor(t, slot->name, 'B', 2, (int64_t[]){w->dims[adapter.transposed], dims[0]});

    // The factors' slots are filled in with the training model.
    adapter.node.inputs = (dn_slots){0};
    for (int i = 0; i < LAYER_INPUTS + 2; i++)
        (void)dn_push(&t->arena, &adapter.node.inputs,
                      i < node->inputs.count ? node->inputs.items[i] : DN_NO_SLOT);
    return dn_push(&t->arena, &t->adapters, adapter);
}

// A is uniform within 1 / sqrt(inputs). B stays zero, so that the model starts as it was.
void dn_start_adapter(dn_trainer *t, const dn_adapter *adapter) {
    dn_tensor *a = t->state[dn_state_index(t, adapter->first_weight, 0)];
    double bound = sqrt((double)a->dims[0] / (double)a->count);
    for (size_t i = 0; i < a->count; i++)
        ((float *)a->data)[i] = (float)((double)dn_next_random(&t->session->random_state) * 0x1p-63 * bound);
}

static dn_value adapt_convolution(dn_op *op, dn_value a, dn_value b) {
    dn_value narrow = dn_delegate(op, "Conv", 2, (dn_value[]){op->in[0], a});
    dn_window point = {dn_rank(narrow) - 2, .size = {1, 1, 1}, .stride = {1, 1, 1}, .dilation = {1, 1, 1}};
    return dn_conv(narrow, dn_extend_rank(dn_unsqueeze(b, dn_axis_bit(0)), dn_rank(narrow) + 1), &point,
                   dn_spatial_shape(narrow));
}

static void lower_adapted_layer(dn_op *op) {
    const dn_adapter *adapter = (const dn_adapter *)op->node;
    adapter->row->lower(op);
    if (dn_op_failed(op)) return;
    dn_value x = op->in[0], a = dn_cast(op->in[LAYER_INPUTS], x->type), change;
    dn_value b =
        dn_cast(dn_times(op->in[LAYER_INPUTS + 1], adapter->scale * dn_attr_real(op, "alpha", 1)), x->type);
    if (is_a(op->node, "Conv")) {
        change = adapt_convolution(op, a, b);
    } else {
        if (dn_attr_int(op, "transA", 0)) x = dn_transpose(x);
        change = dn_matrix_product(op, dn_matrix_product(op, x, dn_transpose(a)), dn_transpose(b));
    }
    op->out[0] = dn_add(op->out[0], change);
}

const dn_operator dn_adapted_layer = {"LoRA", 1, 2, LAYER_INPUTS + 2, lower_adapted_layer};

dn_tensor *dn_merge_adapter(const dn_trainer *t, const dn_adapter *adapter, dn_error *error) {
    dn_tensor *w = weights_of(&t->model->onnx, &adapter->node)->initializer;
    if (!dn_tensor_pin(w, error)) return NULL;
    dn_tensor *merged = dn_tensor_new(w->heap, w->type, w->rank, w->dims, error);
    const float *a = t->state[dn_state_index(t, adapter->first_weight, 0)]->data;
    const float *b = t->state[dn_state_index(t, adapter->first_weight + 1, 0)]->data;
    size_t rank = (size_t)t->options.lora_rank, outputs = (size_t)w->dims[adapter->transposed];
    size_t inputs = w->count / outputs;
    for (size_t i = 0; merged && i < w->count; i++) {
        size_t output = adapter->transposed ? i % outputs : i / inputs;
        size_t input = adapter->transposed ? i / outputs : i % inputs;
        double change = 0;
        for (size_t r = 0; r < rank; r++) change += (double)b[output * rank + r] * a[r * inputs + input];
        dn_write_element(
            w->type, merged->data, i,
            (dn_number){.real = dn_read_element(w->type, w->data, i).real + adapter->scale * change});
    }
    dn_tensor_unpin(w);
    return merged;
}
