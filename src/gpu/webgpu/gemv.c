// A few rows by weights that are quantised in blocks.
#include "gpu/webgpu/variants.h"

enum { MIN_SPLIT_K = 32, THREADS = 128, MAX_STAGED_BYTES = 10 << 10 };

// A warp's worth read whole lines of the weights. More fill the GPU where the columns are few.
static int choose_split_k(const dn_shader *s, const dn_gemm *gemm, int units) {
    int64_t tiles = dn_dim_bucket(gemm->rows) * dn_parts(dn_dim_bucket(gemm->columns), 4);
    int most = dn_power_of_two(DN_MAX(s->codegen->limits->busy_threads / tiles, MIN_SPLIT_K), THREADS);
    return (int)dn_parts(units, dn_parts(units, most));
}

void dn_write_block_gemv(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    dn_gemm gemm = dn_gemm_of(kernel);
    dn_print_gemm_ends(s);
    int units = dn_print_decoding(s, "vec4u", 16), split_k = choose_split_k(s, &gemm, units);
    int across = THREADS / split_k, products = 1 + kernel->has_second_product;
    s->height = 32 / kernel->quantization.bits;
    s->width = 4;
    s->shared_bytes += 16 * (products * THREADS + s->height);
    dn_define_flag(s, "IS_STAGED",
                   kernel->prologue && !s->siblings && 16 * s->height * (units | 1) <= MAX_STAGED_BYTES);
    dn_define(s, "SPLIT_K", split_k);
    dn_define(s, "ACROSS", across);
    s->count = products;
    dn_define_size(s, "rows", gemm.rows);
    dn_print(&s->body, "fn first_column(row: u32) -> u32 { return %s; }\n",
             kernel->kind == DN_KERNEL_EXPERTS ? "expert_of(row) * columns()" : "0u");
    dn_print(&s->body, "fn as_sum(product: u32, four: vec4f) -> Sum { return %s; }\n",
             products > 1 ? "Sum(select(four, vec4f(), product == 1u), select(vec4f(), four, product == 1u))"
                          : "four");
    dn_end_run(s, dn_wgsl_gemv, dn_dim_mul(gemm.rows, dn_dim_div_up(gemm.columns, dn_fixed(4 * across))),
               across * split_k);
}
