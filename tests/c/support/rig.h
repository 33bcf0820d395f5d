// A graph to build on, and a back end to run it, with no ONNX model or session.
#ifndef TEST_SUPPORT_RIG_H
#define TEST_SUPPORT_RIG_H

#include "cpu/cpu.h"
#include "gpu/gpu.h"
#include "graph/formulas.h"

typedef struct rig {
    dn_error error;
    dn_heap *heap;
    dn_cpu *cpu;
    dn_gpu *gpu;    // if set, it runs all but the folding; see relay.h
    dn_arena arena; // of `dims`
    dn_dims dims;
    dn_graph graph;
    dn_plan plan;
    dn_program *program;
} rig;

// Each of these fails the test on any error.
rig *rig_create(int threads);
void rig_compile(rig *r, int output_count, const dn_value *outputs); // folds, plans and compiles
void rig_run(rig *r, dn_tensor *const *inputs, dn_tensor **outputs);
void rig_release(rig *r); // and checks that nothing is left in the heap

// A GPU has no float64, so there float32 takes its place.
static inline dn_type rig_type(const rig *r, dn_type type) {
    return r->gpu && type == DN_FLOAT64 ? DN_FLOAT32 : type;
}

// Mostly small values, some of them repeated. With `wild`, a few are extreme or not finite.
dn_tensor *random_tensor(rig *r, uint64_t *state, dn_type type, const dn_shape *shape, bool wild);

#endif
