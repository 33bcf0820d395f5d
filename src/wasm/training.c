// The trainer, for JavaScript, which runs its session between the halves of a task. js/host/trainer-abi.ts
// declares the same.
#include "train/trainer.h"
#include "wasm/export.h"

// As js/host/trainer-settings.ts writes them. A list is its address, and the terms follow the settings.
typedef struct term {
    double output, class_weights, loss, class_axis, weight, class_count, has_ignore_index, ignore_index,
        label_smoothing, is_sum;
} term;

typedef struct settings {
    double trainable, frozen, lora_targets, optimizer, learning_rate, momentum, beta1, beta2, epsilon,
        weight_decay, max_gradient_norm, accumulation, lora_rank, lora_alpha, seed, precision, memory_limit,
        batch_norm, dropout, term_count;
    term terms[];
} settings;

static const void *list_at(double address) {
    return (const void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static dn_loss_term read_term(const term *t) {
    const char *const *output = list_at(t->output);
    return (dn_loss_term){
        (dn_loss)t->loss,          output ? *output : NULL, (int)t->class_axis,       t->weight,
        list_at(t->class_weights), (int)t->class_count,     t->has_ignore_index != 0, (int)t->ignore_index,
        t->label_smoothing,        t->is_sum != 0};
}

static dn_trainer_options read_settings(const settings *s, const dn_loss_term *terms) {
    return (dn_trainer_options){.optimizer = (dn_optimizer)s->optimizer,
                                .learning_rate = s->learning_rate,
                                .momentum = s->momentum,
                                .beta1 = s->beta1,
                                .beta2 = s->beta2,
                                .epsilon = s->epsilon,
                                .weight_decay = s->weight_decay,
                                .max_gradient_norm = s->max_gradient_norm,
                                .accumulation = (int)s->accumulation,
                                .trainable = list_at(s->trainable),
                                .lora_targets = list_at(s->lora_targets),
                                .lora_rank = (int)s->lora_rank,
                                .lora_alpha = s->lora_alpha,
                                .seed = (uint64_t)s->seed,
                                .precision = (dn_precision)s->precision,
                                .memory_limit = (uint64_t)s->memory_limit,
                                .losses = terms,
                                .frozen = list_at(s->frozen),
                                .batch_norm = (dn_layer_mode)s->batch_norm,
                                .dropout = (dn_layer_mode)s->dropout};
}

dn_status EXPORT(dn_wasm_trainer_create)(dn_model *model, const settings *s, dn_trainer **trainer,
                                         dn_error *error) {
    dn_arena arena = {model->engine->heap, dn_error_begin(error, NULL)};
    dn_loss_term *terms = dn_new(&arena, dn_loss_term, (int)s->term_count + 1);
    for (int i = 0; terms && i < (int)s->term_count; i++) terms[i] = read_term(&s->terms[i]);
    dn_trainer_options options = read_settings(s, terms);
    if (terms) dn_trainer_create(model, &options, trainer, error);
    dn_arena_free(&arena);
    return error->status;
}

dn_session *EXPORT(dn_wasm_trainer_session)(const dn_trainer *t) {
    return t->session;
}

// `tensors` has the inputs, the target, the mask, a target for each output, then a mask for each. `slots`
// takes the session's feeds and results.
dn_status EXPORT(dn_wasm_trainer_begin)(dn_trainer *t, dn_training_task task, dn_tensor *const *tensors,
                                        dn_tensor ***slots, dn_error *error) {
    dn_tensor *const *labels = tensors + dn_trained_graph(t)->inputs.count;
    dn_batch batch = {tensors, labels[0], labels[1], labels + 2,
                      labels + 2 + dn_trained_graph(t)->outputs.count};
    dn_trainer_begin(t, task, &batch, dn_error_begin(error, NULL));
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

double EXPORT(dn_wasm_trainer_loss)(const dn_trainer *t) {
    return dn_result_loss(t);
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
