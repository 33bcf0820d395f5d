// The safetensors format: the size of a JSON header in eight bytes, the header, then the tensors. The header
// gives each tensor's type, shape and place, and a map of strings.
#ifndef DN_BASE_SAFETENSORS_H
#define DN_BASE_SAFETENSORS_H

#include "base/arena.h"
#include "base/tensor.h"

typedef struct dn_stored_tensor {
    const char *name;
    dn_type type; // DN_UNDEFINED if a file has one that Dunlin lacks
    int rank;
    int64_t dims[DN_MAX_RANK];
    const void *data; // in a file, it may not be aligned
} dn_stored_tensor;

// One that has a tensor's type, shape and elements.
dn_stored_tensor dn_stored_as(const char *name, const dn_tensor *tensor);
size_t dn_stored_bytes(const dn_stored_tensor *tensor);

// The file, as a uint8 vector, or NULL after any failure in the arena. `metadata` has keys and values in
// turn, then NULL. The tensors are aligned if the wider types come first.
dn_tensor *dn_safetensors_write(dn_arena *arena, const char *const *metadata, int count,
                                const dn_stored_tensor *tensors);

typedef struct dn_safetensors {
    dn_arena *arena;
    const char *noun;               // what messages call it, as "checkpoint"
    DN_LIST(const char *) metadata; // keys and values in turn
    DN_LIST(dn_stored_tensor) tensors;
} dn_safetensors;

// Reads the header into `{arena, noun}`, and checks that every tensor lies within the bytes, which it does
// not copy. `kind` completes "this is not", as "a Dunlin checkpoint" does.
bool dn_safetensors_read(dn_safetensors *file, const char *kind, const void *bytes, size_t size);

const char *dn_safetensors_metadata(const dn_safetensors *file, const char *key);          // "" if absent
const dn_stored_tensor *dn_safetensors_find(const dn_safetensors *file, const char *name); // NULL if absent

// The elements of the tensor with this name, type and shape. NULL after a failure, as when there is none.
const void *dn_safetensors_require(const dn_safetensors *file, const dn_stored_tensor *wanted);

// Says that the file is damaged at a tensor. Returns false.
bool dn_safetensors_reject(const dn_safetensors *file, const char *name);

#endif
