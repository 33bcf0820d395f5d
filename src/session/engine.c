// Engines, and the tensors that callers make.
#include "session/engine.h"

#include <string.h>

dn_status dn_engine_create(const dn_engine_options *given, dn_engine **result, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    *result = NULL;
    dn_engine_options options = given ? *given : (dn_engine_options){0};
    dn_check_reserved(&options, error);
    if (options.threads < 0 || options.threads > DN_MAX_THREADS)
        dn_fail(error, DN_INVALID_ARGUMENT, "threads is %d, and must be from 1 to %d", options.threads,
                DN_MAX_THREADS);
    if (!options.allocator.allocate != !options.allocator.release)
        dn_fail(error, DN_INVALID_ARGUMENT, "an allocator needs both its functions");

    dn_heap *heap = dn_failed(error) ? NULL : dn_heap_create(options.allocator, error);
    dn_engine *engine = heap ? dn_alloc(heap, sizeof *engine, error) : NULL;
    if (!engine) {
        dn_heap_release(heap);
        return error->status;
    }
    *engine = (dn_engine){1, heap, dn_cpu_create(heap, DN_MAX(options.threads, 1), error)};
    if (engine->cpu)
        *result = engine;
    else
        dn_engine_release(engine);
    return error->status;
}

void dn_engine_release(dn_engine *engine) {
    if (!engine || --engine->references) return;
    dn_cpu_release(engine->cpu);
    dn_heap_release(engine->heap);
    dn_free(engine);
}

void dn_engine_serve(dn_engine *engine, int worker) {
    dn_cpu_serve(engine->cpu, worker);
}

static bool check_type(dn_type type, dn_error *error) {
    return dn_type_is_known(type) ||
           dn_fail(error, DN_INVALID_ARGUMENT, "%d is not a supported tensor type", (int)type);
}

dn_status dn_tensor_declare(dn_engine *engine, dn_type type, int rank, const int64_t *dims,
                            dn_tensor **tensor, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    *tensor = check_type(type, error) ? dn_tensor_new_streamed(engine->heap, type, rank, dims, error) : NULL;
    return error->status;
}

dn_status dn_tensor_create(dn_engine *engine, dn_type type, int rank, const int64_t *dims, const void *data,
                           dn_tensor **tensor, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    *tensor = check_type(type, error) ? dn_tensor_new(engine->heap, type, rank, dims, error) : NULL;
    if (*tensor && data) memcpy((*tensor)->data, data, dn_tensor_bytes(*tensor));
    return error->status;
}
