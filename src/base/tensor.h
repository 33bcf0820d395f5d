// Counted arrays: a run's inputs and outputs, and a model's weights.
#ifndef DN_BASE_TENSOR_H
#define DN_BASE_TENSOR_H

#include "base/heap.h"
#include "base/types.h"

// A back end's own arrangement of a tensor, such as weights packed for a kernel. It is one heap block that
// starts with this, lasts as long as the tensor, and so serves every plan and session.
typedef struct dn_form dn_form;
struct dn_form {
    dn_form *next;
    const struct dn_form_kind *kind;
};

typedef struct dn_form_kind {
    void (*restore)(const dn_form *form, void *data); // writes back the elements that the form holds
    void (*release)(dn_form *form);                   // frees what it owns besides its block; may be NULL
} dn_form_kind;

struct dn_tensor {
    dn_heap *heap;
    int references;
    dn_type type;
    int rank;
    int64_t dims[DN_MAX_RANK];
    size_t count;

    void *data;     // NULL while `stand_in` holds the elements in its place, or only a GPU does
    int readers;    // holders of `data`
    dn_form *forms; // a list
    const dn_form *stand_in;
    bool wanted; // on the host

    bool is_weight; // a model's own, which never changes
    void *ticket;   // for a weight that went from the file to a depot, and so has no data: its name there

    // Set for a prefix: a stack of matrices that are the first rows of those in `store`, which has
    // dn_dim_room of them each. It has no data or forms itself.
    dn_tensor *store;
    bool may_append; // nothing has been written after its rows
};

// The elements are not set, but for a sequence's, which start NULL and are released with it.
dn_tensor *dn_tensor_new(dn_heap *heap, dn_type type, int rank, const int64_t *dims, dn_error *error);

// The same with no data: the caller supplies a heap block of dn_tensor_bytes, or a stand-in.
dn_tensor *dn_tensor_new_shell(dn_heap *heap, dn_type type, int rank, const int64_t *dims, dn_error *error);

// One integer or bool, of rank 0 or 1.
dn_tensor *dn_new_single(dn_heap *heap, dn_type type, int rank, int64_t value, dn_error *error);

// The first `rows` of a store, which it retains.
dn_tensor *dn_tensor_new_prefix(dn_tensor *store, int64_t rows, bool may_append, dn_error *error);

// What a back end reads in a tensor's place.
static inline dn_tensor *dn_tensor_whole(dn_tensor *tensor) {
    return tensor && tensor->store ? tensor->store : tensor;
}

static inline dn_tensor *dn_tensor_retain(dn_tensor *tensor) {
    tensor->references++;
    return tensor;
}

static inline dn_tensor **dn_sequence_items(const dn_tensor *sequence) {
    return (dn_tensor **)sequence->data;
}

// A weight's `data` may be read only between these two. Holding restores it if a form stands in for it, and
// if only a depot has it, fails as dn_tensor_at_hand does.
bool dn_tensor_hold_data(dn_tensor *tensor, dn_error *error);
void dn_tensor_let_go_data(dn_tensor *tensor);

// Whether the host can read a run's tensor. If not, it is marked as wanted, and the status is DN_PENDING.
bool dn_tensor_at_hand(dn_tensor *tensor, dn_error *error);

// Gives the tensor a form. If it holds every element, the data is freed unless somebody is holding that.
void dn_tensor_add_form(dn_tensor *tensor, dn_form *form, bool holds_everything);

#endif
