// The operator families: one file each, with its own part of the table.
#ifndef DN_OPS_FAMILIES_H
#define DN_OPS_FAMILIES_H

#include "ops/op.h"

#define DN_FAMILIES(X)                                                                                       \
    X(control)                                                                                               \
    X(sequence)

#define X(name) extern DN_FAMILY(name);
DN_FAMILIES(X)
#undef X

#endif
