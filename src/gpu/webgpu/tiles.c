// Products that go through workgroup memory: by registers, and by subgroup matrices.
#include "gpu/webgpu/variants.h"

// ---- Choosing
//
// On an H200, over products and convolutions of 0.3 to 40 billion multiply-adds, four by four a thread is the
// quickest arrangement, since more threads hide more waiting. Eight by eight is for the devices on which it
// measures better.

static int64_t count_tiles(const dn_product *p, int side) {
    return p->batches * dn_parts(p->rows, side) * dn_parts(p->columns, side);
}

dn_staging dn_choose_staging(const dn_product *p, const dn_gpu_limits *limits) {
    dn_staging t = DN_SMALL_STAGING;
    bool has_work_for_large =
        p->columns >= 128 && p->rows >= 64 && count_tiles(p, 8) >= limits->busy_threads / 2;
    bool has_work_for_tall = p->rows >= 256 && count_tiles(p, 4) >= limits->busy_threads;
    if (p->columns <= 32)
        t.across = 8, t.down = 16;
    else if (limits->options & DN_LARGE_TILES && has_work_for_large)
        t.height = 8, t.width = 2;
    else if (has_work_for_tall)
        t.down = limits->group_threads / t.across;
    return t;
}

// At its best it takes three quarters of the direct variant's time. It is held back by whichever is worst:
// lanes that fall outside the matrix, cores left idle, or a depth too short to repay filling its pipeline.
double dn_staged_time(const dn_product *p, dn_staging t, const dn_gpu_limits *limits) {
    enum { PIPELINE_DEPTH = 84 };
    double padded = (double)(dn_parts(p->rows, dn_tile_rows(t)) * dn_tile_rows(t)) *
                    (double)(dn_parts(p->columns, dn_tile_columns(t)) * dn_tile_columns(t));
    double waste = padded / ((double)p->rows * (double)p->columns);
    double idleness = 0.4 * limits->busy_threads / (double)count_tiles(p, 4);
    double filling = PIPELINE_DEPTH / ((double)p->depth * (double)p->taps);
    return 0.75 * DN_MAX(waste, DN_MAX(idleness, filling));
}

bool dn_suits_tiles(const dn_kernel *kernel, const void *codegen) {
    (void)codegen;
    return !dn_is_by_channel(kernel) && !kernel->has_second_product && !kernel->prologue &&
           dn_product_of(kernel).rows > 1;
}

double dn_tiled_cost(const dn_kernel *kernel, const void *codegen) {
    dn_product product = dn_product_of(kernel);
    const dn_gpu_limits *limits = dn_limits_of(codegen);
    return dn_staged_time(&product, dn_choose_staging(&product, limits), limits);
}

// ---- By registers

void dn_print_staging(dn_shader *s, dn_staging t, const char *lines) {
    dn_define(s, "HEIGHT", s->height = t.height);
    dn_define(s, "WIDTH", s->width = t.width);
    dn_define(s, "ACROSS", t.across);
    dn_define(s, "DOWN", t.down);
    dn_define(s, "QUADS", t.quads);
    dn_print_template(s, dn_wgsl_staging);
    if (!lines) return;
    assert(t.height * t.quads % t.across == 0 && t.quads * t.width <= t.down);
    s->count = t.height * t.quads / t.across;
    dn_print_template(s, lines);
    dn_print_template(s, dn_wgsl_tiles);
    if (lines != dn_wgsl_nibble_lines) dn_print_template(s, dn_wgsl_quads);
}

void dn_end_tiled_gemm(dn_shader *s, dn_staging t, const char *lines, const char *gate, dn_dim groups) {
    dn_print_staging(s, t, lines);
    dn_print_template(s, gate ? gate : "fn is_needed(top: u32, thread: u32) -> bool { return true; }\n");
    dn_print_template(s, dn_wgsl_matmul);
    dn_end_run(s, dn_wgsl_tiled_gemm, groups, t.across * t.down);
}

void dn_write_tiled_gemm(dn_shader *s) {
    dn_product product = dn_product_of(s->kernel);
    dn_staging t = dn_choose_staging(&product, s->codegen->limits);
    dn_print_gemm(s);
    dn_end_tiled_gemm(s, t, dn_wgsl_real_lines, NULL,
                      dn_count_groups(s->kernel, dn_tile_rows(t), dn_tile_columns(t)));
}

// ---- By subgroup matrices

enum { MATRIX_TILE = 128 };

// Both factors must be halves as they lie. Blocks are rounded to halves, as their scales are.
bool dn_suits_matrices(const dn_kernel *kernel, const void *codegen) {
    const dn_codegen *c = codegen;
    bool is_in_blocks = kernel->quantization.format == DN_QUANT_BLOCKS;
    return c->limits->options & DN_SUBGROUP_MATRICES && dn_suits_tiles(kernel, codegen) &&
           kernel->element_type == DN_FLOAT16 && (!is_in_blocks || kernel->allows_shortcuts) &&
           dn_buffer_of(c->plan, &kernel->inputs[1 + is_in_blocks])->type == DN_FLOAT16;
}

// The factor fits an H200. Its large tiles leave cores idle sooner.
double dn_matrix_cost(const dn_kernel *kernel, const void *codegen) {
    static const dn_staging SHAPE = {.height = 8, .width = 2, .across = 16, .down = 16};
    dn_product product = dn_product_of(kernel);
    dn_gpu_limits busier = *dn_limits_of(codegen);
    busier.busy_threads *= 4;
    return 0.35 * dn_staged_time(&product, SHAPE, &busier);
}

void dn_write_matrix_gemm(dn_shader *s) {
    s->step.options |= DN_SUBGROUPS | DN_HALVES | DN_SUBGROUP_MATRICES;
    dn_print_gemm(s);
    s->height = 2, s->width = s->count = 4;
    dn_print_template(s, dn_wgsl_matmul);
    dn_print_template(s, dn_wgsl_quads);
    dn_shader_end(s, dn_wgsl_matrix_gemm, dn_count_groups(s->kernel, MATRIX_TILE, MATRIX_TILE));
}
