// Checks and conversions that several families apply to their inputs and results.
#ifndef DN_OPS_OPERANDS_H
#define DN_OPS_OPERANDS_H

#include "ops/op.h"

// Guarded, and inclusive at both ends.
bool dn_expect_between(dn_op *op, const char *what, dn_dim value, int64_t least, int64_t most);
bool dn_expect_count(dn_op *op, const char *what, int count, int expected);
bool dn_expect_shape(dn_op *op, const char *what, dn_value x, dn_shape expected); // NULL passes

// `what` names the divisor, which must be positive and leave no remainder.
dn_dim dn_divide_exactly(dn_op *op, dn_dim size, const char *what, dn_dim divisor);

// `size` as [the number of groups in an attribute, the size of one].
dn_shape dn_in_groups(dn_op *op, dn_dim size, const char *name, int64_t fallback);

// The axes of the first input that an operator's other lists refer to: those listed, or else the first
// `count`.
typedef struct dn_axis_list {
    int count, at[DN_MAX_RANK];
} dn_axis_list;
dn_axis_list dn_list_axes(dn_op *op, dn_ints listed, int count);

// An input that must have one element, as a scalar. Exporters often give it the shape [1].
dn_value dn_single(dn_op *op, const char *what, dn_value x);

// x in float32 or float64, for a formula that is more than its type's arithmetic can do.
dn_value dn_as_real(dn_value x);

// An integer x as int32, with what is beyond that range moved to its ends.
dn_value dn_as_int32(dn_value x);

// A real x in `type`, with what is beyond that type's range moved to its ends.
dn_value dn_saturate(dn_value x, dn_type type);

// NumPy's matmul: a vector is a row on the left and a column on the right, and the result lacks that axis.
dn_value dn_matrix_product(dn_op *op, dn_value a, dn_value b);

// x as a vector.
dn_value dn_ravel(dn_value x);

// Sets the first output to y in the type of the first input.
void dn_give(dn_op *op, dn_value y);

// x plus a bias that broadcasts to it, or x itself for NULL.
dn_value dn_biased(dn_value x, dn_value bias);

// Small whole exponents are multiplications.
dn_value dn_power(dn_value x, double exponent);

// x with axes of size 1 after its own, up to `rank`.
dn_value dn_extend_rank(dn_value x, int rank);

// A vector [C] in the type and shape of x [N, C, ...].
dn_value dn_per_channel(dn_value vector, dn_value x);
dn_value dn_channel_biased(dn_value x, dn_value bias); // x itself for NULL

// 1 / sqrt(variance + epsilon), with the attribute or else the fallback.
dn_value dn_inverse_deviation(dn_op *op, dn_value variance, double fallback);

#endif
