// LoRA, apart from its training. layers.c finds what can be adapted, factors.c joins the factors of a layer,
// peft.c reads and writes PEFT's files, and side_nodes.c writes an adapter into an .onnx file.
#ifndef DN_TRAIN_LORA_H
#define DN_TRAIN_LORA_H

#include "base/safetensors.h"
#include "onnx/write.h"
#include "train/layers.h"

// A module's weights W act as W + scale * B A. The factors are of any real type.
typedef struct dn_factors {
    const dn_module *module;
    dn_stored_tensor a, b; // [rank, inputs, taps...] and [outputs, rank]
    double scale;
} dn_factors;
typedef DN_LIST(dn_factors) dn_factor_list;

// Those of all a layer's modules, as one pair with the scales in B.
typedef struct dn_joined_factors {
    const dn_layer *layer;
    dn_tensor *a, *b;
} dn_joined_factors;
typedef DN_LIST(dn_joined_factors) dn_joined_list;

// The tensors are float32. Release them even after a failure.
dn_joined_list dn_join_factors(dn_arena *arena, const dn_factor_list *factors);
void dn_release_factors(const dn_joined_list *joined);

// adapter_model.safetensors, as a uint8 vector, or NULL.
dn_tensor *dn_write_peft(dn_arena *arena, const dn_factor_list *factors, double alpha);

// ---- Exporting

// For a dn_substitute: the weights of a plain layer as they now act, or else the original.
dn_tensor *dn_merged_weights(const dn_onnx_model *model, const dn_joined_list *joined, dn_tensor *original,
                             dn_error *error);

// For a dn_editor: writes the node that ends any other layer, with its side path.
bool dn_put_side_nodes(dn_writer *w, dn_message_kind kind, dn_field field, const dn_joined_list *joined);

// Fails if the editor would never meet one of those nodes.
void dn_check_side_nodes(const dn_onnx_model *model, const dn_joined_list *joined, dn_error *error);

#endif
