// Everything that an operator's lowering needs.
//
// An operator is a row in its family's table and a function that writes it as a formula over primitives. The
// function checks only what the primitives would not, or would explain badly. After a failure every call here
// returns something harmless (poison, 0, an empty list), so it needs to stop only before indexing by a count
// or rank that it has not checked.
#ifndef DN_OPS_OP_H
#define DN_OPS_OP_H

#include "graph/formulas.h"
#include "onnx/model.h"

// One node being lowered.
typedef struct dn_op {
    dn_graph *g;
    const dn_onnx_node *node;
    int opset;
    int variant;                   // from the table
    int input_count, output_count; // as the node lists them
    const dn_value *in;            // NULL where left out; padded with NULL up to the table's `max_inputs`
    dn_value *out;                 // to set; padded to DN_MAX_OUTPUTS. Those not wanted may stay NULL.
    struct dn_lowering *lowering;
} dn_op;

#define DN_MAX_OUTPUTS 8
#define DN_ANY (-1) // for `max_inputs`: any number, none of them left out

enum dn_operator_flags {
    DN_TAKES_ITEMS = 1,   // inputs may be sequences, maps or missing optionals
    DN_RANDOM = 2,        // equal inputs do not give equal outputs
    DN_SKIPS_INPUTS = 4,  // with DN_ANY, inputs may be left out after all
    DN_STEPS_ON_HOST = 8, // see host_step.h
    DN_TAKES_HELD = 16,   // sequences too; see lowering.h
};

typedef struct dn_operator {
    const char *name; // with its domain in front unless that is the default: "com.microsoft.Gelu"
    int since;        // the opset that brought it in
    int min_inputs, max_inputs;
    void (*lower)(dn_op *op);
    int variant; // lets operators share a function
    int flags;

    // Fails for the attributes, inputs and outputs that are not supported, so that loading can refuse them.
    // It has the node alone, with no values. Its result is ignored, so the reader of an attribute can serve
    // as one. May be NULL.
    int (*check)(dn_op *op);

    // Builds the node's `prepared` in the model's arena, once, from its attributes alone. May be NULL.
    const void *(*prepare)(dn_op *op, dn_arena *arena);
} dn_operator;

// Each file defines one family, as DN_FAMILY(name) = {rows..., {0}}; and families.h lists it.
#define DN_FAMILY(name) const dn_operator dn_##name##_operators[]

// ---- Failing. The node's name and operator are put in front of the message.

// Both return `condition`. dn_expect is for an invalid model, and dn_support for a valid one beyond us.
bool dn_expect(dn_op *op, bool condition, const char *format, ...) DN_FORMAT(3, 4);
bool dn_support(dn_op *op, bool condition, const char *format, ...) DN_FORMAT(3, 4);
bool dn_expect_rank(dn_op *op, const char *what, dn_value x, int least, int most);
static inline bool dn_op_failed(const dn_op *op) {
    return dn_failed(op->g->error);
}

bool dn_has_input(const dn_op *op, int index);
bool dn_wants_output(const dn_op *op, int index);

// For a row's `check`. Each fails if the node has that input or output, or that attribute with a value other
// than 0. `name` is the specification's.
void dn_refuse_input(dn_op *op, int index, const char *name);
void dn_refuse_output(dn_op *op, int index, const char *name);
int dn_refuse_flag(dn_op *op, const char *name);

// A `check` for any operator whose attributes name element types.
int dn_check_type_attributes(dn_op *op);

// Zeroed scratch that lasts as long as the graph. NULL on failure.
#define dn_op_new(op, T, count) dn_new(&(op)->g->arena, T, count)

// ---- Attributes

typedef struct dn_ints {
    int count;
    const int64_t *at;
} dn_ints;

typedef struct dn_reals {
    int count;
    const double *at;
} dn_reals;

typedef struct dn_dim_list {
    int count;
    const dn_dim *at;
} dn_dim_list;

const dn_attribute *dn_attr(const dn_op *op, const char *name); // NULL if absent
int64_t dn_attr_int(const dn_op *op, const char *name, int64_t fallback);
double dn_attr_real(const dn_op *op, const char *name, double fallback);
const char *dn_attr_string(const dn_op *op, const char *name, const char *fallback);
dn_ints dn_attr_ints(const dn_op *op, const char *name); // empty if absent
dn_reals dn_attr_reals(dn_op *op, const char *name);
dn_type dn_attr_type(dn_op *op, const char *name, dn_type fallback); // fails rather than give DN_UNDEFINED

// The place of a string attribute in `choices`, such as "constant reflect edge". The first is the default.
int dn_attr_choice(dn_op *op, const char *name, const char *choices);

// ---- Axes, checked and made positive. A bad one gives 0.

int dn_axis(dn_op *op, int64_t axis, int rank);
dn_axes dn_axis_set(dn_op *op, dn_ints axes, int rank);

// ---- Values that the host must know, such as a target shape or a count of matches
//
// Any value can be read, and NULL gives an empty list. If only kernels can compute it, the call fails for
// now: the work so far runs, and the node is lowered again with the answer at hand.

// For integers and bool. The plan stays valid when they change, so prefer these for sizes and positions.
dn_dim_list dn_read_dims(dn_op *op, dn_value x);
dn_dim dn_read_dim(dn_op *op, dn_value x); // of a value with one element

// These pin the values: each new one costs a new plan.
dn_ints dn_read_ints(dn_op *op, dn_value x);
dn_reals dn_read_reals(dn_op *op, dn_value x);
int64_t dn_read_int(dn_op *op, dn_value x, int64_t fallback); // the fallback is for NULL
double dn_read_real(dn_op *op, dn_value x, double fallback);

// A list that older opsets give as an attribute and newer ones as an input.
dn_ints dn_ints_either(dn_op *op, const char *name, int input);
dn_dim_list dn_dims_either(dn_op *op, const char *name, int input);

dn_shape dn_shape_of_list(dn_op *op, dn_dim_list sizes);

// The same value, computed by an earlier plan. Call it on costly work before reading something that depends
// on that work, so that it is done once. It fails for now as a read does.
dn_value dn_checkpoint(dn_op *op, dn_value x);

// ---- The rest

// An int64 scalar that differs at each run and for each node, and follows from the session's seed.
dn_value dn_random_key(dn_op *op);

// The first output of another operator, given these inputs and this node's attributes.
dn_value dn_delegate(dn_op *op, const char *name, int count, const dn_value *inputs);

// For dn_delegate: the same, with only some of the node's attributes, under new names. The list ends with
// {0}.
typedef struct dn_renaming {
    const char *from, *to;
} dn_renaming;
dn_op dn_with_attributes(dn_op *op, const dn_renaming *names);

// Lowers a subgraph in place, with one argument for each of its inputs and room for each of its outputs.
void dn_inline_graph(dn_op *op, const dn_onnx_graph *graph, const dn_value *arguments, dn_value *results);

#endif
