// The formulas that lead from logits to a token, in the order of transformers: the bias, the penalties, the
// temperature, top-k, top-p and min-p.
#ifndef DN_GENERATE_SAMPLING_H
#define DN_GENERATE_SAMPLING_H

#include "graph/formulas.h"

// Zero takes the likeliest token, and in each member it means that the step is left out.
typedef struct dn_sampling {
    double temperature, top_p, min_p;
    double repetition_penalty;                  // of the prompt's tokens and those chosen
    double presence_penalty, frequency_penalty; // of those chosen
    dn_tensor *logit_bias;                      // float64 [count, 2]: a token, and what is added to its logit
    uint64_t seed;
    int32_t top_k;
    int32_t log_prob_count; // to report: that of the chosen token, then those of the likeliest
    bool shows_logits;      // to the caller, who may change them, after the penalties
} dn_sampling;

static inline bool dn_has_penalties(const dn_sampling *s) {
    return s->repetition_penalty || s->presence_penalty || s->frequency_penalty;
}

// A token's entry in the history is how often it has been chosen, plus this if the prompt has it.
#define DN_IN_PROMPT 0.5F

// The row of logits and the history are float32 [tokens].
dn_value dn_add_to_history(dn_value history, dn_value token);
dn_value dn_penalize(const dn_sampling *sampling, dn_value row, dn_value history);

// In the place of a token.
enum { DN_NO_MAXIMUM = -1, DN_TOO_FEW_CANDIDATES = -2 };

typedef struct dn_draw {
    dn_value tokens;    // int32 [1, or log_prob_count]: the chosen one, then the likeliest
    dn_value log_probs; // float32, of those, in the distribution that was drawn from; NULL if there are none
} dn_draw;

// `uniforms` is float32 [2], from 0 and below 1. Top-p looks at no more than `most_candidates` tokens.
dn_draw dn_draw_token(const dn_sampling *sampling, dn_value row, dn_value uniforms, int64_t most_candidates);

#endif
