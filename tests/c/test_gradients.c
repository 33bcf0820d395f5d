// Each primitive's gradient against central differences. Those with kernels of their own run in float32,
// where they are linear, and the rest in float64.
#include <math.h>

#include "grad/gradients.h"
#include "graph/quants.h"
#include "support/check.h"
#include "support/random.h"
#include "support/rig.h"

enum { MAX_INPUTS = 5, PROBES = 24 };

typedef struct trial {
    rig *rig;
    uint64_t random;
    int count;
    dn_value inputs[MAX_INPUTS];
    dn_tensor *tensors[MAX_INPUTS];
} trial;

#define SIZES(...) dn_shape_of_sizes(DN_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static trial begin(int seed) {
    return (trial){rig_create(1 + seed % 2), (uint64_t)seed};
}

// The elements are evenly spaced and shuffled, so that a small step passes no other element.
static dn_value input(trial *t, dn_type type, dn_shape shape, double low, double high) {
    dn_tensor *tensor = t->tensors[t->count] = random_tensor(t->rig, &t->random, type, &shape, false);
    for (size_t i = 0; i < tensor->count; i++) {
        size_t other = random_below(&t->random, (uint32_t)i + 1);
        double share = ((double)i + 0.3183 + 0.1414 * t->count) / (double)tensor->count;
        dn_write_element(type, tensor->data, i, dn_read_element(type, tensor->data, other));
        dn_write_element(type, tensor->data, other, (dn_number){.real = low + (high - low) * share});
    }
    t->inputs[t->count] = dn_input(&t->rig->graph, t->count, type, shape);
    return t->inputs[t->count++];
}

static dn_value real(trial *t, dn_shape shape) {
    return input(t, DN_FLOAT64, shape, -1, 1);
}
static dn_value single(trial *t, dn_shape shape) {
    return input(t, DN_FLOAT32, shape, -1, 1);
}

static dn_value indices(trial *t, dn_shape shape, int extent) {
    int32_t values[256];
    for (int i = 0; i < DN_COUNT(values); i++) values[i] = random_between(&t->random, -extent, extent - 1);
    return dn_reshape(dn_array(&t->rig->graph, DN_INT32, dn_shape_count_now(&shape), values), shape);
}

static double loss_at(trial *t, int which, size_t place, double value, dn_tensor **gradients) {
    dn_tensor *x = t->tensors[which], *outputs[1 + MAX_INPUTS];
    dn_number before = dn_read_element(x->type, x->data, place);
    dn_write_element(x->type, x->data, place, (dn_number){.real = value});
    rig_run(t->rig, t->tensors, outputs);
    dn_write_element(x->type, x->data, place, before);
    double loss = *(double *)outputs[0]->data;
    for (int i = 0; i < t->count && gradients; i++) gradients[i] = dn_tensor_retain(outputs[1 + i]);
    for (int i = 0; i <= t->count; i++) dn_tensor_release(outputs[i]);
    return loss;
}

// The loss weighs each element of y differently. `step` is for float32; float64 takes a tiny one.
static void check_with_step(trial *t, const char *name, dn_value y, double step) {
    dn_tensor *weights = random_tensor(t->rig, &t->random, DN_FLOAT64, &y->shape, false),
              *gradients[MAX_INPUTS];
    dn_value weighted = dn_mul(dn_cast(y, DN_FLOAT64), dn_constant(&t->rig->graph, weights));
    dn_value outputs[1 + MAX_INPUTS] = {dn_sum(weighted, dn_axes_between(0, dn_rank(y)))};
    dn_tensor_release(weights);
    dn_differentiate(outputs[0], t->count, t->inputs, outputs + 1);
    rig_compile(t->rig, 1 + t->count, outputs);
    loss_at(t, 0, 0, dn_read_element(t->tensors[0]->type, t->tensors[0]->data, 0).real, gradients);

    for (int i = 0; i < t->count; i++) {
        const dn_tensor *x = t->tensors[i];
        assert_true(dn_shapes_match(&outputs[1 + i]->shape, &t->inputs[i]->shape));
        double h = x->type == DN_FLOAT64 ? 1e-6 : step, tolerance = x->type == DN_FLOAT64 ? 1e-6 : 1e-3;
        for (size_t probe = 0; probe < DN_MIN(x->count, PROBES); probe++) {
            size_t place = x->count <= PROBES ? probe : random_below(&t->random, (uint32_t)x->count);
            double at = dn_read_element(x->type, x->data, place).real;
            double slope =
                (loss_at(t, i, place, at + h, NULL) - loss_at(t, i, place, at - h, NULL)) / (2 * h);
            double found = dn_read_element(x->type, gradients[i]->data, place).real;
            if (!(fabs(found - slope) <= tolerance * (1 + fabs(slope))))
                fail_msg("%s: input %d, element %zu has gradient %g, but slope %g", name, i, place, found,
                         slope);
        }
    }
    for (int i = 0; i < t->count; i++) dn_tensor_release(gradients[i]), dn_tensor_release(t->tensors[i]);
    rig_release(t->rig);
}

#define CHECK(seed, ...)                                                                                     \
    do {                                                                                                     \
        trial made = begin(seed), *t = &made;                                                                \
        check_with_step(t, #__VA_ARGS__, __VA_ARGS__, 1);                                                    \
    } while (0)

TEST(scalar_operations) {
#define X(name, arity, ...) {#name, DN_##name, arity},
    static const struct {
        const char *name;
        dn_scalar_op op;
        int arity;
    } ops[] = {DN_NUMERIC_OPS(X) DN_REAL_OPS(X)};
#undef X
    for (int i = 0; i < DN_COUNT(ops); i++) {
        dn_scalar_op op = ops[i].op;
        bool positive = op == DN_POW || op == DN_SQRT || op == DN_LOG || op == DN_ACOSH;
        trial t = begin(i);
        dn_value a = input(&t, DN_FLOAT64, SIZES(3, 5), positive ? 1.1 : -0.9, positive ? 3 : 0.9);
        dn_value y = ops[i].arity == 1 ? dn_unary(op, a) : dn_binary(op, a, real(&t, SIZES(5)));
        check_with_step(&t, ops[i].name, y, 0);
    }
}

static dn_value selection(trial *t) {
    dn_value a = real(t, SIZES(3, 4)), b = real(t, SIZES(3, 1));
    return dn_where(dn_less(a, b), dn_mul(a, a), dn_clamp(b, dn_like(b, -0.5), dn_like(b, 0.5)));
}

TEST(selections_and_casts) {
    CHECK(0, selection(t));
    CHECK(0, dn_cast(single(t, SIZES(7)), DN_FLOAT64));
    CHECK(0, dn_softplus(input(t, DN_FLOAT64, SIZES(2), 0, 0)));
}

static dn_value joined(trial *t) {
    dn_value a = real(t, SIZES(2, 3)), b = real(t, SIZES(2, 1));
    return dn_concat(3, (dn_value[]){a, b, a}, 1);
}

TEST(views) {
    CHECK(0, dn_reshape(dn_permute(real(t, SIZES(2, 3, 4)), (int[]){1, 2, 0}), SIZES(6, 4)));
    CHECK(0, dn_expand(real(t, SIZES(3, 1, 1, 2)), SIZES(2, 3, 1, 4, 2)));
    CHECK(0, joined(t));
    for (int step = 1; step <= 3; step++) {
        CHECK(step, dn_slice(real(t, SIZES(2, 9)), 1, dn_fixed(2), dn_fixed(3), step));
        CHECK(step, dn_slice(real(t, SIZES(9, 2)), 0, dn_fixed(7), dn_fixed(3), -step));
    }
}

static dn_value scattered(trial *t, dn_scalar_op op) {
    dn_value data = real(t, SIZES(3, 4)), updates = real(t, SIZES(2, 5));
    return dn_scatter(op, data, indices(t, SIZES(2, 5), 4), updates, 1, DN_CHECKED);
}

// Its first row has one zero, and its second has two.
static dn_value with_zeros(trial *t) {
    dn_value x = real(t, SIZES(3, 4));
    double *elements = t->tensors[0]->data;
    elements[1] = elements[5] = elements[7] = 0;
    return x;
}

TEST(reductions_scans_and_scatters) {
    static const dn_scalar_op ops[] = {DN_ADD, DN_MUL, DN_MIN, DN_MAX};
    for (int i = 0; i < DN_COUNT(ops); i++) {
        CHECK(i, dn_reduce(ops[i], real(t, SIZES(2, 3, 4)), dn_axis_bit(0) | dn_axis_bit(2)));
        CHECK(i, dn_scan(ops[i], real(t, SIZES(2, 4, 3)), 1));
        CHECK(i, scattered(t, ops[i]));
    }
    CHECK(0, scattered(t, DN_REPLACE));
    CHECK(0, dn_reduce(DN_MUL, with_zeros(t), dn_axis_bit(1)));
    CHECK(0, dn_scan(DN_MUL, with_zeros(t), 1));
}

static dn_value sorted(trial *t) {
    dn_value x = real(t, SIZES(3, 5));
    return dn_gather(x, dn_argsort(x, 1, true), 1, DN_CLAMPED);
}

TEST(gathers) {
    CHECK(0, dn_gather(real(t, SIZES(3, 4)), indices(t, SIZES(3, 6), 4), 1, DN_CHECKED));
    CHECK(0, dn_gather(real(t, SIZES(1, 4, 1)), indices(t, SIZES(2, 3, 5), 4), 1, DN_CLAMPED));
    CHECK(0, dn_take(real(t, SIZES(5, 3)), indices(t, SIZES(2, 4), 5), 0, DN_CHECKED));
    CHECK(0,
          dn_take(dn_expand(real(t, SIZES(1, 3)), SIZES(5, 3)), indices(t, SIZES(2, 4), 5), 0, DN_CHECKED));
    CHECK(0, sorted(t));
}

static dn_value product(trial *t, dn_shape left, dn_shape right) {
    dn_value a = single(t, left);
    return dn_matmul(a, single(t, right));
}

TEST(matmuls) {
    CHECK(0, product(t, SIZES(5, 7), SIZES(7, 9)));
    CHECK(1, product(t, SIZES(2, 3, 5, 7), SIZES(7, 9)));
    CHECK(2, product(t, SIZES(2, 1, 5, 7), SIZES(3, 7, 2)));
    CHECK(3, product(t, SIZES(1, 4), SIZES(2, 4, 1)));
}

static dn_value constant(trial *t, dn_type type, dn_shape shape) {
    dn_tensor *tensor =
        dn_tensor_new(t->rig->heap, type, 2,
                      (int64_t[]){dn_dim_now(shape.dims[0]), dn_dim_now(shape.dims[1])}, &t->rig->error);
    for (size_t i = 0; i < tensor->count; i++) {
        int byte = random_between(&t->random, 0, 255);
        dn_write_element(type, tensor->data, i,
                         dn_is_float(type) ? (dn_number){.real = byte / 8192.0}
                                           : (dn_number){.integer = byte});
    }
    dn_value x = dn_constant(&t->rig->graph, tensor);
    dn_tensor_release(tensor);
    return x;
}

// The columns may fill several bands of the transposed kernel, and the depth may end within a block.
TEST(products_with_quantised_blocks) {
    seed_range seeds = seeds_to_try(24);
    for (int seed = seeds.first; seed < seeds.end; seed++) {
        trial t = begin(seed);
        int depth = RANDOM_OF(&t.random, 5, 32, 70, 200), columns = RANDOM_OF(&t.random, 3, 19, 256, 531);
        dn_blocks b = {.bits = RANDOM_OF(&t.random, 2, 4, 8), .size = RANDOM_OF(&t.random, 16, 32, 128)};
        int blocks = (depth + b.size - 1) / b.size;
        b.quants = constant(&t, DN_UINT8, SIZES(columns, blocks * b.size * b.bits / 8));
        b.scales = constant(&t, RANDOM_OF(&t.random, DN_FLOAT32, DN_FLOAT16), SIZES(columns, blocks));
        if (seed % 3 == 1) b.zero_points = constant(&t, DN_UINT8, SIZES(columns, (blocks * b.bits + 7) / 8));
        if (seed % 3 == 2) b.zero_points = constant(&t, b.scales->type, SIZES(columns, blocks));
        t.rig->graph.keeps_quants = true;
        dn_value x = single(&t, SIZES(RANDOM_OF(&t.random, 1, 2), RANDOM_OF(&t.random, 1, 7, 20), depth));
        dn_value y = dn_block_matmul(dn_times(x, 0.5), &b);
        assert_int_equal(y->matmul.quantization.format, DN_QUANT_BLOCKS);
        check_with_step(&t, "blocks", y, 4);
    }
}

// Gives the window, and adds the spatial sizes to both shapes.
static dn_window any_window(trial *t, bool transposed, bool tiles, dn_shape *in, dn_shape *out) {
    uint64_t *random = &t->random;
    dn_window w = {RANDOM_OF(random, 1, 2, 2, 3), transposed};
    for (int i = 0; i < w.rank; i++) {
        w.size[i] = random_between(random, 1, 3);
        w.stride[i] = tiles ? w.size[i] : RANDOM_OF(random, 1, 1, 2, 3);
        w.dilation[i] = tiles ? 1 : RANDOM_OF(random, 1, 1, 2);
        w.pad[i] = tiles || w.dilation[i] > 1 ? 0 : random_between(random, 0, w.size[i] - 1);
        int few = random_between(random, 1, 5), many = (few - 1) * w.stride[i] + 1;
        many += tiles ? w.size[i] - random_between(random, 0, 1) : random_between(random, 0, 3);
        dn_shape_append(in, dn_fixed(transposed ? few : many));
        dn_shape_append(out, dn_fixed(transposed ? many : few));
    }
    return w;
}

static dn_value convolution(trial *t, bool transposed) {
    int groups = RANDOM_OF(&t->random, 1, 1, 3), channels = RANDOM_OF(&t->random, 1, 3, 17);
    dn_shape in = SIZES(random_between(&t->random, 1, 2), groups * channels), out = {0};
    dn_shape filters = SIZES(groups, RANDOM_OF(&t->random, 1, 2, 7), channels);
    dn_window w = any_window(t, transposed, false, &in, &out);
    for (int i = 0; i < w.rank; i++) dn_shape_append(&filters, dn_fixed(w.size[i]));
    dn_value x = single(t, in);
    return dn_conv(x, single(t, filters), &w, out);
}

static const dn_window THREE_BY_THREE = {2, false, {3, 3}, {1, 1}, {1, 1}, {1, 1}};

static dn_value square_convolution(trial *t, int size, int inputs, int outputs) {
    dn_value x = single(t, SIZES(1, inputs, size, size));
    return dn_conv(x, single(t, SIZES(1, outputs, inputs, 3, 3)), &THREE_BY_THREE, SIZES(size, size));
}

TEST(convolutions) {
    seed_range seeds = seeds_to_try(40);
    for (int seed = seeds.first; seed < seeds.end; seed++) CHECK(seed, convolution(t, seed / 2 % 2));
    CHECK(0, square_convolution(t, 25, 2, 3));   // several parts, each of several chunks
    CHECK(1, square_convolution(t, 3, 36, 130)); // several blocks of rows and of columns
}

// Changes x and the gradient at one pixel of one channel.
typedef void spoiler(int y, int x, float *input, float *gradient);

static void spoil(const trial *t, spoiler *change) {
    for (int i = 0; i < 2; i++) {
        const dn_tensor *tensor = t->tensors[i];
        size_t height = (size_t)tensor->dims[2], width = (size_t)tensor->dims[3];
        for (size_t k = 0; k < tensor->count; k++) {
            float spare, *element = (float *)tensor->data + k;
            change((int)(k / width % height), (int)(k % width), i ? &spare : element, i ? element : &spare);
        }
    }
}

// Too large for differences, so every element is checked against the plain sum. x is padded by 1.
static void check_weight_gradient(int seed, int images, int height, int width, int channels, int filters,
                                  spoiler *change) {
    trial t = begin(seed);
    dn_value x = single(&t, SIZES(images, channels, height, width));
    dn_value sums = dn_weight_gradient(x, single(&t, SIZES(images, filters, height, width)), &THREE_BY_THREE,
                                       dn_fixed(1));
    if (change) spoil(&t, change);
    dn_tensor *result;
    rig_compile(t.rig, 1, &sums);
    rig_run(t.rig, t.tensors, &result);
    const float *in = t.tensors[0]->data, *g = t.tensors[1]->data, *found = result->data;
    int pixels = height * width;
    for (int i = 0; i < filters * channels * 9; i++) {
        int down = i % 9 / 3 - 1, right = i % 3 - 1;
        double sum = 0;
        for (int n = 0; n < images; n++)
            for (int y = down < 0; y < height - (down > 0); y++)
                for (int at = y * width + (right < 0); at < (y + 1) * width - (right > 0); at++)
                    sum += (double)g[(n * filters + i / 9 / channels) * pixels + at] *
                           in[(n * channels + i / 9 % channels) * pixels + at + down * width + right];
        bool is_close = sum != 0 && fabs(found[i] - sum) < 1e-5 * sqrt(images * pixels);
        if (!is_close && found[i] != sum) fail_msg("element %d is %g, not %g", i, found[i], sum);
    }
    dn_tensor_release(result);
    for (int i = 0; i < t.count; i++) dn_tensor_release(t.tensors[i]);
    rig_release(t.rig);
}

TEST(weight_gradients_by_winograd) {
    check_weight_gradient(0, 2, 15, 13, 80, 67, NULL); // several blocks each way, and cells that overhang
    check_weight_gradient(1, 2, 43, 38, 16, 17, NULL); // several parts, each of several chunks
}

static void mask_an_outlier(int y, int x, float *input, float *gradient) {
    if (y == 5 && x == 9) *input = 1e7F;
    if (y >= 4 && y <= 6 && x >= 8 && x <= 10) *gradient = 0;
}

// Only the taps on the right meet both, and Adam would make a full step of any noise in the others.
static void part_input_and_gradient(int y, int x, float *input, float *gradient) {
    (void)y;
    *(x < 10 ? input : gradient) = 0;
}

// The taps below and on the right never reach the corner.
static void put_infinity_in_corner(int y, int x, float *input, float *gradient) {
    if (y == 0 && x == 0) *input = INFINITY;
    if (y <= 1 && x <= 1) *gradient = 1;
}

TEST(weight_gradients_keep_zeros_and_confine_outliers) {
    check_weight_gradient(2, 1, 22, 21, 16, 17, mask_an_outlier);
    check_weight_gradient(3, 1, 22, 21, 16, 17, part_input_and_gradient);
    check_weight_gradient(4, 1, 22, 21, 16, 17, put_infinity_in_corner);
}

TEST(pools) {
    seed_range seeds = seeds_to_try(30);
    for (int seed = seeds.first; seed < seeds.end; seed++) {
        trial t = begin(seed);
        dn_shape in = SIZES(random_between(&t.random, 1, 2), RANDOM_OF(&t.random, 1, 3)), out = {0};
        dn_window w = any_window(&t, false, seed % 3 == 2, &in, &out);
        // Whole numbers apart, so that a step changes no maximum.
        dn_value x = input(&t, DN_FLOAT32, in, 0, seed % 3 ? (double)dn_shape_count_now(&in) : 1);
        check_with_step(&t, "pool", dn_pool(seed % 3 ? DN_MAX : DN_ADD, x, &w, out), 0.25);
    }
}

static void recur(void *weights, dn_value *states, const dn_value *items, dn_value *emitted) {
    emitted[0] = states[0] = dn_unary(DN_TANH, dn_add(dn_mul(states[0], weights), items[0]));
}

static dn_value recurrence(trial *t) {
    dn_value state = real(t, SIZES(3)), sequence = real(t, SIZES(4, 3)), emitted;
    t->rig->graph.unrolls_loops = true;
    dn_repeat(&t->rig->graph,
              &(dn_loop){dn_fixed(4), 1, 1, 1, &state, &sequence, &emitted, recur, real(t, SIZES(3))});
    return emitted;
}

TEST(loops) {
    CHECK(0, recurrence(t));
}

static dn_value folded_scale(trial *t) {
    dn_value y = square_convolution(t, 4, 2, 3);
    y = dn_unsqueeze(dn_add(y, single(t, SIZES(3, 1, 1))), dn_axis_bit(2));
    y = dn_fold_scales(dn_mul(y, single(t, SIZES(3, 1, 1, 1))));
    assert_int_equal(y->inputs[0]->map.op, DN_ADD);
    return y;
}

TEST(scales_fold_into_convolutions) {
    CHECK(0, folded_scale(t));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(scalar_operations),
                                       cmocka_unit_test(selections_and_casts),
                                       cmocka_unit_test(views),
                                       cmocka_unit_test(reductions_scans_and_scatters),
                                       cmocka_unit_test(gathers),
                                       cmocka_unit_test(matmuls),
                                       cmocka_unit_test(products_with_quantised_blocks),
                                       cmocka_unit_test(convolutions),
                                       cmocka_unit_test(weight_gradients_by_winograd),
                                       cmocka_unit_test(weight_gradients_keep_zeros_and_confine_outliers),
                                       cmocka_unit_test(pools),
                                       cmocka_unit_test(loops),
                                       cmocka_unit_test(scales_fold_into_convolutions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
