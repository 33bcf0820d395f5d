// Windows that are quicker in another form. Each rewrite adds the same terms, and multiplies nothing by
// padding that the original did not.
#include "graph/formulas.h"
#include "graph/optimize.h"

// A pass over an image costs about as much as this many taps.
enum { TAPS_A_PASS = 6 };

// Finding a transposed convolution's taps costs about this many products for each phase of its stride.
enum { PRODUCTS_A_PHASE = 64, FEW_FILTERS = 8 };

// ---- Pools

static bool covers_image(dn_value pool) {
    const dn_window *w = &pool->pool.window;
    for (int i = 0; i < w->rank; i++) {
        bool sees_all = w->dilation[i] == 1 && w->pad[i] >= 0 && dn_dim_is(dn_size(pool, 2 + i), 1) &&
                        !dn_dim_less(dn_fixed(w->size[i] - w->pad[i]), dn_size(pool->inputs[0], 2 + i));
        if (!sees_all) return false;
    }
    return true;
}

// Counts the taps for each output. A pass along one axis still has every position of the later ones.
static bool is_quicker_by_axis(const dn_window *w) {
    double whole = 1, by_axis = 0;
    for (int i = 0; i < w->rank; i++) {
        whole *= w->size[i];
        by_axis = by_axis * w->stride[i] + w->size[i] + TAPS_A_PASS;
    }
    return 2 * by_axis < whole;
}

// A maximum or a sum over a box is one along each of its axes in turn.
static dn_value pool_by_axis(dn_value pool) {
    const dn_window *w = &pool->pool.window;
    dn_value x = pool->inputs[0];
    for (int axis = 0; axis < w->rank; axis++) {
        dn_window line = *w;
        for (int i = 0; i < w->rank; i++)
            if (i != axis) line.size[i] = line.stride[i] = line.dilation[i] = 1, line.pad[i] = 0;
        x = dn_pool(pool->pool.op, x, &line,
                    dn_shape_with(dn_spatial_shape(x), axis, dn_size(pool, 2 + axis)));
    }
    return x;
}

static dn_value rewrite_pool(dn_value pool) {
    if (pool->pool.window.transposed) return pool;
    if (covers_image(pool))
        return dn_reduce(pool->pool.op, pool->inputs[0], dn_axes_between(2, dn_rank(pool)));
    return is_quicker_by_axis(&pool->pool.window) ? pool_by_axis(pool) : pool;
}

// ---- Transposed convolutions, as sub-pixel convolutions
//
// With stride s and q * s taps, output j * s + r is the sum over t < q of x[j - t] * w[t * s + r]. So each
// phase r is a plain convolution of q taps, the phases are so many more filters, and a depth-to-space
// follows.

static bool is_quicker_by_phase(dn_value conv) {
    const dn_window *w = &conv->conv.window;
    int64_t phases = 1;
    for (int i = 0; i < w->rank; i++) {
        if (w->size[i] % w->stride[i] || w->dilation[i] != 1 || w->pad[i] < 0) return false;
        phases *= w->stride[i];
    }
    dn_dim filters = dn_size(conv->inputs[1], 1), products = dn_dim_mul(filters, dn_size(conv->inputs[1], 2));
    return phases > 1 && (dn_dim_less(filters, dn_fixed(FEW_FILTERS)) ||
                          dn_dim_less(products, dn_fixed(phases * PRODUCTS_A_PHASE)));
}

// [groups, M, C, taps...] as [groups, phases * M, C, q...]
static dn_value filters_by_phase(dn_value weights, const dn_window *w) {
    for (int i = w->rank - 1; i >= 0; i--) {
        dn_shape parts = DN_SHAPE(dn_fixed(w->size[i] / w->stride[i]), dn_fixed(w->stride[i]));
        int axis = dn_rank(weights) - w->rank + i;
        weights = dn_move_axis(dn_reverse(dn_unflatten(weights, axis, parts), axis), axis + 1, 1);
    }
    return dn_flatten(weights, 1, 2 + w->rank);
}

// [N, groups * phases * M, j...] as [N, groups * M, j * s...], with the channels last in memory.
static dn_value depth_to_space(dn_value y, dn_dim groups, dn_dim filters, const dn_window *w) {
    int rank = w->rank;
    dn_shape depth = DN_SHAPE(groups), joined = DN_SHAPE(dn_size(y, 0));
    for (int i = 0; i < rank; i++) {
        dn_shape_append(&depth, dn_fixed(w->stride[i]));
        dn_shape_append(&joined, dn_dim_times(dn_size(y, 2 + i), w->stride[i]));
    }
    dn_shape_append(&depth, filters);
    dn_shape_append(&joined, dn_dim_mul(groups, filters));
    y = dn_unflatten(dn_move_axis(y, 1, rank + 1), rank + 1, depth); // [N, j..., groups, s..., M]
    for (int i = 0; i < rank; i++) y = dn_move_axis(y, rank + 2 + i, 2 + 2 * i);
    return dn_move_axis(dn_reshape(y, joined), rank + 1, 1);
}

static dn_value convolve_by_phase(dn_value conv) {
    const dn_window *w = &conv->conv.window;
    dn_window plain = {.rank = w->rank};
    dn_shape cells = {0};
    for (int i = 0; i < w->rank; i++) {
        int32_t s = w->stride[i], q = w->size[i] / s;
        plain.size[i] = q, plain.stride[i] = plain.dilation[i] = 1, plain.pad[i] = q - 1 - w->pad[i] / s;
        dn_shape_append(&cells, dn_dim_div_up(dn_dim_plus(dn_size(conv, 2 + i), w->pad[i] % s), dn_fixed(s)));
    }
    dn_value weights = conv->inputs[1];
    dn_value y = dn_conv(conv->inputs[0], filters_by_phase(weights, w), &plain, cells);
    y = depth_to_space(y, dn_size(weights, 0), dn_size(weights, 1), w);
    for (int i = 0; i < w->rank; i++)
        y = dn_narrow(y, 2 + i, dn_fixed(w->pad[i] % w->stride[i]), dn_size(conv, 2 + i));
    return y;
}

static dn_value rewrite(dn_value node) {
    if (node->kind == DN_POOL) return rewrite_pool(node);
    bool is_transposed =
        node->kind == DN_CONV && node->conv.window.transposed && !node->conv.quantization.format;
    return is_transposed && is_quicker_by_phase(node) ? convolve_by_phase(node) : node;
}

bool dn_rewrite_windows(dn_graph *graph, int count, const dn_value *roots) {
    dn_node_list nodes;
    if (!dn_collect(graph, &graph->arena, count, roots, &nodes)) return false;
    for (int i = 0; i < nodes.count && !dn_failed(graph->error); i++) {
        graph->source = nodes.items[i]->source;
        dn_replace(nodes.items[i], rewrite(nodes.items[i]));
    }
    return !dn_failed(graph->error);
}
