#include "base/tensor.h"

#include <string.h>

dn_tensor *dn_tensor_new_shell(dn_heap *heap, dn_type type, int rank, const int64_t *dims, dn_error *error) {
    if (rank < 0 || rank > DN_MAX_RANK) {
        dn_fail(error, DN_UNSUPPORTED, "a tensor has rank %d, and the limit is %d", rank, DN_MAX_RANK);
        return NULL;
    }
    int64_t count = 1;
    for (int i = 0; i < rank; i++) {
        if (dims[i] < 0) {
            dn_fail(error, DN_INVALID_ARGUMENT, "shape %s has a negative size",
                    dn_dims_text(rank, dims).text);
            return NULL;
        }
        count = dn_size_product(count, dims[i]);
    }
    if (dn_size_product(count, (int64_t)dn_type_size(type)) > DN_MAX_BYTES) {
        dn_fail(error, DN_OUT_OF_MEMORY, "out of memory: a %s tensor of shape %s is too large",
                dn_type_name(type), dn_dims_text(rank, dims).text);
        return NULL;
    }
    dn_tensor *tensor = dn_alloc(heap, sizeof *tensor, error);
    if (!tensor) return NULL;
    *tensor = (dn_tensor){.heap = heap, .references = 1, .type = type, .rank = rank, .count = (size_t)count};
    for (int i = 0; i < rank; i++) tensor->dims[i] = dims[i];
    return tensor;
}

dn_tensor *dn_tensor_new(dn_heap *heap, dn_type type, int rank, const int64_t *dims, dn_error *error) {
    dn_tensor *tensor = dn_tensor_new_shell(heap, type, rank, dims, error);
    if (!tensor) return NULL;
    int64_t bytes = (int64_t)dn_tensor_bytes(tensor);
    tensor->data = dn_has_items(type) ? dn_alloc_zeroed(heap, bytes, error) : dn_alloc(heap, bytes, error);
    if (tensor->data) return tensor;
    dn_free(tensor);
    return NULL;
}

dn_tensor *dn_tensor_new_streamed(dn_heap *heap, dn_type type, int rank, const int64_t *dims,
                                  dn_error *error) {
    int64_t least[DN_MAX_RANK] = {0}; // only a negative size is refused
    for (int i = 0; i < DN_MIN(rank, DN_MAX_RANK); i++) least[i] = DN_MIN(dims[i], 0);
    dn_tensor *tensor = dn_tensor_new_shell(heap, type, rank, least, error);
    if (!tensor) return NULL;
    for (int i = 0; i < rank; i++) tensor->dims[i] = dims[i];
    tensor->count = 0;
    tensor->residency = DN_STREAMED;
    return tensor;
}

dn_tensor *dn_new_single(dn_heap *heap, dn_type type, int rank, int64_t value, dn_error *error) {
    dn_tensor *tensor = dn_tensor_new(heap, type, rank, &(int64_t){1}, error);
    if (tensor) dn_write_element(type, tensor->data, 0, (dn_number){.integer = value});
    return tensor;
}

dn_tensor *dn_tensor_new_cache_view(struct dn_cache_view view, int64_t length, dn_error *error) {
    dn_tensor *buffer = view.buffer;
    assert(view.axis < buffer->rank && length <= buffer->dims[view.axis]);
    int64_t dims[DN_MAX_RANK];
    memcpy(dims, buffer->dims, sizeof dims);
    dims[view.axis] = length;
    dn_tensor *tensor = dn_tensor_new_shell(buffer->heap, buffer->type, buffer->rank, dims, error);
    if (!tensor) return NULL;
    dn_tensor_retain(buffer);
    tensor->cache = view;
    return tensor;
}

void dn_tensor_release(dn_tensor *tensor) {
    if (!tensor || --tensor->references) return;
    dn_tensor_release(tensor->cache.buffer);
    dn_strings_release(tensor->strings);
    if (dn_has_items(tensor->type))
        for (size_t i = 0; i < tensor->count; i++) dn_tensor_release(dn_sequence_items(tensor)[i]);
    while (tensor->replicas) {
        dn_replica *replica = tensor->replicas;
        tensor->replicas = replica->next;
        if (replica->kind->release) replica->kind->release(replica);
        dn_free(replica);
    }
    if (!tensor->is_borrowed) dn_free(tensor->data);
    dn_free(tensor);
}

void dn_set_string(dn_tensor *tensor, size_t index, dn_strings *strings, const char *text, dn_error *error) {
    ((int32_t *)tensor->data)[index] = dn_string_number(dn_intern(strings, text, strlen(text), error));
}

// ---- Residency

static bool unpack(dn_tensor *tensor, dn_error *error) {
    const dn_replica *complete = tensor->replicas;
    while (!complete->is_complete) complete = complete->next;
    tensor->data = dn_alloc(tensor->heap, (int64_t)dn_tensor_bytes(tensor), error);
    if (tensor->data) complete->kind->restore(complete, tensor->data);
    return tensor->data;
}

bool dn_tensor_pin(dn_tensor *tensor, dn_error *error) {
    bool is_packed = tensor->residency == DN_PACKED;
    if (is_packed ? !tensor->data && !unpack(tensor, error) : !dn_tensor_require_on_host(tensor, error))
        return false;
    tensor->pins++;
    return true;
}

static void drop_spare_data(dn_tensor *tensor) {
    if (tensor->pins || tensor->residency != DN_PACKED) return;
    dn_free(tensor->data);
    tensor->data = NULL;
}

void dn_tensor_unpin(dn_tensor *tensor) {
    assert(tensor->pins > 0);
    tensor->pins--;
    drop_spare_data(tensor);
}

bool dn_tensor_require_on_host(dn_tensor *tensor, dn_error *error) {
    tensor = dn_tensor_storage(tensor);
    if (tensor->data) return true;
    if (tensor->residency == DN_STREAMED)
        return dn_fail(error, DN_UNSUPPORTED,
                       "a size, a branch or a step on the host depends on a tensor that is streamed");
    assert(tensor->residency == DN_ON_DEVICE || tensor->residency == DN_REQUESTED);
    tensor->residency = DN_REQUESTED;
    return dn_fail(error, DN_PENDING, "a tensor is on the GPU");
}

bool dn_tensor_add_host_copy(dn_tensor *tensor, dn_error *error) {
    assert(!tensor->data);
    tensor->data = dn_alloc(tensor->heap, (int64_t)dn_tensor_bytes(tensor), error);
    tensor->residency = tensor->data ? DN_ON_HOST : DN_ON_DEVICE;
    return tensor->data;
}

void dn_tensor_drop_host_copy(dn_tensor *tensor) {
    dn_free(tensor->data);
    tensor->data = NULL;
    tensor->residency = DN_ON_DEVICE;
}

void dn_tensor_add_replica(dn_tensor *tensor, dn_replica *replica, bool is_complete) {
    replica->next = tensor->replicas;
    replica->is_complete = is_complete;
    tensor->replicas = replica;
    if (is_complete) tensor->residency = DN_PACKED;
    drop_spare_data(tensor);
}

static const dn_replica_kind HANDLE = {0};

void dn_tensor_set_handle(dn_tensor *weight, void *handle) {
    *(dn_replica *)handle = (dn_replica){.kind = &HANDLE};
    dn_tensor_add_replica(weight, handle, false);
    weight->residency = DN_ON_DEVICE;
}

const void *dn_tensor_handle(const dn_tensor *tensor) {
    const dn_replica *replica = tensor->replicas;
    while (replica && replica->kind != &HANDLE) replica = replica->next;
    return replica;
}

// ---- The public API

dn_type dn_tensor_type(const dn_tensor *tensor) {
    return tensor->type;
}
int dn_tensor_rank(const dn_tensor *tensor) {
    return tensor->rank;
}
const int64_t *dn_tensor_dims(const dn_tensor *tensor) {
    return tensor->dims;
}
size_t dn_tensor_bytes(const dn_tensor *tensor) {
    return tensor->count * dn_type_size(tensor->type);
}
const char *dn_tensor_string(const dn_tensor *tensor, size_t index) {
    bool has_it = tensor->strings && index < tensor->count;
    return has_it ? dn_string_at(tensor->strings, ((const int32_t *)tensor->data)[index]) : NULL;
}
void *dn_tensor_data(const dn_tensor *tensor) {
    return tensor->data;
}
