#ifndef DN_GRAD_REMATERIALIZE_H
#define DN_GRAD_REMATERIALIZE_H

#include "graph/formulas.h"

// Has the gradients compute again the forward values that cost little to, so that those need not be held. It
// changes their nodes in place, and none of their values.
void dn_rematerialize(dn_graph *graph, int count, const dn_value *gradients);

#endif
