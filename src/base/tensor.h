// Counted arrays: a run's inputs and outputs, and a model's weights.
#ifndef DN_BASE_TENSOR_H
#define DN_BASE_TENSOR_H

#include "base/strings.h"
#include "base/types.h"

// A tensor's elements in a back end's own arrangement: weights packed for a kernel, or a buffer on a GPU. It
// is one heap block that starts with this, lasts as long as the tensor, and so serves every plan and session.
typedef struct dn_replica dn_replica;
struct dn_replica {
    dn_replica *next;
    const struct dn_replica_kind *kind;
    bool is_complete; // `restore` gives every element
};

typedef struct dn_replica_kind {
    void (*restore)(const dn_replica *replica, void *data); // writes back the elements that it holds
    void (*release)(dn_replica *replica); // frees what it owns besides its block; may be NULL
} dn_replica_kind;

typedef enum dn_residency {
    DN_ON_HOST,   // in `data`. Replicas may hold the elements too.
    DN_PACKED,    // in a complete replica, and in `data` only while the tensor is pinned
    DN_ON_DEVICE, // in a device's buffer alone
    DN_REQUESTED, // likewise, and a run is waiting for the host to download it
    DN_STREAMED,  // with the caller, who reads or writes parts of it. It has a `port`, and its `count` is 0.
} dn_residency;

struct dn_tensor {
    dn_heap *heap;
    int references;
    dn_type type;
    int rank;
    int64_t dims[DN_MAX_RANK];
    size_t count;
    bool is_weight;   // a model's own, which never changes
    bool is_borrowed; // `data` is the caller's

    dn_residency residency;
    void *data;
    int pins;
    int port;             // of the model: input i, or for ~i, output i
    dn_replica *replicas; // a list

    dn_strings *strings; // what its numbers stand for. NULL within a run, where that is the run's table.

    // A KV cache view is the start of a longer buffer along one axis, and has no elements of its own.
    struct dn_cache_view {
        dn_tensor *buffer; // NULL for any other tensor; dn_dim_capacity gives its length
        int axis;
        bool may_append; // nothing has been written after the view's end
    } cache;
};

// The elements are not set, but for a sequence's or a mapping's, which start NULL and are released with it.
dn_tensor *dn_tensor_new(dn_heap *heap, dn_type type, int rank, const int64_t *dims, dn_error *error);

// The same with no data: the caller supplies a heap block of dn_tensor_bytes, or another residency.
dn_tensor *dn_tensor_new_shell(dn_heap *heap, dn_type type, int rank, const int64_t *dims, dn_error *error);

dn_tensor *dn_tensor_new_streamed(dn_heap *heap, dn_type type, int rank, const int64_t *dims,
                                  dn_error *error);

// The most items in a sequence that is fed, or that SplitToSequence makes.
#define DN_MAX_ITEMS (1 << 16)

// One integer or bool, of rank 0 or 1.
dn_tensor *dn_new_single(dn_heap *heap, dn_type type, int rank, int64_t value, dn_error *error);

// It retains the buffer.
dn_tensor *dn_tensor_new_cache_view(struct dn_cache_view view, int64_t length, dn_error *error);

// What a back end reads in a tensor's place.
static inline dn_tensor *dn_tensor_storage(dn_tensor *tensor) {
    return tensor && tensor->cache.buffer ? tensor->cache.buffer : tensor;
}

static inline dn_tensor *dn_tensor_retain(dn_tensor *tensor) {
    tensor->references++;
    return tensor;
}

// Puts a tensor, or NULL, in a place. It takes over the reference.
static inline void dn_replace_tensor(dn_tensor **place, dn_tensor *tensor) {
    dn_tensor *old = *place;
    *place = tensor;
    dn_tensor_release(old);
}

static inline dn_tensor **dn_sequence_items(const dn_tensor *sequence) {
    return (dn_tensor **)sequence->data;
}

// Sets an element of a tensor of strings to its number in a table, which is NULL after a failure.
void dn_set_string(dn_tensor *tensor, size_t index, dn_strings *strings, const char *text, dn_error *error);

// A weight's `data` may be read only between these two. Pinning restores it if it is packed, and if it is on
// a device, fails as dn_tensor_require_on_host does.
bool dn_tensor_pin(dn_tensor *tensor, dn_error *error);
void dn_tensor_unpin(dn_tensor *tensor);

// Whether the host can read a run's tensor. If not, it becomes DN_REQUESTED, and the status is DN_PENDING.
bool dn_tensor_require_on_host(dn_tensor *tensor, dn_error *error);

// Gives a tensor that is on a device the `data` into which to download it.
bool dn_tensor_add_host_copy(dn_tensor *tensor, dn_error *error);
void dn_tensor_drop_host_copy(dn_tensor *tensor);

// If the replica is complete, the tensor becomes DN_PACKED.
void dn_tensor_add_replica(dn_tensor *tensor, dn_replica *replica, bool is_complete);

// For a weight that went from the file to a device's weight store. The handle is a heap block of a replica's
// size, whose address names the weight there. Any other tensor's is NULL.
void dn_tensor_set_handle(dn_tensor *weight, void *handle);
const void *dn_tensor_handle(const dn_tensor *tensor);

#endif
