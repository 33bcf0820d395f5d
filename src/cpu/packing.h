// Arranging weights in panels for the microkernels.
#ifndef DN_CPU_PACKING_H
#define DN_CPU_PACKING_H

#include "base/tensor.h"
#include "cpu/tiles.h"

#define DN_DEPTH_AXES 4

typedef struct dn_span {
    ptrdiff_t size, stride;
} dn_span;

// Where the elements of [groups][depth...][columns] lie. They are packed as
// [groups][panels][depth][DN_PANEL].
typedef struct dn_weight_layout {
    ptrdiff_t offset;
    dn_span groups, columns, depth[DN_DEPTH_AXES];
} dn_weight_layout;

static inline size_t dn_panel_size(const dn_weight_layout *layout) {
    size_t size = DN_PANEL;
    for (int i = 0; i < DN_DEPTH_AXES; i++) size *= (size_t)layout->depth[i].size;
    return size;
}

// Packs `columns` columns of one group. `first` is the address of the first of their elements.
void dn_pack(const dn_weight_layout *layout, dn_type type, const void *first, size_t columns, float *panels);

// All of a constant, packed. The tensor keeps the panels, and frees its own data if they hold all of that.
const float *dn_packed_form(dn_tensor *tensor, const dn_weight_layout *layout, dn_error *error);

#endif
