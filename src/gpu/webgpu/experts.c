// The product of a mixture of experts. Rows that come one by one go through the GEMV instead.
#include "gpu/webgpu/variants.h"

enum { MAX_PARTS = 64 };

static void print_row_number(dn_shader *s, const char *name, int operand) {
    const dn_mapping rows = {.of[DN_ROW] = {2, {0, 1}}};
    dn_shader_operand access = dn_bind(s, &s->kernel->operands.items[operand], &rows, DN_NARROW, NULL);
    dn_print(&s->body, "fn %s(row: u32) -> u32 { return u32(%s); }\n", name, dn_emit_read(s, &access));
}

// Prints `weight_line`, which gives four weights along the depth of a column among those of all the experts.
static void print_weight_line(dn_shader *s, const dn_gemm *gemm) {
    const dn_kernel *kernel = s->kernel;
    bool is_in_blocks = kernel->quantization.format == DN_QUANT_BLOCKS;
    if (is_in_blocks) dn_print_block_lines(s);
    dn_print(&s->body, "fn weight_line(k: u32, column: u32) -> vec4f {\n");
    if (is_in_blocks) {
        dn_print(&s->body, "return decoded_line(0u, k, column);\n}\n");
        return;
    }
    const dn_mapping mapping = {.of = {[DN_COLUMN] = {1, {0}}, [DN_DEPTH] = {1, {1}}}};
    dn_shape shape = DN_SHAPE(dn_dim_times(gemm->columns, kernel->expert_count), gemm->depth);
    dn_view weights = dn_view_dense(kernel->inputs[1].buffer, &shape, dn_row_major());
    dn_shader_operand access = dn_bind(s, &weights, &mapping, DN_DEPTH, NULL);
    dn_print_four(s, &access, "0u", "k", gemm->depth);
}

// There are parts for twice an even share of the rows, so a favourite expert does not hold up the rest.
static void write_sorted(dn_shader *s) {
    dn_gemm gemm = dn_gemm_of(s->kernel);
    int experts = s->kernel->expert_count;
    int64_t share = dn_parts(dn_dim_bucket(gemm.rows), experts);
    dn_staging t = dn_choose_staging(
        &(dn_product){experts, share, dn_dim_bucket(gemm.columns), dn_dim_bucket(gemm.depth), 1},
        s->codegen->limits);
    int parts = dn_power_of_two(2 * share / dn_tile_rows(t), MAX_PARTS);
    dn_print_gemm_ends(s);
    print_row_number(s, "row_in_order", DN_ORDER_OPERAND);
    print_weight_line(s, &gemm);
    dn_define(s, "PARTS", parts);
    dn_define_size(s, "rows", gemm.rows);
    dn_print_staging(s, t, dn_wgsl_real_lines);
    dn_dim bands = dn_dim_div_up(gemm.columns, dn_fixed(dn_tile_columns(t)));
    dn_end_run(s, dn_wgsl_experts, dn_dim_times(bands, (int64_t)experts * parts), t.across * t.down);
}

void dn_write_experts(dn_shader *s) {
    print_row_number(s, "expert_of", DN_CHOICE_OPERAND);
    (dn_has_sorted_rows(s->kernel) ? write_sorted : dn_write_block_gemv)(s);
}
