// Quantising and dequantising are several instructions each, and follow every layer of an 8-bit model. So
// each is recognised among a kernel's instructions, and run as one loop with the same result.
#ifndef DN_CPU_KERNELS_IDIOMS_H
#define DN_CPU_KERNELS_IDIOMS_H

#include "plan/plan.h"

// The members are instructions, or -1 for a part that is absent.
typedef struct dn_idiom {
    enum { DN_NO_IDIOM, DN_QUANTIZE, DN_DEQUANTIZE } kind;
    int8_t x, scale, zero_point;
} dn_idiom;

// The idiom that ends with instruction `last`. It reads the anchor's result, and looks no further back.
dn_idiom dn_find_idiom(const dn_kernel *kernel, int last, int anchor);

#endif
