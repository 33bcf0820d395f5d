#include "ops/families/window.h"

#include "ops/operands.h"

// These keep every position that a window reaches well inside int32.
enum { MAX_REACH = 1 << 24, MAX_TAPS = 1 << 26 };

typedef enum auto_pad { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER } auto_pad;

typedef struct padding {
    auto_pad mode;
    int32_t after[DN_MAX_WINDOW_RANK];
} padding;

// Sets one value for each axis, which is `least` if the list is empty.
static void copy_list(dn_op *op, const char *name, dn_ints list, int rank, int32_t least, int32_t *values) {
    bool given = list.count && dn_expect_count(op, name, list.count, rank);
    for (int i = 0; i < rank; i++) {
        bool valid = given && dn_expect_between(op, name, dn_fixed(list.at[i]), least, MAX_REACH);
        values[i] = valid ? (int32_t)list.at[i] : least;
    }
}

static void read_list(dn_op *op, const char *name, int rank, int32_t least, int32_t *values) {
    copy_list(op, name, dn_attr_ints(op, name), rank, least, values);
}

static int64_t extent(const dn_window *window, int axis) {
    return (int64_t)(window->size[axis] - 1) * window->dilation[axis] + 1;
}

static int read_auto_pad(dn_op *op) {
    return dn_attr_choice(op, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

int dn_check_window(dn_op *op) {
    int rank = dn_attr_ints(op, "kernel_shape").count;
    dn_support(op, rank <= DN_MAX_WINDOW_RANK, "kernel_shape has %d axes, and at most %d are supported", rank,
               DN_MAX_WINDOW_RANK);
    return read_auto_pad(op);
}

// Reads all that does not depend on the input's sizes.
static bool read_geometry(dn_op *op, int rank, dn_shape kernel, dn_sliding *sliding, padding *pads) {
    *sliding = (dn_sliding){.window.rank = rank, .taps = 1};
    *pads = (padding){0};
    dn_window *window = &sliding->window;
    if (!dn_expect(op, rank > 0, "the input needs a batch, channels and at least one more axis") ||
        !dn_support(op, rank <= DN_MAX_WINDOW_RANK, "windows over %d axes are not supported", rank) ||
        !dn_expect(op, kernel.rank == rank, "the kernel %s does not fit an input with %d spatial axes",
                   dn_shape_text(&kernel).text, rank))
        return false;

    read_list(op, "strides", rank, 1, window->stride);
    read_list(op, "dilations", rank, 1, window->dilation);
    for (int i = 0; i < rank; i++) {
        if (!dn_expect_between(op, "a kernel size", kernel.dims[i], 1, MAX_REACH)) return false;
        window->size[i] = (int32_t)dn_dim_pin(kernel.dims[i]);
        sliding->taps = dn_size_product(sliding->taps, window->size[i]);
        dn_support(op, extent(window, i) <= MAX_REACH && sliding->taps <= MAX_TAPS,
                   "the window is too large");
    }

    pads->mode = read_auto_pad(op);
    dn_ints before = pads->mode == EXPLICIT ? dn_attr_ints(op, "pads") : (dn_ints){0}, after = before;
    if (before.count == 2 * rank) { // else an old file has one amount for both ends
        before.count = after.count = rank;
        after.at += rank;
    } else if (before.count && before.count != rank) {
        dn_expect_count(op, "pads", before.count, 2 * rank);
    }
    copy_list(op, "pads", before, rank, 0, window->pad);
    copy_list(op, "pads", after, rank, 0, pads->after);
    return !dn_op_failed(op);
}

// The share of automatic padding that goes in front. Pinning only this leaves the sizes free to change.
static int32_t front_share(dn_op *op, dn_dim total, auto_pad mode) {
    if (!dn_expect_between(op, "the padding", total, 0, INT32_MAX)) return 0;
    return (int32_t)dn_dim_pin((mode == SAME_UPPER ? dn_dim_div : dn_dim_div_up)(total, dn_fixed(2)));
}

static void append_output(dn_op *op, dn_sliding *sliding, dn_shape input, dn_dim size) {
    int axis = sliding->output.rank;
    dn_expect(op, dn_dim_is(input.dims[axis], 0) || dn_dim_less(dn_fixed(0), size),
              "the window and padding leave no output for the spatial sizes %s", dn_shape_text(&input).text);
    dn_shape_append(&sliding->output, dn_dim_max(size, dn_fixed(0)));
}

dn_shape dn_read_kernel(dn_op *op) {
    dn_ints sizes = dn_attr_ints(op, "kernel_shape");
    dn_expect(op, sizes.count, "the attribute \"kernel_shape\" is missing");
    return dn_shape_of_sizes(sizes.count, sizes.at);
}

bool dn_read_window(dn_op *op, dn_shape input, dn_shape kernel, dn_sliding *sliding) {
    padding pads;
    if (!read_geometry(op, input.rank, kernel, sliding, &pads)) return false;
    dn_window *window = &sliding->window;
    for (int i = 0; i < input.rank; i++) {
        dn_dim size = input.dims[i], stride = dn_fixed(window->stride[i]), padded, count;
        if (pads.mode >= SAME_UPPER) {
            count = dn_dim_div_up(size, stride);
            padded =
                dn_dim_max(dn_dim_plus(dn_dim_mul(dn_dim_plus(count, -1), stride), extent(window, i)), size);
            window->pad[i] = front_share(op, dn_dim_sub(padded, size), pads.mode);
        } else {
            padded = dn_dim_plus(size, window->pad[i] + pads.after[i]);
            dn_dim room = dn_dim_plus(padded, -extent(window, i));
            // As in onnxruntime, a window that overhangs its input by less than a stride is still taken.
            bool round_up = dn_attr_int(op, "ceil_mode", 0) || dn_dim_negative(room);
            sliding->may_overhang |= round_up;
            dn_dim last = (round_up ? dn_dim_div_up : dn_dim_div)(room, stride);
            // Rounding up must not add a window that starts in the far padding.
            bool too_far =
                round_up && !dn_dim_less(dn_dim_mul(last, stride), dn_dim_plus(size, window->pad[i]));
            count = dn_dim_plus(last, !too_far);
        }
        dn_shape_append(&sliding->padded, padded);
        append_output(op, sliding, input, count);
    }
    return !dn_op_failed(op);
}

bool dn_read_transposed_window(dn_op *op, dn_shape input, dn_shape kernel, dn_sliding *sliding) {
    padding pads;
    if (!read_geometry(op, input.rank, kernel, sliding, &pads)) return false;
    dn_window *window = &sliding->window;
    window->transposed = true;
    int32_t extra[DN_MAX_WINDOW_RANK], sizes[DN_MAX_WINDOW_RANK];
    read_list(op, "output_padding", input.rank, 0, extra);
    dn_ints asked = dn_attr_ints(op, "output_shape");
    if (asked.count == input.rank + 2) asked = (dn_ints){input.rank, asked.at + 2};
    copy_list(op, "output_shape", asked, input.rank, 1, sizes);

    for (int i = 0; i < input.rank; i++) {
        dn_dim spread = dn_dim_times(input.dims[i], window->stride[i]);
        dn_dim full = dn_dim_plus(spread, extent(window, i) + extra[i] - window->stride[i]);
        dn_dim size = dn_dim_plus(full, -window->pad[i] - pads.after[i]);
        if (asked.count || pads.mode >= SAME_UPPER) {
            size = asked.count ? dn_fixed(sizes[i]) : spread;
            window->pad[i] = front_share(op, dn_dim_max(dn_dim_sub(full, size), dn_fixed(0)), pads.mode);
        }
        dn_support(op, dn_dim_less(full, dn_fixed(INT32_MAX)), "the output is too large");
        append_output(op, sliding, input, size);
    }
    return !dn_op_failed(op);
}
