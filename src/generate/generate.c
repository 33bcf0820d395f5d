// dn_generate: answers a generator's events with the caller's callbacks.
#include <math.h>

#include "generate/generator.h"
#include "session/stopwatch.h"

static void check_real(const char *name, double value, double least, double most, dn_error *error) {
    if (!isfinite(value) || value < least || value > most)
        dn_fail(error, DN_INVALID_ARGUMENT, "%s is out of range", name);
}

static void check_options(const dn_session *session, const dn_generate_options *o, dn_error *error) {
    dn_check_reserved(o, error);
    if (!o->take_token) dn_fail(error, DN_INVALID_ARGUMENT, "take_token is required");
    if (o->context && o->context->session != session)
        dn_fail(error, DN_INVALID_ARGUMENT, "the context belongs to another session");
    check_real("temperature", o->temperature, 0, INFINITY, error);
    check_real("top_k", o->top_k, 0, INFINITY, error);
    check_real("top_p", o->top_p, 0, 1, error);
    check_real("min_p", o->min_p, 0, 1, error);
    check_real("repetition_penalty", o->repetition_penalty, 0, INFINITY, error);
    check_real("presence_penalty", o->presence_penalty, -INFINITY, INFINITY, error);
    check_real("frequency_penalty", o->frequency_penalty, -INFINITY, INFINITY, error);
}

// A Gather would count a negative token from the end of the vocabulary.
static void check_tokens(const int32_t *prompt, size_t count, dn_error *error) {
    for (size_t i = 0; i < count; i++)
        if (prompt[i] < 0) dn_fail(error, DN_INVALID_ARGUMENT, "token %zu of the prompt is negative", i);
}

static dn_sampling sampling_of(const dn_generate_options *o) {
    bool limits_candidates = o->top_k || o->top_p || o->min_p;
    return (dn_sampling){.temperature = o->temperature ? o->temperature : limits_candidates,
                         .top_k = o->top_k,
                         .top_p = o->top_p < 1 ? o->top_p : 0,
                         .min_p = o->min_p,
                         .repetition_penalty = o->repetition_penalty,
                         .presence_penalty = o->presence_penalty,
                         .frequency_penalty = o->frequency_penalty,
                         .seed = o->seed,
                         .shows_logits = o->process_logits};
}

static dn_generator *start(dn_session *session, const int32_t *prompt, size_t count,
                           const dn_generate_options *o, dn_error *error) {
    dn_arena arena = {session->heap, error};
    dn_tensor *const *feeds =
        o->feeds ? o->feeds : dn_new(&arena, dn_tensor *, dn_model_input_count(session->model));
    dn_generator_options options = {.feeds = feeds, .context = o->context, .sampling = sampling_of(o)};
    dn_generator *generator = NULL;
    if (feeds && !dn_tensor_create(session->model->engine, DN_INT32, 1, &(int64_t){(int64_t)count}, prompt,
                                   &options.prompt, error))
        generator = dn_generator_create(session, &options, error);
    dn_tensor_release(options.prompt);
    dn_arena_free(&arena);
    return generator;
}

static void embed(dn_generator *generator, const dn_generator_event *event, const dn_generate_options *o,
                  dn_error *error) {
    dn_tensor *rows = o->embed ? o->embed(o->user, event->tokens, (size_t)event->count) : NULL;
    if (rows && rows->data)
        dn_generator_embed(generator, rows, error);
    else
        dn_fail(error, DN_INVALID_ARGUMENT, "the model takes inputs_embeds, and `embed` gave none");
    dn_tensor_release(rows);
}

static void answer_events(dn_generator *generator, const dn_generate_options *o, dn_error *error) {
    dn_generator_event event;
    while (!dn_failed(error) && dn_generator_next(generator, &event, error) == DN_OK) {
        if (event.kind == DN_EVENT_TOKEN && !o->take_token(o->user, event.tokens[0])) return;
        if (event.kind == DN_EVENT_LOGITS) o->process_logits(o->user, event.reals, (size_t)event.count);
        if (event.kind == DN_EVENT_EMBEDDINGS) embed(generator, &event, o, error);
    }
}

dn_status dn_generate(dn_session *session, const int32_t *prompt, size_t count,
                      const dn_generate_options *options, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    const dn_generate_options *o = options ? options : &(dn_generate_options){0};
    check_options(session, o, error);
    if (!count) dn_fail(error, DN_INVALID_ARGUMENT, "the prompt is empty");
    dn_generator *generator = dn_failed(error) ? NULL : start(session, prompt, count, o, error);
    if (!generator) return error->status;
    if (!dn_generator_takes_embeddings(generator)) check_tokens(prompt, count, error);

    dn_stopwatch stopwatch = {o->after_kernel, o->user, error};
    dn_time_kernels(session, &stopwatch);
    answer_events(generator, o, error);
    dn_session_observe(session, NULL);
    dn_generator_release(generator);
    return error->status;
}
