// Where each stored value lies.
#include "plan/planner.h"

// How many views and concats a value is followed through, in search of its final place.
enum { LOOKAHEAD = 12 };

int dn_add_buffer(dn_planner *p, dn_buffer buffer) {
    return dn_push(&p->plan->arena, &p->plan->buffers, buffer) ? p->plan->buffers.count - 1 : 0;
}

dn_view dn_temporary(dn_planner *p, dn_type type, const dn_shape *shape, dn_order order) {
    int buffer = dn_add_buffer(p, (dn_buffer){.type = p->target->storage_type(type), .shape = *shape});
    return dn_view_dense(buffer, shape, order);
}

void dn_set_view(dn_planner *p, dn_value node, const dn_view *view) {
    dn_view *copy = dn_arena_copy(&p->arena, view, 1, sizeof *view);
    if (copy) dn_note_of(p, node)->view = copy;
}

dn_view dn_part_of(const dn_view *whole, dn_value node, int input, dn_dim start) {
    if (node->kind == DN_SCATTER) return *whole;
    int axis = node->concat.axis;
    return dn_view_slice(whole, axis, start, node->inputs[input]->shape.dims[axis], 1);
}

static dn_view place(dn_planner *p, dn_value node, dn_order natural, int lookahead);

// Whether something downstream has a place for the node, which would otherwise lie as `natural` does.
static bool find_destination(dn_planner *p, dn_value node, const dn_view *natural, int lookahead,
                             dn_view *destination) {
    const dn_note *note = dn_note_of(p, node);
    if (note->output >= 0) {
        *destination =
            dn_view_dense(note->output, &p->plan->buffers.items[note->output].shape, dn_row_major());
        destination->shape = node->shape; // a cache's buffer has rows to spare

        return p->target->storage_type(node->type) == node->type;
    }
    // With a second reader, a kernel could come to read the buffer that it writes.
    dn_value next = note->consumer;
    if (note->use_count != 1 || next->loop != node->loop || lookahead-- == 0) return false;

    dn_view ahead, found;
    switch (next->kind) {
    case DN_PERMUTE:
        ahead = dn_view_permute(natural, next->permute.order);
        if (!find_destination(p, next, &ahead, lookahead, &found)) return false;
        *destination = dn_view_unpermute(&found, next->permute.order);
        return true;
    case DN_RESHAPE:
        if (dn_view_reshape(natural, &next->shape, &ahead))
            return find_destination(p, next, &ahead, lookahead, &found) &&
                   dn_view_reshape(&found, &node->shape, destination);
        ahead = dn_view_dense(0, &next->shape, dn_row_major());
        if (find_destination(p, next, &ahead, lookahead, &found) &&
            dn_view_reshape(&found, &node->shape, destination))
            return true;
        *destination = dn_temporary(p, node->type, &node->shape, dn_row_major());
        return true;
    case DN_SCATTER:
    case DN_CONCAT: {
        if (next->kind == DN_SCATTER && next->inputs[0] != node) return false;
        int input = 0;
        dn_dim start = dn_fixed(0);
        for (; next->inputs[input] != node; input++)
            start = dn_dim_add(start, next->inputs[input]->shape.dims[next->concat.axis]);
        found = place(p, next, dn_view_order(natural), lookahead);
        *destination = dn_part_of(&found, next, input, start);
        return true;
    }
    default: return false;
    }
}

static dn_view place(dn_planner *p, dn_value node, dn_order natural, int lookahead) {
    if (dn_note_of(p, node)->view) return *dn_note_of(p, node)->view;
    dn_view alone = dn_view_dense(0, &node->shape, natural), view;
    if (!find_destination(p, node, &alone, lookahead, &view))
        view = dn_temporary(p, node->type, &node->shape, natural);
    dn_set_view(p, node, &view);
    return view;
}

dn_view dn_place(dn_planner *p, dn_value node, dn_order natural) {
    return place(p, node, natural, LOOKAHEAD);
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
    if (!find_destination(p, heads, &alone, LOOKAHEAD, &found) || dn_view_reshape(&found, space, &uncut) ||
        !dn_view_reshape(&found, &cut, view))
        return false;
    dn_set_view(p, heads, &found);
    return true;
}
