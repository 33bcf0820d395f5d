// Normalisations. Statistics are taken in at least float32, and a variance subtracts the mean first.
#include "ops/operands.h"

typedef struct moments {
    dn_value mean, centered, variance;
} moments;

static dn_value mean_square(dn_value x, dn_axes axes) {
    return dn_mean(dn_mul(x, x), axes);
}

static moments moments_of(dn_value x, dn_axes axes) {
    dn_value mean = dn_mean(x, axes), centered = dn_sub(x, mean);
    return (moments){mean, centered, mean_square(centered, axes)};
}

static dn_value inverse_deviation(dn_op *op, dn_value variance) {
    return dn_inverse_deviation(op, variance, 1e-5F);
}

static dn_value standardize(dn_op *op, moments m) {
    return dn_mul(m.centered, inverse_deviation(op, m.variance));
}

static dn_value scale_channels(dn_value x, dn_value scale, dn_value shift) {
    return dn_channel_biased(dn_mul(x, dn_per_channel(scale, x)), shift);
}

// A parameter in the type and shape of x.
static dn_value fitted(dn_value parameter, dn_value x) {
    return dn_expand(dn_cast(parameter, x->type), x->shape);
}

static dn_value running_average(dn_op *op, dn_value running, dn_value current) {
    double momentum = dn_attr_real(op, "momentum", 0.9F);
    dn_value kept = dn_times(dn_cast(running, current->type), momentum);
    return dn_cast(dn_add(kept, dn_times(dn_reshape(current, running->shape), 1 - momentum)), running->type);
}

static void batch_normalization_training(dn_op *op, dn_value x) {
    dn_axes axes = dn_axis_bit(0) | (dn_attr_int(op, "spatial", 1) ? dn_axes_between(2, dn_rank(x)) : 0);
    moments m = moments_of(x, axes);
    dn_give(op, scale_channels(standardize(op, m), op->in[1], op->in[2]));
    op->out[1] = running_average(op, op->in[3], m.mean);
    op->out[2] = running_average(op, op->in[4], m.variance);
    op->out[3] = dn_cast(dn_reshape(m.mean, op->in[3]->shape), op->in[3]->type);
    op->out[4] = dn_cast(dn_reshape(m.variance, op->in[4]->shape), op->in[4]->type);
}

static void batch_normalization(dn_op *op) {
    dn_value x = dn_widen(op->in[0]);
    if (!dn_expect_rank(op, "the input", x, 1, DN_MAX_RANK)) return;
    // Before opset 14 a node is training if it is asked for its statistics.
    if (op->opset >= 14 ? dn_attr_int(op, "training_mode", 0)
                        : dn_wants_output(op, 1) && !dn_attr_int(op, "is_test", 0)) {
        batch_normalization_training(op, x);
        return;
    }
    // The two vectors come first, so that constant ones fold.
    dn_value scale = dn_mul(dn_cast(op->in[1], x->type), inverse_deviation(op, dn_cast(op->in[4], x->type)));
    dn_value shift = dn_sub(dn_cast(op->in[2], x->type), dn_mul(dn_cast(op->in[3], x->type), scale));
    dn_give(op, scale_channels(x, scale, shift));
    op->out[1] = op->out[3] = op->in[3];
    op->out[2] = op->out[4] = op->in[4];
}

// Gives each channel the mean of its group. `parts` is the groups and the channels of each.
static dn_value group_means(dn_value by_channel, dn_shape parts) {
    dn_value grouped = dn_unflatten(by_channel, 1, parts);
    return dn_flatten(dn_expand(dn_mean(grouped, dn_axis_bit(2)), grouped->shape), 1, 3);
}

// A group's moments follow from its channels', so x is read as it lies, whatever its layout. A scale and a
// shift are for each channel, or else each group.
static dn_value normalize_groups(dn_op *op, dn_value x, dn_shape parts, bool by_group) {
    moments channels = moments_of(x, dn_axes_between(2, dn_rank(x)));
    dn_value mean = group_means(channels.mean, parts), gap = dn_sub(channels.mean, mean), factors[2];
    dn_value variance = group_means(dn_add(channels.variance, dn_mul(gap, gap)), parts);
    for (int i = 0; i < 2; i++)
        factors[i] =
            by_group ? dn_flatten(dn_expand(dn_extend_rank(op->in[1 + i], 2), parts), 0, 2) : op->in[1 + i];
    return scale_channels(standardize(op, (moments){mean, dn_sub(x, mean), variance}), factors[0],
                          factors[1]);
}

// Exporters write a group norm as an instance norm of [N, groups, rest]. This gives what was reshaped, or
// NULL.
static dn_value before_grouping(dn_value x) {
    dn_value image = x->kind == DN_RESHAPE && dn_rank(x) == 3 ? x->inputs[0] : NULL;
    if (!image || dn_rank(image) < 4 || dn_rank(image) == DN_MAX_RANK) return NULL;
    dn_dim channels = dn_size(image, 1), groups = dn_size(x, 1);
    bool divides =
        dn_is_fixed(channels) && dn_is_fixed(groups) && dn_dim_now(channels) % dn_dim_now(groups) == 0;
    return divides && dn_dim_match(dn_size(image, 0), dn_size(x, 0)) ? image : NULL;
}

static void instance_normalization(dn_op *op) {
    dn_value x = op->in[0], image = before_grouping(x);
    if (!dn_expect_rank(op, "the input", x, 2, DN_MAX_RANK)) return;
    if (image) {
        dn_shape parts = DN_SHAPE(dn_size(x, 1), dn_dim_div(dn_size(image, 1), dn_size(x, 1)));
        op->out[0] =
            dn_reshape(dn_cast(normalize_groups(op, dn_widen(image), parts, true), x->type), x->shape);
        return;
    }
    dn_value y = standardize(op, moments_of(dn_widen(x), dn_axes_between(2, dn_rank(x))));
    dn_give(op, scale_channels(y, op->in[1], op->in[2]));
}

static void group_normalization(dn_op *op) {
    dn_value x = dn_widen(op->in[0]);
    if (!dn_expect_rank(op, "the input", x, 2, DN_MAX_RANK)) return;
    dn_shape parts = dn_in_groups(op, dn_size(x, 1), "num_groups", 0);
    // Before opset 21 there is one scale and shift for each group, and since then one for each channel.
    dn_give(op, normalize_groups(op, x, parts,
                                 op->opset < 21 && dn_dim_equal(dn_size(op->in[1], 0), parts.dims[0])));
}

static dn_axes trailing_axes(dn_op *op) {
    int rank = dn_rank(op->in[0]);
    return dn_axes_between(dn_axis(op, dn_attr_int(op, "axis", -1), rank), rank);
}

static dn_value stashed(dn_op *op, dn_value statistic) {
    return dn_cast(statistic, dn_attr_type(op, "stash_type", DN_FLOAT32));
}

static void layer_normalization(dn_op *op) {
    moments m = moments_of(dn_widen(op->in[0]), trailing_axes(op));
    dn_value y = standardize(op, m);
    y = dn_mul(y, fitted(op->in[1], y));
    dn_give(op, dn_biased(y, op->in[2]));
    op->out[1] = stashed(op, m.mean);
    op->out[2] = stashed(op, inverse_deviation(op, m.variance));
}

// The result has the scale's type. Only SimplifiedLayerNormalization has the second output.
static void rms_normalization(dn_op *op) {
    dn_value x = dn_widen(op->in[0]), scale = op->in[1];
    dn_value inverse = inverse_deviation(op, mean_square(x, trailing_axes(op)));
    op->out[0] = dn_cast(dn_mul(dn_mul(x, inverse), fitted(scale, x)), scale->type);
    op->out[1] = stashed(op, inverse);
}

// onnxruntime had it before opset 9, with across_channels and normalize_variance.
static void mean_variance_normalization(dn_op *op) {
    static const int64_t USUAL[] = {0, 2, 3, 1};
    dn_value x = dn_widen(op->in[0]);
    dn_ints axes = dn_attr(op, "axes") ? dn_attr_ints(op, "axes")
                                       : (dn_ints){dn_attr_int(op, "across_channels", 0) ? 4 : 3, USUAL};
    moments m =
        moments_of(x, axes.count ? dn_axis_set(op, axes, dn_rank(x)) : dn_axes_between(0, dn_rank(x)));
    dn_give(op, dn_attr_int(op, "normalize_variance", 1)
                    ? dn_div(m.centered, dn_plus(dn_sqrt(m.variance), dn_attr_real(op, "epsilon", 1e-9)))
                    : m.centered);
}

static void lp_normalization(dn_op *op) {
    dn_value x = dn_widen(op->in[0]), zero = dn_like(x, 0);
    dn_axes axis = dn_axis_bit(dn_axis(op, dn_attr_int(op, "axis", -1), dn_rank(x)));
    int64_t p = dn_attr_int(op, "p", 2);
    dn_expect_between(op, "p", dn_fixed(p), 1, 2);
    dn_value norm = p == 1 ? dn_sum(dn_abs(x), axis) : dn_sqrt(dn_sum(dn_mul(x, x), axis));
    // Nothing is divided by zero even where the result is dropped, since the gradient would be NaN.
    dn_value vanishes = dn_equal(norm, zero);
    dn_give(op, dn_where(vanishes, zero, dn_div(x, dn_where(vanishes, dn_like(x, 1), norm))));
}

// y = x / (bias + alpha * mean of x^2 over `size` neighbouring channels) ^ beta
static void local_response_normalization(dn_op *op) {
    dn_value x = dn_widen(op->in[0]);
    int64_t size = dn_attr_int(op, "size", 0);
    if (!dn_expect_rank(op, "the input", x, 2, DN_MAX_RANK) ||
        !dn_expect_between(op, "size", dn_fixed(size), 1, 1 << 16))
        return;
    dn_window window = {.rank = 2,
                        .size = {(int32_t)size, 1},
                        .stride = {1, 1},
                        .dilation = {1, 1},
                        .pad = {(int32_t)(size - 1) / 2}};
    dn_shape plane = DN_SHAPE(dn_size(x, 1), dn_shape_product(&x->shape, 2, dn_rank(x)));
    dn_value squares = dn_reshape(dn_mul(x, x), dn_shape_join(DN_SHAPE(dn_size(x, 0), dn_fixed(1)), plane));
    dn_value sums = dn_reshape(dn_pool(DN_ADD, squares, &window, plane), x->shape);
    dn_value base =
        dn_plus(dn_times(sums, dn_attr_real(op, "alpha", 1e-4F) / (double)size), dn_attr_real(op, "bias", 1));
    dn_give(op, dn_div(x, dn_power(base, dn_attr_real(op, "beta", 0.75))));
}

DN_FAMILY(normalization) = {
    {"BatchNormalization", 1, 5, 5, batch_normalization},
    {"GroupNormalization", 18, 3, 3, group_normalization},
    {"InstanceNormalization", 1, 3, 3, instance_normalization},
    {"LRN", 1, 1, 1, local_response_normalization},
    {"LayerNormalization", 1, 2, 3, layer_normalization,
     .check = dn_check_type_attributes}, // onnxruntime had it before opset 17
    {"LpNormalization", 1, 1, 1, lp_normalization},
    {"MeanVarianceNormalization", 1, 1, 1, mean_variance_normalization},
    {"RMSNormalization", 23, 2, 2, rms_normalization, .check = dn_check_type_attributes},
    {"SimplifiedLayerNormalization", 1, 2, 2, rms_normalization, .check = dn_check_type_attributes},
    {0},
};
