// The optimisers of ai.onnx.preview.training. After the rate and the step's number come the tensors, their
// gradients, then each kind of state; the outputs are the new tensors and states.
#include "ops/op.h"

enum { MOMENTUM, ADAGRAD, ADAM };

typedef struct update {
    dn_value rate, step, gradient;
    dn_value states[2];
} update;

static dn_value blend(dn_value a, double a_share, dn_value b, double b_share) {
    return dn_add(dn_times(a, a_share), dn_times(b, b_share));
}

static dn_value after_first_step(const update *u, dn_value factor) {
    return dn_where(dn_less(dn_like(u->step, 0), u->step), factor, dn_like(factor, 1));
}

// Each of these advances the states, and returns the direction of descent.

static int is_nesterov(dn_op *op) {
    return dn_attr_choice(op, "mode", "standard nesterov");
}

static dn_value momentum(dn_op *op, update *u) {
    double alpha = dn_attr_real(op, "alpha", 0);
    dn_value beta = after_first_step(u, dn_like(u->step, dn_attr_real(op, "beta", 1)));
    u->states[0] = blend(u->states[0], alpha, dn_mul(beta, u->gradient), 1);
    return is_nesterov(op) ? blend(u->states[0], alpha, u->gradient, 1) : u->states[0];
}

static dn_value adapt(dn_op *op, dn_value direction, dn_value squares) {
    return dn_div(direction, dn_plus(dn_sqrt(squares), dn_attr_real(op, "epsilon", 1e-6)));
}

static dn_value adagrad(dn_op *op, update *u) {
    u->rate = dn_div(u->rate, dn_plus(dn_times(u->step, dn_attr_real(op, "decay_factor", 0)), 1));
    u->states[0] = dn_add(u->states[0], dn_mul(u->gradient, u->gradient));
    return adapt(op, u->gradient, u->states[0]);
}

// 1 - decay^step
static dn_value warmth(const update *u, double decay) {
    return dn_neg(dn_unary(DN_EXPM1, dn_mul(u->step, dn_log(dn_like(u->step, decay)))));
}

static dn_value adam(dn_op *op, update *u) {
    double alpha = dn_attr_real(op, "alpha", 0.9), beta = dn_attr_real(op, "beta", 0.999);
    u->rate = dn_mul(u->rate, after_first_step(u, dn_div(dn_sqrt(warmth(u, beta)), warmth(u, alpha))));
    u->states[0] = blend(u->states[0], alpha, u->gradient, 1 - alpha);
    u->states[1] = blend(u->states[1], beta, dn_mul(u->gradient, u->gradient), 1 - beta);
    return adapt(op, u->states[0], u->states[1]);
}

static void optimize(dn_op *op) {
    static dn_value (*const RULES[])(dn_op *, update *) = {momentum, adagrad, adam};
    int states = op->variant == ADAM ? 2 : 1, count = (op->input_count - 2) / (2 + states);
    if (!dn_expect(op,
                   op->input_count == 2 + count * (2 + states) && op->output_count == count * (1 + states),
                   "needs %d inputs and %d outputs for each tensor", 2 + states, 1 + states))
        return;
    for (int i = 0; i < count; i++) {
        dn_value x = op->in[2 + i];
        update u = {.rate = dn_cast(op->in[0], x->type), .step = dn_cast(op->in[1], x->type)};
        u.gradient = blend(x, dn_attr_real(op, "norm_coefficient", 0), op->in[2 + count + i], 1);
        for (int s = 0; s < states; s++) u.states[s] = op->in[2 + (2 + s) * count + i];
        dn_value direction = RULES[op->variant](op, &u);
        op->out[i] =
            dn_times(dn_sub(x, dn_mul(u.rate, direction)), 1 - dn_attr_real(op, "norm_coefficient_post", 0));
        for (int s = 0; s < states; s++) op->out[(1 + s) * count + i] = u.states[s];
    }
}

DN_FAMILY(optimizer) = {
    {"ai.onnx.preview.training.Adagrad", 1, 5, DN_ANY, optimize, ADAGRAD},
    {"ai.onnx.preview.training.Adam", 1, 6, DN_ANY, optimize, ADAM},
    {"ai.onnx.preview.training.Momentum", 1, 5, DN_ANY, optimize, MOMENTUM, .check = is_nesterov},
    {0},
};
