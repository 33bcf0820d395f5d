// A 3x3 depthwise convolution along part of one output line. The nine weights of a vector of channels stay in
// registers, so each input is loaded once a line, where a tile loads it for each tap.
#ifndef DN_CPU_MICROKERNELS_DEPTHWISE_H
#define DN_CPU_MICROKERNELS_DEPTHWISE_H

#include "cpu/microkernels/tiles.h"

#define DN_DEPTHWISE_SIDE 3

typedef struct dn_depthwise_row {
    const float *lines[DN_DEPTHWISE_SIDE]; // the first pixel that is read of each
    ptrdiff_t steps[DN_DEPTHWISE_SIDE];    // from pixel to pixel; 0 in a line of padding
    ptrdiff_t out_step;
    size_t count, stride;              // of the outputs; the stride is 1 or 2
    bool starts_outside, ends_outside; // the first window's left taps, and the last one's right, are padding
} dn_depthwise_row;

// The tile gives the columns (whole vectors), the panels, the first output and the epilogue, but no residual.
void dn_convolve_depthwise_row(const dn_depthwise_row *depthwise, const dn_tile *tile);

#endif
