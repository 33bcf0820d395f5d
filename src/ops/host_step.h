// A host step computes a node, or a part of one, from whole tensors on the CPU, between two segments. It is
// for work that is no formula over the primitives: walking trees, looking up keys, cutting up text, and
// users' own operators.
#ifndef DN_OPS_HOST_STEP_H
#define DN_OPS_HOST_STEP_H

#include "ops/op.h"

typedef struct dn_host_step dn_host_step;
typedef void dn_host_task(const void *context, size_t index, int thread);

struct dn_host_step {
    dn_op *op; // for attributes, failures and scratch; it has no values
    dn_tensor *const *in;
    dn_tensor **out;

    // Calls `task` for each index below `count`, on the session's threads. A task may not allocate.
    int thread_count;
    void (*run_tasks)(const dn_host_step *step, size_t count, dn_host_task *task, const void *context);
    void *threads;
};

typedef struct dn_host_work {
    void (*compute)(dn_host_step *step); // or NULL, for the function that the host has under `name`
    int result_count;
    const char *name;
} dn_host_work;

// The results of the work, or NULL. It fails for now as a read does: the arguments are computed, the session
// takes the step, and the node is lowered again. Its row needs the flag DN_STEPS_ON_HOST.
const dn_value *dn_compute_on_host(dn_op *op, dn_host_work work, int count, const dn_value *arguments);

// Makes result `index`, with all its elements zero, and gives those. NULL on failure.
void *dn_step_result(dn_host_step *step, int index, dn_type type, int rank, const int64_t *dims);

// Stands for each operator that is not in the table, and that the user supplies. Its nodes have its full name
// as their `prepared`.
extern const dn_operator dn_supplied_operator;

#endif
