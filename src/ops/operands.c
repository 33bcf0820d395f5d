#include "ops/operands.h"

bool dn_expect_between(dn_op *op, const char *what, dn_dim value, int64_t least, int64_t most) {
    return dn_expect(op, !dn_dim_less(value, dn_fixed(least)) && !dn_dim_less(dn_fixed(most), value),
                     "%s is %lld, but must be from %lld to %lld", what, (long long)dn_dim_now(value),
                     (long long)least, (long long)most);
}

bool dn_expect_count(dn_op *op, const char *what, int count, int expected) {
    return dn_expect(op, count == expected, "%s has %d values, but needs %d", what, count, expected);
}

bool dn_expect_shape(dn_op *op, const char *what, dn_value x, dn_shape expected) {
    return !x || dn_shapes_match(&x->shape, &expected) ||
           dn_expect(op, false, "%s has shape %s, but needs %s", what, dn_shape_text(&x->shape).text,
                     dn_shape_text(&expected).text);
}

dn_dim dn_divide_exactly(dn_op *op, dn_dim size, const char *what, dn_dim divisor) {
    dn_dim quotient = dn_dim_div(size, divisor);
    dn_expect(op, dn_dim_less(dn_fixed(0), divisor) && dn_dim_equal(dn_dim_mul(quotient, divisor), size),
              "%s is %lld, which does not divide the size %lld", what, (long long)dn_dim_now(divisor),
              (long long)dn_dim_now(size));
    return quotient;
}

dn_shape dn_in_groups(dn_op *op, dn_dim size, const char *name, int64_t fallback) {
    dn_dim groups = dn_fixed(dn_attr_int(op, name, fallback));
    return DN_SHAPE(groups, dn_divide_exactly(op, size, name, groups));
}

dn_axis_list dn_list_axes(dn_op *op, dn_ints listed, int count) {
    dn_axis_list axes = {0};
    dn_axes seen = 0;
    if (listed.count) count = listed.count;
    for (int i = 0; i < count; i++) {
        int axis = dn_axis(op, listed.count ? listed.at[i] : i, dn_rank(op->in[0]));
        if (!dn_expect(op, !dn_has_axis(seen, axis), "axis %d is listed twice", axis)) break;
        seen |= dn_axis_bit(axis);
        axes.at[axes.count++] = axis;
    }
    return axes;
}

dn_value dn_single(dn_op *op, const char *what, dn_value x) {
    dn_expect(op, dn_shape_count_now(&x->shape) == 1, "%s must have one element, but has shape %s", what,
              dn_shape_text(&x->shape).text);
    return dn_reshape(x, (dn_shape){0});
}

dn_value dn_as_real(dn_value x) {
    if (dn_is_float(x->type)) return dn_widen(x);
    return dn_cast(x, dn_type_bits(x->type) >= 32 ? DN_FLOAT64 : DN_FLOAT32);
}

dn_value dn_as_int32(dn_value x) {
    if (x->type == DN_INT32) return x;
    return dn_cast(dn_clamp(x, dn_like(x, INT32_MIN), dn_like(x, INT32_MAX)), DN_INT32);
}

dn_value dn_saturate(dn_value x, dn_type type) {
    if (type == dn_compute_type(type)) return dn_cast(x, type); // which saturates an integer itself
    dn_value low = dn_cast(dn_scalar(x->graph, type, dn_type_lowest(type)), x->type);
    dn_value high = dn_cast(dn_scalar(x->graph, type, dn_type_highest(type)), x->type);
    return dn_cast(dn_clamp(x, low, high), type);
}

dn_value dn_matrix_product(dn_op *op, dn_value a, dn_value b) {
    if (!dn_expect_rank(op, "A", a, 1, DN_MAX_RANK) || !dn_expect_rank(op, "B", b, 1, DN_MAX_RANK)) return a;
    bool row = dn_rank(a) == 1, column = dn_rank(b) == 1;
    dn_value y = dn_matmul(row ? dn_unsqueeze(a, dn_axis_bit(0)) : a, dn_extend_rank(b, 2));
    if (dn_op_failed(op)) return y;
    int last = dn_rank(y) - 1;
    return dn_squeeze(y, (row ? dn_axis_bit(last - 1) : 0) | (column ? dn_axis_bit(last) : 0));
}

dn_value dn_ravel(dn_value x) {
    return dn_flatten(x, 0, dn_rank(x));
}

void dn_give(dn_op *op, dn_value y) {
    op->out[0] = dn_cast(y, op->in[0]->type);
}

dn_value dn_biased(dn_value x, dn_value bias) {
    return bias ? dn_add(x, dn_expand(dn_cast(bias, x->type), x->shape)) : x;
}

dn_value dn_power(dn_value x, double exponent) {
    if (exponent == 1) return x;
    if (exponent == 2) return dn_mul(x, x);
    if (exponent == 3) return dn_mul(dn_mul(x, x), x);
    if (exponent == 4) return dn_power(dn_mul(x, x), 2);
    return dn_binary(DN_POW, x, dn_like(x, exponent));
}

dn_value dn_extend_rank(dn_value x, int rank) {
    return dn_reshape(x, dn_shape_join(x->shape, dn_shape_ones(rank - dn_rank(x))));
}

dn_value dn_per_channel(dn_value vector, dn_value x) {
    return dn_expand(dn_extend_rank(dn_cast(vector, x->type), dn_rank(x) - 1), x->shape);
}

dn_value dn_channel_biased(dn_value x, dn_value bias) {
    return bias ? dn_add(x, dn_per_channel(bias, x)) : x;
}

dn_value dn_inverse_deviation(dn_op *op, dn_value variance, double fallback) {
    return dn_div(dn_like(variance, 1), dn_sqrt(dn_plus(variance, dn_attr_real(op, "epsilon", fallback))));
}
