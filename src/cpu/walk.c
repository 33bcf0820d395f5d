#include "cpu/walk.h"

static ptrdiff_t stride_of(const dn_access *access, int axis) {
    return axis < 0 ? 0 : (ptrdiff_t)dn_dim_now(access->view->strides[axis]);
}

static bool continues_last_axis(const dn_walk *walk, int axis, size_t size) {
    for (const dn_access *a = walk->accesses; a < walk->accesses + walk->access_count; a++)
        if (a->strides[walk->rank - 1] != (int64_t)stride_of(a, axis) * (int64_t)size) return false;
    return true;
}

// An `axis` of -1 adds one of size 1.
static void add_axis(dn_walk *walk, int axis, size_t size, bool may_merge) {
    if (may_merge && continues_last_axis(walk, axis, size))
        walk->sizes[walk->rank - 1] *= size;
    else
        walk->sizes[walk->rank++] = size;
    for (dn_access *a = walk->accesses; a < walk->accesses + walk->access_count; a++)
        a->strides[walk->rank - 1] = stride_of(a, axis);
}

static bool add_axes(dn_walk *walk, const dn_shape *space, const uint8_t *axes, int count) {
    int first = walk->rank;
    int64_t total = 1;
    for (int i = 0; i < count; i++) {
        int64_t size = dn_dim_now(space->dims[axes[i]]);
        total = dn_size_product(total, size);
        if (total > DN_MAX_BYTES) return false;
        if (size != 1) add_axis(walk, axes[i], (size_t)size, walk->rank > first);
    }
    return true;
}

void dn_walk_swap_axes(dn_walk *walk, int a, int b) {
    size_t size = walk->sizes[a];
    walk->sizes[a] = walk->sizes[b];
    walk->sizes[b] = size;
    for (dn_access *access = walk->accesses; access < walk->accesses + walk->access_count; access++) {
        ptrdiff_t stride = access->strides[a];
        access->strides[a] = access->strides[b];
        access->strides[b] = stride;
    }
}

bool dn_walk_bind(dn_walk *walk, const dn_shape *space, dn_walk_order o) {
    const uint8_t *axes = o.order.axes;
    walk->rank = 0;
    if (!add_axes(walk, space, axes, o.first_reduced - o.keeps_columns)) return false;
    if (o.keeps_columns) {
        int columns = axes[o.first_reduced - 1];
        add_axis(walk, columns, (size_t)dn_dim_now(space->dims[columns]), false);
    }
    while (walk->rank < 2) {
        add_axis(walk, -1, 1, false);
        dn_walk_swap_axes(walk, 0, walk->rank - 1);
    }
    walk->kept = walk->rank;
    return add_axes(walk, space, axes + o.first_reduced, space->rank - o.first_reduced);
}
