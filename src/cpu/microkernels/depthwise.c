#include "cpu/microkernels/depthwise.h"

enum { SIDE = DN_DEPTHWISE_SIDE };

// A vector of each line's channels, at one place along x.
typedef struct strip {
    vfloat lines[SIDE];
} strip;

typedef struct reader {
    const float *lines[SIDE];
    ptrdiff_t steps[SIDE];
} reader;

DN_INLINE strip read_next(reader *from) {
    strip x;
    EACH_ROW (y, SIDE) {
        x.lines[y] = vload(from->lines[y]);
        from->lines[y] += from->steps[y];
    }
    return x;
}

DN_INLINE vfloat begin_sum(strip x, const strip *w) {
    return vmadd(x.lines[2], w->lines[2], vmadd(x.lines[1], w->lines[1], x.lines[0] * w->lines[0]));
}

DN_INLINE vfloat add_to(vfloat sum, strip x, const strip *w) {
    EACH_ROW (y, SIDE) sum = vmadd(x.lines[y], w->lines[y], sum);
    return sum;
}

DN_INLINE vfloat finished(const dn_tile *tile, size_t column, vfloat sum) {
    sum = vmadd(sum, vload(tile->scale + column), vload(tile->shift + column));
    return vclamp_above(vclamp_below(sum, vsplat_stored(&tile->low)), vsplat_stored(&tile->high));
}

// `sum` is the next output's so far, and `later` that of the one after it.
DN_INLINE void convolve_along(const dn_depthwise_row *depthwise, const dn_tile *tile, size_t column,
                              bool skips) {
    strip w[SIDE];
    reader from;
    const float *panel = tile->panels + column / DN_PANEL * tile->panel_size + column % DN_PANEL;
    EACH_ROW (y, SIDE) {
        EACH_ROW (x, SIDE) w[x].lines[y] = vload(panel + (y * SIDE + x) * DN_PANEL);
        from.lines[y] = depthwise->lines[y] + column;
        from.steps[y] = depthwise->steps[y];
    }
    float *out = tile->out[0] + column;
    ptrdiff_t out_step = depthwise->out_step;
    vfloat sum = depthwise->starts_outside ? vsplat(0) : begin_sum(read_next(&from), w);
    strip x = read_next(&from);
    vfloat later = begin_sum(x, w);
    sum = add_to(sum, x, w + 1);
#pragma GCC unroll 1
    for (size_t left = depthwise->count; --left; out += out_step) {
        x = read_next(&from);
        vfloat done = add_to(sum, x, w + 2);
        if (skips) {
            sum = add_to(begin_sum(x, w), read_next(&from), w + 1);
        } else {
            sum = add_to(later, x, w + 1);
            later = begin_sum(x, w);
        }
        vstore(out, finished(tile, column, done));
    }
    if (!depthwise->ends_outside) sum = add_to(sum, read_next(&from), w + 2);
    vstore(out, finished(tile, column, sum));
}

void dn_convolve_depthwise_row(const dn_depthwise_row *depthwise, const dn_tile *tile) {
    for (size_t column = 0; column < tile->columns; column += DN_LANES) {
        if (depthwise->stride == 1)
            convolve_along(depthwise, tile, column, false);
        else
            convolve_along(depthwise, tile, column, true);
    }
}
