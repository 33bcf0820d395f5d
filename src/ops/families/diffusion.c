// What onnxruntime's optimiser makes of a diffusion model, and its other operators with the channels last.
// They are views around the standard ones, and the planner chooses its own layout.
#include "ops/families/activation.h"
#include "ops/families/window.h"
#include "ops/operands.h"

static dn_value channels_first(dn_op *op, dn_value x) {
    return dn_expect_rank(op, "an input", x, 2, DN_MAX_RANK) ? dn_move_axis(x, dn_rank(x) - 1, 1) : x;
}

static dn_value channels_last(dn_value x) {
    return dn_move_axis(x, 1, dn_rank(x) - 1);
}

// The weights are [M, kernel..., C / group], as the optimiser writes them, whatever the schema's text says.
static void conv(dn_op *op) {
    dn_value inputs[] = {channels_first(op, op->in[0]), channels_first(op, op->in[1]), op->in[2]};
    op->out[0] = channels_last(dn_delegate(op, "Conv", 3, inputs));
}

static void max_pool(dn_op *op) {
    op->out[0] = channels_last(dn_delegate(op, "MaxPool", 1, (dn_value[]){channels_first(op, op->in[0])}));
}

// The variant tells whether it first adds a skip, which may be [N, C], and a bias.
static void group_norm(dn_op *op) {
    static const dn_renaming ATTRIBUTES[] = {{"groups", "num_groups"}, {"epsilon", "epsilon"}, {0}};
    bool is_last = dn_attr_int(op, "channels_last", 1);
    dn_value x = is_last ? channels_first(op, op->in[0]) : op->in[0];
    if (op->variant) {
        dn_value skip = is_last ? channels_first(op, op->in[3]) : op->in[3];
        x = dn_channel_biased(dn_biased(x, dn_extend_rank(skip, dn_rank(x))), op->in[4]);
        op->out[1] = is_last ? channels_last(x) : x;
    }
    dn_op inner = dn_with_attributes(op, ATTRIBUTES);
    dn_value y =
        dn_delegate(&inner, "GroupNormalization", 3, (dn_value[]){dn_widen(x), op->in[1], op->in[2]});
    if (dn_attr_int(op, "activation", 0)) y = dn_swish(y, 1);
    dn_give(op, is_last ? channels_last(y) : y);
}

static void bias_split_gelu(dn_op *op) {
    dn_value x = dn_biased(dn_widen(op->in[0]), op->in[1]);
    dn_dim half = dn_divide_exactly(op, dn_size(x, -1), "2", dn_fixed(2));
    int last = dn_rank(x) - 1;
    dn_give(op,
            dn_mul(dn_narrow(x, last, dn_fixed(0), half), dn_gelu(dn_narrow(x, last, half, half), false)));
}

static void bias_add(dn_op *op) {
    op->out[0] = dn_biased(dn_biased(op->in[0], op->in[1]), op->in[2]);
}

DN_FAMILY(diffusion) = {
    {"com.microsoft.BiasAdd", 1, 3, 3, bias_add},
    {"com.microsoft.BiasSplitGelu", 1, 2, 2, bias_split_gelu},
    {"com.microsoft.GroupNorm", 1, 3, 3, group_norm},
    {"com.microsoft.NhwcConv", 1, 2, 3, conv, .check = dn_check_window},
    {"com.microsoft.NhwcMaxPool", 1, 1, 1, max_pool, .check = dn_check_window},
    {"com.microsoft.SkipGroupNorm", 1, 4, 5, group_norm, true},
    {0},
};
