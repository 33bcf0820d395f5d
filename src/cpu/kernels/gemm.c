// Matmul, convolution and pooling. All three make rows (pixels) by columns (channels) from the same tiles;
// they differ in where a row finds its inputs, and in the microkernel.
#include "cpu/kernels/bfloat16.h"
#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/indirection.h"

enum {
    WEIGHT_BLOCK_BYTES = 192 * 1024, // a task's panels stay in the second-level cache while its rows go by
    REGION_ELEMENTS = 32 * 1024,     // and so do its results, until the epilogue has been over them
    STREAM_BYTES = 256 * 1024,       // of weights that are read just once, for memory to reach its full speed
};

typedef struct product_step {
    dn_step step;
    dn_epilogue epilogue;
    void (*microkernel)(const dn_tile *tile);
    bool by_column;       // depthwise or a pool: each column reads a channel of its own
    bool has_indirection; // otherwise a row's inputs are one run, which the walk finds
    bool row_groups;      // the weights change with a matmul's batch; a convolution's change with the columns
    dn_view views[2];     // the inputs, over the kernel's space

    dn_indirection indirection;
    dn_weight_layout layout;
    const float *packed;   // NULL if the weights are not constant, and each task packs its own
    const float *bfloat16; // in its place. More than two rows have each task widen its own.
    bool reads_bfloat16;
    bool slides; // whole lines take the place of tiles

    size_t groups, rows, columns; // the last two are of one group
    size_t row_block, column_block, row_blocks, column_blocks;
    size_t taps_at, outside_at, epilogue_at; // in scratch, after any panels
} product_step;

static size_t size_of(const dn_view *view, int axis) {
    return (size_t)dn_dim_now(view->shape.dims[axis]);
}

// ---- Preparing

static bool is_pointwise(const dn_kernel *kernel) {
    const dn_window *w = &kernel->window;
    for (int i = 0; i < w->rank; i++)
        if (w->size[i] != 1 || w->stride[i] != 1 || w->pad[i] ||
            !dn_dim_match(kernel->inputs[0].shape.dims[i + 2], kernel->space.dims[i + 2]))
            return false;
    return true;
}

static int column_axis_of(const dn_kernel *kernel) {
    return kernel->kind == DN_KERNEL_MATMUL ? kernel->space.rank - 1 : 1;
}

// Lets the walk find where each row starts in an input, by giving it strides along the other axes only.
static void add_to_walk(product_step *p, int input, dn_axes ignored) {
    p->views[input] = p->step.kernel->inputs[input];
    for (int axis = 0; axis < DN_MAX_RANK; axis++)
        if (dn_has_axis(ignored, axis)) p->views[input].strides[axis] = dn_fixed(0);
    p->step.inputs[input].view = &p->views[input];
    p->step.walk.access_count++;
}

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    product_step *p = (product_step *)step;
    const dn_kernel *kernel = step->kernel;
    int column_axis = column_axis_of(kernel);
    p->by_column = kernel->kind == DN_KERNEL_POOL || dn_is_depthwise(kernel);
    p->has_indirection = p->by_column || !is_pointwise(kernel);
    p->row_groups = dn_has_batched_weights(kernel);
    if (kernel->kind == DN_KERNEL_POOL)
        p->microkernel = kernel->op == DN_MAX ? dn_max_tile : dn_sum_tile;
    else
        p->microkernel = p->by_column ? dn_depthwise_tile : dn_multiply_tile;
    if (!p->has_indirection) add_to_walk(p, 0, dn_axis_bit(column_axis));
    if (p->row_groups) add_to_walk(p, 1, dn_axes_between(column_axis - 1, column_axis + 1));
    dn_epilogue_prepare(&p->epilogue, step, column_axis);

    if (!dn_packs_input(plan, kernel, 1)) return true;
    dn_weight_layout layout = dn_weight_layout_of(kernel);
    dn_tensor *weights = dn_buffer_of(plan, &kernel->inputs[1])->tensor;
    if (kernel->kind == DN_KERNEL_MATMUL) p->bfloat16 = dn_bfloat16_weights(weights, &layout, arena->error);
    if (!p->bfloat16) p->packed = dn_packed_weights(weights, &layout, arena->error);
    return !dn_failed(arena->error);
}

// ---- Binding

static size_t row_spacing(const product_step *p) {
    return p->has_indirection && p->indirection.transposed
               ? (size_t)p->indirection.axes[DN_MAX_WINDOW_RANK - 1].stride
               : 1;
}

static void choose_blocks(product_step *p, size_t depth) {
    size_t unit = DN_TILE_ROWS * DN_MIN(row_spacing(p), 16);
    size_t max_columns = DN_MIN(DN_MAX(WEIGHT_BLOCK_BYTES / sizeof(float) / depth, 2 * DN_PANEL), 2048);
    size_t column_unit = p->rows <= 2 ? 4 * DN_PANEL : DN_PANEL; // what the thinnest tiles take at once
    size_t min_columns = DN_MAX(2 * DN_PANEL, column_unit);
    if (p->rows <= 2 && (p->packed || p->bfloat16)) {
        max_columns = 2048;
        min_columns = DN_MAX(min_columns, STREAM_BYTES / sizeof(float) / depth);
    }
    p->column_block = dn_even_block(p->columns, max_columns, column_unit);
    p->row_block = dn_even_block(p->rows, DN_MAX(REGION_ELEMENTS / p->column_block, 8 * unit), unit);

    // For more threads, halve whichever side costs less to split, until there are enough tasks to even out.
    double cycles = (double)p->groups * (double)p->rows * (double)p->columns * (double)(depth + 8) / DN_PANEL;
    size_t wanted = dn_task_count(&p->step, SIZE_MAX, cycles);
    for (;;) {
        p->row_blocks = dn_divide_up(p->rows, p->row_block);
        p->column_blocks = dn_divide_up(p->columns, p->column_block);
        p->step.task_count = p->groups * p->row_blocks * p->column_blocks;
        bool splits_rows = p->row_block > 2 * unit, splits_columns = p->column_block > min_columns;
        if (2 * p->step.task_count > wanted || (!splits_rows && !splits_columns)) return;
        if (splits_rows && (!splits_columns || p->by_column || p->rows > p->columns))
            p->row_block = dn_even_block(p->rows, dn_round_up(p->row_block / 2, unit), unit);
        else
            p->column_block =
                dn_even_block(p->columns, dn_round_up(p->column_block / 2, column_unit), column_unit);
    }
}

static bool bind(dn_step *step) {
    product_step *p = (product_step *)step;
    const dn_kernel *kernel = step->kernel;
    const dn_walk *walk = &step->walk;
    int rank = kernel->space.rank;
    dn_order order = kernel->kind == DN_KERNEL_MATMUL ? dn_row_major() : dn_channels_last(rank);
    if (!dn_walk_bind(&step->walk, &kernel->space, (dn_walk_order){order, rank, true})) return false;
    p->rows = 1;
    for (int axis = 0; axis < walk->kept - 1; axis++) p->rows *= walk->sizes[axis];
    p->columns = walk->sizes[walk->kept - 1];

    size_t taps = 1, channels = 1;
    for (int i = 0; i < kernel->window.rank; i++) taps *= (size_t)kernel->window.size[i];
    p->groups = 1;
    if (kernel->kind != DN_KERNEL_POOL) {
        p->layout = dn_weight_layout_of(kernel);
        if (!p->by_column) channels = (size_t)p->layout.depth[DN_DEPTH_AXES - 1].size;
        p->groups =
            p->row_groups ? p->rows / size_of(&kernel->inputs[0], rank - 2) : (size_t)p->layout.groups.size;
        *(p->row_groups ? &p->rows : &p->columns) /= p->groups;
    }
    if ((double)taps * ((double)channels * 4 * DN_PANEL * sizeof(float) + sizeof(dn_tap)) >
            (double)DN_MAX_BYTES / 4 ||
        (double)p->groups * (double)p->rows * (double)p->columns > (double)DN_MAX_BYTES)
        return false;
    if (p->has_indirection) dn_indirection_bind(&p->indirection, kernel, channels, !p->by_column);
    p->slides = dn_is_depthwise(kernel) && dn_suits_depthwise_row(&p->indirection) &&
                p->columns % DN_LANES == 0 && !p->epilogue.residual;
    choose_blocks(p, taps * channels);

    p->reads_bfloat16 = p->bfloat16 && p->rows <= 2;
    if (p->bfloat16) p->microkernel = p->reads_bfloat16 ? dn_multiply_bfloat16_tile : dn_multiply_tile;
    bool packs = kernel->kind != DN_KERNEL_POOL && !p->packed && !p->reads_bfloat16;
    p->taps_at = packs ? dn_round_up(p->column_block * taps * channels * sizeof(float), DN_ALIGNMENT) : 0;
    p->outside_at = p->taps_at + dn_round_up((taps + 1) * sizeof(dn_tap), DN_ALIGNMENT);
    p->epilogue_at = p->outside_at +
                     dn_round_up((p->by_column ? p->column_block : channels) * sizeof(float), DN_ALIGNMENT);
    step->scratch_bytes =
        p->epilogue_at + dn_epilogue_bind(&p->epilogue, step, p->row_block, p->column_block);
    return true;
}

// ---- Running

static const float *panels_for(const product_step *p, size_t group, size_t column, size_t columns,
                               int thread) {
    const dn_step *step = &p->step;
    size_t panel = group * dn_divide_up(p->columns, DN_PANEL) + column / DN_PANEL;
    if (p->packed) return p->packed + panel * dn_panel_size(&p->layout);

    size_t bfloat16_size = dn_panel_size(&p->layout) / 2;
    if (p->reads_bfloat16) return p->bfloat16 + panel * bfloat16_size;

    float *panels = (float *)dn_scratch(step, thread);
    if (step->run->scratch_holds[thread] == panel + 1) return panels;
    step->run->scratch_holds[thread] = panel + 1;
    if (p->bfloat16) {
        dn_widen_panels(panels, p->bfloat16 + panel * bfloat16_size,
                        dn_divide_up(columns, DN_PANEL) * bfloat16_size / DN_LANES);
        return panels;
    }
    const dn_access *weights = &step->inputs[1];
    ptrdiff_t offset = p->row_groups ? dn_row_offset(&step->walk, weights, group * p->rows)
                                     : (ptrdiff_t)group * p->layout.groups.stride;
    dn_pack(&p->layout, weights->type,
            dn_access_at(weights, offset + (ptrdiff_t)column * p->layout.columns.stride), columns, panels);
    return panels;
}

// Those of the task that comes next, or of the last full block.
static const float *next_panels(const product_step *p, size_t group, size_t column, size_t columns) {
    if (!p->packed || column + columns == p->columns) return NULL;
    return panels_for(p, group, DN_MIN(column + columns, p->columns - columns), columns, 0);
}

static const float *fill_outside(const product_step *p, uint8_t *scratch) {
    float *outside = (float *)(scratch + p->outside_at);
    vfloat fill = vsplat(p->microkernel == dn_max_tile ? -INFINITY : 0);
    for (size_t i = 0; i < (p->epilogue_at - p->outside_at) / sizeof(float); i += DN_LANES)
        vstore(outside + i, fill);
    return outside;
}

static void convolve_rows(const product_step *p, const dn_finisher *finisher, dn_tile *tile,
                          const float *input, const float *outside) {
    dn_region region = finisher->region;
    for (size_t row = region.row, end = row + region.rows; row < end;) {
        dn_depthwise_row depthwise = dn_indirection_row(&p->indirection, input, outside, row, end - row);
        dn_finisher_aim(finisher, tile, 0, row);
        dn_finisher_aim(finisher, tile, 1, row + (depthwise.count > 1));
        depthwise.out_step = tile->out[1] - tile->out[0];
        dn_convolve_depthwise_row(&depthwise, tile);
        row += depthwise.count;
    }
}

static void task(const void *context, size_t index, int thread) {
    const product_step *p = context;
    const dn_step *step = &p->step;
    uint8_t *scratch = dn_scratch(step, thread);
    size_t row = index % p->row_blocks * p->row_block, block = index / p->row_blocks;
    size_t column = block % p->column_blocks * p->column_block, group = block / p->column_blocks;
    dn_region region = {row + (p->row_groups ? group * p->rows : 0), DN_MIN(p->row_block, p->rows - row),
                        column + (p->row_groups ? 0 : group * p->columns),
                        DN_MIN(p->column_block, p->columns - column)};

    dn_tap *taps = (dn_tap *)(scratch + p->taps_at);
    dn_tile tile = {.taps = taps, .tap_count = 1};
    dn_finisher finisher = dn_finisher_begin(step, &p->epilogue, region, scratch + p->epilogue_at, &tile);
    size_t channels = (size_t)p->layout.depth[DN_DEPTH_AXES - 1].size;
    if (step->kernel->kind != DN_KERNEL_POOL) {
        tile.panels = panels_for(p, group, column, region.columns, thread);
        tile.panel_size = dn_panel_size(&p->layout) / (p->reads_bfloat16 ? 2 : 1);
    }
    const float *input = dn_access_at(step->inputs, (ptrdiff_t)(p->by_column    ? column
                                                                : p->row_groups ? 0
                                                                                : group * channels));
    const float *outside = p->has_indirection ? fill_outside(p, scratch) : NULL;
    if (p->slides) {
        convolve_rows(p, &finisher, &tile, input, outside);
        dn_finisher_end(&finisher);
        return;
    }
    *taps = (dn_tap){.depth = channels};
    const float *next = row + region.rows == p->rows ? next_panels(p, group, column, region.columns) : NULL;
    size_t tile_number = 0;

    // In a transposed convolution, rows a stride apart use the same taps, so they share a tile.
    size_t spacing = row_spacing(p), end = region.row + region.rows;
    for (size_t first = region.row; first < DN_MIN(region.row + spacing, end); first++) {
        for (size_t left = dn_divide_up(end - first, spacing), at = first; left;
             left -= tile.rows, at += tile.rows * spacing) {
            tile.rows = p->by_column ? DN_MIN(left, DN_TILE_ROWS) : dn_next_tile_rows(left);
            for (size_t r = 0; r < (p->by_column ? DN_TILE_ROWS : tile.rows); r++) {
                size_t output_row = at + DN_MIN(r, tile.rows - 1) * spacing;
                dn_finisher_aim(&finisher, &tile, r, output_row);
                if (!p->has_indirection)
                    taps->rows[r] = input + dn_row_offset(&step->walk, step->inputs, output_row);
            }
            if (p->has_indirection)
                tile.tap_count =
                    dn_indirection_taps(&p->indirection, input, outside, at, spacing, tile.rows, taps);
            dn_look_ahead(&tile, next, tile_number++);
            p->microkernel(&tile);
        }
    }
    dn_finisher_end(&finisher);
}

const dn_method dn_product_method = {sizeof(product_step), prepare, bind, task};
