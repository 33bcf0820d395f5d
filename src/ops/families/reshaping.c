// The same elements in another shape or order.
#include "ops/operands.h"

// An empty axis says nothing about the others, so it is left out where a size is inferred.
static dn_dim count_ignoring_empty_axes(const dn_shape *shape) {
    dn_dim count = dn_fixed(1);
    for (int i = 0; i < DN_MIN(shape->rank, DN_MAX_RANK); i++)
        if (!dn_dim_equal(shape->dims[i], dn_fixed(0))) count = dn_dim_mul(count, shape->dims[i]);
    return count;
}

static void reshape(dn_op *op) {
    dn_value x = op->in[0];
    dn_expect(op, op->in[1] || dn_attr(op, "shape"), "the shape is missing");
    dn_dim_list sizes = dn_dims_either(op, "shape", 1);
    bool zero_copies = !dn_attr_int(op, "allowzero", 0);
    dn_shape shape = {0};
    int inferred = -1;
    for (int i = 0; i < sizes.count; i++) {
        dn_dim size = sizes.at[i];
        if (dn_dim_negative(size)) {
            dn_expect_between(op, "a size", size, -1, INT64_MAX);
            dn_expect(op, inferred < 0, "more than one size is -1");
            inferred = i;
            size = dn_fixed(1);
        } else if (zero_copies && dn_dim_equal(size, dn_fixed(0))) {
            dn_expect(op, i < dn_rank(x), "size %d is 0, but the input %s has no such axis to copy", i,
                      dn_shape_text(&x->shape).text);
            size = dn_size(x, i);
        }
        dn_shape_append(&shape, size);
    }
    if (inferred >= 0) {
        dn_dim total = dn_shape_count(&x->shape), known = dn_shape_count(&shape);
        if (dn_dim_equal(known, dn_fixed(0))) {
            total = count_ignoring_empty_axes(&x->shape);
            known = count_ignoring_empty_axes(&shape);
        }
        shape = dn_shape_with(shape, inferred, dn_dim_div(total, known));
    }
    op->out[0] = dn_reshape(x, shape);
}

static void flatten(dn_op *op) {
    const dn_shape *shape = &op->in[0]->shape;
    int64_t given = dn_attr_int(op, "axis", 1);
    int axis = given == shape->rank ? shape->rank : dn_axis(op, given, shape->rank);
    op->out[0] = dn_reshape(
        op->in[0], DN_SHAPE(dn_shape_product(shape, 0, axis), dn_shape_product(shape, axis, shape->rank)));
}

static void squeeze(dn_op *op) {
    dn_value x = op->in[0];
    dn_ints listed = dn_ints_either(op, "axes", 1);
    op->out[0] =
        dn_squeeze(x, listed.count ? dn_axis_set(op, listed, dn_rank(x)) : dn_shape_unit_axes(&x->shape));
}

static void unsqueeze(dn_op *op) {
    dn_expect(op, op->in[1] || dn_attr(op, "axes"), "the axes are missing");
    dn_ints listed = dn_ints_either(op, "axes", 1);
    if (!dn_support(op, listed.count <= DN_MAX_RANK - dn_rank(op->in[0]), "the result has more than %d axes",
                    DN_MAX_RANK))
        return;
    dn_axes axes = dn_axis_set(op, listed, dn_rank(op->in[0]) + listed.count);
    dn_expect(op, __builtin_popcount(axes) == listed.count, "an axis is listed twice");
    op->out[0] = dn_unsqueeze(op->in[0], axes);
}

static void transpose(dn_op *op) {
    int rank = dn_rank(op->in[0]), order[DN_MAX_RANK];
    dn_ints perm = dn_attr_ints(op, "perm");
    if (perm.count && !dn_expect_count(op, "perm", perm.count, rank)) return;
    dn_axes seen = 0;
    for (int i = 0; i < rank; i++) {
        order[i] = perm.count ? dn_axis(op, perm.at[i], rank) : rank - 1 - i;
        seen |= dn_axis_bit(order[i]);
    }
    if (dn_expect(op, seen == dn_axes_between(0, rank), "perm lists an axis twice"))
        op->out[0] = dn_permute(op->in[0], order);
}

static void expand(dn_op *op) {
    dn_value x = op->in[0];
    dn_shape asked = dn_shape_of_list(op, dn_read_dims(op, op->in[1])), shape;
    if (dn_expect(op, dn_shape_broadcast(&x->shape, &asked, &shape), "cannot broadcast %s with %s",
                  dn_shape_text(&x->shape).text, dn_shape_text(&asked).text))
        op->out[0] = dn_expand(x, shape);
}

static dn_value repeat(dn_op *op, dn_value x, int axis, dn_dim times) {
    if (!dn_expect_between(op, "a repeat count", times, 0, INT32_MAX) || dn_dim_is(times, 1)) return x;
    if (dn_dim_is(dn_size(x, axis), 1)) return dn_expand(x, dn_shape_with(x->shape, axis, times));
    x = dn_unsqueeze(x, dn_axis_bit(axis));
    return dn_flatten(dn_expand(x, dn_shape_with(x->shape, axis, times)), axis, axis + 2);
}

static void tile(dn_op *op) {
    dn_value x = op->in[0];
    dn_dim_list repeats = dn_read_dims(op, op->in[1]);
    if (op->in[2]) { // before opset 6: one count and its axis, of the data's type
        int axis = dn_axis(op, dn_read_int(op, op->in[2], 0), dn_rank(x));
        if (dn_expect_count(op, "tiles", repeats.count, 1)) x = repeat(op, x, axis, repeats.at[0]);
    } else if (dn_expect_count(op, "repeats", repeats.count, dn_rank(x))) {
        for (int axis = repeats.count - 1; axis >= 0; axis--) x = repeat(op, x, axis, repeats.at[axis]);
    }
    op->out[0] = x;
}

static dn_dim block_size(dn_op *op) {
    dn_dim block = dn_fixed(dn_attr_int(op, "blocksize", 0));
    dn_expect_rank(op, "the input", op->in[0], 4, 4);
    return dn_expect_between(op, "blocksize", block, 1, 1 << 15) ? block : dn_fixed(1);
}

static int has_channels_first(dn_op *op) {
    return dn_attr_choice(op, "mode", "DCR CRD");
}

static void depth_to_space(dn_op *op) {
    dn_value x = op->in[0];
    dn_dim b = block_size(op), n = dn_size(x, 0), h = dn_size(x, 2), w = dn_size(x, 3);
    dn_dim c = dn_divide_exactly(op, dn_size(x, 1), "the square of blocksize", dn_dim_mul(b, b));
    if (has_channels_first(op))
        x = dn_permute(dn_reshape(x, DN_SHAPE(n, c, b, b, h, w)), (int[]){0, 1, 4, 2, 5, 3});
    else
        x = dn_permute(dn_reshape(x, DN_SHAPE(n, b, b, c, h, w)), (int[]){0, 3, 4, 1, 5, 2});
    op->out[0] = dn_reshape(x, DN_SHAPE(n, c, dn_dim_mul(h, b), dn_dim_mul(w, b)));
}

static void space_to_depth(dn_op *op) {
    dn_value x = op->in[0];
    dn_dim b = block_size(op), n = dn_size(x, 0), c = dn_size(x, 1);
    dn_dim h = dn_divide_exactly(op, dn_size(x, 2), "blocksize", b);
    dn_dim w = dn_divide_exactly(op, dn_size(x, 3), "blocksize", b);
    static const int ORDERS[][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
    x = dn_permute(dn_reshape(x, DN_SHAPE(n, c, h, b, w, b)), ORDERS[has_channels_first(op)]);
    op->out[0] = dn_flatten(x, 1, 4);
}

DN_FAMILY(reshaping) = {
    {"DepthToSpace", 1, 1, 1, depth_to_space, .check = has_channels_first},
    {"Expand", 8, 2, 2, expand},
    {"Flatten", 1, 1, 1, flatten},
    {"Reshape", 1, 1, 2, reshape},
    {"SpaceToDepth", 1, 1, 1, space_to_depth, .check = has_channels_first},
    {"Squeeze", 1, 1, 2, squeeze},
    {"Tile", 1, 2, 3, tile},
    {"Transpose", 1, 1, 1, transpose},
    {"Unsqueeze", 1, 1, 2, unsqueeze},
    {0},
};
