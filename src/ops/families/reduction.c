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

// The maximum is taken out so that exp cannot overflow, and kept finite so that infinities do not cancel.
static dn_value log_sum_exp(dn_value x, dn_axes axes) {
    dn_value highest = dn_like(x, dn_type_highest(x->type).real);
    dn_value shift = dn_clamp(dn_reduce(DN_MAX, x, axes), dn_neg(highest), highest);
    return dn_add(dn_log(dn_sum(dn_exp(dn_sub(x, shift)), axes)), shift);
}

typedef enum reduction { SUM, PRODUCT, MIN, MAX, MEAN, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP } reduction;

static dn_value reduced(reduction kind, dn_value x, dn_axes axes) {
    switch (kind) {
    case SUM: return dn_sum(x, axes);
    case PRODUCT: return dn_reduce(DN_MUL, x, axes);
    case MIN: return dn_reduce(DN_MIN, x, axes);
    case MAX: return dn_reduce(DN_MAX, x, axes);
    case MEAN:
        return dn_mean(dn_is_float(x->type) || dn_type_bits(x->type) == 64 ? x : dn_cast(x, DN_INT64), axes);
    case L1: return dn_sum(dn_abs(x), axes);
    case L2: return dn_sqrt(dn_sum(dn_power(dn_as_real(x), 2), axes));
    case SUM_SQUARE: return dn_sum(dn_power(x, 2), axes);
    case LOG_SUM: return dn_log(dn_sum(dn_as_real(x), axes));
    default: return log_sum_exp(dn_as_real(x), axes);
    }
}

static void reduce(dn_op *op) {
    dn_axes axes = reduced_axes(op);
    dn_give(op, keep_or_drop(op, reduced(op->variant, dn_widen(op->in[0]), axes), axes));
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
    {"ReduceL1", 1, 1, 2, reduce, L1},
    {"ReduceL2", 1, 1, 2, reduce, L2},
    {"ReduceLogSum", 1, 1, 2, reduce, LOG_SUM},
    {"ReduceLogSumExp", 1, 1, 2, reduce, LOG_SUM_EXP},
    {"ReduceMax", 1, 1, 2, reduce, MAX},
    {"ReduceMean", 1, 1, 2, reduce, MEAN},
    {"ReduceMin", 1, 1, 2, reduce, MIN},
    {"ReduceProd", 1, 1, 2, reduce, PRODUCT},
    {"ReduceSum", 1, 1, 2, reduce, SUM},
    {"ReduceSumSquare", 1, 1, 2, reduce, SUM_SQUARE},
    {"Softmax", 1, 1, 1, softmax},
    {0},
};
