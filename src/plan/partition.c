// At first every node is the device's. Each kernel that the device then refuses sends its nodes to the CPU,
// and the graph is cut and planned again, until the device supports all that it is left with.
#include "plan/partition.h"

#include <string.h>

#include "plan/placement.h"

// Cutting changes the kernels at the cuts, so another round may find more. After these the CPU takes all.
enum { MAX_ROUNDS = 4 };

typedef struct handed_over {
    dn_value node;
    dn_node original;
} handed_over;

typedef struct partitioner {
    dn_partitioning *result;
    dn_arena *arena;
    dn_graph *graph;
    dn_backend *backend, *cpu;
    dn_placement placement;
    DN_LIST(handed_over) handed_over;
    bool is_refused; // in this round
} partitioner;

void dn_partitioning_free(dn_partitioning *partitioning) {
    while (partitioning->partitions.count) {
        dn_partition *partition = partitioning->partitions.items[--partitioning->partitions.count];
        dn_release_program(partition->program);
        dn_plan_free(&partition->plan);
    }
}

static void refuse(partitioner *p, const dn_kernel *kernel, const dn_error *reason) {
    const char *text = dn_arena_string(p->arena, reason->message, strlen(reason->message));
    for (int i = 0; i < kernel->nodes.count; i++)
        dn_keep_off_device(&p->placement, kernel->nodes.items[i], text);
    p->is_refused = true;
}

static void check_support(partitioner *p, dn_backend *backend, const dn_plan *plan) {
    for (int k = 0; backend->supports && k < plan->kernels.count; k++) {
        dn_error reason;
        if (!backend->supports(backend, plan, plan->kernels.items[k], dn_error_begin(&reason, NULL)))
            refuse(p, plan->kernels.items[k], &reason);
    }
}

// Code generation may still meet a limit, and then the whole plan is refused.
static void compile(partitioner *p, dn_backend *backend, dn_partition *partition) {
    dn_error *error = p->graph->error;
    partition->program = backend->compile(backend, &partition->plan, error);
    if (backend == p->cpu || error->status != DN_UNSUPPORTED) return;
    dn_error reason = *error;
    dn_error_begin(error, NULL);
    for (int k = 0; k < partition->plan.kernels.count; k++)
        refuse(p, partition->plan.kernels.items[k], &reason);
}

// Later partitions see the node as an input.
static void hand_over(partitioner *p, dn_value node, int value) {
    if (!dn_push(&p->graph->arena, &p->handed_over, (handed_over){node, *node})) return;
    node->kind = DN_INPUT;
    node->input_count = 0;
    node->input.index = value;
}

static void add_partition(partitioner *p, const dn_subgraph *subgraph) {
    dn_partitioning *result = p->result;
    dn_backend *backend = subgraph->on_device ? p->backend : p->cpu;
    dn_partition *partition = dn_new(p->arena, dn_partition, 1);
    if (!partition || !dn_push(p->arena, &result->partitions, partition)) return;
    *partition = (dn_partition){.first_output = result->value_count,
                                .fallback_reason = subgraph->reason,
                                .fallback_source = subgraph->source};
    if (!dn_plan_make(&partition->plan, p->graph, &backend->target, subgraph->outputs.count,
                      subgraph->outputs.items))
        return;
    check_support(p, backend, &partition->plan);
    if (!p->is_refused) compile(p, backend, partition);
    for (int i = 0; i < subgraph->outputs.count; i++, result->value_count++) {
        if (subgraph->results.items[i] >= 0)
            result->results[subgraph->results.items[i]] = result->value_count;
        else
            hand_over(p, subgraph->outputs.items[i], result->value_count);
    }
}

static void try_round(partitioner *p, bool uses_device) {
    dn_subgraphs subgraphs = {0};
    p->is_refused = false;
    dn_cut_graph(&p->placement, uses_device, &subgraphs);
    for (int i = 0; i < subgraphs.count && !dn_failed(p->graph->error); i++)
        if (subgraphs.items[i].outputs.count) add_partition(p, &subgraphs.items[i]);
    while (p->handed_over.count) {
        const handed_over *last = &p->handed_over.items[--p->handed_over.count];
        *last->node = last->original;
    }
}

bool dn_partition_graph(dn_partitioning *result, dn_arena *arena, dn_graph *graph, dn_backend *backend,
                        dn_backend *cpu, int input_count, const dn_node_list *outputs) {
    partitioner p = {result, arena, graph, backend, cpu, {graph, outputs}, .is_refused = true};
    *result = (dn_partitioning){.results = dn_new(arena, int, outputs->count)};
    if (backend != cpu) dn_placement_begin(&p.placement, &backend->target, arena);
    for (int round = 0; p.is_refused && !dn_failed(graph->error); round++) {
        dn_partitioning_free(result);
        result->value_count = input_count;
        try_round(&p, backend != cpu && round < MAX_ROUNDS);
    }
    return !dn_failed(graph->error);
}
