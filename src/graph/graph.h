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
    DN_INPUT,    // number `index` of the plan
    DN_CONSTANT, // `tensor`
    DN_SCALAR,   // `number`, its one element
    DN_DIMS,     // integer `elements`, which the host works out at each run
    DN_IOTA,     // int32 0, 1, 2, ... of rank 1
    DN_EMPTY,    // any value with no elements, so that no other primitive meets one

    // Views of their input
    DN_RESHAPE,
    DN_PERMUTE, // axis i is the input's axis order[i]
    DN_SLICE,   // along `axis`, from `start` by `step`
    DN_EXPAND,  // repeats axes of size 1

    DN_MAP,     // `op` on inputs of its own shape
    DN_REDUCE,  // `op` over `axes`, which stay with size 1
    DN_SCAN,    // running `op` along `axis`
    DN_GATHER,  // data, indices
    DN_SCATTER, // data, indices, updates
    DN_CONCAT,
    DN_SORT,
    DN_MATMUL,
    DN_CONV,
    DN_POOL,
    DN_CORRELATE, // x and a gradient give partial sums [parts, groups, M, taps, C]; see dn_correlate

    DN_LOOP,        // inputs: the states, their next values, the emitted values. It has no value itself.
    DN_LOOP_STATE,  // input: the first value
    DN_LOOP_ITEM,   // input: [steps, ...]
    DN_LOOP_RESULT, // number `index` of its loop's final states and stacked emissions

    DN_ITEMS, // a sequence or a missing optional; only lowering sees it
} dn_primitive;

// The most changeable thing that a value depends on.
typedef enum dn_origin { DN_FROM_CONSTANTS, DN_FROM_SHAPES, DN_FROM_DATA } dn_origin;

// The node of the model that a primitive came from, for messages and profiles.
typedef struct dn_source {
    const char *name, *operator_name;
} dn_source;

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

// How a matmul or convolution holds its operands; see codes.h.
typedef enum dn_coding {
    DN_UNCODED,
    DN_AS_BYTES,  // inputs: both as 8-bit integers, the first's zero point, and the second's [columns]
    DN_IN_BLOCKS, // inputs: the first as usual, then the members of a dn_blocks. Those are dense, in any
                  // shape.
} dn_coding;

// A primitive's settings. Those that it does not use are zero, and there is no padding, so that they compare
// as bytes.
typedef struct dn_settings {
    dn_number number;
    int64_t step;
    dn_scalar_op op;
    dn_axes axes;
    int32_t axis;    // for the parts of a loop, its number
    int32_t index;   // for a loop, how many states it has
    int32_t checked; // indices come from the model: negative ones count from the end, and bad ones fail
    int32_t descending;
    int16_t coding, code_bits;
    int32_t block_size;
    dn_window window;
    uint8_t order[16];
} dn_settings;

struct dn_node {
    dn_primitive kind;
    dn_type type;
    dn_shape shape;
    int input_count;
    dn_value *inputs;

    dn_settings settings;
    // For a loop, how many steps it takes; for a sort, how many positions it gives. For a concat that is an
    // output, unless it is 0, the size that its axis has in the output's buffer.
    dn_dim start;
    dn_tensor *tensor;
    const dn_dim *elements; // also any small integer value's, once known (see known.h)
    bool unknowable;

    dn_graph *graph;
    int id; // greater than its inputs'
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

    dn_node poison;
    dn_set nodes;
    DN_LIST(dn_tensor *) tensors; // retained
    int node_count, loop_count, visit;
    bool in_loop, unrolls_loops;
    bool keeps_codes; // products may have a `coding`
};

// The graph must stay where it is until it is freed.
void dn_graph_init(dn_graph *graph, dn_heap *heap, dn_dims *dims, dn_evaluator evaluator, dn_error *error);
void dn_graph_free(dn_graph *graph);

// Records DN_INVALID_MODEL, and returns poison.
dn_value dn_reject(dn_graph *graph, const char *format, ...) DN_FORMAT(2, 3);

// Adds a node with the draft's kind, type, shape, inputs and settings, or finds its equal.
dn_value dn_add_node(dn_graph *graph, const dn_node *draft);
dn_value dn_find_node(const dn_graph *graph, const dn_node *draft); // NULL if it has none

// Turns a shape's symbolic sizes of 0 and 1 into constants, and guards that the rest stay larger.
bool dn_settle_shape(dn_graph *graph, dn_shape *shape);

// Fails the graph unless x has the axis. False after any failure.
bool dn_check_axis(dn_value x, int axis);

// Takes over one reference, until the graph is freed.
bool dn_graph_keep(dn_graph *graph, dn_tensor *tensor);

static inline bool dn_is_view(const dn_node *node) {
    return node->kind >= DN_RESHAPE && node->kind <= DN_EXPAND;
}

// Whether a node only adds or drops axes of size 1.
bool dn_is_relabeling(const dn_node *node);

// The roots and all that they depend on, each after its inputs. Until the next call, a node's `position` is
// its place in the list.
typedef DN_LIST(dn_value) dn_node_list;
bool dn_collect(dn_graph *graph, dn_arena *arena, int count, const dn_value *roots, dn_node_list *nodes);

// Replaces the roots with equal values that leave out the rows of products that nothing reads.
bool dn_prune(dn_graph *graph, int count, dn_value *roots);

// Computes ahead of time what the roots need that depends on constants alone, and leaves shape arithmetic to
// the host. The nodes are changed in place, so nothing may be built afterwards.
bool dn_fold(dn_graph *graph, int count, const dn_value *roots);

#endif
