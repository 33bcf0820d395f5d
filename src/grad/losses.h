// The losses, as formulas, with PyTorch's reductions.
#ifndef DN_GRAD_LOSSES_H
#define DN_GRAD_LOSSES_H

#include "graph/graph.h"

// A float32 scalar. The term has had its defaults filled in, and `class_weights` is its list of those as a
// vector, or NULL. DN_LOSS_OUTPUT takes no target.
dn_value dn_loss_of(const dn_loss_term *term, dn_value output, dn_value target, dn_value mask,
                    dn_value class_weights);

static inline bool dn_takes_labels(dn_loss loss) {
    return loss == DN_LOSS_CROSS_ENTROPY || loss == DN_LOSS_SOFTMAX_DICE;
}

#endif
