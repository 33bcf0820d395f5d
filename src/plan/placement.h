// Which nodes run on the CPU beside a device, and the subgraphs that this cuts a graph into.
#ifndef DN_PLAN_PLACEMENT_H
#define DN_PLAN_PLACEMENT_H

#include "plan/plan.h"

// Make one with `{graph, outputs}`. All that follows is in the graph's arena.
typedef struct dn_placement {
    dn_graph *graph;
    const dn_node_list *outputs;
    dn_node_list nodes;
    struct dn_node_placement *of; // by id
    const char *last_reason;
} dn_placement;

// Takes from the device what is known at once not to suit it. The reasons go in `arena`.
void dn_placement_begin(dn_placement *placement, const dn_target *device, dn_arena *arena);

void dn_keep_off_device(dn_placement *placement, int id, const char *reason);

typedef struct dn_subgraph {
    bool on_device;
    const char *reason; // why not, if a node was kept off it
    const dn_source *source;
    dn_node_list outputs;
    DN_LIST(int) results; // for each output, which of the graph's it is, or -1 if it is for a later subgraph
} dn_subgraph;

typedef DN_LIST(dn_subgraph) dn_subgraphs;

// They run in order. Some may have no outputs.
void dn_cut_graph(dn_placement *placement, bool uses_device, dn_subgraphs *subgraphs);

#endif
