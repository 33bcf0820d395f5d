// What onnxruntime's optimiser makes of several operators. They are spelled out again, for the planner to
// fuse.
#include "graph/quants.h"
#include "ops/families/activation.h"
#include "ops/families/window.h"
#include "ops/operands.h"
#include "ops/table.h"

// The variant tells whether it is the tanh form.
static void gelu(dn_op *op) {
    dn_give(op, dn_gelu(dn_biased(dn_widen(op->in[0]), op->input_count > 1 ? op->in[1] : NULL), op->variant));
}

static void quick_gelu(dn_op *op) {
    dn_give(op, dn_swish(dn_widen(op->in[0]), dn_attr_real(op, "alpha", 1.702F)));
}

// ---- Products

static int read_activation(dn_op *op) {
    return dn_attr_choice(op, "activation", "None Relu Tanh Sigmoid HardSwish LeakyRelu Clip HardSigmoid");
}

static dn_value activated(dn_op *op, dn_value x) {
    enum { NONE, RELU, TANH, SIGMOID, HARD_SWISH, LEAKY_RELU, CLIP, HARD_SIGMOID };
    int kind = read_activation(op);
    dn_reals p = dn_attr_reals(op, "activation_params");
    if (kind >= LEAKY_RELU && !dn_expect_count(op, "activation_params", p.count, kind == LEAKY_RELU ? 1 : 2))
        return x;
    switch (kind) {
    case RELU: return dn_relu(x);
    case TANH: return dn_unary(DN_TANH, x);
    case SIGMOID: return dn_unary(DN_SIGMOID, x);
    case HARD_SWISH: return dn_hard_swish(x);
    case LEAKY_RELU: return dn_leaky_relu(x, dn_like(x, p.at[0]));
    case CLIP: return dn_clamp(x, dn_like(x, p.at[0]), dn_like(x, p.at[1]));
    case HARD_SIGMOID: return dn_hard_sigmoid(x, p.at[0], p.at[1]);
    default: return x;
    }
}

static void fused_conv(dn_op *op) {
    op->out[0] = activated(op, dn_biased(dn_delegate(op, "Conv", 3, op->in), op->in[3]));
}

static int read_gemm_activation(dn_op *op) {
    return dn_attr_choice(
        op, "activation",
        "Identity Elu HardSigmoid HardSwish LeakyRelu ParametricSoftplus Relu ScaledTanh Selu Sigmoid "
        "Softplus Softsign Tanh ThresholdedRelu");
}

static void fused_gemm(dn_op *op) {
    static const dn_renaming ATTRIBUTES[] = {
        {"activation_alpha", "alpha"}, {"activation_beta", "beta"}, {"activation_gamma", "gamma"}, {0}};
    dn_value y = dn_delegate(op, "Gemm", 3, op->in);
    dn_op inner = dn_with_attributes(op, ATTRIBUTES);
    const char *name = dn_attr_string(op, "activation", "");
    op->out[0] = read_gemm_activation(op) && dn_find_operator(name) ? dn_delegate(&inner, name, 1, &y) : y;
}

// With `batch`, the first axis moves behind the other batch axes.
static dn_value factor(dn_op *op, dn_value x, const char *batch, const char *transposed) {
    if (dn_attr_int(op, batch, 0) && dn_rank(x) > 2) x = dn_move_axis(x, 0, dn_rank(x) - 2);
    return dn_attr_int(op, transposed, 0) && dn_rank(x) > 1 ? dn_transpose(x) : x;
}

static void fused_matmul(dn_op *op) {
    dn_value y = dn_matrix_product(op, factor(op, op->in[0], "transBatchA", "transA"),
                                   factor(op, op->in[1], "transBatchB", "transB"));
    op->out[0] = dn_times(y, dn_attr_real(op, "alpha", 1));
}

// ---- Norms, over the last axis

static dn_value row_mean(dn_value x) {
    return dn_mean(x, dn_axis_bit(DN_MAX(dn_rank(x) - 1, 0)));
}

static dn_value inverse_deviation(dn_op *op, dn_value centred) {
    return dn_inverse_deviation(op, row_mean(dn_mul(centred, centred)), 1e-12F);
}

static dn_value normalized(dn_op *op, dn_value centred, dn_value gain, dn_value shift) {
    dn_value y = dn_mul(centred, inverse_deviation(op, centred));
    return dn_biased(dn_mul(y, dn_expand(dn_cast(gain, y->type), y->shape)), shift);
}

// The variant tells whether it is simplified, with no mean and no shift.
static void skip_layer_normalization(dn_op *op) {
    if (!dn_expect_rank(op, "the input", op->in[0], 2, 3)) return;
    bool simplified = op->variant;
    // The sum is in the input's type, which lets it join the product before it.
    dn_value sum = op->out[3] = dn_biased(dn_biased(op->in[0], op->in[simplified ? 3 : 4]), op->in[1]);
    dn_value x = dn_widen(sum), mean = row_mean(x);
    if (!simplified) x = dn_sub(x, mean);
    dn_give(op, normalized(op, x, op->in[2], simplified ? NULL : op->in[3]));
    op->out[1] = simplified ? dn_expand(dn_like(mean, 0), mean->shape) : mean;
    op->out[2] = inverse_deviation(op, x);
}

// The inputs of EmbedLayerNormalization. After the mask its quantised form, the variant, has a scale for each
// of the five weights, and then a zero point for each.
enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAIN, SHIFT, MASK, POSITION_IDS };
enum { TO_SCALE = POSITION_IDS - WORDS, TO_ZERO_POINT = TO_SCALE + 5 };

// x is all or a part of that weight.
static dn_value as_reals(dn_op *op, int weight, dn_value x) {
    if (!op->variant || !x) return x;
    dn_value scale = op->in[weight + TO_SCALE], zero_point = op->in[weight + TO_ZERO_POINT];
    if (!dn_expect(op, scale && zero_point, "input %d lacks its scale or zero point", weight)) return x;
    return dn_mul(dn_cast(dn_centred(x, zero_point), scale->type), scale);
}

static dn_value embed(dn_op *op, int table, dn_value ids) {
    dn_expect_rank(op, "an embedding", op->in[table], 2, 2);
    return dn_widen(as_reals(op, table, dn_take(op->in[table], ids, 0, DN_CHECKED)));
}

static void embed_layer_normalization(dn_op *op) {
    const dn_value *in = op->in;
    if (!dn_expect(op, in[WORDS] && in[POSITIONS] && in[GAIN], "an embedding or gamma is missing") ||
        !dn_expect(op, !in[SEGMENT_IDS] == !in[SEGMENTS], "segment_ids goes with segment_embedding") ||
        !dn_expect_rank(op, "input_ids", in[IDS], 2, 2) ||
        !dn_expect_shape(op, "mask", in[MASK], in[IDS]->shape))
        return;
    dn_value positions =
        in[POSITION_IDS] && !op->variant ? in[POSITION_IDS] : dn_iota(op->g, dn_size(in[IDS], 1));
    dn_value sum = dn_biased(embed(op, WORDS, in[IDS]), embed(op, POSITIONS, positions));
    if (in[SEGMENTS]) sum = dn_biased(sum, embed(op, SEGMENTS, in[SEGMENT_IDS]));
    if (dn_op_failed(op)) return;
    dn_value y = normalized(op, dn_sub(sum, row_mean(sum)), as_reals(op, GAIN, in[GAIN]),
                            as_reals(op, SHIFT, in[SHIFT]));
    dn_value mask = in[MASK] ? in[MASK] : dn_expand(dn_like(in[IDS], 0), in[IDS]->shape);
    dn_value kept = dn_cast(dn_equal(mask, dn_like(mask, 1)), DN_INT32);
    op->out[0] = op->variant ? y : dn_cast(y, in[WORDS]->type);
    op->out[1] = dn_squeeze(dn_sum(kept, dn_axis_bit(1)), dn_axis_bit(1));
    op->out[2] = dn_cast(sum, in[WORDS]->type);
}

static int check_fused_conv(dn_op *op) {
    dn_check_window(op);
    return read_activation(op);
}

DN_FAMILY(fused) = {
    {"com.microsoft.BiasGelu", 1, 2, 2, gelu},
    {"com.microsoft.EmbedLayerNormalization", 1, 1, 9, embed_layer_normalization},
    {"com.microsoft.FastGelu", 1, 1, 2, gelu, true},
    {"com.microsoft.FusedConv", 1, 2, 4, fused_conv, .check = check_fused_conv},
    {"com.microsoft.FusedGemm", 1, 2, 3, fused_gemm, .check = read_gemm_activation},
    {"com.microsoft.FusedMatMul", 1, 2, 2, fused_matmul},
    {"com.microsoft.Gelu", 1, 1, 1, gelu},
    {"com.microsoft.QEmbedLayerNormalization", 1, 1, 18, embed_layer_normalization, true},
    {"com.microsoft.QuickGelu", 1, 1, 1, quick_gelu},
    {"com.microsoft.SkipLayerNormalization", 1, 3, 5, skip_layer_normalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 3, 4, skip_layer_normalization, true},
    {"com.microsoft.TransposeMatMul", 1, 2, 2, fused_matmul},
    {0},
};
