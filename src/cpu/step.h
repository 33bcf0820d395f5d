// A kernel as the CPU runs it. It is prepared once, bound whenever sizes change, and run as parallel tasks.
#ifndef DN_CPU_STEP_H
#define DN_CPU_STEP_H

#include <stdatomic.h>

#include "cpu/threads.h"
#include "cpu/walk.h"

// What the steps of a run share.
typedef struct dn_run {
    int thread_count;
    uint8_t *scratch; // for each thread, `scratch_bytes` of it
    size_t scratch_bytes;
    uint8_t *shared; // what a step's setup leaves for its tasks

    // A thread sets its entry to tell its next task of the same step what its scratch holds. 0 at first.
    size_t scratch_holds[DN_MAX_THREADS];

    // The first index found to be out of range.
    atomic_bool has_fault;
    struct dn_fault {
        const dn_source *source;
        int64_t index, extent;
    } fault;
} dn_run;

typedef struct dn_step dn_step;

// One for each way of running a kernel.
typedef struct dn_method {
    size_t step_size; // of its own struct, which starts with a dn_step
    bool (*prepare)(dn_step *step, const dn_plan *plan, dn_arena *arena); // may be NULL
    bool (*bind)(dn_step *step); // sets the walk, task count and scratch; false if the sizes are too large
    dn_task *task;               // its context is the step
    dn_task *setup;              // a round of `setup_count` tasks that comes first
} dn_method;

struct dn_step {
    const dn_kernel *kernel;
    const dn_method *method;
    dn_run *run;

    // The kernel's operands, its outputs, and its inputs. The walk has the first two, and as many of the
    // inputs as the method adds.
    dn_access *accesses, *output, *inputs;
    dn_walk walk;
    size_t task_count, setup_count, scratch_bytes, shared_bytes;
};

extern const dn_method dn_map_method, dn_product_method, dn_winograd_method, dn_attention_method,
    dn_scan_method, dn_sort_method, dn_scatter_method;
extern const dn_method dn_integer_method, dn_block_method, dn_transposed_block_method,
    dn_weight_gradient_method, dn_winograd_weight_gradient_method;
extern const dn_method dn_linear_attention_method, dn_expert_method;

extern const dn_method dn_planar_method, dn_wide_gemm_method, dn_nibble_method;

bool dn_suits_nibbles(const dn_kernel *kernel);
bool dn_suits_planar(const dn_kernel *kernel);
bool dn_is_winograd_window(const dn_window *window);
bool dn_suits_winograd(const dn_kernel *kernel);
bool dn_suits_winograd_weight_gradient(const dn_kernel *kernel);

// variants.c
const dn_method *dn_choose_method(const dn_kernel *kernel);

static inline uint8_t *dn_scratch(const dn_step *step, int thread) {
    return step->run->scratch + (size_t)thread * step->run->scratch_bytes;
}

// How many tasks to make of `pieces`, which cost about `cycles` in all. Handing over takes a microsecond or
// so.
static inline size_t dn_task_count(const dn_step *step, size_t pieces, double cycles) {
    double worthwhile =
        DN_MIN(cycles / 8000, step->run->thread_count > 1 ? 16.0 * step->run->thread_count : 1);
    return DN_MAX(DN_MIN((size_t)worthwhile, pieces), 1);
}

// The first of `pieces` that a task takes; the next task's first is its end.
static inline size_t dn_first_piece(size_t pieces, size_t task, size_t task_count) {
    return (size_t)((uint64_t)pieces * task / task_count);
}

// The size of equal blocks, in whole units, that cover `total` and are no larger than `most` if they can help
// it.
static inline size_t dn_even_block(size_t total, size_t most, size_t unit) {
    size_t units = dn_divide_up(total, unit);
    return dn_divide_up(units, dn_divide_up(units, DN_MAX(most / unit, 1))) * unit;
}

typedef struct dn_indexed_axis {
    int64_t extent;
    bool checked;
    const dn_source *source;
    dn_run *run;
} dn_indexed_axis;

// Brings an index inside its axis, and records a fault if it was checked and lay outside.
static inline ptrdiff_t dn_resolve_index(const dn_indexed_axis *axis, int64_t index) {
    if ((uint64_t)index < (uint64_t)axis->extent) return (ptrdiff_t)index;
    if (axis->checked && index < 0 && index >= -axis->extent) return (ptrdiff_t)(index + axis->extent);
    if (axis->checked && !atomic_exchange(&axis->run->has_fault, true))
        axis->run->fault = (struct dn_fault){axis->source, index, axis->extent};
    return index < 0 ? 0 : (ptrdiff_t)axis->extent - 1;
}

static inline int64_t dn_index_at(const dn_access *indices, ptrdiff_t offset) {
    const void *at = dn_access_at(indices, offset);
    return indices->type == DN_INT32 ? *(const int32_t *)at : *(const int64_t *)at;
}

#endif
