// A 3x3 depthwise convolution along part of one output line. The nine weights of a vector of channels stay in
// registers, so each input is loaded once a line, where a tile loads it for each tap.
#ifndef DN_CPU_KERNELS_SLIDES_H
#define DN_CPU_KERNELS_SLIDES_H

#include "cpu/tiles.h"

#define DN_SLIDE_SIDE 3

typedef struct dn_slide {
    const float *lines[DN_SLIDE_SIDE]; // the first pixel that is read of each
    ptrdiff_t steps[DN_SLIDE_SIDE];    // from pixel to pixel; 0 in a line of padding
    ptrdiff_t out_step;
    size_t count, stride;              // of the outputs; the stride is 1 or 2
    bool starts_outside, ends_outside; // the first window's left taps, and the last one's right, are padding
} dn_slide;

// The tile gives the columns (whole vectors), the panels, the first output and the epilogue, but no residual.
void dn_slide_line(const dn_slide *slide, const dn_tile *tile);

#endif
