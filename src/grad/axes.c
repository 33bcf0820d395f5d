// The rules of the primitives that combine or pick elements along axes.
#include "grad/rules.h"

// 1 where the condition holds, in the type of `like`.
static dn_value indicator(dn_value condition, dn_value like) {
    return dn_cast(condition, like->type);
}

static dn_value without_zeros(dn_value x) {
    return dn_where(dn_is_zero(x), dn_like(x, 1), x);
}

// The product of the factors besides x, given that of all the nonzero ones and the count of the rest.
static dn_value cofactor(dn_value x, dn_value nonzero_product, dn_value zero_count) {
    return dn_only_if(dn_equal(zero_count, indicator(dn_is_zero(x), x)),
                      dn_div(nonzero_product, without_zeros(x)));
}

// Equal extremes share the gradient.
dn_value dn_reduce_rule(dn_value y, dn_value g, int i) {
    dn_value x = y->inputs[i];
    dn_axes axes = y->reduce.axes;
    if (y->reduce.op == DN_ADD) return dn_expand(g, x->shape);
    if (y->reduce.op == DN_MUL)
        return dn_mul(g, cofactor(x, dn_reduce(DN_MUL, without_zeros(x), axes),
                                  dn_sum(indicator(dn_is_zero(x), x), axes)));
    dn_value wins = dn_equal(x, y);
    return dn_only_if(wins, dn_div(g, dn_sum(indicator(wins, g), axes)));
}

static dn_value sum_to_end(dn_value x, int axis) {
    return dn_reverse(dn_scan(DN_ADD, dn_reverse(x, axis), axis), axis);
}

dn_value dn_scan_rule(dn_value y, dn_value g, int i) {
    dn_value x = y->inputs[i];
    int axis = y->scan.axis;
    if (y->scan.op == DN_ADD) return sum_to_end(g, axis);
    if (y->scan.op == DN_MUL) {
        dn_value zeros_so_far = dn_scan(DN_ADD, indicator(dn_is_zero(x), x), axis), one = dn_like(x, 1);
        dn_value first_zero = dn_and(dn_is_zero(x), dn_equal(zeros_so_far, one));
        dn_value bridged = dn_scan(DN_MUL, dn_where(first_zero, one, x), axis);
        return dn_where(first_zero, sum_to_end(dn_mul(g, bridged), axis),
                        dn_div(sum_to_end(dn_mul(g, y), axis), without_zeros(x)));
    }
    dn_value place = dn_coordinate(y->graph, x->shape, axis);
    dn_value winner = dn_scan(DN_MAX, dn_only_if(dn_equal(x, y), place), axis);
    return dn_scatter(DN_ADD, dn_zeros(g, x->shape), winner, g, axis, DN_CLAMPED);
}

static dn_indexing indexing_of(dn_value y) {
    return (y->kind == DN_GATHER ? y->gather.checked : y->scatter.checked) ? DN_CHECKED : DN_CLAMPED;
}

// Moves `axes` next to `axis`, and merges them into it. They stay behind with size 1.
static dn_value merge_axes(dn_value x, dn_axes axes, int axis) {
    int order[DN_MAX_RANK], count = 0;
    dn_shape merged = x->shape;
    for (int outer = 0; outer < dn_rank(x); outer++) {
        if (dn_has_axis(axes, outer)) {
            merged.dims[axis] = dn_dim_mul(merged.dims[axis], merged.dims[outer]);
            merged.dims[outer] = dn_fixed(1);
            continue;
        }
        order[count++] = outer;
        for (int inner = 0; outer == axis && inner < dn_rank(x); inner++)
            if (dn_has_axis(axes, inner)) order[count++] = inner;
    }
    return dn_reshape(dn_permute(x, order), merged);
}

// A table that is repeated for each row of indices, as an embedding is, takes all the rows in one scatter.
dn_value dn_gather_rule(dn_value y, dn_value g, int i) {
    int axis = y->gather.axis;
    dn_axes repeated = dn_repeated_axes(y->inputs[i]);
    dn_value data = dn_has_axis(repeated, axis) ? y->inputs[i] : dn_unexpanded(y->inputs[i]);
    if (data == y->inputs[i]) repeated = 0;
    return dn_scatter(DN_ADD, dn_zeros(g, data->shape), merge_axes(y->inputs[1], repeated, axis),
                      merge_axes(g, repeated, axis), axis, indexing_of(y));
}

// The scatter y again, with other operands.
static dn_value rescatter(dn_value y, dn_scalar_op op, dn_value data, dn_value updates) {
    return dn_scatter(op, dn_expand(data, y->shape), y->inputs[1], dn_expand(updates, y->inputs[2]->shape),
                      y->scatter.axis, indexing_of(y));
}

// A value in the shape of the scatter y, as its input i meets it.
static dn_value seen_by(dn_value y, int i, dn_value x) {
    if (i == 0) return x;
    for (int axis = 0; axis < dn_rank(x); axis++)
        if (axis != y->scatter.axis) x = dn_narrow(x, axis, dn_fixed(0), dn_size(y->inputs[2], axis));
    return dn_gather(x, y->inputs[1], y->scatter.axis, indexing_of(y));
}

dn_value dn_scatter_rule(dn_value y, dn_value g, int i) {
    dn_value data = y->inputs[0], updates = y->inputs[2];
    if (y->scatter.op == DN_ADD) return seen_by(y, i, g);
    if (y->scatter.op == DN_MUL) {
        dn_value product = rescatter(y, DN_MUL, without_zeros(data), without_zeros(updates));
        dn_value zeros =
            rescatter(y, DN_ADD, indicator(dn_is_zero(data), g), indicator(dn_is_zero(updates), g));
        return dn_mul(seen_by(y, i, g), cofactor(y->inputs[i], seen_by(y, i, product), seen_by(y, i, zeros)));
    }
    if (y->scatter.op == DN_REPLACE) {
        dn_value place = dn_coordinate(y->graph, updates->shape, y->scatter.axis), none = dn_like(place, -1);
        dn_value last_writer = rescatter(y, DN_REPLACE, none, place);
        return dn_only_if(dn_equal(seen_by(y, i, last_writer), i ? place : none), seen_by(y, i, g));
    }
    dn_value data_wins = dn_equal(data, y), update_wins = dn_equal(updates, seen_by(y, 2, y));
    dn_value winners = rescatter(y, DN_ADD, indicator(data_wins, g), indicator(update_wins, g));
    return dn_only_if(i ? update_wins : data_wins, seen_by(y, i, dn_div(g, winners)));
}
