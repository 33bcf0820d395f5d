// onnxruntime's attention operators. Unless noted, values are [batch, heads, tokens, size].
#include "ops/families/heads.h"
#include "ops/operands.h"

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
    dn_attention a = dn_scaled_attention(op, qkv, bias);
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
    dn_cut_in_three(op, all, widths, qkv);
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
        dn_cut_in_three(op, in[BIAS],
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

// Which of time, height and width gives the position for each pair of a head.
static dn_value streams_of(dn_op *op, dn_dim pairs) {
    dn_ints sections = dn_attr_ints(op, "mrope_section");
    dn_value pair = dn_iota(op->g, pairs), stream = dn_like(pair, 0), three = dn_like(pair, 3);
    if (!dn_expect_count(op, "mrope_section", sections.count, 3)) return pair;
    bool interleaves = dn_attr_int(op, "mrope_layout", 0);
    int64_t start = 0;
    for (int i = 0; i < 3 && dn_expect_between(op, "a section", dn_fixed(sections.at[i]), 0, INT32_MAX / 3);
         start += sections.at[i++]) {
        dn_value is_own = interleaves ? dn_and(dn_equal(dn_binary(DN_REM, pair, three), dn_like(pair, i)),
                                               dn_less(pair, dn_like(pair, 3 * (double)sections.at[i])))
                                      : dn_less_equal(dn_like(pair, (double)start), pair);
        stream = dn_where(is_own, dn_like(pair, i), stream);
    }
    dn_expect(op, dn_dim_equal(dn_fixed(start), pairs),
              "mrope_section adds up to %lld, and not to the %lld pairs", (long long)start,
              (long long)dn_dim_now(pairs));
    return stream;
}

// The rows of a table [positions, pairs] for x's tokens, as [batch or 1, tokens, pairs].
static dn_value rows_by_position(dn_op *op, dn_value table, dn_value x) {
    dn_value positions = op->in[1];
    if (dn_rank(positions) < 2)
        positions = dn_count_from(dn_single(op, "position_ids", positions), dn_size(x, 2));
    return dn_take(table, positions, 0, DN_CHECKED);
}

static dn_value rows_by_stream(dn_op *op, dn_value table, dn_value x) {
    dn_expect_shape(op, "position_ids", op->in[1], DN_SHAPE(dn_fixed(3), dn_size(x, 0), dn_size(x, 2)));
    dn_value positions =
        dn_take(dn_move_axis(op->in[1], 0, 2), streams_of(op, dn_size(table, 1)), 2, DN_CLAMPED);
    dn_value rows = dn_gather(dn_unsqueeze(table, dn_axis_bit(1)), positions, 0, DN_CHECKED);
    return dn_times(dn_widen(rows), dn_attr_real(op, "scale", 1));
}

// The variant tells whether it is multimodal, with three streams of positions.
static void rotary_embedding(dn_op *op) {
    dn_value x = op->in[0], caches[] = {op->in[2], op->in[3]};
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
    for (int i = 0; i < 2; i++)
        caches[i] = (op->variant ? rows_by_stream : rows_by_position)(op, caches[i], x);
    dn_value y = dn_rotate(op, x, caches[0], caches[1], dn_attr_int(op, "interleaved", 0));
    dn_give(op, packed ? dn_merge_heads(y) : y);
}

// ---- What is not supported

static int check_attention(dn_op *op) {
    dn_refuse_flag(op, "do_rotary");
    return dn_refuse_flag(op, "past_present_share_buffer");
}

static int check_multi_head_attention(dn_op *op) {
    dn_refuse_input(op, 8, "past_sequence_length");
    dn_refuse_input(op, 9, "cache_indirection");
    dn_refuse_output(op, 3, "qk");
    return 0;
}

static int check_rotary_embedding(dn_op *op) {
    dn_expect_between(op, "mrope_layout", dn_fixed(dn_attr_int(op, "mrope_layout", 0)), 0, 1);
    return dn_refuse_flag(op, "is_packed_batching");
}

DN_FAMILY(fused_attention) = {
    {"com.microsoft.Attention", 1, 2, 7, attention, .check = check_attention},
    {"com.microsoft.MRotaryEmbedding", 1, 4, 4, rotary_embedding, true, .check = check_rotary_embedding},
    {"com.microsoft.MultiHeadAttention", 1, 1, 10, multi_head_attention, .check = check_multi_head_attention},
    {"com.microsoft.RotaryEmbedding", 1, 4, 4, rotary_embedding, .check = check_rotary_embedding},
    {0},
};
