// The operator families: one file each, with its own part of the table.
#ifndef DN_OPS_FAMILIES_FAMILIES_H
#define DN_OPS_FAMILIES_FAMILIES_H

#include "ops/op.h"

#define DN_FAMILIES(X)                                                                                       \
    X(activation)                                                                                            \
    X(arithmetic)                                                                                            \
    X(attention)                                                                                             \
    X(blocks)                                                                                                \
    X(cast)                                                                                                  \
    X(constant)                                                                                              \
    X(control)                                                                                               \
    X(convolution)                                                                                           \
    X(diffusion)                                                                                             \
    X(einsum)                                                                                                \
    X(encoders)                                                                                              \
    X(experts)                                                                                               \
    X(features)                                                                                              \
    X(fused)                                                                                                 \
    X(fused_attention)                                                                                       \
    X(group_query)                                                                                           \
    X(indexing)                                                                                              \
    X(legacy)                                                                                                \
    X(linear_attention)                                                                                      \
    X(linear_models)                                                                                         \
    X(loss)                                                                                                  \
    X(matrix)                                                                                                \
    X(normalization)                                                                                         \
    X(optimizer)                                                                                             \
    X(pooling)                                                                                               \
    X(qlinear)                                                                                               \
    X(quantization)                                                                                          \
    X(random)                                                                                                \
    X(recurrent)                                                                                             \
    X(reduction)                                                                                             \
    X(region)                                                                                                \
    X(reshaping)                                                                                             \
    X(resize)                                                                                                \
    X(selection)                                                                                             \
    X(sequence)                                                                                              \
    X(signal)                                                                                                \
    X(slicing)                                                                                               \
    X(suppression)                                                                                           \
    X(text)                                                                                                  \
    X(trees)                                                                                                 \
    X(warp)

#define X(name) extern DN_FAMILY(name);
DN_FAMILIES(X)
#undef X

#endif
