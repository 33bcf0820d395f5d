// onnxruntime's attention operators. Unless noted, values are [batch, heads, tokens, size].
#include "ops/families/heads.h"
#include "ops/operands.h"

static dn_attention attention_of(dn_op *op, const dn_value *qkv, dn_value bias) {
    double scale = dn_attr_real(op, "scale", 0);
    return (dn_attention){qkv[0], qkv[1], qkv[2], .scale = scale != 0 ? scale : dn_default_scale(qkv[0]),
                          .bias = bias};
}

// Cuts the last axis of x, or of a bias, into the widths of the queries, keys and values.
static void cut_in_three(dn_op *op, dn_value x, const dn_dim *widths, dn_value *parts) {
    dn_dim start = dn_fixed(0);
    for (int i = 0; i < 3; start = dn_dim_add(start, widths[i++]))
        parts[i] = dn_narrow(x, dn_rank(x) - 1, start, widths[i]);
    dn_expect(op, dn_dim_equal(start, dn_size(x, -1)), "%s does not split into queries, keys and values",
              dn_shape_text(&x->shape).text);
}

// ---- Attention and MultiHeadAttention

// Which keys a mask lets through. A vector holds each sequence's end, and then perhaps each one's start.
static dn_value visible_keys(dn_op *op, dn_value mask, dn_value key, dn_dim batch) {
    mask = dn_cast(mask, DN_INT32);
    if (!dn_support(op, dn_rank(mask) >= 1 && dn_rank(mask) <= 3, "a mask of shape %s is not supported",
                    dn_shape_text(&mask->shape).text))
        return mask;
    if (dn_rank(mask) > 1)
        return dn_unsqueeze(dn_less(dn_like(mask, 0), mask), dn_axes_between(1, 5 - dn_rank(mask)));
    dn_value visible = dn_less(key, dn_along_axis(dn_narrow(mask, 0, dn_fixed(0), batch), 0, 4));
    if (!dn_dim_equal(dn_size(mask, 0), dn_dim_times(batch, 2))) return visible;
    return dn_and(visible, dn_less_equal(dn_along_axis(dn_narrow(mask, 0, batch, batch), 0, 4), key));
}

static dn_value add_penalties(void *penalties, dn_value scores) {
    return dn_biased(scores, penalties);
}

// `past` of the keys are from earlier runs.
static void attend(dn_op *op, const dn_value *qkv, dn_dim past, dn_value mask, dn_value bias) {
    if (!dn_check_heads(op, qkv[0], qkv[1], qkv[2])) return;
    dn_attention a = attention_of(op, qkv, bias);
    if (mask) {
        dn_value visible = visible_keys(op, mask, dn_key_positions(a.keys), dn_size(a.keys, 0));
        dn_value penalty = dn_real(op->g, DN_FLOAT32, dn_attr_real(op, "mask_filter_value", -10000));
        a.modify_scores = add_penalties;
        a.context = dn_where(visible, dn_like(penalty, 0), penalty);
    }
    if (dn_attr_int(op, "unidirectional", 0) && !dn_dim_is(dn_size(a.queries, 2), 1))
        a.end_key = dn_add(dn_query_positions(a.queries), dn_from_dim(op->g, DN_INT32, dn_dim_plus(past, 1)));
    dn_give(op, dn_merge_heads(dn_attend(&a)));
}

static void attention(dn_op *op) {
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    const dn_value *in = op->in;
    dn_ints stated = dn_attr_ints(op, "qkv_hidden_sizes");
    if (!dn_expect_rank(op, "the input", in[INPUT], 3, 3) ||
        (stated.count && !dn_expect_count(op, "qkv_hidden_sizes", stated.count, 3)))
        return;
    dn_dim widths[3];
    dn_value qkv[3], all = dn_biased(dn_matmul(in[INPUT], in[WEIGHTS]), in[BIAS]);
    for (int i = 0; i < 3; i++)
        widths[i] = stated.count ? dn_fixed(stated.at[i]) : dn_dim_div(dn_size(all, -1), dn_fixed(3));
    cut_in_three(op, all, widths, qkv);
    for (int i = 0; i < 3; i++) qkv[i] = dn_split_heads(op, qkv[i], "num_heads");
    for (int i = 1; i < 3 && in[PAST]; i++)
        qkv[i] = dn_join(dn_pick(in[PAST], 0, dn_fixed(i - 1)), qkv[i], 2);
    if (dn_wants_output(op, 1)) op->out[1] = dn_stack(2, qkv + 1, 0);
    attend(op, qkv, in[PAST] ? dn_size(in[PAST], 3) : dn_fixed(0), in[MASK], in[SCORE_BIAS]);
}

// From [batch, tokens, heads, parts, size] to [batch, tokens, heads * size] for each part.
static void unpack_parts(dn_op *op, dn_value packed, int count, dn_value *parts) {
    dn_expect(op, dn_rank(packed) == 5 && dn_dim_is(dn_size(packed, 3), count), "%s does not pack %d inputs",
              dn_shape_text(&packed->shape).text, count);
    for (int i = 0; i < count && !dn_op_failed(op); i++)
        parts[i] = dn_flatten(dn_pick(packed, 3, dn_fixed(i)), 2, 4);
}

static void multi_head_attention(dn_op *op) {
    enum { QUERY, KEY, VALUE, BIAS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE };
    const dn_value *in = op->in;
    dn_value qkv[] = {in[QUERY], in[KEY], in[VALUE]}, biases[3] = {0};
    dn_expect(op, !in[PAST_KEY] == !in[PAST_VALUE], "needs both past_key and past_value, or neither");
    if (!in[KEY]) unpack_parts(op, in[QUERY], 3, qkv);
    if (in[KEY] && !in[VALUE]) unpack_parts(op, in[KEY], 2, qkv + 1);
    if (dn_op_failed(op)) return;

    // Keys and values that come in heads are a cache of cross attention, which has its bias already.
    dn_dim width = dn_size(qkv[0], 2);
    if (in[BIAS])
        cut_in_three(op, in[BIAS],
                     (dn_dim[]){width, width, dn_dim_sub(dn_size(in[BIAS], 0), dn_dim_times(width, 2))},
                     biases);
    for (int i = 0; i < 3; i++)
        if (i == 0 || dn_rank(qkv[i]) != 4)
            qkv[i] = dn_split_heads(op, dn_biased(qkv[i], biases[i]), "num_heads");
    for (int i = 1; i < 3; i++)
        op->out[i] = qkv[i] = in[PAST_KEY] ? dn_join(in[PAST_KEY + i - 1], qkv[i], 2) : qkv[i];
    attend(op, qkv, in[PAST_KEY] ? dn_size(in[PAST_KEY], 2) : dn_fixed(0), in[MASK], in[SCORE_BIAS]);
}

// ---- Rotary embedding

// [batch or 1, tokens], counting from each of `starts`.
static dn_value count_from(dn_value starts, dn_dim tokens) {
    return dn_add(dn_along_axis(starts, 0, 2), dn_cast(dn_iota(starts->graph, tokens), starts->type));
}

static void rotary_embedding(dn_op *op) {
    dn_value x = op->in[0], positions = op->in[1], caches[] = {op->in[2], op->in[3]};
    if (!dn_expect_rank(op, "the input", x, 3, 4)) return;
    int64_t width = dn_attr_int(op, "rotary_embedding_dim", 0);
    for (int i = 0; i < 2 && width; i++)
        caches[i] = dn_narrow(caches[i], 1, dn_fixed(0), dn_fixed(width / 2));
    bool packed = dn_rank(x) == 3;
    if (packed && width) {
        x = dn_split_heads(op, x, "num_heads");
    } else if (packed) {
        dn_dim size = dn_dim_times(dn_size(caches[0], 1), 2);
        x = dn_move_axis(dn_unflatten(x, 2, DN_SHAPE(dn_dim_div(dn_size(x, 2), size), size)), 2, 1);
    }
    if (dn_rank(positions) < 2)
        positions = count_from(dn_single(op, "position_ids", positions), dn_size(x, 2));
    for (int i = 0; i < 2; i++) caches[i] = dn_take(caches[i], positions, 0, DN_CHECKED);
    dn_value y = dn_rotate(op, x, caches[0], caches[1], dn_attr_int(op, "interleaved", 0));
    dn_give(op, packed ? dn_merge_heads(y) : y);
}

// ---- GroupQueryAttention

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL,
    COSINES,
    SINES,
    POSITIONS,
    SCORE_BIAS,
    SINKS,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_LENGTHS,
    GROUP_QUERY_INPUTS
};

// Where this run's tokens go in the cache.
typedef struct placing {
    dn_dim total;    // the longest sequence, with them
    dn_value starts; // int32 [batch or 1]
    bool appends;    // every sequence fills the past, so they simply follow it
} placing;

static placing place_tokens(dn_op *op, dn_value q) {
    dn_dim tokens = dn_size(q, 2), past = op->in[PAST_KEY] ? dn_size(op->in[PAST_KEY], 2) : dn_fixed(0);
    placing p = {dn_read_dim(op, op->in[TOTAL])};
    dn_dim_list lasts = dn_read_dims(op, op->in[LAST_POSITIONS]);
    dn_expect_count(op, "seqlens_k", lasts.count, (int)dn_dim_pin(dn_size(q, 0)));
    p.appends = dn_dim_equal(p.total, dn_dim_add(past, tokens));
    for (int i = 0; i < lasts.count; i++) p.appends &= dn_dim_equal(dn_dim_plus(lasts.at[i], 1), p.total);
    if (p.appends) return (placing){dn_dim_add(past, tokens), dn_from_dim(op->g, DN_INT32, past), true};
    // A first prompt starts at 0, and may be padded on the right.
    bool is_first = dn_dim_equal(p.total, tokens);
    for (int i = 0; i < lasts.count && !is_first; i++) {
        dn_dim length = dn_dim_plus(lasts.at[i], 1);
        dn_expect(op,
                  !dn_dim_less(length, tokens) &&
                      !dn_dim_less(dn_dim_min(p.total, dn_dim_add(past, tokens)), length),
                  "seqlens_k has %lld, which does not fit %lld past and %lld new tokens",
                  (long long)dn_dim_now(lasts.at[i]), (long long)dn_dim_now(past),
                  (long long)dn_dim_now(tokens));
    }
    p.starts = is_first ? dn_integer(op->g, DN_INT32, 0)
                        : dn_sub(dn_ravel(op->in[LAST_POSITIONS]),
                                 dn_from_dim(op->g, DN_INT32, dn_dim_plus(tokens, -1)));
    return p;
}

// The rows of a table [positions, pairs] for this run's tokens, as [batch or 1, tokens, pairs]. A first
// prompt counts on from the first of any position_ids.
static dn_value rotary_rows(dn_op *op, const placing *p, dn_value table, dn_dim tokens) {
    dn_value given = op->in[POSITIONS];
    if (!given && p->appends && !dn_dim_less(dn_size(table, 0), p->total))
        return dn_unsqueeze(dn_narrow(table, 0, dn_dim_sub(p->total, tokens), tokens), dn_axis_bit(0));
    if (given && !dn_dim_equal(p->total, tokens)) return dn_take(table, given, 0, DN_CHECKED);
    dn_value starts = given ? dn_pick(dn_ravel(given), 0, dn_fixed(0)) : p->starts;
    return dn_take(table, count_from(starts, tokens), 0, DN_CHECKED);
}

static dn_value rotate_tokens(dn_op *op, const placing *p, dn_value x) {
    dn_value cosines = rotary_rows(op, p, op->in[COSINES], dn_size(x, 2));
    dn_value sines = rotary_rows(op, p, op->in[SINES], dn_size(x, 2));
    return dn_cast(dn_rotate(op, x, cosines, sines, dn_attr_int(op, "rotary_interleaved", 0)), x->type);
}

// The past up to each sequence's start, then the new rows, then zeros. A layer that shares another's cache
// has no new rows, and finds this run's tokens in the past.
static dn_value update_cache(dn_op *op, const placing *p, dn_value past, dn_value rows) {
    // A caller who cannot tell the size of a head from the model's ports gives an empty past of any shape.
    if (past && dn_dim_is(dn_size(past, 2), 0)) past = NULL;
    dn_value both = past ? dn_join(past, rows, 2) : rows;
    if (p->appends || rows->kind == DN_EMPTY) return both;
    dn_dim held = past ? dn_size(past, 2) : dn_fixed(0);
    dn_value at = dn_along_axis(dn_iota(op->g, dn_dim_max(p->total, held)), 2, 4);
    dn_value row = dn_sub(at, dn_along_axis(p->starts, 0, 4));
    dn_value source =
        dn_where(dn_less(row, dn_like(row, 0)), at, dn_add(row, dn_from_dim(op->g, DN_INT32, held)));
    return dn_where(dn_less(row, dn_from_dim(op->g, DN_INT32, dn_size(rows, 2))),
                    dn_gather(both, source, 2, DN_CLAMPED), dn_like(rows, 0));
}

static void limit_keys(dn_op *op, const placing *p, dn_attention *a) {
    dn_dim tokens = dn_size(a->queries, 2);
    dn_value query = dn_unsqueeze(count_from(p->starts, tokens), dn_axis_bit(1) | dn_axis_bit(3));
    dn_value last = p->appends ? NULL : dn_along_axis(op->in[LAST_POSITIONS], 0, 4);
    if (dn_attr_int(op, "causal", 1) && !dn_dim_is(tokens, 1)) last = last ? dn_min(last, query) : query;
    if (last) a->end_key = dn_plus(dn_as_int32(last), 1);
    int64_t window = dn_attr_int(op, "local_window_size", -1);
    if (window > 0 && window <= INT32_MAX) a->first_key = dn_plus(last ? last : query, 1 - (double)window);
}

static dn_value sinks_of(dn_op *op) {
    if (op->in[SINKS]) return dn_along_axis(op->in[SINKS], 1, 4);
    return dn_attr_int(op, "smooth_softmax", 0) == 1 ? dn_real(op->g, DN_FLOAT32, 0) : NULL;
}

static void read_grouped_heads(dn_op *op, dn_value *qkv) {
    for (int i = 0; i < 3; i++) qkv[i] = op->in[i];
    dn_dim heads = dn_fixed(dn_attr_int(op, "num_heads", 0)),
           groups = dn_fixed(dn_attr_int(op, "kv_num_heads", 0));
    if (!qkv[KEY] || !qkv[VALUE]) {
        dn_dim size = dn_dim_div(dn_size(qkv[QUERY], 2), dn_dim_add(heads, dn_dim_times(groups, 2))),
               width = dn_dim_mul(groups, size);
        cut_in_three(op, op->in[QUERY], (dn_dim[]){dn_dim_mul(heads, size), width, width}, qkv);
    }
    for (int i = 0; i < 3; i++)
        qkv[i] = dn_split_heads(op, qkv[i], i == QUERY ? "num_heads" : "kv_num_heads");
}

static void group_query_attention(dn_op *op) {
    const dn_value *in = op->in;
    bool rotates = dn_attr_int(op, "do_rotary", 0);
    dn_expect(op, in[LAST_POSITIONS] && in[TOTAL], "it needs seqlens_k and total_sequence_length");
    dn_expect(op, !in[PAST_KEY] == !in[PAST_VALUE], "needs both past_key and past_value, or neither");
    dn_expect(op, !rotates || (in[COSINES] && in[SINES]), "do_rotary needs cos_cache and sin_cache");
    dn_value qkv[3];
    read_grouped_heads(op, qkv);
    if (dn_op_failed(op) || !dn_check_heads(op, qkv[QUERY], qkv[KEY], qkv[VALUE])) return;

    dn_dim tokens = dn_size(qkv[QUERY], 2);
    bool has_keys = qkv[KEY]->kind != DN_EMPTY;
    dn_support(op, !has_keys || dn_dim_equal(dn_size(qkv[KEY], 2), tokens),
               "the key must be as long as the query, or empty");
    placing p = place_tokens(op, qkv[QUERY]);
    for (int i = QUERY; i <= (has_keys ? KEY : QUERY) && rotates; i++) qkv[i] = rotate_tokens(op, &p, qkv[i]);
    for (int i = KEY; i <= VALUE; i++) {
        op->out[i] = update_cache(op, &p, in[PAST_KEY + i - KEY], qkv[i]);
        qkv[i] = dn_narrow(op->out[i], 2, dn_fixed(0), p.total);
    }
    dn_attention a = attention_of(op, qkv, in[SCORE_BIAS]);
    a.soft_cap = dn_attr_real(op, "softcap", 0);
    a.sinks = sinks_of(op);
    limit_keys(op, &p, &a);
    dn_give(op, dn_merge_heads(dn_attend(&a)));
}

// ---- What is not supported

static int check_attention(dn_op *op) {
    dn_refuse_flag(op, "do_rotary");
    return dn_refuse_flag(op, "past_present_share_buffer");
}

static int check_group_query_attention(dn_op *op) {
    static const char *const INPUTS[] = {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight",
                                         "query_seqlens"};
    for (int i = KEY_SCALE; i < GROUP_QUERY_INPUTS; i++) dn_refuse_input(op, i, INPUTS[i - KEY_SCALE]);
    dn_refuse_output(op, 3, "output_qk");
    return dn_refuse_flag(op, "sliding_window_cache");
}

static int check_multi_head_attention(dn_op *op) {
    dn_refuse_input(op, 8, "past_sequence_length");
    dn_refuse_input(op, 9, "cache_indirection");
    dn_refuse_output(op, 3, "qk");
    return 0;
}

static int check_rotary_embedding(dn_op *op) {
    return dn_refuse_flag(op, "is_packed_batching");
}

DN_FAMILY(fused_attention) = {
    {"com.microsoft.Attention", 1, 2, 7, attention, .check = check_attention},
    {"com.microsoft.GroupQueryAttention", 1, 1, GROUP_QUERY_INPUTS, group_query_attention,
     .check = check_group_query_attention},
    {"com.microsoft.MultiHeadAttention", 1, 1, 10, multi_head_attention, .check = check_multi_head_attention},
    {"com.microsoft.RotaryEmbedding", 1, 4, 4, rotary_embedding, .check = check_rotary_embedding},
    {0},
};
