// The names that a model's author knows: "encoder.layer.5.attention.self.query.weight", where the file has
// "onnx::MatMul_202" or "val_46". Exporters keep them only in the nodes' names and metadata.
//
// Strings are made in the arena, and are "" after a failure.
#ifndef DN_ONNX_PATHS_H
#define DN_ONNX_PATHS_H

#include "onnx/model.h"

// The value of a key among a message's metadata_props, which are its field number `field`. "" if it has none.
const char *dn_metadata(dn_arena *arena, dn_message message, uint32_t field, const char *key);
const char *dn_node_metadata(dn_arena *arena, const dn_onnx_node *node, const char *key);

// The module that made a node: "encoder.layer.5.attention.self.query". "" for the root, or if it is unknown.
const char *dn_module_path(dn_arena *arena, const dn_onnx_node *node);

// What PyTorch's layers call an input of such a node: "weight", "bias", "running_mean" and so on, or NULL.
const char *dn_parameter_name(const dn_onnx_node *node, int input);

// "module.leaf", or the leaf alone in the root module.
const char *dn_join_path(dn_arena *arena, const char *module, const char *leaf);
const char *dn_last_part(const char *path);

// "fc_1", in so many characters, gives "fc". Anything that does not end in such a number gives "".
const char *dn_without_number(dn_arena *arena, const char *name, size_t length);

// Whether an exporter made this name up.
bool dn_is_generated_name(const char *name);

// The path of a node's input: its own name, or if that is made up, the node's module and the input's role.
const char *dn_input_path(dn_arena *arena, const dn_onnx_model *model, const dn_onnx_node *node, int input);

// In a pattern, * stands for any characters.
bool dn_pattern_matches(const char *pattern, const char *text);
bool dn_matches_any(const char *patterns, const char *text); // a short list of them, with spaces between

// Whether the pattern matches the path, or a module that holds it: "encoder.layer.5" picks all of that layer.
// With `at_any_depth` it may also start after any dot, as "query" does in PEFT's target_modules.
bool dn_path_matches(const char *pattern, const char *path, bool at_any_depth);

#endif
