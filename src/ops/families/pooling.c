// Pools over windows and over whole images.
#include "ops/families/window.h"
#include "ops/operands.h"

static bool read_pool(dn_op *op, dn_sliding *sliding) {
    return dn_read_window(op, dn_spatial_shape(op->in[0]), dn_read_kernel(op), sliding);
}

static dn_shape one_plane(dn_shape spatial) {
    return dn_shape_join(dn_shape_ones(2), spatial);
}

// Where each maximum of `y` first occurs in its window, counted through the whole of x.
static dn_value positions_of_maxima(dn_op *op, dn_value x, dn_value y, const dn_sliding *sliding) {
    dn_graph *g = op->g;
    dn_shape image = dn_spatial_shape(x);
    dn_dim pixels = dn_shape_count(&image);
    dn_value numbers = dn_iota(g, pixels), nowhere = dn_like(numbers, INT32_MAX);
    dn_value seen = dn_patches(x, &sliding->window, sliding->output, dn_like(x, 0));
    dn_value places =
        dn_patches(dn_reshape(numbers, one_plane(image)), &sliding->window, sliding->output, nowhere);
    dn_value wins = dn_or(dn_equal(seen, dn_unsqueeze(y, dn_axis_bit(2))), dn_unary(DN_IS_NAN, seen));
    dn_value first =
        dn_squeeze(dn_reduce(DN_MIN, dn_where(wins, places, nowhere), dn_axis_bit(2)), dn_axis_bit(2));

    if (dn_attr_int(op, "storage_order", 0)) {
        dn_value column_major = dn_like(numbers, 0);
        for (int i = 0; i < image.rank; i++) {
            dn_value stride = dn_from_dim(g, DN_INT32, dn_shape_product(&image, 0, i));
            column_major = dn_add(column_major, dn_mul(dn_coordinate(g, image, i), stride));
        }
        first = dn_take(dn_reshape(column_major, numbers->shape), first, 0, DN_CLAMPED);
    }
    dn_shape planes = dn_shape_part(x->shape, 0, 2);
    dn_value plane = dn_extend_rank(dn_reshape(dn_iota(g, dn_shape_count(&planes)), planes), dn_rank(x));
    return dn_add(dn_mul(dn_cast(plane, DN_INT64), dn_from_dim(g, DN_INT64, pixels)),
                  dn_cast(first, DN_INT64));
}

static void max_pool(dn_op *op) {
    dn_sliding sliding;
    if (!read_pool(op, &sliding)) return;
    op->out[0] = dn_pool(DN_MAX, op->in[0], &sliding.window, sliding.output);
    if (dn_wants_output(op, 1)) op->out[1] = positions_of_maxima(op, op->in[0], op->out[0], &sliding);
}

// How many elements each window averages. What a window sees past the padding never counts.
static dn_value window_counts(dn_op *op, dn_value x, dn_sliding sliding) {
    dn_shape counted = dn_spatial_shape(x);
    if (dn_attr_int(op, "count_include_pad", 0)) {
        counted = sliding.padded;
        for (int i = 0; i < counted.rank; i++) sliding.window.pad[i] = 0;
    }
    if (!sliding.may_overhang && dn_shapes_match(&counted, &sliding.padded))
        return dn_like(x, (double)sliding.taps);
    dn_value one = dn_like(x, 1);
    return dn_max(dn_pool(DN_ADD, dn_expand(one, one_plane(counted)), &sliding.window, sliding.output), one);
}

static void average_pool(dn_op *op) {
    dn_sliding sliding;
    if (!read_pool(op, &sliding)) return;
    dn_value x = dn_widen(op->in[0]);
    dn_give(op, dn_div(dn_pool(DN_ADD, x, &sliding.window, sliding.output), window_counts(op, x, sliding)));
}

// A float at opset 1, and an integer since.
static double norm_order(dn_op *op) {
    double p = dn_attr_real(op, "p", 2);
    dn_expect(op, p > 0, "p must be positive");
    return p;
}

static dn_value powers(dn_op *op) {
    return dn_power(dn_abs(dn_widen(op->in[0])), norm_order(op));
}

static void give_root(dn_op *op, dn_value sums) {
    double p = norm_order(op);
    if (!dn_op_failed(op)) dn_give(op, p == 2 ? dn_sqrt(sums) : dn_power(sums, 1 / p));
}

static void lp_pool(dn_op *op) {
    dn_sliding sliding;
    if (read_pool(op, &sliding)) give_root(op, dn_pool(DN_ADD, powers(op), &sliding.window, sliding.output));
}

static dn_axes spatial_axes(dn_op *op) {
    dn_expect_rank(op, "the input", op->in[0], 2, DN_MAX_RANK);
    return dn_axes_between(2, dn_rank(op->in[0]));
}

static void global_max_pool(dn_op *op) {
    op->out[0] = dn_reduce(DN_MAX, op->in[0], spatial_axes(op));
}

static void global_average_pool(dn_op *op) {
    dn_give(op, dn_mean(dn_widen(op->in[0]), spatial_axes(op)));
}

static void global_lp_pool(dn_op *op) {
    give_root(op, dn_sum(powers(op), spatial_axes(op)));
}

// The indices count through the whole output, as MaxPool's do through its input.
static void max_unpool(dn_op *op) {
    dn_value x = op->in[0], indices = op->in[1];
    dn_sliding sliding;
    if (!dn_read_transposed_window(op, dn_spatial_shape(x), dn_read_kernel(op), &sliding)) return;
    dn_expect_shape(op, "I", indices, x->shape);
    dn_shape shape = op->in[2] ? dn_shape_of_list(op, dn_read_dims(op, op->in[2]))
                               : dn_shape_join(dn_shape_part(x->shape, 0, 2), sliding.output);
    dn_value zeros = dn_expand(dn_like(x, 0), DN_SHAPE(dn_shape_count(&shape)));
    dn_value y = dn_scatter(DN_REPLACE, zeros, dn_ravel(indices), dn_ravel(x), 0, DN_CHECKED);
    op->out[0] = dn_reshape(y, shape);
}

DN_FAMILY(pooling) = {
    {"AveragePool", 1, 1, 1, average_pool, .check = dn_check_window},
    {"GlobalAveragePool", 1, 1, 1, global_average_pool},
    {"GlobalLpPool", 1, 1, 1, global_lp_pool},
    {"GlobalMaxPool", 1, 1, 1, global_max_pool},
    {"LpPool", 1, 1, 1, lp_pool, .check = dn_check_window},
    {"MaxPool", 1, 1, 1, max_pool, .check = dn_check_window},
    {"MaxUnpool", 9, 2, 3, max_unpool, .check = dn_check_window},
    {0},
};
