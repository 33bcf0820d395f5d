#include "grad/losses.h"

#include "grad/rules.h"

typedef struct operands {
    const dn_loss_term *term;
    dn_value x, target, mask, class_weights;
    int class_axis;
} operands;

static dn_value total(dn_value x) {
    return dn_reshape(dn_sum(x, dn_axes_between(0, dn_rank(x))), (dn_shape){0});
}

// ---- Fitting the operands to the output

static dn_value misfit(const char *what, dn_value x, dn_shape wanted) {
    dn_fail(x->graph->error, DN_INVALID_ARGUMENT, "the %s has shape %s, which does not fit %s", what,
            dn_shape_text(&x->shape).text, dn_shape_text(&wanted).text);
    return &x->graph->poison;
}

static dn_value fitted_mask(dn_value mask, dn_shape shape) {
    dn_shape joint;
    if (!dn_shape_broadcast(&shape, &mask->shape, &joint) || !dn_shapes_match(&joint, &shape))
        return misfit("mask", mask, shape);
    return dn_expand(dn_cast(mask, DN_FLOAT32), shape);
}

// A target never broadcasts, as [n] against [n, 1] would train on nonsense.
static dn_value fitted_target(dn_value target, dn_shape shape) {
    return dn_shapes_match(&target->shape, &shape) ? target : misfit("target", target, shape);
}

// Where the mask is 0 the target may hold anything, even NaN.
static void fit_reals(operands *o) {
    o->target = dn_unless(dn_is_zero(o->mask), fitted_target(dn_cast(o->target, DN_FLOAT32), o->x->shape));
}

// The labels and the mask get a class axis of size 1.
static void fit_labels(operands *o, dn_shape places) {
    dn_type type = dn_compute_type(o->target->type) == DN_INT32 ? DN_INT32 : DN_INT64;
    dn_value labels =
        dn_unsqueeze(dn_cast(fitted_target(o->target, places), type), dn_axis_bit(o->class_axis));
    o->mask = dn_unless(dn_equal(labels, dn_like(labels, o->term->ignore_index)), o->mask);
    labels = dn_unless(dn_is_zero(o->mask), labels);
    // Gathering would count a negative label from the end, so it is put past the end, where it fails.
    o->target = dn_where(dn_less(labels, dn_like(labels, 0)), dn_like(labels, INT32_MAX), labels);
}

static void fit_classes(operands *o) {
    dn_shape places = dn_shape_without(o->x->shape, dn_axis_bit(o->class_axis));
    o->mask = dn_unsqueeze(fitted_mask(o->mask, places), dn_axis_bit(o->class_axis));
    if (dn_is_float(o->target->type))
        fit_reals(o);
    else
        fit_labels(o, places);
}

// The weights along the class axis, or 1.
static dn_value by_class(const operands *o) {
    dn_value weights = o->class_weights;
    if (!weights) return dn_like(o->x, 1);
    if (!dn_check_axis(o->x, o->class_axis)) return &weights->graph->poison;
    dn_shape classes = dn_shape_part(o->x->shape, o->class_axis, o->class_axis + 1);
    if (!dn_shapes_match(&weights->shape, &classes)) return misfit("list of weights", weights, classes);
    return dn_along_axis(weights, o->class_axis, dn_rank(o->x));
}

// ---- Reductions

static dn_value masked_mean(const operands *o, dn_value losses) {
    dn_value sum = total(dn_mul(losses, o->mask));
    return o->term->is_sum ? sum : dn_div(sum, dn_max(total(o->mask), dn_like(sum, 1)));
}

static dn_value weighted_mean(const operands *o, dn_value weighted_losses, dn_value weights) {
    dn_value sum = total(weighted_losses), size = total(dn_expand(weights, weighted_losses->shape));
    return o->term->is_sum ? sum : dn_div(sum, dn_where(dn_is_zero(size), dn_like(size, 1), size));
}

// ---- The losses

// Smoothing mixes in the loss against a target that is equal for all classes.
static dn_value smoothed(const operands *o, dn_value losses, dn_value weighted_log_odds) {
    double share = o->term->label_smoothing;
    if (share == 0) return losses;
    dn_value uniform = dn_neg(dn_mean(weighted_log_odds, dn_axis_bit(o->class_axis)));
    return dn_add(dn_times(losses, 1 - share), dn_times(uniform, share));
}

// With labels, the mean is over the weights of their classes. With probabilities it is over the places.
static dn_value cross_entropy(const operands *o) {
    dn_axes classes = dn_axis_bit(o->class_axis);
    dn_value log_odds = dn_log_softmax(o->x, classes);
    if (o->class_weights) log_odds = dn_mul(log_odds, by_class(o));
    bool has_labels = !dn_is_float(o->target->type);
    dn_value picked = has_labels ? dn_gather(log_odds, o->target, o->class_axis, DN_CHECKED)
                                 : dn_sum(dn_mul(log_odds, o->target), classes);
    dn_value losses = smoothed(o, dn_neg(picked), log_odds);
    if (!has_labels || !o->class_weights) return masked_mean(o, losses);
    dn_value weights = dn_take(o->class_weights, o->target, 0, DN_CHECKED);
    return weighted_mean(o, dn_mul(losses, o->mask), dn_mul(weights, o->mask));
}

// A weight w for the positives adds (w - 1) times their part of the loss, target * -log sigmoid(x).
static dn_value binary_cross_entropy(const operands *o) {
    dn_value losses = dn_sub(dn_softplus(o->x), dn_mul(o->x, o->target)), weights = o->class_weights;
    if (!weights) return masked_mean(o, losses);
    dn_value surplus = dn_plus(dn_dim_is(dn_size(weights, 0), 1) ? weights : by_class(o), -1);
    return masked_mean(o, dn_add(losses, dn_mul(dn_mul(surplus, o->target), dn_softplus(dn_neg(o->x)))));
}

// 1 - (2 * overlap + 1) / (sizes + 1), with the sums along `image`.
static dn_value dice(const operands *o, dn_value odds, dn_value target, dn_axes image) {
    dn_value overlap = dn_sum(dn_mul(dn_mul(odds, target), o->mask), image);
    dn_value sizes = dn_sum(dn_mul(dn_add(odds, target), o->mask), image);
    dn_value scores = dn_div(dn_plus(dn_times(overlap, 2), 1), dn_plus(sizes, 1)), weights = by_class(o);
    return weighted_mean(o, dn_mul(dn_sub(dn_like(scores, 1), scores), weights), weights);
}

static dn_value one_hot(const operands *o) {
    dn_value classes = dn_iota(o->x->graph, dn_size(o->x, o->class_axis));
    dn_value checked = dn_take(classes, o->target, 0, DN_CHECKED);
    return dn_cast(dn_equal(checked, dn_along_axis(classes, o->class_axis, dn_rank(o->x))), DN_FLOAT32);
}

static dn_value softmax_dice(const operands *o) {
    dn_axes classes = dn_axis_bit(o->class_axis), places = dn_axes_between(dn_rank(o->x) > 2, dn_rank(o->x));
    dn_value target = dn_is_float(o->target->type) ? o->target : one_hot(o);
    return dice(o, dn_softmax(o->x, classes), target, places & ~classes);
}

static dn_value loss_of_classes(operands *o) {
    if (!dn_check_axis(o->x, o->class_axis)) return &o->x->graph->poison;
    fit_classes(o);
    return o->term->loss == DN_LOSS_CROSS_ENTROPY ? cross_entropy(o) : softmax_dice(o);
}

static dn_value loss_of_elements(operands *o) {
    int rank = dn_rank(o->x);
    o->mask = fitted_mask(o->mask, o->x->shape);
    if (o->term->loss == DN_LOSS_OUTPUT) return masked_mean(o, o->x);
    fit_reals(o);
    if (o->term->loss == DN_LOSS_MSE) return masked_mean(o, dn_square(dn_sub(o->x, o->target)));
    if (o->term->loss == DN_LOSS_BCE_WITH_LOGITS) return binary_cross_entropy(o);
    return dice(o, dn_unary(DN_SIGMOID, o->x), o->target, dn_axes_between(rank > 2 ? 2 : 0, rank));
}

dn_value dn_loss_of(const dn_loss_term *term, dn_value output, dn_value target, dn_value mask,
                    dn_value class_weights) {
    if (!dn_is_float(output->type))
        return dn_reject(output->graph, "the output is %s, which has no gradient",
                         dn_type_name(output->type));
    int axis = term->class_axis < 0 ? term->class_axis + dn_rank(output) : term->class_axis;
    operands o = {term, dn_cast(output, DN_FLOAT32), target, mask, class_weights, axis};
    return dn_times(dn_takes_labels(term->loss) ? loss_of_classes(&o) : loss_of_elements(&o), term->weight);
}
