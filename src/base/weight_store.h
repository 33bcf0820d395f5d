// Where the host keeps one model's weights, outside the heap: buffers on a GPU, which all the model's
// sessions there share. A weight's handle is the address of a heap block that lasts as long as it does.
#ifndef DN_BASE_WEIGHT_STORE_H
#define DN_BASE_WEIGHT_STORE_H

#include "base/types.h"

// Zero is none.
typedef struct dn_weight_store {
    int id;
    bool (*holds)(int id, const void *name);
    // Adds the next `size` of a weight's `total` bytes. The host reports a failure itself, later.
    void (*append)(int id, const void *name, size_t total, const void *bytes, size_t size);
} dn_weight_store;

// Whether a weight may go from the file straight to the weight store: the GPU must take its bytes as they
// are, and it must be too large for lowering to have much use for its elements.
static inline bool dn_weight_store_takes(const dn_weight_store *store, uint64_t type, uint64_t bytes) {
    enum { MIN_BYTES = 1 << 18 };
    return store->id && bytes >= MIN_BYTES && bytes <= INT32_MAX && dn_type_is_known((int64_t)type) &&
           type != DN_BOOL && type != DN_FLOAT64 && dn_type_bits((dn_type)type) >= 8;
}

#endif
