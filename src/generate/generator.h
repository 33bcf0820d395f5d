// Makes tokens with a decoder that has Hugging Face's names for its ports. The caches never leave the engine.
// It is no part of the public API.
#ifndef DN_GENERATE_GENERATOR_H
#define DN_GENERATE_GENERATOR_H

#include "generate/choice.h"

typedef struct dn_generator dn_generator;

// `feeds` has a tensor or NULL for each of the model's inputs: those that are the same at every step. The
// prompt is an int32 vector that is not empty. The session must outlive the generator. NULL on failure.
dn_generator *dn_generator_create(dn_session *session, dn_tensor *const *feeds, const dn_tensor *prompt,
                                  dn_sampling sampling, dn_error *error);
void dn_generator_release(dn_generator *generator);

// After DN_PENDING, the host plays the GPU's commands and calls this again before it runs the session in any
// other way. After a failure, only release is left.
dn_status dn_generator_next(dn_generator *generator, int32_t *token, dn_error *error);

#endif
