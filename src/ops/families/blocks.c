// onnxruntime's operators on weights that are quantised in blocks.
#include "graph/quants.h"
#include "ops/operands.h"

static int read_bits(dn_op *op) {
    int64_t bits = dn_attr_int(op, "bits", 4);
    return dn_support(op, bits == 2 || bits == 4 || bits == 8, "bits is %lld, not 2, 4 or 8", (long long)bits)
               ? (int)bits
               : 8;
}

static int read_block_size(dn_op *op, int fallback) {
    int64_t size = dn_attr_int(op, "block_size", fallback);
    bool valid = size >= 16 && size <= 1 << 24 && !(size & (size - 1));
    return dn_expect(op, valid, "block_size is %lld, not a power of two from 16 up", (long long)size)
               ? (int)size
               : 16;
}

static dn_dim read_size(dn_op *op, const char *name) {
    dn_dim size = dn_fixed(dn_attr_int(op, name, 0));
    return dn_expect_between(op, name, size, 1, INT32_MAX) ? size : dn_fixed(1);
}

// Exporters give these inputs in several shapes.
static dn_value as_rows(dn_op *op, const char *what, dn_value x, dn_dim rows, dn_dim each) {
    dn_shape shape = DN_SHAPE(rows, each);
    dn_expect(op, dn_dim_equal(dn_shape_count(&x->shape), dn_shape_count(&shape)),
              "%s has shape %s, but needs the elements of %s", what, dn_shape_text(&x->shape).text,
              dn_shape_text(&shape).text);
    return dn_reshape(x, shape);
}

static bool expect_bytes(dn_op *op, dn_value x) {
    return dn_expect(op, x->type == DN_UINT8, "B is %s, not uint8", dn_type_name(x->type));
}

// ---- MatMulNBits

enum { A, B, SCALES, ZERO_POINTS, GROUPS, BIAS };
enum { ACCURACY_OF_INT8 = 4 };

static dn_value multiply_by_blocks(dn_op *op, dn_value a, dn_dim columns) {
    dn_blocks b = {.bits = read_bits(op), .size = read_block_size(op, 0)};
    b.may_round_activations = dn_attr_int(op, "accuracy_level", 0) == ACCURACY_OF_INT8;
    dn_dim blocks = dn_dim_div_up(dn_size(a, -1), dn_fixed(b.size));
    b.quants = as_rows(op, "B", op->in[B], columns, dn_dim_times(blocks, b.size / 8 * b.bits));
    b.scales = as_rows(op, "scales", op->in[SCALES], columns, blocks);
    dn_value zeros = op->in[ZERO_POINTS];
    if (zeros)
        b.zero_points = as_rows(op, "zero_points", zeros, columns,
                                dn_dim_div_up(blocks, dn_fixed(zeros->type == DN_UINT8 ? 8 / b.bits : 1)));
    return dn_op_failed(op) ? a : dn_block_matmul(a, &b);
}

static int check_matmul_n_bits(dn_op *op) {
    dn_refuse_input(op, GROUPS, "g_idx");
    dn_refuse_flag(op, "weight_prepacked");
    return read_bits(op);
}

static void matmul_n_bits(dn_op *op) {
    dn_value a = op->in[A];
    dn_dim depth = read_size(op, "K"), columns = read_size(op, "N");
    if (!dn_expect_rank(op, "A", a, 1, DN_MAX_RANK) || !expect_bytes(op, op->in[B]) ||
        !dn_expect(op, dn_compute_type(a->type) == DN_FLOAT32, "A cannot be %s", dn_type_name(a->type)) ||
        !dn_expect_shape(op, "A", a, dn_shape_with(a->shape, dn_rank(a) - 1, depth)))
        return;
    dn_shape shape = dn_shape_with(a->shape, dn_rank(a) - 1, columns);
    if (dn_rank(a) == 1) a = dn_unsqueeze(a, dn_axis_bit(0));
    dn_value y = op->in[B]->kind == DN_EMPTY
                     ? dn_expand(dn_like(a, 0), shape) // a projection that is left out
                     : dn_reshape(multiply_by_blocks(op, a, columns), shape);
    dn_give(op, dn_biased(y, op->in[BIAS]));
}

// ---- MatMulBnb4

// What bitsandbytes' quants stand for: small floats, or quantiles of the normal distribution.
static const float LEVELS[2][16] = {
    {0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 0.5F, 1 / 6.F, 0.25F, 0, -1 / 192.F, -2 / 3.F, -1, -1 / 3.F, -0.5F,
     -1 / 6.F, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0, 0.0795803F,
     0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
};

static void matmul_bnb4(dn_op *op) {
    dn_dim depth = read_size(op, "K"), columns = read_size(op, "N"), count = dn_dim_mul(depth, columns);
    dn_dim size = dn_fixed(read_block_size(op, 0)), blocks = dn_dim_div_up(count, size);
    int64_t kind = dn_attr_int(op, "quant_type", 0);
    if (!dn_expect_between(op, "quant_type", dn_fixed(kind), 0, 1) || !expect_bytes(op, op->in[1])) return;

    // One lookup gives both of a byte's levels, of which the high bits' comes first.
    float pairs[256][2];
    for (int i = 0; i < 512; i++) pairs[i / 2][i % 2] = LEVELS[kind][i % 2 ? i / 2 % 16 : i / 32];
    dn_value table =
        dn_reshape(dn_array(op->g, DN_FLOAT32, 512, pairs), DN_SHAPE(dn_fixed(256), dn_fixed(2)));
    dn_dim used = dn_dim_div_up(count, dn_fixed(2)), half = dn_dim_div(size, dn_fixed(2));
    dn_value bytes = as_rows(op, "B", op->in[1], dn_fixed(1), used);
    bytes = dn_pad(bytes, 1, dn_fixed(0), dn_dim_sub(dn_dim_mul(blocks, half), used), dn_like(bytes, 0));
    dn_value levels =
        dn_take(table, dn_cast(dn_reshape(bytes, DN_SHAPE(blocks, half)), DN_INT32), 0, DN_CLAMPED);
    dn_value scales = dn_extend_rank(dn_widen(as_rows(op, "absmax", op->in[2], blocks, dn_fixed(1))), 3);
    dn_value weights = dn_narrow(dn_ravel(dn_mul(levels, scales)), 0, dn_fixed(0), count);
    weights = dn_reshape(weights, DN_SHAPE(columns, depth));
    if (dn_attr_int(op, "transB", 1)) weights = dn_transpose(weights);
    dn_give(op, dn_matrix_product(op, dn_widen(op->in[0]), weights));
}

// ---- GatherBlockQuantized. It gathers first, so only the rows that are asked for are ever decoded.

typedef struct picking {
    dn_value indices, blocks; // `blocks` numbers the block of each position along the quantised axis
    int axis, quantized_axis;
} picking;

// A parameter for each element that is picked. If `count` is given, its last axis is that many packed quants.
static dn_value pick_parameter(const picking *p, dn_value parameter, int bits, dn_dim count) {
    bool along = p->axis == p->quantized_axis;
    dn_value rows = along ? dn_take(p->blocks, p->indices, 0, DN_CLAMPED) : p->indices;
    parameter = dn_take(parameter, rows, p->axis, DN_CLAMPED);
    if (bits < 8) parameter = dn_unpack_quants(parameter, bits, count);
    int axis = p->quantized_axis + (p->quantized_axis > p->axis ? dn_rank(p->indices) - 1 : 0);
    return dn_cast(along ? parameter : dn_take(parameter, p->blocks, axis, DN_CLAMPED), DN_FLOAT32);
}

static void gather_block_quantized(dn_op *op) {
    dn_value data = op->in[0], indices = op->in[1], scales = op->in[2], zeros = op->in[3];
    int rank = dn_rank(data), last = rank - 1, bits = data->type == DN_UINT8 ? read_bits(op) : 8;
    picking p = {.axis = dn_axis(op, dn_attr_int(op, "gather_axis", 0), rank),
                 .quantized_axis = dn_axis(op, dn_attr_int(op, "quantize_axis", 1), rank)};
    if (!dn_expect(op, bits == 8 || p.axis != last, "cannot gather along the packed axis") ||
        dn_op_failed(op))
        return;

    dn_shape shape = dn_shape_with(data->shape, last, dn_dim_times(dn_size(data, last), 8 / bits));
    dn_dim length = shape.dims[p.quantized_axis];
    dn_dim size = dn_attr_int(op, "block_size", 128) ? dn_fixed(read_block_size(op, 128)) : length;
    dn_shape blocked = dn_shape_with(shape, p.quantized_axis, dn_dim_div_up(length, size));
    if (dn_is_float(data->type)) scales = dn_expand(scales, blocked);
    dn_expect_shape(op, "scales", scales, blocked);
    dn_expect_shape(op, "zero_points", zeros,
                    dn_shape_with(blocked, last, dn_dim_div_up(blocked.dims[last], dn_fixed(8 / bits))));

    dn_value extent = dn_from_dim(op->g, indices->type, shape.dims[p.axis]), none = dn_like(indices, 0);
    p.indices = dn_where(dn_less(indices, none), dn_add(indices, extent), indices);
    p.blocks = dn_div(dn_iota(op->g, length), dn_from_dim(op->g, DN_INT32, size));
    dn_value quants = dn_take(data, p.indices, p.axis, DN_CLAMPED);
    dn_value y = dn_cast(bits < 8 ? dn_unpack_quants(quants, bits, shape.dims[last]) : quants, DN_FLOAT32);
    y = zeros ? dn_sub(y, pick_parameter(&p, zeros, bits, blocked.dims[last]))
              : dn_plus(y, data->type == DN_UINT8 ? -(1 << (bits - 1)) : 0);
    y = dn_mul(y, pick_parameter(&p, scales, 8, length));

    // An index outside the axis gives zeros.
    dn_value inside = dn_and(dn_less_equal(none, p.indices), dn_less(p.indices, extent));
    inside = dn_extend_rank(inside, dn_rank(inside) + last - p.axis);
    op->out[0] = dn_cast(dn_where(inside, y, dn_like(y, 0)), scales->type);
}

DN_FAMILY(blocks) = {
    {"com.microsoft.GatherBlockQuantized", 1, 3, 4, gather_block_quantized, .check = read_bits},
    {"com.microsoft.MatMulBnb4", 1, 3, 3, matmul_bnb4},
    {"com.microsoft.MatMulNBits", 1, 3, 6, matmul_n_bits, .check = check_matmul_n_bits},
    {0},
};
