// onnxruntime's GroupQueryAttention. Unless noted, values are [batch, heads, tokens, size].
#include "graph/known.h"
#include "ops/families/heads.h"
#include "ops/operands.h"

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

// 0 for none.
static int64_t window_of(dn_op *op) {
    int64_t window = dn_attr_int(op, "local_window_size", -1);
    return window > 0 && window <= INT32_MAX ? window : 0;
}

static bool slides(dn_op *op) {
    return dn_attr_int(op, "sliding_window_cache", 0);
}

// ---- Positions

// Where this run's tokens go in their sequences.
typedef struct placing {
    dn_dim total;      // the longest sequence, with them
    dn_value starts;   // int32 [batch or 1]
    dn_dim_list lasts; // the position of each sequence's last token
    bool appends;      // every sequence fills the past, so they simply follow it
} placing;

// A sliding cache stands for all the tokens so far, however few it holds.
static dn_dim past_length(dn_op *op, dn_dim total, dn_dim tokens) {
    if (slides(op)) return dn_dim_max(dn_dim_sub(total, tokens), dn_fixed(0));
    return op->in[PAST_KEY] ? dn_size(op->in[PAST_KEY], 2) : dn_fixed(0);
}

// Waiting for a kernel to give the lengths would end the segment, which no gradient can pass. A first prompt
// does without them, and then even a sliding cache keeps all of it.
static bool skips_lengths(dn_op *op, dn_value q, dn_dim total) {
    dn_value lasts = op->in[LAST_POSITIONS];
    return op->g->unrolls_loops && !dn_known_dims(lasts) && dn_dim_equal(total, dn_size(q, 2)) &&
           dn_dim_equal(dn_shape_count(&lasts->shape), dn_size(q, 0));
}

static placing place_tokens(dn_op *op, dn_value q) {
    placing p = {dn_read_dim(op, op->in[TOTAL]), dn_integer(op->g, DN_INT32, 0)};
    if (skips_lengths(op, q, p.total)) return p;
    p.lasts = dn_read_dims(op, op->in[LAST_POSITIONS]);
    dn_dim tokens = dn_size(q, 2), past = past_length(op, p.total, tokens);
    dn_dim_list lasts = p.lasts;
    dn_expect_count(op, "seqlens_k", lasts.count, (int)dn_dim_pin(dn_size(q, 0)));
    p.appends = dn_dim_equal(p.total, dn_dim_add(past, tokens));
    for (int i = 0; i < lasts.count; i++) p.appends &= dn_dim_equal(dn_dim_plus(lasts.at[i], 1), p.total);
    if (p.appends)
        return (placing){dn_dim_add(past, tokens), dn_from_dim(op->g, DN_INT32, past), lasts, true};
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
    return dn_take(table, dn_count_from(starts, tokens), 0, DN_CHECKED);
}

static dn_value rotate_tokens(dn_op *op, const placing *p, dn_value x) {
    dn_value cosines = rotary_rows(op, p, op->in[COSINES], dn_size(x, 2));
    dn_value sines = rotary_rows(op, p, op->in[SINES], dn_size(x, 2));
    return dn_cast(dn_rotate(op, x, cosines, sines, dn_attr_int(op, "rotary_interleaved", 0)), x->type);
}

// ---- A cache of the whole sequence

// The past up to each sequence's start, then the new rows, then zeros. A layer that shares another's cache
// has no new rows, and finds this run's tokens in the past.
static dn_value update_cache(dn_op *op, const placing *p, dn_value past, dn_value rows) {
    // A caller who cannot tell the size of a head from the model's ports gives an empty past of any shape.
    if (past && dn_dim_is(dn_size(past, 2), 0)) past = NULL;
    dn_value both = past ? dn_join(past, rows, 2) : rows;
    bool is_whole_sequence = !past && dn_dim_equal(p->total, dn_size(rows, 2));
    if (p->appends || is_whole_sequence || rows->kind == DN_EMPTY) return both;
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
    dn_value query = dn_unsqueeze(dn_count_from(p->starts, tokens), dn_axis_bit(1) | dn_axis_bit(3));
    dn_value last = p->appends ? NULL : dn_along_axis(op->in[LAST_POSITIONS], 0, 4);
    if (dn_attr_int(op, "causal", 1) && !dn_dim_is(tokens, 1)) last = last ? dn_min(last, query) : query;
    if (last) a->end_key = dn_plus(dn_as_int32(last), 1);
    if (window_of(op)) a->first_key = dn_plus(last ? last : query, 1 - (double)window_of(op));
}

static dn_value sinks_of(dn_op *op) {
    if (op->in[SINKS]) return dn_along_axis(op->in[SINKS], 1, 4);
    return dn_attr_int(op, "smooth_softmax", 0) == 1 ? dn_real(op->g, DN_FLOAT32, 0) : NULL;
}

static dn_value attend(dn_op *op, const placing *p, const dn_value *qkv, dn_value bias) {
    dn_attention a = dn_scaled_attention(op, qkv, bias);
    a.soft_cap = dn_attr_real(op, "softcap", 0);
    a.sinks = sinks_of(op);
    limit_keys(op, p, &a);
    return dn_attend(&a);
}

static dn_value attend_to_whole_cache(dn_op *op, const placing *p, dn_value *qkv) {
    for (int i = KEY; i <= VALUE; i++) {
        op->out[i] = update_cache(op, p, op->in[PAST_KEY + i - KEY], qkv[i]);
        qkv[i] = dn_narrow(op->out[i], 2, dn_fixed(0), p->total);
    }
    return attend(op, p, qkv, op->in[SCORE_BIAS]);
}

// ---- A sliding cache. It has a fixed capacity, and holds the latest tokens in order from its first row.
// When it overflows, it drops all that have left the window.

// Sequences of the batch that have the same length.
typedef struct peers {
    dn_dim first, count;
    dn_dim before, after; // their length, without this run's tokens and with them
    int64_t capacity;
} peers;

static dn_dim dropped_by(dn_op *op, const peers *s, dn_dim length) {
    int64_t at_once = s->capacity - window_of(op) + 1;
    dn_dim excess = dn_dim_max(dn_dim_plus(length, -s->capacity), dn_fixed(0));
    return dn_dim_times(dn_dim_div_up(excess, dn_fixed(at_once)), at_once);
}

static dn_value own_part(const peers *s, dn_value x) {
    return dn_dim_is(dn_size(x, 0), 1) ? x : dn_narrow(x, 0, s->first, s->count);
}

static dn_value rows_between(dn_value x, dn_dim first, dn_dim end) {
    return dn_narrow(x, 2, first, dn_dim_sub(end, first));
}

// While nothing is dropped, only the new rows need be written.
static dn_value slide_cache(dn_op *op, const peers *s, dn_value past, dn_value rows) {
    dn_dim gone = dropped_by(op, s, s->before), held = dn_dim_sub(s->before, gone),
           capacity = dn_fixed(s->capacity);
    dn_dim going = dn_dim_sub(dropped_by(op, s, s->after), gone), added = dn_dim_sub(s->after, s->before);
    if (dn_dim_equal(added, dn_fixed(0))) return past;
    if (dn_dim_equal(going, dn_fixed(0)) && !dn_op_failed(op))
        return dn_update_slice(past, rows_between(rows, dn_fixed(0), added), 2, held, capacity);
    dn_dim of_past = dn_dim_min(going, held);
    dn_value kept =
        dn_join(rows_between(past, of_past, held), rows_between(rows, dn_dim_sub(going, of_past), added), 2);
    return dn_pad(kept, 2, dn_fixed(0), dn_dim_sub(capacity, dn_size(kept, 2)), dn_like(rows, 0));
}

// A caller who cannot tell the capacity from the model's ports starts with an empty past, and gets the
// window's.
static dn_value sliding_past(dn_op *op, const peers *s, dn_value past, dn_value rows) {
    dn_shape shape = dn_shape_with(rows->shape, 2, dn_fixed(s->capacity));
    if ((!past || past->kind == DN_EMPTY) && dn_dim_equal(s->before, dn_fixed(0)))
        past = dn_expand(dn_like(rows, 0), shape);
    bool fits = dn_expect(op, past, "a sliding cache needs its past") &&
                dn_expect_shape(op, "the sliding cache", past, shape);
    return own_part(s, fits ? past : rows);
}

// Gives y, and then the two presents. A single token finds its window in those. Several may need rows that
// they drop.
static void attend_as_peers(dn_op *op, const peers *s, const dn_value *all, dn_value *results) {
    dn_dim tokens = dn_size(all[QUERY], 2);
    bool is_single = dn_dim_is(tokens, 1) && dn_dim_less(s->before, s->after);
    dn_dim first = dropped_by(op, s, is_single ? s->after : s->before), held = dn_dim_sub(s->before, first);
    dn_value qkv[3] = {own_part(s, all[QUERY])}, bias = op->in[SCORE_BIAS];
    placing p = {dn_dim_add(held, tokens), dn_from_dim(op->g, DN_INT32, held), .appends = true};
    for (int i = KEY; i <= VALUE; i++) {
        dn_value past = sliding_past(op, s, op->in[PAST_KEY + i - KEY], all[i]), rows = own_part(s, all[i]);
        results[i] = slide_cache(op, s, past, rows);
        qkv[i] = is_single ? rows_between(results[i], dn_fixed(0), p.total)
                           : dn_join(rows_between(past, dn_fixed(0), held), rows, 2);
    }
    results[QUERY] = attend(op, &p, qkv, bias ? dn_narrow(own_part(s, bias), 3, first, p.total) : NULL);
}

static int64_t capacity_of(dn_op *op) {
    dn_value past = op->in[PAST_KEY];
    if (!past || past->kind == DN_EMPTY) return window_of(op);
    dn_expect_between(op, "the sliding cache's capacity", dn_size(past, 2), window_of(op), INT32_MAX);
    return DN_MAX(dn_dim_pin(dn_size(past, 2)), window_of(op));
}

// Sequences that differ in length are taken one by one.
static dn_value attend_to_sliding_cache(dn_op *op, const placing *p, dn_value *qkv) {
    dn_dim tokens = dn_size(qkv[QUERY], 2);
    peers s = {.count = p->appends ? dn_size(qkv[QUERY], 0) : dn_fixed(1), .capacity = capacity_of(op)};
    dn_value whole[3] = {&op->g->poison}, results[3];
    dn_support(op, qkv[KEY]->kind != DN_EMPTY, "a sliding cache needs new keys");
    for (int i = 0; i < (p->appends ? 1 : p->lasts.count) && !dn_op_failed(op); i++) {
        s.first = dn_fixed(i);
        s.after = p->appends ? p->total : dn_dim_plus(p->lasts.at[i], 1);
        s.before = dn_dim_equal(p->total, tokens) ? dn_fixed(0) : dn_dim_sub(s.after, tokens);
        dn_expect(op, !dn_dim_negative(s.after) && !dn_dim_less(p->total, s.after),
                  "seqlens_k is past total_sequence_length");
        attend_as_peers(op, &s, qkv, results);
        for (int k = QUERY; k <= VALUE; k++) whole[k] = i ? dn_join(whole[k], results[k], 0) : results[k];
    }
    for (int i = KEY; i <= VALUE; i++) op->out[i] = whole[i];
    return whole[QUERY];
}

// ---- The operator

static dn_value normalize_heads(dn_op *op, dn_value x, int input) {
    dn_value gain = op->in[QUERY_NORM + input];
    if (!gain || !dn_expect_shape(op, input == QUERY ? "q_norm_weight" : "k_norm_weight", gain,
                                  DN_SHAPE(dn_size(x, 3))))
        return x;
    double epsilon = dn_attr_real(op, input == QUERY ? "q_norm_epsilon" : "k_norm_epsilon",
                                  dn_attr_real(op, "qk_norm_epsilon", 1e-6F));
    return dn_cast(dn_rms_normalized(x, gain, epsilon), x->type);
}

static void read_grouped_heads(dn_op *op, dn_value *qkv) {
    for (int i = 0; i < 3; i++) qkv[i] = op->in[i];
    dn_dim heads = dn_fixed(dn_attr_int(op, "num_heads", 0)),
           groups = dn_fixed(dn_attr_int(op, "kv_num_heads", 0));
    if (!qkv[KEY] || !qkv[VALUE]) {
        dn_dim size = dn_dim_div(dn_size(qkv[QUERY], 2), dn_dim_add(heads, dn_dim_times(groups, 2))),
               width = dn_dim_mul(groups, size);
        dn_cut_in_three(op, op->in[QUERY], (dn_dim[]){dn_dim_mul(heads, size), width, width}, qkv);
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
    for (int i = QUERY; i <= (has_keys ? KEY : QUERY); i++) {
        qkv[i] = normalize_heads(op, qkv[i], i);
        if (rotates) qkv[i] = rotate_tokens(op, &p, qkv[i]);
    }
    bool has_lengths = p.lasts.count > 0;
    dn_give(op, dn_merge_heads((slides(op) && has_lengths ? attend_to_sliding_cache
                                                          : attend_to_whole_cache)(op, &p, qkv)));
}

static int check_group_query_attention(dn_op *op) {
    dn_refuse_input(op, KEY_SCALE, "k_scale");
    dn_refuse_input(op, VALUE_SCALE, "v_scale");
    dn_refuse_input(op, QUERY_LENGTHS, "query_seqlens");
    dn_refuse_output(op, 3, "output_qk");
    return dn_expect(op, !slides(op) || (window_of(op) && dn_attr_int(op, "causal", 1)),
                     "sliding_window_cache needs causal attention with a local_window_size");
}

DN_FAMILY(group_query) = {
    {"com.microsoft.GroupQueryAttention", 1, 1, GROUP_QUERY_INPUTS, group_query_attention,
     .check = check_group_query_attention},
    {0},
};
