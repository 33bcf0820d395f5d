// Checkpoints, as safetensors files.
#include <math.h>
#include <string.h>

#include "base/safetensors.h"
#include "base/text.h"
#include "grad/optimizers.h"
#include "train/trainer.h"

#define FORMAT "dunlin-checkpoint"
#define VERSION "1"
#define SELECTION "2" // of the weights. The first release did not record its own.
#define KIND "a Dunlin checkpoint"

enum { FIRST_METADATA_COUNT = 6 }; // keys and values, without the selection
enum { UPDATES, ACCUMULATED, RANDOM_STATE, COUNTER_COUNT };

static const char *const OPTIMIZERS[] = {
    [DN_OPTIMIZER_ADAM] = "adam", [DN_OPTIMIZER_ADAMW] = "adamw", [DN_OPTIMIZER_SGD] = "sgd"};

// The tensors of a checkpoint: the counters, the learning rate, then the state. The wide types come first, so
// that all are aligned.
enum { COUNTERS, LEARNING_RATE, FIRST_STATE };

static const char *role_of(const dn_trainer *t, int index) {
    static const char *const ROLES[] = {"weights", "first_moments", "second_moments"};
    if (index >= dn_first_statistic(t)) return "statistics";
    return index % t->width > dn_moment_count(&t->options) ? "gradient_sums" : ROLES[index % t->width];
}

static const char *state_name(const dn_trainer *t, dn_arena *arena, int index) {
    dn_text name = {arena};
    dn_print(&name, "%s/%s", role_of(t, index), dn_state_port(t, index)->name);
    return dn_string(&name);
}

// NULL on failure.
static dn_stored_tensor *list_tensors(const dn_trainer *t, dn_arena *arena, const int64_t *counters) {
    dn_stored_tensor *tensors = dn_new(arena, dn_stored_tensor, FIRST_STATE + dn_state_count(t));
    if (!tensors) return NULL;
    tensors[COUNTERS] = (dn_stored_tensor){"counters", DN_INT64, 1, {COUNTER_COUNT}, counters};
    tensors[LEARNING_RATE] =
        (dn_stored_tensor){"learning_rate", DN_FLOAT64, .data = &t->options.learning_rate};
    for (int i = 0; i < dn_state_count(t); i++)
        tensors[FIRST_STATE + i] = dn_stored_as(state_name(t, arena, i), t->state[i]);
    return tensors;
}

dn_status dn_trainer_save(dn_trainer *t, dn_tensor **file, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_arena arena = {t->arena.heap, error};
    const char *metadata[] = {"format",    FORMAT,      "version",
                              VERSION,     "optimizer", OPTIMIZERS[t->options.optimizer],
                              "selection", SELECTION,   NULL};
    if (t->is_first_selection) metadata[FIRST_METADATA_COUNT] = NULL;
    int64_t counters[] = {t->updates, t->accumulated, (int64_t)t->session->random_state};
    *file = dn_safetensors_write(&arena, metadata, FIRST_STATE + dn_state_count(t),
                                 list_tensors(t, &arena, counters));
    dn_arena_free(&arena);
    return error->status;
}

// ---- Restoring

static bool has_metadata(const dn_safetensors *file, const char *key, const char *value) {
    return !strcmp(dn_safetensors_metadata(file, key), value);
}

static bool has_first_selection(const dn_safetensors *file) {
    return file->metadata.count == FIRST_METADATA_COUNT;
}

static bool check_metadata(const dn_trainer *t, const dn_safetensors *file, dn_error *error) {
    if (!has_metadata(file, "format", FORMAT))
        return dn_fail(error, DN_INVALID_ARGUMENT, "this is not " KIND);
    if (!has_metadata(file, "version", VERSION))
        return dn_fail(error, DN_UNSUPPORTED,
                       "the checkpoint is not of version " VERSION ", which this Dunlin reads");
    if (!has_first_selection(file) && !has_metadata(file, "selection", SELECTION))
        return dn_fail(error, DN_UNSUPPORTED, "the checkpoint's weights were chosen by a later Dunlin");
    if (has_first_selection(file) && (t->options.batch_norm || t->options.dropout || t->options.frozen))
        return dn_fail(error, DN_INVALID_ARGUMENT,
                       "the checkpoint is of the first release, which had no options for frozen weights, "
                       "batch norm or dropout");
    if (!has_metadata(file, "optimizer", OPTIMIZERS[t->options.optimizer]))
        return dn_fail(error, DN_INVALID_ARGUMENT, "the checkpoint was made with another optimizer than %s",
                       OPTIMIZERS[t->options.optimizer]);
    return true;
}

// With any other moments, the next update would turn the weights into NaN and report nothing.
static bool is_possible(const dn_trainer *t, int index, const dn_tensor *state) {
    int part = index < dn_first_statistic(t) ? index % t->width : 0;
    bool is_squares = part == 2 && part <= dn_moment_count(&t->options);
    const float *values = state->data;
    for (size_t i = 0; part && i < state->count; i++)
        if (isnan(values[i]) || (is_squares && values[i] < 0)) return false;
    return true;
}

static dn_tensor *read_state(const dn_trainer *t, const dn_safetensors *file, const dn_stored_tensor *wanted,
                             int index) {
    const void *data = dn_safetensors_require(file, wanted);
    dn_tensor *state = NULL;
    if (data)
        dn_tensor_create(t->model->engine, DN_FLOAT32, wanted->rank, wanted->dims, data, &state,
                         file->arena->error);
    if (state && !is_possible(t, index, state)) dn_safetensors_reject(file, wanted->name);
    return state;
}

static void read_into(void *to, const dn_safetensors *file, const dn_stored_tensor *wanted) {
    const void *data = dn_safetensors_require(file, wanted);
    if (data) memcpy(to, data, dn_stored_bytes(wanted));
}

// Nothing changes until everything has been read.
static void restore(dn_trainer *t, const dn_safetensors *file) {
    dn_error *error = file->arena->error;
    int64_t counters[COUNTER_COUNT] = {0};
    double rate = 0;
    int count = dn_state_count(t);
    dn_tensor **state = dn_new(file->arena, dn_tensor *, count);
    const dn_stored_tensor *wanted = list_tensors(t, file->arena, counters);
    if (!state || !wanted) return;
    read_into(counters, file, &wanted[COUNTERS]);
    read_into(&rate, file, &wanted[LEARNING_RATE]);
    for (int i = 0; i < count; i++) state[i] = read_state(t, file, &wanted[FIRST_STATE + i], i);
    if (file->tensors.count != FIRST_STATE + count)
        dn_fail(error, DN_INVALID_ARGUMENT, "the checkpoint has tensors that this trainer does not");
    if ((uint64_t)counters[UPDATES] >> 53 ||
        (uint64_t)counters[ACCUMULATED] >= (uint64_t)t->options.accumulation)
        dn_fail(error, DN_INVALID_ARGUMENT, "the checkpoint's counts of steps do not fit this trainer");

    if (!dn_failed(error) && dn_trainer_set_learning_rate(t, rate, error) == DN_OK) {
        t->updates = counters[UPDATES];
        t->accumulated = counters[ACCUMULATED];
        t->session->random_state = (uint64_t)counters[RANDOM_STATE];
        for (int i = 0; i < count; i++) {
            dn_tensor_release(t->state[i]);
            t->state[i] = dn_tensor_retain(state[i]);
        }
    }
    for (int i = 0; i < count; i++) dn_tensor_release(state[i]);
}

dn_status dn_trainer_restore(dn_trainer *t, const void *bytes, size_t size, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_arena arena = {t->arena.heap, error};
    dn_safetensors file = {&arena, "checkpoint"};
    bool is_readable = dn_safetensors_read(&file, KIND, bytes, size) && check_metadata(t, &file, error);
    if (is_readable && has_first_selection(&file) == t->is_first_selection)
        restore(t, &file);
    else if (is_readable)
        dn_switch_selection(t, restore, &file);
    dn_arena_free(&arena);
    return error->status;
}
