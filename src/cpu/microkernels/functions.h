// Elementary functions on vectors, each within a few units in the last place. NaN stays NaN. The coefficients
// are minimax fits or the first terms of a series.
#ifndef DN_CPU_MICROKERNELS_FUNCTIONS_H
#define DN_CPU_MICROKERNELS_FUNCTIONS_H

#include "cpu/microkernels/simd.h"

#define VPOLYNOMIAL(x, coefficients) vpolynomial(x, coefficients, sizeof(coefficients) / sizeof(float))

// Highest power first.
DN_INLINE vfloat vpolynomial(vfloat x, const float *coefficients, int count) {
    vfloat sum = vsplat_stored(coefficients);
    for (int i = 1; i < count; i++) sum = vmadd(sum, x, vsplat_stored(coefficients + i));
    return sum;
}

// (e^r - 1) / r, for |r| <= ln 2 / 2
DN_INLINE vfloat vexp_slope(vfloat r) {
    static const float series[] = {0.00139336803F, 0.00836318609F, 0.0416664645F, 0.166665769F, 0.5F, 1};
    return VPOLYNOMIAL(r, series);
}

// The r of e^x = 2^n e^r, where |r| <= ln 2 / 2
DN_INLINE vfloat vexp_rest(vfloat x, vfloat n) {
    return vmadd(n, VCONSTANT(2.12194440e-4F), vmadd(n, VCONSTANT(-0.693359375F), x));
}

DN_INLINE vfloat vexp_in_range(vfloat x) {
    vfloat to_whole = VCONSTANT(DN_TO_WHOLE), shifted = vmadd(x, VCONSTANT(1.44269504F), to_whole);
    vfloat r = vexp_rest(x, shifted - to_whole);
    return (vfloat)((vbits)vmadd(vexp_slope(r), r, VCONSTANT(1)) + ((vbits)shifted << 23));
}

// Results too small for a normal float are 0.
DN_INLINE vfloat vexp(vfloat x) {
    vfloat y = (vfloat)((vint)vexp_in_range(x) & (x > VCONSTANT(-87.33F)));
    return vselect(x <= VCONSTANT(88.7228F), y, x + VCONSTANT(INFINITY));
}

// The same for x <= 0 or NaN, in fewer steps. At the bound the power of two has an exponent of 0, and so is
// 0.
DN_INLINE vfloat vexp_below_zero(vfloat x) {
    x = vclamp_below(x, VCONSTANT(-88));
    vfloat to_biased = VCONSTANT(DN_TO_WHOLE + 127), shifted = vmadd(x, VCONSTANT(1.44269504F), to_biased);
    vfloat r = vexp_rest(x, shifted - to_biased), power = (vfloat)((vbits)shifted << 23);
    return vmadd(vexp_slope(r), r, VCONSTANT(1)) * power;
}

DN_INLINE vfloat vsigmoid(vfloat x) {
    vfloat one = VCONSTANT(1);
    return one / (one + vexp(-x));
}

DN_INLINE vfloat vexpm1(vfloat x) {
    return vselect(vabs(x) < 0.346F, x * vexp_slope(x), vexp(x) - 1);
}

// The m of x = 2^n m, which lies between the roots of 1/2 and 2. x is positive and normal.
DN_INLINE vfloat vsignificand(vfloat x, vint *n) {
    const uint32_t root_half = 0x3f3504f3;
    vbits bits = (vbits)x - root_half;
    *n = (vint)bits >> 23;
    return (vfloat)((bits & 0x7fffff) + root_half);
}

// log m = 2 atanh(s) for s = (m - 1) / (m + 1).
DN_INLINE vfloat vlog(vfloat x) {
    static const float series[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    vint is_tiny = x < 0x1p-126F, exponent;
    vfloat m = vsignificand(vselect(is_tiny, x * 0x1p24F, x), &exponent), s = (m - 1) / (m + 1);
    vfloat n = __builtin_convertvector(exponent - (is_tiny & 24), vfloat);
    vfloat y = vmadd(n, vsplat(0.693147181F), s * VPOLYNOMIAL(s * s, series));
    vfloat special = vselect(x == 0, vsplat(-INFINITY), vselect(x > 0, x, vsplat(NAN)));
    return vselect((x > 0) & (x < INFINITY), y, special);
}

// The same series and the exponential's, in doubles, so that a power which a float can hold is exact. The C
// library takes the lanes in which x or the result is not positive and normal.
DN_INLINE vfloat vpow(vfloat x, vfloat y) {
    typedef double vdouble __attribute__((vector_size(8 * DN_LANES)));
    static const volatile double logarithm[] = {2. / 13, 2. / 11, 2. / 9, 2. / 7, 2. / 5, 2. / 3, 2};
    static const volatile double exponential[] = {1. / 362880, 1. / 40320, 1. / 5040, 1. / 720, 1. / 120,
                                                  1. / 24,     1. / 6,     1. / 2,    1,        1};
    const double log_2 = 0.6931471805599453;
    vint exponent;
    vdouble m = __builtin_convertvector(vsignificand(x, &exponent), vdouble), s = (m - 1) / (m + 1),
            sum = {0};
    EACH_ROW (i, sizeof logarithm / sizeof(double)) sum = sum * (s * s) + logarithm[i];
    vdouble t =
        (__builtin_convertvector(exponent, vdouble) * log_2 + s * sum) * __builtin_convertvector(y, vdouble);
    vfloat shifted = __builtin_convertvector(t, vfloat) * 1.44269504F + DN_TO_WHOLE,
           n = shifted - DN_TO_WHOLE;
    vdouble r = t - __builtin_convertvector(n, vdouble) * log_2;
    sum = (vdouble){0};
    EACH_ROW (i, sizeof exponential / sizeof(double)) sum = sum * r + exponential[i];
    vfloat power = (vfloat)((vbits) __builtin_convertvector(sum, vfloat) + ((vbits)shifted << 23));
    vint is_usual = (x >= 0x1p-126F) & (x < INFINITY) & (vabs(n) < 126);
    for (int lane = 0; lane < DN_LANES; lane++)
        if (!is_usual[lane]) power[lane] = (float)pow(x[lane], y[lane]);
    return power;
}

// The second factor undoes the rounding of 1 + x.
DN_INLINE vfloat vlog1p(vfloat x) {
    vfloat sum = 1 + x;
    return vselect((sum == 1) | (x == INFINITY), x, vlog(sum) * (x / (sum - 1)));
}

// sin(x + quarter_turns * pi / 2), for |x| <= VSIN_RANGE. Pi / 2 is taken away in parts whose multiples are
// exact.
#define VSIN_RANGE 8192.0F
DN_INLINE vfloat vsin(vfloat x, uint32_t quarter_turns) {
    static const float sine[] = {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1};
    static const float cosine[] = {1.0F / 40320, -1.0F / 720, 1.0F / 24, -1.0F / 2, 1};
    vfloat shifted = vmadd(x, vsplat(0.636619772F), vsplat(DN_TO_WHOLE)), n = shifted - DN_TO_WHOLE;
    vfloat r = x - n * 0x1.92p0F - n * 0x1.fb4p-12F - n * 0x1.444p-24F - n * 0x1.68c234p-39F;
    vbits quadrant = (vbits)shifted + quarter_turns;
    vfloat y = vselect((quadrant & 1) == 0, r * VPOLYNOMIAL(r * r, sine), VPOLYNOMIAL(r * r, cosine));
    return (vfloat)((vbits)y ^ (quadrant & 2) << 30);
}

// These two are x P(x^2) / Q(x^2) up to where the float result is 1, and exactly 1 beyond: GELU multiplies
// 1 + erf by a large x.
DN_INLINE vfloat vsaturating(vfloat x, vfloat bound, vfloat above, vfloat below) {
    vfloat y = vselect(vabs(x) > bound, x, x * above / below);
    return vclamp_above(vclamp_below(y, VCONSTANT(-1)), VCONSTANT(1));
}

DN_INLINE vfloat verf(vfloat x) {
    static const float above[] = {2.0460202e-06F, 0.000284845126F, 0.0037726094F,
                                  0.0527694821F,  0.190595105F,    1.12837911F};
    static const float below[] = {3.80477832e-05F, 0.00116387266F, 0.014983316F,
                                  0.114183284F,    0.502243221F,   1};
    return vsaturating(x, VCONSTANT(3.925F), VPOLYNOMIAL(x * x, above), VPOLYNOMIAL(x * x, below));
}

DN_INLINE vfloat vtanh(vfloat x) {
    static const float above[] = {1.33190552e-08F, 2.05834676e-05F, 0.00349403359F, 0.133797169F, 1};
    static const float below[] = {7.76201205e-07F, 0.000328309136F, 0.0258710701F, 0.467130333F, 1};
    return vsaturating(x, VCONSTANT(9.02F), VPOLYNOMIAL(x * x, above), VPOLYNOMIAL(x * x, below));
}

#endif
