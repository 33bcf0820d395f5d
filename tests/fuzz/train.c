// Any model trains or is refused with a reason, and the file that is exported answers as its trainer does.
#include "model_target.h"

// A model that lacks such a layer is refused if it is to train, so that is seldom asked for.
static dn_layer_mode choose_mode(uint32_t choice) {
    return choice % 16 == 0 ? DN_LAYER_TRAINING : choice % 2 ? DN_LAYER_INFERENCE : DN_LAYER_AS_EXPORTED;
}

static dn_trainer_options choose_options(uint32_t choice) {
    return (dn_trainer_options){.loss = DN_LOSS_MSE,
                                .optimizer = (dn_optimizer)(choice % 3),
                                .lora_rank = choice / 3 % 8 ? 0 : 2,
                                .memory_limit = choice / 24 % 4 ? 0 : 1 + (choice >> 20),
                                .batch_norm = choose_mode(choice >> 8),
                                .dropout = choose_mode(choice >> 12)};
}

static result predict(dn_trainer *trainer, dn_tensor *const *inputs) {
    result r = {0};
    reset_meter();
    if (dn_trainer_run(trainer, inputs, r.outputs, &r.error)) assert_true(r.error.message[0]);
    return r;
}

static void step_towards_zero(host *h, dn_trainer *trainer, dn_tensor *const *inputs) {
    result before = predict(trainer, inputs);
    dn_tensor *target = before.outputs[0];
    if (target && dn_is_float(target->type)) {
        memset(target->data, 0, dn_tensor_bytes(target));
        dn_step_report report;
        reset_meter();
        if (dn_trainer_step(trainer, &(dn_batch){inputs, target}, &report, &h->error))
            assert_true(h->error.message[0]);
    }
    release_all(before.outputs);
}

static void check_export(host *h, dn_trainer *trainer, dn_tensor *const *inputs) {
    result expected = predict(trainer, inputs);
    dn_tensor *file = NULL;
    dn_model *model = NULL;
    dn_session *session = NULL;
    if (!dn_failed(&expected.error) && !dn_trainer_export(trainer, &file, &h->error)) {
        result actual = {0};
        if (!dn_model_load(h->engine, file->data, file->count, &model, &actual.error) &&
            !dn_session_create(model, NULL, &session, &actual.error))
            actual = run(session, inputs);
        if (actual.error.status != DN_OUT_OF_MEMORY) assert_no_error(&actual.error);
        if (session && !session->random_state) assert_alike(&expected, &actual);
        release_all(actual.outputs);
    }
    dn_session_release(session);
    dn_model_release(model);
    dn_tensor_release(file);
    release_all(expected.outputs);
}

void exercise(host *h, dn_model *model, uint32_t choice) {
    dn_trainer_options options = choose_options(choice);
    dn_trainer *trainer;
    if (dn_trainer_create(model, &options, &trainer, &h->error)) {
        assert_true(h->error.message[0]);
        return;
    }
    dn_tensor *inputs[MAX_PORTS];
    make_inputs(model, 0, 0, inputs);
    // Defaults are weights, which train and cannot be fed.
    for (int i = 0; i < dn_model_input_count(model); i++)
        if (dn_model_input(model, i)->has_default) dn_replace_tensor(&inputs[i], NULL);
    step_towards_zero(h, trainer, inputs);
    result original = run_once(model, inputs, 0);
    if (!dn_failed(&original.error)) check_export(h, trainer, inputs);
    release_all(original.outputs);
    release_all(inputs);
    dn_trainer_release(trainer);
}
