// Weights that `dunlin compile` has shrunk for the download. Left to the plans, they would be decoded and
// packed again at each run, so they become initializers as the model loads.
#include <string.h>

#include "session/session.h"

static bool is_marked(const dn_model *model, const dn_onnx_node *node) {
    const dn_catalog_entry *entry = &model->catalog.nodes[node->index];
    return !strncmp(node->name, DN_RESTORE_MARK, sizeof DN_RESTORE_MARK - 1) && entry->constant_depth &&
           !entry->overridable && node->outputs.count == 1 && node->outputs.items[0] != DN_NO_SLOT;
}

// Runs a graph of the one node.
static void restore(dn_session *session, dn_onnx_node *node, dn_error *error) {
    dn_onnx_model *onnx = &session->model->onnx;
    dn_onnx_graph graph = {.nodes = {&node, 1}, .output_slots = node->outputs};
    int slot = node->outputs.items[0];
    dn_tensor *weight =
        dn_run_segment(session, &(dn_position){&graph}, error) ? session->environment[slot] : NULL;
    onnx->arena.error = error;
    if (weight && dn_type_is_known(weight->type) && dn_push(&onnx->arena, &onnx->tensors, weight)) {
        onnx->slots.items[slot].initializer = dn_tensor_retain(weight);
        onnx->slots.items[slot].producer = NULL;
    }
    onnx->arena.error = NULL;
}

void dn_restore_weights(dn_model *model, dn_error *error) {
    const dn_onnx_graph *graph = model->onnx.graph;
    dn_session *session = NULL;
    dn_cpu *cpu = NULL; // its own, since the engine's threads may be busy with other models
    for (int i = 0; i < graph->nodes.count && !dn_failed(error); i++) {
        if (!is_marked(model, graph->nodes.items[i])) continue;
        if (!cpu) cpu = dn_cpu_create(model->engine->heap, 1, error);
        if (!cpu || (!session && dn_session_create(model, NULL, &session, error))) break;
        session->cpu = cpu;
        session->backend = dn_cpu_backend(cpu);
        restore(session, graph->nodes.items[i], error);
    }
    if (session) dn_session_abandon(session);
    dn_session_release(session);
    if (cpu) dn_cpu_release(cpu);
}
