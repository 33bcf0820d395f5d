// Attention as one primitive, so that a kernel can skip hidden keys and never stores a score:
//
//     weights = modify_weights(softmax(modify_scores(q k^T), over the visible keys and the sink))
//     y = weights v
//
// Operators build it with dn_attend, and dn_match_attention finds it where a model spells it out.
#ifndef DN_GRAPH_ATTENTION_H
#define DN_GRAPH_ATTENTION_H

#include "graph/formulas.h"

// ---- Building. Members that do not apply are zero.

typedef struct dn_attention {
    // [batch, heads, tokens, size]. A key head may serve a group of query heads.
    dn_value queries, keys, values;

    // These act on the scores [batch, heads, queries, keys], in this order.
    double scale, soft_cap;
    dn_value bias; // added
    dn_value mask; // false hides a key
    dn_value (*modify_scores)(void *context, dn_value scores);

    // A query sees the keys from first_key up to, and without, end_key. That covers causality, a sliding
    // window and each sequence's length. Both are int32, and broadcast to [batch, heads, queries, 1].
    dn_value first_key, end_key;

    dn_value sinks; // one more score for each query, which takes its share of the weight and has no value
    dn_value (*modify_weights)(void *context, dn_value weights);
    void *context;

    // Set by dn_attend. They are computed, and stored, only if something reads them.
    dn_value scaled_scores, capped_scores, masked_scores, weights;
} dn_attention;

// Gives [batch, heads, queries, size], in float32 or wider. A query that sees no key gives zeros, and a NaN
// in a score gives NaN. Where the graph's back end has no kernel for it, the result is its decomposition.
dn_value dn_attend(dn_attention *attention);

// Replaces each softmax(f(q k^T)) v that the roots need by the primitive, if nothing else reads its scores.
// There may be maps after the softmax too, as in a quantised model.
bool dn_match_attention(dn_graph *graph, int count, const dn_value *roots);

// ---- The primitive

// Its first inputs are [batch..., M, D], [batch..., N, D] and [batch..., N, E], each float32 or a half. The
// rest are [batch..., M, N]. The result is float32 [batch..., M, E].
enum { DN_QUERIES, DN_KEYS, DN_VALUES };

#define DN_MAX_MODIFIER_STEPS 24

// One map. An argument of 0 is the score or weight, i + 1 is the result of step i, and ~i is input i.
typedef struct dn_modifier_step {
    dn_scalar_op op;
    dn_type type;
    int argument_count, arguments[3];
} dn_modifier_step;

// What is done to each score or weight. The last step gives the result.
typedef struct dn_modifier {
    int step_count;
    dn_modifier_step steps[DN_MAX_MODIFIER_STEPS];
} dn_modifier;

// What a query gives when its softmax is not defined.
typedef enum dn_undefined_rows {
    DN_GIVE_NAN,
    DN_ZERO_IF_HIDDEN, // if every score is minus infinity
    DN_ZERO_ALWAYS,    // after a NaN score too, as PyTorch's exports have it
} dn_undefined_rows;

typedef struct dn_attention_settings {
    dn_modifier scores, weights;
    int first_key, end_key, sinks; // which input each is, or 0
    dn_undefined_rows undefined_rows;
    DN_LIST(const dn_source *) sources;
} dn_attention_settings;

// ---- From the decomposition to the primitive

// The nodes of a decomposition that mark its stages.
typedef struct dn_attention_stages {
    dn_value products; // the matmul of the queries and the keys
    dn_value scores;   // follow from the products by maps
    dn_value softmax;  // of the scores
    dn_value weights;  // follow from the softmax by maps
    dn_value result;   // the matmul of the weights and the values
    dn_value first_key, end_key, sinks;
    dn_undefined_rows undefined_rows;
} dn_attention_stages;

// Whether each element of a node is its input's, with at most the type or the batch axes changed.
bool dn_passes_matrices(dn_value node);

// A value equal to the result, or NULL if no kernel can take it. `modifiers` gets the nodes of both
// modifiers, and may be NULL.
dn_value dn_compose_attention(const dn_attention_stages *stages, dn_node_list *modifiers);

#endif
