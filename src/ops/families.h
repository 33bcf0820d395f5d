// The operator families: one file each, with its own part of the table.
#ifndef DN_OPS_FAMILIES_H
#define DN_OPS_FAMILIES_H

#include "ops/op.h"

#define DN_FAMILIES(X)                                                                                       \
    X(activation)                                                                                            \
    X(arithmetic)                                                                                            \
    X(cast)                                                                                                  \
    X(constant)                                                                                              \
    X(control)                                                                                               \
    X(convolution)                                                                                           \
    X(einsum)                                                                                                \
    X(indexing)                                                                                              \
    X(loss)                                                                                                  \
    X(matrix)                                                                                                \
    X(normalization)                                                                                         \
    X(pooling)                                                                                               \
    X(reduction)                                                                                             \
    X(reshaping)                                                                                             \
    X(sequence)                                                                                              \
    X(slicing)

#define X(name) extern DN_FAMILY(name);
DN_FAMILIES(X)
#undef X

#endif
