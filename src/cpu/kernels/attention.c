// Attention, a band of one head's queries at a time, so that only that band's scores ever exist. Many queries
// go through the matmul tiles, on packed keys and values. A few read the keys and values where they lie.
// Keys that no query of the band sees are skipped.
#include <string.h>

#include "cpu/kernels/formula.h"
#include "cpu/kernels/packing.h"
#include "cpu/microkernels/heads.h"
#include "cpu/microkernels/strips.h"

enum {
    MIN_TO_PACK = 5,     // queries
    BAND_SCORES = 3072,  // they stay in the first-level cache, beside a panel or two
    FORMULA_BLOCK = 768, // elements
    WIDENED_ROWS = 32,   // of keys or values that lie as halves, at a time
};

typedef struct attention_step {
    dn_step step;
    dn_formula score_formula, weight_formula;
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
    attention_step *a = (attention_step *)step;
    const struct dn_attention_layout *layout = &step->kernel->attention;
    dn_formula_prepare(&a->score_formula, step->kernel, 0);
    a->score_formula.result = layout->score;
    dn_formula_prepare(&a->weight_formula, step->kernel, layout->score + 1);
    a->weight_formula.result = layout->weight;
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
    a->score_formula.column_axis = a->weight_formula.column_axis = 1;
    dn_formula_bind(&a->weight_formula, &a->step, FORMULA_BLOCK, FORMULA_BLOCK);
    size_t floats =
        dn_formula_bind(&a->score_formula, &a->step, FORMULA_BLOCK, FORMULA_BLOCK) / sizeof(float);
    a->scores_at = set_aside(&floats, a->band * a->score_stride);
    a->results_at = set_aside(&floats, a->band * a->result_stride);
    a->keys_at = set_aside(&floats, (a->packs ? dn_round_up(a->keys, DN_PANEL) : WIDENED_ROWS) * a->key_size);
    a->values_at =
        set_aside(&floats, dn_round_up(a->value_size, DN_PANEL) * (a->packs ? a->keys : WIDENED_ROWS));
    a->step.scratch_bytes = floats * sizeof(float);
}

static bool bind(dn_step *step) {
    attention_step *a = (attention_step *)step;
    const dn_kernel *kernel = step->kernel;
    a->queries = size_from_end(&kernel->output, 2);
    a->value_size = size_from_end(&kernel->output, 1);
    a->keys = size_from_end(&kernel->inputs[DN_KEYS], 2);
    a->key_size = size_from_end(&kernel->inputs[DN_KEYS], 1);
    a->heads = (size_t)dn_shape_count_now(&kernel->output.shape) / a->queries / a->value_size;
    double head_floats = (double)a->keys * (double)(a->key_size + a->value_size + 4 * DN_PANEL);
    if (head_floats * sizeof(float) > (double)DN_MAX_BYTES / 2) return false;

    a->packs = a->queries >= MIN_TO_PACK || a->key_size % DN_LANES || a->value_size % DN_LANES;
    a->score_stride = dn_round_up(a->keys + (kernel->attention.sinks >= 0), DN_LANES);
    a->result_stride = dn_round_up(a->value_size, DN_LANES);
    size_t tiles = DN_MAX(BAND_SCORES / (a->score_stride + a->result_stride) / DN_TILE_ROWS, 1);
    a->band = DN_MIN(tiles * DN_TILE_ROWS, a->queries);
    a->bands = dn_divide_up(a->queries, a->band);
    lay_out_scratch(a);
    double cycles = (double)a->heads * (double)a->queries * head_floats / (a->packs ? DN_PANEL : 2);
    // Tasks that split a head would each pack it.
    size_t pieces = a->heads >= 4 * (size_t)step->run->thread_count ? a->heads : a->heads * a->bands;
    step->task_count = dn_task_count(step, pieces, cycles);
    return true;
}

// ---- Running

typedef struct key_range {
    size_t first, count;
} key_range;

typedef struct band {
    size_t head, first, rows;
    float *scratch;
    key_range keys; // that it scores. The first score of each row is that of the first of these.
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

static const void *address_of(const dn_access *access, const band *b, size_t row) {
    return dn_access_at(access, row_offset(access, b->head, row));
}

static size_t key_limit(const attention_step *a, const band *b, size_t row, int operand, size_t otherwise) {
    if (operand < 0) return otherwise;
    int32_t limit = *(const int32_t *)address_of(&a->step.accesses[operand], b, b->first + row);
    return DN_MIN((size_t)DN_MAX(limit, 0), a->keys);
}

static key_range visible_keys(const attention_step *a, const band *b, size_t row) {
    const struct dn_attention_layout *layout = &a->step.kernel->attention;
    size_t first = key_limit(a, b, row, layout->first_key, 0),
           end = key_limit(a, b, row, layout->end_key, a->keys);
    return (key_range){first, DN_MAX(first, end) - first};
}

// It starts at a whole panel, and is never empty.
static key_range keys_of_band(const attention_step *a, const band *b) {
    size_t first = a->keys - 1, end = 0;
    for (size_t row = 0; row < b->rows; row++) {
        key_range visible = visible_keys(a, b, row);
        first = DN_MIN(first, visible.first);
        end = DN_MAX(end, visible.first + visible.count);
    }
    end = DN_MAX(end, first + 1);
    first -= first % DN_PANEL;
    return (key_range){first, end - first};
}

// ---- The two products

static void pack_head(const attention_step *a, const band *b) {
    const dn_access *keys = &a->step.inputs[DN_KEYS], *values = &a->step.inputs[DN_VALUES];
    dn_weight_layout layout = {0, {1}, {(ptrdiff_t)a->keys, stride_from_end(keys, 2)}, {{1}, {1}, {1}, {1}}};
    layout.depth[DN_DEPTH_AXES - 1] = (dn_span){(ptrdiff_t)a->key_size, 1};
    dn_pack(&layout, keys->type, address_of(keys, b, 0), a->keys, b->scratch + a->keys_at);
    layout.columns = (dn_span){(ptrdiff_t)a->value_size, 1};
    layout.depth[DN_DEPTH_AXES - 1] = (dn_span){(ptrdiff_t)a->keys, stride_from_end(values, 2)};
    dn_pack(&layout, values->type, address_of(values, b, 0), a->value_size, b->scratch + a->values_at);
}

// The tile has its panels and columns. The rows meet the panels from depth `start`.
static void multiply(dn_tile tile, dn_vectors rows, size_t start, float *out, size_t out_stride) {
    dn_tap tap = {.start = start, .depth = rows.size};
    tile.taps = &tap;
    tile.tap_count = 1;
    for (size_t first = 0; first < rows.count; first += tile.rows) {
        tile.rows = dn_next_tile_rows(rows.count - first);
        for (size_t r = 0; r < tile.rows; r++) {
            tap.rows[r] = rows.first + (ptrdiff_t)(first + r) * rows.stride;
            tile.out[r] = out + (first + r) * out_stride;
        }
        dn_multiply_tile(&tile);
    }
}

// The band's keys or values from number `done` on, as floats: all of them in place, or a few that are
// widened.
static dn_vectors next_vectors(const attention_step *a, const band *b, int input, size_t done) {
    const dn_access *access = &a->step.inputs[input];
    dn_vectors vectors = {address_of(access, b, b->keys.first + done), stride_from_end(access, 2),
                          b->keys.count - done, input == DN_KEYS ? a->key_size : a->value_size};
    if (a->step.kernel->element_type == DN_FLOAT32) return vectors;
    float *room = b->scratch + (input == DN_KEYS ? a->keys_at : a->values_at);
    size_t count = DN_MIN(vectors.count, WIDENED_ROWS);
    dn_load_block(access->type, room, vectors.first, (dn_block){count, vectors.size, vectors.stride, 1});
    return (dn_vectors){room, (ptrdiff_t)vectors.size, count, vectors.size};
}

static void score_keys(const attention_step *a, const band *b, float *scores) {
    const dn_access *access = &a->step.inputs[DN_QUERIES];
    dn_vectors queries = {address_of(access, b, b->first), stride_from_end(access, 2), b->rows, a->key_size};
    if (a->packs) {
        dn_tile tile = {.columns = b->keys.count,
                        .panels = b->scratch + a->keys_at + b->keys.first * a->key_size,
                        .panel_size = a->key_size * DN_PANEL};
        multiply(tile, queries, 0, scores, a->score_stride);
        return;
    }
    for (size_t done = 0; done < b->keys.count;) {
        dn_vectors keys = next_vectors(a, b, DN_KEYS, done);
        for (size_t r = 0; r < b->rows; r++)
            dn_score_keys(scores + r * a->score_stride + done, queries.first + (ptrdiff_t)r * queries.stride,
                          keys);
        done += keys.count;
    }
}

static void mix_values(const attention_step *a, const band *b, const float *weights, float *results) {
    if (a->packs) {
        dn_tile tile = {
            .columns = a->value_size, .panels = b->scratch + a->values_at, .panel_size = a->keys * DN_PANEL};
        dn_vectors rows = {weights, (ptrdiff_t)a->score_stride, b->rows, b->keys.count};
        multiply(tile, rows, b->keys.first, results, a->result_stride);
        return;
    }
    memset(results, 0, b->rows * a->result_stride * sizeof(float));
    for (size_t done = 0; done < b->keys.count;) {
        dn_vectors values = next_vectors(a, b, DN_VALUES, done);
        for (size_t r = 0; r < b->rows; r++)
            dn_mix_values(results + r * a->result_stride, weights + r * a->score_stride + done, values);
        done += values.count;
    }
}

// ---- From products to weights

// Runs a modifier on the band's scores or weights, in place, as a step of its own over [rows, keys].
static void modify(const attention_step *a, const band *b, const dn_formula *formula, float *scores) {
    int operands = a->step.kernel->operands.count;
    dn_access accesses[DN_MAX_OPERANDS + 1];
    for (int i = 0; i < operands; i++) {
        dn_access *access = &accesses[i];
        *access = a->step.accesses[i];
        access->strides[0] = stride_from_end(access, 2);
        access->strides[1] = stride_from_end(access, 1);
        access->start +=
            row_offset(access, b->head, b->first) + (ptrdiff_t)b->keys.first * access->strides[1];
    }
    accesses[operands] = (dn_access){.type = DN_FLOAT32,
                                     .element_size = sizeof(float),
                                     .strides = {(ptrdiff_t)a->score_stride, 1},
                                     .memory = (uint8_t *)scores};
    dn_step step = a->step;
    step.accesses = accesses;
    step.output = &accesses[operands];
    step.walk.sizes[0] = b->rows;
    step.walk.sizes[1] = b->keys.count;

    dn_cursor cursor;
    dn_cursor_begin(&cursor, &step, formula, (uint8_t *)b->scratch);
    dn_cursor_advance(&cursor, 0, 0);
    cursor.anchor_stride = (ptrdiff_t)a->score_stride;
    do {
        cursor.anchor = scores + cursor.at[0] * a->score_stride + cursor.at[1];
        dn_cursor_run(&cursor);
    } while (dn_cursor_advance(&cursor, 0, 2));
}

static void hide_keys(const attention_step *a, const band *b, size_t row, float *scores) {
    key_range visible = visible_keys(a, b, row);
    size_t first = DN_MIN(visible.first - b->keys.first, b->keys.count);
    for (size_t i = 0; i < first; i++) scores[i] = -INFINITY;
    for (size_t i = first + visible.count; i < b->keys.count; i++) scores[i] = -INFINITY;
}

// Exponentiates a row's scores, and returns the factor that makes them its softmax.
static float exponentiate(const attention_step *a, const band *b, size_t row, float *scores) {
    const struct dn_attention_layout *layout = &a->step.kernel->attention;
    size_t count = b->keys.count;
    hide_keys(a, b, row, scores);
    if (layout->sinks >= 0) {
        const dn_access *sinks = &a->step.accesses[layout->sinks];
        dn_load_block(sinks->type, scores + count++, address_of(sinks, b, b->first + row), (dn_block){1, 1});
    }
    float total = dn_exponentiate(scores, count);
    bool gives_zeros = total == 0 ? layout->undefined_rows != DN_GIVE_NAN
                                  : isnan(total) && layout->undefined_rows == DN_ZERO_ALWAYS;
    if (gives_zeros) memset(scores, 0, count * sizeof(float));
    return gives_zeros ? 1 : 1 / total;
}

static void run_band(const attention_step *a, const band *b) {
    const struct dn_attention_layout *layout = &a->step.kernel->attention;
    float *scores = b->scratch + a->scores_at, *results = b->scratch + a->results_at;
    score_keys(a, b, scores);
    if (layout->score > 0) modify(a, b, &a->score_formula, scores);

    // Unless a modifier needs the weights themselves, it is the results that are scaled, as they are fewer.
    float factors[BAND_SCORES / (2 * DN_LANES)];
    bool modifies = layout->weight >= 0;
    for (size_t r = 0; r < b->rows; r++) {
        factors[r] = exponentiate(a, b, r, scores + r * a->score_stride);
        if (modifies) dn_scale_row(scores + r * a->score_stride, b->keys.count, factors[r]);
    }
    if (modifies) modify(a, b, &a->weight_formula, scores);
    mix_values(a, b, scores, results);

    const dn_access *output = a->step.output;
    float *out = dn_access_at(output, row_offset(output, b->head, b->first));
    dn_block row = {1, a->value_size, 0, stride_from_end(output, 1)};
    ptrdiff_t stride = stride_from_end(output, 2);
    for (size_t r = 0; r < b->rows; r++) {
        if (!modifies) dn_scale_row(results + r * a->result_stride, a->value_size, factors[r]);
        dn_store_block(DN_FLOAT32, out + (ptrdiff_t)r * stride, results + r * a->result_stride, row);
    }
}

static void task(const void *context, size_t index, int thread) {
    const attention_step *a = context;
    const dn_step *step = &a->step;
    size_t pieces = a->heads * a->bands, end = dn_first_piece(pieces, index + 1, step->task_count);
    for (size_t piece = dn_first_piece(pieces, index, step->task_count); piece < end; piece++) {
        size_t first = piece % a->bands * a->band;
        band b = {piece / a->bands, first, DN_MIN(a->band, a->queries - first),
                  (float *)dn_scratch(step, thread)};
        b.keys = keys_of_band(a, &b);
        if (a->packs && step->run->scratch_holds[thread] != b.head + 1) pack_head(a, &b);
        step->run->scratch_holds[thread] = b.head + 1;
        run_band(a, &b);
    }
}

const dn_method dn_attention_method = {sizeof(attention_step), prepare, bind, task};
