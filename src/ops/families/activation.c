// Activation functions, in forms that do not overflow for large inputs.
#include "ops/families/activation.h"

#include "ops/operands.h"

static dn_value is_negative(dn_value x) {
    return dn_less(x, dn_like(x, 0));
}

dn_value dn_relu(dn_value x) {
    return dn_max(x, dn_like(x, 0));
}

dn_value dn_leaky_relu(dn_value x, dn_value slope) {
    return dn_where(is_negative(x), dn_mul(x, slope), x);
}

dn_value dn_thresholded_relu(dn_value x, double alpha) {
    return dn_where(dn_less(dn_like(x, alpha), x), x, dn_like(x, 0));
}

dn_value dn_elu(dn_value x, double alpha) {
    return dn_where(is_negative(x), dn_times(dn_unary(DN_EXPM1, x), alpha), x);
}

dn_value dn_hard_sigmoid(dn_value x, double alpha, double beta) {
    return dn_clamp(dn_plus(dn_times(x, alpha), beta), dn_like(x, 0), dn_like(x, 1));
}

dn_value dn_hard_swish(dn_value x) {
    return dn_mul(x, dn_hard_sigmoid(x, 1.0 / 6, 0.5));
}

dn_value dn_softsign(dn_value x) {
    return dn_div(x, dn_plus(dn_abs(x), 1));
}

dn_value dn_swish(dn_value x, double alpha) {
    return dn_mul(x, dn_unary(DN_SIGMOID, dn_times(x, alpha)));
}

dn_value dn_gelu(dn_value x, bool tanh_form) {
    const double root_half = 0.7071067811865476, root_8_over_pi = 1.5957691216057308;
    if (!tanh_form) return dn_mul(dn_times(x, 0.5), dn_plus(dn_unary(DN_ERF, dn_times(x, root_half)), 1));

    // (1 + tanh(u)) / 2 = sigmoid(2 u), where u = sqrt(2 / pi) (x + 0.044715 x^3)
    dn_value factor = dn_plus(dn_times(dn_mul(x, x), 0.044715 * root_8_over_pi), root_8_over_pi);
    return dn_mul(x, dn_unary(DN_SIGMOID, dn_mul(x, factor)));
}

// ---- The operators

static dn_value input(dn_op *op) {
    return dn_as_real(op->in[0]);
}

static void relu(dn_op *op) {
    op->out[0] = dn_relu(op->in[0]);
}

static void leaky_relu(dn_op *op) {
    dn_value x = input(op);
    dn_give(op, dn_leaky_relu(x, dn_like(x, dn_attr_real(op, "alpha", 0.01F))));
}

// Before opset 7 a vector of slopes has one for each channel.
static void prelu(dn_op *op) {
    dn_value x = op->in[0], slope = op->in[1];
    if (op->opset < 7 && dn_rank(slope) == 1 && dn_dim_equal(dn_size(slope, 0), dn_size(x, 1)))
        slope = dn_extend_rank(slope, dn_rank(x) - 1);
    op->out[0] = dn_leaky_relu(x, slope);
}

static void thresholded_relu(dn_op *op) {
    dn_give(op, dn_thresholded_relu(input(op), dn_attr_real(op, "alpha", 1)));
}

static void elu(dn_op *op) {
    dn_give(op, dn_elu(input(op), dn_attr_real(op, "alpha", 1)));
}

static void selu(dn_op *op) {
    double alpha = dn_attr_real(op, "alpha", op->opset < 6 ? 1.6732F : 1.67326319F);
    double gamma = dn_attr_real(op, "gamma", op->opset < 6 ? 1.0507F : 1.05070102F);
    dn_give(op, dn_times(dn_elu(input(op), alpha), gamma));
}

static void celu(dn_op *op) {
    dn_value x = input(op), alpha = dn_like(x, dn_attr_real(op, "alpha", 1));
    dn_give(op, dn_where(is_negative(x), dn_mul(dn_unary(DN_EXPM1, dn_div(x, alpha)), alpha), x));
}

static void hard_sigmoid(dn_op *op) {
    dn_give(op, dn_hard_sigmoid(input(op), dn_attr_real(op, "alpha", 0.2F), dn_attr_real(op, "beta", 0.5)));
}

static void hard_swish(dn_op *op) {
    dn_give(op, dn_hard_swish(input(op)));
}

static void softplus(dn_op *op) {
    dn_give(op, dn_softplus(input(op)));
}

static void softsign(dn_op *op) {
    dn_give(op, dn_softsign(input(op)));
}

static void swish(dn_op *op) {
    dn_give(op, dn_swish(input(op), dn_attr_real(op, "alpha", 1)));
}

static void mish(dn_op *op) {
    dn_value x = input(op);
    dn_give(op, dn_mul(x, dn_unary(DN_TANH, dn_softplus(x))));
}

static int approximates(dn_op *op) {
    return dn_attr_choice(op, "approximate", "none tanh");
}

static void gelu(dn_op *op) {
    dn_give(op, dn_gelu(input(op), approximates(op)));
}

// The variant tells whether the gate is a Gelu, and not a Swish.
static void gated_unit(dn_op *op) {
    dn_expect_shape(op, "B", op->in[1], op->in[0]->shape);
    dn_value gate = op->variant ? dn_gelu(input(op), approximates(op))
                                : dn_swish(input(op), dn_attr_real(op, "alpha", 1));
    dn_give(op, dn_mul(gate, dn_widen(op->in[1])));
}

static void shrink(dn_op *op) {
    dn_value x = input(op);
    double threshold = dn_attr_real(op, "lambd", 0.5), bias = dn_attr_real(op, "bias", 0);
    dn_value upper = dn_where(dn_less(dn_like(x, threshold), x), dn_plus(x, -bias), dn_like(x, 0));
    dn_give(op, dn_where(dn_less(x, dn_like(x, -threshold)), dn_plus(x, bias), upper));
}

DN_FAMILY(activation) = {
    {"Celu", 12, 1, 1, celu},
    {"Elu", 1, 1, 1, elu},
    {"GeGLU", 29, 2, 2, gated_unit, true, .check = approximates},
    {"Gelu", 20, 1, 1, gelu, .check = approximates},
    {"HardSigmoid", 1, 1, 1, hard_sigmoid},
    {"HardSwish", 14, 1, 1, hard_swish},
    {"LeakyRelu", 1, 1, 1, leaky_relu},
    {"Mish", 18, 1, 1, mish},
    {"PRelu", 1, 2, 2, prelu},
    {"Relu", 1, 1, 1, relu},
    {"Selu", 1, 1, 1, selu},
    {"Shrink", 9, 1, 1, shrink},
    {"Softplus", 1, 1, 1, softplus},
    {"Softsign", 1, 1, 1, softsign},
    {"SwiGLU", 28, 2, 2, gated_unit},
    {"Swish", 24, 1, 1, swish},
    {"ThresholdedRelu", 1, 1, 1, thresholded_relu},
    {0},
};
