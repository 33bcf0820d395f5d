#include "plan/memory.h"

#include <stdlib.h>
#include <string.h>

int dn_read_view_count(const dn_kernel *kernel) {
    return kernel->operands.count + kernel->input_count +
           (kernel->prologue ? kernel->prologue->operands.count - 1 : 0);
}

const dn_view *dn_read_view(const dn_kernel *kernel, int i) {
    if (i < kernel->operands.count) return &kernel->operands.items[i];
    i -= kernel->operands.count;
    if (!kernel->prologue) return &kernel->inputs[i];
    int computed_from = kernel->prologue->operands.count;
    return i < computed_from ? &kernel->prologue->operands.items[i] : &kernel->inputs[1 + i - computed_from];
}

static bool is_donor_of(const dn_buffer *input, const dn_buffer *output) {
    return output->donation && input->kind == DN_BUFFER_INPUT && input->index == output->donor;
}

static bool may_share_memory(const dn_plan *plan, const dn_view *a, const dn_view *b) {
    const dn_buffer *first = dn_buffer_of(plan, a), *second = dn_buffer_of(plan, b);
    return a != b && (first == second || is_donor_of(first, second) || is_donor_of(second, first));
}

bool dn_kernels_clash(const dn_plan *plan, const dn_kernel *writer, const dn_kernel *user) {
    for (int w = 0; w < dn_written_view_count(writer); w++) {
        const dn_view *written = dn_written_view(writer, w);
        for (int i = 0; i < dn_read_view_count(user); i++)
            if (may_share_memory(plan, written, dn_read_view(user, i))) return true;
        for (int i = 0; i < dn_written_view_count(user); i++)
            if (may_share_memory(plan, written, dn_written_view(user, i))) return true;
    }
    return false;
}

static void touch(dn_plan *plan, const dn_view *view, int kernel) {
    dn_buffer *buffer = &plan->buffers.items[view->buffer];
    buffer->first_use = DN_MIN(buffer->first_use, kernel);
    buffer->last_use = DN_MAX(buffer->last_use, kernel);
}

// A buffer in use both inside a loop and outside it must last through every step.
static void stretch_over_loop(dn_plan *plan, int first, int last) {
    for (int i = 0; i < plan->buffers.count; i++) {
        dn_buffer *buffer = &plan->buffers.items[i];
        if (buffer->first_use < first && buffer->last_use >= first)
            buffer->last_use = DN_MAX(buffer->last_use, last);
        if (buffer->first_use <= last && buffer->last_use > last)
            buffer->first_use = DN_MIN(buffer->first_use, first);
    }
}

void dn_find_lifetimes(dn_plan *plan) {
    for (int i = 0; i < plan->buffers.count; i++) {
        plan->buffers.items[i].first_use = INT32_MAX;
        plan->buffers.items[i].last_use = -1;
    }
    // Siblings run together, so each counts as running when the first does.
    for (int k = 0, first = 0; k < plan->kernels.count; k++) {
        const dn_kernel *kernel = plan->kernels.items[k];
        for (int i = 0; i < dn_read_view_count(kernel); i++) touch(plan, dn_read_view(kernel, i), first);
        for (int i = 0; i < dn_written_view_count(kernel); i++)
            touch(plan, dn_written_view(kernel, i), first);
        if (!kernel->sibling) first = k + 1;
    }
    for (int k = 0; k < plan->kernels.count; k++)
        if (plan->kernels.items[k]->kind == DN_KERNEL_REPEAT)
            stretch_over_loop(plan, k + 1, k + plan->kernels.items[k]->body_length);
}

int64_t dn_buffer_bytes(const dn_buffer *buffer) {
    return dn_size_product(dn_shape_count_now(&buffer->shape), (int64_t)dn_type_size(buffer->type));
}

int dn_count_operands_in_memory(const dn_plan *plan, const dn_kernel *kernel) {
    int count = 0;
    for (int i = 0; i < kernel->operands.count; i++)
        count += dn_is_in_memory(dn_buffer_of(plan, &kernel->operands.items[i]));
    return count;
}

int dn_count_bindings(const dn_plan *plan, const dn_target *target, const dn_kernel *kernel) {
    int count = dn_written_view_count(kernel);
    for (int i = 0; i < dn_read_view_count(kernel); i++) {
        const dn_buffer *buffer = dn_buffer_of(plan, dn_read_view(kernel, i));
        bool is_cut = buffer->kind == DN_BUFFER_CONSTANT;
        count +=
            is_cut ? dn_piece_count(target->binding_bytes, dn_buffer_bytes(buffer)) : dn_is_in_memory(buffer);
    }
    bool checks = kernel->checked;
    for (int i = 0; i < kernel->instructions.count; i++) checks |= kernel->instructions.items[i].checked;
    return count + checks;
}

typedef struct span {
    int buffer, first_use, last_use;
    int64_t start, end;
} span;

static int by_first_use(const void *a, const void *b) {
    const span *x = a, *y = b;
    return x->first_use != y->first_use ? x->first_use - y->first_use : x->buffer - y->buffer;
}

// The temporaries that are used, in a block with room for twice as many spans as the plan has buffers.
static span *temporaries(const dn_plan *plan, int *count, dn_error *error) {
    span *spans = dn_alloc(plan->arena.heap, 2 * (int64_t)sizeof(span) * plan->buffers.count, error);
    for (int i = 0; spans && i < plan->buffers.count; i++) {
        const dn_buffer *buffer = &plan->buffers.items[i];
        if (buffer->kind == DN_BUFFER_TEMPORARY && buffer->first_use <= buffer->last_use)
            spans[(*count)++] = (span){i, buffer->first_use, buffer->last_use, 0, 0};
    }
    return spans;
}

// Takes the buffers as they come into use, and puts each in the tightest gap between those still in use.
int64_t dn_plan_offsets(const dn_plan *plan, const int64_t *sizes, int64_t *offsets, dn_error *error) {
    int count = 0, live_count = 0;
    span *waiting = temporaries(plan, &count, error);
    if (!waiting) return -1;
    span *live = waiting + plan->buffers.count; // by start
    qsort(waiting, (size_t)count, sizeof *waiting, by_first_use);

    int64_t total = 0;
    for (span *next = waiting; next < waiting + count; next++) {
        int64_t size = (sizes[next->buffer] + DN_ALIGNMENT - 1) / DN_ALIGNMENT * DN_ALIGNMENT;
        int64_t end = 0, tightest = INT64_MAX;
        int kept = 0, place = -1;
        for (int i = 0; i < live_count; i++) {
            if (live[i].last_use < next->first_use) continue;
            int64_t gap = live[i].start - end;
            if (gap >= size && gap < tightest) {
                tightest = gap;
                place = kept;
                next->start = end;
            }
            end = live[i].end;
            live[kept++] = live[i];
        }
        if (place < 0) {
            place = kept;
            next->start = end;
        }
        next->end = next->start + size;
        memmove(live + place + 1, live + place, (size_t)(kept - place) * sizeof *live);
        live[place] = *next;
        live_count = kept + 1;
        offsets[next->buffer] = next->start;
        total = DN_MAX(total, next->end);
    }
    dn_free(waiting);
    return total;
}

static int by_size(const void *a, const void *b) {
    const span *x = a, *y = b;
    return x->end != y->end ? (x->end < y->end) - (x->end > y->end) : x->buffer - y->buffer;
}

// Takes the buffers from the largest down, so that a small one which lasts long never keeps a large one out.
// Each goes in the smallest slot that is free for as long as it lasts.
int dn_plan_slots(const dn_plan *plan, int *slots, dn_error *error) {
    int count = 0, slot_count = 0;
    span *spans = temporaries(plan, &count, error);
    if (!spans) return -1;
    span *last_clash = spans + plan->buffers.count; // by slot
    for (int i = 0; i < count; i++) spans[i].end = dn_buffer_bytes(&plan->buffers.items[spans[i].buffer]);
    qsort(spans, (size_t)count, sizeof *spans, by_size);

    for (const span *next = spans; next < spans + count; next++) {
        for (const span *placed = spans; placed < next; placed++)
            if (placed->first_use <= next->last_use && next->first_use <= placed->last_use)
                last_clash[slots[placed->buffer]] = *next;
        int slot = slot_count - 1;
        while (slot >= 0 && last_clash[slot].buffer == next->buffer) slot--;
        slots[next->buffer] = slot < 0 ? slot_count++ : slot;
        last_clash[slots[next->buffer]] = *next;
    }
    dn_free(spans);
    return slot_count;
}

int64_t dn_slot_bytes(const dn_plan *plan, dn_error *error) {
    dn_arena arena = {plan->arena.heap, error};
    int *slots = dn_new(&arena, int, plan->buffers.count);
    int64_t *sizes = dn_new(&arena, int64_t, plan->buffers.count), total = 0;
    int slot_count = dn_failed(error) ? 0 : dn_plan_slots(plan, slots, error);
    for (int i = 0; slot_count > 0 && i < plan->buffers.count; i++) {
        const dn_buffer *buffer = &plan->buffers.items[i];
        if (buffer->kind == DN_BUFFER_TEMPORARY && dn_is_used(buffer))
            sizes[slots[i]] = DN_MAX(sizes[slots[i]], dn_buffer_bytes(buffer));
    }
    for (int slot = 0; slot < slot_count; slot++) total += dn_pooled_bytes(sizes[slot]);
    dn_arena_free(&arena);
    return total;
}
