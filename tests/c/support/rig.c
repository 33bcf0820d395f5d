#include "support/rig.h"

#include <math.h>

#include "graph/optimize.h"
#include "support/check.h"
#include "support/random.h"
#include "support/relay.h"

static dn_program *compile(rig *r, dn_backend *backend, dn_plan *plan, int count, const dn_value *outputs) {
    if (!dn_plan_make(plan, &r->graph, &backend->target, count, outputs)) return NULL;
    return backend->compile(backend, plan, &r->error);
}

static bool evaluate(void *user, dn_graph *graph, int count, const dn_value *values, dn_tensor **results) {
    rig *r = user;
    dn_plan plan;
    dn_program *program = compile(r, dn_cpu_backend(r->cpu), &plan, count, values);
    assert_no_error(graph->error);
    for (int i = 0; i < count; i++) results[i] = NULL;
    dn_run_program(program, NULL, results, graph->error);
    assert_no_error(graph->error);
    dn_release_program(program);
    dn_plan_free(&plan);
    return true;
}

rig *rig_create(int threads) {
    rig *r = calloc(1, sizeof *r);
    assert_non_null(r);
    r->heap = dn_heap_create((dn_allocator){0}, &r->error);
    r->cpu = dn_cpu_create(r->heap, threads, &r->error);
    assert_no_error(&r->error);
    r->arena = (dn_arena){r->heap, &r->error};
    r->dims.arena = &r->arena;
    dn_graph_init(&r->graph, r->heap, &r->dims, (dn_evaluator){evaluate, r}, &r->error);
    return r;
}

void rig_compile(rig *r, int output_count, const dn_value *outputs) {
    dn_backend *backend = r->gpu ? dn_gpu_backend(r->gpu) : dn_cpu_backend(r->cpu);
    dn_value *roots = dn_arena_copy(&r->arena, outputs, output_count, sizeof(dn_value));
    r->graph.max_head_size = backend->target.max_head_size;
    if (dn_optimize(&r->graph, output_count, roots) &&
        dn_allow_shortcuts(&r->graph, output_count, roots, true))
        r->program = compile(r, backend, &r->plan, output_count, roots);
    assert_no_error(&r->error);
}

void rig_run(rig *r, dn_tensor *const *inputs, dn_tensor **outputs) {
    for (int i = 0; i < r->plan.output_count; i++) outputs[i] = NULL;
    dn_run_program(r->program, inputs, outputs, &r->error);
    if (r->gpu) relay_play(r->gpu, r->plan.output_count, outputs, &r->error);
    assert_no_error(&r->error);
}

void rig_release(rig *r) {
    dn_release_program(r->program);
    dn_plan_free(&r->plan);
    dn_graph_free(&r->graph);
    dn_arena_free(&r->arena);
    if (r->gpu) relay_play(r->gpu, 0, NULL, &r->error);
    dn_gpu_release(r->gpu);
    dn_cpu_release(r->cpu);
    assert_int_equal(dn_heap_bytes_in_use(r->heap), 0);
    dn_heap_release(r->heap);
    free(r);
}

static dn_number random_number(uint64_t *state, dn_type type, bool wild) {
    static const double extremes[] = {NAN, INFINITY, -INFINITY, -0.0, 3e9, -3e9, 1e19, 1e-20, 100, -100};
    wild = wild && random_one_in(state, 16);
    if (type == DN_BOOL) return (dn_number){.integer = random_below(state, 2)};
    if (dn_is_float(type)) {
        if (wild) return (dn_number){.real = extremes[random_below(state, DN_COUNT(extremes))]};
        if (random_one_in(state, 4)) return (dn_number){.real = random_between(state, -6, 6) / 2.0};
        return (dn_number){.real = random_between(state, -1000000, 1000000) * 2e-6};
    }
    if (!wild) return (dn_number){.integer = random_between(state, -4, 9)};
    if (random_one_in(state, 2))
        return random_one_in(state, 2) ? dn_type_lowest(type) : dn_type_highest(type);
    int shift = random_between(state, 0, 63);
    return (dn_number){.integer = (int64_t)*state >> shift};
}

dn_tensor *random_tensor(rig *r, uint64_t *state, dn_type type, const dn_shape *shape, bool wild) {
    int64_t sizes[DN_MAX_RANK];
    dn_shape_now(shape, sizes);
    dn_tensor *tensor = dn_tensor_new(r->heap, type, shape->rank, sizes, &r->error);
    assert_no_error(&r->error);
    for (size_t i = 0; i < tensor->count; i++)
        dn_write_element(type, tensor->data, i, random_number(state, type, wild));
    return tensor;
}
