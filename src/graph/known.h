// Finding a value's elements while the graph is still being built.
#ifndef DN_GRAPH_KNOWN_H
#define DN_GRAPH_KNOWN_H

#include "graph/graph.h"

// The elements of a small integer or bool value as dimensions, which stay right when sizes change. NULL if
// they cannot be had without running kernels. A value that depends on data makes symbols of the inputs.
const dn_dim *dn_known_dims(dn_value x);

// The elements of any value that does not depend on data. It pins each size that the value depends on. The
// array lasts as long as the graph; NULL on failure.
const dn_number *dn_known_numbers(dn_value x);

#endif
