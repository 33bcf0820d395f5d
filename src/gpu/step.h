// A step is one dispatch: a shader, and how to call it at any sizes.
#ifndef DN_GPU_STEP_H
#define DN_GPU_STEP_H

#include "gpu/gpu.h"

enum {
    DN_GRID_WIDTH = 32768, // workgroups are numbered across a grid, since one axis may have only 65,535
    DN_MAX_BINDINGS = 16,
    DN_MAX_UNIFORMS = 256, // parameters in one draw
    DN_PARAMETER_ALIGNMENT = 256,
};

// A weight's elements in another order: those of this view, densely. Rank 0 leaves them as they are.
typedef struct dn_packing {
    int64_t rank, offset, sizes[DN_MAX_RANK], strides[DN_MAX_RANK];
} dn_packing;

// Buffers that are not the plan's.
enum { DN_FAULT_BUFFER = -1, DN_SCRATCH_BUFFER = -2, DN_SECOND_SCRATCH_BUFFER = -3 };

typedef struct dn_binding {
    int buffer;
    int piece; // of a weight that is larger than a binding may be
    const dn_packing *packing;
    const char *element; // while its shader is being written
} dn_binding;

typedef enum dn_parameter_kind {
    DN_GIVEN_VALUE,
    DN_OWN_VALUE, // given too, but never merged with an equal one, so the text does not depend on it
    DN_PASS_NUMBER,
    DN_FIRST_GROUP,
} dn_parameter_kind;

// A word that a shader is given at each run.
typedef struct dn_parameter {
    dn_dim value, advance;  // in a loop, `advance` is added at each step
    const dn_source *blame; // if set, the word is the number under which to blame this node
    dn_parameter_kind kind;
} dn_parameter;

// Where a step writes on WebGL, in bytes. With several passes, each writes some of the channels.
typedef struct dn_draw {
    dn_dim start, advance, bytes;
    int passes, instances;
} dn_draw;

// A step is dispatched `passes` times over, and each pass in ranges of workgroups. A draw counts as one
// group.
typedef struct dn_step_schedule {
    int passes;
    int64_t groups, range;
    double group_work, latency;
} dn_step_schedule;

typedef struct dn_dispatch {
    const dn_kernel *kernel;
    bool has_siblings; // it runs the kernel's siblings too
    const char *text;  // WGSL or GLSL; only until it is in the list of commands
    DN_LIST(dn_binding) bindings;
    uint32_t written; // a bit for each binding
    DN_LIST(dn_parameter) parameters;
    uint32_t options; // those whose WGSL extensions it enables
    dn_dim groups, scratch_bytes, second_scratch_bytes;
    dn_dim work; // of one pass, in multiply-adds or their like; 0 for that of the whole kernel

    // A sort has a pass for each merge until one run has all `sorted` elements, and a scatter for each
    // `updates_a_pass` of its `updates`. Other steps have one.
    dn_dim sorted, updates;
    int updates_a_pass;

    dn_draw draw;
    bool takes_ranges;         // it has a DN_FIRST_GROUP
    dn_step_schedule schedule; // during a run
} dn_dispatch;

typedef DN_LIST(dn_dispatch) dn_steps;

static inline size_t dn_parameter_bytes(const dn_dispatch *step) {
    return dn_round_up(4 * (size_t)step->parameters.count, 16);
}

// Where steps are made. They go in `lasting`, and their text in `passing`.
typedef struct dn_codegen {
    const dn_plan *plan;
    const dn_gpu_limits *limits;
    dn_arena *lasting, *passing;
    dn_steps *steps;
} dn_codegen;

// Adds a kernel's steps. It fails with DN_UNSUPPORTED where they would pass the limits.
void dn_add_steps(const dn_codegen *codegen, const dn_kernel *kernel);

// Adds one step for a kernel and all its siblings. False if they cannot share one after all.
bool dn_add_sibling_step(const dn_codegen *codegen, const dn_kernel *first);

// Adds the step that copies binding 0 to binding 1, with a thread for each word.
enum { DN_COPY_THREADS = 128 };
void dn_add_copy_step(const dn_codegen *codegen);

#endif
