// Recipes made at random.
#ifndef TEST_SUPPORT_RANDOM_GRAPH_H
#define TEST_SUPPORT_RANDOM_GRAPH_H

#include "support/recipe.h"

typedef enum graph_flavour {
    ANY_GRAPH,    // every primitive and type
    ROW_GRAPH,    // maps and reductions, which fuse the most
    LAYOUT_GRAPH, // views, concats and scatters between kernels, which decide where values lie
    LOOP_GRAPH,
    WINDOW_GRAPH, // convolutions, pools and matmuls
} graph_flavour;

// Adds steps and outputs. Sizes are drawn from the symbols too. Nothing here records a guard, so the builder
// and the planner must record all that they need.
void random_graph(recipe *r, graph_flavour flavour, int symbol_count, const dn_dim *symbols);

// A convolution's or a pool's window over x [N, C, spatial...], with the output size that goes with it.
void random_window(uint64_t *state, const dn_shape *x, bool transposed, step *s);

#endif
