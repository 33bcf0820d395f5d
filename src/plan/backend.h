// What runs a plan.
#ifndef DN_PLAN_BACKEND_H
#define DN_PLAN_BACKEND_H

#include "plan/plan.h"

typedef struct dn_backend dn_backend;

// A plan in a back end's own terms. Each back end's struct starts with this.
typedef struct dn_program {
    dn_backend *backend;
    const dn_plan *plan;
} dn_program;

struct dn_backend {
    dn_target target;

    // The plan must outlive the program.
    dn_program *(*compile)(dn_backend *backend, const dn_plan *plan, dn_error *error);

    // Runs at the present values of the plan's dimensions, whose guards hold. Sets each output to a new
    // tensor, which the caller releases even after a failure.
    bool (*run)(dn_program *program, dn_tensor *const *inputs, dn_tensor **outputs, dn_error *error);

    void (*release)(dn_program *program);
};

#endif
