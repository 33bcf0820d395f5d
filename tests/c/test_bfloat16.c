// Weights whose low halves are zero take half the room, and give the same answers.
#include "session/session.h"
#include "support/check.h"
#include "support/host.h"

enum { DEPTH = 131, COLUMNS = 277, COUNT = DEPTH * COLUMNS };

// The weights are eighths and the inputs quarters, so every sum is exact.
static void check_product(bool transposed, float last_weight, bool is_narrow) {
    static float w[COUNT];
    for (int i = 0; i < COUNT; i++) w[i] = (float)(i * 37 % 251 - 125) / 8;
    w[COUNT - 1] = last_weight;
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "n,131");
    add_weight(&g, "w", DN_FLOAT32, transposed ? "277,131" : "131,277", w, sizeof w);
    add_node(&g, "Gemm", "x,w", "y", integers("transB", transposed ? "1" : "0"));
    add_output(&g, "y", DN_FLOAT32);
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, g);
    const int64_t row_counts[] = {1, 3, 2, 19, 2};
    for (int r = 0; r < DN_COUNT(row_counts); r++) {
        dn_tensor *x = host_ramp_of(&h, 2, (int64_t[]){row_counts[r], DEPTH});
        dn_tensor *y = host_run(&h, session, dn_tensor_retain(x));
        for (size_t i = 0; i < y->count; i++) {
            const float *row = (float *)x->data + i / COLUMNS * DEPTH;
            float sum = 0;
            for (size_t k = 0, c = i % COLUMNS; k < DEPTH; k++)
                sum += row[k] * w[transposed ? c * DEPTH + k : k * COLUMNS + c];
            assert_true(((float *)y->data)[i] == sum);
        }
        dn_tensor_release(x);
        dn_tensor_release(y);
    }

    dn_model *model = session->model;
    model->references++;
    dn_session_release(session);
    const dn_slot *slot = model->onnx.slots.items;
    while (!slot->initializer) slot++;
    size_t packed_bytes = h.live_bytes;
    assert_null(slot->initializer->data);
    assert_true(dn_tensor_pin(slot->initializer, &h.error));
    assert_memory_equal(slot->initializer->data, w, sizeof w);
    assert_int_equal(packed_bytes < sizeof w, is_narrow);
    dn_model_release(model);
    host_end(&h);
}

TEST(only_weights_that_lose_nothing_become_bfloat16) {
    for (int transposed = 0; transposed < 2; transposed++) {
        check_product(transposed, 255.0F / 8, true);
        check_product(transposed, 257.0F / 8, false);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_weights_that_lose_nothing_become_bfloat16)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
