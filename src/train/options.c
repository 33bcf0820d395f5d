// Checking a trainer's options, filling in their defaults, and keeping a copy of them.
#include <math.h>
#include <string.h>

#include "grad/losses.h"
#include "train/trainer.h"

enum { DEFAULT_IGNORE_INDEX = -100 };

bool dn_check_number(const char *name, double value, double limit, dn_error *error) {
    return (value >= 0 && value < limit) ||
           dn_fail(error, DN_INVALID_ARGUMENT, "%s must be at least 0, and %s", name,
                   limit == 1 ? "below 1" : "finite");
}

static void settle(const char *name, double *value, double fallback, double limit, dn_error *error) {
    *value = *value == 0 ? fallback : *value == DN_ZERO ? 0 : *value;
    dn_check_number(name, *value, limit, error);
}

static void settle_numbers(dn_trainer_options *o, dn_error *error) {
    dn_check_reserved(o, error);
    if ((unsigned)o->batch_norm > DN_LAYER_INFERENCE || (unsigned)o->dropout > DN_LAYER_INFERENCE)
        dn_fail(error, DN_INVALID_ARGUMENT, "a layer's mode is unknown");
    if ((unsigned)o->optimizer > DN_OPTIMIZER_SGD)
        dn_fail(error, DN_INVALID_ARGUMENT, "the optimizer is unknown");
    if (o->accumulation < 0 || o->lora_rank < 0)
        dn_fail(error, DN_INVALID_ARGUMENT, "the accumulation and LoRA's rank cannot be negative");
    settle("the learning rate", &o->learning_rate, 1e-3, INFINITY, error);
    settle("the momentum", &o->momentum, 0, INFINITY, error);
    settle("beta1", &o->beta1, 0.9, 1, error);
    settle("beta2", &o->beta2, 0.999, 1, error);
    settle("epsilon", &o->epsilon, 1e-8, INFINITY, error);
    settle("the weight decay", &o->weight_decay, o->optimizer == DN_OPTIMIZER_ADAMW ? 0.01 : 0, INFINITY,
           error);
    settle("the largest gradient norm", &o->max_gradient_norm, 0, INFINITY, error);
    settle("LoRA's alpha", &o->lora_alpha, o->lora_rank, INFINITY, error);
    o->accumulation = DN_MAX(o->accumulation, 1);
    o->class_axis = o->class_axis ? o->class_axis : 1;
}

static const char *const *kept_names(dn_arena *arena, const char *const *names) {
    int count = 0;
    while (names && names[count]) count++;
    const char **copy = names ? dn_new(arena, const char *, count + 1) : NULL;
    for (int i = 0; copy && i < count; i++) copy[i] = dn_arena_string(arena, names[i], strlen(names[i]));
    return copy;
}

// ---- Losses

static int find_output(const dn_trainer_setup *setup, const char *name) {
    const dn_ports *outputs = &setup->original->onnx.graph->outputs;
    for (int i = 0; i < outputs->count; i++)
        if (!name || !strcmp(outputs->items[i].name, name)) return i;
    return dn_fail(setup->arena.error, DN_INVALID_ARGUMENT, "the model has no output \"%s\"",
                   name ? name : "");
}

static void check_term(const dn_loss_term *term, dn_error *error) {
    bool takes_weights = dn_takes_labels(term->loss) || term->loss == DN_LOSS_BCE_WITH_LOGITS;
    bool has_foreign_setting = (term->class_count && !takes_weights) ||
                               (term->has_ignore_index && !dn_takes_labels(term->loss)) ||
                               (term->label_smoothing != 0 && term->loss != DN_LOSS_CROSS_ENTROPY);
    dn_check_reserved(term, error);
    if (term->loss < DN_LOSS_OUTPUT || term->loss > DN_LOSS_SOFTMAX_DICE)
        dn_fail(error, DN_INVALID_ARGUMENT, "no loss is chosen");
    if (has_foreign_setting)
        dn_fail(error, DN_INVALID_ARGUMENT, "a loss has a setting that it does not take");
    if (!term->class_weights != !term->class_count)
        dn_fail(error, DN_INVALID_ARGUMENT, "class weights need a count");
    dn_check_number("the label smoothing", term->label_smoothing, 1, error);
    for (int i = 0; i < term->class_count && !dn_failed(error); i++)
        dn_check_number("a class's weight", term->class_weights[i], INFINITY, error);
}

static void add_term(dn_trainer_setup *setup, dn_loss_term given, const dn_trainer_options *o) {
    dn_error *error = setup->arena.error;
    const char *output = given.output ? given.output : o->output;
    check_term(&given, error);
    settle("a loss's weight", &given.weight, 1, INFINITY, error);
    given.class_axis = given.class_axis ? given.class_axis : o->class_axis;
    given.ignore_index = given.has_ignore_index ? given.ignore_index : DEFAULT_IGNORE_INDEX;
    setup->names_outputs |= output != NULL;
    dn_term term = {given, find_output(setup, output)};
    if (dn_failed(error) || !dn_push(&setup->arena, &setup->terms, term) || !given.class_count) return;
    dn_tensor_create(setup->original->engine, DN_FLOAT32, 1, &(int64_t){given.class_count},
                     given.class_weights, &setup->terms.items[setup->terms.count - 1].class_weights, error);
}

static void add_terms(dn_trainer_setup *setup, const dn_trainer_options *o) {
    if (o->loss && o->losses)
        dn_fail(setup->arena.error, DN_INVALID_ARGUMENT, "both `loss` and `losses` are given");
    for (const dn_loss_term *term = o->losses; term && term->loss; term++) add_term(setup, *term, o);
    if (!setup->terms.count) add_term(setup, (dn_loss_term){o->loss}, o);
}

bool dn_settle_options(dn_trainer *t, const dn_trainer_options *given) {
    dn_trainer_options *o = &t->options;
    dn_arena *arena = &t->setup.arena;
    *o = *given;
    settle_numbers(o, arena->error);
    add_terms(&t->setup, o);
    o->output = NULL;
    o->losses = NULL;
    o->trainable = kept_names(arena, o->trainable);
    o->frozen = kept_names(arena, o->frozen);
    o->lora_targets = kept_names(arena, o->lora_targets);
    return !dn_failed(arena->error);
}
