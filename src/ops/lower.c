// Lowers nodes one after another, until the graph ends or a node must wait.
#include <string.h>

#include "onnx/schedule.h"
#include "ops/lowering.h"
#include "ops/side_path.h"

static const dn_slot *slot_at(const dn_lowering *l, int slot) {
    return &l->catalog->model->slots.items[slot];
}

static bool is_constant_node(const dn_lowering *l, const dn_onnx_node *node) {
    const dn_catalog_entry *entry = &l->catalog->nodes[node->index];
    return entry->constant_depth && !(entry->overridable & l->segment->overridden);
}

static bool is_constant(const dn_lowering *l, int slot) {
    if (slot_at(l, slot)->producer) return is_constant_node(l, slot_at(l, slot)->producer);
    return slot_at(l, slot)->initializer && !(l->catalog->default_bits[slot] & l->segment->overridden);
}

// ---- Leaving out what no fetched output needs

static int last_use_of(const dn_lowering *l, int slot) {
    return l->last_uses ? l->last_uses[slot] : slot_at(l, slot)->last_use;
}

static bool is_needed(const dn_lowering *l, const dn_onnx_node *node) {
    bool needed = !l->last_uses;
    for (int i = 0; i < node->outputs.count && !needed; i++)
        needed = node->outputs.items[i] != DN_NO_SLOT && l->last_uses[node->outputs.items[i]] >= 0;
    return needed;
}

static dn_fetch fetch_of(const dn_lowering *l, int slot) {
    const dn_slots *outputs = &l->catalog->model->graph->output_slots;
    for (int i = 0; l->segment->request.fetches && i < outputs->count; i++)
        if (outputs->items[i] == slot) return l->segment->request.fetches[i];
    return DN_FETCH_ALL;
}

// Only the main graph is pruned.
static void find_last_uses(dn_lowering *l) {
    const dn_onnx_model *model = l->catalog->model;
    const dn_onnx_graph *graph = model->graph;
    const uint8_t *fetches = l->segment->request.fetches;
    if (!fetches || l->segment->start.graph != graph ||
        !memchr(fetches, DN_FETCH_NOTHING, (size_t)graph->output_slots.count))
        return;
    l->last_uses = dn_new(&l->g->arena, int, model->slots.count);
    if (!l->last_uses) return;
    for (int slot = 0; slot < model->slots.count; slot++) l->last_uses[slot] = -1;
    for (int i = 0; i < graph->output_slots.count; i++)
        if (fetches[i] != DN_FETCH_NOTHING) l->last_uses[graph->output_slots.items[i]] = INT32_MAX;
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const dn_onnx_node *node = graph->nodes.items[i];
        for (int k = is_needed(l, node) ? dn_read_count(node) - 1 : -1; k >= 0; k--) {
            int slot = dn_read_slot(node, k);
            if (slot != DN_NO_SLOT) l->last_uses[slot] = DN_MAX(l->last_uses[slot], i);
        }
    }
}

// ---- Nodes

void dn_pause(dn_lowering *l, enum dn_pause reason) {
    if (dn_failed(l->g->error)) return;
    l->pause = reason;
    dn_fail(l->g->error, DN_UNSUPPORTED,
            "a loop, a step on the host, or a size that depends on data is not supported here");
}

static void lower_node(dn_lowering *l, const dn_onnx_node *node);

dn_value dn_slot_value(dn_lowering *l, int slot) {
    if (l->values[slot]) return l->values[slot];
    if (!is_constant(l, slot))
        l->values[slot] = dn_feed_or_hold(l, slot);
    else if (slot_at(l, slot)->producer)
        lower_node(l, slot_at(l, slot)->producer);
    else
        l->values[slot] = dn_constant(l->g, slot_at(l, slot)->initializer);
    return l->values[slot] ? l->values[slot] : dn_reject(l->g, "\"%s\" has no value", slot_at(l, slot)->name);
}

static void check_inputs(dn_op *op, const dn_operator *row) {
    for (int i = 0; i < DN_MAX(op->input_count, row->min_inputs); i++) {
        dn_value x = op->in[i];
        bool required = i < row->min_inputs || (row->max_inputs == DN_ANY && !(row->flags & DN_SKIPS_INPUTS));
        dn_expect(op, x || !required, "input %d is missing", i);
        dn_expect(op, !x || x->kind != DN_ITEMS || row->flags & DN_TAKES_ITEMS, "input %d is not a tensor",
                  i);
    }
}

static void lower_node(dn_lowering *l, const dn_onnx_node *node) {
    dn_graph *g = l->g;
    const dn_catalog_entry *entry = &l->catalog->nodes[node->index];
    const dn_operator *row = entry->row;
    int room = DN_MAX(node->inputs.count, DN_MAX(row->min_inputs, row->max_inputs));
    dn_value *in = dn_new(&g->arena, dn_value, room + DN_MAX(node->outputs.count, DN_MAX_OUTPUTS));
    for (int i = 0; i < node->inputs.count && !dn_failed(g->error); i++)
        if (node->inputs.items[i] != DN_NO_SLOT) in[i] = dn_slot_value(l, node->inputs.items[i]);
    for (int i = 0; in && i < node->inputs.count && !(row->flags & DN_TAKES_HELD); i++)
        in[i] = dn_spell_out(l, in[i]);
    if (dn_failed(g->error)) return;

    dn_op op = {g,         node, dn_opset_of(node), row->variant, node->inputs.count, node->outputs.count, in,
                in + room, l};
    const dn_source *outer = g->source;
    int first_new_id = g->node_count;
    g->source = &entry->source;
    dn_check_node(&op, row);
    check_inputs(&op, row);
    if (!dn_op_failed(&op)) row->lower(&op);
    for (const dn_side_path *path = entry->side_paths; path && !dn_op_failed(&op); path = path->next)
        dn_add_side_path(&op, path);
    g->source = outer;

    for (int i = 0; i < op.output_count; i++)
        dn_support(&op, op.out[i] || !dn_wants_output(&op, i), "output %d is not supported", i);
    if (dn_op_failed(&op)) {
        dn_blame_node(g->error, node);
        return;
    }
    for (int i = 0; i < op.output_count; i++)
        if (dn_wants_output(&op, i)) l->values[node->outputs.items[i]] = op.out[i];
    for (int i = 0; i < op.output_count && !g->is_exact; i++)
        if (op.out[i] && op.out[i]->type == DN_FLOAT16) dn_mark_half(op.out[i], first_new_id);
    if (l->catalog->watch) l->catalog->watch(l->catalog->watcher, l, node);
}

dn_value dn_delegate(dn_op *op, const char *name, int count, const dn_value *inputs) {
    const dn_operator *row = dn_find_operator(name);
    dn_value out[DN_MAX_OUTPUTS] = {0}, *in = dn_op_new(op, dn_value, DN_MAX(count, row->max_inputs));
    for (int i = 0; in && i < count; i++) in[i] = inputs[i];
    dn_op inner = {op->g, op->node, DN_NEWEST_OPSET, row->variant, count, 1, in, out, op->lowering};
    if (!dn_op_failed(op)) check_inputs(&inner, row);
    if (!dn_op_failed(op)) row->lower(&inner);
    return dn_op_failed(op) ? &op->g->poison : out[0];
}

void dn_inline_graph(dn_op *op, const dn_onnx_graph *graph, const dn_value *arguments, dn_value *results) {
    dn_lowering *l = op->lowering;
    for (int i = 0; i < graph->input_slots.count; i++) l->values[graph->input_slots.items[i]] = arguments[i];
    l->inline_depth++;
    for (int i = 0; i < graph->nodes.count && !dn_op_failed(op); i++)
        if (!is_constant_node(l, graph->nodes.items[i])) lower_node(l, graph->nodes.items[i]);
    for (int i = 0; i < graph->output_slots.count; i++)
        results[i] = dn_op_failed(op) ? &op->g->poison : dn_slot_value(l, graph->output_slots.items[i]);
    l->inline_depth--;
}

// ---- Ending a segment

static dn_value last_row(dn_value x) {
    if (dn_rank(x) < 2 || x->kind == DN_EMPTY) return x;
    return dn_narrow(x, dn_rank(x) - 2, dn_dim_plus(dn_size(x, -2), -1), dn_fixed(1));
}

static void yield(dn_lowering *l, int slot, dn_value value, dn_node_list *outputs) {
    dn_segment *segment = l->segment;
    const dn_onnx_model *model = l->catalog->model;
    // The caller gets tensors of its own. Anything else that passes through unchanged is shared.
    bool is_final = slot < model->slots.count && slot_at(l, slot)->graph == model->graph &&
                    last_use_of(l, slot) == INT32_MAX;
    bool is_tensor = value->kind != DN_ITEMS;
    bool is_handed_out = is_final && !dn_type_is_known(value->type);
    if (is_handed_out && fetch_of(l, slot) == DN_FETCH_STREAM)
        dn_fail(l->g->error, DN_UNSUPPORTED,
                "output \"%s\" is not a tensor of numbers, so it cannot be written in parts",
                slot_at(l, slot)->name);
    segment->needs_dense_outputs |= segment->step.node || is_handed_out;
    bool is_last_segment = segment->next.node == segment->start.graph->nodes.count;
    if (is_final && is_last_segment && fetch_of(l, slot) == DN_FETCH_LAST_ROW && is_tensor)
        value = last_row(value);
    dn_yield y = {slot, value->type, .held = is_tensor ? 0 : value->items.held};
    for (int i = 0; i < (is_tensor ? 1 : value->input_count) && !dn_failed(l->g->error); i++) {
        dn_value part = is_tensor ? value : value->inputs[i];
        bool shared = part->kind == DN_INPUT && !is_final;
        (void)dn_push(&segment->arena, &y.parts, shared ? ~part->input.index : outputs->count);
        if (!shared) (void)dn_push(&l->g->arena, outputs, part);
    }
    (void)dn_push(&segment->arena, &segment->yields, y);
}

static void yield_constants(dn_lowering *l, const dn_slots *slots, dn_node_list *outputs) {
    for (int i = 0; i < slots->count; i++)
        if (slots->items[i] != DN_NO_SLOT && is_constant(l, slots->items[i]) &&
            last_use_of(l, slots->items[i]) >= 0)
            yield(l, slots->items[i], dn_slot_value(l, slots->items[i]), outputs);
}

static void finish(dn_lowering *l, dn_node_list *outputs) {
    dn_segment *segment = l->segment;
    const dn_onnx_graph *graph = segment->start.graph;
    int first = segment->start.node, end = segment->next.node, extra = l->catalog->model->slots.count;
    for (int i = first; i < end; i++) {
        const dn_onnx_node *node = graph->nodes.items[i];
        for (int k = 0; k < node->outputs.count && !is_constant_node(l, node); k++) {
            int slot = node->outputs.items[k];
            if (slot != DN_NO_SLOT && last_use_of(l, slot) >= end) yield(l, slot, l->values[slot], outputs);
        }
        for (int k = 0; k < dn_read_count(node); k++) {
            int slot = dn_read_slot(node, k);
            if (slot == DN_NO_SLOT || slot_at(l, slot)->graph != graph || last_use_of(l, slot) != i) continue;
            const dn_onnx_node *producer = slot_at(l, slot)->producer;
            if (!producer || producer->position <= first)
                (void)dn_push(&segment->arena, &segment->finished, slot);
        }
    }
    for (int k = 0; k < DN_MAX_CHECKPOINTS && end > first; k++)
        (void)dn_push(&segment->arena, &segment->finished, extra + k);
    if (l->checkpoint) yield(l, extra + l->checkpoint_count - 1, l->checkpoint, outputs);
    if (segment->next.phase == DN_AT_SUBGRAPH) yield_constants(l, &graph->nodes.items[end]->inputs, outputs);
    if (end == graph->nodes.count) yield_constants(l, &graph->output_slots, outputs);
}

static const dn_dim *read_input(void *lowering, dn_value input, int count) {
    return dn_feed_sums(lowering, input, (size_t)count);
}

bool dn_lower_segment(dn_segment *segment, const dn_catalog *catalog, dn_tensor *const *environment,
                      dn_graph *g, dn_node_list *outputs) {
    dn_lowering l = {segment, catalog, environment, g};
    l.values = dn_new(&g->arena, dn_value, catalog->model->slots.count);
    g->reader = (dn_input_reader){read_input, &l};
    g->unrolls_loops = catalog->unrolls_loops;
    int max_head_size = g->max_head_size;
    if (catalog->unrolls_loops) g->max_head_size = 0;

    find_last_uses(&l);

    const dn_onnx_graph *graph = segment->start.graph;
    dn_position *at = &segment->next;
    for (*at = (dn_position){graph, segment->start.node}; at->node < graph->nodes.count; at->node++) {
        const dn_onnx_node *node = graph->nodes.items[at->node];
        l.at_start = at->node == segment->start.node;
        if (!is_constant_node(&l, node) && is_needed(&l, node)) lower_node(&l, node);
        if (dn_failed(g->error)) break;
    }
    if (l.pause) {
        dn_error_begin(g->error, NULL);
        if (l.pause == DN_PAUSE_FOR_SUBGRAPH) at->phase = DN_AT_SUBGRAPH;
    }
    l.at_start = false;
    if (!dn_failed(g->error)) finish(&l, outputs);
    g->reader = (dn_input_reader){0};
    g->max_head_size = max_head_size;
    return !dn_failed(g->error);
}
