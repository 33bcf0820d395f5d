// Linear attention as one primitive, so that a kernel takes a whole prompt and keeps the state near at hand.
// A head's state S is [key size, value size], and each token does this:
//
//     S = diag(decay) S
//     u = v, or by the delta rule, rate * (v - k S)
//     S = S + k^T u
//     y = q S
#ifndef DN_GRAPH_LINEAR_ATTENTION_H
#define DN_GRAPH_LINEAR_ATTENTION_H

#include "graph/formulas.h"

// The primitive's inputs are float32 or halves, and all have the same `heads...`. Its result is float32
// [tokens + key size, heads..., value size]: each token's y, and then the last state.
enum {
    DN_LINEAR_QUERIES, // [tokens, heads..., key size]
    DN_LINEAR_KEYS,    // likewise
    DN_LINEAR_VALUES,  // [tokens, heads..., value size]
    DN_LINEAR_STATE,   // [key size, heads..., value size]
    DN_LINEAR_DECAYS,  // as the keys
    DN_LINEAR_RATES,   // [tokens, heads..., 1]. Only the delta rule has them.
    DN_LINEAR_INPUTS
};

// Takes whole queries, and other inputs that broadcast; NULL is a state of zeros, or no decay. It gives y as
// [tokens, heads..., value size], and replaces the state. Where the graph's back end has no kernel, it is a
// loop over the tokens.
dn_value dn_attend_linearly(dn_value *inputs);

#endif
