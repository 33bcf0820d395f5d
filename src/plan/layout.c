// Where each stored value lies.
#include "plan/planner.h"

// How many views and concats a value is followed through, in search of its final place.
enum { LOOKAHEAD = 12 };

// A smaller value stays in the cache, and gains nothing for its rounding.
enum { FEWEST_HALVES = 1 << 16 };

int dn_add_buffer(dn_planner *p, dn_buffer buffer) {
    return dn_push(&p->plan->arena, &p->plan->buffers, buffer) ? p->plan->buffers.count - 1 : 0;
}

dn_view dn_temporary(dn_planner *p, dn_type type, const dn_shape *shape, dn_order order) {
    int buffer = dn_add_buffer(p, (dn_buffer){.type = p->target->storage_type(type), .shape = *shape});
    return dn_view_dense(buffer, shape, order);
}

// As in mixed-precision training, only the factors of products are halves. Residual sums and the squares in a
// norm are where float16 overflows, and they stay float32.
static bool stays_half(const dn_planner *p, dn_value node) {
    dn_dim count = dn_shape_count(&node->shape);
    bool is_updated = node->kind == DN_SCATTER || node->kind == DN_UPDATE_SLICE || node->loop;
    return p->target->stores_halves && node->is_half_in_model && dn_note_of(p, node)->is_factor &&
           !is_updated && !p->plan->is_for_training &&
           (!dn_is_fixed(count) || dn_dim_now(count) >= FEWEST_HALVES);
}

static dn_view own_temporary(dn_planner *p, dn_value node, dn_order order) {
    dn_view view = dn_temporary(p, node->type, &node->shape, order);
    if (stays_half(p, node) && !dn_failed(p->error)) p->plan->buffers.items[view.buffer].type = DN_FLOAT16;
    return view;
}

void dn_set_view(dn_planner *p, dn_value node, const dn_view *view) {
    dn_view *copy = dn_arena_copy(&p->arena, view, 1, sizeof *view);
    if (copy) dn_note_of(p, node)->view = copy;
}

static int axis_of_parts(dn_value node) {
    return node->kind == DN_UPDATE_SLICE ? node->update.axis : node->concat.axis;
}

dn_view dn_part_of(const dn_view *whole, dn_value node, int input, dn_dim start) {
    if (node->kind == DN_SCATTER) return *whole;
    int axis = axis_of_parts(node);
    return dn_view_slice(whole, axis, start, node->inputs[input]->shape.dims[axis], 1);
}

dn_dim dn_next_start(dn_value node, int input, dn_dim start) {
    if (node->kind == DN_UPDATE_SLICE) return node->update.start;
    return node->kind == DN_CONCAT ? dn_dim_add(start, node->inputs[input]->shape.dims[node->concat.axis])
                                   : start;
}

bool dn_can_update_in_place(const dn_target *target, dn_type type, const dn_shape *shape, int axis) {
    if (target->storage_type(type) == type) return true;
    dn_dim row = dn_shape_product(shape, axis + 1, shape->rank);
    return target->store_unit && dn_is_fixed(row) &&
           dn_dim_now(row) * (int64_t)dn_type_size(type) % target->store_unit == 0;
}

// ---- Following a value to its final place

typedef struct search {
    int lookahead;
    bool writes_any_type; // the kernel need not write the type in which its target keeps values
} search;

static dn_view place(dn_planner *p, dn_value node, dn_order natural, search s);

static bool find_output(const dn_planner *p, dn_value node, dn_view *destination) {
    *destination = dn_view_dense(dn_note_of(p, node)->output, &node->shape, dn_row_major());
    if (node->kind == DN_UPDATE_SLICE)
        return dn_can_update_in_place(p->target, node->type, &node->shape, node->update.axis);
    return p->target->storage_type(node->type) == node->type;
}

// An update's rows are written after its base, so they go straight there only if the two do not overlap.
static bool may_be_written_first(dn_value whole, int input) {
    if (whole->kind == DN_CONCAT || input == 0) return true;
    return whole->kind == DN_UPDATE_SLICE &&
           dn_dim_same(whole->update.start, whole->inputs[0]->shape.dims[whole->update.axis]);
}

static bool find_part(dn_planner *p, dn_value node, const dn_view *natural, search s, dn_view *destination) {
    dn_value whole = dn_note_of(p, node)->consumer;
    int input = 0;
    dn_dim start = dn_fixed(0);
    for (; whole->inputs[input] != node; input++) start = dn_next_start(whole, input, start);
    if (!may_be_written_first(whole, input)) return false;
    dn_view found = place(p, whole, dn_view_order(natural), (search){s.lookahead});
    *destination = dn_part_of(&found, whole, input, start);
    const dn_buffer *buffer = dn_buffer_of(p->plan, &found);
    return s.writes_any_type || buffer->type == p->target->storage_type(node->type) ||
           dn_holds_halves(buffer);
}

// Whether something downstream has a place for the node, which would otherwise lie as `natural` does.
static bool find_destination(dn_planner *p, dn_value node, const dn_view *natural, search s,
                             dn_view *destination) {
    const dn_note *note = dn_note_of(p, node);
    if (note->output >= 0) return find_output(p, node, destination);
    // With a second reader, a kernel could come to read the buffer that it writes.
    dn_value next = note->consumer;
    if (note->use_count != 1 || next->loop != node->loop || s.lookahead-- == 0) return false;

    dn_view ahead, found;
    switch (next->kind) {
    case DN_RETYPE: return find_destination(p, next, natural, s, destination);
    case DN_PERMUTE:
        ahead = dn_view_permute(natural, next->permute.order);
        if (!find_destination(p, next, &ahead, s, &found)) return false;
        *destination = dn_view_unpermute(&found, next->permute.order);
        return true;
    case DN_RESHAPE:
        if (dn_view_reshape(natural, &next->shape, &ahead))
            return find_destination(p, next, &ahead, s, &found) &&
                   dn_view_reshape(&found, &node->shape, destination);
        ahead = dn_view_dense(0, &next->shape, dn_row_major());
        if (find_destination(p, next, &ahead, s, &found) &&
            dn_view_reshape(&found, &node->shape, destination))
            return true;
        *destination = own_temporary(p, node, dn_row_major());
        return true;
    case DN_SCATTER:
    case DN_UPDATE_SLICE:
    case DN_CONCAT: return find_part(p, node, natural, s, destination);
    default: return false;
    }
}

static dn_view place(dn_planner *p, dn_value node, dn_order natural, search s) {
    if (dn_note_of(p, node)->view) return *dn_note_of(p, node)->view;
    dn_view alone = dn_view_dense(0, &node->shape, natural), view;
    if (!find_destination(p, node, &alone, s, &view)) view = own_temporary(p, node, natural);
    dn_set_view(p, node, &view);
    return view;
}

dn_view dn_place(dn_planner *p, dn_value node, dn_order natural) {
    return place(p, node, natural, (search){LOOKAHEAD});
}

dn_view dn_place_map(dn_planner *p, dn_value node, dn_order natural) {
    return place(p, node, natural, (search){LOOKAHEAD, .writes_any_type = true});
}

bool dn_place_in_heads(dn_planner *p, dn_value node, const dn_shape *space, dn_view *view) {
    const dn_note *note = dn_note_of(p, node);
    dn_value heads = note->consumer;
    if (note->output >= 0 || note->use_count != 1 || heads->kind != DN_RESHAPE || heads->loop != node->loop ||
        heads->shape.rank < 2 || space->rank == DN_MAX_RANK)
        return false;
    dn_dim columns = space->dims[space->rank - 1], width = heads->shape.dims[heads->shape.rank - 1];
    if (!dn_is_fixed(columns) || !dn_is_fixed(width) || dn_dim_now(columns) % dn_dim_now(width)) return false;

    dn_shape cut = dn_shape_with(*space, space->rank - 1, dn_dim_div(columns, width));
    dn_shape_append(&cut, width);
    dn_view alone = dn_view_dense(0, &heads->shape, dn_row_major()), found, uncut;
    if (!find_destination(p, heads, &alone, (search){LOOKAHEAD}, &found) ||
        dn_view_reshape(&found, space, &uncut) || !dn_view_reshape(&found, &cut, view))
        return false;
    dn_set_view(p, heads, &found);
    return true;
}
