// The trainer through the C API: its whole life, with memory running out, and with damaged checkpoints.
#include <math.h>
#include <stdio.h>

#include "support/check.h"
#include "support/random.h"

enum { BATCH = 3, TOKENS = 6 };

typedef struct bench {
    long allocations, fatal_allocation;
    dn_error error;
    dn_engine *engine;
    dn_trainer *trainer;
    dn_tensor *tokens;
} bench;

static void *allocate(void *user, size_t bytes) {
    bench *b = user;
    return ++b->allocations == b->fatal_allocation ? NULL : malloc(bytes);
}

static void release(void *user, void *memory) {
    (void)user;
    free(memory);
}

static bool set_up(bench *b) {
    const dn_trainer_options options = {DN_LOSS_CROSS_ENTROPY, .class_axis = -1, .learning_rate = 0.01,
                                        .trainable = (const char *[]){"*.bias", NULL}, .lora_rank = 2};
    int64_t tokens[BATCH * TOKENS];
    for (int i = 0; i < DN_COUNT(tokens); i++) tokens[i] = i % 11;
    dn_model *model = NULL;
    bool made =
        !dn_engine_create(&(dn_engine_options){1, {allocate, release, b}}, &b->engine, &b->error) &&
        !dn_model_load_file(b->engine, "tests/training/transformer.onnx", &model, &b->error) &&
        !dn_trainer_create(model, &options, &b->trainer, &b->error) &&
        !dn_tensor_create(b->engine, DN_INT64, 2, (int64_t[]){BATCH, TOKENS}, tokens, &b->tokens, &b->error);
    dn_model_release(model);
    return made;
}

static void tear_down(bench *b) {
    dn_engine_release(b->engine);
    dn_tensor_release(b->tokens);
    dn_trainer_release(b->trainer);
}

static double step(bench *b) {
    dn_step_report report;
    dn_trainer_step(b->trainer, &(dn_batch){&b->tokens, b->tokens}, &report, &b->error);
    return report.loss;
}

static bool live(bench *b) {
    dn_tensor *checkpoint = NULL, *file = NULL, *logits = NULL;
    bool lived =
        set_up(b) && step(b) > 0 && !dn_trainer_save(b->trainer, &checkpoint, &b->error) &&
        !dn_trainer_restore(b->trainer, dn_tensor_data(checkpoint), dn_tensor_bytes(checkpoint), &b->error) &&
        !dn_trainer_run(b->trainer, &b->tokens, &logits, &b->error) &&
        !dn_trainer_export(b->trainer, &file, &b->error);
    dn_tensor_release(checkpoint);
    dn_tensor_release(file);
    dn_tensor_release(logits);
    tear_down(b);
    return lived;
}

TEST(learns_and_gives_a_gradient_for_each_weight) {
    bench b = {0};
    assert_true(set_up(&b));
    double first = step(&b), last = first;
    for (int i = 0; i < 30; i++) last = step(&b);
    assert_no_error(&b.error);
    assert_true(last < first / 2);

    dn_tensor *gradients[64];
    int count = dn_trainer_weight_count(b.trainer);
    assert_in_range(count, 1, DN_COUNT(gradients));
    assert_null(dn_trainer_weight(b.trainer, count));
    assert_int_equal(dn_trainer_gradients(b.trainer, &(dn_batch){&b.tokens, b.tokens}, gradients, NULL),
                     DN_OK);
    for (int i = 0; i < count; i++) {
        const dn_port *weight = dn_trainer_weight(b.trainer, i);
        assert_string_equal(weight->dim_names[weight->rank - 1], "");
        assert_int_equal(dn_tensor_rank(gradients[i]), weight->rank);
        assert_memory_equal(dn_tensor_dims(gradients[i]), weight->dims,
                            (size_t)weight->rank * sizeof(int64_t));
        dn_tensor_release(gradients[i]);
    }
    tear_down(&b);
}

TEST(running_out_of_memory_is_an_error) {
    bench whole = {0};
    assert_true(live(&whole));
    for (long fatal = 1; fatal <= whole.allocations; fatal += 13) {
        bench b = {.fatal_allocation = fatal};
        if (live(&b)) fail_msg("the failure of allocation %ld went unnoticed", fatal);
        assert_error(&b.error, DN_OUT_OF_MEMORY, "out of memory");
    }
}

TEST(a_damaged_checkpoint_changes_nothing) {
    bench b = {0};
    dn_tensor *good, *after;
    assert_true(set_up(&b));
    step(&b);
    assert_int_equal(dn_trainer_save(b.trainer, &good, NULL), DN_OK);
    uint64_t random = 1, header;
    memcpy(&header, dn_tensor_data(good), sizeof header);
    int refused = 0;
    for (int i = 0; i < 100; i++) {
        size_t size =
            i % 4 ? dn_tensor_bytes(good) : 9 + random_below(&random, (uint32_t)dn_tensor_bytes(good) - 9);
        uint8_t *bad = memcpy(malloc(size), dn_tensor_data(good), size);
        if (i % 4)
            bad[random_below(&random, (uint32_t)header)] =
                (uint8_t)RANDOM_OF(&random, '"', '\\', '}', '[', 0);
        refused += dn_trainer_restore(b.trainer, bad, size, NULL) != DN_OK;
        free(bad);
    }
    assert_in_range(refused, 90, 100);
    assert_int_equal(dn_trainer_save(b.trainer, &after, NULL), DN_OK);
    assert_memory_equal(dn_tensor_data(good), dn_tensor_data(after), dn_tensor_bytes(good));
    dn_tensor_release(good);
    dn_tensor_release(after);
    tear_down(&b);
}

TEST(a_checkpoint_with_impossible_moments_is_refused) {
    bench b = {0};
    dn_tensor *file;
    assert_true(set_up(&b));
    assert_int_equal(dn_trainer_save(b.trainer, &file, NULL), DN_OK);
    float *last = (float *)((char *)dn_tensor_data(file) + dn_tensor_bytes(file)) - 1; // a mean of squares
    const float values[] = {-1, NAN};
    for (int i = 0; i < DN_COUNT(values); i++) {
        *last = values[i];
        dn_trainer_restore(b.trainer, dn_tensor_data(file), dn_tensor_bytes(file), &b.error);
        assert_error(&b.error, DN_INVALID_ARGUMENT, "damaged at \"second_moments/");
    }
    dn_tensor_release(file);
    tear_down(&b);
}

// ---- PyTorch's exports, which a trainer revises

static bool restore_file(bench *b, const char *path) {
    static uint8_t bytes[1 << 16];
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    return !dn_trainer_restore(b->trainer, bytes, size, &b->error);
}

static bool open_export(bench *b, const char *name, const dn_trainer_options *options) {
    char path[96];
    dn_model *model = NULL;
    snprintf(path, sizeof path, "tests/training/exported/%s.onnx", name);
    bool made = !dn_engine_create(&(dn_engine_options){1, {allocate, release, b}}, &b->engine, &b->error) &&
                !dn_model_load_file(b->engine, path, &model, &b->error) &&
                !dn_trainer_create(model, options, &b->trainer, &b->error);
    dn_model_release(model);
    return made;
}

static bool revise_and_export(bench *b, const char *name, const char *old_checkpoint) {
    dn_tensor *file = NULL;
    bool lived = open_export(b, name, &(dn_trainer_options){DN_LOSS_MSE}) &&
                 !dn_trainer_export(b->trainer, &file, &b->error) &&
                 (!old_checkpoint || restore_file(b, old_checkpoint));
    dn_tensor_release(file);
    tear_down(b);
    return lived;
}

TEST(running_out_of_memory_in_a_revision_is_an_error) {
    const char *const names[] = {"dropout-script", "fresh_norms-dynamo", "repeated_rows-script",
                                 "scalars-dynamo"};
    for (int i = 0; i < DN_COUNT(names); i++) {
        const char *old_checkpoint = i == 0 ? "tests/training/first-release/dropout.safetensors" : NULL;
        bench whole = {0};
        assert_true(revise_and_export(&whole, names[i], old_checkpoint));
        for (long fatal = 1; fatal <= whole.allocations; fatal++) {
            bench b = {.fatal_allocation = fatal};
            if (revise_and_export(&b, names[i], old_checkpoint))
                fail_msg("%s: failure %ld went unnoticed", names[i], fatal);
            assert_error(&b.error, DN_OUT_OF_MEMORY, "out of memory");
        }
    }
}

static dn_tensor *zeros(bench *b, dn_type type, int rank, const int64_t *dims) {
    static const int64_t ZEROS[512];
    dn_tensor *tensor;
    assert_int_equal(dn_tensor_create(b->engine, type, rank, dims, ZEROS, &tensor, NULL), DN_OK);
    return tensor;
}

TEST(sums_losses_on_batch_statistics_and_lists_its_initializers) {
    const dn_loss_term terms[] = {{DN_LOSS_CROSS_ENTROPY, .class_weights = (float[]){1, 2, 3}, 3},
                                  {DN_LOSS_SOFTMAX_DICE, .weight = 0.5},
                                  {0}};
    bench b = {0};
    assert_true(
        open_export(&b, "fresh_norms-dynamo",
                    &(dn_trainer_options){.losses = terms, (const char *[]){"0", NULL}, DN_LAYER_TRAINING}));
    assert_string_equal(dn_trainer_warning(b.trainer), "");
    assert_string_equal(dn_trainer_initializer(b.trainer, 0)->path, "0.weight");
    assert_string_equal(dn_trainer_initializer(b.trainer, 0)->reason, "`frozen` names it");
    assert_null(dn_trainer_initializer(b.trainer, -1));

    dn_tensor *images = zeros(&b, DN_FLOAT32, 4, (int64_t[]){3, 2, 8, 8});
    b.tokens = zeros(&b, DN_INT64, 1, (int64_t[]){3});
    dn_batch batch = {&images, .targets = &b.tokens};
    double before, after;
    assert_int_equal(dn_trainer_evaluate(b.trainer, &batch, &before, NULL), DN_OK);
    for (int i = 0; i < 5; i++)
        assert_int_equal(dn_trainer_step(b.trainer, &batch, &(dn_step_report){0}, NULL), DN_OK);
    assert_int_equal(dn_trainer_evaluate(b.trainer, &batch, &after, NULL), DN_OK);
    assert_true(after < before);
    dn_tensor_release(images);
    tear_down(&b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(learns_and_gives_a_gradient_for_each_weight),
        cmocka_unit_test(running_out_of_memory_is_an_error),
        cmocka_unit_test(running_out_of_memory_in_a_revision_is_an_error),
        cmocka_unit_test(sums_losses_on_batch_statistics_and_lists_its_initializers),
        cmocka_unit_test(a_damaged_checkpoint_changes_nothing),
        cmocka_unit_test(a_checkpoint_with_impossible_moments_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
