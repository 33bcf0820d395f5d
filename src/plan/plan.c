// Walks the fused graph in order, giving each value a view and emitting the kernels.
#include "plan/memory.h"
#include "plan/planner.h"
#include "plan/verify.h"

static const dn_view *view_of(const dn_planner *p, dn_value node) {
    return dn_note_of(p, node)->view;
}

dn_view dn_source_view(dn_planner *p, dn_value node, dn_buffer_kind kind) {
    dn_buffer buffer = {.kind = kind, .type = node->type, .shape = node->shape};
    if (kind == DN_BUFFER_INPUT) buffer.index = node->input.index;
    if (kind == DN_BUFFER_CONSTANT) buffer.tensor = node->constant.tensor;
    if (kind == DN_BUFFER_NUMBER) buffer.number = node->scalar.number;
    if (kind == DN_BUFFER_DIMS)
        buffer.elements =
            dn_arena_copy(&p->plan->arena, node->elements, dn_shape_count_now(&node->shape), sizeof(dn_dim));
    dn_view view = dn_view_dense(dn_add_buffer(p, buffer), &node->shape, dn_row_major());
    if (buffer.tensor && !dn_failed(p->error)) dn_tensor_retain(buffer.tensor);
    return view;
}

static void plan_source(dn_planner *p, dn_value node, dn_buffer_kind kind) {
    dn_view view = dn_source_view(p, node, kind);
    dn_set_view(p, node, &view);
}

static void plan_view(dn_planner *p, dn_value node) {
    dn_value input = node->inputs[0];
    dn_view view = *view_of(p, input);
    if (node->kind == DN_PERMUTE) {
        view = dn_view_permute(&view, node->permute.order);
    } else if (node->kind == DN_SLICE) {
        view = dn_view_slice(&view, node->slice.axis, node->slice.start, node->shape.dims[node->slice.axis],
                             node->slice.step);
    } else if (node->kind == DN_EXPAND) {
        view.shape = node->shape;
    } else if (node->kind == DN_RESHAPE && !dn_view_reshape(view_of(p, input), &node->shape, &view)) {
        dn_view to;
        view = dn_place(p, node, dn_row_major());
        if (!dn_view_reshape(&view, &input->shape, &to)) {
            to = dn_temporary(p, node->type, &input->shape, dn_row_major());
            dn_view_reshape(&to, &node->shape, &view);
        }
        dn_plan_copy(p, node, view_of(p, input), &to);
    }
    dn_set_view(p, node, &view);
}

// Copies in whichever of the first `count` inputs were not written in place.
static dn_view assemble(dn_planner *p, dn_value node, int count) {
    dn_value largest = node->inputs[0];
    for (int i = 1; i < count; i++)
        if (dn_shape_count_now(&node->inputs[i]->shape) > dn_shape_count_now(&largest->shape))
            largest = node->inputs[i];
    dn_view whole = dn_place(p, node, dn_view_order(view_of(p, largest)));
    dn_dim start = dn_fixed(0);
    for (int i = 0; i < count; i++) {
        dn_view part = dn_part_of(&whole, node, i, start);
        const dn_view *input = view_of(p, node->inputs[i]);
        dn_kernel *copy = input->buffer != whole.buffer ? dn_plan_copy(p, node, input, &part) : NULL;
        if (copy) copy->copies_base = i == 0 && node->kind != DN_CONCAT;
        start = dn_next_start(node, i, start);
    }
    return whole;
}

static void plan_unfused(dn_planner *p, dn_value node, dn_kernel_kind kind) {
    dn_kernel *kernel = dn_new_kernel(p, kind, node);
    if (!kernel) return;
    bool scatters = kind == DN_KERNEL_SCATTER;
    for (int i = scatters; i < node->input_count; i++)
        kernel->inputs[kernel->input_count++] = dn_in_memory(p, node->inputs[i]);
    kernel->output = scatters ? assemble(p, node, 1) : dn_place(p, node, dn_row_major());
    dn_add_kernel(p, kernel);
}

// The present step's part of a value [steps, ...].
static dn_view step_of(const dn_view *steps) {
    dn_view view = dn_view_slice(steps, 0, dn_fixed(0), dn_fixed(1), 1);
    dn_shape shape = dn_shape_part(steps->shape, 1, steps->shape.rank);
    view.advance = steps->strides[0];
    return dn_view_align(&view, &shape, 0);
}

static void plan_node(dn_planner *p, dn_value node);

static bool is_state_buffer(const dn_view *states, int count, int buffer) {
    for (int i = 0; i < count; i++)
        if (states[i].buffer == buffer) return true;
    return false;
}

static void plan_loop(dn_planner *p, dn_value loop) {
    int state_count = loop->repeat.state_count, emit_count = loop->input_count - 2 * state_count;
    const dn_value *states = loop->inputs, *next = states + state_count, *emitted = next + state_count;
    dn_view *results = dn_new(&p->arena, dn_view, state_count + emit_count);
    dn_kernel *repeat = dn_new_kernel(p, DN_KERNEL_REPEAT, loop);
    if (!results || !repeat) return;
    dn_note_of(p, loop)->view = results;

    for (int i = 0; i < state_count; i++) {
        results[i] = dn_temporary(p, states[i]->type, &states[i]->shape, dn_row_major());
        if (states[i]->kind == DN_EMPTY) continue;
        dn_plan_copy(p, states[i], view_of(p, states[i]->inputs[0]), &results[i]);
        dn_set_view(p, states[i], &results[i]);
    }
    dn_add_kernel(p, repeat);
    int first = p->plan->kernels.count;
    for (int i = 0; i < loop->position && !dn_failed(p->error); i++)
        if (p->nodes.items[i]->loop == loop->repeat.number) plan_node(p, p->nodes.items[i]);

    for (int i = 0; i < emit_count && !dn_failed(p->error); i++) {
        if (emitted[i]->kind == DN_EMPTY) continue;
        dn_shape stacked = dn_shape_join(DN_SHAPE(loop->repeat.steps), emitted[i]->shape);
        results[state_count + i] = dn_temporary(p, emitted[i]->type, &stacked, dn_row_major());
        dn_view slot = step_of(&results[state_count + i]);
        dn_plan_copy(p, emitted[i], view_of(p, emitted[i]), &slot);
    }
    // A next value that is a view of a state is saved before any state is replaced.
    for (int i = 0; i < state_count && !dn_failed(p->error); i++) {
        if (next[i]->kind == DN_EMPTY || !is_state_buffer(results, state_count, view_of(p, next[i])->buffer))
            continue;
        dn_view saved = dn_temporary(p, next[i]->type, &next[i]->shape, dn_row_major());
        dn_plan_copy(p, next[i], view_of(p, next[i]), &saved);
        dn_set_view(p, next[i], &saved);
    }
    for (int i = 0; i < state_count && !dn_failed(p->error); i++)
        if (next[i]->kind != DN_EMPTY) dn_plan_copy(p, next[i], view_of(p, next[i]), &results[i]);
    repeat->steps = loop->repeat.steps;
    repeat->body_length = p->plan->kernels.count - first;
}

static void plan_node(dn_planner *p, dn_value node) {
    const dn_group *group = dn_note_of(p, node)->group;
    if (group) {
        if (group->root == node) dn_plan_group(p, group);
        return;
    }
    switch (node->kind) {
    case DN_INPUT: plan_source(p, node, DN_BUFFER_INPUT); break;
    case DN_CONSTANT: plan_source(p, node, DN_BUFFER_CONSTANT); break;
    case DN_SCALAR: plan_source(p, node, DN_BUFFER_NUMBER); break;
    case DN_DIMS: plan_source(p, node, DN_BUFFER_DIMS); break;
    case DN_IOTA: plan_source(p, node, DN_BUFFER_POSITIONS); break;
    case DN_UPDATE_SLICE:
    case DN_CONCAT: assemble(p, node, node->input_count); break;
    case DN_SCAN: plan_unfused(p, node, DN_KERNEL_SCAN); break;
    case DN_SORT: plan_unfused(p, node, DN_KERNEL_SORT); break;
    case DN_SCATTER: plan_unfused(p, node, DN_KERNEL_SCATTER); break;
    case DN_ATTENTION: dn_plan_attention(p, node); break;
    case DN_LINEAR_ATTENTION: dn_plan_linear_attention(p, node); break;
    case DN_EXPERT_MATMUL: dn_plan_expert_matmul(p, node); break;
    case DN_WEIGHT_GRADIENT: dn_plan_weight_gradient(p, node); break;
    case DN_LOOP: plan_loop(p, node); break;
    case DN_LOOP_RESULT: dn_set_view(p, node, &view_of(p, node->inputs[0])[node->loop_port.index]); break;
    case DN_LOOP_ITEM: {
        dn_view item = step_of(view_of(p, node->inputs[0]));
        dn_set_view(p, node, &item);
        break;
    }
    default:
        if (dn_is_view(node) && !view_of(p, node)) plan_view(p, node);
    }
}

static void note_factors(dn_planner *p, dn_value node) {
    int count = node->kind == DN_ATTENTION ? DN_VALUES + 1 : node->kind == DN_MATMUL || node->kind == DN_CONV;
    for (int k = 0; k < count; k++) {
        dn_value x = node->inputs[k];
        for (; dn_is_view(x); x = x->inputs[0]) dn_note_of(p, x)->is_factor = true;
        dn_note_of(p, x)->is_factor = true;
    }
}

static bool take_notes(dn_planner *p, int output_count, const dn_value *outputs) {
    p->notes = dn_new(&p->arena, dn_note, p->nodes.count);
    p->written = dn_new(&p->arena, bool, output_count);
    if (!p->notes || !p->written) return false;
    for (int i = 0; i < p->nodes.count; i++) {
        dn_value node = p->nodes.items[i];
        p->notes[i].output = -1;
        note_factors(p, node);
        for (int k = 0; k < node->input_count; k++) {
            dn_note_of(p, node->inputs[k])->use_count++;
            dn_note_of(p, node->inputs[k])->consumer = node;
        }
    }
    for (int i = 0; i < output_count; i++) {
        dn_note *note = dn_note_of(p, outputs[i]);
        note->use_count++;
        if (note->output < 0) note->output = i;
        dn_add_buffer(p, (dn_buffer){DN_BUFFER_OUTPUT, outputs[i]->type, outputs[i]->shape, .index = i});
    }
    return !dn_failed(p->error);
}

bool dn_plan_make(dn_plan *plan, dn_graph *graph, const dn_target *target, int output_count,
                  const dn_value *outputs) {
    dn_arena arena = {.heap = graph->arena.heap, .error = graph->error};
    *plan =
        (dn_plan){.arena = arena, .dims = graph->dims, .output_count = output_count, graph->unrolls_loops};
    dn_planner p = {.plan = plan, .target = target, .arena = arena, .error = graph->error};

    if (dn_collect(graph, &p.arena, output_count, outputs, &p.nodes) && take_notes(&p, output_count, outputs))
        dn_fuse(&p);
    for (int i = 0; i < p.nodes.count && !dn_failed(p.error); i++)
        if (!p.nodes.items[i]->loop) plan_node(&p, p.nodes.items[i]);
    for (int i = 0; i < output_count && !dn_failed(p.error); i++) {
        if (outputs[i]->kind == DN_EMPTY || p.written[i]) continue;
        dn_view output = dn_view_dense(i, &outputs[i]->shape, dn_row_major());
        dn_plan_copy(&p, outputs[i], view_of(&p, outputs[i]), &output);
    }
    if (!dn_failed(p.error)) dn_find_donors(plan);
    if (!dn_failed(p.error)) dn_merge_kernels(&p);
    if (!dn_failed(p.error)) dn_find_lifetimes(plan);
    assert(dn_failed(p.error) || dn_plan_is_sound(plan, target));
    dn_arena_free(&p.arena);
    return !dn_failed(p.error);
}

void dn_plan_free(dn_plan *plan) {
    for (int i = 0; i < plan->buffers.count; i++) dn_tensor_release(plan->buffers.items[i].tensor);
    dn_arena_free(&plan->arena);
    *plan = (dn_plan){0};
}
