// Fusion gives each kernel one root. These passes join its kernels further, now that their layouts are known:
//
// - a second product: a gate's matmul goes into that of the up projection, whose epilogue reads it;
// - a prologue: a norm goes into the matmuls that read it;
// - a side output: a map goes into its first reader, and is stored from there, as a residual is by its norm;
// - siblings: small independent kernels, such as Q, K and V, are put side by side, to share a dispatch.
//
// They take only sizes that are fixed, where the size matters, so they add no guard. Loops are left as they
// are.
#include <string.h>

#include "plan/memory.h"
#include "plan/planner.h"

enum {
    REACH = 12,                     // how many kernels apart two may be
    MAX_CACHED_ROW = 1 << 14,       // elements that a row kernel can read again at little cost
    MAX_SIBLING_ELEMENTS = 1 << 16, // past this a map takes longer than its dispatch
    MAX_PROLOGUE_WEIGHTS = 1 << 25, // likewise the copies of a prologue, of which each workgroup runs one
};

// A stretch of the plan's kernels outside any loop. One that has been merged away is NULL.
typedef struct merger {
    dn_planner *planner;
    dn_plan *plan;
    dn_kernel **kernels;
    int end;
    int *reader_counts; // by buffer: how many views in the whole plan read it
} merger;

// ---- Dependences

static bool are_independent(const dn_plan *plan, const dn_kernel *a, const dn_kernel *b) {
    return !dn_kernels_clash(plan, a, b) && !dn_kernels_clash(plan, b, a);
}

// The copy of a KV cache's past touches none of the new rows.
static bool appends_after(const dn_plan *plan, const dn_kernel *kernel, const dn_kernel *copy) {
    return copy->copies_base && dn_buffer_of(plan, &copy->output)->donation == DN_APPENDS &&
           kernel->output.buffer == copy->output.buffer;
}

// Whether a kernel may change places with all those strictly between two positions.
static bool may_pass(const merger *m, const dn_kernel *kernel, int after, int before) {
    for (int k = after + 1; k < before; k++) {
        const dn_kernel *other = m->kernels[k];
        if (other && !are_independent(m->plan, kernel, other) && !appends_after(m->plan, kernel, other))
            return false;
    }
    return true;
}

static bool reads_buffer(const dn_kernel *kernel, int buffer) {
    for (int i = 0; kernel && i < dn_read_view_count(kernel); i++)
        if (dn_read_view(kernel, i)->buffer == buffer) return true;
    return false;
}

// The position of the next kernel within reach that reads a buffer, or -1.
static int next_reader(const merger *m, int after, int buffer) {
    for (int k = after + 1; k < DN_MIN(m->end, after + 1 + REACH); k++)
        if (reads_buffer(m->kernels[k], buffer)) return k;
    return -1;
}

static bool is_temporary(const merger *m, const dn_view *view) {
    return dn_buffer_of(m->plan, view)->kind == DN_BUFFER_TEMPORARY;
}

static bool fits_target(const merger *m, const dn_kernel *kernel) {
    const dn_target *target = m->planner->target;
    return kernel->instructions.count <= DN_MAX_INSTRUCTIONS &&
           dn_count_operands_in_memory(m->plan, kernel) <= DN_MAX_OPERANDS &&
           dn_count_bindings(m->plan, target, kernel) <= target->binding_count;
}

// ---- Putting a producer's instructions in front of its reader's

static bool same_dims(const dn_dim *a, const dn_dim *b, int count) {
    for (int i = 0; i < count; i++)
        if (!dn_dim_same(a[i], b[i])) return false;
    return true;
}

static bool have_same_space(const dn_kernel *a, const dn_kernel *b) {
    dn_shape first = dn_shape_without(a->space, dn_shape_unit_axes(&a->space));
    dn_shape second = dn_shape_without(b->space, dn_shape_unit_axes(&b->space));
    return first.rank == second.rank && same_dims(first.dims, second.dims, first.rank);
}

static bool same_view(const dn_view *a, const dn_view *b) {
    return a->buffer == b->buffer && a->shape.rank == b->shape.rank && dn_dim_same(a->offset, b->offset) &&
           same_dims(a->shape.dims, b->shape.dims, a->shape.rank) &&
           same_dims(a->strides, b->strides, a->shape.rank);
}

// The instruction that loads each element of the producer's output as the reader comes to it, if the reader
// uses that buffer in no other way. Otherwise -1.
static int find_load(const dn_kernel *producer, const dn_kernel *reader) {
    int uses = 0, found = -1;
    for (int i = 0; i < dn_read_view_count(reader); i++)
        uses += dn_read_view(reader, i)->buffer == producer->output.buffer;
    if (uses != 1 || !have_same_space(producer, reader)) return -1;
    dn_view written = dn_view_align(&producer->output, &reader->space, 0);
    for (int i = 0; i < reader->instructions.count; i++) {
        const dn_instruction *load = &reader->instructions.items[i];
        if (load->action == DN_DO_LOAD && !load->per_row &&
            same_view(&reader->operands.items[load->a], &written))
            found = i;
    }
    return found;
}

// Appends all of a kernel's instructions but `replaced`, whose readers read `replacement`. It fills `moved`
// with where each went.
static void append_instructions(dn_planner *p, dn_kernel *to, const dn_kernel *from, int replaced,
                                uint8_t replacement, uint8_t *moved) {
    for (int i = 0; i < from->instructions.count; i++) {
        dn_instruction copy = from->instructions.items[i];
        uint8_t *arguments[] = {&copy.a, &copy.b, &copy.c};
        int operand_count = i == replaced ? 0 : copy.action == DN_DO_LOOKUP ? 2 : copy.action == DN_DO_LOAD;
        for (int k = 0; k < operand_count; k++) {
            *arguments[k] = dn_add_operand(p, to, &from->operands.items[*arguments[k]], false);
        }
        for (int k = 0; k < DN_MIN(copy.argument_count, 3); k++) *arguments[k] = moved[*arguments[k]];
        moved[i] = i == replaced ? replacement : dn_add_instruction(p, to, copy);
    }
}

static bool reads_bits(const dn_kernel *kernel) {
    for (int i = 0; i < kernel->instructions.count; i++)
        if (kernel->instructions.items[i].action == DN_DO_APPLY &&
            kernel->instructions.items[i].op == DN_BITCAST)
            return true;
    return false;
}

static void take_credit(dn_planner *p, dn_kernel *kernel, const dn_kernel *merged) {
    for (int i = 0; i < merged->sources.count; i++) dn_add_source(p, kernel, merged->sources.items[i]);
    for (int i = 0; i < merged->nodes.count; i++)
        (void)dn_push(&p->plan->arena, &kernel->nodes, merged->nodes.items[i]);
}

// The reader, with the producer's instructions first, in place of its load of their result. It keeps the side
// outputs of both. NULL if the reader would be left with no instruction, or with a value of another type.
static dn_kernel *splice(dn_planner *p, const dn_kernel *producer, const dn_kernel *reader, int load) {
    int last = producer->instructions.count - 1;
    dn_type given = producer->instructions.items[last].type, taken = reader->instructions.items[load].type;
    bool is_same_value = given == taken || (dn_is_float32_or_half(given) && dn_is_float32_or_half(taken) &&
                                            !reads_bits(reader));
    if (load + 1 == reader->instructions.count || !is_same_value) return NULL;
    dn_kernel *merged = dn_arena_copy(&p->plan->arena, reader, 1, sizeof *reader);
    if (!merged) return NULL;
    memset(&merged->instructions, 0, sizeof merged->instructions);
    memset(&merged->operands, 0, sizeof merged->operands);
    memset(&merged->side_outputs, 0, sizeof merged->side_outputs);
    const dn_kernel *parts[] = {producer, reader};
    for (int k = 0; k < DN_COUNT(parts); k++) {
        uint8_t moved[DN_MAX_INSTRUCTIONS];
        append_instructions(p, merged, parts[k], k ? load : -1, (uint8_t)last, moved);
        for (int i = 0; i < parts[k]->side_outputs.count; i++) {
            const dn_side_output *side = &parts[k]->side_outputs.items[i];
            (void)dn_push(
                &p->plan->arena, &merged->side_outputs,
                (dn_side_output){dn_view_align(&side->view, &merged->space, 0), moved[side->result]});
        }
    }
    return dn_failed(p->error) ? NULL : merged;
}

static void replace_pair(merger *m, int producer, int reader, dn_kernel *merged) {
    take_credit(m->planner, merged, m->kernels[producer]);
    m->kernels[producer] = NULL;
    m->kernels[reader] = merged;
}

// ---- Second products and prologues

// A matmul of one row by a matrix of reals, or of quantised blocks.
static bool is_matvec(const dn_kernel *kernel) {
    if (!kernel || kernel->kind != DN_KERNEL_MATMUL || kernel->quantization.format == DN_QUANT_INT8)
        return false;
    dn_shape rows = dn_shape_part(kernel->space, 0, kernel->space.rank - 1);
    return dn_dim_is(dn_shape_count(&rows), 1) && dn_shape_is_fixed(&kernel->space) &&
           dn_shape_is_fixed(&kernel->inputs[0].shape);
}

static bool multiply_alike(const dn_kernel *a, const dn_kernel *b) {
    return is_matvec(b) && !a->has_second_product && !b->has_second_product &&
           a->input_count == b->input_count && same_view(a->inputs, b->inputs) &&
           !memcmp(&a->quantization, &b->quantization, sizeof a->quantization);
}

static void merge_second_product(merger *m, int at) {
    const dn_kernel *gate = m->kernels[at];
    if (!is_matvec(gate) || !is_temporary(m, &gate->output) || m->reader_counts[gate->output.buffer] != 1)
        return;
    int next = next_reader(m, at, gate->output.buffer);
    const dn_kernel *up = next < 0 ? NULL : m->kernels[next];
    int load =
        multiply_alike(gate, up) && gate->output.shape.rank == gate->space.rank ? find_load(gate, up) : -1;
    dn_kernel *merged = load >= 0 && may_pass(m, gate, at, next) ? splice(m->planner, gate, up, load) : NULL;
    if (!merged) return;
    int weight_inputs = dn_weight_input_count(gate);
    merged->inputs = dn_new(&m->plan->arena, dn_view, 1 + 2 * weight_inputs);
    if (!merged->inputs) return;
    memcpy(merged->inputs, up->inputs, (size_t)up->input_count * sizeof(dn_view));
    memcpy(merged->inputs + up->input_count, gate->inputs + 1, (size_t)weight_inputs * sizeof(dn_view));
    merged->input_count += weight_inputs;
    merged->has_second_product = true;
    for (int i = 0; i < gate->instructions.count; i++)
        if (merged->instructions.items[i].action == DN_DO_ANCHOR) merged->instructions.items[i].a = 1;
    if (!fits_target(m, merged)) return;
    m->reader_counts[gate->inputs[0].buffer]--; // the two read their row as one
    replace_pair(m, at, next, merged);
}

// One row of reals, in whole vectors, that is the whole of a temporary.
static bool can_be_prologue(const merger *m, const dn_kernel *kernel) {
    if (!kernel || kernel->kind != DN_KERNEL_ROW || !is_temporary(m, &kernel->output)) return false;
    const dn_instruction *all = kernel->instructions.items;
    for (int i = 0; i < kernel->instructions.count; i++)
        if (all[i].action == DN_DO_LOOKUP ||
            (all[i].action == DN_DO_REDUCE && !dn_is_float32_or_half(all[i].type)))
            return false;
    dn_shape row = dn_shape_without(kernel->space, dn_shape_unit_axes(&kernel->space));
    const dn_buffer *output = dn_buffer_of(m->plan, &kernel->output);
    return row.rank == 1 && dn_is_fixed(row.dims[0]) && dn_dim_now(row.dims[0]) % 4 == 0 &&
           dn_dim_now(row.dims[0]) <= MAX_CACHED_ROW && !all[kernel->instructions.count - 1].per_row &&
           dn_dim_same(dn_shape_count(&output->shape), row.dims[0]);
}

static bool can_take_prologue(const merger *m, const dn_kernel *reader, const dn_kernel *prologue) {
    if (!is_matvec(reader) || reader->prologue) return false;
    const dn_view *row = reader->inputs;
    int64_t depth = dn_shape_count_now(&prologue->space),
            weights = depth * dn_shape_count_now(&reader->space);
    bool reads_row = row->buffer == prologue->output.buffer && dn_shape_count_now(&row->shape) == depth &&
                     dn_dim_is(row->strides[row->shape.rank - 1], 1);
    dn_kernel merged = *reader;
    merged.prologue = prologue;
    return reads_row && weights <= MAX_PROLOGUE_WEIGHTS && fits_target(m, &merged);
}

// Only if every reader takes it, so that nothing is stored.
static void merge_prologue(merger *m, int at) {
    const dn_kernel *norm = m->kernels[at];
    if (!can_be_prologue(m, norm)) return;
    int buffer = norm->output.buffer, readers[REACH], count = 0;
    for (int k = next_reader(m, at, buffer); k >= 0 && count < REACH; k = next_reader(m, k, buffer)) {
        if (!can_take_prologue(m, m->kernels[k], norm)) return;
        readers[count++] = k;
    }
    if (!count || count != m->reader_counts[buffer]) return;
    for (int k = at + 1; k <= readers[count - 1]; k++)
        if (m->kernels[k] && dn_kernels_clash(m->plan, m->kernels[k], norm)) return;
    for (int i = 0; i < count; i++) {
        m->kernels[readers[i]]->prologue = norm;
        take_credit(m->planner, m->kernels[readers[i]], norm);
    }
    for (int i = 0; i < norm->operands.count; i++)
        m->reader_counts[norm->operands.items[i].buffer] += count - 1;
    m->kernels[at] = NULL;
}

// ---- Side outputs

static bool stores_plainly(const merger *m, const dn_kernel *kernel) {
    const dn_buffer *buffer = dn_buffer_of(m->plan, &kernel->output);
    return !kernel->copies_base &&
           (m->planner->target->storage_type(buffer->type) == buffer->type || dn_holds_halves(buffer));
}

// A map that gathers or transposes is better done once, in its own order.
static bool reads_in_order(const dn_kernel *map) {
    dn_order order = dn_view_order(&map->output);
    int innermost = map->space.rank - 1;
    while (innermost > 0 && dn_dim_is(map->space.dims[order.axes[innermost]], 1)) innermost--;
    for (int i = 0; i < map->instructions.count; i++)
        if (map->instructions.items[i].action == DN_DO_LOOKUP) return false;
    for (int i = 0; i < map->operands.count && innermost >= 0; i++) {
        dn_dim stride = map->operands.items[i].strides[order.axes[innermost]];
        if (!dn_dim_is(stride, 0) && !dn_dim_is(stride, 1)) return false;
    }
    return true;
}

// A row kernel may read its operands once for each reduction.
static bool can_store_for_map(const merger *m, const dn_kernel *reader) {
    if (reader->kind != DN_KERNEL_ROW)
        return reader->kind == DN_KERNEL_MAP && stores_plainly(m, reader) && reads_in_order(reader);
    dn_shape row = dn_shape_without(reader->space, ~reader->reduced);
    return dn_shape_is_fixed(&row) && dn_shape_count_now(&row) <= MAX_CACHED_ROW;
}

static void merge_side_output(merger *m, int at) {
    const dn_kernel *map = m->kernels[at];
    if (!map || map->kind != DN_KERNEL_MAP || !stores_plainly(m, map) || !reads_in_order(map)) return;
    int next = next_reader(m, at, map->output.buffer);
    const dn_kernel *reader = next < 0 ? NULL : m->kernels[next];
    int load = reader && can_store_for_map(m, reader) ? find_load(map, reader) : -1;
    if (load < 0 || !may_pass(m, map, at, next)) return;
    dn_kernel *merged = splice(m->planner, map, reader, load);
    if (!merged) return;
    dn_side_output side = {dn_view_align(&map->output, &reader->space, 0),
                           (uint8_t)(map->instructions.count - 1)};
    bool is_read_elsewhere = !is_temporary(m, &map->output) || m->reader_counts[map->output.buffer] > 1;
    if (is_read_elsewhere) (void)dn_push(&m->plan->arena, &merged->side_outputs, side);
    if (!fits_target(m, merged) || dn_kernels_clash(m->plan, merged, merged)) return;
    m->reader_counts[map->output.buffer]--;
    replace_pair(m, at, next, merged);
}

// ---- Siblings

static bool is_small(const dn_kernel *kernel) {
    if (!kernel || kernel->kind != DN_KERNEL_MAP) return is_matvec(kernel);
    return !kernel->copies_base && dn_shape_is_fixed(&kernel->space) &&
           dn_shape_count_now(&kernel->space) <= MAX_SIBLING_ELEMENTS;
}

// Siblings bind a buffer once, however many of them read it.
static int count_new_bindings(const merger *m, int first, int last, const dn_kernel *kernel) {
    int count = dn_count_bindings(m->plan, m->planner->target, kernel);
    for (int i = 0; i < dn_read_view_count(kernel); i++) {
        const dn_view *view = dn_read_view(kernel, i);
        bool is_bound = false;
        for (int k = 0; k < i; k++) is_bound |= dn_read_view(kernel, k)->buffer == view->buffer;
        for (int k = first; k <= last; k++) is_bound |= reads_buffer(m->kernels[k], view->buffer);
        count -= is_bound && dn_is_in_memory(dn_buffer_of(m->plan, view));
    }
    return count;
}

static bool can_join_siblings(const merger *m, int first, int last, int at) {
    const dn_kernel *kernel = m->kernels[at];
    if (!is_small(kernel) || kernel->kind != m->kernels[first]->kind) return false;
    for (int k = first; k <= last; k++)
        if (!are_independent(m->plan, kernel, m->kernels[k])) return false;
    return may_pass(m, kernel, last, at);
}

// Moves kernels up behind this one, and returns the position of the last.
static int gather_siblings(merger *m, int first) {
    if (!is_small(m->kernels[first])) return first;
    int last = first, bindings = count_new_bindings(m, first, first - 1, m->kernels[first]);
    for (int at = first + 1; at < DN_MIN(m->end, first + 1 + REACH); at++) {
        dn_kernel *kernel = m->kernels[at];
        if (!can_join_siblings(m, first, last, at)) continue;
        int more = count_new_bindings(m, first, last, kernel);
        if (bindings + more > m->planner->target->binding_count) continue;
        bindings += more;
        for (int k = at; k > last + 1; k--) m->kernels[k] = m->kernels[k - 1];
        m->kernels[last]->sibling = kernel;
        m->kernels[++last] = kernel;
    }
    return last;
}

// ---- The passes

static void merge_stretch(merger *m, int first) {
    const dn_target *target = m->planner->target;
    for (int k = first; k < m->end && target->merges_dispatches; k++) merge_second_product(m, k);
    for (int k = first; k < m->end && target->merges_dispatches; k++) merge_prologue(m, k);
    for (int k = first; k < m->end && target->has_side_outputs; k++) merge_side_output(m, k);
    for (int k = first; k < m->end && target->merges_dispatches; k++) k = gather_siblings(m, k);
}

void dn_merge_kernels(dn_planner *p) {
    dn_plan *plan = p->plan;
    merger m = {p, plan, plan->kernels.items, .reader_counts = dn_new(&p->arena, int, plan->buffers.count)};
    if (!m.reader_counts) return;
    int count = plan->kernels.count;
    for (int k = 0; k < count; k++)
        for (int i = 0; i < dn_read_view_count(m.kernels[k]); i++)
            m.reader_counts[dn_read_view(m.kernels[k], i)->buffer]++;

    for (int first = 0; first < count;
         first = m.end + 1 + (m.end < count ? m.kernels[m.end]->body_length : 0)) {
        for (m.end = first; m.end < count && m.kernels[m.end]->kind != DN_KERNEL_REPEAT;) m.end++;
        merge_stretch(&m, first);
    }
    plan->kernels.count = 0;
    for (int k = 0; k < count; k++)
        if (m.kernels[k]) m.kernels[plan->kernels.count++] = m.kernels[k];
}
