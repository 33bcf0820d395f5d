// A session: session.c checks a run's inputs, flow.c walks the model's graphs, plan_cache.c finds or makes
// the executable for each segment on the way, and execute.c runs it.
#ifndef DN_SESSION_SESSION_H
#define DN_SESSION_SESSION_H

#include "onnx/stream.h"
#include "ops/segment.h"
#include "plan/partition.h"
#include "session/adaptation.h"
#include "session/engine.h"
#include "session/hosted.h"
#include "tile/tiling.h"

// An output of a segment that is computed as a KV cache buffer, and given as a view of that.
typedef struct dn_kv_cache {
    int output, axis;
    dn_dim length;
} dn_kv_cache;

// A segment, ready to run.
typedef struct dn_executable {
    dn_segment segment; // first, so that its `older` is an executable too
    dn_partitioning partitioning;
    DN_LIST(dn_kv_cache) caches;
    dn_tensor **values; // room for one run's; see dn_partition

    dn_tiling *tiling; // if set, it runs in the place of the partitions
    bool streams;      // as the session did when it was made
    bool ignores_limit;
    uint32_t measured_version; // of the sizes at which it last kept to the limit
} dn_executable;

// A graph that is being run.
typedef struct dn_frame {
    dn_position at;
    const dn_onnx_node *owner; // the If or Loop that it belongs to, or NULL

    // For a Loop.
    int64_t step, step_limit;
    dn_bytes emitted; // tensors, [step][scan output]
} dn_frame;

// In tiles. A run with none counts as one.
typedef struct dn_progress {
    int64_t done, total;
} dn_progress;

// Sees each new graph before it is planned. It may fail the graph to end the run.
typedef struct dn_surveyor {
    void (*see)(void *user, const dn_segment *segment, const dn_tile_job *job);
    void *user;
} dn_surveyor;

// A host step, from the end of the segment that orders it until it has its results.
typedef struct dn_open_step {
    dn_step_order order;
    dn_tensor *results; // a sequence; NULL until the step has begun
    dn_call call;
} dn_open_step;

struct dn_session {
    int references;
    dn_model *model;
    dn_heap *heap;
    dn_cpu *cpu;         // the engine's, or an executor's
    dn_backend *backend; // that, or a device, which the session owns
    dn_observer observer;
    dn_surveyor surveyor;
    bool skips_last_segment; // its runs plan that, and give no outputs
    dn_fallback_listener on_fallback;
    dn_executable **executables; // by the index of their first node, most recently used first
    dn_precision precision;
    int64_t memory_limit; // 0 for none
    uint64_t random_state;
    int64_t lowering_count;
    dn_adaptation adaptation;
    bool host_answers; // a step with no function stops with DN_PENDING, and the host sets its call's outputs

    // During a run.
    dn_tensor **environment;
    int slot_count;
    uint64_t overridden; // as in dn_segment
    bool may_pause;
    bool streams; // an input or an output is DN_STREAMED
    dn_progress progress;
    dn_request request;
    dn_frame frames[DN_MAX_NESTING];
    int depth;
    dn_executable *running; // one whose next partition waits for the device
    int next_partition;
    dn_open_step step;
    dn_strings *strings; // made when first needed
};

// Puts a tensor, or NULL, in a slot. It takes over the reference.
static inline void dn_set_slot(dn_session *session, int slot, dn_tensor *tensor) {
    dn_replace_tensor(&session->environment[slot], tensor);
}

static inline bool dn_is_last_segment(const dn_session *session, const dn_segment *segment) {
    const dn_onnx_graph *whole = session->model->onnx.graph;
    return segment->next.graph == whole && segment->next.node == whole->nodes.count;
}

// Runs the main graph, from its inputs in the environment to its outputs there. After DN_PENDING another call
// goes on from where it stopped, unless the frames have been dropped.
bool dn_run_model(dn_session *session, dn_error *error);
void dn_drop_frames(dn_session *session);

// If the status is DN_PENDING, clears it and asks the device for what is requested. True if the run can then
// wait.
bool dn_prepare_to_wait(dn_session *session, dn_error *error);

// That of the segment that starts at `at`, for what the environment holds. It is made if need be.
dn_executable *dn_find_executable(dn_session *session, dn_position at, dn_error *error);
void dn_drop_executables(dn_session *session); // all of them

// Runs the segment that starts at `at`, and moves `at` past it.
bool dn_run_segment(dn_session *session, dn_position *at, dn_error *error);
void dn_leave_executable(dn_session *session);

// What a paused run wants of its host, or NULL.
const dn_transfer *dn_session_transfer(const dn_session *session);

// ---- budget.c

// Whether an optimised graph is too large to run whole. One that has gradients is made to fit instead.
bool dn_needs_tiles(const dn_session *session, dn_executable *executable, const dn_tile_job *job);

// If no tiles fit, and the session has no limit to keep, it leaves the executable to run whole.
void dn_tile_executable(const dn_session *session, dn_executable *executable, const dn_tile_job *job);

// For an executable whose guards hold, which may have been made at smaller sizes.
bool dn_stays_within_limit(const dn_session *session, dn_executable *executable, dn_error *error);

// ---- edges.c

// A new reference to a value from outside, or to a copy whose strings have the run's numbers.
dn_tensor *dn_take_in(dn_session *session, dn_tensor *given, dn_error *error);

// Lets the host read all of one of the run's values, or of each output that is not a tensor of numbers. Both
// may stop with DN_PENDING.
bool dn_hand_out(dn_session *session, dn_tensor *value, dn_error *error);
bool dn_hand_out_outputs(dn_session *session, dn_error *error);

// For an input of the port's own type: whether the items of a sequence or a mapping have theirs.
bool dn_check_items(const dn_port *port, const dn_tensor *given, dn_error *error);

// ---- host_steps.c

// Takes the open step. After DN_PENDING another call goes on with it.
void dn_take_host_step(dn_session *session, dn_error *error);
void dn_drop_host_step(dn_session *session);
void dn_describe_host_step(const dn_session *session, const dn_step_order *order, dn_text *text);

// ---- kv_cache.c

// Replaces each output that is a feed with more rows by a KV cache buffer.
void dn_grow_caches_in_place(dn_executable *executable, const dn_target *target, dn_node_list *outputs);

// After a run, puts views in the places of those buffers.
void dn_view_caches(const dn_executable *executable, dn_error *error);

#endif
