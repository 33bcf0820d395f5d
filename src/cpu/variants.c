// The ways in which the CPU can run a kernel.
#include "cpu/kernels/weights.h"
#include "cpu/microkernels/byte_dots.h"
#include "cpu/microkernels/transforms.h"
#include "cpu/step.h"
#include "plan/variant.h"

static bool is_real(const dn_kernel *kernel, const void *cpu) {
    (void)cpu;
    return kernel->quantization.format == DN_QUANT_NONE && !dn_is_wide_product(kernel);
}

static bool is_wide(const dn_kernel *kernel, const void *cpu) {
    (void)cpu;
    return dn_is_wide_product(kernel);
}

static bool suits_planar(const dn_kernel *kernel, const void *cpu) {
    return is_real(kernel, cpu) && dn_suits_planar(kernel);
}

// Where it suits, the tiles are at least three eighths empty.
static double planar_cost(const dn_kernel *kernel, const void *cpu) {
    (void)kernel, (void)cpu;
    return 0.4;
}

static bool is_int8(const dn_kernel *kernel, const void *cpu) {
    (void)cpu;
    return kernel->quantization.format == DN_QUANT_INT8;
}

static bool is_in_blocks(const dn_kernel *kernel, const void *cpu) {
    (void)cpu;
    return kernel->quantization.format == DN_QUANT_BLOCKS && !kernel->quantization.transposed;
}

static bool is_in_transposed_blocks(const dn_kernel *kernel, const void *cpu) {
    (void)cpu;
    return kernel->quantization.transposed;
}

#if DN_HAS_BYTE_DOT || DN_HAS_PAIR_DOT
static bool suits_nibbles(const dn_kernel *kernel, const void *cpu) {
    return is_in_blocks(kernel, cpu) && dn_suits_nibbles(kernel);
}

static double nibble_cost(const dn_kernel *kernel, const void *cpu) {
    (void)kernel, (void)cpu;
    return 0.5;
}
#endif

static bool suits_winograd(const dn_kernel *kernel, const void *cpu) {
    if (kernel->kind == DN_KERNEL_WEIGHT_GRADIENT) return dn_suits_winograd_weight_gradient(kernel);
    return is_real(kernel, cpu) && dn_suits_winograd(kernel);
}

// It takes a quarter of the products, and its transforms as long again. A small image does not repay reading
// weights that are four times the size, and a thin one leaves its cells partly empty.
static double winograd_cost(const dn_kernel *kernel, const void *cpu) {
    (void)cpu;
    int min_cells = kernel->kind == DN_KERNEL_CONV ? 12 : 24;
    int rank = kernel->window.rank;
    const dn_dim *sizes = kernel->space.dims + 2, *plane = sizes + rank - 2;
    dn_dim pixels = kernel->space.dims[0];
    for (int i = 0; i < rank; i++) pixels = dn_dim_mul(pixels, sizes[i]);
    bool is_small = dn_dim_less(pixels, dn_fixed((int64_t)min_cells * DN_CELL * DN_CELL));
    bool is_thin = dn_dim_less(plane[0], dn_fixed(DN_CELL)) || dn_dim_less(plane[1], dn_fixed(DN_CELL));
    return is_small || is_thin ? 2 : 0.5;
}

static const dn_variant VARIANTS[] = {
    {DN_KIND(MAP) | DN_KIND(ROW), &dn_map_method},
    {DN_KIND(MATMUL) | DN_KIND(CONV) | DN_KIND(POOL), &dn_product_method, is_real},
    {DN_KIND(CONV), &dn_winograd_method, suits_winograd, winograd_cost},
    {DN_KIND(CONV) | DN_KIND(POOL), &dn_planar_method, suits_planar, planar_cost},
    {DN_KIND(MATMUL), &dn_wide_gemm_method, is_wide},
    {DN_KIND(MATMUL) | DN_KIND(CONV), &dn_integer_method, is_int8},
    {DN_KIND(MATMUL), &dn_block_method, is_in_blocks},
    {DN_KIND(MATMUL), &dn_transposed_block_method, is_in_transposed_blocks},
#if DN_HAS_BYTE_DOT || DN_HAS_PAIR_DOT
    {DN_KIND(MATMUL), &dn_nibble_method, suits_nibbles, nibble_cost},
#endif
    {DN_KIND(ATTENTION), &dn_attention_method},
    {DN_KIND(LINEAR_ATTENTION), &dn_linear_attention_method},
    {DN_KIND(EXPERTS), &dn_expert_method},
    {DN_KIND(SCAN), &dn_scan_method},
    {DN_KIND(SORT), &dn_sort_method},
    {DN_KIND(SCATTER), &dn_scatter_method},
    {DN_KIND(WEIGHT_GRADIENT), &dn_weight_gradient_method},
    {DN_KIND(WEIGHT_GRADIENT), &dn_winograd_weight_gradient_method, suits_winograd, winograd_cost},
};

const dn_method *dn_choose_method(const dn_kernel *kernel) {
    return dn_choose_variant(VARIANTS, DN_COUNT(VARIANTS), kernel, NULL);
}
