// Chooses a pass's tiles. It starts from one tile, and keeps cutting whichever axis saves most memory for the
// work that its halo adds. A trace is quick and a plan is not, so only plans are believed, but traces say how
// far to go before the next.
#include "plan/memory.h"
#include "tile/tiler.h"

enum {
    MAX_TILES = 1 << 30,
    BOOKKEEPING_BYTES = 1 << 14, // a tile's place, and a GPU's list of commands
};

// ---- Memory

// A tile's input or output lies on the host. A device has a copy, and one more on an output's way back.
static double port_bytes(const dn_tiler *t, dn_value node, const dn_tile_region *region, int device_copies) {
    int64_t bytes = dn_tile_bytes(node, region);
    double on_device = dn_is_device(t->job->backend) ? (double)dn_pooled_bytes(bytes) : 0;
    return (double)dn_host_bytes(bytes) * (1 + t->job->streams) + on_device * device_copies;
}

static double bytes_of_reads(const dn_tiler *t, const dn_pass *pass) {
    double bytes = 0;
    for (int i = 0; i < t->nodes.count; i++) {
        dn_value node = t->nodes.items[i];
        bool is_in_place = node->kind == DN_INPUT ? !t->job->streams : !dn_is_device(t->job->backend);
        for (const dn_piece *piece = dn_tile_note_of(t, node)->pieces; piece; piece = piece->next)
            if (dn_is_read(t, pass, node, piece) && !(is_in_place && dn_is_whole(&piece->region)))
                bytes += port_bytes(t, node, &piece->region, 1);
    }
    return bytes;
}

// How many times too large the tiles of the last trace are. It sets the pass's `bytes`.
static double measure(dn_tiler *t, dn_pass *pass, int64_t room) {
    dn_graph graph;
    dn_node_list outputs;
    dn_build_tile(t, pass, &graph, &outputs);
    dn_footprint footprint = dn_measure_graph(&graph, t->job->backend, &outputs);
    double bytes = (double)footprint.bytes + bytes_of_reads(t, pass) + BOOKKEEPING_BYTES;
    for (int i = 0; i < outputs.count; i++) bytes += port_bytes(t, outputs.items[i], &(dn_tile_region){0}, 2);
    dn_graph_free(&graph);
    pass->bytes = (int64_t)DN_MIN(bytes, 0x1p62);
    return DN_MAX(bytes / (double)DN_MAX(room, 1), (double)footprint.largest / (double)t->binding_bytes);
}

// ---- Cutting

static dn_value space_of(const dn_pass *pass) {
    return pass->statistic ? dn_sample_of(pass->statistic) : pass->targets.items[0];
}

// The cut along an axis, or else the first that is free, or else DN_MAX_CUTS.
static int cut_for(const dn_grid *grid, int axis) {
    int cut = 0;
    while (cut < DN_MAX_CUTS && grid->first.spans[cut].extent && grid->first.spans[cut].axis != axis) cut++;
    return cut;
}

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static bool have_length(const dn_node_list *nodes, int axis, int64_t length) {
    for (int i = 0; i < nodes->count; i++)
        if (dn_length(nodes->items[i], axis) != length) return false;
    return true;
}

bool dn_cut_axis(dn_tiler *t, dn_pass *pass, int axis, int64_t size) {
    int cut = cut_for(&pass->grid, axis);
    int64_t length = dn_length(space_of(pass), axis);
    if (cut == DN_MAX_CUTS || !have_length(&pass->targets, axis, length)) return false;
    for (int64_t period = 1; period < length; period *= t->misfits[cut]) {
        // Even tiles hang least over the far edge.
        int64_t periods = divide_up(length, period), count = divide_up(periods, DN_MAX(size / period, 1));
        int64_t step = divide_up(periods, count) * period;
        pass->grid.first.spans[cut] = (dn_span){axis, false, length, 1, 0, step, step};
        pass->grid.counts[cut] = (int)divide_up(length, step);
        if (dn_count_tiles(&pass->grid) > MAX_TILES) return false;
        if (step % period == 0 && dn_trace_tile(t, pass)) return true;
        if (!t->misfits[cut]) return false;
    }
    return false;
}

typedef struct option {
    dn_grid grid;
    double work, volume; // of all the tiles, and of one
} option;

// The largest tiles along one axis that take a good deal less memory. False if there are none.
static bool shrink_along(dn_tiler *t, const dn_pass *pass, int axis, option *o) {
    dn_pass finer = *pass;
    int cut = cut_for(&o->grid, axis);
    finer.grid = o->grid;
    bool is_cut = cut < DN_MAX_CUTS && o->grid.first.spans[cut].extent;
    for (int64_t size = is_cut ? o->grid.first.spans[cut].size : dn_length(space_of(pass), axis); size > 1;) {
        if (!dn_cut_axis(t, &finer, axis, size - divide_up(size, 8))) return false;
        if (finer.grid.first.spans[cut].size >= size) return false;
        size = finer.grid.first.spans[cut].size;
        if (t->volume > 0.98 * o->volume) continue;
        *o = (option){finer.grid, t->work * dn_count_tiles(&finer.grid), t->volume};
        return true;
    }
    return false;
}

static bool shrink(dn_tiler *t, const dn_pass *pass, option *o) {
    option best = *o;
    double lowest_price = 0;
    for (int axis = 0; axis < dn_rank(space_of(pass)); axis++) {
        option finer = *o;
        if (!shrink_along(t, pass, axis, &finer)) continue;
        double price = (finer.work / o->work - 1) / (o->volume / finer.volume - 1);
        if (best.volume == o->volume || price < lowest_price) best = finer, lowest_price = price;
    }
    bool has_shrunk = best.volume < o->volume;
    *o = best;
    return has_shrunk;
}

void dn_choose_grid(dn_tiler *t, dn_pass *pass, int64_t room) {
    pass->grid = DN_ONE_TILE;
    pass->fits = false;
    if (!dn_trace_tile(t, pass)) return;
    option o = {pass->grid, t->work, t->volume};
    pass->work = pass->whole_work = t->work;
    for (;;) {
        double excess = measure(t, pass, room), before = o.volume;
        pass->fits = excess <= 1 && !dn_failed(t->error);
        if (pass->fits || dn_failed(t->error)) return;
        // Memory does not quite follow the volume, so a long way is gone in several stretches.
        while (o.volume > before / DN_MIN(excess, 16) && shrink(t, pass, &o)) continue;
        pass->grid = o.grid;
        pass->work = o.work;
        if (!dn_trace_tile(t, pass) || o.volume == before) return;
    }
}
