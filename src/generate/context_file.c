// A context as a safetensors file. docs/generating.md describes the format.
#include <string.h>

#include "base/safetensors.h"
#include "generate/context.h"
#include "generate/crop.h"

#define FORMAT "dunlin-context"
#define VERSION "1"
#define KIND "a saved generation context"

enum { MODEL_HASH, ADAPTER_HASH, FEEDS_HASH, CHECKPOINT_LENGTH, CHECKSUM, SUMMARY_COUNT };
enum { SUMMARY, TOKENS, FIRST_STATE };

// `index` counts the inputs twice, as a context's `copies` do.
static const char *state_name(const dn_context *c, dn_arena *arena, int index) {
    int count = c->decoder.input_count;
    dn_text name = {arena};
    dn_print(&name, "%s/%s", index < count ? "states" : "checkpoint",
             c->decoder.inputs[index % count].port->name);
    return dn_string(&name);
}

// A sum of hashes, since other writers of the format put tensors in another order.
static uint32_t checksum(const uint32_t *summary, int count, const dn_stored_tensor *tensors) {
    uint32_t sum = dn_hash(0, summary, CHECKSUM * sizeof *summary);
    for (const dn_stored_tensor *t = tensors; t < tensors + count; t++) {
        uint32_t hash =
            dn_hash(dn_hash(0, t->name, strlen(t->name)), t->dims, (size_t)t->rank * sizeof *t->dims);
        if (strcmp(t->name, "summary") != 0) sum += dn_hash(hash, t->data, dn_stored_bytes(t));
    }
    return sum;
}

static void drop_copies(dn_context *c) {
    for (int i = 0; i < 2 * c->decoder.input_count; i++) dn_replace_tensor(&c->copies[i], NULL);
}

// ---- Saving

// The next turn is the likeliest to go back to it. The others would make the file several times as large.
static const dn_states *last_checkpoint(const dn_context *c) {
    return c->checkpoint_count ? &c->checkpoints[c->checkpoint_count - 1] : NULL;
}

// A state on a GPU is not itself downloaded, or it would no longer grow in place.
static dn_tensor *host_copy(dn_cropper *cropper, dn_tensor *state, dn_error *error) {
    if (state->data) return dn_tensor_retain(state);
    dn_tensor *copy = dn_crop(cropper, state, 0, state->dims[0], error);
    if (!dn_failed(error)) dn_download(cropper->session->backend, copy, error);
    return copy;
}

static void make_copies(dn_context *c, dn_error *error) {
    dn_cropper cropper = {c->session};
    int count = c->decoder.input_count;
    for (int i = 0; i < 2 * count && !dn_failed(error); i++) {
        const dn_states *states = i < count ? &c->now : last_checkpoint(c);
        dn_tensor *state = states ? states->tensors[i % count] : NULL;
        dn_replace_tensor(&c->copies[i], state ? host_copy(&cropper, state, error) : NULL);
    }
    dn_routine_free(&cropper.routine);
}

static dn_tensor *write_file(const dn_context *c, dn_arena *arena) {
    uint32_t summary[SUMMARY_COUNT] = {c->session->model->fingerprint, c->conditions.adapter,
                                       c->conditions.feeds,
                                       last_checkpoint(c) ? (uint32_t)last_checkpoint(c)->length : 0};
    dn_stored_tensor *tensors = dn_new(arena, dn_stored_tensor, FIRST_STATE + 2 * c->decoder.input_count);
    if (!tensors) return NULL;
    tensors[SUMMARY] = (dn_stored_tensor){"summary", DN_UINT32, 1, {SUMMARY_COUNT}, summary};
    tensors[TOKENS] = (dn_stored_tensor){"tokens", DN_INT32, 1, {c->now.length}, c->tokens.data};
    int count = FIRST_STATE;
    for (int i = 0; i < 2 * c->decoder.input_count; i++)
        if (c->copies[i]) tensors[count++] = dn_stored_as(state_name(c, arena, i), c->copies[i]);
    summary[CHECKSUM] = checksum(summary, count, tensors);
    return dn_safetensors_write(arena, (const char *[]){"format", FORMAT, "version", VERSION, NULL}, count,
                                tensors);
}

dn_status dn_context_write(dn_context *c, bool resumes, dn_tensor **file, dn_error *error) {
    if (!resumes) make_copies(c, error);
    if (!resumes && !dn_failed(error) && dn_is_device(c->session->backend)) return error->status = DN_PENDING;
    dn_arena arena = {c->session->heap, error};
    *file = dn_failed(error) ? NULL : write_file(c, &arena);
    dn_arena_free(&arena);
    drop_copies(c);
    return error->status;
}

dn_status dn_context_save(dn_context *c, dn_tensor **file, dn_error *error) {
    dn_error spare;
    return dn_context_write(c, false, file, dn_error_begin(error, &spare));
}

// ---- Restoring

static bool read_summary(const dn_context *c, const dn_safetensors *file, uint32_t *summary,
                         dn_error *error) {
    if (strcmp(dn_safetensors_metadata(file, "format"), FORMAT) != 0)
        return dn_fail(error, DN_INVALID_ARGUMENT, "this is not " KIND);
    if (strcmp(dn_safetensors_metadata(file, "version"), VERSION) != 0)
        return dn_fail(error, DN_UNSUPPORTED,
                       "the context is not of version " VERSION ", which this Dunlin reads");
    const void *data =
        dn_safetensors_require(file, &(dn_stored_tensor){"summary", DN_UINT32, 1, {SUMMARY_COUNT}});
    if (!data) return false;
    memcpy(summary, data, SUMMARY_COUNT * sizeof *summary);
    if (summary[CHECKSUM] != checksum(summary, file->tensors.count, file->tensors.items))
        return dn_fail(error, DN_INVALID_ARGUMENT, "the context is damaged: its checksum is wrong");
    return summary[MODEL_HASH] == c->session->model->fingerprint ||
           dn_fail(error, DN_INVALID_ARGUMENT, "the context was saved with another model");
}

static dn_tensor *copy_of(const dn_context *c, const dn_stored_tensor *stored, dn_error *error) {
    dn_tensor *tensor = NULL;
    if (!dn_failed(error))
        dn_tensor_create(c->session->model->engine, stored->type, stored->rank, stored->dims, stored->data,
                         &tensor, error);
    return tensor;
}

// Into the context's `copies`. A run checks their sizes.
static void read_states(dn_context *c, const dn_safetensors *file, bool has_tokens, dn_error *error) {
    int count = c->decoder.input_count;
    drop_copies(c);
    for (int i = 0; i < 2 * count && has_tokens; i++) {
        const dn_decoder_input *input = &c->decoder.inputs[i % count];
        if (!dn_is_state(input)) continue;
        const char *name = state_name(c, file->arena, i);
        const dn_stored_tensor *stored = dn_safetensors_find(file, name);
        if (stored && stored->type == input->port->type && stored->rank == input->port->rank)
            c->copies[i] = copy_of(c, stored, error);
        else if (stored || i < count)
            dn_safetensors_reject(file, name);
    }
}

static void adopt(dn_context *c, const uint32_t *summary, const dn_tensor *tokens, dn_error *error) {
    int count = c->decoder.input_count;
    dn_conditions conditions = {summary[ADAPTER_HASH], summary[FEEDS_HASH]};
    // Under unknown feeds it shares nothing with what was there, whose checkpoints therefore go.
    if (!dn_context_update(c, (dn_conditions){0}, tokens->data,
                           &(dn_states){(int64_t)tokens->count, c->copies}, error))
        return;
    c->conditions = conditions;
    c->checkpoint_count = summary[CHECKPOINT_LENGTH] > 0;
    c->checkpoints[0].length = summary[CHECKPOINT_LENGTH];
    for (int i = 0; i < count && c->checkpoint_count; i++)
        if (c->copies[count + i]) c->checkpoints[0].tensors[i] = dn_tensor_retain(c->copies[count + i]);
}

static void restore(dn_context *c, const dn_safetensors *file, dn_error *error) {
    uint32_t summary[SUMMARY_COUNT] = {0};
    if (!read_summary(c, file, summary, error)) return;
    const dn_stored_tensor *stored = dn_safetensors_find(file, "tokens");
    bool is_sound = stored && stored->type == DN_INT32 && stored->rank == 1 &&
                    summary[CHECKPOINT_LENGTH] <= stored->dims[0];
    if (!is_sound) dn_safetensors_reject(file, "tokens");
    dn_tensor *tokens = is_sound ? copy_of(c, stored, error) : NULL;
    if (tokens) read_states(c, file, tokens->count > 0, error);
    if (tokens && !dn_failed(error)) adopt(c, summary, tokens, error);
    dn_tensor_release(tokens);
    drop_copies(c);
}

dn_status dn_context_restore(dn_context *c, const void *bytes, size_t size, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_arena arena = {c->session->heap, error};
    dn_safetensors file = {&arena, "context"};
    if (dn_safetensors_read(&file, KIND, bytes, size)) restore(c, &file, error);
    dn_arena_free(&arena);
    return error->status;
}
