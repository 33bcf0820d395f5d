// The gradient of a convolution's weights.
#include "gpu/webgpu/variants.h"

// Prints `load_gradient` and `store`, for partial sums [parts, groups, M, taps, C].
static void print_weight_gradient_ends(dn_shader *s) {
    const dn_view *sums = &s->kernel->output;
    dn_view g = dn_grouped(&s->kernel->inputs[1], sums->shape.dims[1], sums->shape.dims[2]);
    dn_mapping of_g = {.of = {[DN_ROW] = {1, {0}}, [DN_BATCH] = {1, {1}}, [DN_COLUMN] = {1, {2}}}},
               of_sums = {0};
    for (int axis = 3; axis < g.shape.rank; axis++) dn_add_axis(&of_g, DN_ROW, axis);
    dn_shader_operand gradient = dn_bind(s, &g, &of_g, DN_COLUMN, NULL);
    dn_print(&s->body, "fn load_gradient(batch: u32, row: u32, column: u32) -> vec4f {\n");
    dn_print_four(s, &gradient, "0u", "column", g.shape.dims[2]);

    const dn_variable AXES[] = {DN_DEPTH, DN_BATCH, DN_ROW, DN_TAP, DN_COLUMN};
    for (int axis = 0; axis < DN_COUNT(AXES); axis++) dn_add_axis(&of_sums, AXES[axis], axis);
    dn_shader_operand out = dn_bind_output(s, sums, &of_sums, DN_COLUMN);
    dn_print(&s->body, "fn store(k: u32, batch: u32, row: u32, tap: u32, first: u32, four: vec4f) {\n");
    dn_print_store_four(s, &out, "channels");
}

void dn_write_weight_gradient(dn_shader *s) {
    enum { BUSY_THREADS = 1 << 16, MAX_SPLIT_K = 32, PIXELS_A_THREAD = 16, BLOCK = 8 };
    const dn_dim *sizes = s->kernel->output.shape.dims;
    dn_dim groups = sizes[1], filters = sizes[2], channels = sizes[4];
    dn_dim pixels = dn_dim_div(dn_shape_count(&s->kernel->space), s->kernel->space.dims[1]);
    dn_view x = dn_grouped(&s->kernel->inputs[0], groups, channels);
    dn_print_window(s, &x);
    print_weight_gradient_ends(s);

    s->height = dn_dim_now(filters) > 4 ? 2 : 1;
    s->width = dn_dim_now(channels) > 4 ? 2 : 1;
    int down = dn_power_of_two(dn_dim_now(filters) / 8, BLOCK),
        across = dn_power_of_two(dn_dim_now(channels) / 8, BLOCK);
    dn_dim blocks = dn_dim_mul(dn_dim_div_up(filters, dn_fixed(4 * down * s->height)),
                               dn_dim_div_up(channels, dn_fixed(4 * across * s->width)));
    int64_t parts = dn_dim_now(sizes[0]);
    dn_dim tiles = dn_dim_times(dn_dim_mul(dn_dim_mul(blocks, groups), sizes[3]), parts * down * across);
    int split_k = dn_power_of_two(
        DN_MIN(BUSY_THREADS / dn_dim_bucket(tiles), dn_dim_bucket(pixels) / parts / PIXELS_A_THREAD),
        MAX_SPLIT_K);
    int threads = s->codegen->limits->group_threads;
    dn_define(s, "HEIGHT", s->height);
    dn_define(s, "WIDTH", s->width);
    dn_define(s, "ACROSS", across);
    dn_define(s, "DOWN", down);
    dn_define(s, "SPLIT_K", split_k);
    dn_define(s, "PARTS", (int)parts);
    dn_define(s, "THREADS", threads);
    dn_define_size(s, "batches", groups);
    dn_define_size(s, "filters", filters);
    dn_define_size(s, "channels", channels);
    dn_define_size(s, "pixels", pixels);
    dn_shader_end(s, dn_wgsl_weight_gradient, dn_dim_div_up(tiles, dn_fixed(threads / split_k)));
}
