#include "cpu/microkernels/states.h"

enum { VECTORS = DN_STATE_PANEL / DN_LANES };

// What the decayed state holds for the key is taken off the value.
DN_INLINE void apply_delta_rule(vfloat *update, const float *panel, const dn_token *t) {
    _Pragma("GCC unroll 1") for (size_t k = 0; k < t->key_size; k++, panel += DN_STATE_PANEL) {
        vfloat weight = vsplat(-t->key[k] * t->decay[k]);
        EACH_ROW (i, VECTORS) update[i] = vmadd(weight, vload(panel + i * DN_LANES), update[i]);
    }
    EACH_ROW (i, VECTORS) update[i] *= vsplat(*t->rate);
}

void dn_advance_state(float *panel, const dn_token *token) {
    const dn_token t = *token;
    vfloat update[VECTORS], y[VECTORS] = {{0}};
    EACH_ROW (i, VECTORS) update[i] = vload(t.value + i * DN_LANES);
    if (t.rate) apply_delta_rule(update, panel, &t);
    _Pragma("GCC unroll 1") for (size_t k = 0; k < t.key_size; k++, panel += DN_STATE_PANEL) {
        vfloat query = vsplat(t.query[k]), key = vsplat(t.key[k]), decay = vsplat(t.decay[k]);
        EACH_ROW (i, VECTORS) {
            vfloat state = vmadd(key, update[i], decay * vload(panel + i * DN_LANES));
            vstore(panel + i * DN_LANES, state);
            y[i] = vmadd(query, state, y[i]);
        }
    }
    EACH_ROW (i, VECTORS) vstore(t.value + i * DN_LANES, y[i]);
}
