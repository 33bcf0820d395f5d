// Weights on a GPU, for JavaScript. js/gpu/weights.ts is the depot.
#include "session/session.h"
#include "wasm/export.h"

__attribute__((import_module("dunlin"), import_name("holds"))) bool host_holds(int id, const void *name);
__attribute__((import_module("dunlin"), import_name("append"))) void
host_append(int id, const void *name, size_t total, const void *bytes, size_t size);

void EXPORT(dn_wasm_stream_to_depot)(dn_loader *loader, int id) {
    dn_loader_use_depot(loader, (dn_depot){id, host_holds, host_append});
}

void EXPORT(dn_wasm_share_in_depot)(dn_gpu *gpu, int id) {
    dn_gpu_use_depot(gpu, (dn_depot){id, host_holds, host_append});
}

// The wanted weight with this ticket, or with NULL any.
static dn_tensor *find_wanted(const dn_model *model, const void *ticket) {
    for (int i = 0; i < model->onnx.tensors.count; i++) {
        dn_tensor *tensor = model->onnx.tensors.items[i];
        if (tensor->wanted && tensor->ticket && (!ticket || tensor->ticket == ticket)) return tensor;
    }
    return NULL;
}

// The name of a weight that only the depot has, and that a pending run needs on the host. NULL if none is.
const void *EXPORT(dn_wasm_wanted_weight)(const dn_model *model) {
    const dn_tensor *tensor = find_wanted(model, NULL);
    return tensor ? tensor->ticket : NULL;
}

// Gives room for that weight's elements, which the host must fill at once, or NULL if they have come already.
dn_status EXPORT(dn_wasm_restore_weight)(dn_model *model, const void *name, void **room, dn_error *error) {
    dn_error_begin(error, NULL);
    dn_tensor *tensor = find_wanted(model, name);
    *room = NULL;
    if (!tensor) return DN_OK;
    tensor->wanted = false;
    if (!tensor->data) *room = tensor->data = dn_alloc(tensor->heap, (int64_t)dn_tensor_bytes(tensor), error);
    return error->status;
}
