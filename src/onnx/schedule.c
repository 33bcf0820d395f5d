#include "onnx/schedule.h"

enum { UNSEEN = -1, WAITING = -2 }; // positions of nodes that have none yet

typedef struct visit {
    dn_onnx_node *node;
    int next_read;
} visit;

static dn_slot *own_slot(const dn_onnx_model *model, const dn_onnx_node *node, int read) {
    int slot = dn_read_slot(node, read);
    return slot != DN_NO_SLOT && model->slots.items[slot].graph == node->graph ? &model->slots.items[slot]
                                                                               : NULL;
}

bool dn_schedule(dn_onnx_model *model, dn_onnx_graph *graph, dn_arena *scratch) {
    int count = graph->nodes.count, placed = 0;
    dn_onnx_node **listed =
        (dn_onnx_node **)dn_arena_copy(scratch, (void *)graph->nodes.items, count, sizeof(dn_onnx_node *));
    visit *stack = dn_new(scratch, visit, count + 1);
    if (!listed || !stack) return false;
    for (int i = 0; i < count; i++) listed[i]->position = UNSEEN;

    for (int i = 0; i < count; i++) {
        int depth = 0;
        if (listed[i]->position == UNSEEN) stack[depth++] = (visit){listed[i]};
        while (depth) {
            visit *top = &stack[depth - 1];
            top->node->position = WAITING;
            if (top->next_read == dn_read_count(top->node)) {
                top->node->position = placed;
                graph->nodes.items[placed++] = stack[--depth].node;
                continue;
            }
            const dn_slot *slot = own_slot(model, top->node, top->next_read++);
            dn_onnx_node *producer =
                slot && slot->producer ? model->nodes.items[slot->producer->index] : NULL;
            if (producer && producer->position == WAITING)
                return dn_fail(scratch->error, DN_INVALID_MODEL, "the value \"%s\" depends on itself",
                               slot->name);
            if (producer && producer->position == UNSEEN) stack[depth++] = (visit){producer};
        }
    }
    for (int i = 0; i < count; i++) {
        for (int k = 0; k < dn_read_count(graph->nodes.items[i]); k++) {
            dn_slot *slot = own_slot(model, graph->nodes.items[i], k);
            if (slot) slot->last_use = DN_MAX(slot->last_use, i);
        }
    }
    return true;
}
