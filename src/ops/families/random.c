// The random operators. Each number is a hash of its position and a key, so all back ends draw the same.
#include "ops/operands.h"

static dn_value xor_shift(dn_value x, int places) {
    return dn_binary(DN_XOR, x, dn_binary(DN_SHIFT_DOWN, x, dn_like(x, places)));
}

// A permutation of uint32 in which each bit affects all, with the constants of MurmurHash3's finaliser.
static dn_value scramble(dn_value x) {
    x = dn_times(xor_shift(x, 16), 0x85ebca6b);
    x = dn_times(xor_shift(x, 13), 0xc2b2ae35);
    return xor_shift(x, 16);
}

// float32, uniform in [0, 1). Each `stream` gives the node an independent set.
static dn_value fractions(dn_op *op, dn_shape shape, int stream) {
    // Dropout's seed is an integer, and the others' a float.
    const dn_attribute *seed = dn_attr(op, "seed");
    uint32_t salt = dn_hash(0, &stream, sizeof stream);
    if (seed && seed->ints.count) salt = dn_hash(salt, seed->ints.items, sizeof(int64_t));
    if (seed && seed->floats.count) salt = dn_hash(salt, seed->floats.items, sizeof(float));

    dn_value key = dn_bitcast(dn_random_key(op), DN_UINT64);
    dn_value low = scramble(dn_plus(dn_cast(key, DN_UINT32), salt));
    dn_value high = dn_cast(dn_binary(DN_SHIFT_DOWN, key, dn_like(key, 32)), DN_UINT32);
    dn_value position = dn_cast(dn_iota(op->g, dn_shape_count(&shape)), DN_UINT32);
    dn_value bits = scramble(dn_binary(DN_XOR, scramble(dn_add(position, low)), scramble(dn_add(high, low))));
    dn_value top = dn_binary(DN_SHIFT_DOWN, bits, dn_like(bits, 8));
    return dn_reshape(dn_times(dn_cast(top, DN_FLOAT32), 0x1p-24), shape);
}

enum { UNIFORM, NORMAL };

// Box and Muller's transform.
static dn_value standard_normal(dn_op *op, dn_shape shape) {
    dn_value radius = dn_sqrt(dn_times(dn_unary(DN_LOG1P, dn_neg(fractions(op, shape, 0))), -2));
    dn_value angle = dn_times(dn_plus(fractions(op, shape, 1), -0.5), 6.283185307179586);
    return dn_mul(radius, dn_unary(DN_COS, angle));
}

static void random_values(dn_op *op) {
    dn_value like = op->input_count ? op->in[0] : NULL;
    dn_ints sizes = dn_attr_ints(op, "shape");
    dn_shape shape = like ? like->shape : dn_shape_of_sizes(sizes.count, sizes.at);
    dn_type type = dn_attr_type(op, "dtype", like ? like->type : DN_FLOAT32);
    dn_expand(dn_real(op->g, type, 0), shape); // checks the shape
    if (dn_op_failed(op) || !dn_expect(op, dn_is_float(type), "cannot draw %s", dn_type_name(type))) return;

    bool normal = op->variant == NORMAL;
    double offset = dn_attr_real(op, normal ? "mean" : "low", 0);
    double scale = normal ? dn_attr_real(op, "scale", 1) : dn_attr_real(op, "high", 1) - offset;
    dn_value y = normal ? standard_normal(op, shape) : fractions(op, shape, 0);
    op->out[0] = dn_cast(dn_plus(dn_times(dn_cast(y, dn_compute_type(type)), scale), offset), type);
}

static void bernoulli(dn_op *op) {
    dn_value chance = dn_widen(op->in[0]);
    dn_value draw = dn_cast(fractions(op, chance->shape, 0), chance->type);
    op->out[0] = dn_cast(dn_less(draw, chance), dn_attr_type(op, "dtype", op->in[0]->type));
}

// A draw's class is the number of running totals that it has reached.
static void multinomial(dn_op *op) {
    dn_value logits = dn_widen(op->in[0]); // [batch, classes]
    int64_t samples = dn_attr_int(op, "sample_size", 1);
    if (!dn_expect_rank(op, "input", logits, 2, 2) ||
        !dn_expect(op, samples > 0 && samples <= INT32_MAX, "sample_size is %lld", (long long)samples))
        return;
    dn_value totals = dn_unsqueeze(dn_scan(DN_ADD, dn_softmax(logits, dn_axis_bit(1)), 1), dn_axis_bit(1));
    dn_value draws = fractions(op, DN_SHAPE(dn_size(logits, 0), dn_fixed(samples), dn_fixed(1)), 0);
    draws = dn_mul(dn_cast(draws, logits->type), dn_reduce(DN_MAX, totals, dn_axis_bit(2)));
    dn_value classes = dn_sum(dn_cast(dn_less_equal(totals, draws), DN_INT32), dn_axis_bit(2));
    op->out[0] = dn_cast(dn_squeeze(classes, dn_axis_bit(2)), dn_attr_type(op, "dtype", DN_INT32));
}

static void dropout(dn_op *op) {
    dn_value x = op->in[0], kept = dn_expand(dn_integer(op->g, DN_BOOL, 1), x->shape);
    if (dn_read_int(op, op->in[2], 0)) {
        x = dn_widen(x);
        dn_value ratio = op->in[1] ? dn_cast(dn_single(op, "ratio", op->in[1]), x->type) : dn_like(x, 0.5);
        kept = dn_less_equal(ratio, dn_cast(fractions(op, x->shape, 0), x->type));
        x = dn_where(kept, dn_div(x, dn_sub(dn_like(x, 1), ratio)), dn_like(x, 0));
    }
    dn_give(op, x);
    op->out[1] = op->opset < 10 ? dn_cast(kept, op->in[0]->type) : kept;
}

DN_FAMILY(random) = {
    {"Bernoulli", 15, 1, 1, bernoulli, .flags = DN_RANDOM, .check = dn_check_type_attributes},
    {"Dropout", 1, 1, 3, dropout, .flags = DN_RANDOM},
    {"Multinomial", 7, 1, 1, multinomial, .flags = DN_RANDOM, .check = dn_check_type_attributes},
    {"RandomNormal", 1, 0, 0, random_values, NORMAL, DN_RANDOM, .check = dn_check_type_attributes},
    {"RandomNormalLike", 1, 1, 1, random_values, NORMAL, DN_RANDOM, .check = dn_check_type_attributes},
    {"RandomUniform", 1, 0, 0, random_values, UNIFORM, DN_RANDOM, .check = dn_check_type_attributes},
    {"RandomUniformLike", 1, 1, 1, random_values, UNIFORM, DN_RANDOM, .check = dn_check_type_attributes},
    {0},
};
