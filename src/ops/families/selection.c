// Operators that choose elements by their values. For most, the data decides how many.
#include "ops/operands.h"

static dn_value take_rows(dn_value x, dn_value indices) {
    return dn_take(x, indices, 0, DN_CLAMPED);
}

// An int32 vector of `size` elements, with each of `values` at its place.
static dn_value place(dn_value values, dn_value places, dn_dim size) {
    return dn_scatter(DN_REPLACE, dn_expand(dn_like(values, 0), DN_SHAPE(size)), places, values, 0,
                      DN_CLAMPED);
}

// The int32 positions at which a vector is true.
static dn_value true_positions(dn_op *op, dn_value mask) {
    dn_dim size = dn_size(mask, 0);
    if (dn_dim_is(size, 0)) return dn_iota(op->g, size);
    dn_value ranks = dn_checkpoint(op, dn_scan(DN_ADD, dn_cast(mask, DN_INT32), 0));
    dn_dim count = dn_read_dim(op, dn_pick(ranks, 0, dn_dim_plus(size, -1)));
    // The true ones go to places 1 and up, and the rest to place 0, which is dropped.
    dn_value places = dn_where(mask, ranks, dn_like(ranks, 0));
    return dn_narrow(place(dn_iota(op->g, size), places, dn_dim_plus(count, 1)), 0, dn_fixed(1), count);
}

// The coordinate along one axis, for positions in the flattened shape.
static dn_value unravel(dn_value positions, const dn_shape *shape, int axis) {
    dn_value stride = dn_from_dim(positions->graph, DN_INT32, dn_shape_product(shape, axis + 1, shape->rank));
    return dn_binary(DN_REM, dn_div(positions, stride),
                     dn_from_dim(positions->graph, DN_INT32, shape->dims[axis]));
}

static void top_k(dn_op *op) {
    dn_value x = op->in[0];
    int axis = dn_axis(op, dn_attr_int(op, "axis", -1), dn_rank(x));
    dn_dim k = op->in[1] ? dn_read_dim(op, op->in[1]) : dn_fixed(dn_attr_int(op, "k", -1));
    if (!dn_expect(op, !dn_dim_negative(k) && !dn_dim_less(dn_size(x, axis), k),
                   "cannot take the top %lld of %lld", (long long)dn_dim_now(k),
                   (long long)dn_dim_now(dn_size(x, axis))))
        return;
    dn_value best = dn_argsort_first(x, axis, dn_attr_int(op, "largest", 1), k);
    op->out[0] = dn_gather(x, best, axis, DN_CLAMPED);
    op->out[1] = dn_cast(best, DN_INT64);
}

static void non_zero(dn_op *op) {
    dn_value x = op->in[0], positions = true_positions(op, dn_cast(dn_ravel(x), DN_BOOL));
    dn_value rows[DN_MAX_RANK];
    for (int axis = 0; axis < dn_rank(x); axis++) rows[axis] = unravel(positions, &x->shape, axis);
    dn_value y = dn_rank(x) ? dn_stack(dn_rank(x), rows, 0)
                            : dn_expand(dn_like(positions, 0), DN_SHAPE(dn_fixed(0), dn_size(positions, 0)));
    op->out[0] = dn_cast(y, DN_INT64);
}

// The input and its axis. With no `axis` attribute, the input is flattened.
static dn_value input_along_axis(dn_op *op, int *axis) {
    dn_value x = dn_attr(op, "axis") ? op->in[0] : dn_ravel(op->in[0]);
    *axis = dn_axis(op, dn_attr_int(op, "axis", 0), dn_rank(x));
    return x;
}

static void compress(dn_op *op) {
    int axis;
    dn_value x = input_along_axis(op, &axis), condition = dn_ravel(op->in[1]);
    condition = dn_narrow(condition, 0, dn_fixed(0), dn_dim_min(dn_size(condition, 0), dn_size(x, axis)));
    op->out[0] = dn_take(x, true_positions(op, condition), axis, DN_CLAMPED);
}

// ---- Unique

static void sort_by_column(void *context, dn_value *order, const dn_value *column, dn_value *emitted) {
    (void)context, (void)emitted;
    *order = take_rows(*order, dn_argsort(take_rows(*column, *order), 0, false));
}

// The order of a matrix's rows in a dictionary: a stable sort by each column, from the last.
static dn_value sort_rows(dn_value rows) {
    dn_value order = dn_iota(rows->graph, dn_size(rows, 0)), columns = dn_reverse(dn_transpose(rows), 0);
    dn_repeat(rows->graph, &(dn_loop){.steps = dn_size(rows, 1),
                                      .state_count = 1,
                                      .sequence_count = 1,
                                      .states = &order,
                                      .sequences = &columns,
                                      .body = sort_by_column});
    return order;
}

// Whether each row, taken in `order`, differs from the one before. NaNs count as equal.
static dn_value starts_a_run(dn_value rows, dn_value order) {
    dn_value position = dn_iota(rows->graph, dn_size(rows, 0));
    dn_value row = take_rows(rows, order), before = take_rows(rows, take_rows(order, dn_plus(position, -1)));
    dn_value same =
        dn_or(dn_equal(row, before), dn_and(dn_unary(DN_IS_NAN, row), dn_unary(DN_IS_NAN, before)));
    dn_value differences = dn_ravel(dn_sum(dn_cast(dn_not(same), DN_INT32), dn_axis_bit(1)));
    return dn_or(dn_cast(differences, DN_BOOL), dn_equal(position, dn_like(position, 0)));
}

// The variant is onnxruntime's older form, which never sorts and has no output of first positions.
static void unique(dn_op *op) {
    int axis;
    dn_value x = input_along_axis(op, &axis), slices = dn_move_axis(x, axis, 0);
    dn_dim size = dn_size(x, axis);
    dn_value rows = dn_reshape(slices, DN_SHAPE(size, dn_shape_product(&slices->shape, 1, dn_rank(slices))));
    dn_value order = dn_checkpoint(op, sort_rows(rows)), fresh = starts_a_run(rows, order);
    dn_value starts = true_positions(op, fresh);
    dn_dim count = dn_size(starts, 0);

    dn_value ends = dn_pad(starts, 0, dn_fixed(0), dn_fixed(1), dn_from_dim(op->g, DN_INT32, size));
    dn_value lengths = dn_sub(dn_narrow(ends, 0, dn_fixed(1), count), starts);
    dn_value firsts = take_rows(order, starts);
    dn_value runs = place(dn_plus(dn_scan(DN_ADD, dn_cast(fresh, DN_INT32), 0), -1), order, size);
    if (op->variant || !dn_attr_int(op, "sorted", 1)) {
        dn_value arrival = dn_argsort(firsts, 0, false);
        firsts = take_rows(firsts, arrival);
        lengths = take_rows(lengths, arrival);
        runs = take_rows(place(dn_iota(op->g, count), arrival, count), runs);
    }
    op->out[0] = dn_take(x, firsts, axis, DN_CLAMPED);
    op->out[1] = dn_cast(firsts, DN_INT64);
    op->out[2 - op->variant] = dn_cast(runs, DN_INT64);
    op->out[3 - op->variant] = dn_cast(lengths, DN_INT64);
}

DN_FAMILY(selection) = {
    {"Compress", 9, 2, 2, compress},

    {"NonZero", 9, 1, 1, non_zero},
    {"TopK", 1, 1, 2, top_k},
    {"Unique", 11, 1, 1, unique},
    {"com.microsoft.Unique", 1, 1, 1, unique, true},
    {0},
};
