// The operator table, and what it says about one model.
#ifndef DN_OPS_TABLE_H
#define DN_OPS_TABLE_H

#include "ops/op.h"

#define DN_NEWEST_OPSET 29

// NULL past the last.
const dn_operator *dn_operator_at(int index);
const dn_operator *dn_find_operator(const char *name); // or NULL

// A model that imports other domains only has the newest, as in onnxruntime.
static inline int dn_opset_of(const dn_onnx_node *node) {
    return node->opset == DN_NO_OPSET ? DN_NEWEST_OPSET : node->opset;
}

// What can be checked of a node without its values.
void dn_check_node(dn_op *op, const dn_operator *row);
void dn_blame_node(dn_error *error, const dn_onnx_node *node);

typedef struct dn_catalog_entry {
    const dn_operator *row;
    dn_source source;
    const struct dn_side_path *side_paths; // LoRA's
    bool is_straight_through; // a gradient passes its dynamic quantisation, as if that did not round

    // A node that depends only on initializers is lowered afresh wherever its value is wanted, so no constant
    // ever passes between plans. This is the length of the chain behind it, or 0 for any other node.
    uint8_t constant_depth;
    uint64_t overridable; // the bits of those initializers that are only defaults
} dn_catalog_entry;

typedef struct dn_catalog {
    const dn_onnx_model *model;
    dn_catalog_entry *nodes; // by index
    // By slot: one bit for an input with an initializer, else 0. Feeding it makes inputs of those that share
    // the bit.
    uint64_t *default_bits;
    dn_names supplied; // the operators that are not in the table, each once
    bool is_random;
    bool unrolls_loops; // as gradients need

    // If set, it sees each node once its results have been lowered.
    void (*watch)(void *watcher, const struct dn_lowering *lowering, const dn_onnx_node *node);
    void *watcher;
} dn_catalog;

// Says whether the user has a function for an operator that is not in the table.
typedef struct dn_supplier {
    bool (*supplies)(const void *user, const char *name);
    const void *user;
} dn_supplier;

// Refuses a model with anything unsupported, and names all of it. It allocates in the model's arena.
bool dn_catalog_make(dn_catalog *catalog, dn_onnx_model *model, dn_supplier supplier);

// Once the model has its external data, calls each row's `prepare`.
void dn_prepare_nodes(const dn_catalog *catalog, dn_onnx_model *model, dn_error *error);

// The part of that which follows from the rows.
void dn_catalog_find_constants(dn_catalog *catalog);

#endif
