// A node joins the first subgraph on its side that comes no earlier than those of its inputs. Sources and
// views cost nothing, so they belong to whichever subgraph reads them. A loop is never cut.
#include "plan/placement.h"

enum { FEW_NUMBERS = 64, SMALL_TABLE = 1 << 14 };

typedef struct dn_node_placement {
    const char *reason; // for keeping it off the device
    bool is_cheap, is_table;
    int subgraph;
    bool is_handed_over;
} node_placement;

static node_placement *placement_of(const dn_placement *p, dn_value node) {
    return &p->of[node->id];
}

void dn_keep_off_device(dn_placement *p, int id, const char *reason) {
    p->of[id].reason = p->last_reason = reason;
}

// ---- What is known before planning

// A mask or a table that follows from shapes alone is free where it fuses. If it is pieced together instead,
// the CPU makes it in less time than the dispatches would take to record.
static void find_tables(const dn_placement *p) {
    for (int i = 0; i < p->nodes.count; i++) {
        dn_value node = p->nodes.items[i];
        bool is_cheap = node->origin != DN_FROM_DATA &&
                        (!dn_is_computed(node) || dn_shape_count_now(&node->shape) <= SMALL_TABLE);
        for (int k = 0; k < node->input_count; k++) is_cheap &= placement_of(p, node->inputs[k])->is_cheap;
        placement_of(p, node)->is_cheap = is_cheap;
    }
    for (int i = p->nodes.count - 1; i >= 0; i--) {
        dn_value node = p->nodes.items[i];
        node_placement *own = placement_of(p, node);
        bool is_pieced = node->kind == DN_CONCAT || node->kind == DN_SCATTER || node->kind == DN_SCAN;
        own->is_table |= own->is_cheap && is_pieced && node->origin == DN_FROM_SHAPES;
        if (!own->is_table) continue;
        if (dn_is_computed(node)) dn_dim_less(dn_fixed(SMALL_TABLE), dn_shape_count(&node->shape)); // a guard
        for (int k = 0; k < node->input_count; k++) placement_of(p, node->inputs[k])->is_table = true;
    }
}

static bool touches_float64(dn_value node) {
    bool touches = node->type == DN_FLOAT64;
    for (int i = 0; i < node->input_count; i++) touches |= node->inputs[i]->type == DN_FLOAT64;
    return touches;
}

// Float64 goes node by node, so that it takes no kernel with it that it would have fused into.
void dn_placement_begin(dn_placement *p, const dn_target *device, dn_arena *arena) {
    dn_graph *graph = p->graph;
    p->of = dn_new(&graph->arena, node_placement, graph->node_count);
    if (!dn_collect(graph, &graph->arena, p->outputs->count, p->outputs->items, &p->nodes)) return;
    find_tables(p);
    dn_label reason;
    size_t length = dn_format(reason.text, sizeof reason.text, "%s has no float64", device->name);
    for (int i = 0; i < p->nodes.count && !device->has_float64; i++)
        if (touches_float64(p->nodes.items[i]))
            dn_keep_off_device(p, p->nodes.items[i]->id,
                               p->last_reason ? p->last_reason : dn_arena_string(arena, reason.text, length));
}

// ---- Cutting

typedef struct cutter {
    const dn_placement *placement;
    dn_arena *arena;
    dn_subgraphs *subgraphs;
} cutter;

// The number of the first subgraph on that side, from `earliest` on.
static int find_subgraph(const cutter *c, int earliest, bool on_device) {
    int number = earliest;
    while (number < c->subgraphs->count && c->subgraphs->items[number].on_device != on_device) number++;
    if (number < c->subgraphs->count || dn_push(c->arena, c->subgraphs, (dn_subgraph){on_device}))
        return number;
    return 0;
}

static void add_output(const cutter *c, int number, dn_value node, int result) {
    dn_subgraph *subgraph = &c->subgraphs->items[number];
    if (dn_push(c->arena, &subgraph->outputs, node)) (void)dn_push(c->arena, &subgraph->results, result);
}

// A source or a view is refused when it cannot be copied, and so cannot be read either.
static const char *reason_behind(const dn_placement *p, dn_value node) {
    for (; !dn_is_computed(node); node = node->inputs[0])
        if (placement_of(p, node)->reason || !node->input_count) return placement_of(p, node)->reason;
    return NULL;
}

static const char *reason_for(const dn_placement *p, dn_value node) {
    const char *reason = placement_of(p, node)->reason;
    for (int k = 0; k < node->input_count && !reason; k++) reason = reason_behind(p, node->inputs[k]);
    return reason;
}

static int loop_of(dn_value node) {
    if (node->kind == DN_LOOP_RESULT) node = node->inputs[0];
    return node->kind == DN_LOOP ? node->repeat.number : node->loop;
}

static void explain(const cutter *c, int number, const char *reason, dn_value node) {
    dn_subgraph *subgraph = &c->subgraphs->items[number];
    if (!reason || subgraph->reason) return;
    subgraph->reason = reason;
    subgraph->source = node->source;
}

// Puts nodes that must stay together in one subgraph.
static void place(const cutter *c, int count, const dn_value *nodes) {
    const dn_placement *p = c->placement;
    dn_value refused = NULL;
    int earliest = 0;
    for (int i = 0; i < count; i++) {
        if (!refused && reason_for(p, nodes[i])) refused = nodes[i];
        for (int k = 0; k < nodes[i]->input_count; k++)
            earliest = DN_MAX(earliest, placement_of(p, dn_under_views(nodes[i]->inputs[k]))->subgraph);
    }
    int number = find_subgraph(c, earliest, !refused && !(count == 1 && placement_of(p, *nodes)->is_table));
    if (refused) explain(c, number, reason_for(p, refused), refused);
    for (int i = 0; i < count; i++) placement_of(p, nodes[i])->subgraph = number;
    for (int i = 0; i < count; i++) {
        for (int k = 0; k < nodes[i]->input_count; k++) {
            dn_value input = dn_under_views(nodes[i]->inputs[k]);
            node_placement *from = placement_of(p, input);
            if (!dn_is_computed(input) || from->subgraph == number || from->is_handed_over) continue;
            from->is_handed_over = true;
            add_output(c, from->subgraph, input, -1);
        }
    }
}

static void place_loop(const cutter *c, int loop) {
    dn_node_list members = {0};
    for (int i = 0; i < c->placement->nodes.count; i++) {
        dn_value node = c->placement->nodes.items[i];
        if (dn_is_computed(node) && loop_of(node) == loop) (void)dn_push(c->arena, &members, node);
    }
    place(c, members.count, members.items);
}

static int subgraph_for_output(const cutter *c, dn_value output) {
    const dn_placement *p = c->placement;
    dn_value base = dn_under_views(output);
    const char *reason = reason_behind(p, output);
    node_placement *from = placement_of(p, base);
    if (dn_is_computed(base) && !reason) return from->subgraph;
    // Shapes and conditions stay where the next segment will want to read them.
    bool is_few =
        !dn_is_computed(base) && base->kind != DN_INPUT && dn_shape_count_now(&output->shape) <= FEW_NUMBERS;
    if (is_few) return 0;
    int number = find_subgraph(c, from->subgraph, !reason);
    explain(c, number, reason, output);
    if (dn_is_computed(base) && number != from->subgraph && !from->is_handed_over)
        add_output(c, from->subgraph, base, -1);
    from->is_handed_over |= number != from->subgraph;
    return number;
}

void dn_cut_graph(dn_placement *p, bool uses_device, dn_subgraphs *subgraphs) {
    cutter c = {p, &p->graph->arena, subgraphs};
    // The CPU's comes first, so that tables are ready before the device starts.
    if (!dn_push(c.arena, subgraphs, (dn_subgraph){.reason = uses_device ? NULL : p->last_reason})) return;
    for (int i = 0; uses_device && i < p->nodes.count; i++) {
        node_placement *own = placement_of(p, p->nodes.items[i]);
        own->subgraph = 0;
        own->is_handed_over = false;
    }
    for (int i = 0; uses_device && i < p->nodes.count; i++) {
        dn_value node = p->nodes.items[i];
        if (node->kind == DN_LOOP) place_loop(&c, node->repeat.number);
        if (dn_is_computed(node) && !loop_of(node)) place(&c, 1, &node);
    }
    for (int i = 0; i < p->outputs->count; i++)
        add_output(&c, uses_device ? subgraph_for_output(&c, p->outputs->items[i]) : 0, p->outputs->items[i],
                   i);
}
