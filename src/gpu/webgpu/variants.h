// What variants.c chooses among. For each, `suits` is as a dn_variant's `supports`, and both that and `cost`
// take a dn_codegen for the device.
#ifndef DN_GPU_WEBGPU_VARIANTS_H
#define DN_GPU_WEBGPU_VARIANTS_H

#include "gpu/kernels/tiles.h"
#include "gpu/submits.h"
#include "gpu/webgpu/webgpu.h"

extern const char dn_wgsl_row[], dn_wgsl_subgroup_row[], dn_wgsl_gemv[], dn_wgsl_staging[], dn_wgsl_tiles[],
    dn_wgsl_tiled_gemm[], dn_wgsl_quads[], dn_wgsl_real_lines[], dn_wgsl_byte_lines[], dn_wgsl_nibble_lines[],
    dn_wgsl_quantize[], dn_wgsl_matrix_gemm[], dn_wgsl_softmax[], dn_wgsl_scores[], dn_wgsl_attention[],
    dn_wgsl_tiled_attention[], dn_wgsl_attention_parts[], dn_wgsl_winograd[], dn_wgsl_winograd_weights[],
    dn_wgsl_winograd_patches[], dn_wgsl_winograd_products[], dn_wgsl_winograd_cells[],
    dn_wgsl_winograd_repair[], dn_wgsl_sort[], dn_wgsl_scatter[], dn_wgsl_sorted_scatter[],
    dn_wgsl_weight_gradient[], dn_wgsl_linear_attention[], dn_wgsl_experts[];

static inline const dn_gpu_limits *dn_limits_of(const void *codegen) {
    return ((const dn_codegen *)codegen)->limits;
}

static inline int64_t dn_parts(int64_t size, int64_t each) {
    return (size + each - 1) / each;
}

// ---- variants.c

// Begins another shader of the same kernel, in the place of one that has ended.
dn_shader *dn_next_step(dn_shader *s);

// For one scratch buffer.
bool dn_has_spare_binding(const dn_kernel *kernel, const dn_codegen *codegen);

// Binds a scratch buffer as an array of `element`, with `getter(i)`, `setter(i, value)` or both.
void dn_print_scratch(dn_shader *s, int buffer, const char *element, const char *getter, const char *setter);

// dn_end_run with a thread for each of so many `items`.
void dn_end_with_thread_each(dn_shader *s, const char *template, dn_dim items);

// ---- tiles.c

// wgsl/staging.wgsl explains the terms.
typedef struct dn_staging {
    int height, width, across, down, quads;
} dn_staging;

static inline int dn_tile_rows(dn_staging t) {
    return t.height * t.down;
}

static inline int dn_tile_columns(dn_staging t) {
    return 4 * t.width * t.across;
}

// The quickest for a product of reals.
dn_staging dn_choose_staging(const dn_product *product, const dn_gpu_limits *limits);

// Over the time of the direct variant.
double dn_staged_time(const dn_product *product, dn_staging t, const dn_gpu_limits *limits);

#define DN_SMALL_STAGING ((dn_staging){.height = 4, .width = 1, .across = 16, .down = 8, .quads = 4})

// Prints staging.wgsl, and then with `lines` that template and tiles.wgsl.
void dn_print_staging(dn_shader *s, dn_staging t, const char *lines);

// Ends a product whose functions have been printed. With `gate`, that template says which tiles are needed.
void dn_end_tiled_gemm(dn_shader *s, dn_staging t, const char *lines, const char *gate, dn_dim groups);

bool dn_suits_tiles(const dn_kernel *kernel, const void *codegen);
double dn_tiled_cost(const dn_kernel *kernel, const void *codegen);
void dn_write_tiled_gemm(dn_shader *s);

bool dn_suits_matrices(const dn_kernel *kernel, const void *codegen);
double dn_matrix_cost(const dn_kernel *kernel, const void *codegen);
void dn_write_matrix_gemm(dn_shader *s);

// ---- packed_dots.c

bool dn_suits_byte_dots(const dn_kernel *kernel, const void *codegen);
bool dn_suits_nibble_dots(const dn_kernel *kernel, const void *codegen);
double dn_packed_cost(const dn_kernel *kernel, const void *codegen);
void dn_write_byte_gemm(dn_shader *s);
void dn_write_nibble_gemm(dn_shader *s);
dn_scratch dn_nibble_scratch(const dn_kernel *kernel, const dn_gpu_limits *limits);

// ---- winograd.c

bool dn_suits_gpu_winograd(const dn_kernel *kernel, const void *codegen);
double dn_winograd_cost(const dn_kernel *kernel, const void *codegen);
void dn_write_winograd(dn_shader *s);
dn_scratch dn_winograd_scratch(const dn_kernel *kernel, const dn_gpu_limits *limits);

// ---- attention.c

void dn_write_attention(dn_shader *s);
dn_scratch dn_attention_scratch(const dn_kernel *kernel, const dn_gpu_limits *limits);

// ---- sort.c

void dn_write_sort(dn_shader *s);
void dn_write_scatter(dn_shader *s);
dn_scratch dn_sort_scratch(const dn_kernel *kernel, const dn_gpu_limits *limits); // for both

// ---- One file each

void dn_write_rows(dn_shader *s);
void dn_write_block_gemv(dn_shader *s);
void dn_write_weight_gradient(dn_shader *s);
void dn_write_linear_attention(dn_shader *s);
void dn_write_experts(dn_shader *s);

#endif
