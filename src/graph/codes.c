#include "graph/codes.h"

dn_value dn_centred(dn_value x, dn_value zero_point) {
    x = dn_cast(x, dn_compute_type(x->type));
    return zero_point ? dn_sub(x, dn_cast(zero_point, x->type)) : x;
}

dn_value dn_integer_matmul(dn_value a, dn_value a_zero, dn_value b, dn_value b_zero) {
    return dn_matmul(dn_centred(a, a_zero), dn_centred(b, b_zero));
}

dn_value dn_integer_conv(dn_value x, dn_value x_zero, dn_value weights, dn_value weight_zero,
                         const dn_window *window, dn_shape output) {
    return dn_conv(dn_centred(x, x_zero), dn_centred(weights, weight_zero), window, output);
}

// ---- Blocks

dn_value dn_unpack_codes(dn_value bytes, int bits, dn_dim count) {
    int last = dn_rank(bytes) - 1;
    dn_value shifts = dn_cast(dn_times(dn_iota(bytes->graph, dn_fixed(8 / bits)), bits), DN_UINT8);
    dn_value codes = dn_binary(DN_SHIFT_DOWN, dn_unsqueeze(bytes, dn_axis_bit(last + 1)), shifts);
    codes = dn_flatten(dn_and(codes, dn_like(codes, (1 << bits) - 1)), last, last + 2);
    return dn_cast(dn_narrow(codes, last, dn_fixed(0), count), DN_INT32);
}

static dn_value zero_points_of(const dn_blocks *b) {
    dn_value zeros = b->zero_points;
    if (!zeros) return dn_real(b->codes->graph, DN_FLOAT32, 1 << (b->bits - 1));
    return dn_cast(zeros->type == DN_UINT8 ? dn_unpack_codes(zeros, b->bits, dn_size(b->scales, 1)) : zeros,
                   DN_FLOAT32);
}

dn_value dn_block_matmul(dn_value a, const dn_blocks *b) {
    dn_shape parts = DN_SHAPE(dn_size(b->scales, 1), dn_fixed(b->size));
    dn_value codes = dn_unflatten(dn_unpack_codes(b->codes, b->bits, dn_shape_count(&parts)), 1, parts);
    dn_value zeros = dn_unsqueeze(dn_expand(zero_points_of(b), b->scales->shape), dn_axis_bit(2));
    dn_value weights = dn_mul(dn_sub(dn_cast(codes, DN_FLOAT32), zeros),
                              dn_unsqueeze(dn_cast(b->scales, DN_FLOAT32), dn_axis_bit(2)));
    weights = dn_narrow(dn_flatten(weights, 1, 3), 1, dn_fixed(0), dn_size(a, -1));
    return dn_cast(dn_matmul(dn_cast(a, DN_FLOAT32), dn_transpose(weights)), a->type);
}
