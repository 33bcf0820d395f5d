// The objects behind the public API's handles.
#ifndef DN_SESSION_ENGINE_H
#define DN_SESSION_ENGINE_H

#include "cpu/cpu.h"
#include "ops/table.h"

struct dn_engine {
    int references;
    dn_heap *heap;
    dn_cpu *cpu;
    struct dn_supplied *operators; // a list, newest first
};

struct dn_model {
    int references;
    dn_engine *engine;
    dn_onnx_model onnx;
    dn_catalog catalog;
    uint32_t fingerprint; // of its files. Saved contexts hold it, so its formula must not change.
    dn_model_info *info;  // made when first asked for
};

static inline dn_engine *dn_engine_retain(dn_engine *engine) {
    engine->references++;
    return engine;
}

// For those that dn_engine_add_operator has supplied.
bool dn_has_operator(const dn_engine *engine, const char *name);
void dn_call_operator(const dn_engine *engine, const dn_call *call, dn_error *error);
void dn_release_operators(dn_engine *engine);

// Computes, once, each constant node of the main graph whose name starts with the mark.
#define DN_RESTORE_MARK "dunlin.restore/"
void dn_restore_weights(dn_model *model, dn_error *error);

// In WebAssembly the host owns the threads. Each calls this when woken; it returns once there has been no
// work for a while.
void dn_engine_serve(dn_engine *engine, int worker);

#endif
