// The inner loops of attention, on one head.
#ifndef DN_CPU_MICROKERNELS_HEADS_H
#define DN_CPU_MICROKERNELS_HEADS_H

#include <stddef.h>

// `count` vectors of `size` floats, each `stride` after the last. The size is a multiple of DN_LANES.
typedef struct dn_vectors {
    const float *first;
    ptrdiff_t stride;
    size_t count, size;
} dn_vectors;

// scores[i] = query . keys[i]. It may write up to three scores more.
void dn_score_keys(float *scores, const float *query, dn_vectors keys);

// out += the sum of weights[i] * values[i]
void dn_mix_values(float *out, const float *weights, dn_vectors values);

// Replaces each score by exp(score - the largest), and returns their sum, which is 0 if every score is minus
// infinity. It fills the last vector.
float dn_exponentiate(float *scores, size_t count);

// It fills the last vector.
void dn_scale_row(float *row, size_t count, float factor);

#endif
