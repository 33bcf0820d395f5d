// Matmul, convolution and pooling, and the formulas that stand in for them on types with no tuned kernel.
#include "graph/formulas.h"

// Small enough that no position worked out from a window leaves int32.
enum { WINDOW_LIMIT = 1 << 29 };

dn_value dn_matmul(dn_value a, dn_value b) {
    dn_graph *g = a->graph;
    dn_shape batch = dn_shape_part(a->shape, 0, dn_rank(a) - 2),
             other = dn_shape_part(b->shape, 0, dn_rank(b) - 2);
    if (a->type != b->type)
        return dn_reject(g, "cannot multiply %s by %s", dn_type_name(a->type), dn_type_name(b->type));
    if (dn_rank(a) < 2 || dn_rank(b) < 2 || !dn_dim_match(dn_size(a, -1), dn_size(b, -2)) ||
        !dn_shape_broadcast(&batch, &other, &batch))
        return dn_reject(g, "cannot multiply %s by %s", dn_shape_text(&a->shape).text,
                         dn_shape_text(&b->shape).text);

    dn_dim rows = dn_size(a, -2), depth = dn_size(b, -2), columns = dn_size(b, -1);
    dn_value inputs[] = {dn_expand(a, dn_shape_join(batch, DN_SHAPE(rows, depth))),
                         dn_expand(b, dn_shape_join(batch, DN_SHAPE(depth, columns)))};
    dn_shape shape = dn_shape_join(batch, DN_SHAPE(rows, columns));
    bool is_wide = a->type == DN_INT32 || a->type == DN_INT64 || a->type == DN_FLOAT64;
    if ((dn_is_float32_or_half(a->type) || (is_wide && g->multiplies_wide_types)) && !dn_dim_is(depth, 0))
        return dn_add_node(g, &(dn_node){DN_MATMUL, a->type, shape, 2, inputs, .matmul = {{DN_QUANT_NONE}}});

    dn_value products = dn_mul(dn_unsqueeze(inputs[0], dn_axis_bit(batch.rank + 2)), // [..., M, K, N]
                               dn_unsqueeze(inputs[1], dn_axis_bit(batch.rank)));
    return dn_reshape(dn_sum(products, dn_axis_bit(batch.rank + 1)), shape);
}

// Gives the window with its unused entries cleared, so that equal ones compare equal.
static bool check_window(dn_value x, const dn_window *given, const dn_shape *output, dn_window *window) {
    dn_graph *g = x->graph;
    *window = (dn_window){.rank = given->rank, .transposed = given->transposed != 0};
    if (given->rank < 1 || given->rank > DN_MAX_WINDOW_RANK || dn_rank(x) != given->rank + 2 ||
        output->rank != given->rank) {
        dn_reject(g, "a window of rank %d does not fit %s", given->rank, dn_shape_text(&x->shape).text);
        return false;
    }
    int64_t taps = 1;
    for (int i = 0; i < given->rank; i++) {
        int64_t size = window->size[i] = given->size[i], stride = window->stride[i] = given->stride[i];
        int64_t dilation = window->dilation[i] = given->dilation[i], pad = window->pad[i] = given->pad[i];
        if (size < 1 || stride < 1 || dilation < 1) {
            dn_reject(g, "a window's size, stride and dilation must be positive");
            return false;
        }
        taps = dn_size_product(taps, size);
        dn_dim strided = given->transposed ? x->shape.dims[i + 2] : output->dims[i];
        if (taps > WINDOW_LIMIT || size * dilation > WINDOW_LIMIT || pad > WINDOW_LIMIT ||
            pad < -WINDOW_LIMIT || dn_dim_less(dn_fixed(WINDOW_LIMIT), output->dims[i]) ||
            dn_dim_less(dn_fixed(WINDOW_LIMIT / stride + 1), strided))
            return dn_fail(g->error, DN_UNSUPPORTED, "the window is too large");
    }
    return !dn_failed(g->error);
}

dn_value dn_patches(dn_value x, const dn_window *given, dn_shape output, dn_value fill) {
    dn_graph *g = x->graph;
    dn_window w;
    if (!check_window(x, given, &output, &w)) return &g->poison;
    dn_shape grid = {0}; // [taps..., output...]
    for (int i = 0; i < w.rank; i++) dn_shape_append(&grid, dn_fixed(w.size[i]));
    grid = dn_shape_join(grid, output);

    dn_value index = dn_integer(g, DN_INT32, 0), inside = dn_integer(g, DN_BOOL, 1);
    for (int i = 0; i < w.rank; i++) {
        dn_value at = dn_coordinate(g, grid, w.rank + i),
                 size = dn_from_dim(g, DN_INT32, x->shape.dims[i + 2]);
        dn_value tap = dn_plus(dn_times(dn_coordinate(g, grid, i), w.dilation[i]), -w.pad[i]), position;
        if (w.transposed) {
            position = dn_div(dn_sub(at, tap), dn_like(at, w.stride[i]));
            inside = dn_and(inside, dn_equal(dn_add(dn_times(position, w.stride[i]), tap), at));
        } else {
            position = dn_add(dn_times(at, w.stride[i]), tap);
        }
        inside = dn_and(inside, dn_and(dn_less_equal(dn_like(at, 0), position), dn_less(position, size)));
        index = dn_add(dn_mul(index, size), position);
    }
    index = dn_flatten(index, 0, w.rank);
    if (x->kind == DN_EMPTY)
        return dn_expand(fill, dn_shape_join(dn_shape_part(x->shape, 0, 2), index->shape));
    return dn_where(dn_flatten(inside, 0, w.rank),
                    dn_take(dn_flatten(x, 2, dn_rank(x)), index, 2, DN_CLAMPED), fill);
}

dn_value dn_conv(dn_value x, dn_value weights, const dn_window *window, dn_shape output) {
    dn_graph *g = x->graph;
    dn_node node = {DN_CONV, x->type, .input_count = 2, (dn_value[]){x, weights}, .conv = {{0}}};
    if (!check_window(x, window, &output, &node.conv.window)) return &g->poison;
    if (x->type != weights->type)
        return dn_reject(g, "cannot convolve %s with %s", dn_type_name(x->type), dn_type_name(weights->type));
    dn_dim batch = dn_size(x, 0), groups = dn_size(weights, 0);
    bool fits = dn_rank(weights) == dn_rank(x) + 1 &&
                dn_dim_match(dn_size(x, 1), dn_dim_mul(groups, dn_size(weights, 2)));
    for (int i = 0; fits && i < window->rank; i++)
        fits = dn_dim_match(dn_size(weights, i + 3), dn_fixed(window->size[i]));
    if (!fits)
        return dn_reject(g, "cannot convolve %s with %lld group(s) of filters %s",
                         dn_shape_text(&x->shape).text, (long long)dn_dim_now(groups),
                         dn_shape_text(&dn_pick(weights, 0, dn_fixed(0))->shape).text);

    node.shape = dn_shape_join(DN_SHAPE(batch, dn_dim_mul(groups, dn_size(weights, 1))), output);
    if (dn_is_float32_or_half(x->type) && x->kind != DN_EMPTY) return dn_add_node(g, &node);

    dn_value filters = dn_flatten(weights, 2, dn_rank(weights)); // [groups, M, C * taps]
    dn_value patches = dn_reshape(dn_patches(x, window, output, dn_like(x, 0)),
                                  DN_SHAPE(batch, groups, dn_size(filters, 2), dn_shape_count(&output)));
    return dn_reshape(dn_matmul(filters, patches), node.shape);
}

// It is a long sum into few results, so the pixels are cut into parts that can run side by side. The cut
// depends on the shapes alone, so that the rounding does not change with the count of threads.
dn_value dn_weight_gradient(dn_value x, dn_value g, const dn_window *window, dn_dim groups) {
    enum { PARTIAL_SUMS = 1 << 20, MIN_PIXELS = 128, MAX_PARTS = 512 };
    dn_node node = {DN_WEIGHT_GRADIENT, x->type, .input_count = 2, (dn_value[]){x, g},
                    .weight_gradient = {*window}};
    node.weight_gradient.window.transposed = false;
    dn_shape taps = {0};
    for (int i = 0; i < window->rank; i++) dn_shape_append(&taps, dn_fixed(window->size[i]));
    dn_shape filters = DN_SHAPE(groups, dn_dim_div(dn_size(g, 1), groups), dn_shape_count(&taps),
                                dn_dim_div(dn_size(x, 1), groups));
    int64_t pixels = dn_shape_count_now(&g->shape) / DN_MAX(dn_dim_now(dn_size(g, 1)), 1);
    int64_t parts = DN_MIN(PARTIAL_SUMS / DN_MAX(dn_shape_count_now(&filters), 1), pixels / MIN_PIXELS);
    node.shape = dn_shape_join(DN_SHAPE(dn_fixed(DN_MAX(DN_MIN(parts, MAX_PARTS), 1))), filters);
    dn_value sums = dn_reshape(dn_sum(dn_add_node(x->graph, &node), dn_axis_bit(0)), filters);
    return dn_unflatten(dn_move_axis(sums, 3, 2), 3, taps);
}

dn_value dn_pool(dn_scalar_op op, dn_value x, const dn_window *window, dn_shape output) {
    dn_graph *g = x->graph;
    dn_node node = {DN_POOL, x->type, dn_shape_join(dn_shape_part(x->shape, 0, 2), output),
                    1,       &x,      .pool.op = op};
    if (!check_window(x, window, &output, &node.pool.window)) return &g->poison;
    if (dn_is_float32_or_half(x->type) && x->kind != DN_EMPTY) return dn_add_node(g, &node);
    dn_value patches = dn_patches(x, window, output, dn_scalar(g, x->type, dn_identity_of(op, x->type)));
    return dn_reshape(dn_reduce(op, patches, dn_axis_bit(2)), node.shape);
}
