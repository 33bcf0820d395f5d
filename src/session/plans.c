// The plan cache.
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
        if (stage->program) stage->program->backend->release(stage->program);
        dn_plan_free(&stage->plan);
        dn_arena_free(&stage->segment.arena);
        dn_free(stage);
    }
}

static dn_stage *make_stage(dn_session *session, dn_position at, dn_stage *older, dn_error *error) {
    dn_stage *stage = dn_alloc_zeroed(session->heap, sizeof *stage, error);
    if (!stage) return NULL;
    dn_segment *segment = &stage->segment;
    *segment = (dn_segment){.arena = {session->heap, error},
                            .dims.arena = &segment->arena,
                            .start = at,
                            .overridden = session->overridden,
                            .older = (dn_segment *)older};
    dn_graph graph;
    dn_node_list outputs = {0};
    dn_graph_init(&graph, session->heap, &segment->dims,
                  (dn_evaluator){evaluate, session->model->engine->cpu}, error);
    bool planned =
        dn_lower_segment(segment, &session->model->catalog, session->environment, &graph, &outputs) &&
        dn_fold(&graph, outputs.count, outputs.items) &&
        dn_plan_make(&stage->plan, &graph, &session->backend->target, outputs.count, outputs.items);
    dn_graph_free(&graph);
    session->lowering_count++;
    segment->older = NULL;

    stage->inputs = dn_new(&segment->arena, dn_tensor *, segment->feeds.count);
    stage->outputs = dn_new(&segment->arena, dn_tensor *, outputs.count);
    if (planned && !dn_failed(error))
        stage->program = session->backend->compile(session->backend, &stage->plan, error);
    if (stage->program) return stage;
    dn_free_stages(stage);
    return NULL;
}

static dn_stage *find_stage(dn_session *session, dn_position at, dn_error *error) {
    dn_stage **newest = &session->stages[at.graph->nodes.items[at.node]->index];
    dn_segment *found = (dn_segment *)*newest, *newer = NULL, *last_kept = NULL;
    for (int count = 1; found; newer = found, found = found->older, count++) {
        if (found->start.phase == at.phase && found->overridden == session->overridden &&
            dn_segment_fits(found, session->environment))
            break;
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

dn_tensor *dn_new_single(dn_heap *heap, dn_type type, int rank, int64_t value, dn_error *error) {
    dn_tensor *tensor = dn_tensor_new(heap, type, rank, &(int64_t){1}, error);
    if (tensor) dn_write_element(type, tensor->data, 0, (dn_number){.integer = value});
    return tensor;
}

// SplitMix64.
static int64_t next_random_key(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return (int64_t)(z ^ z >> 31);
}

static dn_tensor *take_part(const dn_stage *stage, int part) {
    return dn_tensor_retain(part < 0 ? stage->inputs[~part] : stage->outputs[part]);
}

static dn_tensor *assemble(const dn_session *session, const dn_stage *stage, const dn_yield *yield,
                           dn_error *error) {
    if (yield->type != DN_SEQUENCE && yield->type != DN_NOTHING)
        return take_part(stage, yield->parts.items[0]);
    dn_tensor *whole = dn_tensor_new(session->heap, yield->type, 1, &(int64_t){yield->parts.count}, error);
    for (int i = 0; whole && i < yield->parts.count; i++)
        dn_sequence_items(whole)[i] = take_part(stage, yield->parts.items[i]);
    return whole;
}

bool dn_run_segment(dn_session *session, dn_position *at, dn_error *error) {
    if (session->model->catalog.is_random)
        dn_set_slot(
            session, session->model->onnx.slots.count + DN_RANDOM_SLOT,
            dn_new_single(session->heap, DN_INT64, 0, next_random_key(&session->random_state), error));
    dn_stage *stage = dn_failed(error) ? NULL : find_stage(session, *at, error);
    if (!stage) return false;
    const dn_segment *segment = &stage->segment;

    // The inputs are retained because a yield may replace one that a later yield passes on.
    for (int i = 0; i < segment->feeds.count; i++) {
        dn_tensor *input = dn_feed_tensor(&segment->feeds.items[i], session->environment);
        stage->inputs[i] = input ? dn_tensor_retain(input) : NULL;
    }
    for (int i = 0; i < stage->plan.output_count; i++) stage->outputs[i] = NULL;
    session->backend->run(stage->program, stage->inputs, stage->outputs, error);
    for (int i = 0; i < segment->finished.count; i++) dn_set_slot(session, segment->finished.items[i], NULL);
    for (int i = 0; i < segment->yields.count && !dn_failed(error); i++)
        dn_set_slot(session, segment->yields.items[i].slot,
                    assemble(session, stage, &segment->yields.items[i], error));
    for (int i = 0; i < segment->feeds.count; i++) dn_tensor_release(stage->inputs[i]);
    for (int i = 0; i < stage->plan.output_count; i++) dn_tensor_release(stage->outputs[i]);
    *at = segment->next;
    return !dn_failed(error);
}
