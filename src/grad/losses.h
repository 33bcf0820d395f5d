// The losses, as formulas.
#ifndef DN_GRAD_LOSSES_H
#define DN_GRAD_LOSSES_H

#include "graph/graph.h"

// A float32 scalar. DN_LOSS_OUTPUT takes no target, and only DN_LOSS_CROSS_ENTROPY reads the axis.
dn_value dn_loss_of(dn_loss loss, dn_value output, dn_value target, dn_value mask, int class_axis);

#endif
