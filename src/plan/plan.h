// A graph made ready to run: kernels in order, over buffers. It is the same for every back end, outlives the
// graph, and holds for any sizes that keep the guards of its dn_dims.
#ifndef DN_PLAN_PLAN_H
#define DN_PLAN_PLAN_H

#include "graph/graph.h"
#include "plan/view.h"

#define DN_MAX_OPERANDS 7 // buffers that a kernel reads; with its output, WebGPU's default limit
#define DN_MAX_INSTRUCTIONS 64

typedef enum dn_buffer_kind {
    DN_BUFFER_TEMPORARY,
    DN_BUFFER_INPUT,    // number `index`
    DN_BUFFER_OUTPUT,   // number `index`
    DN_BUFFER_CONSTANT, // `tensor`
    DN_BUFFER_DIMS,     // the present values of `elements`

    // These take no memory, and only a load can read them.
    DN_BUFFER_NUMBER,    // every element is `number`
    DN_BUFFER_POSITIONS, // element i is i
} dn_buffer_kind;

typedef struct dn_buffer {
    dn_buffer_kind kind;
    dn_type type; // as stored, which may be wider than the value's
    dn_shape shape;
    int index;
    dn_tensor *tensor;
    const dn_dim *elements;
    dn_number number;
    int first_use, last_use; // kernels between which it must last; first_use > last_use if there are none
} dn_buffer;

typedef enum dn_action {
    DN_DO_LOAD,   // operands[a]
    DN_DO_NUMBER, // `number`
    DN_DO_LOOKUP, // operands[a], moved by `stride` times the index in operands[b], which lies within `extent`
    DN_DO_ANCHOR, // what the kernel's matmul, convolution or pool gives
    DN_DO_APPLY,  // `op` on results a, b and c
    DN_DO_REDUCE, // `op` on result a, over the kernel's reduced axes
    DN_DO_SPREAD, // result a, repeated along the reduced axes
} dn_action;

// One step of the work on an element. Results are held in the compute type of `type`, and narrow integers are
// kept wrapped.
typedef struct dn_instruction {
    dn_action action;
    dn_scalar_op op;
    dn_type type;
    bool per_row; // it has one result for each row of a row kernel, not one for each element
    uint8_t argument_count, a, b, c; // the count is of earlier results, so 0 for a load or lookup
    dn_number number;

    dn_dim extent, stride;
    bool checked;
    const dn_source *source; // to blame for a bad index
} dn_instruction;

typedef enum dn_kernel_kind {
    // These run the instructions over `space`, and store the last result.
    DN_KERNEL_MAP,
    DN_KERNEL_ROW,    // with reductions over `reduced`
    DN_KERNEL_MATMUL, // inputs: a [..., M, K], float32 with K contiguous, and b [..., K, N]
    DN_KERNEL_CONV,   // inputs: x, float32 with channels contiguous, and the weights
    DN_KERNEL_POOL,   // inputs: x, likewise

    // Inputs: queries [..., M, D], keys [..., N, D] and values [..., N, E], each as a matmul's a. The space
    // is
    // [..., M, N]. The instructions, which neither look up nor reduce, turn the product of a query and a key
    // into a score. The output [..., M, E] is the values, weighted by the softmax of the scores.
    DN_KERNEL_ATTENTION,

    // These have no instructions. Their inputs are those of the primitive.
    DN_KERNEL_SCAN,
    DN_KERNEL_SORT,
    DN_KERNEL_SCATTER, // inputs: indices and updates. The output holds the data already.
    // Inputs: both as a convolution's x. The space is the second's shape, and the output is dense and in
    // order.
    DN_KERNEL_CORRELATE,

    DN_KERNEL_REPEAT, // runs the next `body_length` kernels `steps` times. Loops do not nest.
} dn_kernel_kind;

// No kernel is empty, and none reads the buffer that it writes, a scatter's own output aside.
typedef struct dn_kernel {
    dn_kernel_kind kind;
    dn_type type; // of the primitive, which its buffers may be wider than
    dn_shape space;
    dn_axes reduced;
    DN_LIST(dn_instruction) instructions;
    DN_LIST(dn_view) operands; // each of shape `space`
    dn_view output;            // of shape `space`; a result for each row has no stride along `reduced`

    int input_count;
    dn_view *inputs;

    // The settings of the primitive, where it has them.
    dn_window window;
    dn_quantization quantization;
    dn_scalar_op op; // of a pool, a scan or a scatter
    int axis;        // of a scan, a sort or a scatter
    bool checked, descending;
    bool zeroes_nan; // in attention, a softmax that comes to NaN counts as zeros

    bool allows_shortcuts; // in its arithmetic; see dn_allow_shortcuts

    bool copies_past; // to the front of a cache, and so is left out when that grows in place

    dn_dim wanted; // how many of a sort's first positions are read; the rest need not be written

    dn_dim steps;
    int body_length;

    DN_LIST(const dn_source *) sources; // the primitive's first
} dn_kernel;

typedef struct dn_plan {
    dn_arena arena;
    dn_dims *dims;
    DN_LIST(dn_buffer) buffers; // the outputs come first, in order
    DN_LIST(dn_kernel *) kernels;
    int output_count;
} dn_plan;

// What the planner must know about a back end.
typedef struct dn_target {
    // The type in which to keep a value between kernels. An output of another type is written by a kernel of
    // its own, densely and in order.
    dn_type (*storage_type)(dn_type type);

    int widest_head; // the largest D and E of an attention kernel; 0 if it has none

    // Its heavy kernels read fewer than four channels, as of an image, wherever they lie.
    bool takes_strided_channels;

    // Why a node must run on the CPU, or NULL. The CPU itself has no such function.
    const char *(*objection)(dn_value node);

    // It rearranges only constant weights itself, so a convolution's other weights are copied for it.
    bool wants_filters_innermost;

    // The output of its plain matmul may have one axis more than the space: the columns, cut in two.
    bool cuts_columns;

    bool reads_codes; // it has matmuls and convolutions with a `coding`
} dn_target;

// On failure the plan must still be freed.
bool dn_plan_make(dn_plan *plan, dn_graph *graph, const dn_target *target, int output_count,
                  const dn_value *outputs);
void dn_plan_free(dn_plan *plan);

static inline bool dn_is_in_memory(const dn_buffer *buffer) {
    return buffer->kind != DN_BUFFER_NUMBER && buffer->kind != DN_BUFFER_POSITIONS;
}

static inline bool dn_is_used(const dn_buffer *buffer) {
    return buffer->first_use <= buffer->last_use;
}

static inline const dn_buffer *dn_buffer_of(const dn_plan *plan, const dn_view *view) {
    return &plan->buffers.items[view->buffer];
}

#endif
