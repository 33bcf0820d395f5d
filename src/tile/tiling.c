// From a schedule to stages that are ready to run.
#include "tile/tiler.h"

typedef struct compiler {
    dn_tiler *tiler;
    dn_tiling *tiling;
} compiler;

void dn_tiling_free(dn_tiling *tiling) {
    if (!tiling) return;
    for (int i = 0; i < tiling->stages.count; i++)
        dn_partitioning_free(&tiling->stages.items[i].partitioning);
    for (int i = 0; i < tiling->stores.count; i++) dn_tensor_release(tiling->stores.items[i].tensor);
    dn_arena_free(&tiling->arena);
    dn_free(tiling);
}

// ---- Stores

static int add_store(dn_tiling *tiling, dn_value node, dn_type type, int output) {
    dn_tile_store store = {type, dn_rank(node), .input = -1, output, .last_stage = tiling->stages.count};
    dn_shape_now(&node->shape, store.dims);
    if (output < 0 && node->kind == DN_INPUT) store.input = node->input.index;
    store.is_constant = output < 0 && node->kind == DN_CONSTANT;
    if (!dn_push(&tiling->arena, &tiling->stores, store)) return 0;
    if (store.is_constant)
        tiling->stores.items[tiling->stores.count - 1].tensor = dn_tensor_retain(node->constant.tensor);
    return tiling->stores.count - 1;
}

// The store of a node, for the stage that is being made to use.
static int use_store(const compiler *c, dn_value node) {
    dn_tile_note *note = dn_tile_note_of(c->tiler, node);
    if (!note->store)
        note->store = 1 + add_store(c->tiling, node, node->input_count ? dn_kept_type(node) : node->type, -1);
    c->tiling->stores.items[note->store - 1].last_stage = c->tiling->stages.count;
    return note->store - 1;
}

// ---- Stages

static void add_reads(const compiler *c, const dn_pass *pass, dn_stage *stage) {
    const dn_tiler *t = c->tiler;
    for (int i = 0; i < t->nodes.count; i++) {
        dn_value node = t->nodes.items[i];
        for (const dn_piece *piece = dn_tile_note_of(t, node)->pieces; piece; piece = piece->next) {
            if (!dn_is_read(t, pass, node, piece)) continue;
            dn_tile_port port = {use_store(c, node), piece->region};
            (void)dn_push(&c->tiling->arena, &stage->reads, port);
        }
    }
}

static void add_writes(const compiler *c, const dn_pass *pass, dn_stage *stage) {
    for (int i = 0; i < pass->targets.count; i++) {
        dn_tile_port port = {pass->outputs ? pass->outputs[i] : use_store(c, pass->targets.items[i]),
                             pass->grid.first};
        (void)dn_push(&c->tiling->arena, &stage->writes, port);
    }
    dn_value sum = pass->statistic;
    if (!sum) return;
    dn_value results[] = {sum, dn_tile_note_of(c->tiler, sum)->variance};
    stage->statistic =
        (dn_statistic){results[1] ? 2 : 1, sum->reduce.op,
                       dn_shape_count_now(&sum->inputs[0]->shape) / dn_shape_count_now(&sum->shape)};
    for (int i = 0; i < stage->statistic.port_count; i++) {
        dn_tile_port port = {use_store(c, results[i])};
        dn_statistic_regions(c->tiler, pass, &port.region, &(dn_tile_region){0});
        (void)dn_push(&c->tiling->arena, &stage->writes, port);
    }
}

static void add_stage(const compiler *c, const dn_pass *pass) {
    dn_tiling *tiling = c->tiling;
    dn_stage stage = {pass->grid};
    if (!dn_trace_tile(c->tiler, pass)) return;
    add_reads(c, pass, &stage);
    add_writes(c, pass, &stage);
    dn_graph graph;
    dn_node_list outputs;
    dn_build_tile(c->tiler, pass, &graph, &outputs);
    dn_partition_graph(&stage.partitioning, &tiling->arena, &graph, tiling->backend, tiling->cpu,
                       1 + stage.reads.count, &outputs);
    dn_graph_free(&graph);
    stage.values = dn_new(&tiling->arena, dn_tensor *, stage.partitioning.value_count);
    if (!dn_push(&tiling->arena, &tiling->stages, stage)) dn_partitioning_free(&stage.partitioning);
    tiling->tile_count += (int64_t)dn_count_tiles(&pass->grid);
    tiling->peak_bytes = DN_MAX(tiling->peak_bytes, pass->bytes);
}

static double overhead_of(dn_tiler *t) {
    double work = 0;
    for (int i = 0; i < t->passes.count; i++) work += t->passes.items[i].work;
    dn_trace_tile(t, &(dn_pass){t->job->outputs, .grid = DN_ONE_TILE});
    return work / DN_MAX(t->work, 1);
}

static dn_tiling *compile(dn_tiler *t) {
    const dn_tile_job *job = t->job;
    dn_tiling *tiling = dn_alloc(t->arena.heap, sizeof *tiling, t->error);
    if (!tiling) return NULL;
    *tiling =
        (dn_tiling){{t->arena.heap, t->error}, job->backend, job->cpu, .output_count = job->outputs.count};
    tiling->overhead = overhead_of(t);
    for (int i = 0; i < job->outputs.count; i++)
        add_store(tiling, job->outputs.items[i], job->outputs.items[i]->type, i);
    for (int i = 0; i < t->passes.count && !dn_failed(t->error); i++)
        add_stage(&(compiler){t, tiling}, &t->passes.items[i]);
    if (!dn_failed(t->error)) return tiling;
    dn_tiling_free(tiling);
    return NULL;
}

// ---- Refusing

// A limit that works, and is within a sixteenth of one that does not. 0 if there is none.
static int64_t find_least_limit(dn_tiler *t, int64_t too_low) {
    int64_t enough = DN_MAX(2 * too_low, 1 << 16);
    for (; !dn_schedule_passes(t, enough); enough *= 4) {
        if (enough > 4 * DN_MAX_BYTES || dn_failed(t->error)) return 0;
        too_low = enough;
    }
    while (enough - too_low > enough / 16) {
        int64_t middle = too_low + (enough - too_low) / 2;
        *(dn_schedule_passes(t, middle) ? &enough : &too_low) = middle;
    }
    return enough;
}

static void refuse(dn_tiler *t, int64_t limit) {
    int64_t least = find_least_limit(t, limit);
    if (dn_failed(t->error)) return;
    dn_fail(t->error, DN_OUT_OF_MEMORY, "out of memory: no tiles fit in the limit of %lld bytes",
            (long long)limit);
    if (least) dn_error_append(t->error, "; the run needs %lld", (long long)least);
    dn_blame(t->error, t->bottleneck ? t->bottleneck->source : NULL);
}

static bool schedule(dn_tiler *t, dn_tile_budget budget) {
    bool has_choice = budget.preferred && budget.preferred < budget.limit;
    if (has_choice && dn_schedule_passes(t, budget.preferred) && overhead_of(t) <= DN_LEAN) return true;
    if (dn_schedule_passes(t, budget.limit)) return true;
    if (!budget.must_fit) return false;
    t->binding_bytes = t->job->cpu->target.binding_bytes;
    if (dn_is_device(t->job->backend) && dn_schedule_passes(t, budget.limit)) return true;
    refuse(t, budget.limit);
    return false;
}

dn_tiling *dn_tile_graph(const dn_tile_job *job, dn_tile_budget budget) {
    dn_tiler t;
    dn_tiling *tiling = dn_begin_tiler(&t, job) && schedule(&t, budget) ? compile(&t) : NULL;
    dn_end_tiler(&t);
    return tiling;
}

// ---- Halos

static int64_t halo_of(const dn_span *span) {
    int64_t step = span->step < 0 ? -span->step : span->step;
    return DN_MAX(span->size - step + 1, 0) / 2;
}

// Of the last trace, which has one cut.
static void note_halos(const dn_tiler *t, int input, int64_t *halo) {
    for (int i = 0; i < t->nodes.count; i++) {
        dn_value node = t->nodes.items[i];
        if (node->kind != DN_INPUT || node->input.index != input) continue;
        const dn_piece *piece = dn_tile_note_of(t, node)->pieces;
        const dn_span *span = piece && !piece->next ? piece->region.spans : NULL;
        if (span && span->extent) halo[span->axis] = DN_MAX(halo[span->axis], halo_of(span));
    }
}

void dn_find_halo(const dn_tile_job *job, int input, int64_t *halo) {
    dn_tiler t;
    for (int axis = 0; axis < DN_MAX_RANK; axis++) halo[axis] = -1;
    bool has_begun = dn_begin_tiler(&t, job);
    for (int i = 0; has_begun && i < t.nodes.count; i++)
        dn_tile_note_of(&t, t.nodes.items[i])->kept_by = dn_is_statistic(t.nodes.items[i]);
    for (int i = 0; has_begun && i < job->outputs.count; i++) {
        for (int axis = 0; axis < dn_rank(job->outputs.items[i]); axis++) {
            dn_pass pass = {{job->outputs.items + i, 1}, .number = 2, .grid = DN_ONE_TILE};
            if (dn_cut_axis(&t, &pass, axis, 1)) note_halos(&t, input, halo);
        }
    }
    dn_end_tiler(&t);
}
