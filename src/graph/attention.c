// Attention's decomposition. It gives the gradient, and serves a back end that has no kernel.
#include "graph/attention.h"

#include <math.h>

enum { KEY_AXIS = 3 };

// A product in which each of b's heads serves a run of a's.
static dn_value grouped_matmul(dn_value a, dn_value b) {
    dn_dim groups = dn_size(b, 1);
    if (dn_dim_equal(dn_size(a, 1), groups)) return dn_matmul(a, b);
    a = dn_unflatten(a, 1, DN_SHAPE(groups, dn_dim_div(dn_size(a, 1), groups)));
    return dn_flatten(dn_matmul(a, dn_unsqueeze(b, dn_axis_bit(2))), 1, 3);
}

static dn_value keep_where(dn_value visible, dn_value scores) {
    return dn_where(dn_expand(visible, scores->shape), scores, dn_like(scores, -INFINITY));
}

static dn_value modified_scores(dn_attention *a, dn_value products) {
    dn_value scores = a->scaled_scores = dn_times(products, a->scale);
    if (a->soft_cap > 0) scores = dn_times(dn_unary(DN_TANH, dn_times(scores, 1 / a->soft_cap)), a->soft_cap);
    a->capped_scores = scores;
    if (a->bias) scores = dn_add(scores, dn_expand(dn_cast(a->bias, scores->type), scores->shape));
    if (a->mask) scores = keep_where(a->mask, scores);
    return a->modify_scores ? a->modify_scores(a->context, scores) : scores;
}

static dn_value within_range(const dn_attention *a, dn_value scores) {
    dn_value key = dn_coordinate(scores->graph, scores->shape, KEY_AXIS);
    if (a->first_key) scores = keep_where(dn_less_equal(a->first_key, key), scores);
    return a->end_key ? keep_where(dn_less(key, a->end_key), scores) : scores;
}

static dn_value unless_equal(dn_value x, double unwanted, double substitute) {
    return dn_where(dn_equal(x, dn_like(x, unwanted)), dn_like(x, substitute), x);
}

// Neither it nor its gradient meets a NaN on a row that is wholly hidden.
static dn_value safe_softmax(dn_value scores, dn_value sinks) {
    dn_axes keys = dn_axis_bit(KEY_AXIS);
    dn_value peak = dn_reduce(DN_MAX, scores, keys);
    peak = unless_equal(sinks ? dn_max(peak, sinks) : peak, -INFINITY, 0);
    dn_value powers = dn_exp(dn_sub(scores, peak)), total = dn_sum(powers, keys);
    if (sinks) total = dn_add(total, dn_exp(dn_sub(sinks, peak)));
    return dn_div(powers, unless_equal(total, 0, 1));
}

static dn_value under_reshape(dn_value x) {
    return x->kind == DN_RESHAPE ? x->inputs[0] : x;
}

dn_value dn_attend(dn_attention *a) {
    dn_value products = grouped_matmul(dn_widen(a->queries), dn_transpose(dn_widen(a->keys)));
    dn_attention_stages s = {.products = under_reshape(products),
                             .scores = modified_scores(a, products),
                             .first_key = a->first_key,
                             .end_key = a->end_key,
                             .sinks = a->sinks ? dn_cast(a->sinks, products->type) : NULL};
    a->masked_scores = within_range(a, s.scores);
    bool may_hide = a->masked_scores != a->capped_scores;
    s.undefined_rows = may_hide ? DN_ZERO_IF_HIDDEN : DN_GIVE_NAN;
    s.softmax = may_hide || s.sinks ? safe_softmax(a->masked_scores, s.sinks)
                                    : dn_softmax(a->masked_scores, dn_axis_bit(KEY_AXIS));
    s.weights = a->weights = a->modify_weights ? a->modify_weights(a->context, s.softmax) : s.softmax;
    dn_value y = grouped_matmul(s.weights, dn_cast(a->values, s.weights->type));
    s.result = under_reshape(y);
    dn_value primitive = dn_compose_attention(&s, NULL);
    return primitive ? dn_reshape(primitive, y->shape) : y;
}
