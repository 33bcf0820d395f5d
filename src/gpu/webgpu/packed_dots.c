// Products by dot4I8Packed: of 8-bit integers, and of 4-bit blocks by activations that may be rounded.
#include "gpu/webgpu/variants.h"

enum { UNIT = 32, LINE_BYTES = 48 }; // of rounded activations
enum { ZERO_POINTS = 3 };

#define LINE "struct Line { evens: vec4u, odds: vec4u, scale: f32 }\n"

// Of twelve arrangements on an H200, none was clearly quicker. It gave 88 TOP/s on nibbles.
static const dn_staging STAGING = {.height = 8, .width = 1, .across = 16, .down = 8, .quads = 2};

static void end_gemm(dn_shader *s, const char *lines) {
    dn_end_tiled_gemm(s, STAGING, lines, NULL,
                      dn_count_groups(s->kernel, dn_tile_rows(STAGING), dn_tile_columns(STAGING)));
}

double dn_packed_cost(const dn_kernel *kernel, const void *codegen) {
    dn_product product = dn_product_of(kernel);
    return 0.45 * dn_staged_time(&product, STAGING, dn_limits_of(codegen));
}

static bool has_packed_dots(const dn_kernel *kernel, const void *codegen) {
    return dn_limits_of(codegen)->options & DN_PACKED_DOTS && dn_suits_tiles(kernel, codegen);
}

// ---- Bytes

bool dn_suits_byte_dots(const dn_kernel *kernel, const void *codegen) {
    return kernel->quantization.format == DN_QUANT_INT8 && has_packed_dots(kernel, codegen);
}

void dn_write_byte_gemm(dn_shader *s) {
    const bool *is_signed = s->kernel->has_signed_bytes;
    dn_print_gemm(s);
    dn_print(&s->body,
             "fn input_shift() -> f32 { return %s - %d.0; }\n"
             "fn weight_shifts(batch: u32, column: u32) -> vec4f {\n"
             "return weight_zeros(batch * columns() + column)[0] - %d.0;\n}\n",
             dn_emit_input_zero(s), is_signed[0] ? 0 : 128, is_signed[1] ? 0 : 128);
    end_gemm(s, dn_wgsl_byte_lines);
}

// ---- Nibbles

static int units_of(const dn_kernel *kernel) {
    int size = kernel->quantization.block_size;
    return (int)dn_parts(dn_dim_now(dn_gemm_of(kernel).depth), size) * (size / UNIT);
}

static dn_dim line_count(const dn_kernel *kernel) {
    return dn_dim_times(dn_gemm_of(kernel).rows, units_of(kernel));
}

// Subgroup matrices are as quick, and leave the activations their bits.
bool dn_suits_nibble_dots(const dn_kernel *kernel, const void *codegen) {
    if (dn_suits_matrices(kernel, codegen)) return false;
    const dn_codegen *c = codegen;
    const dn_quantization *q = &kernel->quantization;
    bool has_whole_zeros = kernel->input_count <= ZERO_POINTS ||
                           dn_buffer_of(c->plan, &kernel->inputs[ZERO_POINTS])->type == DN_UINT8;
    return q->may_round_activations && q->bits == 4 && q->block_size >= UNIT && !q->transposed &&
           has_whole_zeros && has_packed_dots(kernel, codegen) && dn_has_spare_binding(kernel, c) &&
           dn_dim_less(line_count(kernel), dn_fixed(c->limits->binding_bytes / LINE_BYTES));
}

dn_scratch dn_nibble_scratch(const dn_kernel *kernel, const dn_gpu_limits *limits) {
    (void)limits;
    return (dn_scratch){dn_dim_now(line_count(kernel)) * LINE_BYTES};
}

static void write_rounding(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    dn_gemm gemm = dn_gemm_of(kernel);
    dn_print_matrix_rows(s);
    dn_print(&s->head, LINE);
    dn_print_scratch(s, DN_SCRATCH_BUFFER, "Line", NULL, "put");
    dn_define(s, "UNITS", units_of(kernel));
    dn_define_size(s, "rows", gemm.rows);
    dn_define_size(s, "depth", gemm.depth);
    s->height = 4, s->width = 2;
    s->step.scratch_bytes = dn_dim_times(line_count(kernel), LINE_BYTES);
    s->step.work = dn_dim_times(line_count(kernel), UNIT * DN_LOAD_WORK);
    dn_end_with_thread_each(s, dn_wgsl_quantize, line_count(kernel));
}

void dn_write_nibble_gemm(dn_shader *s) {
    write_rounding(s);
    dn_print_gemm_ends(dn_next_step(s));
    dn_print_phases(s);
    dn_print_decoding(s, "vec4u", 16);
    dn_print(&s->head, LINE);
    dn_print_scratch(s, DN_SCRATCH_BUFFER, "Line", "quantized", NULL);
    dn_define_size(s, "batches", dn_fixed(1));
    dn_define_size(s, "rows", dn_gemm_of(s->kernel).rows);
    end_gemm(s, dn_wgsl_nibble_lines);
}
