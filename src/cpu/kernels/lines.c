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

enum { BATCH = 256, FEW = 16 };

// Reads the next batch of a line of the first input, and returns its size.
static size_t read_batch(const lines *l, ptrdiff_t line, ptrdiff_t position, dn_number *numbers) {
    dn_number strip[BATCH];
    size_t count = (size_t)DN_MIN(l->length - position, BATCH);
    dn_load_block(l->step->inputs->type, strip, address_of(l, FIRST, line, position),
                  (dn_block){1, count, 0, l->along[FIRST]});
    dn_widen_strip(l->step->inputs->type, numbers, strip, count);
    return count;
}

// Where it is the lines that are neighbours in memory, a batch of them moves on together.
static void scan_across(const lines *l) {
    dn_type type = l->step->output->type, given = l->step->inputs->type;
    dn_number totals[BATCH], next[BATCH], strip[BATCH];
    for (ptrdiff_t line = 0; line < l->count; line += BATCH) {
        size_t count = (size_t)DN_MIN(l->count - line, BATCH);
        for (ptrdiff_t position = 0; position < l->length; position++) {
            dn_load_block(given, strip, address_of(l, FIRST, line, position), (dn_block){1, count, 0, 1});
            dn_widen_strip(given, position ? next : totals, strip, count);
            if (position) dn_apply_numbers(l->step->kernel->op, type, totals, totals, next, count);
            dn_narrow_strip(type, strip, totals, count);
            dn_store_block(type, address_of(l, OUT, line, position), strip,
                           (dn_block){1, count, 0, l->across[OUT]});
        }
    }
}

static void scan_along(const lines *l) {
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

static bool are_side_by_side(const lines *l, int which) {
    return l->across[which] == 1 && l->count >= FEW;
}

static void scan_lines(const lines *l) {
    (are_side_by_side(l, FIRST) ? scan_across : scan_along)(l);
}

// ---- Sorting

// It has no branch on the sign, which a processor could not foresee. Adding zero makes -0 the same as 0.
static uint64_t real_key(dn_number n) {
    n.real += 0.0;
    return isnan(n.real) ? UINT64_MAX : (uint64_t)(n.integer ^ (n.integer >> 63 | INT64_MIN));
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

// Keeps the best `wanted` in order. A later element goes behind its equals.
static size_t insert(entry *entries, size_t count, size_t wanted, entry added) {
    size_t place = DN_MIN(count, wanted - 1);
    for (; place && added.key < entries[place - 1].key; place--) entries[place] = entries[place - 1];
    entries[place] = added;
    return DN_MIN(count + 1, wanted);
}

// When only the first few are wanted, most elements are dismissed by one comparison with the worst of the
// best so far. The rest are inserted if very few are wanted, or else gathered and sorted from time to time.
static void sort_line(const lines *l, ptrdiff_t line) {
    dn_type type = l->step->inputs->type;
    bool is_real = dn_is_float(type), has_limit = false;
    uint64_t bias = type == DN_UINT64 ? 0 : UINT64_C(1) << 63,
             flip = l->step->kernel->descending ? UINT64_MAX : 0;
    size_t wanted = (size_t)dn_dim_now(l->step->kernel->wanted), count = 0;
    bool inserts = wanted <= 4 * FEW;
    entry *entries = (entry *)l->scratch, *spare = entries + l->length;
    dn_number numbers[BATCH];
    for (ptrdiff_t position = 0; position < l->length; position += BATCH) {
        for (size_t i = 0, n = read_batch(l, line, position, numbers); i < n; i++) {
            uint64_t key = (is_real ? real_key(numbers[i]) : (uint64_t)numbers[i].integer ^ bias) ^ flip;
            if (has_limit && key >= entries[wanted - 1].key) continue;
            entry added = {key, (int32_t)position + (int32_t)i};
            if (inserts)
                has_limit = (count = insert(entries, count, wanted, added)) == wanted;
            else
                entries[count++] = added;
        }
        if (inserts || (count / 2 < wanted && position + BATCH < l->length)) continue;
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

static void combine_element(const dn_step *step, void *to, const void *from) {
    dn_type type = step->output->type;
    dn_number old = dn_read_element(type, to, 0), update = dn_read_element(step->inputs[1].type, from, 0);
    dn_apply_numbers(step->kernel->op, type, &update, &old, &update, 1);
    dn_write_element(type, to, 0, update);
}

// `count` updates from a line and position on, which go across the lines or else along one.
static void scatter_run(const lines *l, ptrdiff_t line, ptrdiff_t position, ptrdiff_t count,
                        bool goes_across) {
    const dn_kernel *kernel = l->step->kernel;
    const dn_access *indices = &l->step->inputs[0], *updates = &l->step->inputs[1], *out = l->step->output;
    dn_indexed_axis axis = {dn_dim_now(kernel->space.dims[kernel->axis]), kernel->checked,
                            kernel->sources.count ? kernel->sources.items[0] : NULL, l->step->run};
    const ptrdiff_t *steps = goes_across ? l->across : l->along;
    ptrdiff_t index_step = steps[FIRST] * indices->element_size,
              from_step = steps[SECOND] * updates->element_size;
    ptrdiff_t start_step = goes_across ? l->across[OUT] * out->element_size : 0,
              stride = l->along[OUT] * out->element_size;
    bool has_long_indices = indices->type == DN_INT64,
         has_words = updates->type == out->type && out->element_size == 4;
    bool moves = has_words && kernel->op == DN_REPLACE,
         adds = has_words && kernel->op == DN_ADD && out->type == DN_FLOAT32;

    uint8_t *start = address_of(l, OUT, line, 0);
    const uint8_t *index = address_of(l, FIRST, line, position),
                  *from = address_of(l, SECOND, line, position);
    if (moves && !index_step && start_step == 4 && from_step == 4) {
        ptrdiff_t place = dn_resolve_index(&axis, dn_index_at(indices, offset_of(l, FIRST, line, position)));
        memcpy(start + place * stride, from, 4 * (size_t)count);
        return;
    }
    for (; count--; start += start_step, index += index_step, from += from_step) {
        void *to = start + stride * dn_resolve_index(&axis, has_long_indices ? *(const int64_t *)index
                                                                             : *(const int32_t *)index);
        if (moves)
            memcpy(to, from, 4);
        else if (adds)
            *(float *)to += *(const float *)from;
        else
            combine_element(l->step, to, from);
    }
}

static void scatter_lines(const lines *l) {
    bool goes_across = are_side_by_side(l, OUT) || l->length < FEW;
    for (ptrdiff_t position = 0; goes_across && position < l->length; position++)
        scatter_run(l, 0, position, l->count, true);
    for (ptrdiff_t line = 0; !goes_across && line < l->count; line++)
        scatter_run(l, line, 0, l->length, false);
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
