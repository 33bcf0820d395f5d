// What the attention operators share. Unless noted, values are [batch, heads, tokens, size].
#ifndef DN_OPS_FAMILIES_HEADS_H
#define DN_OPS_FAMILIES_HEADS_H

#include "graph/attention.h"
#include "ops/op.h"

// From and to [batch, tokens, heads * size], with the number of heads in an attribute.
dn_value dn_split_heads(dn_op *op, dn_value x, const char *attribute);
dn_value dn_merge_heads(dn_value x);

bool dn_check_heads(dn_op *op, dn_value q, dn_value k, dn_value v);

double dn_default_scale(dn_value q);

// For onnxruntime's operators, whose `scale` of 0 means the default.
dn_attention dn_scaled_attention(dn_op *op, const dn_value *qkv, dn_value bias);

// Cuts the last axis of x, or of a bias, into the widths of the queries, keys and values.
void dn_cut_in_three(dn_op *op, dn_value x, const dn_dim *widths, dn_value *parts);

// [batch or 1, tokens], counting from each of `starts`.
dn_value dn_count_from(dn_value starts, dn_dim tokens);

// int32 positions [1, 1, queries, 1] and [1, 1, 1, keys].
static inline dn_value dn_query_positions(dn_value q) {
    return dn_coordinate(q->graph, q->shape, 2);
}
static inline dn_value dn_key_positions(dn_value k) {
    return dn_along_axis(dn_iota(k->graph, dn_size(k, 2)), 3, 4);
}

// Turns the first pairs of each head. The tables are [batch or 1, tokens, pairs].
dn_value dn_rotate(dn_op *op, dn_value x, dn_value cosines, dn_value sines, bool interleaved);

#endif
