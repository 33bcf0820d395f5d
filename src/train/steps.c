// Running a trainer's tasks.
#include <math.h>

#include "grad/losses.h"
#include "grad/optimizers.h"
#include "train/trainer.h"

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
static void check_labels(const dn_tensor *labels, const dn_tensor *mask, int ignored, dn_error *error) {
    if (!labels->data || dn_is_float(labels->type) || (mask && !mask->data)) return;
    for (size_t i = 0; i < labels->count; i++) {
        int64_t label = dn_read_element(labels->type, labels->data, i).integer;
        if (label >= 0 || label == ignored || (mask && is_masked(labels, i, mask))) continue;
        dn_fail(error, DN_INVALID_ARGUMENT,
                "the target has the label %lld; use the mask or the ignore index to leave places out",
                (long long)label);
        return;
    }
}

static dn_tensor *of_output(dn_tensor *const *tensors, int output, dn_tensor *fallback) {
    return tensors && tensors[output] ? tensors[output] : fallback;
}

enum { ANY_OUTPUT = -1 };

static bool has_loss(const dn_trainer *t, int output, bool with_target) {
    for (const dn_term *term = t->setup.terms.items; term < dn_list_end(&t->setup.terms); term++)
        if ((output == ANY_OUTPUT || term->output == output) &&
            !(with_target && term->settings.loss == DN_LOSS_OUTPUT))
            return true;
    return false;
}

// Labels that nothing reads would go unnoticed.
static void refuse_spare_labels(const dn_trainer *t, const dn_batch *batch, dn_error *error) {
    const dn_ports *outputs = &dn_trained_graph(t)->outputs;
    if (batch->target && !has_loss(t, ANY_OUTPUT, true))
        dn_fail(error, DN_INVALID_ARGUMENT, "this loss takes no target");
    for (int i = 0; i < outputs->count; i++) {
        bool has_target = of_output(batch->targets, i, NULL), has_mask = of_output(batch->masks, i, NULL);
        if ((has_target || has_mask) && !has_loss(t, i, has_target))
            dn_fail(error, DN_INVALID_ARGUMENT, "output \"%s\" has no loss that takes these labels",
                    outputs->items[i].name);
    }
}

static void feed_labels(dn_trainer *t, const dn_term *term, const dn_batch *batch, dn_tensor **labels,
                        dn_error *error) {
    bool takes_target = t->task != DN_PREDICT && term->settings.loss != DN_LOSS_OUTPUT;
    dn_tensor *target = takes_target ? of_output(batch->targets, term->output, batch->target) : NULL;
    dn_tensor *mask = of_output(batch->masks, term->output, batch->mask);
    if (takes_target && !target)
        dn_fail(error, DN_INVALID_ARGUMENT, "the target is missing for output \"%s\"",
                dn_trained_graph(t)->outputs.items[term->output].name);
    if (target && dn_takes_labels(term->settings.loss))
        check_labels(target, mask, term->settings.ignore_index, error);
    labels[0] = given_or(t, target, 0, error);
    labels[1] = given_or(t, mask, 1, error);
}

static bool is_state(const dn_trainer *t, int slot) {
    const dn_evidence *e = t->revision->by_slot.items[slot];
    return t->has_gradient[slot] || (e && e->is_running);
}

static bool check_batch(const dn_trainer *t, const dn_batch *batch, dn_error *error) {
    const dn_onnx_graph *graph = dn_trained_graph(t);
    dn_check_reserved(batch, error);
    for (int i = 0; i < graph->inputs.count; i++)
        if (batch->inputs[i] && is_state(t, graph->input_slots.items[i]))
            dn_fail(error, DN_INVALID_ARGUMENT, "input \"%s\" is a weight that is training",
                    graph->inputs.items[i].name);
    refuse_spare_labels(t, batch, error);
    return !dn_failed(error);
}

// A copy that is fetched from a GPU lasts for one task, so none is left half filled if the GPU fails.
static void note_remote_state(dn_trainer *t) {
    for (int i = 0; i < dn_state_count(t); i++) t->is_remote[i] = !t->state[i]->data;
}

bool dn_trainer_begin(dn_trainer *t, dn_training_task task, const dn_batch *batch, dn_error *error) {
    dn_heap_take_peak(t->arena.heap);
    note_remote_state(t);
    t->random_state = t->session->random_state;
    t->task = task == DN_UPDATE && t->accumulated + 1 < t->options.accumulation ? DN_ACCUMULATE : task;
    if (!check_batch(t, batch, error)) return false;
    int count = dn_trained_graph(t)->inputs.count;
    for (int i = 0; i < count; i++)
        t->feeds[i] = batch->inputs[i] ? dn_tensor_retain(batch->inputs[i]) : NULL;
    dn_heap *heap = t->arena.heap;
    dn_tensor **own = t->feeds + count;
    for (int i = 0; i < t->setup.terms.count; i++, own += 2)
        feed_labels(t, &t->setup.terms.items[i], batch, own, error);
    own[DN_TASK_INPUT] = given_or(t, NULL, t->task, error);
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
    dn_step_report report = {dn_result_loss(t), *(float *)results[DN_NORM_RESULT]->data,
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

// An evaluation leaves the series of random numbers where it was, so the steps are the same without it.
void dn_trainer_end(dn_trainer *t) {
    if (t->task == DN_EVALUATE) t->session->random_state = t->random_state;
    t->task = DN_PREDICT;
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

dn_status dn_trainer_evaluate(dn_trainer *t, const dn_batch *batch, double *loss, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    *loss = perform(t, DN_EVALUATE, batch, error) ? dn_result_loss(t) : NAN;
    dn_trainer_end(t);
    return error->status;
}
