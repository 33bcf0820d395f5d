// The GPU and the profiler, for JavaScript. js/wasm/abi.ts declares the same.
#include "session/hosted.h"

#include "gpu/gpu.h"
#include "plan/describe.h"
#include "session/session.h"
#include "wasm/export.h"

// Gives the host a text, which lasts only for the call.
__attribute__((import_module("dunlin"), import_name("tell"))) void tell_host(const char *text);

__attribute__((import_module("dunlin"), import_name("fallBack"))) void
tell_fallback(const char *node, const char *operator_name, const char *reason);

static void report_fallback(const dn_source *source, const char *reason) {
    tell_fallback(source ? source->name : "", source ? source->operator_name : "", reason);
}

dn_status EXPORT(dn_wasm_use_gpu)(dn_session *session, int32_t binding_bytes, int binding_count,
                                  uint32_t options, int busy_threads, int group_threads,
                                  const dn_webgl *webgl, const dn_webgpu *webgpu, dn_gpu **gpu,
                                  dn_error *error) {
    dn_gpu_limits limits = {binding_bytes, binding_count, options, busy_threads,
                            group_threads, webgl,         webgpu};
    *gpu = dn_gpu_create(session->heap, limits, dn_error_begin(error, NULL));
    if (*gpu) dn_session_use_device(session, dn_gpu_backend(*gpu), report_fallback);
    return error->status;
}

// Between runs. The plans are made again, but an exact session's choices never depend on a measurement.
void EXPORT(dn_wasm_tune)(dn_session *session, dn_gpu *gpu, uint32_t options, int busy_threads) {
    if (session->precision == DN_PRECISION_EXACT) return;
    dn_drop_executables(session);
    dn_gpu_tune(gpu, options, busy_threads);
}

// Starts a run, or with no `inputs` resumes it. After each step of a Loop it stops with DN_PAUSED.
dn_status EXPORT(dn_wasm_advance)(dn_session *session, dn_tensor **inputs, dn_tensor **outputs,
                                  const dn_request *request, dn_error *error) {
    session->may_pause = true;
    dn_status status = inputs ? dn_session_start(session, inputs, outputs, request, error)
                              : dn_session_resume(session, outputs, error);
    session->may_pause = false;
    return status;
}

void EXPORT(dn_wasm_commands)(dn_gpu *gpu, dn_gpu_commands *commands) {
    *commands = dn_gpu_take_commands(gpu);
}

void EXPORT(dn_wasm_timed)(dn_gpu *gpu, const dn_gpu_list *list, double milliseconds) {
    dn_gpu_timed(gpu, list, milliseconds);
}

dn_status EXPORT(dn_wasm_played)(dn_gpu_list *list, bool failed, dn_error *error) {
    dn_gpu_played(list, failed, dn_error_begin(error, NULL));
    return error->status;
}

dn_status EXPORT(dn_wasm_borrow)(dn_gpu *gpu, dn_type type, int rank, const int64_t *dims, dn_tensor **tensor,
                                 dn_error *error) {
    *tensor = dn_gpu_borrow(gpu, type, rank, dims, dn_error_begin(error, NULL));
    return error->status;
}

dn_status EXPORT(dn_wasm_buffer)(dn_gpu *gpu, dn_tensor *tensor, dn_word *name, dn_error *error) {
    *name = dn_gpu_buffer(gpu, tensor, dn_error_begin(error, NULL));
    return error->status;
}

dn_status EXPORT(dn_wasm_fetch)(dn_gpu *gpu, dn_tensor *tensor, dn_error *error) {
    dn_download(dn_gpu_backend(gpu), tensor, dn_error_begin(error, NULL));
    return error->status;
}

dn_status EXPORT(dn_wasm_copy)(dn_gpu *gpu, dn_tensor *from, dn_tensor *to, dn_error *error) {
    dn_backend *backend = dn_gpu_backend(gpu);
    backend->copy(backend, from, to, dn_error_begin(error, NULL));
    return error->status;
}

// Tells the host an empty text as each kernel ends, so that describing the next is not timed.
static void tell_kernel(void *heap, const dn_kernel *kernel) {
    tell_host("");
    dn_error error = {DN_OK};
    dn_arena arena = {heap, &error};
    dn_text text = {&arena};
    if (kernel) dn_describe_kernel(&text, kernel);
    if (kernel && !dn_failed(&error)) tell_host(dn_string(&text));
    dn_arena_free(&arena);
}

void EXPORT(dn_wasm_observe)(dn_session *session, bool observed) {
    dn_session_observe(session, observed ? &(dn_observer){tell_kernel, session->heap} : NULL);
}

dn_status EXPORT(dn_wasm_tell_placement)(const dn_session *session, dn_error *error) {
    dn_arena arena = {session->heap, dn_error_begin(error, NULL)};
    dn_text text = {&arena};
    dn_describe_placement(session, &text);
    if (!dn_failed(error)) tell_host(dn_string(&text));
    dn_arena_free(&arena);
    return error->status;
}
