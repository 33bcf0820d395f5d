// A graph made ready to run: kernels in order, over buffers. It is the same for every back end, outlives the
// graph, and holds for any sizes that keep the guards of its dn_dims.
#ifndef DN_PLAN_PLAN_H
#define DN_PLAN_PLAN_H

#include "graph/attention.h"
#include "plan/view.h"

#define DN_MAX_OPERANDS 7 // that a kernel reads from memory; with its output, WebGPU's default limit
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

    // An output that starts as a copy of input number `donor` may be that same memory, if the caller allows.
    enum dn_donation {
        DN_NOT_DONATED,
        DN_APPENDS,    // it writes only past the part of the input that the plan reads
        DN_OVERWRITES, // nothing reads the input once the writing has begun
    } donation;
    int donor;

    int first_use, last_use; // kernels between which it must last; first_use > last_use if there are none
} dn_buffer;

typedef enum dn_action {
    DN_DO_LOAD,   // operands[a]
    DN_DO_NUMBER, // `number`
    DN_DO_LOOKUP, // operands[a], moved by `stride` times the index in operands[b], which lies within `extent`
    DN_DO_ANCHOR, // what product number `a`, or the pool, gives; in attention, a score or a weight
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
    DN_KERNEL_MATMUL, // inputs: a [..., M, K] of `element_type`, with K contiguous, and b [..., K, N]
    DN_KERNEL_CONV,   // inputs: x of `element_type`, with channels contiguous, and the weights
    DN_KERNEL_POOL,   // inputs: x, likewise

    // Inputs: queries [..., M, D], keys [..., N, D] and values [..., N, E], with the last axis contiguous.
    // The space is [..., M, N], and the output [..., M, E]. The instructions are the two modifiers, each of
    // which starts with an anchor.
    DN_KERNEL_ATTENTION,

    // Inputs: x [tokens, choices, K] as a matmul's, and the weights as graph/experts.h has them.
    // The space is [tokens, choices, N], with dense columns. The one instruction is an anchor.
    DN_KERNEL_EXPERTS,

    // These have no instructions. Their inputs are those of the primitive.
    DN_KERNEL_SCAN,
    DN_KERNEL_SORT,
    DN_KERNEL_LINEAR_ATTENTION, // the space is that of the values
    DN_KERNEL_SCATTER,          // inputs: indices and updates. The output holds the data already.
    // Inputs: both as a convolution's x. The space is the second's shape, and the output is dense and in
    // order.
    DN_KERNEL_WEIGHT_GRADIENT,

    DN_KERNEL_REPEAT, // runs the next `body_length` kernels `steps` times. Loops do not nest.
    DN_KERNEL_HOST,   // in no plan: it stands for a host step in a profile or a placement
} dn_kernel_kind;

// The result of an instruction that is stored besides the last. It has one for each element of the space.
typedef struct dn_side_output {
    dn_view view;
    uint8_t result;
} dn_side_output;

// No kernel is empty, and none reads a buffer that it writes, a scatter's own output aside.
typedef struct dn_kernel dn_kernel;
struct dn_kernel {
    dn_kernel_kind kind;
    dn_type type;             // of the primitive, as the model has it
    dn_type element_type;     // in which the first input lies, or an attention's keys and values
    dn_type accumulator_type; // in which it sums
    dn_shape space;
    dn_axes reduced;
    DN_LIST(dn_instruction) instructions;
    DN_LIST(dn_view) operands; // each of shape `space`
    dn_view output;            // of shape `space`; a result for each row has no stride along `reduced`
    DN_LIST(dn_side_output) side_outputs; // of a map or a row kernel

    int input_count;
    dn_view *inputs;

    // What merge.c makes of a matmul with one row. A second product has the same first input, and its other
    // inputs follow those of the first. A prologue is a row kernel that computes the first input as it is
    // read.
    bool has_second_product;
    const dn_kernel *prologue;

    const dn_kernel *sibling; // the next kernel, if it is independent and may share this one's dispatch

    // The settings of the primitive, where it has them.
    dn_window window;
    dn_quantization quantization;
    bool has_signed_bytes[2]; // the two factors of a product of 8-bit integers
    dn_scalar_op op;          // of a pool, a scan or a scatter
    int axis;                 // of a scan, a sort or a scatter
    int expert_count;
    bool checked, descending;
    struct dn_attention_layout {
        int score, weight;             // the results of the two modifiers; `weight` is -1 if there is none
        int first_key, end_key, sinks; // operands, or -1
        dn_undefined_rows undefined_rows;
    } attention;

    bool allows_shortcuts; // in its arithmetic; see dn_allow_shortcuts

    bool copies_base; // of an update or a scatter, and so is left out where the output is the donor's memory

    dn_dim wanted; // how many of a sort's first positions are read; the rest need not be written

    dn_dim steps;
    int body_length;

    DN_LIST(int) nodes;                 // the ids of those in the graph that it computes or copies
    DN_LIST(const dn_source *) sources; // the primitive's first
};

typedef struct dn_plan {
    dn_arena arena;
    dn_dims *dims;
    DN_LIST(dn_buffer) buffers; // the outputs come first, in order
    DN_LIST(dn_kernel *) kernels;
    int output_count;
    bool is_for_training;
} dn_plan;

// A back end's capabilities: all that lowering and planning know about it.
typedef struct dn_target {
    const char *name;

    // The type in which to keep a value between kernels. An output of another type is written by a kernel of
    // its own, densely and in order.
    dn_type (*storage_type)(dn_type type);

    // A bit for each kind of kernel that reads float16 inputs as they lie. The rest are given a float32 copy.
    uint32_t kinds_that_read_halves;

    // Any of its kernels can write float16 to a temporary. The large factors of products are then kept so,
    // where the model has them as float16.
    bool stores_halves;

    int max_head_size; // the largest D and E of its attention kernels; 0 if it has none

    // Its heavy kernels read fewer than four channels, as of an image, wherever they lie.
    bool takes_strided_channels;

    // A kernel writes no less than this many bytes at once, so narrower types are updated in place only in
    // whole units. 0 if it cannot write them in part at all.
    int store_unit;

    int64_t binding_bytes; // the most in one buffer but a constant, which is cut into pieces
    int binding_count;     // the most buffers, and pieces, in one kernel
    bool has_float64;
    bool multiplies_wide_types; // it has matmuls of int32, int64 and float64

    // It rearranges only constant weights itself, so a convolution's other weights are copied for it.
    bool wants_filters_innermost;

    // The output of its plain matmul may have one axis more than the space: the columns, cut in two.
    bool cuts_columns;

    bool has_side_outputs;

    // A dispatch costs more than a small kernel, so it has second products, prologues and siblings.
    bool merges_dispatches;

    bool reads_quants; // it has products with a `quantization`, and those of experts
} dn_target;

// Whether the target's kernels can write some of a value's positions along an axis where it lies in its own
// type, as an output does.
bool dn_can_update_in_place(const dn_target *target, dn_type type, const dn_shape *shape, int axis);

// On failure the plan must still be freed.
bool dn_plan_make(dn_plan *plan, dn_graph *graph, const dn_target *target, int output_count,
                  const dn_value *outputs);
void dn_plan_free(dn_plan *plan);

static inline bool dn_is_in_memory(const dn_buffer *buffer) {
    return buffer->kind != DN_BUFFER_NUMBER && buffer->kind != DN_BUFFER_POSITIONS;
}

// See `stores_halves`.
static inline bool dn_holds_halves(const dn_buffer *buffer) {
    return buffer->kind == DN_BUFFER_TEMPORARY && buffer->type == DN_FLOAT16;
}

// Whether a back end may keep a rearranged copy of a product's weights. Training reads them both ways, and on
// the CPU each copy of halves would be twice their size.
static inline bool dn_may_pack(const dn_plan *plan, const dn_buffer *weights) {
    return weights->kind == DN_BUFFER_CONSTANT && !(plan->is_for_training && dn_is_half(weights->type));
}

static inline bool dn_is_used(const dn_buffer *buffer) {
    return buffer->first_use <= buffer->last_use;
}

// The views that a kernel reads from memory: its operands, its prologue's, and its inputs.
int dn_read_view_count(const dn_kernel *kernel);
const dn_view *dn_read_view(const dn_kernel *kernel, int i);

// Those that it writes: its output, then its side outputs.
static inline int dn_written_view_count(const dn_kernel *kernel) {
    return kernel->kind == DN_KERNEL_REPEAT ? 0 : 1 + kernel->side_outputs.count;
}
static inline const dn_view *dn_written_view(const dn_kernel *kernel, int i) {
    return i ? &kernel->side_outputs.items[i - 1].view : &kernel->output;
}

// How many of a product's inputs are weights, or describe them.
static inline int dn_weight_input_count(const dn_kernel *kernel) {
    return (kernel->input_count - 1) / (1 + kernel->has_second_product);
}

// The operands of a product of experts. It has the second only if its rows are sorted.
enum { DN_CHOICE_OPERAND, DN_ORDER_OPERAND };
static inline bool dn_has_sorted_rows(const dn_kernel *kernel) {
    return kernel->operands.count > DN_ORDER_OPERAND;
}

static inline const dn_buffer *dn_buffer_of(const dn_plan *plan, const dn_view *view) {
    return &plan->buffers.items[view->buffer];
}

#endif
