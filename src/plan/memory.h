// How long buffers last, and how they share memory.
#ifndef DN_PLAN_MEMORY_H
#define DN_PLAN_MEMORY_H

#include "plan/plan.h"

// Whether the writer writes memory that the user reads, or writes through another view. An output counts as
// the memory of its donor.
bool dn_kernels_clash(const dn_plan *plan, const dn_kernel *writer, const dn_kernel *user);

// Sets each buffer's first and last use.
void dn_find_lifetimes(dn_plan *plan);

// At the present sizes. It sticks at INT64_MAX.
int64_t dn_buffer_bytes(const dn_buffer *buffer);

// A constant that one binding cannot hold is cut into pieces of this size.
static inline int64_t dn_piece_bytes(int64_t binding_bytes) {
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)binding_bytes));
}
static inline int dn_piece_count(int64_t binding_bytes, int64_t bytes) {
    return bytes <= binding_bytes ? 1 : (int)((bytes - 1) / dn_piece_bytes(binding_bytes) + 1);
}

// The most that a GPU's pool gives for a buffer; js/gpu/buffers.ts has the rule.
static inline int64_t dn_pooled_bytes(int64_t bytes) {
    return bytes + DN_MAX(bytes / 8, DN_MIN(bytes, 1 << 17)) + 256;
}

// Those of a kernel's operands that DN_MAX_OPERANDS limits.
int dn_count_operands_in_memory(const dn_plan *plan, const dn_kernel *kernel);

// How many buffers a GPU binds for a kernel, with the one in which it reports a bad index.
int dn_count_bindings(const dn_plan *plan, const dn_target *target, const dn_kernel *kernel);

// Gives each temporary buffer an aligned offset in one block, given sizes[buffer], so that buffers in use
// together never overlap. Returns the block's size, or -1 on failure.
int64_t dn_plan_offsets(const dn_plan *plan, const int64_t *sizes, int64_t *offsets, dn_error *error);

// For a back end that can share only whole buffers: gives each temporary that is used a slot, counted from 0,
// that suits its present size. Returns the count of slots, or -1 on failure.
int dn_plan_slots(const dn_plan *plan, int *slots, dn_error *error);

// What those slots take from the pool.
int64_t dn_slot_bytes(const dn_plan *plan, dn_error *error);

#endif
