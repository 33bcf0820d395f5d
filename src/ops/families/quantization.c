// Quantised tensors, and the products that work on them exactly in int32.
#include "ops/families/quantization.h"

#include <math.h>

#include "graph/quants.h"
#include "ops/families/window.h"
#include "ops/lowering.h"
#include "ops/operands.h"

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

dn_value dn_quantized(dn_value steps, dn_value zero_point, dn_type type) {
    dn_value whole = dn_unary(DN_ROUND, steps);
    return dn_saturate(zero_point ? dn_add(whole, dn_cast(zero_point, steps->type)) : whole, type);
}

static bool is_same_number(dn_value a, dn_value b) {
    return a && b ? dn_under_views(a) == dn_under_views(b) && dn_under_views(a)->kind == DN_SCALAR : a == b;
}

// Quantisers put a pair around each view, with one scale and zero point. Then it is a view of the bytes, and
// otherwise this gives NULL.
static dn_value view_of_quants(dn_value x, dn_value scale, dn_value zero_point, dn_type type) {
    if (dn_is_view(x) && x->kind != DN_RETYPE) {
        dn_value quants = view_of_quants(x->inputs[0], scale, zero_point, type);
        dn_node view = *x;
        view.type = type, view.inputs = &quants;
        return quants ? dn_add_node(x->graph, &view) : NULL;
    }
    dn_quantity q;
    if (!dn_find_quantity(x, -1, &q) || q.quants->type != type || !is_same_number(q.scale, scale) ||
        !is_same_number(q.zero_point, zero_point))
        return NULL;
    double size = fabs(dn_under_views(scale)->scalar.number.real);
    return size > 0x1p-100 && size < 0x1p100 ? q.quants : NULL;
}

static void quantize_linear(dn_op *op) {
    dn_value x = op->in[0], scale = spread(op, "y_scale", op->in[1], x);
    dn_value zero_point = spread(op, "y_zero_point", op->in[2], x);
    dn_type type = dn_attr_type(op, "output_dtype", zero_point ? zero_point->type : DN_UINT8);
    dn_expect(op, !zero_point || zero_point->type == type, "output_dtype is not the zero point's type");

    // The precision of the division decides the ties, so a half type is honoured.
    dn_type precision = dn_attr_type(op, "precision", scale->type);
    if (!dn_is_half(precision) && precision != DN_FLOAT64) precision = DN_FLOAT32;
    op->out[0] = precision == DN_FLOAT32 ? view_of_quants(x, scale, zero_point, type) : NULL;
    if (op->out[0]) return;
    dn_value steps =
        dn_div(dn_widen(dn_cast_rounded(x, precision)), dn_widen(dn_cast_rounded(scale, precision)));
    steps = dn_widen(dn_cast_rounded(steps, precision));
    if (!dn_is_float(type)) {
        op->out[0] = dn_quantized(steps, zero_point, type);
        return;
    }
    if (zero_point) steps = dn_add(steps, dn_cast(zero_point, steps->type));
    op->out[0] = dn_attr_int(op, "saturate", 1) ? dn_saturate(steps, type) : dn_cast(steps, type);
}

static void dequantize_linear(dn_op *op) {
    dn_value x = op->in[0], scale = spread(op, "x_scale", op->in[1], x);
    dn_value steps = dn_centred(x, spread(op, "x_zero_point", op->in[2], x));
    dn_type type = dn_attr_type(op, "output_dtype", scale->type), real = dn_compute_type(type);
    op->out[0] = dn_cast(dn_mul(dn_cast(steps, real), dn_cast(scale, real)), type);
}

// A vector of parameters runs along an axis that has `after` more behind it. NULL passes through.
static dn_value align(dn_value parameter, int after) {
    if (!parameter || dn_rank(parameter) != 1) return parameter;
    return dn_dim_is(dn_size(parameter, 0), 1) ? dn_squeeze(parameter, dn_axis_bit(0))
                                               : dn_extend_rank(parameter, 1 + after);
}

static bool is_map(dn_value x, dn_scalar_op op, dn_type type) {
    return dn_is_map(x, op) && x->type == type;
}

static dn_value unexpanded(dn_value x) {
    return x->kind == DN_EXPAND ? x->inputs[0] : x;
}

// The parameter that is spread over x as a scalar or along `axis`, or NULL.
static dn_value parameter_in(dn_value x, int axis) {
    x = unexpanded(x);
    dn_dim count = dn_shape_count(&x->shape);
    if (dn_dim_is(count, 1)) return dn_reshape(x, (dn_shape){0});
    return axis >= 0 && dn_dim_same(count, dn_size(x, axis)) ? dn_ravel(x) : NULL;
}

bool dn_find_quantity(dn_value x, int axis, dn_quantity *q) {
    if (!x->graph->keeps_quants || !is_map(x, DN_MUL, DN_FLOAT32) ||
        !is_map(x->inputs[0], DN_CAST, DN_FLOAT32))
        return false;
    dn_value steps = x->inputs[0]->inputs[0], zero_point = NULL;
    if (is_map(steps, DN_SUB, DN_INT32)) {
        zero_point = parameter_in(steps->inputs[1], axis);
        if (zero_point && zero_point->kind == DN_RESHAPE) zero_point = zero_point->inputs[0];
        if (!zero_point || !is_map(zero_point, DN_CAST, DN_INT32)) return false;
        zero_point = align(dn_ravel(zero_point->inputs[0]), 0);
        steps = steps->inputs[0];
    }
    if (!is_map(steps, DN_CAST, DN_INT32)) return false;
    *q = (dn_quantity){steps->inputs[0], parameter_in(x->inputs[1], axis), zero_point};
    return q->scale && (q->quants->type == DN_INT8 || q->quants->type == DN_UINT8);
}

// Rows come first, so that threads can share them, and quantising does not join a kernel of one long row.
static dn_value extreme_or_zero(dn_scalar_op extreme, dn_value x) {
    dn_axes all = dn_axes_between(0, dn_rank(x));
    if (all) x = dn_reduce(extreme, x, dn_axis_bit(dn_rank(x) - 1));
    return dn_binary(extreme, dn_squeeze(dn_reduce(extreme, x, all), all), dn_like(x, 0));
}

dn_quantity dn_quantize_dynamically(dn_value x) {
    x = dn_widen(x);
    dn_value low = extreme_or_zero(DN_MIN, x), high = extreme_or_zero(DN_MAX, x);
    dn_value scale = dn_where(dn_equal(low, high), dn_like(x, 1), dn_div(dn_sub(high, low), dn_like(x, 255)));
    dn_value zero_point = dn_quantized(dn_neg(dn_div(low, scale)), NULL, DN_UINT8);
    return (dn_quantity){dn_quantized(dn_div(x, scale), zero_point, DN_UINT8), scale, zero_point};
}

// The straight-through estimator. The quants are the same whole numbers, but as reals, which have the
// gradient of x / scale. No gradient passes a bitcast, so the scale is a constant to it.
static dn_quantity quantize_first_input(dn_op *op) {
    if (!op->lowering->catalog->nodes[op->node->index].is_straight_through)
        return dn_quantize_dynamically(op->in[0]);
    dn_value x = dn_cast(op->in[0], DN_FLOAT32), detached = dn_bitcast(dn_bitcast(x, DN_INT32), DN_FLOAT32);
    dn_quantity y = dn_quantize_dynamically(detached);
    y.quants = dn_add(dn_cast(y.quants, DN_FLOAT32), dn_div(dn_sub(x, detached), y.scale));
    return y;
}

static void dynamic_quantize_linear(dn_op *op) {
    dn_quantity y = quantize_first_input(op);
    op->out[0] = y.quants;
    op->out[1] = y.scale;
    op->out[2] = y.zero_point;
}

// ---- Products. The QLinear operators have three inputs for each factor, then two for the result.

enum { LEFT, LEFT_SCALE, LEFT_ZERO, RIGHT, RIGHT_SCALE, RIGHT_ZERO, RESULT_SCALE, RESULT_ZERO, BIAS };

static dn_value requantized(dn_op *op, dn_value sums, dn_value left_scale, dn_value right_scale) {
    dn_value scale = dn_mul(dn_widen(left_scale), dn_widen(right_scale));
    scale = dn_div(scale, dn_widen(dn_single(op, "y_scale", op->in[RESULT_SCALE])));
    dn_value zero_point = dn_single(op, "y_zero_point", op->in[RESULT_ZERO]);
    dn_value steps = dn_mul(dn_cast(sums, scale->type), dn_expand(scale, sums->shape));
    return dn_is_float(zero_point->type)
               ? dn_saturate(dn_add(steps, dn_cast(zero_point, steps->type)), zero_point->type)
               : dn_quantized(steps, zero_point, zero_point->type);
}

// Beside straight-through quants, the other factor's must be reals too.
static void match_quants(dn_value *a, dn_value *b) {
    if ((*a)->type == DN_FLOAT32) *b = dn_cast(*b, DN_FLOAT32);
    if ((*b)->type == DN_FLOAT32) *a = dn_cast(*a, DN_FLOAT32);
}

static dn_value per_row(dn_value parameter) {
    return align(parameter, 1);
}

static dn_value integer_product(dn_op *op, dn_value a, dn_value a_zero, dn_value b, dn_value b_zero) {
    a_zero = per_row(a_zero);
    match_quants(&a, &b);
    if (dn_rank(a) < 2 || dn_rank(b) < 2)
        return dn_matrix_product(op, dn_centred(a, a_zero), dn_centred(b, b_zero));
    return dn_integer_matmul(a, a_zero, b, b_zero);
}

dn_value dn_scaled_product(dn_op *op, dn_quantity a, dn_quantity b) {
    dn_value sums = integer_product(op, a.quants, a.zero_point, b.quants, b.zero_point);
    dn_value scale = dn_mul(dn_widen(a.scale), dn_widen(align(b.scale, 0)));
    return dn_mul(dn_cast(sums, scale->type), dn_expand(scale, sums->shape));
}

static void matmul_integer(dn_op *op) {
    op->out[0] = integer_product(op, op->in[0], op->in[2], op->in[1], op->in[3]);
}

static void qlinear_matmul(dn_op *op) {
    const dn_value *in = op->in;
    dn_value sums = integer_product(op, in[LEFT], in[LEFT_ZERO], in[RIGHT], in[RIGHT_ZERO]);
    op->out[0] = requantized(op, sums, per_row(in[LEFT_SCALE]), align(in[RIGHT_SCALE], 0));
}

static void qgemm(dn_op *op) {
    enum { C = RIGHT_ZERO + 1, Y_SCALE, Y_ZERO };
    const dn_value *in = op->in;
    if (!dn_expect_rank(op, "A", in[LEFT], 2, 2) || !dn_expect_rank(op, "B", in[RIGHT], 2, 2)) return;
    dn_value a = dn_attr_int(op, "transA", 0) ? dn_transpose(in[LEFT]) : in[LEFT];
    dn_value b = dn_attr_int(op, "transB", 0) ? dn_transpose(in[RIGHT]) : in[RIGHT];
    dn_value sums = integer_product(op, a, in[LEFT_ZERO], b, in[RIGHT_ZERO]);
    if (in[C]) sums = dn_add(sums, dn_expand(in[C], sums->shape));
    dn_value scale = dn_times(dn_mul(in[LEFT_SCALE], in[RIGHT_SCALE]), dn_attr_real(op, "alpha", 1));
    if (in[Y_SCALE]) scale = dn_div(scale, in[Y_SCALE]);
    dn_value y = dn_mul(dn_cast(sums, scale->type), dn_expand(scale, sums->shape));
    op->out[0] = in[Y_ZERO] ? dn_quantized(y, in[Y_ZERO], in[Y_ZERO]->type) : y;
}

static void matmul_integer_to_float(dn_op *op) {
    const dn_value *in = op->in;
    dn_value y =
        dn_scaled_product(op, (dn_quantity){in[0], in[2], in[4]}, (dn_quantity){in[1], in[3], in[5]});
    op->out[0] = dn_cast(dn_biased(y, in[6]), in[2]->type);
}

static void dynamic_quantize_matmul(dn_op *op) {
    const dn_value *in = op->in;
    dn_value y = dn_scaled_product(op, quantize_first_input(op), (dn_quantity){in[1], in[2], in[3]});
    dn_give(op, dn_biased(y, in[4]));
}

static dn_value convolve_centred(dn_op *op, dn_value x, dn_value x_zero, dn_value w, dn_value w_zero,
                                 dn_value bias) {
    match_quants(&x, &w);
    if (x_zero) x_zero = dn_single(op, "x_zero_point", x_zero);
    return dn_convolve_integers(op, x, x_zero, w, align(w_zero, 0), bias);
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
    {"ConvInteger", 10, 2, 4, conv_integer, .check = dn_check_window},
    {"DequantizeLinear", 10, 2, 3, dequantize_linear, .check = dn_check_type_attributes},
    {"DynamicQuantizeLinear", 11, 1, 1, dynamic_quantize_linear},
    {"MatMulInteger", 10, 2, 4, matmul_integer},
    {"QLinearConv", 10, 8, 9, qlinear_conv, .check = dn_check_window},
    {"QLinearMatMul", 10, 8, 8, qlinear_matmul},
    {"QuantizeLinear", 10, 2, 3, quantize_linear, .check = dn_check_type_attributes},
    {"com.microsoft.DequantizeLinear", 1, 2, 3, dequantize_linear, .check = dn_check_type_attributes},
    {"com.microsoft.DynamicQuantizeMatMul", 1, 3, 5, dynamic_quantize_matmul},
    {"com.microsoft.MatMulIntegerToFloat", 1, 4, 7, matmul_integer_to_float},
    {"com.microsoft.QGemm", 1, 6, 9, qgemm},
    {"com.microsoft.QuantizeLinear", 1, 2, 3, quantize_linear, .check = dn_check_type_attributes},
    {0},
};
