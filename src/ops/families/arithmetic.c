// Arithmetic, comparison and logic, element by element.
#include <math.h>

#include "ops/operands.h"

// Before opset 7, `axis` says where the second operand's axes lie among the first's.
static dn_value second_operand(dn_op *op) {
    if (!dn_attr(op, "axis") || dn_rank(op->in[1]) == 0) return op->in[1];
    int rank = dn_rank(op->in[0]);
    return dn_extend_rank(op->in[1], rank - dn_axis(op, dn_attr_int(op, "axis", 0), rank));
}

static void unary(dn_op *op) {
    op->out[0] = dn_unary(op->variant, op->in[0]);
}

static void binary(dn_op *op) {
    op->out[0] = dn_binary(op->variant, op->in[0], second_operand(op));
}

static void mirrored(dn_op *op) {
    op->out[0] = dn_binary(op->variant, second_operand(op), op->in[0]);
}

static dn_value combine_inputs(dn_op *op, dn_scalar_op combine) {
    dn_value y = op->in[0];
    for (int i = 1; i < op->input_count; i++) y = dn_binary(combine, y, op->in[i]);
    return y;
}

static void variadic(dn_op *op) {
    op->out[0] = combine_inputs(op, op->variant);
}

static void mean(dn_op *op) {
    dn_value sum = dn_widen(combine_inputs(op, DN_ADD));
    dn_give(op, dn_div(sum, dn_like(sum, op->input_count)));
}

static void reciprocal(dn_op *op) {
    op->out[0] = dn_div(dn_like(op->in[0], 1), op->in[0]);
}

// Opsets 9 to 12 allow integers.
static void error_function(dn_op *op) {
    dn_value x = op->in[0];
    dn_give(op, dn_unary(DN_ERF, dn_is_float(x->type) ? x : dn_as_real(x)));
}

static void sign(dn_op *op) {
    dn_value x = op->in[0], zero = dn_like(x, 0);
    dn_value not_positive = dn_is_signed(x->type) ? dn_where(dn_less(x, zero), dn_like(x, -1), x) : x;
    op->out[0] = dn_where(dn_less(zero, x), dn_like(x, 1), not_positive);
}

// A real zero has the divisor's sign too.
static dn_value floored_remainder(dn_value a, dn_value b) {
    dn_value rest = dn_modulo(a, b), zero = dn_like(a, 0);
    if (!dn_is_float(a->type)) return rest;
    return dn_where(dn_equal(rest, zero), dn_where(dn_less(b, zero), dn_like(a, -0.0), zero), rest);
}

static void mod(dn_op *op) {
    dn_value a = op->in[0], b = op->in[1];
    op->out[0] = dn_attr_int(op, "fmod", 0) ? dn_binary(DN_REM, a, b) : floored_remainder(a, b);
}

static void power(dn_op *op) {
    dn_value x = op->in[0], exponent = second_operand(op);
    if (exponent->origin == DN_FROM_CONSTANTS && dn_shape_count_now(&exponent->shape) == 1) {
        double n = dn_read_real(op, exponent, 0);
        dn_shape shape;
        if ((n == 1 || n == 2 || n == 3 || n == 4) &&
            dn_shape_broadcast(&x->shape, &exponent->shape, &shape)) {
            op->out[0] = dn_expand(dn_power(x, n), shape);
            return;
        }
    }
    if (x->type != exponent->type) {
        x = dn_is_float(x->type) || dn_is_float(exponent->type) ? dn_as_real(x) : dn_cast(x, DN_INT64);
        exponent = dn_cast(exponent, x->type);
    }
    dn_give(op, dn_binary(DN_POW, x, exponent));
}

static void invert(dn_op *op) {
    op->out[0] = dn_not(op->in[0]);
}

static int shifts_down(dn_op *op) {
    return dn_attr_choice(op, "direction", "LEFT RIGHT");
}

static void bit_shift(dn_op *op) {
    dn_expect(op, dn_attr(op, "direction"), "the attribute \"direction\" is missing");
    dn_scalar_op shift = shifts_down(op) ? DN_SHIFT_DOWN : DN_SHIFT_UP;
    dn_value x = op->in[0], zero = dn_like(x, 0);
    // A negative number shifts down as its complement does, which fills it with ones.
    bool has_sign = shift == DN_SHIFT_DOWN && dn_is_signed(x->type);
    dn_value fill = has_sign ? dn_where(dn_less(x, zero), dn_like(x, -1), zero) : NULL;
    dn_value y = dn_binary(shift, fill ? dn_binary(DN_XOR, x, fill) : x, op->in[1]);
    op->out[0] = fill ? dn_binary(DN_XOR, y, fill) : y;
}

static void is_inf(dn_op *op) {
    dn_value x = dn_widen(op->in[0]);
    dn_value above = dn_like(x, dn_attr_int(op, "detect_positive", 1) ? INFINITY : NAN);
    dn_value below = dn_like(x, dn_attr_int(op, "detect_negative", 1) ? -INFINITY : NAN);
    op->out[0] = dn_or(dn_equal(x, above), dn_equal(x, below)); // nothing equals NaN
}

static void where(dn_op *op) {
    op->out[0] = dn_where(op->in[0], op->in[1], op->in[2]);
}

// A bound is an attribute before opset 11, and an input from then on. Without one, an infinity still becomes
// the last finite number.
static dn_value bound(dn_op *op, dn_scalar_op side, dn_value x, const char *name, int input) {
    if (op->in[input]) return dn_binary(side, x, dn_single(op, name, op->in[input]));
    if (!dn_attr(op, name) && !dn_is_float(x->type)) return x;
    dn_number last = (side == DN_MIN ? dn_type_highest : dn_type_lowest)(x->type);
    return dn_binary(side, x, dn_like(x, dn_attr_real(op, name, last.real)));
}

static void clip(dn_op *op) {
    op->out[0] = bound(op, DN_MIN, bound(op, DN_MAX, op->in[0], "min", 1), "max", 2);
}

DN_FAMILY(arithmetic) = {
    {"Abs", 1, 1, 1, unary, DN_ABS},
    {"Acos", 7, 1, 1, unary, DN_ACOS},
    {"Acosh", 9, 1, 1, unary, DN_ACOSH},
    {"Add", 1, 2, 2, binary, DN_ADD},
    {"And", 1, 2, 2, binary, DN_AND},
    {"Asin", 7, 1, 1, unary, DN_ASIN},
    {"Asinh", 9, 1, 1, unary, DN_ASINH},
    {"Atan", 7, 1, 1, unary, DN_ATAN},
    {"Atanh", 9, 1, 1, unary, DN_ATANH},
    {"BitShift", 11, 2, 2, bit_shift, .check = shifts_down},
    {"BitwiseAnd", 18, 2, 2, binary, DN_AND},
    {"BitwiseNot", 18, 1, 1, invert},
    {"BitwiseOr", 18, 2, 2, binary, DN_OR},
    {"BitwiseXor", 18, 2, 2, binary, DN_XOR},
    {"Ceil", 1, 1, 1, unary, DN_CEIL},
    {"Clip", 1, 1, 3, clip},
    {"Cos", 7, 1, 1, unary, DN_COS},
    {"Cosh", 9, 1, 1, unary, DN_COSH},
    {"Div", 1, 2, 2, binary, DN_DIV},
    {"Equal", 1, 2, 2, binary, DN_EQUAL},
    {"Erf", 9, 1, 1, error_function},
    {"Exp", 1, 1, 1, unary, DN_EXP},
    {"Expm1", 29, 1, 1, unary, DN_EXPM1},
    {"Floor", 1, 1, 1, unary, DN_FLOOR},
    {"Greater", 1, 2, 2, mirrored, DN_LESS},
    {"GreaterOrEqual", 12, 2, 2, mirrored, DN_LESS_EQUAL},
    {"IsInf", 10, 1, 1, is_inf},
    {"IsNaN", 9, 1, 1, unary, DN_IS_NAN},
    {"Less", 1, 2, 2, binary, DN_LESS},
    {"LessOrEqual", 12, 2, 2, binary, DN_LESS_EQUAL},
    {"Log", 1, 1, 1, unary, DN_LOG},
    {"Log1p", 29, 1, 1, unary, DN_LOG1P},
    {"Max", 1, 1, DN_ANY, variadic, DN_MAX},
    {"Mean", 1, 1, DN_ANY, mean},
    {"Min", 1, 1, DN_ANY, variadic, DN_MIN},
    {"Mod", 10, 2, 2, mod},
    {"Mul", 1, 2, 2, binary, DN_MUL},
    {"Neg", 1, 1, 1, unary, DN_NEG},
    {"Not", 1, 1, 1, invert},
    {"Or", 1, 2, 2, binary, DN_OR},
    {"Pow", 1, 2, 2, power},
    {"Reciprocal", 1, 1, 1, reciprocal},
    {"Round", 11, 1, 1, unary, DN_ROUND},
    {"Sigmoid", 1, 1, 1, unary, DN_SIGMOID},
    {"Sign", 9, 1, 1, sign},
    {"Sin", 7, 1, 1, unary, DN_SIN},
    {"Sinh", 9, 1, 1, unary, DN_SINH},
    {"Sqrt", 1, 1, 1, unary, DN_SQRT},
    {"Sub", 1, 2, 2, binary, DN_SUB},
    {"Sum", 1, 1, DN_ANY, variadic, DN_ADD},
    {"Tan", 7, 1, 1, unary, DN_TAN},
    {"Tanh", 1, 1, 1, unary, DN_TANH},
    {"Where", 9, 3, 3, where},
    {"Xor", 1, 2, 2, binary, DN_XOR},
    {0},
};
