// onnxruntime's mixtures of experts. Each token goes through the feed-forward networks that its router likes
// best, and their results are mixed. Values are [tokens, choices, width].
#include "graph/experts.h"

#include <math.h>

#include "ops/families/activation.h"
#include "ops/operands.h"

enum { INPUT, ROUTER, ROUTER_WEIGHTS = 14, FIRST_GLOBAL_SCALE, QUANTIZED_INPUTS = 21 };
enum { FC1, FC2, FC3 };
enum { WEIGHTS, BIAS, SCALES, ZERO_POINTS };
enum { RELU, GELU, SILU, IDENTITY, RELU2, SWIGLU, GEGLU };
enum { SEPARATE, INTERLEAVED, HALVES }; // how the first projection holds a gate

// The variant tells whether it is QMoE.
static int index_of(const dn_op *op, int projection, int part) {
    static const uint8_t FIRST[2][4] = {{2, 3}, {2, 4, 3, 11}};
    return FIRST[op->variant][part] + projection * (part == ZERO_POINTS ? 1 : 2 + op->variant);
}

static dn_value input_of(const dn_op *op, int projection, int part) {
    return op->in[index_of(op, projection, part)];
}

// ---- Weights

static int read_bits(dn_op *op, int projection) {
    static const char *const NAMES[] = {"fc1_expert_weight_bits", "fc2_expert_weight_bits",
                                        "fc3_expert_weight_bits"};
    const char *name = dn_attr(op, NAMES[projection]) ? NAMES[projection] : "expert_weight_bits";
    int64_t bits = dn_attr_int(op, name, 4);
    bool is_known = dn_support(op, bits == 2 || bits == 4 || bits == 8, "%s is %lld, not 2, 4 or 8", name,
                               (long long)bits);
    return is_known ? (int)bits : 8;
}

// `grid` is [experts, columns], whose axes become one.
static dn_value by_column(dn_op *op, const char *what, dn_value x, dn_shape grid, dn_dim each) {
    if (dn_rank(x) == 2) x = dn_unsqueeze(x, dn_axis_bit(2));
    dn_expect_shape(op, what, x, dn_shape_join(grid, DN_SHAPE(each)));
    return dn_flatten(x, 0, 2);
}

// Where a column is one block, its zero point is packed with those of its neighbours.
static dn_value read_zero_points(dn_op *op, dn_value packed, dn_shape grid, const dn_blocks *b) {
    dn_dim in_byte = dn_fixed(8 / b->bits), blocks = dn_size(b->scales, 1);
    dn_expect(op, packed->type == DN_UINT8, "the zero points are %s, not uint8", dn_type_name(packed->type));
    if (dn_rank(packed) == 3)
        return by_column(op, "the zero-point tensor", packed, grid, dn_dim_div_up(blocks, in_byte));
    dn_expect_shape(op, "the zero-point tensor", packed,
                    DN_SHAPE(grid.dims[0], dn_dim_div_up(grid.dims[1], in_byte)));
    return dn_reshape(dn_cast(dn_unpack_quants(packed, b->bits, grid.dims[1]), DN_FLOAT32), b->scales->shape);
}

static dn_blocks read_blocks(dn_op *op, int projection, dn_shape grid, dn_dim depth) {
    dn_value quants = input_of(op, projection, WEIGHTS), scales = input_of(op, projection, SCALES),
             zeros = input_of(op, projection, ZERO_POINTS);
    dn_blocks b = {.bits = read_bits(op, projection)};
    dn_expect(op, quants->type == DN_UINT8, "the weights are %s, not uint8", dn_type_name(quants->type));
    b.quants =
        by_column(op, "the weight tensor", quants, grid,
                  dn_divide_exactly(op, depth, "the count of weights in a byte", dn_fixed(8 / b.bits)));
    b.scales = by_column(op, "the scale tensor", scales, grid, dn_size(scales, 2));
    b.size = (int)dn_dim_pin(dn_divide_exactly(op, depth, "the count of blocks", dn_size(b.scales, 1)));
    bool is_one_block = dn_dim_is(dn_size(b.scales, 1), 1);
    int64_t stated = dn_attr_int(op, "block_size", 0);
    dn_expect(op, is_one_block || (b.size == (stated ? stated : b.size) && !(b.size & (b.size - 1))),
              "the scales are for blocks of %d, which must be block_size and a power of two", b.size);
    if (zeros) b.zero_points = read_zero_points(op, zeros, grid, &b);
    return b;
}

// ---- The networks

// One projection's results, with its bias still apart: slices of their sum would each need it stored.
typedef struct projected {
    dn_value products, bias, choices; // the bias is [experts, width], or NULL
} projected;

static projected project(dn_op *op, int projection, dn_value x, dn_value choices) {
    dn_value weights = input_of(op, projection, WEIGHTS), bias = input_of(op, projection, BIAS);
    dn_experts experts = {dn_size(op->in[ROUTER], 1)};
    dn_shape grid = DN_SHAPE(experts.count, dn_size(weights, 1));
    if (op->variant)
        experts.blocks = read_blocks(op, projection, grid, dn_size(x, 2));
    else
        experts.reals = by_column(op, "the weight tensor", weights, grid, dn_size(x, 2));
    dn_expect_shape(op, "the bias", bias, grid);
    return (projected){dn_op_failed(op) ? x : dn_expert_matmul(x, choices, &experts), bias, choices};
}

static dn_value with_bias(projected p) {
    return dn_biased(p.products, p.bias ? dn_take(p.bias, p.choices, 0, DN_CLAMPED) : NULL);
}

static dn_value half_of(dn_op *op, projected p, int half) {
    dn_dim width = dn_divide_exactly(op, dn_size(p.products, 2), "the count of halves", dn_fixed(2));
    int step = dn_attr_int(op, "swiglu_fusion", SEPARATE) == INTERLEAVED ? 2 : 1;
    dn_dim start = step == 2 ? dn_fixed(half) : dn_dim_times(width, half);
    p.products = dn_slice(p.products, 2, start, width, step);
    if (p.bias) p.bias = dn_slice(p.bias, 1, start, width, step);
    return with_bias(p);
}

static int read_activation(dn_op *op) {
    return dn_attr_choice(op, "activation_type", "relu gelu silu identity relu2 swiglu geglu");
}

static dn_value swiglu(dn_op *op, dn_value gate, dn_value up) {
    double limit = dn_attr_real(op, "swiglu_limit", INFINITY);
    if (limit < INFINITY) {
        gate = dn_min(gate, dn_like(gate, limit));
        up = dn_clamp(up, dn_like(up, -limit), dn_like(up, limit));
    }
    return dn_mul(dn_swish(gate, dn_attr_real(op, "activation_alpha", 1)),
                  dn_plus(up, dn_attr_real(op, "activation_beta", 0)));
}

// `up` may be NULL, unless the activation is a gated one.
static dn_value activate(dn_op *op, dn_value x, dn_value up) {
    int kind = read_activation(op);
    if (kind == SWIGLU) return swiglu(op, x, up);
    if (kind == RELU || kind == RELU2) x = dn_power(dn_relu(x), kind == RELU2 ? 2 : 1);
    if (kind == GELU || kind == GEGLU) x = dn_gelu(x, true);
    if (kind == SILU) x = dn_swish(x, 1);
    return up ? dn_mul(x, up) : x;
}

static bool has_fused_gate(dn_op *op) {
    return read_activation(op) >= SWIGLU && dn_attr_int(op, "swiglu_fusion", SEPARATE) != SEPARATE;
}

static dn_value feed_forward(dn_op *op, dn_value x, dn_value choices) {
    projected first = project(op, FC1, x, choices);
    dn_value up = input_of(op, FC3, WEIGHTS) ? with_bias(project(op, FC3, x, choices)) : NULL;
    dn_value hidden = has_fused_gate(op) ? activate(op, half_of(op, first, 0), half_of(op, first, 1))
                                         : activate(op, with_bias(first), up);
    return with_bias(project(op, FC2, hidden, choices));
}

// ---- Routing, in which values are [tokens, experts or choices]

// Of equal experts the later is chosen, as onnxruntime does. Ties are common in float16.
static dn_value choose_experts(dn_op *op, dn_value logits) {
    dn_dim experts = dn_size(logits, 1), count = dn_fixed(dn_attr_int(op, "k", 1));
    dn_expect_between(op, "k", count, 1, dn_dim_pin(experts));
    return dn_narrow(dn_argsort(logits, 1, false), 1, dn_dim_sub(experts, count), count);
}

static dn_value shares_of(dn_op *op, dn_value logits, dn_value choices) {
    dn_value given = op->variant ? op->in[ROUTER_WEIGHTS] : NULL;
    dn_axes row = dn_axis_bit(1);
    bool normalizes = dn_attr_int(op, "normalize_routing_weights", 0);
    if (!given && normalizes) return dn_softmax(dn_gather(logits, choices, 1, DN_CLAMPED), row);
    dn_expect_shape(op, "router_weights", given, logits->shape);
    dn_value shares = dn_gather(given ? dn_widen(given) : dn_softmax(logits, row), choices, 1, DN_CLAMPED);
    if (!normalizes) return shares;
    dn_value total = dn_sum(shares, row);
    return dn_div(shares, dn_where(dn_equal(total, dn_like(total, 0)), dn_like(total, 1), total));
}

static void mixture_of_experts(dn_op *op) {
    dn_value x = dn_widen(op->in[INPUT]), logits = dn_widen(op->in[ROUTER]);
    if (!dn_expect_rank(op, "the input", x, 2, 3) ||
        !dn_expect(op, dn_is_float(x->type), "the input cannot be %s", dn_type_name(x->type)))
        return;
    dn_dim tokens = dn_shape_product(&x->shape, 0, dn_rank(x) - 1), width = dn_size(x, -1);
    if (!dn_expect_shape(op, "router_probs", logits, DN_SHAPE(tokens, dn_size(logits, 1)))) return;
    dn_value choices = choose_experts(op, logits);
    dn_value y = feed_forward(op, dn_reshape(x, DN_SHAPE(tokens, dn_fixed(1), width)), choices);
    dn_expect_shape(op, "the experts' result", y, dn_shape_join(choices->shape, DN_SHAPE(width)));
    y = dn_mul(y, dn_unsqueeze(shares_of(op, logits, choices), dn_axis_bit(2)));
    dn_give(op, dn_reshape(dn_sum(y, dn_axis_bit(1)), x->shape));
}

// ---- What is not supported

static void check_quantization(dn_op *op) {
    static const char *const NAMES[] = {"fc1_global_scale", "fc2_global_scale",    "fc1_act_scale",
                                        "fc2_act_scale",    "fc1_act_block_scale", "fc2_act_block_scale"};
    dn_attr_choice(op, "quant_type", "int");
    for (int i = 0; i < DN_COUNT(NAMES); i++) dn_refuse_input(op, FIRST_GLOBAL_SCALE + i, NAMES[i]);
    if (dn_attr_int(op, "weights_prepacked", 0) > 0) dn_refuse_flag(op, "weights_prepacked");
    for (int projection = FC1; projection <= FC3; projection++) read_bits(op, projection);
}

static int check_mixture(dn_op *op) {
    if (op->variant) check_quantization(op);
    dn_refuse_flag(op, "use_sparse_mixer");
    dn_refuse_flag(op, "swiglu_limit_after_activation");
    dn_expect_between(op, "swiglu_fusion", dn_fixed(dn_attr_int(op, "swiglu_fusion", 0)), SEPARATE, HALVES);
    bool has_third = dn_has_input(op, index_of(op, FC3, WEIGHTS));
    dn_expect(op, read_activation(op) < SWIGLU || has_fused_gate(op) != has_third,
              "a gated activation needs either swiglu_fusion or fc3_experts_weights");
    for (int projection = FC1; projection < FC3 + has_third; projection++)
        dn_expect(op,
                  dn_has_input(op, index_of(op, projection, WEIGHTS)) &&
                      (!op->variant || dn_has_input(op, index_of(op, projection, SCALES))),
                  "fc%d lacks its weights or their scales", projection + 1);
    return 0;
}

DN_FAMILY(experts) = {
    {"com.microsoft.MoE", 1, 3, 8, mixture_of_experts, .check = check_mixture},
    {"com.microsoft.QMoE", 1, 3, QUANTIZED_INPUTS, mixture_of_experts, true, .check = check_mixture},
    {0},
};
