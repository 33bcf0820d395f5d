// Operators that sample an image at positions given as data.
#include "ops/families/sampling.h"
#include "ops/families/window.h"

enum { MANY_CHANNELS = 16 };

static int read_padding_mode(dn_op *op) {
    return dn_attr_choice(op, "padding_mode", "zeros border reflection");
}

static void grid_sample(dn_op *op) {
    dn_value x = op->in[0], grid = op->in[1];
    int rank = dn_rank(x) - 2;
    if (!dn_expect_rank(op, "X", x, 3, DN_MAX_RANK) ||
        !dn_support(op, rank <= 3, "sampling in %d dimensions is not supported", rank) ||
        !dn_expect(op,
                   dn_rank(grid) == rank + 2 && dn_dim_equal(dn_size(grid, -1), dn_fixed(rank)) &&
                       dn_dim_equal(dn_size(grid, 0), dn_size(x, 0)),
                   "a grid of shape %s does not fit X of shape %s", dn_shape_text(&grid->shape).text,
                   dn_shape_text(&x->shape).text))
        return;
    dn_interpolation kind = dn_attr_interpolation(op, "linear");
    bool corners = dn_attr_int(op, "align_corners", 0);
    dn_outside outside = (dn_outside)read_padding_mode(op);
    if (outside == DN_MIRROR_AT_EDGE && corners) outside = DN_MIRROR_AT_CENTRE;

    dn_value data = dn_flatten(kind == DN_NEAREST ? x : dn_as_real(x), 2, rank + 2);
    // Many channels are put last, so that each tap moves a run of them. The points have an axis of 1 there.
    int channel_axis = dn_dim_less(dn_size(x, 1), dn_fixed(MANY_CHANNELS)) ? 1 : 2;
    if (channel_axis == 2) data = dn_in_row_major(dn_transpose(data));
    dn_value points = dn_unsqueeze(dn_flatten(grid, 1, rank + 1), dn_axis_bit(channel_axis));
    points = kind == DN_NEAREST ? dn_widen(points) : dn_cast(points, data->type);
    dn_taps taps[3];
    for (int i = 0; i < rank; i++) {
        dn_dim size = dn_size(x, 2 + i);
        dn_value span = dn_from_dim(op->g, points->type, dn_dim_plus(size, -corners));
        dn_value twice = dn_mul(dn_plus(dn_pick(points, 3, dn_fixed(rank - 1 - i)), 1), span);
        taps[i] = dn_taps_around(dn_times(dn_plus(twice, corners - 1), 0.5), size, kind, outside);
    }
    dn_value y = dn_move_axis(dn_sample(DN_ADD, data, 3 - channel_axis, rank, taps), channel_axis, 1);
    y = dn_unflatten(y, 2, dn_shape_part(grid->shape, 1, rank + 1));
    op->out[0] = dn_round_to(y, x->type);
}

static void affine_grid(dn_op *op) {
    dn_value theta = dn_widen(op->in[0]);
    dn_shape image = dn_shape_of_list(op, dn_read_dims(op, op->in[1]));
    int rank = image.rank - 2;
    if (!dn_expect(op, rank == 2 || rank == 3, "size has %d elements, not 4 or 5", image.rank) ||
        !dn_expect_shape(op, "theta", theta, DN_SHAPE(image.dims[0], dn_fixed(rank), dn_fixed(rank + 1))))
        return;
    bool corners = dn_attr_int(op, "align_corners", 0);
    dn_shape shape = dn_shape_without(image, dn_axis_bit(1));
    dn_shape_append(&shape, dn_fixed(rank));

    theta = dn_unsqueeze(theta, dn_axes_between(1, rank + 1));
    dn_value grid = dn_pick(theta, rank + 2, dn_fixed(rank));
    for (int axis = 1; axis <= rank; axis++) {
        dn_dim size = shape.dims[axis], span = dn_dim_max(dn_dim_plus(size, -corners), dn_fixed(1));
        dn_value twice = dn_times(dn_cast(dn_coordinate(op->g, shape, axis), theta->type), 2);
        dn_value centred = dn_sub(twice, dn_from_dim(op->g, theta->type, dn_dim_plus(size, -1)));
        dn_value unit = dn_div(centred, dn_from_dim(op->g, theta->type, span));
        grid = dn_add(grid, dn_mul(unit, dn_pick(theta, rank + 2, dn_fixed(rank - axis))));
    }
    dn_give(op, grid);
}

// Where each tap of each window falls along one axis before it is displaced, as [taps, windows].
static dn_value regular_positions(dn_graph *g, const dn_sliding *sliding, dn_shape kernel, int axis) {
    const dn_window *w = &sliding->window;
    dn_value tap = dn_ravel(dn_expand(dn_coordinate(g, kernel, axis), kernel));
    dn_value window = dn_ravel(dn_expand(dn_coordinate(g, sliding->output, axis), sliding->output));
    return dn_add(dn_along_axis(dn_times(tap, w->dilation[axis]), 0, 2),
                  dn_plus(dn_times(window, w->stride[axis]), -w->pad[axis]));
}

// Samples what every tap sees, then multiplies by the weights as matrices.
static void deform_conv(dn_op *op) {
    dn_value x = dn_widen(op->in[0]), w = dn_widen(op->in[1]), offsets = op->in[2], bias = op->in[3],
             mask = op->in[4];
    dn_shape kernel = dn_spatial_shape(w);
    dn_sliding sliding;
    if (!dn_read_window(op, dn_spatial_shape(x), kernel, &sliding)) return;
    int rank = kernel.rank;
    dn_shape sets = dn_in_groups(op, dn_size(x, 1), "offset_group", 1),
             groups = dn_in_groups(op, dn_size(x, 1), "group", 1);
    dn_dim batch = dn_size(x, 0), taps = dn_fixed(sliding.taps), windows = dn_shape_count(&sliding.output);
    dn_shape samples = dn_shape_join(DN_SHAPE(batch, dn_dim_mul(sets.dims[0], taps)), sliding.output);
    dn_expect_shape(op, "W", w, dn_shape_with(w->shape, 1, groups.dims[1]));
    dn_expect_shape(op, "offset", offsets, dn_shape_with(samples, 1, dn_dim_times(samples.dims[1], rank)));
    dn_expect_shape(op, "mask", mask, samples);
    if (dn_op_failed(op)) return;

    samples = DN_SHAPE(batch, sets.dims[0], dn_fixed(1), dn_dim_mul(taps, windows));
    offsets = dn_reshape(dn_widen(offsets), DN_SHAPE(batch, sets.dims[0], taps, dn_fixed(rank), windows));
    dn_taps around[DN_MAX_WINDOW_RANK];
    for (int i = 0; i < rank; i++) {
        dn_value regular = dn_cast(regular_positions(op->g, &sliding, kernel, i), x->type);
        dn_value position = dn_reshape(dn_add(regular, dn_pick(offsets, 3, dn_fixed(i))), samples);
        around[i] = dn_taps_around(position, dn_size(x, 2 + i), DN_LINEAR, DN_ZEROS);
    }
    dn_value seen = dn_sample(DN_ADD, dn_unflatten(dn_flatten(x, 2, rank + 2), 1, sets), 3, rank, around);
    if (mask) seen = dn_mul(seen, dn_reshape(dn_widen(mask), samples));

    seen = dn_reshape(seen, DN_SHAPE(batch, groups.dims[0], dn_dim_mul(groups.dims[1], taps), windows));
    dn_value y = dn_matmul(
        dn_unflatten(dn_flatten(w, 1, rank + 2), 0, dn_in_groups(op, dn_size(w, 0), "group", 1)), seen);
    y = dn_reshape(y, dn_shape_join(DN_SHAPE(batch, dn_size(w, 0)), sliding.output));
    dn_give(op, dn_channel_biased(y, bias));
}

static int check_grid_sample(dn_op *op) {
    dn_attr_interpolation(op, "linear");
    return read_padding_mode(op);
}

DN_FAMILY(warp) = {
    {"AffineGrid", 20, 2, 2, affine_grid},
    {"DeformConv", 19, 3, 5, deform_conv, .check = dn_check_window},
    {"GridSample", 16, 2, 2, grid_sample, .check = check_grid_sample},
    {0},
};
