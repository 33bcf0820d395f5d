// Runs a graph in tiles, within a limit on memory, and gives the same answer.
//
// A tile of a result needs only a region of each value before it. The region follows from one rule for each
// primitive (reach.c), applied from the results backward (trace.c). The graph is then built again over those
// regions (rebuild.c). All tiles have one shape, even where they hang over an edge, so they replay one plan.
// The tiles are made as large as the limit allows (grid.c).
//
// A reduction over a whole image has no small region. So a run is a series of stages (schedule.c), each of
// which goes once over its tiles and leaves something for later ones: a statistic, or a value that is small
// enough to keep. What is not kept is computed again. replay.c runs the stages.
#ifndef DN_TILE_TILING_H
#define DN_TILE_TILING_H

#include "plan/partition.h"
#include "tile/region.h"

// A tensor that lasts beyond one tile, and lies on the host: an input, an output, a constant or a kept value.
typedef struct dn_tile_store {
    dn_type type;
    int rank;
    int64_t dims[DN_MAX_RANK];
    int input, output; // of the graph, or -1
    int last_stage;    // that reads it
    bool is_constant;
    dn_tensor *tensor; // a constant's, or during a run
} dn_tile_store;

// The part of a store that each tile reads or writes. Its spans are along whole axes.
typedef struct dn_tile_port {
    int store;
    dn_tile_region region;
} dn_tile_port;

// A reduction to which each tile adds a share. With a variance, it is a sum, and each tile also gives the sum
// of its squared distances from its own mean.
typedef struct dn_statistic {
    int port_count; // the stage's last writes: none, the reduction, or that and the variance
    dn_scalar_op op;
    int64_t terms; // in each element of the result
} dn_statistic;

// Its plan's first input is the tile's place: int32, its number along each cut, then how many of the
// statistic's terms it has. The other inputs are the reads, and the outputs are the writes.
typedef struct dn_stage {
    dn_grid grid;
    DN_LIST(dn_tile_port) reads, writes;
    dn_statistic statistic;
    dn_partitioning partitioning;
    dn_tensor **values; // room for one tile's; see dn_partition
} dn_stage;

// A part of a streamed tensor, which the host must fill or take away before it resumes the run.
typedef struct dn_transfer {
    dn_tensor *part; // NULL if there is nothing to do
    const dn_tensor *whole;
    int64_t start[DN_MAX_RANK];
} dn_transfer;

typedef struct dn_tiling {
    dn_arena arena;
    dn_backend *backend, *cpu;
    DN_LIST(dn_tile_store) stores; // the outputs come first, in order
    DN_LIST(dn_stage) stages;
    int output_count;
    int64_t tile_count; // of all stages
    int64_t peak_bytes;
    double overhead; // the arithmetic, over that of the whole graph

    struct dn_tile_run {
        int stage, next; // the latter among the reads, partitions or writes
        enum dn_tile_phase { DN_BEGIN_STAGE, DN_READ_TILE, DN_RUN_TILE, DN_WRITE_TILE } phase;
        int place[DN_MAX_CUTS];
        int64_t tiles_done;
        struct dn_total *totals; // of the statistic
        dn_transfer transfer;
    } run;
} dn_tiling;

// ---- Planning

// A graph that has been optimised, and where it is to run.
typedef struct dn_tile_job {
    dn_graph *graph;
    dn_node_list outputs;
    dn_backend *backend, *cpu;
    bool streams; // some of its inputs or outputs may be DN_STREAMED
} dn_tile_job;

typedef struct dn_tile_budget {
    int64_t limit;
    int64_t preferred; // a lower limit, which is kept if that wastes little work; or 0

    // A kernel that cannot be bound goes to the CPU, and a limit that is too low is a failure, which says
    // what would do.
    bool must_fit;
} dn_tile_budget;

// NULL on a failure, and if no tiles keep to the limit and to the back end's bindings.
dn_tiling *dn_tile_graph(const dn_tile_job *job, dn_tile_budget budget);
void dn_tiling_free(dn_tiling *tiling); // may be NULL

// For each axis of an input: how much more of it a tile needs than it gives, on each side. It is -1 where the
// axis cannot be cut. Statistics are taken to be known.
void dn_find_halo(const dn_tile_job *job, int input, int64_t *halo);

// ---- Running

// As dn_run_program, but that an output which is not NULL must be DN_STREAMED. After each tile it stops with
// DN_PAUSED, as it does for a transfer. After that or DN_PENDING, another call goes on from there.
bool dn_run_tiles(dn_tiling *tiling, dn_tensor *const *inputs, dn_tensor **outputs, dn_observer observer,
                  dn_error *error);

// Ends a run, finished or not, and gives back its memory.
void dn_leave_tiles(dn_tiling *tiling);

#endif
