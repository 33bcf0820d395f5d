// What differs on WebGL, where each step is a draw and each buffer a texture.
#ifndef DN_GPU_WEBGL_WEBGL_H
#define DN_GPU_WEBGL_WEBGL_H

#include "gpu/codegen/shader.h"

extern const char dn_wgsl_texels[], dn_glsl_vertex[], dn_glsl_fragment[];

// Texels in a row of a texture. Every WebGL2 allows this many, and js/webgl/textures.ts has the same number.
enum { DN_TEXTURE_WIDTH = 2048, DN_TEXEL_BYTES = 16 };

// The rest of src/gpu calls this folder only through here, so that a page need not download it.
struct dn_webgl {
    dn_target (*target)(const dn_target *webgpu);
    // Fails `reason` for a kind of kernel that WebGL leaves to the CPU.
    void (*check_drawable)(const dn_kernel *kernel, dn_error *reason);
    // Prints `place_of_unit`, which finds the variables that a store into the output comes from.
    void (*aim_at_output)(dn_shader *s, const dn_shader_operand *output);
    // For a draw that writes whole texels, from the first on. `shade` is the body of the function of that
    // name.
    void (*end_draw)(dn_shader *s, dn_dim texels, const char *shade);
    // Prints what takes the place of a compute template, and returns the text that is to follow.
    const char *(*print_fragment_main)(dn_shader *s, const char *template);
    // The vertex shader, a form feed, and the fragment shader.
    const char *(*emit_glsl)(dn_shader *s);
    // Adds a draw for each of the kernel's checked lookups, since a fragment has no other way to report a
    // fault.
    void (*add_index_checks)(const dn_codegen *codegen, const dn_kernel *kernel);
    // It may add several steps.
    void (*write_row_draws)(dn_shader *s);
    // Adds a step's draws to the list, for one turn of its loop. Much `work` is drawn in bands of rows.
    void (*enqueue_draws)(dn_gpu *gpu, const dn_dispatch *step, double work, int64_t turn,
                          const dn_word *buffers, const uint32_t *parameters, dn_error *error);
};

extern const dn_webgl DN_WEBGL;

#endif
