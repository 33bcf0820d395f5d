// A forward value that a gradient reads lasts from one end of the plan to the other. Unless it is a
// checkpoint, the gradient is given a copy instead, computed from the checkpoints before it. Copies are newer
// than their readers, so dn_collect puts each just before its first, and they last only a moment.
//
// At first the checkpoints are the results of all the products, so only maps and pools are computed again.
// Then they are spaced more and more widely (Chen, Xu, Zhang and Guestrin, 2016), until the plan fits.
#include "plan/recompute.h"

#include <string.h>

enum { MAX_DEPTH = 400 }; // of a chain of copies

typedef struct note {
    bool is_backward, is_checkpoint;
    bool is_costly;   // a product, or computed from one that is not a checkpoint
    int depth;        // from the checkpoints
    dn_value *inputs; // as they were
    dn_value copy;
    int copied_at;
} note;

typedef struct rewriter {
    dn_graph *graph;
    dn_node_list nodes;
    note *notes; // by id
    int layer;   // how many products the backward pass has been through
} rewriter;

static note *note_of(const rewriter *r, dn_value node) {
    return &r->notes[node->id];
}

static int64_t bytes_of(dn_value node) {
    return dn_shape_count_now(&node->shape) * (int64_t)dn_type_size(node->type);
}

static bool is_product(dn_value node) {
    return node->kind == DN_CONV || node->kind == DN_MATMUL || node->kind == DN_WEIGHT_GRADIENT;
}

// What is much smaller than its input, as a norm's statistics are, is not worth computing again.
static bool is_cheap_to_repeat(dn_value node) {
    if (node->origin != DN_FROM_DATA) return dn_is_view(node);
    if (node->kind == DN_POOL) return bytes_of(node) >= bytes_of(node->inputs[0]);
    return dn_is_view(node) || node->kind == DN_MAP || node->kind == DN_CONCAT || node->kind == DN_GATHER;
}

// A product is a checkpoint once those since the last have come to `spacing` bytes.
static void choose_checkpoints(const rewriter *r, int64_t spacing) {
    int64_t dropped = 0;
    for (int i = 0; i < r->nodes.count; i++) {
        dn_value node = r->nodes.items[i];
        note *own = note_of(r, node);
        bool is_dropped = is_product(node) && (dropped += bytes_of(node)) <= spacing;
        if (is_product(node) && !is_dropped) dropped = 0;
        *own = (note){own->is_backward, .is_costly = is_dropped, .inputs = own->inputs};
        for (int k = 0; k < node->input_count; k++) {
            const note *input = note_of(r, own->inputs[k]);
            own->depth = DN_MAX(own->depth, input->depth + 1);
            own->is_costly |= input->is_costly;
        }
        own->is_checkpoint =
            own->is_backward || own->depth > MAX_DEPTH || !(is_dropped || is_cheap_to_repeat(node));
        if (own->is_checkpoint) own->depth = 0, own->is_costly = false;
    }
}

// A product is copied once. A map is copied for each layer that reads it, as a skip connection's are far
// apart.
static dn_value copy_of(rewriter *r, dn_value node) {
    note *own = note_of(r, node);
    if (own->is_checkpoint) return node;
    if (own->copy && (is_product(node) || own->copied_at == r->layer)) return own->copy;
    dn_value *inputs = dn_new(&r->graph->arena, dn_value, node->input_count);
    dn_value copy = dn_arena_copy(&r->graph->arena, node, 1, sizeof *node);
    if (!inputs || !copy) return node;
    for (int k = 0; k < node->input_count; k++) inputs[k] = copy_of(r, own->inputs[k]);
    copy->inputs = inputs;
    copy->id = r->graph->node_count++;
    own->copied_at = r->layer;
    return own->copy = copy;
}

static void rewrite(rewriter *r, int64_t spacing) {
    choose_checkpoints(r, spacing);
    for (int i = 0; i < r->nodes.count; i++) {
        dn_value node = r->nodes.items[i];
        const note *own = note_of(r, node);
        if (!own->is_backward) continue;
        for (int k = 0; k < node->input_count; k++) node->inputs[k] = copy_of(r, own->inputs[k]);
        r->layer += is_product(node);
    }
}

// Gives the bytes of the forward pass's products.
static int64_t take_notes(rewriter *r) {
    int64_t total = 0;
    for (int i = 0; i < r->nodes.count; i++) {
        dn_value node = r->nodes.items[i];
        note *own = note_of(r, node);
        own->inputs = (dn_value *)dn_arena_copy(&r->graph->arena, (const void *)node->inputs,
                                                node->input_count, sizeof(dn_value));
        own->is_backward = node->is_gradient && node->input_count;
        for (int k = 0; k < node->input_count; k++)
            own->is_backward |= note_of(r, node->inputs[k])->is_backward;
        total += is_product(node) && !own->is_backward ? bytes_of(node) : 0;
    }
    return total;
}

bool dn_recompute(dn_graph *graph, dn_backend *backend, const dn_node_list *outputs, int64_t limit) {
    enum { FINEST = 64 }; // the first spacing is this part of all the products
    rewriter r = {graph, .notes = dn_new(&graph->arena, note, graph->node_count)};
    int64_t least = dn_measure_graph(graph, backend, outputs).bytes;
    if (!dn_collect(graph, &graph->arena, outputs->count, outputs->items, &r.nodes)) return false;
    int64_t total = take_notes(&r);
    for (int64_t spacing = 0; least > limit && spacing <= total && !dn_failed(graph->error);
         spacing = DN_MAX(spacing + spacing / 4, total / FINEST) + 1) {
        rewrite(&r, spacing);
        int64_t bytes = dn_measure_graph(graph, backend, outputs).bytes;
        least = DN_MIN(least, bytes);
    }
    if (least > limit)
        dn_fail(graph->error, DN_OUT_OF_MEMORY,
                "out of memory: the step does not fit in the limit of %lld bytes; it needs %lld",
                (long long)limit, (long long)least);
    return !dn_failed(graph->error);
}
