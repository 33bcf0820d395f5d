// What runs a plan.
#ifndef DN_PLAN_BACKEND_H
#define DN_PLAN_BACKEND_H

#include "plan/plan.h"

typedef struct dn_backend dn_backend;

// For profiling. The CPU calls it before each kernel, and with NULL after the last; a GPU labels its
// commands.
typedef struct dn_observer {
    void (*see)(void *user, const dn_kernel *kernel);
    void *user;
} dn_observer;

// A plan in a back end's own terms. Each back end's struct starts with this.
typedef struct dn_program {
    dn_backend *backend;
    const dn_plan *plan;
    dn_observer observer; // may be set between runs

    // May be set too. For each output, NULL, or the input that holds its past and is to be written again.
    dn_tensor *const *stores;
} dn_program;

static inline dn_tensor *dn_store_of(const dn_program *program, int output) {
    return program->stores ? program->stores[output] : NULL;
}

static inline bool dn_is_needless(const dn_program *program, const dn_kernel *kernel) {
    return kernel->copies_past && dn_store_of(program, kernel->output.buffer);
}

struct dn_backend {
    dn_target target;

    // The plan must outlive the program.
    dn_program *(*compile)(dn_backend *backend, const dn_plan *plan, dn_error *error);

    // Runs at the present values of the plan's dimensions, whose guards hold. Sets each output to a new
    // tensor, which the caller releases even after a failure.
    bool (*run)(dn_program *program, dn_tensor *const *inputs, dn_tensor **outputs, dn_error *error);

    void (*release)(dn_program *program);
};

// Names the node, if there is one, in a failure. Both return false.
bool dn_blame(dn_error *error, const dn_source *source);
bool dn_fail_index(dn_error *error, const dn_source *source, int64_t index, int64_t extent);

#endif
