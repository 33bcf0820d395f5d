// Trades arithmetic for memory in a graph that has gradients: gradient checkpointing.
#ifndef DN_PLAN_RECOMPUTE_H
#define DN_PLAN_RECOMPUTE_H

#include "plan/backend.h"

// Has the backward pass compute again as little of the forward pass as brings the plan within the limit. If
// nothing does, it fails, and says what would do. It comes after dn_allow_shortcuts.
bool dn_recompute(dn_graph *graph, dn_backend *backend, const dn_node_list *outputs, int64_t limit);

#endif
