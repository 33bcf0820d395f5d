#include "graph/shape.h"

static int stored_rank(const dn_shape *shape) {
    return DN_MIN(shape->rank, DN_MAX_RANK);
}

void dn_shape_append(dn_shape *shape, dn_dim size) {
    if (shape->rank < DN_MAX_RANK) shape->dims[shape->rank] = size;
    if (shape->rank <= DN_MAX_RANK) shape->rank++;
}

dn_shape dn_shape_of_sizes(int rank, const int64_t *sizes) {
    dn_shape shape = {0};
    for (int i = 0; i < rank; i++) dn_shape_append(&shape, dn_fixed(sizes[i]));
    return shape;
}

dn_shape dn_shape_ones(int rank) {
    dn_shape shape = {0};
    for (int i = 0; i < rank; i++) dn_shape_append(&shape, dn_fixed(1));
    return shape;
}

dn_shape dn_shape_join(dn_shape front, dn_shape back) {
    if (back.rank > DN_MAX_RANK) return back;
    for (int i = 0; i < back.rank; i++) dn_shape_append(&front, back.dims[i]);
    return front;
}

dn_shape dn_shape_part(dn_shape shape, int first, int end) {
    dn_shape part = {0};
    for (int i = DN_MAX(first, 0); i < DN_MIN(end, stored_rank(&shape)); i++)
        dn_shape_append(&part, shape.dims[i]);
    return part;
}

dn_shape dn_shape_with(dn_shape shape, int axis, dn_dim size) {
    if (axis >= 0 && axis < stored_rank(&shape)) shape.dims[axis] = size;
    return shape;
}

dn_shape dn_shape_without(dn_shape shape, dn_axes axes) {
    dn_shape kept = {0};
    for (int i = 0; i < stored_rank(&shape); i++)
        if (!dn_has_axis(axes, i)) dn_shape_append(&kept, shape.dims[i]);
    return kept;
}

dn_axes dn_shape_unit_axes(const dn_shape *shape) {
    dn_axes axes = 0;
    for (int i = 0; i < stored_rank(shape); i++)
        if (dn_dim_is(shape->dims[i], 1)) axes |= dn_axis_bit(i);
    return axes;
}

dn_dim dn_shape_product(const dn_shape *shape, int first, int end) {
    dn_dim product = dn_fixed(1);
    for (int i = DN_MAX(first, 0); i < DN_MIN(end, stored_rank(shape)); i++) {
        // A value's sizes are below 2^31, so only a larger product could wrap when they change.
        if (dn_dim_less(dn_fixed(INT32_MAX), product)) dn_dim_pin(product), dn_dim_pin(shape->dims[i]);
        product = dn_dim_mul(product, shape->dims[i]);
    }
    return product;
}

bool dn_shape_is_empty(const dn_shape *shape) {
    for (int i = 0; i < stored_rank(shape); i++)
        if (dn_dim_is(shape->dims[i], 0)) return true;
    return false;
}

bool dn_shape_is_fixed(const dn_shape *shape) {
    for (int i = 0; i < stored_rank(shape); i++)
        if (!dn_is_fixed(shape->dims[i])) return false;
    return true;
}

bool dn_shapes_match(const dn_shape *a, const dn_shape *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < stored_rank(a); i++)
        if (dn_dim_now(a->dims[i]) != dn_dim_now(b->dims[i])) return false;
    for (int i = 0; i < stored_rank(a); i++) dn_dim_equal(a->dims[i], b->dims[i]);
    return true;
}

bool dn_shape_broadcast(const dn_shape *a, const dn_shape *b, dn_shape *result) {
    if (a->rank < b->rank) return dn_shape_broadcast(b, a, result);
    dn_shape joint = *a;
    for (int i = 0; i < b->rank && a->rank <= DN_MAX_RANK; i++) {
        dn_dim *size = &joint.dims[a->rank - b->rank + i], other = b->dims[i];
        if (dn_dim_is(other, 1)) continue;
        if (dn_dim_is(*size, 1) || dn_dim_match(*size, other)) {
            if (dn_dim_is(*size, 1) || dn_is_fixed(other)) *size = other;
        } else if (dn_dim_match(*size, dn_fixed(1))) {
            *size = other;
        } else if (!dn_dim_match(other, dn_fixed(1))) {
            return false;
        }
    }
    *result = joint;
    return true;
}

void dn_shape_now(const dn_shape *shape, int64_t *sizes) {
    for (int i = 0; i < stored_rank(shape); i++) sizes[i] = dn_dim_now(shape->dims[i]);
}

int64_t dn_shape_count_now(const dn_shape *shape) {
    int64_t count = 1;
    for (int i = 0; i < stored_rank(shape); i++)
        count = dn_size_product(count, DN_MAX(dn_dim_now(shape->dims[i]), 0));
    return count;
}

dn_label dn_shape_text(const dn_shape *shape) {
    int64_t sizes[DN_MAX_RANK];
    dn_shape_now(shape, sizes);
    return dn_dims_text(stored_rank(shape), sizes);
}
