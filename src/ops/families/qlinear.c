// onnxruntime's quantised forms of plain operators: dequantise, apply the operator, and quantise. Each
// operand is three inputs (quants, scale, zero point), and the result has two.
#include "graph/quants.h"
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

DN_FAMILY(qlinear) = {
    {"com.microsoft.QLinearAdd", 1, 2, 8, binary},
    {"com.microsoft.QLinearAveragePool", 1, 2, 5, unary, .check = dn_check_window},
    {"com.microsoft.QLinearConcat", 1, 5, DN_ANY, concat},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 5, 5, unary},
    {"com.microsoft.QLinearLeakyRelu", 1, 2, 5, unary},
    {"com.microsoft.QLinearMul", 1, 2, 8, binary},
    {"com.microsoft.QLinearSigmoid", 1, 2, 5, unary},
    {"com.microsoft.QLinearSoftmax", 1, 2, 5, softmax},
    {0},
};
