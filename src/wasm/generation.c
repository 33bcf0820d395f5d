// Generating, and caches that grow in place, for JavaScript. js/wasm/abi.ts declares the same.
#include "generate/generator.h"
#include "wasm/export.h"

// `slots` has the model's inputs, then the prompt.
dn_status EXPORT(dn_wasm_generator_create)(dn_session *session, dn_tensor *const *slots, double temperature,
                                           int32_t top_k, double top_p, double seed, dn_generator **generator,
                                           dn_error *error) {
    *generator = dn_generator_create(session, slots, slots[dn_model_input_count(session->model)],
                                     (dn_sampling){temperature, top_k, top_p, (uint64_t)(int64_t)seed},
                                     dn_error_begin(error, NULL));
    return error->status;
}

dn_status EXPORT(dn_wasm_generator_next)(dn_generator *generator, int32_t *token, dn_error *error) {
    return dn_generator_next(generator, token, error);
}

void EXPORT(dn_wasm_generator_release)(dn_generator *generator) {
    dn_generator_release(generator);
}

// It takes over the reference to the buffer.
dn_status EXPORT(dn_wasm_cache_view)(dn_tensor *buffer, int axis, int32_t length, bool may_append,
                                     dn_tensor **view, dn_error *error) {
    *view = dn_tensor_new_cache_view((struct dn_cache_view){buffer, axis, may_append}, length,
                                     dn_error_begin(error, NULL));
    dn_tensor_release(buffer);
    return error->status;
}

// NULL unless the tensor is a KV cache view.
dn_tensor *EXPORT(dn_wasm_cache_buffer)(const dn_tensor *tensor) {
    return tensor->cache.buffer;
}

int EXPORT(dn_wasm_cache_axis)(const dn_tensor *view) {
    return view->cache.axis;
}
