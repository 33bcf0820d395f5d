// Matmul and convolution of 8-bit integers, exact in int32. The microkernel multiplies the quants as they
// are, and the zero points come out of the sum:
//   sum (x - xz) (w - wz) = sum x w - xz sum w - wz sum (x - xz)
#include <string.h>

#include "cpu/kernels/indirection.h"
#include "cpu/kernels/packing.h"
#include "cpu/kernels/quantized.h"
#include "cpu/microkernels/dots.h"

enum { WEIGHT_BLOCK_BYTES = 256 * 1024 }; // stay in the second-level cache while the rows go by
enum { X, WEIGHTS, X_ZERO, WEIGHT_ZEROS };

typedef struct integer_step {
    dn_quantized_step quantized;
    dn_dot dot;
    int64_t numbers[2]; // the zero points that are not in memory
    dn_weight_layout layout;
    const uint32_t *packed; // NULL if the weights are not constant, and the setup packs them
    dn_indirection indirection;
    size_t terms_at, factors_at, patch_at, spans_at, epilogue_at; // in scratch, after the staged rows
} integer_step;

// What makes a type's quants unsigned.
static uint8_t flip_of(dn_type type) {
    return type == DN_INT8 ? 0x80 : 0;
}

// ---- Packing. A panel is signed bytes as [words][DN_PANEL][4], then a word for the sum of each column.

static size_t depth_of(const dn_weight_layout *layout) {
    return dn_panel_size(layout) / DN_PANEL;
}

static size_t panel_words(const dn_weight_layout *layout) {
    return (dn_divide_up(depth_of(layout), 4) + 1) * DN_PANEL;
}

static size_t panel_count(const dn_weight_layout *layout) {
    return (size_t)layout->groups.size * dn_divide_up((size_t)layout->columns.size, DN_PANEL);
}

// Copies one panel from the tensor's elements, or back to them.
static void move_panel(const dn_weight_layout *layout, dn_type type, uint8_t *data, size_t number,
                       uint32_t *panels, bool back) {
    size_t each = panel_count(layout) / (size_t)layout->groups.size, first = number % each * DN_PANEL;
    size_t columns = DN_MIN(DN_PANEL, (size_t)layout->columns.size - first), size = panel_words(layout);
    uint32_t *panel = panels + number * size, sums[DN_PANEL] = {0};
    uint8_t flip = flip_of(type) ^ 0x80;
    dn_span inner = layout->depth[DN_DEPTH_AXES - 1];
    ptrdiff_t stride = layout->columns.stride;
    data += (ptrdiff_t)(number / each) * layout->groups.stride + (ptrdiff_t)first * stride;
    if (!back) memset(panel, 0, size * sizeof *panel);
    for (size_t k = 0, line = 0, depth = depth_of(layout); k < depth; line++) {
        uint8_t *elements = data + dn_line_offset(layout, (ptrdiff_t)line);
        for (ptrdiff_t i = 0; i < inner.size; i++, k++, elements += inner.stride) {
            uint8_t *bytes = (uint8_t *)(panel + k / 4 * DN_PANEL) + k % 4;
            for (size_t c = 0; back && c < columns; c++)
                elements[(ptrdiff_t)c * stride] = bytes[4 * c] ^ flip;
            for (size_t c = 0; !back && c < columns; c++)
                sums[c] += (uint32_t)(int8_t)(bytes[4 * c] = elements[(ptrdiff_t)c * stride] ^ flip);
        }
    }
    if (!back) memcpy(panel + size - DN_PANEL, sums, sizeof sums);
}

static void move_panels(const dn_packed *packed, uint8_t *data, bool back) {
    for (size_t i = 0; i < panel_count(&packed->layout); i++)
        move_panel(&packed->layout, packed->type, data + packed->layout.offset, i, (uint32_t *)packed->panels,
                   back);
}

static void fill(dn_packed *packed, void *data) {
    move_panels(packed, data, false);
}

static void restore(const dn_replica *replica, void *data) {
    move_panels((const dn_packed *)replica, data, true);
}

static const dn_replica_kind PACKED_BYTES = {restore};

static int64_t packed_words(const dn_weight_layout *layout) {
    return dn_size_product((int64_t)panel_count(layout), (int64_t)panel_words(layout));
}

static void setup(const void *context, size_t index, int thread) {
    (void)thread;
    const integer_step *p = context;
    const dn_access *weights = &p->quantized.step.inputs[WEIGHTS];
    move_panel(&p->layout, weights->type, dn_access_at(weights, 0), index,
               (uint32_t *)p->quantized.step.run->shared, false);
}

// ---- Preparing and binding

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    integer_step *p = (integer_step *)step;
    const dn_kernel *kernel = step->kernel;
    dn_quantized_prepare(&p->quantized);
    p->dot = dn_best_dot();
    for (int i = 0; i < 2; i++)
        p->numbers[i] = dn_buffer_of(plan, &kernel->inputs[X_ZERO + i])->number.integer;
    if (!dn_packs_input(plan, kernel, WEIGHTS)) return true;
    dn_weight_layout layout = dn_weight_layout_of(kernel);
    p->packed = dn_new_packed_weights(dn_buffer_of(plan, &kernel->inputs[WEIGHTS])->tensor, &PACKED_BYTES,
                                      &layout, packed_words(&layout), fill, arena->error);
    return p->packed != NULL;
}

static bool bind(dn_step *step) {
    integer_step *p = (integer_step *)step;
    p->layout = dn_weight_layout_of(step->kernel);
    size_t depth = depth_of(&p->layout);
    if (depth > DN_MAX_BYTES / (16 * DN_PANEL) || packed_words(&p->layout) > DN_MAX_BYTES / 16 ||
        !dn_quantized_measure(&p->quantized, (size_t)p->layout.groups.size))
        return false;
    if (step->kernel->kind == DN_KERNEL_CONV)
        dn_indirection_bind(&p->indirection, step->kernel, (size_t)p->layout.depth[DN_DEPTH_AXES - 1].size,
                            true);
    size_t words = dn_divide_up(depth, 4);
    size_t epilogue_bytes = dn_quantized_cut(&p->quantized, DN_MAX(WEIGHT_BLOCK_BYTES / depth, 16 * DN_PANEL),
                                             (double)depth / 16 + 1);
    size_t vector = dn_round_up(p->quantized.column_block * sizeof(uint32_t), DN_ALIGNMENT);
    p->terms_at = dn_round_up(dn_staged_bytes(words), DN_ALIGNMENT);
    p->factors_at = p->terms_at + vector;
    p->patch_at = p->factors_at + vector;
    p->spans_at = p->patch_at + dn_round_up(depth, DN_ALIGNMENT);
    p->epilogue_at =
        p->spans_at + dn_round_up(dn_divide_up(words, DN_LANES) * sizeof(dn_word_span), DN_ALIGNMENT);
    step->scratch_bytes = p->epilogue_at + epilogue_bytes;
    step->setup_count = p->packed ? 0 : panel_count(&p->layout);
    step->shared_bytes = p->packed ? 0 : (size_t)packed_words(&p->layout) * sizeof(uint32_t);
    return true;
}

// ---- Running

// As an unsigned code.
static uint32_t zero_point(const integer_step *p, int input, size_t column) {
    const dn_access *zeros = &p->quantized.step.inputs[input];
    ptrdiff_t offset = (ptrdiff_t)column * (ptrdiff_t)dn_dim_now(zeros->view->strides[0]);
    uint8_t code =
        zeros->memory ? *(const uint8_t *)dn_access_at(zeros, offset) : (uint8_t)p->numbers[input - X_ZERO];
    return code ^ flip_of(zeros->type);
}

// Copies what a row's window sees of `input`, with `padding` outside it. Says whether it met any.
static bool gather_patch(const dn_indirection *indirection, const uint8_t *input, size_t row, uint8_t padding,
                         uint8_t *patch) {
    const struct dn_indirection_axis *z = indirection->axes, *y = z + 1, *x = z + 2;
    ptrdiff_t starts[DN_MAX_WINDOW_RANK];
    for (int i = DN_MAX_WINDOW_RANK - 1; i >= 0; row /= (size_t)z[i--].output)
        starts[i] = (ptrdiff_t)(row % (size_t)z[i].output) * z[i].stride - z[i].pad;
    input += (ptrdiff_t)row * indirection->batch_step;
    ptrdiff_t run = indirection->merges && starts[2] >= 0 && starts[2] + x->size <= x->input ? x->size : 1;
    size_t size = (size_t)run * indirection->depth;
    uint8_t *to = patch;
    bool is_padded = false;
    for (ptrdiff_t line = 0; line < z->size * y->size; line++) {
        ptrdiff_t at_z = starts[0] + line / y->size * z->dilation,
                  at_y = starts[1] + line % y->size * y->dilation;
        for (ptrdiff_t tap = 0, at_x = starts[2]; tap < x->size;
             tap += run, at_x += x->dilation, to += size) {
            if ((size_t)at_z < (size_t)z->input && (size_t)at_y < (size_t)y->input &&
                (size_t)at_x < (size_t)x->input)
                memcpy(to, input + at_z * z->step + at_y * y->step + at_x * x->step, size);
            else
                memset(to, padding, size), is_padded = true;
        }
    }
    return is_padded;
}

// What a task's rows are read from.
typedef struct row_source {
    const dn_indirection *windows; // NULL for a matmul
    const uint8_t *image;          // from the group's first channel
    uint8_t *patch, flip;
    uint32_t zero_point;
    size_t depth;
} row_source;

static void stage_rows(const integer_step *p, const row_source *x, size_t first, dn_dot_tile *t) {
    bool are_all_padded = x->windows;
    for (size_t r = 0; r < t->tile.rows; r++) {
        if (x->windows)
            are_all_padded &=
                gather_patch(x->windows, x->image, first + r, (uint8_t)x->zero_point ^ x->flip, x->patch);
        const uint8_t *bytes = x->windows ? x->patch : dn_quantized_row(&p->quantized, first + r);
        t->row_terms[r] =
            dn_stage_row(t, r, bytes, x->depth, x->flip, x->zero_point) - (uint32_t)x->depth * x->zero_point;
    }
    t->spans[0] = (dn_word_span){0, t->words};
    t->span_count = 1;
    if (are_all_padded && dn_dot_offset(p->dot, x->zero_point) == x->zero_point) dn_skip_zeros(t);
}

static void task(const void *context, size_t index, int thread) {
    const integer_step *p = context;
    const dn_step *step = &p->quantized.step;
    uint8_t *scratch = dn_scratch(step, thread);
    dn_region region = dn_quantized_region(&p->quantized, index);
    size_t size = panel_words(&p->layout), group = region.column / p->quantized.columns;
    size_t first = group * dn_divide_up(p->quantized.columns, DN_PANEL) +
                   region.column % p->quantized.columns / DN_PANEL;
    uint32_t *terms = (uint32_t *)(scratch + p->terms_at), *factors = (uint32_t *)(scratch + p->factors_at);
    dn_dot_tile t = {.tile.panel_size = size,
                     .dot = p->dot,
                     .words = dn_divide_up(depth_of(&p->layout), 4),
                     .rows = (uint32_t *)scratch,
                     .panels = (p->packed ? p->packed : (const uint32_t *)step->run->shared) + first * size,
                     .spans = (dn_word_span *)(scratch + p->spans_at),
                     .column_terms = terms,
                     .row_factors = factors};
    dn_finisher finisher =
        dn_finisher_begin(step, &p->quantized.epilogue, region, scratch + p->epilogue_at, &t.tile);

    uint32_t x_zero = zero_point(p, X_ZERO, 0), seen_zero = x_zero - dn_dot_offset(p->dot, x_zero);
    bool by_column = !dn_dim_is(step->inputs[WEIGHT_ZEROS].view->strides[0], 0);
    for (size_t c = 0; c < region.columns; c++) {
        terms[c] = 0 - seen_zero * t.panels[(c / DN_PANEL + 1) * size - DN_PANEL + c % DN_PANEL];
        factors[c] = by_column || !c ? 128 - zero_point(p, WEIGHT_ZEROS, region.column + c) : factors[0];
    }

    row_source x = {step->kernel->kind == DN_KERNEL_CONV ? &p->indirection : NULL,
                    dn_access_at(step->inputs, (ptrdiff_t)(group * p->indirection.depth)),
                    scratch + p->patch_at,
                    flip_of(step->inputs[X].type),
                    x_zero,
                    depth_of(&p->layout)};
    for (size_t row = region.row, end = row + region.rows; row < end; row += t.tile.rows) {
        t.tile.rows = DN_MIN(end - row, dn_dot_rows(p->dot));
        for (size_t r = 0; r < DN_TILE_ROWS; r++)
            dn_finisher_aim(&finisher, &t.tile, r, row + DN_MIN(r, t.tile.rows - 1));
        stage_rows(p, &x, row, &t);
        dn_multiply_dot_tile(&t);
    }
    dn_finisher_end(&finisher);
}

const dn_method dn_integer_method = {sizeof(integer_step), prepare, bind, task, setup};
