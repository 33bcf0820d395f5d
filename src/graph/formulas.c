#include "graph/formulas.h"

dn_dim dn_size(dn_value x, int axis) {
    if (axis < 0) axis += dn_rank(x);
    return axis >= 0 && axis < dn_rank(x) ? x->shape.dims[axis] : dn_fixed(1);
}

// ---- Numbers

dn_value dn_real(dn_graph *g, dn_type type, double value) {
    if (dn_is_float(type)) return dn_scalar(g, type, (dn_number){.real = value});
    if (value >= 0x1p63) return dn_scalar(g, type, dn_type_highest(type));
    return dn_scalar(g, type,
                     value > -0x1p63 ? (dn_number){.integer = (int64_t)value} : dn_type_lowest(type));
}

dn_value dn_integer(dn_graph *g, dn_type type, int64_t value) {
    return dn_is_float(type) ? dn_real(g, type, (double)value)
                             : dn_scalar(g, type, (dn_number){.integer = value});
}

dn_value dn_from_dim(dn_graph *g, dn_type type, dn_dim value) {
    if (dn_is_fixed(value)) return dn_integer(g, type, dn_dim_now(value));
    return dn_cast(dn_from_dims(g, (dn_shape){0}, &value), type);
}

dn_value dn_like(dn_value x, double value) {
    return dn_real(x->graph, x->type, value);
}

dn_value dn_coordinate(dn_graph *g, dn_shape shape, int axis) {
    if (axis < 0 || axis >= DN_MIN(shape.rank, DN_MAX_RANK))
        return dn_reject(g, "%s has no axis %d", dn_shape_text(&shape).text, axis);
    return dn_along_axis(dn_iota(g, shape.dims[axis]), axis, shape.rank);
}

// ---- Arithmetic and logic

dn_value dn_plus(dn_value x, double addend) {
    return addend == 0 ? x : dn_add(x, dn_like(x, addend));
}
dn_value dn_times(dn_value x, double factor) {
    return factor == 1 ? x : dn_mul(x, dn_like(x, factor));
}
dn_value dn_not(dn_value x) {
    return dn_binary(DN_XOR, x, dn_like(x, -1));
}
dn_value dn_clamp(dn_value x, dn_value low, dn_value high) {
    return dn_min(dn_max(x, low), high);
}

dn_value dn_modulo(dn_value a, dn_value b) {
    dn_value rest = dn_binary(DN_REM, a, b), zero = dn_like(a, 0);
    if (!dn_is_signed(a->type)) return rest;
    dn_value opposite = dn_where(dn_less(b, zero), dn_less(zero, rest), dn_less(rest, zero));
    return dn_where(opposite, dn_add(rest, b), rest);
}

dn_value dn_widen(dn_value x) {
    return dn_is_float(x->type) ? dn_cast(x, dn_compute_type(x->type)) : x;
}

// log(1 + exp(x)) = max(x, 0) + log(1 + exp(-|x|)). One test makes both choices, so the slope at 0 is right.
dn_value dn_softplus(dn_value x) {
    dn_value zero = dn_like(x, 0), negative = dn_less(x, zero);
    return dn_add(dn_where(negative, zero, x), dn_unary(DN_LOG1P, dn_exp(dn_where(negative, x, dn_neg(x)))));
}

// ---- Reductions

dn_value dn_mean(dn_value x, dn_axes axes) {
    dn_shape reduced = dn_shape_without(x->shape, ~axes);
    return dn_div(dn_sum(x, axes), dn_from_dim(x->graph, x->type, dn_shape_count(&reduced)));
}

dn_value dn_rms_normalized(dn_value x, dn_value gain, double epsilon) {
    x = dn_widen(x);
    dn_value square = dn_mean(dn_mul(x, x), dn_axis_bit(DN_MAX(dn_rank(x) - 1, 0)));
    return dn_mul(dn_mul(x, dn_div(dn_like(x, 1), dn_sqrt(dn_plus(square, epsilon)))),
                  dn_cast(gain, x->type));
}

dn_value dn_softmax(dn_value x, dn_axes axes) {
    dn_value weights = dn_exp(dn_sub(x, dn_reduce(DN_MAX, x, axes)));
    return dn_div(weights, dn_sum(weights, axes));
}

dn_value dn_log_softmax(dn_value x, dn_axes axes) {
    dn_value shifted = dn_sub(x, dn_reduce(DN_MAX, x, axes));
    return dn_sub(shifted, dn_log(dn_sum(dn_exp(shifted), axes)));
}

// A NaN is the extreme of its row, as in NumPy.
dn_value dn_arg_extreme(dn_scalar_op op, dn_value x, int axis, bool last) {
    if (!dn_check_axis(x, axis)) return &x->graph->poison;
    dn_value found = dn_equal(x, dn_reduce(op, x, dn_axis_bit(axis)));
    if (dn_is_float(x->type)) found = dn_or(found, dn_unary(DN_IS_NAN, x));
    dn_value position = dn_coordinate(x->graph, x->shape, axis);
    dn_value candidates = dn_where(found, position, dn_like(position, last ? 0 : INT32_MAX));
    return dn_reduce(last ? DN_MAX : DN_MIN, candidates, dn_axis_bit(axis));
}

// ---- Rearranging

dn_value dn_squeeze(dn_value x, dn_axes axes) {
    if (axes & ~dn_shape_unit_axes(&x->shape))
        return dn_reject(x->graph, "cannot drop axis %d of %s",
                         __builtin_ctz(axes & ~dn_shape_unit_axes(&x->shape)), dn_shape_text(&x->shape).text);
    return dn_reshape(x, dn_shape_without(x->shape, axes));
}

dn_value dn_unsqueeze(dn_value x, dn_axes axes) {
    dn_shape shape = {0};
    int rank = dn_rank(x) + __builtin_popcount(axes);
    for (int i = 0, from = 0; i < DN_MIN(rank, DN_MAX_RANK + 1); i++)
        dn_shape_append(&shape, dn_has_axis(axes, i) ? dn_fixed(1) : dn_size(x, from++));
    return dn_reshape(x, shape);
}

// x's shape with `middle` in place of the axes from first to end.
static dn_value splice(dn_value x, int first, int end, dn_shape middle) {
    dn_shape front = dn_shape_join(dn_shape_part(x->shape, 0, first), middle);
    return dn_reshape(x, dn_shape_join(front, dn_shape_part(x->shape, end, dn_rank(x))));
}

dn_value dn_flatten(dn_value x, int first, int end) {
    return splice(x, first, end, DN_SHAPE(dn_shape_product(&x->shape, first, end)));
}

dn_value dn_unflatten(dn_value x, int axis, dn_shape parts) {
    return splice(x, axis, axis + 1, parts);
}

dn_value dn_along_axis(dn_value vector, int axis, int rank) {
    return dn_reshape(vector, dn_shape_with(dn_shape_ones(rank), axis, dn_shape_count(&vector->shape)));
}

dn_value dn_move_axis(dn_value x, int from, int to) {
    if (!dn_check_axis(x, from) || !dn_check_axis(x, to)) return &x->graph->poison;
    int order[DN_MAX_RANK];
    for (int i = 0, next = 0; i < dn_rank(x); i++) {
        next += next == from;
        order[i] = i == to ? from : next++;
    }
    return dn_permute(x, order);
}

dn_value dn_transpose(dn_value x) {
    return dn_move_axis(x, dn_rank(x) - 1, dn_rank(x) - 2);
}
dn_value dn_narrow(dn_value x, int axis, dn_dim start, dn_dim count) {
    return dn_slice(x, axis, start, count, 1);
}

dn_value dn_pick(dn_value x, int axis, dn_dim position) {
    if (!dn_check_axis(x, axis)) return &x->graph->poison;
    return dn_squeeze(dn_narrow(x, axis, position, dn_fixed(1)), dn_axis_bit(axis));
}

dn_value dn_reverse(dn_value x, int axis) {
    return dn_slice(x, axis, dn_dim_plus(dn_size(x, axis), -1), dn_size(x, axis), -1);
}

dn_value dn_join(dn_value front, dn_value back, int axis) {
    return dn_concat(2, (dn_value[]){front, back}, axis);
}

dn_value dn_stack(int count, const dn_value *parts, int axis) {
    dn_graph *g = parts[0]->graph;
    dn_value *layers = dn_new(&g->arena, dn_value, count);
    if (!layers) return &g->poison;
    for (int i = 0; i < count; i++) layers[i] = dn_unsqueeze(parts[i], dn_axis_bit(axis));
    return dn_concat(count, layers, axis);
}

dn_value dn_pad(dn_value x, int axis, dn_dim before, dn_dim after, dn_value fill) {
    // The result spans [-before, size + after), and x's part of that is [first, end).
    dn_dim zero = dn_fixed(0), size = dn_size(x, axis), total = dn_dim_add(dn_dim_add(before, size), after);
    dn_dim first = dn_dim_max(dn_dim_times(before, -1), zero),
           end = dn_dim_add(size, dn_dim_min(after, zero));
    if (!dn_dim_less(first, end)) return dn_expand(fill, dn_shape_with(x->shape, axis, total));
    dn_value parts[] = {dn_expand(fill, dn_shape_with(x->shape, axis, dn_dim_max(before, zero))),
                        dn_narrow(x, axis, first, dn_dim_sub(end, first)),
                        dn_expand(fill, dn_shape_with(x->shape, axis, dn_dim_max(after, zero)))};
    return dn_concat(3, parts, axis);
}
