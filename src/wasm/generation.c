// Generating, and caches that grow in place, for JavaScript. js/wasm/abi.ts declares the same.
#include "generate/generator.h"
#include "wasm/export.h"

// `slots` has the model's inputs, then the prompt, its positions and the logit bias.
dn_status EXPORT(dn_wasm_generator_create)(dn_session *session, dn_context *context, dn_tensor *const *slots,
                                           double temperature, int32_t top_k, double top_p, double min_p,
                                           double repetition_penalty, double presence_penalty,
                                           double frequency_penalty, double seed, int32_t log_prob_count,
                                           bool shows_logits, dn_generator **generator, dn_error *error) {
    dn_tensor *const *extras = slots + dn_model_input_count(session->model);
    dn_sampling sampling = {temperature,
                            top_p,
                            min_p,
                            repetition_penalty,
                            presence_penalty,
                            frequency_penalty,
                            extras[2],
                            (uint64_t)(int64_t)seed,
                            top_k,
                            log_prob_count,
                            shows_logits};
    dn_generator_options options = {extras[0], extras[1], slots, context, sampling};
    *generator = dn_generator_create(session, &options, dn_error_begin(error, NULL));
    return error->status;
}

dn_status EXPORT(dn_wasm_generator_next)(dn_generator *generator, dn_generator_event *event,
                                         dn_error *error) {
    return dn_generator_next(generator, event, error);
}

bool EXPORT(dn_wasm_generator_run_ahead)(dn_generator *generator) {
    return dn_generator_run_ahead(generator);
}

int EXPORT(dn_wasm_generator_steps_ahead)(const dn_generator *generator) {
    return dn_generator_steps_ahead(generator);
}

void EXPORT(dn_wasm_generator_take_back)(dn_generator *generator) {
    dn_generator_take_back(generator);
}

// It takes over the reference to the rows.
dn_status EXPORT(dn_wasm_generator_embed)(dn_generator *generator, dn_tensor *rows, dn_error *error) {
    dn_generator_embed(generator, rows, dn_error_begin(error, NULL));
    dn_tensor_release(rows);
    return error->status;
}

void EXPORT(dn_wasm_generator_release)(dn_generator *generator) {
    dn_generator_release(generator);
}

dn_status EXPORT(dn_wasm_context_save)(dn_context *context, bool resumes, dn_tensor **file, dn_error *error) {
    return dn_context_write(context, resumes, file, dn_error_begin(error, NULL));
}

// Gives the address of the tokens that it now holds, then their count.
dn_status EXPORT(dn_wasm_context_restore)(dn_context *context, const void *bytes, size_t size,
                                          uintptr_t *tokens, dn_error *error) {
    dn_context_restore(context, bytes, size, error);
    tokens[0] = (uintptr_t)context->tokens.data;
    tokens[1] = (uintptr_t)context->now.length;
    return error->status;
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
