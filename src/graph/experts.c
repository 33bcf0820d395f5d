#include "graph/experts.h"

enum { MAX_UNSORTED_ROWS = 4 }; // for each expert, on average

static dn_value all_weights(const dn_experts *experts) {
    return experts->reals ? experts->reals : experts->blocks.quants;
}

static dn_value pick_from_all_products(dn_value x, dn_value choices, const dn_experts *experts) {
    dn_value all = experts->reals ? dn_matmul(x, dn_transpose(dn_cast(experts->reals, x->type)))
                                  : dn_block_matmul(x, &experts->blocks);
    all = dn_unflatten(all, 2, DN_SHAPE(experts->count, dn_dim_div(dn_size(all, 2), experts->count)));
    dn_value picked = dn_gather(all, dn_unsqueeze(choices, dn_axes_between(2, 4)), 2, DN_CLAMPED);
    return dn_squeeze(picked, dn_axis_bit(2));
}

static bool is_real(dn_value x) {
    return dn_is_float32_or_half(x->type);
}

// A kernel reads bytes only where the file put them.
static bool are_stored_bytes(dn_value x) {
    return x->type == DN_UINT8 && dn_stored_source(x);
}

static bool has_kernel(dn_value x, const dn_experts *experts) {
    const dn_blocks *b = &experts->blocks;
    if (!x->graph->keeps_quants || x->graph->unrolls_loops || !is_real(x) || x->kind == DN_EMPTY)
        return false;
    if (experts->reals) return is_real(experts->reals);
    dn_value zeros = b->zero_points;
    return dn_blocks_fill(b->size, b->bits, 32) && are_stored_bytes(b->quants) && is_real(b->scales) &&
           (!zeros || is_real(zeros) || are_stored_bytes(zeros));
}

// Only blocks of whole vectors have a GEMV.
static dn_value order_of(dn_value choices, const dn_experts *experts) {
    dn_dim rows = dn_shape_count(&choices->shape);
    bool has_gemv = !experts->reals && dn_blocks_fill(experts->blocks.size, experts->blocks.bits, 128);
    if (has_gemv && !dn_dim_less(dn_dim_times(experts->count, MAX_UNSORTED_ROWS), rows)) return choices;
    return dn_reshape(dn_argsort(dn_reshape(choices, DN_SHAPE(rows)), 0, false), choices->shape);
}

dn_value dn_expert_matmul(dn_value x, dn_value choices, const dn_experts *experts) {
    if (!has_kernel(x, experts)) return pick_from_all_products(x, choices, experts);
    const dn_blocks *b = &experts->blocks;
    dn_dim depth = dn_fixed(dn_dim_pin(dn_size(x, 2)));
    dn_dim columns = dn_fixed(dn_dim_pin(dn_size(all_weights(experts), 0)) / dn_dim_pin(experts->count));
    dn_value inputs[] = {dn_expand(x, dn_shape_join(choices->shape, DN_SHAPE(depth))),
                         choices,
                         order_of(choices, experts),
                         all_weights(experts),
                         b->scales,
                         b->zero_points};
    int count = DN_EXPERT_WEIGHTS + (experts->reals ? 1 : b->zero_points ? 3 : 2);
    dn_node node = {DN_EXPERT_MATMUL,
                    x->type,
                    dn_shape_join(choices->shape, DN_SHAPE(columns)),
                    count,
                    inputs,
                    .experts = {(int32_t)dn_dim_pin(experts->count)}};
    if (!experts->reals) node.experts.quantization = (dn_quantization){DN_QUANT_BLOCKS, b->bits, b->size};
    return dn_add_node(x->graph, &node);
}
