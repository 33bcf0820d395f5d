// What WebGL takes on, and its commands.
#include <math.h>

#include "gpu/queue.h"
#include "gpu/submits.h"
#include "gpu/webgl/draws.h"

// Each element of a scan goes over all those before it.
enum { LONGEST_SCAN = 1024 };

static void check_drawable(const dn_kernel *kernel, dn_error *reason) {
    const char *why = NULL;
    if (kernel->kind == DN_KERNEL_SORT) why = "a fragment shader cannot sort";
    if (kernel->kind == DN_KERNEL_SCATTER) why = "a fragment shader cannot scatter";
    if (kernel->kind == DN_KERNEL_WEIGHT_GRADIENT) why = "WebGL has no kernel for a convolution's gradient";
    if (kernel->kind == DN_KERNEL_SCAN &&
        dn_dim_less(dn_fixed(LONGEST_SCAN), kernel->space.dims[kernel->axis]))
        why = "a scan of more than 1,024 elements is quicker on the CPU";
    if (why) dn_fail(reason, DN_UNSUPPORTED, "%s", why);
}

static dn_target target_for(const dn_target *webgpu) {
    return (dn_target){.name = "WebGL",
                       .storage_type = webgpu->storage_type,
                       .takes_strided_channels = true,
                       .wants_filters_innermost = true};
}

static void enqueue_draws(dn_gpu *gpu, const dn_dispatch *step, double work, int64_t turn,
                          const dn_word *buffers, const uint32_t *parameters, dn_error *error) {
    enum { FIRST = 2, END = 3, MASK = 5, HEAD = 6 };
    const dn_draw *draw = &step->draw;
    size_t start = (size_t)(dn_dim_now(draw->start) + turn * dn_dim_now(draw->advance));
    size_t first = start / DN_TEXEL_BYTES,
           end = dn_divide_up(start + (size_t)dn_dim_now(draw->bytes), DN_TEXEL_BYTES);
    dn_word command[HEAD + DN_MAX_BINDINGS + DN_MAX_UNIFORMS] = {DN_DRAW, (dn_word)step, first, end,
                                                                 (dn_word)draw->instances};
    dn_word *words = command + HEAD;
    for (int i = 0; i < step->bindings.count; i++) *words++ = buffers[i];
    for (int i = 0; i < step->parameters.count; i++) words[i] = parameters[i];
    size_t count = (size_t)(words - command) + dn_parameter_bytes(step) / 4;
    double texel_work = work / (double)(end - first);
    double rows =
        floor(DN_MIN(gpu->submit_work / texel_work, (double)end + DN_TEXTURE_WIDTH) / DN_TEXTURE_WIDTH);
    size_t band = DN_TEXTURE_WIDTH * (size_t)DN_MAX(rows, 1);
    for (; first < end; first = command[END]) {
        command[FIRST] = first;
        command[END] = DN_MIN(first - first % DN_TEXTURE_WIDTH + band, end);
        for (int channels = 4 / draw->passes, pass = 0; pass < draw->passes; pass++) {
            command[MASK] = ((1U << channels) - 1) << (pass * channels);
            dn_make_room(gpu, texel_work * (double)(command[END] - first) / draw->passes, 0, error);
            dn_enqueue(gpu, command, count, error);
        }
    }
}

const dn_webgl DN_WEBGL = {
    .target = target_for,
    .check_drawable = check_drawable,
    .aim_at_output = dn_aim_at_output,
    .end_draw = dn_end_draw,
    .print_fragment_main = dn_print_fragment_main,
    .emit_glsl = dn_emit_glsl,
    .add_index_checks = dn_add_index_checks,
    .write_row_draws = dn_write_row_draws,
    .enqueue_draws = enqueue_draws,
};
