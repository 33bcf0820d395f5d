// 3x3 convolutions by Winograd's method. A task takes a few dozen cells through all three stages (transform,
// 36 matmuls, transform back) while they are in cache. The outputs that winograd_check.h finds unsafe are
// then summed directly.
//
// A 3x3x3 convolution is a 3x3 one for each output plane, over the channels of three input planes stacked.
#include <string.h>

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/packing.h"
#include "cpu/kernels/winograd_check.h"

enum {
    TAPS = 9,
    MIN_CHANNELS = 16, // below these, the transforms or reading the larger weights cost what is saved
    MAX_FILTERS =
        512 * 256, // the transformed weights are four times the size, and kept beside the packed ones
    PATCH_BYTES = 160 * 1024, // of a task's transformed inputs
};

static_assert(MIN_CHANNELS >= DN_LANES, "a plane's channels fill a vector");

typedef struct winograd_step {
    dn_step step;
    dn_epilogue epilogue;
    // Both are NULL if the weights are not constant. Then each run's setup leaves them in the shared memory.
    const float *packed;      // [panel][tap][channel][DN_PANEL]
    const float *transformed; // [point][panel][channel][DN_PANEL], then gains [panel][padded channel]
    dn_weight_layout layout;
    size_t planes, channels, columns; // `channels` counts those of all the stacked planes

    struct input {
        size_t depth, height, width;
        ptrdiff_t image_stride, plane_stride, line_stride, pixel_stride;
    } input;
    size_t depth, height, width; // of the output, each plane of which counts as an image
    size_t down, across, cells;  // in one image, and in all
    size_t cell_block, cell_blocks, column_block;
    size_t patch_stride, product_stride;                                      // from point to point
    size_t products_at, stack_at, spare_at, gains_at, unsafe_at, epilogue_at; // in scratch, after the patches
} winograd_step;

static size_t size_of(const dn_shape *shape, int axis) {
    return (size_t)dn_dim_now(shape->dims[axis]);
}

bool dn_is_winograd_window(const dn_window *w) {
    for (int i = 0; i < w->rank; i++)
        if (w->size[i] != 3 || w->stride[i] != 1 || w->dilation[i] != 1) return false;
    return w->rank >= 2 && w->rank <= 3 && !w->transposed;
}

static size_t planes_of(const dn_kernel *kernel) {
    return kernel->window.rank == 3 ? 3 : 1;
}

bool dn_suits_winograd(const dn_kernel *kernel) {
    if (kernel->kind != DN_KERNEL_CONV || !kernel->allows_shortcuts ||
        !dn_is_winograd_window(&kernel->window))
        return false;
    const dn_shape *filters = &kernel->inputs[1].shape;
    size_t columns = size_of(filters, 1), channels = size_of(filters, 2);
    return dn_shape_is_fixed(filters) && size_of(filters, 0) == 1 && columns % DN_LANES == 0 &&
           DN_MIN(columns, channels) >= MIN_CHANNELS && planes_of(kernel) * channels <= MAX_FILTERS / columns;
}

// ---- Weights

// Depth runs over a plane's taps, then the planes, then the channels.
static dn_weight_layout stacked_layout(const dn_kernel *kernel) {
    dn_weight_layout layout = dn_weight_layout_of(kernel), stacked = layout;
    for (int i = 0; i < 3 && planes_of(kernel) > 1; i++) stacked.depth[i] = layout.depth[(i + 1) % 3];
    return stacked;
}

static size_t panel_count(const winograd_step *w) {
    return dn_divide_up(w->columns, DN_PANEL);
}
static size_t panel_size(const winograd_step *w) {
    return w->channels * DN_PANEL;
}
static size_t point_size(const winograd_step *w) {
    return panel_count(w) * panel_size(w);
}
static size_t padded_channels(const winograd_step *w) {
    return dn_round_up(w->channels, DN_LANES);
}
static size_t packed_size(const winograd_step *w) {
    return TAPS * point_size(w);
}
static size_t transformed_size(const winograd_step *w) {
    return DN_POINTS * point_size(w) + panel_count(w) * padded_channels(w);
}

static const float *packed_weights(const winograd_step *w) {
    return w->packed ? w->packed : (const float *)w->step.run->shared;
}
static const float *transformed_weights(const winograd_step *w) {
    return w->packed ? w->transformed : packed_weights(w) + packed_size(w);
}

static size_t filters_in(const winograd_step *w, size_t panel) {
    return DN_MIN(DN_PANEL, w->columns - panel * DN_PANEL);
}

static void transform_panel(const winograd_step *w, size_t panel, float *transformed) {
    const float *taps = packed_weights(w) + panel * TAPS * panel_size(w);
    float *gains = transformed + DN_POINTS * point_size(w) + panel * padded_channels(w);
    dn_transform_weights(taps, panel_size(w), transformed + panel * panel_size(w), point_size(w));
    memset(gains, 0, padded_channels(w) * sizeof(float));
    dn_find_gains(taps, w->channels, filters_in(w, panel), gains);
}

static void setup_task(const void *context, size_t panel, int thread) {
    (void)thread;
    const winograd_step *w = context;
    const dn_access *source = &w->step.inputs[1];
    float *packed = (float *)w->step.run->shared;
    dn_pack(&w->layout, source->type,
            dn_access_at(source, (ptrdiff_t)(panel * DN_PANEL) * w->layout.columns.stride),
            filters_in(w, panel), packed + panel * TAPS * panel_size(w));
    transform_panel(w, panel, packed + packed_size(w));
}

static const dn_replica_kind TRANSFORMED = {0};

static const float *packed_transforms(const winograd_step *w, dn_tensor *tensor, dn_error *error) {
    dn_packed *packed = dn_find_packed(tensor, &TRANSFORMED, &w->layout);
    if (packed) return packed->panels;
    packed = dn_new_packed(tensor, &TRANSFORMED, &w->layout, (int64_t)transformed_size(w), error);
    if (!packed) return NULL;
    for (size_t panel = 0; panel < panel_count(w); panel++) transform_panel(w, panel, packed->panels);
    dn_tensor_add_replica(tensor, &packed->replica, false);
    return packed->panels;
}

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    winograd_step *w = (winograd_step *)step;
    const dn_view *filters = &step->kernel->inputs[1];
    dn_epilogue_prepare(&w->epilogue, step, 1);
    w->layout = stacked_layout(step->kernel);
    w->columns = size_of(&filters->shape, 1);
    w->planes = planes_of(step->kernel);
    w->channels = w->planes * size_of(&filters->shape, 2);
    if (!dn_packs_input(plan, step->kernel, 1)) return true;
    dn_tensor *weights = dn_buffer_of(plan, filters)->tensor;
    w->packed = dn_packed_weights(weights, &w->layout, arena->error);
    w->transformed = w->packed ? packed_transforms(w, weights, arena->error) : NULL;
    return w->transformed != NULL;
}

// ---- Binding

// A cache line more than is needed, so that the 36 points do not compete for the same places in the cache.
static size_t staggered(size_t floats) {
    return dn_round_up(floats, 2 * DN_ALIGNMENT / sizeof(float)) + DN_ALIGNMENT / sizeof(float);
}

static struct input input_of(const dn_view *view) {
    int y = view->shape.rank - 2;
    return (struct input){.depth = y > 2 ? size_of(&view->shape, 2) : 1,
                          .height = size_of(&view->shape, y),
                          .width = size_of(&view->shape, y + 1),
                          .image_stride = (ptrdiff_t)dn_dim_now(view->strides[0]),
                          .plane_stride = (ptrdiff_t)dn_dim_now(view->strides[2]),
                          .line_stride = (ptrdiff_t)dn_dim_now(view->strides[y]),
                          .pixel_stride = (ptrdiff_t)dn_dim_now(view->strides[y + 1])};
}

static bool bind(dn_step *step) {
    winograd_step *w = (winograd_step *)step;
    const dn_shape *space = &step->kernel->space;
    int rank = space->rank;
    if (!dn_walk_bind(&step->walk, space, (dn_walk_order){dn_channels_last(rank), rank, true})) return false;
    w->layout = stacked_layout(step->kernel);
    w->input = input_of(step->inputs->view);
    w->depth = w->planes > 1 ? size_of(space, 2) : 1;
    w->height = size_of(space, rank - 2);
    w->width = size_of(space, rank - 1);
    w->down = dn_divide_up(w->height, DN_CELL);
    w->across = dn_divide_up(w->width, DN_CELL);
    w->cells = size_of(space, 0) * w->depth * w->down * w->across;

    // Each task reads all the weights, so it needs several tiles' worth of cells even where those outgrow the
    // cache.
    size_t max_cells =
        DN_MAX(PATCH_BYTES / (DN_POINTS * w->channels * sizeof(float)), (size_t)5 * DN_TILE_ROWS);
    w->cell_block = dn_even_block(w->cells, max_cells, DN_TILE_ROWS);
    w->cell_blocks = dn_divide_up(w->cells, w->cell_block);
    size_t threads = (size_t)step->run->thread_count;
    bool evens_out = w->cell_blocks % threads == 0 || w->cell_blocks >= 4 * threads;
    w->column_block = evens_out ? w->columns : dn_round_up(dn_divide_up(w->columns, threads), DN_PANEL);
    step->task_count = w->cell_blocks * dn_divide_up(w->columns, w->column_block);
    step->setup_count = w->packed ? 0 : panel_count(w);
    step->shared_bytes = w->packed ? 0 : (packed_size(w) + transformed_size(w)) * sizeof(float);

    size_t columns = DN_MIN(w->columns, DN_CELL_COLUMNS);
    w->patch_stride = staggered(w->cell_block * padded_channels(w));
    w->product_stride = staggered(w->cell_block * columns);
    w->products_at = DN_POINTS * w->patch_stride * sizeof(float);
    w->stack_at = w->products_at + DN_POINTS * w->product_stride * sizeof(float);
    w->spare_at = w->stack_at + (w->planes > 1 ? DN_POINTS * padded_channels(w) * sizeof(float) : 0);
    w->gains_at = w->spare_at + (padded_channels(w) + DN_CELL_COLUMNS) * sizeof(float);
    w->unsafe_at = w->gains_at + padded_channels(w) * sizeof(float);
    w->epilogue_at = dn_round_up(w->unsafe_at + w->cell_block * sizeof(uint16_t), DN_ALIGNMENT);
    step->scratch_bytes =
        w->epilogue_at + dn_epilogue_bind(&w->epilogue, step, w->cell_block * DN_CELL * DN_CELL, columns);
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

// One task's cells, and its scratch.
typedef struct cell_block {
    size_t first, count;
    float *patches, *products;
    float *stack;         // one patch's pixels, each with its planes side by side
    float *zeros, *spare; // for the inputs outside the image, and the outputs
    float *gains;
    uint16_t *unsafe; // by cell; see dn_find_unsafe_outputs
} cell_block;

// Replaces each pixel of a patch in plane 0 by a stack of the planes from `front` on.
static void stack_planes(const winograd_step *w, const cell_block *b, ptrdiff_t front, const float **pixels) {
    size_t channels = w->channels / w->planes;
    for (size_t i = 0; i < DN_POINTS; i++) {
        if (pixels[i] == b->zeros) continue;
        float *stack = b->stack + i * padded_channels(w), *to = stack;
        for (ptrdiff_t z = front; z < front + (ptrdiff_t)w->planes; z++, to += channels) {
            const float *from = (size_t)z < w->input.depth ? pixels[i] + z * w->input.plane_stride : b->zeros;
            // The last vector may overlap the one before it.
            for (size_t c = 0; c + DN_LANES < channels; c += DN_LANES) vstore(to + c, vload(from + c));
            vstore(to + channels - DN_LANES, vload(from + channels - DN_LANES));
        }
        pixels[i] = stack;
    }
}

static void find_patch(const winograd_step *w, const cell_block *b, size_t cell, dn_patch *patch) {
    const dn_window *window = &w->step.kernel->window;
    const int32_t *pad = window->pad + window->rank - 2;
    const struct input in = w->input;
    corner c = corner_of(w, b->first + cell);
    const float *image = dn_access_at(w->step.inputs, (ptrdiff_t)(c.image / w->depth) * in.image_stride),
                **pixel = patch->pixels;
    ptrdiff_t top = (ptrdiff_t)c.y - pad[0], left = (ptrdiff_t)c.x - pad[1];
    for (ptrdiff_t y = top; y < top + (ptrdiff_t)DN_PATCH; y++)
        for (ptrdiff_t x = left; x < left + (ptrdiff_t)DN_PATCH; x++)
            *pixel++ = (size_t)y < in.height && (size_t)x < in.width
                           ? image + y * in.line_stride + x * in.pixel_stride
                           : b->zeros;
    if (w->planes > 1) stack_planes(w, b, (ptrdiff_t)(c.image % w->depth) - window->pad[0], patch->pixels);
    patch->channels = w->channels;
    patch->gains = b->gains;
    patch->zeros = b->zeros;
    patch->lines = DN_MIN(DN_CELL, w->height - c.y);
    patch->width = DN_MIN(DN_CELL, w->width - c.x);
}

static void add_gains(const winograd_step *w, float *sums) {
    const float *gains = transformed_weights(w) + DN_POINTS * point_size(w);
    for (size_t panel = 0; panel < panel_count(w); panel++)
        for (size_t c = 0; c < w->channels; c += DN_LANES, gains += DN_LANES)
            vstore(sums + c, vload(sums + c) + vload(gains));
}

// False if every output is unsafe, so that the points are of no use.
static bool transform_patches(const winograd_step *w, const cell_block *b) {
    bool is_used = false;
    for (size_t cell = 0; cell < b->count; cell++) {
        dn_patch patch;
        find_patch(w, b, cell, &patch);
        float energy = dn_transform_patch(patch.pixels, b->gains, w->channels,
                                          b->patches + cell * padded_channels(w), w->patch_stride);
        b->unsafe[cell] = (uint16_t)dn_find_unsafe_outputs(&patch, energy);
        is_used |= (size_t)__builtin_popcount(b->unsafe[cell]) < patch.lines * patch.width;
    }
    return is_used;
}

static void multiply_points(const winograd_step *w, size_t count, size_t column, size_t columns,
                            const float *patches, float *products) {
    const float *weights = transformed_weights(w);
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

// Sums the outputs of a cell that `tile` has as its rows. `outputs` has their numbers.
static void sum_tile(const winograd_step *w, const dn_patch *patch, const size_t *outputs, dn_tile *tile) {
    dn_tap taps[TAPS];
    tile->taps = taps;
    tile->tap_count = 0;
    for (size_t i = 0; i < TAPS; i++) {
        dn_tap *tap = &taps[tile->tap_count];
        *tap = (dn_tap){.start = i * w->channels, .depth = w->channels};
        bool is_blank = true;
        for (size_t r = 0; r < tile->rows; r++) {
            tap->rows[r] =
                patch->pixels[(outputs[r] / DN_CELL + i / 3) * DN_PATCH + outputs[r] % DN_CELL + i % 3];
            is_blank &= tap->rows[r] == patch->zeros;
        }
        tile->tap_count += !is_blank;
    }
    dn_multiply_tile(tile);
}

// Overwrites the unsafe outputs of a cell, whose `lines` start at `column`.
static void sum_directly(const winograd_step *w, const cell_block *b, size_t cell, size_t column,
                         const dn_tile *lines) {
    dn_patch patch;
    find_patch(w, b, cell, &patch);
    dn_find_blank_pixels(&patch);
    dn_tile tile = lines[0];
    tile.panels = packed_weights(w) + column * TAPS * w->channels;
    tile.panel_size = TAPS * panel_size(w);
    for (unsigned left = b->unsafe[cell]; left;) {
        size_t outputs[DN_TILE_ROWS];
        tile.rows = dn_next_tile_rows((size_t)__builtin_popcount(left));
        for (size_t r = 0; r < tile.rows; r++, left &= left - 1) {
            size_t output = outputs[r] = (size_t)__builtin_ctz(left);
            tile.out[r] = lines[output / DN_CELL].out[output % DN_CELL];
            tile.residual[r] = lines[output / DN_CELL].residual[output % DN_CELL];
        }
        sum_tile(w, &patch, outputs, &tile);
    }
}

// Takes cells that lie side by side, so that each of their four lines is a region for the epilogue. Outputs
// past the image's edge go to `spare`.
static void finish_strip(const winograd_step *w, const cell_block *b, const dn_finisher *whole,
                         const dn_tile *like, size_t cell, size_t count) {
    corner c = corner_of(w, b->first + cell);
    size_t line_count = DN_MIN(DN_CELL, w->height - c.y), pixels = DN_MIN(count * DN_CELL, w->width - c.x);
    dn_finisher finishers[DN_CELL];
    dn_tile lines[DN_CELL];
    for (size_t y = 0; y < line_count; y++) {
        finishers[y] = *whole;
        finishers[y].region.row = (c.image * w->height + c.y + y) * w->width + c.x;
        finishers[y].region.rows = pixels;
        if (whole->staged) finishers[y].staged += y * pixels * like->columns;
        lines[y] = *like;
    }
    for (size_t x = 0; x < pixels; x += DN_CELL, cell++) {
        for (size_t y = 0; y < line_count; y++) {
            for (size_t r = 0; r < DN_CELL; r++) {
                if (x + r < pixels)
                    dn_finisher_aim(&finishers[y], &lines[y], r, finishers[y].region.row + x + r);
                else
                    lines[y].residual[r] = lines[y].out[r] = b->spare;
            }
        }
        if ((size_t)__builtin_popcount(b->unsafe[cell]) < line_count * DN_MIN(DN_CELL, pixels - x))
            dn_transform_cell(b->products + cell * like->columns, w->product_stride, lines, line_count);
        if (b->unsafe[cell]) sum_directly(w, b, cell, whole->region.column, lines);
    }
    for (size_t y = 0; y < line_count; y++) dn_finisher_end(&finishers[y]);
}

static void task(const void *context, size_t index, int thread) {
    const winograd_step *w = context;
    uint8_t *scratch = dn_scratch(&w->step, thread);
    cell_block b = {.first = index % w->cell_blocks * w->cell_block,
                    .patches = (float *)scratch,
                    .products = (float *)(scratch + w->products_at),
                    .stack = (float *)(scratch + w->stack_at),
                    .zeros = (float *)(scratch + w->spare_at),
                    .spare = (float *)(scratch + w->spare_at) + padded_channels(w),
                    .gains = (float *)(scratch + w->gains_at),
                    .unsafe = (uint16_t *)(scratch + w->unsafe_at)};
    b.count = DN_MIN(w->cell_block, w->cells - b.first);
    size_t column = index / w->cell_blocks * w->column_block,
           end = DN_MIN(column + w->column_block, w->columns);
    memset(b.zeros, 0, w->unsafe_at - w->spare_at);
    add_gains(w, b.gains);
    bool uses_points = transform_patches(w, &b);

    for (; column < end; column += DN_CELL_COLUMNS) {
        dn_region region = {0, b.count * DN_CELL * DN_CELL, column, DN_MIN(DN_CELL_COLUMNS, end - column)};
        if (uses_points) multiply_points(w, b.count, column, region.columns, b.patches, b.products);
        dn_tile line = {0};
        dn_finisher finisher =
            dn_finisher_begin(&w->step, &w->epilogue, region, scratch + w->epilogue_at, &line);
        for (size_t cell = 0, strip; cell < b.count; cell += strip) {
            strip = DN_MIN(b.count - cell, w->across - (b.first + cell) % w->across);
            finish_strip(w, &b, &finisher, &line, cell, strip);
        }
    }
}

const dn_method dn_winograd_method = {sizeof(winograd_step), prepare, bind, task, setup_task};
