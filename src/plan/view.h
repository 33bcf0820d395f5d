// Where a value's elements lie in a buffer.
#ifndef DN_PLAN_VIEW_H
#define DN_PLAN_VIEW_H

#include "graph/shape.h"

// Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ..., counted in elements. A stride may
// be negative, and is 0 along an axis that repeats or has size 1.
typedef struct dn_view {
    int buffer;
    dn_shape shape;
    dn_dim strides[DN_MAX_RANK];
    dn_dim offset;
    dn_dim advance; // in a loop, added to the offset at each step
} dn_view;

// Axes from the outermost in memory to the innermost.
typedef struct dn_order {
    uint8_t axes[DN_MAX_RANK];
} dn_order;

dn_order dn_row_major(void);
dn_order dn_channels_last(int rank);
dn_order dn_view_order(const dn_view *view); // by present strides

dn_view dn_view_dense(int buffer, const dn_shape *shape, dn_order order);
dn_view dn_view_permute(const dn_view *view, const uint8_t *order);
dn_view dn_view_unpermute(const dn_view *view, const uint8_t *order);
dn_view dn_view_slice(const dn_view *view, int axis, dn_dim start, dn_dim count, int64_t step);

// False if the strides cannot express the new shape.
bool dn_view_reshape(const dn_view *view, const dn_shape *shape, dn_view *result);

// Lays the view's axes, in order and ignoring those of size 1, along the axes of `space` that are not
// skipped.
dn_view dn_view_align(const dn_view *view, const dn_shape *space, dn_axes skipped);

#endif
