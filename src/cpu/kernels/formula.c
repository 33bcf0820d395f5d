#include "cpu/kernels/formula.h"

#include <string.h>

#include "cpu/microkernels/simd.h"
#include "cpu/microkernels/strips.h"

enum { SHORT_RUN = 8 }; // elements, which are quicker to move one by one

static uint64_t bit(int instruction) {
    return UINT64_C(1) << instruction;
}
static size_t compute_size(dn_type type) {
    return dn_type_size(dn_compute_type(type));
}

void dn_formula_prepare(dn_formula *formula, const dn_kernel *kernel, int anchor) {
    const dn_instruction *all = kernel->instructions.items;
    formula->anchor = anchor;
    formula->result = kernel->instructions.count - 1;
    for (int i = 0; i < kernel->instructions.count; i++) {
        dn_idiom idiom = formula->idioms[i] = dn_find_idiom(kernel, i, anchor);
        const int arguments[] = {all[i].a, all[i].b, all[i].c},
                  parts[] = {idiom.x, idiom.scale, idiom.zero_point};
        formula->needs[i] = all[i].action == DN_DO_NUMBER ? 0 : bit(i);
        for (int k = 0; k < (idiom.kind ? 3 : DN_MIN(all[i].argument_count, 3)) && i != anchor; k++) {
            int needed = idiom.kind ? parts[k] : arguments[k];
            if (needed >= 0 && !all[needed].per_row) formula->needs[i] |= formula->needs[needed];
        }
    }
}

size_t dn_formula_bind(dn_formula *f, const dn_step *step, size_t max_columns, size_t elements) {
    const dn_kernel *kernel = step->kernel;
    f->columns = DN_MIN(step->walk.sizes[f->column_axis], max_columns);
    f->rows = DN_MAX(DN_MIN(step->walk.sizes[f->row_axis], elements / f->columns), 1);
    size_t widest = 4;
    for (int i = 0; i < kernel->instructions.count; i++)
        widest = DN_MAX(widest, compute_size(kernel->instructions.items[i].type));
    f->strip_bytes = dn_round_up(f->rows * f->columns * widest, DN_ALIGNMENT) + DN_ALIGNMENT;
    // A reduction takes four more strips, for two sets of wide totals.
    return f->strip_bytes * ((size_t)kernel->instructions.count + (kernel->reduced ? 4 : 0));
}

static uint8_t *strip_of(const dn_cursor *c, int instruction) {
    return c->strips + (size_t)instruction * c->formula->strip_bytes;
}

// Repeats a strip of one row down a block, or one of one column across it.
static void spread(dn_type type, void *out, const void *strip, size_t rows, size_t columns,
                   ptrdiff_t row_stride, ptrdiff_t column_stride) {
    dn_load_block(dn_compute_type(type), out, strip, (dn_block){rows, columns, row_stride, column_stride});
}

void dn_cursor_begin(dn_cursor *c, const dn_step *step, const dn_formula *formula, uint8_t *scratch) {
    c->step = step;
    c->formula = formula;
    c->strips = scratch;
    memset(c->at, 0, sizeof c->at);
    for (int i = 0; i < step->kernel->instructions.count; i++) {
        const dn_instruction *instruction = &step->kernel->instructions.items[i];
        if (instruction->action != DN_DO_NUMBER) continue;
        size_t count =
            instruction->per_row ? DN_MAX(formula->rows, formula->columns) : formula->rows * formula->columns;
        dn_number one;
        dn_narrow_strip(instruction->type, &one, &instruction->number, 1);
        spread(instruction->type, strip_of(c, i), &one, 1, count, 0, 0);
        c->results[i] = strip_of(c, i);
    }
}

bool dn_cursor_advance(dn_cursor *c, int first, int end) {
    const dn_formula *f = c->formula;
    const size_t *sizes = c->step->walk.sizes;
    int axis = end - 1;
    for (; axis >= first; axis--) {
        c->at[axis] += dn_block_length(f, axis);
        if (c->at[axis] < sizes[axis]) break;
        c->at[axis] = 0;
    }
    c->rows = DN_MIN(f->rows, sizes[f->row_axis] - c->at[f->row_axis]);
    c->columns = DN_MIN(f->columns, sizes[f->column_axis] - c->at[f->column_axis]);
    return axis >= first;
}

// ---- Memory

static bool reduces_columns(const dn_cursor *c) {
    return c->formula->column_axis >= c->step->walk.kept;
}
static size_t kept_count(const dn_cursor *c) {
    return reduces_columns(c) ? c->rows : c->columns;
}

static dn_block block_in(const dn_cursor *c, const dn_access *access, bool per_row) {
    if (per_row) return (dn_block){1, kept_count(c), 0, access->strides[c->step->walk.kept - 1]};
    return (dn_block){c->rows, c->columns, access->strides[c->formula->row_axis],
                      access->strides[c->formula->column_axis]};
}

static ptrdiff_t offset_in(const dn_cursor *c, const dn_access *access) {
    ptrdiff_t offset = 0;
    for (int axis = 0; axis < c->step->walk.rank; axis++)
        offset += (ptrdiff_t)c->at[axis] * access->strides[axis];
    return offset;
}

// Whether a block of memory is a strip as it stands.
static bool is_strip(dn_type stored, dn_block block) {
    return (block.column_stride == 1 || block.columns == 1) &&
           (block.rows == 1 || block.row_stride == (ptrdiff_t)block.columns) &&
           stored == dn_compute_type(stored);
}

static const void *read_block(dn_type stored, void *strip, const void *memory, dn_block block) {
    if (is_strip(stored, block)) return memory;
    dn_load_block(stored, strip, memory, block);
    return strip;
}

static const void *load(const dn_cursor *c, const dn_instruction *instruction, void *strip) {
    const dn_access *access = &c->step->accesses[instruction->a];
    dn_block block = block_in(c, access, instruction->per_row);
    ptrdiff_t offset = offset_in(c, access);
    if (access->memory) return read_block(access->type, strip, dn_access_at(access, offset), block);
    int32_t *positions = strip;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)block.rows; row++)
        for (ptrdiff_t column = 0; column < (ptrdiff_t)block.columns; column++)
            *positions++ =
                (int32_t)(access->start + offset + row * block.row_stride + column * block.column_stride);
    return strip;
}

// A row of words that each have an index of their own. `index_size` is a constant.
DN_INLINE void pick_words(const dn_indexed_axis *axis, ptrdiff_t stride, uint8_t *strip, const uint8_t *line,
                          dn_block from, const uint8_t *index, ptrdiff_t index_stride, ptrdiff_t index_size) {
    for (const uint8_t *end = strip + 4 * from.columns; strip < end;
         strip += 4, line += 4 * from.column_stride, index += index_size * index_stride) {
        int64_t given = index_size == 4 ? *(const int32_t *)index : *(const int64_t *)index;
        memcpy(strip, line + 4 * stride * dn_resolve_index(axis, given), 4);
    }
}

static void look_up(const dn_cursor *c, const dn_instruction *instruction, uint8_t *strip) {
    const dn_access *data = &c->step->accesses[instruction->a], *indices = &c->step->accesses[instruction->b];
    dn_block from = block_in(c, data, instruction->per_row), at = block_in(c, indices, instruction->per_row);
    ptrdiff_t data_offset = offset_in(c, data), index_offset = offset_in(c, indices);
    dn_indexed_axis axis = {dn_dim_now(instruction->extent), instruction->checked, instruction->source,
                            c->step->run};
    ptrdiff_t stride = (ptrdiff_t)dn_dim_now(instruction->stride);
    size_t size = compute_size(instruction->type);
    bool by_word = (at.column_stride || from.columns < SHORT_RUN) && data->element_size == 4 && size == 4;
    for (size_t row = 0; row < from.rows;
         row++, data_offset += from.row_stride, index_offset += at.row_stride) {
        const uint8_t *line = dn_access_at(data, data_offset), *index = dn_access_at(indices, index_offset);
        uint8_t *to = strip + row * from.columns * size;
        if (by_word && indices->type == DN_INT32)
            pick_words(&axis, stride, to, line, from, index, at.column_stride, 4);
        if (by_word && indices->type == DN_INT64)
            pick_words(&axis, stride, to, line, from, index, at.column_stride, 8);
        // A row with one index throughout is moved whole.
        dn_block run = {1, at.column_stride ? 1 : from.columns, 0, from.column_stride};
        for (ptrdiff_t i = 0; !by_word && i < (ptrdiff_t)from.columns;
             i += (ptrdiff_t)run.columns, to += run.columns * size) {
            ptrdiff_t place =
                dn_resolve_index(&axis, dn_index_at(indices, index_offset + i * at.column_stride));
            dn_load_block(data->type, to,
                          line + (i * from.column_stride + place * stride) * data->element_size, run);
        }
    }
}

// ---- Instructions

static void run_idiom(const dn_cursor *c, dn_idiom idiom, dn_type type, void *strip) {
    const void *scale = idiom.scale < 0 ? NULL : c->results[idiom.scale];
    const void *zero_point = idiom.zero_point < 0 ? NULL : c->results[idiom.zero_point];
    if (idiom.kind == DN_QUANTIZE)
        dn_quantize_strip(type, strip, c->results[idiom.x], scale, zero_point, c->rows * c->columns);
    else
        dn_dequantize_strip(strip, c->results[idiom.x], scale, zero_point, c->rows * c->columns);
}

static const void *execute(const dn_cursor *c, int i, void *strip) {
    const dn_instruction *all = c->step->kernel->instructions.items, *instruction = &all[i];
    if (i == c->formula->anchor)
        return read_block(dn_compute_type(instruction->type), strip, c->anchor,
                          (dn_block){c->rows, c->columns, c->anchor_stride, 1});
    if (instruction->action == DN_DO_LOAD) return load(c, instruction, strip);
    if (c->formula->idioms[i].kind) {
        run_idiom(c, c->formula->idioms[i], instruction->type, strip);
    } else if (instruction->action == DN_DO_LOOKUP) {
        look_up(c, instruction, strip);
    } else if (instruction->action == DN_DO_SPREAD) {
        spread(instruction->type, strip, c->results[instruction->a], c->rows, c->columns, reduces_columns(c),
               !reduces_columns(c));
    } else {
        int count = instruction->argument_count;
        dn_operation operation = {instruction->op, all[count > 1 ? instruction->b : instruction->a].type,
                                  instruction->type};
        dn_apply(operation, strip, c->results[instruction->a], count > 1 ? c->results[instruction->b] : NULL,
                 count > 2 ? c->results[instruction->c] : NULL,
                 instruction->per_row ? kept_count(c) : c->rows * c->columns);
    }
    return strip;
}

static void compute(dn_cursor *c, uint64_t wanted) {
    for (uint64_t left = wanted & ~c->ready; left; left &= left - 1) {
        int i = __builtin_ctzll(left);
        c->results[i] = execute(c, i, strip_of(c, i));
    }
    c->ready |= wanted;
}

// Rows that fit in one block keep their results from pass to pass. Longer ones are computed again.
static bool next_part(dn_cursor *c, bool is_first) {
    bool has_next = dn_cursor_advance(c, c->step->walk.kept, c->step->walk.rank);
    if (has_next || !is_first) c->ready = 0;
    return has_next;
}

static void reduce_part(const dn_cursor *c, const dn_instruction *instruction, void *out) {
    const uint8_t *strip = c->results[instruction->a];
    dn_type type = instruction->type;
    if (reduces_columns(c)) {
        dn_reduce_rows(instruction->op, type, out, strip, c->rows, c->columns);
        return;
    }
    size_t row_bytes = c->columns * compute_size(type);
    memcpy(out, strip, row_bytes);
    for (size_t row = 1; row < c->rows; row++)
        dn_apply((dn_operation){instruction->op, type, type}, out, out, strip + row * row_bytes, NULL,
                 c->columns);
}

// The parts of a long row are combined as doubles, which keeps a long sum accurate.
static void reduce(dn_cursor *c, int i) {
    const dn_instruction *instruction = &c->step->kernel->instructions.items[i];
    int spare = c->step->kernel->instructions.count;
    dn_number *totals = (dn_number *)strip_of(c, spare), *part = (dn_number *)strip_of(c, spare + 2);
    size_t count = kept_count(c);
    void *out = strip_of(c, i);
    c->results[i] = out;
    for (bool is_first = true, has_next = true; has_next; is_first = false) {
        compute(c, c->formula->needs[instruction->a]);
        reduce_part(c, instruction, out);
        has_next = next_part(c, is_first);
        if (is_first && !has_next) return;
        dn_widen_strip(instruction->type, is_first ? totals : part, out, count);
        if (!is_first) dn_apply_numbers(instruction->op, instruction->type, totals, totals, part, count);
    }
    dn_narrow_strip(instruction->type, out, totals, count);
}

static void store_result(dn_cursor *c, int last, bool per_row) {
    const dn_access *output = c->step->output;
    const dn_instruction *instruction = &c->step->kernel->instructions.items[last];
    dn_block block = block_in(c, output, per_row);
    void *memory = dn_access_at(output, offset_in(c, output));
    if (!per_row) compute(c, c->formula->needs[last] & ~bit(last));
    if (!per_row && instruction->action != DN_DO_NUMBER) {
        // The last loop writes straight to the output if it would write nothing else.
        bool direct = is_strip(output->type, block) && block.rows * block.columns % DN_LANES == 0;
        c->results[last] = execute(c, last, direct ? memory : strip_of(c, last));
    }
    if (c->results[last] != memory) dn_store_block(output->type, memory, c->results[last], block);
}

static void store_side_outputs(dn_cursor *c) {
    const dn_kernel *kernel = c->step->kernel;
    for (int i = 0; i < kernel->side_outputs.count; i++) {
        const dn_access *output = c->step->output + 1 + i;
        int result = kernel->side_outputs.items[i].result;
        compute(c, c->formula->needs[result]);
        dn_store_block(output->type, dn_access_at(output, offset_in(c, output)), c->results[result],
                       block_in(c, output, false));
    }
}

void dn_cursor_run(dn_cursor *c) {
    const dn_kernel *kernel = c->step->kernel;
    const dn_instruction *all = kernel->instructions.items;
    int last = c->formula->result;
    c->ready = 0;
    for (int i = 0; kernel->reduced && i <= last; i++) {
        if (all[i].action == DN_DO_REDUCE)
            reduce(c, i);
        else if (all[i].per_row && all[i].action != DN_DO_NUMBER)
            c->results[i] = execute(c, i, strip_of(c, i));
    }
    if (all[last].per_row) store_result(c, last, true);
    if (all[last].per_row && !kernel->side_outputs.count) return;
    do {
        store_side_outputs(c);
        if (!all[last].per_row) store_result(c, last, false);
    } while (kernel->reduced && next_part(c, true));
}
