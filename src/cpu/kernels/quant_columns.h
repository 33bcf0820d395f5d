// Finds some columns of a kernel's quantised weights, with their scales and zero points as float32.
#ifndef DN_CPU_KERNELS_QUANT_COLUMNS_H
#define DN_CPU_KERNELS_QUANT_COLUMNS_H

#include "cpu/microkernels/quants.h"
#include "cpu/step.h"

// The part that all columns of this length share.
static inline dn_quant_columns dn_quant_layout(const dn_kernel *kernel, size_t length) {
    size_t size = (size_t)kernel->quantization.block_size, bits = (size_t)kernel->quantization.bits;
    return (dn_quant_columns){.blocks = dn_divide_up(length, size), .size = size, .bits = bits};
}

// The scratch for reading `count` columns.
static inline size_t dn_quant_table_bytes(const dn_quant_columns *layout, size_t count) {
    return dn_round_up(2 * count * layout->blocks * sizeof(float), DN_ALIGNMENT);
}

dn_quant_columns dn_read_quant_columns(const dn_step *step, dn_quant_columns layout, size_t first,
                                       size_t count, void *scratch);

#endif
