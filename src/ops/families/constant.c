// Values made from attributes and shapes.
#include <math.h>

#include "ops/families/classical.h"

static dn_value constant_value(dn_op *op) {
    dn_graph *g = op->g;
    const dn_attribute *a;
    if (((a = dn_attr(op, "value")) || (a = dn_attr(op, "sparse_value"))) && a->tensor) {
        a->tensor->is_weight = true;
        return dn_constant(g, a->tensor);
    }
    if ((a = dn_attr(op, "value_floats"))) return dn_array(g, DN_FLOAT32, a->floats.count, a->floats.items);
    if ((a = dn_attr(op, "value_ints"))) return dn_array(g, DN_INT64, a->ints.count, a->ints.items);
    if (dn_attr(op, "value_float")) return dn_real(g, DN_FLOAT32, dn_attr_real(op, "value_float", 0));
    if (dn_attr(op, "value_int")) return dn_integer(g, DN_INT64, dn_attr_int(op, "value_int", 0));
    if ((a = dn_attr(op, "value_string")))
        return dn_integer(g, DN_STRING, a->strings.count ? dn_string_number(a->strings.items[0]) : 0);
    dn_elements strings = dn_attr_elements(op, "value_strings");
    if (dn_attr(op, "value_strings")) return dn_array(g, DN_STRING, strings.count, strings.at);
    return dn_reject(g, "no attribute holds the value");
}

static void constant(dn_op *op) {
    op->out[0] = constant_value(op);
}

static void constant_of_shape(dn_op *op) {
    dn_value fill =
        dn_attr(op, "value") ? dn_single(op, "value", constant_value(op)) : dn_real(op->g, DN_FLOAT32, 0);
    op->out[0] = dn_expand(fill, dn_shape_of_list(op, dn_read_dims(op, op->in[0])));
}

static void eye_like(dn_op *op) {
    dn_value x = op->in[0];
    if (!dn_expect_rank(op, "the input", x, 2, 2)) return;
    int64_t k = dn_attr_int(op, "k", 0);
    dn_value diagonal = dn_sub(dn_coordinate(op->g, x->shape, 1), dn_coordinate(op->g, x->shape, 0));
    dn_value chosen = dn_integer(op->g, DN_INT32, DN_MAX(DN_MIN(k, INT32_MAX), INT32_MIN));
    op->out[0] = dn_cast(dn_equal(diagonal, chosen), dn_attr_type(op, "dtype", x->type));
}

// Reads a scalar as a dimension if it is a whole number. Exporters cast a length to float to count up to it,
// and seeing through that cast saves a plan for each length.
static bool read_whole(dn_op *op, dn_value x, dn_dim *whole) {
    const int64_t exact = 1 << 24;
    if (!dn_is_float(x->type)) {
        *whole = dn_read_dim(op, x);
        return true;
    }
    if (x->origin == DN_FROM_CONSTANTS) {
        double value = dn_read_real(op, x, 0);
        if (!(fabs(value) < (double)exact) || value != floor(value)) return false;
        *whole = dn_fixed((int64_t)value);
        return true;
    }
    if (x->kind == DN_RESHAPE) x = x->inputs[0];
    if (!dn_is_map(x, DN_CAST) || !dn_is_integer(x->inputs[0]->type)) return false;
    *whole = dn_read_dim(op, x->inputs[0]);
    return !dn_is_half(x->type) && dn_dim_less(dn_fixed(-exact), *whole) &&
           dn_dim_less(*whole, dn_fixed(exact));
}

// max(ceil((limit - start) / delta), 0)
static dn_dim range_length(dn_op *op, dn_value start, dn_value limit, dn_value delta) {
    dn_dim first, end, step;
    if (read_whole(op, start, &first) && read_whole(op, limit, &end) && read_whole(op, delta, &step)) {
        dn_expect(op, !dn_dim_equal(step, dn_fixed(0)), "delta is 0");
        bool down = dn_dim_negative(step);
        dn_dim low = down ? end : first, high = down ? first : end, span = dn_dim_sub(high, low);
        if (!dn_dim_less(low, high)) return dn_fixed(0);
        dn_support(op, !dn_dim_negative(span), "limit - start does not fit in int64");
        return down ? dn_dim_times(dn_dim_div(span, step), -1) : dn_dim_div_up(span, step);
    }
    double by = dn_read_real(op, delta, 1);
    double length = ceil((dn_read_real(op, limit, 0) - dn_read_real(op, start, 0)) / by);
    dn_expect(op, by != 0, "delta is 0");
    bool fits = dn_expect(op, length <= INT32_MAX, "the range is too long, or its bounds are not numbers");
    return dn_fixed(fits && length > 0 ? (int64_t)length : 0);
}

static void range(dn_op *op) {
    dn_value start = dn_single(op, "start", op->in[0]), delta = dn_single(op, "delta", op->in[2]);
    dn_value steps = dn_iota(op->g, range_length(op, start, dn_single(op, "limit", op->in[1]), delta));
    start = dn_widen(start);
    dn_give(op, dn_add(dn_mul(dn_cast(steps, start->type), dn_widen(delta)), start));
}

static int clamped_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? DN_MAX(axis + rank, 0) : DN_MIN(axis, rank));
}

static void shape(dn_op *op) {
    int rank = dn_rank(op->in[0]);
    int start = clamped_axis(dn_attr_int(op, "start", 0), rank);
    int count = clamped_axis(dn_attr_int(op, "end", rank), rank) - start;
    op->out[0] = dn_from_dims(op->g, DN_SHAPE(dn_fixed(DN_MAX(count, 0))), op->in[0]->shape.dims + start);
}

static void size(dn_op *op) {
    op->out[0] = dn_from_dim(op->g, DN_INT64, dn_shape_count(&op->in[0]->shape));
}

static void identity(dn_op *op) {
    op->out[0] = op->in[0];
}

DN_FAMILY(constant) = {
    {"Constant", 1, 0, 0, constant},
    {"ConstantOfShape", 9, 1, 1, constant_of_shape},
    {"EyeLike", 9, 1, 1, eye_like, .check = dn_check_type_attributes},
    {"Identity", 1, 1, 1, identity, .flags = DN_TAKES_ITEMS | DN_TAKES_HELD},
    {"Range", 11, 3, 3, range},
    {"Shape", 1, 1, 1, shape},
    {"Size", 1, 1, 1, size},
    {0},
};
