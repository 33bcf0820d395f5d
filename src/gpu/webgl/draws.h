// The members of DN_WEBGL that write shaders. webgl.h has their contracts.
#ifndef DN_GPU_WEBGL_DRAWS_H
#define DN_GPU_WEBGL_DRAWS_H

#include "gpu/webgl/webgl.h"

void dn_aim_at_output(dn_shader *s, const dn_shader_operand *output);
void dn_end_draw(dn_shader *s, dn_dim texels, const char *shade);
const char *dn_print_fragment_main(dn_shader *s, const char *template);
const char *dn_emit_glsl(dn_shader *s);
void dn_add_index_checks(const dn_codegen *codegen, const dn_kernel *kernel);
void dn_write_row_draws(dn_shader *s); // in reductions.c

#endif
