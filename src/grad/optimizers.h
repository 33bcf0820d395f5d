// The optimisers, with PyTorch's formulas. The options have had their defaults filled in.
#ifndef DN_GRAD_OPTIMIZERS_H
#define DN_GRAD_OPTIMIZERS_H

#include "graph/graph.h"

// The numbers that change from one update to the next. They are an input, so that one plan serves them all.
enum { DN_RATE, DN_CORRECTED_RATE, DN_DEVIATION_CORRECTION, DN_SCHEDULE_SIZE };

// For update number `update`, counted from 1.
void dn_schedule_update(const dn_trainer_options *options, int64_t update, float *schedule);

// How many tensors the optimiser keeps beside each weight: a mean of the gradients, then of their squares.
int dn_moment_count(const dn_trainer_options *options);

// The L2 norm of all of them together, as a scalar.
dn_value dn_joint_norm(int count, const dn_value *gradients);

// Replaces a weight and its moments, which follow it in `state`. `norm` is that of all the gradients.
void dn_update(const dn_trainer_options *options, dn_value schedule, dn_value gradient, dn_value norm,
               dn_value *state);

#endif
