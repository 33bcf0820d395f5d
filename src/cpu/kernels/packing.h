// Arranging weights in panels for the microkernels.
#ifndef DN_CPU_KERNELS_PACKING_H
#define DN_CPU_KERNELS_PACKING_H

#include "cpu/kernels/weights.h"
#include "cpu/microkernels/tiles.h"

static inline size_t dn_panel_size(const dn_weight_layout *layout) {
    size_t size = DN_PANEL;
    for (int i = 0; i < DN_DEPTH_AXES; i++) size *= (size_t)layout->depth[i].size;
    return size;
}

// The offset of each run along the last depth axis, which `line` numbers.
ptrdiff_t dn_line_offset(const dn_weight_layout *layout, ptrdiff_t line);

// Packs `columns` columns of one group. `first` is the address of the first of their elements.
void dn_pack(const dn_weight_layout *layout, dn_type type, const void *first, size_t columns, float *panels);
void dn_unpack(const dn_weight_layout *layout, dn_type type, void *first, size_t columns, float *panels);

// A replica that holds panels. Finding gives NULL if the tensor has none of that kind and layout. A new one
// has room for `count` floats, and is the caller's to fill and add.
typedef struct dn_packed {
    dn_replica replica;
    dn_type type;
    dn_weight_layout layout;
    _Alignas(DN_ALIGNMENT) float panels[];
} dn_packed;

dn_packed *dn_find_packed(const dn_tensor *tensor, const dn_replica_kind *kind,
                          const dn_weight_layout *layout);
dn_packed *dn_new_packed(const dn_tensor *tensor, const dn_replica_kind *kind, const dn_weight_layout *layout,
                         int64_t count, dn_error *error);

// All of a constant, packed. The tensor keeps the panels, and frees its own data if they hold all of that.
const float *dn_packed_weights(dn_tensor *tensor, const dn_weight_layout *layout, dn_error *error);

// The same for another kind of panels, which `fill` makes from the data.
const void *dn_new_packed_weights(dn_tensor *tensor, const dn_replica_kind *kind,
                                  const dn_weight_layout *layout, int64_t count,
                                  void (*fill)(dn_packed *packed, void *data), dn_error *error);

#endif
