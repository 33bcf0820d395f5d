// What runs a plan, and owns the buffers that it runs on.
#ifndef DN_PLAN_BACKEND_H
#define DN_PLAN_BACKEND_H

#include "plan/plan.h"

typedef struct dn_backend dn_backend;

// For profiling. The CPU calls it before each kernel, and with NULL after the last; a GPU labels its
// commands. On the CPU it may fail the run's error, and then no more kernels run.
typedef struct dn_observer {
    void (*see)(void *user, const dn_kernel *kernel);
    void *user;
} dn_observer;

// A plan in a back end's own terms. Each back end's struct starts with this.
typedef struct dn_program {
    dn_backend *backend;
    const dn_plan *plan;
    dn_observer observer; // may be set between runs
} dn_program;

// A device may only queue the work that these ask for. Its results then reach the host after DN_PENDING.
struct dn_backend {
    dn_target target;

    // ---- Buffers

    // A tensor for a kernel to write.
    dn_tensor *(*allocate)(dn_backend *backend, dn_type type, int rank, const int64_t *dims, dn_error *error);
    // Lets its kernels read a tensor, wherever that lies. It may stop with DN_PENDING.
    bool (*upload)(dn_backend *backend, dn_tensor *tensor, dn_error *error);
    // Gives `data` to a tensor of its own that has none. NULL if its tensors are the host's.
    bool (*download)(dn_backend *backend, dn_tensor *tensor, dn_error *error);
    // Between tensors of one size. NULL likewise.
    bool (*copy)(dn_backend *backend, dn_tensor *from, dn_tensor *to, dn_error *error);

    // ---- Kernels

    // If not, `reason` says why, and the kernel goes to the CPU. Its questions about sizes are guarded. NULL
    // if it supports all.
    bool (*supports)(dn_backend *backend, const dn_plan *plan, const dn_kernel *kernel, dn_error *reason);
    // The plan must outlive the program.
    dn_program *(*compile)(dn_backend *backend, const dn_plan *plan, dn_error *error);
    // For dn_run_program, which has uploaded the inputs and allocated the outputs.
    bool (*run)(dn_program *program, dn_tensor *const *inputs, dn_tensor *const *outputs, dn_error *error);
    void (*release_program)(dn_program *program);

    // ---- Working memory

    // The bytes that a run of the plan would take at the present sizes, besides its inputs and outputs.
    int64_t (*measure)(dn_backend *backend, const dn_plan *plan, dn_error *error);
    // Gives back what it holds for the sake of later runs.
    void (*trim)(dn_backend *backend, dn_error *error);

    // Whether so much is queued that a run should let it be done before adding more. May be NULL.
    bool (*is_backlogged)(const dn_backend *backend);
    // For a session that owns its back end.
    void (*release)(dn_backend *backend);
};

static inline bool dn_is_device(const dn_backend *backend) {
    return backend->download != NULL;
}

// It does nothing to a tensor that the host has.
static inline bool dn_download(dn_backend *backend, dn_tensor *tensor, dn_error *error) {
    return tensor->data || backend->download(backend, tensor, error);
}

// Runs at the present values of the plan's dimensions, whose guards hold. Each output is NULL, or a reference
// to its donor. The NULLs become new tensors. The caller releases them all, even after a failure.
bool dn_run_program(dn_program *program, dn_tensor *const *inputs, dn_tensor **outputs, dn_error *error);

// Whether a kernel would only copy a donor onto itself.
static inline bool dn_is_skipped(const dn_plan *plan, const dn_kernel *kernel, dn_tensor *const *inputs,
                                 dn_tensor *const *outputs) {
    const dn_buffer *output = dn_buffer_of(plan, &kernel->output);
    return kernel->copies_base && outputs[output->index] == inputs[output->donor];
}

void dn_release_program(dn_program *program); // may be NULL

// What a back end's `measure` says of a graph's plan; and the plan's largest buffer that is not a constant.
typedef struct dn_footprint {
    int64_t bytes, largest;
} dn_footprint;
dn_footprint dn_measure_graph(dn_graph *graph, dn_backend *backend, const dn_node_list *outputs);

// Names the node, if there is one, in a failure. Both return false.
bool dn_blame(dn_error *error, const dn_source *source);
bool dn_fail_index(dn_error *error, const dn_source *source, int64_t index, int64_t extent);

#endif
