#include "plan/verify.h"

#include <stdio.h>

#include "plan/memory.h"

#define REQUIRE(condition, flaw)                                                                             \
    do {                                                                                                     \
        if (!(condition)) return flaw;                                                                       \
    } while (0)

#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        const char *found = call;                                                                            \
        if (found) return found;                                                                             \
    } while (0)

typedef struct verifier {
    const dn_plan *plan;
    const dn_target *target;
    int number;   // of the kernel
    int start;    // that of its first sibling
    double turns; // of its loop, or 1
} verifier;

// ---- Views. Sizes may be too large to run, so offsets are doubles.

typedef struct extent {
    double low, high;
} extent;

static void reach(extent *e, double count, dn_dim stride) {
    double span = (count - 1) * (double)dn_dim_now(stride);
    *(span < 0 ? &e->low : &e->high) += span;
}

static const char *check_view(const verifier *v, const dn_view *view, const dn_instruction *lookup) {
    REQUIRE(view->buffer >= 0 && view->buffer < v->plan->buffers.count, "a view has no buffer");
    const dn_buffer *buffer = dn_buffer_of(v->plan, view);
    REQUIRE(buffer->first_use <= v->start && v->start <= buffer->last_use,
            "a buffer is used outside its lifetime");
    extent e = {(double)dn_dim_now(view->offset), (double)dn_dim_now(view->offset)};
    for (int axis = 0; axis < view->shape.rank; axis++)
        reach(&e, (double)dn_dim_now(view->shape.dims[axis]), view->strides[axis]);
    if (lookup) reach(&e, (double)dn_dim_now(lookup->extent), lookup->stride);
    reach(&e, v->turns, view->advance);
    REQUIRE(e.low >= 0 && e.high < (double)dn_shape_count_now(&buffer->shape), "a view leaves its buffer");
    return NULL;
}

static bool is_written_before(const verifier *v, int buffer, int end) {
    for (int k = v->plan->buffers.items[buffer].first_use; k < end; k++)
        for (int i = 0; i < dn_written_view_count(v->plan->kernels.items[k]); i++)
            if (dn_written_view(v->plan->kernels.items[k], i)->buffer == buffer) return true;
    return false;
}

static bool is_writable(const dn_buffer *buffer) {
    return buffer->kind == DN_BUFFER_TEMPORARY || buffer->kind == DN_BUFFER_OUTPUT;
}

static const char *check_reads(const verifier *v, const dn_kernel *kernel) {
    for (int i = 0; i < dn_read_view_count(kernel); i++) {
        const dn_view *view = dn_read_view(kernel, i);
        CHECK(check_view(v, view, NULL));
        REQUIRE(!is_writable(dn_buffer_of(v->plan, view)) || is_written_before(v, view->buffer, v->start),
                "a buffer is read before it is written");
    }
    return NULL;
}

static const char *check_writes(const verifier *v, const dn_kernel *kernel) {
    for (int i = 0; i < dn_written_view_count(kernel); i++) {
        const dn_view *view = dn_written_view(kernel, i);
        CHECK(check_view(v, view, NULL));
        const dn_buffer *buffer = dn_buffer_of(v->plan, view);
        REQUIRE(is_writable(buffer), "a kernel writes an input or a constant");
        REQUIRE(v->target->storage_type(buffer->type) == buffer->type ||
                    (v->target->stores_halves && dn_holds_halves(buffer)) ||
                    (kernel->kind == DN_KERNEL_MAP && !kernel->side_outputs.count),
                "only a map with one output may write a narrow type");
        for (int axis = 0; axis < view->shape.rank; axis++)
            REQUIRE(!dn_dim_is(view->strides[axis], 0) || dn_dim_is(view->shape.dims[axis], 1) ||
                        (!i && dn_has_axis(kernel->reduced, axis)),
                    "an element is written twice");
    }
    REQUIRE(kernel->copies_base || !dn_kernels_clash(v->plan, kernel, kernel),
            "a kernel reads what it writes");
    REQUIRE(!kernel->copies_base || dn_buffer_of(v->plan, &kernel->output)->donation,
            "a copy to skip has no donor");
    return NULL;
}

// ---- Instructions

static const char *check_operand(const dn_kernel *kernel, int operand) {
    REQUIRE(operand < kernel->operands.count, "an instruction has no operand");
    const dn_shape *shape = &kernel->operands.items[operand].shape;
    REQUIRE(shape->rank == kernel->space.rank, "an operand is not of the kernel's shape");
    for (int axis = 0; axis < shape->rank; axis++)
        REQUIRE(dn_dim_now(shape->dims[axis]) == dn_dim_now(kernel->space.dims[axis]),
                "an operand is not of the kernel's shape");
    return NULL;
}

static const char *check_instruction(const verifier *v, const dn_kernel *kernel, int number) {
    const dn_instruction *instruction = &kernel->instructions.items[number];
    const uint8_t arguments[] = {instruction->a, instruction->b, instruction->c};
    REQUIRE(instruction->argument_count <= DN_COUNT(arguments), "an instruction has too many arguments");
    for (int i = 0; i < instruction->argument_count; i++)
        REQUIRE(arguments[i] < number, "an instruction reads a later result");
    REQUIRE(kernel->reduced || (!instruction->per_row && instruction->action != DN_DO_REDUCE),
            "only a row kernel has results by row");
    if (instruction->action == DN_DO_ANCHOR)
        REQUIRE(kernel->input_count && instruction->a <= kernel->has_second_product,
                "an anchor has no product");
    if (instruction->action == DN_DO_LOAD || instruction->action == DN_DO_LOOKUP)
        CHECK(check_operand(kernel, instruction->a));
    if (instruction->action != DN_DO_LOOKUP) return NULL;
    CHECK(check_operand(kernel, instruction->b));
    return check_view(v, &kernel->operands.items[instruction->a], instruction);
}

static const char *check_instructions(const verifier *v, const dn_kernel *kernel) {
    REQUIRE(kernel->instructions.count <= DN_MAX_INSTRUCTIONS, "a kernel has too many instructions");
    REQUIRE(dn_count_operands_in_memory(v->plan, kernel) <= DN_MAX_OPERANDS,
            "a kernel has too many operands");
    for (int i = 0; i < kernel->instructions.count; i++) CHECK(check_instruction(v, kernel, i));
    for (int i = 0; i < kernel->side_outputs.count; i++) {
        uint8_t result = kernel->side_outputs.items[i].result;
        REQUIRE(result < kernel->instructions.count && !kernel->instructions.items[result].per_row,
                "a side output has no result");
    }
    return NULL;
}

// ---- Kernels

static const char *check_siblings(const verifier *v, const dn_kernel *kernel) {
    bool has_next = v->number + 1 < v->plan->kernels.count;
    REQUIRE(!kernel->sibling || (has_next && kernel->sibling == v->plan->kernels.items[v->number + 1]),
            "a sibling is not the next kernel");
    for (const dn_kernel *other = kernel->sibling; other; other = other->sibling)
        REQUIRE(!dn_kernels_clash(v->plan, kernel, other) && !dn_kernels_clash(v->plan, other, kernel),
                "siblings depend on each other");
    return NULL;
}

static const char *check_kernel(const verifier *v, const dn_kernel *kernel) {
    const dn_target *target = v->target;
    REQUIRE(dn_shape_count_now(&kernel->space) > 0, "a kernel is empty");
    REQUIRE(target->has_side_outputs || !kernel->side_outputs.count, "the target has no side outputs");
    REQUIRE(target->merges_dispatches || !(kernel->prologue || kernel->has_second_product || kernel->sibling),
            "the target does not merge dispatches");
    CHECK(check_reads(v, kernel));
    CHECK(check_writes(v, kernel));
    CHECK(check_instructions(v, kernel));
    if (kernel->prologue) CHECK(check_instructions(v, kernel->prologue));
    const dn_view *typed =
        kernel->input_count ? &kernel->inputs[kernel->kind == DN_KERNEL_ATTENTION ? DN_KEYS : 0] : NULL;
    REQUIRE(!typed || dn_buffer_of(v->plan, typed)->type == kernel->element_type,
            "an input is not of the kernel's element type");
    return check_siblings(v, kernel);
}

const char *dn_find_flaw(const dn_plan *plan, const dn_target *target, int *kernel) {
    verifier v = {plan, target};
    for (int loop_end = -1; (*kernel = v.number) < plan->kernels.count; v.number++) {
        const dn_kernel *next = plan->kernels.items[v.number];
        if (v.number > loop_end) v.turns = 1;
        if (next->kind == DN_KERNEL_REPEAT) {
            REQUIRE(v.number > loop_end, "loops are nested");
            loop_end = v.number + next->body_length;
            REQUIRE(loop_end < plan->kernels.count, "a loop runs past the plan's end");
            v.turns = DN_MAX((double)dn_dim_now(next->steps), 1);
        } else {
            CHECK(check_kernel(&v, next));
        }
        if (!next->sibling) v.start = v.number + 1;
    }
    for (int i = 0; i < plan->output_count; i++)
        REQUIRE(dn_shape_is_empty(&plan->buffers.items[i].shape) ||
                    is_written_before(&v, i, plan->kernels.count),
                "an output is never written");
    return NULL;
}

bool dn_plan_is_sound(const dn_plan *plan, const dn_target *target) {
    int kernel;
    const char *flaw = dn_find_flaw(plan, target, &kernel);
    if (flaw) (void)fprintf(stderr, "kernel %d of a plan for %s: %s\n", kernel, target->name, flaw);
    return !flaw;
}
