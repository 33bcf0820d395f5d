// exp, erf and tanh on vectors, each within 4e-7 (relative) of the true value. NaN stays NaN. The
// coefficients are minimax fits of the relative error over the stated ranges.
#ifndef DN_CPU_KERNELS_FUNCTIONS_H
#define DN_CPU_KERNELS_FUNCTIONS_H

#include "cpu/simd.h"

#define VPOLYNOMIAL(x, coefficients) vpolynomial(x, coefficients, sizeof(coefficients) / sizeof(float))

// Highest power first.
DN_INLINE vfloat vpolynomial(vfloat x, const float *coefficients, int count) {
    vfloat sum = vsplat(coefficients[0]);
    for (int i = 1; i < count; i++) sum = vmadd(sum, x, vsplat(coefficients[i]));
    return sum;
}

DN_INLINE vfloat vlimit(vfloat x, float bound) {
    return vat_most(vat_least(x, vsplat(-bound)), vsplat(bound));
}

// e^x = 2^n e^r with |r| <= ln 2 / 2. Results too small for a normal float are 0.
DN_INLINE vfloat vexp(vfloat x) {
    static const float series[] = {0.00139336803F, 0.00836318609F, 0.0416664645F, 0.166665769F, 0.5F, 1, 1};
    const float to_whole = 0x1.8p23F; // adding it leaves the nearest whole number in the low bits
    vfloat shifted = vmadd(x, vsplat(1.44269504F), vsplat(to_whole)), n = shifted - to_whole;
    vfloat r = vmadd(n, vsplat(2.12194440e-4F), vmadd(n, vsplat(-0.693359375F), x));
    vfloat y = (vfloat)((vbits)VPOLYNOMIAL(r, series) + ((vbits)shifted << 23));
    y = (vfloat)((vint)y & (x > -87.33F));
    return vselect(x <= 88.7228F, y, x + INFINITY);
}

DN_INLINE vfloat vsigmoid(vfloat x) {
    return 1 / (1 + vexp(-x));
}

// These two are x P(x^2) / Q(x^2) up to where the float result is 1, and exactly 1 beyond: GELU multiplies
// 1 + erf by a large x.
#define VSATURATING(x, bound, above, below)                                                                  \
    vselect(vabs(x) > (bound), vlimit(x, 1),                                                                 \
            vlimit((x) * VPOLYNOMIAL((x) * (x), above) / VPOLYNOMIAL((x) * (x), below), 1))

DN_INLINE vfloat verf(vfloat x) {
    static const float above[] = {2.0460202e-06F, 0.000284845126F, 0.0037726094F,
                                  0.0527694821F,  0.190595105F,    1.12837911F};
    static const float below[] = {3.80477832e-05F, 0.00116387266F, 0.014983316F,
                                  0.114183284F,    0.502243221F,   1};
    return VSATURATING(x, 3.925F, above, below);
}

DN_INLINE vfloat vtanh(vfloat x) {
    static const float above[] = {1.33190552e-08F, 2.05834676e-05F, 0.00349403359F, 0.133797169F, 1};
    static const float below[] = {7.76201205e-07F, 0.000328309136F, 0.0258710701F, 0.467130333F, 1};
    return VSATURATING(x, 9.02F, above, below);
}

#endif
