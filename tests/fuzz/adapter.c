// Any bytes are taken as a LoRA adapter or are refused, and a refusal changes nothing.
#include "fuzz.h"
#include "support/check.h"
#include "support/host.h"

static host h;
static dn_session *session;
static dn_tensor *good;
static int32_t usual_token;

static bool take_one(void *user, int32_t token) {
    *(int32_t *)user = token;
    return false;
}

// -1 if none can be chosen, as with an adapter full of NaN.
static int32_t next_token(void) {
    int32_t token = -1;
    dn_generate(session, (int32_t[]){3, 1}, 2, &(dn_generate_options){take_one, .user = &token}, &h.error);
    return token;
}

static void set_up(void) {
    if (session) return;
    host_begin(&h);
    h.max_bytes = MEMORY_BUDGET;
    dn_model *model;
    dn_trainer *trainer;
    dn_trainer_options options = {DN_LOSS_MSE, .lora_rank = 1,
                                  .lora_targets = (const char *[]){"o_proj", NULL}};
    if (dn_model_load_file(h.engine, "tests/generation/tiny-llama-int4-cpu/model.onnx", &model, &h.error) ||
        dn_trainer_create(model, &options, &trainer, &h.error) ||
        dn_trainer_save_adapter(trainer, &good, &h.error) ||
        dn_session_create(model, NULL, &session, &h.error)) {
        fail_msg("%s", h.error.message);
        return;
    }
    dn_trainer_release(trainer);
    dn_model_release(model);
    usual_token = next_token();
    assert_no_error(&h.error);
}

// It needs no corpus: a good adapter takes the place of any input that is too short to be one.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    (void)seed;
    set_up();
    if (size < 8) memcpy(data, dn_tensor_data(good), size = DN_MIN(dn_tensor_bytes(good), room));
    return LLVMFuzzerMutate(data, size, room);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    set_up();
    if (dn_session_set_adapter(session, data, size, 0, &h.error)) {
        assert_true(h.error.message[0]);
    } else {
        next_token();
        assert_int_equal(dn_session_set_adapter(session, NULL, 0, 0, NULL), DN_OK);
    }
    assert_int_equal(next_token(), usual_token);
    return 0;
}
