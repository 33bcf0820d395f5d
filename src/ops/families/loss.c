// Classification losses.
#include "ops/operands.h"

static int read_reduction(dn_op *op) {
    return dn_attr_choice(op, "reduction", "mean sum none");
}

// Of log-probabilities [N, C, ...], for the node's labels [N, ...] and optional class weights [C].
static dn_value negative_log_likelihood(dn_op *op, dn_value x) {
    dn_value labels = op->in[1], zero = dn_like(x, 0), ignored = dn_integer(op->g, DN_BOOL, false);
    dn_shape samples = dn_shape_without(x->shape, dn_axis_bit(1));
    dn_expect_shape(op, "the target", labels, samples);
    if (dn_attr(op, "ignore_index")) {
        dn_value index = dn_integer(op->g, DN_INT64, dn_attr_int(op, "ignore_index", 0));
        ignored = dn_equal(dn_cast(labels, DN_INT64), index);
        labels = dn_where(ignored, dn_like(labels, 0), labels);
    }
    dn_value weights = dn_expand(dn_like(x, 1), samples);
    if (op->in[2])
        weights = dn_take(dn_reshape(dn_widen(op->in[2]), DN_SHAPE(dn_size(x, 1))), labels, 0, DN_CHECKED);
    dn_value chosen = dn_gather(x, dn_unsqueeze(labels, dn_axis_bit(1)), 1, DN_CHECKED);
    dn_value loss = dn_where(ignored, zero, dn_neg(dn_mul(dn_reshape(chosen, samples), weights)));

    enum { MEAN, SUM, NONE } reduction = read_reduction(op);
    if (reduction == NONE) return loss;
    dn_axes all = dn_axes_between(0, samples.rank);
    loss = dn_sum(loss, all);
    if (reduction == MEAN) loss = dn_div(loss, dn_sum(dn_where(ignored, zero, weights), all));
    return dn_squeeze(loss, all);
}

static void negative_log_likelihood_loss(dn_op *op) {
    if (dn_expect_rank(op, "the input", op->in[0], 2, DN_MAX_RANK))
        dn_give(op, negative_log_likelihood(op, dn_widen(op->in[0])));
}

static void softmax_cross_entropy_loss(dn_op *op) {
    if (!dn_expect_rank(op, "the input", op->in[0], 2, DN_MAX_RANK)) return;
    dn_value log_probabilities = dn_log_softmax(dn_widen(op->in[0]), dn_axis_bit(1));
    dn_give(op, negative_log_likelihood(op, log_probabilities));
    op->out[1] = dn_cast(log_probabilities, op->in[0]->type);
}

DN_FAMILY(loss) = {
    {"NegativeLogLikelihoodLoss", 12, 2, 3, negative_log_likelihood_loss, .check = read_reduction},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, softmax_cross_entropy_loss, .check = read_reduction},
    {0},
};
