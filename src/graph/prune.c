// Many networks end by taking one token of a sequence. What only that token needs is computed for it alone.
#include "graph/formulas.h"

enum { WHOLE = -1 };

// What a node's readers want of it: one position along an axis, or all.
typedef struct demand {
    bool is_asked;
    int axis;
    dn_dim position;
    dn_value replacement; // of size 1 along that axis
} demand;

// The axis of a reshape's input that becomes `axis` unchanged, or WHOLE.
static int axis_before_reshape(dn_value node, int axis) {
    const dn_shape *input = &node->inputs[0]->shape;
    for (int i = 0; i < input->rank; i++)
        if (dn_dim_same(input->dims[i], node->shape.dims[axis]) &&
            dn_dim_same(dn_shape_product(input, 0, i), dn_shape_product(&node->shape, 0, axis)))
            return i;
    return WHOLE;
}

// Whether each position along the axis is computed from that position of the inputs alone.
static bool is_separable(dn_value node, int axis) {
    if (axis == WHOLE || node->origin != DN_FROM_DATA) return false;
    if (node->kind == DN_MATMUL) return axis == node->shape.rank - 2;
    if (node->kind == DN_RESHAPE) return axis_before_reshape(node, axis) != WHOLE;
    return node->kind == DN_MAP || node->kind == DN_REDUCE || node->kind == DN_PERMUTE ||
           node->kind == DN_EXPAND || node->kind == DN_RETYPE;
}

// What a node asks of an input, to meet its own demand.
static demand demand_on(dn_value node, const demand *own, int input) {
    if (own->axis == WHOLE) {
        bool takes_one = node->kind == DN_SLICE && dn_dim_is(node->shape.dims[node->slice.axis], 1);
        return takes_one ? (demand){true, node->slice.axis, node->slice.start} : (demand){true, WHOLE};
    }
    int axis = own->axis;
    if (node->kind == DN_RESHAPE) axis = axis_before_reshape(node, axis);
    if (node->kind == DN_PERMUTE) axis = node->permute.order[axis];
    if (node->kind == DN_EXPAND && dn_dim_is(node->inputs[0]->shape.dims[axis], 1)) axis = WHOLE;
    if (node->kind == DN_MATMUL && input > 0) axis = WHOLE;
    return (demand){true, axis, own->position};
}

static void ask(demand *all, demand more) {
    if (!all->is_asked) *all = more;
    if (all->axis != more.axis || !dn_dim_same(all->position, more.position)) all->axis = WHOLE;
}

// True if a product is spared any rows. Anything less is not worth a new graph.
static bool find_demands(const dn_node_list *nodes, demand *demands) {
    bool pays = false;
    for (int i = nodes->count - 1; i >= 0; i--) {
        dn_value node = nodes->items[i];
        if (!is_separable(node, demands[i].axis)) demands[i].axis = WHOLE;
        pays |= node->kind == DN_MATMUL && demands[i].axis != WHOLE;
        for (int k = 0; k < node->input_count; k++)
            ask(&demands[node->inputs[k]->position], demand_on(node, &demands[i], k));
    }
    return pays;
}

static dn_value rebuild(dn_value node, const demand *demands) {
    const demand *own = &demands[node->position];
    dn_value *inputs = dn_new(&node->graph->arena, dn_value, node->input_count);
    if (!inputs) return &node->graph->poison;
    bool is_changed = false;
    for (int k = 0; k < node->input_count; k++) {
        const demand wanted = demand_on(node, own, k), *met = &demands[node->inputs[k]->position];
        inputs[k] = met->replacement;
        if (own->axis == WHOLE && met->axis != WHOLE) return inputs[k]; // the slice has been taken already
        if (own->axis != WHOLE && wanted.axis != met->axis)
            inputs[k] = dn_narrow(inputs[k], wanted.axis, wanted.position, dn_fixed(1));
        is_changed |= inputs[k] != node->inputs[k];
    }
    if (!is_changed && own->axis == WHOLE) return node;

    dn_shape shape = own->axis == WHOLE ? node->shape : dn_shape_with(node->shape, own->axis, dn_fixed(1));
    int order[DN_MAX_RANK];
    for (int i = 0; node->kind == DN_PERMUTE && i < shape.rank; i++) order[i] = node->permute.order[i];
    if (node->kind == DN_RESHAPE) return dn_reshape(inputs[0], shape);
    if (node->kind == DN_EXPAND) return dn_expand(inputs[0], shape);
    if (node->kind == DN_PERMUTE) return dn_permute(inputs[0], order);
    return dn_with_inputs(node, shape, inputs);
}

bool dn_prune(dn_graph *graph, int count, dn_value *roots) {
    dn_node_list nodes;
    if (graph->loop_count || !dn_collect(graph, &graph->arena, count, roots, &nodes))
        return !dn_failed(graph->error);
    demand *demands = dn_new(&graph->arena, demand, nodes.count);
    if (!demands) return false;
    for (int i = 0; i < count; i++) demands[roots[i]->position] = (demand){true, WHOLE};
    if (!find_demands(&nodes, demands)) return true;

    for (int i = 0; i < nodes.count && !dn_failed(graph->error); i++) {
        graph->source = nodes.items[i]->source;
        demands[i].replacement = rebuild(nodes.items[i], demands);
    }
    graph->source = NULL;
    for (int i = 0; i < count && !dn_failed(graph->error); i++)
        roots[i] = demands[roots[i]->position].replacement;
    return !dn_failed(graph->error);
}
