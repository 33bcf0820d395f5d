// The WebGPU and WebGL back end. It calls no GPU itself: running a program adds to a list of commands (see
// queue.h), which the host plays. Its outputs are tensors with no `data`, whose elements are on the GPU or
// will be.
#ifndef DN_GPU_GPU_H
#define DN_GPU_GPU_H

#include "base/weight_store.h"
#include "plan/backend.h"

typedef struct dn_gpu dn_gpu;
typedef struct dn_webgl dn_webgl;

// A command, an argument, or the name of one of the host's buffers or shaders.
typedef uintptr_t dn_word;

typedef struct dn_gpu_limits {
    int64_t binding_bytes;
    int binding_count;     // storage buffers in one shader
    bool subgroups;        // shaders may use them, and their numbers
    int busy_threads;      // about how many it takes to keep every core at work
    const dn_webgl *webgl; // NULL on WebGPU
    int group_threads;     // the most in a workgroup: 128 in compatibility mode, else 256 or more
    int64_t submit_work;   // in multiply-adds, until the GPU has been timed; 0 leaves it to submits.c
} dn_gpu_limits;

dn_gpu *dn_gpu_create(dn_heap *heap, dn_gpu_limits limits, dn_error *error);
void dn_gpu_release(dn_gpu *gpu);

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

// Ends the list. The host plays all of it, waits for its reads, and calls dn_gpu_played.
const dn_word *dn_gpu_commands(dn_gpu *gpu, size_t *count);

// Tells how long the GPU took over the list, before dn_gpu_played. A fast GPU then gets longer submits.
void dn_gpu_timed(dn_gpu *gpu, double milliseconds);

// Fails if a kernel met a bad index. If the host `failed`, what the list uploaded will be uploaded again.
bool dn_gpu_played(dn_gpu *gpu, bool failed, dn_error *error);

#endif
