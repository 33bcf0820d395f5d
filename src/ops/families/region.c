// Pooling over regions of interest.
//
// Each bin has its own number of samples, which can be large. A loop takes one sample of every bin at a step,
// so memory stays at the size of the output. Where one region has far more samples than most, the regions are
// first cut into pieces of equal work. Values here broadcast to [regions, rows, columns, channels].
#include "ops/families/sampling.h"

#define MAX_SAMPLES (1 << 24) // in one bin
#define FEW_SAMPLES 4

// The bins along the image's height or width.
typedef struct bin_axis {
    dn_dim size;      // of the image
    dn_value start;   // of each bin
    dn_value extent;  // of each bin; RoiAlign only
    dn_value samples; // int32, in each bin
    dn_dim max_samples;
} bin_axis;

typedef struct regions {
    dn_value pixels; // [N * H * W, 1, 1, C]
    dn_taps image;   // which one each region lies in
    dn_shape shape;
    bin_axis axes[2];
    dn_scalar_op combine;
    bool interpolates;
    dn_value width, first_sample; // int32; a sample's number is its row times the width, plus its column
} regions;

static dn_value per_region(dn_value vector) {
    return dn_along_axis(vector, 0, 4);
}

static bool start_regions(dn_op *op, regions *r, int columns, const int64_t *bins) {
    dn_value x = op->in[0], rois = op->in[1];
    r->shape = DN_SHAPE(dn_size(rois, 0), dn_fixed(bins[0]), dn_fixed(bins[1]), dn_size(x, 1));
    r->pixels = dn_flatten(dn_in_row_major(dn_move_axis(dn_widen(x), 1, 3)), 0, 3);
    r->pixels = dn_unsqueeze(r->pixels, dn_axes_between(1, 3));
    for (int i = 0; i < 2; i++) r->axes[i].size = dn_size(x, 2 + i);
    return dn_expect_shape(op, "rois", rois, DN_SHAPE(dn_size(rois, 0), dn_fixed(columns))) &&
           dn_expect(op, bins[0] > 0 && bins[1] > 0, "the output's height and width must be positive");
}

static dn_taps image_taps(dn_op *op, dn_value batch_indices) {
    dn_dim count = dn_size(op->in[0], 0);
    dn_value checked = dn_take(dn_iota(op->g, count), batch_indices, 0, DN_CHECKED);
    return (dn_taps){.size = count, .count = 1, .at = {{.index = per_region(checked)}}};
}

static dn_dim read_largest(dn_op *op, dn_value counts) {
    dn_value largest = dn_reduce(DN_MAX, counts, dn_axes_between(0, dn_rank(counts)));
    return dn_dim_max(dn_read_dim(op, largest), dn_fixed(0));
}

// Clears `is_near` where the sample is more than a pixel outside the image, and so counts as 0.
static dn_taps sample_taps(const regions *r, const bin_axis *a, dn_value sample, dn_value *is_near) {
    if (!r->interpolates)
        return (dn_taps){.size = a->size, .count = 1, .at = {{.index = dn_add(a->start, sample)}}};
    dn_type type = a->start->type;
    dn_value offset = dn_mul(dn_plus(dn_cast(sample, type), 0.5), a->extent);
    dn_value x = dn_add(a->start, dn_div(offset, dn_cast(a->samples, type)));
    dn_value size = dn_from_dim(x->graph, type, a->size);
    *is_near = dn_and(*is_near, dn_and(dn_less_equal(dn_like(x, -1), x), dn_less_equal(x, size)));
    return dn_taps_around(dn_clamp(x, dn_like(x, 0), dn_plus(size, -1)), a->size, DN_LINEAR, DN_BORDER);
}

static dn_value identity(const regions *r) {
    dn_type type = r->pixels->type;
    return dn_scalar(r->pixels->graph, type, dn_identity_of(r->combine, type));
}

static void take_sample(void *context, dn_value *states, const dn_value *items, dn_value *emitted) {
    (void)emitted;
    const regions *r = context;
    dn_value number = dn_add(r->first_sample, items[0]);
    dn_value row = dn_div(number, r->width), column = dn_binary(DN_REM, number, r->width);
    dn_value counts = dn_and(dn_less(row, r->axes[0].samples), dn_less(column, r->axes[1].samples));
    dn_value is_near = counts, blank = dn_like(states[0], 0);
    dn_taps taps[3] = {r->image};
    for (int i = 0; i < 2; i++) taps[1 + i] = sample_taps(r, &r->axes[i], i ? column : row, &is_near);
    if (r->combine == DN_MAX) blank = dn_where(counts, blank, identity(r));
    dn_value sample = dn_where(is_near, dn_sample(r->combine, r->pixels, 0, 3, taps), blank);
    states[0] = dn_binary(r->combine, states[0], sample);
}

static dn_value take_samples(regions *r, dn_dim steps) {
    dn_value y = dn_expand(identity(r), r->shape), step_numbers = dn_iota(y->graph, steps);
    dn_repeat(y->graph, &(dn_loop){.steps = steps,
                                   .state_count = 1,
                                   .sequence_count = 1,
                                   .states = &y,
                                   .sequences = &step_numbers,
                                   .body = take_sample,
                                   .context = r});
    return y;
}

// Pieces of `steps` samples. That is at least the mean of `totals`, so two pieces for each region are enough.
// The spare ones go to the last region, and lie past its samples.
static dn_value take_samples_in_pieces(const regions *whole, dn_value totals, dn_dim steps) {
    dn_graph *g = totals->graph;
    dn_dim count = dn_dim_times(whole->shape.dims[0], 2);
    dn_value length = dn_from_dim(g, DN_INT32, steps), numbers = dn_iota(g, count);
    dn_value pieces = dn_div(dn_plus(dn_add(totals, length), -1), length);
    dn_value firsts = dn_sub(dn_scan(DN_ADD, pieces, 0), pieces);
    dn_value starts = dn_scatter(DN_ADD, dn_expand(dn_like(firsts, 0), numbers->shape), firsts,
                                 dn_expand(dn_like(firsts, 1), firsts->shape), 0, DN_CLAMPED);
    dn_value owners = dn_plus(dn_scan(DN_ADD, starts, 0), -1);

    regions r = *whole;
    r.shape.dims[0] = count;
    r.first_sample = per_region(dn_mul(dn_sub(numbers, dn_take(firsts, owners, 0, DN_CLAMPED)), length));
    dn_value *by_region[] = {&r.width,          &r.image.at[0].index, &r.axes[0].start,   &r.axes[1].start,
                             &r.axes[0].extent, &r.axes[1].extent,    &r.axes[0].samples, &r.axes[1].samples};
    for (int i = 0; i < DN_COUNT(by_region); i++)
        if (*by_region[i]) *by_region[i] = dn_take(*by_region[i], owners, 0, DN_CLAMPED);
    dn_value y = dn_expand(identity(whole), whole->shape);
    return dn_scatter(r.combine, y, per_region(owners), take_samples(&r, steps), 0, DN_CLAMPED);
}

// In any bin of each region, and one at least.
static dn_value most_samples(const bin_axis *a) {
    return dn_max(dn_reduce(DN_MAX, a->samples, dn_axes_between(1, 3)), dn_like(a->samples, 1));
}

static dn_value combine_samples(dn_op *op, regions *r, dn_dim most) {
    r->width = dn_from_dim(op->g, DN_INT32, r->axes[1].max_samples);
    r->first_sample = dn_like(r->width, 0);
    if (!dn_rank(r->axes[0].samples) || !dn_dim_less(dn_fixed(FEW_SAMPLES), most))
        return take_samples(r, most);

    dn_value width = most_samples(&r->axes[1]), totals = dn_ravel(dn_mul(most_samples(&r->axes[0]), width));
    dn_value mean = dn_mean(dn_cast(totals, DN_FLOAT32), dn_axis_bit(0));
    dn_dim steps = dn_dim_plus(dn_read_dim(op, dn_cast(dn_times(mean, 1.01), DN_INT32)), 1); // it was rounded
    if (!dn_dim_less(dn_dim_times(steps, 3), most)) return take_samples(r, most);
    r->width = width;
    return take_samples_in_pieces(r, totals, steps);
}

// The mean or the maximum of each bin, and 0 for an empty one.
static void pool_regions(dn_op *op, regions *r) {
    dn_dim rows = r->axes[0].max_samples, columns = r->axes[1].max_samples;
    dn_dim steps = dn_dim_mul(rows, columns);
    if (!dn_support(op, dn_dim_less(dn_dim_max(steps, dn_dim_max(rows, columns)), dn_fixed(MAX_SAMPLES)),
                    "a bin of %lld by %lld samples is too large", (long long)dn_dim_now(rows),
                    (long long)dn_dim_now(columns)))
        return;
    dn_type type = r->pixels->type;
    dn_value y = combine_samples(op, r, steps);
    dn_value fewest = dn_min(r->axes[0].samples, r->axes[1].samples);
    if (r->combine == DN_ADD) y = dn_div(y, dn_cast(dn_mul(r->axes[0].samples, r->axes[1].samples), type));
    y = dn_where(dn_less(dn_like(fewest, 0), fewest), y, dn_like(y, 0));
    dn_give(op, dn_move_axis(y, 3, 1));
}

static dn_value scaled_corner(dn_op *op, int column) {
    dn_value corner = per_region(dn_pick(dn_widen(op->in[1]), 1, dn_fixed(column)));
    return dn_times(corner, dn_attr_real(op, "spatial_scale", 1));
}

static int takes_maximum(dn_op *op) {
    return dn_attr_choice(op, "mode", "avg max");
}

static int has_output_half_pixel(dn_op *op) {
    return dn_attr_choice(op, "coordinate_transformation_mode", "half_pixel output_half_pixel");
}

static void roi_align(dn_op *op) {
    int64_t bins[] = {dn_attr_int(op, "output_height", 1), dn_attr_int(op, "output_width", 1)};
    int64_t ratio = dn_attr_int(op, "sampling_ratio", 0);
    bool half_pixel =
        (op->opset >= 16 || dn_attr(op, "coordinate_transformation_mode")) && !has_output_half_pixel(op);
    regions r = {.combine = takes_maximum(op) ? DN_MAX : DN_ADD, .interpolates = true};
    if (!dn_expect_rank(op, "X", op->in[0], 4, 4) || !start_regions(op, &r, 4, bins) ||
        !dn_expect_shape(op, "batch_indices", op->in[2], DN_SHAPE(r.shape.dims[0])))
        return;
    r.image = image_taps(op, op->in[2]);
    for (int i = 0; i < 2; i++) {
        bin_axis *a = &r.axes[i];
        dn_value start = dn_plus(scaled_corner(op, 1 - i), -0.5 * half_pixel);
        dn_value extent = dn_sub(dn_plus(scaled_corner(op, 3 - i), -0.5 * half_pixel), start);
        if (!half_pixel) extent = dn_max(extent, dn_like(extent, 1));
        a->extent = dn_div(extent, dn_like(extent, (double)bins[i]));
        a->start =
            dn_add(start, dn_mul(dn_cast(dn_coordinate(op->g, r.shape, 1 + i), start->type), a->extent));
        a->samples =
            ratio > 0 ? dn_integer(op->g, DN_INT32, ratio) : dn_cast(dn_unary(DN_CEIL, a->extent), DN_INT32);
        a->max_samples = ratio > 0 ? dn_fixed(ratio) : read_largest(op, a->samples);
    }
    pool_regions(op, &r);
}

static dn_value round_half_away(dn_value x) {
    dn_value magnitude = dn_floor(dn_plus(dn_abs(x), 0.5));
    return dn_where(dn_less(x, dn_like(x, 0)), dn_neg(magnitude), magnitude);
}

static void max_roi_pool(dn_op *op) {
    dn_ints bins = dn_attr_ints(op, "pooled_shape");
    regions r = {.combine = DN_MAX};
    if (!dn_expect(op, bins.count == 2, "pooled_shape has %d elements, not 2", bins.count) ||
        !dn_expect_rank(op, "X", op->in[0], 4, 4) || !start_regions(op, &r, 5, bins.at))
        return;
    r.image = image_taps(op, dn_cast(dn_pick(op->in[1], 1, dn_fixed(0)), DN_INT32));
    for (int i = 0; i < 2; i++) {
        bin_axis *a = &r.axes[i];
        dn_value first = round_half_away(scaled_corner(op, 2 - i)), zero = dn_like(first, 0);
        dn_value length = dn_plus(dn_max(dn_sub(round_half_away(scaled_corner(op, 4 - i)), first), zero), 1);
        dn_value extent = dn_div(length, dn_like(first, (double)bins.at[i]));
        dn_value bin = dn_cast(dn_coordinate(op->g, r.shape, 1 + i), first->type);
        dn_value size = dn_from_dim(op->g, first->type, a->size);
        dn_value start = dn_add(first, dn_floor(dn_mul(bin, extent)));
        dn_value end = dn_add(first, dn_unary(DN_CEIL, dn_mul(dn_plus(bin, 1), extent)));
        a->start = dn_cast(dn_clamp(start, zero, size), DN_INT32);
        a->samples = dn_sub(dn_cast(dn_clamp(end, zero, size), DN_INT32), a->start);
        a->max_samples = read_largest(op, a->samples);
    }
    pool_regions(op, &r);
}

static int check_roi_align(dn_op *op) {
    has_output_half_pixel(op);
    return takes_maximum(op);
}

DN_FAMILY(region) = {
    {"MaxRoiPool", 1, 2, 2, max_roi_pool},
    {"RoiAlign", 10, 3, 3, roi_align, .check = check_roi_align},
    {0},
};
