// Weights on a GPU, for JavaScript. js/gpu/weights.ts is the weight store.
#include "gpu/gpu.h"
#include "session/session.h"
#include "wasm/export.h"

__attribute__((import_module("dunlin"), import_name("holds"))) bool host_holds(int id, const void *name);
__attribute__((import_module("dunlin"), import_name("append"))) void
host_append(int id, const void *name, size_t total, const void *bytes, size_t size);

void EXPORT(dn_wasm_stream_to_store)(dn_loader *loader, int id) {
    dn_loader_use_weight_store(loader, (dn_weight_store){id, host_holds, host_append});
}

void EXPORT(dn_wasm_share_in_store)(dn_gpu *gpu, int id) {
    dn_gpu_use_weight_store(gpu, (dn_weight_store){id, host_holds, host_append});
}

// The requested weight with this handle, or with NULL any.
static dn_tensor *find_requested(const dn_model *model, const void *wanted) {
    for (int i = 0; i < model->onnx.tensors.count; i++) {
        dn_tensor *tensor = model->onnx.tensors.items[i];
        const void *handle = tensor->residency == DN_REQUESTED ? dn_tensor_handle(tensor) : NULL;
        if (handle && (!wanted || handle == wanted)) return tensor;
    }
    return NULL;
}

// The handle of a weight that only the store has, and that a pending run needs on the host; or NULL.
const void *EXPORT(dn_wasm_wanted_weight)(const dn_model *model) {
    const dn_tensor *tensor = find_requested(model, NULL);
    return tensor ? dn_tensor_handle(tensor) : NULL;
}

// Gives room for that weight's elements, which the host must fill at once, or NULL if they have come already.
dn_status EXPORT(dn_wasm_restore_weight)(dn_model *model, const void *handle, void **room, dn_error *error) {
    dn_tensor *tensor = find_requested(model, handle);
    dn_error_begin(error, NULL);
    *room = tensor && dn_tensor_add_host_copy(tensor, error) ? tensor->data : NULL;
    return error->status;
}
