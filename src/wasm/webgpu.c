// The one export of the side module for WebGPU.
#include "gpu/webgpu/webgpu.h"

#include "wasm/export.h"

const dn_webgpu *EXPORT(dn_wasm_webgpu)(void) {
    return &DN_WEBGPU;
}
