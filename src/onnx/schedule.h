// The order of a graph's nodes.
#ifndef DN_ONNX_SCHEDULE_H
#define DN_ONNX_SCHEDULE_H

#include "onnx/model.h"

// Puts each node after those that it reads, keeping the file's order where it can, and sets the positions of
// the nodes and the last use of the graph's slots.
bool dn_schedule(dn_onnx_model *model, dn_onnx_graph *graph, dn_arena *scratch);

// All that a node reads: its inputs, then its captures. Some may be DN_NO_SLOT.
static inline int dn_read_count(const dn_onnx_node *node) {
    return node->inputs.count + node->captures.count;
}
static inline int dn_read_slot(const dn_onnx_node *node, int i) {
    return i < node->inputs.count ? node->inputs.items[i] : node->captures.items[i - node->inputs.count];
}

#endif
