#include "cpu/kernels/epilogue.h"

#include "cpu/microkernels/strips.h"

enum { BLOCK = 768 }; // elements of the formula at a time

// The one instruction that reads a result, or -1.
static int only_reader(const dn_kernel *kernel, int result) {
    int reader = -1;
    for (int i = result + 1; i < kernel->instructions.count; i++) {
        const dn_instruction *instruction = &kernel->instructions.items[i];
        const uint8_t arguments[] = {instruction->a, instruction->b, instruction->c};
        for (int k = 0; k < DN_MIN(instruction->argument_count, 3); k++) {
            if (arguments[k] != result) continue;
            if (reader >= 0) return -1;
            reader = i;
        }
    }
    return reader;
}

static bool has_dense_columns(const dn_access *access, int column_axis) {
    const dn_view *view = access->view;
    return access->type == DN_FLOAT32 &&
           (dn_dim_is(view->strides[column_axis], 1) || dn_dim_is(view->shape.dims[column_axis], 1));
}

static bool varies_by_column_only(const dn_view *view, int column_axis) {
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (axis != column_axis && !dn_dim_is(view->strides[axis], 0)) return false;
    return true;
}

// A term after a shift is folded into that shift. Where the result before it is exact and the shift may
// cancel it, that loses digits which the model keeps.
static bool must_keep_order(const dn_epilogue *e, const dn_kernel *kernel) {
    bool is_exact = kernel->quantization.format == DN_QUANT_INT8 ||
                    (kernel->kind == DN_KERNEL_POOL && kernel->op == DN_MAX);
    dn_scalar_op last = e->term_count ? e->terms[e->term_count - 1].op : DN_MUL;
    return is_exact && (last == DN_ADD || last == DN_SUB);
}

// Takes the instruction into the microkernel if it can come next there.
static bool absorb(dn_epilogue *e, const dn_step *step, int column_axis, const dn_instruction *instruction,
                   int running) {
    dn_scalar_op op = instruction->op;
    dn_type from = step->kernel->instructions.items[running].type;
    // Neither of these casts rounds beyond float32, in which the microkernel holds any result that it
    // adjusts.
    if (op == DN_CAST && instruction->type == DN_FLOAT32) return true;
    if (from == DN_INT32) return op == DN_CAST && dn_is_half(instruction->type);
    if (instruction->argument_count != 2) return false;
    int index = instruction->a == running ? instruction->b : instruction->a;
    const dn_instruction *other = &step->kernel->instructions.items[index];
    const dn_access *operand = other->action == DN_DO_LOAD ? &step->accesses[other->a] : NULL;
    bool is_number = other->action == DN_DO_NUMBER && isfinite(other->number.real);
    if (e->high < INFINITY) return false;
    if (op == DN_MIN && is_number) e->high = (float)other->number.real;
    if (e->low > -INFINITY || op == DN_MIN) return e->high < INFINITY;
    if (op == DN_MAX && is_number) e->low = (float)other->number.real;
    if (e->residual || op == DN_MAX) return e->low > -INFINITY;

    // A factor after the first term is multiplied into the shift so far, even one of 0, which an infinite
    // factor would turn into NaN. So it must be a finite number, or one of the model's weights.
    bool by_column = is_number || (operand && varies_by_column_only(operand->view, column_axis));
    bool scales =
        (op == DN_MUL && by_column && (is_number || operand->is_constant || !e->term_count)) ||
        (op == DN_DIV && instruction->a == running && is_number && fabs(other->number.real) > 0x1p-100);
    bool shifts = by_column && (op == DN_ADD || (op == DN_SUB && instruction->a == running));
    if ((scales || shifts) && e->term_count < DN_COUNT(e->terms) && !must_keep_order(e, step->kernel)) {
        e->terms[e->term_count++] = (struct dn_term){op, index};
        return true;
    }
    if (op == DN_ADD && operand && has_dense_columns(operand, column_axis)) e->residual = operand;
    return e->residual != NULL;
}

int dn_anchor_of(const dn_kernel *kernel) {
    int anchor = 0;
    while (kernel->instructions.items[anchor].action != DN_DO_ANCHOR) anchor++;
    return anchor;
}

void dn_epilogue_prepare(dn_epilogue *e, const dn_step *step, int column_axis) {
    const dn_kernel *kernel = step->kernel;
    e->low = -INFINITY;
    e->high = INFINITY;
    int running = dn_anchor_of(kernel);
    for (int next; (next = only_reader(kernel, running)) >= 0; running = next)
        if (!absorb(e, step, column_axis, &kernel->instructions.items[next], running)) break;
    e->is_integer = kernel->instructions.items[running].type == DN_INT32;
    e->is_direct = running == kernel->instructions.count - 1 && has_dense_columns(step->output, column_axis);
    dn_formula_prepare(&e->rest, kernel, running);
}

// Scratch holds the scales, the shifts and one term's values; then the staged results, and the strips.
static size_t vector_bytes(size_t columns) {
    return dn_round_up(columns * sizeof(float), DN_ALIGNMENT);
}

size_t dn_bind_staged(dn_formula *formula, const dn_step *step, size_t columns) {
    formula->row_axis = step->walk.kept - 2;
    formula->column_axis = step->walk.kept - 1;
    return dn_formula_bind(formula, step, DN_MIN(columns, BLOCK), BLOCK);
}

size_t dn_epilogue_bind(dn_epilogue *e, const dn_step *step, size_t rows, size_t columns) {
    if (e->is_direct) return 3 * vector_bytes(columns);
    return 3 * vector_bytes(columns) + vector_bytes(rows * columns) + dn_bind_staged(&e->rest, step, columns);
}

static void apply_term(const dn_finisher *f, int number, float *scale, float *shift) {
    struct dn_term term = f->epilogue->terms[number];
    const dn_instruction *other = &f->step->kernel->instructions.items[term.other];
    size_t count = f->region.columns;
    float *values = shift + vector_bytes(count) / sizeof(float);
    if (other->action == DN_DO_NUMBER) {
        dn_load_block(DN_FLOAT32, values, &(float){(float)other->number.real}, (dn_block){1, count});
    } else {
        const dn_access *operand = &f->step->accesses[other->a];
        ptrdiff_t stride = operand->strides[f->step->walk.kept - 1];
        dn_load_block(operand->type, values, dn_access_at(operand, (ptrdiff_t)f->region.column * stride),
                      (dn_block){1, count, 0, stride});
    }
    dn_operation operation = {term.op, DN_FLOAT32, DN_FLOAT32};
    bool scales = term.op == DN_MUL || term.op == DN_DIV;
    if (number || !scales) dn_apply(operation, shift, shift, values, NULL, count);
    if (scales) dn_apply(operation, scale, scale, values, NULL, count);
}

dn_finisher dn_finisher_begin(const dn_step *step, const dn_epilogue *e, dn_region region, uint8_t *scratch,
                              dn_tile *tile) {
    size_t bytes = vector_bytes(region.columns), padded = bytes / sizeof(float);
    float *scale = (float *)scratch, *shift = scale + padded;
    dn_finisher f = {step, e, region};
    if (!e->is_direct) {
        f.staged = (float *)(scratch + 3 * bytes);
        f.strips = scratch + 3 * bytes + vector_bytes(region.rows * region.columns);
    }
    for (size_t i = 0; i < padded; i += DN_LANES) {
        vstore(scale + i, vsplat(1));
        vstore(shift + i, vsplat(0));
        vstore(shift + padded + i, vsplat(1));
    }
    for (int i = 0; i < e->term_count; i++) apply_term(&f, i, scale, shift);
    tile->columns = region.columns;
    tile->scale = e->is_integer ? NULL : scale;
    tile->shift = shift;
    tile->has_residual = e->residual != NULL;
    tile->low = e->low;
    tile->high = e->high;
    return f;
}

void dn_finisher_end(const dn_finisher *f) {
    if (f->staged) dn_finish_staged(f->step, &f->epilogue->rest, f->region, f->staged, f->strips);
}

void dn_finish_staged(const dn_step *step, const dn_formula *rest, dn_region region, const void *staged,
                      uint8_t *strips) {
    const dn_walk *walk = &step->walk;
    size_t size = dn_type_size(dn_compute_type(step->kernel->instructions.items[rest->anchor].type));
    dn_cursor c;
    dn_cursor_begin(&c, step, rest, strips);
    c.anchor_stride = (ptrdiff_t)region.columns;
    for (size_t done = 0; done < region.rows; done += c.rows) {
        size_t row = region.row + done;
        for (int axis = rest->row_axis; axis >= 0; row /= walk->sizes[axis--])
            c.at[axis] = row % walk->sizes[axis];
        c.rows = DN_MIN(DN_MIN(rest->rows, region.rows - done),
                        walk->sizes[rest->row_axis] - c.at[rest->row_axis]);
        for (size_t column = 0; column < region.columns; column += c.columns) {
            c.at[rest->column_axis] = region.column + column;
            c.columns = DN_MIN(rest->columns, region.columns - column);
            c.anchor = (const uint8_t *)staged + (done * region.columns + column) * size;
            dn_cursor_run(&c);
        }
    }
}
