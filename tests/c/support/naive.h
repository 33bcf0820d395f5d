// The oracle: a recipe evaluated step by step with plain loops. It works out its own shapes, and shares no
// code with the planner or a back end.
#ifndef TEST_SUPPORT_NAIVE_H
#define TEST_SUPPORT_NAIVE_H

#include "support/estimate.h"
#include "support/recipe.h"

typedef struct array {
    dn_type type;
    int rank;
    int64_t sizes[DN_MAX_RANK], count;
    estimate *elements; // row-major
} array;

// One array for each step, at the present sizes. It fails the test if they do not suit a step, which means
// that the builder has left out a guard.
array *naive_evaluate(const recipe *r);
void naive_release(array *arrays, int count);

#endif
