// The tree ensembles. Each is read once, as the model loads, into a forest (forest.h).
//
// A place is a split's number, or the complement of a leaf's. Each branch of the file is the split of its own
// number, and one that tests for equality or membership goes on to further splits.
#include <math.h>
#include <string.h>

#include "ops/families/classical.h"
#include "ops/families/forest.h"

enum { REGRESSOR, CLASSIFIER, ENSEMBLE };
enum { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, MEMBER, LEAF };
enum { MAX_FEATURES = 1 << 24, MAX_TARGETS = 1 << 24 };

typedef struct split {
    int64_t threshold;
    uint32_t column;
    int32_t next[2];
} split;

typedef struct builder {
    dn_op *op;
    dn_arena *arena; // the model's
    dn_forest *forest;
    int count; // of the file's nodes
    dn_elements features, thresholds, missing_is_true, members;
    int next_member;
    uint32_t *column_numbers; // by what the forest's `columns` hold; 0 if not yet needed
    DN_LIST(split) splits;
    DN_LIST(int32_t) roots;
    int32_t *vote_starts; // by leaf, and one more
} builder;

// One that must lie from 0 to below `end`. After a failure it is 0.
static int32_t index_at(dn_op *op, dn_elements list, int index, int64_t end) {
    double value = dn_op_failed(op) ? 0 : dn_real_at(list, index);
    bool fits = dn_expect(op, value >= 0 && value < (double)end, "%s[%d] must be from 0 to %lld", list.name,
                          index, (long long)end - 1);
    return fits ? (int32_t)value : 0;
}

// ---- Splits

static uint32_t column_for(builder *b, int32_t feature, bool is_nan_highest) {
    int32_t code = 2 * feature + is_nan_highest;
    if (!b->column_numbers[code] && dn_push(b->arena, &b->forest->columns, code))
        b->column_numbers[code] = (uint32_t)b->forest->columns.count - 1;
    return b->column_numbers[code];
}

static int32_t add_split(builder *b, split added) {
    return dn_push(&b->op->g->arena, &b->splits, added) ? b->splits.count - 1 : 0;
}

// The place that leads to `yes` for that one number, and otherwise to `no`.
static int32_t test_equality(builder *b, uint32_t column, double number, int32_t no, int32_t yes) {
    if (isnan(number)) return no;
    int64_t key = dn_ordered_key(number, false);
    return add_split(b, (split){key, column, {add_split(b, (split){key - 1, column, {no, yes}}), no}});
}

// The sets are listed in the order of their nodes, each ended by a NaN.
static int32_t test_membership(builder *b, uint32_t column, int32_t no, int32_t yes) {
    dn_expect(b->op, b->next_member < b->members.count, "membership_values has too few sets");
    for (double member; b->next_member < b->members.count;) {
        member = dn_real_at(b->members, b->next_member++);
        if (isnan(member)) break;
        no = test_equality(b, column, member, no, yes);
    }
    return no;
}

static split read_branch(builder *b, int node, int mode, int32_t no, int32_t yes) {
    int32_t feature = (int32_t)dn_real_at(b->features, node);
    double number = dn_real_at(b->thresholds, node);
    bool nan_passes = b->missing_is_true.count && dn_real_at(b->missing_is_true, node) != 0;
    if (mode <= ABOVE) {
        bool high_passes = mode >= AT_LEAST;
        int64_t key = isnan(number) ? (high_passes ? INT64_MAX - 1 : INT64_MIN + 1)
                                    : dn_ordered_key(number, false) - (mode == BELOW || mode == AT_LEAST);
        return (split){key,
                       column_for(b, feature, nan_passes == high_passes),
                       {high_passes ? no : yes, high_passes ? yes : no}};
    }
    uint32_t column = column_for(b, feature, true);
    int32_t for_numbers = mode == MEMBER  ? test_membership(b, column, no, yes)
                          : mode == EQUAL ? test_equality(b, column, number, no, yes)
                                          : test_equality(b, column, number, yes, no);
    return (split){INT64_MAX - 1, column, {for_numbers, nan_passes || mode == UNEQUAL ? yes : no}};
}

static void set_branch(builder *b, int node, int32_t place, int mode, int32_t no, int32_t yes) {
    if (dn_op_failed(b->op)) return;
    split branch = read_branch(b, node, mode, no, yes);
    b->splits.items[place] = branch;
}

static void make_room_for_branches(builder *b, int count) {
    b->splits.items = dn_op_new(b->op, split, count);
    b->splits.count = b->splits.capacity = count;
}

// ---- Votes

static void read_votes(builder *b, const int32_t *leaves, int leaf_count, dn_elements targets,
                       dn_elements weights) {
    dn_forest *forest = b->forest;
    int32_t *ends = dn_op_new(b->op, int32_t, (int64_t)leaf_count + 2);
    // A counting sort by leaf, in two passes, which leaves out the votes that add nothing.
    for (int pass = 0; pass < 2 && !dn_op_failed(b->op); pass++) {
        for (int i = 0; i < targets.count; i++) {
            int32_t leaf = leaves ? leaves[i] : i;
            dn_vote vote = {dn_real_at(weights, i), index_at(b->op, targets, i, forest->target_count)};
            forest->has_negative_votes |= vote.weight < 0;
            if (forest->only_class >= 0) vote.target = 0;
            if (leaf < 0 || (vote.weight == 0 && forest->aggregate <= DN_SUM_VOTES)) continue;
            if (pass) forest->votes.items[ends[leaf + 1]] = vote;
            ends[leaf + 2 - pass]++;
        }
        for (int i = 0; !pass && i < leaf_count; i++) ends[i + 2] += ends[i + 1];
        if (!pass) forest->votes.items = dn_new(b->arena, dn_vote, ends[leaf_count + 1]);
    }
    b->vote_starts = ends;
    if (forest->only_class >= 0) forest->target_count = 1;
}

// ---- TreeEnsemble, which lists branches and leaves apart

static int32_t next_place(builder *b, dn_elements ids, dn_elements is_leaf, int node, int leaf_count) {
    return index_at(b->op, is_leaf, node, 2) ? ~index_at(b->op, ids, node, leaf_count)
                                             : index_at(b->op, ids, node, b->count);
}

static void read_ensemble(builder *b) {
    dn_op *op = b->op;
    int count = b->count;
    dn_elements modes = dn_attr_numbers(op, "nodes_modes", count), roots = dn_attr_elements(op, "tree_roots");
    dn_elements no_ids = dn_attr_numbers(op, "nodes_falsenodeids", count),
                no_is_leaf = dn_attr_numbers(op, "nodes_falseleafs", count),
                yes_ids = dn_attr_numbers(op, "nodes_truenodeids", count),
                yes_is_leaf = dn_attr_numbers(op, "nodes_trueleafs", count);
    dn_elements targets = dn_attr_elements(op, "leaf_targetids");
    b->members = dn_attr_elements(op, "membership_values");
    make_room_for_branches(b, count);
    for (int i = 0; i < count; i++)
        set_branch(b, i, i, index_at(op, modes, i, LEAF), next_place(b, no_ids, no_is_leaf, i, targets.count),
                   next_place(b, yes_ids, yes_is_leaf, i, targets.count));
    for (int i = 0; i < roots.count; i++)
        (void)dn_push(&op->g->arena, &b->roots, index_at(op, roots, i, count));
    read_votes(b, NULL, targets.count, targets, dn_attr_numbers(op, "leaf_weights", targets.count));
}

// ---- The older two, which name each node by its tree and its number there

typedef struct named_nodes {
    dn_key_index by_name;
    int32_t *places;
    uint8_t *modes;
} named_nodes;

static int mode_named(dn_op *op, const char *name) {
    static const char *const NAMES[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                        "BRANCH_EQ",  "BRANCH_NEQ", "LEAF",       "LEAF"};
    int mode = LEAF;
    while (mode >= 0 && strcmp(NAMES[mode], name) != 0) mode--;
    return dn_support(op, mode >= 0, "nodes_modes holds \"%s\"", name) ? mode : LEAF;
}

static const int64_t *integers(dn_op *op, const char *name, int count) {
    dn_ints list = dn_attr_ints(op, name);
    dn_expect_count(op, name, list.count, count);
    return list.at;
}

static int32_t place_of(dn_op *op, const named_nodes *nodes, int64_t tree, int64_t id) {
    int32_t node = dn_find_key(&nodes->by_name, (int64_t[]){tree, id});
    dn_expect(op, node >= 0, "tree %lld has no node %lld", (long long)tree, (long long)id);
    return node < 0 ? 0 : nodes->places[node];
}

// A tree's root is the first of its nodes.
static named_nodes name_nodes(builder *b, const int64_t *trees, const int64_t *ids) {
    dn_op *op = b->op;
    dn_arena *scratch = &op->g->arena;
    const dn_attribute *modes = dn_attr(op, "nodes_modes");
    dn_expect_count(op, "nodes_modes", modes ? modes->strings.count : 0, b->count);
    int64_t *names = dn_new(scratch, int64_t, 2 * (int64_t)b->count);
    for (ptrdiff_t i = 0; i < b->count && !dn_op_failed(op); i++)
        names[2 * i] = trees[i], names[2 * i + 1] = ids[i];
    named_nodes nodes = {dn_index_keys(scratch, names, b->count, 2, false),
                         dn_new(scratch, int32_t, b->count), dn_new(scratch, uint8_t, b->count)};
    dn_key_index by_tree = dn_index_keys(scratch, trees, b->count, 1, false);
    int branches = 0;
    for (int i = 0; modes && i < b->count && !dn_op_failed(op); i++) {
        nodes.modes[i] = (uint8_t)mode_named(op, modes->strings.items[i]);
        nodes.places[i] = nodes.modes[i] == LEAF ? ~i : branches++;
        dn_expect(op, dn_find_key(&nodes.by_name, names + 2 * (ptrdiff_t)i) == i,
                  "tree %lld has node %lld twice", (long long)trees[i], (long long)ids[i]);
        if (dn_find_key(&by_tree, trees + i) == i) (void)dn_push(scratch, &b->roots, nodes.places[i]);
    }
    make_room_for_branches(b, branches);
    return nodes;
}

// Exporters give a binary classifier's votes to one class, as the score of the second.
static int32_t only_class_of(const dn_forest *forest, dn_elements classes) {
    for (int i = 1; i < classes.count; i++)
        if (dn_real_at(classes, i) != dn_real_at(classes, 0)) return -1;
    return forest->target_count == 2 && classes.count ? dn_real_at(classes, 0) != 0 : -1;
}

static void read_named_votes(builder *b, const named_nodes *nodes) {
    static const char *const NAMES[][4] = {
        {"target_ids", "target_treeids", "target_nodeids", "target_weights"},
        {"class_ids", "class_treeids", "class_nodeids", "class_weights"}};
    dn_op *op = b->op;
    const char *const *names = NAMES[op->variant];
    dn_elements targets = dn_attr_elements(op, names[0]);
    const int64_t *trees = integers(op, names[1], targets.count),
                  *ids = integers(op, names[2], targets.count);
    int32_t *leaves = dn_op_new(op, int32_t, targets.count);
    for (int i = 0; i < targets.count && !dn_op_failed(op); i++)
        leaves[i] = ~place_of(op, nodes, trees[i], ids[i]);
    if (op->variant == CLASSIFIER) b->forest->only_class = only_class_of(b->forest, targets);
    read_votes(b, leaves, b->count, targets, dn_attr_numbers(op, names[3], targets.count));
}

static void read_named(builder *b) {
    dn_op *op = b->op;
    const int64_t *trees = integers(op, "nodes_treeids", b->count),
                  *no = integers(op, "nodes_falsenodeids", b->count),
                  *yes = integers(op, "nodes_truenodeids", b->count);
    named_nodes nodes = name_nodes(b, trees, integers(op, "nodes_nodeids", b->count));
    for (int i = 0; i < b->count && !dn_op_failed(op); i++)
        if (nodes.modes[i] != LEAF)
            set_branch(b, i, nodes.places[i], nodes.modes[i], place_of(op, &nodes, trees[i], no[i]),
                       place_of(op, &nodes, trees[i], yes[i]));
    read_named_votes(b, &nodes);
}

// ---- The forest

// Peels off the splits that nothing leads to. Any that are left lie on a cycle, where a walk would never end.
static void check_for_cycles(const builder *b) {
    int count = b->splits.count, queued = 0;
    int *parents = dn_op_new(b->op, int, count), *queue = dn_op_new(b->op, int, count);
    if (dn_op_failed(b->op)) return;
    for (int i = 0; i < 2 * count; i++)
        if (b->splits.items[i / 2].next[i % 2] >= 0) parents[b->splits.items[i / 2].next[i % 2]]++;
    for (int place = 0; place < count; place++)
        if (!parents[place]) queue[queued++] = place;
    for (int i = 0; i < 2 * queued; i++) {
        int32_t child = b->splits.items[queue[i / 2]].next[i % 2];
        if (child >= 0 && !--parents[child]) queue[queued++] = child;
    }
    dn_expect(b->op, queued == count, "the nodes form a cycle");
}

// After the roots, each split has a pair of nodes for its children. A child with two parents is in both
// pairs.
static void lay_out(const builder *b) {
    int roots = b->forest->tree_count = b->roots.count, count = roots + 2 * b->splits.count;
    dn_tree_node *nodes = b->forest->nodes = dn_new(b->arena, dn_tree_node, count);
    for (int i = 0; i < count && !dn_op_failed(b->op); i++) {
        int32_t place =
            i < roots ? b->roots.items[i] : b->splits.items[(i - roots) / 2].next[(i - roots) % 2];
        const split *s = place < 0 ? NULL : &b->splits.items[place];
        nodes[i] = s ? (dn_tree_node){{s->threshold}, s->column, (uint32_t)(roots + 2 * place)}
                     : (dn_tree_node){.first_vote = b->vote_starts[~place],
                                      .end_vote = b->vote_starts[~place + 1],
                                      .children = (uint32_t)i};
    }
}

static int read_aggregate(dn_op *op) {
    int64_t number = op->variant == ENSEMBLE ? dn_attr_int(op, "aggregate_function", DN_SUM_VOTES)
                     : dn_attr(op, "aggregate_function")
                         ? dn_attr_choice(op, "aggregate_function", "AVERAGE SUM MIN MAX")
                         : DN_SUM_VOTES;
    return dn_expect_between(op, "aggregate_function", dn_fixed(number), 0, DN_GREATEST_VOTE) ? (int)number
                                                                                              : 0;
}

// A leaf's feature means nothing, and some exporters make it negative.
static void read_features(builder *b) {
    dn_op *op = b->op;
    const dn_attribute *modes = op->variant == ENSEMBLE ? NULL : dn_attr(op, "nodes_modes");
    for (int i = 0; i < b->count; i++) {
        if (modes && i < modes->strings.count && mode_named(op, modes->strings.items[i]) == LEAF) continue;
        int32_t feature = index_at(op, b->features, i, MAX_FEATURES);
        b->forest->feature_count = DN_MAX(b->forest->feature_count, feature + 1);
    }
    b->column_numbers = dn_op_new(op, uint32_t, 2 * (int64_t)b->forest->feature_count);
    (void)dn_push(b->arena, &b->forest->columns, 0);
}

static const void *prepare_forest(dn_op *op, dn_arena *arena) {
    builder b = {op, arena, dn_new(arena, dn_forest, 1),
                 .features = dn_attr_elements(op, "nodes_featureids")};
    int64_t targets = op->variant == CLASSIFIER ? dn_attr_elements(op, "classlabels").count
                                                : dn_attr_int(op, "n_targets", 1);
    if (!b.forest ||
        !dn_expect_between(op, "the number of targets or classlabels", dn_fixed(targets), 1, MAX_TARGETS))
        return NULL;
    *b.forest = (dn_forest){
        .target_count = (int)targets, .aggregate = (dn_aggregate)read_aggregate(op), .only_class = -1};
    b.count = b.features.count;
    b.thresholds = dn_attr_numbers(op, op->variant == ENSEMBLE ? "nodes_splits" : "nodes_values", b.count);
    b.missing_is_true = dn_attr_elements(op, "nodes_missing_value_tracks_true");
    if (b.missing_is_true.count)
        dn_expect_count(op, b.missing_is_true.name, b.missing_is_true.count, b.count);
    read_features(&b);
    (op->variant == ENSEMBLE ? read_ensemble : read_named)(&b);
    dn_expect(op, b.roots.count, "it has no trees");
    check_for_cycles(&b);
    lay_out(&b);
    return b.forest;
}

// ---- The operators

static dn_value with_base_values(dn_op *op, const dn_forest *forest, dn_value scores) {
    dn_elements base = dn_attr_elements(op, "base_values");
    if (!base.count) return scores;
    if (forest->only_class >= 0 && base.count == 2)
        return dn_plus(scores, dn_real_at(base, forest->only_class));
    if (base.count > 1) dn_expect_count(op, base.name, base.count, forest->target_count);
    return dn_biased(scores, dn_vector_of(op, base));
}

static void tree_ensemble(dn_op *op) {
    const dn_forest *forest = op->node->prepared;
    dn_value x = dn_feature_rows(op);
    dn_expect(op, !dn_dim_less(dn_size(x, 1), dn_fixed(forest->feature_count)),
              "X has shape %s, but the trees read %d features", dn_shape_text(&x->shape).text,
              forest->feature_count);
    dn_value arguments[] = {x, dn_real(op->g, op->variant == ENSEMBLE ? x->type : DN_FLOAT32, 0)};
    const dn_value *results = dn_compute_on_host(op, (dn_host_work){dn_walk_forest, 1}, 2, arguments);
    if (!results) return;
    dn_value scores = with_base_values(op, forest, results[0]);
    if (op->variant != CLASSIFIER) {
        op->out[0] =
            dn_cast(dn_transformed(op, scores), op->variant == ENSEMBLE ? op->in[0]->type : DN_FLOAT32);
        return;
    }
    bool is_probability = !forest->has_negative_votes && dn_read_transform(op) != DN_LOGISTIC_TRANSFORM;
    dn_give_classes(op, forest->only_class < 0 ? scores : dn_both_classes(scores, is_probability), NULL);
}

DN_FAMILY(trees) = {
    {"ai.onnx.ml.TreeEnsemble", 5, 1, 1, tree_ensemble, ENSEMBLE, DN_STEPS_ON_HOST, dn_read_transform,
     prepare_forest},
    {"ai.onnx.ml.TreeEnsembleClassifier", 1, 1, 1, tree_ensemble, CLASSIFIER, DN_STEPS_ON_HOST,
     dn_read_transform, prepare_forest},
    {"ai.onnx.ml.TreeEnsembleRegressor", 1, 1, 1, tree_ensemble, REGRESSOR, DN_STEPS_ON_HOST,
     dn_read_transform, prepare_forest},
    {0},
};
