// A session: session.c checks a run's inputs, flow.c walks the model's graphs, plans.c finds or makes the
// stage for each segment on the way, and stages.c runs it.
#ifndef DN_SESSION_SESSION_H
#define DN_SESSION_SESSION_H

#include "onnx/stream.h"
#include "ops/segment.h"
#include "plan/split.h"
#include "session/engine.h"
#include "session/hosted.h"

// An output that is an input with more rows, and is given as a prefix of a store (see base/tensor.h).
typedef struct dn_cache {
    int feed, output;
    dn_dim rows;
    bool can_share; // its kernels allow the input and the output to be one buffer
} dn_cache;

// The share of a segment that one back end runs.
typedef struct dn_part {
    dn_plan plan;
    dn_program *program;
    const char *reason; // why it is not on the session's GPU
    DN_LIST(dn_cache) caches;
    dn_tensor **stores; // for its program
} dn_part;

// A segment, ready to run.
typedef struct dn_stage {
    dn_segment segment; // first, so that its `older` is a stage too
    dn_part *parts;     // just one, unless the CPU must help a GPU
    int part_count;

    dn_tensor **values; // room for one run's: the feeds, then each part's outputs
    int value_count;
    int *results; // where among them the segment's outputs are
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
    dn_cpu *cpu; // the engine's, or an executor's
    dn_backend *backend;
    dn_gpu *gpu; // or NULL
    dn_observer observer;
    dn_stage **stages; // by the index of their first node, most recently used first
    dn_precision precision;
    uint64_t random_state;
    int64_t lowering_count;

    // During a run.
    dn_tensor **environment;
    int slot_count;
    bool overridden, may_pause;
    bool appends; // the caller takes prefixes as outputs
    dn_frame frames[DN_MAX_NESTING];
    int depth;
    dn_stage *running; // a stage whose next part waits for the GPU
    int next_part;
};

// Puts a tensor, or NULL, in a slot. It takes over the reference.
static inline void dn_set_slot(dn_session *session, int slot, dn_tensor *tensor) {
    dn_tensor *old = session->environment[slot];
    session->environment[slot] = tensor;
    dn_tensor_release(old);
}

// Runs the main graph, from its inputs in the environment to its outputs there. After DN_PENDING another call
// goes on from where it stopped, unless the frames have been dropped.
bool dn_run_model(dn_session *session, dn_error *error);
void dn_drop_frames(dn_session *session);

// If the status is DN_PENDING, clears it and asks the GPU for what is wanted. True if the run can then wait.
bool dn_prepare_to_wait(dn_session *session, dn_error *error);

// The plan for the segment that starts at `at`, for what the environment holds. It is made if need be.
dn_stage *dn_find_stage(dn_session *session, dn_position at, dn_error *error);

// Runs the segment that starts at `at`, and moves `at` past it.
bool dn_run_segment(dn_session *session, dn_position *at, dn_error *error);
void dn_leave_stage(dn_session *session);
void dn_free_stages(dn_stage *newest);

// ---- caches.c

// Before and after a part is planned. If it goes to the CPU after all, its caches are dropped.
void dn_find_caches(dn_part *part, dn_segment *segment, const dn_share *share);
void dn_check_caches(dn_part *part);
void dn_drop_caches(dn_part *part, const dn_share *share);

// Before and after it runs. The second turns the stores among its outputs into prefixes.
void dn_claim_stores(const dn_session *session, const dn_stage *stage, const dn_part *part);
bool dn_wrap_stores(const dn_part *part, dn_tensor **outputs, dn_error *error);

#endif
