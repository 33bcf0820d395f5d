// What the attention operators share. Unless noted, values are [batch, heads, tokens, size].
#ifndef DN_OPS_HEADS_H
#define DN_OPS_HEADS_H

#include "ops/op.h"

// From and to [batch, tokens, heads * size], with the number of heads in an attribute.
dn_value dn_split_heads(dn_op *op, dn_value x, const char *attribute);
dn_value dn_merge_heads(dn_value x);

bool dn_check_heads(dn_op *op, dn_value q, dn_value k, dn_value v);

// A product in which each of b's heads serves a run of a's.
dn_value dn_grouped_matmul(dn_value a, dn_value b);

double dn_default_scale(dn_value q);

// Scores are [batch, heads, queries, keys], in float32 or wider.
dn_value dn_scores(dn_value q, dn_value k, double scale);
dn_value dn_cap_scores(dn_op *op, dn_value scores); // by the attribute softcap
dn_value dn_keep_where(dn_value allowed, dn_value scores);

// Turns the first pairs of each head. The tables are [batch or 1, tokens, pairs].
dn_value dn_rotate(dn_op *op, dn_value x, dn_value cosines, dn_value sines, bool interleaved);

#endif
