// Makes tokens with a decoder. The caches never leave the engine. dn_generate and js/session/generate.ts
// drive one.
//
// It calls nobody back: each call of dn_generator_next goes as far as one event, which may ask something of
// the caller. So a host can wait, or look for a cancel, between any two.
#ifndef DN_GENERATE_GENERATOR_H
#define DN_GENERATE_GENERATOR_H

#include "generate/choice.h"
#include "generate/context.h"

typedef struct dn_generator dn_generator;

typedef struct dn_generator_options {
    // int32 [length], not empty. For a model that takes embeddings, a negative number stands for a row that
    // is no token's, and equal numbers for equal rows.
    dn_tensor *prompt;
    // int32 [length, 3] or NULL: time, height and width, for a model with three rows of position_ids. Later
    // tokens count on from the largest.
    dn_tensor *positions;
    // A tensor or NULL for each of the model's inputs: those that are the same at every step.
    dn_tensor *const *feeds;
    dn_context *context; // of the same session, or NULL
    dn_sampling sampling;
} dn_generator_options;

// Its arrays last until the next call. js/host/generator.ts reads one.
typedef struct dn_generator_event {
    enum dn_event_kind {
        DN_EVENT_TOKEN,    // `tokens` has the new one, then any likeliest, and `reals` any log-probabilities
        DN_EVENT_PROGRESS, // a chunk of the prompt has been taken in
        DN_EVENT_LOGITS,   // `reals` has them, and may be changed
        DN_EVENT_EMBEDDINGS, // dn_generator_embed must be given those of `tokens`, which start at `cached`
    } kind;
    // How many tokens the states hold. So does the context, except where embeddings are wanted.
    int32_t cached;
    int32_t count;
    const int32_t *tokens;
    float *reals;
} dn_generator_event;

// It retains the options' tensors and context. The session must outlive it. NULL on failure.
dn_generator *dn_generator_create(dn_session *session, const dn_generator_options *options, dn_error *error);
void dn_generator_release(dn_generator *generator);

bool dn_generator_takes_embeddings(const dn_generator *generator);

// After DN_PENDING, the host plays the GPU's commands and calls this again before it runs the session in any
// other way. After a failure, of this or of those commands, only release is left.
dn_status dn_generator_next(dn_generator *generator, dn_generator_event *event, dn_error *error);

// On a GPU, queues one more step, whose token is fed from the step before without a trip to the host. False
// if it cannot. The host submits the commands, and has them played before the dn_generator_next that gives
// that step's token. Steps that are never given leave no trace in the context.
enum { DN_MAX_STEPS_AHEAD = 4 };
bool dn_generator_run_ahead(dn_generator *generator);

// How many such steps are waiting for their turn. A change of adapter takes them all back.
int dn_generator_steps_ahead(const dn_generator *generator);

// Takes them back, so that each is run again in its turn.
void dn_generator_take_back(dn_generator *generator);

// The next of the rows that were asked for, on the host, as [..., width] in any type of real.
bool dn_generator_embed(dn_generator *generator, const dn_tensor *rows, dn_error *error);

#endif
