// An ONNX model in memory, with names resolved and local functions inlined.
#ifndef DN_ONNX_MODEL_H
#define DN_ONNX_MODEL_H

#include "base/arena.h"
#include "base/tensor.h"
#include "onnx/protobuf.h"

typedef struct dn_onnx_graph dn_onnx_graph;

typedef DN_LIST(const char *) dn_names;
typedef DN_LIST(int) dn_slots;
#define DN_NO_SLOT (-1)  // an optional input or output that is left out
#define DN_NO_OPSET (-1) // the model imports other domains only

// Old files do not say which field is meant, so each is kept, and a single value is a list of one.
typedef struct dn_attribute {
    const char *name;
    DN_LIST(int64_t) ints;
    DN_LIST(float) floats;
    dn_names strings;  // interned in the model's table
    dn_tensor *tensor; // a sparse one is made dense
    dn_onnx_graph *graph;
    const char *reference; // in a function, the caller's attribute that it stands for
    bool is_list;
} dn_attribute;
typedef DN_LIST(dn_attribute) dn_attributes;

typedef struct dn_onnx_node {
    const char *name, *operator_name;
    const char *domain; // "" for the default
    const char *overload;
    dn_attributes attributes;
    dn_names input_names, output_names;

    // Set by linking.
    int opset; // of its domain
    dn_slots inputs, outputs;
    dn_slots captures; // values from outside that its subgraphs read
    const dn_onnx_graph *graph;
    int position; // in that graph
    int index;    // in the model

    const void *prepared; // by its operator, as the model loads

    dn_message message; // in the outline, with no error; empty for a node that the file does not have
} dn_onnx_node;

typedef struct dn_initializer {
    const char *name;
    dn_tensor *tensor;
} dn_initializer;

// A port's type is DN_UNDEFINED where it is not declared. An unsupported element type is kept as the file
// numbers it.
typedef DN_LIST(dn_port) dn_ports;

struct dn_onnx_graph {
    DN_LIST(dn_onnx_node *) nodes; // linking puts each after those that it reads
    DN_LIST(dn_initializer) initializers;
    dn_ports inputs, outputs;
    dn_slots input_slots, output_slots; // each output is a distinct result of one of the graph's own nodes
};

// Every value of the model, in whichever graph, has a slot of its own.
typedef struct dn_slot {
    const char *name;
    const dn_onnx_graph *graph;
    const dn_onnx_node *producer; // NULL for inputs and initializers
    dn_tensor *initializer;
    int last_use; // position in its graph of the last node to read it; INT32_MAX for an output, -1 for none
} dn_slot;

typedef struct dn_opset {
    const char *domain;
    int version;
} dn_opset;
typedef DN_LIST(dn_opset) dn_opsets;

typedef struct dn_function {
    const char *name, *domain, *overload;
    dn_opsets opsets;
    dn_names input_names, output_names;
    dn_attributes defaults;
    dn_onnx_graph body; // nodes only
} dn_function;

// A range of a tensor's bytes, as a file packs them. It is all of them, unless parts have been joined.
typedef struct dn_tensor_part {
    dn_tensor *tensor;
    size_t start, bytes;
} dn_tensor_part;

// Elements that lie in another file.
typedef struct dn_external {
    dn_tensor_part part;
    const char *name, *file;
    int64_t offset;
} dn_external;

typedef struct dn_tensor_place {
    const uint8_t *message; // in the outline
    dn_tensor_part part;
} dn_tensor_place;

typedef struct dn_onnx_model {
    dn_arena arena;
    int64_t ir_version;
    dn_opsets opsets;
    dn_onnx_graph *graph;
    DN_LIST(dn_function) functions;
    DN_LIST(dn_external) externals;
    DN_LIST(dn_tensor *) tensors; // all of them, retained
    dn_strings *strings;          // of its attributes and tensors

    // For writing it back: the file without its large tensors (see stream.h), and where each tensor was.
    dn_bytes outline;
    DN_LIST(dn_tensor_place) places;

    // Set by linking.
    DN_LIST(dn_slot) slots;
    DN_LIST(dn_onnx_node *) nodes; // of every graph
} dn_onnx_model;

// The number, in every model's table, of what ai.onnx.ml's encoders give by default: "_Unused".
#define DN_UNUSED_LABEL 1

// Before linking: makes one initializer of the parts of a Concat whose name starts with this mark.
#define DN_JOIN_MARK "dunlin.join/"
bool dn_onnx_join_parts(dn_onnx_model *model);

// Resolves names to slots, inlines local functions and sorts the nodes.
bool dn_onnx_link(dn_onnx_model *model);

void dn_onnx_model_free(dn_onnx_model *model);

// For messages: it also names the types that are not supported.
const char *dn_onnx_type_name(int64_t type);

// Whether the node's operator is in a list such as "Conv MatMul".
bool dn_is_among(const dn_onnx_node *node, const char *operators);

// NULL if the node has no such attribute.
const dn_attribute *dn_find_attribute(const dn_attributes *attributes, const char *name);

// An integer attribute, or the first of a list.
int64_t dn_node_int(const dn_onnx_node *node, const char *name, int64_t fallback);

#endif
