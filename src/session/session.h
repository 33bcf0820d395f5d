// A session: session.c checks a run's inputs, flow.c walks the model's graphs, and plans.c finds or makes the
// plan for each segment on the way.
#ifndef DN_SESSION_SESSION_H
#define DN_SESSION_SESSION_H

#include "onnx/stream.h"
#include "ops/segment.h"
#include "session/engine.h"

// A segment, ready to run.
typedef struct dn_stage {
    dn_segment segment; // first, so that its `older` is a stage too
    dn_plan plan;
    dn_program *program;
    dn_tensor **inputs, **outputs; // room for one run's
} dn_stage;

// A graph that is being run.
typedef struct dn_frame {
    dn_position at;
    const dn_onnx_node *owner; // the If or Loop that it belongs to, or NULL

    // For a Loop.
    int64_t step, step_limit;
    dn_bytes emitted; // tensors, [step][scan output]
} dn_frame;

struct dn_session {
    dn_model *model;
    dn_heap *heap;
    dn_backend *backend;
    dn_stage **stages; // by the index of their first node, most recently used first
    uint64_t random_state;
    int64_t lowering_count;

    // During a run.
    dn_tensor **environment;
    int slot_count;
    bool overridden;
    dn_frame frames[DN_MAX_NESTING];
    int depth;
};

// Puts a tensor, or NULL, in a slot. It takes over the reference.
static inline void dn_set_slot(dn_session *session, int slot, dn_tensor *tensor) {
    dn_tensor *old = session->environment[slot];
    session->environment[slot] = tensor;
    dn_tensor_release(old);
}

// Runs the main graph, from its inputs in the environment to its outputs there.
bool dn_run_model(dn_session *session, dn_error *error);

// Runs the segment that starts at `at`, and moves `at` past it.
bool dn_run_segment(dn_session *session, dn_position *at, dn_error *error);
void dn_free_stages(dn_stage *newest);

dn_tensor *dn_new_single(dn_heap *heap, dn_type type, int rank, int64_t value, dn_error *error);

#endif
