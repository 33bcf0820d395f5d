// The ways in which WebGPU can run a kernel.
#include "gpu/webgpu/variants.h"

#include "plan/memory.h"
#include "plan/variant.h"

enum { MAX_GEMV_ROWS = 4, THREADS = 64 };

typedef struct variant {
    void (*write)(dn_shader *s);
    dn_scratch (*scratch)(const dn_kernel *kernel, const dn_gpu_limits *limits); // NULL if it takes little
} variant;

// It reads a block's weights 128 bits at a time.
static bool has_whole_units(const dn_kernel *kernel, const void *codegen) {
    (void)codegen;
    const dn_quantization *blocks = &kernel->quantization;
    return blocks->format == DN_QUANT_BLOCKS && !blocks->transposed &&
           blocks->block_size * blocks->bits % 128 == 0;
}

// It reads all the weights again for each row, where a GEMM decodes them once for several.
static double gemv_cost(const dn_kernel *kernel, const void *codegen) {
    (void)codegen;
    return (double)dn_product_of(kernel).rows / (MAX_GEMV_ROWS + 0.5);
}

// A side module cannot take the address of one of the core's functions.
static void write_plain(dn_shader *s) {
    dn_write_plain(s);
}

#define PRODUCTS (DN_KIND(MATMUL) | DN_KIND(CONV))

static const dn_variant VARIANTS[] = {
    {DN_KIND(MAP) | DN_KIND(SCAN) | DN_KIND(POOL) | PRODUCTS, &(const variant){write_plain}},
    {DN_KIND(ROW), &(const variant){dn_write_rows}},
    {PRODUCTS, &(const variant){dn_write_tiled_gemm}, dn_suits_tiles, dn_tiled_cost},
    {PRODUCTS, &(const variant){dn_write_matrix_gemm}, dn_suits_matrices, dn_matrix_cost},
    {PRODUCTS, &(const variant){dn_write_byte_gemm}, dn_suits_byte_dots, dn_packed_cost},
    {DN_KIND(MATMUL), &(const variant){dn_write_nibble_gemm, dn_nibble_scratch}, dn_suits_nibble_dots,
     dn_packed_cost},
    {DN_KIND(MATMUL), &(const variant){dn_write_block_gemv}, has_whole_units, gemv_cost},
    {DN_KIND(CONV), &(const variant){dn_write_winograd, dn_winograd_scratch}, dn_suits_gpu_winograd,
     dn_winograd_cost},
    {DN_KIND(ATTENTION), &(const variant){dn_write_attention, dn_attention_scratch}},
    {DN_KIND(LINEAR_ATTENTION), &(const variant){dn_write_linear_attention}},
    {DN_KIND(EXPERTS), &(const variant){dn_write_experts}},
    {DN_KIND(SORT), &(const variant){dn_write_sort, dn_sort_scratch}},
    {DN_KIND(SCATTER), &(const variant){dn_write_scatter, dn_sort_scratch}},
    {DN_KIND(WEIGHT_GRADIENT), &(const variant){dn_write_weight_gradient}},
};

static const variant *choose(const dn_kernel *kernel, const dn_codegen *codegen) {
    return dn_choose_variant(VARIANTS, DN_COUNT(VARIANTS), kernel, codegen);
}

static void write_cheapest(dn_shader *s) {
    choose(s->kernel, s->codegen)->write(s);
}

static dn_scratch scratch_of(const dn_plan *plan, const dn_kernel *kernel, const dn_gpu_limits *limits) {
    const variant *chosen =
        kernel->kind == DN_KERNEL_REPEAT ? NULL : choose(kernel, &(dn_codegen){plan, limits});
    return chosen && chosen->scratch ? chosen->scratch(kernel, limits) : (dn_scratch){0};
}

const dn_webgpu DN_WEBGPU = {write_cheapest, scratch_of};

// ---- What the variants share

dn_shader *dn_next_step(dn_shader *s) {
    *s = dn_shader_begin(s->codegen, s->kernel);
    return s;
}

bool dn_has_spare_binding(const dn_kernel *kernel, const dn_codegen *codegen) {
    dn_target target = {.binding_bytes = codegen->limits->binding_bytes};
    return dn_count_bindings(codegen->plan, &target, kernel) < codegen->limits->binding_count;
}

void dn_print_scratch(dn_shader *s, int buffer, const char *element, const char *getter, const char *setter) {
    int number = dn_declare(s, (dn_binding){buffer}, element, setter);
    if (getter) dn_print(&s->head, "fn %s(i: u32) -> %s { return b%d[i]; }\n", getter, element, number);
    if (setter) dn_print(&s->head, "fn %s(i: u32, value: %s) { b%d[i] = value; }\n", setter, element, number);
}

void dn_end_with_thread_each(dn_shader *s, const char *template, dn_dim items) {
    dn_define(s, "THREADS", THREADS);
    dn_end_run(s, template, dn_dim_div_up(items, dn_fixed(THREADS)), THREADS);
}
