// Folding a scale for each channel into the convolution before it.
#include "grad/gradients.h"
#include "grad/rules.h"

typedef struct note {
    int use_count;
    dn_value rebuilt;
} note;

// A factor that broadcasts to the relabeling y, as one that broadcasts to its input.
static dn_value before_relabeling(dn_value y, dn_value factor) {
    dn_shape shape = y->inputs[0]->shape;
    for (int axis = 0, from = 0; axis < shape.rank; axis++) {
        if (dn_dim_is(shape.dims[axis], 1)) continue;
        while (dn_dim_is(dn_size(y, from), 1)) from++;
        shape.dims[axis] = dn_size(factor, from++);
    }
    return dn_reshape(factor, shape);
}

// x * factor, if x is a convolution with a bias or none that nothing else reads. Otherwise NULL. Frozen
// weights are left alone: scaled, they would need a gradient.
static dn_value scaled(const note *notes, dn_value x, dn_value factor) {
    if (notes[x->id].use_count != 1 || dn_failed(x->graph->error)) return NULL;
    if (dn_is_relabeling(x)) {
        dn_value inner =
            scaled(notes, x->inputs[0], dn_cast(before_relabeling(x, factor), x->inputs[0]->type));
        return inner ? dn_cast(dn_reshape(inner, x->shape), x->type) : NULL;
    }
    if (dn_is_map(x, DN_ADD) && x->inputs[1]->kind == DN_EXPAND && x->inputs[0]->kind == DN_CONV) {
        dn_value inner = scaled(notes, x->inputs[0], factor), bias = notes[x->inputs[1]->id].rebuilt;
        return inner ? dn_add(inner, dn_mul(dn_unexpanded(bias), factor)) : NULL;
    }
    if (x->kind != DN_CONV || x->inputs[1]->origin != DN_FROM_DATA ||
        (dn_shape_unit_axes(&factor->shape) | dn_axis_bit(1)) != dn_axes_between(0, dn_rank(x)))
        return NULL;
    dn_value conv = notes[x->id].rebuilt, weights = conv->inputs[1];
    dn_shape filters = dn_shape_join(dn_shape_part(weights->shape, 0, 2), dn_shape_ones(dn_rank(x) - 1));
    if (!dn_dim_is(dn_size(factor, 1), 1)) factor = dn_reshape(factor, filters);
    return dn_conv(conv->inputs[0], dn_mul(weights, factor), &x->conv.window, dn_spatial_shape(x));
}

static dn_value rebuild(const note *notes, dn_value x) {
    if (dn_is_map(x, DN_MUL) && x->inputs[1]->kind == DN_EXPAND && x->inputs[1]->origin == DN_FROM_DATA) {
        dn_value folded = scaled(notes, x->inputs[0], dn_unexpanded(notes[x->inputs[1]->id].rebuilt));
        if (folded) return folded;
    }
    dn_value *inputs = dn_new(&x->graph->arena, dn_value, x->input_count);
    if (!inputs || !x->input_count) return x;
    for (int i = 0; i < x->input_count; i++) inputs[i] = notes[x->inputs[i]->id].rebuilt;
    return dn_with_inputs(x, x->shape, inputs);
}

dn_value dn_fold_scales(dn_value root) {
    dn_graph *graph = root->graph;
    dn_node_list nodes;
    note *notes = dn_new(&graph->arena, note, graph->node_count);
    if (!notes || !dn_collect(graph, &graph->arena, 1, &root, &nodes)) return &graph->poison;
    for (int n = 0; n < nodes.count; n++)
        for (int i = 0; i < nodes.items[n]->input_count; i++)
            notes[nodes.items[n]->inputs[i]->id].use_count++;

    const dn_source *outer = graph->source;
    for (int n = 0; n < nodes.count && !dn_failed(graph->error); n++) {
        graph->source = nodes.items[n]->source;
        notes[nodes.items[n]->id].rebuilt = rebuild(notes, nodes.items[n]);
    }
    graph->source = outer;
    return dn_failed(graph->error) ? &graph->poison : notes[root->id].rebuilt;
}
