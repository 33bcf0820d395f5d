// Constant folding.
#include "graph/known.h"

// A folded value may outgrow the constants that it comes from only up to the first size, and all such values
// together up to the second. So the cast or dequantisation of a large weight is never folded, and a short
// file cannot ask for huge constants.
enum { FREE_BYTES = 256 << 10, FREE_BYTES_IN_ALL = 64 << 20 };

typedef struct mark {
    int64_t source_bytes; // of the constants that it comes from
    bool needed;
    bool is_remote; // one of those constants is only on a GPU
} mark;

static int64_t bytes_of(dn_value node) {
    return dn_size_product(dn_shape_count_now(&node->shape), (int64_t)dn_type_size(node->type));
}

static bool is_worth_folding(dn_value node, int64_t source_bytes, int64_t room) {
    if (node->origin != DN_FROM_CONSTANTS || !node->input_count) return false;
    // Storing a half would round what the kernels keep in float32.
    if (dn_is_half(node->type) && (node->kind == DN_MAP || node->kind == DN_REDUCE)) return false;
    // Views are free, but for a reshape of rearranged elements, which would copy at each run.
    if (dn_is_view(node)) {
        dn_primitive input = node->inputs[0]->kind;
        if (node->kind != DN_RESHAPE || (input != DN_PERMUTE && input != DN_SLICE) || dn_is_relabeling(node))
            return false;
    }
    return bytes_of(node) <= DN_MAX(source_bytes, DN_MIN(room, FREE_BYTES));
}

static void become_constant(dn_value node, dn_tensor *tensor) {
    node->input_count = 0;
    node->kind = tensor->count == 1 ? DN_SCALAR : DN_CONSTANT;
    if (tensor->count == 1)
        node->scalar.number = dn_read_element(tensor->type, tensor->data, 0);
    else
        node->constant.tensor = tensor;
}

bool dn_fold(dn_graph *graph, int count, const dn_value *roots) {
    dn_node_list nodes, folded = {0};
    if (!dn_collect(graph, &graph->arena, count, roots, &nodes)) return false;
    mark *marks = dn_new(&graph->arena, mark, nodes.count);
    if (!marks) return false;

    for (int i = 0; i < nodes.count; i++) {
        dn_value node = nodes.items[i];
        int64_t sum = node->kind == DN_CONSTANT ? bytes_of(node) : 0;
        marks[i].is_remote = node->kind == DN_CONSTANT && dn_tensor_handle(node->constant.tensor);
        for (int k = 0; k < node->input_count; k++) {
            sum += marks[node->inputs[k]->position].source_bytes;
            marks[i].is_remote |= marks[node->inputs[k]->position].is_remote;
        }
        marks[i].source_bytes = DN_MIN(sum, bytes_of(node));
    }
    for (int i = 0; i < count; i++) marks[roots[i]->position].needed = true;
    int64_t room = FREE_BYTES_IN_ALL;
    for (int i = nodes.count - 1; i >= 0; i--) {
        dn_value node = nodes.items[i];
        if (!marks[i].needed) continue;
        if (!marks[i].is_remote && is_worth_folding(node, marks[i].source_bytes, room)) {
            room -= bytes_of(node) - marks[i].source_bytes;
            if (!dn_push(&graph->arena, &folded, node)) return false;
        } else if (node->origin == DN_FROM_SHAPES && !dn_is_view(node) && node->input_count &&
                   dn_known_dims(node)) {
            node->kind = DN_DIMS;
            node->input_count = 0;
        } else {
            for (int k = 0; k < node->input_count; k++) marks[node->inputs[k]->position].needed = true;
        }
    }
    if (!folded.count) return !dn_failed(graph->error);

    dn_tensor **results = dn_new(&graph->arena, dn_tensor *, folded.count);
    if (!results ||
        !graph->evaluator.evaluate(graph->evaluator.user, graph, folded.count, folded.items, results))
        return false;
    for (int i = 0; i < folded.count; i++)
        if (dn_graph_keep(graph, results[i])) become_constant(folded.items[i], results[i]);
    return !dn_failed(graph->error);
}
