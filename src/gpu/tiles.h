// How a matrix product is shared among threads. wgsl/matmul.wgsl explains the terms.
#ifndef DN_GPU_TILES_H
#define DN_GPU_TILES_H

#include "gpu/gpu.h"

// Likely sizes: any choice is right for any sizes.
typedef struct dn_product {
    int64_t batches, rows, columns, depth, taps;
    bool columns_adjoin; // in b
} dn_product;

// Each is a power of two.
typedef struct dn_tiles {
    int height, across, down, slices;
    bool staged; // through workgroup memory
} dn_tiles;

dn_tiles dn_choose_tiles(const dn_product *product, const dn_gpu_limits *limits);

#endif
