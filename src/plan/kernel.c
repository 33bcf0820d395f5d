// Turns a group of nodes into a kernel.
#include "plan/planner.h"

void dn_add_source(dn_planner *p, dn_kernel *kernel, const dn_source *source) {
    for (int i = 0; i < kernel->sources.count; i++)
        if (kernel->sources.items[i] == source) return;
    if (source) (void)dn_push(&p->plan->arena, &kernel->sources, source);
}

static void add_node(dn_planner *p, dn_kernel *kernel, dn_value node) {
    (void)dn_push(&p->plan->arena, &kernel->nodes, node->id);
    dn_add_source(p, kernel, node->source);
}

static void take_settings(dn_kernel *kernel, dn_value node) {
    kernel->quantization = dn_quantization_of(node);
    for (int i = 0; i < 2 && kernel->quantization.format == DN_QUANT_INT8; i++)
        kernel->has_signed_bytes[i] = node->inputs[i]->type == DN_INT8;
    switch (node->kind) {
    case DN_CONV: kernel->window = node->conv.window; break;
    case DN_WEIGHT_GRADIENT: kernel->window = node->weight_gradient.window; break;
    case DN_POOL:
        kernel->window = node->pool.window;
        kernel->op = node->pool.op;
        break;
    case DN_SCAN:
        kernel->axis = node->scan.axis;
        kernel->op = node->scan.op;
        break;
    case DN_SORT:
        kernel->axis = node->sort.axis;
        kernel->descending = node->sort.descending;
        kernel->wanted = node->sort.count;
        break;
    case DN_SCATTER:
        kernel->axis = node->scatter.axis;
        kernel->op = node->scatter.op;
        kernel->checked = node->scatter.checked;
        break;
    default: break;
    }
}

dn_kernel *dn_new_kernel(dn_planner *p, dn_kernel_kind kind, dn_value node) {
    dn_kernel *kernel = dn_new(&p->plan->arena, dn_kernel, 1);
    if (!kernel) return NULL;
    *kernel = (dn_kernel){.kind = kind,
                          .type = node->type,
                          .accumulator_type = dn_compute_type(node->type),
                          .space = node->shape,
                          .allows_shortcuts = node->allows_shortcuts};
    add_node(p, kernel, node);
    if (kind != DN_KERNEL_MAP) take_settings(kernel, node); // a map may be a copy of any node
    if (kind != DN_KERNEL_MAP && kind != DN_KERNEL_ROW)
        kernel->inputs = dn_new(&p->plan->arena, dn_view, node->input_count);
    return dn_failed(p->error) ? NULL : kernel;
}

void dn_add_kernel(dn_planner *p, dn_kernel *kernel) {
    int buffer = kernel->output.buffer;
    if (kernel->kind != DN_KERNEL_REPEAT && buffer < p->plan->output_count) p->written[buffer] = true;
    if (kernel->input_count && !dn_failed(p->error)) {
        const dn_view *streamed = &kernel->inputs[kernel->kind == DN_KERNEL_ATTENTION ? DN_KEYS : 0];
        kernel->element_type = dn_buffer_of(p->plan, streamed)->type;
    }
    (void)dn_push(&p->plan->arena, &p->plan->kernels, kernel);
}

uint8_t dn_add_operand(dn_planner *p, dn_kernel *kernel, const dn_view *view, bool per_row) {
    dn_view aligned = dn_view_align(view, &kernel->space, per_row ? kernel->reduced : 0);
    return dn_push(&p->plan->arena, &kernel->operands, aligned) ? (uint8_t)(kernel->operands.count - 1) : 0;
}

uint8_t dn_add_instruction(dn_planner *p, dn_kernel *kernel, dn_instruction instruction) {
    bool added = dn_push(&p->plan->arena, &kernel->instructions, instruction);
    return added ? (uint8_t)(kernel->instructions.count - 1) : 0;
}

dn_instruction dn_load(dn_planner *p, dn_kernel *kernel, dn_type type, const dn_view *view, bool per_row) {
    const dn_buffer *buffer = dn_buffer_of(p->plan, view);
    dn_instruction instruction = {.action = DN_DO_NUMBER, .type = type, .per_row = per_row};
    if (buffer->kind == DN_BUFFER_NUMBER) {
        instruction.number = buffer->number;
    } else {
        instruction.action = DN_DO_LOAD;
        instruction.a = dn_add_operand(p, kernel, view, per_row);
    }
    return instruction;
}

dn_kernel *dn_plan_copy(dn_planner *p, dn_value node, const dn_view *from, const dn_view *to) {
    dn_kernel *kernel = dn_new_kernel(p, DN_KERNEL_MAP, node);
    if (!kernel) return NULL;
    kernel->space = to->shape;
    kernel->output = *to;
    dn_add_instruction(p, kernel, dn_load(p, kernel, node->type, from, false));
    dn_add_kernel(p, kernel);
    return kernel;
}

// Copies a node. Later readers get the copy, which they are likely to need too, unless fusion has counted on
// its taking no buffer.
static dn_view move(dn_planner *p, dn_value node, dn_order order) {
    dn_view view = dn_temporary(p, node->type, &node->shape, order);
    dn_plan_copy(p, node, dn_note_of(p, node)->view, &view);
    bool is_stored = dn_is_in_memory(dn_buffer_of(p->plan, dn_note_of(p, node)->view));
    if (is_stored && node->kind != DN_LOOP_STATE) dn_set_view(p, node, &view);
    return view;
}

// Later readers keep the original, for the same reason.
dn_view dn_in_memory(dn_planner *p, dn_value node) {
    const dn_view *view = dn_note_of(p, node)->view;
    if (dn_is_in_memory(dn_buffer_of(p->plan, view))) return *view;
    dn_view once = *view; // what repeats is not stored again
    for (int axis = 0; axis < once.shape.rank; axis++)
        if (dn_dim_is(once.strides[axis], 0)) once.shape.dims[axis] = dn_fixed(1);
    dn_view stored = dn_temporary(p, node->type, &once.shape, dn_row_major());
    dn_plan_copy(p, node, &once, &stored);
    stored.shape = node->shape;
    return stored;
}

dn_type dn_element_type(const dn_planner *p, dn_kernel_kind kind, dn_value node) {
    dn_type stored = dn_buffer_of(p->plan, dn_note_of(p, node)->view)->type;
    bool reads_halves = p->target->kinds_that_read_halves >> kind & 1;
    return stored == DN_FLOAT16 && reads_halves ? stored : p->target->storage_type(node->type);
}

dn_view dn_contiguous(dn_planner *p, dn_value node, dn_type type, dn_order order) {
    const dn_view *view = dn_note_of(p, node)->view;
    const dn_buffer *buffer = dn_buffer_of(p->plan, view);
    int axis = order.axes[node->shape.rank - 1];
    bool dense = dn_dim_is(node->shape.dims[axis], 1) || dn_dim_is(view->strides[axis], 1);
    dense |= p->target->takes_strided_channels && dn_dim_now(node->shape.dims[axis]) < 4;
    bool usable = dn_is_in_memory(buffer) && buffer->type == type;
    return dense && usable ? *view : move(p, node, order);
}

void dn_plan_weight_gradient(dn_planner *p, dn_value node) {
    dn_kernel *kernel = dn_new_kernel(p, DN_KERNEL_WEIGHT_GRADIENT, node);
    if (!kernel) return;
    kernel->space = node->inputs[1]->shape;
    kernel->input_count = 2;
    for (int i = 0; i < 2; i++)
        kernel->inputs[i] =
            dn_contiguous(p, node->inputs[i], DN_FLOAT32, dn_channels_last(node->inputs[i]->shape.rank));
    kernel->output = dn_temporary(p, node->type, &node->shape, dn_row_major());
    dn_set_view(p, node, &kernel->output);
    dn_add_kernel(p, kernel);
}

static int long_axis_count(const dn_shape *shape) {
    return shape->rank - __builtin_popcount(dn_shape_unit_axes(shape));
}

static bool is_per_row(const dn_kernel *kernel, dn_value node) {
    return long_axis_count(&node->shape) < long_axis_count(&kernel->space);
}

static void describe_lookup(dn_planner *p, dn_kernel *kernel, dn_value node, dn_instruction *instruction) {
    int axis = node->gather.axis;
    dn_view data = dn_in_memory(p, node->inputs[0]), indices = dn_in_memory(p, node->inputs[1]);
    instruction->action = DN_DO_LOOKUP;
    instruction->extent = data.shape.dims[axis];
    instruction->stride = data.strides[axis];
    instruction->checked = node->gather.checked;
    instruction->source = node->source;
    data.shape = node->shape;
    data.strides[axis] = dn_fixed(0);
    instruction->a = dn_add_operand(p, kernel, &data, instruction->per_row);
    instruction->b = dn_add_operand(p, kernel, &indices, instruction->per_row);
}

// Retyping takes no instruction, but where bits are read, they must be those of the right type.
static uint8_t as_type(dn_planner *p, dn_kernel *kernel, uint8_t result, dn_type type) {
    if (dn_failed(p->error) || kernel->instructions.items[result].type == type) return result;
    bool per_row = kernel->instructions.items[result].per_row;
    return dn_add_instruction(p, kernel, (dn_instruction){DN_DO_APPLY, DN_CAST, type, per_row, 1, result});
}

// The instruction that gives a node's value, added after those that it needs.
static uint8_t instruction_for(dn_planner *p, dn_kernel *kernel, const dn_group *group, dn_value node) {
    dn_note *note = dn_note_of(p, node);
    if (note->found == kernel) return note->instruction;
    if (note->group == group && dn_is_relabeling(node))
        return instruction_for(p, kernel, group, node->inputs[0]);

    dn_instruction instruction = {.type = node->type, .per_row = is_per_row(kernel, node)};
    if (note->group != group) {
        instruction = dn_load(p, kernel, node->type, note->view, instruction.per_row);
    } else if (node == group->anchor) {
        instruction.action = DN_DO_ANCHOR;
    } else if (node->kind == DN_GATHER) {
        describe_lookup(p, kernel, node, &instruction);
    } else {
        instruction.action = node->kind == DN_MAP      ? DN_DO_APPLY
                             : node->kind == DN_REDUCE ? DN_DO_REDUCE
                                                       : DN_DO_SPREAD;
        if (node->kind != DN_EXPAND) instruction.op = node->kind == DN_MAP ? node->map.op : node->reduce.op;
        instruction.argument_count = (uint8_t)node->input_count;
        uint8_t *arguments[] = {&instruction.a, &instruction.b, &instruction.c};
        for (int i = 0; i < DN_MIN(node->input_count, 3); i++)
            *arguments[i] = instruction_for(p, kernel, group, node->inputs[i]);
        if (dn_is_map(node, DN_BITCAST))
            instruction.a = as_type(p, kernel, instruction.a, node->inputs[0]->type);
    }
    if (note->group == group) add_node(p, kernel, node);
    note->found = kernel;
    return note->instruction = dn_add_instruction(p, kernel, instruction);
}

static bool is_row_major(const dn_view *view) {
    dn_order order = dn_view_order(view);
    for (int i = 0; i < view->shape.rank; i++)
        if (order.axes[i] != i) return false;
    return true;
}

// A map keeps the order of its fullest operand. Between equals it prefers one that some kernel has
// rearranged, which is how channels stay last from one convolution to the next.
static dn_order order_of_operands(const dn_kernel *kernel) {
    dn_order order = dn_row_major();
    int best = 0;
    for (int i = 0; i < kernel->instructions.count; i++) {
        const dn_instruction *instruction = &kernel->instructions.items[i];
        if (instruction->action != DN_DO_LOAD && instruction->action != DN_DO_LOOKUP) continue;
        dn_view view = kernel->operands.items[instruction->a];
        int score = 0;
        for (int axis = 0; axis < view.shape.rank; axis++) {
            if (instruction->action == DN_DO_LOOKUP && dn_dim_is(view.strides[axis], 0) &&
                !dn_dim_is(view.shape.dims[axis], 1))
                view.strides[axis] = instruction->stride;
            score += dn_dim_is(view.strides[axis], 0) ? 0 : 2;
        }
        score += !is_row_major(&view);
        if (score > best) order = dn_view_order(&view);
        best = DN_MAX(best, score);
    }
    return order;
}

static dn_kernel_kind kind_of(const dn_group *group) {
    if (!group->anchor) return group->reduced ? DN_KERNEL_ROW : DN_KERNEL_MAP;
    if (group->anchor->kind == DN_MATMUL) return DN_KERNEL_MATMUL;
    return group->anchor->kind == DN_CONV ? DN_KERNEL_CONV : DN_KERNEL_POOL;
}

static dn_view place_weights(dn_planner *p, dn_value anchor) {
    dn_value weights = anchor->inputs[1];
    if (anchor->kind != DN_CONV || !p->target->wants_filters_innermost ||
        dn_buffer_of(p->plan, dn_note_of(p, weights)->view)->kind == DN_BUFFER_CONSTANT)
        return dn_in_memory(p, weights);
    int rank = weights->shape.rank;
    dn_order order = dn_row_major(); // groups, taps, channels, filters
    for (int i = 1; i < rank; i++) order.axes[i] = (uint8_t)(i + 2 < rank ? i + 2 : rank - i);
    return dn_contiguous(p, weights, dn_element_type(p, DN_KERNEL_CONV, weights), order);
}

// Blocks are read as the model has them, and a zero point may be a number.
static dn_view later_input(dn_planner *p, dn_value anchor, int input) {
    dn_value node = anchor->inputs[input];
    if (dn_quantization_of(anchor).format == DN_QUANT_BLOCKS)
        return dn_source_view(p, node, node->kind == DN_INPUT ? DN_BUFFER_INPUT : DN_BUFFER_CONSTANT);
    return input > 1 ? *dn_note_of(p, node)->view : place_weights(p, anchor);
}

void dn_plan_group(dn_planner *p, const dn_group *group) {
    dn_value root = group->root, anchor = group->anchor;
    dn_kernel *kernel = dn_new_kernel(p, kind_of(group), anchor ? anchor : root);
    if (!kernel) return;
    kernel->space = group->widest->shape;
    kernel->reduced = group->reduced;

    dn_order order = kernel->kind == DN_KERNEL_MATMUL ? dn_row_major() : dn_channels_last(kernel->space.rank);
    if (anchor) {
        kernel->input_count = anchor->input_count;
        kernel->inputs[0] =
            dn_contiguous(p, anchor->inputs[0], dn_element_type(p, kernel->kind, anchor->inputs[0]), order);
        for (int i = 1; i < anchor->input_count; i++) kernel->inputs[i] = later_input(p, anchor, i);
    }
    instruction_for(p, kernel, group, root);
    if (dn_failed(p->error)) return;
    if (!anchor) order = order_of_operands(kernel);
    if (kernel->kind == DN_KERNEL_MATMUL && kernel->input_count == 2 && p->target->cuts_columns &&
        dn_place_in_heads(p, root, &kernel->space, &kernel->output)) {
        dn_add_kernel(p, kernel);
        return;
    }

    // The order is of the space's axes, and the root may number them differently.
    dn_axes skipped = is_per_row(kernel, root) ? kernel->reduced : 0;
    dn_view natural = dn_view_dense(0, &kernel->space, order);
    for (int axis = 0; axis < kernel->space.rank; axis++)
        if (dn_has_axis(skipped, axis)) natural.shape.dims[axis] = dn_fixed(1);
    natural = dn_view_align(&natural, &root->shape, 0);

    dn_view output =
        (kernel->kind == DN_KERNEL_MAP ? dn_place_map : dn_place)(p, root, dn_view_order(&natural));
    kernel->output = dn_view_align(&output, &kernel->space, skipped);
    dn_add_kernel(p, kernel);
}
