// Scan, sort and scatter. Each takes whole lines along one axis, and lines do not affect each other.
#include <math.h>
#include <string.h>

#include "cpu/microkernels/strips.h"
#include "cpu/step.h"

// What is sorted.
typedef struct entry {
    uint64_t key; // orders as the element does
    int32_t position;
} entry;

static size_t line_length(const dn_step *step) {
    return (size_t)dn_dim_now(step->kernel->inputs[0].shape.dims[step->kernel->axis]);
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
    dn_shape lines = dn_shape_with(kernel->inputs[0].shape, kernel->axis, dn_fixed(1));
    if (!dn_walk_bind(&step->walk, &lines, (dn_walk_order){dn_row_major(), lines.rank}) ||
        (int64_t)line_length(step) > DN_MAX_BYTES / 32)
        return false;
    step->task_count = dn_task_count(step, line_count(&step->walk),
                                     20 * (double)dn_shape_count_now(&kernel->inputs[0].shape));
    step->scratch_bytes = kernel->kind == DN_KERNEL_SORT ? line_length(step) * sizeof(entry) * 3 / 2 : 0;
    return true;
}

// Neighbours along the walk's last axis. The offsets are in the output, then in each input.
typedef struct lines {
    const dn_step *step;
    ptrdiff_t count, length;
    ptrdiff_t start[3], across[3], along[3];
    uint8_t *scratch;
} lines;

enum { OUT, FIRST, SECOND };

static void each_line(void (*work)(const lines *), const dn_step *step, size_t task, int thread) {
    const dn_walk *walk = &step->walk;
    size_t count = line_count(walk), end = dn_first_piece(count, task + 1, step->task_count),
           width = walk->sizes[walk->kept - 1];
    lines l = {step, .length = (ptrdiff_t)line_length(step), .scratch = dn_scratch(step, thread)};
    for (size_t line = dn_first_piece(count, task, step->task_count); line < end; line += (size_t)l.count) {
        l.count = (ptrdiff_t)DN_MIN(end - line, width - line % width);
        for (int i = 0; i < DN_MIN(walk->access_count, DN_COUNT(l.start)); i++) {
            const dn_access *access = &walk->accesses[i];
            l.along[i] = (ptrdiff_t)dn_dim_now(access->view->strides[step->kernel->axis]);
            l.across[i] = access->strides[walk->kept - 1];
            l.start[i] = dn_row_offset(walk, access, line / width) + (ptrdiff_t)(line % width) * l.across[i];
        }
        work(&l);
    }
}

static ptrdiff_t offset_of(const lines *l, int which, ptrdiff_t line, ptrdiff_t position) {
    return l->start[which] + line * l->across[which] + position * l->along[which];
}

static void *address_of(const lines *l, int which, ptrdiff_t line, ptrdiff_t position) {
    return dn_access_at(&l->step->walk.accesses[which], offset_of(l, which, line, position));
}

enum { BATCH = 256 };

// Reads the next batch of a line of the first input, and returns its size.
static size_t read_batch(const lines *l, ptrdiff_t line, ptrdiff_t position, dn_number *numbers) {
    dn_number strip[BATCH];
    size_t count = (size_t)DN_MIN(l->length - position, BATCH);
    dn_load_block(l->step->inputs->type, strip, address_of(l, FIRST, line, position),
                  (dn_block){1, count, 0, l->along[FIRST]});
    dn_widen_strip(l->step->inputs->type, numbers, strip, count);
    return count;
}

static void scan_lines(const lines *l) {
    dn_type type = l->step->output->type;
    dn_number totals[1 + BATCH], strip[BATCH]; // the first is carried from the batch before
    for (ptrdiff_t line = 0; line < l->count; line++) {
        for (ptrdiff_t position = 0; position < l->length; position += BATCH) {
            size_t count = read_batch(l, line, position, totals + 1), skipped = position == 0;
            dn_number *first = totals + skipped;
            dn_apply_numbers(l->step->kernel->op, type, first + 1, first, first + 1, count - skipped);
            totals[0] = totals[count];
            dn_narrow_strip(type, strip, totals + 1, count);
            dn_store_block(type, address_of(l, OUT, line, position), strip,
                           (dn_block){1, count, 0, l->along[OUT]});
        }
    }
}

// ---- Sorting

static uint64_t real_key(dn_number n) {
    if (isnan(n.real)) return UINT64_MAX;
    return n.real < 0 ? ~(uint64_t)n.integer : (uint64_t)n.integer | UINT64_C(1) << 63;
}

// A merge sort, because it keeps ties in order.
static void sort_entries(entry *entries, entry *spare, size_t count) {
    if (count < 2) return;
    size_t half = count / 2;
    sort_entries(entries, spare, half);
    sort_entries(entries + half, spare, count - half);
    for (size_t i = 0; i < half; i++) spare[i] = entries[i];
    for (size_t i = 0, left = 0, right = half; left < half; i++)
        entries[i] =
            right == count || spare[left].key <= entries[right].key ? spare[left++] : entries[right++];
}

// When only the first few are wanted, most elements are dismissed by one comparison with the worst of the
// best so far.
static void sort_line(const lines *l, ptrdiff_t line) {
    dn_type type = l->step->inputs->type;
    bool is_real = dn_is_float(type), has_limit = false;
    uint64_t bias = type == DN_UINT64 ? 0 : UINT64_C(1) << 63,
             flip = l->step->kernel->descending ? UINT64_MAX : 0;
    size_t wanted = (size_t)dn_dim_now(l->step->kernel->wanted), count = 0;
    entry *entries = (entry *)l->scratch, *spare = entries + l->length;
    dn_number numbers[BATCH];
    for (ptrdiff_t position = 0; position < l->length; position += BATCH) {
        for (size_t i = 0, n = read_batch(l, line, position, numbers); i < n; i++) {
            uint64_t key = (is_real ? real_key(numbers[i]) : (uint64_t)numbers[i].integer ^ bias) ^ flip;
            if (!has_limit || key < entries[wanted - 1].key)
                entries[count++] = (entry){key, (int32_t)position + (int32_t)i};
        }
        if (count / 2 < wanted && position + BATCH < l->length) continue;
        sort_entries(entries, spare, count);
        count = wanted;
        has_limit = true;
    }
    for (size_t i = 0; i < wanted; i++)
        *(int32_t *)address_of(l, OUT, line, (ptrdiff_t)i) = entries[i].position;
}

static void sort_lines(const lines *l) {
    for (ptrdiff_t line = 0; line < l->count; line++) sort_line(l, line);
}

// ---- Scattering

static void scatter_lines(const lines *l) {
    const dn_kernel *kernel = l->step->kernel;
    const dn_access *indices = &l->step->inputs[0], *updates = &l->step->inputs[1], *out = l->step->output;
    dn_indexed_axis axis = {dn_dim_now(kernel->space.dims[kernel->axis]), kernel->checked,
                            kernel->sources.count ? kernel->sources.items[0] : NULL, l->step->run};
    bool moves_words = kernel->op == DN_REPLACE && updates->type == out->type && out->element_size == 4;
    for (ptrdiff_t position = 0; position < l->length; position++) {
        for (ptrdiff_t line = 0; line < l->count; line++) {
            ptrdiff_t place =
                dn_resolve_index(&axis, dn_index_at(indices, offset_of(l, FIRST, line, position)));
            void *to = address_of(l, OUT, line, place), *from = address_of(l, SECOND, line, position);
            if (moves_words) {
                memcpy(to, from, 4);
                continue;
            }
            dn_number old = dn_read_element(out->type, to, 0),
                      update = dn_read_element(updates->type, from, 0);
            dn_apply_numbers(kernel->op, out->type, &update, &old, &update, 1);
            dn_write_element(out->type, to, 0, update);
        }
    }
}

static void scan_task(const void *step, size_t index, int thread) {
    each_line(scan_lines, step, index, thread);
}
static void sort_task(const void *step, size_t index, int thread) {
    each_line(sort_lines, step, index, thread);
}
static void scatter_task(const void *step, size_t index, int thread) {
    each_line(scatter_lines, step, index, thread);
}

const dn_method dn_scan_method = {sizeof(dn_step), prepare, bind, scan_task};
const dn_method dn_sort_method = {sizeof(dn_step), prepare, bind, sort_task};
const dn_method dn_scatter_method = {sizeof(dn_step), prepare, bind, scatter_task};
