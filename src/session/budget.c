// Keeps a segment within the session's memory limit. With no limit, it keeps it within what a block of memory
// and a GPU's bindings can hold.
#include "plan/memory.h"
#include "plan/recompute.h"
#include "session/session.h"

// Larger tiles are hardly quicker.
enum { PREFERRED_BYTES = 1 << 29 };

static int64_t limit_of(const dn_session *session) {
    if (session->memory_limit) return session->memory_limit;
    return dn_is_device(session->backend) ? INT64_MAX : DN_MAX_BYTES;
}

// The same, less what has gone of WebAssembly's 4 GiB. A sixteenth of that is left for gaps.
static int64_t room_for(const dn_session *session, const dn_node_list *outputs) {
    int64_t unused = (INT64_C(15) << 28) - (int64_t)dn_heap_bytes_in_use(session->heap);
    for (int i = 0; i < outputs->count; i++)
        unused -=
            dn_shape_count_now(&outputs->items[i]->shape) * (int64_t)dn_type_size(outputs->items[i]->type);
    bool is_bounded = SIZE_MAX <= UINT32_MAX && limit_of(session) == DN_MAX_BYTES;
    return is_bounded ? DN_MIN(unused, DN_MAX_BYTES) : limit_of(session);
}

// It spares most graphs the plan that measuring them takes.
static bool is_plainly_small(const dn_session *session, const dn_node_list *nodes) {
    int64_t most =
        dn_is_device(session->backend) ? session->backend->target.binding_bytes : DN_MAX_BYTES / 32;
    for (int i = 0; i < nodes->count; i++) {
        dn_value node = nodes->items[i];
        int64_t bytes = dn_shape_count_now(&node->shape) * (int64_t)DN_MAX(dn_type_size(node->type), 4);
        if (dn_is_computed(node) && node->origin == DN_FROM_DATA && bytes > most) return false;
        if (node->kind == DN_INPUT && bytes > most) return false;
    }
    return !session->memory_limit;
}

static bool has_gradients(const dn_node_list *nodes) {
    for (int i = 0; i < nodes->count; i++)
        if (nodes->items[i]->is_gradient) return true;
    return false;
}

// Tiles go through the host, and would take a KV cache off its GPU.
static bool has_caches(const dn_executable *executable) {
    for (int i = 0; i < executable->segment.feeds.count; i++)
        if (executable->segment.feeds.items[i].cache_axis >= 0) return true;
    return executable->caches.count;
}

bool dn_needs_tiles(const dn_session *session, dn_executable *executable, const dn_tile_job *job) {
    dn_graph *graph = job->graph;
    dn_node_list nodes;
    if (session->streams) return true;
    if (!dn_collect(graph, &graph->arena, job->outputs.count, job->outputs.items, &nodes)) return false;
    executable->ignores_limit = !session->memory_limit && has_caches(executable);
    if (executable->ignores_limit || is_plainly_small(session, &nodes)) return false;
    int64_t room = room_for(session, &job->outputs);
    if (has_gradients(&nodes)) {
        if (room < INT64_MAX) dn_recompute(graph, job->backend, &job->outputs, room);
        return false;
    }
    dn_footprint footprint = dn_measure_graph(graph, job->backend, &job->outputs);
    bool is_unbindable = footprint.largest > job->backend->target.binding_bytes;
    return !dn_failed(graph->error) && (is_unbindable || footprint.bytes > room);
}

static dn_tile_budget budget_for(const dn_session *session, const dn_tile_job *job) {
    if (session->memory_limit) return (dn_tile_budget){session->memory_limit, .must_fit = true};
    return (dn_tile_budget){DN_MIN(room_for(session, &job->outputs), INT32_MAX), PREFERRED_BYTES,
                            session->streams};
}

// A tiled executable's values are its feeds and then its outputs. It has no partitions of its own.
void dn_tile_executable(const dn_session *session, dn_executable *executable, const dn_tile_job *job) {
    executable->ignores_limit = true;
    executable->tiling = dn_tile_graph(job, budget_for(session, job));
    if (!executable->tiling) return;
    int feed_count = executable->segment.feeds.count, count = job->outputs.count;
    int *results = dn_new(&executable->segment.arena, int, count);
    for (int i = 0; results && i < count; i++) results[i] = feed_count + i;
    executable->partitioning = (dn_partitioning){.value_count = feed_count + count, .results = results};
}

static int64_t sum_of_temporaries(const dn_plan *plan) {
    int64_t sum = 0;
    for (const dn_buffer *b = plan->buffers.items; b < dn_list_end(&plan->buffers); b++)
        if (b->kind == DN_BUFFER_TEMPORARY) sum += DN_MIN(dn_buffer_bytes(b), DN_MAX_BYTES);
    return sum;
}

bool dn_stays_within_limit(const dn_session *session, dn_executable *executable, dn_error *error) {
    int64_t limit = limit_of(session);
    uint32_t version = executable->segment.dims.version;
    if (executable->ignores_limit || limit == INT64_MAX || version == executable->measured_version)
        return true;
    for (int i = 0; i < executable->partitioning.partitions.count; i++) {
        const dn_partition *partition = executable->partitioning.partitions.items[i];
        dn_backend *backend = partition->program->backend;
        if (sum_of_temporaries(&partition->plan) > limit / 2 &&
            backend->measure(backend, &partition->plan, error) > limit)
            return false;
    }
    executable->measured_version = version;
    return !dn_failed(error);
}
