// A context keeps a decoder's states between generations, with the tokens that they were made from.
//
// A cache with a row for each token can be cropped to any prefix. Other states cannot, so the context also
// keeps them as they were at a few earlier lengths, its checkpoints, from which the rest is computed again.
//
// No generator owns it. One takes references to the states that it starts from, and hands over its own after
// each step that succeeds. So a failure leaves the context as the step before did, and two may share one.
#ifndef DN_GENERATE_CONTEXT_H
#define DN_GENERATE_CONTEXT_H

#include "generate/decoder.h"

enum { DN_MAX_CHECKPOINTS_KEPT = 8 };

// The states after some tokens.
typedef struct dn_states {
    int64_t length;
    dn_tensor **tensors; // by input
} dn_states;

// What states depend on besides the model and the tokens.
typedef struct dn_conditions {
    uint32_t adapter; // its hash
    uint32_t feeds;   // a hash, or DN_UNKNOWN_FEEDS, which equals nothing
} dn_conditions;
enum { DN_UNKNOWN_FEEDS };

struct dn_context {
    int references;
    dn_session *session;
    dn_arena arena;
    dn_decoder decoder;

    dn_conditions conditions;
    dn_bytes tokens; // int32
    dn_states now;
    // Shortest first. Each lacks the caches that could be cropped. There is room for one too many.
    dn_states checkpoints[DN_MAX_CHECKPOINTS_KEPT + 1];
    int checkpoint_count;

    dn_tensor **copies; // while it is being saved: those of `now` by input, then of the last checkpoint
};

// dn_context_save, for a session on any back end. After DN_PENDING, the host plays the GPU's commands and
// calls this again with `resumes`.
dn_status dn_context_write(dn_context *context, bool resumes, dn_tensor **file, dn_error *error);

// ---- For generators

dn_conditions dn_conditions_of(const dn_session *session, dn_tensor *const *feeds);

// Sets the states for as many as it can of the first `most` tokens, and leaves them alone if that is none. On
// a GPU it queues commands.
void dn_context_resume(dn_context *context, dn_conditions conditions, const int32_t *tokens, int64_t most,
                       dn_states *states, dn_error *error);

// Takes references to the states that follow the first `states->length` tokens. A failure changes nothing.
bool dn_context_update(dn_context *context, dn_conditions conditions, const int32_t *tokens,
                       const dn_states *states, dn_error *error);

// Makes a checkpoint of what it holds now.
void dn_context_checkpoint(dn_context *context);

#endif
