// What each port of a decoder is for, by the names that Optimum, transformers.js and onnxruntime-genai's
// builder give them.
#ifndef DN_GENERATE_DECODER_H
#define DN_GENERATE_DECODER_H

#include "session/session.h"

typedef enum dn_role {
    DN_ROLE_FED, // by the caller, and the same at every step
    DN_ROLE_TOKENS,
    DN_ROLE_EMBEDDINGS,
    DN_ROLE_MASK,
    DN_ROLE_POSITIONS,
    DN_ROLE_CACHE_POSITIONS,
    DN_ROLE_HAS_CACHE,
    DN_ROLE_LOGITS_WANTED,

    // The states, each of which an output replaces at every step.
    DN_ROLE_CACHE,       // it has a row for each token, so it can be cropped
    DN_ROLE_FIXED_STATE, // recurrent, convolutional, a sliding window, or an encoder's keys and values
} dn_role;

typedef struct dn_decoder_input {
    const dn_port *port;
    dn_role role;
    int present; // for a state, the output that replaces it
} dn_decoder_input;

typedef struct dn_decoder {
    int input_count, output_count;
    dn_decoder_input *inputs;
    int logits;     // among the outputs
    int embeddings; // among the inputs, or -1 if it takes tokens
    bool has_states, has_fixed_states;
    bool takes_chunks; // any number of tokens may follow what its states hold
    dn_request request;
} dn_decoder;

// Fails if the model cannot generate.
bool dn_decoder_read(dn_decoder *decoder, const dn_model *model, dn_arena *arena);

static inline bool dn_is_state(const dn_decoder_input *input) {
    return input->role >= DN_ROLE_CACHE;
}

// Fails for an input that the caller must not feed and has, or for a past that nothing would fill.
bool dn_check_feed(const dn_decoder_input *input, const dn_tensor *feed, dn_error *error);

// A state before any token: zeros if its shape is fixed, and otherwise empty.
dn_tensor *dn_first_state(dn_heap *heap, const dn_port *port, dn_error *error);

#endif
