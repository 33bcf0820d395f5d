// The GPU as a back end: what it can do, and which kernels it refuses.
#include "gpu/program.h"
#include "gpu/queue.h"
#include "gpu/submits.h"
#include "gpu/webgl/webgl.h"
#include "gpu/webgpu/webgpu.h"
#include "plan/memory.h"

enum { MAX_HEAD_SIZE = 512 }; // 128 threads, with four columns of the values each

static dn_gpu *gpu_of(dn_backend *backend) {
    return (dn_gpu *)backend;
}

// One invocation must write each whole word, so narrow values take a word each until they leave the plan.
static dn_type storage_type(dn_type type) {
    return dn_type_size(type) < 4 ? dn_compute_type(type) : type;
}

// ---- Kernels

static bool can_bind(const dn_target *target, const dn_buffer *buffer, dn_error *reason) {
    if (!dn_is_in_memory(buffer) || buffer->kind == DN_BUFFER_CONSTANT) return true;
    dn_dim most = dn_fixed(target->binding_bytes / (int64_t)dn_type_size(buffer->type));
    return !dn_dim_less(most, dn_shape_count(&buffer->shape)) ||
           dn_fail(reason, DN_UNSUPPORTED, "a %s tensor of shape %s is larger than the GPU can bind",
                   dn_type_name(buffer->type), dn_shape_text(&buffer->shape).text);
}

static bool supports(dn_backend *backend, const dn_plan *plan, const dn_kernel *kernel, dn_error *reason) {
    const dn_target *target = &backend->target;
    if (kernel->kind == DN_KERNEL_REPEAT) return true;
    for (int i = 0; i < dn_written_view_count(kernel); i++)
        can_bind(target, dn_buffer_of(plan, dn_written_view(kernel, i)), reason);
    for (int i = 0; i < dn_read_view_count(kernel); i++)
        can_bind(target, dn_buffer_of(plan, dn_read_view(kernel, i)), reason);
    int bindings = dn_count_bindings(plan, target, kernel);
    if (bindings > target->binding_count)
        dn_fail(reason, DN_UNSUPPORTED, "a kernel needs %d buffers, and the GPU can bind %d", bindings,
                target->binding_count);
    // Attention never counts its scores. Otherwise only a reduction over a broadcast can be this large.
    if (kernel->kind != DN_KERNEL_ATTENTION &&
        dn_dim_less(dn_fixed(INT32_MAX), dn_shape_count(&kernel->space)))
        dn_fail(reason, DN_UNSUPPORTED, "a kernel over %s has more elements than a shader can count",
                dn_shape_text(&kernel->space).text);
    if (gpu_of(backend)->limits.webgl) gpu_of(backend)->limits.webgl->check_drawable(kernel, reason);
    return !dn_failed(reason);
}

// ---- Buffers

static dn_tensor *allocate(dn_backend *backend, dn_type type, int rank, const int64_t *dims,
                           dn_error *error) {
    return dn_gpu_tensor(gpu_of(backend), type, rank, dims, error);
}

static bool upload(dn_backend *backend, dn_tensor *tensor, dn_error *error) {
    return dn_gpu_buffer(gpu_of(backend), tensor, error);
}

static bool download(dn_backend *backend, dn_tensor *tensor, dn_error *error) {
    return dn_gpu_download(gpu_of(backend), tensor, error);
}

static bool copy(dn_backend *backend, dn_tensor *from, dn_tensor *to, dn_error *error) {
    return dn_gpu_copy(gpu_of(backend), from, to, error);
}

// ---- Working memory

// What a kernel has besides its variant's scratch memory, for its parameters and for the parts of a long
// reduction, is small.
static int64_t measure(dn_backend *backend, const dn_plan *plan, dn_error *error) {
    enum { BYTES_A_KERNEL = 1024, PARTS_BYTES = 1 << 16 };
    const dn_gpu_limits *limits = &gpu_of(backend)->limits;
    dn_scratch most = {0};
    for (int k = 0; k < plan->kernels.count; k++) {
        const dn_kernel *kernel = plan->kernels.items[k];
        dn_scratch own = limits->webgpu ? limits->webgpu->scratch_of(plan, kernel, limits) : (dn_scratch){0};
        most.first = DN_MAX(most.first, kernel->kind == DN_KERNEL_ROW ? PARTS_BYTES : own.first);
        most.second = DN_MAX(most.second, own.second);
    }
    return dn_slot_bytes(plan, error) + dn_pooled_bytes(most.first) +
           (most.second ? dn_pooled_bytes(most.second) : 0) + (int64_t)plan->kernels.count * BYTES_A_KERNEL;
}

static void trim(dn_backend *backend, dn_error *error) {
    DN_ENQUEUE(gpu_of(backend), error, DN_TRIM);
}

// ---- The back end

static bool is_backlogged(const dn_backend *backend) {
    return dn_gpu_is_full((const dn_gpu *)backend);
}

static void release(dn_backend *backend) {
    dn_gpu_release(gpu_of(backend));
}

static const dn_backend WEBGPU = {
    .target = {.name = "WebGPU",
               .storage_type = storage_type,
               .kinds_that_read_halves = ~0U,
               .max_head_size = MAX_HEAD_SIZE,
               .takes_strided_channels = true,
               .store_unit = 4,
               .wants_filters_innermost = true,
               .cuts_columns = true,
               .has_side_outputs = true,
               .merges_dispatches = true,
               .reads_quants = true},
    .allocate = allocate,
    .upload = upload,
    .download = download,
    .copy = copy,
    .supports = supports,
    .compile = dn_gpu_compile,
    .run = dn_gpu_run,
    .release_program = dn_gpu_release_program,
    .measure = measure,
    .trim = trim,
    .is_backlogged = is_backlogged,
    .release = release,
};

dn_gpu *dn_gpu_create(dn_heap *heap, dn_gpu_limits limits, dn_error *error) {
    dn_gpu *gpu = dn_alloc(heap, sizeof *gpu, error);
    if (!gpu) return NULL;
    limits.binding_bytes = DN_MIN(limits.binding_bytes, INT64_C(1) << 30);
    limits.binding_count = DN_MIN(limits.binding_count, DN_MAX_BINDINGS);
    limits.group_threads = limits.group_threads < DN_MAX_WORKGROUP_THREADS ? DN_MAX_WORKGROUP_THREADS / 2
                                                                           : DN_MAX_WORKGROUP_THREADS;
    if (!limits.submit_work) limits.submit_work = dn_first_submit_work(&limits);
    *gpu = (dn_gpu){.backend = WEBGPU,
                    .references = 1,
                    .heap = heap,
                    .limits = limits,
                    .arena = {heap},
                    .submit_work = (double)limits.submit_work};
    dn_target *target = &gpu->backend.target;
    if (limits.webgl) *target = limits.webgl->target(target);
    target->binding_bytes = limits.binding_bytes;
    target->binding_count = limits.binding_count;
    dn_gpu_tune(gpu, limits.options, limits.busy_threads);
    return gpu;
}

void dn_gpu_tune(dn_gpu *gpu, uint32_t options, int busy_threads) {
    gpu->limits.options = options;
    gpu->limits.busy_threads = busy_threads;
    gpu->backend.target.stores_halves = options & DN_HALVES;
}

void dn_gpu_release(dn_gpu *gpu) {
    if (!gpu || --gpu->references) return;
    if (gpu->list) dn_arena_free(&gpu->list->arena);
    dn_free(gpu->list);
    dn_arena_free(&gpu->arena);
    dn_free(gpu->words);
    dn_free(gpu);
}

dn_backend *dn_gpu_backend(dn_gpu *gpu) {
    return &gpu->backend;
}
