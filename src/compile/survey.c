// What `dunlin inspect` says of a shape: the plans of each back end, their memory, and the halo. The last
// segment is never run, and most models have no other.
#include "compile/compiler.h"
#include "plan/describe.h"

void dn_dry_run(dn_compiler *c, dn_session *session, dn_tensor *const *inputs) {
    dn_tensor **outputs = dn_new(&c->arena, dn_tensor *, dn_model_output_count(c->model));
    session->skips_last_segment = true;
    if (outputs) dn_session_run(session, inputs, outputs, c->arena.error);
}

// ---- Planning for another back end

typedef struct pair {
    dn_compiler *compiler;
    dn_session *runner, *planner;
    dn_error error; // apart, since the runner is in the middle of a plan
} pair;

static void measure_whole(void *user, const dn_segment *segment, const dn_tile_job *job) {
    (void)segment;
    dn_memory_use *use = &((pair *)user)->compiler->memory_use;
    int64_t bytes = dn_measure_graph(job->graph, job->backend, &job->outputs).bytes;
    use->whole_bytes = DN_MAX(use->whole_bytes, bytes);
}

// As the runner ends a plan, the environment still holds what that segment took.
static void plan_alongside(void *user, const dn_kernel *kernel) {
    pair *p = user;
    if (kernel || !p->runner->running || dn_failed(&p->error)) return;
    dn_tensor **own = p->planner->environment;
    p->planner->environment = p->runner->environment;
    p->planner->overridden = p->runner->overridden;
    const dn_executable *made = dn_find_executable(p->planner, p->runner->running->segment.start, &p->error);
    p->planner->environment = own;
    dn_memory_use *use = &p->compiler->memory_use;
    const dn_tiling *tiling = made ? made->tiling : NULL;
    if (tiling && tiling->tile_count > use->tiles)
        *use = (dn_memory_use){use->whole_bytes, tiling->peak_bytes, tiling->tile_count, tiling->stages.count,
                               (int64_t)(100 * tiling->overhead + 0.5)};
}

const char *dn_plan_for(dn_compiler *c, dn_session *session, dn_tensor *const *inputs) {
    pair p = {c, .planner = session};
    const dn_memory_use *use = &c->memory_use;
    c->memory_use = (dn_memory_use){0};
    if (dn_session_create(c->model, NULL, &p.runner, c->arena.error)) return NULL;
    session->surveyor = (dn_surveyor){measure_whole, &p};
    dn_session_observe(p.runner, &(dn_observer){plan_alongside, &p});
    dn_dry_run(c, p.runner, inputs);
    session->surveyor = (dn_surveyor){0};
    dn_session_release(p.runner);
    if (dn_failed(&p.error)) dn_fail(c->arena.error, p.error.status, "%s", p.error.message);

    dn_text text = {&c->arena};
    int64_t figures[] = {use->whole_bytes, use->peak_bytes, use->tiles, use->stages, use->percent_of_work};
    dn_print(&text, "%s", dn_dims_text(DN_COUNT(figures), figures).text);
    return dn_string(&text);
}

// ---- Looking at the first segment's graph, and going no further

typedef struct look {
    const dn_onnx_graph *graph;
    dn_text *halos; // or NULL
    bool has_lowered;
} look;

static void describe_halo(const look *l, const dn_feed *feed, int number, const dn_tile_job *job) {
    int64_t halo[DN_MAX_RANK];
    for (int i = 0; i < l->graph->inputs.count; i++) {
        if (l->graph->input_slots.items[i] != feed->slot) continue;
        dn_find_halo(job, number, halo);
        dn_print(l->halos, "%s" DN_NEXT_FIELD "%s" DN_NEXT_RECORD, l->graph->inputs.items[i].name,
                 dn_dims_text(feed->shape.rank, halo).text);
    }
}

static void look_at(void *user, const dn_segment *segment, const dn_tile_job *job) {
    look *l = user;
    bool is_only_segment = segment->next.node == l->graph->nodes.count;
    for (int i = 0; l->halos && is_only_segment && i < segment->feeds.count; i++)
        describe_halo(l, &segment->feeds.items[i], i, job);
    l->has_lowered = !dn_failed(job->graph->error);
    dn_fail(job->graph->error, DN_CANCELLED, "that is enough");
}

static bool lower(dn_compiler *c, dn_tensor *const *inputs, dn_text *halos) {
    dn_session *session;
    look l = {c->model->onnx.graph, halos};
    if (dn_session_create(c->model, NULL, &session, c->arena.error)) return false;
    session->surveyor = (dn_surveyor){look_at, &l};
    dn_dry_run(c, session, inputs);
    dn_session_release(session);
    dn_error_begin(c->arena.error, NULL);
    return l.has_lowered;
}

bool dn_accepts(dn_compiler *c, dn_tensor *const *inputs) {
    return lower(c, inputs, NULL);
}

const char *dn_describe_halos(dn_compiler *c, dn_tensor *const *inputs) {
    dn_text text = {&c->arena};
    lower(c, inputs, &text);
    return dn_string(&text);
}
