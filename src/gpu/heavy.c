// Matmuls, convolutions and pools. taps.c reads their first input.
#include "gpu/shader.h"
#include "gpu/tiles.h"

enum { WINDOW_THREADS = 128, FEWEST_ROWS_TO_PACK = 5 };

static bool is_fixed(const dn_view *view) {
    bool fixed = dn_is_fixed(view->offset) && dn_dim_is(view->advance, 0) && dn_shape_is_fixed(&view->shape);
    for (int i = 0; i < view->shape.rank; i++) fixed &= dn_is_fixed(view->strides[i]);
    return fixed;
}

// If the view is of a weight, turns it into one of a copy in which the columns are innermost.
const dn_packing *pack(dn_shader *s, dn_view *view, const dn_mapping *mapping) {
    const dn_variable ORDER[] = {DN_COLUMN, DN_DEPTH, DN_TAP, DN_BATCH}; // from the inside out
    const dn_buffer *buffer = dn_buffer_of(s->shop->plan, view);
    if (buffer->kind != DN_BUFFER_CONSTANT || buffer->tensor->ticket || !is_fixed(view)) return NULL;
    dn_packing *packing = dn_new(s->shop->lasting, dn_packing, 1);
    if (!packing) return NULL;
    int axes[DN_MAX_RANK], count = 0;
    for (int v = 0; v < DN_COUNT(ORDER); v++) {
        const dn_axis_list *list = &mapping->of[ORDER[v]];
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

// Prints `finish` for a space [N, groups * M, spatial...], and returns the count of rows.
static dn_dim print_channel_finish(dn_shader *s, dn_dim groups, dn_dim channels) {
    const dn_kernel *kernel = s->kernel;
    dn_view operands[DN_COUNT(s->operands)], output = dn_grouped(&kernel->output, groups, channels);
    for (int i = 0; i < kernel->operands.count; i++)
        operands[i] = dn_grouped(&kernel->operands.items[i], groups, channels);
    dn_mapping mapping = {.of = {[DN_ROW] = {1, {0}}, [DN_BATCH] = {1, {1}}, [DN_COLUMN] = {1, {2}}}};
    for (int axis = 3; axis < output.shape.rank; axis++) dn_add_axis(&mapping, DN_ROW, axis);
    dn_print_finish(s, operands, &output, &mapping, 4);
    return dn_extent(&output.shape, &mapping, DN_ROW);
}

// Prints `line_of_b`, and tells whether its four elements lie across the columns, or else along the depth.
static bool print_lines(dn_shader *s, dn_view b, const dn_mapping *mapping, dn_dim rows) {
    dn_dim columns = dn_extent(&b.shape, mapping, DN_COLUMN), depth = dn_extent(&b.shape, mapping, DN_DEPTH);
    // With few rows, reading along the depth is as good, and spares a second copy of a tied embedding.
    bool suits = dn_is_wide(&b, mapping, DN_COLUMN) ||
                 (dn_is_wide(&b, mapping, DN_DEPTH) && dn_dim_now(rows) < FEWEST_ROWS_TO_PACK);
    const dn_packing *packing = suits ? NULL : pack(s, &b, mapping);
    bool across =
        dn_is_wide(&b, mapping, DN_COLUMN) || !dn_dim_is(b.strides[mapping->of[DN_DEPTH].axes[0]], 1);
    dn_access access = dn_bind(s, &b, mapping, across ? DN_COLUMN : DN_DEPTH, packing);

    dn_print(&s->body, "fn line_of_b(batch: u32, tap: u32, k: u32, column: u32) -> vec4f {\n");
    dn_dim lines = across ? depth : columns;
    if (!dn_is_fixed(lines) || dn_dim_now(lines) % 4)
        dn_print(&s->body, "if (%s >= %s) { return vec4f(); }\n", across ? "k" : "column",
                 dn_spell_dim(s, lines));
    dn_print_four(s, &access, "0u", across ? "column" : "k", across ? columns : depth);
    return across;
}

// Prints `load_b`, which gives four rows of four columns, and ends the shader.
static void end_product(dn_shader *s, dn_view b, const dn_mapping *mapping, dn_dim batches, dn_dim rows) {
    dn_dim columns = dn_extent(&b.shape, mapping, DN_COLUMN), depth = dn_extent(&b.shape, mapping, DN_DEPTH);
    enum dn_quant_format format = s->kernel->quantization.format;
    if (format == DN_QUANT_BLOCKS && dn_end_thin_block_product(s, rows, columns)) return;
    if (format == DN_QUANT_BLOCKS) dn_print_block_lines(s);
    bool across = format != DN_QUANT_BLOCKS && print_lines(s, b, mapping, rows);
    dn_print(&s->body,
             "fn load_b(batch: u32, tap: u32, k: u32, column: u32) -> mat4x4f {\nreturn %s(mat4x4f(",
             across ? "" : "transpose");
    for (int i = 0; i < 4; i++)
        dn_print(&s->body, "line_of_b(batch, tap, k + %du, column + %du), ", across ? i : 0, across ? 0 : i);
    dn_print(&s->body, "))%s;\n}\n",
             format == DN_QUANT_INT8 ? dn_spell(s, " - %s", dn_spell_weight_zeros(s)) : "");
    dn_print(&s->head, "alias Sum = %s;\nconst EXACT = %s;\n", dn_sum_type(s->kernel),
             format == DN_QUANT_INT8 ? "true" : "false");

    dn_phases phases = dn_print_phases(s, rows);
    rows = phases.rows;
    dn_product product = {dn_dim_now(batches) * phases.count,
                          dn_likely(rows),
                          dn_likely(columns),
                          dn_likely(depth),
                          phases.taps,
                          across};
    dn_tiles tiles = dn_choose_tiles(&product, s->shop->limits);
    dn_define(s, "HEIGHT", s->height = tiles.height);
    dn_define(s, "ACROSS", tiles.across);
    dn_define(s, "DOWN", tiles.down);
    dn_define(s, "SLICES", tiles.slices);
    dn_define(s, "DEPTH_SLICES", dn_power_of_two((product.depth + 3) / 4, tiles.slices));
    dn_print(&s->head, "const SLICES_ADJOIN = %s;\n", across ? "false" : "true");
    dn_define_size(s, "batches", batches);
    dn_define_size(s, "rows", rows);
    dn_define_size(s, "depth", depth);
    dn_dim grid = dn_dim_mul(dn_dim_div_up(rows, dn_fixed(tiles.down * tiles.height)),
                             dn_dim_div_up(columns, dn_fixed(4 * tiles.across)));
    const char *skeleton =
        dn_spell(s, "%s%s", dn_wgsl_matmul, tiles.staged ? dn_wgsl_staged : dn_wgsl_direct);
    dn_shader_end(s, skeleton, dn_dim_mul(batches, dn_dim_times(grid, phases.count)));
}

// The output's columns may be cut into heads, and then the operands' are cut alike.
static void print_matrix_finish(dn_shader *s, dn_mapping mapping) {
    const dn_kernel *kernel = s->kernel;
    dn_view operands[DN_COUNT(s->operands)];
    for (int i = 0; i < kernel->operands.count; i++)
        dn_view_reshape(&kernel->operands.items[i], &kernel->output.shape, &operands[i]);
    if (kernel->output.shape.rank > kernel->space.rank) dn_add_axis(&mapping, DN_COLUMN, kernel->space.rank);
    dn_print_finish(s, operands, &kernel->output, &mapping, 4);
}

void dn_write_matmul(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    dn_view b = kernel->inputs[1];
    int last = kernel->space.rank - 1;
    if (kernel->quantization.format == DN_QUANT_BLOCKS) // only its shape is of use
        b = (dn_view){.shape = dn_shape_with(kernel->space, last - 1, kernel->inputs[0].shape.dims[last])};
    // Matrices that share their b are one taller matrix.
    dn_mapping out = {0};
    for (int axis = 0; axis < last - 1; axis++) {
        bool shared = dn_dim_is(b.strides[axis], 0);
        dn_add_axis(&out, shared ? DN_ROW : DN_BATCH, axis);
        if (shared) b.shape.dims[axis] = dn_fixed(1);
    }
    dn_add_axis(&out, DN_ROW, last - 1);
    dn_mapping of_a = out, of_b = dn_only(&out, DN_BATCH);
    dn_add_axis(&out, DN_COLUMN, last);
    dn_add_axis(&of_a, DN_DEPTH, last);
    dn_add_axis(&of_b, DN_DEPTH, last - 1);
    dn_add_axis(&of_b, DN_COLUMN, last);

    dn_access a = dn_print_load_a(s, &kernel->inputs[0], &of_a, false);
    dn_print(&s->body, "fn locate(batch: u32, row: u32, tap: u32) -> u32 { return %s; }\n",
             dn_spell_offset(s, &a));
    dn_define(s, "TAPS", 1);
    print_matrix_finish(s, out);
    end_product(s, b, &of_b, dn_extent(&kernel->space, &out, DN_BATCH),
                dn_extent(&kernel->space, &out, DN_ROW));
}

// For weights [groups, M, C, taps...], with the variables of their first three axes.
static dn_mapping map_weights(const dn_view *weights, dn_variable groups, dn_variable filters) {
    dn_mapping mapping = {0};
    dn_add_axis(&mapping, groups, 0);
    dn_add_axis(&mapping, filters, 1);
    dn_add_axis(&mapping, DN_DEPTH, 2);
    for (int axis = 3; axis < weights->shape.rank; axis++) dn_add_axis(&mapping, DN_TAP, axis);
    return mapping;
}

void dn_write_convolution(dn_shader *s) {
    const dn_view *weights = &s->kernel->inputs[1];
    const dn_dim *sizes = weights->shape.dims;
    dn_view x = dn_grouped(&s->kernel->inputs[0], sizes[0], sizes[2]);
    dn_print_window(s, &x);
    dn_mapping mapping = map_weights(weights, DN_BATCH, DN_COLUMN);
    end_product(s, *weights, &mapping, sizes[0], print_channel_finish(s, sizes[0], sizes[1]));
}

void dn_write_window(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    dn_dim channels = kernel->space.dims[1];
    dn_view x = dn_grouped(&kernel->inputs[0], dn_fixed(1), channels);
    dn_print_window(s, &x);
    dn_dim rows = print_channel_finish(s, dn_fixed(1), channels);

    dn_scalar_op op = kernel->kind == DN_KERNEL_POOL ? kernel->op : DN_ADD;
    const char *taken = "result + x";
    if (op == DN_MAX)
        taken = "vec4f(real_max(result.x, x.x), real_max(result.y, x.y), real_max(result.z, x.z), "
                "real_max(result.w, x.w))";
    if (kernel->kind == DN_KERNEL_CONV) {
        dn_view weights = kernel->inputs[1];
        dn_mapping mapping = map_weights(&weights, DN_COLUMN, DN_BATCH);
        const dn_packing *packing = pack(s, &weights, &mapping);
        dn_access access = dn_bind(s, &weights, &mapping, DN_COLUMN, packing);
        dn_print(&s->body, "fn load_b(tap: u32, column: u32) -> vec4f {\n");
        dn_print_four(s, &access, "0u", "column", channels);
        taken = "fma(x, load_b(tap, column), result)";
    }
    dn_print(&s->body, "fn take_in(result: vec4f, x: vec4f, tap: u32, column: u32) -> vec4f { return %s; }\n",
             taken);
    dn_print(&s->body, "fn identity() -> f32 { return %s; }\n",
             dn_spell_number(s, DN_FLOAT32, dn_identity_of(op, DN_FLOAT32)));
    dn_define_size(s, "rows", rows);
    dn_define(s, "THREADS", WINDOW_THREADS);
    dn_dim threads = dn_dim_mul(rows, dn_dim_div_up(channels, dn_fixed(4)));
    dn_shader_end(s, dn_wgsl_window, dn_dim_div_up(threads, dn_fixed(WINDOW_THREADS)));
}
