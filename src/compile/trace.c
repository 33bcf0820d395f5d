// What the compiler learns by watching the engine lower the model, so that it needs no rules of its own.
#include <string.h>

#include "compile/compiler.h"
#include "ops/lowering.h"
#include "plan/describe.h"

// A folded value may outgrow what it replaces only up to this size: the file must not grow.
enum { FREE_BYTES = 256 };

static bool is_fixed_input(const dn_onnx_graph *graph, int slot) {
    for (int i = 0; i < graph->inputs.count; i++) {
        if (graph->input_slots.items[i] != slot) continue;
        const dn_port *port = &graph->inputs.items[i];
        for (int axis = 0; axis < port->rank; axis++)
            if (port->dims[axis] < 0) return false;
        return port->rank > 0; // a declared scalar takes any shape
    }
    return false;
}

// Lowering takes every size and default for a constant until it sees a change. That holds for all runs only
// while it has read nothing but the shapes of fixed inputs.
static bool holds_for_all_runs(const dn_lowering *l) {
    const dn_onnx_graph *graph = l->catalog->model->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i].has_default) return false;
    for (int i = 0; i < l->segment->feeds.count; i++) {
        const dn_feed *feed = &l->segment->feeds.items[i];
        if (feed->readings || !is_fixed_input(graph, feed->slot)) return false;
    }
    return true;
}

static int64_t source_bytes_of(const dn_compiler *c, const dn_onnx_node *node) {
    int64_t sum = node->inputs.count ? 0 : INT64_MAX; // a Constant holds its own
    for (int i = 0; i < node->inputs.count; i++) {
        int slot = node->inputs.items[i];
        if (slot != DN_NO_SLOT && c->findings[slot].reader_count == 1) sum += c->findings[slot].source_bytes;
    }
    return sum / node->outputs.count;
}

static void note_constant(dn_compiler *c, dn_finding *finding, const dn_onnx_node *node, dn_value value) {
    int64_t bytes = dn_size_product(dn_shape_count_now(&value->shape), (int64_t)dn_type_size(value->type));
    finding->source_bytes = DN_MIN(source_bytes_of(c, node), bytes);
    if (bytes > DN_MAX(finding->source_bytes, FREE_BYTES)) return;
    dn_evaluator evaluator = value->graph->evaluator;
    dn_tensor *result;
    if (value->kind == DN_CONSTANT)
        finding->constant = dn_tensor_retain(value->constant.tensor);
    else if (evaluator.evaluate(evaluator.user, value->graph, 1, &value, &result))
        finding->constant = result;
}

static void watch(void *compiler, const dn_lowering *l, const dn_onnx_node *node) {
    dn_compiler *c = compiler;
    const dn_catalog_entry *entry = &l->catalog->nodes[node->index];
    for (int i = 0; i < node->outputs.count && !dn_failed(l->g->error); i++) {
        int slot = node->outputs.items[i];
        dn_value value = slot == DN_NO_SLOT ? NULL : l->values[slot];
        if (!value || value->kind == DN_ITEMS || c->findings[slot].type) continue;
        c->findings[slot].type = value->type;
        c->findings[slot].shape = dn_shape_text(&value->shape);
        if (node->graph == c->model->onnx.graph && value->type != DN_STRING &&
            value->origin == DN_FROM_CONSTANTS &&
            ((entry->constant_depth && !entry->overridable) || holds_for_all_runs(l)))
            note_constant(c, &c->findings[slot], node, value);
    }
}

void dn_trace(dn_compiler *c, dn_tensor *const *inputs) {
    dn_session *session;
    if (dn_session_create(c->model, NULL, &session, c->arena.error)) return;
    c->model->catalog.watch = watch;
    c->model->catalog.watcher = c;
    dn_dry_run(c, session, inputs);
    c->model->catalog.watch = NULL;
    dn_session_release(session);
}

// Linking gives an output that no node makes an Identity, from one slot of its name to another.
static bool is_in_file(const dn_onnx_model *model, const dn_onnx_node *node) {
    if (strcmp(node->operator_name, "Identity") != 0 || node->inputs.count != 1 || node->outputs.count != 1)
        return true;
    int from = node->inputs.items[0], to = node->outputs.items[0];
    return from == DN_NO_SLOT || to == DN_NO_SLOT ||
           strcmp(model->slots.items[from].name, model->slots.items[to].name) != 0;
}

const char *dn_describe_nodes(dn_compiler *c) {
    dn_text *text = &(dn_text){&c->arena};
    for (int i = 0; i < c->model->onnx.nodes.count; i++) {
        const dn_onnx_node *node = c->model->onnx.nodes.items[i];
        if (!is_in_file(&c->model->onnx, node)) continue;
        dn_print(text, "%s" DN_NEXT_FIELD "%s", node->name, node->operator_name);
        for (int k = 0; k < node->outputs.count; k++) {
            if (node->outputs.items[k] == DN_NO_SLOT) continue;
            const dn_finding *finding = &c->findings[node->outputs.items[k]];
            if (finding->type)
                dn_print(text, DN_NEXT_FIELD "%s %s", dn_type_name(finding->type), finding->shape.text);
        }
        dn_print(text, DN_NEXT_RECORD);
    }
    return dn_string(text);
}
