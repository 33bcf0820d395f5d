// KV caches, which grow in place.
//
// `present = concat(past, rows)` becomes an update of a buffer with room to spare, and the caller gets a view
// of its start. The plan is right for any past. Where the past is the newest view of a buffer that is large
// enough, that buffer is donated, and only the rows are written. Older views never see the change.
#include "session/session.h"

enum {
    MAX_ROW_BYTES = 1 << 20, // since the first buffer has room for 32 rows
    MAX_STRETCHES = 4096,    // the host copies a view out one stretch at a time
};

// Whether a concat starts with all of a feed whose length is likely to grow.
static bool extends_feed(const dn_segment *segment, dn_value concat) {
    int axis = concat->concat.axis;
    dn_value past = concat->inputs[0], input = past->kind == DN_SLICE ? past->inputs[0] : past;
    if (input->kind != DN_INPUT) return false;
    const dn_feed *feed = &segment->feeds.items[input->input.index];
    dn_dim length = feed->shape.dims[axis];
    bool is_second_token = dn_dim_is(length, 1) && axis > 0 && axis == dn_rank(concat) - 2;
    bool grows = feed->cache_axis == axis || !dn_is_fixed(length) || is_second_token;
    bool is_whole =
        past == input || (past->slice.axis == axis && feed->cache_axis == axis && past->slice.step == 1 &&
                          dn_dim_is(past->slice.start, 0) && dn_dim_same(length, past->shape.dims[axis]));
    return grows && is_whole;
}

static bool exceeds(dn_dim count, int64_t most) {
    return dn_dim_less(dn_fixed(most), count);
}

static bool is_modest(const dn_target *target, dn_type type, const dn_shape *buffer, int axis) {
    int64_t size = (int64_t)dn_type_size(type);
    dn_shape row = dn_shape_with(*buffer, axis, dn_fixed(1));
    return !exceeds(dn_shape_count(&row), MAX_ROW_BYTES / size) &&
           !exceeds(dn_shape_count(buffer), target->binding_bytes / size) &&
           !exceeds(dn_shape_product(buffer, 0, axis), MAX_STRETCHES);
}

static bool is_given_once(const dn_node_list *outputs, dn_value node) {
    int count = 0;
    for (int i = 0; i < outputs->count; i++) count += outputs->items[i] == node;
    return count == 1;
}

// The buffer that is to hold a concat, or NULL.
static dn_value as_update(const dn_target *target, dn_value concat) {
    int axis = concat->concat.axis;
    dn_shape buffer = dn_shape_with(concat->shape, axis, dn_dim_capacity(dn_size(concat, axis)));
    if (!dn_can_update_in_place(target, concat->type, &buffer, axis) ||
        !is_modest(target, concat->type, &buffer, axis))
        return NULL;
    dn_value past = concat->inputs[0], rows = dn_concat(concat->input_count - 1, concat->inputs + 1, axis);
    return dn_update_slice(past, rows, axis, dn_size(past, axis), buffer.dims[axis]);
}

void dn_grow_caches_in_place(dn_executable *executable, const dn_target *target, dn_node_list *outputs) {
    dn_segment *segment = &executable->segment;
    for (int i = 0; i < outputs->count && !dn_failed(segment->arena.error); i++) {
        dn_value present = outputs->items[i];
        if (present->kind != DN_CONCAT || !extends_feed(segment, present) || !is_given_once(outputs, present))
            continue;
        dn_kv_cache cache = {i, present->concat.axis, dn_size(present, present->concat.axis)};
        present->graph->source = present->source;
        dn_value buffer = as_update(target, present);
        if (!buffer || !dn_push(&segment->arena, &executable->caches, cache)) continue;
        dn_replace(present, dn_narrow(buffer, cache.axis, dn_fixed(0), cache.length));
        outputs->items[i] = buffer;
    }
}

void dn_view_caches(const dn_executable *executable, dn_error *error) {
    for (int i = 0; i < executable->caches.count && !dn_failed(error); i++) {
        const dn_kv_cache *cache = &executable->caches.items[i];
        dn_tensor **value = &executable->values[executable->partitioning.results[cache->output]],
                  *buffer = *value;
        *value = dn_tensor_new_cache_view((struct dn_cache_view){buffer, cache->axis, true},
                                          dn_dim_now(cache->length), error);
        dn_tensor_release(buffer);
    }
}
