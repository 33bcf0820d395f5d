#include "ops/families/heads.h"

#include <math.h>

#include "ops/operands.h"

dn_value dn_split_heads(dn_op *op, dn_value x, const char *attribute) {
    int64_t heads = dn_attr_int(op, attribute, 0);
    dn_dim width = dn_size(x, 2), size = dn_dim_div(width, dn_fixed(DN_MAX(heads, 1)));
    dn_expect(op, dn_rank(x) == 3 && heads > 0 && dn_dim_equal(dn_dim_times(size, heads), width),
              "%s is %lld, which does not split an input of shape %s", attribute, (long long)heads,
              dn_shape_text(&x->shape).text);
    return dn_move_axis(dn_unflatten(x, 2, DN_SHAPE(dn_fixed(heads), size)), 2, 1);
}

dn_value dn_merge_heads(dn_value x) {
    return dn_flatten(dn_move_axis(x, 1, 2), 2, 4);
}

bool dn_check_heads(dn_op *op, dn_value q, dn_value k, dn_value v) {
    dn_dim batch = dn_size(q, 0), groups = dn_size(k, 1), tokens = dn_size(k, 2);
    return dn_expect_rank(op, "the query", q, 4, 4) &&
           dn_expect_shape(op, "the key", k, DN_SHAPE(batch, groups, tokens, dn_size(q, 3))) &&
           dn_expect_shape(op, "the value", v, DN_SHAPE(batch, groups, tokens, dn_size(v, 3))) &&
           dn_expect(op, dn_dim_equal(dn_dim_mul(dn_dim_div(dn_size(q, 1), groups), groups), dn_size(q, 1)),
                     "%lld query heads cannot share %lld key heads", (long long)dn_dim_now(dn_size(q, 1)),
                     (long long)dn_dim_now(groups));
}

double dn_default_scale(dn_value q) {
    return 1 / sqrt((double)dn_dim_pin(dn_size(q, 3)));
}

// With a pair (a, b) along an axis of its own, it is one map: (a, b) cos + (b, a) (-sin, sin).
dn_value dn_rotate(dn_op *op, dn_value x, dn_value cosines, dn_value sines, bool interleaved) {
    dn_dim size = dn_size(x, 3), pairs = dn_size(cosines, 2), width = dn_dim_times(pairs, 2),
           two = dn_fixed(2);
    if (!dn_expect_rank(op, "the table of cosines", cosines, 3, 3) ||
        !dn_expect_shape(op, "the table of sines", sines, cosines->shape) ||
        !dn_expect(op, !dn_dim_less(size, width), "cannot rotate %lld of a head's %lld elements",
                   (long long)dn_dim_now(width), (long long)dn_dim_now(size)))
        return x;
    int axis = interleaved ? 4 : 3;
    dn_axes spread = dn_axis_bit(1) | dn_axis_bit(axis);
    x = dn_widen(x);
    dn_value paired = dn_unflatten(dn_narrow(x, 3, dn_fixed(0), width), 3,
                                   interleaved ? DN_SHAPE(pairs, two) : DN_SHAPE(two, pairs));
    dn_value signs = dn_cast(dn_plus(dn_times(dn_coordinate(op->g, paired->shape, axis), 2), -1), x->type);
    cosines = dn_expand(dn_unsqueeze(dn_widen(cosines), spread), paired->shape);
    sines = dn_expand(dn_mul(dn_unsqueeze(dn_widen(sines), spread), signs), paired->shape);
    dn_value turned = dn_add(dn_mul(paired, cosines), dn_mul(dn_reverse(paired, axis), sines));
    return dn_join(dn_flatten(turned, 3, 5), dn_narrow(x, 3, width, dn_dim_sub(size, width)), 3);
}

dn_attention dn_scaled_attention(dn_op *op, const dn_value *qkv, dn_value bias) {
    double scale = dn_attr_real(op, "scale", 0);
    return (dn_attention){qkv[0], qkv[1], qkv[2], .scale = scale != 0 ? scale : dn_default_scale(qkv[0]),
                          .bias = bias};
}

void dn_cut_in_three(dn_op *op, dn_value x, const dn_dim *widths, dn_value *parts) {
    dn_dim start = dn_fixed(0);
    for (int i = 0; i < 3; start = dn_dim_add(start, widths[i++]))
        parts[i] = dn_narrow(x, dn_rank(x) - 1, start, widths[i]);
    dn_expect(op, dn_dim_equal(start, dn_size(x, -1)), "%s does not split into queries, keys and values",
              dn_shape_text(&x->shape).text);
}

dn_value dn_count_from(dn_value starts, dn_dim tokens) {
    return dn_add(dn_along_axis(starts, 0, 2), dn_cast(dn_iota(starts->graph, tokens), starts->type));
}
