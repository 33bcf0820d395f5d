// One rule for each primitive. Given `g`, the gradient of y, a rule returns that of y's input number `i`, or
// NULL for zero. Where that input is an expand, it may return the gradient of what is expanded instead.
#ifndef DN_GRAD_RULES_H
#define DN_GRAD_RULES_H

#include "graph/formulas.h"

typedef dn_value dn_rule(dn_value y, dn_value g, int i);

dn_rule dn_map_rule;                                                   // maps.c
dn_rule dn_reduce_rule, dn_scan_rule, dn_gather_rule, dn_scatter_rule; // axes.c
dn_rule dn_matmul_rule, dn_conv_rule, dn_pool_rule;                    // heavy.c

static inline dn_value dn_unexpanded(dn_value x) {
    return x->kind == DN_EXPAND ? x->inputs[0] : x;
}

// The axes along which x only repeats.
static inline dn_axes dn_repeated_axes(dn_value x) {
    return dn_shape_unit_axes(&dn_unexpanded(x)->shape) & ~dn_shape_unit_axes(&x->shape);
}

static inline dn_value dn_only_if(dn_value condition, dn_value x) {
    return dn_where(condition, x, dn_like(x, 0));
}
static inline dn_value dn_unless(dn_value condition, dn_value x) {
    return dn_where(condition, dn_like(x, 0), x);
}
static inline dn_value dn_is_zero(dn_value x) {
    return dn_equal(x, dn_like(x, 0));
}
static inline dn_value dn_square(dn_value x) {
    return dn_mul(x, x);
}
static inline dn_value dn_zeros(dn_value like, dn_shape shape) {
    return dn_expand(dn_like(like, 0), shape);
}

#endif
