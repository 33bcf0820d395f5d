// The rules of matmul, convolution and pooling.
#include "grad/rules.h"

// The same blocks, read the other way, so they are never expanded.
static dn_value block_matmul_rule(dn_value y, dn_value g, int i) {
    assert(i == 0); // see dn_block_matmul
    dn_value inputs[4] = {g};
    for (int k = 1; k < y->input_count; k++) inputs[k] = y->inputs[k];
    dn_node back = {DN_MATMUL, y->type, y->inputs[i]->shape, y->input_count, inputs, .matmul = y->matmul};
    back.matmul.quantization.transposed = !y->matmul.quantization.transposed;
    return dn_add_node(y->graph, &back);
}

dn_value dn_matmul_rule(dn_value y, dn_value g, int i) {
    if (y->matmul.quantization.format == DN_QUANT_BLOCKS) return block_matmul_rule(y, g, i);
    dn_value a = y->inputs[0], b = y->inputs[1], shared = dn_unexpanded(b);
    if (i == 0) return dn_matmul(g, dn_transpose(b));

    // Weights that the whole batch shares take it as part of one long product.
    int rows = dn_rank(y) - 2;
    dn_axes batch = dn_axes_between(0, rows) & ~dn_shape_unit_axes(&b->shape);
    if (dn_repeated_axes(b) != batch) return dn_matmul(dn_transpose(a), g);
    return dn_reshape(dn_matmul(dn_transpose(dn_flatten(a, 0, rows + 1)), dn_flatten(g, 0, rows + 1)),
                      shared->shape);
}

// Sends g back through the window of y. With no stride that is a plain convolution with mirrored weights,
// which has the fastest kernels.
static dn_value convolve_back(dn_value y, dn_value g, dn_value weights) {
    dn_window window = y->conv.window;
    bool mirrors = !window.transposed;
    for (int i = 0; i < window.rank; i++) mirrors &= window.stride[i] == 1;
    window.transposed = !window.transposed && !mirrors;
    for (int i = 0; mirrors && i < window.rank; i++) {
        weights = dn_reverse(weights, 3 + i);
        window.pad[i] = window.dilation[i] * (window.size[i] - 1) - window.pad[i];
    }
    return dn_conv(g, dn_move_axis(weights, 1, 2), &window, dn_spatial_shape(y->inputs[0]));
}

dn_value dn_conv_rule(dn_value y, dn_value g, int i) {
    dn_value x = y->inputs[0], weights = y->inputs[1];
    if (i == 0) return convolve_back(y, g, weights);
    const dn_window *window = &y->conv.window;
    dn_dim groups = dn_size(weights, 0);
    if (!window->transposed) return dn_weight_gradient(x, g, window, groups);
    return dn_move_axis(dn_weight_gradient(g, x, window, groups), 1, 2);
}

static bool is_tiling(dn_value y) {
    const dn_window *w = &y->pool.window;
    for (int i = 0; i < w->rank; i++)
        if (w->size[i] != w->stride[i] || w->dilation[i] != 1 || w->pad[i] || w->transposed ||
            dn_dim_less(dn_size(y->inputs[0], i + 2), dn_dim_times(dn_size(y, i + 2), w->size[i])))
            return false;
    return true;
}

// Windows that tile the input are axes of a view, [N, rows, taps, columns, taps, C], so nothing is scattered.
// The channels go last, as they lie in memory.
static dn_value tiled_max_rule(dn_value y, dn_value g) {
    const dn_window *w = &y->pool.window;
    int last = dn_rank(y) - 1;
    dn_value x = dn_move_axis(y->inputs[0], 1, last);
    dn_shape tiles = DN_SHAPE(dn_size(y, 0));
    dn_axes taps = 0;
    for (int i = 0; i < w->rank; i++) {
        x = dn_narrow(x, i + 1, dn_fixed(0), dn_dim_times(dn_size(y, i + 2), w->size[i]));
        tiles = dn_shape_join(tiles, DN_SHAPE(dn_size(y, i + 2), dn_fixed(w->size[i])));
        taps |= dn_axis_bit(tiles.rank - 1);
    }
    dn_shape_append(&tiles, dn_size(y, 1));
    dn_shape one_tile = tiles;
    for (int axis = 0; axis < tiles.rank; axis++)
        if (!dn_has_axis(taps, axis)) one_tile.dims[axis] = dn_fixed(1);

    dn_value tap = dn_cast(dn_reshape(dn_iota(y->graph, dn_shape_count(&one_tile)), one_tile), DN_FLOAT32);
    dn_value wins = dn_equal(dn_reshape(x, tiles), dn_unsqueeze(dn_move_axis(y, 1, last), taps));
    dn_value first = dn_reduce(DN_MIN, dn_where(wins, tap, dn_like(tap, INT32_MAX)), taps);
    g = dn_only_if(dn_equal(tap, first), dn_unsqueeze(dn_move_axis(g, 1, last), taps));
    g = dn_move_axis(dn_reshape(g, x->shape), last, 1);
    for (int axis = 2; axis <= last; axis++)
        g = dn_pad(g, axis, dn_fixed(0), dn_dim_sub(dn_size(y->inputs[0], axis), dn_size(g, axis)),
                   dn_like(g, 0));
    return g;
}

static dn_value scattered_max_rule(dn_value y, dn_value g) {
    dn_value x = y->inputs[0];
    const dn_window *window = &y->pool.window;
    dn_shape image = dn_spatial_shape(x), output = dn_spatial_shape(y);
    dn_dim pixels = dn_shape_count(&image);
    dn_value outside = dn_from_dim(y->graph, DN_INT32, pixels);
    dn_value numbers = dn_reshape(dn_iota(y->graph, pixels), dn_shape_join(dn_shape_ones(2), image));
    dn_value wins = dn_equal(dn_patches(x, window, output, dn_like(x, 0)), dn_unsqueeze(y, dn_axis_bit(2)));
    dn_value first = dn_reduce(DN_MIN, dn_where(wins, dn_patches(numbers, window, output, outside), outside),
                               dn_axis_bit(2));
    first = dn_flatten(first, 2, dn_rank(first));
    g = dn_only_if(dn_less(first, outside), dn_flatten(g, 2, dn_rank(g)));
    dn_value sums = dn_zeros(g, dn_shape_with(g->shape, 2, pixels));
    return dn_reshape(dn_scatter(DN_ADD, sums, first, g, 2, DN_CLAMPED), x->shape);
}

// The first of equal maxima takes the gradient, as in PyTorch.
dn_value dn_pool_rule(dn_value y, dn_value g, int i) {
    (void)i;
    if (y->pool.op == DN_MAX) return is_tiling(y) ? tiled_max_rule(y, g) : scattered_max_rule(y, g);
    const dn_window *window = &y->pool.window;
    dn_shape filters = DN_SHAPE(dn_size(y, 1), dn_fixed(1), dn_fixed(1));
    for (int axis = 0; axis < window->rank; axis++) dn_shape_append(&filters, dn_fixed(window->size[axis]));
    return convolve_back(y, g, dn_expand(dn_like(g, 1), filters));
}
