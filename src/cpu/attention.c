// Attention, a band of one head's queries at a time, so that only that band's scores ever exist. Many queries
// go through the matmul tiles, on packed keys and values. A few read the keys and values where they lie.
#include <string.h>

#include "cpu/formula.h"
#include "cpu/kernels/heads.h"
#include "cpu/packing.h"
#include "cpu/strips.h"

enum {
    FEWEST_TO_PACK = 5,  // queries
    BAND_SCORES = 3072,  // they stay in the first-level cache, beside a panel or two
    FORMULA_BLOCK = 768, // elements
};

enum { QUERIES, KEYS, VALUES };

typedef struct attention_step {
    dn_step step;
    dn_formula formula;
    bool packs;

    size_t heads, queries, keys, key_size, value_size; // the heads are all of the leading axes together
    size_t band, bands;                                // queries in a band, and bands in a head
    size_t score_stride, result_stride;

    // In scratch, in floats, after the formula's strips.
    size_t scores_at, results_at, keys_at, values_at;
} attention_step;

static size_t size_from_end(const dn_view *view, int back) {
    return (size_t)dn_dim_now(view->shape.dims[view->shape.rank - back]);
}

static ptrdiff_t stride_from_end(const dn_access *access, int back) {
    return (ptrdiff_t)dn_dim_now(access->view->strides[access->view->shape.rank - back]);
}

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    (void)plan, (void)arena;
    dn_formula_prepare(&((attention_step *)step)->formula, step->kernel, 0);
    return true;
}

// Returns where the part starts.
static size_t set_aside(size_t *floats, size_t count) {
    size_t start = *floats;
    *floats += dn_round_up(count, DN_ALIGNMENT / sizeof(float));
    return start;
}

static void lay_out_scratch(attention_step *a) {
    a->step.walk = (dn_walk){.kept = 2, .rank = 2, .sizes = {a->band, a->keys}};
    a->formula.column_axis = 1;
    size_t floats = dn_formula_bind(&a->formula, &a->step, FORMULA_BLOCK, FORMULA_BLOCK) / sizeof(float);
    a->scores_at = set_aside(&floats, a->band * a->score_stride);
    a->results_at = set_aside(&floats, a->band * a->result_stride);
    a->keys_at = set_aside(&floats, a->packs ? dn_round_up(a->keys, DN_PANEL) * a->key_size : 0);
    a->values_at = set_aside(&floats, a->packs ? dn_round_up(a->value_size, DN_PANEL) * a->keys : 0);
    a->step.scratch_bytes = floats * sizeof(float);
}

static bool bind(dn_step *step) {
    attention_step *a = (attention_step *)step;
    const dn_kernel *kernel = step->kernel;
    a->queries = size_from_end(&kernel->output, 2);
    a->value_size = size_from_end(&kernel->output, 1);
    a->keys = size_from_end(&kernel->inputs[KEYS], 2);
    a->key_size = size_from_end(&kernel->inputs[KEYS], 1);
    a->heads = (size_t)dn_shape_count_now(&kernel->output.shape) / a->queries / a->value_size;
    double head_floats = (double)a->keys * (double)(a->key_size + a->value_size + 4 * DN_PANEL);
    if (head_floats * sizeof(float) > (double)DN_MAX_BYTES / 2) return false;

    a->packs = a->queries >= FEWEST_TO_PACK || a->key_size % DN_LANES || a->value_size % DN_LANES;
    a->score_stride = dn_round_up(a->keys, DN_LANES);
    a->result_stride = dn_round_up(a->value_size, DN_LANES);
    size_t tiles = DN_MOST(BAND_SCORES / (a->score_stride + a->result_stride) / DN_TILE_ROWS, 1);
    a->band = DN_LEAST(tiles * DN_TILE_ROWS, a->queries);
    a->bands = dn_divide_up(a->queries, a->band);
    lay_out_scratch(a);
    double cycles = (double)a->heads * (double)a->queries * head_floats / (a->packs ? DN_PANEL : 2);
    // Tasks that split a head would each pack it.
    size_t pieces = a->heads >= 4 * (size_t)step->run->thread_count ? a->heads : a->heads * a->bands;
    step->task_count = dn_task_count(step, pieces, cycles);
    return true;
}

// ---- Running

typedef struct band {
    size_t head, first, rows;
    float *scratch;
} band;

static ptrdiff_t row_offset(const dn_access *access, size_t head, size_t row) {
    const dn_view *view = access->view;
    ptrdiff_t offset = (ptrdiff_t)row * stride_from_end(access, 2);
    for (int axis = view->shape.rank - 3; head; axis--) {
        size_t size = (size_t)dn_dim_now(view->shape.dims[axis]);
        offset += (ptrdiff_t)(head % size) * (ptrdiff_t)dn_dim_now(view->strides[axis]);
        head /= size;
    }
    return offset;
}

static dn_vectors vectors_of(const attention_step *a, int input, size_t head, size_t first, size_t count) {
    const dn_access *access = &a->step.inputs[input];
    return (dn_vectors){dn_access_at(access, row_offset(access, head, first)), stride_from_end(access, 2),
                        count, input == VALUES ? a->value_size : a->key_size};
}

static void pack(const attention_step *a, const band *b, dn_vectors keys, dn_vectors values) {
    dn_weight_layout layout = {0, {1}, {(ptrdiff_t)keys.count, keys.stride}, {{1}, {1}, {1}, {1}}};
    layout.depth[DN_DEPTH_AXES - 1] = (dn_span){(ptrdiff_t)keys.size, 1};
    dn_pack(&layout, DN_FLOAT32, keys.first, keys.count, b->scratch + a->keys_at);
    layout.columns = (dn_span){(ptrdiff_t)values.size, 1};
    layout.depth[DN_DEPTH_AXES - 1] = (dn_span){(ptrdiff_t)values.count, values.stride};
    dn_pack(&layout, DN_FLOAT32, values.first, values.size, b->scratch + a->values_at);
}

static void multiply(const band *b, dn_vectors rows, size_t panels_at, size_t columns, float *out) {
    dn_tap tap = {.depth = rows.size};
    dn_tile tile = {.columns = columns,
                    .taps = &tap,
                    .tap_count = 1,
                    .panels = b->scratch + panels_at,
                    .panel_size = rows.size * DN_PANEL};
    for (size_t first = 0; first < rows.count; first += tile.rows) {
        tile.rows = dn_next_tile_rows(rows.count - first);
        for (size_t r = 0; r < tile.rows; r++) {
            tap.rows[r] = rows.first + (ptrdiff_t)(first + r) * rows.stride;
            tile.out[r] = out + (first + r) * dn_round_up(columns, DN_LANES);
        }
        dn_multiply_tile(&tile);
    }
}

// Runs the kernel's instructions on the band's products, in place, as a step of its own over [rows, keys].
static void apply_formula(const attention_step *a, const band *b, float *scores) {
    int operands = a->step.kernel->operands.count;
    dn_access accesses[DN_MAX_OPERANDS + 1];
    for (int i = 0; i < operands; i++) {
        dn_access *access = &accesses[i];
        *access = a->step.accesses[i];
        access->start += row_offset(access, b->head, b->first);
        access->strides[0] = stride_from_end(access, 2);
        access->strides[1] = stride_from_end(access, 1);
    }
    accesses[operands] = (dn_access){.type = DN_FLOAT32,
                                     .element_size = sizeof(float),
                                     .strides = {(ptrdiff_t)a->score_stride, 1},
                                     .memory = (uint8_t *)scores};
    dn_step step = a->step;
    step.accesses = accesses;
    step.output = &accesses[operands];
    step.walk.sizes[0] = b->rows;

    dn_cursor cursor;
    dn_cursor_begin(&cursor, &step, &a->formula, (uint8_t *)b->scratch);
    dn_cursor_advance(&cursor, 0, 0);
    cursor.anchor_stride = (ptrdiff_t)a->score_stride;
    do {
        cursor.anchor = scores + cursor.at[0] * a->score_stride + cursor.at[1];
        dn_cursor_run(&cursor);
    } while (dn_cursor_advance(&cursor, 0, 2));
}

static void run_band(const attention_step *a, const band *b, size_t *packed_head) {
    float *scores = b->scratch + a->scores_at, *results = b->scratch + a->results_at;
    dn_vectors queries = vectors_of(a, QUERIES, b->head, b->first, b->rows);
    dn_vectors keys = vectors_of(a, KEYS, b->head, 0, a->keys);
    dn_vectors values = vectors_of(a, VALUES, b->head, 0, a->keys);
    if (a->packs && *packed_head != b->head + 1) pack(a, b, keys, values);
    *packed_head = b->head + 1;

    if (a->packs) multiply(b, queries, a->keys_at, a->keys, scores);
    for (size_t r = 0; r < b->rows && !a->packs; r++)
        dn_score_keys(scores + r * a->score_stride, queries.first + (ptrdiff_t)r * queries.stride, keys);
    if (a->step.kernel->instructions.count > 1) apply_formula(a, b, scores);

    float factors[BAND_SCORES / (2 * DN_LANES)];
    for (size_t r = 0; r < b->rows; r++) {
        float *weights = scores + r * a->score_stride;
        factors[r] = 1 / dn_exponentiate(weights, a->keys);
        if (a->step.kernel->zeroes_nan && isnan(factors[r])) {
            memset(weights, 0, a->keys * sizeof(float));
            factors[r] = 1;
        }
        if (!a->packs) dn_mix_values(results + r * a->result_stride, weights, values);
    }
    dn_vectors weights = {scores, (ptrdiff_t)a->score_stride, b->rows, a->keys};
    if (a->packs) multiply(b, weights, a->values_at, a->value_size, results);

    const dn_access *output = a->step.output;
    float *out = dn_access_at(output, row_offset(output, b->head, b->first));
    dn_block row = {1, a->value_size, 0, stride_from_end(output, 1)};
    ptrdiff_t stride = stride_from_end(output, 2);
    for (size_t r = 0; r < b->rows; r++) {
        dn_scale_row(results + r * a->result_stride, a->value_size, factors[r]);
        dn_store_block(DN_FLOAT32, out + (ptrdiff_t)r * stride, results + r * a->result_stride, row);
    }
}

static void task(const void *context, size_t index, int thread) {
    const attention_step *a = context;
    const dn_step *step = &a->step;
    size_t pieces = a->heads * a->bands, end = dn_first_piece(pieces, index + 1, step->task_count);
    for (size_t piece = dn_first_piece(pieces, index, step->task_count); piece < end; piece++) {
        size_t first = piece % a->bands * a->band;
        band b = {piece / a->bands, first, DN_LEAST(a->band, a->queries - first),
                  (float *)dn_scratch(step, thread)};
        run_band(a, &b, &step->run->scratch_holds[thread]);
    }
}

const dn_method dn_attention_method = {sizeof(attention_step), prepare, bind, task};
