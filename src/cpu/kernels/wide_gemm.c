// Matmul of int32, int64 and float64. A task copies some columns of the second input, and takes its rows
// through them one at a time.
#include "cpu/kernels/epilogue.h"
#include "cpu/microkernels/strips.h"

enum { VECTORS = 4, BLOCK_BYTES = 128 * 1024, MOST_ROWS = 128 };

typedef struct wide_step {
    dn_step step;
    dn_formula epilogue;
    dn_view views[2]; // where each row of the space starts in the inputs
    size_t depth, rows, columns;
    size_t row_block, column_block, row_blocks;
    size_t results_at, strips_at;
} wide_step;

// out[c] = the sum over k of row[k] * matrix[k][c]. It reads and writes up to VECTORS vectors past the end.
#define MULTIPLY_ROW(name, T)                                                                                \
    static void name(void *out, const void *row, const void *matrix, size_t depth, size_t columns) {         \
        typedef T vector __attribute__((vector_size(sizeof(vfloat))));                                       \
        const size_t lanes = sizeof(vector) / sizeof(T);                                                     \
        for (size_t c = 0; c < columns; c += VECTORS * lanes) {                                              \
            vector sums[VECTORS] = {{0}};                                                                    \
            const T *from = (const T *)matrix + c;                                                           \
            _Pragma("GCC unroll 1") for (size_t k = 0; k < depth; k++, from += columns)                      \
                EACH_ROW (v, VECTORS) sums[v] += (vector)vload(from + v * lanes) * ((const T *)row)[k];      \
            EACH_ROW (v, VECTORS) vstore((T *)out + c + v * lanes, (vfloat)sums[v]);                         \
        }                                                                                                    \
    }
MULTIPLY_ROW(multiply_words, uint32_t)
MULTIPLY_ROW(multiply_longs, uint64_t)
MULTIPLY_ROW(multiply_doubles, double)

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    (void)plan, (void)arena;
    wide_step *p = (wide_step *)step;
    int last = step->kernel->space.rank - 1;
    for (int i = 0; i < 2; i++) {
        p->views[i] = step->kernel->inputs[i];
        p->views[i].strides[last] = p->views[i].strides[last - i] = dn_fixed(0);
        step->inputs[i].view = &p->views[i];
    }
    step->walk.access_count += 2;
    dn_formula_prepare(&p->epilogue, step->kernel, dn_anchor_of(step->kernel));
    return true;
}

static size_t padded_bytes(const wide_step *p, size_t elements) {
    return dn_round_up(elements * (size_t)p->step.inputs->element_size + VECTORS * sizeof(vfloat),
                       DN_ALIGNMENT);
}

static bool bind(dn_step *step) {
    wide_step *p = (wide_step *)step;
    const dn_shape *space = &step->kernel->space;
    p->depth = (size_t)dn_dim_now(step->kernel->inputs[0].shape.dims[space->rank - 1]);
    size_t size = (size_t)step->inputs->element_size, unit = VECTORS * sizeof(vfloat) / size;
    if (dn_shape_count_now(space) > DN_MAX_BYTES || p->depth > DN_MAX_BYTES / (4 * unit * size) ||
        !dn_walk_bind(&step->walk, space, (dn_walk_order){dn_row_major(), space->rank, true}))
        return false;
    p->columns = (size_t)dn_dim_now(space->dims[space->rank - 1]);
    p->rows = (size_t)dn_shape_count_now(space) / p->columns;
    p->row_block = dn_even_block(p->rows, MOST_ROWS, 1);
    p->column_block = dn_even_block(p->columns, BLOCK_BYTES / size / DN_MAX(p->depth, MOST_ROWS), unit);
    p->row_blocks = dn_divide_up(p->rows, p->row_block);
    step->task_count = p->row_blocks * dn_divide_up(p->columns, p->column_block);
    p->results_at = padded_bytes(p, p->depth * p->column_block);
    p->strips_at = p->results_at + padded_bytes(p, p->row_block * p->column_block);
    step->scratch_bytes = p->strips_at + dn_bind_staged(&p->epilogue, step, p->column_block);
    return true;
}

static void task(const void *context, size_t index, int thread) {
    const wide_step *p = context;
    const dn_step *step = &p->step;
    const dn_access *a = &step->inputs[0], *b = &step->inputs[1];
    const dn_dim *strides = step->kernel->inputs[1].strides + step->kernel->space.rank - 2;
    size_t row = index % p->row_blocks * p->row_block, column = index / p->row_blocks * p->column_block;
    dn_region region = {row, DN_MIN(p->row_block, p->rows - row), column,
                        DN_MIN(p->column_block, p->columns - column)};
    dn_block block = {p->depth, region.columns, (ptrdiff_t)dn_dim_now(strides[0]),
                      (ptrdiff_t)dn_dim_now(strides[1])};
    uint8_t *matrix = dn_scratch(step, thread), *results = matrix + p->results_at;
    const void *copied = NULL;
    for (size_t r = 0; r < region.rows; r++) {
        const void *first =
            dn_access_at(b, dn_row_offset(&step->walk, b, row + r) + (ptrdiff_t)column * block.column_stride);
        if (first != copied) dn_load_block(b->type, matrix, copied = first, block);
        (a->type == DN_INT32   ? multiply_words
         : a->type == DN_INT64 ? multiply_longs
                               : multiply_doubles)(results + r * region.columns * (size_t)a->element_size,
                                                   dn_access_at(a, dn_row_offset(&step->walk, a, row + r)),
                                                   matrix, p->depth, region.columns);
    }
    dn_finish_staged(step, &p->epilogue, region, results, matrix + p->strips_at);
}

const dn_method dn_wide_gemm_method = {sizeof(wide_step), prepare, bind, task};
