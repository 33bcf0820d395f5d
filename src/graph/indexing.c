// The primitives that take positions from a tensor.
#include "graph/formulas.h"

static bool check_indices(dn_value data, dn_value indices, int axis) {
    if (indices->type != DN_INT32 && indices->type != DN_INT64)
        dn_reject(data->graph, "the indices are %s, not int32 or int64", dn_type_name(indices->type));
    return dn_check_axis(data, axis);
}

static dn_value misfit(dn_value data, dn_value other, int axis) {
    return dn_reject(data->graph, "cannot index axis %d of %s with %s", axis,
                     dn_shape_text(&data->shape).text, dn_shape_text(&other->shape).text);
}

dn_value dn_gather(dn_value data, dn_value indices, int axis, dn_indexing indexing) {
    if (!check_indices(data, indices, axis)) return &data->graph->poison;
    dn_shape shape = dn_shape_with(data->shape, axis, dn_fixed(1));
    if (dn_rank(indices) != dn_rank(data) || !dn_shape_broadcast(&shape, &indices->shape, &shape) ||
        (data->kind == DN_EMPTY && !dn_shape_is_empty(&shape)))
        return misfit(data, indices, axis);
    dn_value inputs[] = {dn_expand(data, dn_shape_with(shape, axis, data->shape.dims[axis])),
                         dn_expand(indices, shape)};
    return dn_add_node(data->graph, &(dn_node){DN_GATHER, data->type, shape, 2, inputs,
                                               .gather = {axis, indexing == DN_CHECKED}});
}

dn_value dn_scatter(dn_scalar_op op, dn_value data, dn_value indices, dn_value updates, int axis,
                    dn_indexing indexing) {
    if (!check_indices(data, indices, axis)) return &data->graph->poison;
    if (updates->type != data->type)
        return dn_reject(data->graph, "the updates are %s and the data is %s", dn_type_name(updates->type),
                         dn_type_name(data->type));
    if (dn_rank(updates) != dn_rank(data)) return misfit(data, updates, axis);
    if (updates->kind == DN_EMPTY) return data;
    for (int i = 0; i < dn_rank(data); i++)
        if (dn_dim_less(data->shape.dims[i], i == axis ? dn_fixed(1) : updates->shape.dims[i]))
            return misfit(data, updates, axis);
    dn_value inputs[] = {data, dn_expand(indices, updates->shape), updates};
    return dn_add_node(data->graph, &(dn_node){DN_SCATTER, data->type, data->shape, 3, inputs,
                                               .scatter = {op, axis, indexing == DN_CHECKED}});
}

dn_value dn_update_slice(dn_value base, dn_value rows, int axis, dn_dim start, dn_dim length) {
    if (!dn_check_axis(base, axis)) return &base->graph->poison;
    dn_shape part = dn_shape_with(base->shape, axis, dn_size(rows, axis));
    if (rows->type != base->type || !dn_shapes_match(&rows->shape, &part)) return misfit(base, rows, axis);
    assert(dn_dim_now(start) >= 0 && dn_dim_now(start) + dn_dim_now(part.dims[axis]) <= dn_dim_now(length));
    assert(base->kind != DN_EMPTY && rows->kind != DN_EMPTY &&
           dn_dim_now(dn_size(base, axis)) <= dn_dim_now(length));
    return dn_add_node(base->graph,
                       &(dn_node){DN_UPDATE_SLICE, base->type, dn_shape_with(base->shape, axis, length), 2,
                                  (dn_value[]){base, rows}, .update = {axis, start}});
}

dn_value dn_take(dn_value data, dn_value indices, int axis, dn_indexing indexing) {
    if (!check_indices(data, indices, axis)) return &data->graph->poison;
    // The result is gathered in its final shape, so that no reshape keeps it from fusing. For that the data
    // gets as many axes as the indices have, and the indices as many as the data.
    dn_shape before = dn_shape_part(data->shape, 0, axis),
             after = dn_shape_part(data->shape, axis + 1, dn_rank(data));
    dn_shape picks = dn_rank(indices) ? indices->shape : dn_shape_ones(1);
    dn_shape source = dn_shape_with(dn_shape_ones(picks.rank), 0, data->shape.dims[axis]);
    dn_shape places =
        dn_shape_join(dn_shape_join(dn_shape_ones(before.rank), picks), dn_shape_ones(after.rank));
    dn_value taken = dn_gather(dn_reshape(data, dn_shape_join(dn_shape_join(before, source), after)),
                               dn_reshape(indices, places), axis, indexing);
    return dn_rank(indices) ? taken : dn_squeeze(taken, dn_axis_bit(axis));
}
