// The one export of the side module for WebGL.
#include "gpu/webgl/webgl.h"

#include "wasm/export.h"

const dn_webgl *EXPORT(dn_wasm_webgl)(void) {
    return &DN_WEBGL;
}
