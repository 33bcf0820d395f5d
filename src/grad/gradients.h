// Reverse-mode differentiation, from graph to graph.
#ifndef DN_GRAD_GRADIENTS_H
#define DN_GRAD_GRADIENTS_H

#include "graph/formulas.h"

// Sets gradients[i] to that of the sum of `loss` with respect to weights[i]. Only what lies between the two
// gets a gradient. Loops must have been unrolled.
void dn_differentiate(dn_value loss, int count, const dn_value *weights, dn_value *gradients);

// The same value, with each convolution that is scaled by channel (a batch norm with fixed statistics)
// scaling its weights instead. The scale's gradient then reads the weights, and the unscaled result need not
// be kept.
dn_value dn_fold_scales(dn_value root);

#endif
