// What the files that plan a tiling share. tiling.h has the outline.
#ifndef DN_TILE_TILER_H
#define DN_TILE_TILER_H

#include "graph/formulas.h"
#include "tile/tiling.h"

// Position y of a result reads its input from (y * times + low) / over to (y * times + high) / over.
typedef struct dn_reach {
    int64_t times, over, low, high;
} dn_reach;

// A region of a node that each tile computes. A node has several where its readers move differently.
typedef struct dn_piece {
    struct dn_piece *next;
    dn_tile_region region;
    dn_value value; // in the tile's graph
} dn_piece;

typedef struct dn_tile_note {
    dn_piece *pieces;
    int kept_by;      // the stage that leaves it in a store, counted from 1, or 0
    int store;        // likewise counted
    bool is_boundary; // a kernel would store it anyway, so keeping it costs no fusion
    bool is_obstacle; // it has refused a cut
    bool is_wanted;
    dn_value variance; // of a sum: the sum of the squared distances from the mean that it gives

    bool is_fitted;
    dn_reach reach; // of a gather; `over` is 0 if it may read anywhere
} dn_tile_note;

// A stage that is being planned.
typedef struct dn_pass {
    dn_node_list targets; // the tiles partition each of them
    const int *outputs;   // which of the graph's they are, or NULL if they are to be kept
    dn_value statistic;   // a reduction that it gathers, or NULL
    int number;           // from 1. It reads what earlier ones have kept.

    dn_grid grid;
    bool fits;
    int64_t bytes;
    double work, whole_work;
} dn_pass;

typedef struct dn_tiler {
    const dn_tile_job *job;
    dn_arena arena, piece_arena;
    dn_error *error;
    dn_node_list nodes;
    dn_tile_note *notes; // by id

    int64_t limit, binding_bytes;
    int64_t most_kept, peak_kept; // bytes that may be kept at once, and that have been
    DN_LIST(dn_pass) passes;
    int depth;
    dn_value bottleneck; // of the last pass that did not fit

    // Of the last trace.
    double work, volume;          // the arithmetic of a tile, and the bytes of its pieces
    int64_t misfits[DN_MAX_CUTS]; // a factor that a cut's tiles lack to stay in phase with a stride, or 0
} dn_tiler;

static inline dn_tile_note *dn_tile_note_of(const dn_tiler *t, dn_value node) {
    return &t->notes[node->id];
}

static inline int64_t dn_length(dn_value node, int axis) {
    return dn_dim_pin(node->shape.dims[axis]);
}

static inline bool dn_is_kept(const dn_tiler *t, const dn_pass *pass, dn_value node) {
    int kept_by = dn_tile_note_of(t, node)->kept_by;
    return kept_by && kept_by < pass->number;
}

// Whether a tile gets the piece from a store.
static inline bool dn_is_read(const dn_tiler *t, const dn_pass *pass, dn_value node, const dn_piece *piece) {
    return node->kind == DN_INPUT || dn_is_kept(t, pass, node) ||
           (node->kind == DN_CONSTANT && !dn_is_whole(&piece->region));
}

// What a tensor takes on the host, with its header.
static inline int64_t dn_host_bytes(int64_t bytes) {
    return bytes + (int64_t)sizeof(dn_tensor) + 2 * DN_ALIGNMENT;
}

// A half is kept as a kernel holds it, so that it keeps its range.
static inline dn_type dn_kept_type(dn_value node) {
    return dn_is_half(node->type) ? DN_FLOAT32 : node->type;
}

// What a statistic's tiles are cut from: its input, as it was before any reshape.
static inline dn_value dn_sample_of(dn_value statistic) {
    dn_value x = statistic->inputs[0];
    while (x->kind == DN_RESHAPE) x = x->inputs[0];
    return x;
}

// ---- reach.c. Those that give false have met a node that cannot be cut so, or have set `misfits`.

// Widens a region to one that the node can compute by itself.
void dn_align_region(dn_value node, dn_tile_region *region);

// Turns a region of a node into that which it reads of one input.
bool dn_reach_back(dn_tiler *t, dn_value node, int input, dn_tile_region *region);

// The same elements, in a value that differs only by a reshape.
bool dn_reshape_region(dn_tiler *t, dn_value from, dn_value to, dn_tile_region *region);

bool dn_reads_padding(dn_value node, int axis);
bool dn_pads_with_zeros(dn_value node);

// Whether a node is zero outside itself if its inputs are.
bool dn_passes_zeros(dn_value node, const dn_span *span);

bool dn_is_along_axis(dn_value node, const dn_span *span); // and not along a factor of one

// ---- trace.c

// Gives each node its pieces for the pass's grid, and sets `work` and `volume`.
bool dn_trace_tile(dn_tiler *t, const dn_pass *pass);

// The piece that holds a region which the trace has asked for.
dn_piece *dn_find_piece(const dn_tiler *t, dn_value node, const dn_tile_region *region);

// The region of a pass's statistic to which the first tile adds, and the region of its input.
bool dn_statistic_regions(dn_tiler *t, const dn_pass *pass, dn_tile_region *result, dn_tile_region *terms);

dn_shape dn_tile_shape(dn_value node, const dn_tile_region *region);
int64_t dn_tile_bytes(dn_value node, const dn_tile_region *region);

// Of the last trace: the node that reads most for what it gives.
dn_value dn_find_bottleneck(dn_tiler *t, const dn_pass *pass);

// ---- rebuild.c

// Builds the graph of the last trace, with the inputs and outputs that dn_stage describes. Its reads are the
// pieces that dn_is_read picks, in order.
void dn_build_tile(dn_tiler *t, const dn_pass *pass, dn_graph *graph, dn_node_list *outputs);

// ---- grid.c

// Finds the grid that takes least work in so many bytes. If none fits, it leaves the finest.
void dn_choose_grid(dn_tiler *t, dn_pass *pass, int64_t room);

// Cuts one more axis of the pass's grid, or cuts it finer: into tiles of at most `size`, or else of the least
// size that keeps in phase. It leaves the trace of the result.
bool dn_cut_axis(dn_tiler *t, dn_pass *pass, int axis, int64_t size);

static inline double dn_count_tiles(const dn_grid *grid) {
    double count = 1;
    for (int cut = 0; cut < DN_MAX_CUTS; cut++) count *= grid->counts[cut];
    return count;
}

#define DN_ONE_TILE ((dn_grid){.counts = {1, 1, 1, 1}})

// ---- schedule.c

// Tiles that do no more than this times the work of the whole are good enough.
#define DN_LEAN 1.5

bool dn_begin_tiler(dn_tiler *t, const dn_tile_job *job);
void dn_end_tiler(dn_tiler *t);
bool dn_is_statistic(dn_value node);

// Sets `passes`. False if they do not fit, or on a failure.
bool dn_schedule_passes(dn_tiler *t, int64_t limit);

#endif
