// The general case of every scalar operation: widen to double or int64, apply the table's column, narrow.
#include "cpu/microkernels/strips.h"

#include <math.h>
#include <string.h>

#include "base/error.h"

enum { BATCH = 256 };

// There are many of these loops, so they are kept short.
#ifdef __clang__
#define EACH(statement)                                                                                      \
    _Pragma("clang loop vectorize(disable) unroll(disable)") for (size_t i = 0; i < count; i++)(statement)
#else
#define EACH(statement)                                                                                      \
    for (size_t i = 0; i < count; i++) (statement)
#endif

void dn_widen_strip(dn_type type, dn_number *out, const void *strip, size_t count) {
    switch (dn_compute_type(type)) {
    case DN_FLOAT32:
        for (size_t i = 0; i < count; i++) out[i].real = ((const float *)strip)[i];
        break;
    case DN_INT32:
        for (size_t i = 0; i < count; i++) out[i].integer = ((const int32_t *)strip)[i];
        break;
    default: memcpy(out, strip, count * sizeof *out);
    }
}

// As dn_wrap_integer, with the type looked up once.
static void narrow_integers(dn_type type, int32_t *strip, const dn_number *numbers, size_t count) {
    if (type == DN_BOOL) {
        EACH(strip[i] = numbers[i].integer != 0);
        return;
    }
    uint32_t mask = UINT32_MAX >> (32 - dn_type_bits(type)), sign = dn_is_signed(type) ? mask / 2 + 1 : 0;
    EACH(strip[i] = (int32_t)((((uint32_t)numbers[i].integer & mask) ^ sign) - sign));
}

void dn_narrow_strip(dn_type type, void *strip, const dn_number *numbers, size_t count) {
    switch (dn_compute_type(type)) {
    case DN_FLOAT32:
        for (size_t i = 0; i < count; i++) ((float *)strip)[i] = (float)numbers[i].real;
        break;
    case DN_INT32: narrow_integers(type, strip, numbers, count); break;
    default:
        memcpy(strip, numbers, count * sizeof *numbers);
        for (size_t i = 0; type == DN_UINT32 && i < count; i++) ((int64_t *)strip)[i] &= UINT32_MAX;
    }
}

static bool below(int64_t a, int64_t b, bool is_unsigned) {
    return is_unsigned ? (uint64_t)a < (uint64_t)b : a < b;
}

static uint64_t quotient(int64_t a, int64_t b, bool is_unsigned) {
    if (b == 0) return 0;
    if (is_unsigned) return (uint64_t)a / (uint64_t)b;
    return b == -1 ? 0 - (uint64_t)a : (uint64_t)(a / b);
}

static uint64_t power(int64_t base, int64_t exponent, bool is_unsigned) {
    if (exponent < 0 && !is_unsigned && base != 1 && base != -1) return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        if (bits & 1) result *= square;
    return result;
}

static void apply_reals(dn_scalar_op op, dn_number *out, const dn_number *as, const dn_number *bs,
                        size_t count) {
    double a, b;
#define EACH_PAIR(statement) EACH((a = as[i].real, b = bs[i].real, statement))
    switch (op) {
#define X(name, arity, on_reals, ...)                                                                        \
    case DN_##name: EACH_PAIR(out[i].real = on_reals); break;
        DN_NUMERIC_OPS(X)
        DN_REAL_OPS(X)
#undef X
#define X(name, arity, on_reals, ...)                                                                        \
    case DN_##name: EACH_PAIR(out[i].integer = on_reals); break;
        DN_TEST_OPS(X)
#undef X
    default: EACH(out[i] = bs[i]);
    }
}

static void apply_integers(dn_scalar_op op, bool is_unsigned, dn_number *out, const dn_number *as,
                           const dn_number *bs, size_t count) {
    int64_t a, b;
    uint64_t ua, ub;
    switch (op) {
#define X(name, arity, on_reals, on_integers, ...)                                                           \
    case DN_##name:                                                                                          \
        EACH((a = as[i].integer, b = bs[i].integer, ua = (uint64_t)a, ub = (uint64_t)b,                      \
              out[i].integer = (int64_t)(on_integers)));                                                     \
        break;
        DN_NUMERIC_OPS(X)
        DN_TEST_OPS(X)
        DN_BIT_OPS(X)
#undef X
    default: EACH(out[i] = bs[i]);
    }
}

void dn_apply_numbers(dn_scalar_op op, dn_type type, dn_number *out, const dn_number *a, const dn_number *b,
                      size_t count) {
    if (dn_is_float(type))
        apply_reals(op, out, a, b, count);
    else
        apply_integers(op, type == DN_UINT64, out, a, b, count);
}

static int64_t saturate(double value, dn_type type) {
    if (isnan(value)) return 0;
    if (type == DN_UINT64 && value >= 0x1p63) return value < 0x1p64 ? (int64_t)(uint64_t)value : -1;
    if (type == DN_INT32) return (int64_t)DN_MAX(DN_MIN(value, INT32_MAX), INT32_MIN);
    if (type == DN_UINT64 && value < 0) return 0;
    return value >= 0x1p63 ? INT64_MAX : value > -0x1p63 ? (int64_t)value : INT64_MIN;
}

static dn_number stored_as(dn_type written, dn_type read, dn_number number) {
    dn_number cell = {0};
    dn_write_element(written, &cell, 0, number);
    return dn_read_element(read, &cell, 0);
}

static void cast(dn_type from, dn_type to, dn_number *out, const dn_number *in, size_t count) {
    bool is_real = dn_is_float(from), is_unsigned = from == DN_UINT64;
    dn_type saturated = dn_compute_type(to);
    if (is_real == dn_is_float(to))
        EACH(out[i] = in[i]);
    else if (is_real)
        EACH(out[i].integer = to == DN_BOOL ? in[i].real != 0 : saturate(in[i].real, saturated));
    else if (to == DN_FLOAT32) // in one rounding
        EACH(out[i].real = is_unsigned ? (float)(uint64_t)in[i].integer : (float)in[i].integer);
    else
        EACH(out[i].real = is_unsigned ? (double)(uint64_t)in[i].integer : (double)in[i].integer);
    bool rounds = dn_is_float(to) && dn_type_size(to) < 4 && (is_real || !dn_is_half(to));
    if (rounds) EACH(out[i] = stored_as(to, to, out[i]));
}

static const void *after(const void *strip, dn_type type, size_t count) {
    return (const uint8_t *)strip + count * dn_type_size(dn_compute_type(type));
}

// A strip of such a type is dn_numbers as it stands.
static bool is_wide(dn_type type) {
    return dn_type_size(dn_compute_type(type)) == sizeof(dn_number);
}

static const dn_number *numbers_of(dn_type type, const void *strip, size_t first, size_t count,
                                   dn_number *room) {
    if (is_wide(type)) return (const dn_number *)strip + first;
    dn_widen_strip(type, room, after(strip, type, first), count);
    return room;
}

void dn_apply(dn_operation o, void *out, const void *a, const void *b, const void *c, size_t count) {
    if (dn_apply_vectors(o, out, a, b, c, count)) return;
    if (o.op == DN_SELECT) {
        for (size_t i = 0; i < count; i++)
            memcpy((dn_number *)out + i, (const dn_number *)(((const int32_t *)a)[i] ? b : c) + i,
                   sizeof(dn_number));
        return;
    }
    dn_number first[BATCH], second[BATCH];
    bool writes_numbers = is_wide(o.result_type) && o.result_type != DN_UINT32;
    for (size_t done = 0; done < count; done += BATCH) {
        size_t n = DN_MIN(count - done, BATCH);
        const dn_number *as = numbers_of(o.operand_type, a, done, n, first);
        const dn_number *bs = b ? numbers_of(o.operand_type, b, done, n, second) : as;
        dn_number *results = writes_numbers ? (dn_number *)out + done : first;
        if (o.op == DN_CAST)
            cast(o.operand_type, o.result_type, results, as, n);
        else if (o.op == DN_BITCAST)
            for (size_t i = 0; i < n; i++) results[i] = stored_as(o.operand_type, o.result_type, as[i]);
        else
            dn_apply_numbers(o.op, o.operand_type, results, as, bs, n);
        if (!writes_numbers)
            dn_narrow_strip(o.result_type, (void *)after(out, o.result_type, done), first, n);
    }
}

void dn_reduce_rows(dn_scalar_op op, dn_type type, void *out, const void *strip, size_t rows,
                    size_t columns) {
    if (dn_reduce_vectors(op, type, out, strip, rows, columns)) return;
    dn_number totals[BATCH], next[BATCH];
    for (size_t row = 0; row < rows; row++) {
        size_t width = DN_MIN(columns, BATCH);
        dn_widen_strip(type, totals, after(strip, type, row * columns), width);
        for (size_t done = width; done < columns; done += BATCH) {
            size_t n = DN_MIN(columns - done, BATCH);
            dn_widen_strip(type, next, after(strip, type, row * columns + done), n);
            dn_apply_numbers(op, type, totals, totals, next, n);
        }
        for (; width > 1; width -= width / 2)
            dn_apply_numbers(op, type, totals, totals, totals + width - width / 2, width / 2);
        dn_narrow_strip(type, (void *)after(out, type, row), totals, 1);
    }
}
