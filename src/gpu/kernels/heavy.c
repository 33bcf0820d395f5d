// Matmuls, convolutions and pools. taps.c reads their first input.
#include "gpu/codegen/shader.h"
#include "gpu/kernels/tiles.h"

enum { WINDOW_THREADS = 128, MIN_ROWS_TO_PACK = 5 };

static bool is_fixed(const dn_view *view) {
    bool fixed = dn_is_fixed(view->offset) && dn_dim_is(view->advance, 0) && dn_shape_is_fixed(&view->shape);
    for (int i = 0; i < view->shape.rank; i++) fixed &= dn_is_fixed(view->strides[i]);
    return fixed;
}

// If the view is of a weight, turns it into one of a copy in which the columns are innermost.
static const dn_packing *pack(dn_shader *s, dn_view *view, const dn_mapping *mapping) {
    const dn_variable ORDER[] = {DN_COLUMN, DN_DEPTH, DN_TAP, DN_BATCH}; // from the inside out
    const dn_buffer *buffer = dn_buffer_of(s->codegen->plan, view);
    if (!dn_may_pack(s->codegen->plan, buffer) || dn_tensor_handle(buffer->tensor) || !is_fixed(view))
        return NULL;
    dn_packing *packing = dn_new(s->codegen->lasting, dn_packing, 1);
    if (!packing) return NULL;
    int axes[DN_MAX_RANK], count = 0;
    for (int v = 0; v < DN_COUNT(ORDER); v++) {
        const dn_space_axes *list = &mapping->of[ORDER[v]];
        for (int i = list->count - 1; i >= 0; i--)
            if (!dn_dim_is(view->strides[list->axes[i]], 0)) axes[count++] = list->axes[i];
    }
    if (!count) return NULL;
    *packing = (dn_packing){count, dn_dim_now(view->offset)};
    view->offset = dn_fixed(0);
    for (int64_t i = 0, stride = 1; i < count; i++) {
        packing->strides[count - 1 - i] = dn_dim_now(view->strides[axes[i]]);
        view->strides[axes[i]] = dn_fixed(stride);
        stride *= packing->sizes[count - 1 - i] = dn_dim_now(view->shape.dims[axes[i]]);
    }
    return packing;
}

dn_dim dn_print_channel_finish(dn_shader *s, dn_dim groups, dn_dim channels) {
    const dn_kernel *kernel = s->kernel;
    dn_view operands[DN_COUNT(s->operands)], output = dn_grouped(&kernel->output, groups, channels);
    for (int i = 0; i < kernel->operands.count; i++)
        operands[i] = dn_grouped(&kernel->operands.items[i], groups, channels);
    dn_mapping mapping = {.of = {[DN_ROW] = {1, {0}}, [DN_BATCH] = {1, {1}}, [DN_COLUMN] = {1, {2}}}};
    for (int axis = 3; axis < output.shape.rank; axis++) dn_add_axis(&mapping, DN_ROW, axis);
    dn_print_finish(s, operands, &output, &mapping, 4);
    return dn_extent(&output.shape, &mapping, DN_ROW);
}

// ---- A matmul or a convolution as a GEMM

// The variables of a matmul's space, but for the columns. Matrices that share their b are one taller matrix.
static dn_mapping map_rows(const dn_kernel *kernel) {
    bool has_one_b = kernel->quantization.format == DN_QUANT_BLOCKS || kernel->kind == DN_KERNEL_EXPERTS;
    dn_mapping mapping = {0};
    int row_axis = kernel->space.rank - 2;
    for (int axis = 0; axis <= row_axis; axis++) {
        bool shares_b = axis == row_axis || has_one_b || dn_dim_is(kernel->inputs[1].strides[axis], 0);
        dn_add_axis(&mapping, shares_b ? DN_ROW : DN_BATCH, axis);
    }
    return mapping;
}

// For weights [groups, M, C, taps...], with the variables of their first three axes.
static dn_mapping map_filters(const dn_view *weights, dn_variable groups, dn_variable filters) {
    dn_mapping mapping = {0};
    dn_add_axis(&mapping, groups, 0);
    dn_add_axis(&mapping, filters, 1);
    dn_add_axis(&mapping, DN_DEPTH, 2);
    for (int axis = 3; axis < weights->shape.rank; axis++) dn_add_axis(&mapping, DN_TAP, axis);
    return mapping;
}

dn_gemm dn_gemm_of(const dn_kernel *kernel) {
    const dn_shape *space = &kernel->space;
    if (kernel->kind == DN_KERNEL_CONV) {
        const dn_dim *sizes = kernel->inputs[1].shape.dims;
        return (dn_gemm){sizes[0], dn_dim_mul(space->dims[0], dn_shape_product(space, 2, space->rank)),
                         sizes[1], sizes[2]};
    }
    dn_mapping mapping = map_rows(kernel);
    int last = space->rank - 1;
    return (dn_gemm){dn_extent(space, &mapping, DN_BATCH), dn_extent(space, &mapping, DN_ROW),
                     space->dims[last], kernel->inputs[0].shape.dims[last]};
}

// ---- Its ends: the first input, and the epilogue

// The output's columns may be cut into heads, and then the operands' are cut alike.
static void print_matrix_finish(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    dn_view operands[DN_COUNT(s->operands)];
    for (int i = 0; i < kernel->operands.count; i++)
        dn_view_reshape(&kernel->operands.items[i], &kernel->output.shape, &operands[i]);
    dn_mapping mapping = map_rows(kernel);
    for (int axis = kernel->space.rank - 1; axis < kernel->output.shape.rank; axis++)
        dn_add_axis(&mapping, DN_COLUMN, axis);
    dn_print_finish(s, operands, &kernel->output, &mapping, 4);
}

void dn_print_matrix_rows(dn_shader *s) {
    const char *start = "0u";
    if (!s->kernel->prologue) {
        dn_mapping mapping = map_rows(s->kernel);
        dn_add_axis(&mapping, DN_DEPTH, s->kernel->space.rank - 1);
        dn_shader_operand a = dn_print_load_a(s, &s->kernel->inputs[0], &mapping, false);
        start = dn_emit_offset(s, &a);
    }
    dn_print(&s->body, "fn locate(batch: u32, row: u32, tap: u32) -> u32 { return %s; }\n", start);
    dn_define(s, "TAPS", 1);
}

void dn_print_gemm_ends(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    dn_gemm gemm = dn_gemm_of(kernel);
    dn_print(&s->head, "alias Sum = %s;\n", dn_sum_type(kernel));
    dn_define_size(s, "depth", gemm.depth);
    dn_print_prologue(s);
    if (kernel->kind != DN_KERNEL_CONV) {
        dn_print_matrix_rows(s);
        print_matrix_finish(s);
        return;
    }
    dn_view x = dn_grouped(&kernel->inputs[0], gemm.batches, gemm.depth);
    dn_print_window(s, &x);
    dn_print_channel_finish(s, gemm.batches, gemm.columns);
}

// ---- Its weights

static dn_mapping map_weights(const dn_kernel *kernel, dn_view *b) {
    if (kernel->kind == DN_KERNEL_CONV) return map_filters(b, DN_BATCH, DN_COLUMN);
    dn_mapping rows = map_rows(kernel), mapping = dn_only(&rows, DN_BATCH);
    int last = kernel->space.rank - 1;
    for (int axis = 0; axis < last - 1; axis++)
        if (dn_dim_is(b->strides[axis], 0)) b->shape.dims[axis] = dn_fixed(1);
    dn_add_axis(&mapping, DN_DEPTH, last - 1);
    dn_add_axis(&mapping, DN_COLUMN, last);
    return mapping;
}

// Prints the rest of a function that reads four weights, and tells whether they lie across the columns, or
// else along the depth.
static bool print_line(dn_shader *s, dn_view b, const dn_gemm *gemm) {
    dn_mapping mapping = map_weights(s->kernel, &b);
    // With few rows, reading along the depth is as good, and spares a second copy of a tied embedding.
    bool suits = dn_is_wide(&b, &mapping, DN_COLUMN) ||
                 (dn_is_wide(&b, &mapping, DN_DEPTH) && dn_dim_bucket(gemm->rows) < MIN_ROWS_TO_PACK);
    const dn_packing *packing = suits ? NULL : pack(s, &b, &mapping);
    bool across =
        dn_is_wide(&b, &mapping, DN_COLUMN) || !dn_dim_is(b.strides[mapping.of[DN_DEPTH].axes[0]], 1);
    dn_shader_operand access = dn_bind(s, &b, &mapping, across ? DN_COLUMN : DN_DEPTH, packing);

    dn_dim lines = across ? gemm->depth : gemm->columns;
    if (!dn_is_fixed(lines) || dn_dim_now(lines) % 4)
        dn_print(&s->body, "if (%s >= %s) { return vec4f(); }\n", across ? "k" : "column",
                 dn_emit_dim(s, lines));
    dn_print_four(s, &access, "0u", across ? "column" : "k", across ? gemm->columns : gemm->depth);
    return across;
}

// Prints a function that gives four rows of four columns of one product's weights. It returns as print_line
// does.
static bool print_weights(dn_shader *s, const char *name, int product, const dn_gemm *gemm) {
    const dn_kernel *kernel = s->kernel;
    bool is_in_blocks = kernel->quantization.format == DN_QUANT_BLOCKS;
    dn_print(&s->body, "fn line%d(batch: u32, tap: u32, k: u32, column: u32) -> vec4f {\n", product);
    bool across = is_in_blocks
                      ? kernel->quantization.transposed
                      : print_line(s, kernel->inputs[1 + product * dn_weight_input_count(kernel)], gemm);
    if (is_in_blocks)
        dn_print(&s->body, "return block_line(%du, %s);\n}\n", product, across ? "column, k" : "k, column");

    dn_print(&s->body, "fn %s(batch: u32, tap: u32, k: u32, column: u32) -> mat4x4f {\nreturn %s(mat4x4f(",
             name, across ? "" : "transpose");
    for (int i = 0; i < 4; i++)
        dn_print(&s->body, "line%d(batch, tap, k + %du, column + %du), ", product, across ? i : 0,
                 across ? 0 : i);
    bool has_zero_points = kernel->quantization.format == DN_QUANT_INT8;
    dn_print(&s->body, "))%s;\n}\n", has_zero_points ? dn_emit(s, " - %s", dn_emit_weight_zeros(s)) : "");
    return across;
}

// Prints `load_b`, and `add_product`, which takes its result.
static bool print_products(dn_shader *s, const dn_gemm *gemm) {
    const dn_kernel *kernel = s->kernel;
    if (kernel->quantization.format == DN_QUANT_BLOCKS) dn_print_block_lines(s);
    bool across = print_weights(s, kernel->has_second_product ? "load_first" : "load_b", 0, gemm);
    if (kernel->has_second_product) {
        print_weights(s, "load_second", 1, gemm);
        dn_print(&s->body,
                 "fn load_b(batch: u32, tap: u32, k: u32, column: u32) -> array<mat4x4f, 2> {\n"
                 "return array(load_first(batch, tap, k, column), load_second(batch, tap, k, column));\n}\n"
                 "fn add_product(sum: Sum, a: vec4f, b: array<mat4x4f, 2>) -> Sum {\n"
                 "return Sum(add_reals(sum[0], a, b[0]), add_reals(sum[1], a, b[1]));\n}\n");
        return across;
    }
    // Four products of bytes are exact as floats, and longer sums of them are kept as integers.
    dn_print(&s->body, "fn add_product(sum: Sum, a: vec4f, b: mat4x4f) -> Sum { return %s; }\n",
             kernel->accumulator_type == DN_INT32 ? "sum + Sum(b * a)" : "add_reals(sum, a, b)");
    return across;
}

bool dn_print_gemm(dn_shader *s) {
    dn_gemm gemm = dn_gemm_of(s->kernel);
    dn_print_gemm_ends(s);
    dn_print_phases(s);
    dn_define_size(s, "batches", gemm.batches);
    dn_define_size(s, "rows", dn_phases_of(s->kernel, gemm.rows).rows);
    return print_products(s, &gemm);
}

bool dn_is_by_channel(const dn_kernel *kernel) {
    if (kernel->kind != DN_KERNEL_CONV) return kernel->kind == DN_KERNEL_POOL;
    const dn_dim *weights = kernel->inputs[1].shape.dims;
    return dn_dim_is(weights[1], 1) && dn_dim_is(weights[2], 1);
}

void dn_print_filters(dn_shader *s) {
    dn_view weights = s->kernel->inputs[1];
    dn_mapping mapping = dn_is_by_channel(s->kernel) ? map_filters(&weights, DN_COLUMN, DN_BATCH)
                                                     : map_filters(&weights, DN_BATCH, DN_COLUMN);
    const dn_packing *packing = pack(s, &weights, &mapping);
    dn_shader_operand access = dn_bind(s, &weights, &mapping, DN_COLUMN, packing);
    dn_print(&s->body, "fn load_filters(tap: u32, k: u32, column: u32) -> vec4f {\n");
    dn_print_four(s, &access, "0u", "column", s->kernel->space.dims[1]);
}

// ---- The plain variants

void dn_write_direct_gemm(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    bool across = dn_print_gemm(s);
    dn_product product = dn_product_of(kernel);
    dn_tiles tiles = dn_choose_tiles(&product, across, s->codegen->limits);
    int threads = tiles.across * tiles.down * tiles.split_k;
    if (tiles.split_k > 1)
        s->shared_bytes += 16 * (1 + kernel->has_second_product) * DN_MIN(tiles.height, 4) * threads;
    dn_define(s, "HEIGHT", s->height = tiles.height);
    dn_define(s, "ACROSS", tiles.across);
    dn_define(s, "DOWN", tiles.down);
    dn_define(s, "SPLIT_K", tiles.split_k);
    dn_define(s, "DEPTH_SPLITS", dn_power_of_two((product.depth + 3) / 4, tiles.split_k));
    dn_define_flag(s, "SPLITS_ADJOIN", !across);
    dn_end_run(s, dn_emit(s, "%s%s", dn_wgsl_matmul, dn_wgsl_direct),
               dn_count_groups(kernel, tiles.down * tiles.height, 4 * tiles.across), threads);
}

void dn_write_window(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    dn_dim channels = kernel->space.dims[1];
    dn_view x = dn_grouped(&kernel->inputs[0], dn_fixed(1), channels);
    dn_print_window(s, &x);
    dn_dim rows = dn_print_channel_finish(s, dn_fixed(1), channels);

    dn_scalar_op op = kernel->kind == DN_KERNEL_POOL ? kernel->op : DN_ADD;
    const char *taken = "result + x";
    if (op == DN_MAX)
        taken = "vec4f(real_max(result.x, x.x), real_max(result.y, x.y), real_max(result.z, x.z), "
                "real_max(result.w, x.w))";
    if (kernel->kind == DN_KERNEL_CONV) {
        dn_print_filters(s);
        taken = "fma(x, load_filters(tap, 0u, column), result)";
    }
    dn_print(&s->body, "fn take_in(result: vec4f, x: vec4f, tap: u32, column: u32) -> vec4f { return %s; }\n",
             taken);
    dn_print(&s->body, "fn identity() -> f32 { return %s; }\n",
             dn_emit_number(s, DN_FLOAT32, dn_identity_of(op, DN_FLOAT32)));
    dn_define_size(s, "rows", rows);
    dn_define(s, "THREADS", WINDOW_THREADS);
    dn_dim threads = dn_dim_mul(rows, dn_dim_div_up(channels, dn_fixed(4)));
    dn_shader_end(s, dn_wgsl_window, dn_dim_div_up(threads, dn_fixed(WINDOW_THREADS)));
}
