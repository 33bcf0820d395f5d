// A segment is a run of one graph's nodes that can be lowered without running anything. Most models are a
// single segment. One ends where a size or a branch depends on what kernels compute; the next takes those
// results as inputs, which the host can read.
//
// Between segments, values lie in an environment: an array with a tensor or NULL for each slot of the model,
// and after those a few more.
#ifndef DN_OPS_SEGMENT_H
#define DN_OPS_SEGMENT_H

#include "ops/host_step.h"
#include "ops/table.h"

// The extra slots, counted from the model's last: a node's checkpoints, and the key for random operators.
enum { DN_MAX_CHECKPOINTS = 12, DN_RANDOM_SLOT = DN_MAX_CHECKPOINTS, DN_EXTRA_SLOTS };

typedef struct dn_position {
    const dn_onnx_graph *graph;
    int node;
    enum dn_phase {
        DN_BEFORE_NODE,
        DN_AT_SUBGRAPH,   // the node is an If or a Loop whose subgraph the session must now run
        DN_AFTER_SUBGRAPH // it has, and the results are in the node's output slots
    } phase;
} dn_position;

typedef enum dn_fetch { DN_FETCH_ALL, DN_FETCH_NOTHING, DN_FETCH_LAST_ROW, DN_FETCH_STREAM } dn_fetch;

// What a run is asked for. Zero is every output, as a dense tensor. js/wasm/request.ts writes one.
typedef struct dn_request {
    // A dn_fetch for each output of the model, or NULL. DN_FETCH_LAST_ROW lets an output have only the last
    // position along its second axis from the end.
    const uint8_t *fetches;
    bool takes_cache_views; // as outputs; see base/tensor.h
    bool donates_inputs;    // the run takes over the caller's references to those on the host
} dn_request;

// What the host reads of a feed: a symbol for the sum of each of `count` equal runs of its elements.
typedef struct dn_reading {
    struct dn_reading *next;
    size_t count;
    dn_dim *sums;
} dn_reading;

// Something that a segment takes from the environment. Feed i is input i of its graph.
typedef struct dn_feed {
    int slot;
    int item;             // of the sequence in that slot, or -1
    dn_type type;         // DN_UNDEFINED if the slot must be empty
    dn_shape shape;       // constants and bare symbols
    dn_reading *readings; // a list
    int cache_axis;       // of a KV cache view, whose buffer is then the graph's input; else -1
    bool is_placed;       // `item` is the present value of `place`
    dn_dim place;
} dn_feed;

// Something that it leaves there. Each part is output i of its plan, or for ~i, feed i.
typedef struct dn_yield {
    int slot;
    dn_type type; // a tensor has one part, a sequence one for each item
    DN_LIST(int) parts;
    int held; // if not 0, the items of feed held - 1 come before the parts
} dn_yield;

// A host step that follows a segment, on the arguments that this leaves in a slot.
typedef struct dn_step_order {
    const dn_onnx_node *node; // NULL if there is none
    const dn_source *source;
    dn_host_work work;
    int slot;
} dn_step_order;

typedef struct dn_segment {
    dn_arena arena;
    dn_dims dims;
    dn_position start, next;
    uint64_t overridden; // the defaults with these bits are inputs, not constants
    dn_request request;
    DN_LIST(dn_feed) feeds;
    DN_LIST(dn_yield) yields;
    dn_step_order step;
    bool needs_dense_outputs; // the host reads some of them itself, so none may be a KV cache view
    dn_slots finished;        // slots that nothing reads afterwards
    struct dn_segment *older; // others that start at the same node
} dn_segment;

// Builds the graph of a segment whose arena, start, `overridden`, `request` and `older` are set. A size is a
// constant until an older segment has seen it differ.
bool dn_lower_segment(dn_segment *segment, const dn_catalog *catalog, dn_tensor *const *environment,
                      dn_graph *graph, dn_node_list *outputs);

// Sets the segment's symbols from the environment, and tells whether its plan stands for them. Like
// lowering, it stops with DN_PENDING at elements that are on a GPU.
bool dn_segment_fits(dn_segment *segment, dn_tensor *const *environment, dn_error *error);

dn_tensor *dn_feed_tensor(const dn_feed *feed, dn_tensor *const *environment);

#endif
