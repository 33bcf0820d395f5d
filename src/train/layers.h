// The layers that LoRA can adapt, however their weights are stored, and the names that PyTorch has for them.
#ifndef DN_TRAIN_LAYERS_H
#define DN_TRAIN_LAYERS_H

#include "onnx/model.h"

// A product of an input and a matrix, or an ungrouped convolution.
typedef struct dn_layer {
    const dn_onnx_node *product;
    const dn_onnx_node *end; // whose first output is the real result: the product, or the Mul that scales it
    int input, weights;      // slots; the input is from before any dynamic quantisation
    dn_type type;            // of the result
    int rank;
    int64_t dims[DN_MAX_RANK]; // of the weights as PyTorch has them: [outputs, inputs, taps...]
    bool transposed;           // the file has them as [inputs, outputs]
    bool is_plain;             // they are an initializer of reals, which an export can replace
} dn_layer;

// False unless the node ends one.
bool dn_find_layer(const dn_onnx_model *model, const dn_onnx_node *end, dn_layer *layer);

// A layer or, where an exporter has fused the query, key and value projections, a run of its outputs.
typedef struct dn_module {
    dn_layer layer;
    const char *path; // as "model.layers.0.self_attn.q_proj"
    int64_t first_output, outputs;
    int part_count; // of a fused layer, whose parts follow it in the list
} dn_module;

typedef DN_LIST(dn_module) dn_modules;

// Those of all the model's graphs.
dn_modules dn_list_modules(dn_arena *arena, const dn_onnx_model *model);

static inline bool dn_is_part(const dn_module *module) {
    return module->outputs != module->layer.dims[0];
}

// The elements of one row of the weights.
int64_t dn_fan_in(const dn_layer *layer);

// Whether a node's input is the scale or zero point of quantised weights, which never trains.
bool dn_is_quantization_parameter(const dn_onnx_model *model, const dn_onnx_node *node, int input);

#endif
