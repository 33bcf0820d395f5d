// A kernel's space at the present sizes, with the axes merged where every view allows it.
#ifndef DN_CPU_WALK_H
#define DN_CPU_WALK_H

#include "plan/plan.h"

#define DN_WALK_AXES (DN_MAX_RANK + 2)

// A view in numbers.
typedef struct dn_access {
    const dn_view *view;
    dn_type type;
    bool is_constant;
    ptrdiff_t element_size;
    ptrdiff_t strides[DN_WALK_AXES]; // along the walk's axes
    uint8_t *memory;                 // the buffer, or NULL for positions
    ptrdiff_t start;                 // in this run and step
} dn_access;

// The kept axes come first, outermost first, and there are at least two. The reduced ones follow.
typedef struct dn_walk {
    int kept, rank;
    size_t sizes[DN_WALK_AXES];
    int access_count;
    dn_access *accesses;
} dn_walk;

// `order` lists the axes of the space as they are to be walked. Those from `first_reduced` on are reduced.
// With `keeps_columns`, the last kept axis merges with none. False if the space is too large to count.
typedef struct dn_walk_order {
    dn_order order;
    int first_reduced;
    bool keeps_columns;
} dn_walk_order;
bool dn_walk_bind(dn_walk *walk, const dn_shape *space, dn_walk_order order);

void dn_walk_swap_axes(dn_walk *walk, int a, int b);

static inline void *dn_access_at(const dn_access *access, ptrdiff_t offset) {
    return access->memory + (access->start + offset) * access->element_size;
}

// Rows number the places along every kept axis but the last.
static inline ptrdiff_t dn_row_offset(const dn_walk *walk, const dn_access *access, size_t row) {
    ptrdiff_t offset = 0;
    for (int axis = walk->kept - 2; axis > 0; row /= walk->sizes[axis--])
        offset += (ptrdiff_t)(row % walk->sizes[axis]) * access->strides[axis];
    return offset + (ptrdiff_t)row * access->strides[0];
}

#endif
