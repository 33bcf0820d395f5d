// What JavaScript needs beside the public API: calls that take their options as arguments, and a guarantee
// for the structs that it reads and writes.
#include "ops/segment.h"
#include "session/session.h"
#include "wasm/export.h"

// js/wasm/abi.ts has the same numbers.
_Static_assert(offsetof(dn_error, message) == 4 && sizeof(dn_error) == 2048 && DN_MAX_RANK == 10, "dn_error");
_Static_assert(offsetof(dn_port, name) == 0 && offsetof(dn_port, type) == 4 && offsetof(dn_port, rank) == 8 &&
                   offsetof(dn_port, dims) == 12 && offsetof(dn_port, dim_names) == 16 &&
                   offsetof(dn_port, has_default) == 20 && offsetof(dn_port, item_type) == 24 &&
                   offsetof(dn_port, key_type) == 28,
               "dn_port");
_Static_assert(offsetof(dn_request, takes_cache_views) == 4 && offsetof(dn_request, donates_inputs) == 5 &&
                   sizeof(dn_request) == 8,
               "dn_request");

dn_status EXPORT(dn_wasm_engine_create)(int threads, dn_engine **engine, dn_error *error) {
    return dn_engine_create(&(dn_engine_options){.threads = threads}, engine, error);
}

size_t EXPORT(dn_wasm_bytes_in_use)(const dn_engine *engine) {
    return dn_heap_bytes_in_use(engine->heap);
}

size_t EXPORT(dn_wasm_take_peak)(const dn_engine *engine) {
    return dn_heap_take_peak(engine->heap);
}

dn_status EXPORT(dn_wasm_session_create)(dn_model *model, uint32_t seed, dn_precision precision,
                                         double memory_limit, dn_session **session, dn_error *error) {
    dn_session_options options = {
        .seed = seed, .precision = precision, .memory_limit = (uint64_t)memory_limit};
    if (dn_session_create(model, &options, session, error) == DN_OK) (*session)->host_answers = true;
    return error->status;
}

#ifdef __wasm_atomics__
void EXPORT(dn_wasm_report_trap)(dn_engine *engine) {
    dn_threads_report_trap(dn_cpu_threads(engine->cpu));
}
#endif
