// The state of lowering one segment.
#ifndef DN_OPS_LOWERING_H
#define DN_OPS_LOWERING_H

#include "ops/segment.h"

typedef struct dn_lowering {
    dn_segment *segment;
    const dn_catalog *catalog;
    dn_tensor *const *environment;
    dn_graph *g;
    dn_value *values;        // by slot
    int *last_uses;          // by slot, if some outputs are not fetched; see dn_slot
    DN_LIST(dn_dim) symbols; // of the feeds' shapes

    bool at_start;        // the node is the segment's first, so all its inputs are feeds or constants
    int inline_depth;     // of subgraphs being lowered in place
    int checkpoint_count; // asked for by the first node so far
    int random_count;

    // A failure with one of these set only ends the segment before the node.
    enum dn_pause { DN_NO_PAUSE, DN_PAUSE_FOR_VALUE, DN_PAUSE_FOR_SUBGRAPH } pause;
    dn_value checkpoint; // to compute first, if any
} dn_lowering;

void dn_pause(dn_lowering *l, enum dn_pause reason);

// A constant, a feed, or the result of a node that has been lowered.
dn_value dn_slot_value(dn_lowering *l, int slot);

// ---- feeds.c

// What the environment holds in a slot, or NULL.
dn_value dn_feed_value(dn_lowering *l, int slot);

// The same, but that in a subgraph a sequence is held: it has no values for the items that it came with. Only
// operators with DN_TAKES_HELD meet one, and for the rest it is spelled out.
dn_value dn_feed_or_hold(dn_lowering *l, int slot);
static inline bool dn_is_held(dn_value x) {
    return x && x->kind == DN_ITEMS && x->items.held;
}
dn_dim dn_held_length(const dn_lowering *l, dn_value sequence);         // 0 for any other sequence
dn_value dn_held_item(dn_lowering *l, dn_value sequence, dn_dim place); // which must be among those held
dn_value dn_spell_out(dn_lowering *l, dn_value x);                      // x itself if it is not held

// The symbols of a dn_reading of an input. A run of one real gives the bits of a double.
const dn_dim *dn_feed_sums(dn_lowering *l, dn_value input, size_t count);

#endif
