#include "cpu/microkernels/heads.h"

#include "cpu/microkernels/functions.h"

// Enough separate sums to hide the time that an addition takes.
enum { KEYS = 4, WIDE = 8 };

void dn_score_keys(float *scores, const float *query, dn_vectors keys) {
    for (size_t at = 0; at < keys.count; at += KEYS) {
        const float *rows[KEYS];
        vfloat sums[KEYS];
        EACH_ROW (i, KEYS) {
            rows[i] = keys.first + (ptrdiff_t)(at + i < keys.count ? at + i : at) * keys.stride;
            sums[i] = vsplat(0);
        }
        _Pragma("GCC unroll 1") for (size_t k = 0; k < keys.size; k += DN_LANES) {
            vfloat q = vload(query + k);
            EACH_ROW (i, KEYS) sums[i] = vmadd(q, vload(rows[i] + k), sums[i]);
        }
        EACH_ROW (i, KEYS) scores[at + i] = vadd_lanes(sums[i]);
    }
}

DN_INLINE void mix(float *out, const float *weights, dn_vectors values, size_t column, size_t width) {
    vfloat sums[WIDE];
    EACH_ROW (i, width) sums[i] = vload(out + column + i * DN_LANES);
    _Pragma("GCC unroll 1") for (size_t at = 0; at < values.count; at++) {
        const float *row = values.first + (ptrdiff_t)at * values.stride + column;
        vfloat weight = vsplat(weights[at]);
        EACH_ROW (i, width) sums[i] = vmadd(weight, vload(row + i * DN_LANES), sums[i]);
    }
    EACH_ROW (i, width) vstore(out + column + i * DN_LANES, sums[i]);
}

void dn_mix_values(float *out, const float *weights, dn_vectors values) {
    const size_t wide = (size_t)WIDE * DN_LANES;
    size_t column = 0;
    for (; column + wide <= values.size; column += wide) mix(out, weights, values, column, WIDE);
    for (; column < values.size; column += DN_LANES) mix(out, weights, values, column, 1);
}

// A NaN is passed over in finding the largest, and then spoils the sum, as it should.
float dn_exponentiate(float *scores, size_t count) {
    for (; count % DN_LANES; count++) scores[count] = -INFINITY;
    vfloat peaks = vsplat(-INFINITY), sums = vsplat(0);
    for (size_t i = 0; i < count; i += DN_LANES) peaks = vclamp_below(peaks, vload(scores + i));
    float peak = peaks[0];
    for (int i = 1; i < DN_LANES; i++) peak = peaks[i] > peak ? peaks[i] : peak;
    if (peak == -INFINITY) peak = 0;
    for (size_t i = 0; i < count; i += DN_LANES) {
        vfloat powers = vexp_below_zero(vload(scores + i) - peak);
        vstore(scores + i, powers);
        sums += powers;
    }
    return vadd_lanes(sums);
}

void dn_scale_row(float *row, size_t count, float factor) {
    for (size_t i = 0; i < count; i += DN_LANES) vstore(row + i, vload(row + i) * factor);
}
