// Combining the elements along axes.
#include "ops/operands.h"

static dn_axes reduced_axes(dn_op *op) {
    dn_ints axes = dn_ints_either(op, "axes", 1);
    int rank = dn_rank(op->in[0]);
    if (axes.count) return dn_axis_set(op, axes, rank);
    return dn_attr_int(op, "noop_with_empty_axes", 0) ? 0 : dn_axes_between(0, rank);
}

static dn_value keep_or_drop(dn_op *op, dn_value y, dn_axes axes) {
    return dn_attr_int(op, "keepdims", 1) ? y : dn_squeeze(y, axes);
}

static void give_reduced(dn_op *op, dn_value y) {
    dn_give(op, keep_or_drop(op, y, reduced_axes(op)));
}

static dn_value sum(dn_op *op, dn_value terms) {
    return dn_sum(terms, reduced_axes(op));
}

static void reduce(dn_op *op) {
    give_reduced(op, dn_reduce(op->variant, dn_widen(op->in[0]), reduced_axes(op)));
}

static void reduce_mean(dn_op *op) {
    give_reduced(op, dn_mean(dn_widen(op->in[0]), reduced_axes(op)));
}

static void reduce_l1(dn_op *op) {
    give_reduced(op, sum(op, dn_abs(dn_widen(op->in[0]))));
}

static void reduce_l2(dn_op *op) {
    give_reduced(op, dn_sqrt(sum(op, dn_power(dn_as_real(op->in[0]), 2))));
}

static void reduce_sum_square(dn_op *op) {
    give_reduced(op, sum(op, dn_power(dn_widen(op->in[0]), 2)));
}

static void reduce_log_sum(dn_op *op) {
    give_reduced(op, dn_log(sum(op, dn_as_real(op->in[0]))));
}

// The maximum is taken out so that exp cannot overflow, and kept finite so that infinities do not cancel.
static void reduce_log_sum_exp(dn_op *op) {
    dn_value x = dn_as_real(op->in[0]), highest = dn_like(x, dn_type_highest(x->type).real);
    dn_value shift = dn_clamp(dn_reduce(DN_MAX, x, reduced_axes(op)), dn_neg(highest), highest);
    give_reduced(op, dn_add(dn_log(sum(op, dn_exp(dn_sub(x, shift)))), shift));
}

static void arg_extreme(dn_op *op) {
    dn_value x = op->in[0];
    int axis = dn_axis(op, dn_attr_int(op, "axis", 0), dn_rank(x));
    dn_expect(op, !dn_dim_is(dn_size(x, axis), 0), "axis %d is empty", axis);
    dn_value position = dn_arg_extreme(op->variant, x, axis, dn_attr_int(op, "select_last_index", 0));
    op->out[0] = keep_or_drop(op, dn_cast(position, DN_INT64), dn_axis_bit(axis));
}

// Before opset 13 a softmax covers its axis and all that follow.
typedef struct axis_span {
    int first, end;
} axis_span;

static axis_span softmax_span(dn_op *op) {
    int rank = dn_rank(op->in[0]);
    int axis = dn_axis(op, dn_attr_int(op, "axis", op->opset < 13 && rank > 1 ? 1 : -1), rank);
    return (axis_span){axis, op->opset < 13 ? rank : axis + 1};
}

static void softmax(dn_op *op) {
    axis_span span = softmax_span(op);
    dn_give(op, dn_softmax(dn_widen(op->in[0]), dn_axes_between(span.first, span.end)));
}

static void log_softmax(dn_op *op) {
    axis_span span = softmax_span(op);
    dn_give(op, dn_log_softmax(dn_widen(op->in[0]), dn_axes_between(span.first, span.end)));
}

static void hardmax(dn_op *op) {
    axis_span span = softmax_span(op);
    dn_value x = dn_flatten(op->in[0], span.first, span.end);
    dn_value wins =
        dn_equal(dn_coordinate(op->g, x->shape, span.first), dn_arg_extreme(DN_MAX, x, span.first, false));
    dn_give(op, dn_reshape(wins, op->in[0]->shape));
}

static void cumulative(dn_op *op) {
    dn_value x = dn_widen(op->in[0]);
    int axis = dn_axis(op, dn_read_int(op, op->in[1], 0), dn_rank(x));
    bool reverse = dn_attr_int(op, "reverse", 0);
    if (reverse) x = dn_reverse(x, axis);
    if (dn_attr_int(op, "exclusive", 0) && !dn_shape_is_empty(&x->shape))
        x = dn_pad(x, axis, dn_fixed(1), dn_fixed(-1), dn_like(x, op->variant == DN_MUL));
    x = dn_scan(op->variant, x, axis);
    dn_give(op, reverse ? dn_reverse(x, axis) : x);
}

DN_FAMILY(reduction) = {
    {"ArgMax", 1, 1, 1, arg_extreme, DN_MAX},
    {"ArgMin", 1, 1, 1, arg_extreme, DN_MIN},
    {"CumProd", 26, 2, 2, cumulative, DN_MUL},
    {"CumSum", 11, 2, 2, cumulative, DN_ADD},
    {"Hardmax", 1, 1, 1, hardmax},
    {"LogSoftmax", 1, 1, 1, log_softmax},
    {"ReduceL1", 1, 1, 2, reduce_l1},
    {"ReduceL2", 1, 1, 2, reduce_l2},
    {"ReduceLogSum", 1, 1, 2, reduce_log_sum},
    {"ReduceLogSumExp", 1, 1, 2, reduce_log_sum_exp},
    {"ReduceMax", 1, 1, 2, reduce, DN_MAX},
    {"ReduceMean", 1, 1, 2, reduce_mean},
    {"ReduceMin", 1, 1, 2, reduce, DN_MIN},
    {"ReduceProd", 1, 1, 2, reduce, DN_MUL},
    {"ReduceSum", 1, 1, 2, reduce, DN_ADD},
    {"ReduceSumSquare", 1, 1, 2, reduce_sum_square},
    {"Softmax", 1, 1, 1, softmax},
    {0},
};
