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

// It takes over the reference to the store.
dn_status EXPORT(dn_wasm_prefix)(dn_tensor *store, int32_t rows, bool may_append, dn_tensor **prefix,
                                 dn_error *error) {
    *prefix = dn_tensor_new_prefix(store, rows, may_append, dn_error_begin(error, NULL));
    dn_tensor_release(store);
    return error->status;
}

// NULL unless the tensor is a prefix.
dn_tensor *EXPORT(dn_wasm_store)(const dn_tensor *tensor) {
    return tensor->store;
}
