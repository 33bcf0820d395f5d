#include "generate/routine.h"

void dn_routine_free(dn_routine *routine) {
    dn_release_program(routine->program);
    dn_plan_free(&routine->plan);
    dn_arena_free(&routine->arena);
    *routine = (dn_routine){0};
}

static bool is_supported(dn_backend *backend, const dn_plan *plan) {
    dn_error reason;
    for (int k = 0; backend->supports && k < plan->kernels.count; k++)
        if (!backend->supports(backend, plan, plan->kernels.items[k], dn_error_begin(&reason, NULL)))
            return false;
    return true;
}

bool dn_routine_make(dn_routine *routine, dn_backend *backend, dn_heap *heap, dn_routine_builder *build,
                     const void *user, dn_error *error) {
    dn_routine_free(routine);
    *routine = (dn_routine){{heap, error}, {&routine->arena}};
    dn_graph graph;
    dn_value outputs[DN_MAX_ROUTINE_OUTPUTS];
    dn_graph_init(&graph, heap, &routine->dims, (dn_evaluator){0}, error);
    int count = build(user, &graph, outputs);
    if (!dn_failed(error) && dn_plan_make(&routine->plan, &graph, &backend->target, count, outputs) &&
        is_supported(backend, &routine->plan))
        routine->program = backend->compile(backend, &routine->plan, error);
    dn_graph_free(&graph);
    return routine->program;
}
