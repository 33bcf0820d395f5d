#include "generate/sampling.h"

#include <float.h>
#include <math.h>

#define LEAST_FACTOR 1e-20 // a GPU may take a smaller one for 0

enum { ALL = 1, LONGEST_SCAN = 1024 }; // the one axis of a vector; what WebGL can scan

static int64_t count_of(dn_value vector) {
    return dn_dim_now(dn_size(vector, 0));
}

static dn_value positions_in(dn_value vector) {
    return dn_iota(vector->graph, dn_size(vector, 0));
}

static dn_value element(dn_value vector, int64_t position) {
    return dn_narrow(vector, 0, dn_fixed(position), dn_fixed(1));
}

static dn_value take(dn_value data, dn_value indices) {
    return dn_take(data, indices, 0, DN_CLAMPED);
}

static dn_value is_positive(dn_value x) {
    return dn_less(dn_like(x, 0), x);
}

static dn_value or_else(dn_value condition, dn_value x, double otherwise) {
    return dn_where(condition, x, dn_like(x, otherwise));
}

static dn_value first_where(dn_value condition) {
    return dn_reduce(DN_MIN, or_else(condition, positions_in(condition), INT32_MAX), ALL);
}

// ---- Penalties

dn_value dn_add_to_history(dn_value history, dn_value token) {
    return dn_add(history, dn_cast(dn_equal(positions_in(history), token), DN_FLOAT32));
}

dn_value dn_penalize(const dn_sampling *s, dn_value row, dn_value history) {
    if (s->repetition_penalty) {
        dn_value penalty = dn_like(row, DN_MAX(s->repetition_penalty, LEAST_FACTOR));
        dn_value penalized = dn_where(is_positive(row), dn_div(row, penalty), dn_mul(row, penalty));
        row = dn_where(is_positive(history), penalized, row);
    }
    if (!s->presence_penalty && !s->frequency_penalty) return row;
    dn_value count = dn_floor(history);
    dn_value penalty = dn_plus(dn_times(count, s->frequency_penalty), s->presence_penalty);
    return dn_sub(row, or_else(is_positive(count), penalty, 0));
}

// ---- Drawing, by inverting the cumulative sum of the weights

// The sums may go on past the last weight that is not 0. A parallel scan rounds unevenly, so they may not
// rise.
static dn_value invert_sums(dn_value weights, dn_value sums, dn_value uniform) {
    dn_value total = dn_reduce(DN_MAX, or_else(is_positive(weights), sums, 0), ALL);
    return first_where(dn_and(is_positive(weights), dn_less_equal(dn_mul(uniform, total), sums)));
}

static dn_value draw_short(dn_value weights, dn_value uniform) {
    return invert_sums(weights, dn_scan(DN_ADD, weights, 0), uniform);
}

// A long vector is cut into blocks, and one is drawn before a place in it. The blocks are summed in parallel,
// and no small weight is lost in a large sum.
static dn_value draw_position(dn_value weights, dn_value uniforms) {
    int64_t count = count_of(weights), blocks = (count + LONGEST_SCAN - 1) / LONGEST_SCAN;
    if (blocks == 1) return draw_short(weights, element(uniforms, 0));
    dn_value padded =
        dn_pad(weights, 0, dn_fixed(0), dn_fixed(blocks * LONGEST_SCAN - count), dn_like(weights, 0));
    dn_value table = dn_reshape(padded, DN_SHAPE(dn_fixed(blocks), dn_fixed(LONGEST_SCAN)));
    dn_value block = draw_short(dn_flatten(dn_sum(table, dn_axis_bit(1)), 0, 2), element(uniforms, 0));
    dn_value place = draw_short(dn_flatten(take(table, block), 0, 2), element(uniforms, 1));
    return dn_add(dn_times(block, LONGEST_SCAN), place);
}

typedef struct pool {
    dn_value tokens;      // the candidates, likeliest first; NULL for all, in their own order
    dn_value log_weights; // theirs: 0 at most, and -infinity for those that are out of the draw
    dn_value chosen;      // a place among them
    dn_value falls_short; // of top-p; NULL if they cannot
} pool;

static dn_value apply_min_p(const dn_sampling *s, dn_value log_weights) {
    if (!s->min_p) return log_weights;
    return or_else(dn_less_equal(dn_like(log_weights, log(s->min_p)), log_weights), log_weights, -INFINITY);
}

// Top-p and min-p each keep a prefix of the sorted candidates, so one scan serves them and the draw.
static pool draw_among_likeliest(const dn_sampling *s, dn_value log_weights, dn_value uniforms,
                                 int64_t most) {
    int64_t limit = DN_MIN(count_of(log_weights), s->top_k ? s->top_k : INT64_MAX);
    dn_dim count = dn_fixed(s->top_k ? limit : DN_MIN(limit, most));
    pool p = {dn_argsort_first(log_weights, 0, true, count)};
    p.log_weights = take(log_weights, p.tokens);
    dn_value weights = dn_exp(p.log_weights), sums = dn_scan(DN_ADD, weights, 0);
    if (s->top_p) {
        dn_value last = element(sums, count_of(sums) - 1),
                 total = s->top_k ? last : dn_sum(dn_exp(log_weights), ALL);
        dn_value enough = dn_times(total, DN_MAX(s->top_p, LEAST_FACTOR));
        p.log_weights = or_else(dn_less(dn_sub(sums, weights), enough), p.log_weights, -INFINITY);
        if (count_of(sums) < limit) p.falls_short = dn_less(last, enough);
    }
    p.log_weights = apply_min_p(s, p.log_weights);
    p.chosen = invert_sums(dn_exp(p.log_weights), sums, element(uniforms, 0));
    return p;
}

static pool choose(const dn_sampling *s, dn_value gaps, dn_value uniforms, int64_t most_candidates) {
    if (!s->temperature) return (pool){NULL, gaps, first_where(dn_equal(gaps, dn_like(gaps, 0)))};
    dn_value log_weights = dn_div(gaps, dn_like(gaps, DN_MAX(s->temperature, LEAST_FACTOR)));
    if (s->top_k || s->top_p) return draw_among_likeliest(s, log_weights, uniforms, most_candidates);
    log_weights = apply_min_p(s, log_weights);
    return (pool){NULL, log_weights, draw_position(dn_exp(log_weights), uniforms)};
}

static dn_value tokens_at(const pool *p, dn_value places) {
    return p->tokens ? take(p->tokens, places) : places;
}

static dn_draw add_log_probs(const dn_sampling *s, const pool *p, dn_value token) {
    dn_dim others = dn_fixed(DN_MIN(s->log_prob_count - 1, count_of(p->log_weights)));
    dn_value places = p->chosen;
    if (!dn_dim_is(others, 0)) {
        dn_value best = dn_argsort_first(p->log_weights, 0, true, others);
        places = dn_join(places, best, 0);
        token = dn_join(token, tokens_at(p, best), 0);
    }
    return (dn_draw){token,
                     dn_sub(take(p->log_weights, places), dn_log(dn_sum(dn_exp(p->log_weights), ALL)))};
}

dn_draw dn_draw_token(const dn_sampling *s, dn_value row, dn_value uniforms, int64_t most_candidates) {
    dn_value maximum = dn_reduce(DN_MAX, row, ALL);
    pool p = choose(s, dn_sub(row, maximum), uniforms, most_candidates);
    dn_value token = tokens_at(&p, p.chosen);
    if (p.falls_short) token = or_else(dn_not(p.falls_short), token, DN_TOO_FEW_CANDIDATES);
    dn_value is_finite =
        dn_and(dn_not(dn_unary(DN_IS_NAN, maximum)), dn_less_equal(dn_abs(maximum), dn_like(row, FLT_MAX)));
    token = or_else(is_finite, token, DN_NO_MAXIMUM);
    return s->log_prob_count ? add_log_probs(s, &p, token) : (dn_draw){token};
}
