// A forward value that a gradient reads is held from one end of the step to the other. Many follow cheaply
// from others that are held anyway: a SiLU from its gate, attention's weights from the queries and keys, and
// decoded weights from their quants. The gradients are given copies of those. A copy is newer than its
// readers, so it is computed just before the first of them.
#include "grad/rematerialize.h"

enum { MAX_DEPTH = 32, SMALL_SHARE = 8 };

typedef struct note {
    bool is_backward;
    bool is_held; // a gradient reads it, perhaps through views
    int depth;    // of the chain that computes it again, or 0 if it is not to be
    dn_value copy;
} note;

static void find_held(note *notes, dn_value node) {
    bool *is_backward = &notes[node->id].is_backward;
    *is_backward = node->is_gradient && node->input_count;
    for (int i = 0; i < node->input_count; i++) *is_backward |= notes[node->inputs[i]->id].is_backward;
    for (int i = 0; i < node->input_count && *is_backward; i++)
        notes[dn_under_views(node->inputs[i])->id].is_held = true;
}

// Attention's scores: a product that is larger than both its factors.
static bool is_outer_product(dn_value node) {
    if (node->kind != DN_MATMUL || dn_rank(node) < 3 ||
        dn_under_views(node->inputs[1])->origin != DN_FROM_DATA)
        return false;
    dn_dim depth = dn_size(node->inputs[0], -1);
    return dn_dim_less(depth, dn_size(node, -1)) && dn_dim_less(depth, dn_size(node, -2));
}

static bool is_cheap(dn_value node) {
    bool decodes = node->origin != DN_FROM_DATA && dn_is_computed(node);
    return node->kind == DN_MAP || decodes || is_outer_product(node);
}

// A norm's statistics are worth holding for the sake of its result.
static bool is_at_hand(const note *notes, dn_value input, dn_value reader) {
    input = dn_under_views(input);
    bool is_small = dn_shape_count_now(&input->shape) <= dn_shape_count_now(&reader->shape) / SMALL_SHARE;
    return !input->input_count || is_small || notes[input->id].is_held || notes[input->id].depth;
}

static int depth_of(const note *notes, dn_value node) {
    if (dn_is_view(node)) return notes[node->inputs[0]->id].depth;
    int depth = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!is_at_hand(notes, node->inputs[i], node)) return 0;
        depth = DN_MAX(depth, notes[node->inputs[i]->id].depth);
    }
    return depth < MAX_DEPTH && is_cheap(node) ? depth + 1 : 0;
}

static dn_value copy_of(note *notes, dn_value node) {
    note *own = &notes[node->id];
    if (!own->depth || own->copy) return own->depth ? own->copy : node;
    dn_value copy = dn_duplicate(node);
    if (!copy) return node;
    for (int i = 0; i < node->input_count; i++) copy->inputs[i] = copy_of(notes, node->inputs[i]);
    copy->is_gradient = true;
    return own->copy = copy;
}

void dn_rematerialize(dn_graph *graph, int count, const dn_value *gradients) {
    dn_node_list nodes;
    note *notes = dn_new(&graph->arena, note, graph->node_count);
    if (dn_failed(graph->error) || !dn_collect(graph, &graph->arena, count, gradients, &nodes)) return;
    for (int n = 0; n < nodes.count; n++) find_held(notes, nodes.items[n]);
    for (int n = 0; n < nodes.count; n++) {
        dn_value node = nodes.items[n];
        if (!notes[node->id].is_backward) notes[node->id].depth = depth_of(notes, node);
        for (int i = 0; i < node->input_count && notes[node->id].is_backward; i++)
            node->inputs[i] = copy_of(notes, node->inputs[i]);
    }
}
