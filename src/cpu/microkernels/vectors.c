// Strips of 32-bit elements, a vector at a time.
#include "cpu/microkernels/functions.h"
#include "cpu/microkernels/halves.h"
#include "cpu/microkernels/strips.h"

// In the formula, A, B and C are the operands' next vectors as floats, and P and Q as integers.
#define NEXT(operand) vload_first((const float *)(operand) + i, (ptrdiff_t)(count - i))
#define A NEXT(a)
#define B NEXT(b)
#define C NEXT(c)
#define P ((vint)A)
#define Q ((vint)B)
#define EACH(formula)                                                                                        \
    for (size_t i = 0; i < count; i += DN_LANES) vstore((float *)out + i, (vfloat)(formula));                \
    return true

DN_INLINE vfloat vfloor(vfloat x) {
    vfloat nearest = vround(x);
    return vselect(nearest > x, nearest - 1, nearest);
}

DN_INLINE vint vtruncate(vfloat x) {
#ifdef DN_WASM_SIMD
    return (vint)wasm_i32x4_trunc_sat_f32x4((v128_t)x);
#else
    vint fits = vabs(x) < 0x1p31F;
    vint ends = ((x > 0) & INT32_MAX) | ((x < 0) & INT32_MIN);
    return __builtin_convertvector(vselect(fits, x, vsplat(0)), vint) | (~fits & ends);
#endif
}

static bool are_within(const float *values, size_t count, float bound) {
    int outside = 0;
    for (size_t i = 0; i < count; i++) outside |= fabsf(values[i]) > bound;
    return !outside;
}

static bool apply_floats(dn_scalar_op op, void *out, const void *a, const void *b, size_t count) {
    switch (op) {
    case DN_NEG: EACH(-A);
    case DN_ABS: EACH(vabs(A));
    case DN_ADD: EACH(A + B);
    case DN_SUB: EACH(A - B);
    case DN_MUL: EACH(A * B);
    case DN_DIV: EACH(A / B);
    case DN_POW: EACH(vpow(A, B));
    case DN_MIN: EACH(vmin(A, B));
    case DN_MAX: EACH(vmax(A, B));
    case DN_IS_NAN: EACH(vis_nan(A) & 1);
    case DN_EQUAL: EACH((A == B) & 1);
    case DN_LESS: EACH((A < B) & 1);
    case DN_LESS_EQUAL: EACH((A <= B) & 1);
    case DN_FLOOR: EACH(vfloor(A));
    case DN_CEIL: EACH(-vfloor(-A));
    case DN_ROUND: EACH(vround(A));
    case DN_SQRT: EACH(vsqrt(A));
    case DN_EXP: EACH(vexp(A));
    case DN_EXPM1: EACH(vexpm1(A));
    case DN_LOG: EACH(vlog(A));
    case DN_LOG1P: EACH(vlog1p(A));
    case DN_SIN:
    case DN_COS:
        if (!are_within(a, count, VSIN_RANGE)) return false;
        EACH(vsin(A, op == DN_COS));
    case DN_TAN:
        if (!are_within(a, count, VSIN_RANGE)) return false;
        EACH(vsin(A, 0) / vsin(A, 1));
    case DN_ACOSH:
        if (!are_within(a, count, 0x1p126F)) return false;
        EACH(vlog1p(A - 1 + vsqrt(A - 1) * vsqrt(A + 1)));
    case DN_SIGMOID: EACH(vsigmoid(A));
    case DN_TANH: EACH(vtanh(A));
    case DN_ERF: EACH(verf(A));
    default: return false;
    }
}

// `spare` is how many of the 32 bits the type does not use.
DN_INLINE vint vwrap(vbits x, int spare, bool is_signed) {
    return is_signed ? (vint)(x << spare) >> spare : (vint)(x << spare >> spare);
}

static bool apply_integers(dn_scalar_op op, dn_type type, void *out, const void *a, const void *b,
                           size_t count) {
    int spare = 32 - dn_type_bits(type);
    bool is_signed = dn_is_signed(type);
    if (type == DN_BOOL && (op == DN_ADD || op == DN_SUB)) return false;
    switch (op) {
    case DN_ADD: EACH(vwrap((vbits)A + (vbits)B, spare, is_signed));
    case DN_SUB: EACH(vwrap((vbits)A - (vbits)B, spare, is_signed));
    case DN_MUL: EACH(vwrap((vbits)A * (vbits)B, spare, is_signed));
    case DN_MIN: EACH(vselect(P < Q, A, B));
    case DN_MAX: EACH(vselect(P < Q, B, A));
    case DN_EQUAL: EACH((P == Q) & 1);
    case DN_LESS: EACH((P < Q) & 1);
    case DN_LESS_EQUAL: EACH((P <= Q) & 1);
    case DN_AND: EACH(P & Q);
    case DN_OR: EACH(P | Q);
    case DN_XOR: EACH(P ^ Q);
    default: return false;
    }
}

static bool cast(dn_type from, dn_type to, void *out, const void *a, size_t count) {
    int spare = 32 - dn_type_bits(to);
    bool is_signed = dn_is_signed(to), from_float = dn_is_float(from);
    if (to == DN_BOOL) {
        EACH((from_float ? A != 0 : P != 0) & 1);
    }
    if (!dn_is_float(to)) {
        EACH(vwrap((vbits)(from_float ? vtruncate(A) : P), spare, is_signed));
    }
    if (to == DN_FLOAT16 && from_float) {
        EACH(vround_to_half(A));
    }
    if (to != DN_FLOAT32 && (from_float || !dn_is_half(to))) return false;
    EACH(from_float ? A : __builtin_convertvector(P, vfloat));
}

bool dn_apply_vectors(dn_operation o, void *out, const void *a, const void *b, const void *c, size_t count) {
    dn_type operands = dn_compute_type(o.operand_type);
    if (dn_type_size(operands) != 4 || dn_type_size(dn_compute_type(o.result_type)) != 4) return false;
    if (o.op == DN_SELECT) {
        EACH(vselect(P != 0, B, C));
    }
    if (o.op == DN_BITCAST && dn_type_size(o.result_type) == 4) {
        EACH(A);
    }
    if (o.op == DN_CAST) return cast(o.operand_type, o.result_type, out, a, count);
    if (operands == DN_FLOAT32) return apply_floats(o.op, out, a, b, count);
    return apply_integers(o.op, o.operand_type, out, a, b, count);
}

void dn_quantize_strip(dn_type type, void *out, const void *x, const void *scale, const void *zero_point,
                       size_t count) {
    vfloat low = vsplat(type == DN_INT8 ? -128 : 0), high = low + 255;
    for (size_t i = 0; i < count; i += DN_LANES) {
        vfloat steps = vround(scale ? NEXT(x) / NEXT(scale) : NEXT(x));
        steps = vclamp_above(vclamp_below(zero_point ? steps + NEXT(zero_point) : steps, low), high);
        vstore((float *)out + i, (vfloat)vtruncate(steps));
    }
}

void dn_dequantize_strip(void *out, const void *x, const void *scale, const void *zero_point, size_t count) {
    for (size_t i = 0; i < count; i += DN_LANES) {
        vbits steps = zero_point ? (vbits)NEXT(x) - (vbits)NEXT(zero_point) : (vbits)NEXT(x);
        vstore((float *)out + i, __builtin_convertvector((vint)steps, vfloat) * NEXT(scale));
    }
}

typedef vfloat combiner(vfloat a, vfloat b);
DN_INLINE vfloat add_floats(vfloat a, vfloat b) {
    return a + b;
}
DN_INLINE vfloat multiply_floats(vfloat a, vfloat b) {
    return a * b;
}
DN_INLINE vfloat add_integers(vfloat a, vfloat b) {
    return (vfloat)((vbits)a + (vbits)b);
}
DN_INLINE vfloat min_integers(vfloat a, vfloat b) {
    return vselect((vint)a < (vint)b, a, b);
}

// Two running totals, so that the latency of one hides the other's.
DN_INLINE bool reduce(combiner *combine, vfloat identity, float *out, const float *strip, size_t rows,
                      size_t columns) {
    vint in_tail = vlane_numbers() < (int32_t)(columns % DN_LANES);
    for (size_t row = 0; row < rows; row++, strip += columns) {
        vfloat even = identity, odd = identity;
        size_t i = 0;
        for (; i + 2 * DN_LANES <= columns; i += 2 * DN_LANES) {
            even = combine(even, vload(strip + i));
            odd = combine(odd, vload(strip + i + DN_LANES));
        }
        for (; i + DN_LANES <= columns; i += DN_LANES) even = combine(even, vload(strip + i));
        vfloat tail = vselect(in_tail, vload_first(strip + i, (ptrdiff_t)(columns - i)), identity);
        vfloat total = combine(even, combine(odd, tail)), all = total;
        for (int lane = 1; lane < DN_LANES; lane++) all = combine(all, vsplat(total[lane]));
        out[row] = all[0];
    }
    return true;
}

bool dn_reduce_vectors(dn_scalar_op op, dn_type type, void *out, const void *strip, size_t rows,
                       size_t columns) {
    if (dn_compute_type(type) == DN_FLOAT32) {
        if (op == DN_ADD) return reduce(add_floats, vsplat(0), out, strip, rows, columns);
        if (op == DN_MUL) return reduce(multiply_floats, vsplat(1), out, strip, rows, columns);
        if (op == DN_MAX) return reduce(vmax, vsplat(-INFINITY), out, strip, rows, columns);
        if (op == DN_MIN) return reduce(vmin, vsplat(INFINITY), out, strip, rows, columns);
    } else if (type == DN_INT32) {
        if (op == DN_ADD) return reduce(add_integers, vsplat(0), out, strip, rows, columns);
        if (op == DN_MIN)
            return reduce(min_integers, (vfloat)((vint){0} + INT32_MAX), out, strip, rows, columns);
    }
    return false;
}
