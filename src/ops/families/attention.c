// Attention and what surrounds it. Unless noted, values are [batch, heads, tokens, size].
#include <math.h>

#include "ops/families/activation.h"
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

// ---- Linear attention, whose state is [batch, heads, key size, value size]

typedef struct update_rule {
    bool gated, delta;
} update_rule;

// The items are a token's query, key and value, then its decay and its rate where the rule has them.
static void linear_attention_step(void *context, dn_value *states, const dn_value *items, dn_value *emitted) {
    const update_rule *rule = context;
    dn_value key = items[1], value = items[2], state = states[0];
    if (rule->gated) state = dn_mul(state, dn_transpose(items[3]));
    if (rule->delta) value = dn_mul(items[3 + rule->gated], dn_sub(value, dn_matmul(key, state)));
    states[0] = dn_add(state, dn_mul(dn_transpose(key), value));
    emitted[0] = dn_grouped_matmul(items[0], states[0]);
}

static int read_update_rule(dn_op *op) {
    return dn_attr_choice(op, "update_rule", "gated_delta gated delta linear");
}

static void linear_attention(dn_op *op) {
    int choice = read_update_rule(op);
    update_rule rule = {.gated = choice < 2, .delta = choice % 2 == 0};
    dn_value q = dn_split_heads(op, op->in[0], "q_num_heads"),
             k = dn_split_heads(op, op->in[1], "kv_num_heads");
    dn_value v = dn_split_heads(op, op->in[2], "kv_num_heads"), past = op->in[3], decay = op->in[4],
             rate = op->in[5];
    dn_shape shape = DN_SHAPE(dn_size(k, 0), dn_size(k, 1), dn_size(k, 3), dn_size(v, 3));
    if (!dn_check_heads(op, q, k, v) || !dn_expect_shape(op, "past_state", past, shape) ||
        !dn_expect(op, rule.gated == !!decay && rule.delta == !!rate,
                   "decay goes with the gated update rules, and beta with the delta rules"))
        return;

    dn_value sequences[5] = {q, k, v};
    int count = 3;
    if (decay) sequences[count++] = dn_exp(dn_widen(dn_split_heads(op, decay, "kv_num_heads")));
    if (rate) sequences[count++] = dn_unsqueeze(dn_transpose(rate), dn_axis_bit(3));
    for (int i = 0; i < count; i++) { // as [tokens, batch, heads, 1, size]
        dn_expect(op, dn_dim_equal(dn_size(sequences[i], 2), dn_size(q, 2)), "the inputs differ in length");
        sequences[i] = dn_unsqueeze(dn_move_axis(dn_widen(sequences[i]), 2, 0), dn_axis_bit(3));
    }
    dn_value state = past ? dn_widen(past) : dn_expand(dn_like(sequences[0], 0), shape), y = NULL;
    dn_repeat(op->g, &(dn_loop){.steps = dn_size(q, 2),
                                .state_count = 1,
                                .sequence_count = count,
                                .emit_count = 1,
                                .states = &state,
                                .sequences = sequences,
                                .emitted = &y,
                                .body = linear_attention_step,
                                .context = &rule});
    if (dn_op_failed(op)) return;
    double scale = dn_attr_real(op, "scale", 0);
    y = dn_flatten(dn_move_axis(y, 0, 1), 2, 5);
    op->out[0] = dn_cast(dn_times(y, scale != 0 ? scale : dn_default_scale(q)), q->type);
    op->out[1] = dn_cast(state, (past ? past : q)->type);
}

static int has_activation(dn_op *op) {
    return dn_attr_choice(op, "activation", "none silu swish");
}

// A depthwise convolution over [batch, channels, tokens], which carries its last inputs to the next run.
static void causal_conv_with_state(dn_op *op) {
    dn_value x = op->in[0], weights = op->in[1], bias = op->in[2], past = op->in[3];
    dn_dim channels = dn_size(x, 1), tokens = dn_size(x, 2), taps = dn_size(weights, 2);
    dn_shape carried = DN_SHAPE(dn_size(x, 0), channels, dn_dim_plus(taps, -1));
    if (!dn_expect_rank(op, "input", x, 3, 3) ||
        !dn_expect_shape(op, "weight", weights, DN_SHAPE(channels, dn_fixed(1), taps)) ||
        !dn_expect_shape(op, "bias", bias, DN_SHAPE(channels)) ||
        !dn_expect_shape(op, "past_state", past, carried))
        return;
    dn_value all = dn_join(past ? past : dn_expand(dn_like(x, 0), carried), x, 2);
    dn_window window = {.rank = 1, .size = {(int32_t)dn_dim_pin(taps)}, .stride = {1}, .dilation = {1}};
    dn_value y =
        dn_conv(dn_widen(all), dn_unsqueeze(dn_widen(weights), dn_axis_bit(1)), &window, DN_SHAPE(tokens));
    y = dn_channel_biased(y, bias);
    if (has_activation(op)) y = dn_swish(y, 1);
    op->out[0] = dn_cast(y, x->type);
    op->out[1] = dn_narrow(all, 2, tokens, carried.dims[2]);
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
    {"CausalConvWithState", 27, 2, 4, causal_conv_with_state, .check = has_activation},
    {"LinearAttention", 27, 3, 6, linear_attention, .check = read_update_rule},
    {"RotaryEmbedding", 23, 3, 4, rotary_embedding},
    {"ai.onnx.preview.FlexAttention", 1, 3, 3, flex_attention},
    {0},
};
