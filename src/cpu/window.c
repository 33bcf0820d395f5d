#include "cpu/window.h"

enum { Z, Y, X };

// Pixels a multiple of this many floats apart share so few places in the cache that a line does not stay
// there.
enum { COLLIDING_STEP = 256 };

void dn_sweep_bind(dn_sweep *sweep, const dn_kernel *kernel, size_t depth, bool may_merge) {
    const dn_window *w = &kernel->window;
    const dn_view *input = &kernel->inputs[0];
    *sweep = (dn_sweep){
        .batch_step = (ptrdiff_t)dn_dim_now(input->strides[0]), .transposed = w->transposed, .depth = depth};
    for (int axis = Z; axis <= X; axis++) {
        int i = axis - (DN_MAX_WINDOW_RANK - w->rank);
        sweep->axes[axis] = (struct dn_sweep_axis){1, 1, 1, 1, 1};
        if (i < 0) continue;
        sweep->axes[axis] = (struct dn_sweep_axis){(ptrdiff_t)dn_dim_now(input->shape.dims[i + 2]),
                                                   (ptrdiff_t)dn_dim_now(kernel->space.dims[i + 2]),
                                                   w->size[i],
                                                   w->stride[i],
                                                   w->dilation[i],
                                                   w->pad[i],
                                                   (ptrdiff_t)dn_dim_now(input->strides[i + 2])};
    }
    sweep->merges = may_merge && sweep->axes[X].dilation == 1 && sweep->axes[X].step == (ptrdiff_t)depth;
}

// The input position that an output reads at a tap, or -1.
static ptrdiff_t reach(const dn_sweep *sweep, int axis, ptrdiff_t output, ptrdiff_t tap) {
    const struct dn_sweep_axis *a = &sweep->axes[axis];
    ptrdiff_t position;
    if (sweep->transposed) {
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

static place place_of(const dn_sweep *sweep, size_t row) {
    place p;
    for (int axis = X; axis >= Z; axis--) {
        size_t size = (size_t)sweep->axes[axis].output;
        p.at[axis] = (ptrdiff_t)(size == 1 ? 0 : row % size);
        row = size == 1 ? row : row / size;
    }
    p.batch = (ptrdiff_t)row;
    return p;
}

// The start of the input line that a place reads at taps z and y, or NULL.
static const float *line_of(const dn_sweep *sweep, const float *input, const place *p, ptrdiff_t z,
                            ptrdiff_t y) {
    ptrdiff_t at_z = reach(sweep, Z, p->at[Z], z), at_y = reach(sweep, Y, p->at[Y], y);
    if (at_z < 0 || at_y < 0) return NULL;
    return input + p->batch * sweep->batch_step + at_z * sweep->axes[Z].step + at_y * sweep->axes[Y].step;
}

// The usual tile: neighbours in one line, whose windows lie inside the input along x.
static size_t inner_taps(const dn_sweep *sweep, const float *input, const place *first, size_t count,
                         dn_tap *taps) {
    const struct dn_sweep_axis *x = &sweep->axes[X];
    ptrdiff_t offsets[DN_TILE_ROWS], run = sweep->merges ? x->size : 1;
    for (size_t r = 0; r < DN_TILE_ROWS; r++)
        offsets[r] = ((first->at[X] + (ptrdiff_t)DN_LEAST(r, count - 1)) * x->stride - x->pad) * x->step;
    dn_tap *tap = taps;
    for (ptrdiff_t z = 0, index = 0; z < sweep->axes[Z].size; z++) {
        for (ptrdiff_t y = 0; y < sweep->axes[Y].size; y++, index += x->size) {
            const float *line = line_of(sweep, input, first, z, y);
            for (ptrdiff_t i = 0; line && i < x->size; i += run, tap++) {
                for (size_t r = 0; r < DN_TILE_ROWS; r++)
                    tap->rows[r] = line + i * x->dilation * x->step + offsets[r];
                tap->start = (size_t)(index + i) * sweep->depth;
                tap->depth = (size_t)run * sweep->depth;
            }
        }
    }
    return (size_t)(tap - taps);
}

static size_t edge_taps(const dn_sweep *sweep, const float *input, const float *outside, const place *places,
                        dn_tap *taps) {
    dn_tap *tap = taps;
    size_t start = 0;
    for (ptrdiff_t z = 0; z < sweep->axes[Z].size; z++) {
        for (ptrdiff_t y = 0; y < sweep->axes[Y].size; y++) {
            const float *lines[DN_TILE_ROWS];
            for (size_t r = 0; r < DN_TILE_ROWS; r++) lines[r] = line_of(sweep, input, &places[r], z, y);
            for (ptrdiff_t x = 0; x < sweep->axes[X].size; x++, start += sweep->depth) {
                bool is_used = false;
                for (size_t r = 0; r < DN_TILE_ROWS; r++) {
                    ptrdiff_t at = lines[r] ? reach(sweep, X, places[r].at[X], x) : -1;
                    tap->rows[r] = at < 0 ? outside : lines[r] + at * sweep->axes[X].step;
                    is_used |= at >= 0;
                }
                tap->start = start;
                tap->depth = sweep->depth;
                tap += is_used;
            }
        }
    }
    return (size_t)(tap - taps);
}

size_t dn_sweep_taps(const dn_sweep *sweep, const float *input, const float *outside, size_t row,
                     size_t spacing, size_t count, dn_tap *taps) {
    const struct dn_sweep_axis *x = &sweep->axes[X];
    place places[DN_TILE_ROWS];
    places[0] = place_of(sweep, row);
    ptrdiff_t last = places[0].at[X] + (ptrdiff_t)count - 1;
    if (!sweep->transposed && last < x->output && reach(sweep, X, places[0].at[X], 0) >= 0 &&
        reach(sweep, X, last, x->size - 1) >= 0)
        return inner_taps(sweep, input, places, count, taps);

    for (size_t r = 1; r < DN_TILE_ROWS; r++) {
        places[r] = places[r - 1];
        if (r >= count) continue;
        places[r].at[X] += (ptrdiff_t)spacing;
        if (places[r].at[X] >= x->output) places[r] = place_of(sweep, row + r * spacing);
    }
    return edge_taps(sweep, input, outside, places, taps);
}

bool dn_sweep_slides(const dn_sweep *sweep) {
    const struct dn_sweep_axis *x = &sweep->axes[X];
    return !sweep->transposed && sweep->axes[Z].size == 1 && sweep->axes[Y].size == DN_SLIDE_SIDE &&
           x->size == DN_SLIDE_SIDE && x->dilation == 1 && x->stride <= 2 && reach(sweep, X, 0, 1) >= 0 &&
           reach(sweep, X, x->output - 1, 1) >= 0 && x->step % COLLIDING_STEP;
}

dn_slide dn_sweep_slide(const dn_sweep *sweep, const float *input, const float *outside, size_t row,
                        size_t count) {
    const struct dn_sweep_axis *x = &sweep->axes[X];
    place first = place_of(sweep, row);
    ptrdiff_t start = first.at[X] * x->stride - x->pad;
    dn_slide slide = {.count = DN_LEAST(count, (size_t)(x->output - first.at[X])),
                      .stride = (size_t)x->stride,
                      .starts_outside = start < 0};
    slide.ends_outside = reach(sweep, X, first.at[X] + (ptrdiff_t)slide.count - 1, DN_SLIDE_SIDE - 1) < 0;
    for (ptrdiff_t y = 0; y < DN_SLIDE_SIDE; y++) {
        const float *line = line_of(sweep, input, &first, 0, y);
        slide.lines[y] = line ? line + (start + slide.starts_outside) * x->step : outside;
        slide.steps[y] = line ? x->step : 0;
    }
    return slide;
}
