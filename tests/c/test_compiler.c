// The compiler, with each weight format and with memory running out. `dunlin-cases -c` checks its folding.
#include <math.h>

#include "support/check.h"
#include "support/compiled.h"
#include "support/host.h"
#include "support/random.h"

typedef struct trial {
    long allocations, fatal_allocation;
    dn_error error;
    double relative_error;
    size_t weight_bytes;
} trial;

static void *allocate(void *user, size_t bytes) {
    trial *t = user;
    return ++t->allocations == t->fatal_allocation ? NULL : malloc(bytes);
}

static void release(void *user, void *memory) {
    (void)user;
    free(memory);
}

static dn_tensor *answer(dn_model *model, dn_tensor *image, dn_error *error) {
    dn_session *session = NULL;
    dn_tensor *logits = NULL;
    if (model && !dn_session_create(model, NULL, &session, error))
        dn_session_run(session, &image, &logits, error);
    dn_session_release(session);
    return logits;
}

static double relative_error(const dn_tensor *actual, const dn_tensor *expected) {
    double errors = 0, squares = 0;
    for (size_t i = 0; i < expected->count; i++) {
        double wanted = ((float *)expected->data)[i];
        errors += pow(((float *)actual->data)[i] - wanted, 2);
        squares += wanted * wanted;
    }
    return sqrt(errors / squares);
}

// The original runs first, so the compiler meets weights that have been packed for their kernels.
static void compile_digits(trial *t, dn_weight_format format) {
    float pixels[28 * 28];
    for (int i = 0; i < DN_COUNT(pixels); i++) pixels[i] = i % 28 / 3 == 4 ? 1.0F : 0.0F;
    dn_engine *engine = NULL;
    dn_model *original = NULL;
    dn_tensor *image = NULL;
    if (!dn_engine_create(&(dn_engine_options){1, {allocate, release, t}}, &engine, &t->error) &&
        !dn_tensor_create(engine, DN_FLOAT32, 4, (int64_t[]){1, 1, 28, 28}, pixels, &image, &t->error))
        dn_model_load_file(engine, "examples/demo/mnist.onnx", &original, &t->error);
    dn_tensor *expected = answer(original, image, &t->error);
    dn_model *model = expected ? compiled(original, &image, true, format, &t->error) : NULL;
    dn_tensor *actual = answer(model, image, &t->error);
    if (actual) {
        t->relative_error = relative_error(actual, expected);
        for (int i = 0; i < model->onnx.places.count; i++)
            t->weight_bytes += model->onnx.places.items[i].part.bytes;
        assert_int_equal(dn_model_input(model, 0)->dims[0], 1);
        assert_int_equal(dn_model_output(model, 0)->dims[0], 1);
    }
    dn_tensor_release(actual);
    dn_tensor_release(expected);
    dn_tensor_release(image);
    dn_model_release(model);
    dn_model_release(original);
    dn_engine_release(engine);
}

// The bounds are about one step of each format.
TEST(each_format_is_smaller_and_stays_close) {
    static const double BOUNDS[] = {0, 0x1p-10, 1.0 / 127, 1.0 / 8};
    size_t earlier_bytes = SIZE_MAX;
    for (int format = DN_AS_FLOAT32; format <= DN_AS_INT4; format++) {
        trial t = {0};
        compile_digits(&t, (dn_weight_format)format);
        assert_no_error(&t.error);
        assert_true(t.relative_error <= BOUNDS[format]);
        assert_true(t.weight_bytes < earlier_bytes);
        earlier_bytes = t.weight_bytes;
    }
}

// Every fifth, unless DUNLIN_EFFORT asks for more.
TEST(any_allocation_may_fail) {
    trial whole = {0};
    compile_digits(&whole, DN_AS_INT4);
    long stride = seeds_to_try(1).end > 1 ? 1 : 5;
    for (long fatal = 1; fatal <= whole.allocations; fatal += stride) {
        trial t = {.fatal_allocation = fatal};
        compile_digits(&t, DN_AS_INT4);
        if (dn_failed(&t.error))
            assert_int_equal(t.error.status, DN_OUT_OF_MEMORY);
        else
            assert_true(t.relative_error == whole.relative_error);
    }
}

TEST(the_shape_of_a_declared_scalar_is_not_folded) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "");
    add_node(&g, "Size", "x", "y");
    add_output(&g, "y", DN_INT64);
    host h;
    host_begin(&h);
    dn_tensor *scalar = host_ramp(&h, ""), *vector = host_ramp(&h, "3");
    dn_model *original = host_load(&h, g),
             *model = compiled(original, &scalar, false, DN_AS_FLOAT32, &h.error);
    assert_no_error(&h.error);
    assert_same_tensors(answer(model, vector, &h.error), answer(original, vector, &h.error));
    dn_tensor_release(scalar);
    dn_tensor_release(vector);
    dn_model_release(model);
    dn_model_release(original);
    host_end(&h);
}

// An odd number of 4-bit elements, which fill five of the test's shards and a little of a sixth.
TEST(a_split_tensor_keeps_its_packed_elements) {
    static uint8_t packed[(3 * 13655 + 1) / 2];
    for (int i = 0; i < DN_COUNT(packed); i++) packed[i] = (uint8_t)(i * i / 7);
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "3,1");
    add_weight(&g, "w", DN_INT4, "3,13655", packed, sizeof packed);
    add_node(&g, "Cast", "w", "real", integers("to", "1"));
    add_node(&g, "Add", "x,real", "y");
    add_output(&g, "y", DN_FLOAT32);
    host h;
    host_begin(&h);
    dn_tensor *x = host_ramp(&h, "3,1");
    dn_model *original = host_load(&h, g), *once = compiled(original, &x, false, DN_AS_FLOAT32, &h.error);
    assert_no_error(&h.error);
    dn_model *twice = compiled(once, &x, false, DN_AS_FLOAT32, &h.error);
    assert_no_error(&h.error);
    assert_int_equal(twice->onnx.externals.count, 6);
    assert_int_equal(twice->onnx.nodes.count, original->onnx.nodes.count);
    assert_same_tensors(answer(twice, x, &h.error), answer(original, x, &h.error));
    dn_tensor_release(x);
    dn_model_release(twice);
    dn_model_release(once);
    dn_model_release(original);
    host_end(&h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_format_is_smaller_and_stays_close),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(the_shape_of_a_declared_scalar_is_not_folded),
        cmocka_unit_test(a_split_tensor_keeps_its_packed_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
