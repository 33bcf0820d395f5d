// Scan, sort and scatter. Each takes whole lines along one axis, and lines do not affect each other.
#include <math.h>
#include <string.h>

#include "cpu/step.h"
#include "cpu/strips.h"

static size_t line_length(const dn_step *step) {
    return (size_t)dn_dim_now(step->kernel->inputs[0].shape.dims[step->kernel->settings.axis]);
}

static ptrdiff_t along_line(const dn_step *step, const dn_access *access) {
    return (ptrdiff_t)dn_dim_now(access->view->strides[step->kernel->settings.axis]);
}

static size_t line_count(const dn_walk *walk) {
    size_t count = 1;
    for (int axis = 0; axis < walk->rank; axis++) count *= walk->sizes[axis];
    return count;
}

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    (void)plan, (void)arena;
    step->walk.access_count += step->kernel->input_count;
    return true;
}

static bool bind(dn_step *step) {
    const dn_kernel *kernel = step->kernel;
    dn_shape lines = dn_shape_with(kernel->inputs[0].shape, kernel->settings.axis, dn_fixed(1));
    if (!dn_walk_bind(&step->walk, &lines, (dn_walk_order){dn_row_major(), lines.rank}) ||
        (int64_t)line_length(step) > DN_MAX_BYTES / 16)
        return false;
    step->task_count = dn_task_count(step, line_count(&step->walk),
                                     20 * (double)dn_shape_count_now(&kernel->inputs[0].shape));
    step->scratch_bytes =
        kernel->kind == DN_KERNEL_SORT ? line_length(step) * (sizeof(uint64_t) + 2 * sizeof(int32_t)) : 0;
    return true;
}

// `starts` has the line's offset in the output, then in each input.
typedef void line_work(const dn_step *step, const ptrdiff_t *starts, uint8_t *scratch);

static void each_line(line_work *work, const dn_step *step, size_t task, int thread) {
    const dn_walk *walk = &step->walk;
    size_t count = line_count(walk), end = dn_first_piece(count, task + 1, step->task_count),
           width = walk->sizes[walk->kept - 1];
    for (size_t line = dn_first_piece(count, task, step->task_count); line < end; line++) {
        ptrdiff_t starts[3] = {0};
        for (int i = 0; i < walk->access_count; i++) {
            const dn_access *access = &walk->accesses[i];
            starts[i] = dn_row_offset(walk, access, line / width) +
                        (ptrdiff_t)(line % width) * access->strides[walk->kept - 1];
        }
        work(step, starts, dn_scratch(step, thread));
    }
}

static dn_number read_at(const dn_access *access, ptrdiff_t offset) {
    return dn_read_element(access->type, dn_access_at(access, offset), 0);
}

static void scan_line(const dn_step *step, const ptrdiff_t *starts, uint8_t *scratch) {
    (void)scratch;
    const dn_access *in = step->inputs, *out = step->output;
    ptrdiff_t in_stride = along_line(step, in), out_stride = along_line(step, out),
              length = (ptrdiff_t)line_length(step);
    dn_number total = read_at(in, starts[1]);
    for (ptrdiff_t i = 0; i < length; i++) {
        dn_number next = read_at(in, starts[1] + i * in_stride);
        if (i) dn_apply_numbers(step->kernel->settings.op, in->type, &total, &total, &next, 1);
        dn_write_element(out->type, dn_access_at(out, starts[0] + i * out_stride), 0, total);
    }
}

// A number that orders as the element does.
static uint64_t sort_key(dn_type type, dn_number n) {
    const uint64_t sign = UINT64_C(1) << 63;
    if (!dn_is_float(type)) return (uint64_t)n.integer ^ (type == DN_UINT64 ? 0 : sign);
    if (isnan(n.real)) return UINT64_MAX;
    return n.real < 0 ? ~(uint64_t)n.integer : (uint64_t)n.integer | sign;
}

// A merge sort, because it keeps ties in order.
static void sort_line(const dn_step *step, const ptrdiff_t *starts, uint8_t *scratch) {
    const dn_access *in = step->inputs, *out = step->output;
    size_t length = line_length(step);
    uint64_t *keys = (uint64_t *)scratch, flip = step->kernel->settings.descending ? UINT64_MAX : 0;
    int32_t *from = (int32_t *)(keys + length), *to = from + length;
    ptrdiff_t stride = along_line(step, in);
    for (size_t i = 0; i < length; i++) {
        keys[i] = sort_key(in->type, read_at(in, starts[1] + (ptrdiff_t)i * stride)) ^ flip;
        from[i] = (int32_t)i;
    }
    for (size_t width = 1; width < length; width *= 2) {
        for (size_t start = 0; start < length; start += 2 * width) {
            size_t middle = DN_LEAST(start + width, length), end = DN_LEAST(middle + width, length);
            for (size_t i = start, left = start, right = middle; i < end; i++)
                to[i] =
                    from[right == end || (left < middle && keys[from[left]] <= keys[from[right]]) ? left++
                                                                                                  : right++];
        }
        int32_t *merged = to;
        to = from;
        from = merged;
    }
    dn_store_block(DN_INT32, dn_access_at(out, starts[0]), from,
                   (dn_block){1, length, 0, along_line(step, out)});
}

static void scatter_line(const dn_step *step, const ptrdiff_t *starts, uint8_t *scratch) {
    (void)scratch;
    const dn_kernel *kernel = step->kernel;
    const dn_access *indices = &step->inputs[0], *updates = &step->inputs[1], *out = step->output;
    ptrdiff_t index_stride = along_line(step, indices), update_stride = along_line(step, updates),
              out_stride = along_line(step, out);
    int64_t extent = dn_dim_now(kernel->space.dims[kernel->settings.axis]);
    const dn_source *source = kernel->sources.count ? kernel->sources.items[0] : NULL;
    for (ptrdiff_t i = 0, length = (ptrdiff_t)line_length(step); i < length; i++) {
        int64_t index = dn_index_at(indices, starts[1] + i * index_stride);
        ptrdiff_t at =
            starts[0] +
            dn_resolve_index(step->run, index, extent, kernel->settings.checked, source) * out_stride;
        dn_number old = read_at(out, at), update = read_at(updates, starts[2] + i * update_stride);
        dn_apply_numbers(kernel->settings.op, out->type, &update, &old, &update, 1);
        dn_write_element(out->type, dn_access_at(out, at), 0, update);
    }
}

static void scan_task(const void *step, size_t index, int thread) {
    each_line(scan_line, step, index, thread);
}
static void sort_task(const void *step, size_t index, int thread) {
    each_line(sort_line, step, index, thread);
}
static void scatter_task(const void *step, size_t index, int thread) {
    each_line(scatter_line, step, index, thread);
}

const dn_method dn_scan_method = {sizeof(dn_step), prepare, bind, scan_task};
const dn_method dn_sort_method = {sizeof(dn_step), prepare, bind, sort_task};
const dn_method dn_scatter_method = {sizeof(dn_step), prepare, bind, scatter_task};
