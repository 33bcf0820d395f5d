// What a segment takes from the environment, and checking that it is still so.
#include "ops/lowering.h"

dn_tensor *dn_feed_tensor(const dn_feed *feed, dn_tensor *const *environment) {
    dn_tensor *held = environment[feed->slot];
    return feed->item < 0 ? held : dn_sequence_items(held)[feed->item];
}

// `hint` is where the feed probably is.
static const dn_feed *find_feed(const dn_segment *segment, const dn_feed *like, int hint) {
    for (int i = 0; i < segment->feeds.count; i++) {
        const dn_feed *feed = &segment->feeds.items[(hint + i) % segment->feeds.count];
        if (feed->slot == like->slot && (like->is_placed ? feed->is_placed : feed->item == like->item))
            return feed;
    }
    return NULL;
}

static dn_axes varying_axes(const dn_segment *segment, const dn_feed *feed, const dn_tensor *tensor) {
    dn_axes axes = 0;
    for (const dn_segment *older = segment->older; older; older = older->older) {
        const dn_feed *seen = find_feed(older, feed, segment->feeds.count);
        for (int i = 0, zeros = 0; seen && seen->shape.rank == tensor->rank && i < tensor->rank; i++) {
            // An empty past has a 0 for its length, and may have another for a head size that was not known.
            bool was_unknown = dn_dim_is(seen->shape.dims[i], 0) && zeros++;
            if (!dn_dim_is(seen->shape.dims[i], tensor->dims[i]) && !was_unknown) axes |= dn_axis_bit(i);
        }
    }
    return axes;
}

// Sizes that are equal now are taken to be one size, as they nearly always are. If not, it costs a plan.
static dn_dim symbol_for(dn_lowering *l, int64_t size) {
    for (int i = 0; i < l->symbols.count; i++)
        if (dn_dim_now(l->symbols.items[i]) == size) return l->symbols.items[i];
    dn_dim symbol = dn_symbol(&l->segment->dims, size);
    (void)dn_push(&l->g->arena, &l->symbols, symbol);
    return symbol;
}

static int cache_axis_of(const dn_tensor *tensor) {
    return tensor->cache.buffer ? tensor->cache.axis : -1;
}

static dn_value input_for(dn_graph *g, int index, const dn_feed *feed) {
    int axis = feed->cache_axis;
    if (axis < 0) return dn_input(g, index, feed->type, feed->shape);
    dn_dim length = feed->shape.dims[axis];
    dn_value buffer =
        dn_input(g, index, feed->type, dn_shape_with(feed->shape, axis, dn_dim_capacity(length)));
    return dn_narrow(buffer, axis, dn_fixed(0), length);
}

static dn_value add_feed(dn_lowering *l, dn_feed feed) {
    dn_segment *segment = l->segment;
    feed.cache_axis = -1;
    const dn_tensor *tensor = dn_feed_tensor(&feed, l->environment);
    if (tensor) {
        feed.type = tensor->type;
        feed.cache_axis = cache_axis_of(tensor);
        feed.shape = dn_shape_of_sizes(tensor->rank, tensor->dims);
        dn_axes varying = dn_has_items(tensor->type) ? 0 : varying_axes(segment, &feed, tensor);
        for (int i = 0; i < tensor->rank; i++) // a 0 stays fixed, for varying_axes to find
            if (dn_has_axis(varying, i) && tensor->dims[i])
                feed.shape.dims[i] = symbol_for(l, tensor->dims[i]);
    }
    if (!dn_push(&segment->arena, &segment->feeds, feed)) return &l->g->poison;
    if (!tensor) return NULL;
    if (tensor->type == DN_NOTHING) return dn_items(l->g, DN_NOTHING, 0, NULL);
    if (!dn_has_items(tensor->type)) return input_for(l->g, segment->feeds.count - 1, &feed);

    dn_value *items = dn_new(&l->g->arena, dn_value, (int64_t)tensor->count);
    for (int i = 0; items && i < (int)tensor->count; i++) items[i] = add_feed(l, (dn_feed){feed.slot, i});
    return dn_items(l->g, tensor->type, (int)tensor->count, items);
}

dn_value dn_feed_value(dn_lowering *l, int slot) {
    return add_feed(l, (dn_feed){slot, -1});
}

// ---- Held sequences. The body of a Loop would need a plan for each length of a list that it appends to, and
// for each item that it reads. So there a sequence stays in the environment, with a symbol for its length.

dn_value dn_feed_or_hold(dn_lowering *l, int slot) {
    dn_segment *segment = l->segment;
    const dn_tensor *tensor = l->environment[slot];
    if (!tensor || tensor->type != DN_SEQUENCE || segment->start.graph == l->catalog->model->graph)
        return dn_feed_value(l, slot);
    dn_feed feed = {slot, -1, DN_SEQUENCE, DN_SHAPE(dn_symbol(&segment->dims, tensor->dims[0])),
                    .cache_axis = -1};
    if (!dn_push(&segment->arena, &segment->feeds, feed)) return &l->g->poison;
    return dn_add_node(
        l->g, &(dn_node){DN_ITEMS, DN_SEQUENCE, DN_SHAPE(dn_fixed(0)), .items = {segment->feeds.count}});
}

static const dn_feed *held_feed(const dn_lowering *l, dn_value sequence) {
    return &l->segment->feeds.items[sequence->items.held - 1];
}

dn_dim dn_held_length(const dn_lowering *l, dn_value sequence) {
    return dn_is_held(sequence) ? held_feed(l, sequence)->shape.dims[0] : dn_fixed(0);
}

dn_value dn_held_item(dn_lowering *l, dn_value sequence, dn_dim place) {
    return add_feed(l, (dn_feed){held_feed(l, sequence)->slot, (int)dn_dim_now(place), .is_placed = true,
                                 .place = place});
}

dn_value dn_spell_out(dn_lowering *l, dn_value sequence) {
    if (!dn_is_held(sequence)) return sequence;
    int held = (int)dn_dim_pin(dn_held_length(l, sequence)), count = held + sequence->input_count;
    dn_value *items = dn_new(&l->g->arena, dn_value, count);
    for (int i = 0; items && i < count; i++)
        items[i] =
            i < held ? add_feed(l, (dn_feed){held_feed(l, sequence)->slot, i}) : sequence->inputs[i - held];
    return items ? dn_items(l->g, DN_SEQUENCE, count, items) : &l->g->poison;
}

// ---- Checking

static int64_t sum_of_run(const dn_tensor *tensor, size_t run, size_t count) {
    uint64_t sum = 0;
    for (size_t length = tensor->count / count, i = run * length; i < (run + 1) * length; i++)
        sum += (uint64_t)dn_read_element(tensor->type, tensor->data, i).integer;
    return (int64_t)sum;
}

const dn_dim *dn_feed_sums(dn_lowering *l, dn_value input, size_t count) {
    dn_segment *segment = l->segment;
    dn_feed *feed = &segment->feeds.items[input->input.index];
    for (const dn_reading *known = feed->readings; known; known = known->next)
        if (known->count == count) return known->sums;
    dn_tensor *tensor = dn_tensor_storage(dn_feed_tensor(feed, l->environment));
    if (!dn_tensor_require_on_host(tensor, l->g->error)) return NULL;
    dn_reading *reading = dn_new(&segment->arena, dn_reading, 1);
    dn_dim *sums = dn_new(&segment->arena, dn_dim, (int64_t)count);
    if (!reading || !sums) return NULL;
    for (size_t i = 0; i < count; i++) sums[i] = dn_symbol(&segment->dims, sum_of_run(tensor, i, count));
    *reading = (dn_reading){feed->readings, count, sums};
    feed->readings = reading;
    return sums;
}

static bool has_form(const dn_feed *feed, const dn_tensor *tensor) {
    if (!tensor) return feed->type == DN_UNDEFINED;
    if (tensor->type != feed->type || tensor->rank != feed->shape.rank ||
        cache_axis_of(tensor) != feed->cache_axis)
        return false;
    for (int i = 0; i < tensor->rank; i++) {
        dn_symbol_set(feed->shape.dims[i], tensor->dims[i]);
        if (dn_dim_now(feed->shape.dims[i]) != tensor->dims[i]) return false;
    }
    return true;
}

// False if the sequence is too short, which a guard would say only later.
static bool find_item(dn_segment *segment, dn_feed *feed, dn_tensor *const *environment) {
    if (feed->is_placed) dn_dims_evaluate(&segment->dims);
    int64_t item = feed->is_placed ? dn_dim_now(feed->place) : feed->item;
    if (item < 0 || item >= environment[feed->slot]->dims[0]) return false;
    feed->item = (int)item;
    return true;
}

// A reading's count was pinned, so if it no longer suits the tensor, a guard fails.
static bool take_readings(const dn_feed *feed, dn_tensor *fed, dn_error *error) {
    dn_tensor *tensor = dn_tensor_storage(fed);
    if (feed->readings && !dn_tensor_require_on_host(tensor, error)) return false;
    for (const dn_reading *r = feed->readings; r; r = r->next)
        for (size_t i = 0; i < r->count; i++) dn_symbol_set(r->sums[i], sum_of_run(tensor, i, r->count));
    return true;
}

// A sequence's feed comes before its items', and so does any feed whose elements place one.
bool dn_segment_fits(dn_segment *segment, dn_tensor *const *environment, dn_error *error) {
    dn_feed *feeds = segment->feeds.items;
    for (int f = 0; f < segment->feeds.count; f++)
        if (feeds[f].item < 0 && !has_form(&feeds[f], environment[feeds[f].slot])) return false;
    for (int f = 0; f < segment->feeds.count; f++) {
        dn_feed *feed = &feeds[f];
        if (feed->item >= 0 &&
            !(find_item(segment, feed, environment) && has_form(feed, dn_feed_tensor(feed, environment))))
            return false;
        if (!take_readings(feed, dn_feed_tensor(feed, environment), error)) return false;
    }
    // Another feed may have set a shared symbol since.
    for (int f = 0; f < segment->feeds.count; f++)
        for (int i = 0; i < feeds[f].shape.rank; i++)
            if (dn_dim_now(feeds[f].shape.dims[i]) != dn_feed_tensor(&feeds[f], environment)->dims[i])
                return false;
    return dn_dims_hold(&segment->dims);
}
