// How a matrix product is shared among threads. wgsl/direct.wgsl explains the terms.
#ifndef DN_GPU_KERNELS_TILES_H
#define DN_GPU_KERNELS_TILES_H

#include "gpu/gpu.h"

// The buckets of its sizes: any choice is right for any sizes.
typedef struct dn_product {
    int64_t batches, rows, columns, depth, taps;
} dn_product;

dn_product dn_product_of(const dn_kernel *kernel);

// The workgroups that cover a product, if each has so many rows and columns.
dn_dim dn_count_groups(const dn_kernel *kernel, int rows, int columns);

// Those of the direct variant. Each is a power of two.
typedef struct dn_tiles {
    int height, across, down, split_k;
} dn_tiles;

// `columns_adjoin` in the weights.
dn_tiles dn_choose_tiles(const dn_product *product, bool columns_adjoin, const dn_gpu_limits *limits);

#endif
