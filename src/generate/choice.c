#include "generate/choice.h"

#include <string.h>

#include "base/random.h"
#include "generate/decoder.h"

// The CPU finds this many of the likeliest tokens in a fraction of the time that it takes to sort them all,
// and top-p seldom needs more. A GPU sorts all, since a second try would be a second round trip.
enum { LIKELY_CANDIDATES = 512 };

void dn_chooser_free(dn_chooser *c) {
    for (int i = 0; i < DN_CHOICE_INPUTS; i++) dn_replace_tensor(&c->inputs[i], NULL);
    dn_replace_tensor(&c->log_probs, NULL);
    dn_replace_tensor(&c->next_input, NULL);
    dn_routine_free(&c->scoring);
    dn_routine_free(&c->drawing);
    dn_routine_free(&c->drawing_from_all);
}

// ---- The routines

static bool needs_scoring(const dn_sampling *s) {
    return dn_has_penalties(s) || s->logit_bias || s->shows_logits;
}

static bool feeds_back(const dn_chooser *c) {
    return c->input_type != DN_UNDEFINED && dn_is_device(c->backend);
}

static dn_value vector_input(dn_graph *g, int index, dn_type type, size_t count) {
    return dn_input(g, index, type, DN_SHAPE(dn_fixed((int64_t)count)));
}

static dn_value last_row(const dn_chooser *c, dn_graph *g) {
    dn_value row =
        dn_narrow(vector_input(g, DN_CHOICE_ROW, c->type, c->logit_count), 0,
                  dn_fixed((int64_t)(c->logit_count - c->token_count)), dn_fixed((int64_t)c->token_count));
    return dn_cast(row, DN_FLOAT32);
}

// Gives the row, then any new history.
static int build_scoring(const void *user, dn_graph *g, dn_value *outputs) {
    const dn_chooser *c = user;
    outputs[0] = last_row(c, g);
    if (c->sampling.logit_bias)
        outputs[0] = dn_add(outputs[0], vector_input(g, DN_CHOICE_BIAS, DN_FLOAT32, c->token_count));
    if (!dn_has_penalties(&c->sampling)) return 1;
    outputs[1] = dn_add_to_history(vector_input(g, DN_CHOICE_HISTORY, DN_FLOAT32, c->token_count),
                                   vector_input(g, DN_CHOICE_TOKENS, DN_INT32, 1));
    outputs[0] = dn_penalize(&c->sampling, outputs[0], outputs[1]);
    return 2;
}

static int build_draw(const dn_chooser *c, dn_graph *g, int64_t most_candidates, dn_value *outputs) {
    dn_value row = needs_scoring(&c->sampling) ? vector_input(g, DN_CHOICE_ROW, DN_FLOAT32, c->token_count)
                                               : last_row(c, g);
    dn_draw draw =
        dn_draw_token(&c->sampling, row, vector_input(g, DN_CHOICE_UNIFORMS, DN_FLOAT32, 2), most_candidates);
    int count = 0;
    outputs[count++] = draw.tokens;
    if (draw.log_probs) outputs[count++] = draw.log_probs;
    if (!feeds_back(c)) return count;
    dn_value token = dn_narrow(draw.tokens, 0, dn_fixed(0), dn_fixed(1));
    outputs[count++] = dn_reshape(dn_cast(dn_max(token, dn_like(token, 0)), c->input_type), dn_shape_ones(2));
    return count;
}

static int build_drawing_from_all(const void *c, dn_graph *g, dn_value *outputs) {
    return build_draw(c, g, INT64_MAX, outputs);
}

static int build_drawing(const void *user, dn_graph *g, dn_value *outputs) {
    const dn_chooser *c = user;
    return build_draw(c, g, dn_is_device(c->backend) ? INT64_MAX : LIKELY_CANDIDATES, outputs);
}

static bool make(dn_chooser *c, dn_routine *routine, dn_routine_builder *build, dn_error *error) {
    return !dn_failed(error) && dn_routine_make(routine, c->backend, c->session->heap, build, c, error);
}

static bool make_routines(dn_chooser *c, dn_backend *backend, dn_error *error) {
    c->backend = backend;
    return make(c, &c->drawing, build_drawing, error) &&
           (!needs_scoring(&c->sampling) || make(c, &c->scoring, build_scoring, error));
}

// ---- Their inputs

// Gives its elements, which are 0, or NULL.
static float *new_input(dn_chooser *c, int index, size_t count, dn_error *error) {
    dn_replace_tensor(&c->inputs[index],
                      dn_tensor_new(c->session->heap, DN_FLOAT32, 1, &(int64_t){(int64_t)count}, error));
    return c->inputs[index] ? memset(c->inputs[index]->data, 0, count * sizeof(float)) : NULL;
}

static void make_bias(dn_chooser *c, const dn_tensor *pairs, dn_error *error) {
    float *bias = new_input(c, DN_CHOICE_BIAS, c->token_count, error);
    for (size_t i = 0; bias && i < pairs->count; i += 2) {
        const double *pair = (const double *)pairs->data + i;
        if (pair[0] >= 0 && pair[0] < (double)c->token_count)
            bias[(size_t)pair[0]] = (float)pair[1];
        else
            dn_fail(error, DN_INVALID_ARGUMENT, "the logit bias names token %lld, and the model has %zu",
                    (long long)pair[0], c->token_count);
    }
}

static void make_history(dn_chooser *c, dn_sequence so_far, dn_error *error) {
    float *history = new_input(c, DN_CHOICE_HISTORY, c->token_count, error);
    for (int64_t i = 0; history && i < so_far.count; i++) {
        size_t token = (uint32_t)so_far.tokens[i];
        if (token < c->token_count)
            history[token] = i < so_far.prompt_count ? DN_IN_PROMPT : history[token] + 1;
    }
    c->inputs[DN_CHOICE_TOKENS] = dn_new_single(c->session->heap, DN_INT32, 1, -1, error);
}

static void make_uniforms(dn_chooser *c, dn_error *error) {
    float *uniforms = new_input(c, DN_CHOICE_UNIFORMS, 2, error);
    uint64_t bits = (uint64_t)dn_next_random(&c->sampling.seed);
    for (int i = 0; uniforms && i < 2; i++, bits <<= 24)
        uniforms[i] = 0x1p-24F * (float)(uint32_t)(bits >> 40);
}

static void prepare(dn_chooser *c, const dn_tensor *logits, dn_sequence so_far, dn_error *error) {
    size_t token_count = (size_t)logits->dims[logits->rank - 1];
    bool is_alike =
        logits->type == c->type && logits->count == c->logit_count && token_count == c->token_count;
    if (is_alike && !c->is_stale) return;
    if (!so_far.tokens) {
        dn_fail(error, DN_UNSUPPORTED, "the logits have changed their form");
        return;
    }
    dn_chooser_free(c);
    c->is_stale = false;
    c->type = logits->type;
    c->logit_count = logits->count;
    c->token_count = token_count;
    bool stays_on_device = !logits->data && !c->sampling.shows_logits;
    if (!stays_on_device || !make_routines(c, c->session->backend, error))
        make_routines(c, dn_cpu_backend(c->session->cpu), error);
    if (c->sampling.logit_bias) make_bias(c, c->sampling.logit_bias, error);
    if (dn_has_penalties(&c->sampling)) make_history(c, so_far, error);
}

// ---- A choice

// The outputs replace the tensors in these places, in order.
static bool run(dn_chooser *c, const dn_routine *routine, dn_tensor **const *places, dn_error *error) {
    if (dn_failed(error)) return false;
    dn_tensor *outputs[DN_MAX_ROUTINE_OUTPUTS] = {0};
    routine->program->observer = c->session->observer;
    dn_run_program(routine->program, c->inputs, outputs, error);
    for (int i = 0; i < routine->plan.output_count; i++) dn_replace_tensor(places[i], outputs[i]);
    return !dn_failed(error);
}

static bool score(dn_chooser *c, dn_error *error) {
    if (c->is_scored) return true;
    c->is_scored = true;
    return run(c, &c->scoring, (dn_tensor * *[]){&c->inputs[DN_CHOICE_ROW], &c->inputs[DN_CHOICE_HISTORY]},
               error);
}

static bool draw(dn_chooser *c, const dn_routine *routine, dn_error *error) {
    dn_tensor **places[] = {&c->inputs[DN_CHOICE_TOKENS],
                            c->sampling.log_prob_count ? &c->log_probs : &c->next_input, &c->next_input};
    return score(c, error) && run(c, routine, places, error);
}

bool dn_choice_begin(dn_chooser *c, dn_tensor *logits, dn_sequence so_far, dn_error *error) {
    if (!dn_is_float(logits->type) || !logits->rank || !logits->count)
        return dn_fail(error, DN_INVALID_MODEL, "output \"logits\" is %s %s, and must be rows of reals",
                       dn_type_name(logits->type), dn_dims_text(logits->rank, logits->dims).text);
    prepare(c, logits, so_far, error);
    if (c->sampling.temperature) make_uniforms(c, error);
    if (dn_failed(error)) return false;
    dn_replace_tensor(&c->inputs[DN_CHOICE_ROW], dn_tensor_retain(dn_tensor_storage(logits)));
    c->is_scored = !needs_scoring(&c->sampling);
    if (!dn_is_device(c->backend)) return dn_download(c->session->backend, c->inputs[DN_CHOICE_ROW], error);
    return draw(c, &c->drawing, error) && dn_download(c->backend, c->inputs[DN_CHOICE_TOKENS], error) &&
           (!c->log_probs || dn_download(c->backend, c->log_probs, error));
}

float *dn_choice_logits(dn_chooser *c, dn_error *error) {
    assert(c->sampling.shows_logits);
    return score(c, error) ? c->inputs[DN_CHOICE_ROW]->data : NULL;
}

static int32_t chosen(const dn_chooser *c) {
    return *(const int32_t *)c->inputs[DN_CHOICE_TOKENS]->data;
}

static bool draw_on_host(dn_chooser *c, dn_error *error) {
    if (!draw(c, &c->drawing, error)) return false;
    if (chosen(c) != DN_TOO_FEW_CANDIDATES) return true;
    if (!c->drawing_from_all.program) make(c, &c->drawing_from_all, build_drawing_from_all, error);
    return draw(c, &c->drawing_from_all, error);
}

dn_choice dn_choice_end(dn_chooser *c, dn_error *error) {
    if (!dn_is_device(c->backend) && !draw_on_host(c, error)) return (dn_choice){0};
    dn_replace_tensor(&c->inputs[DN_CHOICE_ROW], NULL);
    return (dn_choice){dn_tensor_retain(c->inputs[DN_CHOICE_TOKENS]),
                       c->log_probs ? dn_tensor_retain(c->log_probs) : NULL};
}

void dn_choice_free(dn_choice *choice) {
    dn_replace_tensor(&choice->tokens, NULL);
    dn_replace_tensor(&choice->log_probs, NULL);
}

bool dn_check_choice(const dn_chooser *c, const dn_choice *choice, dn_error *error) {
    return *(const uint32_t *)choice->tokens->data < c->token_count ||
           dn_fail(error, DN_INVALID_MODEL, "no token can be chosen: the logits have no finite maximum");
}
