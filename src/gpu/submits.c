#include "gpu/submits.h"

#include <math.h>

#include "gpu/queue.h"

// These are estimates for a slow phone, of 10 billion multiply-adds and 5 GB a second, and two microseconds
// for a load that misses the cache. So a submit takes it about a quarter of a second.
enum { INSTRUCTION_WORK = 4, PHONE_THREADS = 1 << 14 };
enum { WORK_A_THREAD = 1 << 17, SUBMIT_LATENCY = 1 << 17, DISPATCH_LATENCY = 16 };

// What a workgroup does in the time of one such load.
enum { GROUP_WORK_A_LOAD = 2048 };

// A timed GPU gets submits this long. The margin is for kernels that are slower than those that were timed.
enum { SUBMIT_MILLISECONDS = 50 };

int64_t dn_first_submit_work(const dn_gpu_limits *limits) {
    int64_t work = (int64_t)DN_MAX(limits->busy_threads, PHONE_THREADS) * WORK_A_THREAD;
    return limits->webgl ? work / 2 : work; // fragments cannot share their loads
}

static double size_of(const dn_shape *shape, int axis) {
    return (double)dn_dim_now(shape->dims[axis < 0 ? shape->rank + axis : axis]);
}

static double count_of(const dn_shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++) count *= size_of(shape, axis);
    return count;
}

// That one output of a window meets.
static double taps_of(const dn_window *w) {
    double taps = 1;
    for (int i = 0; i < w->rank; i++)
        taps *= w->transposed && w->dilation[i] == 1 ? ceil((double)w->size[i] / w->stride[i]) : w->size[i];
    return taps;
}

// For one element of the kernel's space, without the instructions. Channels are read four at a time.
static double inner_work(const dn_kernel *kernel, const dn_gpu_limits *limits) {
    const dn_view *in = kernel->inputs;
    const dn_window *window = &kernel->window;
    switch (kernel->kind) {
    case DN_KERNEL_EXPERTS:
    case DN_KERNEL_MATMUL: return size_of(&in[0].shape, -1) * (1 + kernel->has_second_product);
    case DN_KERNEL_CONV: return taps_of(window) * DN_MAX(size_of(&in[1].shape, 2), 4);
    case DN_KERNEL_POOL: return taps_of(window) * 4;
    case DN_KERNEL_WEIGHT_GRADIENT: return taps_of(window) * DN_MAX(size_of(&kernel->output.shape, -1), 4);
    case DN_KERNEL_ATTENTION: return 2 * (size_of(&in[0].shape, -1) + size_of(&in[2].shape, -1));
    case DN_KERNEL_LINEAR_ATTENTION: return 4 * size_of(&in[0].shape, -1);
    case DN_KERNEL_SCAN: return DN_LOAD_WORK * (limits->webgl ? size_of(&kernel->space, kernel->axis) : 2);
    default: return 0;
    }
}

// A few rows meet only some of the experts.
static double share_read(const dn_kernel *kernel) {
    if (kernel->kind != DN_KERNEL_EXPERTS) return 1;
    return DN_MIN(size_of(&kernel->space, 0) * size_of(&kernel->space, 1) / kernel->expert_count, 1);
}

static double estimate_work(const dn_kernel *kernel, const dn_gpu_limits *limits) {
    double each = DN_LOAD_WORK * (kernel->operands.count + 1) + INSTRUCTION_WORK * kernel->instructions.count;
    double work = count_of(&kernel->space) * (each + inner_work(kernel, limits));
    double share = share_read(kernel);
    for (int i = 0; i < kernel->input_count; i++)
        work += DN_LOAD_WORK * share * count_of(&kernel->inputs[i].shape);
    return work;
}

double dn_copy_work(size_t bytes) {
    return 2.0 * DN_LOAD_WORK * (double)bytes / sizeof(float);
}

static int count_passes(const dn_dispatch *step) {
    if (step->updates_a_pass) return (int)ceil((double)dn_dim_now(step->updates) / step->updates_a_pass);
    int passes = 1;
    for (int64_t run = DN_MERGED_RUNS; run < dn_dim_now(step->sorted); run *= DN_MERGED_RUNS) passes++;
    return passes;
}

double dn_step_work(const dn_dispatch *step, const dn_gpu_limits *limits) {
    return dn_dim_is(step->work, 0) ? estimate_work(step->kernel, limits) : (double)dn_dim_now(step->work);
}

void dn_schedule_step(const dn_gpu *gpu, dn_dispatch *step) {
    const dn_kernel *kernel = step->kernel;
    double work = dn_step_work(step, &gpu->limits);
    for (const dn_kernel *k = kernel->sibling; k && step->has_siblings; k = k->sibling)
        work += estimate_work(k, &gpu->limits);
    int64_t groups = DN_MAX(dn_dim_now(step->groups), 1), range = groups;
    if (step->takes_ranges && work > gpu->submit_work) {
        range = (int64_t)ceil((double)groups / ceil(work / gpu->submit_work));
        // A grid is a rectangle, and must not reach into the next range.
        if (range > DN_GRID_WIDTH) range -= range % DN_GRID_WIDTH;
    }
    double group_work = work / (double)groups,
           latency = gpu->limits.webgl ? 0 : group_work / GROUP_WORK_A_LOAD;
    if (step->updates_a_pass) latency = (double)DN_MIN(dn_dim_now(step->updates), step->updates_a_pass);
    if (kernel->kind == DN_KERNEL_LINEAR_ATTENTION) latency = DN_MAX(latency, size_of(&kernel->space, 0));
    step->schedule = (dn_step_schedule){.passes = count_passes(step),
                                        .groups = groups,
                                        .range = range,
                                        .group_work = group_work,
                                        .latency = latency};
}

void dn_make_room(dn_gpu *gpu, double work, double latency, dn_error *error) {
    double share = work / gpu->submit_work + (latency + DISPATCH_LATENCY) / SUBMIT_LATENCY;
    if (gpu->submit_share > 0 && gpu->submit_share + share > 1) {
        if (dn_present_list(gpu, error)) DN_ENQUEUE(gpu, error, DN_SUBMIT); // the list will be timed
        gpu->submit_share = 0;
    }
    gpu->submit_share += share;
    gpu->list_work += work;
}

// The time includes the host's, so the GPU is at least this fast.
void dn_gpu_timed(dn_gpu *gpu, const dn_gpu_list *list, double milliseconds) {
    double speed = list->work / (milliseconds + 1); // a browser may round its clock to a millisecond
    gpu->submit_work = DN_MAX(gpu->submit_work, speed * SUBMIT_MILLISECONDS);
}
