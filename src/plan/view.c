#include "plan/view.h"

dn_order dn_row_major(void) {
    dn_order order;
    for (int i = 0; i < DN_MAX_RANK; i++) order.axes[i] = (uint8_t)i;
    return order;
}

dn_order dn_channels_last(int rank) {
    dn_order order = dn_row_major();
    for (int i = 1; i < rank; i++) order.axes[i] = (uint8_t)(i + 1 < rank ? i + 1 : 1);
    return order;
}

static int64_t reach(const dn_view *view, int axis) {
    int64_t stride = dn_dim_now(view->strides[axis]);
    return stride < 0 ? -stride : stride;
}

// Axes with no stride say nothing about the order, so they keep their places.
dn_order dn_view_order(const dn_view *view) {
    dn_order order = dn_row_major();
    uint8_t *axes = order.axes;
    for (int i = 0; i < view->shape.rank; i++) {
        for (int j = i + 1; j < view->shape.rank && reach(view, axes[i]); j++) {
            if (reach(view, axes[j]) <= reach(view, axes[i])) continue;
            uint8_t outer = axes[j];
            axes[j] = axes[i];
            axes[i] = outer;
        }
    }
    return order;
}

dn_view dn_view_dense(int buffer, const dn_shape *shape, dn_order order) {
    dn_view view = {.buffer = buffer, .shape = *shape};
    dn_dim stride = dn_fixed(1);
    for (int i = shape->rank - 1; i >= 0; i--) {
        int axis = order.axes[i];
        if (!dn_dim_is(shape->dims[axis], 1)) view.strides[axis] = stride;
        stride = dn_dim_mul(stride, shape->dims[axis]);
    }
    return view;
}

dn_view dn_view_permute(const dn_view *view, const uint8_t *order) {
    dn_view result = *view;
    for (int i = 0; i < view->shape.rank; i++) {
        result.shape.dims[i] = view->shape.dims[order[i]];
        result.strides[i] = view->strides[order[i]];
    }
    return result;
}

dn_view dn_view_unpermute(const dn_view *view, const uint8_t *order) {
    uint8_t inverse[DN_MAX_RANK] = {0};
    for (int i = 0; i < view->shape.rank; i++) inverse[order[i]] = (uint8_t)i;
    return dn_view_permute(view, inverse);
}

dn_view dn_view_slice(const dn_view *view, int axis, dn_dim start, dn_dim count, int64_t step) {
    dn_view result = *view;
    result.offset = dn_dim_add(view->offset, dn_dim_mul(start, view->strides[axis]));
    result.shape.dims[axis] = count;
    result.strides[axis] = dn_dim_times(view->strides[axis], dn_dim_is(count, 1) ? 0 : step);
    return result;
}

// Takes axes from the inside out. Each run of old axes that a run of new ones covers exactly must be evenly
// spaced.
bool dn_view_reshape(const dn_view *view, const dn_shape *shape, dn_view *result) {
    dn_view reshaped = {
        .buffer = view->buffer, .shape = *shape, .offset = view->offset, .advance = view->advance};
    dn_dim unit = dn_fixed(0), old_size = dn_fixed(1), new_size = dn_fixed(1); // of the present run
    int old = view->shape.rank;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (dn_dim_is(shape->dims[axis], 1)) continue;
        if (dn_dim_match(old_size, new_size)) old_size = new_size = dn_fixed(1);
        dn_dim covered = dn_dim_mul(new_size, shape->dims[axis]);
        while (dn_dim_now(old_size) < dn_dim_now(covered) && --old >= 0) {
            if (dn_dim_is(view->shape.dims[old], 1)) continue;
            if (dn_dim_is(old_size, 1))
                unit = view->strides[old];
            else if (!dn_dim_match(view->strides[old], dn_dim_mul(unit, old_size)))
                return false;
            old_size = dn_dim_mul(old_size, view->shape.dims[old]);
        }
        reshaped.strides[axis] = dn_dim_mul(unit, new_size);
        new_size = covered;
    }
    *result = reshaped;
    return true;
}

dn_view dn_view_align(const dn_view *view, const dn_shape *space, dn_axes skipped) {
    dn_view result = {
        .buffer = view->buffer, .shape = *space, .offset = view->offset, .advance = view->advance};
    skipped |= dn_shape_unit_axes(space);
    for (int from = 0, to = 0; from < view->shape.rank; from++) {
        if (dn_dim_is(view->shape.dims[from], 1)) continue;
        while (dn_has_axis(skipped, to)) to++;
        if (to < space->rank) result.strides[to++] = view->strides[from];
    }
    return result;
}
