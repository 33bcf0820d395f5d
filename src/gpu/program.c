// Compiles a plan into steps, and replays them into the list of commands.
#include "gpu/program.h"

#include "gpu/queue.h"
#include "gpu/submits.h"
#include "gpu/webgl/webgl.h"
#include "plan/describe.h"
#include "plan/memory.h"

// A buffer that temporaries take in turn. Whole buffers are shared, since a dispatch cannot both read and
// write one. They are taken from the host's pool for each run, so all plans and sessions share the memory.
typedef struct slot {
    int64_t bytes;
    bool created;
} slot;

typedef struct program {
    dn_program base;
    dn_arena arena;
    dn_steps steps;
    int shader_count;    // of the steps, how many the host knows
    DN_LIST(slot) slots; // the first and the last are for scratch
    int *slot_of;        // by buffer
    dn_word *names;      // by buffer, during a run
} program;

static dn_gpu *gpu_of(const program *p) {
    return (dn_gpu *)p->base.backend;
}

static int count_siblings(const dn_kernel *kernel) {
    int count = 0;
    while ((kernel = kernel->sibling)) count++;
    return count;
}

// ---- Compiling

void dn_gpu_release_program(dn_program *base) {
    program *p = (program *)base;
    for (int i = 0; i < p->shader_count; i++)
        if (p->steps.items[i].kernel->kind != DN_KERNEL_REPEAT)
            dn_forget(gpu_of(p), (dn_word)&p->steps.items[i]);
    dn_arena_free(&p->arena);
    dn_free(p);
}

dn_program *dn_gpu_compile(dn_backend *backend, const dn_plan *plan, dn_error *error) {
    dn_gpu *gpu = (dn_gpu *)backend;
    program *p = dn_alloc(gpu->heap, sizeof *p, error);
    if (!p) return NULL;
    *p = (program){{backend, plan}, {gpu->heap, error}};
    p->slot_of = dn_new(&p->arena, int, plan->buffers.count);
    p->names = dn_new(&p->arena, dn_word, plan->buffers.count);
    int slot_count = dn_failed(error) ? 0 : dn_plan_slots(plan, p->slot_of, error);
    for (int i = 0; i <= slot_count; i++) (void)dn_push(&p->arena, &p->slots, (slot){0});

    dn_arena texts = {gpu->heap, error};
    dn_codegen codegen = {plan, &gpu->limits, &p->arena, &texts, &p->steps};
    for (int k = 0; k < plan->kernels.count && !dn_failed(error); k++) {
        const dn_kernel *kernel = plan->kernels.items[k];
        if (kernel->kind == DN_KERNEL_REPEAT) {
            (void)dn_push(&p->arena, &p->steps, (dn_dispatch){kernel});
        } else if (kernel->sibling && dn_add_sibling_step(&codegen, kernel)) {
            k += count_siblings(kernel);
        } else {
            dn_add_steps(&codegen, kernel);
        }
    }

    (void)dn_push(&p->arena, &p->slots, (slot){0});
    while (p->shader_count < p->steps.count && !dn_failed(error)) {
        dn_dispatch *step = &p->steps.items[p->shader_count];
        p->shader_count += !step->text || dn_enqueue_shader(gpu, step, error);
        step->text = NULL;
    }
    dn_arena_free(&texts);
    if (!dn_failed(error)) return &p->base;
    dn_gpu_release_program(&p->base);
    return NULL;
}

// ---- Running

typedef struct replay {
    program *p;
    dn_error *error;
    dn_tensor *const *inputs, *const *outputs;
    dn_tensor *parameters; // NULL while they are only being measured
    dn_word parameter_buffer;
    size_t offset;
} replay;

static dn_word buffer_for(const replay *r, const dn_binding *binding) {
    dn_gpu *gpu = gpu_of(r->p);
    if (binding->buffer == DN_FAULT_BUFFER) return dn_fault_buffer(gpu, r->error);
    if (binding->buffer == DN_SCRATCH_BUFFER) return (dn_word)r->p->slots.items;
    if (binding->buffer == DN_SECOND_SCRATCH_BUFFER)
        return (dn_word)&r->p->slots.items[r->p->slots.count - 1];
    const dn_buffer *buffer = &r->p->base.plan->buffers.items[binding->buffer];
    if (buffer->kind != DN_BUFFER_CONSTANT) return r->p->names[binding->buffer];
    return dn_packed_buffer(gpu, buffer->tensor, binding->packing, r->error) + (dn_word)binding->piece;
}

static void label(dn_gpu *gpu, const dn_dispatch *step, dn_error *error) {
    dn_gpu_list *list = dn_present_list(gpu, error);
    if (!list) return;
    dn_text text = {.arena = &list->arena};
    dn_describe_kernel(&text, step->kernel);
    for (const dn_kernel *k = step->kernel->sibling; k && step->has_siblings; k = k->sibling)
        dn_describe_sources(&text, k);
    DN_ENQUEUE(gpu, error, DN_LABEL, (dn_word)text.characters);
}

// Which of a step's dispatches: in a loop's `turn`, the range of one `pass` that begins at `first_group`.
typedef struct occasion {
    int64_t turn, first_group;
    int pass;
} occasion;

static uint32_t word_for(const replay *r, const dn_parameter *parameter, occasion now) {
    if (parameter->blame) return dn_suspect(gpu_of(r->p), parameter->blame, r->error);
    if (parameter->kind == DN_PASS_NUMBER) return (uint32_t)now.pass;
    if (parameter->kind == DN_FIRST_GROUP) return (uint32_t)now.first_group;
    return (uint32_t)(dn_dim_now(parameter->value) + now.turn * dn_dim_now(parameter->advance));
}

static void dispatch(const replay *r, const dn_dispatch *step, occasion now) {
    dn_gpu *gpu = gpu_of(r->p);
    uint32_t *words = (uint32_t *)r->parameters->data + r->offset / 4;
    for (int i = 0; i < step->parameters.count; i++) words[i] = word_for(r, &step->parameters.items[i], now);
    dn_word buffers[DN_MAX_BINDINGS + 1];
    for (int i = 0; i < step->bindings.count; i++) buffers[i] = buffer_for(r, &step->bindings.items[i]);
    buffers[step->bindings.count] = r->parameter_buffer;
    if (r->p->base.observer.see) label(gpu, step, r->error);
    const dn_step_schedule *schedule = &step->schedule;
    int64_t groups = DN_MIN(schedule->range, schedule->groups - now.first_group);
    double work = schedule->group_work * (double)groups;
    if (gpu->limits.webgl) {
        gpu->limits.webgl->enqueue_draws(gpu, step, work, now.turn, buffers, words, r->error);
    } else {
        dn_make_room(gpu, work, schedule->latency, r->error);
        dn_enqueue_dispatch(gpu, step, groups, buffers, r->offset, r->error);
    }
}

static void walk_step(replay *r, const dn_dispatch *step, int64_t turn) {
    const dn_step_schedule *schedule = &step->schedule;
    for (occasion now = {turn}; now.pass < schedule->passes; now.pass++) {
        for (now.first_group = 0; now.first_group < schedule->groups; now.first_group += schedule->range) {
            if (r->parameters) dispatch(r, step, now);
            r->offset += dn_round_up(dn_parameter_bytes(step), DN_PARAMETER_ALIGNMENT);
        }
    }
}

// Goes through the steps of the next `count` kernels, and returns the step after them.
static const dn_dispatch *walk(replay *r, const dn_dispatch *step, int count, int64_t turn) {
    const dn_dispatch *end = dn_list_end(&r->p->steps);
    while (count-- > 0 && !dn_failed(r->error)) {
        const dn_kernel *kernel = step->kernel;
        if (kernel->kind == DN_KERNEL_REPEAT) {
            const dn_dispatch *body = step + 1;
            for (int64_t i = 0; i < dn_dim_now(kernel->steps); i++)
                step = walk(r, body, kernel->body_length, i);
            count -= kernel->body_length;
            continue;
        }
        if (step->has_siblings) count -= count_siblings(kernel);
        for (; step < end && step->kernel == kernel; step++)
            if (!dn_is_skipped(r->p->base.plan, kernel, r->inputs, r->outputs)) walk_step(r, step, turn);
    }
    return step;
}

// The queue keeps the tensor, whose elements are read only when the commands are played.
static dn_word upload_once(dn_gpu *gpu, dn_tensor *tensor, dn_error *error) {
    dn_word name = tensor ? dn_gpu_buffer(gpu, tensor, error) : 0;
    dn_tensor_release(tensor);
    return name;
}

static dn_word name_buffer(program *p, int number, dn_tensor *const *inputs, dn_tensor *const *outputs,
                           dn_error *error) {
    dn_gpu *gpu = gpu_of(p);
    const dn_buffer *buffer = &p->base.plan->buffers.items[number];
    int64_t dims[DN_MAX_RANK];
    dn_shape_now(&buffer->shape, dims);
    if (!dn_is_used(buffer) || dn_failed(error)) return 0;
    switch (buffer->kind) {
    case DN_BUFFER_OUTPUT: return dn_gpu_buffer(gpu, outputs[number], error);
    case DN_BUFFER_INPUT: return dn_gpu_buffer(gpu, inputs[buffer->index], error);
    case DN_BUFFER_TEMPORARY: {
        slot *shared = &p->slots.items[1 + p->slot_of[number]];
        shared->bytes = DN_MAX(shared->bytes, dn_buffer_bytes(buffer));
        return (dn_word)shared;
    }
    case DN_BUFFER_DIMS: {
        dn_tensor *values = dn_tensor_new(gpu->heap, buffer->type, buffer->shape.rank, dims, error);
        for (size_t i = 0; values && i < values->count; i++)
            dn_write_element(buffer->type, values->data, i,
                             (dn_number){.integer = dn_dim_now(buffer->elements[i])});
        return upload_once(gpu, values, error);
    }
    default: return 0;
    }
}

bool dn_gpu_run(dn_program *base, dn_tensor *const *inputs, dn_tensor *const *outputs, dn_error *error) {
    program *p = (program *)base;
    dn_gpu *gpu = gpu_of(p);
    const dn_plan *plan = base->plan;
    slot *slots = p->slots.items, *second = slots + p->slots.count - 1;
    for (int i = 0; i < p->slots.count; i++) slots[i].bytes = 0;
    for (int i = 0; i < plan->buffers.count && !dn_failed(error); i++)
        p->names[i] = name_buffer(p, i, inputs, outputs, error);
    // Every write comes before the first dispatch, so that no write forces a submit.
    replay r = {p, error, inputs, outputs};
    for (int i = 0; i < p->steps.count && !dn_failed(error); i++) {
        dn_dispatch *step = &p->steps.items[i];
        if (step->kernel->kind != DN_KERNEL_REPEAT) dn_schedule_step(gpu, step);
        slots->bytes = DN_MAX(slots->bytes, dn_dim_now(step->scratch_bytes));
        second->bytes = DN_MAX(second->bytes, dn_dim_now(step->second_scratch_bytes));
        for (int k = 0; k < step->bindings.count; k++) buffer_for(&r, &step->bindings.items[k]);
    }
    if (gpu->limits.webgl) second->bytes = slots->bytes;
    for (int i = 0; i < p->slots.count; i++)
        slots[i].created =
            slots[i].bytes && DN_ENQUEUE(gpu, error, DN_CREATE, (dn_word)&slots[i], (dn_word)slots[i].bytes);

    walk(&r, p->steps.items, plan->kernels.count, 0);
    r.parameters = dn_tensor_new(gpu->heap, DN_UINT8, 1, &(int64_t){(int64_t)r.offset}, error);
    if (r.parameters && r.offset && !gpu->limits.webgl)
        r.parameter_buffer = dn_gpu_buffer(gpu, r.parameters, error);
    r.offset = 0;
    walk(&r, p->steps.items, plan->kernels.count, 0);
    dn_tensor_release(r.parameters);
    for (int i = 0; i < p->slots.count; i++)
        if (slots[i].created) dn_forget(gpu, (dn_word)&slots[i]);
    return !dn_failed(error);
}
