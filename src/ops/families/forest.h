// Decision trees in the form that is walked. trees.c reads them from a node's attributes.
//
// Every test is "key > threshold". A number's key is an integer that keeps its order, so "<" is "<=" of the
// key before, and "=" is two tests. A feature has up to two columns of keys, with NaN lowest in one and
// highest in the other, and a test picks the column that sends NaN its way. So a step has no branch.
#ifndef DN_OPS_FAMILIES_FOREST_H
#define DN_OPS_FAMILIES_FOREST_H

#include "ops/host_step.h"

// In the order of TreeEnsemble's numbers.
typedef enum dn_aggregate { DN_AVERAGE_VOTES, DN_SUM_VOTES, DN_LEAST_VOTE, DN_GREATEST_VOTE } dn_aggregate;

typedef struct dn_vote {
    double weight;
    int32_t target;
} dn_vote;

// A leaf reads column 0, whose key is the lowest of all, and is its own first child. So it stays.
typedef struct dn_tree_node {
    union {
        int64_t threshold;
        struct {
            int32_t first_vote, end_vote;
        };
    };
    uint32_t column;
    uint32_t children; // the first of two neighbours; the second is for a key above the threshold
} dn_tree_node;

typedef struct dn_forest {
    int tree_count, target_count, feature_count;
    dn_aggregate aggregate;
    dn_tree_node *nodes; // the roots come first
    DN_LIST(dn_vote) votes;
    DN_LIST(int32_t) columns; // each is twice its feature, plus one if NaN is highest there
    bool has_negative_votes;
    int32_t only_class; // that has votes, of two; they are then for target 0. Otherwise -1.
} dn_forest;

// For NaN it is just above the lowest integer, or the highest.
int64_t dn_ordered_key(double number, bool is_nan_highest);

// From features [rows, count], in float32 or float64, to scores [rows, targets] in the type of the second
// argument. The forest is the node's `prepared`.
void dn_walk_forest(dn_host_step *step);

#endif
