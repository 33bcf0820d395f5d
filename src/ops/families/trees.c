// TreeEnsemble. Every row walks down every tree at once, one level at a step.
//
// A place is a node's number, or the number of nodes plus a leaf's. Values here are [rows, trees].
#include <math.h>

#include "ops/operands.h"

enum { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, MEMBER };
enum { AVERAGE, SUM, MIN, MAX };
enum { NO_TRANSFORM, SOFTMAX, LOGISTIC };

typedef struct forest {
    int count; // of nodes
    dn_value x;
    dn_value features, splits, modes, missing_is_true, next[2]; // by node; `next` is by outcome
    dn_value members, owners;                                   // of all the sets; NULL if there are none
} forest;

// A list attribute, given as a tensor or as integers. A count of -1 accepts any.
static dn_value table(dn_op *op, const char *name, dn_type type, int count) {
    const dn_attribute *given = dn_attr(op, name);
    dn_ints ints = dn_attr_ints(op, name);
    dn_value x = given && given->tensor ? dn_constant(op->g, given->tensor)
                                        : dn_array(op->g, DN_INT64, ints.count, ints.at);
    dn_expect_shape(op, name, x, DN_SHAPE(count < 0 ? dn_size(x, 0) : dn_fixed(count)));
    return dn_cast(x, type);
}

static bool check_range(dn_op *op, const char *name, dn_ints values, int64_t end) {
    for (int i = 0; i < values.count; i++)
        dn_expect(op, values.at[i] >= 0 && values.at[i] < end, "%s holds %lld", name,
                  (long long)values.at[i]);
    return !dn_op_failed(op);
}

// The place that each node leads to on one outcome. NULL on failure.
static int32_t *read_branches(dn_op *op, const char *ids_name, const char *leafs_name, int nodes,
                              int leaves) {
    dn_ints ids = dn_attr_ints(op, ids_name), is_leaf = dn_attr_ints(op, leafs_name);
    int32_t *places = dn_op_new(op, int32_t, nodes);
    dn_expect(op, ids.count == nodes && is_leaf.count == nodes, "%s and %s need %d elements", ids_name,
              leafs_name, nodes);
    for (int i = 0; i < nodes && !dn_op_failed(op); i++)
        if (check_range(op, ids_name, (dn_ints){1, ids.at + i}, is_leaf.at[i] ? leaves : nodes))
            places[i] = (int32_t)ids.at[i] + (is_leaf.at[i] ? nodes : 0);
    return dn_op_failed(op) ? NULL : places;
}

// The longest path, found by peeling off the nodes that nothing leads to, a level at a time.
static int count_levels(dn_op *op, int nodes, int32_t *const next[2]) {
    int *parents = dn_op_new(op, int, nodes), *queue = dn_op_new(op, int, nodes), queued = 0, levels = 0;
    if (!parents || !queue) return 0;
    for (int i = 0; i < 2 * nodes; i++)
        if (next[i % 2][i / 2] < nodes) parents[next[i % 2][i / 2]]++;
    for (int node = 0; node < nodes; node++)
        if (!parents[node]) queue[queued++] = node;
    for (int i = 0; i < 2 * queued; levels++) {
        for (int end = 2 * queued; i < end; i++) {
            int child = next[i % 2][queue[i / 2]];
            if (child < nodes && !--parents[child]) queue[queued++] = child;
        }
    }
    dn_expect(op, queued == nodes, "the nodes form a cycle");
    return levels;
}

// The sets are listed in the order of their nodes, each ended by a NaN.
static void read_sets(dn_op *op, forest *f, dn_ints modes) {
    f->members = table(op, "membership_values", f->x->type, -1);
    dn_reals members = dn_read_reals(op, f->members);
    int32_t *owners = dn_op_new(op, int32_t, members.count);
    if (!owners) return;
    for (int i = 0, node = 0; i < members.count; node += isnan(members.at[i++]) != 0) {
        while (node < modes.count && modes.at[node] != MEMBER) node++;
        owners[i] = node;
    }
    f->owners = dn_array(op->g, DN_INT32, members.count, owners);
}

static dn_value look_up(dn_value list, dn_value index) {
    return dn_take(list, index, 0, DN_CLAMPED);
}

static dn_value is_member(const forest *f, dn_value place, dn_value x) {
    if (!f->members) return dn_integer(x->graph, DN_BOOL, 0);
    dn_axes last = dn_axis_bit(2);
    dn_value hits =
        dn_and(dn_equal(dn_unsqueeze(place, last), f->owners), dn_equal(dn_unsqueeze(x, last), f->members));
    return dn_cast(dn_squeeze(dn_sum(dn_cast(hits, DN_INT32), last), last), DN_BOOL);
}

static void descend(void *context, dn_value *places, const dn_value *items, dn_value *emitted) {
    (void)items, (void)emitted;
    const forest *f = context;
    dn_value place = *places, x = dn_gather(f->x, look_up(f->features, place), 1, DN_CHECKED);
    dn_value split = look_up(f->splits, place), mode = look_up(f->modes, place);
    dn_value tests[] = {dn_less_equal(x, split), dn_less(x, split),  dn_less_equal(split, x),
                        dn_less(split, x),       dn_equal(x, split), dn_not(dn_equal(x, split))};
    dn_value outcome = is_member(f, place, x);
    for (int i = 0; i < MEMBER; i++) outcome = dn_where(dn_equal(mode, dn_like(mode, i)), tests[i], outcome);
    outcome = dn_or(outcome, dn_and(dn_unary(DN_IS_NAN, x), look_up(f->missing_is_true, place)));
    dn_value next = dn_where(outcome, look_up(f->next[1], place), look_up(f->next[0], place));
    *places = dn_where(dn_less(place, dn_like(place, f->count)), next, place);
}

// The leaf that each row reaches in each tree.
static dn_value find_leaves(dn_op *op, dn_value x, int leaves) {
    int nodes = dn_attr_ints(op, "nodes_featureids").count;
    forest f = {.count = nodes, .x = x};
    int32_t *next[] = {read_branches(op, "nodes_falsenodeids", "nodes_falseleafs", nodes, leaves),
                       read_branches(op, "nodes_truenodeids", "nodes_trueleafs", nodes, leaves)};
    f.features = table(op, "nodes_featureids", DN_INT32, nodes);
    f.splits = table(op, "nodes_splits", x->type, nodes);
    f.modes = table(op, "nodes_modes", DN_INT32, nodes);
    f.missing_is_true = dn_attr(op, "nodes_missing_value_tracks_true")
                            ? table(op, "nodes_missing_value_tracks_true", DN_BOOL, nodes)
                            : dn_expand(dn_integer(op->g, DN_BOOL, 0), f.modes->shape);
    dn_ints modes = dn_read_ints(op, f.modes);
    if (dn_attr(op, "membership_values")) read_sets(op, &f, modes);
    check_range(op, "nodes_featureids", dn_attr_ints(op, "nodes_featureids"), dn_dim_pin(dn_size(x, 1)));
    check_range(op, "nodes_modes", modes, MEMBER + (f.members != NULL));
    if (!check_range(op, "tree_roots", dn_attr_ints(op, "tree_roots"), nodes)) return x;

    for (int i = 0; i < 2; i++) f.next[i] = dn_array(op->g, DN_INT32, nodes, next[i]);
    dn_value roots = table(op, "tree_roots", DN_INT32, -1);
    dn_value places = dn_expand(roots, DN_SHAPE(dn_size(x, 0), dn_size(roots, 0)));
    dn_repeat(op->g, &(dn_loop){.steps = dn_fixed(count_levels(op, nodes, next)),
                                .state_count = 1,
                                .states = &places,
                                .body = descend,
                                .context = &f});
    return dn_plus(places, -nodes);
}

static int read_transform(dn_op *op) {
    int64_t transform = dn_attr_int(op, "post_transform", NO_TRANSFORM);
    dn_support(op, transform >= 0 && transform <= LOGISTIC, "post_transform %lld is not supported",
               (long long)transform);
    return (int)transform;
}

static void tree_ensemble(dn_op *op) {
    dn_value x = dn_widen(op->in[0]);
    dn_ints all_targets = dn_attr_ints(op, "leaf_targetids");
    int64_t target_count = dn_attr_int(op, "n_targets", 1),
            aggregate = dn_attr_int(op, "aggregate_function", SUM);
    int transform = read_transform(op);
    dn_expect_rank(op, "X", x, 2, 2);
    check_range(op, "aggregate_function", (dn_ints){1, &aggregate}, MAX + 1);
    if (!check_range(op, "leaf_targetids", all_targets, target_count)) return;

    dn_value leaves = find_leaves(op, x, all_targets.count);
    dn_value targets = look_up(table(op, "leaf_targetids", DN_INT32, -1), leaves);
    dn_value weights = look_up(table(op, "leaf_weights", x->type, all_targets.count), leaves);
    // A target that no leaf reaches is 0. The others start from one of their own weights, unless they add.
    dn_value y = dn_expand(dn_like(x, 0), DN_SHAPE(dn_size(x, 0), dn_fixed(target_count)));
    if (aggregate >= MIN) y = dn_scatter(DN_REPLACE, y, targets, weights, 1, DN_CLAMPED);
    y = dn_scatter((dn_scalar_op[]){DN_ADD, DN_ADD, DN_MIN, DN_MAX}[aggregate], y, targets, weights, 1,
                   DN_CLAMPED);
    if (aggregate == AVERAGE) y = dn_div(y, dn_from_dim(op->g, x->type, dn_size(leaves, 1)));
    if (transform == SOFTMAX) y = dn_softmax(y, dn_axis_bit(1));
    if (transform == LOGISTIC) y = dn_unary(DN_SIGMOID, y);
    dn_give(op, y);
}

DN_FAMILY(trees) = {
    {"ai.onnx.ml.TreeEnsemble", 5, 1, 1, tree_ensemble, .check = read_transform},
    {0},
};
