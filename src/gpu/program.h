// The back end's functions for programs; see plan/backend.h.
#ifndef DN_GPU_PROGRAM_H
#define DN_GPU_PROGRAM_H

#include "gpu/gpu.h"

dn_program *dn_gpu_compile(dn_backend *backend, const dn_plan *plan, dn_error *error);
bool dn_gpu_run(dn_program *program, dn_tensor *const *inputs, dn_tensor *const *outputs, dn_error *error);
void dn_gpu_release_program(dn_program *program);

#endif
