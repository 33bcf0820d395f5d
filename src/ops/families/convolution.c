// Convolutions, and the operator that adds patches back into an image.
#include "graph/quants.h"
#include "ops/families/quantization.h"
#include "ops/families/window.h"
#include "ops/operands.h"

// w [groups * A, B, kernel...] as [groups, A, B, kernel...].
static dn_value grouped_weights(dn_op *op, dn_value w) {
    return dn_unflatten(w, 0, dn_in_groups(op, dn_size(w, 0), "group", 1));
}

// Reads the window, and gives the weights as the primitive takes them.
static dn_value read_filters(dn_op *op, dn_value x, dn_value w, bool transposed, dn_sliding *sliding) {
    dn_shape kernel = dn_spatial_shape(w), stated = dn_attr(op, "kernel_shape") ? dn_read_kernel(op) : kernel;
    dn_expect(op, dn_shapes_match(&kernel, &stated), "kernel_shape %s does not match the weights %s",
              dn_shape_text(&stated).text, dn_shape_text(&w->shape).text);
    if (!(transposed ? dn_read_transposed_window : dn_read_window)(op, dn_spatial_shape(x), kernel, sliding))
        return &op->g->poison;

    dn_value weights = grouped_weights(op, w);
    if (transposed) weights = dn_move_axis(weights, 1, 2);
    dn_dim channels = dn_dim_mul(dn_size(weights, 0), dn_size(weights, 2));
    dn_expect(op, dn_dim_equal(dn_size(x, 1), channels),
              "the weights %s need %lld channels, but the input is %s", dn_shape_text(&w->shape).text,
              (long long)dn_dim_now(channels), dn_shape_text(&x->shape).text);
    return weights;
}

dn_value dn_convolve_integers(dn_op *op, dn_value x, dn_value x_zero, dn_value w, dn_value w_zero,
                              dn_value bias) {
    dn_sliding sliding = {0};
    dn_value weights = read_filters(op, x, w, false, &sliding);
    if (w_zero)
        w_zero =
            dn_extend_rank(grouped_weights(op, dn_expand(w_zero, DN_SHAPE(dn_size(w, 0)))), dn_rank(weights));
    return dn_channel_biased(dn_integer_conv(x, x_zero, weights, w_zero, &sliding.window, sliding.output),
                             bias);
}

// The variant tells whether it is transposed.
static void conv(dn_op *op) {
    dn_quantity x, w;
    if (!op->variant && dn_find_quantity(op->in[0], -1, &x) && dn_find_quantity(op->in[1], 0, &w)) {
        dn_value y = dn_cast(dn_convolve_integers(op, x.quants, x.zero_point, w.quants, w.zero_point, NULL),
                             DN_FLOAT32);
        op->out[0] = dn_channel_biased(dn_mul(y, dn_per_channel(dn_mul(x.scale, w.scale), y)), op->in[2]);
        return;
    }
    dn_sliding sliding = {0};
    dn_value weights = read_filters(op, op->in[0], op->in[1], op->variant, &sliding);
    op->out[0] = dn_channel_biased(dn_conv(op->in[0], weights, &sliding.window, sliding.output), op->in[2]);
}

// Each element of the columns [N, C * taps, windows] is added to the pixel that its window's tap sees.
static void col2im(dn_op *op) {
    dn_value columns = op->in[0];
    dn_shape image = dn_shape_of_list(op, dn_read_dims(op, op->in[1]));
    dn_shape block = dn_shape_of_list(op, dn_read_dims(op, op->in[2]));
    dn_sliding sliding;
    if (!dn_expect_rank(op, "the input", columns, 3, 3) || !dn_read_window(op, image, block, &sliding))
        return;
    dn_dim taps = dn_fixed(sliding.taps), windows = dn_shape_count(&sliding.output);
    dn_shape planes = DN_SHAPE(dn_size(columns, 0), dn_dim_div(dn_size(columns, 1), taps));
    dn_shape expected = DN_SHAPE(planes.dims[0], dn_dim_mul(planes.dims[1], taps), windows);
    dn_expect(op, dn_shapes_match(&columns->shape, &expected),
              "the input %s is not %lld windows of %lld taps", dn_shape_text(&columns->shape).text,
              (long long)dn_dim_now(windows), (long long)sliding.taps);

    // Taps in the padding go to a spare pixel at the end.
    dn_dim pixels = dn_shape_count(&image);
    dn_value numbers = dn_reshape(dn_iota(op->g, pixels), dn_shape_join(dn_shape_ones(2), image));
    dn_value seen =
        dn_patches(numbers, &sliding.window, sliding.output, dn_from_dim(op->g, DN_INT32, pixels));
    dn_value updates =
        dn_reshape(dn_widen(columns), dn_shape_join(planes, DN_SHAPE(dn_dim_mul(taps, windows))));
    dn_value sums = dn_expand(dn_like(updates, 0), dn_shape_with(updates->shape, 2, dn_dim_plus(pixels, 1)));
    sums = dn_scatter(DN_ADD, sums, dn_flatten(seen, 2, dn_rank(seen)), updates, 2, DN_CLAMPED);
    dn_give(op, dn_unflatten(dn_narrow(sums, 2, dn_fixed(0), pixels), 2, image));
}

DN_FAMILY(convolution) = {
    {"Col2Im", 18, 3, 3, col2im},
    {"Conv", 1, 2, 3, conv, .check = dn_check_window},
    {"ConvTranspose", 1, 2, 3, conv, true, .check = dn_check_window},
    {0},
};
