// RNN, GRU and LSTM. Each direction is one product with the inputs of all steps, then a loop.
#include <math.h>

#include "ops/families/activation.h"
#include "ops/families/quantization.h"
#include "ops/operands.h"

enum { RNN = 1, GRU = 3, LSTM = 4 }; // each is its number of gates
enum {
    X,
    W,
    R,
    BIAS,
    LENGTHS,
    FIRST_STATE,
    PEEPHOLES = 7,
    W_SCALE,
    W_ZERO,
    R_SCALE,
    R_ZERO,
    QUANTIZED_INPUTS
};
enum { FORWARD, REVERSE, BIDIRECTIONAL };

// ---- Activations

enum {
    SIGMOID,
    TANH,
    RELU,
    SOFTSIGN,
    SOFTPLUS,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    ELU,
    AFFINE,
    SCALED_TANH,
    HARD_SIGMOID
};

typedef struct activation {
    int kind;
    double alpha, beta;
} activation;

static const struct {
    const char *name;
    float alpha, beta; // defaults
} ACTIVATIONS[] = {
    {"sigmoid", 0, 0},
    {"tanh", 0, 0},
    {"relu", 0, 0},
    {"softsign", 0, 0},
    {"softplus", 0, 0},
    {"leakyrelu", 0.01F, 0},
    {"thresholdedrelu", 1, 0},
    {"elu", 1, 0},
    {"affine", 1, 0},
    {"scaledtanh", 1, 1},
    {"hardsigmoid", 0.2F, 0.5F},
};

static dn_value activate(activation f, dn_value x) {
    switch (f.kind) {
    case SIGMOID: return dn_unary(DN_SIGMOID, x);
    case TANH: return dn_unary(DN_TANH, x);
    case RELU: return dn_relu(x);
    case SOFTSIGN: return dn_softsign(x);
    case SOFTPLUS: return dn_softplus(x);
    case LEAKY_RELU: return dn_leaky_relu(x, dn_like(x, f.alpha));
    case THRESHOLDED_RELU: return dn_thresholded_relu(x, f.alpha);
    case ELU: return dn_elu(x, f.alpha);
    case AFFINE: return dn_plus(dn_times(x, f.alpha), f.beta);
    case SCALED_TANH: return dn_times(dn_unary(DN_TANH, dn_times(x, f.beta)), f.alpha);
    default: return dn_hard_sigmoid(x, f.alpha, f.beta);
    }
}

static int find_activation(dn_op *op, const char *name) {
    for (int kind = 0; kind < DN_COUNT(ACTIVATIONS); kind++) {
        const char *given = name, *known = ACTIVATIONS[kind].name;
        while (*known && (*given | ' ') == *known) given++, known++; // in either case
        if (!*given && !*known) return kind;
    }
    dn_expect(op, false, "has the unknown activation \"%s\"", name);
    return TANH;
}

// The alphas and betas are handed out in order, to the functions that take them.
static void read_activations(dn_op *op, int directions, activation functions[][3]) {
    int each = op->variant == RNN ? 1 : op->variant - 1, alphas_used = 0, betas_used = 0;
    const dn_attribute *given = dn_attr(op, "activations");
    dn_names names = given ? given->strings : (dn_names){0};
    dn_reals alphas = dn_attr_reals(op, "activation_alpha"), betas = dn_attr_reals(op, "activation_beta");
    if (!dn_expect(op, !names.count || names.count >= directions * each, "needs %d activations, not %d",
                   directions * each, names.count))
        return;
    for (int i = 0; i < directions * each; i++) {
        int kind = op->variant != RNN && i % each == 0 ? SIGMOID : TANH;
        if (names.count) kind = find_activation(op, names.items[i]);
        activation f = {kind, ACTIVATIONS[kind].alpha, ACTIVATIONS[kind].beta};
        if (kind >= LEAKY_RELU && alphas_used < alphas.count) f.alpha = alphas.at[alphas_used++];
        if (kind >= AFFINE && betas_used < betas.count) f.beta = betas.at[betas_used++];
        functions[i / each][i % each] = f;
    }
}

// ---- One step. States are [batch, hidden], and `input` is the step's [batch, gates * hidden].

typedef struct cell {
    dn_op *op;
    dn_dim hidden;
    const activation *functions;
    int direction;
    dn_value recurrence; // [hidden, gates * hidden]
    dn_value inner_bias; // the recurrence's, where it cannot join the input's; else NULL
    dn_value peepholes;  // may be NULL
} cell;

static dn_value for_direction(dn_value x, int direction) {
    return x ? dn_widen(dn_pick(x, 0, dn_fixed(direction))) : NULL;
}

static bool is_quantized(const dn_op *op) {
    return op->input_count == QUANTIZED_INPUTS;
}

// W or R of a direction, as [inputs, gates * hidden]. Quantised ones are stored that way round.
static dn_value weights_of(const cell *c, int input) {
    dn_value weights = for_direction(c->op->in[input], c->direction);
    return is_quantized(c->op) ? weights : dn_transpose(weights);
}

// x by all of W or R.
static dn_value project(const cell *c, dn_value x, int input) {
    if (!is_quantized(c->op)) return dn_matmul(x, weights_of(c, input));
    const dn_value *parameters = c->op->in + (input == W ? W_SCALE : R_SCALE);
    return dn_scaled_product(c->op, dn_quantize_dynamically(x),
                             (dn_quantity){weights_of(c, input), for_direction(parameters[0], c->direction),
                                           for_direction(parameters[1], c->direction)});
}

static dn_value gates(const cell *c, dn_value all, int first, int count) {
    return dn_narrow(all, dn_rank(all) - 1, dn_dim_times(c->hidden, first), dn_dim_times(c->hidden, count));
}

static dn_value gate(const cell *c, dn_value all, int index) {
    return gates(c, all, index, 1);
}

static dn_value fire(const cell *c, int function, dn_value x) {
    double clip = dn_attr_real(c->op, "clip", INFINITY);
    if (clip < INFINITY) x = dn_clamp(x, dn_like(x, -clip), dn_like(x, clip));
    return activate(c->functions[function], x);
}

static bool resets_late(const dn_op *op) {
    return op->variant == GRU && dn_attr_int(op, "linear_before_reset", 0);
}

static dn_value gru_step(const cell *c, dn_value input, dn_value h) {
    bool late = resets_late(c->op);
    dn_value memory = dn_matmul(h, gates(c, c->recurrence, 0, late ? 3 : 2));
    if (c->inner_bias) memory = dn_add(memory, c->inner_bias);
    dn_value update = fire(c, 0, dn_add(gate(c, input, 0), gate(c, memory, 0)));
    dn_value reset = fire(c, 0, dn_add(gate(c, input, 1), gate(c, memory, 1)));
    dn_value recalled =
        late ? dn_mul(reset, gate(c, memory, 2)) : dn_matmul(dn_mul(reset, h), gate(c, c->recurrence, 2));
    dn_value candidate = fire(c, 1, dn_add(gate(c, input, 2), recalled));
    return dn_add(dn_mul(dn_sub(dn_like(h, 1), update), candidate), dn_mul(update, h));
}

static dn_value lstm_gate(const cell *c, dn_value all, int index, dn_value memory) {
    dn_value x = gate(c, all, index);
    return fire(c, 0, c->peepholes ? dn_add(x, dn_mul(gate(c, c->peepholes, index), memory)) : x);
}

static void lstm_step(const cell *c, dn_value input, dn_value *h, dn_value *memory) {
    dn_value all = dn_add(input, project(c, *h, R)); // input, output, forget, cell
    dn_value admit = lstm_gate(c, all, 0, *memory);
    dn_value keep = dn_attr_int(c->op, "input_forget", 0) ? dn_sub(dn_like(admit, 1), admit)
                                                          : lstm_gate(c, all, 2, *memory);
    *memory = dn_add(dn_mul(keep, *memory), dn_mul(admit, fire(c, 1, gate(c, all, 3))));
    *h = dn_mul(lstm_gate(c, all, 1, *memory), activate(c->functions[2], *memory));
}

static int state_count(const dn_op *op) {
    return op->variant == LSTM ? 2 : 1;
}

// Past the end of its sequence, a row keeps its state and emits zeros.
static void step(void *context, dn_value *states, const dn_value *items, dn_value *emitted) {
    const cell *c = context;
    const dn_op *op = c->op;
    dn_value next[] = {states[0], states[state_count(op) - 1]};
    if (op->variant == RNN) next[0] = fire(c, 0, dn_add(items[0], dn_matmul(states[0], c->recurrence)));
    if (op->variant == GRU) next[0] = gru_step(c, items[0], states[0]);
    if (op->variant == LSTM) lstm_step(c, items[0], &next[0], &next[1]);

    dn_value active = op->in[LENGTHS] ? items[1] : NULL;
    for (int i = 0; i < state_count(op); i++)
        states[i] = active ? dn_where(active, next[i], states[i]) : next[i];
    if (dn_wants_output(op, 0))
        emitted[0] = active ? dn_where(active, next[0], dn_like(next[0], 0)) : next[0];
}

// ---- The layer

// Runs over x [steps, batch, inputs], updating the states. Returns [steps, batch, hidden] if that is wanted.
static dn_value run_direction(cell *c, dn_value x, bool backward, dn_value *states) {
    dn_op *op = c->op;
    c->recurrence = weights_of(c, R);
    c->peepholes = op->variant == LSTM ? for_direction(op->in[PEEPHOLES], c->direction) : NULL;

    dn_value inputs = project(c, x, W);
    if (op->in[BIAS]) {
        dn_value both = for_direction(op->in[BIAS], c->direction);
        dn_value outer = gates(c, both, 0, op->variant), inner = gates(c, both, op->variant, op->variant);
        c->inner_bias = resets_late(op) ? inner : NULL;
        inputs = dn_add(inputs, c->inner_bias ? outer : dn_add(outer, inner));
    }
    dn_value lengths = op->in[LENGTHS] ? dn_along_axis(dn_cast(op->in[LENGTHS], DN_INT32), 0, 2) : NULL;
    dn_value sequences[] = {inputs, lengths ? dn_less(dn_coordinate(op->g, x->shape, 0), lengths) : NULL};
    int sequence_count = lengths ? 2 : 1;
    for (int i = 0; i < sequence_count && backward; i++) sequences[i] = dn_reverse(sequences[i], 0);

    dn_value y = NULL;
    dn_repeat(op->g, &(dn_loop){.steps = dn_size(x, 0),
                                .state_count = state_count(op),
                                .sequence_count = sequence_count,
                                .emit_count = dn_wants_output(op, 0),
                                .states = states,
                                .sequences = sequences,
                                .emitted = &y,
                                .body = step,
                                .context = c});
    for (int i = 0; i < state_count(op) && lengths; i++) // an empty sequence ends in zeros, as in onnxruntime
        states[i] = dn_where(dn_less(dn_like(lengths, 0), lengths), states[i], dn_like(x, 0));
    return y && backward ? dn_reverse(y, 0) : y;
}

static bool check_weights(dn_op *op, dn_value x, dn_dim directions, dn_dim hidden) {
    dn_dim width = dn_dim_times(hidden, op->variant);
    for (int input = W; input <= R; input++) {
        dn_dim depth = input == W ? dn_size(x, 2) : hidden;
        dn_expect_shape(op, input == W ? "W" : "R", op->in[input],
                        is_quantized(op) ? DN_SHAPE(directions, depth, width)
                                         : DN_SHAPE(directions, width, depth));
    }
    dn_expect_shape(op, "B", op->in[BIAS], DN_SHAPE(directions, dn_dim_times(width, 2)));
    dn_expect_shape(op, "sequence_lens", op->in[LENGTHS], DN_SHAPE(dn_size(x, 1)));
    if (op->variant == LSTM)
        dn_expect_shape(op, "P", op->in[PEEPHOLES], DN_SHAPE(directions, dn_dim_times(hidden, 3)));
    return !dn_op_failed(op);
}

static int read_direction(dn_op *op) {
    return dn_attr_choice(op, "direction", "forward reverse bidirectional");
}

static void recurrent(dn_op *op) {
    if (!dn_expect_rank(op, "X", op->in[X], 3, 3)) return;
    int order = read_direction(op);
    int directions = order == BIDIRECTIONAL ? 2 : 1;
    int batch_first =
        dn_attr_int(op, "layout", 0) != 0; // and so the axis of time in X, and of directions in a state
    dn_value x = dn_move_axis(dn_widen(op->in[X]), batch_first, 0);
    dn_dim hidden =
        dn_attr(op, "hidden_size") ? dn_fixed(dn_attr_int(op, "hidden_size", 0)) : dn_size(op->in[R], 2);
    activation functions[2][3];
    read_activations(op, directions, functions);
    if (!check_weights(op, x, dn_fixed(directions), hidden)) return;

    dn_shape state = DN_SHAPE(dn_size(x, 1), dn_size(x, 1), hidden);
    state.dims[batch_first] = dn_fixed(directions);
    dn_value results[3][2]; // by output, then direction
    for (int d = 0; d < directions; d++) {
        dn_value states[2];
        for (int i = 0; i < state_count(op); i++) {
            dn_value given = op->in[FIRST_STATE + i];
            dn_expect_shape(op, i ? "initial_c" : "initial_h", given, state);
            states[i] =
                dn_pick(given ? dn_widen(given) : dn_expand(dn_like(x, 0), state), batch_first, dn_fixed(d));
        }
        cell c = {.op = op, .hidden = hidden, .functions = functions[d], .direction = d};
        results[0][d] = run_direction(&c, x, order == REVERSE || d == 1, states);
        for (int i = 0; i < state_count(op); i++) results[1 + i][d] = states[i];
    }
    if (dn_op_failed(op)) return;
    for (int i = 0; i <= state_count(op); i++) {
        if (!dn_wants_output(op, i)) continue;
        dn_value y = dn_stack(directions, results[i], i == 0); // [(steps,) directions, batch, hidden]
        op->out[i] = dn_cast(batch_first ? dn_move_axis(y, dn_rank(y) - 2, 0) : y, op->in[X]->type);
    }
}

static void quantized_lstm(dn_op *op) {
    if (dn_expect(op, is_quantized(op) && op->in[W_SCALE] && op->in[R_SCALE],
                  "it needs the scales and zero points of W and R"))
        recurrent(op);
}

static int check_recurrent(dn_op *op) {
    activation functions[2][3];
    read_activations(op, read_direction(op) == BIDIRECTIONAL ? 2 : 1, functions);
    return 0;
}

DN_FAMILY(recurrent) = {
    {"GRU", 1, 3, 6, recurrent, GRU, .check = check_recurrent},
    {"LSTM", 1, 3, 8, recurrent, LSTM, .check = check_recurrent},
    {"RNN", 1, 3, 6, recurrent, RNN, .check = check_recurrent},
    {"com.microsoft.DynamicQuantizeLSTM", 1, 3, QUANTIZED_INPUTS, quantized_lstm, LSTM,
     .check = check_recurrent},
    {0},
};
