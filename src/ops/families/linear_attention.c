// The layers that carry a state of fixed size from token to token, and their gates.
#include "graph/linear_attention.h"

#include <math.h>

#include "ops/families/activation.h"
#include "ops/operands.h"

// ---- The recurrence

typedef struct update_rule {
    bool is_gated, is_delta;
} update_rule;

static int read_update_rule(dn_op *op) {
    return dn_attr_choice(op, "update_rule", "gated_delta gated delta linear");
}

static update_rule update_rule_of(dn_op *op, dn_value decay, dn_value rate) {
    int choice = read_update_rule(op);
    update_rule rule = {.is_gated = choice < 2, .is_delta = choice % 2 == 0};
    dn_expect(op, (decay || !rule.is_gated) && (rate || !rule.is_delta),
              "the gated update rules need decay, and the delta rules need beta");
    return rule;
}

// From [batch, rows, own heads, size] to [rows, batch, groups, heads in a group or 1, size], where each of
// its own heads serves a run of all the heads. That takes no copy if it has a head for each group, or all.
static dn_value in_groups(dn_op *op, dn_value x, dn_dim heads, dn_dim groups) {
    dn_dim own = dn_size(x, 2), run = dn_divide_exactly(op, heads, "the count of an input's heads", own);
    if (!dn_dim_is(own, 1) && !dn_dim_equal(own, groups)) {
        x = dn_unsqueeze(x, dn_axis_bit(3));
        x = dn_flatten(dn_expand(x, dn_shape_with(x->shape, 3, run)), 2, 4);
    }
    if (dn_dim_is(own, 1)) groups = own;
    return dn_unflatten(dn_move_axis(x, 1, 0), 2, DN_SHAPE(groups, dn_dim_div(dn_size(x, 2), groups)));
}

static dn_value out_of_groups(dn_value x) {
    return dn_flatten(dn_move_axis(x, 0, 1), 2, 4);
}

// The count of groups is that of the fewest heads, if that divides all the others.
static dn_dim count_groups(dn_value queries, dn_value keys, dn_value values) {
    int64_t groups = dn_dim_pin(dn_size(queries, 2));
    const int64_t others[] = {dn_dim_pin(dn_size(keys, 2)), dn_dim_pin(dn_size(values, 2))};
    while (groups > 1 && (others[0] % groups || others[1] % groups)) groups--;
    return dn_fixed(groups);
}

static bool check_shapes(dn_op *op, const dn_value *in) {
    dn_value q = in[DN_LINEAR_QUERIES], v = in[DN_LINEAR_VALUES];
    dn_shape by_token = DN_SHAPE(dn_size(q, 0), dn_size(q, 1), dn_size(v, 2));
    dn_expect_shape(op, "the key", in[DN_LINEAR_KEYS],
                    dn_shape_with(q->shape, 2, dn_size(in[DN_LINEAR_KEYS], 2)));
    dn_expect_shape(op, "the value", v, dn_shape_join(by_token, DN_SHAPE(dn_size(v, 3))));
    for (int i = DN_LINEAR_DECAYS; i < DN_LINEAR_INPUTS; i++)
        dn_expect(op, !in[i] || dn_dim_equal(dn_size(in[i], 1), dn_size(q, 1)),
                  "the inputs differ in length");
    return !dn_op_failed(op);
}

// The inputs are [batch, tokens or key size, heads, size], and so are y and the state that replaces theirs.
// Query heads that share a state each compute it, and the first one's is kept.
static dn_value attend(dn_op *op, dn_value *in) {
    if (!check_shapes(op, in)) return in[DN_LINEAR_STATE] = &op->g->poison;
    dn_value q = in[DN_LINEAR_QUERIES], v = in[DN_LINEAR_VALUES];
    dn_dim states = dn_size(v, 2), heads = dn_dim_max(dn_size(q, 2), states),
           groups = count_groups(q, in[DN_LINEAR_KEYS], v);
    for (int i = 0; i < DN_LINEAR_INPUTS; i++)
        if (in[i]) in[i] = in_groups(op, in[i], heads, groups);
    in[DN_LINEAR_QUERIES] =
        dn_expand(in[DN_LINEAR_QUERIES],
                  DN_SHAPE(dn_size(q, 1), dn_size(q, 0), groups, dn_dim_div(heads, groups), dn_size(q, 3)));
    dn_value y = out_of_groups(dn_attend_linearly(in));
    in[DN_LINEAR_STATE] = dn_slice(out_of_groups(in[DN_LINEAR_STATE]), 2, dn_fixed(0), states,
                                   dn_dim_pin(dn_dim_div(heads, states)));
    double scale = dn_attr_real(op, "scale", 0);
    return dn_times(y, scale != 0 ? scale : 1 / sqrt((double)dn_dim_pin(dn_size(q, 3))));
}

// ---- LinearAttention, whose values are [batch, tokens, heads * size]

static dn_value in_heads(dn_op *op, dn_value x, const char *attribute) {
    dn_expect_rank(op, "an input", x, 3, 3);
    return dn_unflatten(x, 2, dn_in_groups(op, dn_size(x, 2), attribute, 0));
}

// The keys may have fewer heads than the values.
static dn_value keys_in_heads(dn_op *op, dn_value keys, dn_dim size) {
    dn_expect_rank(op, "the key", keys, 3, 3);
    return dn_unflatten(keys, 2,
                        DN_SHAPE(dn_divide_exactly(op, dn_size(keys, 2), "a query's size", size), size));
}

// The builder scales the queries by a Mul, which costs a dispatch there. In the result it joins the next
// norm.
static dn_value without_factor(dn_value x, double *factor) {
    bool is_scaled =
        dn_is_map(x, DN_MUL) && dn_is_float(x->type) && dn_under_views(x->inputs[1])->kind == DN_SCALAR;
    *factor = is_scaled ? dn_under_views(x->inputs[1])->scalar.number.real : 1;
    return is_scaled ? x->inputs[0] : x;
}

static void linear_attention(dn_op *op) {
    enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };
    const dn_value *in = op->in;
    update_rule rule = update_rule_of(op, in[DECAY], in[BETA]);
    double factor;
    dn_value q = in_heads(op, without_factor(in[QUERY], &factor), "q_num_heads"),
             v = in_heads(op, in[VALUE], "kv_num_heads");
    dn_value inputs[DN_LINEAR_INPUTS] = {q, keys_in_heads(op, in[KEY], dn_size(q, 3)), v};
    dn_expect_shape(op, "past_state", in[PAST],
                    DN_SHAPE(dn_size(v, 0), dn_size(v, 2), dn_size(q, 3), dn_size(v, 3)));
    if (dn_op_failed(op)) return;
    if (in[PAST]) inputs[DN_LINEAR_STATE] = dn_move_axis(in[PAST], 2, 1);
    if (rule.is_gated) inputs[DN_LINEAR_DECAYS] = in_heads(op, dn_exp(dn_widen(in[DECAY])), "kv_num_heads");
    if (rule.is_delta && dn_expect_rank(op, "beta", in[BETA], 3, 3))
        inputs[DN_LINEAR_RATES] = dn_unsqueeze(in[BETA], dn_axis_bit(3));
    dn_give(op, dn_flatten(dn_times(attend(op, inputs), factor), 2, 4));
    op->out[1] = dn_cast(dn_move_axis(inputs[DN_LINEAR_STATE], 1, 2), (in[PAST] ? in[PAST] : q)->type);
}

static int check_linear_attention(dn_op *op) {
    dn_refuse_flag(op, "state_window");
    dn_refuse_flag(op, "v_num_heads");
    dn_refuse_output(op, 2, "states");
    return read_update_rule(op);
}

// ---- GatedDeltaNet. Its tokens lie along one axis or two, and its state is [batch, heads, value size, key
// size].

enum {
    QUERY,
    KEY,
    VALUE,
    STARTS,
    DECAY,
    BETA,
    STATE,
    LOG_RATES,
    GATE_BIAS,
    CAPTURE_COUNT,
    DELTA_NET_INPUTS = 11
};

enum { NONE, SOFTPLUS, QWEN }; // the rest are a sigmoid

static int read_gate_activation(dn_op *op) {
    return dn_attr_choice(op, "gate_activation", "none softplus qwen sigmoid kda");
}

static int read_beta_activation(dn_op *op) {
    return dn_attr_choice(op, "beta_activation", "none sigmoid");
}

// As [batch, tokens, heads, size], where `tokens` has the first two sizes.
static dn_value by_head(dn_op *op, const char *what, dn_value x, dn_shape tokens, dn_dim heads) {
    dn_dim size = dn_dim_div(dn_shape_count(&x->shape), dn_dim_mul(dn_shape_count(&tokens), heads));
    dn_shape shape = dn_shape_join(tokens, DN_SHAPE(heads, x->kind == DN_EMPTY ? dn_fixed(1) : size));
    dn_expect(op, dn_dim_equal(dn_shape_count(&shape), dn_shape_count(&x->shape)),
              "%s has shape %s, which does not split into %lld heads", what, dn_shape_text(&x->shape).text,
              (long long)dn_dim_now(heads));
    return dn_reshape(dn_widen(x), shape);
}

static dn_value log_decays(dn_op *op, dn_shape tokens, dn_dim heads) {
    dn_value x = by_head(op, "decay", op->in[DECAY], tokens, heads);
    int activation = read_gate_activation(op);
    if (activation == NONE ||
        !dn_expect(op, op->in[LOG_RATES] && op->in[GATE_BIAS], "gate_activation needs a_log and dt_bias"))
        return x;
    dn_shape once = dn_shape_ones(2);
    dn_value rates = dn_exp(by_head(op, "a_log", op->in[LOG_RATES], once, heads));
    x = dn_add(x, by_head(op, "dt_bias", op->in[GATE_BIAS], once, heads));
    if (activation <= QWEN) return dn_mul(dn_neg(rates), dn_softplus(x));
    return dn_times(dn_unary(DN_SIGMOID, dn_mul(rates, x)), dn_attr_real(op, "gate_lower_bound", -5));
}

// The state gives the sizes at which packed rows are cut.
static void unpack_heads(dn_op *op, dn_value *qkv) {
    dn_value all = op->in[QUERY], state = op->in[STATE];
    if (!dn_expect(op, state && dn_rank(state) == 4, "packed inputs need an initial_state of four axes"))
        return;
    dn_dim key_size = dn_size(state, 3), value_width = dn_dim_mul(dn_size(state, 1), dn_size(state, 2));
    dn_dim heads = dn_divide_exactly(op, dn_dim_sub(dn_size(all, -1), value_width), "twice a key's size",
                                     dn_dim_times(key_size, 2));
    int last = dn_rank(all) - 1;
    for (int i = QUERY; i <= VALUE; i++) {
        dn_shape part = i == VALUE ? dn_shape_part(state->shape, 1, 3) : DN_SHAPE(heads, key_size);
        dn_dim start = dn_dim_times(dn_dim_mul(heads, key_size), i);
        qkv[i] = dn_unflatten(dn_narrow(all, last, start, dn_shape_count(&part)), last, part);
    }
}

static void read_heads(dn_op *op, dn_value *qkv) {
    for (int i = QUERY; i <= VALUE; i++) qkv[i] = op->in[i];
    if (!qkv[KEY] || !qkv[VALUE]) unpack_heads(op, qkv);
    dn_dim batch = op->in[STATE] ? dn_size(op->in[STATE], 0) : dn_fixed(1);
    for (int i = QUERY; i <= VALUE && !dn_op_failed(op) && dn_expect_rank(op, "an input", qkv[i], 3, 4); i++)
        if (dn_rank(qkv[i]) == 3)
            qkv[i] = dn_unflatten(
                qkv[i], 0, DN_SHAPE(batch, dn_divide_exactly(op, dn_size(qkv[i], 0), "the batch", batch)));
}

// The schema gives no epsilon. These are onnxruntime's.
static dn_value unit_length(dn_op *op, dn_value x) {
    double epsilon = read_gate_activation(op) > QWEN ? 1e-6F : 1e-12F;
    x = dn_widen(x);
    return dn_div(x, dn_sqrt(dn_plus(dn_sum(dn_mul(x, x), dn_axis_bit(3)), epsilon)));
}

static void gated_delta_net(dn_op *op) {
    const dn_value *in = op->in;
    dn_value inputs[DN_LINEAR_INPUTS] = {0};
    update_rule rule = update_rule_of(op, in[DECAY], in[BETA]);
    read_heads(op, inputs);
    if (dn_op_failed(op)) return;
    dn_value v = inputs[DN_LINEAR_VALUES];
    dn_shape tokens = dn_shape_part(v->shape, 0, 2);
    dn_dim heads = dn_size(v, 2);
    if (!dn_expect_shape(op, "initial_state", in[STATE],
                         DN_SHAPE(dn_size(v, 0), heads, dn_size(v, 3), dn_size(inputs[QUERY], 3))))
        return;
    for (int i = QUERY; i <= KEY && dn_attr_int(op, "qk_l2_norm", 0); i++)
        inputs[i] = unit_length(op, inputs[i]);
    if (in[STATE]) inputs[DN_LINEAR_STATE] = dn_move_axis(in[STATE], 3, 1);
    if (rule.is_gated) inputs[DN_LINEAR_DECAYS] = dn_exp(log_decays(op, tokens, heads));
    if (rule.is_delta)
        inputs[DN_LINEAR_RATES] = by_head(
            op, "beta", read_beta_activation(op) ? dn_unary(DN_SIGMOID, dn_widen(in[BETA])) : in[BETA],
            tokens, heads);
    dn_value y = attend(op, inputs);
    bool has_one_token_axis = dn_rank(in[QUERY]) == (in[KEY] && in[VALUE] ? 3 : 2);
    dn_give(op, has_one_token_axis ? dn_flatten(y, 0, 2) : y);
    op->out[1] = dn_move_axis(inputs[DN_LINEAR_STATE], 1, 3);
}

static int check_gated_delta_net(dn_op *op) {
    dn_refuse_input(op, STARTS, "cu_seqlens");
    dn_refuse_flag(op, "state_update_capacity");
    dn_refuse_input(op, CAPTURE_COUNT, "capture_count");
    dn_refuse_output(op, 2, "state_update");
    read_gate_activation(op);
    read_beta_activation(op);
    return read_update_rule(op);
}

// ---- The causal convolution

static int has_activation(dn_op *op) {
    return dn_attr_choice(op, "activation", "none silu swish");
}

// Between [batch, channels, tokens] and the operator's own layout.
static dn_value channels_first(dn_op *op, dn_value x) {
    if (!x || !dn_attr_int(op, "channels_last", 0)) return x;
    return dn_transpose(dn_flatten(x, 2, DN_MAX(dn_rank(x), 3)));
}

static dn_value as_given(dn_op *op, dn_value x) {
    if (!dn_attr_int(op, "channels_last", 0)) return x;
    return dn_reshape(dn_transpose(x), dn_shape_with(op->in[0]->shape, 1, dn_size(x, 2)));
}

// A depthwise convolution, which carries its last inputs to the next run.
static void causal_conv_with_state(dn_op *op) {
    dn_value x = channels_first(op, op->in[0]), weights = op->in[1], bias = op->in[2],
             past = channels_first(op, op->in[3]);
    dn_dim channels = dn_size(x, 1), tokens = dn_size(x, 2), taps = dn_size(weights, 2);
    int32_t dilation = (int32_t)dn_attr_int(op, "dilation", 1);
    dn_shape carried = DN_SHAPE(dn_size(x, 0), channels, dn_dim_times(dn_dim_plus(taps, -1), dilation));
    if (!dn_expect_rank(op, "input", x, 3, 3) ||
        !dn_expect_shape(op, "weight", weights, DN_SHAPE(channels, dn_fixed(1), taps)) ||
        !dn_expect_shape(op, "bias", bias, DN_SHAPE(channels)) ||
        !dn_expect_shape(op, "past_state", past, carried))
        return;
    dn_value all = dn_join(past ? past : dn_expand(dn_like(x, 0), carried), x, 2);
    dn_window window = {
        .rank = 1, .size = {(int32_t)dn_dim_pin(taps)}, .stride = {1}, .dilation = {dilation}};
    dn_value y =
        dn_conv(dn_widen(all), dn_unsqueeze(dn_widen(weights), dn_axis_bit(1)), &window, DN_SHAPE(tokens));
    y = dn_channel_biased(y, bias);
    dn_give(op, as_given(op, has_activation(op) ? dn_swish(y, 1) : y));
    op->out[1] = as_given(op, dn_narrow(all, 2, tokens, carried.dims[2]));
}

static int check_causal_conv(dn_op *op) {
    static const char *const FLAGS[] = {"state_window", "state_update_capacity", "state_length",
                                        "input_channels", "input_channel_offset"};
    for (int i = 0; i < DN_COUNT(FLAGS); i++) dn_refuse_flag(op, FLAGS[i]);
    dn_refuse_output(op, 2, "state_update");
    dn_support(op, dn_attr_int(op, "ndim", 1) == 1, "an ndim other than 1 is not supported");
    dn_support(op, dn_attr_int(op, "state_channels_last", -1) == -1,
               "the attribute state_channels_last is not supported");
    dn_expect_between(op, "dilation", dn_fixed(dn_attr_int(op, "dilation", 1)), 1, INT32_MAX);
    return has_activation(op);
}

// ---- Gates

static void linear_attention_gate(dn_op *op) {
    dn_value bias = op->in[1], scale = op->in[2], rate = op->in[3], x = dn_widen(op->in[0]);
    dn_expect_shape(op, "dt_bias", bias, DN_SHAPE(dn_size(x, -1)));
    dn_expect_shape(op, "decay_scale", scale, bias->shape);
    dn_expect(op, rate || !dn_wants_output(op, 1), "the output beta needs the input b");
    dn_give(op, dn_mul(dn_cast(scale, x->type), dn_softplus(dn_biased(x, bias))));
    if (rate) op->out[1] = dn_cast(dn_unary(DN_SIGMOID, dn_widen(rate)), rate->type);
}

static int read_norm_activation(dn_op *op) {
    return dn_attr_choice(op, "activation", "silu swish sigmoid");
}

static void gated_rms_norm(dn_op *op) {
    enum { SIGMOID = 2 };
    dn_value x = dn_widen(op->in[0]), scale = op->in[1], gate = dn_widen(op->in[2]);
    if (!dn_expect_rank(op, "X", x, 1, DN_MAX_RANK - 1) || !dn_expect_rank(op, "scale", scale, 1, 1) ||
        !dn_expect_shape(op, "gate", gate, x->shape))
        return;
    dn_dim size = dn_size(scale, 0);
    dn_shape heads = DN_SHAPE(dn_divide_exactly(op, dn_size(x, -1), "the length of scale", size), size);
    int last = dn_rank(x) - 1;
    gate = dn_unflatten(gate, last, heads);
    gate = read_norm_activation(op) == SIGMOID ? dn_unary(DN_SIGMOID, gate) : dn_swish(gate, 1);
    dn_value y = dn_rms_normalized(dn_unflatten(x, last, heads), scale, dn_attr_real(op, "epsilon", 1e-5F));
    dn_give(op, dn_reshape(dn_mul(y, gate), x->shape));
}

static void gated_add(dn_op *op) {
    dn_value x = op->in[0], y = op->in[1], gate = op->in[2];
    if (dn_expect_rank(op, "X", x, 1, DN_MAX_RANK) && dn_expect_shape(op, "Y", y, x->shape) &&
        dn_expect_shape(op, "gate", gate, dn_shape_with(x->shape, dn_rank(x) - 1, dn_fixed(1))))
        op->out[0] = dn_add(x, dn_mul(y, gate));
}

static int check_gated_add(dn_op *op) {
    dn_refuse_input(op, 3, "gate_weight");
    return 0;
}

DN_FAMILY(linear_attention) = {
    {"CausalConvWithState", 27, 2, 4, causal_conv_with_state, .check = check_causal_conv},
    {"LinearAttention", 27, 3, 6, linear_attention, .check = check_linear_attention},
    {"com.microsoft.CausalConvWithState", 1, 2, 4, causal_conv_with_state, .check = check_causal_conv},
    {"com.microsoft.GatedAdd", 1, 3, 4, gated_add, .check = check_gated_add},
    {"com.microsoft.GatedDeltaNet", 1, 1, DELTA_NET_INPUTS, gated_delta_net, .check = check_gated_delta_net},
    {"com.microsoft.GatedRMSNorm", 1, 3, 3, gated_rms_norm, .check = read_norm_activation},
    {"com.microsoft.LinearAttention", 1, 3, 6, linear_attention, .check = check_linear_attention},
    {"com.microsoft.LinearAttentionGate", 1, 3, 4, linear_attention_gate},
    {0},
};
