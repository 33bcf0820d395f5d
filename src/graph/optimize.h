// The passes between lowering and planning.
#ifndef DN_GRAPH_OPTIMIZE_H
#define DN_GRAPH_OPTIMIZE_H

#include "graph/attention.h"

// Gives pools and transposed convolutions a quicker form, where they have one.
bool dn_rewrite_windows(dn_graph *graph, int count, const dn_value *roots);

// It may replace the roots with equal values. Nothing may be built afterwards.
static inline bool dn_optimize(dn_graph *graph, int count, dn_value *roots) {
    return dn_match_attention(graph, count, roots) && dn_prune(graph, count, roots) &&
           dn_rewrite_windows(graph, count, roots) && dn_fold(graph, count, roots);
}

#endif
