// Adding nodes, sharing equal ones, and walking them.
#include "graph/graph.h"

#include <string.h>

void dn_graph_init(dn_graph *graph, dn_heap *heap, dn_dims *dims, dn_evaluator evaluator, dn_error *error) {
    *graph = (dn_graph){.arena = {.heap = heap, .error = error},
                        .error = error,
                        .dims = dims,
                        .evaluator = evaluator,
                        .poison = {.kind = DN_POISON, .type = DN_FLOAT32, .graph = graph}};
}

void dn_graph_free(dn_graph *graph) {
    for (int i = 0; i < graph->tensors.count; i++) dn_tensor_release(graph->tensors.items[i]);
    graph->tensors.count = 0;
    dn_arena_free(&graph->arena);
}

dn_value dn_reject(dn_graph *graph, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    dn_vfail(graph->error, DN_INVALID_MODEL, format, arguments);
    va_end(arguments);
    return &graph->poison;
}

bool dn_graph_keep(dn_graph *graph, dn_tensor *tensor) {
    if (tensor && dn_push(&graph->arena, &graph->tensors, tensor)) return true;
    dn_tensor_release(tensor);
    return false;
}

bool dn_settle_shape(dn_graph *graph, dn_shape *shape) {
    if (shape->rank > DN_MAX_RANK)
        return dn_fail(graph->error, DN_UNSUPPORTED, "a value needs more than %d axes", DN_MAX_RANK);
    for (int i = 0; i < shape->rank; i++) {
        dn_dim *size = &shape->dims[i];
        if (dn_dim_less(*size, dn_fixed(2))) *size = dn_fixed(dn_dim_pin(*size));
        if (dn_dim_now(*size) < 0)
            return dn_fail(graph->error, DN_INVALID_MODEL, "shape %s has a negative size",
                           dn_shape_text(shape).text);
        // Positions along an axis are int32.
        if (dn_dim_less(dn_fixed(INT32_MAX), *size))
            return dn_fail(graph->error, DN_UNSUPPORTED, "shape %s is too large", dn_shape_text(shape).text);
    }
    if (dn_shape_count_now(shape) > INT64_C(1) << 48)
        return dn_fail(graph->error, DN_UNSUPPORTED, "shape %s is too large", dn_shape_text(shape).text);
    return !dn_failed(graph->error);
}

static bool same_dims(const dn_dim *a, const dn_dim *b, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (!dn_dim_same(a[i], b[i])) return false;
    return true;
}

dn_quantization dn_quantization_of(const dn_node *node) {
    if (node->kind == DN_MATMUL) return node->matmul.quantization;
    if (node->kind == DN_EXPERT_MATMUL) return node->experts.quantization;
    return node->kind == DN_CONV ? node->conv.quantization : (dn_quantization){DN_QUANT_NONE};
}

dn_dim dn_variable_setting(const dn_node *node) {
    switch (node->kind) {
    case DN_SLICE: return node->slice.start;
    case DN_UPDATE_SLICE: return node->update.start;
    case DN_SORT: return node->sort.count;
    case DN_LOOP: return node->repeat.steps;
    default: return dn_fixed(0);
    }
}

// For members that have no padding.
#define SAME_BYTES(member) !memcmp(&a->member, &b->member, sizeof a->member)

static bool same_settings(const dn_node *a, const dn_node *b) {
    if (!dn_dim_same(dn_variable_setting(a), dn_variable_setting(b))) return false;
    switch (a->kind) {
    case DN_INPUT: return a->input.index == b->input.index;
    case DN_CONSTANT: return a->constant.tensor == b->constant.tensor;
    case DN_SCALAR: return a->scalar.number.integer == b->scalar.number.integer; // so 0 and -0 differ
    case DN_DIMS: return same_dims(a->elements, b->elements, dn_shape_count_now(&a->shape));
    case DN_PERMUTE: return !memcmp(a->permute.order, b->permute.order, (size_t)a->shape.rank);
    case DN_SLICE: return a->slice.axis == b->slice.axis && a->slice.step == b->slice.step;
    case DN_MAP: return a->map.op == b->map.op;
    case DN_REDUCE: return SAME_BYTES(reduce);
    case DN_SCAN: return SAME_BYTES(scan);
    case DN_GATHER: return a->gather.axis == b->gather.axis && a->gather.checked == b->gather.checked;
    case DN_SCATTER:
        return a->scatter.op == b->scatter.op && a->scatter.axis == b->scatter.axis &&
               a->scatter.checked == b->scatter.checked;
    case DN_UPDATE_SLICE: return a->update.axis == b->update.axis;
    case DN_CONCAT: return a->concat.axis == b->concat.axis;
    case DN_SORT: return a->sort.axis == b->sort.axis && a->sort.descending == b->sort.descending;
    case DN_MATMUL: return SAME_BYTES(matmul);
    case DN_CONV: return SAME_BYTES(conv);
    case DN_POOL: return SAME_BYTES(pool);
    case DN_ATTENTION: return a->attention == b->attention;
    case DN_EXPERT_MATMUL: return SAME_BYTES(experts);
    case DN_WEIGHT_GRADIENT: return SAME_BYTES(weight_gradient);
    case DN_ITEMS: return a->items.held == b->items.held;
    case DN_LOOP: return a->repeat.number == b->repeat.number;
    case DN_LOOP_STATE: return a->loop == b->loop && a->loop_port.index == b->loop_port.index;
    case DN_LOOP_ITEM: return a->loop == b->loop;
    case DN_LOOP_RESULT: return a->loop_port.index == b->loop_port.index;
    default: return true;
    }
}

static bool same_inputs(const dn_node *a, const dn_node *b) {
    for (int i = 0; i < a->input_count; i++)
        if (a->inputs[i] != b->inputs[i]) return false;
    return true;
}

static bool same_node(const void *member, const void *key) {
    const dn_node *a = member, *b = key;
    return a->kind == b->kind && a->type == b->type && a->shape.rank == b->shape.rank &&
           a->input_count == b->input_count && same_dims(a->shape.dims, b->shape.dims, a->shape.rank) &&
           same_inputs(a, b) && same_settings(a, b);
}

// The setting that best tells apart nodes with the same inputs.
static int64_t distinction_of(const dn_node *node) {
    switch (node->kind) {
    case DN_INPUT: return node->input.index;
    case DN_CONSTANT: return (int64_t)(uintptr_t)node->constant.tensor;
    case DN_SCALAR: return node->scalar.number.integer;
    case DN_DIMS: return dn_dim_now(node->elements[0]);
    case DN_MAP: return node->map.op;
    case DN_LOOP_STATE:
    case DN_LOOP_RESULT: return node->loop_port.index;
    default: return dn_dim_now(dn_variable_setting(node));
    }
}

static uint32_t hash_node(const dn_node *node) {
    int64_t words[] = {node->kind, distinction_of(node), dn_shape_count_now(&node->shape)};
    uint32_t hash = dn_hash(0, words, sizeof words);
    return dn_hash(hash, (const void *)node->inputs, (size_t)node->input_count * sizeof(dn_value));
}

static bool is_part_of_loop(dn_primitive kind) {
    return kind == DN_LOOP || kind == DN_LOOP_STATE || kind == DN_LOOP_ITEM || kind == DN_LOOP_RESULT;
}

static void inherit(dn_node *node) {
    if (!dn_shape_is_fixed(&node->shape) || !dn_is_fixed(dn_variable_setting(node)) || node->kind == DN_DIMS)
        node->origin = DN_FROM_SHAPES;
    for (int i = 0; i < node->input_count; i++) {
        node->origin = DN_MAX(node->origin, node->inputs[i]->origin);
        node->loop = DN_MAX(node->loop, node->inputs[i]->loop);
    }
    if (node->kind == DN_INPUT || is_part_of_loop(node->kind)) node->origin = DN_FROM_DATA;
    if (node->kind == DN_LOOP) node->loop = 0;
}

dn_value dn_find_node(const dn_graph *graph, const dn_node *draft) {
    return dn_set_find(&graph->nodes, hash_node(draft), same_node, draft);
}

// Strings are held as numbers, which may be moved, chosen and tested for equality, and nothing more.
static bool computes_on_strings(const dn_node *node) {
    bool has_strings = node->type == DN_STRING || (node->input_count && node->inputs[0]->type == DN_STRING);
    switch (has_strings ? node->kind : DN_POISON) {
    case DN_MAP: return node->map.op != DN_EQUAL && node->map.op != DN_SELECT;
    case DN_SCATTER: return node->scatter.op != DN_REPLACE;
    default:
        return has_strings && (node->kind == DN_REDUCE || node->kind == DN_SCAN ||
                               (node->kind >= DN_SORT && node->kind < DN_LOOP));
    }
}

dn_value dn_add_node(dn_graph *graph, const dn_node *draft) {
    dn_node node = *draft;
    if (!dn_failed(graph->error) && computes_on_strings(&node))
        dn_fail(graph->error, DN_UNSUPPORTED, "it is not supported for strings");
    if (dn_failed(graph->error) || !dn_settle_shape(graph, &node.shape)) return &graph->poison;
    if (dn_shape_is_empty(&node.shape) && node.kind != DN_ITEMS)
        node = (dn_node){.kind = DN_EMPTY, .type = node.type, .shape = node.shape};

    uint32_t hash = hash_node(&node);
    dn_node *known = dn_set_find(&graph->nodes, hash, same_node, &node);
    if (known) return known;

    inherit(&node);
    node.graph = graph;
    node.source = graph->source;
    node.is_gradient = graph->in_gradient;
    node.id = graph->node_count++;
    node.inputs = (dn_value *)dn_arena_copy(&graph->arena, (const void *)node.inputs, node.input_count,
                                            sizeof(dn_value));
    dn_node *added = node.inputs ? dn_arena_copy(&graph->arena, &node, 1, sizeof node) : NULL;
    return added && dn_set_add(&graph->arena, &graph->nodes, hash, added) ? added : &graph->poison;
}

dn_value dn_with_inputs(dn_value node, dn_shape shape, dn_value *inputs) {
    dn_node draft = *node;
    draft.shape = shape;
    draft.inputs = inputs;
    draft.elements = NULL;
    draft.unknowable = false;
    draft.visit = 0;
    draft.origin = DN_FROM_CONSTANTS;
    return dn_add_node(node->graph, &draft);
}

dn_value dn_duplicate(dn_value node) {
    dn_graph *graph = node->graph;
    dn_value copy = dn_arena_copy(&graph->arena, node, 1, sizeof *node);
    if (!copy) return NULL;
    copy->id = graph->node_count++;
    copy->inputs = (dn_value *)dn_arena_copy(&graph->arena, (const void *)node->inputs, node->input_count,
                                             sizeof(dn_value));
    return copy->inputs ? copy : NULL;
}

// The node becomes a reshape that changes nothing, which costs nothing.
void dn_mark_half(dn_value result, int first_id) {
    for (dn_value x = result; x->id >= first_id; x = x->inputs[0]) {
        x->is_half_in_model = true;
        if (x->kind != DN_RETYPE && x->kind != DN_RESHAPE && x->kind != DN_PERMUTE) return;
    }
}

void dn_replace(dn_value node, dn_value equal) {
    if (dn_failed(node->graph->error) || node == equal) return;
    assert(node->input_count > 0 && node->type == equal->type);
    assert(dn_shape_count_now(&node->shape) == dn_shape_count_now(&equal->shape));
    if (node->is_half_in_model) dn_mark_half(equal, node->id);
    node->kind = DN_RESHAPE;
    node->input_count = 1;
    node->inputs[0] = equal;
}

bool dn_is_relabeling(const dn_node *node) {
    if (node->kind != DN_RESHAPE) return node->kind == DN_RETYPE;
    const dn_shape *input = &node->inputs[0]->shape;
    dn_shape before = dn_shape_without(*input, dn_shape_unit_axes(input));
    dn_shape after = dn_shape_without(node->shape, dn_shape_unit_axes(&node->shape));
    return dn_shapes_match(&before, &after);
}

// A radix sort, since every pass collects the graph, and qsort took most of that time. `spare` is as long.
static void sort_by_id(dn_value *nodes, dn_value *spare, int count) {
    enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
    int all_bits = 0;
    for (int i = 0; i < count; i++) all_bits |= nodes[i]->id;
    for (int shift = 0; all_bits; all_bits >>= DIGIT_BITS, shift += DIGIT_BITS) {
        int starts[DIGITS + 1] = {0};
        for (int i = 0; i < count; i++) starts[(nodes[i]->id >> shift) % DIGITS + 1]++;
        for (int digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
        for (int i = 0; i < count; i++) spare[starts[(nodes[i]->id >> shift) % DIGITS]++] = nodes[i];
        for (int i = 0; i < count; i++) nodes[i] = spare[i];
    }
}

static bool visit(dn_arena *arena, dn_node_list *nodes, dn_value node) {
    if (node->visit == node->graph->visit) return true;
    node->visit = node->graph->visit;
    node->position = -1;
    return dn_push(arena, nodes, node);
}

// Only what dn_replace brought in is newer than its readers, so this recurses no deeper than one of those.
static void put_after_inputs(dn_value node, dn_value *sorted, int *count) {
    if (node->position >= 0) return;
    for (int i = 0; i < node->input_count; i++) put_after_inputs(node->inputs[i], sorted, count);
    node->position = *count;
    sorted[(*count)++] = node;
}

bool dn_collect(dn_graph *graph, dn_arena *arena, int count, const dn_value *roots, dn_node_list *nodes) {
    *nodes = (dn_node_list){0};
    if (dn_failed(graph->error)) return false;
    graph->visit++;
    for (int i = 0; i < count; i++)
        if (!visit(arena, nodes, roots[i])) return false;
    for (int i = 0; i < nodes->count; i++)
        for (int k = 0; k < nodes->items[i]->input_count; k++)
            if (!visit(arena, nodes, nodes->items[i]->inputs[k])) return false;
    dn_value *sorted = dn_new(arena, dn_value, nodes->count);
    if (!sorted) return false;
    sort_by_id(nodes->items, sorted, nodes->count);
    for (int i = 0, placed = 0; i < nodes->count; i++) put_after_inputs(nodes->items[i], sorted, &placed);
    *nodes = (dn_node_list){sorted, nodes->count, nodes->count};
    return true;
}
