// Shares a graph between a device and the CPU, which runs what the device cannot.
#ifndef DN_PLAN_SPLIT_H
#define DN_PLAN_SPLIT_H

#include "plan/plan.h"

// The shares run in order, and each is planned by itself.
typedef struct dn_share {
    bool on_cpu;
    const char *reason; // why; NULL if the share only writes out a few numbers that follow from shapes
    dn_node_list outputs;
    DN_LIST(int) results; // for each output, which of the graph's it is, or -1 if it is for a later share
} dn_share;

typedef DN_LIST(dn_share) dn_shares;

// There is one share unless the target has an `objection`. Some may have no outputs. All is in the graph's
// arena.
bool dn_split(dn_graph *graph, const dn_target *target, const dn_node_list *outputs, dn_shares *shares);

// Once a share is planned, turns what it leaves for later ones into inputs: output i is input `first + i`.
void dn_hand_over(const dn_share *share, int first);

#endif
