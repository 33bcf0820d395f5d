// The WebGPU and WebGL back end. It calls no GPU itself: running a program adds to a list of commands (see
// queue.h), which the host plays. Its outputs are tensors with no `data`, whose elements are on the GPU or
// will be.
#ifndef DN_GPU_GPU_H
#define DN_GPU_GPU_H

#include "base/weight_store.h"
#include "plan/backend.h"

typedef struct dn_gpu dn_gpu;
typedef struct dn_webgl dn_webgl;
typedef struct dn_webgpu dn_webgpu;

// A command, an argument, or the name of one of the host's buffers or shaders.
typedef uintptr_t dn_word;

// The variants that a device may be better off without. js/gpu/tuning.ts has the same bits, and decides.
typedef enum dn_gpu_option {
    DN_LARGE_TILES = 1 << 0,
    DN_TILED_ATTENTION = 1 << 1,
    DN_WINOGRAD = 1 << 2,

    // These need an optional feature.
    DN_SUBGROUPS = 1 << 3,
    DN_PACKED_DOTS = 1 << 4,
    DN_HALVES = 1 << 5,
    DN_SUBGROUP_MATRICES = 1 << 6, // of 16 by 16 halves, on 32 threads, with 32 kB of workgroup memory
} dn_gpu_option;

typedef struct dn_gpu_limits {
    int64_t binding_bytes;
    int binding_count; // storage buffers in one shader
    uint32_t options;  // a dn_gpu_option for each that may be used
    int busy_threads;  // about how many it takes to keep every core at work
    int group_threads; // the most in a workgroup: 128 in compatibility mode, else 256 or more

    // One is NULL.
    const dn_webgl *webgl;
    const dn_webgpu *webgpu;

    int64_t submit_work; // in multiply-adds, until the GPU has been timed; 0 leaves it to submits.c
} dn_gpu_limits;

dn_gpu *dn_gpu_create(dn_heap *heap, dn_gpu_limits limits, dn_error *error);
void dn_gpu_release(dn_gpu *gpu);

// For the plans that are made from now on.
void dn_gpu_tune(dn_gpu *gpu, uint32_t options, int busy_threads);

// Before the first run. Weights then go to the weight store, where other sessions find them, and not in the
// list.
void dn_gpu_use_weight_store(dn_gpu *gpu, dn_weight_store store);

dn_backend *dn_gpu_backend(dn_gpu *gpu);

// ---- Tensors

// The buffer that holds a tensor, uploaded first if need be. 0 on failure.
dn_word dn_gpu_buffer(dn_gpu *gpu, dn_tensor *tensor, dn_error *error);

// A tensor in a buffer that the host lends, unless it is empty.
dn_tensor *dn_gpu_borrow(dn_gpu *gpu, dn_type type, int rank, const int64_t *dims, dn_error *error);

// ---- Playing

// What a list of commands holds on to until it has been played.
typedef struct dn_gpu_list dn_gpu_list;

typedef struct dn_gpu_commands {
    const dn_word *words; // until more are queued
    size_t count;
    dn_gpu_list *list; // may be NULL
} dn_gpu_commands;

// Ends the list. The host plays all of it, waits for its reads, and calls dn_gpu_played. It may take more
// lists meanwhile, and must submit them in order.
dn_gpu_commands dn_gpu_take_commands(dn_gpu *gpu);

// Tells how long the GPU took over a list of several submits, before dn_gpu_played. A fast GPU then gets
// longer ones.
void dn_gpu_timed(dn_gpu *gpu, const dn_gpu_list *list, double milliseconds);

// Fails if a kernel met a bad index. If the host `failed`, what the list uploaded will be uploaded again.
bool dn_gpu_played(dn_gpu_list *list, bool failed, dn_error *error);

#endif
