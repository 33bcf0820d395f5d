#include "graph/quants.h"

dn_value dn_centred(dn_value x, dn_value zero_point) {
    x = dn_cast(x, dn_compute_type(x->type));
    return zero_point ? dn_sub(x, dn_cast(zero_point, x->type)) : x;
}

// ---- Integers

// So many products of centred bytes have a sum that float32 holds exactly.
enum { EXACT_DEPTH = 256 };

static bool are_bytes(dn_value x, dn_value zero_point) {
    return (x->type == DN_INT8 || x->type == DN_UINT8) && x->kind != DN_EMPTY &&
           (!zero_point || zero_point->type == x->type);
}

static dn_value centred_reals(dn_value x, dn_value zero_point) {
    return dn_centred(dn_cast(x, DN_FLOAT32), zero_point);
}

static bool is_single(dn_value x) {
    return !x || dn_dim_is(dn_shape_count(&x->shape), 1);
}

// A product like `real`, of the quants x and w.
static dn_value as_bytes(dn_value real, dn_value x, dn_value x_zero, dn_value w, dn_value w_zero,
                         dn_dim columns) {
    dn_value inputs[] = {
        x, w, x_zero ? dn_reshape(x_zero, (dn_shape){0}) : dn_like(x, 0),
        dn_expand(w_zero ? dn_flatten(w_zero, 0, dn_rank(w_zero)) : dn_like(w, 0), DN_SHAPE(columns))};
    dn_node node = {real->kind, DN_INT32, real->shape, DN_COUNT(inputs), inputs};
    if (real->kind == DN_CONV) node.conv = real->conv;
    *(real->kind == DN_CONV ? &node.conv.quantization : &node.matmul.quantization) =
        (dn_quantization){DN_QUANT_INT8};
    return dn_add_node(x->graph, &node);
}

// As [..., parts, ...], with `axis` from the end cut into parts of EXACT_DEPTH.
static dn_value in_exact_parts(dn_value x, int axis) {
    axis += dn_rank(x);
    dn_shape parts = DN_SHAPE(dn_dim_div_up(dn_size(x, axis), dn_fixed(EXACT_DEPTH)), dn_fixed(EXACT_DEPTH));
    x = dn_pad(x, axis, dn_fixed(0), dn_dim_sub(dn_shape_count(&parts), dn_size(x, axis)), dn_like(x, 0));
    return dn_move_axis(dn_unflatten(x, axis, parts), axis, dn_rank(x) - 2);
}

dn_value dn_integer_matmul(dn_value a, dn_value a_zero, dn_value b, dn_value b_zero) {
    if (!are_bytes(a, a_zero) || !are_bytes(b, b_zero))
        return dn_matmul(dn_centred(a, a_zero), dn_centred(b, b_zero));
    dn_value left = centred_reals(a, a_zero), right = centred_reals(b, b_zero), real = dn_matmul(left, right);
    if (real->kind != DN_MATMUL) return dn_cast(real, DN_INT32);
    if (a->graph->keeps_quants && dn_rank(b) == 2 && is_single(a_zero) && dn_rank(a) == dn_rank(real) &&
        (is_single(b_zero) || (dn_rank(b_zero) == 1 && dn_dim_match(dn_size(b_zero, 0), dn_size(b, 1)))) &&
        dn_shapes_match(&b->shape, &right->shape))
        return as_bytes(real, a, a_zero, dn_expand(b, real->inputs[1]->shape), b_zero, dn_size(b, 1));

    if (!dn_dim_less(dn_fixed(EXACT_DEPTH), dn_size(a, -1))) return dn_cast(real, DN_INT32);
    dn_value parts = dn_cast(dn_matmul(in_exact_parts(left, -1), in_exact_parts(right, -2)), DN_INT32);
    return dn_reshape(dn_sum(parts, dn_axis_bit(dn_rank(real) - 2)), real->shape);
}

dn_value dn_integer_conv(dn_value x, dn_value x_zero, dn_value weights, dn_value weight_zero,
                         const dn_window *window, dn_shape output) {
    if (are_bytes(x, x_zero) && are_bytes(weights, weight_zero)) {
        dn_value real =
            dn_conv(centred_reals(x, x_zero), centred_reals(weights, weight_zero), window, output);
        // A filter of one channel is quicker in floats.
        bool is_thin = dn_dim_is(dn_size(weights, 2), 1);
        if (real->kind != DN_CONV ||
            (is_thin &&
             !dn_dim_less(dn_fixed(EXACT_DEPTH), dn_shape_product(&weights->shape, 3, dn_rank(weights)))))
            return dn_cast(real, DN_INT32);
        if (x->graph->keeps_quants && !(is_thin && dn_dim_is(dn_size(weights, 1), 1)))
            return as_bytes(real, x, x_zero, weights, weight_zero, dn_size(real, 1));
    }
    return dn_conv(dn_centred(x, x_zero), dn_centred(weights, weight_zero), window, output);
}

// ---- Blocks

dn_value dn_unpack_quants(dn_value bytes, int bits, dn_dim count) {
    int last = dn_rank(bytes) - 1;
    if (!dn_check_axis(bytes, last)) return &bytes->graph->poison;
    dn_value shifts = dn_cast(dn_times(dn_iota(bytes->graph, dn_fixed(8 / bits)), bits), DN_UINT8);
    dn_value quants = dn_binary(DN_SHIFT_DOWN, dn_unsqueeze(bytes, dn_axis_bit(last + 1)), shifts);
    quants = dn_flatten(dn_and(quants, dn_like(quants, (1 << bits) - 1)), last, last + 2);
    return dn_cast(dn_narrow(quants, last, dn_fixed(0), count), DN_INT32);
}

static dn_value zero_points_of(const dn_blocks *b) {
    dn_value zeros = b->zero_points;
    if (!zeros) return dn_real(b->quants->graph, DN_FLOAT32, 1 << (b->bits - 1));
    return dn_cast(zeros->type == DN_UINT8 ? dn_unpack_quants(zeros, b->bits, dn_size(b->scales, 1)) : zeros,
                   DN_FLOAT32);
}

// An input may need a gradient, which only the formula has.
dn_value dn_stored_source(dn_value x) {
    if (x->kind == DN_RESHAPE) x = x->inputs[0];
    return x->kind == DN_CONSTANT || (x->kind == DN_INPUT && !x->graph->unrolls_loops) ? x : NULL;
}

dn_value dn_block_matmul(dn_value a, const dn_blocks *b) {
    dn_value given = b->zero_points, inputs[] = {a, dn_stored_source(b->quants), dn_stored_source(b->scales),
                                                 given ? dn_stored_source(given) : NULL};
    bool has_usual_size = b->size >= 16 && !(b->size & (b->size - 1));
    if (a->graph->keeps_quants && has_usual_size && inputs[1] && inputs[2] &&
        dn_is_float32_or_half(a->type) && dn_is_float32_or_half(b->scales->type) &&
        (!given || (inputs[3] && (given->type == DN_UINT8 || dn_is_float32_or_half(given->type))))) {
        dn_dim_pin(dn_size(a, -1));
        dn_quantization blocks = {DN_QUANT_BLOCKS, b->bits, b->size};
        blocks.may_round_activations =
            b->may_round_activations && !a->graph->is_exact && !a->graph->unrolls_loops;
        dn_shape shape = dn_shape_with(a->shape, dn_rank(a) - 1, dn_size(b->quants, 0));
        return dn_add_node(a->graph,
                           &(dn_node){DN_MATMUL, a->type, shape, given ? 4 : 3, inputs, .matmul = {blocks}});
    }
    dn_shape parts = DN_SHAPE(dn_size(b->scales, 1), dn_fixed(b->size));
    dn_value quants = dn_unflatten(dn_unpack_quants(b->quants, b->bits, dn_shape_count(&parts)), 1, parts);
    dn_value zeros = dn_unsqueeze(dn_expand(zero_points_of(b), b->scales->shape), dn_axis_bit(2));
    dn_value weights = dn_mul(dn_sub(dn_cast(quants, DN_FLOAT32), zeros),
                              dn_unsqueeze(dn_cast(b->scales, DN_FLOAT32), dn_axis_bit(2)));
    weights = dn_narrow(dn_flatten(weights, 1, 3), 1, dn_fixed(0), dn_size(a, -1));
    return dn_cast(dn_matmul(dn_cast(a, DN_FLOAT32), dn_transpose(weights)), a->type);
}
