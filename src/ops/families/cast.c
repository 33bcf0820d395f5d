// Changing the element type.
#include "ops/operands.h"
#include "ops/text/operators.h"

// float8e8m0 is a float32's exponent alone, so rounding is a carry out of the float32's mantissa.
static dn_value to_power_of_two(dn_op *op, dn_value x, bool saturate) {
    enum { UNIT = 1 << 23, LEAST = UNIT / 2, MOST = 254 * UNIT, NOT_A_NUMBER = 255 };
    static const struct {
        int32_t carry;
        int32_t second; // the first bits to round above LEAST, which is subnormal and so breaks the pattern
    } MODES[] = {{UNIT - 1, LEAST + 1}, {0, UNIT}, {UNIT / 2, LEAST + LEAST / 2}};
    int mode = dn_attr_choice(op, "round_mode", "up down nearest");

    x = dn_abs(dn_cast(x, DN_FLOAT32));
    dn_value bits = dn_bitcast(x, DN_INT32);
    dn_value in_range = dn_clamp(bits, dn_like(bits, LEAST), dn_like(bits, MOST));
    dn_value exponent = dn_div(dn_plus(in_range, MODES[mode].carry), dn_like(bits, UNIT));
    exponent = dn_where(dn_less(bits, dn_like(bits, MODES[mode].second)), dn_like(bits, 0), exponent);
    dn_value lost = saturate ? dn_unary(DN_IS_NAN, x) : dn_not(dn_equal(bits, in_range));
    exponent = dn_where(lost, dn_like(bits, NOT_A_NUMBER), exponent);
    return dn_bitcast(dn_cast(exponent, DN_UINT8), DN_FLOAT8E8M0);
}

// The one in which the host writes or reads a type's numbers as text.
static dn_type textual_type(dn_type type) {
    if (type == DN_STRING || dn_type_bits(type) == 64) return type;
    return dn_is_float(type) || type == DN_BOOL ? DN_FLOAT32 : DN_INT64;
}

static dn_value convert_text(dn_op *op, dn_value x, dn_type type) {
    dn_value arguments[] = {dn_cast(x, textual_type(x->type)), dn_integer(op->g, textual_type(type), 0)};
    const dn_value *y =
        dn_compute_on_host(op, (dn_host_work){DN_NATIVELY(dn_cast_strings), 1, "Cast"}, 2, arguments);
    return y ? *y : &op->g->poison;
}

static dn_value convert(dn_op *op, dn_value x, dn_type type) {
    bool saturate = dn_attr_int(op, "saturate", 1);
    if ((x->type == DN_STRING) != (type == DN_STRING)) x = convert_text(op, x, type);
    if (x->type == type) return x;
    if (type == DN_FLOAT8E8M0) return to_power_of_two(op, x, saturate);
    if (saturate && dn_is_float(type) && dn_type_bits(type) == 8) return dn_saturate(dn_as_real(x), type);
    return dn_cast_rounded(x, type);
}

// Before opset 6 the type is given by name.
static dn_type target_type(dn_op *op) {
    const dn_attribute *to = dn_attr(op, "to");
    if (dn_attr_int(op, "to", 0) == DN_STRING) return DN_STRING;
    if (!to || !to->strings.count) return dn_attr_type(op, "to", DN_UNDEFINED);
    static const uint8_t TYPES[] = {DN_FLOAT32, DN_FLOAT64, DN_FLOAT16, DN_BOOL,   DN_INT8,   DN_INT16,
                                    DN_INT32,   DN_INT64,   DN_UINT8,   DN_UINT16, DN_UINT32, DN_UINT64};
    return TYPES[dn_attr_choice(
        op, "to", "FLOAT DOUBLE FLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64")];
}

static void cast(dn_op *op) {
    op->out[0] = convert(op, op->in[0], target_type(op));
}

static void cast_like(dn_op *op) {
    op->out[0] = convert(op, op->in[0], op->in[1]->type);
}

static void bit_cast(dn_op *op) {
    op->out[0] = dn_bitcast(op->in[0], target_type(op));
}

static int check_target(dn_op *op) {
    return (int)target_type(op);
}

DN_FAMILY(cast) = {
    {"BitCast", 26, 1, 1, bit_cast, .check = check_target},
    {"Cast", 1, 1, 1, cast, .check = check_target},
    {"CastLike", 15, 2, 2, cast_like},
    {0},
};
