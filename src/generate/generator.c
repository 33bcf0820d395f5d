#include "generate/generator.h"

#include <string.h>

enum {
    // A longer prompt is fed in chunks of this many tokens, so that its temporaries fit any GPU's buffers.
    CHUNK_TOKENS = 1024,
    // States that cannot be cropped get a checkpoint this far before the prompt's end. It serves a turn that
    // is made again, and a chat template that ends a prompt with tokens which the next prompt lacks.
    TAIL_TOKENS = 16,
    POSITION_ROWS = 3,
    MOST_STOPS_AHEAD = 2, // the first may be only for the weights of another branch
};

// A step that has been queued before its turn.
typedef struct step_ahead {
    dn_states states; // after it, as the generator's `cached`
    dn_choice choice;
    uint64_t seed; // before it
} step_ahead;

struct dn_generator {
    dn_session *session;
    dn_arena arena;
    dn_decoder decoder;
    dn_context *context;
    dn_conditions conditions;
    dn_chooser chooser;

    dn_bytes tokens; // int32: the prompt, then those chosen
    int64_t prompt_count;
    dn_tensor *positions;
    int64_t next_position; // after the prompt

    dn_states cached; // its tensors are all of a run's inputs
    dn_tensor **outputs;
    int64_t end;     // of the tokens that the present run is fed
    size_t embedded; // elements of its embeddings that have been given
    enum { AT_START, BETWEEN_RUNS, EMBEDDING, IN_MODEL, AFTER_MODEL, SHOWING_LOGITS } phase;

    dn_choice given;
    bool ran_through;                     // the last run did not stop for the host
    int stopped_ahead;                    // how many steps ahead have failed, or needed the host
    step_ahead ahead[DN_MAX_STEPS_AHEAD]; // oldest first
    int ahead_count;
};

static const int32_t *tokens_of(const dn_generator *g) {
    return (const int32_t *)g->tokens.data;
}

static int64_t token_count(const dn_generator *g) {
    return (int64_t)(g->tokens.size / sizeof(int32_t));
}

// ---- Its life

static dn_tensor *retain_any(dn_tensor *tensor) {
    return tensor ? dn_tensor_retain(tensor) : NULL;
}

static void clear_states(dn_generator *g, dn_error *error) {
    for (int i = 0; i < g->decoder.input_count; i++)
        if (dn_is_state(&g->decoder.inputs[i]))
            dn_replace_tensor(&g->cached.tensors[i],
                              dn_first_state(g->session->heap, g->decoder.inputs[i].port, error));
    g->cached.length = 0;
}

static void take_options(dn_generator *g, const dn_generator_options *options, dn_error *error) {
    for (int i = 0;
         i < g->decoder.input_count && dn_check_feed(&g->decoder.inputs[i], options->feeds[i], error); i++)
        g->cached.tensors[i] = retain_any(options->feeds[i]);
    clear_states(g, error);
    if (g->context) g->conditions = dn_conditions_of(g->session, options->feeds);
    g->prompt_count = (int64_t)options->prompt->count;
    for (size_t i = 0; g->positions && i < g->positions->count; i++)
        g->next_position = DN_MAX(g->next_position, ((const int32_t *)g->positions->data)[i] + 1);
    dn_bytes_append(g->session->heap, &g->tokens, options->prompt->data, dn_tensor_bytes(options->prompt),
                    error);
}

// As the model takes them. One with no states must be fed all its tokens at each step.
static dn_type type_of_tokens(const dn_decoder *d) {
    for (int i = 0; i < d->input_count && d->has_states && d->embeddings < 0; i++)
        if (d->inputs[i].role == DN_ROLE_TOKENS && dn_type_is_known(d->inputs[i].port->type))
            return d->inputs[i].port->type;
    return DN_UNDEFINED;
}

dn_generator *dn_generator_create(dn_session *session, const dn_generator_options *options, dn_error *error) {
    assert(!options->context || options->context->session == session);
    assert(!options->positions || options->positions->count == POSITION_ROWS * options->prompt->count);
    dn_generator *g = dn_alloc(session->heap, sizeof *g, error);
    if (!g) return NULL;
    *g = (dn_generator){session,
                        {session->heap, error},
                        .context = options->context,
                        .chooser = {session, options->sampling},
                        .positions = retain_any(options->positions)};
    retain_any(options->sampling.logit_bias);
    if (g->context) g->context->references++;
    dn_decoder_read(&g->decoder, session->model, &g->arena);
    g->cached.tensors = dn_new(&g->arena, dn_tensor *, g->decoder.input_count);
    for (int i = 0; i < DN_MAX_STEPS_AHEAD; i++)
        g->ahead[i].states.tensors = dn_new(&g->arena, dn_tensor *, g->decoder.input_count);
    g->outputs = dn_new(&g->arena, dn_tensor *, g->decoder.output_count);
    if (!dn_failed(error)) take_options(g, options, error);
    if (!dn_failed(error)) g->chooser.input_type = type_of_tokens(&g->decoder);
    if (!dn_failed(error)) return g;
    dn_generator_release(g);
    return NULL;
}

static void release_states(const dn_generator *g, dn_states *states) {
    for (int i = 0; states->tensors && i < g->decoder.input_count; i++)
        dn_replace_tensor(&states->tensors[i], NULL);
}

static void drop_newest_step(dn_generator *g) {
    step_ahead *step = &g->ahead[--g->ahead_count];
    release_states(g, &step->states);
    dn_choice_free(&step->choice);
    g->chooser.sampling.seed = step->seed;
}

static void drop_steps_ahead(dn_generator *g) {
    while (g->ahead_count) drop_newest_step(g);
}

void dn_generator_release(dn_generator *g) {
    if (!g) return;
    drop_steps_ahead(g);
    release_states(g, &g->cached);
    dn_choice_free(&g->given);
    dn_tensor_release(g->positions);
    dn_tensor_release(g->chooser.sampling.logit_bias);
    dn_chooser_free(&g->chooser);
    dn_context_release(g->context);
    dn_free(g->tokens.data);
    dn_arena_free(&g->arena);
    dn_free(g);
}

bool dn_generator_takes_embeddings(const dn_generator *g) {
    return g->decoder.embeddings >= 0;
}

// ---- The inputs for the tokens that the states do not hold yet

static int64_t rotary_position(const dn_generator *g, int64_t index, int64_t row) {
    if (!g->positions) return index;
    if (index >= g->prompt_count) return g->next_position + index - g->prompt_count;
    return ((const int32_t *)g->positions->data)[POSITION_ROWS * index + row];
}

// The tokens that one run is fed.
typedef struct stretch {
    int64_t start, end;
} stretch;

static int64_t feed_element(const dn_generator *g, const dn_decoder_input *input, stretch fed,
                            int64_t element) {
    int64_t count = fed.end - fed.start, index = fed.start + element % count;
    switch (input->role) {
    case DN_ROLE_TOKENS: return tokens_of(g)[index];
    case DN_ROLE_POSITIONS:
        return input->port->rank == 3 ? rotary_position(g, index, element / count) : index;
    case DN_ROLE_CACHE_POSITIONS: return index;
    case DN_ROLE_HAS_CACHE: return fed.start > 0;
    default: return 1;
    }
}

static dn_tensor *new_feed(const dn_generator *g, const dn_decoder_input *input, stretch fed,
                           dn_error *error) {
    const dn_port *port = input->port;
    dn_role role = input->role;
    int64_t dims[] = {POSITION_ROWS, 1, fed.end - (role == DN_ROLE_MASK ? 0 : fed.start)};
    int rank = role == DN_ROLE_CACHE_POSITIONS ? 1 : role == DN_ROLE_POSITIONS && port->rank == 3 ? 3 : 2;
    if (role == DN_ROLE_HAS_CACHE || role == DN_ROLE_LOGITS_WANTED) {
        rank = port->rank > 0;
        dims[2] = 1;
    }
    dn_type type = dn_type_is_known(port->type) ? port->type : role == DN_ROLE_HAS_CACHE ? DN_BOOL : DN_INT64;
    dn_tensor *feed = dn_tensor_new(g->session->heap, type, rank, dims + 3 - rank, error);
    for (size_t i = 0; feed && i < feed->count; i++) {
        int64_t value = feed_element(g, input, fed, (int64_t)i);
        dn_write_element(type, feed->data, i,
                         dn_is_float(type) ? (dn_number){.real = (double)value}
                                           : (dn_number){.integer = value});
    }
    return feed;
}

// The first rows give the width, which the run checks against the port.
static dn_tensor *embeddings_like(dn_generator *g, const dn_tensor *rows, dn_error *error) {
    dn_tensor **feed = &g->cached.tensors[g->decoder.embeddings];
    dn_type type = g->decoder.inputs[g->decoder.embeddings].port->type;
    int64_t dims[] = {1, g->end - g->cached.length, rows->dims[rows->rank - 1]};
    if (!g->embedded)
        dn_replace_tensor(feed,
                          dn_tensor_new(rows->heap, dn_is_float(type) ? type : rows->type, 3, dims, error));
    if (*feed && ((*feed)->dims[2] != dims[2] || rows->count > (*feed)->count - g->embedded))
        dn_fail(error, DN_INVALID_ARGUMENT, "embeddings of shape %s do not fit in %s",
                dn_dims_text(rows->rank, rows->dims).text, dn_dims_text(3, (*feed)->dims).text);
    return dn_failed(error) ? NULL : *feed;
}

bool dn_generator_embed(dn_generator *g, const dn_tensor *rows, dn_error *error) {
    assert(g->phase == EMBEDDING);
    if (!dn_is_float(rows->type) || !rows->rank)
        return dn_fail(error, DN_INVALID_ARGUMENT, "embeddings must be rows of reals, not %s %s",
                       dn_type_name(rows->type), dn_dims_text(rows->rank, rows->dims).text);
    dn_tensor *feed = embeddings_like(g, rows, error);
    for (size_t i = 0; feed && i < rows->count; i++)
        dn_write_element(feed->type, feed->data, g->embedded++, dn_read_element(rows->type, rows->data, i));
    return feed;
}

// ---- The phases. Each sets the next, and gives true if that can follow within the call.

// A failed call leaves the context alone, so what it says in its events is always so.
static bool announce(dn_generator *g, dn_generator_event *event, dn_generator_event news, dn_error *error) {
    if (g->context && !dn_failed(error))
        dn_context_update(g->context, g->conditions, tokens_of(g), &g->cached, error);
    *event = news;
    event->cached = (int32_t)g->cached.length;
    return false;
}

static bool wait_for_device(const dn_generator *g, dn_error *error) {
    if (!dn_failed(error) && dn_is_device(g->session->backend)) error->status = DN_PENDING;
    return !dn_failed(error);
}

// The last token is always fed, for its logits.
static bool resume_context(dn_generator *g, dn_error *error) {
    g->phase = BETWEEN_RUNS;
    g->conditions.adapter = g->session->adaptation.hash;
    if (!g->context) return true;
    dn_context_resume(g->context, g->conditions, tokens_of(g), token_count(g) - 1, &g->cached, error);
    return wait_for_device(g, error);
}

static int64_t end_of_chunk(const dn_generator *g) {
    int64_t end = token_count(g), tail = g->prompt_count - TAIL_TOKENS;
    if (!g->decoder.takes_chunks) return end;
    if (g->context && g->decoder.has_fixed_states && g->cached.length < tail) end = tail;
    return DN_MIN(end, g->cached.length + CHUNK_TOKENS);
}

static bool plan_run(dn_generator *g, dn_generator_event *event, dn_error *error) {
    if (g->conditions.adapter != g->session->adaptation.hash) clear_states(g, error);
    g->conditions.adapter = g->session->adaptation.hash;
    g->end = end_of_chunk(g);
    g->embedded = 0;
    g->phase = EMBEDDING;
    *event = (dn_generator_event){DN_EVENT_EMBEDDINGS, (int32_t)g->cached.length,
                                  (int32_t)(g->end - g->cached.length), tokens_of(g) + g->cached.length};
    return !dn_generator_takes_embeddings(g);
}

// With `chosen`, that is the one token, and it is still on the GPU.
static void start_run(dn_generator *g, dn_states *states, int64_t end, dn_tensor *chosen, dn_error *error) {
    const dn_decoder *d = &g->decoder;
    for (int i = 0; i < d->input_count; i++) {
        const dn_decoder_input *input = &d->inputs[i];
        if (input->role == DN_ROLE_TOKENS && chosen)
            dn_replace_tensor(&states->tensors[i], dn_tensor_retain(chosen));
        else if (input->role != DN_ROLE_FED && input->role != DN_ROLE_EMBEDDINGS && !dn_is_state(input))
            dn_replace_tensor(&states->tensors[i], new_feed(g, input, (stretch){states->length, end}, error));
    }
    if (!dn_failed(error)) dn_session_start(g->session, states->tensors, g->outputs, &d->request, error);
}

static void start_model(dn_generator *g, dn_error *error) {
    const dn_decoder *d = &g->decoder;
    if (d->embeddings >= 0 && (!g->embedded || g->embedded < g->cached.tensors[d->embeddings]->count))
        dn_fail(error, DN_INVALID_ARGUMENT, "there are too few embeddings for %lld tokens",
                (long long)(g->end - g->cached.length));
    start_run(g, &g->cached, g->end, NULL, error);
    g->ran_through = !dn_failed(error);
}

static void take_outputs(dn_generator *g, dn_states *states, int64_t end, dn_error *error) {
    const dn_decoder *d = &g->decoder;
    // A merged decoder gives the caches of its source at the first step, and empty ones after.
    for (int i = 0; i < d->input_count; i++) {
        dn_tensor *present = g->outputs[d->inputs[i].present];
        if (dn_is_state(&d->inputs[i]) && present->count)
            dn_replace_tensor(&states->tensors[i], dn_tensor_retain(present));
    }
    if (d->has_states) states->length = end;
    if (end >= token_count(g))
        dn_choice_begin(&g->chooser, g->outputs[d->logits],
                        (dn_sequence){end == token_count(g) ? tokens_of(g) : NULL, end, g->prompt_count},
                        error);
    for (int i = 0; i < d->output_count; i++) dn_tensor_release(g->outputs[i]);
}

static bool run_model(dn_generator *g, dn_error *error) {
    // An adapter that came while the embeddings were made does not suit the states.
    if (g->phase == EMBEDDING && g->conditions.adapter != g->session->adaptation.hash)
        return g->phase = BETWEEN_RUNS, true;
    if (g->phase == IN_MODEL)
        dn_session_resume(g->session, g->outputs, error);
    else
        start_model(g, error);
    g->phase = IN_MODEL;
    if (dn_failed(error)) return false;
    take_outputs(g, &g->cached, g->end, error);
    g->phase = AFTER_MODEL;
    return wait_for_device(g, error);
}

// It takes over the choice.
static bool give_token(dn_generator *g, dn_choice choice, dn_generator_event *event, dn_error *error) {
    dn_choice_free(&g->given);
    g->given = choice;
    if (dn_failed(error) || !dn_check_choice(&g->chooser, &choice, error)) return false;
    g->phase = BETWEEN_RUNS;
    dn_bytes_append(g->session->heap, &g->tokens, choice.tokens->data, sizeof(int32_t), error);
    return announce(g, event,
                    (dn_generator_event){DN_EVENT_TOKEN, 0, (int32_t)choice.tokens->count,
                                         choice.tokens->data,
                                         choice.log_probs ? choice.log_probs->data : NULL},
                    error);
}

static bool give_progress(dn_generator *g, dn_generator_event *event, dn_error *error) {
    g->phase = BETWEEN_RUNS;
    announce(g, event, (dn_generator_event){DN_EVENT_PROGRESS}, error);
    if (g->context && !dn_failed(error)) dn_context_checkpoint(g->context);
    return false;
}

static bool give_logits(dn_generator *g, dn_generator_event *event, dn_error *error) {
    g->phase = SHOWING_LOGITS;
    float *logits = dn_choice_logits(&g->chooser, error);
    return announce(g, event,
                    (dn_generator_event){DN_EVENT_LOGITS, 0, (int32_t)g->chooser.token_count, NULL, logits},
                    error);
}

// ---- Steps ahead

static bool has_same_adapter(const dn_generator *g) {
    return g->conditions.adapter == g->session->adaptation.hash;
}

bool dn_generator_run_ahead(dn_generator *g) {
    dn_tensor *chosen = g->chooser.next_input;
    if (g->phase != BETWEEN_RUNS || !g->ran_through || g->stopped_ahead == MOST_STOPS_AHEAD || !chosen ||
        !has_same_adapter(g) || g->ahead_count == DN_MAX_STEPS_AHEAD ||
        (!g->ahead_count && g->cached.length + 1 != token_count(g)))
        return false;
    const dn_states *before = g->ahead_count ? &g->ahead[g->ahead_count - 1].states : &g->cached;
    step_ahead *step = &g->ahead[g->ahead_count++];
    step->seed = g->chooser.sampling.seed;
    step->states.length = before->length;
    for (int i = 0; i < g->decoder.input_count; i++) step->states.tensors[i] = retain_any(before->tensors[i]);

    // Whatever stops this step will stop it again in its turn, if that comes.
    dn_error error;
    start_run(g, &step->states, before->length + 1, chosen, dn_error_begin(&error, NULL));
    if (dn_failed(&error))
        dn_session_abandon(g->session);
    else
        take_outputs(g, &step->states, before->length + 1, &error);
    if (!dn_failed(&error) && g->chooser.next_input) {
        step->choice = dn_choice_end(&g->chooser, &error);
        return true;
    }
    drop_newest_step(g);
    g->stopped_ahead++;
    g->ran_through = false;
    g->chooser.is_stale = true;
    return false;
}

int dn_generator_steps_ahead(const dn_generator *g) {
    return g->ahead_count;
}

void dn_generator_take_back(dn_generator *g) {
    if (g->ahead_count) g->chooser.is_stale = true;
    drop_steps_ahead(g);
}

static bool give_oldest_step(dn_generator *g, dn_generator_event *event, dn_error *error) {
    step_ahead oldest = g->ahead[0];
    release_states(g, &g->cached);
    memmove(g->ahead, g->ahead + 1, (DN_MAX_STEPS_AHEAD - 1) * sizeof oldest);
    g->ahead[DN_MAX_STEPS_AHEAD - 1] = (step_ahead){g->cached};
    g->ahead_count--;
    g->cached = oldest.states;
    return give_token(g, oldest.choice, event, error);
}

// ---- Events

static bool advance(dn_generator *g, dn_generator_event *event, dn_error *error) {
    if (!has_same_adapter(g)) dn_generator_take_back(g);
    if (g->ahead_count) return give_oldest_step(g, event, error);
    if (g->phase == AT_START) return resume_context(g, error);
    if (g->phase == BETWEEN_RUNS) return plan_run(g, event, error);
    if (g->phase == EMBEDDING || g->phase == IN_MODEL) return run_model(g, error);
    if (g->end < token_count(g)) return give_progress(g, event, error);
    bool shows_logits = g->phase == AFTER_MODEL && g->chooser.sampling.shows_logits;
    return shows_logits ? give_logits(g, event, error)
                        : give_token(g, dn_choice_end(&g->chooser, error), event, error);
}

dn_status dn_generator_next(dn_generator *g, dn_generator_event *event, dn_error *error) {
    dn_error_begin(error, NULL);
    while (advance(g, event, error) && !dn_failed(error)) {
    }
    return error->status;
}
