// The graph of primitives. Building one is in primitives.h, and the usual compounds in formulas.h.
#ifndef DN_GRAPH_GRAPH_H
#define DN_GRAPH_GRAPH_H

#include "base/tensor.h"
#include "graph/scalar_ops.h"
#include "graph/shape.h"

typedef struct dn_graph dn_graph;
typedef struct dn_node dn_node;

// A node has one result, so it is also the value.
typedef dn_node *dn_value;

typedef enum dn_primitive {
    DN_POISON, // every value made after a failure

    // Sources
    DN_INPUT,
    DN_CONSTANT,
    DN_SCALAR,
    DN_DIMS,  // integer `elements`, which the host works out at each run
    DN_IOTA,  // int32 0, 1, 2, ... of rank 1
    DN_EMPTY, // any value with no elements, so that no other primitive meets one

    // Views of their input
    DN_RESHAPE,
    DN_PERMUTE,
    DN_SLICE,
    DN_EXPAND, // repeats axes of size 1
    DN_RETYPE, // between float32 and the halves, which kernels hold alike; see dn_cast

    DN_MAP, // on inputs of its own shape
    DN_REDUCE,
    DN_SCAN,
    DN_GATHER,       // data, indices
    DN_SCATTER,      // data, indices, updates
    DN_UPDATE_SLICE, // base, rows; see dn_update_slice
    DN_CONCAT,
    DN_SORT,
    DN_MATMUL,
    DN_CONV,
    DN_POOL,
    DN_ATTENTION,        // see attention.h
    DN_LINEAR_ATTENTION, // see linear_attention.h
    DN_EXPERT_MATMUL,    // see experts.h
    DN_WEIGHT_GRADIENT,  // x and a gradient give partial sums [parts, groups, M, taps, C]

    DN_LOOP,        // inputs: the states, their next values, the emitted values. It has no value itself.
    DN_LOOP_STATE,  // input: the first value
    DN_LOOP_ITEM,   // input: [steps, ...]
    DN_LOOP_RESULT, // input: the loop

    DN_ITEMS, // a sequence or a missing optional; only lowering sees it
} dn_primitive;

// The most changeable thing that a value depends on.
typedef enum dn_origin { DN_FROM_CONSTANTS, DN_FROM_SHAPES, DN_FROM_DATA } dn_origin;

#define DN_MAX_WINDOW_RANK 3

// Output position o reads input o * stride + tap * dilation - pad, for each tap below `size`. Transposed, it
// is input i that reaches output i * stride + tap * dilation - pad. Positions outside are left out, so the
// output's size takes the place of padding at the far end.
typedef struct dn_window {
    int32_t rank;
    int32_t transposed;
    int32_t size[DN_MAX_WINDOW_RANK];
    int32_t stride[DN_MAX_WINDOW_RANK];
    int32_t dilation[DN_MAX_WINDOW_RANK];
    int32_t pad[DN_MAX_WINDOW_RANK];
} dn_window;

// How a matmul or convolution holds its operands; see quants.h.
typedef struct dn_quantization {
    enum dn_quant_format {
        DN_QUANT_NONE,
        DN_QUANT_INT8,   // inputs: both as 8-bit integers, the first's zero point, and the second's [columns]
        DN_QUANT_BLOCKS, // inputs: the first as usual, then the members of a dn_blocks, dense in any shape
    } format;
    int32_t bits, block_size;      // of blocks
    int32_t transposed;            // the blocks run along the result's columns, as in a gradient
    int32_t may_round_activations; // to 8 bits, a few at a time
} dn_quantization;

struct dn_node {
    dn_primitive kind;
    dn_type type;
    dn_shape shape;
    int input_count;
    dn_value *inputs;

    // The settings of its `kind`.
    // clang-format off
    union {
        struct { int index; } input; // of the plan
        struct { dn_tensor *tensor; } constant;
        struct { dn_number number; } scalar;
        struct { uint8_t order[DN_MAX_RANK]; } permute; // axis i is the input's axis order[i]
        struct { int axis; dn_dim start; int64_t step; } slice;
        struct { dn_scalar_op op; } map;
        struct { dn_scalar_op op; dn_axes axes; } reduce; // the axes stay, with size 1
        struct { dn_scalar_op op; int axis; } scan;
        struct { int axis; bool checked; } gather; // see dn_indexing
        struct { dn_scalar_op op; int axis; bool checked; } scatter;
        struct { int axis; dn_dim start; } update;
        struct { int axis; } concat;
        struct { int axis; bool descending; dn_dim count; } sort; // only the first `count` are read
        struct { dn_quantization quantization; } matmul;
        struct { dn_window window; dn_quantization quantization; } conv;
        struct { dn_window window; dn_scalar_op op; } pool;
        const struct dn_attention_settings *attention;
        struct { int32_t count; dn_quantization quantization; } experts;
        struct { dn_window window; } weight_gradient;
        struct { int number, state_count; dn_dim steps; } repeat; // of DN_LOOP
        struct { int held; } items; // if not 0, the items of input held - 1 come first; see ops/feeds.c
        struct { int index; } loop_port; // among the states, or among the final states and then the emissions
    };
    // clang-format on

    const dn_dim *elements; // of DN_DIMS, and of any small integer value once known (see known.h)
    bool unknowable;
    bool is_gradient;      // a gradient rule made it
    bool is_half_in_model; // an operator gives it as float16, so it may be rounded to that
    bool allows_shortcuts; // see dn_allow_shortcuts

    dn_graph *graph;
    int id; // in order of making
    dn_origin origin;
    int loop; // nonzero for a value that changes with the steps of a loop, which it numbers
    const dn_source *source;
    int visit, position; // see dn_collect
};

// Computes values that do not depend on data, at the present sizes. A failure leaves no results.
typedef struct dn_evaluator {
    bool (*evaluate)(void *user, dn_graph *graph, int count, const dn_value *values, dn_tensor **results);
    void *user;
} dn_evaluator;

// Gives the sums of `count` equal runs of an integer input's elements, as symbols that are read again at each
// run. With runs of one, those are the elements.
typedef struct dn_input_reader {
    const dn_dim *(*read)(void *user, dn_value input, int count);
    void *user;
} dn_input_reader;

struct dn_graph {
    dn_arena arena;
    dn_error *error; // the first failure, after which everything built is poison
    dn_dims *dims;
    dn_evaluator evaluator;
    dn_input_reader reader;  // may be absent
    const dn_source *source; // given to new nodes
    bool in_gradient;        // likewise

    dn_node poison;
    dn_set nodes;
    DN_LIST(dn_tensor *) tensors; // retained
    int node_count, loop_count, visit;
    bool in_loop, unrolls_loops;
    bool is_exact; // no operator may take a shortcut that its model allows

    // What the back end has kernels for. The rest is decomposed, as attention is where gradients are taken.
    bool keeps_quants;          // products may have a `quantization`, or be of experts
    int max_head_size;          // of an attention, linear or not
    bool multiplies_wide_types; // a matmul may be of int32, int64 or float64
};

// The graph must stay where it is until it is freed.
void dn_graph_init(dn_graph *graph, dn_heap *heap, dn_dims *dims, dn_evaluator evaluator, dn_error *error);
void dn_graph_free(dn_graph *graph);

// Records DN_INVALID_MODEL, and returns poison.
dn_value dn_reject(dn_graph *graph, const char *format, ...) DN_FORMAT(2, 3);

// Adds a node with the draft's kind, type, shape, inputs and settings, or finds its equal.
dn_value dn_add_node(dn_graph *graph, const dn_node *draft);
dn_value dn_find_node(const dn_graph *graph, const dn_node *draft); // NULL if it has none

// A node of the same kind, type and settings, on other inputs.
dn_value dn_with_inputs(dn_value node, dn_shape shape, dn_value *inputs);

// A new node that equals this one and is never shared with it, so that its value is computed again. The
// caller may change its inputs. NULL on a failure.
dn_value dn_duplicate(dn_value node);

// Makes every reader of a node read an equal value, which must not depend on it. It is for the passes that
// follow lowering.
void dn_replace(dn_value node, dn_value equal);

// Turns a shape's symbolic sizes of 0 and 1 into constants, and guards that the rest stay larger.
bool dn_settle_shape(dn_graph *graph, dn_shape *shape);

// Fails the graph unless x has the axis. False after any failure.
bool dn_check_axis(dn_value x, int axis);

// Takes over one reference, until the graph is freed.
bool dn_graph_keep(dn_graph *graph, dn_tensor *tensor);

static inline bool dn_is_view(const dn_node *node) {
    dn_primitive kind = node->kind;
    return kind == DN_RESHAPE || kind == DN_PERMUTE || kind == DN_SLICE || kind == DN_EXPAND ||
           kind == DN_RETYPE;
}

// Whether it takes a kernel, as neither a source nor a view does.
static inline bool dn_is_computed(const dn_node *node) {
    return node->input_count && !dn_is_view(node);
}

static inline bool dn_is_map(const dn_node *node, dn_scalar_op op) {
    return node->kind == DN_MAP && node->map.op == op;
}

static inline dn_value dn_under_views(dn_value node) {
    while (dn_is_view(node)) node = node->inputs[0];
    return node;
}

// That of a product. Any other node has none.
dn_quantization dn_quantization_of(const dn_node *node);

// The one setting that may change from run to run, as a slice's start does; or 0.
dn_dim dn_variable_setting(const dn_node *node);

// Whether a node only adds or drops axes of size 1, or retypes. Its elements are its input's, in order.
bool dn_is_relabeling(const dn_node *node);

// Sets `is_half_in_model` on a value, and on those that it only rearranges, back to the node `first_id`. So a
// Cast says nothing of how its input may be stored.
void dn_mark_half(dn_value result, int first_id);

// The roots and all that they depend on, in order of making, but each after its inputs. Until the next call,
// a node's `position` is its place in the list.
typedef DN_LIST(dn_value) dn_node_list;
bool dn_collect(dn_graph *graph, dn_arena *arena, int count, const dn_value *roots, dn_node_list *nodes);

// Replaces the roots with equal values that leave out the rows of products that nothing reads.
bool dn_prune(dn_graph *graph, int count, dn_value *roots);

// Computes ahead of time what the roots need that depends on constants alone, and leaves shape arithmetic to
// the host. The nodes are changed in place, so nothing may be built afterwards.
bool dn_fold(dn_graph *graph, int count, const dn_value *roots);

// Marks the nodes whose values a kernel may compute by a quicker method that rounds differently, because
// nothing reads an exact zero, sign or whole number from them. Roots that are not final may be read in any
// way later. It comes after dn_fold. Without it, as with DN_PRECISION_EXACT, no node allows a shortcut.
bool dn_allow_shortcuts(dn_graph *graph, int count, const dn_value *roots, bool roots_are_final);

#endif
