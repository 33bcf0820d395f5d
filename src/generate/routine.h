// A small graph that the engine builds for itself, compiled for one back end.
#ifndef DN_GENERATE_ROUTINE_H
#define DN_GENERATE_ROUTINE_H

#include "graph/formulas.h"
#include "plan/backend.h"

enum { DN_MAX_ROUTINE_OUTPUTS = 3 };

// Zero is one that has not been made. It must stay where it is until it is freed.
typedef struct dn_routine {
    dn_arena arena;
    dn_dims dims;
    dn_plan plan;
    dn_program *program; // NULL too if the back end refuses a kernel
} dn_routine;

// Sets the outputs, and gives their count.
typedef int dn_routine_builder(const void *user, dn_graph *graph, dn_value *outputs);

// It replaces what the routine was. False if there is no program, which a refusal does not make a failure.
bool dn_routine_make(dn_routine *routine, dn_backend *backend, dn_heap *heap, dn_routine_builder *build,
                     const void *user, dn_error *error);
void dn_routine_free(dn_routine *routine);

#endif
