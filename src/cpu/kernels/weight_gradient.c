// The gradient of a convolution's weights, as a product whose depth is pixels. For a chunk of pixels the
// gradients are transposed into rows and the patches copied into panels, and the tiles add to the sums so
// far.
#include <string.h>

#include "cpu/microkernels/strips.h"
#include "cpu/microkernels/tiles.h"
#include "cpu/step.h"

enum {
    CHUNK = 192, // pixels
    MAX_ROWS = 128,
    MAX_COLUMNS = 288, // the panels of a chunk stay in the second-level cache

    // Neither is a multiple of a cache way.
    ROW_SIZE = CHUNK + 16,
    PANEL_SIZE = (CHUNK + 2) * DN_PANEL,

    AXES = 1 + DN_MAX_WINDOW_RANK, // the batch, then the window's, padded in front
};

typedef struct weight_gradient_step {
    dn_step step;
    struct axis {
        ptrdiff_t input, output, size, stride, dilation, pad;
        ptrdiff_t input_step, output_step; // in memory
    } axes[AXES];
    size_t parts, groups, rows, channels, columns, pixels; // a column is a tap and a channel
    size_t row_block, column_block, row_blocks, column_blocks;
} weight_gradient_step;

typedef struct workspace {
    float panels[MAX_COLUMNS / DN_PANEL * PANEL_SIZE];
    float rows[MAX_ROWS * ROW_SIZE];
    float ones[MAX_COLUMNS], zeros[MAX_COLUMNS];

    // The chunk's pixels, in runs along the last axis.
    struct run {
        ptrdiff_t at[AXES], length;
    } runs[CHUNK];
    size_t run_count;
} workspace;

static ptrdiff_t now(dn_dim size) {
    return (ptrdiff_t)dn_dim_now(size);
}

static struct axis axis_of(const dn_kernel *kernel, int axis) {
    const dn_view *x = &kernel->inputs[0], *g = &kernel->inputs[1];
    const dn_window *w = &kernel->window;
    struct axis a = {now(x->shape.dims[axis]), now(g->shape.dims[axis]), 1, 1, 1, 0,
                     now(x->strides[axis]),    now(g->strides[axis])};
    if (axis == 0) return a;
    a.size = w->size[axis - 2];
    a.stride = w->stride[axis - 2];
    a.dilation = w->dilation[axis - 2];
    a.pad = w->pad[axis - 2];
    return a;
}

static bool bind(dn_step *step) {
    weight_gradient_step *c = (weight_gradient_step *)step;
    const dn_kernel *kernel = step->kernel;
    const dn_dim *sizes = kernel->output.shape.dims;
    if (dn_shape_count_now(&kernel->inputs[1].shape) > DN_MAX_BYTES) return false;
    c->pixels = 1;
    for (int i = 0; i < AXES; i++) {
        int axis = i ? i - AXES + kernel->inputs[0].shape.rank : 0;
        c->axes[i] = i && axis < 2 ? (struct axis){1, 1, 1, 1, 1} : axis_of(kernel, axis);
        c->pixels *= (size_t)c->axes[i].output;
    }
    c->parts = (size_t)now(sizes[0]);
    c->groups = (size_t)now(sizes[1]);
    c->rows = (size_t)now(sizes[2]);
    c->channels = (size_t)now(sizes[4]);
    c->columns = (size_t)now(sizes[3]) * c->channels;
    c->row_blocks = dn_divide_up(c->rows, MAX_ROWS);
    c->row_block = dn_divide_up(c->rows, c->row_blocks);
    c->column_block = dn_round_up(dn_divide_up(c->columns, dn_divide_up(c->columns, MAX_COLUMNS)), DN_PANEL);
    c->column_blocks = dn_divide_up(c->columns, c->column_block);
    step->task_count = c->parts * c->groups * c->row_blocks * c->column_blocks;
    step->scratch_bytes = sizeof(workspace);
    return true;
}

static void find_runs(const weight_gradient_step *c, workspace *w, size_t pixel, size_t end) {
    for (w->run_count = 0; pixel < end; pixel += (size_t)w->runs[w->run_count++].length) {
        struct run *run = &w->runs[w->run_count];
        size_t rest = pixel;
        for (int i = AXES - 1; i >= 0; rest /= (size_t)c->axes[i--].output)
            run->at[i] = (ptrdiff_t)(rest % (size_t)c->axes[i].output);
        run->length = DN_MIN((ptrdiff_t)(end - pixel), c->axes[AXES - 1].output - run->at[AXES - 1]);
    }
}

static void pack_rows(const weight_gradient_step *c, workspace *w, const float *gradients, size_t rows) {
    float *to = w->rows;
    for (const struct run *run = w->runs; run < w->runs + w->run_count; to += run++->length) {
        const float *from = gradients;
        for (int i = 0; i < AXES; i++) from += run->at[i] * c->axes[i].output_step;
        for (ptrdiff_t k = 0; k < run->length; k++, from += c->axes[AXES - 1].output_step)
            for (size_t r = 0; r < rows; r++) to[r * ROW_SIZE + (size_t)k] = from[r];
    }
}

// Copies `width` channels of one tap, for each pixel of the chunk, to a panel.
static void pack_tap(const weight_gradient_step *c, const workspace *w, const float *x, size_t tap,
                     size_t width, float *to) {
    ptrdiff_t shifts[AXES];
    for (int i = AXES - 1; i >= 0; tap /= (size_t)c->axes[i--].size)
        shifts[i] = (ptrdiff_t)(tap % (size_t)c->axes[i].size) * c->axes[i].dilation - c->axes[i].pad;

    const struct axis line = c->axes[AXES - 1];
    for (const struct run *run = w->runs; run < w->runs + w->run_count; run++) {
        ptrdiff_t offset = 0, at = run->at[AXES - 1] * line.stride + shifts[AXES - 1];
        size_t extent = (size_t)line.input;
        for (int i = 0; i < AXES - 1; i++) {
            ptrdiff_t outer = run->at[i] * c->axes[i].stride + shifts[i];
            if (outer < 0 || outer >= c->axes[i].input) extent = 0;
            offset += extent ? outer * c->axes[i].input_step : 0;
        }
        for (ptrdiff_t left = run->length; left; left--, at += line.stride, to += DN_PANEL) {
            const float *from = (size_t)at < extent ? x + (offset + at * line.input_step) : w->zeros;
            if (width == DN_PANEL) {
                vstore(to, vload(from));
                vstore(to + DN_LANES, vload(from + DN_LANES));
            } else {
                for (size_t k = 0; k < width; k++) to[k] = from[k];
            }
        }
    }
}

static void pack_panels(const weight_gradient_step *c, workspace *w, const float *x, size_t first,
                        size_t count) {
    if (count % DN_PANEL) memset(w->panels + count / DN_PANEL * PANEL_SIZE, 0, PANEL_SIZE * sizeof(float));
    for (size_t done = 0, width; done < count; done += width) {
        size_t channel = (first + done) % c->channels;
        width = DN_MIN(c->channels - channel, DN_PANEL - done % DN_PANEL);
        pack_tap(c, w, x + channel, (first + done) / c->channels, width,
                 w->panels + done / DN_PANEL * PANEL_SIZE + done % DN_PANEL);
    }
}

static void task(const void *context, size_t index, int thread) {
    const weight_gradient_step *c = context;
    const dn_step *step = &c->step;
    workspace *w = (workspace *)dn_scratch(step, thread);
    size_t column = index % c->column_blocks * c->column_block, block = index / c->column_blocks;
    size_t row = block % c->row_blocks * c->row_block, matrix = block / c->row_blocks;
    size_t group = matrix % c->groups, part = matrix / c->groups;
    size_t rows = DN_MIN(c->row_block, c->rows - row), columns = DN_MIN(c->column_block, c->columns - column);
    float *sums = dn_access_at(step->output, (ptrdiff_t)((matrix * c->rows + row) * c->columns + column));
    for (size_t r = 0; r < rows; r++) memset(sums + r * c->columns, 0, columns * sizeof(float));
    for (size_t k = 0; k < MAX_COLUMNS; k++) w->ones[k] = 1, w->zeros[k] = 0;

    dn_tap tap = {0};
    dn_tile tile = {.columns = columns,
                    .taps = &tap,
                    .tap_count = 1,
                    .panels = w->panels,
                    .panel_size = PANEL_SIZE,
                    .scale = w->ones,
                    .shift = w->zeros,
                    .has_residual = true,
                    .low = -INFINITY,
                    .high = INFINITY};
    size_t end = dn_first_piece(c->pixels, part + 1, c->parts);
    for (size_t pixel = dn_first_piece(c->pixels, part, c->parts); pixel < end; pixel += tap.depth) {
        tap.depth = dn_divide_up(end - pixel, dn_divide_up(end - pixel, CHUNK));
        find_runs(c, w, pixel, pixel + tap.depth);
        pack_rows(c, w, dn_access_at(&step->inputs[1], (ptrdiff_t)(group * c->rows + row)), rows);
        pack_panels(c, w, dn_access_at(&step->inputs[0], (ptrdiff_t)(group * c->channels)), column, columns);
        for (size_t done = 0; done < rows; done += tile.rows) {
            tile.rows = dn_divide_up(rows - done, dn_divide_up(rows - done, DN_TILE_ROWS));
            for (size_t r = 0; r < tile.rows; r++) {
                tap.rows[r] = w->rows + (done + r) * ROW_SIZE;
                tile.residual[r] = tile.out[r] = sums + (done + r) * c->columns;
            }
            dn_multiply_tile(&tile);
        }
    }
}

const dn_method dn_weight_gradient_method = {sizeof(weight_gradient_step), NULL, bind, task};
