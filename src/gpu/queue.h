// The list of commands, and the tensors that it moves.
#ifndef DN_GPU_QUEUE_H
#define DN_GPU_QUEUE_H

#include "gpu/gpu.h"
#include "gpu/step.h"

// js/gpu/commands.ts has the same numbers. Above its lowest 8 bits, a command's first word has its length.
// Buffers and shaders are named by the addresses of their owners here.
typedef enum dn_command {
    DN_CREATE,   // buffer, bytes
    DN_BORROW,   // buffer: the next that the host has lent
    DN_FORGET,   // buffer or shader
    DN_WRITE,    // buffer, address, bytes
    DN_READ,     // buffer, address, bytes
    DN_COMPILE,  // shader, address of its text, buffers, which are written (a bit each), bytes of parameters
    DN_DISPATCH, // shader, x, y, offset of the parameters, then the buffers, and that of any parameters
    DN_LABEL,    // address of a kernel's description, for the dispatches that follow
    DN_DRAW,     // shader, first texel, end, instances, channels (a bit each), the buffers, the parameters
    DN_SUBMIT,   // what came before goes to the GPU by itself
    DN_TRIM,     // the pool's free buffers are destroyed
} dn_command;

// As checked_index leaves it, in integers.wgsl.
typedef struct dn_gpu_fault {
    uint32_t happened;
    uint32_t blame; // a place in `suspects`
    int64_t index;
    uint32_t extent;
} dn_gpu_fault;

struct dn_gpu_list {
    dn_arena arena;
    DN_LIST(dn_tensor *) kept;
    DN_LIST(struct dn_resident *) uploads;
    DN_LIST(const dn_source *) suspects;
    dn_tensor *fault;
    size_t kept_bytes;
    double work;
};

struct dn_gpu {
    dn_backend backend;
    int references; // the owner's, and one for each tensor's form
    dn_heap *heap;
    dn_gpu_limits limits;
    dn_arena arena; // of `copier`
    dn_dispatch copier;
    dn_weight_store store;
    double submit_work; // see submits.h

    // There is always room to forget every name and to read the fault, so that those cannot fail.
    dn_word *words;
    size_t count, capacity, name_count;

    dn_gpu_list *list;   // NULL until the present one needs it
    double list_work;    // so far
    double submit_share; // how full the last submit is, from 0 to 1
};

// ---- queue.c. After a failure, nothing more is added.

bool dn_enqueue(dn_gpu *gpu, const dn_word *command, size_t count, dn_error *error);
#define DN_ENQUEUE(gpu, error, ...)                                                                          \
    dn_enqueue(gpu, (dn_word[]){__VA_ARGS__}, DN_COUNT(((dn_word[]){__VA_ARGS__})), error)
void dn_forget(dn_gpu *gpu, dn_word name);

// That of the present commands, or NULL after a failure.
dn_gpu_list *dn_present_list(dn_gpu *gpu, dn_error *error);

// Whether so much is waiting that the commands should be played before more are added.
bool dn_gpu_is_full(const dn_gpu *gpu);

// Retains a tensor and holds its data until the list has been played.
bool dn_keep(dn_gpu *gpu, dn_tensor *tensor, dn_error *error);

// The step's address names the shader.
bool dn_enqueue_shader(dn_gpu *gpu, const dn_dispatch *step, dn_error *error);

// `buffers` has one for each binding, then that of the parameters if there are any.
void dn_enqueue_dispatch(dn_gpu *gpu, const dn_dispatch *step, int64_t groups, const dn_word *buffers,
                         size_t parameter_offset, dn_error *error);

// The buffer in which kernels report a bad index, and the number by which they blame a node.
dn_word dn_fault_buffer(dn_gpu *gpu, dn_error *error);
uint32_t dn_suspect(dn_gpu *gpu, const dn_source *source, dn_error *error);

// ---- tensors.c

// A tensor's form on the GPU. Piece i of it is in the buffer named by its address plus i.
typedef struct dn_resident {
    dn_replica replica;
    dn_gpu *gpu;
    dn_packing packing;
    int piece_count; // that the host holds
    bool borrowed;
} dn_resident;

// The same as dn_gpu_buffer, with the elements rearranged unless `packing` is NULL.
dn_word dn_packed_buffer(dn_gpu *gpu, dn_tensor *tensor, const dn_packing *packing, dn_error *error);

// A tensor in a new buffer, for a kernel to write. An empty one stays on the host.
dn_tensor *dn_gpu_tensor(dn_gpu *gpu, dn_type type, int rank, const int64_t *dims, dn_error *error);

bool dn_gpu_copy(dn_gpu *gpu, dn_tensor *from, dn_tensor *to, dn_error *error);

// Gives a tensor `data`, which holds its elements once the commands have been played.
bool dn_gpu_download(dn_gpu *gpu, dn_tensor *tensor, dn_error *error);

void dn_evict(dn_resident *resident);

#endif
