// Cutting, joining and padding along axes.
#include "ops/operands.h"

// A negative bound counts from the end.
static dn_dim clamp_bound(dn_dim bound, dn_dim size, int64_t least, dn_dim most) {
    if (dn_dim_negative(bound)) bound = dn_dim_add(bound, size);
    return dn_dim_min(dn_dim_max(bound, dn_fixed(least)), most);
}

static dn_value slice_axis(dn_value x, int axis, dn_dim start, dn_dim end, int64_t step) {
    dn_dim size = dn_size(x, axis), most = step > 0 ? size : dn_dim_plus(size, -1);
    start = clamp_bound(start, size, 0, most);
    // As in onnxruntime, the largest integer means "to the end" in either direction.
    bool is_open =
        step < 0 && (dn_dim_equal(end, dn_fixed(INT32_MAX)) || dn_dim_equal(end, dn_fixed(INT64_MAX)));
    end = is_open ? dn_fixed(-1) : clamp_bound(end, size, step > 0 ? 0 : -1, most);
    dn_dim count = dn_dim_times(dn_dim_div(dn_dim_sub(start, end), dn_fixed(step)), -1); // rounds up
    if (dn_dim_less(count, dn_fixed(1))) return dn_narrow(x, axis, dn_fixed(0), dn_fixed(0));
    return dn_slice(x, axis, start, count, dn_dim_less(dn_fixed(1), count) ? step : 1);
}

static void slice(dn_op *op) {
    dn_value x = op->in[0];
    dn_expect(op, op->in[1] || dn_attr(op, "starts"), "the starts are missing");
    dn_dim_list starts = dn_dims_either(op, "starts", 1), ends = dn_dims_either(op, "ends", 2);
    dn_axis_list axes = dn_list_axes(op, dn_ints_either(op, "axes", 3), starts.count);
    dn_ints steps = dn_read_ints(op, op->in[4]);
    dn_expect_count(op, "starts", starts.count, axes.count);
    dn_expect_count(op, "ends", ends.count, axes.count);
    if (steps.count) dn_expect_count(op, "steps", steps.count, axes.count);
    for (int i = 0; i < axes.count && !dn_op_failed(op); i++) {
        int64_t step = steps.count ? steps.at[i] : 1;
        if (dn_expect(op, step != 0, "a step is 0"))
            x = slice_axis(x, axes.at[i], starts.at[i], ends.at[i], step);
    }
    op->out[0] = x;
}

static void split(dn_op *op) {
    dn_value x = op->in[0];
    int axis = dn_axis(op, dn_attr_int(op, "axis", 0), dn_rank(x)), parts = op->output_count;
    dn_dim_list sizes = dn_dims_either(op, "split", 1);
    if (sizes.count) dn_expect_count(op, "split", sizes.count, parts);
    dn_expect(op, dn_attr_int(op, "num_outputs", parts) == parts, "num_outputs is not the number of outputs");

    dn_dim total = dn_size(x, axis), share = dn_dim_div_up(total, dn_fixed(parts)), start = dn_fixed(0);
    bool fits = true;
    for (int i = 0; i < parts && fits && !dn_op_failed(op); i++) {
        dn_dim left = dn_dim_sub(total, start), size = sizes.count ? sizes.at[i] : share;
        if (!sizes.count && op->opset >= 18) size = dn_dim_min(size, left); // the last part may be smaller
        fits = !dn_dim_negative(size) && !dn_dim_less(left, size);
        if (fits) op->out[i] = dn_narrow(x, axis, start, size);
        start = dn_dim_add(start, size);
    }
    dn_expect(op, fits && dn_dim_equal(start, total), "the %d parts do not add up to axis %d of %s", parts,
              axis, dn_shape_text(&x->shape).text);
}

static void concat(dn_op *op) {
    int axis = dn_axis(op, dn_attr_int(op, "axis", 1), dn_rank(op->in[0]));
    op->out[0] = dn_concat(op->input_count, op->in, axis);
}

typedef enum pad_mode { CONSTANT, REFLECT, EDGE, WRAP } pad_mode;

// Pads with x's own elements, after any cropping. The amounts may be wider than the axis.
static dn_value pad_from_itself(dn_op *op, dn_value x, int axis, dn_dim before, dn_dim after, pad_mode mode) {
    dn_dim zero = dn_fixed(0);
    x = dn_pad(x, axis, dn_dim_min(before, zero), dn_dim_min(after, zero), dn_like(x, 0));
    before = dn_dim_max(before, zero);
    dn_dim size = dn_size(x, axis), added = dn_dim_add(before, dn_dim_max(after, zero));
    if (dn_dim_equal(added, zero)) return x;
    dn_expect(op, !dn_dim_is(size, 0), "axis %d is empty, so it can be padded only with a constant", axis);

    dn_value source = dn_sub(dn_iota(op->g, dn_dim_add(size, added)), dn_from_dim(op->g, DN_INT32, before));
    if (mode == WRAP) source = dn_modulo(source, dn_from_dim(op->g, DN_INT32, size));
    if (mode == REFLECT && !dn_dim_is(size, 1)) {
        dn_value period = dn_from_dim(op->g, DN_INT32, dn_dim_times(dn_dim_plus(size, -1), 2));
        source = dn_binary(DN_REM, dn_abs(source), period);
        source = dn_min(source, dn_sub(period, source));
    }
    return dn_take(x, source, axis, DN_CLAMPED);
}

static int read_pad_mode(dn_op *op) {
    return dn_attr_choice(op, "mode", "constant reflect edge wrap");
}

static void pad(dn_op *op) {
    dn_value x = op->in[0];
    pad_mode mode = read_pad_mode(op);
    dn_dim_list pads = dn_dims_either(op, dn_attr(op, "paddings") ? "paddings" : "pads", 1);
    dn_axis_list axes = dn_list_axes(op, dn_read_ints(op, op->in[3]), dn_rank(x));
    dn_value fill = op->in[2] && !dn_shape_is_empty(&op->in[2]->shape)
                        ? dn_single(op, "constant_value", op->in[2])
                        : dn_like(x, dn_attr_real(op, "value", 0));
    dn_expect_count(op, "pads", pads.count, 2 * axes.count);
    for (int i = 0; i < pads.count; i++) dn_expect_between(op, "a pad", pads.at[i], -INT32_MAX, INT32_MAX);
    for (int i = 0; i < axes.count && !dn_op_failed(op); i++) {
        dn_dim before = pads.at[i], after = pads.at[axes.count + i];
        x = mode == CONSTANT ? dn_pad(x, axes.at[i], before, after, fill)
                             : pad_from_itself(op, x, axes.at[i], before, after, mode);
    }
    op->out[0] = x;
}

static void center_crop_pad(dn_op *op) {
    dn_value x = op->in[0];
    dn_dim_list sizes = dn_read_dims(op, op->in[1]);
    dn_axis_list axes = dn_list_axes(op, dn_attr_ints(op, "axes"), dn_rank(x));
    if (!dn_expect_count(op, "shape", sizes.count, axes.count)) return;
    for (int i = 0; i < axes.count && dn_expect_between(op, "a size", sizes.at[i], 0, INT32_MAX); i++) {
        // The far end takes the odd element, whether it is added or cut.
        dn_dim added = dn_dim_sub(sizes.at[i], dn_size(x, axes.at[i]));
        dn_dim before = (dn_dim_negative(added) ? dn_dim_div_up : dn_dim_div)(added, dn_fixed(2));
        x = dn_pad(x, axes.at[i], before, dn_dim_sub(added, before), dn_like(x, 0));
    }
    op->out[0] = x;
}

static void trilu(dn_op *op) {
    dn_value x = op->in[0];
    if (!dn_expect_rank(op, "the input", x, 2, DN_MAX_RANK)) return;
    dn_value k = op->in[1] ? dn_as_int32(dn_single(op, "k", op->in[1])) : dn_integer(op->g, DN_INT32, 0);
    int columns = dn_rank(x) - 1;
    dn_value diagonal =
        dn_sub(dn_coordinate(op->g, x->shape, columns), dn_coordinate(op->g, x->shape, columns - 1));
    dn_value kept = dn_attr_int(op, "upper", 1) ? dn_less_equal(k, diagonal) : dn_less_equal(diagonal, k);
    op->out[0] = dn_where(kept, x, dn_like(x, 0));
}

DN_FAMILY(slicing) = {
    {"CenterCropPad", 18, 2, 2, center_crop_pad},
    {"Concat", 1, 1, DN_ANY, concat},
    {"Pad", 1, 1, 4, pad, .check = read_pad_mode},
    {"Slice", 1, 1, 5, slice},
    {"Split", 1, 1, 2, split},
    {"Trilu", 14, 1, 2, trilu},
    {0},
};
