// Matmul, convolution, pooling and attention at awkward and larger sizes, with every kind of epilogue,
// against the naive evaluator.
#include "support/check.h"
#include "support/random.h"
#include "support/random_graph.h"

#define CHOOSE(...) RANDOM_OF(&r->random, __VA_ARGS__)

enum { MAX_PRODUCTS = 1500000 };

static bool one_in(recipe *r, int odds) {
    return random_one_in(&r->random, odds);
}

static int transposed(recipe *r, int x, int first, int second) {
    step s = STEP(DN_PERMUTE, (x), .settings.order = {0, 1, 2, 3, 4, 5});
    s.settings.order[first] = (uint8_t)second;
    s.settings.order[second] = (uint8_t)first;
    return recipe_add(r, s);
}

// A float32 value that lies in memory in one of several ways.
static int stored(recipe *r, bool is_constant, dn_shape shape) {
    dn_primitive kind = is_constant && dn_shape_is_fixed(&shape) ? DN_CONSTANT : DN_INPUT;
    int axis = random_between(&r->random, 0, shape.rank - 1), last = shape.rank - 1;
    switch (random_below(&r->random, 8)) {
    case 0: {
        dn_shape swapped =
            dn_shape_with(dn_shape_with(shape, axis, shape.dims[last]), last, shape.dims[axis]);
        return transposed(r, recipe_source(r, kind, DN_FLOAT32, swapped), axis, last);
    }
    case 1: {
        int whole =
            recipe_source(r, kind, DN_FLOAT32, dn_shape_with(shape, axis, dn_dim_plus(shape.dims[axis], 3)));
        return recipe_add(r, STEP(DN_SLICE, (whole), .settings = {.axis = axis, .step = 1},
                                  .start = dn_fixed(1), .count = shape.dims[axis]));
    }
    case 2: return recipe_cast(r, recipe_source(r, kind, CHOOSE(DN_FLOAT16, DN_INT8), shape), DN_FLOAT32);
    default: return recipe_source(r, kind, DN_FLOAT32, shape);
    }
}

static int along(recipe *r, int y, int axis) {
    dn_shape shape = shape_of(r, y);
    return stored(r, !one_in(r, 4), dn_shape_with(dn_shape_ones(shape.rank), axis, shape.dims[axis]));
}

static int with_number(recipe *r, dn_scalar_op op, int y, double number) {
    return recipe_binary(r, op, y, recipe_number(r, DN_FLOAT32, number));
}

static int with_operand(recipe *r, dn_scalar_op op, int y, int other) {
    return one_in(r, 3) ? recipe_binary(r, op, other, y) : recipe_binary(r, op, y, other);
}

static int epilogue_step(recipe *r, int y, int channel_axis) {
    dn_shape shape = shape_of(r, y);
    switch (random_below(&r->random, 12)) {
    case 0:
    case 1: return with_operand(r, DN_ADD, y, along(r, y, channel_axis));
    case 2: return with_operand(r, CHOOSE(DN_MUL, DN_MUL, DN_SUB), y, along(r, y, channel_axis));
    case 3:
        return with_operand(r, CHOOSE(DN_ADD, DN_MUL), y,
                            along(r, y, CHOOSE(0, shape.rank - 2, shape.rank - 1)));
    case 4: return with_operand(r, CHOOSE(DN_ADD, DN_ADD, DN_SUB), y, stored(r, false, shape));
    case 5: return with_number(r, DN_MAX, y, 0);
    case 6: return with_number(r, DN_MIN, with_number(r, DN_MAX, y, CHOOSE(-1, 0)), CHOOSE(1, 6));
    case 7: return with_number(r, CHOOSE(DN_MUL, DN_DIV, DN_ADD, DN_SUB), y, CHOOSE(-3, 2, 8));
    case 8: return recipe_binary(r, DN_MUL, y, recipe_unary(r, DN_SIGMOID, y));
    case 9: {
        int gate = with_number(r, DN_ADD, recipe_unary(r, DN_ERF, with_number(r, DN_DIV, y, 1.4142135)), 1);
        return with_number(r, DN_MUL, recipe_binary(r, DN_MUL, y, gate), 0.5);
    }
    case 10: {
        int kept = recipe_source(r, DN_INPUT, DN_BOOL, dn_shape_part(shape, shape.rank - 1, shape.rank));
        return recipe_add(
            r, STEP(DN_MAP, (kept, y, recipe_number(r, DN_FLOAT32, -2)), .settings.op = DN_SELECT));
    }
    default: return recipe_binary(r, DN_ADD, y, y);
    }
}

// Adds an epilogue and one of the places that a result can go to.
static void finish(recipe *r, int y, int channel_axis) {
    for (int count = CHOOSE(0, 1, 2, 2, 3, 5); count; count--) y = epilogue_step(r, y, channel_axis);
    int axis = one_in(r, 2) ? channel_axis : 0;
    switch (random_below(&r->random, 8)) {
    case 0: y = transposed(r, y, channel_axis, CHOOSE(0, shape_of(r, y).rank - 1)); break;
    case 1:
        y = recipe_add(r, STEP(DN_CONCAT, (stored(r, false, shape_of(r, y)), y), .settings.axis = axis));
        break;
    case 2:
        y = recipe_cast(r, y, r->relative_l2 > 0 ? DN_FLOAT64 : CHOOSE(DN_FLOAT16, DN_INT8, DN_FLOAT64));
        break;
    case 3: y = recipe_add(r, STEP(DN_SCAN, (y), .settings = {.op = DN_MAX})); break; // reads it as it lies
    default: break;
    }
    recipe_output(r, y);
}

// One size of each case is a symbol, at times.
static dn_dim varying(recipe *r, dn_dim *symbol, int size) {
    return *symbol = one_in(r, 4) ? dn_symbol(&r->rig->dims, size) : dn_fixed(size);
}

// `make` adds a case, or nothing if the sizes that it drew are too large.
static void check_cases(int usual_count, void (*make)(recipe *r, dn_dim *symbol)) {
    seed_range seeds = seeds_to_try(usual_count);
    for (int seed = seeds.first; seed < seeds.end; seed++) {
        recipe *r = recipe_create(seed);
        dn_dim symbol;
        while (!r->output_count) make(r, &symbol);
        recipe_check(r);
        if (!dn_is_fixed(symbol)) {
            dn_symbol_set(symbol, DN_MAX(dn_dim_now(symbol) + CHOOSE(-7, -3, -1, 1, 2, 9), 2));
            if (dn_dims_hold(&r->rig->dims)) recipe_check(r);
        }
        recipe_release(r);
    }
}

static void make_matmul(recipe *r, dn_dim *symbol) {
    int sizes[] = {CHOOSE(1, 1, 2, 3, 4, 5, 6, 7, 8, 13, 25, 64, 131),              // rows
                   CHOOSE(1, 2, 3, 7, 16, 33, 64, 257, 600, 1100, 2500),            // depth
                   CHOOSE(1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 48, 65, 200, 1030)}; // columns
    int outer = CHOOSE(1, 1, 2), inner = CHOOSE(1, 1, 3), free_size = CHOOSE(0, 0, 1, 2);
    if (outer * inner * sizes[0] * sizes[1] * sizes[2] > MAX_PRODUCTS || sizes[1] * sizes[2] > 100000) return;
    dn_dim d[3];
    for (int i = 0; i < 3; i++) d[i] = i == free_size ? varying(r, symbol, sizes[i]) : dn_fixed(sizes[i]);
    dn_shape right = DN_SHAPE(dn_fixed(CHOOSE(1, outer)), dn_fixed(inner), d[1], d[2]);
    int a = stored(r, one_in(r, 8), DN_SHAPE(dn_fixed(outer), dn_fixed(CHOOSE(1, inner, inner)), d[0], d[1]));
    int b = stored(r, !one_in(r, 3), dn_shape_part(right, CHOOSE(0, 2), 4));
    finish(r, recipe_add(r, STEP(DN_MATMUL, (a, b))), 3);
}

static dn_shape image_shape(recipe *r, dn_dim *symbol, int channels) {
    int rank = CHOOSE(1, 2, 2, 2, 3);
    dn_shape shape = DN_SHAPE(dn_fixed(CHOOSE(1, 1, 2)), dn_fixed(channels));
    for (int i = 0; i < rank; i++) {
        int size = rank == 1   ? CHOOSE(1, 5, 40, 301)
                   : rank == 2 ? CHOOSE(1, 2, 5, 7, 14, 19, 28)
                               : CHOOSE(1, 3, 4, 9);
        dn_shape_append(&shape, i == rank - 1 ? varying(r, symbol, size) : dn_fixed(size));
    }
    return shape;
}

static void add_convolution(recipe *r, step s, dn_shape x, int groups, int filters, int64_t max_products) {
    dn_shape weights = DN_SHAPE(dn_fixed(groups), dn_fixed(filters), dn_dim_div(x.dims[1], dn_fixed(groups)));
    for (int i = 2; i < x.rank; i++) dn_shape_append(&weights, dn_fixed(s.settings.window.size[i - 2]));
    int64_t pixels = dn_dim_now(x.dims[0]) * dn_shape_count_now(&s.shape);
    if (pixels * dn_shape_count_now(&weights) > max_products || pixels * groups * filters > 40000) return;
    s.operands[0] = stored(r, false, x);
    s.operands[1] = stored(r, !one_in(r, 4), weights);
    finish(r, recipe_add(r, s), 1);
}

static bool suits_winograd(const dn_window *w, int depth) {
    return w->rank >= 2 && w->size[0] == 3 && w->size[1] == 3 && depth >= 16;
}

// Winograd's method spreads its rounding over a whole tile, so no bound for each element describes it.
#define WINOGRAD_TOLERANCE 2e-5

static void make_convolution(recipe *r, dn_dim *symbol) {
    int groups = CHOOSE(1, 1, 1, 2, 3), depth = CHOOSE(1, 2, 3, 4, 7, 16, 33, 130);
    dn_shape x = image_shape(r, symbol, groups * depth);
    step s = {DN_CONV, 2};
    random_window(&r->random, &x, one_in(r, 4), &s);
    r->relative_l2 = suits_winograd(&s.settings.window, depth) ? WINOGRAD_TOLERANCE : 0;
    add_convolution(r, s, x, groups, CHOOSE(1, 2, 5, 8, 16, 17, 40), MAX_PRODUCTS / 2);
}

// The square windows of image networks, for which kernels are specialised.
static step square_window(recipe *r, dn_dim *symbol, dn_shape *x, int size, int stride) {
    step s = {DN_CONV, 2, .settings.window = {2, false, {size, size}, {stride, stride}, {1, 1}}};
    for (int i = 0; i < 2; i++) {
        int side = CHOOSE(7, 8, 9, 12, 13, 14, 16, 18, 23, 28, 37), pad = one_in(r, 4) ? 0 : size / 2;
        dn_shape_append(x, i ? varying(r, symbol, side) : dn_fixed(side));
        s.settings.window.pad[i] = pad;
        dn_dim room = dn_dim_plus(x->dims[i + 2], pad + CHOOSE(pad, pad, size / 2) - size);
        dn_shape_append(&s.shape, dn_dim_plus(dn_dim_div(room, dn_fixed(stride)), 1));
    }
    return s;
}

static void make_depthwise(recipe *r, dn_dim *symbol) {
    int channels = CHOOSE(2, 3, 4, 8, 13, 16, 24, 35, 96);
    dn_shape x = DN_SHAPE(dn_fixed(CHOOSE(1, 1, 2)), dn_fixed(channels));
    step s = square_window(r, symbol, &x, CHOOSE(3, 3, 3, 5, 7), CHOOSE(1, 1, 2));
    if (one_in(r, 2)) {
        x = image_shape(r, symbol, channels);
        random_window(&r->random, &x, one_in(r, 5), &s);
    }
    add_convolution(r, s, x, channels, CHOOSE(1, 1, 1, 2), MAX_PRODUCTS / 8);
}

static void make_pointwise_or_stem(recipe *r, dn_dim *symbol) {
    bool is_stem = one_in(r, 3);
    dn_shape x =
        DN_SHAPE(dn_fixed(CHOOSE(1, 1, 2)), dn_fixed(is_stem ? CHOOSE(1, 3) : CHOOSE(8, 24, 37, 300)));
    step s = square_window(r, symbol, &x, is_stem ? CHOOSE(3, 4, 7) : 1, CHOOSE(1, 1, 2, is_stem ? 4 : 1));
    add_convolution(r, s, x, 1, CHOOSE(4, 16, 24, 35, 64), MAX_PRODUCTS);
}

static void make_winograd(recipe *r, dn_dim *symbol) {
    int groups = CHOOSE(1, 1, 1, 2);
    dn_shape x = DN_SHAPE(dn_fixed(CHOOSE(1, 1, 2)), dn_fixed(groups * CHOOSE(16, 17, 24, 32, 35, 64)));
    step s = square_window(r, symbol, &x, 3, 1);
    r->relative_l2 = WINOGRAD_TOLERANCE;
    add_convolution(r, s, x, groups, CHOOSE(16, 19, 24, 32, 40), 4 * MAX_PRODUCTS);
}

static void make_winograd_volume(recipe *r, dn_dim *symbol) {
    dn_shape x = DN_SHAPE(dn_fixed(CHOOSE(1, 1, 2)), dn_fixed(CHOOSE(16, 17, 24, 35)));
    step s = {DN_CONV, 2, .settings.window = {3, false, {3, 3, 3}, {1, 1, 1}, {1, 1, 1}}};
    for (int i = 0; i < 3; i++) {
        int side = i ? CHOOSE(7, 8, 10, 13) : CHOOSE(3, 4, 6), pad = CHOOSE(0, 1, 1, 1, 2);
        dn_shape_append(&x, i == 1 ? dn_fixed(side) : varying(r, symbol, side));
        s.settings.window.pad[i] = pad;
        dn_shape_append(&s.shape, dn_dim_plus(x.dims[i + 2], pad + CHOOSE(pad, 1) - 2));
    }
    r->relative_l2 = WINOGRAD_TOLERANCE;
    add_convolution(r, s, x, 1, CHOOSE(16, 24, 32), 4 * MAX_PRODUCTS);
}

static void make_pool(recipe *r, dn_dim *symbol) {
    dn_shape x = image_shape(r, symbol, CHOOSE(1, 2, 3, 8, 13, 16, 35, 70));
    if (dn_shape_count_now(&x) > 20000) return;
    step s = {DN_POOL, 1, {stored(r, false, x)}, .settings.op = CHOOSE(DN_MAX, DN_ADD)};
    random_window(&r->random, &x, false, &s);
    finish(r, recipe_add(r, s), 1);
}

// Long lines of few channels under large windows, which reach the planar kernels and the pools by axis.
static void make_large_window(recipe *r, dn_dim *symbol) {
    int rank = CHOOSE(1, 2, 2, 3), groups = CHOOSE(1, 1, 2, 3), depth = CHOOSE(1, 1, 2, 5);
    dn_shape x = DN_SHAPE(dn_fixed(CHOOSE(1, 1, 2)), dn_fixed((int64_t)groups * depth));
    step s = {DN_CONV, 2, .settings.window.rank = rank};
    dn_window *w = &s.settings.window;
    for (int i = 0; i < rank; i++) {
        int side =
            i < rank - 1 ? CHOOSE(3, 11, rank == 2 ? 70 : 5) : CHOOSE(31, 50, 97, rank == 1 ? 1500 : 40);
        w->size[i] = CHOOSE(1, 2, 3, 9, 11, rank == 1 ? 29 : 5), w->stride[i] = CHOOSE(1, 1, 1, 2, 3, 4);
        w->dilation[i] = CHOOSE(1, 1, 1, 2), w->pad[i] = CHOOSE(0, w->size[i] / 2, w->size[i]);
        dn_shape_append(&x, i == rank - 1 ? varying(r, symbol, side) : dn_fixed(side));
        dn_shape_append(&s.shape, dn_dim_div_up(x.dims[2 + i], dn_fixed(w->stride[i])));
    }
    if (dn_shape_count_now(&x) * w->size[0] * w->size[rank - 1] > MAX_PRODUCTS / 4) return;
    if (one_in(r, 2)) {
        add_convolution(r, s, x, groups, CHOOSE(1, 1, 2, 3, 4, 5), MAX_PRODUCTS / 4);
        return;
    }
    s.kind = DN_POOL, s.operand_count = 1, s.settings.op = CHOOSE(DN_MAX, DN_ADD);
    s.operands[0] = stored(r, false, x);
    finish(r, recipe_add(r, s), 1);
}

// Transposed, with a whole number of strides in the window.
static void make_sub_pixel(recipe *r, dn_dim *symbol) {
    int rank = CHOOSE(1, 2, 2, 3), groups = CHOOSE(1, 1, 3);
    dn_shape x = DN_SHAPE(dn_fixed(CHOOSE(1, 2)), dn_fixed((int64_t)groups * CHOOSE(1, 2, 7)));
    step s = {DN_CONV, 2, .settings.window = {rank, true}};
    dn_window *w = &s.settings.window;
    for (int i = 0; i < rank; i++) {
        w->stride[i] = CHOOSE(1, 2, 2, 3, rank == 3 ? 2 : 8), w->dilation[i] = 1;
        w->size[i] = w->stride[i] * CHOOSE(1, 2, 2, 3), w->pad[i] = random_below(&r->random, w->size[i]);
        dn_shape_append(&x, i ? dn_fixed(CHOOSE(1, 2, 5)) : varying(r, symbol, CHOOSE(1, 3, 9)));
        dn_shape_append(&s.shape, dn_dim_plus(dn_dim_times(x.dims[2 + i], w->stride[i]), CHOOSE(0, 1, 4)));
    }
    add_convolution(r, s, x, groups, CHOOSE(1, 2, 3, 9), MAX_PRODUCTS / 2);
}

static void make_wide_matmul(recipe *r, dn_dim *symbol) {
    dn_type type = CHOOSE(DN_INT32, DN_INT64, r->rig->gpu ? DN_INT32 : DN_FLOAT64);
    dn_dim rows = varying(r, symbol, CHOOSE(1, 3, 140)), depth = dn_fixed(CHOOSE(1, 5, 33));
    dn_dim batch = dn_fixed(CHOOSE(1, 2)), columns = dn_fixed(CHOOSE(1, 7, 16, 35, 300));
    if (dn_dim_now(rows) * dn_dim_now(columns) > 10000) return;
    int a = recipe_source(r, DN_INPUT, type, DN_SHAPE(batch, rows, depth));
    int b = one_in(r, 2)
                ? recipe_source(r, CHOOSE(DN_INPUT, DN_CONSTANT), type, DN_SHAPE(depth, columns))
                : transposed(r, recipe_source(r, DN_INPUT, type, DN_SHAPE(batch, columns, depth)), 1, 2);
    int y = recipe_add(r, STEP(DN_MATMUL, (a, b)));
    recipe_output(r, one_in(r, 2)
                         ? y
                         : recipe_binary(r, DN_ADD, y, recipe_source(r, DN_INPUT, type, DN_SHAPE(columns))));
}

// [batch, length, heads, width] seen as [batch, heads, length, width], as exports have it.
static int by_heads(recipe *r, dn_shape batch, dn_dim length, int width) {
    if (one_in(r, 3))
        return stored(r, false, DN_SHAPE(batch.dims[0], batch.dims[1], length, dn_fixed(width)));
    dn_shape shape = DN_SHAPE(batch.dims[0], length, batch.dims[1], dn_fixed(width));
    return transposed(r, recipe_source(r, DN_INPUT, DN_FLOAT32, shape), 1, 2);
}

static void make_attention(recipe *r, dn_dim *symbol) {
    dn_shape batch = DN_SHAPE(dn_fixed(CHOOSE(1, 1, 2)), dn_fixed(CHOOSE(1, 2, 3)));
    dn_dim keys = varying(r, symbol, CHOOSE(1, 2, 7, 16, 33, 77, 300));
    dn_dim queries = one_in(r, 2) ? keys : dn_fixed(CHOOSE(1, 1, 5, 50));
    int width = CHOOSE(4, 7, 16, 32, 64);
    if (dn_shape_count_now(&batch) * dn_dim_now(queries) * dn_dim_now(keys) * DN_MAX(width, 32) >
        MAX_PRODUCTS)
        return;
    int q = by_heads(r, batch, queries, width), k = transposed(r, by_heads(r, batch, keys, width), 2, 3);
    int scores = recipe_add(r, STEP(DN_MATMUL, (q, k)));
    if (!one_in(r, 3)) scores = with_number(r, CHOOSE(DN_MUL, DN_DIV), scores, 0.7);
    dn_shape mask = DN_SHAPE(batch.dims[0], dn_fixed(1), one_in(r, 2) ? queries : dn_fixed(1), keys);
    if (one_in(r, 2)) scores = recipe_binary(r, DN_ADD, scores, stored(r, false, mask));
    if (one_in(r, 3)) {
        int kept = recipe_source(r, DN_INPUT, DN_BOOL, mask), floor = recipe_number(r, DN_FLOAT32, -1e9);
        scores = recipe_add(r, STEP(DN_MAP, (kept, scores, floor), .settings.op = DN_SELECT));
    }
    int peak = recipe_add(r, STEP(DN_REDUCE, (scores), .settings = {.op = DN_MAX, .axes = dn_axis_bit(3)}));
    int weights = recipe_unary(r, DN_EXP, recipe_binary(r, DN_SUB, scores, peak));
    int sum = recipe_add(r, STEP(DN_REDUCE, (weights), .settings = {.op = DN_ADD, .axes = dn_axis_bit(3)}));
    weights = recipe_binary(r, DN_DIV, weights, sum);
    if (one_in(r, 8)) recipe_output(r, weights);
    int values = by_heads(r, batch, keys, CHOOSE(width, width, 9));
    r->relative_l2 = 1e-5;
    recipe_output(r, transposed(r, recipe_add(r, STEP(DN_MATMUL, (weights, values))), 1, CHOOSE(1, 2)));
}

TEST(matmuls) {
    check_cases(200, make_matmul);
}
TEST(convolutions) {
    check_cases(150, make_convolution);
}
TEST(depthwise_convolutions) {
    check_cases(80, make_depthwise);
}
TEST(pointwise_and_stem_convolutions) {
    check_cases(40, make_pointwise_or_stem);
}
TEST(winograd_convolutions) {
    check_cases(30, make_winograd);
    check_cases(12, make_winograd_volume);
}
TEST(pools) {
    check_cases(100, make_pool);
}
TEST(large_windows) {
    check_cases(60, make_large_window);
}
TEST(sub_pixel_convolutions) {
    check_cases(40, make_sub_pixel);
}
TEST(wide_matmuls) {
    check_cases(20, make_wide_matmul);
}
TEST(attention) {
    check_cases(60, make_attention);
}

int main(int argument_count, char **arguments) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(matmuls),
                                       cmocka_unit_test(convolutions),
                                       cmocka_unit_test(depthwise_convolutions),
                                       cmocka_unit_test(pointwise_and_stem_convolutions),
                                       cmocka_unit_test(winograd_convolutions),
                                       cmocka_unit_test(pools),
                                       cmocka_unit_test(large_windows),
                                       cmocka_unit_test(sub_pixel_convolutions),
                                       cmocka_unit_test(wide_matmuls),
                                       cmocka_unit_test(attention)};
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
