// The primitives that move elements without computing.
#include "graph/formulas.h"

dn_value dn_reshape(dn_value x, dn_shape shape) {
    dn_graph *g = x->graph;
    if (!dn_settle_shape(g, &shape)) return &g->poison;
    if (!dn_dim_equal(dn_shape_count(&x->shape), dn_shape_count(&shape)))
        return dn_reject(g, "cannot reshape %s to %s", dn_shape_text(&x->shape).text,
                         dn_shape_text(&shape).text);
    if (x->kind == DN_RESHAPE) x = x->inputs[0];
    if (dn_shapes_match(&x->shape, &shape)) return x;
    return dn_add_node(g, &(dn_node){DN_RESHAPE, x->type, shape, 1, &x});
}

// One axis can have no other order. dn_reshape would see through the detour.
dn_value dn_in_row_major(dn_value x) {
    dn_value line = dn_reshape(x, DN_SHAPE(dn_shape_count(&x->shape)));
    return line == x ? x : dn_add_node(x->graph, &(dn_node){DN_RESHAPE, x->type, x->shape, 1, &line});
}

dn_value dn_permute(dn_value x, const int *order) {
    dn_node node = {DN_PERMUTE, x->type, x->shape, 1, &x};
    dn_axes seen = 0;
    for (int i = 0; i < dn_rank(x); i++) {
        if (order[i] < 0 || order[i] >= dn_rank(x) || dn_has_axis(seen, order[i]))
            return dn_reject(x->graph, "the order is not a permutation of the axes of %s",
                             dn_shape_text(&x->shape).text);
        seen |= dn_axis_bit(order[i]);
        node.shape.dims[i] = x->shape.dims[order[i]];
        node.permute.order[i] = x->kind == DN_PERMUTE ? x->permute.order[order[i]] : (uint8_t)order[i];
    }
    if (x->kind == DN_PERMUTE) x = x->inputs[0];

    // Moving only axes of size 1 is a reshape, which fuses.
    for (int i = 0, last = -1; i < dn_rank(x); i++) {
        if (dn_dim_is(node.shape.dims[i], 1)) continue;
        if (node.permute.order[i] < last) return dn_add_node(x->graph, &node);
        last = node.permute.order[i];
    }
    return dn_reshape(x, node.shape);
}

bool dn_check_axis(dn_value x, int axis) {
    if (axis < 0 || axis >= dn_rank(x))
        dn_reject(x->graph, "%s has no axis %d", dn_shape_text(&x->shape).text, axis);
    return !dn_failed(x->graph->error);
}

static bool inside(dn_dim position, dn_dim size) {
    return !dn_dim_negative(position) && dn_dim_less(position, size);
}

dn_value dn_slice(dn_value x, int axis, dn_dim start, dn_dim count, int64_t step) {
    dn_graph *g = x->graph;
    dn_node node = {DN_SLICE, x->type, dn_shape_with(x->shape, axis, count), 1, &x, .slice = {axis, start}};
    if (!dn_check_axis(x, axis) || !dn_settle_shape(g, &node.shape)) return &g->poison;
    dn_dim size = x->shape.dims[axis];
    count = node.shape.dims[axis];
    if (dn_dim_is(count, 0)) return dn_add_node(g, &node);
    if (dn_dim_is(count, 1)) step = 1;

    if (step < -INT32_MAX || step > INT32_MAX || !inside(start, size) ||
        !inside(dn_dim_add(start, dn_dim_times(dn_dim_plus(count, -1), step)), size))
        return dn_reject(g, "cannot take %lld elements from position %lld on axis %d of %s",
                         (long long)dn_dim_now(count), (long long)dn_dim_now(start), axis,
                         dn_shape_text(&x->shape).text);
    if (step == 1 && dn_dim_same(count, size)) return x;
    node.slice.step = step;
    return dn_add_node(g, &node);
}

dn_value dn_expand(dn_value x, dn_shape shape) {
    dn_graph *g = x->graph;
    if (!dn_settle_shape(g, &shape)) return &g->poison;
    bool fits = dn_rank(x) <= shape.rank, repeats = false;
    dn_shape aligned = dn_shape_join(dn_shape_ones(shape.rank - dn_rank(x)), x->shape);
    for (int i = 0; fits && i < shape.rank; i++) {
        if (dn_dim_is(aligned.dims[i], 1))
            repeats |= !dn_dim_is(shape.dims[i], 1);
        else
            fits = dn_dim_match(aligned.dims[i], shape.dims[i]);
    }
    if (!fits)
        return dn_reject(g, "cannot broadcast %s to %s", dn_shape_text(&x->shape).text,
                         dn_shape_text(&shape).text);
    x = dn_reshape(x, aligned);
    if (!repeats) return x;
    if (x->kind == DN_EXPAND) x = x->inputs[0];
    return dn_add_node(g, &(dn_node){DN_EXPAND, x->type, shape, 1, &x});
}

// A concat that extends an earlier one, as in a DenseNet, copies that whole and not each of its parts again.
static void reuse_earlier_concats(dn_node *concat) {
    int axis = concat->concat.axis;
    for (dn_node pair = *concat; concat->input_count > 2; concat->input_count--) {
        const dn_shape *first = &concat->inputs[0]->shape, *second = &concat->inputs[1]->shape;
        pair.inputs = concat->inputs;
        pair.input_count = 2;
        pair.shape = dn_shape_with(concat->shape, axis, dn_dim_add(first->dims[axis], second->dims[axis]));
        dn_value earlier = dn_find_node(concat->inputs[0]->graph, &pair);
        if (!earlier) return;
        *++concat->inputs = earlier;
    }
}

dn_value dn_concat(int count, const dn_value *parts, int axis) {
    dn_value first = parts[0];
    dn_graph *g = first->graph;
    dn_node node = {DN_CONCAT, first->type, .inputs = dn_new(&g->arena, dn_value, count), .concat = {axis}};
    if (!node.inputs || !dn_check_axis(first, axis)) return &g->poison;

    dn_shape rest = dn_shape_with(first->shape, axis, dn_fixed(1));
    dn_dim total = dn_fixed(0);
    for (int i = 0; i < count; i++) {
        dn_value part = parts[i];
        dn_shape other = dn_shape_with(part->shape, axis, dn_fixed(1));
        if (part->type != first->type || !dn_shapes_match(&rest, &other))
            return dn_reject(g, "cannot join %s %s and %s %s along axis %d", dn_type_name(first->type),
                             dn_shape_text(&first->shape).text, dn_type_name(part->type),
                             dn_shape_text(&part->shape).text, axis);
        total = dn_dim_add(total, part->shape.dims[axis]);
        if (part->kind != DN_EMPTY) node.inputs[node.input_count++] = part;
    }
    if (node.input_count == 1) return node.inputs[0];
    node.shape = dn_shape_with(first->shape, axis, total);
    reuse_earlier_concats(&node);
    return dn_add_node(g, &node);
}
