// The gradient of a 3x3 convolution's weights, by Winograd's method run backward. The patches and the cells'
// gradients become points, each point is a matmul whose depth is cells, and the sums turn back into taps.
// Where the taps come out far smaller than the sums that cancelled to give them, they are summed directly.
#include <string.h>

#include "cpu/microkernels/strips.h"
#include "cpu/microkernels/transforms.h"
#include "cpu/step.h"

enum {
    TAPS = 9,
    MIN_CHANNELS = 16,
    BLOCK = 64,        // filters, and channels
    CHUNK = 48,        // cells
    CELLS_A_PART = 96, // with fewer, turning the sums back costs too much; the parts left over are zero

    // From one pixel or point to the next. The odd cache line keeps them from competing in the cache.
    CHUNK_STRIDE = CHUNK * BLOCK + 16,
    SUM_STRIDE = BLOCK * BLOCK + 16,
};

// Unrolled, so that the sums stay in registers.
#define EACH_TAP(tap) _Pragma("GCC unroll 9") for (size_t tap = 0; tap < TAPS; tap++)

typedef struct winograd_step {
    dn_step step;
    struct image {
        size_t height, width;
        ptrdiff_t strides[4];
    } images[2];                // the input, and the gradient
    size_t down, across, cells; // in one image, and in all
    size_t filters, channels, used_parts;
} winograd_step;

typedef struct workspace {
    float patches[DN_POINTS * CHUNK_STRIDE];        // [point][panel][cell][DN_PANEL]
    float pixels[DN_CELL * DN_CELL * CHUNK_STRIDE]; // [pixel][filter][cell]
    float gradients[DN_POINTS * CHUNK_STRIDE];      // [point][filter][cell]
    float sums[DN_POINTS * SUM_STRIDE];             // [point][filter][channel]
    float ones[BLOCK], zeros[BLOCK];

    // The taps to sum directly: those of a filter and a vector of channels, both counted within the block.
    struct redo {
        uint8_t filter, channel;
        bool is_finite;
    } redos[BLOCK * BLOCK / DN_LANES];
} workspace;

// A task's share of the weights, and the cells that it has reached.
typedef struct block {
    size_t filter, filters, channel, channels, cell, cells;
} block;

static size_t size_of(const dn_view *view, int axis) {
    return (size_t)dn_dim_now(view->shape.dims[axis]);
}

bool dn_suits_winograd_weight_gradient(const dn_kernel *kernel) {
    const dn_view *sums = &kernel->output;
    return kernel->allows_shortcuts && kernel->window.rank == 2 && dn_is_winograd_window(&kernel->window) &&
           dn_shape_is_fixed(&sums->shape) && size_of(sums, 1) == 1 && size_of(sums, 4) % DN_PANEL == 0 &&
           DN_MIN(size_of(sums, 2), size_of(sums, 4)) >= MIN_CHANNELS;
}

static bool bind(dn_step *step) {
    winograd_step *w = (winograd_step *)step;
    const dn_kernel *kernel = step->kernel;
    if (dn_shape_count_now(&kernel->space) > DN_MAX_BYTES) return false;
    for (int i = 0; i < 2; i++) {
        const dn_view *view = &kernel->inputs[i];
        w->images[i] = (struct image){size_of(view, 2), size_of(view, 3)};
        for (int axis = 0; axis < 4; axis++)
            w->images[i].strides[axis] = (ptrdiff_t)dn_dim_now(view->strides[axis]);
    }
    w->down = dn_divide_up(w->images[1].height, DN_CELL);
    w->across = dn_divide_up(w->images[1].width, DN_CELL);
    w->cells = size_of(&kernel->inputs[1], 0) * w->down * w->across;
    w->filters = size_of(&kernel->output, 2);
    w->channels = size_of(&kernel->output, 4);
    size_t parts = size_of(&kernel->output, 0);
    w->used_parts = DN_MIN(parts, DN_MAX(w->cells / CELLS_A_PART, 1));
    step->task_count = parts * dn_divide_up(w->filters, BLOCK) * dn_divide_up(w->channels, BLOCK);
    step->scratch_bytes = sizeof(workspace);
    return true;
}

// Points at one channel of a cell's patch of the input (0), or of its gradients (1).
static void find_pixels(const winograd_step *w, int input, size_t cell, size_t channel, const float *outside,
                        const float **pixels) {
    const struct image image = w->images[input];
    const int32_t *pad = input ? (int32_t[]){0, 0} : w->step.kernel->window.pad;
    size_t line = cell / w->across;
    const float *first = dn_access_at(&w->step.inputs[input],
                                      (ptrdiff_t)(line / w->down) * image.strides[0] + (ptrdiff_t)channel);
    ptrdiff_t top = (ptrdiff_t)(line % w->down * DN_CELL) - pad[0],
              left = (ptrdiff_t)(cell % w->across * DN_CELL) - pad[1],
              side = (ptrdiff_t)(input ? DN_CELL : DN_PATCH);
    for (ptrdiff_t y = top; y < top + side; y++)
        for (ptrdiff_t x = left; x < left + side; x++)
            *pixels++ = (size_t)y < image.height && (size_t)x < image.width
                            ? first + (y * image.strides[2] + x * image.strides[3])
                            : outside;
}

static void transform_chunk(const winograd_step *w, workspace *space, const block *b) {
    const float *pixels[DN_POINTS];
    for (size_t i = 0; i < b->cells; i++) {
        find_pixels(w, 0, b->cell + i, b->channel, space->zeros, pixels);
        dn_transform_patch_into_panels(pixels, b->channels, space->patches + i * DN_PANEL, CHUNK_STRIDE,
                                       b->cells * DN_PANEL);
        find_pixels(w, 1, b->cell + i, b->filter, space->zeros, pixels);
        dn_spread_cell(pixels, b->filters, space->pixels + i, CHUNK_STRIDE, b->cells);
    }
    dn_transform_gradients(space->pixels, b->filters * b->cells, space->gradients, CHUNK_STRIDE);
}

static void multiply_points(workspace *space, const block *b, bool adds) {
    dn_tap tap = {.depth = b->cells};
    dn_tile tile = {.columns = b->channels,
                    .taps = &tap,
                    .tap_count = 1,
                    .panel_size = b->cells * DN_PANEL,
                    .scale = adds ? space->ones : NULL,
                    .shift = space->zeros,
                    .has_residual = adds,
                    .low = -INFINITY,
                    .high = INFINITY};
    for (size_t point = 0; point < DN_POINTS; point++) {
        tile.panels = space->patches + point * CHUNK_STRIDE;
        for (size_t filter = 0; filter < b->filters; filter += tile.rows) {
            tile.rows = dn_next_tile_rows(b->filters - filter);
            for (size_t r = 0; r < tile.rows; r++) {
                tap.rows[r] = space->gradients + point * CHUNK_STRIDE + (filter + r) * b->cells;
                tile.residual[r] = tile.out[r] =
                    space->sums + point * SUM_STRIDE + (filter + r) * b->channels;
            }
            dn_multiply_tile(&tile);
        }
    }
}

// Adds one cell to the taps of a filter and a vector of channels. With `is_finite`, a gradient of zero adds
// nothing.
static void add_cell(const float *const *patch, const float *const *gradients, const float *outside,
                     struct redo r, float *taps, size_t tap_stride) {
    vfloat sums[TAPS];
    EACH_TAP (tap) sums[tap] = vload(taps + tap * tap_stride);
    for (size_t i = 0; i < DN_CELL * DN_CELL; i++) {
        float gradient = gradients[i][r.filter];
        if (gradient == 0 && (r.is_finite || gradients[i] == outside)) continue;
        const float *const *window = patch + i / DN_CELL * DN_PATCH + i % DN_CELL;
        EACH_TAP (tap)
            sums[tap] =
                vmadd(vsplat(gradient), vload(window[tap / 3 * DN_PATCH + tap % 3] + r.channel), sums[tap]);
    }
    EACH_TAP (tap) vstore(taps + tap * tap_stride, sums[tap]);
}

// Tells whether the taps were all finite.
static bool clear_taps(float *taps, size_t tap_stride) {
    bool is_finite = true;
    for (size_t tap = 0; tap < TAPS; tap++, taps += tap_stride) {
        for (size_t lane = 0; lane < DN_LANES; lane++) is_finite &= isfinite(taps[lane]) != 0;
        vstore(taps, vsplat(0));
    }
    return is_finite;
}

// Turns the sums over the cells from `first` to `end` into taps, and sums again those that are unsound.
static void finish_taps(const winograd_step *w, workspace *space, const block *b, size_t first, size_t end,
                        float *taps) {
    size_t count = 0, filter_stride = TAPS * w->channels;
    for (size_t f = 0; f < b->filters; f++) {
        for (size_t c = 0; c < b->channels; c += DN_LANES) {
            float *own = taps + f * filter_stride + c;
            if (!dn_transform_sums(space->sums + f * b->channels + c, SUM_STRIDE, own, w->channels))
                space->redos[count++] = (struct redo){(uint8_t)f, (uint8_t)c, clear_taps(own, w->channels)};
        }
    }
    for (size_t cell = first; count && cell < end; cell++) {
        const float *patch[DN_POINTS], *gradients[DN_CELL * DN_CELL];
        find_pixels(w, 0, cell, b->channel, space->zeros, patch);
        find_pixels(w, 1, cell, b->filter, space->zeros, gradients);
        for (const struct redo *r = space->redos; r < space->redos + count; r++)
            add_cell(patch, gradients, space->zeros, *r, taps + r->filter * filter_stride + r->channel,
                     w->channels);
    }
}

static void task(const void *context, size_t index, int thread) {
    const winograd_step *w = context;
    workspace *space = (workspace *)dn_scratch(&w->step, thread);
    size_t parts = size_of(&w->step.kernel->output, 0), across = dn_divide_up(w->channels, BLOCK),
           blocks = w->step.task_count / parts, part = index / blocks;
    block b = {.filter = index % blocks / across * BLOCK, .channel = index % across * BLOCK};
    b.filters = DN_MIN(BLOCK, w->filters - b.filter);
    b.channels = DN_MIN(BLOCK, w->channels - b.channel);
    float *taps = dn_access_at(w->step.output,
                               (ptrdiff_t)((part * w->filters + b.filter) * TAPS * w->channels + b.channel));

    // The parts in use are spread among the rest, so that each thread's stretch of tasks has some.
    size_t used = dn_first_piece(w->used_parts, part, parts);
    if (used == dn_first_piece(w->used_parts, part + 1, parts)) {
        for (size_t i = 0; i < b.filters * TAPS; i++)
            memset(taps + i * w->channels, 0, b.channels * sizeof(float));
        return;
    }
    for (size_t i = 0; i < BLOCK; i++) space->ones[i] = 1, space->zeros[i] = 0;
    size_t first = dn_first_piece(w->cells, used, w->used_parts),
           end = dn_first_piece(w->cells, used + 1, w->used_parts);
    for (b.cell = first; b.cell < end; b.cell += b.cells) {
        b.cells = dn_even_block(end - b.cell, CHUNK, 1);
        transform_chunk(w, space, &b);
        multiply_points(space, &b, b.cell != first);
    }
    finish_taps(w, space, &b, first, end, taps);
}

const dn_method dn_winograd_weight_gradient_method = {sizeof(winograd_step), NULL, bind, task};
