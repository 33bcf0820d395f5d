// 3x3 convolutions by Winograd's F(4x4, 3x3), which takes a quarter of the products. One step transforms the
// weights. Each band of cells then has three: the patches' transform, 36 GEMMs, and the transform back. A
// last step sums directly the tiles that hold an unsafe cell, so at worst it all costs one direct convolution
// more. wgsl/winograd.wgsl has the layout.
#include "gpu/webgpu/variants.h"

enum { POINTS = 36, CELL = 4, VECTOR_BYTES = 16, THREADS = 64 };
enum { MIN_CHANNELS = 16, BAND_BYTES_A_THREAD = 1024, MAX_BANDS = 64 };

typedef struct shape {
    int channels, filters;
    dn_dim cells, band_cells;
    int bands;
} shape;

static int64_t weight_vectors(const shape *w) {
    return POINTS * (int64_t)w->channels * w->filters / 4 + w->channels;
}

static shape shape_of(const dn_kernel *kernel, const dn_gpu_limits *limits) {
    const dn_dim *space = kernel->space.dims;
    shape w = {(int)dn_dim_now(dn_gemm_of(kernel).depth), (int)dn_dim_now(space[1]),
               dn_dim_mul(space[0], dn_dim_mul(dn_dim_div_up(space[2], dn_fixed(CELL)),
                                               dn_dim_div_up(space[3], dn_fixed(CELL))))};
    int64_t band_bytes =
        DN_MIN(limits->binding_bytes / 4, (int64_t)DN_MAX(limits->busy_threads, 64) * BAND_BYTES_A_THREAD);
    int64_t cell_bytes = POINTS * INT64_C(4) * DN_MAX(w.channels, w.filters);
    w.bands = (int)DN_MIN(dn_parts(dn_dim_bucket(w.cells) * cell_bytes, band_bytes), MAX_BANDS);
    w.band_cells = dn_dim_div_up(w.cells, dn_fixed(w.bands));
    return w;
}

static dn_dim first_scratch_bytes(const shape *w) {
    dn_dim patches = dn_dim_times(w->band_cells, POINTS * (int64_t)w->channels / 4);
    return dn_dim_times(dn_dim_plus(dn_dim_add(w->cells, patches), weight_vectors(w)), VECTOR_BYTES);
}

static dn_dim second_scratch_bytes(const shape *w) {
    return dn_dim_times(w->band_cells, POINTS * INT64_C(4) * w->filters);
}

dn_scratch dn_winograd_scratch(const dn_kernel *kernel, const dn_gpu_limits *limits) {
    shape w = shape_of(kernel, limits);
    return (dn_scratch){dn_dim_now(first_scratch_bytes(&w)), dn_dim_now(second_scratch_bytes(&w))};
}

// ---- Choosing

static bool is_plain_3x3(const dn_window *w) {
    for (int i = 0; i < w->rank; i++)
        if (w->size[i] != 3 || w->stride[i] != 1 || w->dilation[i] != 1) return false;
    return w->rank == 2 && !w->transposed;
}

static bool is_enough(dn_dim channels) {
    return dn_is_fixed(channels) && dn_dim_now(channels) >= MIN_CHANNELS && dn_dim_now(channels) % 4 == 0;
}

bool dn_suits_gpu_winograd(const dn_kernel *kernel, const void *codegen) {
    const dn_gpu_limits *limits = dn_limits_of(codegen);
    dn_gemm gemm = dn_gemm_of(kernel);
    if (!(limits->options & DN_WINOGRAD) || !kernel->allows_shortcuts || kernel->quantization.format ||
        !is_plain_3x3(&kernel->window) || !dn_dim_is(gemm.batches, 1) || !is_enough(gemm.depth) ||
        !is_enough(gemm.columns) || !dn_has_spare_binding(kernel, codegen))
        return false;
    shape w = shape_of(kernel, limits);
    dn_dim most = dn_fixed(limits->binding_bytes);
    return dn_dim_less(first_scratch_bytes(&w), most) && dn_dim_less(second_scratch_bytes(&w), most);
}

static dn_product products_of(const shape *w) {
    return (dn_product){POINTS, dn_dim_bucket(w->band_cells), w->filters, w->channels, 1};
}

// Each transformed value is written and read once, and each step must fill the GPU anew. The figures fit
// seven shapes of 64 to 512 channels on an H200; that of a step is then doubled, for the shader that it
// compiles.
double dn_winograd_cost(const dn_kernel *kernel, const void *codegen) {
    enum { MOVE_WORK = 25, STEP_WORK_A_THREAD = 1000 };
    const dn_gpu_limits *limits = dn_limits_of(codegen);
    shape w = shape_of(kernel, limits);
    dn_product band = products_of(&w), direct = dn_product_of(kernel);
    double pairs = (double)w.channels * w.filters, points = POINTS * (double)band.rows * w.bands;
    double work = points * (pairs * dn_staged_time(&band, dn_choose_staging(&band, limits), limits) +
                            MOVE_WORK * (w.channels + w.filters)) +
                  POINTS * pairs * MOVE_WORK +
                  (2.0 + 3 * w.bands) * limits->busy_threads * STEP_WORK_A_THREAD;
    return work / (9 * pairs * (double)direct.rows);
}

// ---- The steps

// `work` is for each cell of the band.
static void print_layout(dn_shader *s, const shape *w, int band, int64_t work) {
    const dn_dim *space = s->kernel->space.dims;
    dn_define(s, "CHANNELS", w->channels);
    dn_define(s, "FILTERS", w->filters);
    dn_define_size(s, "images", space[0]);
    dn_define_size(s, "height", space[2]);
    dn_define_size(s, "width", space[3]);
    dn_define_size(s, "band_cells", w->band_cells);
    dn_print_template(s, dn_wgsl_winograd);
    // A parameter, so that the bands share their shaders.
    if (band >= 0)
        dn_print(
            &s->head, "fn first_cell() -> u32 { return %s; }\n",
            dn_emit_parameter(s, (dn_parameter){dn_dim_times(w->band_cells, band), .kind = DN_OWN_VALUE}));
    s->height = s->width = 6, s->count = CELL;
    s->step.work = dn_dim_times(w->band_cells, work);
    s->step.scratch_bytes = first_scratch_bytes(w);
    s->step.second_scratch_bytes = second_scratch_bytes(w);
}

static void write_weights(dn_shader *s, const shape *w) {
    print_layout(s, w, -1, 0);
    dn_print_filters(s);
    dn_print_scratch(s, DN_SCRATCH_BUFFER, "vec4f", NULL, "put");
    dn_define(s, "THREADS", THREADS);
    s->step.work = dn_fixed(weight_vectors(w) * 4 * DN_LOAD_WORK);
    dn_end_run(s, dn_wgsl_winograd_weights, dn_fixed(w->channels), THREADS);
}

static void write_patches(dn_shader *s, const shape *w, int band) {
    const dn_view *x = &s->kernel->inputs[0];
    const dn_mapping mapping = {
        .of = {[DN_BATCH] = {1, {0}}, [DN_DEPTH] = {1, {1}}, [DN_ROW] = {1, {2}}, [DN_COLUMN] = {1, {3}}}};
    int across = dn_power_of_two(w->channels / 4, THREADS / 2);
    print_layout(s, w, band, 2 * POINTS * DN_LOAD_WORK * (int64_t)w->channels);
    dn_shader_operand access = dn_bind(s, x, &mapping, DN_DEPTH, NULL);
    dn_print(&s->body, "fn load_pixel(batch: u32, row: u32, column: u32, k: u32) -> vec4f {\n");
    dn_print_four(s, &access, "0u", "k", x->shape.dims[1]);
    dn_print_scratch(s, DN_SCRATCH_BUFFER, "vec4f", "at", "put");
    dn_define(s, "PAD_TOP", s->kernel->window.pad[0]);
    dn_define(s, "PAD_LEFT", s->kernel->window.pad[1]);
    dn_define_size(s, "input_height", x->shape.dims[2]);
    dn_define_size(s, "input_width", x->shape.dims[3]);
    dn_define(s, "ACROSS", across);
    dn_define(s, "THREADS", THREADS);
    dn_end_run(s, dn_wgsl_winograd_patches, dn_dim_div_up(w->band_cells, dn_fixed(THREADS / across)),
               THREADS);
}

static void write_products(dn_shader *s, const shape *w) {
    dn_product band = products_of(w);
    dn_staging t = dn_choose_staging(&band, s->codegen->limits);
    print_layout(s, w, -1, POINTS * (int64_t)w->channels * w->filters);
    dn_print_scratch(s, DN_SCRATCH_BUFFER, "vec4f", "at", NULL);
    dn_print_scratch(s, DN_SECOND_SCRATCH_BUFFER, "vec4f", NULL, "put");
    dn_print_template(s, dn_wgsl_winograd_products);
    dn_end_tiled_gemm(s, t, dn_wgsl_real_lines, NULL,
                      dn_dim_times(dn_dim_div_up(w->band_cells, dn_fixed(dn_tile_rows(t))),
                                   POINTS * dn_parts(w->filters, dn_tile_columns(t))));
}

static void write_cells(dn_shader *s, const shape *w, int band) {
    print_layout(s, w, band, 2 * POINTS * DN_LOAD_WORK * (int64_t)w->filters);
    dn_print_scratch(s, DN_SECOND_SCRATCH_BUFFER, "vec4f", "at", NULL);
    dn_print_channel_finish(s, dn_fixed(1), s->kernel->space.dims[1]);
    dn_end_with_thread_each(s, dn_wgsl_winograd_cells, dn_dim_times(w->band_cells, w->filters / 4));
}

// It counts as all of the direct sum, which it may be.
static void write_repair(dn_shader *s, const shape *w) {
    dn_staging t = DN_SMALL_STAGING;
    print_layout(s, w, -1, 0);
    dn_print_scratch(s, DN_SCRATCH_BUFFER, "vec4f", "at", NULL);
    dn_print_gemm(s);
    dn_end_tiled_gemm(s, t, dn_wgsl_real_lines, dn_wgsl_winograd_repair,
                      dn_count_groups(s->kernel, dn_tile_rows(t), dn_tile_columns(t)));
}

void dn_write_winograd(dn_shader *s) {
    shape w = shape_of(s->kernel, s->codegen->limits);
    write_weights(s, &w);
    for (int band = 0; band < w.bands; band++) {
        write_patches(dn_next_step(s), &w, band);
        write_products(dn_next_step(s), &w);
        write_cells(dn_next_step(s), &w, band);
    }
    write_repair(dn_next_step(s), &w);
}
