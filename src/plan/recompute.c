// A forward value that a gradient reads lasts from one end of the plan to the other. Unless it is a
// checkpoint, the gradient is given a copy instead, computed from the checkpoints before it. Copies are newer
// than their readers, so dn_collect puts each just before its first, and they last only a moment.
//
// At first the checkpoints are the results of all the products, so only maps and pools are computed again.
// Then they are spaced more and more widely (Chen, Xu, Zhang and Guestrin, 2016), until the plan fits.
#include "plan/recompute.h"

enum { MAX_DEPTH = 400 }; // of a chain of copies

typedef struct note {
    bool is_backward;
    int depth;        // from the checkpoints, so 0 for one of them
    dn_value *inputs; // as they were
    dn_value copy;
    int copied_at;
} note;

typedef struct rewriter {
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

// A gradient finds a maximum's place by comparing it with its inputs. Copies of those may round differently,
// so it must be taken from the copies.
static bool is_extreme(dn_value node) {
    if (node->kind == DN_POOL) return node->pool.op == DN_MAX;
    return node->kind == DN_REDUCE && (node->reduce.op == DN_MAX || node->reduce.op == DN_MIN);
}

// A sum, such as a norm's, is small and stays.
static bool is_cheap_to_repeat(dn_value node) {
    if (node->origin != DN_FROM_DATA) return dn_is_view(node);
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
        int depth = 0;
        for (int k = 0; k < node->input_count; k++) depth = DN_MAX(depth, note_of(r, own->inputs[k])->depth);
        bool is_copied =
            is_extreme(node) ? depth > 0 : depth < MAX_DEPTH && (is_dropped || is_cheap_to_repeat(node));
        own->depth = is_copied && !own->is_backward ? depth + 1 : 0;
        own->copy = NULL;
    }
}

// A product is copied once. A map is copied for each layer that reads it, as a skip connection's are far
// apart.
static dn_value copy_of(rewriter *r, dn_value node) {
    note *own = note_of(r, node);
    if (!own->depth) return node;
    if (own->copy && (is_product(node) || own->copied_at == r->layer)) return own->copy;
    dn_value copy = dn_duplicate(node);
    if (!copy) return node;
    for (int k = 0; k < node->input_count; k++) copy->inputs[k] = copy_of(r, own->inputs[k]);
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
        own->inputs = (dn_value *)dn_arena_copy(&node->graph->arena, (const void *)node->inputs,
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
    rewriter r = {.notes = dn_new(&graph->arena, note, graph->node_count)};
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
