// Any bytes restore a trainer or are refused, and a refusal changes nothing.
#include "base/tensor.h"
#include "fuzz.h"
#include "support/check.h"
#include "support/host.h"

static host h;
static dn_trainer *trainer;
static dn_tensor *good;

static dn_tensor *save(void) {
    dn_tensor *file;
    assert_int_equal(dn_trainer_save(trainer, &file, NULL), DN_OK);
    return file;
}

// The first checkpoint of the other selection makes a trainer keep one more arena for good.
static void switch_selection_once(void) {
    static const char KEY[] = ",\"selection\":\"2\"";
    dn_tensor *old = save();
    memset(strstr((char *)dn_tensor_data(old) + sizeof(uint64_t), KEY), ' ', sizeof KEY - 1);
    assert_int_equal(dn_trainer_restore(trainer, dn_tensor_data(old), dn_tensor_bytes(old), NULL), DN_OK);
    assert_int_equal(dn_trainer_restore(trainer, dn_tensor_data(good), dn_tensor_bytes(good), NULL), DN_OK);
    dn_tensor_release(old);
}

static void set_up(void) {
    if (trainer) return;
    host_begin(&h);
    h.max_bytes = MEMORY_BUDGET;
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "n,2");
    add_random_weight(&g, "w", "2,3");
    add_random_weight(&g, "bias", "3");
    add_node(&g, "Gemm", "x,w,bias", "y");
    add_output(&g, "y", DN_FLOAT32);
    dn_model *model = host_load(&h, g);
    dn_trainer_create(model, &(dn_trainer_options){DN_LOSS_MSE, .accumulation = 2}, &trainer, &h.error);
    dn_model_release(model);
    assert_no_error(&h.error);
    good = save();
    switch_selection_once();
}

// It needs no corpus: a good checkpoint takes the place of any input that is too short to be one.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    (void)seed;
    set_up();
    if (size < 8) memcpy(data, dn_tensor_data(good), size = DN_MIN(dn_tensor_bytes(good), room));
    return LLVMFuzzerMutate(data, size, room);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    set_up();
    int64_t live_blocks = h.live_blocks;
    if (dn_trainer_restore(trainer, data, size, &h.error))
        assert_true(h.error.message[0]);
    else
        assert_int_equal(dn_trainer_restore(trainer, dn_tensor_data(good), dn_tensor_bytes(good), NULL),
                         DN_OK);
    assert_same_tensors(dn_tensor_retain(good), save());
    assert_int_equal(h.live_blocks, live_blocks);
    return 0;
}
