// Finds attention where a model spells it out.
#include "graph/attention.h"

enum { MAX_VISITS = 256 }; // in one search through maps

typedef struct matcher {
    int *use_counts; // by position
    dn_node_list members;
    int visits;
} matcher;

static void take(matcher *m, dn_value node) {
    for (int i = 0; i < m->members.count; i++)
        if (m->members.items[i] == node) return;
    (void)dn_push(&node->graph->arena, &m->members, node);
}

static bool is_plain_matmul(dn_value node) {
    return node->kind == DN_MATMUL && !node->matmul.quantization.format;
}

// Whether the node is x op expand(reduce(x)), along the last axis.
static bool normalizes(dn_value node, dn_scalar_op op, dn_scalar_op reducer) {
    if (!dn_is_map(node, op) || node->inputs[1]->kind != DN_EXPAND) return false;
    dn_value x = node->inputs[0], total = node->inputs[1]->inputs[0];
    return total->kind == DN_REDUCE && total->reduce.op == reducer && total->inputs[0] == x &&
           total->reduce.axes == dn_axis_bit(dn_rank(x) - 1);
}

// As dn_softmax writes it.
static bool is_softmax(dn_value node) {
    return dn_is_float32_or_half(node->type) && normalizes(node, DN_DIV, DN_ADD) &&
           dn_is_map(node->inputs[0], DN_EXP) && normalizes(node->inputs[0]->inputs[0], DN_SUB, DN_MAX);
}

// Takes a node that `normalizes`, and gives its x.
static dn_value take_normalizer(matcher *m, dn_value node) {
    take(m, node);
    take(m, node->inputs[1]);
    take(m, node->inputs[1]->inputs[0]);
    return node->inputs[0];
}

// The first such node from which this one follows element by element, or NULL.
static dn_value find_behind(matcher *m, dn_value node, bool (*is_wanted)(dn_value)) {
    if (is_wanted(node)) return node;
    if (++m->visits > MAX_VISITS || (node->kind != DN_MAP && !dn_passes_matrices(node))) return NULL;
    dn_value found = NULL;
    for (int i = 0; i < node->input_count && !found; i++) found = find_behind(m, node->inputs[i], is_wanted);
    return found;
}

// Rounding the weights to halves would cost a second pass over the keys, and only loses digits.
static dn_value take_conversions(matcher *m, dn_value node) {
    while (dn_passes_matrices(node) ||
           (dn_is_map(node, DN_CAST) && dn_is_float32_or_half(node->inputs[0]->type))) {
        take(m, node);
        node = node->inputs[0];
    }
    return node;
}

// PyTorch follows the softmax with where(isnan(w), 0, w), for rows that are wholly masked.
static bool zeroes_nan(dn_value node) {
    if (!dn_is_map(node, DN_SELECT)) return false;
    dn_value test = node->inputs[0], fill = dn_under_views(node->inputs[1]);
    return dn_is_map(test, DN_IS_NAN) && test->inputs[0] == node->inputs[2] && fill->kind == DN_SCALAR &&
           fill->scalar.number.real == 0;
}

static dn_value take_weights(matcher *m, dn_attention_stages *s) {
    dn_value weights = take_conversions(m, s->result->inputs[0]);
    if (!zeroes_nan(weights) || !is_softmax(dn_under_views(weights->inputs[2]))) return weights;
    s->undefined_rows = DN_ZERO_ALWAYS;
    take(m, weights);
    take(m, weights->inputs[0]);
    return take_conversions(m, weights->inputs[2]);
}

static bool find_stages(matcher *m, dn_attention_stages *s) {
    s->weights = take_weights(m, s);
    s->softmax = find_behind(m, s->weights, is_softmax);
    if (!s->softmax) return false;
    dn_value powers = take_normalizer(m, s->softmax);
    take(m, powers);
    s->scores = take_normalizer(m, powers->inputs[0]);
    s->products = find_behind(m, s->scores, is_plain_matmul);
    // Constant keys or values are better off in a matmul, which packs them once.
    return s->products && s->products->inputs[1]->origin == DN_FROM_DATA &&
           s->result->inputs[1]->origin == DN_FROM_DATA;
}

// Otherwise the scores would be stored all the same, and computed twice.
static bool is_read_only_within(const matcher *m) {
    for (int i = 1; i < m->members.count; i++) {
        dn_value member = m->members.items[i];
        int uses = 0;
        for (int k = 0; k < m->members.count; k++)
            for (int input = 0; input < m->members.items[k]->input_count; input++)
                uses += m->members.items[k]->inputs[input] == member;
        if (uses != m->use_counts[member->position]) return false;
    }
    return true;
}

static void match(dn_value result, int *use_counts) {
    matcher m = {use_counts};
    dn_attention_stages stages = {.result = result};
    dn_node_list modifiers;
    take(&m, result);
    dn_value primitive = find_stages(&m, &stages) ? dn_compose_attention(&stages, &modifiers) : NULL;
    if (!primitive) return;
    for (int i = 0; i < modifiers.count; i++) take(&m, modifiers.items[i]);
    if (is_read_only_within(&m)) dn_replace(result, primitive);
}

bool dn_match_attention(dn_graph *graph, int count, const dn_value *roots) {
    dn_node_list nodes;
    if (!dn_collect(graph, &graph->arena, count, roots, &nodes)) return false;
    int *use_counts = dn_new(&graph->arena, int, nodes.count);
    if (!use_counts) return false;
    for (int i = 0; i < count; i++) use_counts[roots[i]->position]++;
    for (int i = 0; i < nodes.count; i++)
        for (int k = 0; k < nodes.items[i]->input_count; k++)
            use_counts[nodes.items[i]->inputs[k]->position]++;

    for (int i = 0; i < nodes.count && !dn_failed(graph->error); i++) {
        graph->source = nodes.items[i]->source;
        if (is_plain_matmul(nodes.items[i])) match(nodes.items[i], use_counts);
    }
    graph->source = NULL;
    return !dn_failed(graph->error);
}
