// Activations as formulas, for the operators that have one built in.
#ifndef DN_OPS_FAMILIES_ACTIVATION_H
#define DN_OPS_FAMILIES_ACTIVATION_H

#include "graph/formulas.h"

dn_value dn_relu(dn_value x);
dn_value dn_leaky_relu(dn_value x, dn_value slope);
dn_value dn_thresholded_relu(dn_value x, double alpha);
dn_value dn_elu(dn_value x, double alpha);
dn_value dn_hard_sigmoid(dn_value x, double alpha, double beta);
dn_value dn_hard_swish(dn_value x);
dn_value dn_softsign(dn_value x);
dn_value dn_swish(dn_value x, double alpha);
dn_value dn_gelu(dn_value x, bool tanh_form);

#endif
