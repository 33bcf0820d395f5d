// Decides what each stage computes.
//
// A set of targets is first tried as one pass. If that does not fit, or its halos waste much work, then
//
// 1. each statistic before it gets a pass, in order, which also keeps the value that it describes, or else
//    the latest values before that which fit; and if that is not enough,
// 2. the latest values before the targets that fit are computed first, in the same way, and kept.
//
// A kept value is freed when no output that is still to come depends on it.
#include "tile/tiler.h"

enum {
    MAX_DEPTH = 200,
    TOTAL_BYTES = 24, // for each element of a statistic, while it is gathered
    ASSUMED = -1,     // as a note's `kept_by`, to see what keeping it would save
};

// ---- Notes

static dn_value mean_behind(dn_value distance, dn_value *x) {
    if (!dn_is_map(distance, DN_SUB) || distance->inputs[1]->kind != DN_EXPAND) return NULL;
    *x = distance->inputs[0];
    return distance->inputs[1]->inputs[0];
}

static bool is_number(dn_value x, double number) {
    x = dn_under_views(x);
    return x->kind == DN_SCALAR && x->scalar.number.real == (x->type == DN_FLOAT64 ? number : (float)number);
}

static bool is_sum(dn_value node) {
    return node->kind == DN_REDUCE && node->reduce.op == DN_ADD && dn_is_float(node->type);
}

// The sum(x) in sum((x - sum(x) / count)^2), or NULL. Knowing this, one pass gathers both.
static dn_value sum_behind_variance(dn_value node) {
    dn_value square = is_sum(node) ? node->inputs[0] : node, x = NULL;
    bool is_square = (dn_is_map(square, DN_MUL) && square->inputs[0] == square->inputs[1]) ||
                     (dn_is_map(square, DN_POW) && is_number(square->inputs[1], 2));
    dn_value mean = is_sum(node) && is_square ? mean_behind(square->inputs[0], &x) : NULL;
    if (!mean || !dn_is_map(mean, DN_DIV)) return NULL;
    dn_value sum = mean->inputs[0];
    int64_t count = dn_shape_count_now(&x->shape) / dn_shape_count_now(&node->shape);
    bool is_mean = is_sum(sum) && sum->inputs[0] == x && sum->reduce.axes == node->reduce.axes &&
                   is_number(mean->inputs[1], (double)count);
    return is_mean ? sum : NULL;
}

// A norm over channels has many results of few terms each, and tiles as it is.
bool dn_is_statistic(dn_value node) {
    if (node->kind != DN_REDUCE || node->reduce.op == DN_MUL || !dn_is_float(node->type)) return false;
    int64_t results = dn_shape_count_now(&node->shape);
    return node->origin == DN_FROM_DATA && !node->loop &&
           dn_shape_count_now(&node->inputs[0]->shape) / results >= results;
}

static bool takes_epilogue(dn_value node) {
    return node->kind == DN_MAP || node->kind == DN_CONV || node->kind == DN_POOL ||
           node->kind == DN_MATMUL || node->kind == DN_GATHER;
}

bool dn_begin_tiler(dn_tiler *t, const dn_tile_job *job) {
    dn_graph *graph = job->graph;
    dn_arena arena = {graph->arena.heap, graph->error};
    *t = (dn_tiler){job, arena, arena, graph->error, .binding_bytes = job->backend->target.binding_bytes};
    t->notes = dn_new(&t->arena, dn_tile_note, graph->node_count);
    if (!dn_collect(graph, &t->arena, job->outputs.count, job->outputs.items, &t->nodes)) return false;
    for (int i = 0; i < t->nodes.count; i++) {
        dn_value node = t->nodes.items[i], sum = sum_behind_variance(node);
        if (sum) dn_tile_note_of(t, sum)->variance = node;
        if (!dn_is_computed(node)) continue;
        dn_tile_note_of(t, node)->is_boundary |= !takes_epilogue(node);
        for (int k = 0; k < node->input_count && node->kind != DN_MAP; k++)
            dn_tile_note_of(t, dn_under_views(node->inputs[k]))->is_boundary = true;
    }
    return true;
}

void dn_end_tiler(dn_tiler *t) {
    dn_arena_free(&t->piece_arena);
    dn_arena_free(&t->arena);
}

// ---- Looking back from some nodes

static int64_t bytes_of(dn_value node) {
    return dn_host_bytes(dn_tile_bytes(node, &(dn_tile_region){0}));
}

static void want_only(const dn_tiler *t, const dn_node_list *nodes) {
    for (int i = 0; i < t->nodes.count; i++) dn_tile_note_of(t, t->nodes.items[i])->is_wanted = false;
    for (int i = 0; i < nodes->count; i++) dn_tile_note_of(t, nodes->items[i])->is_wanted = true;
}

static void want_inputs(const dn_tiler *t, dn_value node) {
    for (int i = 0; i < node->input_count; i++) dn_tile_note_of(t, node->inputs[i])->is_wanted = true;
}

// Adds all that the wanted nodes need, back to what is kept. Gives the bytes of that.
static int64_t want_all_behind(const dn_tiler *t) {
    int64_t kept = 0;
    for (int i = t->nodes.count - 1; i >= 0; i--) {
        dn_value node = t->nodes.items[i];
        const dn_tile_note *note = dn_tile_note_of(t, node);
        if (note->is_wanted && note->kept_by) kept += bytes_of(node);
        if (note->is_wanted && !note->kept_by) want_inputs(t, node);
    }
    return kept;
}

static bool is_written(const dn_tiler *t, int output) {
    for (const dn_pass *pass = t->passes.items; pass < dn_list_end(&t->passes); pass++)
        for (int i = 0; pass->outputs && i < pass->targets.count; i++)
            if (pass->outputs[i] == output) return true;
    return false;
}

static int64_t kept_bytes(const dn_tiler *t) {
    want_only(t, &(dn_node_list){0});
    for (int i = 0; i < t->job->outputs.count; i++)
        dn_tile_note_of(t, t->job->outputs.items[i])->is_wanted |= !is_written(t, i);
    return want_all_behind(t);
}

static void want_results(const dn_tiler *t, const dn_pass *pass) {
    want_only(t, &pass->targets);
    if (pass->statistic) dn_tile_note_of(t, dn_sample_of(pass->statistic))->is_wanted = true;
}

static bool is_target(const dn_pass *pass, dn_value node) {
    for (int i = 0; i < pass->targets.count; i++)
        if (pass->targets.items[i] == node) return true;
    return false;
}

static bool can_keep(const dn_tiler *t, dn_value node, int64_t room) {
    const dn_tile_note *note = dn_tile_note_of(t, node);
    bool is_boundary =
        dn_is_computed(node) ? note->is_boundary : node->kind == DN_RESHAPE && note->is_obstacle;
    return is_boundary && !note->kept_by && node->origin == DN_FROM_DATA && !node->loop &&
           node->kind != DN_LOOP && bytes_of(node) <= DN_MIN(room, DN_MAX_BYTES);
}

// The latest values before a pass's results that fit together, last first.
static dn_node_list find_frontier(dn_tiler *t, const dn_pass *pass) {
    dn_node_list frontier = {0};
    int64_t room = t->most_kept - kept_bytes(t);
    for (int i = 0; i < pass->targets.count && !pass->outputs; i++) room -= bytes_of(pass->targets.items[i]);
    want_results(t, pass);
    for (int i = t->nodes.count - 1; i >= 0; i--) {
        dn_value node = t->nodes.items[i];
        if (!dn_tile_note_of(t, node)->is_wanted || dn_tile_note_of(t, node)->kept_by) continue;
        if (!is_target(pass, node) && can_keep(t, node, room) && dn_push(&t->arena, &frontier, node))
            room -= bytes_of(node);
        else
            want_inputs(t, node);
    }
    return frontier;
}

static dn_node_list find_statistics(dn_tiler *t, const dn_pass *pass) {
    dn_node_list statistics = {0};
    want_results(t, pass);
    want_all_behind(t);
    for (int i = 0; i < t->nodes.count; i++) {
        dn_value node = t->nodes.items[i];
        const dn_tile_note *note = dn_tile_note_of(t, node);
        if (note->is_wanted && !note->kept_by && dn_is_statistic(node))
            (void)dn_push(&t->arena, &statistics, node);
    }
    return statistics;
}

// ---- Passes

static bool add_pass(dn_tiler *t, dn_pass pass);

static void fit(dn_tiler *t, dn_pass *pass) {
    int64_t stored = kept_bytes(t);
    for (int i = 0; i < pass->targets.count && !pass->outputs; i++)
        stored += bytes_of(pass->targets.items[i]);
    if (pass->statistic)
        stored += 2 * bytes_of(pass->statistic) + TOTAL_BYTES * dn_shape_count_now(&pass->statistic->shape);
    pass->number = t->passes.count + 1;
    dn_choose_grid(t, pass, t->limit - stored);
    pass->bytes += stored;
    if (!pass->fits && !dn_failed(t->error)) t->bottleneck = dn_find_bottleneck(t, pass);
}

static bool is_lean(const dn_pass *pass) {
    return pass->fits && pass->work <= DN_LEAN * pass->whole_work;
}

static bool make_room_for(dn_tiler *t, dn_value node) {
    int64_t kept = kept_bytes(t);
    if (!can_keep(t, node, t->most_kept - kept)) return false;
    t->peak_kept = DN_MAX(t->peak_kept, kept + bytes_of(node));
    return true;
}

static dn_node_list only(dn_tiler *t, dn_value node) {
    dn_node_list list = {0};
    (void)dn_push(&t->arena, &list, node);
    return list;
}

static bool keep_all(dn_tiler *t, dn_node_list frontier) {
    for (int i = frontier.count - 1; i >= 0; i--)
        if (make_room_for(t, frontier.items[i]) && !add_pass(t, (dn_pass){only(t, frontier.items[i])}))
            return false;
    return true;
}

static bool gather(dn_tiler *t, dn_value statistic) {
    dn_pass pass = {.statistic = statistic};
    if (!make_room_for(t, dn_sample_of(statistic)))
        return keep_all(t, find_frontier(t, &pass)) && add_pass(t, pass);
    pass.targets = only(t, dn_sample_of(statistic));
    return add_pass(t, pass);
}

static bool gather_statistics(dn_tiler *t, dn_pass *pass) {
    dn_node_list statistics = find_statistics(t, pass);
    for (int i = 0; i < statistics.count; i++)
        if (!dn_tile_note_of(t, statistics.items[i])->kept_by && !gather(t, statistics.items[i]))
            return false;
    if (statistics.count) fit(t, pass);
    return true;
}

// Kept values leave less room for tiles, so they do not always save work.
static bool saves_work(dn_tiler *t, const dn_pass *pass, dn_node_list frontier) {
    dn_pass shorter = *pass;
    for (int i = 0; i < frontier.count; i++) dn_tile_note_of(t, frontier.items[i])->kept_by = ASSUMED;
    fit(t, &shorter);
    for (int i = 0; i < frontier.count; i++) dn_tile_note_of(t, frontier.items[i])->kept_by = 0;
    return shorter.fits && shorter.work + pass->whole_work - shorter.whole_work < 0.8 * pass->work;
}

static bool shorten(dn_tiler *t, dn_pass *pass) {
    dn_node_list frontier = find_frontier(t, pass);
    if (!frontier.count || (pass->fits && !saves_work(t, pass, frontier))) return true;
    if (!keep_all(t, frontier)) return false;
    fit(t, pass);
    return true;
}

static void note_results(const dn_tiler *t, const dn_pass *pass) {
    dn_value variance = pass->statistic ? dn_tile_note_of(t, pass->statistic)->variance : NULL;
    for (int i = 0; i < pass->targets.count && !pass->outputs; i++)
        if (!dn_is_kept(t, pass, pass->targets.items[i]))
            dn_tile_note_of(t, pass->targets.items[i])->kept_by = pass->number;
    if (pass->statistic) dn_tile_note_of(t, pass->statistic)->kept_by = pass->number;
    if (variance && !dn_is_kept(t, pass, variance)) dn_tile_note_of(t, variance)->kept_by = pass->number;
}

static bool add_pass(dn_tiler *t, dn_pass pass) {
    if (dn_failed(t->error)) return false;
    fit(t, &pass);
    bool is_prepared = ++t->depth > MAX_DEPTH || ((is_lean(&pass) || gather_statistics(t, &pass)) &&
                                                  (is_lean(&pass) || shorten(t, &pass)));
    t->depth--;
    if (!is_prepared || !pass.fits) return false;
    note_results(t, &pass);
    return dn_push(&t->arena, &t->passes, pass);
}

// ---- Outputs

// As a mask and a field of flows do, which differ in their channels.
static bool can_share_tiles(dn_value a, dn_value b) {
    int differences = 0;
    for (int axis = 0; axis < dn_rank(a) && dn_rank(a) == dn_rank(b); axis++)
        differences += dn_length(a, axis) != dn_length(b, axis) ? (axis == 1 ? 1 : 2) : 0;
    return dn_rank(a) == dn_rank(b) && differences <= 1;
}

static bool write_output(dn_tiler *t, int first) {
    const dn_node_list *outputs = &t->job->outputs;
    int *numbers = dn_new(&t->arena, int, outputs->count);
    dn_pass pass = {.outputs = numbers};
    for (int i = first; numbers && i < outputs->count; i++) {
        if (is_written(t, i) || !can_share_tiles(outputs->items[first], outputs->items[i])) continue;
        numbers[pass.targets.count] = i;
        (void)dn_push(&t->arena, &pass.targets, outputs->items[i]);
    }
    return add_pass(t, pass);
}

static bool write_outputs(dn_tiler *t) {
    t->passes.count = 0;
    for (int i = 0; i < t->nodes.count; i++) dn_tile_note_of(t, t->nodes.items[i])->kept_by = 0;
    for (int i = 0; i < t->job->outputs.count; i++)
        if (!is_written(t, i) && !write_output(t, i)) return false;
    return true;
}

// Keeping much spares work, but may leave no room for a later tile. So each attempt keeps less than the last.
bool dn_schedule_passes(dn_tiler *t, int64_t limit) {
    t->limit = limit;
    for (t->most_kept = limit / 5 * 4; !dn_failed(t->error); t->most_kept = t->peak_kept / 8 * 7) {
        t->peak_kept = 0;
        if (write_outputs(t)) return true;
        if (t->peak_kept <= limit / 16) break;
    }
    return false;
}
