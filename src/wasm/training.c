// The trainer, for JavaScript, which runs its session between the halves of a task. js/train/abi.ts declares
// the same.
#include "train/trainer.h"
#include "wasm/export.h"

// As js/train/options.ts writes them. The first three are the addresses of lists of names.
typedef struct settings {
    double output, trainable, lora_targets, loss, class_axis, optimizer, learning_rate, momentum, beta1,
        beta2, epsilon, weight_decay, max_gradient_norm, accumulation, lora_rank, lora_alpha, seed, precision,
        memory_limit;
} settings;

static const char *const *names_at(double address) {
    return (const char *const *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

dn_status EXPORT(dn_wasm_trainer_create)(dn_model *model, const settings *s, dn_trainer **trainer,
                                         dn_error *error) {
    const char *const *output = names_at(s->output);
    dn_trainer_options options = {(dn_loss)s->loss,
                                  output ? *output : NULL,
                                  (int)s->class_axis,
                                  (dn_optimizer)s->optimizer,
                                  s->learning_rate,
                                  s->momentum,
                                  s->beta1,
                                  s->beta2,
                                  s->epsilon,
                                  s->weight_decay,
                                  s->max_gradient_norm,
                                  (int)s->accumulation,
                                  names_at(s->trainable),
                                  names_at(s->lora_targets),
                                  (int)s->lora_rank,
                                  s->lora_alpha,
                                  (uint64_t)s->seed,
                                  (dn_precision)s->precision,
                                  .memory_limit = (uint64_t)s->memory_limit};
    return dn_trainer_create(model, &options, trainer, error);
}

dn_session *EXPORT(dn_wasm_trainer_session)(const dn_trainer *t) {
    return t->session;
}

// `tensors` has the inputs, the target and the mask. `slots` takes the session's feeds and results.
dn_status EXPORT(dn_wasm_trainer_begin)(dn_trainer *t, dn_training_task task, dn_tensor *const *tensors,
                                        dn_tensor ***slots, dn_error *error) {
    dn_tensor *const *labels = tensors + dn_trained_graph(t)->inputs.count;
    dn_trainer_begin(t, task, &(dn_batch){tensors, labels[0], labels[1]}, dn_error_begin(error, NULL));
    slots[0] = t->feeds;
    slots[1] = t->results;
    return error->status;
}

dn_status EXPORT(dn_wasm_trainer_fetch)(dn_trainer *t, bool state, dn_error *error) {
    (state ? dn_trainer_fetch_state : dn_trainer_fetch_results)(t, dn_error_begin(error, NULL));
    return error->status;
}

dn_tensor *EXPORT(dn_wasm_trainer_gradient)(const dn_trainer *t, int weight) {
    return dn_gradient_result(t, weight);
}

// Gives the report's four fields, in order.
void EXPORT(dn_wasm_trainer_adopt)(dn_trainer *t, double *fields) {
    dn_step_report report = dn_trainer_adopt(t);
    fields[0] = report.loss;
    fields[1] = report.gradient_norm;
    fields[2] = report.skipped;
    fields[3] = report.peak_bytes;
}

void EXPORT(dn_wasm_trainer_end)(dn_trainer *t) {
    dn_trainer_end(t);
}
