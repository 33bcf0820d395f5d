// How long buffers last, and how they share memory.
#ifndef DN_PLAN_MEMORY_H
#define DN_PLAN_MEMORY_H

#include "plan/plan.h"

// Sets each buffer's first and last use.
void dn_find_lifetimes(dn_plan *plan);

// At the present sizes. It sticks at INT64_MAX.
int64_t dn_buffer_bytes(const dn_buffer *buffer);

// Gives each temporary buffer an aligned offset in one block, given sizes[buffer], so that buffers in use
// together never overlap. Returns the block's size, or -1 on failure.
int64_t dn_plan_offsets(const dn_plan *plan, const int64_t *sizes, int64_t *offsets, dn_error *error);

// For a back end that can share only whole buffers: gives each temporary that is used a slot, counted from 0,
// that suits its present size. Returns the count of slots, or -1 on failure.
int dn_plan_slots(const dn_plan *plan, int *slots, dn_error *error);

#endif
