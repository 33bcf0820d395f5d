// Groups nodes into kernels, from the outputs backward: a node joins its consumers if they all lie in one
// group that can take it. Axes of size 1 are ignored throughout, so squeezing never splits a kernel.
#include "plan/planner.h"

static bool is_heavy(dn_value node) {
    return node->kind == DN_MATMUL || node->kind == DN_CONV || node->kind == DN_POOL;
}

static bool is_computed(dn_value node) {
    return node->kind == DN_MAP || node->kind == DN_REDUCE || node->kind == DN_GATHER || is_heavy(node);
}

static bool takes_memory(dn_value node) {
    node = dn_under_views(node);
    return node->kind != DN_SCALAR && node->kind != DN_IOTA;
}

// The axes of a shape along which a reduce or an expand acts.
typedef struct rows {
    dn_value widest;
    dn_axes axes;
} rows;

static rows rows_of(dn_value node) {
    if (node->kind == DN_REDUCE) return (rows){node->inputs[0], node->reduce.axes};
    return (rows){node, dn_shape_unit_axes(&node->inputs[0]->shape) & ~dn_shape_unit_axes(&node->shape)};
}

static dn_axes without_unit_axes(rows r) {
    dn_axes units = dn_shape_unit_axes(&r.widest->shape), axes = 0;
    for (int axis = r.widest->shape.rank - 1; axis >= 0; axis--)
        if (!dn_has_axis(units, axis)) axes = axes << 1 | dn_has_axis(r.axes, axis);
    return axes;
}

static bool same_rows(rows a, rows b) {
    dn_shape first = dn_shape_without(a.widest->shape, dn_shape_unit_axes(&a.widest->shape));
    dn_shape second = dn_shape_without(b.widest->shape, dn_shape_unit_axes(&b.widest->shape));
    return without_unit_axes(a) == without_unit_axes(b) && dn_shapes_match(&first, &second);
}

static bool fits_rows(const dn_group *group, dn_value node) {
    if (group->anchor) return false;
    return !group->reduced || same_rows(rows_of(node), (rows){group->widest, group->reduced});
}

static bool is_first_check(const dn_group *group, dn_value node) {
    return node->kind == DN_GATHER && node->gather.checked && !group->checks;
}

static bool has_room(const dn_planner *p, const dn_group *group, dn_value node) {
    bool reads_memory = node->kind == DN_GATHER || is_heavy(node);
    int operands = group->operand_count - takes_memory(node) + is_first_check(group, node);
    for (int i = 0; i < node->input_count; i++) {
        dn_value input = node->inputs[i];
        operands += reads_memory || (takes_memory(input) && dn_note_of(p, input)->wanted_by != group);
    }
    return operands <= DN_MAX_OPERANDS && group->instruction_count + node->input_count <= DN_MAX_INSTRUCTIONS;
}

static bool can_join(const dn_planner *p, const dn_group *group, dn_value node) {
    if (node->loop != group->root->loop) return false;
    if (dn_is_view(node) && !takes_memory(node)) return false;
    if (!has_room(p, group, node)) return false;
    if (is_heavy(node)) return !group->anchor && !group->reduced;
    if (node->kind == DN_REDUCE) return fits_rows(group, node);
    if (node->kind == DN_EXPAND) {
        dn_value reduction = dn_note_of(p, node->inputs[0])->reduction;
        return reduction && same_rows(rows_of(node), rows_of(reduction)) && fits_rows(group, node);
    }
    return is_computed(node) || dn_is_relabeling(node);
}

static void store_inputs(dn_planner *p, dn_value node) {
    for (int i = 0; i < node->input_count; i++) dn_note_of(p, node->inputs[i])->must_store = true;
}

static void join(dn_planner *p, dn_group *group, dn_value node) {
    dn_note_of(p, node)->group = group;
    if (node != group->root) group->operand_count--;
    if (is_heavy(node)) group->anchor = group->widest = node;
    if (!group->reduced && (node->kind == DN_REDUCE || node->kind == DN_EXPAND)) {
        rows r = rows_of(node);
        group->widest = r.widest;
        group->reduced = r.axes;
    }
    if (node->kind == DN_GATHER || is_heavy(node)) {
        group->operand_count += node->input_count + is_first_check(group, node);
        group->checks |= is_first_check(group, node);
        store_inputs(p, node);
        return;
    }
    for (int i = 0; i < node->input_count; i++) {
        dn_note *input = dn_note_of(p, node->inputs[i]);
        if (input->wanted_by == group) continue;
        if (input->wanted_by) input->must_store = true;
        input->wanted_by = group;
        group->operand_count += takes_memory(node->inputs[i]);
        group->instruction_count++;
    }
}

static void trace_reductions(dn_planner *p) {
    for (int i = 0; i < p->nodes.count; i++) {
        dn_value node = p->nodes.items[i];
        dn_value *reduction = &p->notes[i].reduction;
        if (node->kind == DN_REDUCE) *reduction = node;
        if (node->kind != DN_MAP && !dn_is_relabeling(node)) continue;
        for (int k = 0; k < node->input_count && !*reduction; k++)
            *reduction = dn_note_of(p, node->inputs[k])->reduction;
    }
}

bool dn_fuse(dn_planner *p) {
    trace_reductions(p);
    for (int i = p->nodes.count - 1; i >= 0; i--) {
        dn_value node = p->nodes.items[i];
        dn_note *note = &p->notes[i];
        if (note->output < 0 && !note->must_store && can_join(p, note->wanted_by, node)) {
            join(p, note->wanted_by, node);
        } else if (is_computed(node)) {
            dn_group *group = dn_new(&p->arena, dn_group, 1);
            if (!group) return false;
            *group = (dn_group){.root = node, .widest = node, .instruction_count = 1};
            join(p, group, node);
        } else {
            store_inputs(p, node);
        }
    }
    return !dn_failed(p->error);
}
