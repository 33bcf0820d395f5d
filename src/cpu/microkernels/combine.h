// How a window's taps are combined, in the microkernels that serve both convolutions and pools.
#ifndef DN_CPU_MICROKERNELS_COMBINE_H
#define DN_CPU_MICROKERNELS_COMBINE_H

#include "cpu/microkernels/simd.h"

typedef enum combining { WEIGHTED, SUMMED, LARGEST } combining;

DN_INLINE vfloat nothing_combined(combining how) {
    return vsplat(how == LARGEST ? -INFINITY : 0);
}

DN_INLINE vfloat combine(combining how, vfloat sum, vfloat x, vfloat weight) {
    return how == WEIGHTED ? vmadd(x, weight, sum) : how == SUMMED ? sum + x : vmax(sum, x);
}

#endif
