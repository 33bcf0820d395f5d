// The plan cache: the executables of each segment, by the sizes and the request that they serve.
#include <string.h>

#include "graph/optimize.h"
#include "session/session.h"

enum { EXECUTABLES_A_NODE = 16 };

// Folding always uses the CPU, whichever back end runs the model.
static bool evaluate(void *cpu, dn_graph *graph, int count, const dn_value *values, dn_tensor **results) {
    dn_backend *backend = dn_cpu_backend(cpu);
    dn_plan plan;
    for (int i = 0; i < count; i++) results[i] = NULL;
    if (dn_plan_make(&plan, graph, &backend->target, count, values)) {
        dn_program *program = backend->compile(backend, &plan, graph->error);
        if (program) dn_run_program(program, NULL, results, graph->error);
        dn_release_program(program);
    }
    dn_plan_free(&plan);
    for (int i = 0; i < count && dn_failed(graph->error); i++) dn_tensor_release(results[i]);
    return !dn_failed(graph->error);
}

static void free_executables(dn_executable *newest) {
    for (dn_executable *executable = newest, *older; executable; executable = older) {
        older = (dn_executable *)executable->segment.older;
        dn_partitioning_free(&executable->partitioning);
        dn_tiling_free(executable->tiling);
        dn_arena_free(&executable->segment.arena);
        dn_free(executable);
    }
}

void dn_drop_executables(dn_session *session) {
    for (int i = 0; session->executables && i < session->model->onnx.nodes.count; i++) {
        free_executables(session->executables[i]);
        session->executables[i] = NULL;
    }
}

static const dn_catalog *catalog_of(const dn_session *session) {
    return session->adaptation.paths.count ? &session->adaptation.catalog : &session->model->catalog;
}

static size_t fetch_count(const dn_session *session) {
    return (size_t)session->model->onnx.graph->outputs.count;
}

static bool serves_request(const dn_session *session, const dn_segment *segment) {
    const dn_request *made_for = &segment->request, *asked = &session->request;
    bool fetches_alike = made_for->fetches && asked->fetches
                             ? !memcmp(made_for->fetches, asked->fetches, fetch_count(session))
                             : made_for->fetches == asked->fetches;
    return fetches_alike && made_for->takes_cache_views == asked->takes_cache_views &&
           segment->overridden == session->overridden &&
           ((const dn_executable *)segment)->streams == session->streams;
}

static void report_fallbacks(const dn_session *session, const dn_partitioning *partitioning) {
    for (int i = 0; session->on_fallback && i < partitioning->partitions.count; i++) {
        const dn_partition *partition = partitioning->partitions.items[i];
        if (partition->fallback_reason)
            session->on_fallback(partition->fallback_source, partition->fallback_reason);
    }
}

static bool allow_shortcuts(const dn_session *session, const dn_segment *segment, dn_graph *graph,
                            const dn_node_list *outputs) {
    return session->precision == DN_PRECISION_EXACT ||
           dn_allow_shortcuts(graph, outputs->count, outputs->items, dn_is_last_segment(session, segment));
}

static void compile(dn_session *session, dn_executable *executable, dn_graph *graph,
                    const dn_node_list *outputs) {
    dn_segment *segment = &executable->segment;
    const dn_tiling *tiling = executable->tiling;
    if (dn_failed(graph->error) ||
        (!tiling && !dn_partition_graph(&executable->partitioning, &segment->arena, graph, session->backend,
                                        dn_cpu_backend(session->cpu), segment->feeds.count, outputs)))
        return;
    executable->values = dn_new(&segment->arena, dn_tensor *, executable->partitioning.value_count);
    report_fallbacks(session, &executable->partitioning);
    for (int i = 0; tiling && i < tiling->stages.count; i++)
        report_fallbacks(session, &tiling->stages.items[i].partitioning);
}

// Tiles are planned for fixed sizes and dense outputs. If the graph needs them and is not `plain`, it is left
// without `values`.
static void build(dn_session *session, dn_executable *executable, dn_graph *graph, bool plain) {
    dn_segment *segment = &executable->segment;
    const dn_target *target = &session->backend->target;
    dn_node_list outputs = {0};
    graph->keeps_quants = target->reads_quants;
    graph->multiplies_wide_types = target->multiplies_wide_types;
    graph->is_exact = session->precision == DN_PRECISION_EXACT;
    graph->max_head_size = target->max_head_size;
    if (!dn_lower_segment(segment, catalog_of(session), session->environment, graph, &outputs)) return;
    if (segment->request.takes_cache_views && !segment->needs_dense_outputs && !plain)
        dn_grow_caches_in_place(executable, target, &outputs);
    if (!dn_optimize(graph, outputs.count, outputs.items) ||
        !allow_shortcuts(session, segment, graph, &outputs))
        return;
    dn_tile_job job = {graph, outputs, session->backend, dn_cpu_backend(session->cpu), session->streams};
    if (session->surveyor.see) session->surveyor.see(session->surveyor.user, segment, &job);
    if (plain || dn_needs_tiles(session, executable, &job)) {
        if (segment->older || executable->caches.count) return;
        dn_tile_executable(session, executable, &job);
    }
    compile(session, executable, graph, &outputs);
}

static dn_executable *make_executable(dn_session *session, dn_position at, dn_executable *older, bool plain,
                                      dn_error *error) {
    dn_executable *executable = dn_alloc_zeroed(session->heap, sizeof *executable, error);
    if (!executable) return NULL;
    executable->streams = session->streams;
    dn_segment *segment = &executable->segment;
    *segment = (dn_segment){.arena = {session->heap, error},
                            .dims.arena = &segment->arena,
                            .start = at,
                            .overridden = session->overridden,
                            .request = session->request,
                            .older = (dn_segment *)older};
    if (session->request.fetches)
        segment->request.fetches =
            dn_arena_copy(&segment->arena, session->request.fetches, (int64_t)fetch_count(session), 1);
    dn_graph graph;
    dn_graph_init(&graph, session->heap, &segment->dims, (dn_evaluator){evaluate, session->cpu}, error);
    if (!dn_failed(error)) build(session, executable, &graph, plain);
    dn_graph_free(&graph);
    session->lowering_count++;
    segment->older = NULL;
    if (!dn_failed(error) && executable->values) return executable;
    free_executables(executable);
    return dn_failed(error) ? NULL : make_executable(session, at, NULL, true, error);
}

dn_executable *dn_find_executable(dn_session *session, dn_position at, dn_error *error) {
    dn_executable **newest = &session->executables[at.graph->nodes.items[at.node]->index];
    dn_segment *found = (dn_segment *)*newest, *newer = NULL, *last_kept = NULL;
    for (int count = 1; found; newer = found, found = found->older, count++) {
        if (found->start.phase == at.phase && serves_request(session, found) &&
            dn_segment_fits(found, session->environment, error) &&
            dn_stays_within_limit(session, (dn_executable *)found, error))
            break;
        if (dn_failed(error)) return NULL;
        if (count == EXECUTABLES_A_NODE - 1) last_kept = found;
    }
    if (found && !newer) return *newest;
    if (found) {
        newer->older = found->older;
    } else {
        found = (dn_segment *)make_executable(session, at, *newest, false, error);
        if (!found) return NULL;
        if (last_kept) free_executables((dn_executable *)last_kept->older);
        if (last_kept) last_kept->older = NULL;
    }
    found->older = (dn_segment *)*newest;
    return *newest = (dn_executable *)found;
}
