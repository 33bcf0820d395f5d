// What older exporters wrote: operators that came into the standard later, or that left it, or never joined.
#include "ops/families/classical.h"
#include "ops/families/sampling.h"

static void as_standard(dn_op *op) {
    op->out[0] = dn_delegate(op, op->node->operator_name, op->input_count, op->in);
}

static void dynamic_slice(dn_op *op) {
    op->out[0] = dn_delegate(op, "Slice", op->input_count, op->in);
}

static void expand_dims(dn_op *op) {
    op->out[0] = dn_delegate(op, "Unsqueeze", 2, op->in);
}

static void range(dn_op *op) {
    const dn_value *in = op->in;
    op->out[0] = dn_delegate(op, "Range", 3, (dn_value[]){in[0], in[1], in[2] ? in[2] : dn_like(in[0], 1)});
}

// ---- The experimental operators of the first opsets

static void affine(dn_op *op) {
    op->out[0] = dn_plus(dn_times(op->in[0], dn_attr_real(op, "alpha", 1)), dn_attr_real(op, "beta", 0));
}

// Scale is this with no bias.
static void image_scaler(dn_op *op) {
    dn_elements bias = dn_attr_elements(op, "bias");
    dn_value scaled = dn_times(op->in[0], dn_attr_real(op, "scale", 1));
    op->out[0] = dn_channel_biased(scaled, bias.count ? dn_vector_of(op, bias) : NULL);
}

// alpha f(beta x). The variant tells whether f is tanh, and not softplus.
static void scaled_activation(dn_op *op) {
    dn_value x = dn_times(dn_widen(op->in[0]), dn_attr_real(op, "beta", 1));
    dn_give(op, dn_times(op->variant ? dn_unary(DN_TANH, x) : dn_softplus(x), dn_attr_real(op, "alpha", 1)));
}

// ---- From SciPy and TensorFlow

static int read_metric(dn_op *op) {
    return dn_attr_choice(op, "metric", "sqeuclidean euclidean");
}

static void distances(dn_op *op) {
    dn_expect_rank(op, "A", op->in[0], 2, 2);
    dn_expect_shape(op, "B", op->in[1], DN_SHAPE(dn_size(op->in[1], 0), dn_size(op->in[0], 1)));
    dn_value squares = dn_squared_distances(op->in[0], op->in[1]);
    op->out[0] = read_metric(op) ? dn_sqrt(squares) : squares;
}

static int takes_nearest(dn_op *op) {
    return dn_attr_choice(op, "mode", "bilinear nearest");
}

// Where the crops [boxes, 1, rows, columns] read the image along one axis. A single point is the box's
// centre.
static dn_value crop_positions(dn_value boxes, int axis, dn_dim count, dn_dim size) {
    dn_graph *g = boxes->graph;
    dn_value span = dn_from_dim(g, boxes->type, dn_dim_plus(size, -1));
    dn_value low = dn_extend_rank(dn_pick(boxes, 1, dn_fixed(axis)), 4),
             high = dn_extend_rank(dn_pick(boxes, 1, dn_fixed(axis + 2)), 4);
    if (!dn_dim_less(dn_fixed(1), count)) return dn_mul(dn_times(dn_add(low, high), 0.5), span);
    dn_value steps = dn_cast(dn_along_axis(dn_iota(g, count), 2 + axis, 4), boxes->type);
    dn_value last = dn_from_dim(g, boxes->type, dn_dim_plus(count, -1));
    dn_value inner = dn_add(dn_mul(low, span), dn_mul(steps, dn_div(dn_mul(dn_sub(high, low), span), last)));
    return dn_where(dn_equal(steps, last), dn_mul(high, span), inner);
}

static void crop_and_resize(dn_op *op) {
    dn_value x = dn_widen(op->in[0]), boxes = dn_cast(op->in[1], x->type),
             inside = dn_integer(op->g, DN_BOOL, 1);
    dn_shape crop = dn_shape_of_list(op, dn_read_dims(op, op->in[3]));
    dn_expect_rank(op, "X", x, 4, 4);
    dn_expect_count(op, "crop_size", crop.rank, 2);
    if (!dn_expect_shape(op, "rois", boxes, DN_SHAPE(dn_size(op->in[2], 0), dn_fixed(4))) || dn_op_failed(op))
        return;
    // The image's number is a third axis to sample, so that no image is copied for each box.
    dn_value images = dn_take(dn_iota(op->g, dn_size(x, 0)), op->in[2], 0, DN_CHECKED);
    dn_taps taps[3] = {{dn_size(x, 0), 1, {{dn_extend_rank(images, 4)}}}};
    for (int i = 0; i < 2; i++) {
        dn_dim size = dn_size(x, 2 + i);
        dn_value at = crop_positions(boxes, i, crop.dims[i], size);
        inside = dn_and(inside, dn_equal(at, dn_clamp(at, dn_like(at, 0),
                                                      dn_from_dim(op->g, at->type, dn_dim_plus(size, -1)))));
        taps[1 + i] = takes_nearest(op)
                          ? dn_taps_around(dn_floor(dn_plus(at, 0.5)), size, DN_NEAREST, DN_BORDER)
                          : dn_taps_around(at, size, DN_LINEAR, DN_BORDER);
    }
    dn_value pixels = dn_unsqueeze(dn_flatten(dn_move_axis(x, 1, 0), 1, 4), dn_axis_bit(0) | dn_axis_bit(2));
    dn_value y = dn_sample(DN_ADD, pixels, 3, 3, taps);
    dn_give(op, dn_where(inside, y, dn_like(y, dn_attr_real(op, "extrapolation_value", 0))));
}

DN_FAMILY(legacy) = {
    {"Affine", 1, 1, 1, affine},
    {"DynamicSlice", 1, 3, 4, dynamic_slice},
    {"ImageScaler", 1, 1, 1, image_scaler},
    {"ParametricSoftplus", 1, 1, 1, scaled_activation},
    {"Scale", 1, 1, 1, image_scaler},
    {"ScaledTanh", 1, 1, 1, scaled_activation, true},
    {"com.microsoft.CDist", 1, 2, 2, distances, .check = read_metric},
    {"com.microsoft.CropAndResize", 1, 4, 4, crop_and_resize, .check = takes_nearest},
    {"com.microsoft.ExpandDims", 1, 2, 2, expand_dims},
    {"com.microsoft.GatherND", 1, 2, 2, as_standard},
    {"com.microsoft.GridSample", 1, 2, 2, as_standard},
    {"com.microsoft.Pad", 1, 2, 3, as_standard},
    {"com.microsoft.Range", 1, 2, 3, range},
    {"com.microsoft.Trilu", 1, 1, 2, as_standard},
    {0},
};
