// Chooses a token from the last row of a decoder's logits, with two routines: one applies the bias and the
// penalties, and the other draws.
//
// On a GPU both run there, and only the token comes back. The history for the penalties stays there too, and
// takes the token from the tensor that the draw wrote, so no step needs the host to have seen the last. The
// CPU chooses where the caller wants the logits, or the GPU cannot sort.
#ifndef DN_GENERATE_CHOICE_H
#define DN_GENERATE_CHOICE_H

#include "generate/routine.h"
#include "generate/sampling.h"
#include "session/session.h"

// The routines' inputs.
enum {
    DN_CHOICE_ROW,
    DN_CHOICE_UNIFORMS,
    DN_CHOICE_BIAS,
    DN_CHOICE_HISTORY,
    DN_CHOICE_TOKENS,
    DN_CHOICE_INPUTS
};

// Make one with `{session, sampling}`. The seed becomes the state of its random numbers.
typedef struct dn_chooser {
    dn_session *session;
    dn_sampling sampling;
    dn_type input_type; // of `next_input`, if it is wanted

    // What follows is for logits of this form.
    dn_type type;
    size_t logit_count, token_count;

    dn_backend *backend;
    dn_routine scoring, drawing, drawing_from_all;
    dn_tensor *inputs[DN_CHOICE_INPUTS]; // the tokens are those of the last draw
    dn_tensor *log_probs;
    dn_tensor *next_input; // on a GPU, the last token as [1, 1], which the host never sees
    bool is_scored;
    bool is_stale; // its history has tokens that were taken back
} dn_chooser;

// As a dn_draw.
typedef struct dn_choice {
    dn_tensor *tokens, *log_probs;
} dn_choice;

typedef struct dn_sequence {
    const int32_t *tokens; // NULL if the last are still on the GPU; the logits must then keep their form
    int64_t count, prompt_count;
} dn_sequence;

// On a GPU, its commands must be played before the logits or the choice are read.
bool dn_choice_begin(dn_chooser *chooser, dn_tensor *logits, dn_sequence so_far, dn_error *error);

// With `shows_logits`: `token_count` of them, after the penalties, which may be changed. NULL on failure.
float *dn_choice_logits(dn_chooser *chooser, dn_error *error);

// The caller frees it.
dn_choice dn_choice_end(dn_chooser *chooser, dn_error *error);
void dn_choice_free(dn_choice *choice);

// Fails if the logits allowed no choice.
bool dn_check_choice(const dn_chooser *chooser, const dn_choice *choice, dn_error *error);

void dn_chooser_free(dn_chooser *chooser);

#endif
