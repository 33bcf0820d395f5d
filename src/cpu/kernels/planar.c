// Convolutions and pools with too few channels to fill a tile's columns. Their vectors run along the image's
// lines instead. A task first stages the inputs of a block of lines: padded, a line for each channel, and
// with the phases of the stride apart. Each tap is then one dense run, at an offset that every line shares.
#include "cpu/microkernels/planar.h"

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/indirection.h"
#include "cpu/kernels/packing.h"
#include "cpu/microkernels/strips.h"

enum { Z, Y, X };
enum {
    STAGE_FLOATS = 48 * 1024,       // stay in the second-level cache
    MOST_STAGE_FLOATS = 256 * 1024, // for a single line
    MOST_UNITS = 24,                // across a block
    MOST_LINES = 64,
    MOST_COLUMNS = DN_LANES > 4 ? 7 : 5, // above this, tiles are quicker
};

typedef struct planar_step {
    dn_step step;
    dn_formula epilogue;
    dn_indirection window;
    dn_weight_layout layout;
    const float *packed;

    size_t groups, channels, filters; // the last two are of one group
    size_t depth;                     // taps times channels
    size_t lines, width, line_blocks, width_blocks;

    // The stage is [taps along z][staged_lines][phases][channels][pitch].
    size_t staged_lines, phases, pitch;
    size_t offsets_at, weights_at, results_at, strips_at; // in scratch, after the stage
} planar_step;

static bool has_channel_groups(const dn_kernel *kernel) {
    return kernel->kind == DN_KERNEL_POOL || dn_is_depthwise(kernel);
}

static int64_t extent(const dn_window *w, int axis) {
    return (int64_t)(w->size[axis] - 1) * w->dilation[axis] + 1;
}

bool dn_suits_planar(const dn_kernel *kernel) {
    const dn_window *w = &kernel->window;
    int last = w->rank - 1;
    const dn_dim *weights = has_channel_groups(kernel) ? NULL : kernel->inputs[1].shape.dims;
    dn_dim columns = weights ? weights[1] : kernel->space.dims[1];
    if (w->transposed || dn_dim_less(dn_fixed(MOST_COLUMNS), columns)) return false;

    double staged =
        (double)DN_MIN(w->stride[last], extent(w, last)) * DN_PLANAR_UNIT + (double)extent(w, last);
    for (int i = 0; i < last; i++) staged *= (double)extent(w, i);
    bool fits =
        !dn_dim_less(dn_fixed((int64_t)(MOST_STAGE_FLOATS / staged)), weights ? weights[2] : dn_fixed(1));
    return fits && dn_dim_less(dn_fixed(DN_PLANAR_UNIT / 2), kernel->space.dims[2 + last]);
}

static bool prepare(dn_step *step, const dn_plan *plan, dn_arena *arena) {
    planar_step *p = (planar_step *)step;
    dn_formula_prepare(&p->epilogue, step->kernel, dn_anchor_of(step->kernel));
    if (!dn_packs_input(plan, step->kernel, 1)) return true;
    dn_weight_layout layout = dn_weight_layout_of(step->kernel);
    p->packed =
        dn_packed_weights(dn_buffer_of(plan, &step->kernel->inputs[1])->tensor, &layout, arena->error);
    return p->packed != NULL;
}

// ---- Binding

static size_t reach(const struct dn_indirection_axis *axis) {
    return (size_t)((axis->size - 1) * axis->dilation);
}

static size_t stage_floats(const planar_step *p) {
    return (size_t)p->window.axes[Z].size * p->staged_lines * p->phases * p->channels * p->pitch;
}

static void set_block(planar_step *p, size_t lines, size_t width) {
    const struct dn_indirection_axis *y = &p->window.axes[Y], *x = &p->window.axes[X];
    p->lines = dn_even_block((size_t)y->output, lines, 1);
    p->width = dn_even_block((size_t)x->output, width, DN_PLANAR_UNIT);
    p->staged_lines = (p->lines - 1) * (size_t)y->stride + reach(y) + 1;
    p->pitch = p->width + reach(x) / (size_t)x->stride;
}

// Halves the longer side of a block until its stage is small enough. Lines that no tap reads are staged too,
// so a stride past the window takes one line at a time.
static void choose_block(planar_step *p) {
    const struct dn_indirection_axis *y = &p->window.axes[Y], *x = &p->window.axes[X];
    p->phases = DN_MIN((size_t)x->stride, reach(x) + 1);
    set_block(p, (size_t)y->stride > reach(y) + 1 ? 1 : MOST_LINES, MOST_UNITS * DN_PLANAR_UNIT);
    while (stage_floats(p) > STAGE_FLOATS && (p->lines > 1 || p->width > DN_PLANAR_UNIT)) {
        bool narrows = p->width > DN_PLANAR_UNIT && p->width > 4 * p->lines;
        set_block(p, narrows ? p->lines : p->lines / 2, narrows ? p->width / 2 : p->width);
    }
    p->line_blocks = dn_divide_up((size_t)y->output, p->lines);
    p->width_blocks = dn_divide_up((size_t)x->output, p->width);
}

static size_t results_a_filter(const planar_step *p) {
    return p->lines * p->width + DN_PLANAR_UNIT;
}

static size_t after(size_t start, size_t floats) {
    return start + dn_round_up(floats * sizeof(float), DN_ALIGNMENT);
}

static bool bind(dn_step *step) {
    planar_step *p = (planar_step *)step;
    const dn_kernel *kernel = step->kernel;
    if (dn_shape_count_now(&kernel->space) > DN_MAX_BYTES ||
        !dn_walk_bind(&step->walk, &kernel->space, (dn_walk_order){dn_row_major(), kernel->space.rank, true}))
        return false;
    if (kernel->kind == DN_KERNEL_CONV) p->layout = dn_weight_layout_of(kernel);
    bool is_one_to_one = has_channel_groups(kernel);
    p->channels = is_one_to_one ? 1 : (size_t)p->layout.depth[DN_DEPTH_AXES - 1].size;
    p->filters = is_one_to_one ? 1 : (size_t)p->layout.columns.size;
    p->groups = (size_t)dn_dim_now(kernel->space.dims[1]) / p->filters;
    dn_indirection_bind(&p->window, kernel, p->channels, false);
    const struct dn_indirection_axis *axes = p->window.axes;
    p->depth = p->channels * (size_t)(axes[Z].size * axes[Y].size * axes[X].size);
    choose_block(p);
    step->task_count = (size_t)dn_dim_now(kernel->space.dims[0]) * p->groups * (size_t)axes[Z].output *
                       p->line_blocks * p->width_blocks;

    p->offsets_at = after(0, stage_floats(p));
    p->weights_at = after(p->offsets_at, p->depth);
    p->results_at =
        after(p->weights_at, p->packed || kernel->kind == DN_KERNEL_POOL ? 0 : p->depth * DN_PANEL);
    p->strips_at = after(p->results_at, DN_PLANAR_FILTERS * results_a_filter(p));
    step->scratch_bytes = p->strips_at + dn_bind_staged(&p->epilogue, step, p->width);
    return true;
}

// ---- Running

typedef struct block {
    size_t batch, group;
    ptrdiff_t first[DN_MAX_WINDOW_RANK]; // output
    size_t lines, width;
} block;

static size_t take_digit(size_t *number, size_t base) {
    size_t digit = *number % base;
    *number /= base;
    return digit;
}

static block block_of(const planar_step *p, size_t task) {
    block b = {.group = take_digit(&task, p->groups)};
    b.first[X] = (ptrdiff_t)(take_digit(&task, p->width_blocks) * p->width);
    b.first[Y] = (ptrdiff_t)(take_digit(&task, p->line_blocks) * p->lines);
    b.first[Z] = (ptrdiff_t)take_digit(&task, (size_t)p->window.axes[Z].output);
    b.batch = task;
    b.lines = DN_MIN(p->lines, (size_t)(p->window.axes[Y].output - b.first[Y]));
    b.width = DN_MIN(p->width, (size_t)(p->window.axes[X].output - b.first[X]));
    return b;
}

// In the order of the weights' depth: the taps, then the channels.
static void find_offsets(const planar_step *p, uint32_t *offsets) {
    const struct dn_indirection_axis *y = &p->window.axes[Y], *x = &p->window.axes[X];
    for (size_t k = 0; k < p->depth; k++) {
        size_t rest = k, channel = take_digit(&rest, p->channels);
        size_t across = take_digit(&rest, (size_t)x->size) * (size_t)x->dilation;
        size_t down = take_digit(&rest, (size_t)y->size) * (size_t)y->dilation;
        size_t run = (rest * p->staged_lines + down) * p->phases + across % (size_t)x->stride;
        offsets[k] = (uint32_t)((run * p->channels + channel) * p->pitch + across / (size_t)x->stride);
    }
}

// How many of the positions start, start + stride, ... lie before `limit`, up to the pitch.
static ptrdiff_t count_before(const planar_step *p, ptrdiff_t start, ptrdiff_t limit) {
    ptrdiff_t stride = p->window.axes[X].stride;
    return limit <= start ? 0 : DN_MIN((limit - start - 1) / stride + 1, (ptrdiff_t)p->pitch);
}

static void stage_line(const planar_step *p, const block *b, const float *line, float *to) {
    const struct dn_indirection_axis *x = &p->window.axes[X];
    ptrdiff_t channel_step = (ptrdiff_t)dn_dim_now(p->step.kernel->inputs[0].strides[1]);
    line += (ptrdiff_t)(b->group * p->channels) * channel_step;
    for (ptrdiff_t phase = 0; phase < (ptrdiff_t)p->phases; phase++, to += p->channels * p->pitch) {
        ptrdiff_t start = b->first[X] * x->stride - x->pad + phase;
        ptrdiff_t first = count_before(p, start, 0), count = count_before(p, start, x->input) - first;
        if (count <= 0) continue;
        dn_copy_block(to + first, (dn_block){p->channels, (size_t)count, (ptrdiff_t)p->pitch, 1},
                      line + (start + first * x->stride) * x->step,
                      (dn_block){p->channels, (size_t)count, channel_step, x->stride * x->step});
    }
}

static void stage(const planar_step *p, const block *b, float *to) {
    const struct dn_indirection_axis *z = &p->window.axes[Z], *y = &p->window.axes[Y];
    float outside = p->step.kernel->kind == DN_KERNEL_POOL && p->step.kernel->op == DN_MAX ? -INFINITY : 0;
    const float *image = dn_access_at(p->step.inputs, (ptrdiff_t)b->batch * p->window.batch_step);
    size_t line_floats = p->phases * p->channels * p->pitch;
    for (size_t i = 0; i < (size_t)z->size * p->staged_lines; i++, to += line_floats) {
        ptrdiff_t at_z = b->first[Z] * z->stride - z->pad + (ptrdiff_t)(i / p->staged_lines) * z->dilation;
        ptrdiff_t at_y = b->first[Y] * y->stride - y->pad + (ptrdiff_t)(i % p->staged_lines);
        dn_load_block(DN_FLOAT32, to, &outside, (dn_block){1, line_floats});
        if ((size_t)at_z < (size_t)z->input && (size_t)at_y < (size_t)y->input)
            stage_line(p, b, image + at_z * z->step + at_y * y->step, to);
    }
}

// The group's first column in its panel.
static const float *weights_for(const planar_step *p, size_t group, float *room) {
    const dn_access *weights = &p->step.inputs[1];
    bool is_depthwise = dn_is_depthwise(p->step.kernel);
    if (p->packed) return p->packed + group * (is_depthwise ? 1 : dn_panel_size(&p->layout));
    ptrdiff_t stride = is_depthwise ? p->layout.columns.stride : p->layout.groups.stride;
    dn_pack(&p->layout, weights->type, dn_access_at(weights, (ptrdiff_t)group * stride), p->filters, room);
    return room;
}

static void finish_filter(const planar_step *p, const block *b, size_t filter, float *results,
                          uint8_t *strips) {
    const struct dn_indirection_axis *axes = p->window.axes;
    size_t plane = (b->batch * p->groups + b->group) * p->filters + filter;
    size_t row = (plane * (size_t)axes[Z].output + (size_t)b->first[Z]) * (size_t)axes[Y].output;
    dn_finish_staged(&p->step, &p->epilogue,
                     (dn_region){row + (size_t)b->first[Y], b->lines, (size_t)b->first[X], b->width}, results,
                     strips);
}

static void task(const void *context, size_t index, int thread) {
    const planar_step *p = context;
    const dn_kernel *kernel = p->step.kernel;
    uint8_t *scratch = dn_scratch(&p->step, thread);
    float *staged = (float *)scratch, *results = (float *)(scratch + p->results_at);
    uint32_t *offsets = (uint32_t *)(scratch + p->offsets_at);
    if (!p->step.run->scratch_holds[thread]++) find_offsets(p, offsets);
    block b = block_of(p, index);
    stage(p, &b, staged);

    bool is_pool = kernel->kind == DN_KERNEL_POOL;
    const float *weights = is_pool ? NULL : weights_for(p, b.group, (float *)(scratch + p->weights_at));
    size_t line_step = (size_t)p->window.axes[Y].stride * p->phases * p->channels * p->pitch;
    dn_planar_line line = {b.width, p->depth, .offsets = offsets, .filter_stride = results_a_filter(p)};
    for (size_t filter = 0; filter < p->filters; filter += line.filters) {
        line.filters = dn_even_block(p->filters - filter, DN_PLANAR_FILTERS, 1);
        line.weights = is_pool ? NULL : weights + filter;
        for (size_t i = 0; i < b.lines; i++) {
            line.input = staged + i * line_step;
            line.out = results + i * b.width;
            (!is_pool ? dn_convolve_line : kernel->op == DN_MAX ? dn_max_line : dn_sum_line)(&line);
        }
        for (size_t f = 0; f < line.filters; f++)
            finish_filter(p, &b, filter + f, results + f * line.filter_stride, scratch + p->strips_at);
    }
}

const dn_method dn_planar_method = {sizeof(planar_step), prepare, bind, task};
