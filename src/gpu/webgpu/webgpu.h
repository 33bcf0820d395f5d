// The variants that only WebGPU has, since they need workgroup memory or write where they like.
#ifndef DN_GPU_WEBGPU_WEBGPU_H
#define DN_GPU_WEBGPU_WEBGPU_H

#include "gpu/codegen/shader.h"

// The bytes of the two scratch buffers.
typedef struct dn_scratch {
    int64_t first, second;
} dn_scratch;

// The rest of src/gpu calls this folder only through here, so that a page need not download it.
struct dn_webgpu {
    // dn_write_kernel, with the cheapest variant.
    void (*write)(dn_shader *s);
    // What that variant would take at the present sizes.
    dn_scratch (*scratch_of)(const dn_plan *plan, const dn_kernel *kernel, const dn_gpu_limits *limits);
};

extern const dn_webgpu DN_WEBGPU;

#endif
