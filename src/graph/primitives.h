// Building a graph. Each call checks its arguments and simplifies where it can. On a failure it records the
// cause and returns poison, a scalar that every call accepts, so formulas need no checks between steps.
// Axes are never negative here.
#ifndef DN_GRAPH_PRIMITIVES_H
#define DN_GRAPH_PRIMITIVES_H

#include "graph/graph.h"

// ---- Sources

dn_value dn_input(dn_graph *g, int index, dn_type type, dn_shape shape);
dn_value dn_constant(dn_graph *g, dn_tensor *tensor);
dn_value dn_array(dn_graph *g, dn_type type, int64_t count, const void *elements); // [count], copied
dn_value dn_scalar(dn_graph *g, dn_type type, dn_number number);
dn_value dn_from_dims(dn_graph *g, dn_shape shape, const dn_dim *elements); // int64, of a fixed shape
dn_value dn_iota(dn_graph *g, dn_dim count);                                // int32 [count]

// With DN_SEQUENCE, a sequence whose `inputs` are the items; DN_MAPPING likewise. With DN_NOTHING, a missing
// optional.
dn_value dn_items(dn_graph *g, dn_type type, int count, const dn_value *items);

// ---- Views, which cost nothing unless a reshape meets strides that it cannot keep

dn_value dn_reshape(dn_value x, dn_shape shape);
dn_value dn_in_row_major(dn_value x); // the same value, which is copied unless it lies in that order
dn_value dn_permute(dn_value x, const int *order);
dn_value dn_slice(dn_value x, int axis, dn_dim start, dn_dim count, int64_t step); // must lie inside x
dn_value dn_expand(dn_value x, dn_shape shape); // to exactly `shape`, adding axes in front as needed

// ---- Maps. Operands have one type, and broadcast by NumPy's rule.

dn_value dn_unary(dn_scalar_op op, dn_value x);
dn_value dn_binary(dn_scalar_op op, dn_value a, dn_value b);
dn_value dn_where(dn_value condition, dn_value yes, dn_value no);

// Integers wrap. Reals become integers toward zero, saturating at the ends of the compute type, with NaN as
// 0. Anything becomes bool by `!= 0`. Narrow floats round as dn_minifloat_encode does.
//
// float16 and bfloat16 are for storage. Arithmetic on them is float32's, and a cast among the three changes
// only the type, so a value keeps its range until it is stored as a half.
dn_value dn_cast(dn_value x, dn_type type);
dn_value dn_cast_rounded(dn_value x, dn_type type); // the same, but a real that becomes a half is rounded now
dn_value dn_bitcast(dn_value x, dn_type type);

// ---- Along axes. `op` is DN_ADD, DN_MUL, DN_MIN or DN_MAX.

dn_value dn_reduce(dn_scalar_op op, dn_value x, dn_axes axes); // the axes stay, with size 1
dn_value dn_scan(dn_scalar_op op, dn_value x, int axis);       // element i combines x[0] to x[i]
dn_number dn_identity_of(dn_scalar_op op, dn_type type);       // what reducing nothing gives

// The int32 positions of x's elements in order. Ties keep their order, and NaN counts as the largest.
dn_value dn_argsort(dn_value x, int axis, bool descending);
dn_value dn_argsort_first(dn_value x, int axis, bool descending, dn_dim count); // quicker for a few

dn_value dn_concat(int count, const dn_value *parts, int axis);

// The base, with `rows` in place of its elements from `start` along an axis. The result may be longer there:
// it has `length`, and what neither input covers is undefined. Where the base is an input that the caller
// donates, only the rows are written.
dn_value dn_update_slice(dn_value base, dn_value rows, int axis, dn_dim start, dn_dim length);

// ---- Indexing. Indices are int32 or int64.

typedef enum dn_indexing {
    DN_CLAMPED, // an index outside the axis means its nearer end
    DN_CHECKED, // a negative one counts from the end, and one still outside fails the run
} dn_indexing;

// y[i, j, k] = data[i, indices[i, j, k], k], for axis 1. The ranks are equal, and the other axes broadcast.
dn_value dn_gather(dn_value data, dn_value indices, int axis, dn_indexing indexing);

// y = data, then y[i, indices[i, j, k], k] = op(itself, updates[i, j, k]) in order of j, for axis 1. `op` may
// also be DN_REPLACE. Indices broadcast to the updates, which are no larger than data on the other axes.
dn_value dn_scatter(dn_scalar_op op, dn_value data, dn_value indices, dn_value updates, int axis,
                    dn_indexing indexing);

// ---- Heavy primitives. Types other than float32 and the halves become slow formulas over the ones above.

// [..., M, K] by [..., K, N], with the leading axes broadcast.
dn_value dn_matmul(dn_value a, dn_value b);

// x [N, groups * C, spatial...] and weights [groups, M, C, window.size...] give [N, groups * M, output...].
dn_value dn_conv(dn_value x, dn_value weights, const dn_window *window, dn_shape output);

// The gradient [groups, M, C, window.size...] of the weights of a plain convolution that takes x and whose
// result has the gradient g. Both are float32 or halves.
dn_value dn_weight_gradient(dn_value x, dn_value g, const dn_window *window, dn_dim groups);

// x [N, C, spatial...] gives [N, C, output...]. `op` is DN_MAX or DN_ADD.
dn_value dn_pool(dn_scalar_op op, dn_value x, const dn_window *window, dn_shape output);

// ---- Loops whose values keep their shapes

typedef struct dn_loop {
    dn_dim steps;
    int state_count, sequence_count, emit_count;
    dn_value *states;          // the first values, replaced by the last
    const dn_value *sequences; // each [steps, ...]
    dn_value *emitted;         // set to each step's emissions, as [steps, ...]

    // Builds one step: reads `items` (one of each sequence), replaces `states` and sets `emitted`. It may use
    // any value from outside, and is called once, or once a step where the loop is unrolled.
    void (*body)(void *context, dn_value *states, const dn_value *items, dn_value *emitted);
    void *context;
} dn_loop;

void dn_repeat(dn_graph *g, const dn_loop *loop);

#endif
