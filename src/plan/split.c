// Even shares are the CPU's and odd ones the device's. A node takes the first share of its side that comes no
// earlier than its inputs'. Sources and views cost nothing, so they belong to whichever share reads them.
#include "plan/split.h"

enum { FEW_NUMBERS = 64, SMALL_TABLE = 1 << 14 };

typedef struct splitter {
    dn_graph *graph;
    const dn_target *target;
    dn_shares *shares;
    int *share_of; // by position
    bool *handed_over, *is_table;
} splitter;

static dn_share *share_at(const splitter *s, int number, const char *reason) {
    while (s->shares->count <= number)
        if (!dn_push(&s->graph->arena, s->shares, (dn_share){.on_cpu = s->shares->count % 2 == 0}))
            return NULL;
    if (reason) s->shares->items[number].reason = reason;
    return &s->shares->items[number];
}

static void add_output(const splitter *s, dn_share *share, dn_value node, int result) {
    if (share && dn_push(&s->graph->arena, &share->outputs, node))
        (void)dn_push(&s->graph->arena, &share->results, result);
}

// A mask or a table that follows from shapes alone is free where it fuses. If it is pieced together instead,
// the CPU makes it in less time than the dispatches would take to record.
static void find_tables(const splitter *s, const dn_node_list *nodes) {
    bool *is_cheap = dn_new(&s->graph->arena, bool, nodes->count);
    for (int i = 0; is_cheap && i < nodes->count; i++) {
        dn_value node = nodes->items[i];
        is_cheap[i] = node->origin != DN_FROM_DATA &&
                      (!dn_is_computed(node) || dn_shape_count_now(&node->shape) <= SMALL_TABLE);
        for (int k = 0; k < node->input_count; k++) is_cheap[i] &= is_cheap[node->inputs[k]->position];
    }
    for (int i = nodes->count - 1; is_cheap && i >= 0; i--) {
        dn_value node = nodes->items[i];
        bool is_pieced = node->kind == DN_CONCAT || node->kind == DN_SCATTER || node->kind == DN_SCAN;
        s->is_table[i] |= is_cheap[i] && is_pieced && node->origin == DN_FROM_SHAPES;
        if (!s->is_table[i]) continue;
        if (dn_is_computed(node)) dn_dim_less(dn_fixed(SMALL_TABLE), dn_shape_count(&node->shape)); // a guard
        for (int k = 0; k < node->input_count; k++) s->is_table[node->inputs[k]->position] = true;
    }
}

static void place(const splitter *s, dn_value node) {
    const char *reason = s->target->objection(node);
    int number = 0;
    for (int k = 0; k < node->input_count; k++)
        number = DN_MOST(number, s->share_of[dn_under_views(node->inputs[k])->position]);
    if (number % 2 != !(reason || s->is_table[node->position])) number++;
    s->share_of[node->position] = number;
    share_at(s, number, reason);
    for (int k = 0; k < node->input_count; k++) {
        dn_value input = dn_under_views(node->inputs[k]);
        if (!dn_is_computed(input) || s->share_of[input->position] == number ||
            s->handed_over[input->position])
            continue;
        s->handed_over[input->position] = true;
        add_output(s, share_at(s, s->share_of[input->position], NULL), input, -1);
    }
}

static dn_share *share_for_output(const splitter *s, dn_value output) {
    dn_value base = dn_under_views(output);
    if (dn_is_computed(base)) return share_at(s, s->share_of[base->position], NULL);
    // Shapes and conditions stay where the next segment will want to read them.
    if (base->kind != DN_INPUT && dn_shape_count_now(&output->shape) <= FEW_NUMBERS)
        return share_at(s, 0, NULL);
    const char *reason = s->target->objection(output);
    return share_at(s, !reason, reason);
}

bool dn_split(dn_graph *graph, const dn_target *target, const dn_node_list *outputs, dn_shares *shares) {
    splitter s = {graph, target, shares};
    dn_node_list nodes = {0};
    if (target->objection && !dn_collect(graph, &graph->arena, outputs->count, outputs->items, &nodes))
        return false;
    s.share_of = dn_new(&graph->arena, int, nodes.count);
    s.handed_over = dn_new(&graph->arena, bool, nodes.count);
    s.is_table = dn_new(&graph->arena, bool, nodes.count);
    if (dn_failed(graph->error)) return false;

    // A loop cannot be cut, so a graph that has one is not.
    const char *reason = NULL;
    for (int i = 0; i < nodes.count && graph->loop_count && !reason; i++)
        if (dn_is_computed(nodes.items[i])) reason = target->objection(nodes.items[i]);
    bool whole = reason || !target->objection;
    if (!whole && !graph->loop_count) find_tables(&s, &nodes);
    for (int i = 0; i < nodes.count && !whole; i++)
        if (dn_is_computed(nodes.items[i])) place(&s, nodes.items[i]);
    for (int i = 0; i < outputs->count; i++)
        add_output(&s, whole ? share_at(&s, 0, reason) : share_for_output(&s, outputs->items[i]),
                   outputs->items[i], i);
    return !dn_failed(graph->error);
}

void dn_hand_over(const dn_share *share, int first) {
    for (int i = 0; i < share->outputs.count; i++) {
        dn_value node = share->outputs.items[i];
        if (share->results.items[i] >= 0) continue;
        node->kind = DN_INPUT;
        node->input_count = 0;
        node->input.index = first + i;
    }
}
