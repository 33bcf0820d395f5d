// Resize and Upsample, one axis at a time.
//
// Source positions are ratios of integers, so that ties and exact divisions fall the same way on every back
// end. Only a crop, whose corners are data, works in reals.
#include <math.h>

#include "ops/families/sampling.h"

// In the order of the attributes' choices.
enum { HALF_PIXEL, SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, TF_HALF_PIXEL, CROP };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, FLOOR_UNLESS_SHRINKING };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct ratio {
    dn_dim top, bottom;
} ratio;

typedef struct resized_axis {
    int axis;
    dn_dim from, to;
    ratio scale;
    dn_value crop_start, crop_end;
    bool done;
} resized_axis;

typedef struct resizing {
    dn_op *op;
    dn_interpolation kind;
    int transform, rounding;
    int count;
    resized_axis axes[DN_MAX_RANK];
    dn_value outside; // where a crop leaves the input; NULL for nowhere
} resizing;

// ---- Sizes

// The simplest fraction that a float32 stands for, such as 3/5 for 0.6, by continued fractions.
static ratio fraction_of(double scale) {
    int64_t top = 1, bottom = 0, previous_top = 0, previous_bottom = 1;
    for (double rest = scale;; rest = 1 / (rest - floor(rest))) {
        int64_t next_top = (int64_t)rest * top + previous_top;
        int64_t next_bottom = (int64_t)rest * bottom + previous_bottom;
        previous_top = top, previous_bottom = bottom, top = next_top, bottom = next_bottom;
        if ((float)((double)top / (double)bottom) == (float)scale)
            return (ratio){dn_fixed(top), dn_fixed(bottom)};
    }
}

static void size_by_scales(resizing *r, dn_reals scales) {
    if (!dn_expect(r->op, scales.count == r->count, "has %d scales for %d axes", scales.count, r->count))
        return;
    for (int i = 0; i < r->count; i++) {
        resized_axis *a = &r->axes[i];
        float scale = (float)scales.at[i];
        if (!dn_expect(r->op, scale >= 0x1p-24 && scale <= 0x1p24, "scale %d is not from 2^-24 to 2^24", i))
            return;
        a->scale = fraction_of(scale);
        // The size is a float32 product, which only a short binary fraction is sure to keep exact.
        a->to = scale * 256 == floorf(scale * 256)
                    ? dn_dim_div(dn_dim_mul(a->from, a->scale.top), a->scale.bottom)
                    : dn_fixed((int64_t)(scale * (float)dn_dim_pin(a->from)));
    }
}

static bool is_smaller(ratio a, ratio b) {
    return dn_dim_less(dn_dim_mul(a.top, b.bottom), dn_dim_mul(b.top, a.bottom));
}

static int read_policy(dn_op *op) {
    return dn_attr_choice(op, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
}

static void size_by_sizes(resizing *r, dn_dim_list sizes) {
    dn_op *op = r->op;
    int policy = read_policy(op);
    if (!dn_expect(op, sizes.count == r->count, "has %d sizes for %d axes", sizes.count, r->count)) return;
    ratio common = {0};
    for (int i = 0; i < r->count; i++) {
        resized_axis *a = &r->axes[i];
        a->to = sizes.at[i];
        a->scale = (ratio){a->to, a->from};
        if (!dn_expect(op, !dn_dim_negative(a->to) && dn_dim_less(a->to, dn_fixed(1 << 30)),
                       "cannot resize to a size of %lld", (long long)dn_dim_now(a->to)))
            return;
        if (policy != STRETCH && (i == 0 || is_smaller(a->scale, common) == (policy == NOT_LARGER)))
            common = a->scale;
    }
    for (int i = 0; i < r->count && policy != STRETCH; i++) {
        resized_axis *a = &r->axes[i];
        dn_dim twice = dn_dim_times(dn_dim_mul(a->from, common.top), 2);
        a->to = dn_dim_div(dn_dim_add(twice, common.bottom), dn_dim_times(common.bottom, 2));
        a->scale = common;
    }
}

static void read_crop(resizing *r, dn_value roi) {
    dn_op *op = r->op;
    if (!dn_expect(op, roi && dn_rank(roi) == 1 && dn_dim_equal(dn_size(roi, 0), dn_fixed(2LL * r->count)),
                   "a crop needs a roi of %d elements", 2 * r->count))
        return;
    dn_reals known = dn_read_reals(op, roi->origin == DN_FROM_CONSTANTS ? roi : NULL);
    for (int i = 0; i < r->count; i++) {
        if (known.count && known.at[i] == 0 && known.at[r->count + i] == 1 &&
            dn_dim_equal(r->axes[i].from, r->axes[i].to))
            continue;
        r->axes[i].crop_start = dn_pick(dn_widen(roi), 0, dn_fixed(i));
        r->axes[i].crop_end = dn_pick(dn_widen(roi), 0, dn_fixed(r->count + i));
    }
}

// ---- Where each output element lies in the input

// whole + remainder / divisor. The first is int32, and the others share a type.
typedef struct position {
    dn_value whole, remainder, divisor;
} position;

// (i * step + start) / divisor
static position evenly_spaced(dn_graph *g, dn_dim count, dn_dim step, dn_dim start, dn_dim divisor) {
    dn_dim bound = dn_dim_add(dn_dim_mul(count, step), dn_dim_max(start, dn_dim_times(start, -1)));
    dn_type type = dn_dim_less(dn_dim_add(bound, divisor), dn_fixed(1 << 30)) ? DN_INT32 : DN_INT64;
    dn_value steps = dn_mul(dn_cast(dn_iota(g, count), type), dn_from_dim(g, type, step));
    dn_value top = dn_add(steps, dn_from_dim(g, type, start)), bottom = dn_from_dim(g, type, divisor);
    dn_value remainder = dn_modulo(top, bottom);
    return (position){dn_cast(dn_div(dn_sub(top, remainder), bottom), DN_INT32), remainder, bottom};
}

static position cropped(resizing *r, const resized_axis *a) {
    dn_graph *g = r->op->g;
    dn_type type = a->crop_start->type;
    dn_value last = dn_from_dim(g, type, dn_dim_plus(a->from, -1)), x = dn_cast(dn_iota(g, a->to), type);
    if (dn_dim_is(dn_size(x, 0), 1)) {
        x = dn_add(x, dn_mul(dn_times(dn_add(a->crop_start, a->crop_end), 0.5), last));
    } else {
        x = dn_mul(dn_mul(x, dn_sub(a->crop_end, a->crop_start)), last);
        x = dn_add(dn_mul(a->crop_start, last), dn_div(x, dn_from_dim(g, type, dn_dim_plus(a->to, -1))));
    }
    dn_value outside = dn_or(dn_less(x, dn_like(x, 0)), dn_less(last, x));
    outside = dn_along_axis(outside, a->axis, dn_rank(r->op->in[0]));
    r->outside = r->outside ? dn_or(r->outside, outside) : outside;
    return (position){dn_cast(dn_floor(x), DN_INT32), dn_sub(x, dn_floor(x)), dn_like(x, 1)};
}

static position source_position(resizing *r, const resized_axis *a) {
    dn_graph *g = r->op->g;
    dn_dim top = a->scale.top, bottom = a->scale.bottom, zero = dn_fixed(0), one = dn_fixed(1);
    dn_dim last_from = dn_dim_plus(a->from, -1), last_to = dn_dim_plus(a->to, -1);
    dn_dim start = dn_dim_sub(bottom, top);
    switch (r->transform) {
    case CROP: return cropped(r, a);
    case ALIGN_CORNERS: return evenly_spaced(g, a->to, last_from, zero, dn_dim_max(last_to, one));
    case ASYMMETRIC: start = zero; break;
    case TF_HALF_PIXEL: start = bottom; break;
    case SYMMETRIC: start = dn_dim_sub(dn_dim_mul(last_from, top), dn_dim_mul(last_to, bottom)); break;
    case PYTORCH_HALF_PIXEL: start = dn_dim_equal(a->to, one) ? zero : start; break;
    default: break;
    }
    return evenly_spaced(g, a->to, dn_dim_times(bottom, 2), start, dn_dim_times(top, 2));
}

// ---- Resampling one axis

static bool shrinks(const resized_axis *a) {
    return dn_dim_less(a->scale.top, a->scale.bottom);
}

static dn_value pick_nearest(resizing *r, const resized_axis *a, dn_value x) {
    position p = source_position(r, a);
    int rounding = r->rounding;
    if (rounding == FLOOR_UNLESS_SHRINKING) rounding = shrinks(a) ? CEIL : FLOOR;
    dn_value twice = dn_times(p.remainder, 2), up = NULL;
    if (rounding == PREFER_FLOOR) up = dn_less(p.divisor, twice);
    if (rounding == PREFER_CEIL) up = dn_less_equal(p.divisor, twice);
    if (rounding == CEIL) up = dn_less(dn_like(twice, 0), twice);
    return dn_take(x, up ? dn_add(p.whole, dn_cast(up, DN_INT32)) : p.whole, a->axis, DN_CLAMPED);
}

// indices and weights are [outputs, taps].
static dn_value weighted_sum(dn_value x, int axis, dn_value indices, dn_value weights) {
    dn_dim taps = dn_size(indices, 1);
    if (dn_dim_is(taps, 2) || dn_dim_is(taps, 4)) { // few enough for one map
        dn_value sum = NULL;
        for (int tap = 0; tap < taps.constant; tap++) {
            dn_value term = dn_mul(dn_take(x, dn_pick(indices, 1, dn_fixed(tap)), axis, DN_CLAMPED),
                                   dn_along_axis(dn_pick(weights, 1, dn_fixed(tap)), axis, dn_rank(x)));
            sum = sum ? dn_add(sum, term) : term;
        }
        return sum;
    }
    weights = dn_extend_rank(weights, dn_rank(x) + 1 - axis);
    dn_value terms = dn_mul(dn_take(x, indices, axis, DN_CLAMPED), weights);
    return dn_squeeze(dn_sum(terms, dn_axis_bit(axis + 1)), dn_axis_bit(axis + 1));
}

static dn_value interpolate(resizing *r, const resized_axis *a, dn_value x) {
    dn_op *op = r->op;
    dn_graph *g = op->g;
    x = dn_as_real(x);
    bool antialias = dn_attr_int(op, "antialias", 0) && shrinks(a);
    bool exclude_outside = dn_attr_int(op, "exclude_outside", 0);
    ratio squeeze = antialias ? a->scale : (ratio){dn_fixed(1), dn_fixed(1)}; // below 1, it widens the filter
    dn_dim reach = dn_dim_div_up(dn_dim_times(squeeze.bottom, r->kind), squeeze.top);

    position p = source_position(r, a);
    dn_value offsets =
        dn_sub(dn_iota(g, dn_dim_times(reach, 2)), dn_from_dim(g, DN_INT32, dn_dim_plus(reach, -1)));
    dn_value indices = dn_add(dn_along_axis(p.whole, 0, 2), offsets);
    dn_value fraction = dn_div(dn_cast(p.remainder, x->type), dn_cast(p.divisor, x->type));
    dn_value distance = dn_sub(dn_cast(offsets, x->type), dn_along_axis(fraction, 0, 2));
    if (antialias)
        distance = dn_div(dn_mul(distance, dn_from_dim(g, x->type, squeeze.top)),
                          dn_from_dim(g, x->type, squeeze.bottom));

    dn_value weights = dn_tap_weight(r->kind, distance, dn_attr_real(op, "cubic_coeff_a", -0.75));
    if (exclude_outside) weights = dn_where(dn_is_inside(indices, a->from), weights, dn_like(x, 0));
    if (exclude_outside || antialias) {
        dn_value total = dn_sum(weights, dn_axis_bit(1));
        weights = dn_div(weights, dn_where(dn_equal(total, dn_like(x, 0)), dn_like(x, 1), total));
    }
    return weighted_sum(x, a->axis, indices, weights);
}

// ---- All the axes

// Whether a scale that is a whole number just repeats each element.
static bool whole_scales_repeat(const resizing *r) {
    if (r->kind != DN_NEAREST) return false;
    if (r->transform <= PYTORCH_HALF_PIXEL) return r->rounding <= PREFER_CEIL;
    return (r->transform == ASYMMETRIC || r->transform == TF_HALF_PIXEL) &&
           (r->rounding == FLOOR || r->rounding == FLOOR_UNLESS_SHRINKING);
}

static dn_value repeat_elements(resizing *r, dn_value x) {
    dn_shape result = x->shape, split = {0};
    dn_axes added = 0;
    int spare_axes = DN_MAX_RANK - dn_rank(x);
    for (int axis = 0; axis < result.rank; axis++) {
        dn_shape_append(&split, dn_size(x, axis));
        for (resized_axis *a = r->axes; a < r->axes + r->count; a++) {
            if (a->axis != axis || a->done || !spare_axes) continue;
            int64_t times = dn_dim_now(a->scale.top) / dn_dim_now(a->scale.bottom);
            if (!dn_dim_match(a->scale.top, dn_dim_times(a->scale.bottom, times))) continue;
            added |= dn_axis_bit(split.rank);
            dn_shape_append(&split, dn_fixed(times));
            result.dims[axis] = dn_dim_times(a->from, times);
            a->done = true;
            spare_axes--;
        }
    }
    return dn_reshape(dn_expand(dn_unsqueeze(x, added), split), result);
}

static bool keeps_shape(const resizing *r) {
    for (const resized_axis *a = r->axes; a < r->axes + r->count; a++)
        if (!dn_dim_equal(a->from, a->to)) return false;
    return true;
}

static dn_value resample(resizing *r, dn_value x) {
    dn_shape result = x->shape;
    for (resized_axis *a = r->axes; a < r->axes + r->count; a++) {
        result.dims[a->axis] = a->to;
        a->done = r->transform == CROP ? !a->crop_start : dn_dim_equal(a->scale.top, a->scale.bottom);
    }
    dn_value blank = dn_expand(dn_like(x, 0), result);
    if (dn_op_failed(r->op) || dn_shape_is_empty(&blank->shape)) return blank;
    if (!dn_expect(r->op, !dn_shape_is_empty(&x->shape), "cannot enlarge an empty input")) return blank;
    // onnxruntime and PyTorch both copy, whatever the scales.
    if (r->transform != CROP && keeps_shape(r)) return x;
    if (whole_scales_repeat(r)) x = repeat_elements(r, x);

    // The inner axes cost the most to gather along, so they are done while the array is at its smallest.
    for (int i = 0; i < 2 * r->count; i++) {
        resized_axis *a = &r->axes[i < r->count ? i : 2 * r->count - 1 - i];
        if (a->done || (i < r->count && dn_dim_now(a->to) > dn_dim_now(a->from))) continue;
        x = r->kind == DN_NEAREST ? pick_nearest(r, a, x) : interpolate(r, a, x);
        a->done = true;
    }
    if (!r->outside) return x;
    return dn_where(r->outside, dn_like(x, dn_attr_real(r->op, "extrapolation_value", 0)), x);
}

static resizing start_resizing(dn_op *op) {
    dn_value x = op->in[0];
    dn_axis_list axes = dn_list_axes(op, dn_attr_ints(op, "axes"), dn_rank(x));
    resizing r = {.op = op, .kind = dn_attr_interpolation(op, "nearest"), .count = axes.count};
    for (int i = 0; i < r.count; i++)
        r.axes[i] = (resized_axis){.axis = axes.at[i], .from = dn_size(x, axes.at[i])};
    return r;
}

// Also Resize at opset 10.
static void upsample(dn_op *op) {
    resizing r = start_resizing(op);
    r.transform = ASYMMETRIC;
    r.rounding = FLOOR_UNLESS_SHRINKING;
    double image[] = {1, 1, dn_attr_real(op, "height_scale", 1), dn_attr_real(op, "width_scale", 1)};
    dn_reals scales = op->in[1] ? dn_read_reals(op, op->in[1]) : dn_attr_reals(op, "scales");
    size_by_scales(&r, dn_attr(op, "height_scale") ? (dn_reals){4, image} : scales);
    if (!dn_op_failed(op)) op->out[0] = dn_round_to(resample(&r, op->in[0]), op->in[0]->type);
}

static int read_rounding(dn_op *op) {
    return dn_attr_choice(op, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
}

static int read_transform(dn_op *op) {
    return dn_attr_choice(op, "coordinate_transformation_mode",
                          "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                          "asymmetric tf_half_pixel_for_nn tf_crop_and_resize");
}

static bool is_upsample(const dn_op *op) {
    return op->opset < 11 && op->input_count <= 2;
}

static void resize(dn_op *op) {
    if (is_upsample(op)) {
        upsample(op);
        return;
    }
    resizing r = start_resizing(op);
    r.transform = read_transform(op);
    r.rounding = read_rounding(op);
    dn_reals scales = dn_read_reals(op, op->in[2]);
    dn_dim_list sizes = dn_read_dims(op, op->in[3]);
    dn_expect(op, !scales.count || !sizes.count, "has both scales and sizes");
    if (sizes.count)
        size_by_sizes(&r, sizes);
    else
        size_by_scales(&r, scales);
    if (r.transform == CROP) read_crop(&r, op->in[1]);
    if (!dn_op_failed(op)) op->out[0] = dn_round_to(resample(&r, op->in[0]), op->in[0]->type);
}

static int check_upsample(dn_op *op) {
    return (int)dn_attr_interpolation(op, "nearest");
}

static int check_resize(dn_op *op) {
    check_upsample(op);
    if (is_upsample(op)) return 0;
    read_transform(op);
    if (dn_has_input(op, 3)) read_policy(op);
    return read_rounding(op);
}

DN_FAMILY(resize) = {
    {"Resize", 10, 1, 4, resize, .check = check_resize},
    {"Upsample", 1, 1, 2, upsample, .check = check_upsample},
    {0},
};
