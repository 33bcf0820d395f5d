// Making a trainer, and making it anew for a checkpoint.
#include "train/trainer.h"

#include <math.h>

#include "grad/optimizers.h"

static dn_tensor *first_state(dn_trainer *t, int index) {
    const dn_port *port = dn_state_port(t, index);
    int slot = dn_state_slot(t, index);
    dn_tensor *initializer = slot == DN_NO_SLOT ? NULL : t->model->onnx.slots.items[slot].initializer;
    return dn_new_filled(t->arena.heap, port->rank, port->dims, initializer, 0, t->arena.error);
}

static bool make_state(dn_trainer *t) {
    dn_error *error = t->arena.error;
    const dn_onnx_graph *graph = t->session->model->onnx.graph;
    t->feeds = dn_new(&t->arena, dn_tensor *, graph->inputs.count);
    t->results = dn_new(&t->arena, dn_tensor *, graph->outputs.count);
    t->is_remote = dn_new(&t->arena, bool, dn_state_count(t));
    if (dn_failed(error)) return false;
    t->state = t->feeds + graph->inputs.count - dn_state_count(t);
    for (int i = 0; i < dn_state_count(t); i++) t->state[i] = first_state(t, i);
    if (dn_failed(error)) return false;
    for (int i = 0; i < t->adapters.count; i++) dn_start_adapter(t, &t->adapters.items[i]);
    return true;
}

static bool set_up(dn_trainer *t, dn_error *error) {
    t->arena = (dn_arena){t->setup.arena.heap, error};
    t->revision = dn_new(&t->arena, dn_revision, 1);
    if (!t->revision || !dn_begin_revision(t->revision, &t->arena, t->setup.original)) return false;
    t->model = &t->revision->model;
    if (!dn_choose_weights(t)) return false;
    t->width = 1 + dn_moment_count(&t->options) + (t->options.accumulation > 1);
    dn_model *model = dn_make_training_model(t);
    dn_session_options options = {
        .seed = t->options.seed, .precision = t->options.precision, .memory_limit = t->options.memory_limit};
    if (model) dn_session_create(model, &options, &t->session, t->arena.error);
    dn_model_release(model);
    return t->session && make_state(t);
}

// All but the arena and the setup.
static void tear_down(dn_trainer *t) {
    for (int i = 0; t->state && i < dn_state_count(t); i++) dn_tensor_release(t->state[i]);
    dn_session_release(t->session);
    dn_free_revision(t->revision);
}

dn_status dn_trainer_create(dn_model *model, const dn_trainer_options *options, dn_trainer **result,
                            dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    *result = NULL;
    dn_trainer *t = dn_alloc_zeroed(model->engine->heap, sizeof *t, error);
    if (!t) return error->status;
    model->references++;
    t->setup = (dn_trainer_setup){{model->engine->heap, error}, model};
    if (dn_settle_options(t, options ? options : &(dn_trainer_options){0}) && set_up(t, error))
        *result = t;
    else
        dn_trainer_release(t);
    return error->status;
}

void dn_trainer_release(dn_trainer *t) {
    if (!t) return;
    dn_model *original = t->setup.original;
    tear_down(t);
    for (int i = 0; i < t->setup.terms.count; i++) dn_tensor_release(t->setup.terms.items[i].class_weights);
    dn_arena_free(&t->arena);
    dn_arena_free(&t->setup.first_arena);
    dn_arena_free(&t->setup.arena);
    dn_free(t);
    dn_model_release(original);
}

// ---- Switching the selection

// The host knows the kept session, and may have given it a device. So it takes over what the fresh one runs.
static void exchange_models(dn_session *kept, dn_session *fresh) {
    dn_drop_executables(kept);
    dn_session old = *kept;
    kept->model = fresh->model, fresh->model = old.model;
    kept->executables = fresh->executables, fresh->executables = old.executables;
    kept->environment = fresh->environment, fresh->environment = old.environment;
    kept->slot_count = fresh->slot_count, fresh->slot_count = old.slot_count;
    kept->random_state = fresh->random_state;
}

static void retire(dn_trainer *t, dn_trainer *before) {
    dn_session *kept = before->session;
    exchange_models(kept, t->session);
    before->session = t->session;
    t->session = kept;
    tear_down(before);
    if (t->setup.first_arena.heap)
        dn_arena_free(&before->arena);
    else
        t->setup.first_arena = before->arena;
}

static void go_back(dn_trainer *t, dn_trainer *before) {
    tear_down(t);
    dn_arena_free(&t->arena);
    *t = *before;
}

void dn_switch_selection(dn_trainer *t, void (*fill)(dn_trainer *t, const dn_safetensors *file),
                         const dn_safetensors *file) {
    dn_error *error = file->arena->error;
    dn_trainer before = *t;
    *t = (dn_trainer){.setup = before.setup, before.options, !before.is_first_selection};
    if (set_up(t, error)) fill(t, file);
    (dn_failed(error) ? go_back : retire)(t, &before);
}

// ---- Members

int dn_trainer_weight_count(const dn_trainer *t) {
    return t->weights.count;
}

const dn_port *dn_trainer_weight(const dn_trainer *t, int index) {
    return index >= 0 && index < t->weights.count ? &t->weights.items[index].port : NULL;
}

double dn_trainer_learning_rate(const dn_trainer *t) {
    return t->options.learning_rate;
}

dn_status dn_trainer_set_learning_rate(dn_trainer *t, double rate, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    if (dn_check_number("the learning rate", rate, INFINITY, error)) t->options.learning_rate = rate;
    return error->status;
}
