// Adapters through the C API, with memory running out and with damaged files.
#include "support/check.h"
#include "support/host.h"
#include "support/random.h"

typedef struct bench {
    host host;
    dn_trainer *trainer;
    dn_session *session;
    dn_tensor *adapter;
} bench;

static void set_up(bench *b) {
    dn_error *error = &b->host.error;
    dn_model *model;
    host_begin(&b->host);
    dn_model_load_file(b->host.engine, "tests/generation/tiny-llama-int4-cpu/model.onnx", &model, error);
    assert_no_error(error);
    dn_trainer_create(model, &(dn_trainer_options){DN_LOSS_MSE, .lora_rank = 2}, &b->trainer, error);
    assert_no_error(error);
    assert_int_equal(dn_session_create(model, NULL, &b->session, error), DN_OK);
    assert_int_equal(dn_trainer_save_adapter(b->trainer, &b->adapter, error), DN_OK);
    dn_model_release(model);
}

static void tear_down(bench *b) {
    dn_tensor_release(b->adapter);
    dn_trainer_release(b->trainer);
    dn_session_release(b->session);
    host_end(&b->host);
}

static bool save_export_and_load(bench *b) {
    dn_error *error = &b->host.error;
    dn_tensor *adapter = NULL, *model = NULL;
    bool succeeded =
        !dn_trainer_save_adapter(b->trainer, &adapter, error) &&
        !dn_trainer_export(b->trainer, &model, error) &&
        !dn_session_set_adapter(b->session, dn_tensor_data(adapter), dn_tensor_bytes(adapter), 0, error);
    dn_tensor_release(adapter);
    dn_tensor_release(model);
    return succeeded;
}

TEST(running_out_of_memory_is_an_error) {
    bench b = {0};
    set_up(&b);
    int64_t before = b.host.allocations;
    assert_true(save_export_and_load(&b));
    for (int64_t count = b.host.allocations - before, i = 1; i <= count; i++) {
        b.host.failing = b.host.allocations + i;
        assert_false(save_export_and_load(&b));
        assert_error(&b.host.error, DN_OUT_OF_MEMORY, "out of memory");
    }
    tear_down(&b);
}

TEST(a_damaged_header_is_refused_or_harmless) {
    bench b = {0};
    set_up(&b);
    uint64_t random = 1, header;
    memcpy(&header, dn_tensor_data(b.adapter), sizeof header);
    size_t size = dn_tensor_bytes(b.adapter);
    int refused = 0;
    for (int i = 0; i < 500; i++) {
        uint8_t *bad = memcpy(malloc(size), dn_tensor_data(b.adapter), size);
        bad[random_below(&random, (uint32_t)header)] =
            (uint8_t)RANDOM_OF(&random, '"', ',', '0', '9', 'B', '[', 0);
        refused += dn_session_set_adapter(b.session, bad, size, 0, NULL) != DN_OK;
        free(bad);
    }
    assert_in_range(refused, 400, 500);
    tear_down(&b);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(running_out_of_memory_is_an_error),
                                       cmocka_unit_test(a_damaged_header_is_refused_or_harmless)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
