#include "support/estimate.h"

#include <float.h>

#include "support/check.h"

static estimate exact_integer(dn_type type, uint64_t bits) {
    return (estimate){.value.integer = dn_wrap_integer(type, (int64_t)bits)};
}

static dn_number stored(dn_type written, dn_type read, dn_number number) {
    dn_number cell = {0};
    dn_write_element(written, &cell, 0, number);
    return dn_read_element(read, &cell, 0);
}

static double round_to(dn_type type, double value) {
    return stored(type, type, (dn_number){.real = value}).real;
}

// The gap between a type's values near `magnitude`. Subnormal float32 results may be flushed to zero.
static double last_place(dn_type type, double magnitude) {
    if (type == DN_FLOAT64) return magnitude * 0x1p-52 + DBL_MIN;
    if (type == DN_FLOAT16) return magnitude * 0x1p-10 + 0x1p-24;
    return magnitude * (type == DN_BFLOAT16 ? 0x1p-7 : 0x1p-23) + 2.0 * FLT_MIN;
}

// A half is computed as a float32, and may or may not be rounded after that.
static estimate rounded(dn_type type, double value, double slack, double places) {
    if (!isfinite(value)) return slack == 0 ? (estimate){{value}} : UNDECIDED;
    if (!(fabs(value) + slack < dn_type_highest(type).real / 2)) return UNDECIDED;
    if (slack == 0 && places == 0 && type != DN_FLOAT64 && round_to(type, value) == value)
        return (estimate){{value}};
    slack += places * last_place(dn_compute_type(type), fabs(value));
    return (estimate){{value}, slack + last_place(type, fabs(value) + slack)};
}

// ---- Integers

static bool is_less(dn_type type, int64_t a, int64_t b) {
    return type == DN_UINT64 ? (uint64_t)a < (uint64_t)b : a < b;
}

static uint64_t integer_power(dn_type type, int64_t base, int64_t exponent) {
    if (is_less(type, exponent, 0)) return base == 1 || base == -1 ? (exponent % 2 ? (uint64_t)base : 1) : 0;
    uint64_t result = 1;
    for (int bit = 63; bit >= 0; bit--)
        result *= result * ((uint64_t)exponent >> bit & 1 ? (uint64_t)base : 1);
    return result;
}

static uint64_t on_integers(dn_scalar_op op, dn_type type, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (op) {
    case DN_NEG: return -x;
    case DN_ABS: return is_less(type, a, 0) ? -x : x;
    case DN_ADD: return x + y;
    case DN_SUB: return x - y;
    case DN_MUL: return x * y;
    case DN_DIV: return !b ? 0 : type == DN_UINT64 ? x / y : b == -1 ? -x : (uint64_t)(a / b);
    case DN_REM: return !b ? 0 : type == DN_UINT64 ? x % y : b == -1 ? 0 : (uint64_t)(a % b);
    case DN_POW: return integer_power(type, a, b);
    case DN_MIN: return is_less(type, b, a) ? y : x;
    case DN_MAX: return is_less(type, a, b) ? y : x;
    case DN_IS_NAN: return 0;
    case DN_EQUAL: return a == b;
    case DN_LESS: return is_less(type, a, b);
    case DN_LESS_EQUAL: return a == b || is_less(type, a, b);
    case DN_AND: return x & y;
    case DN_OR: return x | y;
    case DN_XOR: return x ^ y;
    case DN_SHIFT_UP: return y < (uint64_t)dn_type_bits(type) ? x << y : 0;
    case DN_SHIFT_DOWN: return y < (uint64_t)dn_type_bits(type) ? x >> y : 0;
    default: fail_msg("operation %d is not for integers", op); return 0;
    }
}

// ---- Reals

static double on_reals(dn_scalar_op op, double a, double b) {
    static double (*const library[DN_REPLACE])(double) = {
        [DN_ABS] = fabs,    [DN_FLOOR] = floor, [DN_CEIL] = ceil, [DN_ROUND] = rint,  [DN_SQRT] = sqrt,
        [DN_EXP] = exp,     [DN_EXPM1] = expm1, [DN_LOG] = log,   [DN_LOG1P] = log1p, [DN_TANH] = tanh,
        [DN_ERF] = erf,     [DN_SIN] = sin,     [DN_COS] = cos,   [DN_TAN] = tan,     [DN_ASIN] = asin,
        [DN_ACOS] = acos,   [DN_ATAN] = atan,   [DN_SINH] = sinh, [DN_COSH] = cosh,   [DN_ASINH] = asinh,
        [DN_ACOSH] = acosh, [DN_ATANH] = atanh};
    switch (op) {
    case DN_NEG: return -a;
    case DN_ADD: return a + b;
    case DN_SUB: return a - b;
    case DN_MUL: return a * b;
    case DN_DIV: return a / b;
    case DN_REM: return fmod(a, b);
    case DN_POW: return pow(a, b);
    case DN_MIN: return isunordered(a, b) ? NAN : fmin(a, b);
    case DN_MAX: return isunordered(a, b) ? NAN : fmax(a, b);
    case DN_SIGMOID: return 1 / (1 + exp(-a));
    case DN_IS_NAN: return a != a;
    case DN_EQUAL: return a == b;
    case DN_LESS: return a < b;
    case DN_LESS_EQUAL: return a <= b;
    default: return library[op](a);
    }
}

static bool is_test(dn_scalar_op op) {
    return op == DN_IS_NAN || op == DN_EQUAL || op == DN_LESS || op == DN_LESS_EQUAL;
}

// The sign of a zero is not tracked, so this holds for an exact zero too.
static bool is_near_zero(estimate a) {
    return fabs(a.value.real) <= 8 * a.slack;
}

// Whether the operation may jump or turn between the ends of its operands' ranges.
static bool is_erratic(dn_scalar_op op, estimate a, estimate b) {
    double slack = a.slack + b.slack;
    switch (op) {
    case DN_DIV: return is_near_zero(b);
    case DN_POW: return is_near_zero(a) || (a.value.real < 0 && b.slack > 0);
    case DN_REM: return slack > 0;
    case DN_EQUAL: return slack > 0 && fabs(a.value.real - b.value.real) <= slack;
    case DN_SIN:
    case DN_COS: return slack > 0.1;
    case DN_TAN: return fabs(cos(a.value.real)) <= 8 * slack;
    case DN_ASIN: // both ends may lie outside the domain, on opposite sides of it
    case DN_ACOS:
    case DN_ATANH: return slack > fabs(a.value.real) + 1;
    default: return false;
    }
}

// How far the result moves between the ends of its operands' ranges.
static double sensitivity(dn_scalar_op op, estimate a, estimate b, double middle) {
    double most = 0;
    for (int corner = 0; corner < 4; corner++) {
        double moved = on_reals(op, a.value.real + (corner & 1 ? a.slack : -a.slack),
                                b.value.real + (corner & 2 ? b.slack : -b.slack));
        if (moved == middle || (isnan(moved) && isnan(middle))) continue;
        if (!isfinite(moved - middle)) return INFINITY;
        most = fmax(most, fabs(moved - middle));
    }
    return most;
}

estimate estimate_apply(dn_scalar_op op, dn_type type, estimate a, estimate b) {
    if (op == DN_REPLACE) return b;
    if (isinf(a.slack + b.slack)) return UNDECIDED;
    if (!dn_is_float(type))
        return exact_integer(is_test(op) ? DN_BOOL : type,
                             on_integers(op, type, a.value.integer, b.value.integer));
    if (is_erratic(op, a, b)) return UNDECIDED;
    double value = on_reals(op, a.value.real, b.value.real);
    double slack = a.slack + b.slack > 0 ? sensitivity(op, a, b, value) : 0;
    if (is_test(op)) return slack > 0 ? UNDECIDED : exact_integer(DN_BOOL, value != 0);
    bool is_approximate = op == DN_DIV || op == DN_POW || (op >= DN_SQRT && op <= DN_ATANH);
    return rounded(type, value, slack, is_approximate ? 4 : 0);
}

// ---- Casts

static estimate truncated(dn_type to, double value) {
    if (to == DN_BOOL) return exact_integer(to, value != 0);
    dn_type wide = dn_compute_type(to);
    double limit = wide == DN_INT32 ? 0x1p31 : wide == DN_INT64 ? 0x1p63 : 0x1p64;
    if (isnan(value)) return exact_integer(to, 0);
    if (value >= limit) return exact_integer(to, (uint64_t)dn_type_highest(wide).integer);
    if (value <= (wide == DN_UINT64 ? 0 : -limit))
        return exact_integer(to, (uint64_t)dn_type_lowest(wide).integer);
    return exact_integer(to, value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value);
}

estimate estimate_cast(dn_type from, dn_type to, estimate a) {
    if (from == to || isinf(a.slack)) return a;
    if (!dn_is_float(from)) {
        if (!dn_is_float(to)) return exact_integer(to, (uint64_t)a.value.integer);
        double value = from == DN_UINT64 ? (double)(uint64_t)a.value.integer : (double)a.value.integer;
        if (dn_type_size(to) == 1 || to == DN_FLOAT64) return (estimate){{round_to(to, value)}};
        return rounded(to, value, 0, 0);
    }
    double low = a.value.real - a.slack, high = a.slack > 0 ? a.value.real + a.slack : low;
    if (!dn_is_float(to)) {
        bool is_decided = a.slack == 0 || (trunc(low) == trunc(high) && (to != DN_BOOL || !is_near_zero(a)));
        return is_decided ? truncated(to, a.value.real) : UNDECIDED;
    }
    double value = round_to(to, a.value.real);
    if (a.slack == 0) return (estimate){{value}};
    double slack = fmax(fabs(round_to(to, high) - value), fabs(round_to(to, low) - value));
    bool is_bounded = isfinite(round_to(to, high) + round_to(to, low));
    return is_bounded && (to != DN_FLOAT8E8M0 || !is_near_zero(a)) ? (estimate){{value}, slack} : UNDECIDED;
}

estimate estimate_bitcast(dn_type from, dn_type to, estimate a) {
    if (from == to) return a;
    if (a.slack > 0 || (dn_is_float(from) && !(fabs(a.value.real) > 0))) return UNDECIDED;
    return (estimate){stored(from, to, a.value)};
}

// ---- Comparing

bool estimate_precedes(dn_type type, estimate a, estimate b) {
    if (!dn_is_float(type)) return is_less(type, a.value.integer, b.value.integer);
    return a.value.real < b.value.real || (isnan(b.value.real) && !isnan(a.value.real));
}

bool estimate_admits(dn_type type, estimate expected, dn_number actual) {
    if (isinf(expected.slack)) return true;
    if (!dn_is_float(type)) return actual.integer == expected.value.integer;
    if (isnan(expected.value.real)) return isnan(actual.real);
    return actual.real == expected.value.real || fabs(actual.real - expected.value.real) <= expected.slack;
}

// ---- Reductions

total total_begin(dn_scalar_op op, dn_type type) {
    dn_number start = {.real = op == DN_MIN ? INFINITY : op == DN_MAX ? -INFINITY : op == DN_MUL ? 1 : 0};
    if (!dn_is_float(type)) {
        start.integer = op == DN_MUL;
        if (op == DN_MIN) start = dn_type_highest(type);
        if (op == DN_MAX) start = dn_type_lowest(type);
    }
    return (total){op, type, {start}};
}

static bool is_real_sum(const total *t) {
    return t->op == DN_ADD && dn_is_float(t->type);
}

static void add_real(total *t, double value, double slack) {
    t->so_far.value.real += value;
    t->so_far.slack += slack;
    if (isfinite(value)) t->magnitude += fabs(value);
    t->count++;
}

void total_take(total *t, estimate term) {
    if (is_real_sum(t)) {
        add_real(t, term.value.real, term.slack);
        return;
    }
    t->so_far = estimate_apply(t->op, t->type, t->so_far, term);
    // A product's range is watched in bits, since another order may overflow where this one does not.
    if (t->op == DN_MUL && dn_is_float(t->type) && isnormal(term.value.real))
        t->magnitude += fabs(log2(fabs(term.value.real)));
}

void total_take_product(total *t, estimate a, estimate b) {
    if (!dn_is_float(t->type)) {
        total_take(t, estimate_apply(DN_MUL, t->type, a, b));
        return;
    }
    double x = a.value.real, y = b.value.real;
    add_real(t, x * y, a.slack + b.slack > 0 ? a.slack * (fabs(y) + b.slack) + b.slack * fabs(x) : 0);
    if (!isfinite(x * y) && isfinite(x) && isfinite(y)) t->magnitude = INFINITY;
}

estimate total_end(const total *t) {
    if (!is_real_sum(t)) return t->magnitude < 100 ? t->so_far : UNDECIDED;
    dn_type wide = dn_compute_type(t->type);
    if (!isfinite(t->so_far.slack) || !(t->magnitude < dn_type_highest(wide).real / 2)) return UNDECIDED;
    if (!isfinite(t->so_far.value.real)) return t->so_far.slack > 0 ? UNDECIDED : t->so_far;
    double slack = (2 + sqrt((double)t->count)) * last_place(wide, t->magnitude);
    return rounded(t->type, t->so_far.value.real, t->so_far.slack + slack, 0);
}
