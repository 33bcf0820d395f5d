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
    dn_release_operators(engine);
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

_Static_assert(DN_TENSOR_PADDING >= DN_ALIGNMENT, "kernels read that far past a tensor's end");

static bool check_memory(const dn_tensor *tensor, const void *data, size_t capacity, dn_error *error) {
    if (!data || (uintptr_t)data % dn_type_size(tensor->type))
        return dn_fail(error, DN_INVALID_ARGUMENT, "the memory is NULL, or is not aligned for %s",
                       dn_type_name(tensor->type));
    return capacity >= dn_tensor_bytes(tensor) + DN_TENSOR_PADDING ||
           dn_fail(error, DN_INVALID_ARGUMENT, "the memory has %zu bytes, and needs %zu and %d of padding",
                   capacity, dn_tensor_bytes(tensor), DN_TENSOR_PADDING);
}

dn_status dn_tensor_wrap(dn_engine *engine, dn_type type, int rank, const int64_t *dims, void *data,
                         size_t capacity, dn_tensor **tensor, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    *tensor = NULL;
    dn_tensor *shell =
        check_type(type, error) ? dn_tensor_new_shell(engine->heap, type, rank, dims, error) : NULL;
    if (shell && check_memory(shell, data, capacity, error)) {
        shell->data = data;
        shell->is_borrowed = true;
        *tensor = shell;
    } else {
        dn_tensor_release(shell);
    }
    return error->status;
}

static void set_strings(dn_tensor *tensor, const char *const *texts, dn_error *error) {
    tensor->strings = dn_strings_new(tensor->heap, NULL, error);
    for (size_t i = 0; i < tensor->count; i++)
        dn_set_string(tensor, i, tensor->strings, texts ? texts[i] : "", error);
}

static bool is_mapping(const dn_tensor *tensor) {
    if (tensor->count != 2) return false;
    const dn_tensor *keys = dn_sequence_items(tensor)[DN_MAPPING_KEYS],
                    *values = dn_sequence_items(tensor)[DN_MAPPING_VALUES];
    return keys->rank == 1 && (values->rank == 1 || values->rank == 2) &&
           values->dims[values->rank - 1] == keys->dims[0];
}

static bool set_items(dn_tensor *tensor, dn_tensor *const *items, dn_error *error) {
    if (tensor->rank != 1 || tensor->count > DN_MAX_ITEMS)
        return dn_fail(error, DN_INVALID_ARGUMENT, "a sequence has one axis, of at most %d items",
                       DN_MAX_ITEMS);
    for (size_t i = 0; i < tensor->count; i++) {
        if (items && items[i] && items[i]->is_borrowed)
            return dn_fail(error, DN_INVALID_ARGUMENT, "item %zu is wrapped, and a sequence may outlive it",
                           i);
        if (!items || !items[i] || items[i]->heap != tensor->heap || !items[i]->data ||
            !dn_is_element_type(items[i]->type))
            return dn_fail(error, DN_INVALID_ARGUMENT, "item %zu is not a tensor of this engine", i);
        dn_sequence_items(tensor)[i] = dn_tensor_retain(items[i]);
    }
    return tensor->type != DN_MAPPING || is_mapping(tensor) ||
           dn_fail(error, DN_INVALID_ARGUMENT, "a mapping is a vector of keys, and as many values");
}

static void set_elements(dn_tensor *tensor, const void *data, dn_error *error) {
    if (tensor->type == DN_STRING)
        set_strings(tensor, (const char *const *)data, error);
    else if (dn_has_items(tensor->type))
        set_items(tensor, (dn_tensor *const *)data, error);
    else if (data)
        memcpy(tensor->data, data, dn_tensor_bytes(tensor));
}

dn_status dn_tensor_create(dn_engine *engine, dn_type type, int rank, const int64_t *dims, const void *data,
                           dn_tensor **tensor, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    bool is_valid = type == DN_STRING || dn_has_items(type) || check_type(type, error);
    *tensor = is_valid ? dn_tensor_new(engine->heap, type, rank, dims, error) : NULL;
    if (*tensor) set_elements(*tensor, data, error);
    if (!dn_failed(error)) return DN_OK;
    dn_tensor_release(*tensor);
    *tensor = NULL;
    return error->status;
}
