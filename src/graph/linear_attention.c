#include "graph/linear_attention.h"

// ---- The decomposition, in which a state is [heads..., key size, value size]

// The items are the inputs of one token as rows, less the state.
static void take_token(void *has_rates, dn_value *states, const dn_value *items, dn_value *emitted) {
    enum { QUERY, KEY, VALUE, DECAY, RATE };
    dn_value update = items[VALUE], state = dn_mul(states[0], dn_transpose(items[DECAY]));
    if (has_rates) update = dn_mul(items[RATE], dn_sub(update, dn_matmul(items[KEY], state)));
    states[0] = dn_add(state, dn_mul(dn_transpose(items[KEY]), update));
    emitted[0] = dn_matmul(items[QUERY], states[0]);
}

static dn_value attend_in_loop(dn_value *inputs) {
    dn_value sequences[DN_LINEAR_INPUTS], *state = &inputs[DN_LINEAR_STATE], y = NULL;
    int last = dn_rank(*state) - 1, count = 0;
    for (int i = 0; i < DN_LINEAR_INPUTS; i++)
        if (inputs[i] && i != DN_LINEAR_STATE)
            sequences[count++] = dn_unsqueeze(inputs[i], dn_axis_bit(last));
    *state = dn_move_axis(*state, 0, last - 1);
    dn_repeat((*state)->graph, &(dn_loop){.steps = dn_size(sequences[0], 0),
                                          .state_count = 1,
                                          .sequence_count = count,
                                          .emit_count = 1,
                                          .states = state,
                                          .sequences = sequences,
                                          .emitted = &y,
                                          .body = take_token,
                                          .context = inputs[DN_LINEAR_RATES]});
    *state = dn_move_axis(*state, last - 1, 0);
    return dn_reshape(y, inputs[DN_LINEAR_VALUES]->shape);
}

// ---- The primitive

static bool has_kernel(dn_value keys, dn_value values) {
    return dn_is_float32_or_half(values->type) && keys->kind != DN_EMPTY && values->kind != DN_EMPTY &&
           dn_dim_pin(dn_size(keys, -1)) <= keys->graph->max_head_size;
}

static dn_value attend_at_once(dn_value *inputs) {
    dn_value values = inputs[DN_LINEAR_VALUES];
    dn_dim tokens = dn_size(values, 0), key_size = dn_size(inputs[DN_LINEAR_KEYS], -1);
    dn_value both =
        dn_add_node(values->graph, &(dn_node){DN_LINEAR_ATTENTION, DN_FLOAT32,
                                              dn_shape_with(values->shape, 0, dn_dim_add(tokens, key_size)),
                                              DN_LINEAR_RATES + !!inputs[DN_LINEAR_RATES], inputs});
    inputs[DN_LINEAR_STATE] = dn_narrow(both, 0, tokens, key_size);
    return dn_narrow(both, 0, dn_fixed(0), tokens);
}

// Gives each input its whole shape and the type of the arithmetic. The queries and the values set the sizes.
static void complete(dn_value *inputs) {
    dn_value queries = inputs[DN_LINEAR_QUERIES], values = dn_widen(inputs[DN_LINEAR_VALUES]);
    int last = dn_rank(values) - 1;
    dn_shape by_key = queries->shape, by_value = dn_shape_with(by_key, last, dn_size(values, last));
    const dn_shape shapes[] = {by_key,   by_key,
                               by_value, dn_shape_with(by_value, 0, dn_size(queries, last)),
                               by_key,   dn_shape_with(by_key, last, dn_fixed(1))};
    if (!inputs[DN_LINEAR_STATE]) inputs[DN_LINEAR_STATE] = dn_like(values, 0);
    if (!inputs[DN_LINEAR_DECAYS]) inputs[DN_LINEAR_DECAYS] = dn_like(values, 1);
    for (int i = 0; i < DN_LINEAR_INPUTS; i++)
        if (inputs[i]) inputs[i] = dn_expand(dn_cast(inputs[i], values->type), shapes[i]);
}

dn_value dn_attend_linearly(dn_value *inputs) {
    dn_graph *g = inputs[DN_LINEAR_VALUES]->graph;
    if (!dn_failed(g->error)) complete(inputs);
    if (dn_failed(g->error)) return inputs[DN_LINEAR_STATE] = &g->poison;
    bool at_once = has_kernel(inputs[DN_LINEAR_KEYS], inputs[DN_LINEAR_VALUES]);
    return at_once ? attend_at_once(inputs) : attend_in_loop(inputs);
}
