// onnxruntime's quantised forms of plain operators: dequantise, apply the operator, and quantise. Each
// operand is three inputs (quants, scale, zero point), and the result has two.
#include "graph/quants.h"
#include "ops/families/heads.h"
#include "ops/families/quantization.h"
#include "ops/families/window.h"
#include "ops/operands.h"

// The node's operator without "QLinear".
static const char *plain_name(const dn_op *op) {
    return op->node->operator_name + sizeof "QLinear" - 1;
}

static dn_value operand_at(dn_op *op, int first) {
    const dn_value *in = op->in + first;
    if (!dn_expect(op, in[0] && in[1], "input %d or its scale is missing", first)) return &op->g->poison;
    dn_value steps = dn_centred(in[0], in[2] ? dn_single(op, "a zero point", in[2]) : NULL);
    return dn_mul(dn_cast(steps, DN_FLOAT32), dn_single(op, "a scale", in[1]));
}

static void give(dn_op *op, dn_value y, int scale, dn_value like) {
    if (!dn_expect(op, op->in[scale], "the result's scale is missing") || dn_op_failed(op)) return;
    dn_value zero_point = op->in[scale + 1] ? dn_single(op, "a zero point", op->in[scale + 1]) : NULL;
    op->out[0] = dn_quantized(dn_div(y, dn_single(op, "a scale", op->in[scale])), zero_point, like->type);
}

static void unary(dn_op *op) {
    dn_value x = operand_at(op, 0);
    bool channels_last = dn_attr_int(op, "channels_last", 0);
    if (channels_last) x = dn_move_axis(x, dn_rank(x) - 1, 1);
    dn_value y = dn_delegate(op, plain_name(op), 1, &x);
    give(op, channels_last ? dn_move_axis(y, 1, dn_rank(y) - 1) : y, 3, op->in[0]);
}

static void binary(dn_op *op) {
    give(op, dn_delegate(op, plain_name(op), 2, (dn_value[]){operand_at(op, 0), operand_at(op, 3)}), 6,
         op->in[0]);
}

// Before the opset 13 that an attribute names, the axes from `axis` on are one.
static void softmax(dn_op *op) {
    dn_value x = operand_at(op, 0);
    int axis = dn_axis(op, dn_attr_int(op, "axis", -1), dn_rank(x));
    int end = dn_attr_int(op, "opset", 13) < 13 ? dn_rank(x) : axis + 1;
    give(op, dn_softmax(x, dn_axes_between(axis, end)), 3, op->in[0]);
}

static void concat(dn_op *op) {
    int count = op->input_count / 3;
    dn_value *parts = dn_op_new(op, dn_value, count);
    if (!parts || !dn_expect(op, op->input_count % 3 == 2, "each part needs a scale and a zero point"))
        return;
    for (int i = 0; i < count; i++) parts[i] = operand_at(op, 2 + 3 * i);
    give(op, dn_delegate(op, "Concat", count, parts), 0, op->in[2]);
}

static void where(dn_op *op) {
    give(op, dn_where(op->in[0], operand_at(op, 1), operand_at(op, 4)), 7, op->in[1]);
}

// ---- Products

static void matmul_integer16(dn_op *op) {
    dn_type type = op->in[0]->type == DN_UINT16 && op->in[1]->type == DN_UINT16 ? DN_UINT32 : DN_INT32;
    op->out[0] = dn_matrix_product(op, dn_cast(op->in[0], type), dn_cast(op->in[1], type));
}

// The projection is in integers, and the attention after it in reals.
static void attention(dn_op *op) {
    enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    const dn_value *in = op->in;
    dn_expect_rank(op, "the input", in[INPUT], 3, 3);
    dn_value all = dn_biased(dn_scaled_product(op, (dn_quantity){in[INPUT], in[INPUT_SCALE], in[INPUT_ZERO]},
                                               (dn_quantity){in[WEIGHTS], in[WEIGHT_SCALE], in[WEIGHT_ZERO]}),
                             in[BIAS]);
    dn_dim width = dn_divide_exactly(op, dn_size(all, 2), "3", dn_fixed(3));
    dn_value arguments[8] = {[4] = in[MASK]}, present[2]; // MultiHeadAttention's, whose last two are the past
    for (int i = 0; i < 3; i++) arguments[i] = dn_narrow(all, 2, dn_dim_times(width, i), width);
    for (int i = 0; i < 2; i++) {
        present[i] = dn_split_heads(op, arguments[1 + i], "num_heads");
        if (!in[PAST]) continue;
        arguments[6 + i] = dn_cast(dn_pick(in[PAST], 0, dn_fixed(i)), all->type);
        present[i] = dn_join(arguments[6 + i], present[i], 2);
    }
    op->out[0] = dn_cast(dn_delegate(op, "com.microsoft.MultiHeadAttention", 8, arguments), in[BIAS]->type);
    op->out[1] = dn_cast(dn_stack(2, present, 0), in[BIAS]->type);
}

static int check_attention(dn_op *op) {
    dn_refuse_flag(op, "do_rotary");
    return dn_refuse_flag(op, "past_present_share_buffer");
}

DN_FAMILY(qlinear) = {
    {"com.microsoft.MatMulInteger16", 1, 2, 2, matmul_integer16},
    {"com.microsoft.QAttention", 1, 5, 9, attention, .check = check_attention},
    {"com.microsoft.QLinearAdd", 1, 2, 8, binary},
    {"com.microsoft.QLinearAveragePool", 1, 2, 5, unary, .check = dn_check_window},
    {"com.microsoft.QLinearConcat", 1, 5, DN_ANY, concat},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 5, 5, unary},
    {"com.microsoft.QLinearLeakyRelu", 1, 2, 5, unary},
    {"com.microsoft.QLinearMul", 1, 2, 8, binary},
    {"com.microsoft.QLinearSigmoid", 1, 2, 5, unary},
    {"com.microsoft.QLinearSoftmax", 1, 2, 5, softmax},
    {"com.microsoft.QLinearWhere", 1, 9, 9, where},
    {0},
};
