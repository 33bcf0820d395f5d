// The ways in which a GPU can run a kernel. The device is its dn_gpu_limits.
#include "gpu/kernels/tiles.h"
#include "gpu/webgl/webgl.h"
#include "plan/variant.h"

enum { MAX_GEMV_ROWS = 4 };

static bool draws(const dn_kernel *kernel, const void *limits) {
    (void)kernel;
    return ((const dn_gpu_limits *)limits)->webgl;
}

static bool computes(const dn_kernel *kernel, const void *limits) {
    return !draws(kernel, limits);
}

// A pool, or a convolution in which each filter has one channel of its own.
static bool is_by_channel(const dn_kernel *kernel, const void *limits) {
    (void)limits;
    if (kernel->kind != DN_KERNEL_CONV) return kernel->kind == DN_KERNEL_POOL;
    const dn_dim *weights = kernel->inputs[1].shape.dims;
    return dn_dim_is(weights[1], 1) && dn_dim_is(weights[2], 1);
}

static bool is_gemm(const dn_kernel *kernel, const void *limits) {
    return !is_by_channel(kernel, limits);
}

static bool can_tile(const dn_kernel *kernel, const void *limits) {
    return is_gemm(kernel, limits) && computes(kernel, limits) && !kernel->has_second_product &&
           !kernel->prologue;
}

static double tiled_cost(const dn_kernel *kernel, const void *limits) {
    dn_product product = dn_product_of(kernel);
    return dn_tiled_cost(&product, limits);
}

// It reads a block's weights 128 bits at a time.
static bool has_whole_units(const dn_kernel *kernel, const void *limits) {
    const dn_quantization *blocks = &kernel->quantization;
    return computes(kernel, limits) && blocks->format == DN_QUANT_BLOCKS && !blocks->transposed &&
           blocks->block_size * blocks->bits % 128 == 0;
}

// It reads all the weights again for each row, where a GEMM decodes them once for several.
static double gemv_cost(const dn_kernel *kernel, const void *limits) {
    (void)limits;
    return (double)dn_product_of(kernel).rows / (MAX_GEMV_ROWS + 0.5);
}

static void write_row_draws(dn_shader *s) {
    s->codegen->limits->webgl->write_row_draws(s);
}

#define WRITER(name)                                                                                         \
    &(const dn_gpu_variant) {                                                                                \
        dn_write_##name                                                                                      \
    }

static const dn_variant VARIANTS[] = {
    {DN_KIND(MAP), WRITER(map)},
    {DN_KIND(ROW), WRITER(rows), computes},
    {DN_KIND(ROW), &(const dn_gpu_variant){write_row_draws}, draws},
    {DN_KIND(MATMUL) | DN_KIND(CONV), WRITER(tiled_gemm), can_tile, tiled_cost},
    {DN_KIND(MATMUL) | DN_KIND(CONV), WRITER(direct_gemm), is_gemm},
    {DN_KIND(MATMUL), WRITER(block_gemv), has_whole_units, gemv_cost},
    {DN_KIND(CONV) | DN_KIND(POOL), WRITER(window), is_by_channel},
    {DN_KIND(ATTENTION), WRITER(attention)},
    {DN_KIND(LINEAR_ATTENTION), WRITER(linear_attention)},
    {DN_KIND(EXPERTS), WRITER(experts)},
    {DN_KIND(SCAN), WRITER(scan)},
    {DN_KIND(SORT), WRITER(sort)},
    {DN_KIND(SCATTER), WRITER(scatter)},
    {DN_KIND(WEIGHT_GRADIENT), WRITER(weight_gradient)},
};

const dn_gpu_variant *dn_choose_gpu_variant(const dn_kernel *kernel, const dn_gpu_limits *limits) {
    return dn_choose_variant(VARIANTS, DN_COUNT(VARIANTS), kernel, limits);
}
