// Matmuls, convolutions and pools. All read their first input through `locate`, which finds where a row's tap
// starts, and `load_a`, which reads four elements from there.
#include "gpu/shader.h"
#include "gpu/tiles.h"

enum { WINDOW_THREADS = 128, FEWEST_ROWS_TO_PACK = 5 };

// The mapping with one variable left.
static dn_mapping only(const dn_mapping *mapping, dn_variable variable) {
    dn_mapping part = {0};
    part.of[variable] = mapping->of[variable];
    return part;
}

static bool is_fixed(const dn_view *view) {
    bool fixed = dn_is_fixed(view->offset) && dn_dim_is(view->advance, 0) && dn_shape_is_fixed(&view->shape);
    for (int i = 0; i < view->shape.rank; i++) fixed &= dn_is_fixed(view->strides[i]);
    return fixed;
}

// If the view is of a weight, turns it into one of a copy in which the columns are innermost.
static const dn_packing *pack(dn_shader *s, dn_view *view, const dn_mapping *mapping) {
    static const dn_variable ORDER[] = {DN_COLUMN, DN_DEPTH, DN_TAP, DN_BATCH}; // from the inside out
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

// Binds x, whose mapping has DN_DEPTH, and prints `load_a`. The result addresses the other variables.
static dn_access print_load_a(dn_shader *s, const dn_view *x, dn_mapping *mapping, bool may_be_outside) {
    dn_access whole = dn_bind(s, x, mapping, DN_DEPTH, NULL), inner = whole;
    dn_mapping depth = only(mapping, DN_DEPTH);
    inner.mapping = &depth;
    inner.view.offset = inner.view.advance = dn_fixed(0);
    if (s->kernel->settings.coding == DN_AS_BYTES) inner.zero_point = dn_spell_input_zero(s);
    dn_define(s, "OUTSIDE", -1);
    dn_print(&s->body, "fn load_a(start: u32, k: u32) -> vec4f {\n");
    if (may_be_outside) dn_print(&s->body, "if (start == OUTSIDE) { return vec4f(); }\n");
    dn_print_four(s, &inner, "start", "k", dn_extent(&x->shape, mapping, DN_DEPTH));
    mapping->of[DN_DEPTH].count = 0;
    return whole;
}

// Whether a tap may miss the input along one axis of the window.
static bool may_miss(const dn_kernel *kernel, int i) {
    const dn_window *w = &kernel->settings.window;
    dn_dim in = kernel->inputs[0].shape.dims[2 + i], out = kernel->space.dims[2 + i];
    if (w->transposed || w->pad[i] > 0 || !dn_is_fixed(in) || !dn_is_fixed(out)) return true;
    return (dn_dim_now(out) - 1) * w->stride[i] + (int64_t)(w->size[i] - 1) * w->dilation[i] - w->pad[i] >=
           dn_dim_now(in);
}

// Prints `load_a` and `locate` for x [N, groups, C, spatial...]. A row is an image and an output position.
static void print_window(dn_shader *s, const dn_view *x) {
    const dn_kernel *kernel = s->kernel;
    const dn_window *w = &kernel->settings.window;
    dn_mapping mapping = {.of = {[DN_ROW] = {1, {0}}, [DN_BATCH] = {1, {1}}, [DN_DEPTH] = {1, {2}}}};
    bool misses = false;
    for (int i = 0; i < w->rank; i++) misses |= may_miss(kernel, i);
    dn_access a = print_load_a(s, x, &mapping, misses);

    dn_print(&s->body,
             "fn locate(batch: u32, output: u32, tap: u32) -> u32 {\nvar row = output;\nvar at = 0u;\n"
             "var inside = true;\n");
    int taps = 1;
    for (int i = w->rank - 1; i >= 0; taps *= w->size[i--]) {
        const char *size = dn_spell_dim(s, kernel->space.dims[2 + i]);
        dn_print(&s->body, "{\nlet reach = tap / %du %% %du * %du - %uu;\n", taps, w->size[i], w->dilation[i],
                 (unsigned)w->pad[i]);
        if (w->transposed)
            dn_print(
                &s->body,
                "let spot = row %% %s - reach;\nlet position = spot / %du;\ninside &= spot %% %du == 0u;\n",
                size, w->stride[i], w->stride[i]);
        else
            dn_print(&s->body, "let position = row %% %s * %du + reach;\n", size, w->stride[i]);
        if (may_miss(kernel, i))
            dn_print(&s->body, "inside &= position < %s;\n", dn_spell_dim(s, x->shape.dims[3 + i]));
        dn_print(&s->body, "at += position * %s;\nrow /= %s;\n}\n",
                 dn_spell_dim(s, dn_dim_div(x->strides[3 + i], dn_fixed(a.wide ? 4 : 1))), size);
    }
    dn_print(&s->body, "return select(OUTSIDE, at + %s, inside);\n}\n", dn_spell_offset(s, &a));
    dn_define(s, "TAPS", taps);
}

// [N, groups * C, ...] as [N, groups, C, ...].
static dn_view grouped(const dn_view *view, dn_dim groups, dn_dim channels) {
    dn_view result = *view;
    for (int i = result.shape.rank++; i > 1; i--) {
        result.shape.dims[i] = view->shape.dims[i - 1];
        result.strides[i] = view->strides[i - 1];
    }
    result.shape.dims[1] = groups;
    result.shape.dims[2] = channels;
    result.strides[1] = dn_dim_is(groups, 1) ? dn_fixed(0) : dn_dim_mul(channels, view->strides[1]);
    return result;
}

// Prints `finish` for a space [N, groups * M, spatial...], and returns the count of rows.
static dn_dim print_channel_finish(dn_shader *s, dn_dim groups, dn_dim channels) {
    const dn_kernel *kernel = s->kernel;
    dn_view operands[DN_COUNT(s->operands)], output = grouped(&kernel->output, groups, channels);
    for (int i = 0; i < kernel->operands.count; i++)
        operands[i] = grouped(&kernel->operands.items[i], groups, channels);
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
    dn_coding coding = (dn_coding)s->kernel->settings.coding;
    if (coding == DN_IN_BLOCKS && dn_end_thin_block_product(s, rows, columns)) return;
    if (coding == DN_IN_BLOCKS) dn_print_block_lines(s);
    bool across = coding != DN_IN_BLOCKS && print_lines(s, b, mapping, rows);
    dn_print(&s->body,
             "fn load_b(batch: u32, tap: u32, k: u32, column: u32) -> mat4x4f {\nreturn %s(mat4x4f(",
             across ? "" : "transpose");
    for (int i = 0; i < 4; i++)
        dn_print(&s->body, "line_of_b(batch, tap, k + %du, column + %du), ", across ? i : 0, across ? 0 : i);
    dn_print(&s->body, "))%s;\n}\n",
             coding == DN_AS_BYTES ? dn_spell(s, " - %s", dn_spell_weight_zeros(s)) : "");
    dn_print(&s->head, "alias Sum = %s;\nconst EXACT = %s;\n", dn_sum_type(s->kernel),
             coding == DN_AS_BYTES ? "true" : "false");

    dn_phases phases = dn_print_phases(s, rows);
    rows = phases.rows;
    dn_product product = {dn_dim_now(batches) * phases.count,
                          dn_likely(rows),
                          dn_likely(columns),
                          dn_likely(depth),
                          phases.taps,
                          across};
    dn_tiles tiles = dn_choose_tiles(&product, s->shop->limits->busy_threads);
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
    if (kernel->settings.coding == DN_IN_BLOCKS) // only its shape is of use
        b = (dn_view){.shape = dn_shape_with(kernel->space, last - 1, kernel->inputs[0].shape.dims[last])};
    // Matrices that share their b are one taller matrix.
    dn_mapping out = {0};
    for (int axis = 0; axis < last - 1; axis++) {
        bool shared = dn_dim_is(b.strides[axis], 0);
        dn_add_axis(&out, shared ? DN_ROW : DN_BATCH, axis);
        if (shared) b.shape.dims[axis] = dn_fixed(1);
    }
    dn_add_axis(&out, DN_ROW, last - 1);
    dn_mapping of_a = out, of_b = only(&out, DN_BATCH);
    dn_add_axis(&out, DN_COLUMN, last);
    dn_add_axis(&of_a, DN_DEPTH, last);
    dn_add_axis(&of_b, DN_DEPTH, last - 1);
    dn_add_axis(&of_b, DN_COLUMN, last);

    dn_access a = print_load_a(s, &kernel->inputs[0], &of_a, false);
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
    dn_view x = grouped(&s->kernel->inputs[0], sizes[0], sizes[2]);
    print_window(s, &x);
    dn_mapping mapping = map_weights(weights, DN_BATCH, DN_COLUMN);
    end_product(s, *weights, &mapping, sizes[0], print_channel_finish(s, sizes[0], sizes[1]));
}

void dn_write_window(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    dn_dim channels = kernel->space.dims[1];
    dn_view x = grouped(&kernel->inputs[0], dn_fixed(1), channels);
    print_window(s, &x);
    dn_dim rows = print_channel_finish(s, dn_fixed(1), channels);

    dn_scalar_op op = kernel->kind == DN_KERNEL_POOL ? kernel->settings.op : DN_ADD;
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

// Prints `load_gradient` and `store`, for partial sums [parts, groups, M, taps, C].
static void print_correlation_ends(dn_shader *s) {
    const dn_view *sums = &s->kernel->output;
    dn_view g = grouped(&s->kernel->inputs[1], sums->shape.dims[1], sums->shape.dims[2]);
    dn_mapping of_g = {.of = {[DN_ROW] = {1, {0}}, [DN_BATCH] = {1, {1}}, [DN_COLUMN] = {1, {2}}}},
               of_sums = {0};
    for (int axis = 3; axis < g.shape.rank; axis++) dn_add_axis(&of_g, DN_ROW, axis);
    dn_access gradient = dn_bind(s, &g, &of_g, DN_COLUMN, NULL);
    dn_print(&s->body, "fn load_gradient(batch: u32, row: u32, column: u32) -> vec4f {\n");
    dn_print_four(s, &gradient, "0u", "column", g.shape.dims[2]);

    static const dn_variable AXES[] = {DN_DEPTH, DN_BATCH, DN_ROW, DN_TAP, DN_COLUMN};
    for (int axis = 0; axis < DN_COUNT(AXES); axis++) dn_add_axis(&of_sums, AXES[axis], axis);
    dn_access out = dn_bind_output(s, sums, &of_sums, DN_COLUMN);
    dn_print(&s->body,
             "fn store(k: u32, batch: u32, row: u32, tap: u32, first: u32, sum: vec4f) {\n"
             "for (var column = first; column < min(first + %du, channels()); column++) { %s }\n}\n",
             out.wide ? 1 : 4, dn_spell_store(s, &out, out.wide ? "sum" : "sum[column - first]"));
}

void dn_write_correlation(dn_shader *s) {
    enum { BUSY_THREADS = 1 << 16, MOST_SLICES = 32, PIXELS_A_THREAD = 16, BLOCK = 8 };
    const dn_dim *sizes = s->kernel->output.shape.dims;
    dn_dim groups = sizes[1], filters = sizes[2], channels = sizes[4];
    dn_dim pixels = dn_dim_div(dn_shape_count(&s->kernel->space), s->kernel->space.dims[1]);
    dn_view x = grouped(&s->kernel->inputs[0], groups, channels);
    print_window(s, &x);
    print_correlation_ends(s);

    s->height = dn_dim_now(filters) > 4 ? 2 : 1;
    s->width = dn_dim_now(channels) > 4 ? 2 : 1;
    int down = dn_power_of_two(dn_dim_now(filters) / 8, BLOCK),
        across = dn_power_of_two(dn_dim_now(channels) / 8, BLOCK);
    dn_dim blocks = dn_dim_mul(dn_dim_div_up(filters, dn_fixed(4 * down * s->height)),
                               dn_dim_div_up(channels, dn_fixed(4 * across * s->width)));
    int64_t parts = dn_dim_now(sizes[0]);
    dn_dim tiles = dn_dim_times(dn_dim_mul(dn_dim_mul(blocks, groups), sizes[3]), parts * down * across);
    int slices = dn_power_of_two(
        DN_LEAST(BUSY_THREADS / dn_dim_now(tiles), dn_dim_now(pixels) / parts / PIXELS_A_THREAD),
        MOST_SLICES);
    dn_define(s, "HEIGHT", s->height);
    dn_define(s, "WIDTH", s->width);
    dn_define(s, "ACROSS", across);
    dn_define(s, "DOWN", down);
    dn_define(s, "SLICES", slices);
    dn_define(s, "PARTS", (int)parts);
    dn_define(s, "THREADS", DN_MOST_THREADS);
    dn_define_size(s, "batches", groups);
    dn_define_size(s, "filters", filters);
    dn_define_size(s, "channels", channels);
    dn_define_size(s, "pixels", pixels);
    dn_shader_end(s, dn_wgsl_correlation, dn_dim_div_up(tiles, dn_fixed(DN_MOST_THREADS / slices)));
}
