// Reading and writing elements by index.
#include "graph/known.h"
#include "ops/operands.h"

static int axis_of_data(dn_op *op, int64_t fallback) {
    return dn_axis(op, dn_attr_int(op, "axis", fallback), dn_rank(op->in[0]));
}

static int read_reduction(dn_op *op) {
    return dn_attr_choice(op, "reduction", "none add mul max min");
}

static dn_scalar_op scatter_reduction(dn_op *op) {
    static const uint8_t OPS[] = {DN_REPLACE, DN_ADD, DN_MUL, DN_MAX, DN_MIN};
    return OPS[read_reduction(op)];
}

static void gather(dn_op *op) {
    dn_value data = op->in[0], indices = op->in[1];
    int axis = axis_of_data(op, 0);
    if (indices->origin == DN_FROM_DATA || dn_shape_count_now(&indices->shape) != 1) {
        op->out[0] = dn_take(data, indices, axis, DN_CHECKED);
        return;
    }
    // One index that the host knows makes a view.
    dn_dim index = dn_read_dim(op, indices), size = dn_size(data, axis);
    dn_dim position = dn_dim_negative(index) ? dn_dim_add(index, size) : index;
    dn_expect(op, !dn_dim_negative(position) && dn_dim_less(position, size),
              "index %lld is outside an axis of size %lld", (long long)dn_dim_now(index),
              (long long)dn_dim_now(size));
    op->out[0] = dn_unflatten(dn_narrow(data, axis, position, dn_fixed(1)), axis, indices->shape);
}

static void gather_elements(dn_op *op) {
    dn_value data = op->in[0], indices = op->in[1];
    int axis = axis_of_data(op, 0), rank = dn_rank(data);
    if (!dn_expect_rank(op, "indices", indices, rank, rank)) return;
    for (int i = 0; i < rank; i++) {
        if (i == axis) continue;
        dn_expect(op, !dn_dim_less(dn_size(data, i), dn_size(indices, i)),
                  "indices %s reach past the data %s on axis %d", dn_shape_text(&indices->shape).text,
                  dn_shape_text(&data->shape).text, i);
        data = dn_narrow(data, i, dn_fixed(0), dn_size(indices, i));
    }
    op->out[0] = dn_gather(data, indices, axis, DN_CHECKED);
}

static void scatter_elements(dn_op *op) {
    dn_expect_shape(op, "updates", op->in[2], op->in[1]->shape);
    op->out[0] =
        dn_scatter(scatter_reduction(op), op->in[0], op->in[1], op->in[2], axis_of_data(op, 0), DN_CHECKED);
}

// GatherND and ScatterND as indexing along one axis.
typedef struct tuple_indexing {
    dn_value data;      // [batch, positions, slice]
    dn_value positions; // [batch, tuples, 1]
    dn_shape slices;    // the shape of what the tuples address
} tuple_indexing;

static bool flatten_tuples(dn_op *op, tuple_indexing *flat) {
    dn_value data = op->in[0], indices = op->in[1];
    int rank = dn_rank(data), last = dn_rank(indices) - 1;
    int64_t batch_dims = dn_attr_int(op, "batch_dims", 0);
    if (!dn_expect_rank(op, "indices", indices, 1, DN_MAX_RANK) ||
        !dn_expect_between(op, "batch_dims", dn_fixed(batch_dims), 0, DN_MIN(last, rank)) ||
        !dn_expect_between(op, "the length of an index", dn_size(indices, last), 0, rank - batch_dims))
        return false;
    int first = (int)batch_dims, end = first + (int)dn_dim_pin(dn_size(indices, last));
    dn_shape batch = dn_shape_part(data->shape, 0, first), tuples = dn_shape_part(indices->shape, 0, last);
    dn_expect_shape(op, "indices", indices,
                    dn_shape_join(batch, dn_shape_part(indices->shape, first, last + 1)));

    dn_dim count = dn_shape_product(&data->shape, first, end);
    dn_value positions = dn_expand(dn_integer(op->g, DN_INT32, 0), tuples);
    for (int axis = first; axis < end; axis++) {
        dn_dim size = dn_size(data, axis);
        dn_value index = dn_pick(indices, last, dn_fixed(axis - first));
        // Looking an index up in 0, 1, 2, ... checks it against its own axis and makes it positive.
        if (end - first > 1) index = dn_take(dn_iota(op->g, size), index, 0, DN_CHECKED);
        positions =
            axis == first ? index : dn_add(dn_mul(positions, dn_from_dim(op->g, DN_INT32, size)), index);
    }
    dn_dim batches = dn_shape_count(&batch);
    flat->data = dn_reshape(data, DN_SHAPE(batches, count, dn_shape_product(&data->shape, end, rank)));
    flat->positions =
        dn_reshape(positions, DN_SHAPE(batches, dn_shape_product(&tuples, first, last), dn_fixed(1)));
    flat->slices = dn_shape_join(tuples, dn_shape_part(data->shape, end, rank));
    return !dn_op_failed(op);
}

static void gather_nd(dn_op *op) {
    tuple_indexing flat;
    if (flatten_tuples(op, &flat))
        op->out[0] = dn_reshape(dn_gather(flat.data, flat.positions, 1, DN_CHECKED), flat.slices);
}

static void scatter_nd(dn_op *op) {
    tuple_indexing flat;
    if (!flatten_tuples(op, &flat) || !dn_expect_shape(op, "updates", op->in[2], flat.slices)) return;
    dn_value updates = dn_reshape(op->in[2], dn_shape_with(flat.data->shape, 1, dn_size(flat.positions, 1)));
    dn_value y = dn_scatter(scatter_reduction(op), flat.data, flat.positions, updates, 1, DN_CHECKED);
    op->out[0] = dn_reshape(y, op->in[0]->shape);
}

static int is_circular(dn_op *op) {
    return dn_attr_choice(op, "mode", "linear circular");
}

// Whether the host knows that every sequence writes from one place, and stays inside the cache.
static bool find_common_start(dn_value starts, dn_dim last_start, dn_dim *start) {
    const dn_dim *known = starts ? dn_known_dims(starts) : start;
    for (int i = 0; known && starts && i < dn_shape_count_now(&starts->shape); i++)
        if (!dn_dim_equal(known[i], known[0])) return false;
    if (known) *start = known[0];
    return known && !dn_dim_negative(*start) && !dn_dim_less(last_start, *start);
}

static void tensor_scatter(dn_op *op) {
    dn_value cache = op->in[0], update = op->in[1], starts = op->in[2];
    int axis = axis_of_data(op, -2);
    dn_expect(op, axis > 0, "the axis cannot be the batch's");
    dn_dim capacity = dn_size(cache, axis), length = dn_dim_min(dn_size(update, axis), capacity);
    if (!dn_expect_shape(op, "update", update, dn_shape_with(cache->shape, axis, length))) return;
    if (!dn_expect_shape(op, "write_indices", starts, DN_SHAPE(dn_size(cache, 0)))) return;
    if (starts && !dn_expect(op, starts->type == DN_INT32 || starts->type == DN_INT64,
                             "write_indices is %s, not int32 or int64", dn_type_name(starts->type)))
        return;
    bool wraps = is_circular(op);
    dn_dim start = dn_fixed(0);
    if (update->kind != DN_EMPTY && find_common_start(starts, dn_dim_sub(capacity, length), &start)) {
        op->out[0] = dn_update_slice(cache, update, axis, start, capacity);
        return;
    }

    dn_value positions = dn_coordinate(op->g, update->shape, axis);
    if (starts) positions = dn_add(dn_cast(positions, starts->type), dn_extend_rank(starts, dn_rank(cache)));
    if (wraps) positions = dn_modulo(positions, dn_from_dim(op->g, positions->type, capacity));
    op->out[0] = dn_scatter(DN_REPLACE, cache, positions, update, axis, DN_CHECKED);
}

static void reverse_sequence(dn_op *op) {
    dn_value x = op->in[0];
    int rank = dn_rank(x), batch_axis = dn_axis(op, dn_attr_int(op, "batch_axis", 1), rank);
    int time_axis = dn_axis(op, dn_attr_int(op, "time_axis", 0), rank);
    dn_expect(op, batch_axis != time_axis, "batch_axis and time_axis are the same");
    if (!dn_expect_shape(op, "sequence_lens", op->in[1], DN_SHAPE(dn_size(x, batch_axis)))) return;
    dn_value length = dn_along_axis(op->in[1], batch_axis, rank);
    dn_value time = dn_cast(dn_coordinate(op->g, x->shape, time_axis), length->type);
    dn_value source = dn_where(dn_less(time, length), dn_sub(dn_plus(length, -1), time), time);
    op->out[0] = dn_gather(x, source, time_axis, DN_CHECKED);
}

// An index outside the depth gives a row with nothing on.
static void one_hot(dn_op *op) {
    int rank = dn_rank(op->in[0]) + 1, axis = dn_axis(op, dn_attr_int(op, "axis", -1), rank);
    dn_dim depth = dn_read_dim(op, op->in[1]);
    dn_value values = op->in[2];
    if (!dn_expect_between(op, "depth", depth, 1, INT32_MAX) ||
        !dn_expect_shape(op, "values", values, DN_SHAPE(dn_fixed(2))))
        return;
    dn_value index = dn_unsqueeze(dn_cast(op->in[0], DN_INT64), dn_axis_bit(axis));
    if (op->opset >= 11)
        index = dn_where(dn_less(index, dn_like(index, 0)),
                         dn_add(index, dn_from_dim(op->g, DN_INT64, depth)), index);
    // Classes are compared as int32, which is several times quicker.
    index = dn_cast(dn_clamp(index, dn_like(index, -1), dn_from_dim(op->g, DN_INT64, depth)), DN_INT32);
    dn_value classes = dn_along_axis(dn_iota(op->g, depth), axis, rank);
    op->out[0] =
        dn_where(dn_equal(index, classes), dn_pick(values, 0, dn_fixed(1)), dn_pick(values, 0, dn_fixed(0)));
}

DN_FAMILY(indexing) = {
    {"Gather", 1, 2, 2, gather},
    {"GatherElements", 11, 2, 2, gather_elements},
    {"GatherND", 11, 2, 2, gather_nd},
    {"OneHot", 9, 3, 3, one_hot},
    {"ReverseSequence", 10, 2, 2, reverse_sequence},
    {"Scatter", 9, 3, 3, scatter_elements, .check = read_reduction},
    {"ScatterElements", 11, 3, 3, scatter_elements, .check = read_reduction},
    {"ScatterND", 11, 3, 3, scatter_nd, .check = read_reduction},
    {"TensorScatter", 24, 2, 3, tensor_scatter, .check = is_circular},
    {0},
};
