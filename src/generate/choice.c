#include "generate/choice.h"

#include "base/random.h"
#include "graph/formulas.h"

#define MIN_TEMPERATURE 1e-20 // a GPU may take a smaller one for 0

// ---- The plan

static void drop_plan(dn_chooser *c) {
    dn_release_program(c->program);
    c->program = NULL;
    dn_plan_free(&c->plan);
}

void dn_chooser_free(dn_chooser *c) {
    dn_tensor_release(c->result);
    drop_plan(c);
}

// The best token is -1 if a logit is NaN.
static dn_value formula(dn_value row, double temperature) {
    dn_axes all = dn_axis_bit(0);
    dn_value gap = dn_sub(row, dn_reduce(DN_MAX, row, all));
    if (temperature) return dn_exp(dn_div(gap, dn_like(gap, DN_MAX(temperature, MIN_TEMPERATURE))));
    dn_value token = dn_coordinate(row->graph, row->shape, 0);
    token = dn_where(dn_equal(gap, dn_like(gap, 0)), token, dn_like(token, INT32_MAX));
    return dn_reduce(DN_MIN, dn_where(dn_unary(DN_IS_NAN, gap), dn_like(token, -1), token), all);
}

static void make_plan(dn_chooser *c, const dn_tensor *logits, dn_error *error) {
    dn_backend *backend = c->session->backend;
    dn_graph graph;
    dn_graph_init(&graph, c->session->heap, &c->dims, (dn_evaluator){0}, error);
    dn_value input = dn_input(&graph, 0, logits->type, DN_SHAPE(dn_fixed((int64_t)c->logit_count)));
    dn_value row = dn_narrow(input, 0, dn_fixed((int64_t)(c->logit_count - c->token_count)),
                             dn_fixed((int64_t)c->token_count));
    dn_value result = formula(dn_cast(row, DN_FLOAT32), c->sampling.temperature);
    if (dn_plan_make(&c->plan, &graph, &backend->target, 1, &result))
        c->program = backend->compile(backend, &c->plan, error);
    dn_graph_free(&graph);
}

bool dn_choice_begin(dn_chooser *c, dn_tensor *logits, dn_error *error) {
    if (!dn_is_float(logits->type) || !logits->rank || !logits->count)
        return dn_fail(error, DN_INVALID_MODEL, "output \"logits\" is %s %s, and must be rows of reals",
                       dn_type_name(logits->type), dn_dims_text(logits->rank, logits->dims).text);
    size_t token_count = (size_t)logits->dims[logits->rank - 1];
    if (logits->type != c->type || logits->count != c->logit_count || token_count != c->token_count) {
        drop_plan(c);
        c->type = logits->type;
        c->logit_count = logits->count;
        c->token_count = token_count;
        make_plan(c, logits, error);
    }
    if (dn_failed(error)) return false;
    dn_tensor *input = dn_tensor_storage(logits);
    c->program->observer = c->session->observer;
    return dn_run_program(c->program, &input, &c->result, error) &&
           dn_download(c->program->backend, c->result, error);
}

// ---- Drawing

typedef struct candidate {
    float weight;
    int32_t token;
} candidate;

static bool outranks(candidate a, candidate b) {
    return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
}

static void sift_down(candidate *heap, size_t count, size_t at) {
    candidate moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && outranks(heap[child + 1], heap[child])) child++;
        if (!outranks(heap[child], moving)) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

// The candidates that are still in the draw are the last `count` of the array.
typedef struct pool {
    candidate *end;
    size_t count;
    double weight;
} pool;

// Keeps the best, until there are `most` or they weigh `enough`. A heap spares sorting the long tail.
static void keep_best(pool *p, size_t most, double enough) {
    candidate *heap = p->end - p->count;
    size_t left = p->count;
    for (size_t i = left / 2; i-- > 0;) sift_down(heap, left, i);
    *p = (pool){p->end};
    do {
        candidate best = heap[0];
        heap[0] = heap[--left];
        sift_down(heap, left, 0);
        heap[left] = best;
        p->weight += best.weight;
    } while (++p->count < most && left && p->weight < enough);
}

static int32_t draw(dn_chooser *c, const float *weights, dn_error *error) {
    dn_sampling *s = &c->sampling;
    candidate *all = dn_alloc(c->session->heap, (int64_t)c->token_count * (int64_t)sizeof *all, error);
    if (!all) return 0;
    pool p = {all};
    for (size_t i = 0; i < c->token_count; i++) {
        p.weight += weights[i];
        if (weights[i] > 0) all[p.count++] = (candidate){weights[i], (int32_t)i};
    }
    p.end += p.count;

    int32_t token = -1;
    if (p.weight > 0) {
        if (s->top_k) keep_best(&p, (size_t)s->top_k, 2 * p.weight);
        if (s->top_p < 1) keep_best(&p, p.count, s->top_p * p.weight);
        double left = p.weight * 0x1p-53 * (double)((uint64_t)dn_next_random(&s->state) >> 11);
        const candidate *at = p.end - p.count;
        for (; at + 1 < p.end && left >= at->weight; at++) left -= at->weight;
        token = at->token;
    }
    dn_free(all);
    return token;
}

int32_t dn_choice_end(dn_chooser *c, dn_error *error) {
    int32_t token = c->sampling.temperature ? draw(c, c->result->data, error) : *(int32_t *)c->result->data;
    dn_tensor_release(c->result);
    c->result = NULL;
    if ((size_t)token >= c->token_count)
        dn_fail(error, DN_INVALID_MODEL, "no token can be chosen: the logits have no finite maximum");
    return token;
}
