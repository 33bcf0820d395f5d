// The derivative of each scalar operation. A rule reads the result where it can, as the next layer keeps that
// in memory anyway.
#include "grad/rules.h"

static dn_value one_minus(dn_value x) {
    return dn_sub(dn_like(x, 1), x);
}

// Against a fixed bound, as in ReLU and Clip, a tie passes nothing. Between two variables it is shared.
static dn_value extreme_rule(dn_value y, dn_value g, dn_value x, dn_value other) {
    dn_value wins = y->map.op == DN_MAX ? dn_less(other, y) : dn_less(y, other);
    if (other->origin != DN_FROM_DATA) return dn_only_if(wins, g);
    return dn_where(wins, g, dn_only_if(dn_equal(x, other), dn_times(g, 0.5)));
}

// The guards keep 0 * infinity out.
static dn_value power_rule(dn_value y, dn_value g, int i) {
    dn_value a = y->inputs[0], b = y->inputs[1];
    if (i == 1) return dn_unless(dn_is_zero(a), dn_mul(g, dn_mul(y, dn_log(a))));
    return dn_unless(dn_is_zero(b), dn_mul(g, dn_mul(b, dn_binary(DN_POW, a, dn_plus(b, -1)))));
}

dn_value dn_map_rule(dn_value y, dn_value g, int i) {
    const double two_over_root_pi = 1.1283791670955126;
    dn_value a = y->inputs[0], b = y->inputs[y->input_count > 1], other = i ? a : b;
    switch (y->map.op) {
    case DN_NEG: return dn_neg(g);
    case DN_ABS: return dn_where(dn_less(a, dn_like(a, 0)), dn_neg(g), dn_unless(dn_is_zero(a), g));
    case DN_ADD: return g;
    case DN_SUB: return i ? dn_neg(g) : g;
    case DN_MUL: return dn_mul(g, other);
    case DN_DIV: return i ? dn_neg(dn_mul(dn_div(g, b), y)) : dn_div(g, b);
    case DN_REM: return i ? dn_mul(g, dn_unary(DN_ROUND, dn_div(dn_sub(y, a), b))) : g;
    case DN_POW: return power_rule(y, g, i);
    case DN_MIN:
    case DN_MAX: return extreme_rule(y, g, y->inputs[i], other);
    // The slope at 0 counts as 0, as it does for a norm in PyTorch.
    case DN_SQRT: return dn_unless(dn_is_zero(y), dn_div(g, dn_times(y, 2)));
    case DN_EXP: return dn_mul(g, y);
    // In the branch of an ELU that is not taken, y may be infinite.
    case DN_EXPM1: return dn_unless(dn_is_zero(g), dn_mul(g, dn_plus(y, 1)));
    case DN_LOG: return dn_div(g, a);
    case DN_LOG1P: return dn_div(g, dn_plus(a, 1));
    case DN_SIGMOID: return dn_mul(g, dn_mul(y, one_minus(y)));
    case DN_TANH: return dn_mul(g, one_minus(dn_square(y)));
    case DN_ERF: return dn_mul(g, dn_times(dn_exp(dn_neg(dn_square(a))), two_over_root_pi));
    case DN_SIN: return dn_mul(g, dn_unary(DN_COS, a));
    case DN_COS: return dn_neg(dn_mul(g, dn_unary(DN_SIN, a)));
    case DN_TAN: return dn_mul(g, dn_plus(dn_square(y), 1));
    case DN_ASIN: return dn_div(g, dn_sqrt(one_minus(dn_square(a))));
    case DN_ACOS: return dn_neg(dn_div(g, dn_sqrt(one_minus(dn_square(a)))));
    case DN_ATAN: return dn_div(g, dn_plus(dn_square(a), 1));
    case DN_SINH: return dn_mul(g, dn_unary(DN_COSH, a));
    case DN_COSH: return dn_mul(g, dn_unary(DN_SINH, a));
    case DN_ASINH: return dn_div(g, dn_sqrt(dn_plus(dn_square(a), 1)));
    case DN_ACOSH: return dn_div(g, dn_sqrt(dn_plus(dn_square(a), -1)));
    case DN_ATANH: return dn_div(g, one_minus(dn_square(a)));
    case DN_CAST: return dn_cast(g, a->type);
    case DN_SELECT: return i == 1 ? dn_only_if(a, g) : dn_unless(a, g);
    default: return NULL; // the roundings and the bitcast, which are flat between their steps
    }
}
