// 3x3 convolutions by Winograd's method. A task takes a few dozen cells through all three stages (transform,
// 36 matmuls, transform back) while they are in cache.
#include <string.h>

#include "cpu/epilogue.h"
#include "cpu/packing.h"
#include "cpu/transforms.h"

enum {
    FEWEST_CHANNELS = 16, // below these, the transforms or reading the larger weights cost what is saved
    FEWEST_CELLS = 12,
    MOST_FILTERS =
        512 * 256, // the transformed weights are four times the size, and kept beside the originals
    PATCH_BYTES = 160 * 1024, // of a task's transformed inputs
};

typedef struct winograd_step {
    dn_step step;
    dn_epilogue epilogue;
    const float *weights; // [point][panel][channel][DN_PANEL]; NULL if they are transformed at each run
    dn_weight_layout layout;
    size_t channels, columns;

    size_t height, width;       // of the output
    size_t down, across, cells; // in one image, and in all
    size_t cell_block, cell_blocks, column_block;
    size_t patch_stride, product_stride;       // from point to point
    size_t products_at, spare_at, epilogue_at; // in scratch, after the patches
} winograd_step;

static size_t size_of(const dn_shape *shape, int axis) {
    return (size_t)dn_dim_now(shape->dims[axis]);
}

bool dn_is_winograd_window(const dn_window *w) {
    for (int i = 0; i < 2; i++)
        if (w->size[i] != 3 || w->stride[i] != 1 || w->dilation[i] != 1) return false;
    return w->rank == 2 && !w->transposed;
}

bool dn_suits_winograd(const dn_kernel *kernel) {
    if (kernel->kind != DN_KERNEL_CONV || !dn_is_winograd_window(&kernel->window)) return false;
    const dn_shape *filters = &kernel->inputs[1].shape, *space = &kernel->space;
    size_t columns = size_of(filters, 1), channels = size_of(filters, 2);
    // The image's size only says whether it pays, so it needs no guard.
    double cells = (double)size_of(space, 0) * (double)size_of(space, 2) * (double)size_of(space, 3) /
                   (DN_CELL * DN_CELL);
    return dn_shape_is_fixed(filters) && size_of(filters, 0) == 1 && columns % DN_LANES == 0 &&
           DN_LEAST(columns, channels) >= FEWEST_CHANNELS && channels <= MOST_FILTERS / columns &&
           cells >= FEWEST_CELLS && DN_LEAST(size_of(space, 2), size_of(space, 3)) >= DN_CELL;
}

// ---- Weights

static size_t panel_count(const winograd_step *w) {
    return dn_divide_up(w->columns, DN_PANEL);
}
static size_t panel_size(const winograd_step *w) {
    return w->channels * DN_PANEL;
}
static size_t point_size(const winograd_step *w) {
    return panel_count(w) * panel_size(w);
}
static size_t taps_bytes(const winograd_step *w) {
    return dn_panel_size(&w->layout) * sizeof(float);
}

static void transform_panel(const winograd_step *w, const uint8_t *first, size_t panel, float *taps,
                            float *weights) {
    const dn_access *source = &w->step.inputs[1];
    size_t column = panel * DN_PANEL;
    dn_pack(&w->layout, source->type,
            first + (ptrdiff_t)column * w->layout.columns.stride * source->element_size,
            DN_LEAST(DN_PANEL, w->columns - column), taps);
    dn_transform_weights(taps, panel_size(w), weights + panel * panel_size(w), point_size(w));
}

static void setup_task(const void *context, size_t panel, int thread) {
    const winograd_step *w = context;
    transform_panel(w, dn_access_at(&w->step.inputs[1], 0), panel, (float *)dn_scratch(&w->step, thread),
                    (float *)w->step.run->shared);
}

static const dn_form_kind TRANSFORMED = {0};

static const float *transformed_form(const winograd_step *w, dn_tensor *tensor, dn_error *error) {
    dn_packed *packed = dn_find_packed(tensor, &TRANSFORMED, &w->layout);
    if (packed) return packed->panels;
    if (!dn_tensor_hold_data(tensor, error)) return NULL;
    float *taps = dn_alloc(tensor->heap, (int64_t)taps_bytes(w), error);
    packed =
        taps ? dn_new_packed(tensor, &TRANSFORMED, &w->layout, (int64_t)(DN_POINTS * point_size(w)), error)
             : NULL;
    const uint8_t *first = (uint8_t *)tensor->data + w->layout.offset * w->step.inputs[1].element_size;
    for (size_t panel = 0; packed && panel < panel_count(w); panel++)
        transform_panel(w, first, panel, taps, packed->panels);
    if (packed) dn_tensor_add_form(tensor, &packed->form, false);
    dn_free(taps);
    dn_tensor_let_go_data(tensor);
    return packed ? packed->panels : NULL;
}

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    winograd_step *w = (winograd_step *)step;
    const dn_view *filters = &step->kernel->inputs[1];
    dn_epilogue_prepare(&w->epilogue, step, 1);
    w->layout = dn_weight_layout_of(step->kernel);
    w->columns = size_of(&filters->shape, 1);
    w->channels = size_of(&filters->shape, 2);
    if (!dn_packs_input(plan, step->kernel, 1)) return true;
    w->weights = transformed_form(w, dn_buffer_of(plan, filters)->tensor, arena->error);
    return w->weights != NULL;
}

// ---- Binding

// A cache line more than is needed, so that the 36 points do not compete for the same places in the cache.
static size_t staggered(size_t floats) {
    return dn_round_up(floats, 2 * DN_ALIGNMENT / sizeof(float)) + DN_ALIGNMENT / sizeof(float);
}
static size_t padded_channels(const winograd_step *w) {
    return dn_round_up(w->channels, DN_LANES);
}

static bool bind(dn_step *step) {
    winograd_step *w = (winograd_step *)step;
    const dn_shape *space = &step->kernel->space;
    if (!dn_walk_bind(&step->walk, space, (dn_walk_order){dn_channels_last(4), 4, true})) return false;
    w->layout = dn_weight_layout_of(step->kernel);
    w->height = size_of(space, 2);
    w->width = size_of(space, 3);
    w->down = dn_divide_up(w->height, DN_CELL);
    w->across = dn_divide_up(w->width, DN_CELL);
    w->cells = size_of(space, 0) * w->down * w->across;

    // Each task reads all the weights, so it needs several tiles' worth of cells even where those outgrow the
    // cache.
    size_t most_cells =
        DN_MOST(PATCH_BYTES / (DN_POINTS * w->channels * sizeof(float)), (size_t)5 * DN_TILE_ROWS);
    w->cell_block = dn_even_block(w->cells, most_cells, DN_TILE_ROWS);
    w->cell_blocks = dn_divide_up(w->cells, w->cell_block);
    size_t threads = (size_t)step->run->thread_count;
    bool evens_out = w->cell_blocks % threads == 0 || w->cell_blocks >= 4 * threads;
    w->column_block = evens_out ? w->columns : dn_round_up(dn_divide_up(w->columns, threads), DN_PANEL);
    step->task_count = w->cell_blocks * dn_divide_up(w->columns, w->column_block);
    step->setup_count = w->weights ? 0 : panel_count(w);
    step->shared_bytes = w->weights ? 0 : DN_POINTS * point_size(w) * sizeof(float);

    size_t columns = DN_LEAST(w->columns, DN_CELL_COLUMNS);
    w->patch_stride = staggered(w->cell_block * padded_channels(w));
    w->product_stride = staggered(w->cell_block * columns);
    w->products_at = DN_POINTS * w->patch_stride * sizeof(float);
    w->spare_at = w->products_at + DN_POINTS * w->product_stride * sizeof(float);
    w->epilogue_at =
        w->spare_at + dn_round_up((padded_channels(w) + DN_CELL_COLUMNS) * sizeof(float), DN_ALIGNMENT);
    step->scratch_bytes =
        w->epilogue_at + dn_epilogue_bind(&w->epilogue, step, w->cell_block * DN_CELL * DN_CELL, columns);
    step->scratch_bytes = DN_MOST(step->scratch_bytes, taps_bytes(w));
    return true;
}

// ---- Running

// A cell's first output.
typedef struct corner {
    size_t image, y, x;
} corner;

static corner corner_of(const winograd_step *w, size_t cell) {
    size_t line = cell / w->across;
    return (corner){line / w->down, line % w->down * DN_CELL, cell % w->across * DN_CELL};
}

static void transform_patches(const winograd_step *w, size_t first, size_t count, const float *zeros,
                              float *patches) {
    const dn_view *view = w->step.inputs->view;
    const int32_t *pad = w->step.kernel->window.pad;
    ptrdiff_t height = (ptrdiff_t)size_of(&view->shape, 2), width = (ptrdiff_t)size_of(&view->shape, 3),
              strides[4];
    for (int axis = 0; axis < 4; axis++) strides[axis] = (ptrdiff_t)dn_dim_now(view->strides[axis]);
    for (size_t i = 0; i < count; i++) {
        corner c = corner_of(w, first + i);
        const float *image = dn_access_at(w->step.inputs, (ptrdiff_t)c.image * strides[0]),
                    *pixels[DN_POINTS], **pixel = pixels;
        ptrdiff_t top = (ptrdiff_t)c.y - pad[0], left = (ptrdiff_t)c.x - pad[1];
        for (ptrdiff_t y = top; y < top + (ptrdiff_t)DN_PATCH; y++)
            for (ptrdiff_t x = left; x < left + (ptrdiff_t)DN_PATCH; x++)
                *pixel++ = (size_t)y < (size_t)height && (size_t)x < (size_t)width
                               ? image + y * strides[2] + x * strides[3]
                               : zeros;
        dn_transform_patch(pixels, w->channels, patches + i * padded_channels(w), w->patch_stride);
    }
}

static void multiply_points(const winograd_step *w, size_t count, size_t column, size_t columns,
                            const float *patches, float *products) {
    const float *weights = w->weights ? w->weights : (const float *)w->step.run->shared;
    dn_tap tap = {.depth = w->channels};
    dn_tile tile = {.columns = columns, .taps = &tap, .tap_count = 1, .panel_size = panel_size(w)};
    for (size_t point = 0; point < DN_POINTS; point++) {
        tile.panels = weights + point * point_size(w) + column * w->channels;
        const float *next = point + 1 < DN_POINTS ? tile.panels + point_size(w) : NULL;
        for (size_t cell = 0, number = 0; cell < count; cell += tile.rows) {
            dn_look_ahead(&tile, next, number++);
            tile.rows = dn_next_tile_rows(count - cell);
            for (size_t r = 0; r < tile.rows; r++) {
                tap.rows[r] = patches + point * w->patch_stride + (cell + r) * padded_channels(w);
                tile.out[r] = products + point * w->product_stride + (cell + r) * columns;
            }
            dn_multiply_tile(&tile);
        }
    }
}

// Takes cells that lie side by side, so that each of their four lines is a region for the epilogue. Outputs
// past the image's edge go to `spare`.
static void finish_strip(const winograd_step *w, const dn_finisher *whole, const dn_tile *like, corner c,
                         size_t count, const float *products, float *spare) {
    size_t line_count = DN_LEAST(DN_CELL, w->height - c.y),
           pixels = DN_LEAST(count * DN_CELL, w->width - c.x);
    dn_finisher finishers[DN_CELL];
    dn_tile lines[DN_CELL];
    for (size_t y = 0; y < line_count; y++) {
        finishers[y] = *whole;
        finishers[y].region.row = (c.image * w->height + c.y + y) * w->width + c.x;
        finishers[y].region.rows = pixels;
        if (whole->staged) finishers[y].staged += y * pixels * like->columns;
        lines[y] = *like;
    }
    for (size_t x = 0; x < pixels; x += DN_CELL, products += like->columns) {
        for (size_t y = 0; y < line_count; y++) {
            for (size_t r = 0; r < DN_CELL; r++) {
                if (x + r < pixels)
                    dn_finisher_aim(&finishers[y], &lines[y], r, finishers[y].region.row + x + r);
                else
                    lines[y].residual[r] = lines[y].out[r] = spare;
            }
        }
        dn_transform_cell(products, w->product_stride, lines, line_count);
    }
    for (size_t y = 0; y < line_count; y++) dn_finisher_end(&finishers[y]);
}

static void task(const void *context, size_t index, int thread) {
    const winograd_step *w = context;
    uint8_t *scratch = dn_scratch(&w->step, thread);
    float *patches = (float *)scratch, *products = (float *)(scratch + w->products_at),
          *zeros = (float *)(scratch + w->spare_at);
    size_t first = index % w->cell_blocks * w->cell_block, count = DN_LEAST(w->cell_block, w->cells - first);
    size_t column = index / w->cell_blocks * w->column_block,
           end = DN_LEAST(column + w->column_block, w->columns);
    memset(zeros, 0, w->epilogue_at - w->spare_at);
    transform_patches(w, first, count, zeros, patches);

    for (; column < end; column += DN_CELL_COLUMNS) {
        dn_region region = {0, count * DN_CELL * DN_CELL, column, DN_LEAST(DN_CELL_COLUMNS, end - column)};
        multiply_points(w, count, column, region.columns, patches, products);
        dn_tile line;
        dn_finisher finisher =
            dn_finisher_begin(&w->step, &w->epilogue, region, scratch + w->epilogue_at, &line);
        for (size_t cell = 0, strip; cell < count; cell += strip) {
            strip = DN_LEAST(count - cell, w->across - (first + cell) % w->across);
            finish_strip(w, &finisher, &line, corner_of(w, first + cell), strip,
                         products + cell * region.columns, zeros + padded_channels(w));
        }
    }
}

const dn_method dn_winograd_method = {sizeof(winograd_step), prepare, bind, task, setup_task};
