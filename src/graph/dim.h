// Sizes that may change from run to run.
//
// A dimension is a constant or an expression over symbols, and always has a present value. Code that makes a
// plan never branches on that value itself: it asks one of the questions below, which answers from present
// values and records the answer as a guard. The plan may be replayed for any symbols that keep every guard.
#ifndef DN_GRAPH_DIM_H
#define DN_GRAPH_DIM_H

#include "base/arena.h"

// The symbols, expressions and guards of one plan.
typedef struct dn_dims {
    dn_arena *arena;
    DN_LIST(struct dn_expression *) expressions; // each after its operands
    DN_LIST(struct dn_guard *) guards;
    dn_set known_expressions, known_guards;
    uint32_t version; // changes when a present value does
    bool stale;
} dn_dims;

// Opaque. Zero is the constant 0.
typedef struct dn_dim {
    int64_t constant;
    struct dn_expression *expression;
} dn_dim;

static inline dn_dim dn_fixed(int64_t value) {
    return (dn_dim){value, NULL};
}
static inline bool dn_is_fixed(dn_dim d) {
    return !d.expression;
}
dn_dim dn_symbol(dn_dims *dims, int64_t present_value);

// For messages, heuristics and back ends only: nothing guards it.
int64_t dn_dim_now(dn_dim d);

// Whether it is this constant. The sizes in a value's shape are symbolic only from 2 up, so for them this is
// the whole truth about 0 and 1.
static inline bool dn_dim_is(dn_dim d, int64_t value) {
    return !d.expression && d.constant == value;
}
static inline bool dn_dim_same(dn_dim a, dn_dim b) {
    return a.expression == b.expression && a.constant == b.constant;
}

// Arithmetic wraps as int64 does. Division rounds down, and by zero gives zero.
dn_dim dn_dim_add(dn_dim a, dn_dim b);
dn_dim dn_dim_sub(dn_dim a, dn_dim b);
dn_dim dn_dim_mul(dn_dim a, dn_dim b);
dn_dim dn_dim_div(dn_dim a, dn_dim b);
dn_dim dn_dim_div_up(dn_dim a, dn_dim b); // for b > 0
dn_dim dn_dim_capacity(dn_dim length); // for a length that grows: the least of 32, 64, 128... that holds it
dn_dim dn_dim_min(dn_dim a, dn_dim b);
dn_dim dn_dim_max(dn_dim a, dn_dim b);
static inline dn_dim dn_dim_plus(dn_dim a, int64_t b) {
    return dn_dim_add(a, dn_fixed(b));
}
static inline dn_dim dn_dim_times(dn_dim a, int64_t b) {
    return dn_dim_mul(a, dn_fixed(b));
}

// The guarded questions.
bool dn_dim_equal(dn_dim a, dn_dim b);
bool dn_dim_less(dn_dim a, dn_dim b);
static inline bool dn_dim_negative(dn_dim a) {
    return dn_dim_less(a, dn_fixed(0));
}
bool dn_dim_match(dn_dim a, dn_dim b); // dn_dim_equal for when "no" is always safe, which then needs no guard
int64_t dn_dim_pin(dn_dim d);          // always right, but a new value costs a new plan

// A size on which to base a choice that affects only speed. For one that may change, it is the middle of its
// bucket, and guarded: so the choice is near what a new plan would make, whichever size came first. The
// buckets are up to 64, 256, 1,024 and so on.
int64_t dn_dim_bucket(dn_dim d);

// Replaying: set each symbol, then ask whether the plan still stands.
void dn_symbol_set(dn_dim symbol, int64_t value);
void dn_dims_evaluate(dn_dims *dims); // for reading a dimension before all the symbols are set
bool dn_dims_hold(dn_dims *dims);

#endif
