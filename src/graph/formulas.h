// The compounds of primitives that many operators share.
#ifndef DN_GRAPH_FORMULAS_H
#define DN_GRAPH_FORMULAS_H

#include "graph/primitives.h"

static inline int dn_rank(dn_value x) {
    return x->shape.rank;
}

// A negative axis counts from the end. An axis that x lacks has size 1.
dn_dim dn_size(dn_value x, int axis);

// The axes of x [N, C, spatial...] after the first two.
static inline dn_shape dn_spatial_shape(dn_value x) {
    return dn_shape_part(x->shape, 2, dn_rank(x));
}

// ---- Numbers

dn_value dn_real(dn_graph *g, dn_type type, double value); // an integer type takes the whole part
dn_value dn_integer(dn_graph *g, dn_type type, int64_t value);
dn_value dn_from_dim(dn_graph *g, dn_type type, dn_dim value);
dn_value dn_like(dn_value x, double value); // a scalar of x's type

// int32 positions along one axis of `shape`; the other axes have size 1.
dn_value dn_coordinate(dn_graph *g, dn_shape shape, int axis);

// ---- Arithmetic and logic

// clang-format off
static inline dn_value dn_add(dn_value a, dn_value b)        { return dn_binary(DN_ADD, a, b); }
static inline dn_value dn_sub(dn_value a, dn_value b)        { return dn_binary(DN_SUB, a, b); }
static inline dn_value dn_mul(dn_value a, dn_value b)        { return dn_binary(DN_MUL, a, b); }
static inline dn_value dn_div(dn_value a, dn_value b)        { return dn_binary(DN_DIV, a, b); }
static inline dn_value dn_min(dn_value a, dn_value b)        { return dn_binary(DN_MIN, a, b); }
static inline dn_value dn_max(dn_value a, dn_value b)        { return dn_binary(DN_MAX, a, b); }
static inline dn_value dn_and(dn_value a, dn_value b)        { return dn_binary(DN_AND, a, b); }
static inline dn_value dn_or(dn_value a, dn_value b)         { return dn_binary(DN_OR, a, b); }
static inline dn_value dn_equal(dn_value a, dn_value b)      { return dn_binary(DN_EQUAL, a, b); }
static inline dn_value dn_less(dn_value a, dn_value b)       { return dn_binary(DN_LESS, a, b); }
static inline dn_value dn_less_equal(dn_value a, dn_value b) { return dn_binary(DN_LESS_EQUAL, a, b); }
static inline dn_value dn_neg(dn_value x)                    { return dn_unary(DN_NEG, x); }
static inline dn_value dn_abs(dn_value x)                    { return dn_unary(DN_ABS, x); }
static inline dn_value dn_exp(dn_value x)                    { return dn_unary(DN_EXP, x); }
static inline dn_value dn_log(dn_value x)                    { return dn_unary(DN_LOG, x); }
static inline dn_value dn_sqrt(dn_value x)                   { return dn_unary(DN_SQRT, x); }
static inline dn_value dn_floor(dn_value x)                  { return dn_unary(DN_FLOOR, x); }
static inline dn_value dn_sum(dn_value x, dn_axes axes)      { return dn_reduce(DN_ADD, x, axes); }
// clang-format on

dn_value dn_plus(dn_value x, double addend);  // x itself for 0
dn_value dn_times(dn_value x, double factor); // x itself for 1
dn_value dn_not(dn_value x);                  // of a bool, or of each bit of an integer
dn_value dn_clamp(dn_value x, dn_value low, dn_value high);
dn_value dn_modulo(dn_value a, dn_value b); // with the sign of b
dn_value dn_widen(dn_value x);              // floats narrower than float32 become float32
dn_value dn_softplus(dn_value x);

// ---- Reductions, which keep their axes

dn_value dn_mean(dn_value x, dn_axes axes);
dn_value dn_rms_normalized(dn_value x, dn_value gain, double epsilon); // along the last axis, and widened
dn_value dn_softmax(dn_value x, dn_axes axes);
dn_value dn_log_softmax(dn_value x, dn_axes axes);
dn_value dn_arg_extreme(dn_scalar_op op, dn_value x, int axis, bool last); // int32; DN_MIN or DN_MAX

// ---- Rearranging

dn_value dn_squeeze(dn_value x, dn_axes axes);
dn_value dn_unsqueeze(dn_value x, dn_axes axes);     // numbered as in the result
dn_value dn_flatten(dn_value x, int first, int end); // merges these axes into one
dn_value dn_unflatten(dn_value x, int axis, dn_shape parts);
dn_value dn_along_axis(dn_value vector, int axis, int rank); // [n] as [1, ..., n, ..., 1]
dn_value dn_move_axis(dn_value x, int from, int to);
dn_value dn_transpose(dn_value x); // swaps the last two axes
dn_value dn_narrow(dn_value x, int axis, dn_dim start, dn_dim count);
dn_value dn_pick(dn_value x, int axis, dn_dim position); // drops the axis
dn_value dn_reverse(dn_value x, int axis);
dn_value dn_join(dn_value front, dn_value back, int axis);
dn_value dn_stack(int count, const dn_value *parts, int axis);

// Puts the scalar `fill` around one axis. A negative amount crops.
dn_value dn_pad(dn_value x, int axis, dn_dim before, dn_dim after, dn_value fill);

// NumPy's take: the axis gives way to all the axes of `indices`.
dn_value dn_take(dn_value data, dn_value indices, int axis, dn_indexing indexing);

// What a window sees: x [N, C, spatial...] gives [N, C, taps, output...], with `fill` outside x.
dn_value dn_patches(dn_value x, const dn_window *window, dn_shape output, dn_value fill);

#endif
