// Chooses a token from the last row of a decoder's logits. The part that is arithmetic runs on the session's
// back end, so greedy choice on a GPU reads back one number.
#ifndef DN_GENERATE_CHOICE_H
#define DN_GENERATE_CHOICE_H

#include "session/session.h"

typedef struct dn_sampling {
    double temperature; // 0 for the likeliest token
    int32_t top_k;      // 0 for no limit
    double top_p;       // of what top_k leaves; 1 for no limit
    uint64_t state;     // the seed at first
} dn_sampling;

// Make one with `{session, sampling}`.
typedef struct dn_chooser {
    dn_session *session;
    dn_sampling sampling;

    dn_dims dims; // stays empty: the plan is for one size
    dn_plan plan;
    dn_program *program;
    dn_type type;
    size_t logit_count, token_count;

    dn_tensor *result; // the best token, or each token's weight
} dn_chooser;

// On a GPU, its commands must be played between these two.
bool dn_choice_begin(dn_chooser *chooser, dn_tensor *logits, dn_error *error);
int32_t dn_choice_end(dn_chooser *chooser, dn_error *error);

void dn_chooser_free(dn_chooser *chooser);

#endif
