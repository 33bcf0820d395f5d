// The microkernels for few channels, whose vectors run along a line of the image.
#ifndef DN_CPU_MICROKERNELS_PLANAR_H
#define DN_CPU_MICROKERNELS_PLANAR_H

#include "cpu/microkernels/tiles.h"

#define DN_PLANAR_FILTERS 3

// A line is made this many outputs at a time, or a divisor of that, so it is read and written so far.
#define DN_PLANAR_UNIT ((size_t)6 * DN_LANES)

// out[f][x] combines input[offsets[k] + x], over each k below `depth`.
typedef struct dn_planar_line {
    size_t width, depth;
    const float *input;
    const uint32_t *offsets;
    const float *weights; // [depth][DN_PANEL], of which the first `filters` columns are used
    size_t filters;
    float *out;
    size_t filter_stride; // in `out`
} dn_planar_line;

void dn_convolve_line(const dn_planar_line *line);
void dn_sum_line(const dn_planar_line *line);
void dn_max_line(const dn_planar_line *line);

#endif
