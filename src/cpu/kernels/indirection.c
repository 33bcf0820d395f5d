#include "cpu/kernels/indirection.h"

enum { Z, Y, X };

// Pixels a multiple of this many floats apart share so few places in the cache that a line does not stay
// there.
enum { COLLIDING_STEP = 256 };

void dn_indirection_bind(dn_indirection *indirection, const dn_kernel *kernel, size_t depth, bool may_merge) {
    const dn_window *w = &kernel->window;
    const dn_view *input = &kernel->inputs[0];
    *indirection = (dn_indirection){
        .batch_step = (ptrdiff_t)dn_dim_now(input->strides[0]), .transposed = w->transposed, .depth = depth};
    for (int axis = Z; axis <= X; axis++) {
        int i = axis - (DN_MAX_WINDOW_RANK - w->rank);
        indirection->axes[axis] = (struct dn_indirection_axis){1, 1, 1, 1, 1};
        if (i < 0) continue;
        indirection->axes[axis] =
            (struct dn_indirection_axis){(ptrdiff_t)dn_dim_now(input->shape.dims[i + 2]),
                                         (ptrdiff_t)dn_dim_now(kernel->space.dims[i + 2]),
                                         w->size[i],
                                         w->stride[i],
                                         w->dilation[i],
                                         w->pad[i],
                                         (ptrdiff_t)dn_dim_now(input->strides[i + 2])};
    }
    indirection->merges =
        may_merge && indirection->axes[X].dilation == 1 && indirection->axes[X].step == (ptrdiff_t)depth;
}

// The input position that an output reads at a tap, or -1.
static ptrdiff_t reach(const dn_indirection *indirection, int axis, ptrdiff_t output, ptrdiff_t tap) {
    const struct dn_indirection_axis *a = &indirection->axes[axis];
    ptrdiff_t position;
    if (indirection->transposed) {
        ptrdiff_t spread = output + a->pad - tap * a->dilation;
        position = spread % a->stride ? -1 : spread / a->stride;
    } else {
        position = output * a->stride + tap * a->dilation - a->pad;
    }
    return position >= 0 && position < a->input ? position : -1;
}

typedef struct place {
    ptrdiff_t batch, at[DN_MAX_WINDOW_RANK];
} place;

static place place_of(const dn_indirection *indirection, size_t row) {
    place p;
    for (int axis = X; axis >= Z; axis--) {
        size_t size = (size_t)indirection->axes[axis].output;
        p.at[axis] = (ptrdiff_t)(size == 1 ? 0 : row % size);
        row = size == 1 ? row : row / size;
    }
    p.batch = (ptrdiff_t)row;
    return p;
}

// The start of the input line that a place reads at taps z and y, or NULL.
static const float *line_of(const dn_indirection *indirection, const float *input, const place *p,
                            ptrdiff_t z, ptrdiff_t y) {
    ptrdiff_t at_z = reach(indirection, Z, p->at[Z], z), at_y = reach(indirection, Y, p->at[Y], y);
    if (at_z < 0 || at_y < 0) return NULL;
    return input + p->batch * indirection->batch_step + at_z * indirection->axes[Z].step +
           at_y * indirection->axes[Y].step;
}

// The usual tile: neighbours in one line, whose windows lie inside the input along x.
static size_t inner_taps(const dn_indirection *indirection, const float *input, const place *first,
                         size_t count, dn_tap *taps) {
    const struct dn_indirection_axis *x = &indirection->axes[X];
    ptrdiff_t offsets[DN_TILE_ROWS], run = indirection->merges ? x->size : 1;
    for (size_t r = 0; r < DN_TILE_ROWS; r++)
        offsets[r] = ((first->at[X] + (ptrdiff_t)DN_MIN(r, count - 1)) * x->stride - x->pad) * x->step;
    dn_tap *tap = taps;
    for (ptrdiff_t z = 0, index = 0; z < indirection->axes[Z].size; z++) {
        for (ptrdiff_t y = 0; y < indirection->axes[Y].size; y++, index += x->size) {
            const float *line = line_of(indirection, input, first, z, y);
            for (ptrdiff_t i = 0; line && i < x->size; i += run, tap++) {
                for (size_t r = 0; r < DN_TILE_ROWS; r++)
                    tap->rows[r] = line + i * x->dilation * x->step + offsets[r];
                tap->start = (size_t)(index + i) * indirection->depth;
                tap->depth = (size_t)run * indirection->depth;
            }
        }
    }
    return (size_t)(tap - taps);
}

static bool share_line(const place *a, const place *b) {
    return a->batch == b->batch && a->at[Z] == b->at[Z] && a->at[Y] == b->at[Y];
}

static size_t edge_taps(const dn_indirection *indirection, const float *input, const float *outside,
                        const place *places, dn_tap *taps) {
    dn_tap *tap = taps;
    for (ptrdiff_t z = 0; z < indirection->axes[Z].size; z++) {
        for (ptrdiff_t y = 0; y < indirection->axes[Y].size; y++) {
            const float *lines[DN_TILE_ROWS];
            bool has_line = false;
            for (size_t r = 0; r < DN_TILE_ROWS; r++) {
                lines[r] = r && share_line(&places[r], &places[r - 1])
                               ? lines[r - 1]
                               : line_of(indirection, input, &places[r], z, y);
                has_line |= lines[r] != NULL;
            }
            size_t start = (size_t)((z * indirection->axes[Y].size + y) * indirection->axes[X].size) *
                           indirection->depth;
            for (ptrdiff_t x = 0; has_line && x < indirection->axes[X].size;
                 x++, start += indirection->depth) {
                bool is_used = false;
                for (size_t r = 0; r < DN_TILE_ROWS; r++) {
                    ptrdiff_t at = lines[r] ? reach(indirection, X, places[r].at[X], x) : -1;
                    tap->rows[r] = at < 0 ? outside : lines[r] + at * indirection->axes[X].step;
                    is_used |= at >= 0;
                }
                tap->start = start;
                tap->depth = indirection->depth;
                tap += is_used;
            }
        }
    }
    return (size_t)(tap - taps);
}

size_t dn_indirection_taps(const dn_indirection *indirection, const float *input, const float *outside,
                           size_t row, size_t spacing, size_t count, dn_tap *taps) {
    const struct dn_indirection_axis *x = &indirection->axes[X];
    place places[DN_TILE_ROWS];
    places[0] = place_of(indirection, row);
    ptrdiff_t last = places[0].at[X] + (ptrdiff_t)count - 1;
    if (!indirection->transposed && last < x->output && reach(indirection, X, places[0].at[X], 0) >= 0 &&
        reach(indirection, X, last, x->size - 1) >= 0)
        return inner_taps(indirection, input, places, count, taps);

    for (size_t r = 1; r < DN_TILE_ROWS; r++) {
        places[r] = places[r - 1];
        if (r >= count) continue;
        places[r].at[X] += (ptrdiff_t)spacing;
        if (places[r].at[X] >= x->output) places[r] = place_of(indirection, row + r * spacing);
    }
    return edge_taps(indirection, input, outside, places, taps);
}

bool dn_suits_depthwise_row(const dn_indirection *indirection) {
    const struct dn_indirection_axis *x = &indirection->axes[X];
    return !indirection->transposed && indirection->axes[Z].size == 1 &&
           indirection->axes[Y].size == DN_DEPTHWISE_SIDE && x->size == DN_DEPTHWISE_SIDE &&
           x->dilation == 1 && x->stride <= 2 && reach(indirection, X, 0, 1) >= 0 &&
           reach(indirection, X, x->output - 1, 1) >= 0 && x->step % COLLIDING_STEP;
}

dn_depthwise_row dn_indirection_row(const dn_indirection *indirection, const float *input,
                                    const float *outside, size_t row, size_t count) {
    const struct dn_indirection_axis *x = &indirection->axes[X];
    place first = place_of(indirection, row);
    ptrdiff_t start = first.at[X] * x->stride - x->pad;
    dn_depthwise_row depthwise = {.count = DN_MIN(count, (size_t)(x->output - first.at[X])),
                                  .stride = (size_t)x->stride,
                                  .starts_outside = start < 0};
    depthwise.ends_outside =
        reach(indirection, X, first.at[X] + (ptrdiff_t)depthwise.count - 1, DN_DEPTHWISE_SIDE - 1) < 0;
    for (ptrdiff_t y = 0; y < DN_DEPTHWISE_SIDE; y++) {
        const float *line = line_of(indirection, input, &first, 0, y);
        depthwise.lines[y] = line ? line + (start + depthwise.starts_outside) * x->step : outside;
        depthwise.steps[y] = line ? x->step : 0;
    }
    return depthwise;
}
