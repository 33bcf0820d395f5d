// The host steps on text, from the C library. WebAssembly leaves them out, and calls js/operators by name.
#ifndef DN_OPS_TEXT_OPERATORS_H
#define DN_OPS_TEXT_OPERATORS_H

#include "ops/host_step.h"

#ifdef __wasm__
#define DN_NATIVELY(function) NULL
#else
#define DN_NATIVELY(function) function
#endif

void dn_match_strings(dn_host_step *step);
void dn_concatenate_strings(dn_host_step *step); // of one shape
void dn_normalize_strings(dn_host_step *step);
void dn_split_strings(dn_host_step *step);
void dn_tokenize_strings(dn_host_step *step);

// To the type of the second argument. One of the types is string, and the other a float32 or has 64 bits.
void dn_cast_strings(dn_host_step *step);

#endif
