// The inner loop of linear attention.
#ifndef DN_CPU_MICROKERNELS_STATES_H
#define DN_CPU_MICROKERNELS_STATES_H

#include "cpu/microkernels/simd.h"

// A state is cut into panels of [key size][DN_STATE_PANEL]. Its columns do not affect each other.
#define DN_STATE_PANEL ((size_t)4 * DN_LANES)

typedef struct dn_token {
    size_t key_size;
    const float *query, *key, *decay; // [key size]
    const float *rate;                // one number, or NULL without the delta rule
    float *value;                     // a panel's columns, which y replaces
} dn_token;

void dn_advance_state(float *panel, const dn_token *token);

#endif
