#include "generate/context.h"

#include <string.h>

#include "generate/crop.h"

static void release_all(dn_tensor **tensors, int count) {
    for (int i = 0; tensors && i < count; i++) dn_replace_tensor(&tensors[i], NULL);
}

dn_status dn_context_create(dn_session *session, dn_context **result, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_context *c = *result = dn_alloc(session->heap, sizeof *c, error);
    if (!c) return error->status;
    session->references++;
    *c = (dn_context){1, session, {session->heap, error}};
    dn_decoder_read(&c->decoder, session->model, &c->arena);
    int count = c->decoder.input_count;
    c->now.tensors = dn_new(&c->arena, dn_tensor *, count);
    c->copies = dn_new(&c->arena, dn_tensor *, 2 * (int64_t)count);
    for (int i = 0; i < DN_COUNT(c->checkpoints); i++)
        c->checkpoints[i].tensors = dn_new(&c->arena, dn_tensor *, count);
    c->arena.error = NULL;
    if (!dn_failed(error)) return DN_OK;
    dn_context_release(c);
    *result = NULL;
    return error->status;
}

void dn_context_release(dn_context *c) {
    if (!c || --c->references) return;
    int count = c->decoder.input_count;
    for (int i = 0; i < c->checkpoint_count; i++) release_all(c->checkpoints[i].tensors, count);
    release_all(c->now.tensors, count);
    release_all(c->copies, 2 * count);
    dn_free(c->tokens.data);
    dn_arena_free(&c->arena);
    dn_session_release(c->session);
    dn_free(c);
}

// ---- What may be reused

// Feeds on a GPU are not read back to be compared.
dn_conditions dn_conditions_of(const dn_session *session, dn_tensor *const *feeds) {
    uint32_t hash = 0;
    for (int i = 0; i < dn_model_input_count(session->model); i++) {
        const dn_tensor *feed = feeds[i];
        if (!feed) continue;
        if (!feed->data) return (dn_conditions){session->adaptation.hash, DN_UNKNOWN_FEEDS};
        hash = dn_hash(dn_hash(hash, &i, sizeof i), feed->dims, (size_t)feed->rank * sizeof *feed->dims);
        hash = dn_hash(hash, feed->data, dn_tensor_bytes(feed));
    }
    return (dn_conditions){session->adaptation.hash, hash | 1};
}

static int64_t shared_length(const dn_context *c, dn_conditions conditions, const int32_t *tokens,
                             int64_t most) {
    bool is_alike = conditions.adapter == c->conditions.adapter && conditions.feeds == c->conditions.feeds &&
                    conditions.feeds != DN_UNKNOWN_FEEDS;
    const int32_t *held = (const int32_t *)c->tokens.data;
    int64_t length = 0;
    while (is_alike && length < DN_MIN(most, c->now.length) && held[length] == tokens[length]) length++;
    return length;
}

// A graph may itself drop the rows that have left its window.
static bool can_crop(const dn_context *c, int input) {
    const dn_tensor *state = c->now.tensors[input];
    return c->decoder.inputs[input].role == DN_ROLE_CACHE && state->count && state->rank >= 2 &&
           state->dims[state->rank - 2] == c->now.length;
}

// ---- Checkpoints

static void drop_checkpoint(dn_context *c, int index) {
    dn_states dropped = c->checkpoints[index];
    release_all(dropped.tensors, c->decoder.input_count);
    for (c->checkpoint_count--; index < c->checkpoint_count; index++)
        c->checkpoints[index] = c->checkpoints[index + 1];
    c->checkpoints[index] = dropped;
}

static int64_t checkpoint_length(const dn_context *c, int index) {
    return index < 0 ? 0 : c->checkpoints[index].length;
}

// Of all but the last, the one that is nearest to the one before it, and so saves the least.
static int least_useful_checkpoint(const dn_context *c) {
    int found = 0;
    int64_t least = INT64_MAX;
    for (int i = 0; i + 1 < c->checkpoint_count; i++) {
        int64_t gap = checkpoint_length(c, i) - checkpoint_length(c, i - 1);
        if (gap < least) least = gap, found = i;
    }
    return found;
}

void dn_context_checkpoint(dn_context *c) {
    if (checkpoint_length(c, c->checkpoint_count - 1) == c->now.length) return;
    dn_states *checkpoint = &c->checkpoints[c->checkpoint_count++];
    checkpoint->length = c->now.length;
    for (int i = 0; i < c->decoder.input_count; i++)
        if (c->now.tensors[i] && !can_crop(c, i))
            checkpoint->tensors[i] = dn_tensor_retain(c->now.tensors[i]);
    if (c->checkpoint_count > DN_MAX_CHECKPOINTS_KEPT) drop_checkpoint(c, least_useful_checkpoint(c));
}

// ---- Resuming

static dn_tensor *tensor_in(const dn_states *states, int input) {
    return states->tensors ? states->tensors[input] : NULL;
}

// Whether cropping gives every state that these lack.
static bool can_complete(const dn_context *c, const dn_states *states) {
    for (int i = 0; i < c->decoder.input_count; i++)
        if (dn_is_state(&c->decoder.inputs[i]) && !tensor_in(states, i) && !can_crop(c, i)) return false;
    return true;
}

static dn_states latest_start(const dn_context *c, int64_t shared) {
    dn_states start = {shared};
    if (shared == c->now.length) return c->now;
    if (can_complete(c, &start)) return start;
    for (int i = c->checkpoint_count; i-- > 0;)
        if (c->checkpoints[i].length <= shared && can_complete(c, &c->checkpoints[i]))
            return c->checkpoints[i];
    return (dn_states){0};
}

void dn_context_resume(dn_context *c, dn_conditions conditions, const int32_t *tokens, int64_t most,
                       dn_states *states, dn_error *error) {
    dn_states start = latest_start(c, shared_length(c, conditions, tokens, most));
    bool continues = start.length == c->now.length;
    if (!start.length || (!c->decoder.takes_chunks && !(continues && start.length == most))) return;
    dn_cropper cropper = {c->session};
    for (int i = 0; i < c->decoder.input_count && !dn_failed(error); i++) {
        dn_tensor *kept = tensor_in(&start, i), *cache = c->now.tensors[i];
        if (cache)
            dn_replace_tensor(&states->tensors[i],
                              kept ? dn_tensor_retain(kept)
                                   : dn_crop(&cropper, cache, cache->rank - 2, start.length, error));
    }
    dn_routine_free(&cropper.routine);
    states->length = start.length;
    if (continues) dn_context_checkpoint(c);
}

bool dn_context_update(dn_context *c, dn_conditions conditions, const int32_t *tokens,
                       const dn_states *states, dn_error *error) {
    int64_t shared = shared_length(c, conditions, tokens, states->length);
    c->tokens.size = (size_t)shared * sizeof *tokens;
    size_t added = (size_t)(states->length - shared) * sizeof *tokens;
    if (added && !dn_bytes_append(c->session->heap, &c->tokens, tokens + shared, added, error)) return false;
    while (checkpoint_length(c, c->checkpoint_count - 1) > shared)
        drop_checkpoint(c, c->checkpoint_count - 1);
    for (int i = 0; i < c->decoder.input_count; i++)
        if (dn_is_state(&c->decoder.inputs[i]))
            dn_replace_tensor(&c->now.tensors[i],
                              states->length ? dn_tensor_retain(states->tensors[i]) : NULL);
    c->now.length = states->length;
    c->conditions = conditions;
    return true;
}
