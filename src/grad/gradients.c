// The backward sweep, and the rules of the primitives that only move elements.
#include "grad/gradients.h"

#include "grad/rules.h"

static dn_value permute_rule(dn_value y, dn_value g) {
    int inverse[DN_MAX_RANK];
    for (int axis = 0; axis < dn_rank(y); axis++) inverse[y->permute.order[axis]] = axis;
    return dn_permute(g, inverse);
}

static dn_value slice_rule(dn_value y, dn_value g) {
    int axis = y->slice.axis;
    int64_t step = y->slice.step;
    dn_dim start = y->slice.start;
    dn_value zero = dn_like(g, 0);
    if (step < 0) {
        g = dn_reverse(g, axis);
        start = dn_dim_add(start, dn_dim_times(dn_dim_plus(dn_size(g, axis), -1), step));
        step = -step;
    }
    if (step > 1) {
        g = dn_pad(dn_unsqueeze(g, dn_axis_bit(axis + 1)), axis + 1, dn_fixed(0), dn_fixed(step - 1), zero);
        g = dn_flatten(g, axis, axis + 2);
    }
    dn_dim end = dn_dim_add(start, dn_size(g, axis));
    return dn_pad(g, axis, start, dn_dim_sub(dn_size(y->inputs[0], axis), end), zero);
}

// The sum is taken without axes of size 1, so that sums which differ only in those are one node.
static dn_value expand_rule(dn_value y, dn_value g) {
    dn_axes units = dn_shape_unit_axes(&y->shape), repeated = dn_repeated_axes(y), axes = 0;
    for (int axis = dn_rank(y) - 1; axis >= 0; axis--)
        if (!dn_has_axis(units, axis)) axes = axes << 1 | dn_has_axis(repeated, axis);
    return dn_reshape(dn_sum(dn_squeeze(g, units), axes), y->inputs[0]->shape);
}

static dn_value concat_rule(dn_value y, dn_value g, int i) {
    int axis = y->concat.axis;
    dn_dim start = dn_fixed(0);
    for (int k = 0; k < i; k++) start = dn_dim_add(start, dn_size(y->inputs[k], axis));
    return dn_narrow(g, axis, start, dn_size(y->inputs[i], axis));
}

static dn_value update_rule(dn_value y, dn_value g, int i) {
    int axis = y->update.axis;
    dn_value of_rows = dn_narrow(g, axis, y->update.start, dn_size(y->inputs[1], axis));
    if (i == 1) return of_rows;
    dn_value of_rest =
        dn_update_slice(g, dn_zeros(g, of_rows->shape), axis, y->update.start, dn_size(g, axis));
    return dn_narrow(of_rest, axis, dn_fixed(0), dn_size(y->inputs[0], axis));
}

static dn_value apply_rule(dn_value y, dn_value g, int i) {
    switch (y->kind) {
    case DN_RESHAPE: return dn_reshape(g, y->inputs[0]->shape);
    case DN_RETYPE: return dn_cast(g, y->inputs[0]->type);
    case DN_PERMUTE: return permute_rule(y, g);
    case DN_SLICE: return slice_rule(y, g);
    case DN_EXPAND: return expand_rule(y, g);
    case DN_UPDATE_SLICE: return update_rule(y, g, i);
    case DN_CONCAT: return concat_rule(y, g, i);
    case DN_MAP: return dn_map_rule(y, g, i);
    case DN_REDUCE: return dn_reduce_rule(y, g, i);
    case DN_SCAN: return dn_scan_rule(y, g, i);
    case DN_GATHER: return dn_gather_rule(y, g, i);
    case DN_SCATTER: return dn_scatter_rule(y, g, i);
    case DN_MATMUL: return dn_matmul_rule(y, g, i);
    case DN_CONV: return dn_conv_rule(y, g, i);
    case DN_POOL: return dn_pool_rule(y, g, i);
    default:
        dn_fail(y->graph->error, DN_UNSUPPORTED, "there is no gradient through %s",
                y->source ? y->source->operator_name : "this value");
        return NULL;
    }
}

typedef struct note {
    bool varies; // with the weights
    int waits;   // for so many of its readers to pass their gradients back
    dn_value gradient;
} note;

static void credit(note *notes, dn_value x, dn_value share) {
    if (!share) return;
    if (x->kind == DN_EXPAND && dn_shapes_match(&share->shape, &x->inputs[0]->shape)) x = x->inputs[0];
    dn_value *total = &notes[x->id].gradient;
    *total = *total ? dn_add(*total, share) : share;
}

// Kernels run in the order in which their nodes were made. So the sweep goes depth first, last input first:
// it finishes a layer's weights before it goes on, and the layer's large gradient is not kept waiting for
// them.
static void sweep(note *notes, dn_value loss) {
    dn_graph *graph = loss->graph;
    const dn_source *outer = graph->source;
    dn_node_list ready = {0};
    graph->in_gradient = true;
    (void)dn_push(&graph->arena, &ready, loss);
    while (ready.count && !dn_failed(graph->error)) {
        dn_value y = ready.items[--ready.count], g = notes[y->id].gradient;
        graph->source = y->source;
        for (int i = y->input_count - 1; g && i >= 0; i--)
            if (notes[y->inputs[i]->id].varies) credit(notes, y->inputs[i], apply_rule(y, g, i));
        for (int i = 0; i < y->input_count; i++)
            if (notes[y->inputs[i]->id].varies && !--notes[y->inputs[i]->id].waits)
                (void)dn_push(&graph->arena, &ready, y->inputs[i]);
    }
    graph->source = outer;
    graph->in_gradient = false;
}

void dn_differentiate(dn_value loss, int count, const dn_value *weights, dn_value *gradients) {
    dn_graph *graph = loss->graph;
    for (int i = 0; i < count; i++) gradients[i] = &graph->poison;
    dn_node_list nodes;
    note *notes = dn_new(&graph->arena, note, graph->node_count);
    if (!notes || !dn_collect(graph, &graph->arena, 1, &loss, &nodes)) return;

    for (int i = 0; i < count; i++) notes[weights[i]->id].varies = true;
    for (int n = 0; n < nodes.count; n++) {
        dn_value y = nodes.items[n];
        for (int i = 0; i < y->input_count && (dn_is_float(y->type) || y->kind == DN_LOOP); i++)
            notes[y->id].varies |= notes[y->inputs[i]->id].varies;
    }

    for (int n = nodes.count - 1; n >= 0; n--) {
        dn_value y = nodes.items[n];
        for (int i = 0; i < y->input_count && (y == loss || notes[y->id].waits); i++)
            notes[y->inputs[i]->id].waits += notes[y->inputs[i]->id].varies;
    }

    notes[loss->id].gradient = dn_expand(dn_like(loss, 1), loss->shape);
    sweep(notes, loss);
    for (int i = 0; i < count; i++) {
        dn_value g = notes[weights[i]->id].gradient;
        gradients[i] = g ? g : dn_zeros(weights[i], weights[i]->shape);
    }
}
