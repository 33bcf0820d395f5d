// Models, and loading them.
#include "onnx/external.h"
#include "onnx/parse.h"
#include "session/engine.h"
#include "session/hosted.h"

struct dn_loader {
    dn_model *model;
    enum { IN_MODEL, IN_EXTERNAL_DATA, OVER } state;
    bool takes_any_operator;
    dn_stream stream;
    dn_external_reader external;
    uint64_t position, next_sample; // in the present file
};

dn_status dn_loader_create(dn_engine *engine, dn_loader **result, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_model *model = dn_alloc(engine->heap, sizeof *model, error);
    if (model) *model = (dn_model){1, dn_engine_retain(engine), .onnx.arena.heap = engine->heap};
    dn_loader *loader = *result = model ? dn_alloc_zeroed(engine->heap, sizeof *loader, error) : NULL;
    if (loader) {
        loader->model = model;
        loader->stream.heap = engine->heap;
    } else {
        dn_model_release(model);
    }
    return error->status;
}

void dn_loader_release(dn_loader *loader) {
    if (!loader) return;
    dn_stream_free(&loader->stream);
    dn_model_release(loader->model);
    dn_free(loader);
}

void dn_loader_use_weight_store(dn_loader *loader, dn_weight_store store) {
    loader->stream.store = loader->external.store = store;
}

void dn_loader_take_any_operator(dn_loader *loader) {
    loader->takes_any_operator = true;
}

static bool supplies(const void *user, const char *name) {
    const dn_loader *loader = user;
    return loader->takes_any_operator || dn_has_operator(loader->model->engine, name);
}

static dn_status conclude(dn_loader *loader, dn_error *error) {
    if (loader->state == OVER) dn_fail(error, DN_INVALID_ARGUMENT, "the loader has finished or failed");
    if (dn_failed(error)) loader->state = OVER;
    return error->status;
}

// Hashing every byte would slow loading. This takes the first 16 kB of a file, then bytes ever further apart.
static void add_to_fingerprint(dn_loader *loader, const uint8_t *bytes, size_t size) {
    uint32_t hash = loader->model->fingerprint;
    uint64_t at = loader->next_sample;
    for (; at < loader->position + size; at += 1 + (at >> 14))
        hash = dn_hash(hash, &bytes[at - loader->position], 1);
    loader->model->fingerprint = hash;
    loader->next_sample = at;
    loader->position += size;
}

dn_status dn_loader_write(dn_loader *loader, const void *bytes, size_t size, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    if (loader->state != OVER) add_to_fingerprint(loader, bytes, size);
    if (loader->state == IN_MODEL) dn_stream_write(&loader->stream, bytes, size, error);
    if (loader->state == IN_EXTERNAL_DATA) dn_external_write(&loader->external, bytes, size, error);
    return conclude(loader, error);
}

// A handle that no tensor took would be freed, and its address could come to name another weight.
static bool check_handles(const dn_stream *stream, dn_error *error) {
    const dn_payload *payload;
    for (uint64_t i = 0; (payload = dn_stream_payload(stream, i)); i++)
        if (payload->is_on_device && payload->data)
            return dn_fail(error, DN_INVALID_MODEL, "a tensor gives its type or its elements twice");
    return true;
}

static void end_model_file(dn_loader *loader, dn_error *error) {
    dn_onnx_model *onnx = &loader->model->onnx;
    onnx->arena.error = error;
    bool parsed = dn_stream_end(&loader->stream, error) && dn_onnx_parse(onnx, &loader->stream) &&
                  check_handles(&loader->stream, error);
    onnx->outline = loader->stream.outline;
    loader->stream.outline = (dn_bytes){0};
    dn_stream_free(&loader->stream);
    if (parsed && dn_onnx_join_parts(onnx) && dn_onnx_link(onnx) &&
        dn_catalog_make(&loader->model->catalog, onnx, (dn_supplier){supplies, loader}))
        dn_external_begin(&loader->external, onnx, error);
    onnx->arena.error = NULL;
}

dn_status dn_loader_end_file(dn_loader *loader, const char **next_file, dn_model **model, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    *next_file = NULL;
    *model = NULL;
    loader->position = loader->next_sample = 0;
    if (loader->state == IN_MODEL) end_model_file(loader, error);
    if (loader->state == IN_EXTERNAL_DATA) dn_external_end_file(&loader->external, error);
    if (conclude(loader, error) != DN_OK) return error->status;

    *next_file = dn_external_next_file(&loader->external);
    loader->state = *next_file ? IN_EXTERNAL_DATA : OVER;
    if (*next_file) return DN_OK;
    dn_prepare_nodes(&loader->model->catalog, &loader->model->onnx, error);
    if (!loader->external.store.append) dn_restore_weights(loader->model, error);
    if (dn_failed(error)) return error->status;
    *model = loader->model;
    loader->model = NULL;
    return DN_OK;
}

dn_status dn_model_load(dn_engine *engine, const void *bytes, size_t size, dn_model **model,
                        dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_loader *loader;
    const char *next_file = NULL;
    *model = NULL;
    if (dn_loader_create(engine, &loader, error) == DN_OK &&
        dn_loader_write(loader, bytes, size, error) == DN_OK)
        dn_loader_end_file(loader, &next_file, model, error);
    if (next_file)
        dn_fail(error, DN_INVALID_ARGUMENT,
                "the model needs the external data \"%s\": load it from a file, or with a loader", next_file);
    dn_loader_release(loader);
    return error->status;
}

void dn_model_release(dn_model *model) {
    if (!model || --model->references) return;
    dn_onnx_model_free(&model->onnx);
    dn_engine_release(model->engine);
    dn_free(model);
}

static const dn_port *port_at(const dn_ports *ports, int index) {
    return index >= 0 && index < ports->count ? &ports->items[index] : NULL;
}

int dn_model_input_count(const dn_model *model) {
    return model->onnx.graph->inputs.count;
}
int dn_model_output_count(const dn_model *model) {
    return model->onnx.graph->outputs.count;
}
const dn_port *dn_model_input(const dn_model *model, int index) {
    return port_at(&model->onnx.graph->inputs, index);
}
const dn_port *dn_model_output(const dn_model *model, int index) {
    return port_at(&model->onnx.graph->outputs, index);
}
