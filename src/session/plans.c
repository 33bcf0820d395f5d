// The plan cache.
#include <string.h>

#include "session/session.h"

enum { STAGES_A_NODE = 16 };

// Folding always uses the CPU, whichever back end runs the model.
static bool evaluate(void *cpu, dn_graph *graph, int count, const dn_value *values, dn_tensor **results) {
    dn_backend *backend = dn_cpu_backend(cpu);
    dn_plan plan;
    for (int i = 0; i < count; i++) results[i] = NULL;
    if (dn_plan_make(&plan, graph, &backend->target, count, values)) {
        dn_program *program = backend->compile(backend, &plan, graph->error);
        if (program) backend->run(program, NULL, results, graph->error);
        if (program) backend->release(program);
    }
    dn_plan_free(&plan);
    for (int i = 0; i < count && dn_failed(graph->error); i++) dn_tensor_release(results[i]);
    return !dn_failed(graph->error);
}

void dn_free_stages(dn_stage *newest) {
    for (dn_stage *stage = newest, *older; stage; stage = older) {
        older = (dn_stage *)stage->segment.older;
        for (int i = 0; i < stage->part_count; i++) {
            dn_part *part = &stage->parts[i];
            if (part->program) part->program->backend->release(part->program);
            dn_plan_free(&part->plan);
        }
        dn_arena_free(&stage->segment.arena);
        dn_free(stage);
    }
}

// Whether it was the back end that refused, which a GPU does for a plan that is past its limits.
static bool is_refused(dn_part *part, dn_backend *backend, dn_graph *graph, const dn_node_list *outputs) {
    if (!dn_plan_make(&part->plan, graph, &backend->target, outputs->count, outputs->items)) return false;
    dn_check_caches(part);
    part->program = backend->compile(backend, &part->plan, graph->error);
    return graph->error->status == DN_UNSUPPORTED;
}

static void add_part(dn_session *session, dn_stage *stage, dn_graph *graph, const dn_share *share) {
    dn_backend *cpu = dn_cpu_backend(session->cpu), *backend = share->on_cpu ? cpu : session->backend;
    dn_error *error = graph->error;
    dn_part *part = &stage->parts[stage->part_count++];
    part->reason = share->reason;
    if (stage->segment.appends && backend == session->backend) dn_find_caches(part, &stage->segment, share);
    if (is_refused(part, backend, graph, &share->outputs) && backend != cpu) {
        dn_error refusal = *error;
        dn_error_begin(error, NULL);
        dn_plan_free(&part->plan);
        dn_drop_caches(part, share);
        part->reason = dn_arena_string(&stage->segment.arena, refusal.message, strlen(refusal.message));
        is_refused(part, cpu, graph, &share->outputs);
    }
    for (int i = 0; i < share->results.count; i++)
        if (share->results.items[i] >= 0) stage->results[share->results.items[i]] = stage->value_count + i;
    dn_hand_over(share, stage->value_count);
    stage->value_count += share->outputs.count;
}

static void add_parts(dn_session *session, dn_stage *stage, dn_graph *graph, const dn_node_list *outputs) {
    dn_arena *arena = &stage->segment.arena;
    dn_shares shares = {0};
    if (!dn_split(graph, &session->backend->target, outputs, &shares)) return;
    stage->parts = dn_new(arena, dn_part, shares.count);
    stage->results = dn_new(arena, int, outputs->count);
    stage->value_count = stage->segment.feeds.count;
    for (int i = 0; i < shares.count && !dn_failed(graph->error); i++)
        if (shares.items[i].outputs.count) add_part(session, stage, graph, &shares.items[i]);
    stage->values = dn_new(arena, dn_tensor *, stage->value_count);
}

static bool allow_shortcuts(const dn_session *session, const dn_segment *segment, dn_graph *graph,
                            const dn_node_list *outputs) {
    const dn_onnx_graph *whole = session->model->onnx.graph;
    bool is_last = segment->next.graph == whole && segment->next.node == whole->nodes.count;
    return session->precision == DN_PRECISION_EXACT ||
           dn_allow_shortcuts(graph, outputs->count, outputs->items, is_last);
}

static dn_stage *make_stage(dn_session *session, dn_position at, dn_stage *older, dn_error *error) {
    dn_stage *stage = dn_alloc_zeroed(session->heap, sizeof *stage, error);
    if (!stage) return NULL;
    dn_segment *segment = &stage->segment;
    *segment = (dn_segment){.arena = {session->heap, error},
                            .dims.arena = &segment->arena,
                            .start = at,
                            .overridden = session->overridden,
                            .appends = session->appends,
                            .older = (dn_segment *)older};
    dn_graph graph;
    dn_node_list outputs = {0};
    dn_graph_init(&graph, session->heap, &segment->dims, (dn_evaluator){evaluate, session->cpu}, error);
    graph.keeps_codes = session->backend->target.reads_codes;
    if (dn_lower_segment(segment, &session->model->catalog, session->environment, &graph, &outputs) &&
        dn_prune(&graph, outputs.count, outputs.items) && dn_fold(&graph, outputs.count, outputs.items) &&
        allow_shortcuts(session, segment, &graph, &outputs))
        add_parts(session, stage, &graph, &outputs);
    dn_graph_free(&graph);
    session->lowering_count++;
    segment->older = NULL;
    if (!dn_failed(error)) return stage;
    dn_free_stages(stage);
    return NULL;
}

dn_stage *dn_find_stage(dn_session *session, dn_position at, dn_error *error) {
    dn_stage **newest = &session->stages[at.graph->nodes.items[at.node]->index];
    dn_segment *found = (dn_segment *)*newest, *newer = NULL, *last_kept = NULL;
    for (int count = 1; found; newer = found, found = found->older, count++) {
        if (found->start.phase == at.phase && found->overridden == session->overridden &&
            found->appends == session->appends && dn_segment_fits(found, session->environment, error))
            break;
        if (dn_failed(error)) return NULL;
        if (count == STAGES_A_NODE - 1) last_kept = found;
    }
    if (found && !newer) return *newest;
    if (found) {
        newer->older = found->older;
    } else {
        found = (dn_segment *)make_stage(session, at, *newest, error);
        if (!found) return NULL;
        if (last_kept) dn_free_stages((dn_stage *)last_kept->older);
        if (last_kept) last_kept->older = NULL;
    }
    found->older = (dn_segment *)*newest;
    return *newest = (dn_stage *)found;
}
