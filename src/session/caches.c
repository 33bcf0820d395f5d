// A decoder's caches, which grow in place.
//
// The plan for `present = concat(past, rows)` writes into a store with rows to spare, and starts by copying
// the past there. That is right for any past. Where the past is the newest prefix of a store that is large
// enough, the run writes into that same store and leaves the copy out. Older prefixes never see the change.
#include "session/session.h"

enum {
    MOST_ELEMENTS = 1 << 25, // of a store: what every GPU can bind
    MOST_MATRICES = 4096,    // the host copies a prefix out one matrix at a time
};

// The feed that the node adds rows to, or -1.
static int past_of(const dn_segment *segment, dn_value node) {
    int axis = node->shape.rank - 2;
    if (node->kind != DN_CONCAT || node->type != DN_FLOAT32 || axis < 1 || node->concat.axis != axis)
        return -1;
    dn_value past = node->inputs[0], input = past->kind == DN_SLICE ? past->inputs[0] : past;
    if (input->kind != DN_INPUT || input->input.index >= segment->feeds.count) return -1;

    const dn_feed *feed = &segment->feeds.items[input->input.index];
    dn_dim rows = feed->shape.dims[axis];
    bool grows = feed->is_prefix || !dn_is_fixed(rows) || dn_dim_is(rows, 1);
    bool is_whole =
        past == input || (past->slice.axis == axis && past->slice.step == 1 &&
                          dn_dim_is(past->slice.start, 0) && dn_dim_same(rows, past->shape.dims[axis]));
    return grows && is_whole ? input->input.index : -1;
}

static bool is_modest(const dn_shape *store) {
    return !dn_dim_less(dn_fixed(MOST_ELEMENTS), dn_shape_count(store)) &&
           !dn_dim_less(dn_fixed(MOST_MATRICES), dn_shape_product(store, 0, store->rank - 2));
}

static bool is_given_once(const dn_share *share, int output) {
    for (int i = 0; i < share->outputs.count; i++)
        if (i != output && share->outputs.items[i] == share->outputs.items[output]) return false;
    return share->results.items[output] >= 0;
}

void dn_find_caches(dn_part *part, dn_segment *segment, const dn_share *share) {
    part->stores = dn_new(&segment->arena, dn_tensor *, share->outputs.count);
    for (int i = 0; i < share->outputs.count; i++) {
        dn_value node = share->outputs.items[i];
        int feed = past_of(segment, node), axis = node->shape.rank - 2;
        if (feed < 0 || !is_given_once(share, i)) continue;
        dn_dim rows = node->shape.dims[axis];
        dn_shape store = dn_shape_with(node->shape, axis, dn_dim_room(rows));
        if (is_modest(&store) && dn_push(&segment->arena, &part->caches, (dn_cache){feed, i, rows}))
            node->concat.capacity = store.dims[axis];
    }
}

void dn_drop_caches(dn_part *part, const dn_share *share) {
    while (part->caches.count)
        share->outputs.items[part->caches.items[--part->caches.count].output]->concat.capacity = dn_fixed(0);
}

static bool is_input(const dn_plan *plan, const dn_view *view, int index) {
    const dn_buffer *buffer = dn_buffer_of(plan, view);
    return buffer->kind == DN_BUFFER_INPUT && buffer->index == index;
}

static bool reads_input(const dn_plan *plan, const dn_kernel *kernel, int index) {
    bool reads = false;
    for (int i = 0; i < kernel->operands.count; i++)
        reads |= is_input(plan, &kernel->operands.items[i], index);
    for (int i = 0; i < kernel->input_count; i++) reads |= is_input(plan, &kernel->inputs[i], index);
    return reads;
}

// No kernel may read the buffer that it writes, so only the copy may go from the past to the present.
void dn_check_caches(dn_part *part) {
    const dn_plan *plan = &part->plan;
    for (int i = 0; i < part->caches.count; i++) {
        dn_cache *cache = &part->caches.items[i];
        dn_kernel *copy = NULL;
        int count = 0;
        for (int k = 0; k < plan->kernels.count; k++) {
            dn_kernel *kernel = plan->kernels.items[k];
            if (kernel->output.buffer != cache->output || !reads_input(plan, kernel, cache->feed)) continue;
            copy = kernel;
            count++;
        }
        cache->can_share = count == 1 && dn_dim_is(copy->output.offset, 0);
        if (cache->can_share) copy->copies_past = true;
    }
}

static bool is_fed_once(const dn_stage *stage, int feed) {
    for (int i = 0; i < stage->segment.feeds.count; i++)
        if (i != feed && stage->values[i] == stage->values[feed]) return false;
    return true;
}

void dn_claim_stores(const dn_session *session, const dn_stage *stage, const dn_part *part) {
    part->program->stores = part->stores;
    for (int i = 0; i < part->caches.count; i++) {
        const dn_cache *cache = &part->caches.items[i];
        dn_tensor *past = dn_feed_tensor(&stage->segment.feeds.items[cache->feed], session->environment);
        int axis = past->rank - 2;
        // A store that has been read back from a GPU is in two places, and only one would be written.
        bool appends = cache->can_share && past->may_append && !(session->gpu && past->store->data) &&
                       dn_dim_now(cache->rows) <= past->store->dims[axis] && is_fed_once(stage, cache->feed);
        part->stores[cache->output] = appends ? past->store : NULL;
        if (appends) past->may_append = false;
    }
}

bool dn_wrap_stores(const dn_part *part, dn_tensor **outputs, dn_error *error) {
    for (int i = 0; i < part->caches.count && !dn_failed(error); i++) {
        const dn_cache *cache = &part->caches.items[i];
        dn_tensor *store = outputs[cache->output];
        outputs[cache->output] = dn_tensor_new_prefix(store, dn_dim_now(cache->rows), true, error);
        dn_tensor_release(store);
    }
    return !dn_failed(error);
}
