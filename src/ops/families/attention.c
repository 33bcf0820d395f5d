// Attention and what surrounds it. Unless noted, values are [batch, heads, tokens, size].
#include <math.h>

#include "ops/families/heads.h"
#include "ops/operands.h"

// ---- Softmax attention

enum { ANY_WINDOW = 1 << 30 }; // so wide that it hides nothing

static dn_attention attention_of(dn_op *op, dn_value q, dn_value k, dn_value v) {
    return (dn_attention){q, k, v, .scale = dn_attr_real(op, "scale", dn_default_scale(q)), .context = op};
}

// Keys past the end of a short mask are hidden. Until opset 24, a mask of one column broadcasts.
static void take_mask(dn_op *op, dn_attention *a, dn_value mask) {
    bool boolean = mask->type == DN_BOOL;
    if (!boolean) mask = dn_cast(mask, dn_compute_type(a->queries->type));
    dn_dim columns = dn_size(mask, -1), missing = dn_dim_sub(dn_size(a->keys, 2), columns);
    if (dn_rank(mask) && (op->opset >= 24 || !dn_dim_is(columns, 1)) && dn_dim_less(dn_fixed(0), missing))
        mask = dn_pad(mask, dn_rank(mask) - 1, dn_fixed(0), missing, dn_like(mask, boolean ? 0 : -INFINITY));
    *(boolean ? &a->mask : &a->bias) = mask;
}

// A query's place among the keys follows the past, or else ends where the unpadded keys do.
static void limit_keys(dn_op *op, dn_attention *a) {
    dn_value place = dn_query_positions(a->queries), past = op->in[4], lengths = op->in[6];
    if (past) place = dn_add(place, dn_from_dim(op->g, DN_INT32, dn_size(past, 2)));
    if (lengths && dn_expect_shape(op, "nonpad_kv_seqlen", lengths, DN_SHAPE(dn_size(a->queries, 0)))) {
        a->end_key = dn_along_axis(dn_as_int32(lengths), 0, 4);
        if (!past)
            place = dn_add(place, dn_sub(a->end_key, dn_from_dim(op->g, DN_INT32, dn_size(a->queries, 2))));
    }
    int64_t left = dn_attr_int(op, "left_window_size", -1);
    int64_t right = dn_attr_int(op, "is_causal", 0) ? 0 : dn_attr_int(op, "right_window_size", -1);
    if (left >= 0 && left < ANY_WINDOW) a->first_key = dn_plus(place, (double)-left);
    if (right < 0 || right >= ANY_WINDOW) return;
    dn_value end = dn_plus(place, (double)right + 1);
    a->end_key = a->end_key ? dn_min(a->end_key, end) : end;
}

static void attention(dn_op *op) {
    dn_value q = op->in[0], k = op->in[1], v = op->in[2], past_k = op->in[4], past_v = op->in[5];
    int64_t shown = dn_attr_int(op, "qk_matmul_output_mode", 0);
    dn_expect(op, shown >= 0 && shown <= 3, "qk_matmul_output_mode is %lld, not 0 to 3", (long long)shown);
    dn_expect(op, !past_k == !past_v, "needs both past_key and past_value, or neither");
    bool packed = dn_rank(q) == 3;
    if (packed) {
        q = dn_split_heads(op, q, "q_num_heads");
        k = dn_split_heads(op, k, "kv_num_heads");
        v = dn_split_heads(op, v, "kv_num_heads");
    }
    if (dn_op_failed(op) || !dn_check_heads(op, q, k, v)) return;
    op->out[1] = k = past_k ? dn_join(past_k, k, 2) : k;
    op->out[2] = v = past_v ? dn_join(past_v, v, 2) : v;

    dn_attention a = attention_of(op, q, k, v);
    a.soft_cap = dn_attr_real(op, "softcap", 0);
    if (op->in[3]) take_mask(op, &a, op->in[3]);
    limit_keys(op, &a);
    dn_value y = dn_attend(&a);
    op->out[0] = dn_cast(packed ? dn_merge_heads(y) : y, q->type);
    op->out[3] =
        dn_cast((dn_value[]){a.scaled_scores, a.capped_scores, a.masked_scores, a.weights}[shown], q->type);
}

// Passes x through the subgraph in an attribute, if there is one.
static dn_value modify(dn_op *op, const char *name, dn_value x) {
    const dn_attribute *modifier = dn_attr(op, name);
    if (!modifier || !modifier->graph ||
        !dn_expect(op, modifier->graph->inputs.count == 1 && modifier->graph->outputs.count == 1,
                   "%s needs one input and one output", name))
        return x;
    dn_value argument = dn_cast(x, dn_attr_type(op, "softmax_precision", x->type)), result = NULL;
    dn_inline_graph(op, modifier->graph, &argument, &result);
    return !dn_op_failed(op) && dn_expect_shape(op, name, result, x->shape) ? dn_cast(result, x->type) : x;
}

static dn_value modify_scores(void *op, dn_value scores) {
    return modify(op, "score_mod", scores);
}

static dn_value modify_weights(void *op, dn_value weights) {
    return modify(op, "prob_mod", weights);
}

static void flex_attention(dn_op *op) {
    if (!dn_check_heads(op, op->in[0], op->in[1], op->in[2])) return;
    dn_attention a = attention_of(op, op->in[0], op->in[1], op->in[2]);
    a.modify_scores = modify_scores;
    a.modify_weights = modify_weights;
    dn_give(op, dn_attend(&a));
}

// ---- Rotary embedding

static void rotary_embedding(dn_op *op) {
    if (!dn_expect_rank(op, "X", op->in[0], 3, 4)) return;
    bool packed = dn_rank(op->in[0]) == 3;
    dn_value x = packed ? dn_split_heads(op, op->in[0], "num_heads") : op->in[0], positions = op->in[3];
    dn_value cosines = positions ? dn_take(op->in[1], positions, 0, DN_CHECKED) : op->in[1];
    dn_value sines = positions ? dn_take(op->in[2], positions, 0, DN_CHECKED) : op->in[2];
    int64_t asked = dn_attr_int(op, "rotary_embedding_dim", 0);
    dn_dim width = asked ? dn_fixed(asked) : dn_size(x, 3);
    dn_expect(op, dn_dim_equal(dn_dim_times(dn_size(cosines, -1), 2), width),
              "the caches give %s, which does not rotate %lld elements in pairs",
              dn_shape_text(&cosines->shape).text, (long long)dn_dim_now(width));
    dn_value y = dn_rotate(op, x, cosines, sines, dn_attr_int(op, "interleaved", 0));
    dn_give(op, packed ? dn_merge_heads(y) : y);
}

DN_FAMILY(attention) = {
    {"Attention", 23, 3, 7, attention},
    {"RotaryEmbedding", 23, 3, 4, rotary_embedding},
    {"ai.onnx.preview.FlexAttention", 1, 3, 3, flex_attention},
    {0},
};
