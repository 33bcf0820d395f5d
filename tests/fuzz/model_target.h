// What the targets that take a model share. A seed's inputs have defaults, which give them values that suit
// the model.
#ifndef TEST_FUZZ_MODEL_TARGET_H
#define TEST_FUZZ_MODEL_TARGET_H

#include "session/session.h"
#include "support/check.h"
#include "support/host.h"

enum { MAX_PORTS = 32 };

// Each such target defines this. `choice` is a hash of the file. Whatever it makes, it must release.
void exercise(host *h, dn_model *model, uint32_t choice);

// A short model can honestly ask for hours of work. So the CPU fails with DN_OUT_OF_MEMORY once it has done
// a certain amount since this call.
void reset_meter(void);

typedef struct result {
    dn_error error;
    dn_tensor *outputs[MAX_PORTS];
} result;

// Each run draws the same random numbers. A failure must have a message.
result run(dn_session *session, dn_tensor *const *inputs);

// In a new session, with a memory limit or 0.
result run_once(dn_model *model, dn_tensor *const *inputs, uint64_t memory_limit);

// Each port's default, or else zeros, with each size `from` made `to`. NULL where there can be no such
// tensor.
void make_inputs(const dn_model *model, int64_t from, int64_t to, dn_tensor **inputs);

// One of the first input's sizes, or 0 if it has none that is worth changing.
int64_t pick_size(const dn_model *model, uint32_t choice);

// Compares the outputs that both have.
void assert_alike(const result *a, const result *b);

void release_all(dn_tensor **tensors); // MAX_PORTS of them

#endif
