// The naive evaluator's arithmetic. Every element carries a bound on how far a correct engine may stray from
// it, so one comparison serves exact integers, long float sums, and a floor or a test of a rounded value.
#ifndef TEST_SUPPORT_ESTIMATE_H
#define TEST_SUPPORT_ESTIMATE_H

#include <math.h>

#include "graph/graph.h"

typedef struct estimate {
    dn_number value;
    double slack; // infinite where rounding could lead anywhere; an integer's is that or 0
} estimate;

#define UNDECIDED ((estimate){.slack = INFINITY})

// `type` is the operands'.
estimate estimate_apply(dn_scalar_op op, dn_type type, estimate a, estimate b);
estimate estimate_cast(dn_type from, dn_type to, estimate a);
estimate estimate_bitcast(dn_type from, dn_type to, estimate a);

// Whether a sorts before b, with NaN last.
bool estimate_precedes(dn_type type, estimate a, estimate b);
bool estimate_admits(dn_type type, estimate expected, dn_number actual);

// A reduction whose terms may be combined in any order.
typedef struct total {
    dn_scalar_op op;
    dn_type type;
    estimate so_far;
    double magnitude;
    int64_t count;
} total;

total total_begin(dn_scalar_op op, dn_type type);
void total_take(total *t, estimate term);
void total_take_product(total *t, estimate a, estimate b);
estimate total_end(const total *t);

#endif
