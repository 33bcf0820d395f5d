// Runs the stages, a tile at a time: cut its inputs from the stores, run the plan, and put its results back.
// The run may stop for the device or the host at any step, so where it has got to is all in `run`.
#include <string.h>

#include "tile/boxes.h"

static dn_stage *stage_of(const dn_tiling *tiling) {
    return &tiling->stages.items[tiling->run.stage];
}
static dn_tile_store *store_of(const dn_tiling *tiling, const dn_tile_port *port) {
    return &tiling->stores.items[port->store];
}
static dn_box whole_box(const dn_tiling *tiling, const dn_tile_port *port) {
    return dn_box_of(store_of(tiling, port), NULL, NULL);
}
static dn_box tile_box(const dn_tiling *tiling, const dn_tile_port *port) {
    return dn_box_of(store_of(tiling, port), &port->region, tiling->run.place);
}
static dn_tensor *result_of(const dn_stage *stage, int write) {
    return stage->values[stage->partitioning.results[write]];
}
static int plain_write_count(const dn_stage *stage) {
    return stage->writes.count - stage->statistic.port_count;
}

static void drop(dn_tensor **tensor) {
    dn_tensor_release(*tensor);
    *tensor = NULL;
}

static void enter_phase(dn_tiling *tiling, enum dn_tile_phase phase) {
    tiling->run.phase = phase;
    tiling->run.next = 0;
}

static void give_back_scratch(const dn_tiling *tiling, dn_error *error) {
    tiling->cpu->trim(tiling->cpu, error);
    tiling->backend->trim(tiling->backend, error);
}

// ---- Streams

// Makes room for the part of the tile that lies inside the tensor, and stops the run. False if none does.
static bool begin_transfer(dn_tiling *tiling, const dn_tile_port *port, dn_box *part, dn_error *error) {
    const dn_tile_store *store = store_of(tiling, port);
    dn_box whole = whole_box(tiling, port), tile = tile_box(tiling, port);
    if (!dn_overlap(&whole, &tile, part)) return false;
    dn_transfer *transfer = &tiling->run.transfer;
    *transfer = (dn_transfer){dn_tensor_new(tiling->arena.heap, store->type, part->rank, part->sizes, error),
                              store->tensor};
    memcpy(transfer->start, part->start, sizeof part->start);
    if (transfer->part) error->status = DN_PAUSED;
    return transfer->part;
}

static void read_stream(dn_tiling *tiling, const dn_tile_port *port, dn_tensor *tile, dn_error *error) {
    dn_box whole = whole_box(tiling, port), box = tile_box(tiling, port), part;
    if (store_of(tiling, port)->tensor->port < 0) {
        dn_fail(error, DN_UNSUPPORTED, "an output cannot be streamed, since a later node reads it");
    } else if (!tiling->run.transfer.part) {
        begin_transfer(tiling, port, &part, error);
    } else {
        dn_overlap(&whole, &box, &part);
        dn_copy_box(tile, &box, tiling->run.transfer.part, &part);
        drop(&tiling->run.transfer.part);
    }
}

static void write_stream(dn_tiling *tiling, const dn_tile_port *port, const dn_tensor *tile,
                         dn_error *error) {
    dn_box box = tile_box(tiling, port), part;
    if (tiling->run.transfer.part)
        drop(&tiling->run.transfer.part);
    else if (begin_transfer(tiling, port, &part, error))
        dn_copy_box(tiling->run.transfer.part, &part, tile, &box);
}

// ---- One tile

// How many of the terms of each element of the statistic lie in this tile.
static int64_t count_terms(const dn_tiling *tiling) {
    const dn_stage *stage = stage_of(tiling);
    int64_t terms = stage->statistic.terms;
    for (int cut = 0; terms && cut < DN_MAX_CUTS; cut++) {
        const dn_span *span = &stage->grid.first.spans[cut];
        bool is_reduced = !stage->writes.items[stage->writes.count - 1].region.spans[cut].extent;
        if (span->extent && is_reduced)
            terms =
                terms / span->extent * DN_MIN(span->size, span->extent - tiling->run.place[cut] * span->step);
    }
    return terms;
}

static dn_tensor *new_place(const dn_tiling *tiling, dn_error *error) {
    dn_tensor *place = dn_tensor_new(tiling->arena.heap, DN_INT32, 1, &(int64_t){DN_MAX_CUTS + 1}, error);
    if (!place) return NULL;
    memcpy(place->data, tiling->run.place, sizeof tiling->run.place);
    ((int32_t *)place->data)[DN_MAX_CUTS] = (int32_t)count_terms(tiling);
    return place;
}

// A kept value is copied for a device, which would otherwise hold on to it after the stage.
static bool is_read_in_place(const dn_tiling *tiling, const dn_tile_port *port) {
    const dn_tile_store *store = store_of(tiling, port);
    return dn_is_whole(&port->region) && store->tensor->residency != DN_STREAMED &&
           (store->input >= 0 || !dn_is_device(tiling->backend));
}

static void read_port(dn_tiling *tiling, const dn_tile_port *port, dn_tensor **tile, dn_error *error) {
    dn_tensor *source = store_of(tiling, port)->tensor;
    dn_box whole = whole_box(tiling, port), box = tile_box(tiling, port);
    if (is_read_in_place(tiling, port)) {
        *tile = dn_tensor_retain(source);
        return;
    }
    if (!*tile) *tile = dn_tensor_new(tiling->arena.heap, source->type, box.rank, box.sizes, error);
    if (!*tile) return;
    memset((*tile)->data, 0, dn_tensor_bytes(*tile));
    if (source->residency == DN_STREAMED) {
        read_stream(tiling, port, *tile, error);
    } else if (dn_tensor_pin(source, error)) {
        dn_copy_box(*tile, &box, source, &whole);
        dn_tensor_unpin(source);
    }
}

static void read_tile(dn_tiling *tiling, dn_error *error) {
    dn_stage *stage = stage_of(tiling);
    for (int *next = &tiling->run.next; *next < stage->reads.count; ++*next) {
        read_port(tiling, &stage->reads.items[*next], &stage->values[1 + *next], error);
        if (dn_failed(error)) return;
    }
    stage->values[0] = new_place(tiling, error);
    enter_phase(tiling, DN_RUN_TILE);
}

// What a device gives is read by the host or by the CPU's next partition, so it is all brought back.
static void run_partition(dn_tiling *tiling, dn_observer observer, dn_error *error) {
    const dn_stage *stage = stage_of(tiling);
    const dn_partition *partition = stage->partitioning.partitions.items[tiling->run.next];
    dn_backend *backend = partition->program->backend;
    dn_tensor **outputs = stage->values + partition->first_output;
    partition->program->observer = observer;
    if (!dn_run_program(partition->program, stage->values, outputs, error)) return;
    if (++tiling->run.next == stage->partitioning.partitions.count) enter_phase(tiling, DN_WRITE_TILE);
    if (!dn_is_device(backend)) return;
    for (int i = 0; i < partition->plan.output_count && !dn_failed(error); i++)
        dn_download(backend, outputs[i], error);
    dn_fail(error, DN_PENDING, "a tile is on the GPU");
}

static void add_share(const dn_tiling *tiling) {
    const dn_stage *stage = stage_of(tiling);
    int first = plain_write_count(stage);
    dn_box whole = whole_box(tiling, &stage->writes.items[first]),
           box = tile_box(tiling, &stage->writes.items[first]);
    dn_add_share(tiling->run.totals, &whole, &box, stage->statistic.op, count_terms(tiling),
                 result_of(stage, first),
                 stage->statistic.port_count > 1 ? result_of(stage, first + 1) : NULL);
}

static void drop_tile(const dn_tiling *tiling) {
    const dn_stage *stage = stage_of(tiling);
    for (int i = 0; i < stage->partitioning.value_count; i++) drop(&stage->values[i]);
}

// Moves to the next tile, along the last axis first, as the stores lie. False after the last.
static bool advance(dn_tiling *tiling) {
    const dn_grid *grid = &stage_of(tiling)->grid;
    for (int axis = DN_MAX_RANK - 1; axis >= 0; axis--) {
        for (int cut = 0; cut < DN_MAX_CUTS; cut++) {
            if (grid->first.spans[cut].axis != axis) continue;
            if (++tiling->run.place[cut] < grid->counts[cut]) return true;
            tiling->run.place[cut] = 0;
        }
    }
    return false;
}

// ---- Stages

static void make_store(const dn_tiling *tiling, dn_tile_store *store, dn_error *error) {
    if (!store->tensor)
        store->tensor = dn_tensor_new(tiling->arena.heap, store->type, store->rank, store->dims, error);
}

static void begin_stage(dn_tiling *tiling, dn_error *error) {
    const dn_stage *stage = stage_of(tiling);
    give_back_scratch(tiling, error);
    for (int i = 0; i < stage->writes.count; i++)
        make_store(tiling, store_of(tiling, &stage->writes.items[i]), error);
    if (stage->statistic.port_count && !dn_failed(error)) {
        size_t count = store_of(tiling, &stage->writes.items[stage->writes.count - 1])->tensor->count;
        tiling->run.totals =
            dn_alloc_zeroed(tiling->arena.heap, (int64_t)count * (int64_t)sizeof(dn_total), error);
    }
    enter_phase(tiling, DN_READ_TILE);
}

static void store_totals(const dn_tiling *tiling) {
    const dn_stage *stage = stage_of(tiling);
    for (int k = 0; k < stage->statistic.port_count; k++) {
        dn_tensor *result = store_of(tiling, &stage->writes.items[plain_write_count(stage) + k])->tensor;
        for (size_t i = 0; i < result->count; i++) {
            const dn_total *total = &tiling->run.totals[i];
            dn_write_element(result->type, result->data, i,
                             (dn_number){.real = k ? total->squares : total->value});
        }
    }
}

static void end_stage(dn_tiling *tiling) {
    store_totals(tiling);
    dn_free(tiling->run.totals);
    tiling->run.totals = NULL;
    for (int i = tiling->output_count; i < tiling->stores.count; i++) {
        dn_tile_store *store = &tiling->stores.items[i];
        if (store->last_stage == tiling->run.stage && !store->is_constant) drop(&store->tensor);
    }
    tiling->run.stage++;
    enter_phase(tiling, DN_BEGIN_STAGE);
}

static void write_tile(dn_tiling *tiling, dn_error *error) {
    const dn_stage *stage = stage_of(tiling);
    for (int *next = &tiling->run.next; *next < plain_write_count(stage); ++*next) {
        const dn_tile_port *port = &stage->writes.items[*next];
        dn_tensor *target = store_of(tiling, port)->tensor;
        dn_box whole = whole_box(tiling, port), box = tile_box(tiling, port);
        if (target->residency == DN_STREAMED)
            write_stream(tiling, port, result_of(stage, *next), error);
        else
            dn_copy_box(target, &whole, result_of(stage, *next), &box);
        if (dn_failed(error)) return;
    }
    if (stage->statistic.port_count) add_share(tiling);
    drop_tile(tiling);
    enter_phase(tiling, DN_READ_TILE);
    if (!advance(tiling)) end_stage(tiling);
    if (++tiling->run.tiles_done < tiling->tile_count) error->status = DN_PAUSED;
}

// The outputs are made first, so that a run which has no room for them fails before it has worked.
static void begin_run(dn_tiling *tiling, dn_tensor *const *inputs, dn_tensor *const *outputs,
                      dn_error *error) {
    for (int i = 0; i < tiling->stores.count; i++) {
        dn_tile_store *store = &tiling->stores.items[i];
        if (store->input >= 0) store->tensor = dn_tensor_retain(inputs[store->input]);
        if (store->output >= 0 && outputs[i]) store->tensor = dn_tensor_retain(outputs[i]);
        if (store->output >= 0) make_store(tiling, store, error);
    }
}

bool dn_run_tiles(dn_tiling *tiling, dn_tensor *const *inputs, dn_tensor **outputs, dn_observer observer,
                  dn_error *error) {
    if (!tiling->run.stage && tiling->run.phase == DN_BEGIN_STAGE) begin_run(tiling, inputs, outputs, error);
    while (tiling->run.stage < tiling->stages.count && !dn_failed(error)) {
        switch (tiling->run.phase) {
        case DN_BEGIN_STAGE: begin_stage(tiling, error); break;
        case DN_READ_TILE: read_tile(tiling, error); break;
        case DN_RUN_TILE: run_partition(tiling, observer, error); break;
        case DN_WRITE_TILE: write_tile(tiling, error); break;
        }
    }
    for (int i = 0; i < tiling->output_count && !dn_failed(error); i++)
        if (!outputs[i]) outputs[i] = dn_tensor_retain(tiling->stores.items[i].tensor);
    return !dn_failed(error);
}

void dn_leave_tiles(dn_tiling *tiling) {
    if (tiling->run.stage < tiling->stages.count) drop_tile(tiling);
    for (int i = 0; i < tiling->stores.count; i++)
        if (!tiling->stores.items[i].is_constant) drop(&tiling->stores.items[i].tensor);
    dn_free(tiling->run.totals);
    dn_tensor_release(tiling->run.transfer.part);
    tiling->run = (struct dn_tile_run){0};
    give_back_scratch(tiling, &(dn_error){DN_OK});
}
