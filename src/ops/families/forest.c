// Walking trees. A task takes a block of rows through all the trees, so that a tree is in the cache for the
// whole block. It keeps many walks in flight and moves each a level in turn, so their loads overlap; with few
// rows, those walks are in different trees. A row's votes are added in the order of the trees, as doubles.
#include "ops/families/forest.h"

#include <math.h>

enum { WALKS = 256, MAX_BLOCK_ROWS = 1024, BLOCK_BYTES = 256 << 10 };

typedef struct job {
    const dn_forest *forest;
    const dn_tensor *features;
    dn_tensor *scores;
    size_t rows, block_rows;
    int64_t *keys; // [threads, block rows, columns]
    double *sums;  // [threads, block rows, targets]
} job;

typedef struct walk {
    uint32_t node;
    const int64_t *keys;
    double *sums;
} walk;

int64_t dn_ordered_key(double number, bool is_nan_highest) {
    if (isnan(number)) return is_nan_highest ? INT64_MAX : INT64_MIN + 1;
    int64_t bits = (dn_number){.real = number}.integer;
    return bits < 0 ? INT64_MIN - bits : bits;
}

static void read_keys(const job *j, size_t row, int64_t *keys) {
    const dn_forest *forest = j->forest;
    size_t first = row * (size_t)j->features->dims[1];
    keys[0] = INT64_MIN;
    for (int i = 1; i < forest->columns.count; i++) {
        size_t column = (size_t)forest->columns.items[i];
        keys[i] = dn_ordered_key(
            dn_read_element(j->features->type, j->features->data, first + column / 2).real, column % 2);
    }
}

static void descend(const dn_tree_node *nodes, walk *walks, size_t count) {
    walk *moving[WALKS];
    for (size_t i = 0; i < count; i++) moving[i] = &walks[i];
    for (size_t kept = 0; count; count = kept, kept = 0) {
        for (size_t i = 0; i < count; i++) {
            walk *w = moving[kept] = moving[i];
            const dn_tree_node *node = &nodes[w->node];
            kept += node->column != 0;
            w->node = node->children + (w->keys[node->column] > node->threshold);
        }
    }
}

// A least or greatest vote starts as NaN.
static void add_votes(const dn_forest *forest, const walk *walks, size_t count) {
    for (const walk *w = walks; w < walks + count; w++) {
        const dn_tree_node *leaf = &forest->nodes[w->node];
        for (int32_t i = leaf->first_vote; i < leaf->end_vote; i++) {
            double weight = forest->votes.items[i].weight, *sum = &w->sums[forest->votes.items[i].target];
            if (forest->aggregate <= DN_SUM_VOTES)
                *sum += weight;
            else if (isnan(*sum) || (weight < *sum) == (forest->aggregate == DN_LEAST_VOTE))
                *sum = weight;
        }
    }
}

static void walk_all_trees(const dn_forest *forest, size_t rows, const int64_t *keys, double *sums) {
    walk walks[WALKS];
    size_t count = 0, columns = (size_t)forest->columns.count, targets = (size_t)forest->target_count;
    for (uint32_t tree = 0; tree < (uint32_t)forest->tree_count; tree++) {
        for (size_t row = 0; row < rows; row++) {
            walks[count++] = (walk){tree, keys + row * columns, sums + row * targets};
            bool is_last = row + 1 == rows && tree + 1 == (uint32_t)forest->tree_count;
            if (count < WALKS && !is_last) continue;
            descend(forest->nodes, walks, count);
            add_votes(forest, walks, count);
            count = 0;
        }
    }
}

static double score_of(const dn_forest *forest, double sum) {
    if (forest->aggregate == DN_AVERAGE_VOTES) return sum / forest->tree_count;
    return forest->aggregate != DN_SUM_VOTES && isnan(sum) ? 0 : sum;
}

static void walk_block(const void *context, size_t block, int thread) {
    const job *j = context;
    const dn_forest *forest = j->forest;
    size_t columns = (size_t)forest->columns.count, targets = (size_t)forest->target_count;
    size_t first = block * j->block_rows, rows = DN_MIN(j->block_rows, j->rows - first);
    int64_t *keys = j->keys + (size_t)thread * j->block_rows * columns;
    double *sums = j->sums + (size_t)thread * j->block_rows * targets;
    for (size_t row = 0; row < rows; row++) read_keys(j, first + row, keys + row * columns);
    for (size_t i = 0; i < rows * targets; i++) sums[i] = forest->aggregate <= DN_SUM_VOTES ? 0 : NAN;
    walk_all_trees(forest, rows, keys, sums);
    for (size_t i = 0; i < rows * targets; i++)
        dn_write_element(j->scores->type, j->scores->data, first * targets + i,
                         (dn_number){.real = score_of(forest, sums[i])});
}

void dn_walk_forest(dn_host_step *step) {
    const dn_forest *forest = step->op->node->prepared;
    int64_t rows = step->in[0]->dims[0], columns = forest->columns.count, targets = forest->target_count;
    int64_t fitting = DN_MIN(BLOCK_BYTES / (8 * (columns + targets)), MAX_BLOCK_ROWS);
    int64_t block_rows = DN_MIN(fitting, rows / step->thread_count) + 1,
            held = block_rows * step->thread_count;
    dn_step_result(step, 0, step->in[1]->type, 2, (int64_t[]){rows, targets});
    job j = {forest,
             step->in[0],
             step->out[0],
             (size_t)rows,
             (size_t)block_rows,
             dn_op_new(step->op, int64_t, held *columns),
             dn_op_new(step->op, double, held *targets)};
    if (!dn_op_failed(step->op)) step->run_tasks(step, dn_divide_up(j.rows, j.block_rows), walk_block, &j);
}
