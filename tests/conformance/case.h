// Runs one case folder (tests/cases/layout.py describes it) through the public API.
#ifndef CONFORMANCE_CASE_H
#define CONFORMANCE_CASE_H

#include <stdbool.h>

typedef enum outcome_kind {
    MATCHED,
    REFUSED,       // the engine said DN_UNSUPPORTED
    VALUES_DIFFER, // types and shapes are right
    BROKEN,        // anything else
} outcome_kind;

typedef struct outcome {
    outcome_kind kind;
    char message[2400];
} outcome;

enum { PATH_CAPACITY = 4096 };

// One session runs the data sets in order and then the first again, which replays a cached plan.
outcome case_run(const char *folder, int threads, bool compiles);

#endif
