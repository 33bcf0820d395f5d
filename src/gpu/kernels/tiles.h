// How a matrix product is shared among threads. wgsl/matmul.wgsl explains the terms.
#ifndef DN_GPU_KERNELS_TILES_H
#define DN_GPU_KERNELS_TILES_H

#include "gpu/gpu.h"

// The buckets of its sizes: any choice is right for any sizes.
typedef struct dn_product {
    int64_t batches, rows, columns, depth, taps;
} dn_product;

dn_product dn_product_of(const dn_kernel *kernel);

// Each is a power of two.
typedef struct dn_tiles {
    int height, across, down, split_k;
} dn_tiles;

// Those of the tiled variant, which goes through workgroup memory, and its time over the direct one's.
#define DN_SHARED_TILES ((dn_tiles){.height = 4, .across = 16, .down = 8, .split_k = 1})
double dn_tiled_cost(const dn_product *product, const dn_gpu_limits *limits);

// Those of the direct variant. `columns_adjoin` in the weights.
dn_tiles dn_choose_tiles(const dn_product *product, bool columns_adjoin, const dn_gpu_limits *limits);

#endif
