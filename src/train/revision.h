// An exporter does not keep a network's parameters as they were. It stores constants beside them, merges
// those that are equal, copies those that are shared, and drops those that do nothing yet. A revision is a
// copy of the model that undoes this as far as the file tells, and still computes the same outputs.
//
// revision.c edits the copy and writes it, signature.c reads what torch.export recorded, untie.c separates
// what was merged, lost.c puts back what was dropped, ties.c joins what was copied, and verdicts.c says what
// each initializer is.
#ifndef DN_TRAIN_REVISION_H
#define DN_TRAIN_REVISION_H

#include "onnx/write.h"
#include "session/engine.h"

// What an initializer is, by the first piece of evidence that settles it.
typedef enum dn_verdict {
    DN_UNJUDGED,
    // These do not train, even by name.
    DN_IS_NOT_REAL,
    DN_IS_OUT_OF_REACH,
    // These are fixed by default.
    DN_IS_BUFFER,
    DN_IS_CONSTANT,
    DN_IS_SETTING,
    DN_IS_STATISTIC,
    DN_IS_MASK,
    DN_IS_TABLE,
    DN_IS_NAMED_AS_BUFFER,
    DN_IS_SINGLE_NUMBER,
    // These train.
    DN_IS_PARAMETER,
    DN_IS_WEIGHT,
    DN_IS_RESTORED,
    // These train too, but perhaps not as they would in PyTorch.
    DN_IS_UNDECLARED,
    DN_IS_COMPUTED,
    DN_HAS_FOLDED_NORM,
    DN_IS_TAKEN_FOR_COPY,
    DN_WAS_MERGED_LATER,
    DN_VERDICT_COUNT,
} dn_verdict;

static inline bool dn_is_weight(dn_verdict verdict) {
    return verdict >= DN_IS_PARAMETER;
}

// A parameter or a buffer of the module, as torch.export lists it.
typedef struct dn_declared {
    const char *placeholder, *path; // "p_head_weight", "head.weight"
    bool is_parameter;
    struct dn_evidence *restored; // if the exporter dropped it
    bool is_stored;               // an initializer has its name, or was folded from it
    bool is_mentioned;            // among the arguments of some node's call
    bool is_found;                // some node reads it
} dn_declared;

typedef enum dn_tie { DN_NO_TIE, DN_SAME_ELEMENTS, DN_TRANSPOSED, DN_RECIPROCAL, DN_REPEATED } dn_tie;

// What is known of an initializer.
typedef struct dn_evidence {
    dn_initializer_report report;
    dn_port port;
    int slot;
    dn_tensor *tensor;
    dn_verdict verdict;
    bool is_dropped; // an export leaves it out
    bool is_added;   // the file lacks it, and an export must add it

    // Of its values, if they are float32.
    bool is_uniform, is_zero, has_infinity, is_finite_mask, is_table;

    dn_declared *declared; // what it holds, or was folded from
    bool is_part;          // of that

    const dn_onnx_node *reader; // the first
    int input;
    const char *key;               // is equal for the reads that mean the same tensor
    struct dn_evidence *next_copy; // of those that were merged

    dn_tie tie;
    struct dn_evidence *source; // from which the tie computes it
    bool is_frozen, is_picked;  // by the options; a pattern does not pick
    bool is_running;            // a statistic that steps update
} dn_evidence;

static inline bool dn_follows_source(const dn_evidence *e) {
    return e->source && e->source->report.trains && !e->report.trains;
}

// A node that an export writes in place of the file's: none if it was removed, or two if one was added.
typedef struct dn_node_edit {
    const uint8_t *message;
    const dn_onnx_node *node, *follower;
} dn_node_edit;

typedef struct dn_revision {
    dn_model model; // it has no references, and shares whatever it does not change with the original
    dn_arena *arena;
    dn_message file, graph; // in the outline
    DN_LIST(dn_catalog_entry) entries;
    DN_LIST(dn_declared) signature;
    DN_LIST(dn_evidence *) initializers;
    DN_LIST(dn_evidence *) by_slot;
    DN_LIST(dn_node_edit) edits;
    DN_LIST(dn_tensor *) tensors; // its own
} dn_revision;

// Everything reports to the error of the revision's arena. What returns a pointer gives NULL on failure.

// ---- revision.c

#define DN_COPY_LIST(arena, list)                                                                            \
    ((list).items = dn_arena_copy(arena, (const void *)(list).items, (list).count, sizeof *(list).items),    \
     (list).capacity = (list).count)

// Gives a copy of a model's struct its own slots, main graph and lists of nodes.
bool dn_copy_main_graph(dn_arena *arena, dn_onnx_model *copy);
dn_port dn_port_of(const char *name, dn_type type, int rank, const int64_t *dims);

bool dn_begin_revision(dn_revision *r, dn_arena *arena, const dn_model *original);
void dn_free_revision(dn_revision *r);

// After nodes have been added or removed.
bool dn_order_nodes(dn_revision *r);

static inline dn_onnx_graph *dn_revised_graph(const dn_revision *r) {
    return r->model.onnx.graph;
}
static inline dn_slot *dn_revised_slot(const dn_revision *r, int slot) {
    return &r->model.onnx.slots.items[slot];
}

// NULL unless that input of the node is an initializer.
dn_evidence *dn_evidence_at(const dn_revision *r, const dn_onnx_node *node, int input);

// float32, with the first elements of `from`, or else with `fill`. The revision keeps the second kind.
dn_tensor *dn_new_filled(dn_heap *heap, int rank, const int64_t *dims, dn_tensor *from, float fill,
                         dn_error *error);
dn_tensor *dn_revision_tensor(dn_revision *r, int rank, const int64_t *dims, dn_tensor *from, float fill);

// Its name is `name`, or that with a number if it is taken.
int dn_add_value(dn_revision *r, const char *name);
dn_evidence *dn_make_initializer(dn_revision *r, int slot, dn_tensor *tensor);
dn_evidence *dn_add_initializer(dn_revision *r, const char *path, dn_tensor *tensor);

// Notes that an export must write the node anew, which it cannot do for one in a function.
bool dn_can_edit(const dn_revision *r, const dn_onnx_node *node);
dn_node_edit *dn_edit_node(dn_revision *r, const dn_onnx_node *node);
void dn_replace_node(dn_revision *r, const dn_onnx_node *node, const dn_onnx_node *replacement); // or NULL
void dn_set_input(dn_revision *r, dn_onnx_node *node, int input, int slot); // which may be the next

// For a constant that has lost a reader. Runtimes warn of one that has none.
void dn_drop_if_unread(dn_revision *r, int slot);

// It comes last until the nodes are ordered.
void dn_append_node(dn_revision *r, dn_onnx_node *node, const dn_operator *row, int output);

// For a dn_editor: writes the edited nodes and the added initializers.
bool dn_put_revised_field(const dn_revision *r, dn_writer *w, dn_message_kind kind, dn_field field);

// ---- signature.c

// Also gives each initializer its first reader and its path.
void dn_read_origins(dn_revision *r);

bool dn_is_from_pytorch(const dn_revision *r);

// The PyTorch function of which a node is part, such as "linear.default". "" if the file does not say.
const char *dn_function_of(const dn_revision *r, const dn_onnx_node *node);

// Whether the optimiser folded a batch norm into the layer.
bool dn_has_absorbed_norm(const dn_revision *r, const dn_onnx_node *node);

// The calls that take a part of a tensor.
#define DN_PART_NAMES "split* chunk* slice* select* getitem*"

// The argument of the node's call whose name has `role` in it, or NULL.
dn_declared *dn_argument_named(const dn_revision *r, const dn_onnx_node *node, const char *role);

// What a node meant by an input that the file gives as `stored`. NULL for a constant.
dn_declared *dn_declared_input(const dn_revision *r, const dn_onnx_node *node, int input,
                               const dn_evidence *stored);

void dn_set_declared(dn_evidence *e, dn_declared *declared);

// ---- The steps, in their order

void dn_untie(dn_revision *r);
void dn_restore_lost(dn_revision *r);
void dn_find_ties(dn_revision *r);

// How the nodes use a value.
enum dn_use {
    DN_USED_IN_LAYER = 1,
    DN_USED_AS_SETTING = 2,
    DN_USED_AS_STATISTIC = 4,
    DN_USED_AS_OPERAND = 8,    // it divides, is subtracted or is an exponent
    DN_USED_AS_AUXILIARY = 16, // a loss's class weights, or a quantiser's scales
    DN_USED_AS_STATE = 32,     // the first of a recurrent layer
};
unsigned dn_use_of(const dn_onnx_model *model, const dn_onnx_node *node, int input);

void dn_summarise_values(dn_evidence *e, dn_error *error);
bool dn_is_buffer_name(const char *name);
bool dn_is_constant_name(const char *name); // of a Constant node that a simplifier made an initializer
dn_verdict dn_judge(const dn_revision *r, const dn_evidence *e, unsigned uses, bool is_first_selection);
const char *dn_verdict_text(dn_verdict verdict);

// Makes the graph compute an initializer from its source.
void dn_apply_tie(dn_revision *r, dn_evidence *e);

// A new tensor: the same on the host.
dn_tensor *dn_tied_value(const dn_evidence *e, const dn_tensor *source, dn_error *error);

#endif
