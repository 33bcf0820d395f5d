// Compiling a plan into steps, finding their memory, and running them.
#include "cpu/cpu.h"

#include <string.h>

#include "cpu/kernels/weights.h"
#include "cpu/step.h"
#include "plan/memory.h"

enum {
    LARGE_BUFFER = 1 << 22,
    KEPT_WORKSPACE = 1 << 28, // a run that needs more takes far longer than making it again does
};

struct dn_cpu {
    dn_backend backend;
    dn_heap *heap;
    dn_threads *threads;
    dn_run run;
    dn_surround *surround;
    void *surround_user;

    // Only one program runs at a time, and none keeps anything here between runs.
    uint8_t *workspace;
    int64_t workspace_bytes;
    int program_count;
};

typedef struct program {
    dn_program base;
    dn_arena arena;
    dn_step **steps; // NULL for a repeat

    // By buffer.
    uint8_t **memory;
    bool *is_held;
    int64_t *capacities, *offsets;

    bool is_bound;
    uint32_t bound_version;
    int64_t temporary_bytes;
    size_t scratch_bytes, shared_bytes;
} program;

static dn_type storage_type(dn_type type) {
    return dn_is_half(type) ? DN_FLOAT32 : type;
}

static void trim(dn_backend *backend, dn_error *error) {
    (void)error;
    dn_cpu *cpu = (dn_cpu *)backend;
    dn_free(cpu->workspace);
    cpu->workspace = NULL;
    cpu->workspace_bytes = 0;
}

// ---- Compiling

static void release_program(dn_program *base) {
    program *p = (program *)base;
    dn_cpu *cpu = (dn_cpu *)base->backend;
    for (int i = 0; p->is_held && i < base->plan->buffers.count; i++)
        if (p->is_held[i]) dn_tensor_unpin(base->plan->buffers.items[i].tensor);
    dn_arena_free(&p->arena);
    dn_free(p);
    if (!--cpu->program_count) trim(&cpu->backend, NULL);
}

static void hold_constant(program *p, const dn_view *view) {
    dn_tensor *tensor = dn_buffer_of(p->base.plan, view)->tensor;
    if (!tensor || p->is_held[view->buffer]) return;
    p->is_held[view->buffer] = dn_tensor_pin(tensor, p->arena.error);
    p->memory[view->buffer] = tensor->data;
}

static int access_count(const dn_kernel *kernel) {
    return kernel->operands.count + dn_written_view_count(kernel) + kernel->input_count;
}

static dn_step *make_step(program *p, const dn_kernel *kernel) {
    const dn_method *method = dn_choose_method(kernel);
    int operands = kernel->operands.count, first_input = operands + dn_written_view_count(kernel);
    dn_step *step = dn_arena_array(&p->arena, 1, method->step_size);
    dn_access *accesses = dn_new(&p->arena, dn_access, access_count(kernel));
    if (!step || !accesses) return NULL;
    *step = (dn_step){kernel,
                      method,
                      &((dn_cpu *)p->base.backend)->run,
                      accesses,
                      accesses + operands,
                      accesses + first_input,
                      .walk = {.access_count = first_input, .accesses = accesses}};
    for (int i = 0; i < access_count(kernel); i++) {
        const dn_view *view = i < operands      ? &kernel->operands.items[i]
                              : i < first_input ? dn_written_view(kernel, i - operands)
                                                : &kernel->inputs[i - first_input];
        const dn_buffer *buffer = dn_buffer_of(p->base.plan, view);
        accesses[i] = (dn_access){view, buffer->type, buffer->kind == DN_BUFFER_CONSTANT,
                                  (ptrdiff_t)dn_type_size(buffer->type)};
        if (!dn_packs_input(p->base.plan, kernel, i - first_input)) hold_constant(p, view);
    }
    return step;
}

static dn_program *compile(dn_backend *backend, const dn_plan *plan, dn_error *error) {
    dn_cpu *cpu = (dn_cpu *)backend;
    program *p = dn_alloc(cpu->heap, sizeof *p, error);
    if (!p) return NULL;
    cpu->program_count++;
    *p = (program){{backend, plan}, {cpu->heap, error}};
    p->steps = dn_new(&p->arena, dn_step *, plan->kernels.count);
    p->memory = dn_new(&p->arena, uint8_t *, plan->buffers.count);
    p->is_held = dn_new(&p->arena, bool, plan->buffers.count);
    p->capacities = dn_new(&p->arena, int64_t, plan->buffers.count);
    p->offsets = dn_new(&p->arena, int64_t, plan->buffers.count);
    for (int i = 0; i < plan->buffers.count && !dn_failed(error); i++)
        if (plan->buffers.items[i].kind == DN_BUFFER_DIMS)
            p->memory[i] =
                dn_new(&p->arena, uint8_t, dn_buffer_bytes(&plan->buffers.items[i]) + DN_ALIGNMENT);

    // Every constant that is read as it stands is held before any is packed, which may free its data.
    for (int k = 0; k < plan->kernels.count && !dn_failed(error); k++)
        if (plan->kernels.items[k]->kind != DN_KERNEL_REPEAT)
            p->steps[k] = make_step(p, plan->kernels.items[k]);
    for (int k = 0; k < plan->kernels.count && !dn_failed(error); k++)
        if (p->steps[k] && p->steps[k]->method->prepare)
            p->steps[k]->method->prepare(p->steps[k], plan, &p->arena);
    if (!dn_failed(error)) return &p->base;
    release_program(&p->base);
    return NULL;
}

// ---- Binding to the present sizes

static bool too_large(const dn_kernel *kernel, const dn_shape *shape, dn_error *error) {
    dn_fail(error, DN_OUT_OF_MEMORY, "out of memory: shape %s is too large", dn_shape_text(shape).text);
    return dn_blame(error, kernel->sources.count ? kernel->sources.items[0] : NULL);
}

// A small buffer that has grown once will probably grow again, so it gets room to spare.
static int64_t capacity_for(int64_t bytes, int64_t capacity) {
    if (DN_MAX(bytes, capacity) > LARGE_BUFFER) return bytes;
    return bytes <= capacity ? capacity : DN_MAX(bytes, capacity + capacity / 4);
}

static bool lay_out(program *p, dn_error *error) {
    const dn_plan *plan = p->base.plan;
    bool has_changed = !p->is_bound;
    for (int i = 0; i < plan->buffers.count; i++) {
        const dn_buffer *buffer = &plan->buffers.items[i];
        if (!dn_is_used(buffer) || !dn_is_in_memory(buffer)) continue;
        int64_t bytes = dn_buffer_bytes(buffer);
        if (bytes > DN_MAX_BYTES)
            return too_large(plan->kernels.items[buffer->first_use], &buffer->shape, error);
        for (int64_t k = 0; buffer->kind == DN_BUFFER_DIMS && k < dn_shape_count_now(&buffer->shape); k++)
            dn_write_element(buffer->type, p->memory[i], (size_t)k,
                             (dn_number){.integer = dn_dim_now(buffer->elements[k])});
        if (buffer->kind != DN_BUFFER_TEMPORARY) continue;
        int64_t capacity = p->is_bound ? capacity_for(bytes, p->capacities[i]) : bytes;
        has_changed |= capacity != p->capacities[i];
        p->capacities[i] = capacity;
    }
    if (has_changed) p->temporary_bytes = dn_plan_offsets(plan, p->capacities, p->offsets, error);
    return p->temporary_bytes >= 0;
}

static bool bind(program *p, dn_error *error) {
    const dn_plan *plan = p->base.plan;
    if (p->is_bound && p->bound_version == plan->dims->version) return true;
    bool laid_out = lay_out(p, error);
    p->is_bound = false;
    p->scratch_bytes = p->shared_bytes = 0;
    for (int k = 0; laid_out && k < plan->kernels.count; k++) {
        dn_step *step = p->steps[k];
        if (!step) continue;
        if (!step->method->bind(step)) return too_large(step->kernel, &step->kernel->space, error);
        p->shared_bytes = DN_MAX(p->shared_bytes, dn_round_up(step->shared_bytes, DN_ALIGNMENT));
        p->scratch_bytes =
            DN_MAX(p->scratch_bytes, dn_round_up(step->scratch_bytes, DN_ALIGNMENT) + DN_ALIGNMENT);
    }
    p->bound_version = plan->dims->version;
    return p->is_bound = laid_out;
}

static int64_t workspace_for(const program *p) {
    int threads = ((dn_cpu *)p->base.backend)->run.thread_count;
    return p->temporary_bytes + DN_ALIGNMENT + (int64_t)p->shared_bytes + (int64_t)p->scratch_bytes * threads;
}

// A plan that cannot be bound counts as larger than any block.
static int64_t unbound_bytes(program *p, dn_error *error) {
    const dn_plan *plan = p->base.plan;
    for (int i = 0; i < plan->buffers.count; i++) p->capacities[i] = dn_buffer_bytes(&plan->buffers.items[i]);
    int64_t bytes = dn_plan_offsets(plan, p->capacities, p->offsets, error);
    return DN_MAX(bytes, DN_MAX_BYTES + 1);
}

static int64_t measure(dn_backend *backend, const dn_plan *plan, dn_error *error) {
    program *p = (program *)compile(backend, plan, error);
    if (!p) return 0;
    int64_t bytes = bind(p, &(dn_error){DN_OK}) ? workspace_for(p) : unbound_bytes(p, error);
    release_program(&p->base);
    return bytes;
}

static bool find_memory(program *p, dn_tensor *const *inputs, dn_tensor *const *outputs, dn_error *error) {
    dn_cpu *cpu = (dn_cpu *)p->base.backend;
    const dn_plan *plan = p->base.plan;
    int64_t needed = workspace_for(p);
    if (needed > cpu->workspace_bytes) {
        dn_free(cpu->workspace);
        cpu->workspace = dn_alloc_zeroed(cpu->heap, needed, error);
        cpu->workspace_bytes = cpu->workspace ? needed : 0;
        if (!cpu->workspace) return false;
    }
    cpu->run.shared = cpu->workspace + p->temporary_bytes + DN_ALIGNMENT;
    cpu->run.scratch = cpu->run.shared + p->shared_bytes;
    cpu->run.scratch_bytes = p->scratch_bytes;

    for (int i = 0; i < plan->buffers.count; i++) {
        const dn_buffer *buffer = &plan->buffers.items[i];
        if (buffer->kind == DN_BUFFER_TEMPORARY) p->memory[i] = cpu->workspace + p->offsets[i];
        if (buffer->kind == DN_BUFFER_INPUT) p->memory[i] = inputs[buffer->index]->data;
        if (buffer->kind == DN_BUFFER_OUTPUT) p->memory[i] = outputs[i]->data;
    }
    return true;
}

// ---- Running

static void announce(const program *p, const dn_kernel *kernel) {
    if (p->base.observer.see) p->base.observer.see(p->base.observer.user, kernel);
}

static void run_step(const program *p, dn_step *step, int64_t loop_step, const dn_error *error) {
    announce(p, step->kernel);
    if (dn_failed(error)) return;
    dn_cpu *cpu = (dn_cpu *)p->base.backend;
    for (dn_access *a = step->accesses; a < step->accesses + access_count(step->kernel); a++) {
        a->memory = p->memory[a->view->buffer];
        a->start = (ptrdiff_t)(dn_dim_now(a->view->offset) + loop_step * dn_dim_now(a->view->advance));
    }
    for (int i = 0; i < cpu->run.thread_count; i++) cpu->run.scratch_holds[i] = 0;
    if (step->setup_count) dn_threads_run(cpu->threads, step->setup_count, step->method->setup, step);
    dn_threads_run(cpu->threads, step->task_count, step->method->task, step);
}

// An observer may allocate.
static void surround(const program *p, bool starting) {
    const dn_cpu *cpu = (dn_cpu *)p->base.backend;
    if (cpu->surround && !p->base.observer.see) cpu->surround(cpu->surround_user, starting);
}

static bool run(dn_program *base, dn_tensor *const *inputs, dn_tensor *const *outputs, dn_error *error) {
    program *p = (program *)base;
    dn_run *state = &((dn_cpu *)base->backend)->run;
    if (!bind(p, error) || !find_memory(p, inputs, outputs, error)) return false;
    surround(p, true);
    for (int k = 0; k < base->plan->kernels.count && !dn_failed(error); k++) {
        const dn_kernel *kernel = base->plan->kernels.items[k];
        if (p->steps[k] && !dn_is_skipped(base->plan, kernel, inputs, outputs))
            run_step(p, p->steps[k], 0, error);
        for (int64_t loop_step = 0; loop_step < dn_dim_now(kernel->steps) && !dn_failed(error); loop_step++)
            for (int i = 1; i <= kernel->body_length; i++) run_step(p, p->steps[k + i], loop_step, error);
        k += kernel->body_length;
    }
    surround(p, false);
    announce(p, NULL);
    if (((dn_cpu *)base->backend)->workspace_bytes > KEPT_WORKSPACE) trim(base->backend, error);
    if (!atomic_exchange(&state->has_fault, false)) return !dn_failed(error);
    return dn_fail_index(error, state->fault.source, state->fault.index, state->fault.extent);
}

// ---- The back end

static dn_tensor *allocate(dn_backend *backend, dn_type type, int rank, const int64_t *dims,
                           dn_error *error) {
    return dn_tensor_new(((dn_cpu *)backend)->heap, type, rank, dims, error);
}

static bool upload(dn_backend *backend, dn_tensor *tensor, dn_error *error) {
    (void)backend;
    return dn_tensor_require_on_host(tensor, error);
}

static const dn_backend CPU = {
    .target = {.name = "the CPU",
               .storage_type = storage_type,
               .kinds_that_read_halves = 1 << DN_KERNEL_ATTENTION,
               .max_head_size = 1024,
               .store_unit = 1,
               .binding_bytes = DN_MAX_BYTES,
               .binding_count = DN_MAX_OPERANDS + 1,
               .has_float64 = true,
               .multiplies_wide_types = true,
               .has_side_outputs = true,
               .reads_quants = true},
    .allocate = allocate,
    .upload = upload,
    .compile = compile,
    .run = run,
    .release_program = release_program,
    .measure = measure,
    .trim = trim,
};

// dn_cpu_create, in the copies of this folder that cmake/native.cmake builds for later instruction sets. A
// dn_cpu is laid out alike in all, and its `backend` leads to the copy that made it.
typedef dn_cpu *creator(dn_heap *heap, int threads, dn_error *error);

#if defined(DN_HAS_COPIES) && defined(__x86_64__)
creator dn_cpu_create_avx2, dn_cpu_create_avx512;

static creator *best_copy(void) {
    __builtin_cpu_init(); // the caller may be a constructor
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return NULL;
    bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
    return has_avx512 ? dn_cpu_create_avx512 : dn_cpu_create_avx2;
}
#elif defined(DN_HAS_COPIES)
#include <sys/auxv.h>
creator dn_cpu_create_dotprod;

static creator *best_copy(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? dn_cpu_create_dotprod : NULL;
}
#else
static creator *best_copy(void) {
    return NULL;
}
#endif

dn_cpu *dn_cpu_create(dn_heap *heap, int threads, dn_error *error) {
    creator *copy = best_copy();
    if (copy) return copy(heap, threads, error);
    dn_cpu *cpu = dn_alloc_zeroed(heap, sizeof *cpu, error);
    if (cpu) cpu->threads = dn_threads_create(heap, threads, error);
    if (!cpu || !cpu->threads) {
        dn_free(cpu);
        return NULL;
    }
    cpu->backend = CPU;
    cpu->heap = heap;
    cpu->run.thread_count = dn_threads_count(cpu->threads);
    return cpu;
}

void dn_cpu_release(dn_cpu *cpu) {
    if (cpu) dn_threads_release(cpu->threads);
    dn_free(cpu);
}

dn_backend *dn_cpu_backend(dn_cpu *cpu) {
    return &cpu->backend;
}
void dn_cpu_serve(dn_cpu *cpu, int worker) {
    dn_threads_serve(cpu->threads, worker);
}
dn_threads *dn_cpu_threads(dn_cpu *cpu) {
    return cpu->threads;
}
void dn_cpu_run_tasks(dn_cpu *cpu, size_t count, dn_task *task, const void *context) {
    if (cpu->surround) cpu->surround(cpu->surround_user, true);
    dn_threads_run(cpu->threads, count, task, context);
    if (cpu->surround) cpu->surround(cpu->surround_user, false);
}
void dn_cpu_surround(dn_cpu *cpu, dn_surround *call, void *user) {
    cpu->surround = call;
    cpu->surround_user = user;
}
