#include "grad/losses.h"

#include "grad/rules.h"

static dn_value total(dn_value x) {
    return dn_reshape(dn_sum(x, dn_axes_between(0, dn_rank(x))), (dn_shape){0});
}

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

// A target never broadcasts, as [n] against [n, 1] would train on nonsense. Where the mask is 0 it may hold
// anything, even NaN.
static dn_value fitted_target(dn_value target, dn_shape shape, dn_value mask) {
    if (!dn_shapes_match(&target->shape, &shape)) return misfit("target", target, shape);
    return dn_unless(dn_is_zero(mask), target);
}

static dn_value masked_mean(dn_value losses, dn_value mask) {
    return dn_div(total(dn_mul(losses, mask)), dn_max(total(mask), dn_like(mask, 1)));
}

static dn_value cross_entropy(dn_value logits, dn_value target, dn_value mask, int class_axis) {
    int axis = class_axis < 0 ? class_axis + dn_rank(logits) : class_axis;
    if (!dn_check_axis(logits, axis)) return &logits->graph->poison;
    dn_axes classes = dn_axis_bit(axis);
    dn_shape places = dn_shape_without(logits->shape, classes);
    dn_value log_odds = dn_log_softmax(logits, classes), picked;
    mask = fitted_mask(mask, places);
    if (dn_is_float(target->type)) {
        target = fitted_target(target, logits->shape, dn_unsqueeze(mask, classes));
        picked = dn_sum(dn_mul(log_odds, dn_cast(target, DN_FLOAT32)), classes);
    } else {
        target = fitted_target(target, places, mask);
        target = dn_cast(target, dn_compute_type(target->type) == DN_INT32 ? DN_INT32 : DN_INT64);
        // Gathering would count a negative label from the end, so it is put past the end, where it fails.
        target = dn_where(dn_less(target, dn_like(target, 0)), dn_like(target, INT32_MAX), target);
        picked = dn_gather(log_odds, dn_unsqueeze(target, classes), axis, DN_CHECKED);
    }
    return masked_mean(dn_neg(dn_squeeze(picked, classes)), mask);
}

// 1 - (2 * overlap + 1) / (sizes + 1), for each sample and channel.
static dn_value dice(dn_value logits, dn_value target, dn_value mask) {
    dn_axes image = dn_axes_between(dn_rank(logits) > 2 ? 2 : 0, dn_rank(logits));
    dn_value odds = dn_unary(DN_SIGMOID, logits);
    dn_value overlap = dn_sum(dn_mul(dn_mul(odds, target), mask), image);
    dn_value sizes = dn_sum(dn_mul(dn_add(odds, target), mask), image);
    dn_value scores = dn_div(dn_plus(dn_times(overlap, 2), 1), dn_plus(sizes, 1));
    return dn_sub(dn_like(scores, 1), total(dn_mean(scores, dn_axes_between(0, dn_rank(scores)))));
}

dn_value dn_loss_of(dn_loss loss, dn_value output, dn_value target, dn_value mask, int class_axis) {
    if (!dn_is_float(output->type))
        return dn_reject(output->graph, "the output is %s, which has no gradient",
                         dn_type_name(output->type));
    dn_value x = dn_cast(output, DN_FLOAT32);
    if (loss == DN_LOSS_CROSS_ENTROPY) return cross_entropy(x, target, mask, class_axis);
    mask = fitted_mask(mask, x->shape);
    if (loss == DN_LOSS_OUTPUT) return masked_mean(x, mask);
    target = fitted_target(dn_cast(target, DN_FLOAT32), x->shape, mask);
    if (loss == DN_LOSS_DICE) return dice(x, target, mask);
    if (loss == DN_LOSS_MSE) return masked_mean(dn_square(dn_sub(x, target)), mask);
    return masked_mean(dn_sub(dn_softplus(x), dn_mul(x, target)), mask);
}
