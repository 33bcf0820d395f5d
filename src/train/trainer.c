// Making a trainer, and running its steps.
#include "train/trainer.h"

#include <math.h>
#include <string.h>

#include "grad/optimizers.h"
#include "onnx/write.h"

// ---- Making one

static bool check_number(const char *name, double value, double limit, dn_error *error) {
    return (value >= 0 && value < limit) ||
           dn_fail(error, DN_INVALID_ARGUMENT, "%s must be at least 0, and %s", name,
                   limit == 1 ? "below 1" : "finite");
}

static void settle(const char *name, double *value, double fallback, double limit, dn_error *error) {
    *value = *value == 0 ? fallback : *value == DN_ZERO ? 0 : *value;
    check_number(name, *value, limit, error);
}

static bool settle_options(dn_trainer_options *o, dn_error *error) {
    dn_check_reserved(o, error);
    if (o->loss < DN_LOSS_OUTPUT || o->loss > DN_LOSS_DICE)
        dn_fail(error, DN_INVALID_ARGUMENT, "no loss is chosen");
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
    o->output = NULL;
    o->trainable = o->lora_targets = NULL;
    return !dn_failed(error);
}

static bool find_output(dn_trainer *t, const char *name) {
    const dn_ports *outputs = &dn_trained_graph(t)->outputs;
    for (t->output = 0; t->output < outputs->count; t->output++)
        if (!name || !strcmp(outputs->items[t->output].name, name)) return true;
    return dn_fail(t->arena.error, DN_INVALID_ARGUMENT, "the model has no output \"%s\"", name ? name : "");
}

static bool make_state(dn_trainer *t) {
    dn_error *error = t->arena.error;
    const dn_onnx_graph *graph = t->session->model->onnx.graph;
    t->feeds = dn_new(&t->arena, dn_tensor *, graph->inputs.count);
    t->results = dn_new(&t->arena, dn_tensor *, graph->outputs.count);
    t->is_remote = dn_new(&t->arena, bool, dn_state_count(t));
    if (dn_failed(error)) return false;
    t->state = t->feeds + graph->inputs.count - dn_state_count(t);
    for (int i = 0; i < dn_state_count(t); i++) {
        const dn_weight *weight = &t->weights.items[i / t->width];
        dn_tensor *tensor = t->state[i] =
            dn_tensor_new(t->arena.heap, DN_FLOAT32, weight->port.rank, weight->port.dims, error);
        if (!tensor) return false;
        memset(tensor->data, 0, dn_tensor_bytes(tensor));
        if (i % t->width || weight->slot == DN_NO_SLOT) continue;
        dn_tensor *original = t->model->onnx.slots.items[weight->slot].initializer;
        if (!dn_tensor_pin(original, error)) return false;
        memcpy(tensor->data, original->data, dn_tensor_bytes(tensor));
        dn_tensor_unpin(original);
    }
    for (int i = 0; i < t->adapters.count; i++) dn_start_adapter(t, &t->adapters.items[i]);
    return true;
}

static bool set_up(dn_trainer *t, const dn_trainer_options *given) {
    t->options = *given;
    if (!settle_options(&t->options, t->arena.error) || !find_output(t, given->output) ||
        !dn_choose_weights(t, given))
        return false;
    t->width = 1 + dn_moment_count(&t->options) + (t->options.accumulation > 1);
    dn_model *model = dn_make_training_model(t);
    dn_session_options options = {
        .seed = given->seed, .precision = given->precision, .memory_limit = given->memory_limit};
    if (model) dn_session_create(model, &options, &t->session, t->arena.error);
    dn_model_release(model);
    return t->session && make_state(t);
}

dn_status dn_trainer_create(dn_model *model, const dn_trainer_options *options, dn_trainer **result,
                            dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    *result = NULL;
    dn_trainer *t = dn_alloc_zeroed(model->engine->heap, sizeof *t, error);
    if (!t) return error->status;
    model->references++;
    t->model = model;
    t->arena = (dn_arena){model->engine->heap, error};
    if (set_up(t, options ? options : &(dn_trainer_options){0}))
        *result = t;
    else
        dn_trainer_release(t);
    return error->status;
}

void dn_trainer_release(dn_trainer *t) {
    if (!t) return;
    for (int i = 0; t->state && i < dn_state_count(t); i++) dn_tensor_release(t->state[i]);
    dn_session_release(t->session);
    dn_model_release(t->model);
    dn_arena_free(&t->arena);
    dn_free(t);
}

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
    if (check_number("the learning rate", rate, INFINITY, error)) t->options.learning_rate = rate;
    return error->status;
}

// ---- Running

static dn_tensor *given_or(dn_trainer *t, dn_tensor *given, int64_t fallback, dn_error *error) {
    return given ? dn_tensor_retain(given) : dn_new_single(t->arena.heap, DN_INT32, 0, fallback, error);
}

// Whether the mask, broadcast to the labels, is 0 at a label. One that does not fit is refused later.
static bool is_masked(const dn_tensor *labels, size_t label, const dn_tensor *mask) {
    size_t place = 0, stride = 1;
    for (int axis = mask->rank - 1, own = labels->rank - 1; axis >= 0; axis--, own--) {
        if (own < 0 || (mask->dims[axis] != 1 && mask->dims[axis] != labels->dims[own])) return true;
        place += label % (size_t)mask->dims[axis] * stride;
        stride *= (size_t)mask->dims[axis];
        label /= (size_t)labels->dims[own];
    }
    dn_number weight = dn_read_element(mask->type, mask->data, place);
    return dn_is_float(mask->type) ? weight.real == 0 : weight.integer == 0;
}

// The loss refuses a negative label too, but cannot say which it was. This sees only tensors on the CPU.
static void check_labels(const dn_tensor *labels, const dn_tensor *mask, dn_error *error) {
    if (!labels->data || dn_is_float(labels->type) || (mask && !mask->data)) return;
    for (size_t i = 0; i < labels->count; i++) {
        int64_t label = dn_read_element(labels->type, labels->data, i).integer;
        if (label >= 0 || (mask && is_masked(labels, i, mask))) continue;
        dn_fail(error, DN_INVALID_ARGUMENT, "the target has the label %lld; use the mask to leave places out",
                (long long)label);
        return;
    }
}

static bool check_batch(const dn_trainer *t, const dn_batch *batch, dn_error *error) {
    const dn_onnx_graph *graph = dn_trained_graph(t);
    dn_check_reserved(batch, error);
    for (int i = 0; i < graph->inputs.count; i++)
        if (batch->inputs[i] && t->has_gradient[graph->input_slots.items[i]])
            dn_fail(error, DN_INVALID_ARGUMENT, "input \"%s\" is a weight that is training",
                    graph->inputs.items[i].name);
    if (t->task != DN_PREDICT && !batch->target != (t->options.loss == DN_LOSS_OUTPUT))
        dn_fail(error, DN_INVALID_ARGUMENT,
                batch->target ? "this loss takes no target" : "the target is missing");
    if (batch->target && t->options.loss == DN_LOSS_CROSS_ENTROPY)
        check_labels(batch->target, batch->mask, error);
    return !dn_failed(error);
}

// A copy that is fetched from a GPU lasts for one task, so none is left half filled if the GPU fails.
static void note_remote_state(dn_trainer *t) {
    for (int i = 0; i < dn_state_count(t); i++) t->is_remote[i] = !t->state[i]->data;
}

bool dn_trainer_begin(dn_trainer *t, dn_training_task task, const dn_batch *batch, dn_error *error) {
    dn_heap_take_peak(t->arena.heap);
    note_remote_state(t);
    t->task = task == DN_UPDATE && t->accumulated + 1 < t->options.accumulation ? DN_ACCUMULATE : task;
    if (!check_batch(t, batch, error)) return false;
    int count = dn_trained_graph(t)->inputs.count;
    for (int i = 0; i < count; i++)
        t->feeds[i] = batch->inputs[i] ? dn_tensor_retain(batch->inputs[i]) : NULL;
    dn_heap *heap = t->arena.heap;
    dn_tensor **own = t->feeds + count;
    own[DN_TASK_INPUT] = given_or(t, NULL, t->task, error);
    own[DN_TARGET_INPUT] = given_or(t, batch->target, 0, error);
    own[DN_MASK_INPUT] = given_or(t, batch->mask, 1, error);
    own[DN_SCHEDULE_INPUT] = dn_tensor_new(heap, DN_FLOAT32, 1, &(int64_t){DN_SCHEDULE_SIZE}, error);
    own[DN_CARRY_INPUT] = dn_tensor_new(heap, DN_FLOAT32, 0, NULL, error);
    if (dn_failed(error)) return false;
    dn_schedule_update(&t->options, t->updates + 1, own[DN_SCHEDULE_INPUT]->data);
    *(float *)own[DN_CARRY_INPUT]->data = t->accumulated ? 1 : 0;
    return true;
}

bool dn_trainer_fetch_results(dn_trainer *t, dn_error *error) {
    int count = t->step.outputs.count - (t->task == DN_DIFFERENTIATE ? 0 : dn_state_count(t));
    for (int i = 0; i < count && !dn_failed(error); i++)
        dn_download(t->session->backend, t->results[i], error);
    return !dn_failed(error);
}

bool dn_trainer_fetch_state(dn_trainer *t, dn_error *error) {
    note_remote_state(t);
    for (int i = 0; i < dn_state_count(t) && !dn_failed(error); i++)
        dn_download(t->session->backend, t->state[i], error);
    return !dn_failed(error);
}

// A step writes its state to new tensors, so one that went wrong is undone by not taking them.
dn_step_report dn_trainer_adopt(dn_trainer *t) {
    dn_tensor **results = dn_step_results(t), **state = results + DN_STEP_RESULTS;
    dn_step_report report = {*(float *)results[DN_LOSS_RESULT]->data, *(float *)results[DN_NORM_RESULT]->data,
                             .peak_bytes = dn_heap_take_peak(t->arena.heap)};
    report.skipped = !isfinite(report.loss) || !isfinite(report.gradient_norm);
    if (report.skipped) return report;
    for (int i = 0; i < dn_state_count(t); i++) {
        if (!state[i]->count) continue;
        dn_tensor_release(t->state[i]);
        t->state[i] = dn_tensor_retain(state[i]);
        t->is_remote[i] = false;
    }
    t->accumulated = t->task == DN_UPDATE ? 0 : t->accumulated + 1;
    t->updates += t->task == DN_UPDATE;
    return report;
}

static void clear(dn_tensor **tensors, int count) {
    for (int i = 0; i < count; i++) {
        dn_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

void dn_trainer_end(dn_trainer *t) {
    clear(t->feeds, (int)(t->state - t->feeds));
    clear(t->results, t->step.outputs.count);
    for (int i = 0; i < dn_state_count(t); i++) {
        if (!t->is_remote[i]) continue;
        dn_tensor_drop_host_copy(t->state[i]);
        t->is_remote[i] = false;
    }
}

static bool perform(dn_trainer *t, dn_training_task task, const dn_batch *batch, dn_error *error) {
    return dn_trainer_begin(t, task, batch, error) &&
           dn_session_run(t->session, t->feeds, t->results, error) == DN_OK;
}

dn_status dn_trainer_step(dn_trainer *t, const dn_batch *batch, dn_step_report *report, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    *report = perform(t, DN_UPDATE, batch, error) ? dn_trainer_adopt(t) : (dn_step_report){.skipped = true};
    dn_trainer_end(t);
    return error->status;
}

dn_status dn_trainer_gradients(dn_trainer *t, const dn_batch *batch, dn_tensor **gradients, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    bool ran = perform(t, DN_DIFFERENTIATE, batch, error);
    for (int i = 0; i < t->weights.count; i++)
        gradients[i] = ran ? dn_tensor_retain(dn_gradient_result(t, i)) : NULL;
    dn_trainer_end(t);
    return error->status;
}

dn_status dn_trainer_run(dn_trainer *t, dn_tensor *const *inputs, dn_tensor **outputs, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    bool ran = perform(t, DN_PREDICT, &(dn_batch){inputs}, error);
    for (int i = 0; i < dn_trained_graph(t)->outputs.count; i++)
        outputs[i] = ran ? dn_tensor_retain(t->results[i]) : NULL;
    dn_trainer_end(t);
    return error->status;
}

// ---- Exporting

typedef struct exporter {
    const dn_trainer *t;
    dn_joined_list adapters;
} exporter;

static dn_tensor *present_value(const void *context, dn_tensor *original, dn_error *error) {
    const exporter *e = context;
    const dn_trainer *t = e->t;
    const dn_slot *slots = t->model->onnx.slots.items;
    for (int i = 0; i < t->weights.count; i++)
        if (t->weights.items[i].slot != DN_NO_SLOT && slots[t->weights.items[i].slot].initializer == original)
            return dn_tensor_retain(t->state[dn_state_index(t, i, 0)]);
    return dn_merged_weights(&t->model->onnx, &e->adapters, original, error);
}

static bool edit_field(dn_writer *w, dn_message_kind kind, dn_field field) {
    return dn_put_side_nodes(w, kind, field, &((const exporter *)w->context)->adapters);
}

dn_status dn_trainer_export(dn_trainer *t, dn_tensor **file, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_arena arena = {t->arena.heap, error};
    exporter e = {t, dn_join_adapters(t, &arena)};
    *file = dn_onnx_write(&t->model->onnx, present_value, edit_field, &e, error);
    dn_release_factors(&e.adapters);
    dn_arena_free(&arena);
    return error->status;
}
