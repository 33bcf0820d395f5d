// Finding the inputs that a tile of a convolution or pool reads.
#ifndef DN_CPU_KERNELS_INDIRECTION_H
#define DN_CPU_KERNELS_INDIRECTION_H

#include "cpu/microkernels/depthwise.h"
#include "plan/plan.h"

// A window at the present sizes, padded in front to three axes. Output rows are numbered [batch][z][y][x].
typedef struct dn_indirection {
    struct dn_indirection_axis {
        ptrdiff_t input, output, size, stride, dilation, pad;
        ptrdiff_t step; // in the input's memory
    } axes[DN_MAX_WINDOW_RANK];
    ptrdiff_t batch_step;
    bool transposed;
    size_t depth; // channels that a tap reads together
    bool merges;  // taps along x are adjacent in memory, so that they can be read as one
} dn_indirection;

void dn_indirection_bind(dn_indirection *indirection, const dn_kernel *kernel, size_t depth, bool may_merge);

// Fills the taps for `count` rows, `spacing` apart, and returns how many there are. Outside the input a row
// reads `outside`, and taps where every row would are left out. Pointers past `count` repeat the last row.
size_t dn_indirection_taps(const dn_indirection *indirection, const float *input, const float *outside,
                           size_t row, size_t spacing, size_t count, dn_tap *taps);

// Whether dn_convolve_depthwise_row takes this window, and is the quicker way.
bool dn_suits_depthwise_row(const dn_indirection *indirection);

// The inputs of up to `count` rows from `row` on, as far as their line goes. `out_step` is left at 0.
dn_depthwise_row dn_indirection_row(const dn_indirection *indirection, const float *input,
                                    const float *outside, size_t row, size_t count);

#endif
