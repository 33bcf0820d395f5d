// Running one executable: its feeds come from the environment, and its results go back there.
#include <string.h>

#include "base/random.h"
#include "session/session.h"

static bool enter(dn_session *session, dn_position at, dn_error *error) {
    if (session->model->catalog.is_random)
        dn_set_slot(session, session->model->onnx.slots.count + DN_RANDOM_SLOT,
                    dn_new_single(session->heap, DN_INT64, 0, dn_next_random(&session->random_state), error));
    dn_executable *executable = session->running =
        dn_failed(error) ? NULL : dn_find_executable(session, at, error);
    session->next_partition = 0;
    if (executable && executable->tiling) session->progress.total += executable->tiling->tile_count;
    // The feeds are retained because a yield may replace one that a later yield passes on.
    for (int i = 0; executable && i < executable->segment.feeds.count; i++) {
        dn_tensor *input =
            dn_tensor_storage(dn_feed_tensor(&executable->segment.feeds.items[i], session->environment));
        executable->values[i] = input ? dn_tensor_retain(input) : NULL;
    }
    return executable;
}

void dn_leave_executable(dn_session *session) {
    dn_executable *executable = session->running;
    if (executable && executable->tiling) dn_leave_tiles(executable->tiling);
    for (int i = 0; executable && i < executable->partitioning.value_count; i++) {
        dn_tensor_release(executable->values[i]);
        executable->values[i] = NULL;
    }
    session->running = NULL;
}

// ---- Donation

// A tensor that is in two places would be written in only one.
static bool lies_only_on(const dn_backend *backend, const dn_tensor *tensor) {
    return dn_is_device(backend) ? tensor->residency == DN_ON_DEVICE
                                 : tensor->residency == DN_ON_HOST && !tensor->replicas;
}

static bool is_fed_once(const dn_executable *executable, int feed) {
    for (int i = 0; i < executable->segment.feeds.count; i++)
        if (i != feed && executable->values[i] == executable->values[feed]) return false;
    return true;
}

// Whether nothing but its slot and this run refers to a feed, and nothing will read it after this partition.
static bool is_dead_after(const dn_session *session, const dn_executable *executable, int number) {
    const dn_segment *segment = &executable->segment;
    const dn_feed *feed = &segment->feeds.items[number];
    bool is_finished = false;
    for (int i = 0; i < segment->finished.count; i++) is_finished |= segment->finished.items[i] == feed->slot;
    for (int i = 0; i < segment->yields.count; i++)
        for (int k = 0; k < segment->yields.items[i].parts.count; k++)
            is_finished &= segment->yields.items[i].parts.items[k] != ~number;
    bool is_last_partition = session->next_partition + 1 == executable->partitioning.partitions.count;
    return is_finished && is_last_partition && feed->item < 0 && feed->cache_axis < 0 &&
           executable->values[number]->references == 2;
}

// A new reference to the feed whose memory an output may take, or NULL.
static dn_tensor *claim_donor(const dn_session *session, const dn_backend *backend, const dn_buffer *output) {
    const dn_executable *executable = session->running;
    if (!output->donation || output->donor >= executable->segment.feeds.count) return NULL;
    dn_tensor *fed = dn_feed_tensor(&executable->segment.feeds.items[output->donor], session->environment);
    dn_tensor *donor = executable->values[output->donor];
    int64_t dims[DN_MAX_RANK];
    dn_shape_now(&output->shape, dims);
    if (memcmp(dims, donor->dims, (size_t)donor->rank * sizeof *dims) != 0 || !lies_only_on(backend, donor))
        return NULL;
    bool appends =
        output->donation == DN_APPENDS && fed->cache.may_append && is_fed_once(executable, output->donor);
    if (!appends && !is_dead_after(session, executable, output->donor)) return NULL;
    fed->cache.may_append = false;
    return dn_tensor_retain(donor);
}

// ---- Tiles

const dn_transfer *dn_session_transfer(const dn_session *session) {
    const dn_tiling *tiling = session->running ? session->running->tiling : NULL;
    return tiling && tiling->run.transfer.part ? &tiling->run.transfer : NULL;
}

static int streamed_port(const dn_session *session, int slot) {
    const dn_slots *outputs = &session->model->onnx.graph->output_slots;
    for (int i = 0; session->request.fetches && i < outputs->count; i++)
        if (outputs->items[i] == slot && session->request.fetches[i] == DN_FETCH_STREAM) return i;
    return -1;
}

static void declare_streamed_outputs(const dn_session *session, dn_tensor **outputs, dn_error *error) {
    const dn_segment *segment = &session->running->segment;
    for (int i = 0; i < segment->yields.count; i++) {
        int port = streamed_port(session, segment->yields.items[i].slot);
        int output = port < 0 ? -1 : segment->yields.items[i].parts.items[0];
        if (output < 0 || outputs[output]) continue;
        const dn_tile_store *form = &session->running->tiling->stores.items[output];
        outputs[output] = dn_tensor_new_streamed(session->heap, form->type, form->rank, form->dims, error);
        if (outputs[output]) outputs[output]->port = ~port;
    }
}

static bool run_tiles(dn_session *session, dn_error *error) {
    const dn_executable *executable = session->running;
    dn_tiling *tiling = executable->tiling;
    dn_tensor **outputs = executable->values + executable->segment.feeds.count;
    declare_streamed_outputs(session, outputs, error);
    while (!dn_failed(error) && !dn_run_tiles(tiling, executable->values, outputs, session->observer, error))
        if (error->status == DN_PAUSED && !session->may_pause) dn_error_begin(error, NULL);
    session->progress.done = session->progress.total - tiling->tile_count + tiling->run.tiles_done;
    return !dn_failed(error);
}

// ---- Running

static bool run_partition(dn_session *session, const dn_partition *partition, dn_error *error) {
    dn_program *program = partition->program;
    dn_tensor **values = session->running->values, **outputs = values + partition->first_output;
    program->observer = session->observer;
    for (int i = 0; i < partition->plan.output_count; i++)
        if (!outputs[i])
            outputs[i] = claim_donor(session, program->backend, &partition->plan.buffers.items[i]);
    return dn_run_program(program, values, outputs, error);
}

static dn_tensor *take_part(const dn_executable *executable, int part) {
    return dn_tensor_retain(executable->values[part < 0 ? ~part : executable->partitioning.results[part]]);
}

static dn_tensor *assemble(const dn_session *session, const dn_yield *yield, dn_error *error) {
    if (!dn_has_items(yield->type) && yield->type != DN_NOTHING)
        return take_part(session->running, yield->parts.items[0]);
    const dn_tensor *held = yield->held ? session->running->values[yield->held - 1] : NULL;
    int64_t first = held ? held->dims[0] : 0, count = first + yield->parts.count;
    dn_tensor *whole = dn_tensor_new(session->heap, yield->type, 1, &count, error);
    for (int64_t i = 0; whole && i < count; i++)
        dn_sequence_items(whole)[i] = i < first ? dn_tensor_retain(dn_sequence_items(held)[i])
                                                : take_part(session->running, yield->parts.items[i - first]);
    return whole;
}

// The observer hears of its end, as it would have.
static bool skip_segment(dn_session *session, dn_position *at) {
    if (session->observer.see) session->observer.see(session->observer.user, NULL);
    *at = session->running->segment.next;
    dn_leave_executable(session);
    return true;
}

bool dn_run_segment(dn_session *session, dn_position *at, dn_error *error) {
    if (!session->running && !enter(session, *at, error)) return false;
    const dn_executable *executable = session->running;
    const dn_segment *segment = &executable->segment;
    if (session->skips_last_segment && dn_is_last_segment(session, segment)) return skip_segment(session, at);
    if (executable->tiling && !run_tiles(session, error)) return false;
    for (; session->next_partition < executable->partitioning.partitions.count; session->next_partition++)
        if (!run_partition(session, executable->partitioning.partitions.items[session->next_partition],
                           error))
            return false;
    dn_view_caches(executable, error);

    for (int i = 0; i < segment->finished.count; i++) dn_set_slot(session, segment->finished.items[i], NULL);
    for (int i = 0; i < segment->yields.count && !dn_failed(error); i++)
        dn_set_slot(session, segment->yields.items[i].slot,
                    assemble(session, &segment->yields.items[i], error));
    dn_leave_executable(session);
    *at = segment->next;
    session->step.order = segment->step;
    return !dn_failed(error);
}
