// Shares a graph between a device and the CPU, which runs the kernels that the device cannot.
#ifndef DN_PLAN_PARTITION_H
#define DN_PLAN_PARTITION_H

#include "plan/backend.h"

// A run's values are numbered: the graph's inputs, then the outputs of each partition in turn. A partition's
// plan reads value i as input i.
typedef struct dn_partition {
    dn_plan plan;
    dn_program *program;
    int first_output; // among the values

    // Why it is not on the device. NULL if it is, or if it only writes out a few numbers that follow from
    // shapes.
    const char *fallback_reason;
    const dn_source *fallback_source;
} dn_partition;

typedef struct dn_partitioning {
    DN_LIST(dn_partition *) partitions; // in the order in which they run
    int value_count;
    int *results; // for each output of the graph, its number among the values
} dn_partitioning;

// Plans and compiles. `backend` may be `cpu`, and then there is one partition. The result is in the arena,
// and must be freed even after a failure.
bool dn_partition_graph(dn_partitioning *result, dn_arena *arena, dn_graph *graph, dn_backend *backend,
                        dn_backend *cpu, int input_count, const dn_node_list *outputs);
void dn_partitioning_free(dn_partitioning *partitioning);

#endif
