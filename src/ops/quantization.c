// Quantised tensors, and the products that work on them exactly in int32.
#include "ops/operands.h"
#include "ops/window.h"

// A scale or zero point, made to broadcast against x: one value, one along `axis`, or one for each block.
static dn_value spread(dn_op *op, const char *what, dn_value parameter, dn_value x) {
    if (!parameter) return NULL;
    if (dn_shape_count_now(&parameter->shape) == 1) return dn_single(op, what, parameter);
    int axis = dn_axis(op, dn_attr_int(op, "axis", 1), dn_rank(x));
    dn_dim size = dn_size(x, axis), block = dn_fixed(dn_attr_int(op, "block_size", 0));
    if (dn_dim_is(block, 0)) {
        dn_expect_shape(op, what, parameter, DN_SHAPE(size));
        return dn_along_axis(parameter, axis, dn_rank(x));
    }
    if (!dn_expect_between(op, "block_size", block, 1, INT32_MAX)) return parameter;
    dn_expect_shape(op, what, parameter, dn_shape_with(x->shape, axis, dn_dim_div_up(size, block)));
    dn_value blocks = dn_div(dn_iota(op->g, size), dn_from_dim(op->g, DN_INT32, block));
    return dn_take(parameter, blocks, axis, DN_CLAMPED);
}

// x - zero_point, in x's compute type. The zero point may be NULL.
static dn_value centred(dn_value x, dn_value zero_point) {
    x = dn_cast(x, dn_compute_type(x->type));
    return zero_point ? dn_sub(x, dn_cast(zero_point, x->type)) : x;
}

// The integer nearest to a number of steps, plus the zero point, saturated.
static dn_value quantized(dn_value steps, dn_value zero_point, dn_type type) {
    dn_value whole = dn_unary(DN_ROUND, steps);
    return dn_saturate(zero_point ? dn_add(whole, dn_cast(zero_point, steps->type)) : whole, type);
}

static dn_type optional_type(dn_op *op, const char *name, dn_type fallback) {
    return dn_attr_int(op, name, 0) ? dn_attr_type(op, name, fallback) : fallback;
}

static void quantize_linear(dn_op *op) {
    dn_value x = op->in[0], scale = spread(op, "y_scale", op->in[1], x);
    dn_value zero_point = spread(op, "y_zero_point", op->in[2], x);
    dn_type type = optional_type(op, "output_dtype", zero_point ? zero_point->type : DN_UINT8);
    dn_expect(op, !zero_point || zero_point->type == type, "output_dtype is not the zero point's type");

    // The precision of the division decides the ties, so a half type is honoured.
    dn_type precision = optional_type(op, "precision", scale->type);
    if (!dn_is_half(precision) && precision != DN_FLOAT64) precision = DN_FLOAT32;
    dn_value steps = dn_div(dn_widen(dn_cast(x, precision)), dn_widen(dn_cast(scale, precision)));
    steps = dn_widen(dn_cast(steps, precision));
    if (!dn_is_float(type)) {
        op->out[0] = quantized(steps, zero_point, type);
        return;
    }
    if (zero_point) steps = dn_add(steps, dn_cast(zero_point, steps->type));
    op->out[0] = dn_attr_int(op, "saturate", 1) ? dn_saturate(steps, type) : dn_cast(steps, type);
}

static void dequantize_linear(dn_op *op) {
    dn_value x = op->in[0], scale = spread(op, "x_scale", op->in[1], x);
    dn_value steps = centred(x, spread(op, "x_zero_point", op->in[2], x));
    dn_type type = optional_type(op, "output_dtype", scale->type), real = dn_compute_type(type);
    op->out[0] = dn_cast(dn_mul(dn_cast(steps, real), dn_cast(scale, real)), type);
}

static dn_value extreme_or_zero(dn_scalar_op extreme, dn_value x) {
    dn_axes all = dn_axes_between(0, dn_rank(x));
    return dn_binary(extreme, dn_squeeze(dn_reduce(extreme, x, all), all), dn_like(x, 0));
}

static void dynamic_quantize_linear(dn_op *op) {
    dn_value x = dn_widen(op->in[0]), low = extreme_or_zero(DN_MIN, x), high = extreme_or_zero(DN_MAX, x);
    dn_value scale = dn_where(dn_equal(low, high), dn_like(x, 1), dn_div(dn_sub(high, low), dn_like(x, 255)));
    dn_value zero_point = quantized(dn_neg(dn_div(low, scale)), NULL, DN_UINT8);
    op->out[0] = quantized(dn_div(x, scale), zero_point, DN_UINT8);
    op->out[1] = scale;
    op->out[2] = zero_point;
}

// ---- Products. The QLinear operators have three inputs for each factor, then two for the result.

enum { LEFT, LEFT_SCALE, LEFT_ZERO, RIGHT, RIGHT_SCALE, RIGHT_ZERO, RESULT_SCALE, RESULT_ZERO, BIAS };

// A vector of parameters runs along an axis that has `after` more behind it. NULL passes through.
static dn_value align(dn_value parameter, int after) {
    if (!parameter || dn_rank(parameter) != 1) return parameter;
    return dn_dim_is(dn_size(parameter, 0), 1) ? dn_squeeze(parameter, dn_axis_bit(0))
                                               : dn_extend_rank(parameter, 1 + after);
}

static dn_value requantized(dn_op *op, dn_value sums, dn_value left_scale, dn_value right_scale) {
    dn_value scale = dn_mul(dn_widen(left_scale), dn_widen(right_scale));
    scale = dn_div(scale, dn_widen(dn_single(op, "y_scale", op->in[RESULT_SCALE])));
    dn_value zero_point = dn_single(op, "y_zero_point", op->in[RESULT_ZERO]);
    dn_value steps = dn_mul(dn_cast(sums, scale->type), dn_expand(scale, sums->shape));
    return dn_is_float(zero_point->type)
               ? dn_saturate(dn_add(steps, dn_cast(zero_point, steps->type)), zero_point->type)
               : quantized(steps, zero_point, zero_point->type);
}

static dn_value per_row(dn_value parameter) {
    return align(parameter, 1);
}

static void matmul_integer(dn_op *op) {
    op->out[0] = dn_matrix_product(op, centred(op->in[0], per_row(op->in[2])), centred(op->in[1], op->in[3]));
}

static void qlinear_matmul(dn_op *op) {
    const dn_value *in = op->in;
    dn_value sums =
        dn_matrix_product(op, centred(in[LEFT], per_row(in[LEFT_ZERO])), centred(in[RIGHT], in[RIGHT_ZERO]));
    op->out[0] = requantized(op, sums, per_row(in[LEFT_SCALE]), align(in[RIGHT_SCALE], 0));
}

// Padding stands for the real number 0, so it comes after the zero point is taken away.
static dn_value convolve_centred(dn_op *op, dn_value x, dn_value x_zero, dn_value w, dn_value w_zero,
                                 dn_value bias) {
    if (x_zero) x_zero = dn_single(op, "x_zero_point", x_zero);
    return dn_convolve(op, centred(x, x_zero), centred(w, align(w_zero, dn_rank(w) - 1)), bias);
}

static void conv_integer(dn_op *op) {
    op->out[0] = convolve_centred(op, op->in[0], op->in[2], op->in[1], op->in[3], NULL);
}

static void qlinear_conv(dn_op *op) {
    const dn_value *in = op->in;
    dn_value sums = convolve_centred(op, in[LEFT], in[LEFT_ZERO], in[RIGHT], in[RIGHT_ZERO], in[BIAS]);
    op->out[0] = requantized(op, sums, dn_single(op, "x_scale", in[LEFT_SCALE]),
                             align(in[RIGHT_SCALE], dn_rank(sums) - 2));
}

DN_FAMILY(quantization) = {
    {"ConvInteger", 10, 2, 4, conv_integer},
    {"DequantizeLinear", 10, 2, 3, dequantize_linear},
    {"DynamicQuantizeLinear", 11, 1, 1, dynamic_quantize_linear},
    {"MatMulInteger", 10, 2, 4, matmul_integer},
    {"QLinearConv", 10, 8, 9, qlinear_conv},
    {"QLinearMatMul", 10, 8, 8, qlinear_matmul},
    {"QuantizeLinear", 10, 2, 3, quantize_linear},
    {0},
};
