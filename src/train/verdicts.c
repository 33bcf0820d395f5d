// Whether an initializer is a weight. torch.export says so itself. For any other file the evidence is, from
// the strongest: what reads it, its name, and its values.
#include <math.h>

#include "onnx/paths.h"
#include "train/layers.h"
#include "train/revision.h"

// ---- Readers

// Operators whose operands are weights even if they have one element.
static const char LAYERS[] =
    "BatchNormalization Conv ConvTranspose Gemm GroupNormalization InstanceNormalization "
    "LayerNormalization MatMul PRelu RMSNormalization";

// The inputs from number `first` to `last`, or without that to the end. A new row must be
// DN_USED_AS_AUXILIARY or later, since the first selection reads the other kinds.
static const struct {
    const char *operators;
    uint8_t use, first, last;
} USES[] = {
    {"OneHot Range", DN_USED_AS_SETTING, 0},
    {"Clip DequantizeLinear Dropout Pad Resize RoiAlign RotaryEmbedding Upsample", DN_USED_AS_SETTING, 1},
    {"Attention", DN_USED_AS_SETTING, 3},
    {"GroupQueryAttention", DN_USED_AS_SETTING, 7, 10},
    {"BatchNormalization", DN_USED_AS_STATISTIC, 3},
    {"Div Pow Sub", DN_USED_AS_OPERAND, 1},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", DN_USED_AS_AUXILIARY, 1},
    {"GRU LSTM RNN", DN_USED_AS_STATE, 5, 6},
};

// A bias is often an Add of its own.
static bool is_layer(const dn_onnx_model *model, const dn_onnx_node *node) {
    for (int i = 0; i < node->inputs.count && dn_is_among(node, "Add"); i++) {
        int slot = node->inputs.items[i];
        const dn_onnx_node *producer = slot == DN_NO_SLOT ? NULL : model->slots.items[slot].producer;
        if (producer && dn_is_among(producer, "Conv MatMul")) return true;
    }
    return dn_is_among(node, LAYERS);
}

unsigned dn_use_of(const dn_onnx_model *model, const dn_onnx_node *node, int input) {
    unsigned uses = is_layer(model, node) ? DN_USED_IN_LAYER : 0;
    if (dn_is_quantization_parameter(model, node, input)) uses |= DN_USED_AS_AUXILIARY;
    for (int i = 0; i < DN_COUNT(USES); i++)
        if (input >= USES[i].first && (!USES[i].last || input <= USES[i].last) &&
            dn_is_among(node, USES[i].operators))
            uses |= USES[i].use;
    return uses;
}

// ---- Values

// Learned values all differ. A hand-made filter, a mask or an adjacency matrix has few magnitudes.
static bool has_few_magnitudes(const float *values, size_t count) {
    float seen[16];
    size_t found = 0, most = DN_MIN(count / 3, DN_COUNT(seen));
    for (size_t i = 0; i < count; i++) {
        size_t k = 0;
        while (k < found && seen[k] != fabsf(values[i])) k++;
        if (k == most) return false;
        if (k == found) seen[found++] = fabsf(values[i]);
    }
    return true;
}

// Sines and cosines by position start with a row of zeros and ones, and then swing up to 1.
static bool is_sinusoid(const float *values, size_t count, size_t width) {
    float largest = 0;
    for (size_t i = 0; i < count; i++) {
        if (i < width && values[i] != 0 && values[i] != 1) return false;
        if (i >= width) largest = DN_MAX(largest, fabsf(values[i]));
    }
    return largest > 0.8F && largest <= 1;
}

void dn_summarise_values(dn_evidence *e, dn_error *error) {
    dn_tensor *tensor = e->tensor;
    if (tensor->type != DN_FLOAT32 || !tensor->count || !dn_tensor_pin(tensor, error)) return;
    const float *values = tensor->data;
    bool varies = false, has_zero = false, has_huge = false;
    for (size_t i = 0; i < tensor->count; i++) {
        varies |= i > 0 && values[i] != values[0];
        has_zero |= values[i] == 0;
        has_huge |= values[i] <= -1e4F;
        e->has_infinity |= isinf(values[i]) != 0;
    }
    e->is_uniform = !varies;
    e->is_zero = !varies && has_zero;
    e->is_finite_mask = has_zero && has_huge;
    e->is_table = varies && (has_few_magnitudes(values, tensor->count) ||
                             is_sinusoid(values, tensor->count, (size_t)tensor->dims[tensor->rank - 1]));
    dn_tensor_unpin(tensor);
}

// ---- Names

bool dn_is_buffer_name(const char *name) {
    return dn_matches_any(
        "*mask cos cos_* *_cos sin sin_* *_sin *freq *freqs* pe mean *_mean std *_std *_var eps* "
        "*window anchor* *grid class_weight* pos_weight",
        dn_last_part(name));
}

bool dn_is_constant_name(const char *name) {
    return dn_pattern_matches("*/Constant*_output_*", name);
}

static bool is_weight_name(const char *name) {
    return dn_matches_any("*weight* *bias* *gamma* *beta* *token* *embed* *scale temperature",
                          dn_last_part(name));
}

// ---- Verdicts

// TorchScript stores only parameters, buffers and what it folded from them. But a simplifier turns its
// Constant nodes into initializers too, such as the ones and zeros of a norm with no parameters.
static dn_verdict judge_unnamed(const dn_evidence *e, unsigned uses) {
    const dn_onnx_node *reader = e->reader;
    bool is_folded = dn_matches_any("onnx::*", e->port.name);
    bool is_helper = e->is_uniform && reader && dn_matches_any("*Normalization", reader->operator_name);
    bool is_matrix = reader && e->input == 1 && dn_is_among(reader, "Gemm MatMul");
    if (is_helper || (e->is_zero && uses & DN_USED_AS_STATE)) return DN_IS_CONSTANT;
    if (e->is_table && !is_matrix) return DN_IS_TABLE;
    if (uses & DN_USED_IN_LAYER || (reader && dn_is_among(reader, "GRU LSTM RNN"))) return DN_IS_WEIGHT;
    bool has_module = reader && *reader->name == '/'; // older exporters folded plain constants too
    if (e->tensor->count == 1) return is_folded && has_module ? DN_IS_UNDECLARED : DN_IS_SINGLE_NUMBER;
    return is_folded && e->is_uniform ? DN_IS_WEIGHT : DN_IS_UNDECLARED;
}

static dn_verdict judge_torchscript(const dn_evidence *e, unsigned uses) {
    const char *name = e->port.name;
    bool is_scalar = e->tensor->count == 1, is_unnamed = dn_is_generated_name(name);
    if (dn_is_buffer_name(name)) return DN_IS_NAMED_AS_BUFFER;
    if (!is_unnamed && is_weight_name(name)) return DN_IS_WEIGHT;
    if (uses & DN_USED_AS_OPERAND && (is_unnamed || !is_scalar)) return DN_IS_SETTING;
    if (is_unnamed) return judge_unnamed(e, uses);
    return e->is_table ? DN_IS_TABLE : DN_IS_UNDECLARED;
}

// This much is the first selection, with which old checkpoints were made, so it must never change.
static dn_verdict judge_by_readers(const dn_evidence *e, unsigned uses) {
    if (uses & DN_USED_AS_STATISTIC) return DN_IS_STATISTIC;
    if (uses & (DN_USED_AS_SETTING | DN_USED_AS_OPERAND)) return DN_IS_SETTING;
    if (e->has_infinity) return DN_IS_MASK;
    return e->tensor->count > 1 || uses & DN_USED_IN_LAYER ? DN_IS_WEIGHT : DN_IS_SINGLE_NUMBER;
}

static dn_verdict judge_by_evidence(const dn_revision *r, const dn_evidence *e, unsigned uses) {
    if (uses & DN_USED_AS_STATISTIC) return DN_IS_STATISTIC;
    if (uses & DN_USED_AS_AUXILIARY) return DN_IS_SETTING;
    if (e->has_infinity) return DN_IS_MASK;
    if (e->verdict) return e->verdict;
    if (r->signature.count)
        return !e->declared ? DN_IS_CONSTANT : e->declared->is_parameter ? DN_IS_PARAMETER : DN_IS_BUFFER;
    if (uses & DN_USED_AS_SETTING) return DN_IS_SETTING;
    if (e->is_finite_mask) return DN_IS_MASK;
    if (dn_is_constant_name(e->port.name)) return DN_IS_CONSTANT;
    if (dn_is_from_pytorch(r)) return judge_torchscript(e, uses);
    return e->is_zero && uses & DN_USED_AS_STATE ? DN_IS_CONSTANT : judge_by_readers(e, uses);
}

dn_verdict dn_judge(const dn_revision *r, const dn_evidence *e, unsigned uses, bool is_first_selection) {
    if (!dn_is_float(e->tensor->type) || !e->tensor->count) return DN_IS_NOT_REAL;
    if (dn_revised_slot(r, e->slot)->graph != dn_revised_graph(r) ||
        !dn_onnx_can_replace(&r->model.onnx, e->tensor))
        return DN_IS_OUT_OF_REACH;
    return is_first_selection ? judge_by_readers(e, uses) : judge_by_evidence(r, e, uses);
}

const char *dn_verdict_text(dn_verdict verdict) {
    static const char *const TEXTS[] = {
        [DN_IS_NOT_REAL] = "it holds no real numbers",
        [DN_IS_OUT_OF_REACH] = "it is sparse, compressed or in a subgraph",
        [DN_IS_BUFFER] = "PyTorch lists it as a buffer",
        [DN_IS_CONSTANT] = "the exporter made it from constants",
        [DN_IS_SETTING] = "it is a setting of the node that reads it",
        [DN_IS_STATISTIC] = "it is a batch norm's statistic",
        [DN_IS_MASK] = "it has the values of a mask",
        [DN_IS_TABLE] = "it has the values of a fixed table",
        [DN_IS_NAMED_AS_BUFFER] = "it has the name of a buffer",
        [DN_IS_SINGLE_NUMBER] = "it is a single number outside any layer",
        [DN_IS_PARAMETER] = "PyTorch lists it as a parameter",
        [DN_IS_WEIGHT] = "it is named or read as a weight",
        [DN_IS_RESTORED] = "it is a fresh parameter that the exporter dropped",
        [DN_IS_UNDECLARED] = "it may be a buffer, but the file does not say",
        [DN_IS_COMPUTED] = "the exporter computed it from a parameter, and it trains in that one's place",
        [DN_HAS_FOLDED_NORM] = "the exporter folded a batch norm into it",
        [DN_IS_TAKEN_FOR_COPY] = "it equals another layer's weight, and is taken for a copy and not a tie",
        [DN_WAS_MERGED_LATER] = "a later tool seems to have merged it with another module's",
    };
    return TEXTS[verdict];
}
