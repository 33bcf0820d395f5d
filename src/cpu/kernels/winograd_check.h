// Which outputs of a cell Winograd's method may give. Its rounding error at every output is in proportion to
// the largest input of the whole 6x6 patch, where the direct sum's is in proportion to the output's own 3x3
// window. So an output is summed directly if its window is all zeros, and a whole cell is if one window is
// far weaker than the patch, as it is beside a spike, or if the patch is not finite.
//
// Strength is measured as energy: the sum over pixels and channels of x * x * gain, where a channel's gain is
// the sum of its weights' squares. So a channel counts for as much as it adds to the outputs.
#ifndef DN_CPU_KERNELS_WINOGRAD_CHECK_H
#define DN_CPU_KERNELS_WINOGRAD_CHECK_H

#include "cpu/microkernels/transforms.h"

// Sets a gain for each channel from one panel [3][3][channels][DN_PANEL] of `filters` filters. Weights whose
// sums are likely to be read exactly get a gain of NaN, which leaves every output to the direct sum.
void dn_find_gains(const float *panel, size_t channels, size_t filters, float *gains);

typedef struct dn_patch {
    const float *pixels[DN_POINTS];
    size_t channels;
    const float *gains;
    const float *zeros;  // stands for each pixel outside the image
    size_t lines, width; // of the cell's outputs, those that lie inside the image
} dn_patch;

// Bit 4 * y + x is set for each output that needs the direct sum. `energy` is that of the whole patch.
unsigned dn_find_unsafe_outputs(const dn_patch *patch, float energy);

// Points the pixels that are zero in every channel at `zeros`, so that the direct sum can leave them out.
void dn_find_blank_pixels(dn_patch *patch);

#endif
