// LoRA as a side path: a layer whose weights are W acts as if they were W + scale * B A. W itself stays as it
// is, in whatever format, and gets no gradient.
#ifndef DN_OPS_SIDE_PATH_H
#define DN_OPS_SIDE_PATH_H

#include "ops/op.h"

// A constant, or with no `tensor` a value of the model.
typedef struct dn_factor {
    dn_tensor *tensor;
    int slot;
} dn_factor;

typedef struct dn_side_path {
    const struct dn_side_path *next; // of the same layer
    const dn_onnx_node *product;     // whose attributes say how the layer multiplies
    int input;                       // the slot of the layer's input, before any quantising
    dn_factor a, b;                  // float32 [rank, inputs, taps...] and [outputs, rank]
    int64_t first_output;            // of the layer's, since a fused layer has a path for each part
    double scale;
} dn_side_path;

// Adds the path to the first result of the node that ends its layer.
void dn_add_side_path(dn_op *op, const dn_side_path *path);

#endif
