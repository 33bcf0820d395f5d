// Operators that choose elements by their values. For most, the data decides how many.
#include <math.h>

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

// ---- NonMaxSuppression. Values are [batch, classes, candidates], with the best candidates first.

typedef struct candidates {
    dn_value low[2], high[2], area;
    dn_value max_overlap;
} candidates;

static void read_boxes(dn_op *op, dn_value order, candidates *c) {
    dn_value boxes = dn_unsqueeze(op->in[0], dn_axis_bit(1));
    bool centred = dn_attr_int(op, "center_point_box", 0);
    for (int i = 0; i < 2; i++) {
        dn_value a = dn_gather(dn_pick(boxes, 3, dn_fixed(i)), order, 2, DN_CLAMPED);
        dn_value b = dn_gather(dn_pick(boxes, 3, dn_fixed(i + 2)), order, 2, DN_CLAMPED);
        c->low[i] = centred ? dn_sub(a, dn_times(b, 0.5)) : dn_min(a, b);
        c->high[i] = centred ? dn_add(a, dn_times(b, 0.5)) : dn_max(a, b);
    }
    c->area = dn_mul(dn_sub(c->high[0], c->low[0]), dn_sub(c->high[1], c->low[1]));
}

// Emits the best candidate still alive in each class, or the number of candidates if there is none, and
// strikes out those that overlap it.
static void choose_box(void *context, dn_value *alive, const dn_value *items, dn_value *emitted) {
    (void)items;
    const candidates *c = context;
    dn_graph *g = c->area->graph;
    dn_dim count = dn_size(*alive, 2);
    dn_value position = dn_iota(g, count), zero = dn_like(c->area, 0), sides[2];
    dn_value best =
        dn_reduce(DN_MIN, dn_where(*alive, position, dn_from_dim(g, DN_INT32, count)), dn_axis_bit(2));
    for (int i = 0; i < 2; i++) {
        dn_value low = dn_max(c->low[i], dn_gather(c->low[i], best, 2, DN_CLAMPED));
        dn_value high = dn_min(c->high[i], dn_gather(c->high[i], best, 2, DN_CLAMPED));
        sides[i] = dn_max(dn_sub(high, low), zero);
    }
    dn_value shared = dn_mul(sides[0], sides[1]);
    dn_value covered = dn_sub(dn_add(c->area, dn_gather(c->area, best, 2, DN_CLAMPED)), shared);
    dn_value overlaps = dn_and(dn_less(zero, shared), dn_less(c->max_overlap, dn_div(shared, covered)));
    *alive = dn_and(dn_and(*alive, dn_less(best, position)), dn_not(overlaps));
    *emitted = dn_squeeze(best, dn_axis_bit(2));
}

// An optional input of one element, as a scalar. An empty one counts as left out.
static dn_value optional_scalar(dn_value x) {
    return x && !dn_shape_is_empty(&x->shape) ? dn_reshape(x, (dn_shape){0}) : NULL;
}

static void non_max_suppression(dn_op *op) {
    dn_value scores = op->in[1], limit = optional_scalar(op->in[2]);
    dn_value max_overlap = optional_scalar(op->in[3]), min_score = optional_scalar(op->in[4]);
    dn_dim count = dn_size(scores, 2), zero = dn_fixed(0);
    if (!dn_expect_rank(op, "scores", scores, 3, 3) ||
        !dn_expect_shape(op, "boxes", op->in[0], DN_SHAPE(dn_size(scores, 0), count, dn_fixed(4))))
        return;
    dn_dim steps = limit ? dn_read_dim(op, limit) : zero;
    dn_value eligible = dn_expand(dn_integer(op->g, DN_BOOL, 1), scores->shape);
    if (min_score) {
        eligible = dn_less(min_score, scores);
        scores = dn_where(eligible, scores, dn_like(scores, -INFINITY));
        dn_value counts = dn_sum(dn_cast(eligible, DN_INT32), dn_axis_bit(2));
        count = dn_read_dim(op, dn_reduce(DN_MAX, counts, dn_axes_between(0, 2)));
    }
    steps = dn_dim_min(steps, count);
    if (dn_shape_is_empty(&scores->shape) || !dn_dim_less(zero, steps)) {
        op->out[0] = dn_expand(dn_integer(op->g, DN_INT64, 0), DN_SHAPE(zero, dn_fixed(3)));
        return;
    }

    dn_value order = dn_argsort_first(scores, 2, true, count);
    dn_value alive = dn_gather(eligible, order, 2, DN_CLAMPED), chosen = NULL;
    candidates c = {.max_overlap = max_overlap ? max_overlap : dn_like(scores, 0)};
    read_boxes(op, order, &c);
    dn_repeat(op->g, &(dn_loop){.steps = steps,
                                .state_count = 1,
                                .emit_count = 1,
                                .states = &alive,
                                .emitted = &chosen,
                                .body = choose_box,
                                .context = &c});
    if (dn_op_failed(op)) return;

    chosen = dn_move_axis(chosen, 0, 2);
    dn_value found = dn_less(chosen, dn_from_dim(op->g, DN_INT32, count));
    dn_value boxes = dn_where(found, dn_gather(order, chosen, 2, DN_CLAMPED), dn_like(order, -1));
    boxes = dn_checkpoint(op, dn_ravel(boxes));
    dn_value kept = true_positions(op, dn_less_equal(dn_like(boxes, 0), boxes));
    dn_value columns[] = {unravel(kept, &chosen->shape, 0), unravel(kept, &chosen->shape, 1),
                          take_rows(boxes, kept)};
    op->out[0] = dn_cast(dn_stack(3, columns, 1), DN_INT64);
}

DN_FAMILY(selection) = {
    {"Compress", 9, 2, 2, compress},
    {"NonMaxSuppression", 10, 2, 5, non_max_suppression},
    {"NonZero", 9, 1, 1, non_zero},
    {"TopK", 1, 1, 2, top_k},
    {"Unique", 11, 1, 1, unique},
    {"com.microsoft.Unique", 1, 1, 1, unique, true},
    {0},
};
